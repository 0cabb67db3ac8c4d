//! How a process tells the others whose presence has changed.
//!
//! A bulletin is only a hint, since the records say where everybody is. A bulletin holds the number of
//! changes that its process has ever made, as a little-endian `u64`, and then a little-endian `u32` hash
//! of the user of each of the latest ones. A reader that has missed more than it holds asks about all
//! whom it watches. An operator's tool writes an empty bulletin, which has the same effect.

use std::collections::{BTreeMap, VecDeque};

use fangate_map_records::{Bulletin, Holder};

use crate::persistence::SECOND;

/// A change stays in the bulletin this long, which is many times the readers' interval.
const KEPT_TICKS: u64 = 2 * SECOND;
/// The number of hashes that fit in a bulletin's 16 KiB.
const MAX_KEPT: usize = 4000;
/// A bulletin is written, and the others' are read, at most this often.
const INTERVAL_TICKS: u64 = SECOND / 10;

pub(super) fn hash_of(user: &str) -> u32 {
    crc32fast::hash(user.as_bytes())
}

#[derive(Default)]
pub(super) struct BulletinWriter {
    changes: u64,
    /// The number of changes in the last bulletin that was written.
    published: u64,
    /// The tick and the hash of each of the latest changes.
    latest: VecDeque<(u64, u32)>,
    next_write: u64,
}

impl BulletinWriter {
    pub fn note_change(&mut self, user: &str, now: u64) {
        self.changes += 1;
        self.latest.push_back((now, hash_of(user)));
        if self.latest.len() > MAX_KEPT {
            self.latest.pop_front();
        }
    }

    /// The bulletin to write now, if one is due.
    pub fn take_due(&mut self, now: u64) -> Option<Vec<u8>> {
        if self.published == self.changes || now < self.next_write {
            return None;
        }
        self.published = self.changes;
        self.next_write = now + INTERVAL_TICKS;
        while self.latest.pop_front_if(|(tick, _)| *tick + KEPT_TICKS < now).is_some() {}
        let hashes = self.latest.iter().flat_map(|(_, hash)| hash.to_le_bytes());
        Some(self.changes.to_le_bytes().into_iter().chain(hashes).collect())
    }
}

/// Whose presence may have changed.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Changed {
    /// The users with these hashes may have changed.
    Users(Vec<u32>),
    Anybody,
}

#[derive(Clone, Copy)]
struct Seen {
    sequence: i64,
    changes: u64,
}

#[derive(Default)]
pub(super) struct BulletinReader {
    seen: BTreeMap<Holder, Seen>,
    next_read: u64,
}

impl BulletinReader {
    /// If it is time to ask for newer bulletins, returns the sequence number of the last one seen from
    /// each process.
    pub fn take_due(&mut self, now: u64) -> Option<Vec<(Holder, i64)>> {
        if now < self.next_read {
            return None;
        }
        self.next_read = now + INTERVAL_TICKS;
        Some(self.seen.iter().map(|(holder, seen)| (*holder, seen.sequence)).collect())
    }

    pub fn read(&mut self, bulletin: &Bulletin) -> Changed {
        let parts = bulletin.bytes.split_first_chunk();
        let changes = parts.map_or(0, |(count, _)| u64::from_le_bytes(*count));
        let before =
            self.seen.insert(bulletin.holder, Seen { sequence: bulletin.sequence, changes });
        let unseen = changes.checked_sub(before.map_or(0, |seen| seen.changes));
        let (Some((_, hashes)), Some(unseen)) = (parts, unseen) else { return Changed::Anybody };
        let (hashes, _) = hashes.as_chunks();
        match (hashes.len() as u64).checked_sub(unseen) {
            Some(first) => {
                let unseen = hashes[first as usize..].iter();
                Changed::Users(unseen.map(|hash| u32::from_le_bytes(*hash)).collect())
            }
            None => Changed::Anybody,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn publish(writer: &mut BulletinWriter, user: &str, now: u64) -> Bulletin {
        writer.note_change(user, now);
        Bulletin { holder: 1, sequence: now as i64, bytes: writer.take_due(now).unwrap() }
    }

    #[test]
    fn a_reader_gets_only_the_changes_that_it_has_not_seen() {
        let mut writer = BulletinWriter::default();
        let mut reader = BulletinReader::default();
        reader.read(&publish(&mut writer, "ada", 0));
        publish(&mut writer, "bob", 10);
        let changed = reader.read(&publish(&mut writer, "cy", 20));
        assert_eq!(changed, Changed::Users(vec![hash_of("bob"), hash_of("cy")]));
    }

    #[test]
    fn a_reader_that_has_missed_a_change_asks_about_everybody() {
        let mut writer = BulletinWriter::default();
        publish(&mut writer, "ada", 0);
        let later = publish(&mut writer, "bob", 10 * SECOND);
        assert_eq!(BulletinReader::default().read(&later), Changed::Anybody);
    }

    #[test]
    fn fuzz_bulletins() {
        bolero::check!().for_each(|bytes: &[u8]| {
            let bulletin = Bulletin { holder: 1, sequence: 1, bytes: bytes.into() };
            if let Changed::Users(hashes) = BulletinReader::default().read(&bulletin) {
                assert!(hashes.len() <= bytes.len() / 4);
            }
        });
    }
}
