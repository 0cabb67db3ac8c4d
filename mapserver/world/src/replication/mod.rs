//! What each client is told: which creatures are its ghosts, and how their changes reach it.

mod catalog;
pub(crate) mod scope;
