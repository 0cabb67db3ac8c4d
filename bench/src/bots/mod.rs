//! Bots that play on a real map server, through a real gateway.

mod camp;
mod fighter;
mod site;
mod swarm;

pub use fighter::Fighters;
pub use site::Site;
pub(crate) use swarm::is_bot_name;
pub use swarm::{Minds, Outbox, STEP, Swarm, Tally};
