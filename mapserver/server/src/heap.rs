//! Giving the memory of closed instances back to the system.

use std::time::{Duration, Instant};

/// Fewer instances than this are not worth a pass over the heap, and the next ones use their memory again.
const CLOSED_INSTANCES: usize = 64;
const PERIOD: Duration = Duration::from_secs(2);

pub(crate) struct HeapTrimmer {
    /// The most instances that were open at once since the last trim.
    peak: usize,
    last_trim: Instant,
}

impl HeapTrimmer {
    pub fn new() -> Self {
        Self { peak: 0, last_trim: Instant::now() }
    }

    /// Trims the heap if many instances have closed. Call this after each tick, with the number of
    /// instances that are open.
    pub fn note_instances(&mut self, open: usize) {
        self.peak = self.peak.max(open);
        if self.peak >= open + CLOSED_INSTANCES && self.last_trim.elapsed() >= PERIOD {
            self.peak = open;
            self.last_trim = Instant::now();
            // Without a thread the memory only stays where it is.
            let _ = std::thread::Builder::new().name("trim".into()).spawn(fangate_heap::trim_heap);
        }
    }
}
