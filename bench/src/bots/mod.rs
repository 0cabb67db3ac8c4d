//! Bots that play on a real map server, through a real gateway.

mod logins;

pub(crate) use fangate_swarm::Scout;
pub use fangate_swarm::{Behaviour, Outbox, Swarm, TURN_INTERVAL, Totals};
pub use logins::is_bot_name;
