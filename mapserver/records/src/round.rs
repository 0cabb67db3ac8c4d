//! Requests to the store, and their answers.

use crate::lookup::{LookedUp, Lookups};
use crate::mail::{Collect, Collected, MailChanges};
use crate::record::{Contents, Holder, Key};

/// What a write does to a record's contents.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// Leaves the contents as they are.
    Keep,
    /// Replaces the contents.
    Put(Contents),
    /// Removes the whole record, with its name and its scores.
    Delete,
}

impl Change {
    /// The contents that it puts, if any.
    pub fn contents(&self) -> Option<&Contents> {
        if let Self::Put(contents) = self { Some(contents) } else { None }
    }
}

/// Whether the writer goes on holding a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// The writer goes on holding the record.
    Keep,
    /// Anybody may claim the record. Until somebody does, its last holder may write again.
    Release,
}

/// A write takes effect if the record has the round's holder, this epoch and a lower sequence number.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    /// The record.
    pub key: Key,
    /// The epoch that its claim was granted under.
    pub epoch: i64,
    /// A number that rises with each request of a holder, so that a late write changes nothing.
    pub sequence: i64,
    /// What becomes of the contents.
    pub change: Change,
    /// Whether the record is released.
    pub hold: Hold,
    /// Whether the character is in play, which it is until it has logged out. `None` leaves that as it is.
    pub is_online: Option<bool>,
    /// The mail that it sends and has read.
    pub mail: MailChanges,
}

/// The answer to a write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Written {
    /// The record has the writer's holder and epoch, so the write or a later one is durable.
    Stored,
    /// Another process has claimed the record, or it is gone.
    Lost,
    /// The database cannot write this one record, for the given cause. The record is as it was.
    Failed(String),
}

/// Writes that all put contents, and take effect together or not at all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommitRow {
    /// The first attempt under an id decides, and each later one only learns that outcome.
    pub id: String,
    /// What the commit is for, in the audit.
    pub memo: String,
    /// No other commit of the round has any of these records.
    pub writes: Vec<Write>,
}

/// What a claim does about a record that another process holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfHeld {
    /// The claim marks the record as wanted, which tells the holder to release it. The claim marks
    /// nothing if the store has seen a claim of the same claimant with a higher sequence number, for any
    /// record. Such a late copy would take a character from its player, though nobody waits for it any
    /// more.
    Ask,
    /// The claim is passive: the holder is not asked to release the record.
    Wait,
}

/// A claim is granted for a new record, for the holder's own record if that has no higher sequence
/// number, and for another's record if that is released or its holder is among the round's `expired`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    /// The record.
    pub key: Key,
    /// A number from the same sequence as [`Write::sequence`].
    pub sequence: i64,
    /// What happens if it is not granted.
    pub if_held: IfHeld,
}

/// The answer to a claim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claimed {
    /// The record is the claimant's.
    Granted {
        /// The record's new epoch, which is one more than it had before. A new record gets one more than
        /// the highest epoch that any record of the realm had when it was deleted, or 1. So no key has an
        /// epoch twice, and a late write cannot bring back a record that was deleted, or send its mail
        /// again.
        epoch: i64,
        /// The record's contents, or `None` if nothing was ever put.
        contents: Option<Contents>,
        /// Whether it was taken from a holder that had not released it.
        was_forced: bool,
    },
    /// The claim was not granted, since the record is held.
    Held {
        /// The process that holds the record.
        holder: Holder,
        /// The sequence number of that holder's last request for the record.
        sequence: i64,
    },
    /// The database cannot claim or read this one record, for the given cause.
    Failed(String),
}

/// The answer to reading a record without claiming it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Read {
    /// The record's contents, as last written.
    Contents(Contents),
    /// There is no such record, or nothing was ever put.
    Absent,
    /// The database cannot read this one record, for the given cause.
    Failed(String),
}

/// Which records a search finds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Filter {
    /// Every character that has contents.
    Characters,
    /// One user's characters that have contents.
    User(String),
    /// The characters that are online on this map or an instance of it, except those that the round's
    /// holder holds. A map asks this every few seconds, so it must not read the characters that are offline.
    OnlineOn(String),
    /// The characters on this map or an instance of it that are not released.
    HeldOn(String),
    /// The records that are no characters and whose names start with this text, with or without
    /// contents, except those that the round's holder holds.
    SharedWithPrefix(String),
}

/// Asks for records in the order of their keys. A record that the database cannot read is left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Search {
    /// Which records.
    pub filter: Filter,
    /// Only keys above this one are found, so that a long list can be read in pages.
    pub after: Option<Key>,
    /// The most records in the answer.
    pub limit: usize,
}

/// A record that a search has found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    /// Which record.
    pub key: Key,
    /// The epoch of the record's last claim.
    pub epoch: i64,
    /// The process that has claimed it and not released it. That process may have died.
    pub holder: Option<Holder>,
    /// The `place` of the record's contents, or an empty string if it has no contents.
    pub place: String,
}

/// A process's lease, as another process has seen it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease {
    /// The process.
    pub holder: Holder,
    /// The lease's counter, or `None` if the store has no lease of that holder.
    pub counter: Option<i64>,
}

/// All that a process has to ask at one time. The parts run in the order of the fields, and no list of
/// writes or claims names a record twice.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Round {
    /// The process that asks.
    pub holder: Holder,
    /// The writes that save ordinary progress, and that release records.
    pub writes: Vec<Write>,
    /// The changes to several records that take effect whole or not at all, such as trades.
    pub commits: Vec<CommitRow>,
    /// Names, scores, ids and presence. Its queries run after all other parts.
    pub lookups: Lookups,
    /// Leases that have stood still for too long. A claim takes a record from such a holder, but only if
    /// the store still has exactly this counter for it, so a holder that has come back keeps its records.
    pub expired: Vec<Lease>,
    /// The records that the process wants to hold.
    pub claims: Vec<Claim>,
    /// The records that the process only wants to read.
    pub reads: Vec<Key>,
    /// The request for the process's mail, if it wants that.
    pub collect: Option<Collect>,
    /// The searches to run.
    pub searches: Vec<Search>,
}

impl Round {
    /// Whether the round changes nothing, and so needs no lock.
    pub fn is_read_only(&self) -> bool {
        self.writes.is_empty()
            && self.commits.is_empty()
            && self.lookups.is_read_only()
            && self.claims.is_empty()
    }
}

/// The answer to a round, once all of it is durable. Each list but `wanted` matches one of the round's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// What became of each write.
    pub written: Vec<Written>,
    /// Whether each commit has happened. A commit with a record that is lost or cannot be written never
    /// will.
    pub committed: Vec<bool>,
    /// The answers to the lookups.
    pub looked_up: LookedUp,
    /// What became of each claim.
    pub claimed: Vec<Claimed>,
    /// What each read found.
    pub read: Vec<Read>,
    /// The mail, which is empty unless the round asked for it.
    pub collected: Collected,
    /// What each search found.
    pub found: Vec<Vec<Found>>,
    /// The holder's records that another process has asked for, with their epochs.
    pub wanted: Vec<(Key, i64)>,
}

/// Raises a process's lease, and reads the leases of others.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Renewal {
    /// The process.
    pub holder: Holder,
    /// The process's lease becomes this counter, unless it is higher already.
    pub counter: i64,
    /// The processes whose counters it wants, in the order of the answer.
    pub watched: Vec<Holder>,
}
