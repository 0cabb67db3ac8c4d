//! Sent frames that many streams keep one copy of.

use std::collections::VecDeque;
use std::sync::Arc;

/// Consecutive runs of whole frames.
#[derive(Debug, Default)]
pub(super) struct SharedRuns {
    runs: VecDeque<Arc<[u8]>>,
    /// How much of the first run is acknowledged.
    spent: usize,
    /// The bytes of all runs, less `spent`.
    len: usize,
}

impl SharedRuns {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Each run counts in full, since this stream may be the last to hold it.
    #[inline]
    pub(super) fn memory(&self) -> usize {
        self.spent + self.len + self.runs.capacity() * size_of::<Arc<[u8]>>()
    }

    pub(super) fn push(&mut self, run: Arc<[u8]>) {
        self.len += run.len();
        self.runs.push_back(run);
    }

    /// Lets go of up to `count` bytes at the front, and gives how many that was.
    pub(super) fn advance(&mut self, count: usize) -> usize {
        let count = count.min(self.len);
        self.len -= count;
        self.spent += count;
        while let Some(run) = self.runs.pop_front_if(|run| run.len() <= self.spent) {
            self.spent -= run.len();
        }
        count
    }

    pub(super) fn append_to(&self, out: &mut Vec<u8>) {
        let mut spent = self.spent;
        for run in &self.runs {
            out.extend_from_slice(&run[spent..]);
            spent = 0;
        }
    }
}
