//! The rows of `fangate_commits`.

use fangate_map_records::CommitRow;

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
        // A memo may quote a player, and PostgreSQL's text cannot hold a NUL.
        Self::with(commit, |text| text.replace('\0', "\\0"))
    }

    /// Describes a commit in ASCII, since its own text may be what the database has refused.
    pub fn of_refused(commit: &CommitRow) -> Self {
        Self::with(commit, in_ascii)
    }

    fn with(commit: &CommitRow, spell: impl Fn(&str) -> String) -> Self {
        let keys = commit.writes.iter().map(|write| &write.key);
        let parties: Vec<_> = keys.map(|key| [spell(&key.user), spell(&key.name)]).collect();
        Self {
            memo: spell(&commit.memo),
            parties: serde_json::to_string(&parties).expect("text can be written as JSON"),
        }
    }
}

/// Text as the row of a refused commit spells it.
pub(crate) fn in_ascii(text: &str) -> String {
    text.escape_default().take(MAX_REFUSED_TEXT).collect()
}
