//! Backend SDK for the Fangate gateway: commands for clients, lazy channels, and links to any
//! number of gateways. It knows no game message and holds no gateway code.
//!
//! A [`Backend`] dials its gateways on a thread of its own, and reports what they send as
//! [`Event`]s. You write commands to a [`Batch`] and flush it.
//!
//! With the Cargo feature `nats`, `Builder::discover` finds the gateways by itself.
//!
//! Items that these pages do not show serve Fangate's own crates, and may change in any release.
//!
//! # In a tick loop
//!
//! ```no_run
//! use fangate_backend::{Backend, Batch, Event, Message};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let key = std::fs::read_to_string("link.key")?.parse()?;
//! let mut backend = Backend::builder("chat").gateways(["127.0.0.1:7401"]).key(key).start()?;
//! let mut batch = Batch::new();
//! loop {
//!     for event in backend.events() {
//!         match event {
//!             Event::Attached(client) => batch.join("world", [client.handle]),
//!             Event::Message { kind, payload, .. } => {
//!                 batch.publish("world", None, Message::reliable(kind, &payload));
//!             }
//!             _ => {}
//!         }
//!     }
//!     backend.flush(&mut batch)?;
//!     std::thread::sleep(std::time::Duration::from_millis(16));
//! }
//! # }
//! ```
//!
//! # In async code
//!
//! Any executor will do, since the links do not run on it.
//!
//! ```no_run
//! use fangate_backend::{Backend, Batch, Event, FlushError, Message};
//!
//! async fn echo(mut backend: Backend) -> Result<(), FlushError> {
//!     let mut batch = Batch::new();
//!     loop {
//!         if let Event::Message { handle, kind, payload } = backend.recv().await {
//!             batch.send(handle, Message::reliable(kind, &payload));
//!             backend.flush_async(&mut batch).await?;
//!         }
//!     }
//! }
//! ```

mod backend;
mod batch;
mod builder;
mod dial;
mod discovery;
mod drain;
mod error;
mod event;
mod handle;
mod inbox;
mod kept_values;
mod lazy;
mod limits;
mod link;
mod link_meter;
mod outbox;
mod presence;
mod roster;
mod socket;
#[cfg(test)]
mod tests;
mod timeout;

pub use backend::Backend;
pub use batch::Batch;
pub use builder::{Builder, NameClaim};
pub use bytes::Bytes;
pub use error::{FlushError, Rejection, SetupError};
pub use event::{Attachment, Event, Origin};
#[cfg(feature = "nats")]
pub use fangate_cluster as cluster;
pub use fangate_wire::last_values::KeepError;
pub use fangate_wire::link::{Cause, Channel, Delivery, Message};
pub use fangate_wire::{KeyError, KeyId, LinkKey, Reason};
pub use handle::{Handle, LinkId};
pub use lazy::LazyChannel;
pub use outbox::Sender;
pub use presence::{Member, PresenceId};

/// No lock here is held across the caller's code, so a poisoned one still guards sound data.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Compiles the guide's sample as a doctest.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/backend/first-backend.md")]
struct Guide;
