//! Runs a map server's [`Round`]s on SQLite or PostgreSQL. What a round means is stated by
//! [`ModelStore`](fangate_map_world::storage::ModelStore).
//!
//! This crate is internal to the servers and its API is not stable.

mod clerk;
mod location;
#[cfg(feature = "postgres")]
mod postgres;
mod sqlite;

use std::hash::{BuildHasher, RandomState};

use anyhow::{Context, Result};
use fangate_map_world::storage::{CommitRow, Contents, Key, Outcome, Round};

pub use crate::clerk::Clerk;
pub use crate::location::Location;
pub use crate::sqlite::back_up;

/// A record, as an operator sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    /// Which one.
    pub key: Key,
    /// How often it has been claimed.
    pub epoch: i64,
    /// Whether a process has claimed it and not let go. That process may have died.
    pub is_held: bool,
    /// What it holds.
    pub contents: Contents,
}

/// A connection to one realm. After an error, open another.
pub trait Database: Send {
    /// Runs a round, all or nothing, and returns once that is durable.
    fn run(&mut self, round: &Round) -> Result<Outcome>;

    /// A user's records that have contents, by name.
    fn list(&mut self, user: &str) -> Result<Vec<Listing>>;
}

/// All that it takes to open a store.
#[derive(Clone)]
pub struct Access {
    /// Where it is.
    pub location: Location,
    /// Realms share a database and no record.
    pub realm: String,
    /// For PostgreSQL, in place of any in the URL.
    pub password: Option<String>,
    /// For PostgreSQL: PEM certificates to trust in place of the system's.
    pub authorities: Option<String>,
}

impl Access {
    /// Connects, and brings the schema up to date.
    pub fn open(&self) -> Result<Box<dyn Database>> {
        let open = || -> Result<Box<dyn Database>> {
            match &self.location {
                Location::File(path) => Ok(Box::new(sqlite::Sqlite::open(path, &self.realm)?)),
                #[cfg(feature = "postgres")]
                Location::Url(url) => Ok(Box::new(postgres::Postgres::open(url, self)?)),
                #[cfg(not(feature = "postgres"))]
                Location::Url(_) => {
                    anyhow::bail!("this build lacks fangate-map's feature `postgres`")
                }
            }
        };
        open().with_context(|| format!("cannot open the store {}", self.location))
    }
}

/// A random number by which the store tells this process from every other.
pub fn new_holder() -> i64 {
    (RandomState::new().hash_one(std::process::id()) >> 1) as i64 | 1
}

/// The audit's column `parties`: a JSON array with each record's user and name.
fn parties(commit: &CommitRow) -> String {
    let parties: Vec<_> = commit.writes.iter().map(|it| [&*it.key.user, &*it.key.name]).collect();
    serde_json::to_string(&parties).expect("text can be written")
}
