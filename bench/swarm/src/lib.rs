//! Thousands of clients on one thread, bots that play on a map, and the report of a run.
//!
//! Both `fangate bench` and a game's `bots` command stand on it. Every new game builds it, so it may
//! depend on nothing heavy: it starts no server and signs no token. Its API is not stable.

pub mod host;
pub mod load;
pub mod options;
mod outbox;
pub mod pool;
pub mod progress;
pub mod report;
mod scout;
mod swarm;

pub use outbox::{Outbox, Totals};
pub use scout::Scout;
pub use swarm::{Behaviour, Swarm, TURN_INTERVAL};
