//! What a server tells systemd. Without `NOTIFY_SOCKET` all of this does nothing.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use sd_notify::NotifyState;

use crate::Monitored;

/// How long a server waits for a notification to be sent. The wait keeps notifications in order.
const NOTIFY_TIMEOUT: Duration = Duration::from_millis(100);
/// If this process exits before systemd knows its successor, the whole service is stopped.
const SUCCESSOR_TIMEOUT: Duration = Duration::from_secs(5);

/// A manager that does not listen is no reason to stop serving.
fn notify(state: NotifyState<'_>) {
    let _ = sd_notify::notify(&[state]);
}

/// Sending blocks while the manager's queue is full, so a thread of its own sends, and the caller
/// waits for at most `timeout`.
fn notify_within(timeout: Duration, state: NotifyState<'static>) {
    let (done, is_done) = crossbeam_channel::bounded::<()>(0);
    let _ = std::thread::Builder::new().name("notify".into()).spawn(move || {
        notify(state);
        drop(done);
    });
    let _ = is_done.recv_timeout(timeout);
}

/// Tells systemd that the server is ready.
pub fn ready() {
    notify_within(NOTIFY_TIMEOUT, NotifyState::Ready);
}

/// Tells systemd that the server has begun to stop.
pub fn stopping() {
    notify_within(NOTIFY_TIMEOUT, NotifyState::Stopping);
}

/// Tells systemd that the process `pid` is the service's main process from now on.
pub fn name_successor(pid: u32) {
    notify_within(SUCCESSOR_TIMEOUT, NotifyState::MainPid(pid));
}

/// Answers the unit's watchdog, if it has one, for as long as no thread is stuck.
pub fn feed_watchdog(server: &Arc<impl Monitored>) -> io::Result<()> {
    // `sd_notify::watchdog_enabled` also wants WATCHDOG_PID, which names a successor's predecessor.
    let limit = std::env::var("WATCHDOG_USEC").ok().and_then(|micros| micros.parse().ok());
    let Some(limit) = limit.map(Duration::from_micros) else { return Ok(()) };
    let server = Arc::downgrade(server);
    std::thread::Builder::new().name("watchdog".into()).spawn(move || {
        while let Some(is_well) = server.upgrade().map(|server| server.vitals().stuck().is_none()) {
            if is_well {
                notify(NotifyState::Watchdog);
            }
            std::thread::sleep(limit / 4);
        }
    })?;
    Ok(())
}
