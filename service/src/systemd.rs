//! What a server tells systemd. Without `NOTIFY_SOCKET` all of this does nothing.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use sd_notify::NotifyState;

use crate::Monitored;

/// How long a server waits for its word to be taken, which keeps its words in order.
const PATIENCE: Duration = Duration::from_millis(100);
/// If this process exits before systemd knows its successor, the whole service is stopped.
const SUCCESSOR_PATIENCE: Duration = Duration::from_secs(5);

/// A manager that does not listen is no reason to stop serving.
fn tell(state: NotifyState<'_>) {
    let _ = sd_notify::notify(&[state]);
}

/// Sending waits while the manager's queue is full, so a thread does it, and outlasts `patience`.
fn tell_within(patience: Duration, state: NotifyState<'static>) {
    let (done, is_done) = crossbeam_channel::bounded::<()>(0);
    let _ = std::thread::Builder::new().name("notify".into()).spawn(move || {
        tell(state);
        drop(done);
    });
    let _ = is_done.recv_timeout(patience);
}

/// It serves.
pub fn ready() {
    tell_within(PATIENCE, NotifyState::Ready);
}

/// It has begun to stop.
pub fn stopping() {
    tell_within(PATIENCE, NotifyState::Stopping);
}

/// This process is the service from now on.
pub fn name_successor(pid: u32) {
    tell_within(SUCCESSOR_PATIENCE, NotifyState::MainPid(pid));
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
                tell(NotifyState::Watchdog);
            }
            std::thread::sleep(limit / 4);
        }
    })?;
    Ok(())
}
