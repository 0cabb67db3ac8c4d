//! The name of a creature inside the world, and the number of its channel on a link.

use std::num::NonZeroU32;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use fangate_map_messages::GhostId;

const INDEX_BITS: u32 = 21;

/// The most creatures that ids can tell apart.
pub(crate) const MAX_SLOTS: usize = 1 << INDEX_BITS;

/// Identifies a creature within its world. The id holds a slot of the creature table and a
/// generation, which tells apart the creatures that use that slot one after another.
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

    /// How many occupants its slot has had before it. The count wraps.
    #[inline]
    pub(crate) fn generation(self) -> u32 {
        self.0.get() >> INDEX_BITS
    }

    pub(crate) fn bits(self) -> NonZeroU32 {
        self.0
    }

    pub(crate) fn from_bits(bits: NonZeroU32) -> Self {
        Self(bits)
    }

    /// The number by which clients know the creature.
    #[inline]
    pub fn ghost_id(self) -> GhostId {
        self.index() as GhostId
    }
}

/// Tells apart the instances of one process. No two ever have the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct InstanceId {
    pub slot: u32,
    pub serial: u64,
}

/// The private channels of one world: a block of numbers that no other world in the process has
/// had, since worlds can share a link. The first block's numbers are the shortest on the wire.
#[derive(Default)]
pub(crate) struct ChannelBlock(OnceLock<u64>);

impl ChannelBlock {
    /// The channel of a creature's observers.
    pub fn channel(&self, id: CreatureId) -> u64 {
        self.of_index(id.index())
    }

    /// The block's channel for a slot or a cell.
    pub fn of_index(&self, index: usize) -> u64 {
        assert!(index < MAX_SLOTS);
        static NEXT_BLOCK: AtomicU64 = AtomicU64::new(0);
        let block = self.0.get_or_init(|| NEXT_BLOCK.fetch_add(1, Ordering::Relaxed));
        (block << INDEX_BITS) | index as u64
    }

    /// Takes the first block whoever else has it, unless a channel has been numbered already.
    pub fn use_first(&self) {
        self.0.get_or_init(|| 0);
    }
}
