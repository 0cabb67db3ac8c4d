//! What both servers need to run as a service: health checks, the HTTP pages for monitoring,
//! notifications to systemd, the NATS settings, and the socket that `fangate ctl` talks to.
//!
//! This crate knows nothing of clients, links or worlds. It is internal to the servers and its API
//! is not stable.

mod acceptor;
pub mod control;
mod descriptors;
mod http;
#[cfg(feature = "nats")]
mod nats;
pub mod socket_owner;
pub mod systemd;
mod vitals;

pub use acceptor::{Acceptor, listen_unix};
pub use descriptors::{connections_per_port, descriptor_limit};
pub use fangate_histogram::Histogram;
pub use http::{Monitored, serve_http};
#[cfg(feature = "nats")]
pub use nats::NatsSettings;
pub use vitals::{Peak, Vitals};
