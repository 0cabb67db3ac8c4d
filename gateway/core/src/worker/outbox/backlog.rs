//! The frames of a client that could not be flushed on time, copied so that batches can be freed.
//! Delivery classes matter only here.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fangate_wire::link::Delivery;
use hashbrown::HashMap;

use crate::ids::LinkId;
use crate::snapshot::records;
use crate::{Counter, Counters};

/// What an entry adds to `client_backlog_bytes`, so that tiny frames cannot outgrow that limit.
const ENTRY_OVERHEAD: usize = 64;
/// What an entry takes in memory beside the capacity of its frames. A tree that grows at its end
/// leaves its nodes about half full, and the allocator adds a header and rounds up.
const ENTRY_MEMORY: usize = 2 * size_of::<(u64, Entry)>() + 16;
/// Reliable frames in a row share an entry up to this size.
const MERGED_BYTES: usize = 4 << 10;

/// Sealed bytes can no longer be shed or replaced, so a backlog is sealed only this far ahead.
pub(super) const BACKLOG_SEND_BYTES: usize = 60 << 10;

/// The key of a `Latest` message. Each link has keys of its own.
type Key = (Option<LinkId>, u64);

#[derive(Debug)]
struct Entry {
    frames: Vec<u8>,
    delivery: Delivery,
    link: Option<LinkId>,
}

/// An entry that starts with a `RouteUp` which may not be sent yet. See [`crate::worker::route_ups`].
#[derive(Debug, Clone, Copy)]
struct Withheld {
    position: u64,
    route: u8,
}

#[derive(Debug, Default)]
pub(in crate::worker) struct Backlog {
    /// The entries, in the order of their arrival.
    entries: BTreeMap<u64, Entry>,
    /// The positions of the droppable entries.
    droppable: BTreeSet<u64>,
    /// The position of the one entry for each key.
    latest: HashMap<Key, u64>,
    /// In order. The first holds back every entry from its own on.
    withheld: VecDeque<Withheld>,
    last_position: u64,
    bytes: usize,
    /// The sum of the capacities of the entries' frames.
    capacity: usize,
}

impl Backlog {
    pub(in crate::worker) fn bytes(&self) -> usize {
        self.bytes
    }

    /// What it takes from `memory_budget`.
    pub(in crate::worker) fn memory(&self) -> usize {
        let of_droppable = self.droppable.len() * 2 * size_of::<u64>();
        let of_indexes = of_droppable + self.latest.allocation_size();
        self.capacity + self.entries.len() * ENTRY_MEMORY + of_indexes
    }

    pub(in crate::worker) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(in crate::worker) fn save(&self) -> impl Iterator<Item = records::Frames> {
        self.entries.iter().map(|(&position, entry)| {
            let mut saved = records::Frames::new(&entry.frames, entry.delivery, entry.link);
            if let Ok(index) = self.withheld.binary_search_by_key(&position, |it| it.position) {
                saved.class = records::Class::WithheldRouteUp(self.withheld[index].route);
            }
            saved
        })
    }

    pub(in crate::worker) fn restore(saved: &[records::Frames], counters: &mut Counters) -> Self {
        let mut backlog = Self::default();
        for records::Frames { bytes, class, link } in saved {
            let delivery = match *class {
                records::Class::Reliable => Delivery::Reliable,
                records::Class::Droppable => Delivery::Droppable,
                records::Class::Latest(key) => Delivery::Latest(key),
                records::Class::WithheldRouteUp(route) => {
                    backlog.push_withheld(bytes, route);
                    continue;
                }
            };
            backlog.push(bytes, delivery, *link, counters);
        }
        backlog
    }

    pub(in crate::worker) fn push(
        &mut self,
        frames: &[u8],
        delivery: Delivery,
        link: Option<LinkId>,
        counters: &mut Counters,
    ) {
        self.last_position += 1;
        match delivery {
            Delivery::Droppable => {
                self.droppable.insert(self.last_position);
            }
            Delivery::Latest(key) => {
                if let Some(&older) = self.latest.get(&(link, key)) {
                    self.remove(older);
                    counters[Counter::Superseded] += 1;
                }
                self.latest.insert((link, key), self.last_position);
            }
            _ => {
                if let Some(last) = self.entries.values_mut().next_back()
                    && last.delivery == delivery
                    && last.frames.len() + frames.len() <= MERGED_BYTES
                {
                    self.capacity -= last.frames.capacity();
                    last.frames.extend_from_slice(frames);
                    self.capacity += last.frames.capacity();
                    self.bytes += frames.len();
                    return;
                }
            }
        }
        self.insert_last(Entry { frames: frames.to_vec(), delivery, link });
    }

    /// Adds frames that start with this route's `RouteUp`. They and all later ones stay until
    /// [`Self::release_route_up`].
    pub(super) fn push_withheld(&mut self, frames: &[u8], route: u8) {
        self.last_position += 1;
        self.withheld.push_back(Withheld { position: self.last_position, route });
        self.insert_last(Entry {
            frames: frames.to_vec(),
            delivery: Delivery::Reliable,
            link: None,
        });
    }

