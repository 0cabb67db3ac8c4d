//! Keeps a realm's records in SQLite or PostgreSQL. What each request means is stated by
//! [`MemoryStore`](fangate_map_records::MemoryStore).
//!
//! This crate may not decide who owns a record, or know the world. It is internal to the servers, and its
//! API is not stable.

mod access;
mod audit;
mod backend;
mod belongings;
mod connection;
mod copy;
mod erase;
mod history;
mod location;
#[cfg(feature = "postgres")]
mod postgres;
mod progress;
mod pruner;
mod sqlite;
mod url;
mod words;

use std::hash::{BuildHasher, RandomState};

use fangate_map_records::Holder;

pub use crate::access::Access;
pub use crate::belongings::{Belongings, belongings_of, first_mail_of, key_pages};
pub use crate::copy::{Conflicts, Copied, Side, copy};
pub use crate::erase::{ErasedCommits, Readdress, erase_from_audit, erase_from_mail, records_of};
pub use crate::history::{HistoryEntry, HistoryQuery, history, index_old_commits};
pub use crate::location::Location;
pub use crate::progress::{OnProgress, Progress};
pub use crate::sqlite::{back_up, restore};

/// A random number by which the store tells this process from every other.
pub fn new_holder() -> Holder {
    (RandomState::new().hash_one(std::process::id()) >> 1) as i64 | 1
}
