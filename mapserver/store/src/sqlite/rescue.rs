//! What a process does once its file has been taken from under it.
//!
//! Its open connection may be the only way left to the characters, so it copies them to a new file. From
//! then on it opens nothing at that path but such a copy: any other file lacks what it has confirmed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, bail};
use rusqlite::Connection;
use rusqlite::config::DbConfig;

use super::backup::{Snapshot, unused_name};
use super::file::{FileId, folder_of, id_of, open_existing, with_suffix};

const SUFFIX: &str = ".rescued-";

/// What has happened to a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LossCause {
    /// The file was deleted or moved, or another file was moved in its place.
    FileGone,
    /// The file's write-ahead log was deleted, moved or replaced.
    LogGone,
    /// A backup was copied into the file.
    Overwritten,
}

enum Rescue {
    Saved(PathBuf),
    /// The copy could not be written, so the connection stays open for another attempt.
    Failed {
        connection: Connection,
        cause: String,
    },
    Impossible,
    /// The copy has been put in the store's place.
    Restored,
}

struct Loss {
    id: FileId,
    rescue: Rescue,
}

/// The stores that this process has lost, by their paths.
static LOSSES: Mutex<BTreeMap<PathBuf, Loss>> = Mutex::new(BTreeMap::new());

fn losses() -> MutexGuard<'static, BTreeMap<PathBuf, Loss>> {
    LOSSES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes over a connection whose file is lost. `logs` are the log files that it uses.
pub(super) fn begin(
    path: &Path,
    id: FileId,
    loss_cause: LossCause,
    mut connection: Connection,
    logs: &[(PathBuf, FileId)],
) {
    // On closing, SQLite would write to the file, and delete whichever log has that name by then.
    let _ = connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
    let mut losses = losses();
    if losses.get(path).is_some_and(|loss| loss.id == id) {
        // Another connection has noticed first.
        return;
    }
    if loss_cause == LossCause::Overwritten {
        losses.insert(path.to_owned(), Loss { id, rescue: Rescue::Impossible });
        return;
    }
    let is_in_other_use = logs.iter().any(|(log, id)| id_of(log).is_ok_and(|found| found != *id));
    if loss_cause == LossCause::FileGone || !is_in_other_use {
        // This makes the file whole by itself, in case it has only been moved.
        let _ = connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
    }
    // SQLite would apply this log to any file that takes the lost one's place.
    for (log, _) in logs.iter().filter(|(log, id)| id_of(log).is_ok_and(|found| found == *id)) {
        let _ = std::fs::remove_file(log);
    }
    let rescue = match save(path, id, &mut connection) {
        Ok(copy) => Rescue::Saved(copy),
        Err(error) => Rescue::Failed { connection, cause: format!("{error:#}") },
    };
    losses.insert(path.to_owned(), Loss { id, rescue });
}

fn save(path: &Path, id: FileId, connection: &mut Connection) -> Result<PathBuf> {
    let copy = unused_name(path, SUFFIX);
    let snapshot = Snapshot::take(connection, &copy, &mut |_| {})?;
    open_existing(snapshot.path())?
        .execute("UPDATE fangate_store SET rescued_inode = ?1", [id.1.cast_signed()])?;
    snapshot.keep_as_new(&copy)?;
    Ok(copy)
}

/// Whether the file at this path is a rescued copy of the file that had this id.
fn is_copy_of(path: &Path, id: FileId) -> bool {
    let rescued_inode = || -> Result<Option<i64>> {
        let query = "SELECT rescued_inode FROM fangate_store";
        Ok(open_existing(path)?.query_row(query, [], |row| row.get(0))?)
    };
    // The lost file itself must not be opened again, since its log no longer belongs to it.
    id_of(path).is_ok_and(|found| found != id)
        && rescued_inode().is_ok_and(|inode| inode == Some(id.1.cast_signed()))
}

/// Fails while this process has lost the store at this path, and its rescued copy is not back there.
pub(super) fn check_may_open(path: &Path) -> Result<()> {
    let mut losses = losses();
    let Some(loss) = losses.get_mut(path) else { return Ok(()) };
    if matches!(loss.rescue, Rescue::Restored) || is_copy_of(path, loss.id) {
        loss.rescue = Rescue::Restored;
        return Ok(());
    }
    if let Rescue::Failed { connection, .. } = &mut loss.rescue
        && let Ok(copy) = save(path, loss.id, connection)
    {
        loss.rescue = Rescue::Saved(copy);
    }
    drop(losses);
    bail!(explain(path))
}

/// What has become of the store at this path, and what the operator should do.
pub(super) fn explain(path: &Path) -> String {
    const GONE: &str = "its file was deleted, moved or replaced while it was in use";
    match losses().get(path).map(|loss| &loss.rescue) {
        Some(Rescue::Saved(copy)) => format!(
            "{GONE}, and has been saved; keep the maps running, and run `fangate store restore {}`",
            copy.display()
        ),
        Some(Rescue::Failed { cause, .. }) => format!(
            "{GONE}; keep this process running, since it has the only copy, and saves that beside the file as soon as it can: {cause}"
        ),
        Some(Rescue::Impossible) => "its file was overwritten while it was in use; stop the maps, and run `fangate store restore BACKUP`".into(),
        Some(Rescue::Restored) | None => GONE.into(),
    }
}

/// The last copy that a map has saved of the store at this path.
pub(super) fn newest_copy(path: &Path) -> Option<PathBuf> {
    let prefix = with_suffix(Path::new(path.file_name()?), SUFFIX).into_os_string();
    let entries = folder_of(path).read_dir().ok()?.flatten();
    let copies = entries.filter(|entry| {
        entry.file_name().as_encoded_bytes().starts_with(prefix.as_encoded_bytes())
    });
    copies.map(|entry| entry.path()).max()
}
