//! Bots that play on a real map server, through a real gateway.

mod scout;
mod swarm;

pub(crate) use scout::Scout;
pub use swarm::{Behaviour, Outbox, Swarm, TURN_INTERVAL, Totals, is_bot_name};
