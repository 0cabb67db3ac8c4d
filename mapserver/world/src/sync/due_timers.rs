//! Each worker's timers of this tick. A worker that runs out takes from the others, so that all end
//! the tick together. A timer that sets itself again then stays with the worker that had time for it.

use std::collections::VecDeque;

use crossbeam_utils::CachePadded;

use super::{Mutex, MutexGuard, UNPOISONED};

pub(crate) struct DueTimers<T>(Vec<CachePadded<Mutex<VecDeque<T>>>>);

impl<T> DueTimers<T> {
    pub fn new(workers: usize) -> Self {
        Self((0..workers).map(|_| CachePadded::default()).collect())
    }

    pub fn fill(&self, worker: usize, fill: impl FnOnce(&mut VecDeque<T>)) {
        fill(&mut self.lock(worker));
    }

    /// Moves up to `most` timers to `out`. False if no worker has any.
    pub fn take(&self, worker: usize, most: usize, out: &mut impl Extend<T>) -> bool {
        for owner in (worker..self.0.len()).chain(0..worker) {
            let mut due = self.lock(owner);
            if !due.is_empty() {
                let count = due.len().min(most);
                out.extend(due.drain(..count));
                return true;
            }
        }
        false
    }

    fn lock(&self, worker: usize) -> MutexGuard<'_, VecDeque<T>> {
        self.0[worker].lock().expect(UNPOISONED)
    }

    /// Between ticks, every due timer has been taken.
    pub fn check_invariants(&self) {
        for worker in 0..self.0.len() {
            assert!(self.lock(worker).is_empty(), "worker {worker} has a due timer that never ran");
        }
    }
}
