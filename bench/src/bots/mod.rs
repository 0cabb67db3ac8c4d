//! Bots that play on a real map server, through a real gateway.

mod scout;
mod swarm;

pub(crate) use scout::Scout;
pub use swarm::{Minds, Outbox, STEP, Swarm, Tally, is_bot_name};
