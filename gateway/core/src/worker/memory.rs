//! The count behind `memory_budget`. An entry of a [`ChargedSlab`] can be changed only through a
//! guard that updates the total, so no change can go uncounted.

use std::ops::{Deref, DerefMut};

use slab::Slab;

/// Something that holds buffers whose size a peer decides.
pub(super) trait Memory {
    /// The bytes in those buffers. It is called on every change, so it must be quick.
    fn memory(&self) -> usize;
}

/// A slab that knows the memory of all its entries.
pub(super) struct ChargedSlab<T> {
    entries: Slab<T>,
    memory: usize,
}

/// An entry that is being changed. The difference is charged when this is dropped.
pub(super) struct Charged<'a, T: Memory> {
    entry: &'a mut T,
    memory_before: usize,
    total: &'a mut usize,
}

impl<T: Memory> ChargedSlab<T> {
    pub(super) fn memory(&self) -> usize {
        self.memory
    }

    /// Every key is below this.
    pub(super) fn slot_count(&self) -> usize {
        self.entries.capacity()
    }

    /// The key that the next [`Self::insert`] gives.
    pub(super) fn vacant_key(&self) -> usize {
        self.entries.vacant_key()
    }

    pub(super) fn insert(&mut self, entry: T) -> usize {
        self.memory += entry.memory();
        self.entries.insert(entry)
    }

    pub(super) fn remove(&mut self, key: usize) -> T {
        let entry = self.entries.remove(key);
        self.memory -= entry.memory();
        entry
    }

    #[inline]
    pub(super) fn get(&self, key: usize) -> Option<&T> {
        self.entries.get(key)
    }

    /// The entry must exist.
    #[inline]
    pub(super) fn get_mut(&mut self, key: usize) -> Charged<'_, T> {
        Charged::new(&mut self.entries[key], &mut self.memory)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        self.entries.iter()
    }

    pub(super) fn change_all(&mut self, mut change: impl FnMut(&mut T)) {
        for (_, entry) in &mut self.entries {
            change(&mut Charged::new(entry, &mut self.memory));
        }
    }

    pub(super) fn check_invariants(&self) {
        let memory: usize = self.entries.iter().map(|(_, entry)| entry.memory()).sum();
        assert_eq!(self.memory, memory, "the total is the sum of the entries");
    }
}

impl<T> Default for ChargedSlab<T> {
    fn default() -> Self {
        Self { entries: Slab::new(), memory: 0 }
    }
}

impl<T: Memory> FromIterator<(usize, T)> for ChargedSlab<T> {
    fn from_iter<I: IntoIterator<Item = (usize, T)>>(entries: I) -> Self {
        let entries: Slab<T> = entries.into_iter().collect();
        let memory = entries.iter().map(|(_, entry)| entry.memory()).sum();
        Self { entries, memory }
    }
}

impl<'a, T: Memory> Charged<'a, T> {
    #[inline]
    fn new(entry: &'a mut T, total: &'a mut usize) -> Self {
        Self { memory_before: entry.memory(), entry, total }
    }
}

impl<T: Memory> Deref for Charged<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.entry
    }
}

impl<T: Memory> DerefMut for Charged<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.entry
    }
}

impl<T: Memory> Drop for Charged<'_, T> {
    #[inline]
    fn drop(&mut self) {
        *self.total -= self.memory_before;
        *self.total += self.entry.memory();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Memory for String {
        fn memory(&self) -> usize {
            self.len()
        }
    }

    #[test]
    fn every_way_to_change_an_entry_is_charged() {
        let mut slab: ChargedSlab<String> = [(3, "abc".to_string())].into_iter().collect();
        let key = slab.insert("de".to_string());
        assert_eq!(slab.memory(), 5);
        slab.get_mut(key).push('f');
        assert_eq!(slab.memory(), 6);
        slab.change_all(|text| text.truncate(1));
        assert_eq!(slab.memory(), 2);
        slab.remove(3);
        assert_eq!(slab.memory(), 1);
    }
}
