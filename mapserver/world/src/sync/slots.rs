//! One value for each creature slot. The array grows in chunks that never move, so workers read it
//! without a lock.

use std::sync::OnceLock;

use crate::id::{CreatureId, MAX_SLOTS};

const CHUNK_SLOTS: usize = 1024;

pub(crate) struct Slots<T> {
    chunks: Box<[OnceLock<Box<[T; CHUNK_SLOTS]>>]>,
}

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Self { chunks: (0..MAX_SLOTS / CHUNK_SLOTS).map(|_| OnceLock::new()).collect() }
    }
}

impl<T: Default> Slots<T> {
    /// Every occupant of a slot gets the same value.
    #[inline]
    pub fn get(&self, id: CreatureId) -> &T {
        let chunk = self.chunks[id.index() / CHUNK_SLOTS]
            .get_or_init(|| Box::new(std::array::from_fn(|_| T::default())));
        &chunk[id.index() % CHUNK_SLOTS]
    }
}
