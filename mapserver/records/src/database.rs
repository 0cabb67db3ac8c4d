//! The traits that a database implements.

use std::time::Duration;

use anyhow::Result;

use crate::round::{Outcome, Renewal, Round};

/// Which realm of which store a connection leads to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// A random number that the store got when it was made. A backup keeps it.
    pub store: i64,
    /// The realm's name. Realms share a database and no record.
    pub realm: String,
    /// The game whose characters the realm holds, once a map has named it.
    pub game: Option<String>,
}

/// A place where one realm is kept. A map opens two connections to it, so that its lease never waits
/// behind its saves, and opens another after each error.
pub trait Store: Send + Sync + 'static {
    /// Opens a connection.
    fn connect(&self) -> Result<Box<dyn Database>>;

    /// The longest that a living process can take to notice a dead connection and open another, once the
    /// database answers again. After an outage no record is taken from anybody for this long.
    fn reconnect_time(&self) -> Duration;
}

/// A connection to one realm. Every call returns within a bounded time. An error means that the whole
/// database failed, and the call may or may not have taken effect.
pub trait Database: Send {
    /// Returns the store and the realm that the connection leads to.
    fn identity(&mut self) -> Result<Identity>;

    /// Gives the realm this game, unless it has one.
    fn name_game(&mut self, game: &str) -> Result<()>;

    /// Runs a round in one transaction, and returns once that is durable. A record that cannot be read
    /// or written fails alone, in the outcome.
    fn run(&mut self, round: &Round) -> Result<Outcome>;

    /// Raises a lease, and returns the counter of each watched holder that has one. Other processes
    /// must see the new counter at once, but it need not survive a crash of the database.
    fn renew(&mut self, renewal: &Renewal) -> Result<Vec<Option<i64>>>;
}
