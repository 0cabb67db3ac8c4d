//! A worker's timer tasks, on a wheel with one spoke for each tick.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};

use crossbeam_utils::CachePadded;

use crate::sync::UNPOISONED;

/// A timer that is further off stays on its spoke for another turn.
const SPOKES: u64 = 256;

pub(crate) struct TimerWheel<T> {
    spokes: Vec<Vec<(u64, T)>>,
}

impl<T> TimerWheel<T> {
    pub fn new() -> Self {
        Self { spokes: (0..SPOKES).map(|_| Vec::new()).collect() }
    }

    /// `tick` must be later than the last one given to [`Self::take_due`].
    #[inline]
    pub fn schedule(&mut self, tick: u64, timer: T) {
        self.spokes[(tick % SPOKES) as usize].push((tick, timer));
    }

    /// Moves the timers of `tick` to `due`, in the order in which they were scheduled.
    pub fn take_due(&mut self, tick: u64, due: &mut impl Extend<T>) {
        let spoke = &mut self.spokes[(tick % SPOKES) as usize];
        due.extend(spoke.extract_if(.., |(at, _)| *at <= tick).map(|(_, timer)| timer));
        // Most timers are short, so a spoke fills only just before its turn.
        spoke.shrink_to_fit();
    }
}

/// Each worker's timers of this tick. A worker that runs out takes from the others, so that all end
/// the tick together. A timer that sets itself again then stays with the worker that had time for it.
pub(crate) struct DueTimers<T>(Vec<CachePadded<Mutex<VecDeque<T>>>>);

impl<T> DueTimers<T> {
    pub fn new(workers: usize) -> Self {
        Self((0..workers).map(|_| CachePadded::default()).collect())
    }

    pub fn fill(&self, worker: usize, fill: impl FnOnce(&mut VecDeque<T>)) {
        fill(&mut self.lock(worker));
    }

    /// Moves up to `most` timers to `out`. False if no worker has any.
    pub fn take(&self, worker: usize, most: usize, out: &mut VecDeque<T>) -> bool {
        (worker..self.0.len()).chain(0..worker).any(|owner| {
            let mut due = self.lock(owner);
            let count = due.len().min(most);
            out.extend(due.drain(..count));
            count > 0
        })
    }

    fn lock(&self, worker: usize) -> MutexGuard<'_, VecDeque<T>> {
        self.0[worker].lock().expect(UNPOISONED)
    }
}
