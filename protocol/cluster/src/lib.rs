//! Finds Fangate gateways through NATS: for a login service that picks one, and for the backend
//! SDK's `nats` feature, which dials them all.
//!
//! This crate only reads what gateways announce. No game traffic passes through it, and no type of
//! the NATS client is part of its API.
//!
//! ```no_run
//! use fangate_cluster::{Directory, Nats};
//!
//! # fn main() -> Result<(), fangate_cluster::Error> {
//! let directory = Directory::open(Nats::new(["nats://127.0.0.1:4222"])?)?;
//! // For each login:
//! if let Some(gateway) = directory.choose(&["oman"]).first() {
//!     println!("connect to {:?} with {}", gateway.addresses, gateway.public_key);
//! }
//! # Ok(())
//! # }
//! ```

mod directory;
mod entry;
mod feed;
mod listing;
mod name;
mod nats;
mod session;
mod tls;

pub use directory::Directory;
pub use entry::{Gateway, State};
pub use fangate_wire::{KeyError, KeyId, PublicKey};
pub use name::{escape, unescape};
pub use nats::{Error, Nats};

/// Items that the gateway shares with this crate. They may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::directory::Follower;
    pub use crate::entry::{ANNOUNCE_PERIOD, ENTRY_LIFE, is_host_and_port};
    pub use crate::session::{Caller, Session, keep_connected};
}
