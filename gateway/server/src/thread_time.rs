//! How long the calling thread has run, and how long it has waited for a core.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use fangate_gateway_core::Load;
use rustix::time::{ClockId, clock_gettime};

/// Totals since the thread started.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ThreadTime {
    ran: Duration,
    /// Zero on a kernel that keeps no scheduler statistics.
    waited: Duration,
}

impl ThreadTime {
    pub(crate) fn read() -> Self {
        thread_local! {
            /// The file is kept open, since a gateway can run out of descriptors.
            static STATISTICS: Option<File> = File::open("/proc/thread-self/schedstat").ok();
        }
        let mut bytes = [0; 64];
        let count = STATISTICS.with(|file| file.as_ref()?.read_at(&mut bytes, 0).ok()).unwrap_or(0);
        let text = str::from_utf8(&bytes[..count]).unwrap_or_default();
        let waited = text.split(' ').nth(1).and_then(|nanos| nanos.parse().ok());
        Self {
            ran: Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default(),
            waited: Duration::from_nanos(waited.unwrap_or(0)),
        }
    }

    /// The time in which the thread had work. On a core that it shares, a thread with too much to
    /// do runs only part of the time, so its CPU time alone would show a light load.
    pub(crate) fn busy(self) -> Duration {
        self.ran + self.waited
    }

    /// How the thread spent the time since `earlier`, which was read `elapsed` ago.
    pub(crate) fn load_since(self, earlier: Self, elapsed: Duration) -> Load {
        Load {
            ran: self.ran.saturating_sub(earlier.ran).div_duration_f64(elapsed),
            waited: self.waited.saturating_sub(earlier.waited).div_duration_f64(elapsed),
        }
    }
}
