//! Deletes old rows of the audit and old leases and bulletins, on a thread and a connection of its own.
//!
//! The audit has no index by time, so once a day it is read through in small batches. The store keeps the
//! place that this has reached, so the processes of a realm share the work, and a restart resumes it.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use tracing::warn;

use crate::access::Access;
use crate::location::Location;

/// The rows of the audit that one transaction looks at.
pub(crate) const BATCH_ROWS: i64 = 500;
/// How long a lease that stands still is kept.
pub(crate) const LEASE_DAYS: i64 = 30;
const BATCH_PAUSE: Duration = Duration::from_millis(50);
/// A map renews its lease four times a second, so the pruner first checks for work after 5 s, and then
/// every hour.
const FIRST_RENEWAL: u64 = 20;
const RENEWALS_BETWEEN: u64 = 4 * 3600;

/// The settings of the last reload. A connection outlives a change of password, and each pass opens a new one.
static RELOADED: Mutex<Option<Access>> = Mutex::new(None);

pub(crate) fn note_reload(access: &Access) {
    *RELOADED.lock().unwrap_or_else(PoisonError::into_inner) = Some(access.clone());
}

/// The newest settings for the store and realm that a connection was opened with.
fn newest(opened_with: &Access) -> Access {
    let reloaded = RELOADED.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let is_same =
        |it: &Access| it.location == opened_with.location && it.realm == opened_with.realm;
    reloaded.filter(is_same).unwrap_or_else(|| opened_with.clone())
}

/// Whether a pass over the audit has more to do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pass {
    Unfinished,
    Finished,
}

#[derive(Default)]
pub(crate) struct Pruner {
    renewals: u64,
    running: Option<Running>,
}

struct Running {
    /// The thread ends when this is dropped.
    stop: Sender<()>,
    thread: JoinHandle<()>,
    uses_file: bool,
}

impl Pruner {
    /// Starts a pass if one may be due. This never blocks.
    pub fn note_renewal(&mut self, access: &Access) {
        self.renewals += 1;
        let is_busy = self.running.as_ref().is_some_and(|running| !running.thread.is_finished());
        if self.renewals % RENEWALS_BETWEEN != FIRST_RENEWAL || is_busy {
            return;
        }
        let uses_file = matches!(access.location, Location::File(_));
        let access = newest(access);
        let (stop, stopped) = channel();
        let thread = std::thread::Builder::new().name("store-prune".into()).spawn(move || {
            if let Err(error) = prune(&access, &stopped) {
                warn!(cause = format!("{error:#}"), "cannot delete old commits and leases");
            }
        });
        self.running = thread.ok().map(|thread| Running { stop, thread, uses_file });
    }
}

fn prune(access: &Access, stopped: &Receiver<()>) -> Result<()> {
    let mut backend = access.open()?;
    while backend.prune()? == Pass::Unfinished {
        if stopped.recv_timeout(BATCH_PAUSE) != Err(RecvTimeoutError::Timeout) {
            break;
        }
    }
    Ok(())
}

impl Drop for Pruner {
    fn drop(&mut self) {
        let Some(Running { stop, thread, uses_file }) = self.running.take() else { return };
        drop(stop);
        // A file is whole only once its last connection has closed. A silent server is not waited for.
        if uses_file {
            let _ = thread.join();
        }
    }
}
