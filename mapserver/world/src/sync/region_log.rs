//! The ordered, bounded log through which every replica learns of every region task.
//!
//! An entry is a batch of tasks with one reference for each reader, so its reference count is the
//! countdown of readers, and the last to apply it frees it.

use std::collections::VecDeque;

use super::{Arc, Mutex, UNPOISONED};

pub(crate) struct RegionLog<Batch> {
    /// The entries that each reader has yet to apply, oldest first.
    unread: Mutex<Vec<VecDeque<Arc<Batch>>>>,
    capacity: usize,
}

impl<Batch> RegionLog<Batch> {
    pub fn new(readers: usize, capacity: usize) -> Self {
        Self { unread: Mutex::new((0..readers).map(|_| VecDeque::new()).collect()), capacity }
    }

    /// Appends an entry, or hands it back if some reader is a whole log behind.
    pub fn append(&self, batch: Batch) -> Result<(), Batch> {
        let mut unread = self.unread.lock().expect(UNPOISONED);
        if unread.iter().any(|entries| entries.len() >= self.capacity) {
            return Err(batch);
        }
        let entry = Arc::new(batch);
        for entries in unread.iter_mut() {
            entries.push_back(Arc::clone(&entry));
        }
        // Before unlocking, so that only readers ever hold a share of the count.
        drop(entry);
        Ok(())
    }

    /// Applies all that `reader` has not yet seen, in order, without holding the lock meanwhile.
    pub fn catch_up(&self, reader: usize, mut apply: impl FnMut(&Batch)) {
        while let Some(entry) = self.take(reader) {
            apply(&entry);
        }
    }

    fn take(&self, reader: usize) -> Option<Arc<Batch>> {
        self.unread.lock().expect(UNPOISONED)[reader].pop_front()
    }
}
