//! What SQLite and PostgreSQL each have to do. All that they share is built on this.

use anyhow::Result;
use fangate_map_records::{
    Claim, Claimed, Collect, Collected, CommitRow, Edit, Edited, Filter, Found, Holder, Identity,
    Key, Lease, Query, QueryAnswer, Read, Renewal, Search, StoredMail, Write, Written,
};

use crate::audit::AuditRow;
use crate::belongings::{Belongings, MailPlace};
use crate::history::HistoryQuery;
use crate::pruner::Pass;

/// One of the requests in a round that change the store.
#[derive(Clone, Copy)]
pub(crate) enum Request<'a> {
    Write(&'a Write),
    Commit(&'a CommitRow),
    Edit(&'a Edit),
    /// Takes this many unique ids.
    Ids(u32),
    Claim(&'a Claim),
}

impl<'a> Request<'a> {
    /// The writes that it makes.
    pub fn writes(self) -> &'a [Write] {
        match self {
            Self::Write(write) => std::slice::from_ref(write),
            Self::Commit(commit) => &commit.writes,
            Self::Edit(_) | Self::Ids(_) | Self::Claim(_) => &[],
        }
    }

    pub fn names(self, key: &Key) -> bool {
        match self {
            Self::Claim(claim) => claim.key == *key,
            Self::Edit(edit) => edit.fence.as_ref().is_some_and(|fence| fence.key == *key),
            _ => self.writes().iter().any(|write| write.key == *key),
        }
    }
}

/// The answer to a [`Request`] of the same kind.
pub(crate) enum Answer {
    Written(Written),
    Committed(bool),
    Edited(Edited),
    FirstId(i64),
    Claimed(Claimed),
}

/// Requests for one transaction: writes, commits, edits, ids and claims, in that order.
#[derive(Clone, Copy)]
pub(crate) struct Batch<'a> {
    pub holder: Holder,
    pub expired: &'a [Lease],
    pub requests: &'a [Request<'a>],
}

/// Why a statement has failed.
pub(crate) enum Fault {
    /// The database as a whole is at fault, and any other statement would fail too.
    Database(anyhow::Error),
    /// One of the statement's records is at fault, for this cause. The database does not say which.
    Record(String),
    /// Another client of the database has kept this record locked for too long.
    #[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "SQLite locks no rows"))]
    Locked(Key),
}

impl From<anyhow::Error> for Fault {
    fn from(error: anyhow::Error) -> Self {
        Self::Database(error)
    }
}

impl Fault {
    /// Turns the fault into an error, for a statement that cannot be tried again with fewer records.
    pub fn into_error(self) -> anyhow::Error {
        match self {
            Self::Database(error) => error,
            Self::Record(cause) => anyhow::Error::msg(cause),
            Self::Locked(key) => {
                anyhow::anyhow!("an open transaction of another client has locked {key}")
            }
        }
    }
}

/// A connection to one realm in one kind of database.
pub(crate) trait Backend: Send {
    fn identity(&mut self) -> Result<Identity>;

    fn name_game(&mut self, game: &str) -> Result<()>;

    fn renew(&mut self, renewal: &Renewal) -> Result<Vec<Option<i64>>>;

    /// Runs a batch in one durable transaction, and returns an answer for each request.
    fn change(&mut self, batch: Batch) -> Result<Vec<Answer>, Fault>;

    /// Records that a commit has not happened, unless an earlier attempt has decided it. Returns whether
    /// the commit has happened.
    fn refuse(&mut self, commit: &CommitRow) -> Result<bool>;

    fn read(&mut self, keys: &[Key]) -> Result<Vec<Read>, Fault>;

    fn search(&mut self, asker: Holder, search: &Search) -> Result<Vec<Found>, Fault>;

    /// The holder's records that another process has asked for, with their epochs.
    fn wanted(&mut self, holder: Holder) -> Result<Vec<(Key, i64)>, Fault>;

    fn collect(&mut self, holder: Holder, collect: &Collect) -> Result<Collected, Fault>;

    /// Answers queries from one state of the store.
    fn answer(&mut self, asker: Holder, queries: &[Query]) -> Result<Vec<QueryAnswer>, Fault>;

    /// Lets the connection use more memory, for work on the whole realm. A server has its own cache.
    fn enlarge_cache(&mut self) -> Result<()> {
        Ok(())
    }

    /// The keys from this one on, in their order, also of records that are empty or cannot be read, and
    /// of those that have only a name, a score or mail.
    fn keys(&mut self, from: &Key, most: i64) -> Result<Vec<Key>>;

    /// What the store keeps beside each of these records.
    fn belongings(&mut self, keys: &[Key]) -> Result<Vec<Belongings>>;

    /// The next mail, in the order of the mailboxes, and within each in the order of arrival.
    fn mail(&mut self, after: &MailPlace) -> Result<Vec<(MailPlace, StoredMail)>>;

    /// Puts mail at the end of its mailboxes, unless the realm has mail with its id.
    fn add_mail(&mut self, mail: &[StoredMail]) -> Result<()>;

    /// Deletes all mail in a mailbox.
    fn empty_mailbox(&mut self, key: &Key) -> Result<()>;

    /// Replaces the sender and the bytes of the mail with this id, if it is still there.
    fn rewrite_mail(&mut self, mail: &StoredMail) -> Result<()>;

    /// The highest unique id that has been handed out, or 0.
    fn last_id(&mut self) -> Result<i64>;

    /// Makes sure that later ids are above this one.
    fn reserve_ids(&mut self, last_id: i64) -> Result<()>;

    /// Every lease, in the order of the holders.
    fn leases(&mut self) -> Result<Vec<Lease>>;

    /// The next rows of the audit, in the order of their ids.
    fn audit(&mut self, after: &str) -> Result<Vec<AuditRow>>;

    /// The latest rows of the audit that match, in any order.
    fn history(&mut self, query: &HistoryQuery) -> Result<Vec<AuditRow>>;

    /// Indexes the next commits from before schema 2, and returns how many it has indexed, which is 0
    /// once none is left.
    fn index_old_commits(&mut self) -> Result<u64>;

    /// Adds the rows whose ids are new. Later commits get higher numbers than any of them.
    fn add_to_audit(&mut self, rows: &[AuditRow]) -> Result<()>;

    /// Replaces the memo and the parties of rows.
    fn rewrite_audit(&mut self, rows: &[AuditRow]) -> Result<()>;

    /// Does one batch of the daily pass that deletes old commits, leases and bulletins, if that is due.
    fn prune(&mut self) -> Result<Pass>;
}

/// The lowest key above this one. No name holds a NUL.
pub(crate) fn key_after(key: &Key) -> Key {
    Key { user: key.user.clone(), name: format!("{}\u{1}", key.name).into() }
}

/// The key at which a search starts to read the index. No key below it can match.
pub(crate) fn first_key(search: &Search) -> Key {
    let of_user = |user: &str| Key { user: user.into(), name: "".into() };
    let lowest = match &search.filter {
        Filter::User(user) => of_user(user),
        Filter::SharedWithPrefix(prefix) => Key::shared(prefix),
        // No name holds a NUL, so this is the lowest user that is not empty.
        Filter::Characters | Filter::OnlineOn(_) | Filter::HeldOn(_) => of_user("\u{1}"),
    };
    match &search.after {
        Some(after) => lowest.max(after.clone()),
        None => lowest,
    }
}
