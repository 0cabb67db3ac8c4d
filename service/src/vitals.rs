//! Heartbeats from a server's threads, which show when one is stuck.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

/// A thread that has not gone round its loop for this long is stuck.
const STUCK_AFTER: Duration = Duration::from_secs(5);
/// A peak shows for one to two of these, so that a scrape every 15 s misses none.
const PEAK_WINDOW: Duration = Duration::from_secs(20);

/// When each thread last went round its loop.
pub struct Vitals {
    started: Instant,
    /// Each thread's name, and the milliseconds from the start to its last beat.
    threads: Vec<(String, AtomicU64)>,
}

impl Vitals {
    /// Tracks threads with these names, numbered in this order.
    pub fn new(names: impl IntoIterator<Item = String>) -> Self {
        let threads = names.into_iter().map(|name| (name, AtomicU64::new(0))).collect();
        Self { started: Instant::now(), threads }
    }

    /// The name of a thread.
    pub fn name(&self, thread: usize) -> &str {
        &self.threads[thread].0
    }

    /// Records that `thread` has gone round its loop.
    pub fn beat(&self, thread: usize) {
        self.threads[thread].1.store(self.started.elapsed().as_millis() as u64, Ordering::Relaxed);
    }

    /// Records that `thread` has finished, and so cannot be stuck.
    pub fn finish(&self, thread: usize) {
        self.threads[thread].1.store(u64::MAX, Ordering::Relaxed);
    }

    /// The name of a thread that is stuck.
    pub fn stuck(&self) -> Option<&str> {
        let limit = self.started.elapsed().saturating_sub(STUCK_AFTER).as_millis() as u64;
        let stuck = self.threads.iter().find(|(_, beat)| beat.load(Ordering::Relaxed) < limit);
        stuck.map(|(name, _)| &name[..])
    }
}

/// The longest of some recent durations.
#[derive(Debug, Clone, Copy, Default)]
pub struct Peak {
    window: u64,
    current: Duration,
    previous: Duration,
}

impl Peak {
    /// Takes a sample. `now` counts from any fixed start.
    pub fn add(&mut self, now: Duration, sample: Duration) {
        let window = now.as_secs() / PEAK_WINDOW.as_secs();
        if std::mem::replace(&mut self.window, window) != window {
            self.previous = std::mem::take(&mut self.current);
        }
        self.current = self.current.max(sample);
    }

    /// The longest sample of the last 20 to 40 seconds.
    pub fn get(&self) -> Duration {
        self.current.max(self.previous)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peak_is_forgotten_after_two_windows() {
        let mut peak = Peak::default();
        let seen = [(0, 9), (19, 1), (39, 2), (40, 1)].map(|(second, sample)| {
            peak.add(Duration::from_secs(second), Duration::from_secs(sample));
            peak.get().as_secs()
        });
        assert_eq!(seen, [9, 9, 9, 2]);
    }
}
