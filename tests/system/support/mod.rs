//! Processes, bare peers and relays for the stories.

mod client;
mod gateway;
pub mod manual;
pub mod map;
pub mod nats;
pub mod network;
pub mod operator;
mod peer;
mod process;
mod relay;
pub mod roamer;
pub mod sdk;
pub mod tap;

use std::time::{Duration, Instant};

pub use client::Client;
pub use gateway::{Gateway, write_starter};
pub use peer::{Backend, BareClient, Got, Heard, Peer};
pub use process::{Process, binary, fangate};
pub use relay::Relay;

/// Only a broken test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Makes a test for each driver out of each `fn story(io: &str)`.
macro_rules! on_both_drivers {
    ($($story:ident),* $(,)?) => {
        mod uring {
            $(#[test] fn $story() { super::$story("uring") })*
        }
        mod epoll {
            $(#[test] fn $story() { super::$story("epoll") })*
        }
    };
}

/// Polls until `condition` holds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
