//! What each client is told: which creatures are its ghosts, and how their changes reach it.
//!
//! A player's [`scope`] chooses its ghosts, and asks each to add the client to its [`observers`].
//! In a crowd it also chooses the cells of its [`background`]. Every message leaves through the [`outbox`].

pub(crate) mod background;
mod catalog;
mod catalog_terrain;
mod compact;
pub(crate) mod congestion;
pub(crate) mod favourites;
mod half_rate;
pub(crate) mod hiding;
mod members;
pub(crate) mod observers;
pub(crate) mod outbox;
pub(crate) mod scope;