    pub(in crate::worker) fn withholds_route_up(&self, route: u8) -> bool {
        self.withheld.iter().any(|withheld| withheld.route == route)
    }

    /// Whether its first entry is withheld, so that nothing can leave it.
    pub(in crate::worker) fn is_held_back(&self) -> bool {
        let first = self.entries.first_key_value().map(|(&position, _)| position);
        self.withheld.front().is_some_and(|withheld| Some(withheld.position) == first)
    }

    pub(in crate::worker) fn release_route_up(&mut self) {
        assert!(self.is_held_back(), "only the first entry is released");
        self.withheld.pop_front();
    }

    /// For a session that has ended, whose client may have all that is left.
    pub(in crate::worker) fn release_all_route_ups(&mut self) {
        self.withheld.clear();
    }

    fn insert_last(&mut self, entry: Entry) {
        self.bytes += entry.frames.len() + ENTRY_OVERHEAD;
        self.capacity += entry.frames.capacity();
        self.entries.insert(self.last_position, entry);
    }

    /// Sheds the oldest droppable frames until the rest fits. False if it still does not.
    pub(super) fn fit(&mut self, limit: usize, counters: &mut Counters) -> bool {
        while self.bytes > limit {
            let Some(&oldest) = self.droppable.first() else { return false };
            self.remove(oldest);
            counters[Counter::Shed] += 1;
        }
        true
    }

    /// Takes entries from the front until their frames reach `bytes`, or one is withheld.
    pub(super) fn take(&mut self, mut bytes: usize) -> Vec<Vec<u8>> {
        let mut taken = Vec::new();
        while bytes > 0
            && !self.is_held_back()
            && let Some((&first, _)) = self.entries.first_key_value()
        {
            let frames = self.remove(first);
            bytes = bytes.saturating_sub(frames.len());
            taken.push(frames);
        }
        taken
    }

    /// Moves one send's worth to the end of `out`, and little more than `room` bytes. That is more
    /// than the `just_added` bytes, or a fast reader could never catch up in a burst.
    pub(in crate::worker) fn move_front(
        &mut self,
        room: usize,
        just_added: usize,
        out: &mut Vec<u8>,
    ) {
        for frames in self.take(room.min(BACKLOG_SEND_BYTES + just_added)) {
            out.extend_from_slice(&frames);
        }
    }

    pub(in crate::worker) fn check_invariants(&self) {
        let mut bytes = 0;
        let mut droppable = 0;
        let mut latest = 0;
        for entry in self.entries.values() {
            bytes += entry.frames.len() + ENTRY_OVERHEAD;
            droppable += usize::from(matches!(entry.delivery, Delivery::Droppable));
            latest += usize::from(matches!(entry.delivery, Delivery::Latest(_)));
        }
        assert_eq!(self.bytes, bytes);
        let capacity: usize = self.entries.values().map(|entry| entry.frames.capacity()).sum();
        assert_eq!(self.capacity, capacity);
        assert!(self.withheld.iter().all(|it| self.entries.contains_key(&it.position)));
        assert_eq!(self.droppable.len(), droppable);
        assert_eq!(self.latest.len(), latest);
    }

    fn remove(&mut self, position: u64) -> Vec<u8> {
        let entry = self.entries.remove(&position).expect("the indexes name only entries");
        self.bytes -= entry.frames.len() + ENTRY_OVERHEAD;
        self.capacity -= entry.frames.capacity();
        match entry.delivery {
            Delivery::Droppable => {
                self.droppable.remove(&position);
            }
            Delivery::Latest(key) => {
                self.latest.remove(&(entry.link, key));
            }
            _ => {}
        }
        entry.frames
    }
}

#[cfg(test)]
mod tests {
    use super::Delivery::{Droppable, Latest, Reliable};
    use super::*;

    fn filled(frames: &[(&str, Delivery, LinkId)]) -> Backlog {
        let mut backlog = Backlog::default();
        for &(text, delivery, link) in frames {
            backlog.push(text.as_bytes(), delivery, Some(link), &mut Counters::default());
        }
        backlog
    }

    #[test]
    fn a_newer_latest_takes_the_tail_and_keys_are_per_backend() {
        let mut backlog = filled(&[
            ("a", Latest(1), 1),
            ("b", Latest(1), 2),
            ("c", Reliable, 1),
            ("d", Latest(1), 1),
        ]);
        assert_eq!(backlog.take(usize::MAX).concat(), b"bcd");
        assert_eq!(backlog.bytes(), 0);
    }

    #[test]
    fn only_droppable_frames_are_shed_and_the_oldest_first() {
        let mut backlog = filled(&[
            ("a", Droppable, 1),
            ("b", Reliable, 1),
            ("c", Droppable, 1),
            ("d", Latest(0), 1),
        ]);
        assert!(backlog.fit(backlog.bytes() - 1, &mut Counters::default()));
        assert_eq!(backlog.take(usize::MAX).concat(), b"bcd");

        let mut backlog = filled(&[("a", Droppable, 1), ("b", Reliable, 1), ("c", Latest(0), 1)]);
        assert!(!backlog.fit(0, &mut Counters::default()));
        assert_eq!(backlog.take(usize::MAX).concat(), b"bc");
    }
}
