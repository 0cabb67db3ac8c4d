//! What a process asks of its store, as plain data. The server runs each [`Round`] on a database, and
//! a simulation on a [`ModelStore`].
//!
//! A round may be run again after any failure, and a copy of it may take effect late. So each part
//! names an epoch, a sequence number or an id that makes a repeat harmless.

pub(crate) mod ledger;
mod model;

use std::sync::Arc;

pub use self::model::ModelStore;
pub use crate::character_record::StoredCharacter;

/// The most bytes in one record.
pub const MAX_RECORD_BYTES: usize = 1 << 20;

/// Names a record within a realm. Neither part holds a NUL.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// Empty exactly if the record is no character.
    pub user: Arc<str>,
    /// Which of the user's characters, or what else it is.
    pub name: Arc<str>,
}

impl Key {
    pub(crate) fn shared(name: &str) -> Self {
        Self { user: "".into(), name: without_nul(name).into() }
    }
}

/// PostgreSQL cannot store that character in text.
pub(crate) fn without_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

/// What a record holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contents {
    /// The address of a character's map. Empty for any other record.
    pub place: String,
    /// The record itself.
    pub bytes: Vec<u8>,
}

/// What a write does to a record's contents.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// Leaves them.
    Keep,
    /// Replaces them.
    Put(Contents),
    /// Removes the whole record.
    Delete,
}

impl Change {
    /// What it puts.
    pub fn contents(&self) -> Option<&Contents> {
        if let Self::Put(contents) = self { Some(contents) } else { None }
    }
}

/// It takes effect if the record has this holder and epoch, and a lower sequence number.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    /// The record.
    pub key: Key,
    /// From its claim.
    pub epoch: i64,
    /// It rises with all that a holder asks.
    pub sequence: i64,
    /// What becomes of the contents.
    pub change: Change,
    /// Whether anybody may claim it afterwards. Until somebody does, its holder may write again.
    pub release: bool,
}

/// Writes that all put contents, and take effect together or not at all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommitRow {
    /// The first attempt under an id decides, and each later one only learns that outcome.
    pub id: String,
    /// For the audit.
    pub memo: String,
    /// No other commit of the round has any of these records.
    pub writes: Vec<Write>,
}

/// It is granted for a new record, for this holder's own if that has no higher sequence number, and
/// for another's if that is free or has the epoch `force`. Otherwise another's is marked as wanted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    /// The record.
    pub key: Key,
    /// As in a write.
    pub sequence: i64,
    /// The epoch of a holder that did not let go in time.
    pub force: Option<i64>,
}

/// The answer to a claim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claimed {
    /// The record is the claimant's.
    Granted {
        /// One more than before.
        epoch: i64,
        /// `None` if nothing was ever put.
        contents: Option<Contents>,
    },
    /// Somebody has it, under this epoch.
    Held(i64),
}

/// All that a process has to ask at one time. The parts run in the order of the fields, and no list
/// names a record twice.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Round {
    /// Tells this process from every other.
    pub holder: i64,
    /// Ordinary progress, and releases.
    pub writes: Vec<Write>,
    /// Moves of value.
    pub commits: Vec<CommitRow>,
    /// Records that it wants.
    pub claims: Vec<Claim>,
}

impl Round {
    /// Whether it only asks which of the holder's records are wanted.
    pub fn is_empty(&self) -> bool {
        self.writes.is_empty() && self.commits.is_empty() && self.claims.is_empty()
    }
}

/// The answer to a round, once all of it is durable. The first three lists match the round's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// Whether each record still had the write's holder and epoch.
    pub written: Vec<bool>,
    /// Whether each commit has happened.
    pub committed: Vec<bool>,
    /// What became of each claim.
    pub claimed: Vec<Claimed>,
    /// The holder's records that another process waits for, with their epochs.
    pub wanted: Vec<(Key, i64)>,
}
