//! Many short lists in two allocations.

/// Lists for the keys from 0, stored end to end.
pub(crate) struct Lists<T> {
    starts: Vec<u32>,
    items: Vec<T>,
}

impl<T: Copy + Default> Lists<T> {
    /// Goes through the pairs twice, and so needs no memory but that of the result.
    pub fn new(keys: usize, pairs: impl Iterator<Item = (u32, T)> + Clone) -> Self {
        let mut starts = vec![0; keys + 2];
        for (key, _) in pairs.clone() {
            starts[key as usize + 2] += 1;
        }
        for key in 1..=keys {
            starts[key + 1] += starts[key];
        }
        // Each list's start is now one place too far on, and filling the list makes it the next one's.
        let mut items = vec![T::default(); starts[keys + 1] as usize];
        for (key, item) in pairs {
            let next = &mut starts[key as usize + 1];
            items[*next as usize] = item;
            *next += 1;
        }
        Self { starts, items }
    }

    /// The items of all lists together.
    pub fn item_count(&self) -> usize {
        self.items.len()
    }

    #[inline]
    pub fn get(&self, key: u32) -> &[T] {
        &self.items[self.starts[key as usize] as usize..self.starts[key as usize + 1] as usize]
    }
}
