//! Copies of a whole file: making one, and putting one in a store's place.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use rusqlite::{Connection, ErrorCode};
use tempfile::NamedTempFile;

use super::file::{folder_of, id_of, log_paths, new_permissions, open_existing, with_suffix};
use super::{LOCK_TIMEOUT, rescue, schema};
use crate::progress::{OnProgress, Progress};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

/// A whole copy of a store, which only its owner can read. It has a temporary name until it is kept, so
/// a crash never leaves half of a copy under the real name.
pub(super) struct Snapshot(NamedTempFile);

impl Snapshot {
    /// Copies the store as it is at one instant, into the folder of `destination`.
    pub fn take(source: &mut Connection, destination: &Path, report: OnProgress) -> Result<Self> {
        let file = NamedTempFile::with_prefix_in(".fangate-partial-", folder_of(destination))?;
        let name = file.path().to_str().context("the folder's name must be UTF-8")?;
        let (is_running, has_ended) = channel::<()>();
        std::thread::scope(|scope| {
            let copying = scope.spawn(move || {
                let _is_running = is_running;
                source.execute("VACUUM INTO ?1", [name])
            });
            while has_ended.recv_timeout(PROGRESS_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                report(Progress::BytesCopied(file.as_file().metadata().map_or(0, |it| it.len())));
            }
            copying.join().expect("SQLite does not panic")
        })?;
        Ok(Self(file))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn keep_as_new(self, path: &Path) -> Result<()> {
        self.0.as_file().sync_all()?;
        self.0.persist_noclobber(path)?;
        sync_folder(path)
    }

    /// Puts the copy in the store's place, with the owner and the mode that the maps need.
    fn keep_as_store(self, store: &Path) -> Result<()> {
        let file = self.0.as_file();
        let (owner, permissions) = match store.metadata() {
            Ok(old) => (old.clone(), old.permissions()),
            Err(_) => (folder_of(store).metadata()?, new_permissions(store)?),
        };
        // Only root may give a file away. Anybody else's copy works for that user, and for the group.
        let _ = std::os::unix::fs::fchown(file, None, Some(owner.gid()));
        let _ = std::os::unix::fs::fchown(file, Some(owner.uid()), None);
        file.set_permissions(permissions)?;
        file.sync_all()?;
        // The descriptor is closed first, since closing it later would drop a map's locks in this process.
        self.0.into_temp_path().persist(store)?;
        sync_folder(store)
    }
}

fn sync_folder(path: &Path) -> Result<()> {
    Ok(File::open(folder_of(path))?.sync_all()?)
}

/// The path with a suffix and the time, so that later names sort higher.
pub(super) fn unused_name(path: &Path, suffix: &str) -> PathBuf {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
    with_suffix(path, &format!("{suffix}{now}"))
}

/// Copies a store as it is at one instant into a new, private file, while maps go on writing to it.
///
/// Returns the path of the file that was read. If the store was deleted under a map, that is the map's
/// own copy.
pub fn back_up(store: &Path, copy: &Path, report: OnProgress) -> Result<PathBuf> {
    ensure!(
        copy.symlink_metadata().is_err(),
        "{} exists, and is never overwritten",
        copy.display()
    );
    let source = if store.exists() { Some(store.to_owned()) } else { rescue::newest_copy(store) };
    let source = source.with_context(|| format!("the store {} does not exist", store.display()))?;
    let mut write = || -> Result<()> {
        let mut connection = open_existing(&source)?;
        schema::check_is_ours(&connection)?;
        Snapshot::take(&mut connection, copy, report)?.keep_as_new(copy)
    };
    write().with_context(|| format!("cannot copy {} to {}", source.display(), copy.display()))?;
    Ok(source)
}

/// Puts a backup in a store's place, unless a process has the store open. Returns the name under which
/// the former file is kept, if there was one. After a crash at any step the store is one of the two.
pub fn restore(store: &Path, backup: &Path, report: OnProgress) -> Result<Option<PathBuf>> {
    let store = &store.canonicalize().unwrap_or_else(|_| store.to_owned());
    ensure!(
        id_of(store).is_err() || id_of(store).ok() != id_of(backup).ok(),
        "{} is the store itself",
        backup.display()
    );
    let snapshot = checked_snapshot(backup, store, report)
        .with_context(|| format!("cannot restore {}, and nothing has changed", backup.display()))?;

    let former = unused_name(store, ".before-restore-");
    let exists = store.exists();
    let mut _lock = None;
    if exists {
        _lock = lock_and_fold_log(store)?;
        std::fs::hard_link(store, &former)
            .with_context(|| format!("cannot keep the store as {}", former.display()))?;
    }
    // A log is left only beside a file that is absent or cannot be read. The log is moved away, since
    // SQLite would apply it to the backup.
    for (log, kept) in log_paths(store).into_iter().zip(log_paths(&former)) {
        if log.exists() {
            std::fs::rename(&log, kept)?;
        }
    }
    sync_folder(store)?;
    snapshot.keep_as_store(store)?;
    Ok(exists.then_some(former))
}

/// Copying reads every row and builds every index again, so a backup that is damaged fails here.
fn checked_snapshot(backup: &Path, store: &Path, report: OnProgress) -> Result<Snapshot> {
    let mut connection = open_existing(backup)?;
    ensure!(schema::version(&connection)? > 0, "it is no store: it has no table fangate_records");
    let snapshot = Snapshot::take(&mut connection, store, report)?;
    report(Progress::Checking);
    let verdict: String =
        open_existing(snapshot.path())?
            .query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
    ensure!(verdict == "ok", "it is damaged: {verdict:?}");
    Ok(snapshot)
}

/// Returns a connection that keeps every other process out, or `None` if the file is too damaged to read.
fn lock_and_fold_log(store: &Path) -> Result<Option<Connection>> {
    let connection = match lock(store)? {
        Ok(connection) => connection,
        Err(_) => return Ok(None),
    };
    Ok(connection.pragma_update(None, "journal_mode", "DELETE").ok().map(|()| connection))
}

/// The outer error says that the store is in use, and the inner one that it is damaged.
fn lock(store: &Path) -> Result<rusqlite::Result<Connection>> {
    let connection = open_existing(store)?;
    connection.busy_timeout(LOCK_TIMEOUT)?;
    let locked =
        connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT");
    match locked.as_ref().err().and_then(rusqlite::Error::sqlite_error_code) {
        None | Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            Ok(locked.map(|()| connection))
        }
        Some(ErrorCode::DatabaseBusy) => {
            bail!("the store {} is in use; stop its maps first", store.display())
        }
        Some(_) => Err(locked.expect_err("it has a code").into()),
    }
}

/// Fails if any process has the store open, also one that holds no lease.
pub(crate) fn check_is_closed(store: &Path) -> Result<()> {
    if store.exists() { lock(store).map(drop) } else { Ok(()) }
}
