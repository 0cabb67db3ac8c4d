//! How a studio adds its game to the map server.

mod bundled;
mod hooks;

pub use self::bundled::{BundledGame, Score};
pub use self::hooks::{Actor, Arrival, Departure, Rules, Victim};
pub(crate) use self::hooks::{AnyRules, erase};
