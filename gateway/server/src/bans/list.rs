//! The list of bans. Any two lists merge into the same one, in any order: a user's newest entry wins.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use aws_lc_rs::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

/// Entries, ended ones included.
pub(super) const MAX_ENTRIES: usize = 100_000;
pub(super) const MAX_USER_BYTES: usize = 1024;
pub(super) const MAX_DETAIL_BYTES: usize = 200;
/// The year 9999, which stands for never.
pub(super) const NEVER_MS: u64 = 253_402_214_400_000;
/// An ended ban is kept this long, so that a gateway which was off meanwhile does not bring it back.
const MEMORY_MS: u64 = 90 * 24 * 3600 * 1000;

/// A ban. Lifting one writes a newer entry that has ended. Times are milliseconds since 1970.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub changed_ms: u64,
    pub until_ms: u64,
    pub user: String,
    pub detail: String,
}

impl Entry {
    /// `None` if it has no end.
    pub fn until(&self) -> Option<String> {
        let end = UNIX_EPOCH + Duration::from_millis(self.until_ms);
        (self.until_ms < NEVER_MS).then(|| humantime::format_rfc3339_seconds(end).to_string())
    }

    /// What its client is told.
    pub fn words(&self) -> String {
        let until = self.until().map(|end| format!(" until {end}")).unwrap_or_default();
        let colon = if self.detail.is_empty() { "" } else { ": " };
        format!("banned{until}{colon}{}", self.detail)
    }

    fn is_forgotten(&self, now_ms: u64) -> bool {
        self.until_ms.max(self.changed_ms) + MEMORY_MS < now_ms
    }
}

#[derive(Default)]
pub(super) struct List(BTreeMap<String, Entry>);

impl List {
    pub fn get(&self, user: &str) -> Option<&Entry> {
        self.0.get(user)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.0.values()
    }

    /// False if the entry is not newer, is out of bounds, or has no room.
    pub fn merge(&mut self, entry: &Entry, now_ms: u64) -> bool {
        let is_valid = entry.user.len() <= MAX_USER_BYTES
            && entry.detail.len() <= MAX_DETAIL_BYTES
            && entry.changed_ms.max(entry.until_ms) <= NEVER_MS;
        let is_wanted =
            self.get(&entry.user).map_or(self.0.len() < MAX_ENTRIES, |known| known < entry);
        let is_taken = is_valid && is_wanted && !entry.is_forgotten(now_ms);
        if is_taken {
            self.0.insert(entry.user.clone(), entry.clone());
        }
        is_taken
    }

    pub fn forget_old(&mut self, now_ms: u64) {
        self.0.retain(|_, entry| !entry.is_forgotten(now_ms));
    }

    /// SHA-256 of each entry's user, a zero byte and its two times as 8 big-endian bytes, by user.
    pub fn digest(&self) -> Vec<u8> {
        let mut hash = Context::new(&SHA256);
        for Entry { user, changed_ms, until_ms, .. } in self.entries() {
            for part in [user.as_bytes(), &[0], &changed_ms.to_be_bytes(), &until_ms.to_be_bytes()]
            {
                hash.update(part);
            }
        }
        hash.finish().as_ref().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(changed_ms: u64, until_ms: u64) -> Entry {
        Entry { changed_ms, until_ms, user: "ada".into(), detail: String::new() }
    }

    #[test]
    fn the_newest_entry_wins_in_any_order_and_an_ended_one_is_forgotten_in_time() {
        let mut entries = [entry(1, NEVER_MS), entry(2, 0), entry(2, 9), entry(3, NEVER_MS + 1)];
        for _ in 0..entries.len() {
            entries.rotate_left(1);
            let mut list = List::default();
            for entry in &entries {
                list.merge(entry, 5);
            }
            assert_eq!(list.get("ada"), Some(&entry(2, 9)));
            list.forget_old(10 + MEMORY_MS);
            assert_eq!(list.digest(), List::default().digest());
        }
    }
}
