//! What a server tells systemd. Without `NOTIFY_SOCKET` all of this does nothing.

use std::io;
use std::sync::Arc;

use sd_notify::NotifyState;

use crate::Monitored;

/// A manager that does not listen is no reason to stop serving.
fn tell(state: NotifyState<'_>) {
    let _ = sd_notify::notify(&[state]);
}

/// It serves.
pub fn ready() {
    tell(NotifyState::Ready);
}

/// It has begun to stop.
pub fn stopping() {
    tell(NotifyState::Stopping);
}

/// This process is the service from now on.
pub fn name_successor(pid: u32) {
    tell(NotifyState::MainPid(pid));
}

/// Answers the unit's watchdog, if it has one, for as long as no thread is stuck.
pub fn feed_watchdog(server: &Arc<impl Monitored>) -> io::Result<()> {
    // `sd_notify::watchdog_enabled` also wants WATCHDOG_PID, which names a successor's forerunner.
    let limit = std::env::var("WATCHDOG_USEC").ok().and_then(|micros| micros.parse().ok());
    let Some(limit) = limit.map(std::time::Duration::from_micros) else { return Ok(()) };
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
