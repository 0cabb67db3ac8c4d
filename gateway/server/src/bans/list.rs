//! The list of bans. Any two lists merge into the same one, in any order.
//!
//! Of a user's bans the longest holds, so a gateway that has not heard of a ban cannot shorten it by
//! accident. An entry that lifts or shortens says up to what time bans are void.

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
    /// The user's bans that were made before this time are void. An entry without it voids all
    /// earlier ones, as each did in release 0.2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub voids_before_ms: Option<u64>,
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

    pub fn voids_before(&self) -> u64 {
        self.voids_before_ms.unwrap_or(self.changed_ms)
    }

    pub fn is_valid(&self) -> bool {
        self.user.len() <= MAX_USER_BYTES
            && self.detail.len() <= MAX_DETAIL_BYTES
            && self.changed_ms.max(self.until_ms) <= NEVER_MS
            && self.voids_before() <= self.changed_ms
    }

    /// The longer of two entries that are not void. It has the later one's time, so that it also
    /// wins on a gateway of release 0.2, where the newest entry does.
    fn combine(&self, other: &Self) -> Self {
        let voids_before = self.voids_before().max(other.voids_before());
        let valid = [self, other].into_iter().filter(|entry| entry.changed_ms >= voids_before);
        let longest = valid.max_by_key(|entry| (entry.until_ms, entry.changed_ms, &entry.detail));
        let changed_ms = self.changed_ms.max(other.changed_ms);
        Self {
            changed_ms,
            voids_before_ms: Some(voids_before).filter(|time| *time != changed_ms),
            ..longest.expect("no entry voids itself").clone()
        }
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

    /// False if the entry changes nothing, is out of bounds, or has no room.
    pub fn merge(&mut self, entry: &Entry, now_ms: u64) -> bool {
        if !entry.is_valid() || entry.is_forgotten(now_ms) {
            return false;
        }
        let merged = match self.get(&entry.user) {
            Some(known) => known.combine(entry),
            None if self.0.len() < MAX_ENTRIES => entry.clone(),
            None => return false,
        };
        self.0.insert(entry.user.clone(), merged.clone()) != Some(merged)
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
        let user = "ada".into();
        Entry { changed_ms, until_ms, user, detail: String::new(), voids_before_ms: None }
    }

    /// A ban from a gateway that knows of nothing that was lifted after `voids_before_ms`.
    fn ban(changed_ms: u64, until_ms: u64, voids_before_ms: u64) -> Entry {
        Entry { voids_before_ms: Some(voids_before_ms), ..entry(changed_ms, until_ms) }
    }

    #[track_caller]
    fn assert_ends_in_either_order(entries: [Entry; 2], until_ms: u64) {
        for order in [[0, 1], [1, 0]] {
            let mut list = List::default();
            for index in order {
                list.merge(&entries[index], 5);
            }
            assert_eq!(list.get("ada").unwrap().until_ms, until_ms);
        }
    }

    #[test]
    fn a_gateway_that_missed_a_ban_does_not_shorten_it() {
        assert_ends_in_either_order([ban(1, NEVER_MS, 0), ban(3, 9, 0)], NEVER_MS);
    }

    #[test]
    fn a_gateway_that_missed_an_unban_does_not_bring_the_lifted_ban_back() {
        assert_ends_in_either_order([ban(1, NEVER_MS, 0), ban(3, 9, 2)], 9);
    }

    #[test]
    fn gateways_that_exchange_their_lists_agree_whatever_each_heard_first() {
        bolero::check!().with_type::<[(u8, u8, u8); 4]>().for_each(|times| {
            let entries = times.map(|(changed, until, voids)| {
                let [changed, until, voids] = [changed, until, voids].map(|it| u64::from(it % 4));
                ban(changed, until, voids.min(changed))
            });
            let [mut first, mut second] = [List::default(), List::default()];
            for (forwards, backwards) in entries.iter().zip(entries.iter().rev()) {
                first.merge(forwards, 0);
                second.merge(backwards, 0);
            }
            let of_first = first.get("ada").unwrap().clone();
            first.merge(second.get("ada").unwrap(), 0);
            second.merge(&of_first, 0);
            assert_eq!(first.get("ada"), second.get("ada"));
        });
    }

    #[test]
    fn of_entries_that_void_all_earlier_ones_the_newest_wins_in_any_order_and_an_ended_one_is_forgotten_in_time()
     {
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
