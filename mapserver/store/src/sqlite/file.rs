//! A connection that notices when its file is deleted, moved, replaced or overwritten.
//!
//! SQLite itself goes on writing to a file that has lost its name, and all of that is gone with the last
//! process that has it open. So each use of the connection first checks that the path still leads to it.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use rusqlite::{Connection, OpenFlags};

use super::rescue::{self, LossCause};
use super::{LOCK_TIMEOUT, ROUND_RETRY};

/// The header's byte at this offset is 1 in a file without a write-ahead log, such as a backup.
const JOURNAL_MODE_OFFSET: u64 = 18;
/// A folder with these bits gives its files to its group, and lets that group write.
const SHARED_WITH_GROUP: u32 = 0o2020;

/// A file's device and inode.
pub(super) type FileId = (u64, u64);

/// One descriptor for each store that this process has opened. None is ever closed, since closing any
/// descriptor of a file drops all of the process's POSIX locks on it, and so those of SQLite.
static DESCRIPTORS: Mutex<BTreeMap<FileId, &'static File>> = Mutex::new(BTreeMap::new());

pub(super) struct StoreFile {
    /// The connection, or `None` once the file has been lost.
    connection: Option<Connection>,
    /// The path as the settings spell it.
    path: PathBuf,
    id: FileId,
    descriptor: &'static File,
    /// The write-ahead log and its index, once they are in use.
    logs: Vec<(PathBuf, FileId)>,
}

impl StoreFile {
    /// Opens the file, or creates it, and calls `prepare` to put it in write-ahead mode.
    pub fn open(path: &Path, prepare: impl FnOnce(&mut Connection) -> Result<()>) -> Result<Self> {
        rescue::check_may_open(path)?;
        create_if_absent(path)?;
        let resolved = path.canonicalize()?;
        let (id, descriptor) = descriptor_of(&resolved)?;
        let has_log = with_suffix(&resolved, "-wal").metadata().is_ok_and(|log| log.len() > 0);
        ensure!(
            !(has_log && is_without_log(descriptor)),
            "a backup was copied over it while the old file's log was still there, which would corrupt it; use `fangate store restore BACKUP`"
        );
        let mut connection = open_existing(&resolved)?;
        prepare(&mut connection)?;
        let mut logs = Vec::new();
        for log in log_paths(&resolved) {
            let id =
                id_of(&log).context("SQLite keeps no write-ahead log here; use a local disk")?;
            logs.push((log, id));
        }
        Ok(Self { connection: Some(connection), path: path.to_owned(), id, descriptor, logs })
    }

    /// The connection, if the path still leads to its file.
    pub fn connection(&mut self) -> Result<&mut Connection> {
        if let Some(loss_cause) = self.loss_cause()
            && let Some(connection) = self.connection.take()
        {
            rescue::begin(&self.path, self.id, loss_cause, connection, &self.logs);
        }
        self.connection.as_mut().ok_or_else(|| anyhow!(rescue::explain(&self.path)))
    }

    /// The size of the write-ahead log. A log that is gone has none, and the next use finds that out.
    pub fn log_bytes(&self) -> u64 {
        let (log, _) = &self.logs[0];
        log.metadata().map_or(0, |log| log.len())
    }

    fn loss_cause(&self) -> Option<LossCause> {
        if is_gone(&self.path, self.id) {
            Some(LossCause::FileGone)
        } else if is_without_log(self.descriptor) {
            Some(LossCause::Overwritten)
        } else {
            self.logs.iter().any(|(log, id)| is_gone(log, *id)).then_some(LossCause::LogGone)
        }
    }
}

/// The last connection to close folds the log into the file and deletes it. Two that close at once would
/// each leave that to the other, so they take turns: threads by the mutex, and processes by `flock`.
impl Drop for StoreFile {
    fn drop(&mut self) {
        static CLOSING: Mutex<()> = Mutex::new(());
        // A file that has been lost since its last use must still be rescued.
        if self.connection().is_err() {
            return;
        }
        let _turn = CLOSING.lock().unwrap_or_else(PoisonError::into_inner);
        let deadline = Instant::now() + LOCK_TIMEOUT;
        while self.descriptor.try_lock().is_err() && Instant::now() < deadline {
            std::thread::sleep(ROUND_RETRY);
        }
        self.connection = None;
        let _ = self.descriptor.unlock();
    }
}

/// Opens a file without creating it, and never interprets its name as a URI.
pub(super) fn open_existing(path: &Path) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    Ok(Connection::open_with_flags(path.canonicalize()?, flags)?)
}

pub(super) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub(super) fn log_paths(path: &Path) -> [PathBuf; 2] {
    ["-wal", "-shm"].map(|suffix| with_suffix(path, suffix))
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

pub(super) fn id_of(path: &Path) -> std::io::Result<FileId> {
    path.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// Whether the path no longer leads to this file. A temporary failure to look, such as a lack of memory,
/// does not count as a loss.
fn is_gone(path: &Path, id: FileId) -> bool {
    id_of(path).map_or_else(|error| error.kind() == ErrorKind::NotFound, |found| found != id)
}

fn is_without_log(descriptor: &File) -> bool {
    let mut mode = [0];
    descriptor.read_exact_at(&mut mode, JOURNAL_MODE_OFFSET).is_ok() && mode == [1]
}

/// A new store is for its owner alone, unless its folder is set up for maps that run as several users.
pub(super) fn new_permissions(path: &Path) -> std::io::Result<Permissions> {
    let is_shared = folder_of(path).metadata()?.mode() & SHARED_WITH_GROUP == SHARED_WITH_GROUP;
    Ok(Permissions::from_mode(if is_shared { 0o660 } else { 0o600 }))
}

fn create_if_absent(path: &Path) -> Result<()> {
    if path.exists() {
        return Ok(());
    }
    if let Some(copy) = rescue::newest_copy(path) {
        return Err(anyhow!(
            "it was deleted under a running map, which saved it; run `fangate store restore {}`, or delete that copy to start empty",
            copy.display()
        ));
    }
    // No other thread may open the file before this descriptor is closed.
    let _descriptors = DESCRIPTORS.lock().unwrap_or_else(PoisonError::into_inner);
    let log = with_suffix(path, "-wal");
    // A map may still be using that log, and SQLite would empty it.
    ensure!(
        !log.exists() || path.exists(),
        "it is gone, but its log is left; run `fangate store restore BACKUP`, or delete {} to start empty",
        log.display()
    );
    if !path.exists() {
        let create = || {
            let file = OpenOptions::new()
                .write(true)
                .create(true)
                .truncate(false)
                .mode(0o600)
                .open(path)?;
            // This fails only if another user's map has just created it, and that one sets them too.
            let _ = file.set_permissions(new_permissions(path)?);
            std::io::Result::Ok(())
        };
        create().context("it cannot be created")?;
    }
    Ok(())
}

fn descriptor_of(path: &Path) -> Result<(FileId, &'static File)> {
    let mut descriptors = DESCRIPTORS.lock().unwrap_or_else(PoisonError::into_inner);
    let id = id_of(path)?;
    if let Some(descriptor) = descriptors.get(&id) {
        return Ok((id, descriptor));
    }
    // SQLite would open a file that it may not write, and then fail at the first login.
    let file = OpenOptions::new().read(true).write(true).open(path);
    let descriptor = Box::leak(Box::new(file.context("it cannot be opened for writing")?));
    descriptors.insert(id, descriptor);
    Ok((id, descriptor))
}
