//! Backend SDK for the Fangate gateway: commands for clients, lazy channels, and links to any
//! number of gateways.
//!
//! It knows no game message and holds no gateway code.

mod batch;
mod event;
mod handle;
mod lazy;

pub use batch::Batch;
pub use bytes::Bytes;
pub use event::{Attachment, Event, Origin};
pub use fangate_wire::link::{Cause, Channel, Delivery, Message};
pub use fangate_wire::{LinkKey, Reason};
pub use handle::{Handle, LinkId};
pub use lazy::LazyChannel;
