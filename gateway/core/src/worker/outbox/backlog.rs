//! The frames of a client that could not be flushed on time, copied so that batches can be freed.
//! Delivery classes matter only here.

use std::collections::{BTreeMap, BTreeSet};

use fangate_wire::link::Delivery;
use hashbrown::HashMap;

use crate::mail::LinkId;
use crate::{Counter, Counters};

/// What an entry costs beside its bytes, so that tiny frames cannot outgrow the limit.
const ENTRY_OVERHEAD: usize = 64;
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

#[derive(Debug, Default)]
pub(in crate::worker) struct Backlog {
    /// By order of arrival.
    entries: BTreeMap<u64, Entry>,
    /// The positions of the droppable entries.
    droppable: BTreeSet<u64>,
    /// The position of the one entry for each key.
    latest: HashMap<Key, u64>,
    last_position: u64,
    bytes: usize,
}

impl Backlog {
    pub(in crate::worker) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(in crate::worker) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(in crate::worker) fn iter(
        &self,
    ) -> impl Iterator<Item = (&[u8], Delivery, Option<LinkId>)> {
        self.entries.values().map(|entry| (&entry.frames[..], entry.delivery, entry.link))
    }

    pub(in crate::worker) fn push(
        &mut self,
        frames: &[u8],
        delivery: Delivery,
        link: Option<LinkId>,
        counters: &mut Counters,
    ) {
        self.bytes += frames.len();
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
                    return last.frames.extend_from_slice(frames);
                }
            }
        }
        self.bytes += ENTRY_OVERHEAD;
        self.entries.insert(self.last_position, Entry { frames: frames.to_vec(), delivery, link });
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

    /// Takes entries from the front until their frames reach `bytes`.
    pub(super) fn take(&mut self, mut bytes: usize) -> Vec<Vec<u8>> {
        let mut taken = Vec::new();
        while bytes > 0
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
        assert_eq!(self.droppable.len(), droppable);
        assert_eq!(self.latest.len(), latest);
    }

    fn remove(&mut self, position: u64) -> Vec<u8> {
        let entry = self.entries.remove(&position).expect("the indexes name only entries");
        self.bytes -= entry.frames.len() + ENTRY_OVERHEAD;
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
