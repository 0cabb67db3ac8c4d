//! How far a long piece of work has come.

use std::fmt;

/// A callback that long work calls often, to report its progress.
pub type OnProgress<'a> = &'a mut dyn FnMut(Progress);

/// The present step, and how much of it is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// A map still holds a record.
    Claiming,
    /// A file is being copied.
    BytesCopied(u64),
    /// A copy is being checked for damage.
    Checking,
    /// Two stores are being compared.
    RecordsCompared(u64),
    /// Records are being loaded on trial.
    RecordsChecked(u64),
    /// Records are being copied.
    RecordsCopied(u64),
    /// The audit is being copied or searched.
    CommitsRead(u64),
    /// The mailboxes are being searched.
    MailRead(u64),
}

impl fmt::Display for Progress {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::BytesCopied(bytes) => write!(out, "copied {} MiB", bytes >> 20),
            Self::Claiming => out.write_str("waiting for the map that has the record"),
            Self::Checking => out.write_str("checking the copy"),
            Self::RecordsCompared(count) => write!(out, "compared {count} records"),
            Self::RecordsChecked(count) => write!(out, "checked {count} records"),
            Self::RecordsCopied(count) => write!(out, "copied {count} records"),
            Self::CommitsRead(count) => write!(out, "read {count} commits of the audit"),
            Self::MailRead(count) => write!(out, "read {count} mails"),
        }
    }
}
