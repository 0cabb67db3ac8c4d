//! The name of a creature inside the world.

use std::num::NonZeroU32;

use fangate_map_messages::GhostId;

const INDEX_BITS: u32 = 21;

/// The most creatures that ids can tell apart.
pub(crate) const MAX_SLOTS: usize = 1 << INDEX_BITS;

/// Points at a creature: a slot of the table, and which of its occupants is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CreatureId(NonZeroU32);

impl CreatureId {
    /// The first occupant of a slot. Slot 0 is never used.
    pub(crate) fn first(index: usize) -> Self {
        assert!(index < MAX_SLOTS);
        Self(NonZeroU32::new(index as u32).expect("slot 0 is never used"))
    }

    /// The next occupant of the same slot.
    pub(crate) fn successor(self) -> Self {
        let raw = self.0.get().wrapping_add(1 << INDEX_BITS);
        Self(NonZeroU32::new(raw).expect("the index is not 0"))
    }

    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0.get() as usize & (MAX_SLOTS - 1)
    }

    /// The number by which clients know the creature.
    #[inline]
    pub fn ghost_id(self) -> GhostId {
        self.index() as GhostId
    }
}
