//! The rows of `fangate_commits`.

use fangate_map_records::{CommitRow, Key};

/// The most characters of a memo or a name in the row of a commit that the database has refused.
const MAX_REFUSED_TEXT: usize = 512;

/// How many rows of the audit are read at a time.
pub(crate) const PAGE_ROWS: i64 = 1000;

/// A whole row, as either database can take it.
pub(crate) struct AuditRow {
    pub id: String,
    pub has_happened: bool,
    pub memo: String,
    pub parties: String,
    /// In UTC, as `YYYY-MM-DD HH:MM:SS` and perhaps a fraction.
    pub at: String,
    pub number: Option<i64>,
}

/// What the audit says of a commit, beside its id and its outcome.
pub(crate) struct Description {
    pub memo: String,
    /// A JSON array with each record's user and name.
    pub parties: String,
}

impl Description {
    pub fn of(commit: &CommitRow) -> Self {
        Self::with(&commit.memo, commit.writes.iter().map(|write| &write.key), without_nul)
    }

    /// Describes a line of the audit that is no commit.
    pub fn of_line(memo: &str, party: Option<&Key>) -> Self {
        Self::with(memo, party.into_iter(), without_nul)
    }

    /// Describes a commit in ASCII, since its own text may be what the database has refused.
    pub fn of_refused(commit: &CommitRow) -> Self {
        Self::with(&commit.memo, commit.writes.iter().map(|write| &write.key), in_ascii)
    }

    fn with<'a>(
        memo: &str,
        keys: impl Iterator<Item = &'a Key>,
        spell: fn(&str) -> String,
    ) -> Self {
        let parties: Vec<_> = keys.map(|key| [spell(&key.user), spell(&key.name)]).collect();
        Self {
            memo: spell(memo),
            parties: serde_json::to_string(&parties).expect("text can be written as JSON"),
        }
    }
}

/// Replaces each NUL, since a memo may quote a player and PostgreSQL's text cannot hold one.
pub(crate) fn without_nul(text: &str) -> String {
    text.replace('\0', "\\0")
}

/// Text as the row of a refused commit spells it.
pub(crate) fn in_ascii(text: &str) -> String {
    text.escape_default().take(MAX_REFUSED_TEXT).collect()
}
