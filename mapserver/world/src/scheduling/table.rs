//! The slots that creature ids point at, and which of them are free.

use std::collections::VecDeque;

use fangate_map_messages::TICKS_PER_SECOND;
use hashbrown::HashSet;

use crate::creature::Creature;
use crate::id::{CreatureId, MAX_SLOTS};
use crate::prefetch::prefetch;
use crate::sync::queue::TaskQueue;
use crate::sync::slots::Slots;
use crate::task::kinds::Addressed;

/// A slot stays empty this long, so that what clients hear of two occupants is far apart.
const REUSE_DELAY_TICKS: u64 = 2 * TICKS_PER_SECOND as u64;

pub(crate) type Occupant = Option<Box<Creature>>;

/// Neighbouring slots belong to different workers, so each has a cache line of its own.
#[repr(align(64))]
struct Slot(TaskQueue<Occupant, Addressed>);

impl Default for Slot {
    fn default() -> Self {
        Self(TaskQueue::new(None))
    }
}

#[derive(Default)]
pub(crate) struct CreatureTable(Slots<Slot>);

impl CreatureTable {
    #[inline]
    pub fn queue(&self, id: CreatureId) -> &TaskQueue<Occupant, Addressed> {
        &self.0.get(id).0
    }

    /// Starts loading a queue into the processor's cache. Taking its lock would wait for that.
    #[inline]
    pub fn prefetch(&self, id: CreatureId) {
        prefetch(self.0.get(id));
    }

    /// Looks at the occupant of a slot, between ticks. `None` if the slot is empty.
    pub fn peek<R>(&self, slot: CreatureId, look: impl FnOnce(&Creature) -> R) -> Option<R> {
        let seen = self.queue(slot).peek(|occupant| occupant.as_deref().map(look));
        seen.expect("no queue runs between ticks")
    }

    /// Changes a creature, between ticks. `None` if it is gone.
    pub fn edit<R>(&self, id: CreatureId, change: impl FnOnce(&mut Creature) -> R) -> Option<R> {
        let edit = |occupant: &mut Occupant| {
            occupant.as_deref_mut().filter(|it| it.body.id == id).map(change)
        };
        self.queue(id).edit(edit).expect("no queue runs between ticks")
    }
}

/// Hands out ids, between ticks.
#[derive(Default)]
pub(crate) struct IdAllocator {
    highest_index: usize,
    /// Each empty slot's last occupant, with the tick from which the slot may be used again.
    freed: VecDeque<(u64, CreatureId)>,
}

impl IdAllocator {
    /// Returns an id for a new creature, or `None` if every slot is taken.
    pub fn take(&mut self, tick: u64) -> Option<CreatureId> {
        if let Some((_, id)) = self.freed.pop_front_if(|(usable_at, _)| *usable_at <= tick) {
            return Some(id.successor());
        }
        if self.highest_index + 1 == MAX_SLOTS {
            return None;
        }
        self.highest_index += 1;
        Some(CreatureId::first(self.highest_index))
    }

    pub fn give_back(&mut self, tick: u64, id: CreatureId) {
        self.freed.push_back((tick + REUSE_DELAY_TICKS, id));
    }

    /// An id for each slot that has ever had an occupant.
    pub fn used_slots(&self) -> impl Iterator<Item = CreatureId> + use<> {
        (1..=self.highest_index).map(CreatureId::first)
    }

    /// How many ids were taken and not given back.
    pub fn in_use(&self) -> usize {
        self.highest_index - self.freed.len()
    }

    pub fn check_invariants(&self) {
        let is_sorted = self.freed.iter().is_sorted_by_key(|(usable_at, _)| *usable_at);
        assert!(is_sorted, "freed slots are out of order");
        let slots: HashSet<_> = self.freed.iter().map(|(_, id)| id.index()).collect();
        assert_eq!(slots.len(), self.freed.len(), "a slot was freed twice");
    }
}
