//! The creatures that one worker must run, in order, and the loading of their memory.
//!
//! In a large world nearly every creature is a cache miss, and so is what it points to. So while one
//! task runs, the creatures of later ones are being loaded, and for nearer ones what those point to.

use std::collections::VecDeque;

use super::table::{CreatureTable, Occupant};
use crate::id::CreatureId;
use crate::space::replica::Replica;
use crate::task::kinds::Addressed;

/// How many tasks ahead a creature is prefetched, and how many ahead what it points to. A load
/// takes about as long as two short tasks.
const CREATURE_LEAD: usize = 12;
const DETAIL_LEAD: usize = 6;
/// Taking a lock waits for every earlier write. So a busy worker releases this many queues
/// together, and waits only once.
const RELEASES_AT_ONCE: usize = 8;

/// A creature whose queue was found idle, with its next task.
pub(super) type Runnable = (Occupant, Addressed);

#[derive(Default)]
pub(super) struct RunQueue {
    queue: VecDeque<Runnable>,
    /// How many entries from the front have had their creature prefetched, and how many their
    /// details too.
    with_creature: usize,
    with_details: usize,
    /// The creatures that have run a task, and whose queues are still to be released.
    finished: Vec<(CreatureId, Occupant)>,
}

impl RunQueue {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.finished.is_empty()
    }

    #[inline]
    pub fn push_back(&mut self, runnable: Runnable) {
        self.queue.push_back(runnable);
    }

    /// Takes back a creature that has run a task. Its queue is released, now or a few tasks later,
    /// unless another task waits there. That one is then next.
    #[inline]
    pub fn finish(&mut self, id: CreatureId, occupant: Occupant, table: &CreatureTable) {
        self.finished.push((id, occupant));
        if self.finished.len() < RELEASES_AT_ONCE && self.queue.len() >= RELEASES_AT_ONCE {
            return;
        }
        while let Some((id, occupant)) = self.finished.pop() {
            if let Some(runnable) = table.queue(id).next(occupant) {
                self.queue.push_front(runnable);
                // The creature has just run, so it needs no prefetch.
                self.with_creature += 1;
                self.with_details += 1;
            }
        }
    }

    /// Takes the next entry, and starts loading for those behind it.
    #[inline]
    pub fn pop_front(&mut self, replica: &Replica) -> Option<Runnable> {
        let begun_earlier = self.with_creature;
        while self.with_creature < self.queue.len().min(CREATURE_LEAD) {
            if let (Some(creature), (_, task)) = &self.queue[self.with_creature] {
                creature.prefetch(task);
            }
            self.with_creature += 1;
        }
        // Prefetching the details reads the creature, which stalls if its own load has only just
        // begun. That is accepted only if there is nothing to run meanwhile.
        let readable = if self.with_details == 0 { self.with_creature } else { begun_earlier };
        while self.with_details < readable.min(DETAIL_LEAD) {
            if let (Some(creature), (_, task)) = &self.queue[self.with_details] {
                creature.prefetch_details(task, replica);
            }
            self.with_details += 1;
        }
        let runnable = self.queue.pop_front()?;
        self.with_creature -= 1;
        self.with_details -= 1;
        Some(runnable)
    }
}
