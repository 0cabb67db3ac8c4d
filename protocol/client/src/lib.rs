//! Client SDK for the Fangate gateway. It knows no game message, holds no gateway code, and uses
//! nothing that only Linux has.
//!
//! [`Client`] owns a connection and suits a game loop or async code. [`Connection`] is the
//! protocol alone, for those who bring their own sockets.
//!
//! # In a game loop
//!
//! ```no_run
//! use fangate_client::{Client, Event};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let (key_text, token) = ("", "");
//! let mut client = Client::connect("127.0.0.1:7400", key_text.parse()?, token)?;
//! client.send("chat", 1, b"hello")?;
//! loop {
//!     while let Some(event) = client.poll() {
//!         match event {
//!             Event::Message { kind, payload } => println!("{kind}: {payload:?}"),
//!             Event::Closed(closed) => return Err(closed.into()),
//!             _ => {}
//!         }
//!     }
//!     // Draw the frame.
//! }
//! # }
//! ```
//!
//! # In async code, with reconnection
//!
//! ```no_run
//! use fangate_client::{Client, Event, PublicKey};
//!
//! # fn ask_login_service() -> std::io::Result<String> { Ok(String::new()) }
//! async fn play(key: PublicKey) {
//!     let (mut client, driver) =
//!         Client::reconnecting("127.0.0.1:7400", key, ask_login_service).build();
//!     tokio::spawn(driver);
//!     while let Some(event) = client.recv().await {
//!         if let Event::Connected(welcome) = event {
//!             println!("logged in as {}", welcome.user);
//!         }
//!     }
//! }
//! ```

mod backoff;
mod builder;
mod client;
mod connection;
mod driver;
mod event;
mod features;
mod interruption;
mod outbound;
mod probes;
mod session;
mod shared;
mod sockets;
mod streams;
mod token;

pub use builder::Builder;
pub use client::Client;
pub use connection::Connection;
pub use event::{Closed, Event, Route, SendError, Welcome};
pub use fangate_wire::record::{Cipher, Portable};
pub use fangate_wire::{KeyError, KeyId, PublicKey, Reason};
pub use features::Features;

/// Compiles the guides' samples as doctests. `.ci/samples` runs them.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/clients/connect.md")]
#[doc = include_str!("../../../docs/clients/rust.md")]
struct Guide;
