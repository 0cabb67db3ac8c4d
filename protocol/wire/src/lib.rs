//! Fangate's wire format, as `docs/reference/protocol.md` defines it: keys, the preamble, handshakes,
//! records, frames, and the streams and datagrams of a session.
//!
//! This crate touches no socket and no clock, and no input can make it panic. Games use it
//! through `fangate-client` and `fangate-backend`.
//!
//! # What is stable
//!
//! The bytes on the wire are stable, and so are the items that those two SDKs re-export:
//!
//! - [`Reason`]
//! - [`PublicKey`], [`LinkKey`], [`KeyId`] and [`KeyError`]
//! - [`link::Cause`], [`link::Channel`], [`link::Delivery`] and [`link::Message`]
//! - [`last_values::KeepError`]
//! - [`record::Cipher`] and [`record::Portable`]
//!
//! Everything else is internal to Fangate's own crates, and may change in any release.

pub mod capability;
pub mod client;
mod codec;
mod control;
pub mod handshake;
mod inbound;
mod key;
pub mod last_values;
pub mod link;
mod reason;
pub mod record;
pub mod session;
mod time;

pub use codec::DecodeError;
pub use control::{Close, GoAway, Terms};
pub use inbound::{Inbound, InboundError};
pub use key::{KeyError, KeyId, LinkKey, PublicKey, SecretKey};
pub use reason::Reason;
pub use time::Moment;

/// The longest frame that any gateway sends or can be set to accept.
pub const MAX_FRAME_BYTES: usize = 16 << 20;

/// The longest `detail` text. Encoders cut longer ones at a character boundary.
pub const MAX_DETAIL_BYTES: usize = 255;
