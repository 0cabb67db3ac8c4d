//! Thousands of clients on one thread, bots that play on a map, and the report of a run.
//!
//! Both `fangate bench` and a game's `bots` command stand on it. Every new game builds it, so it may
//! depend on nothing heavy: it starts no server and signs no token. Its API is not stable.

pub mod host;
pub mod load;
pub mod options;
pub mod pool;
pub mod progress;
pub mod report;
mod scout;
mod swarm;

pub use scout::Scout;
pub use swarm::{Behaviour, Outbox, Swarm, TURN_INTERVAL, Totals};
