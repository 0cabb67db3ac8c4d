//! What a realm can look up without owning it: unique names and ids, scores, and who is online.

use crate::record::{Contents, Holder, Key};

/// The part of a round that edits and reads the realm's indexes. Its edits and ids run after the
/// round's commits and before its claims, and its queries run last.
///
/// A record need not exist to have a name or a score, unless it is a character.
/// [`Change::Delete`](crate::Change::Delete) removes the record's name and all its scores.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lookups {
    /// The edits run in order, and their sequence numbers rise. No two are for the name of one record, or
    /// for one record's score on one board.
    pub edits: Vec<Edit>,
    /// How many unique ids to take from the realm's counter. A repeat only wastes some.
    pub new_ids: u32,
    /// What the process wants to know.
    pub queries: Vec<Query>,
}

impl Lookups {
    /// Whether the lookups change nothing.
    pub fn is_read_only(&self) -> bool {
        self.edits.is_empty() && self.new_ids == 0
    }

    /// Whether there is no edit, no request for ids and no query.
    pub fn is_empty(&self) -> bool {
        self.is_read_only() && self.queries.is_empty()
    }
}

/// The answer to [`Lookups`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LookedUp {
    /// What became of each edit.
    pub edited: Vec<Edited>,
    /// The first of the consecutive ids that were taken, if any were. A realm's first id is 1.
    pub first_id: Option<i64>,
    /// The answer to each query.
    pub answers: Vec<QueryAnswer>,
}

/// A change to an index.
///
/// The store keeps the highest sequence number among each holder's edits, whatever became of them. An edit
/// whose number is not above that is a repeat: it changes nothing, and is only answered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    /// A positive number that rises with each edit of a holder.
    pub sequence: i64,
    /// The record on whose behalf the edit is made, if there is one.
    pub fence: Option<Fence>,
    /// What the edit changes.
    pub action: Action,
}

/// Lets an edit through only if a [`Write`](crate::Write) of this record under this epoch would not be lost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fence {
    /// The record.
    pub key: Key,
    /// The epoch that its claim was granted under.
    pub epoch: i64,
}

/// A unique name. No part holds a NUL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name {
    /// The set in which the name is unique, such as that of the characters or of the guilds.
    pub kind: String,
    /// The form of the name that is compared, byte by byte.
    pub folded: String,
    /// The form of the name that players see.
    pub spelling: String,
}

/// What an edit changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Gives a record a name, unless another record has it. A record has one name at most, so its
    /// earlier one is freed.
    SetName {
        /// The record.
        owner: Key,
        /// The name.
        name: Name,
        /// These contents are put into the owner's record if and only if it gets the name, and nothing
        /// else of the record changes. The edit's fence is then that of the owner.
        contents: Option<Contents>,
    },
    /// Frees this record's name, if it has one.
    FreeName(Key),
    /// Sets a record's score on a board, or with `None` takes it off that board.
    SetScore {
        /// The board's name, which holds no NUL.
        board: String,
        /// The record.
        owner: Key,
        /// Any number.
        score: Option<i64>,
    },
    /// Adds a row to the audit, like that of a commit which has happened.
    Audit {
        /// The row's id, which no commit or other row has.
        id: String,
        /// What has happened.
        memo: String,
        /// The record that it concerns, which stands as the row's only party.
        party: Option<Key>,
    },
    /// Replaces the holder's [`Bulletin`] with these bytes, at most 16 KiB.
    SetBulletin(Vec<u8>),
}

/// The answer to an edit. It is worked out after the attempt, from the state of the store, so a repeat
/// gets one too. The first of these that applies is given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edited {
    /// The database cannot make this one edit, for the given cause. Nothing has changed.
    Failed(String),
    /// The owner of a `SetName` has exactly that name. For another action, nothing below applies.
    Done,
    /// The edit's fence failed: another process has claimed that record, or it is gone.
    Lost,
    /// The owner of a `SetName` or a `SetScore` is a character that has no record, not even an empty one.
    NoOwner,
    /// The owner of a `SetName` does not have the name.
    Taken,
}

/// A question that changes nothing. Each is answered in a time that does not grow with the realm.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Query {
    /// Whether a record has contents, and what its name is.
    Describe(Key),
    /// Which record has a name.
    Named {
        /// As in [`Name`].
        kind: String,
        /// As in [`Name`].
        folded: String,
    },
    /// A board's scores from the highest down, and equal ones in the order of their keys.
    Top {
        /// The board.
        board: String,
        /// The most scores in the answer, which is at most 1,000.
        limit: usize,
    },
    /// One record's score and rank.
    Rank {
        /// The board.
        board: String,
        /// The record.
        owner: Key,
    },
    /// The characters of these users that are online and have contents, in the order of their keys.
    /// The users are in rising order, none is there twice, and there are at most 1,024.
    Online(Vec<String>),
    /// The bulletins of the other holders, in the order of the holders, without those that are listed
    /// here with their present sequence numbers.
    Bulletins(Vec<(Holder, i64)>),
}

/// The answer to the [`Query`] of the same name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum QueryAnswer {
    /// What is known of the record.
    Describe {
        /// Whether anything was ever put.
        has_contents: bool,
        /// The spelling of its name.
        name: Option<String>,
    },
    /// The record that has the name, and how it spells it.
    Named(Option<(Key, String)>),
    /// The scores.
    Top(Vec<ScoreRow>),
    /// `None` if the record is not on the board.
    Rank(Option<Ranked>),
    /// The characters.
    Online(Vec<OnlineRow>),
    /// The bulletins.
    Bulletins(Vec<Bulletin>),
    /// The database cannot answer this one query, for the given cause.
    Failed(String),
}

/// One score on a board.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScoreRow {
    /// The record that has the score.
    pub owner: Key,
    /// The spelling of the owner's name.
    pub name: Option<String>,
    /// The score.
    pub score: i64,
}

/// Where a record stands on a board.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ranked {
    /// The record's score.
    pub score: i64,
    /// One more than the number of higher scores, so equal scores share a rank.
    pub rank: u64,
}

/// A character that has not logged out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OnlineRow {
    /// The character.
    pub key: Key,
    /// The spelling of its name.
    pub name: Option<String>,
    /// The `place` of the character's contents.
    pub place: String,
    /// The process that claimed it last, even if that has released it since. That process may have died.
    pub holder: Holder,
}

/// A few bytes that one process shows to all others, and that name no user. They say whose presence has
/// changed lately, so that nobody has to ask about every friend of every player. A store may remove a
/// holder's bulletin, and its highest sequence number, when it removes its lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bulletin {
    /// The process.
    pub holder: Holder,
    /// The sequence number of the edit that set it.
    pub sequence: i64,
    /// The bulletin's contents, which the store does not interpret.
    pub bytes: Vec<u8>,
}
