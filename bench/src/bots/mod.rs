//! Bots that play on a real map server, through a real gateway.

mod logins;
mod scout;
mod swarm;

pub use logins::is_bot_name;
pub(crate) use scout::Scout;
pub use swarm::{Behaviour, Outbox, Swarm, TURN_INTERVAL, Totals};
