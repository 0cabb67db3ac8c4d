//! One record's rows of the audit, found through `fangate_commit_parties`.

use anyhow::{Context, Result};
use fangate_map_records::Key;

use crate::access::Access;
use crate::audit::{AuditRow, in_ascii};
use crate::backend::Backend;
use crate::progress::{OnProgress, Progress};

/// Which rows of the audit to find.
#[derive(Clone, Debug)]
pub struct HistoryQuery {
    /// As in a [`Key`].
    pub user: String,
    /// As in a key. `None` stands for all of the user's characters, deleted ones too.
    pub name: Option<String>,
    /// Only earlier rows are found. It is in UTC, as `YYYY-MM-DD HH:MM:SS`.
    pub before: Option<String>,
    /// The most rows to find. The latest ones are chosen.
    pub limit: u32,
}

impl HistoryQuery {
    /// The bound as both databases take it.
    pub(crate) fn end(&self) -> &str {
        self.before.as_deref().unwrap_or("9999-01-01 00:00:00")
    }
}

/// A row of the audit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HistoryEntry {
    /// In UTC, as `YYYY-MM-DD HH:MM:SS` and perhaps a fraction.
    pub at: String,
    /// The row's place among the commits of its store, unless release 0.2 wrote it.
    pub number: Option<i64>,
    /// Which commit or line it is.
    pub id: String,
    /// False for a commit that the store has refused.
    pub has_happened: bool,
    /// What it was for.
    pub memo: String,
    /// The records that it concerns.
    pub parties: Vec<Key>,
}

/// The rows that match, oldest first.
///
/// The rows are ordered by their time before their number, since release 0.2 wrote no numbers, and a
/// merge keeps each store's own.
pub fn history(
    access: &Access,
    query: &HistoryQuery,
    report: OnProgress,
) -> Result<Vec<HistoryEntry>> {
    let mut backend = access.open()?;
    index_all(&mut *backend, report)?;
    let mut rows = backend.history(query)?;
    // The row of a refused commit spells its parties in ASCII.
    let user = in_ascii(&query.user);
    let name = query.name.as_deref().map(in_ascii);
    if (&user, &name) != (&query.user, &query.name) {
        let refused = backend.history(&HistoryQuery { user, name, ..query.clone() })?;
        rows.extend(refused.into_iter().filter(|row| !row.has_happened));
    }
    rows.sort_by(|a, b| (&a.at, a.number, &a.id).cmp(&(&b.at, b.number, &b.id)));
    rows.dedup_by(|a, b| a.id == b.id);
    let excess = rows.len().saturating_sub(query.limit as usize);
    rows.into_iter().skip(excess).map(entry_of).collect()
}

/// Indexes the commits that the store had before its migration from schema 1, unless that has been done. It
/// works in short transactions, so maps can run meanwhile, and it goes on from where an earlier call ended.
pub fn index_old_commits(access: &Access, report: OnProgress) -> Result<()> {
    index_all(&mut *access.open()?, report)
}

fn index_all(backend: &mut dyn Backend, report: OnProgress) -> Result<()> {
    let mut total = 0;
    loop {
        match backend.index_old_commits().context("cannot index the audit of release 0.2")? {
            0 => return Ok(()),
            count => total += count,
        }
        report(Progress::CommitsRead(total));
    }
}

fn entry_of(
    AuditRow { id, has_happened, memo, parties, at, number }: AuditRow,
) -> Result<HistoryEntry> {
    let parties: Vec<[String; 2]> = serde_json::from_str(&parties)
        .with_context(|| format!("the commit {id:?} has malformed `parties`"))?;
    let parties =
        parties.into_iter().map(|[user, name]| Key { user: user.into(), name: name.into() });
    Ok(HistoryEntry { at, number, id, has_happened, memo, parties: parties.collect() })
}
