//! The store of last values.
//!
//! The tables are trees, because a tree never pauses to grow, and players may choose the names.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::{Change, KeepError, MAX_CHANNEL_BYTES, MAX_TOTAL_BYTES};
use crate::Moment;
use crate::link::{Message, ValueChange};

/// For how long, at the least, it is remembered that a key was forgotten.
const FORGOTTEN_LIFETIME: Duration = Duration::from_secs(600);

/// The latest change to one key. If that forgot the key, the entry only stops a replay from
/// bringing an older value back.
#[derive(Debug, Clone)]
pub struct Entry {
    /// The change.
    pub change: Arc<Change>,
    /// The change's stamp, or more if it replaced a change from a clock that is ahead.
    pub rank: u64,
    /// When the entry ends.
    pub expires: Moment,
}

impl Entry {
    /// The change for somebody who may have missed it. `None` if it has expired.
    pub fn replay(&self, now: Moment) -> Option<ValueChange<'_>> {
        let fields = self.change.fields();
        let left_ms = self.expires.since(now).as_millis() as u32;
        let lifetime_ms = left_ms.min(fields.lifetime_ms);
        (left_ms > 0).then_some(ValueChange { is_replay: true, lifetime_ms, ..fields })
    }

    /// A new change from another writer always wins, so that a slow clock loses nothing.
    fn gives_way_to(&self, change: &Change) -> bool {
        if change.writer == self.change.writer && change.writer != ValueChange::NO_WRITER {
            change.stamp > self.change.stamp
        } else {
            !change.is_replay || change.stamp > self.rank
        }
    }
}

/// What a change means for the channel's present members.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Applied {
    /// The channel's members must be sent the change's message.
    NewValue,
    /// The members already have this message or a later one, or the change has no message.
    NothingToSend,
}

#[derive(Debug, Default)]
struct ChannelValues {
    /// The number of each key's entry.
    keys: BTreeMap<Box<str>, u64>,
    /// The numbers of the entries that have a message.
    values: BTreeSet<u64>,
    /// What those take.
    value_bytes: usize,
}

/// The last values of every channel.
#[derive(Debug, Default)]
pub struct LastValues {
    /// By a number that rises with each change.
    entries: BTreeMap<u64, Entry>,
    last_number: u64,
    channels: BTreeMap<Box<str>, ChannelValues>,
    expiries: BTreeSet<(Moment, u64)>,
    /// The numbers of the entries without a message. They give their room to any other.
    forgotten: BTreeSet<u64>,
    value_bytes: usize,
    forgotten_bytes: usize,
}

impl LastValues {
    /// Makes a change, unless a later one is held. After an error the key has its old value.
    pub fn apply(&mut self, now: Moment, change: Arc<Change>) -> Result<Applied, KeepError> {
        let held = self.entry_of(&change).filter(|held| held.expires > now);
        if held.is_some_and(|held| !held.gives_way_to(&change)) {
            return Ok(Applied::NothingToSend);
        }
        let rank = held.map_or(0, |held| held.rank.saturating_add(1)).max(change.stamp);
        let Some(message) = &change.message else {
            let expires = held.map_or(now, |held| held.expires).max(now + FORGOTTEN_LIFETIME);
            self.insert(Entry { change, rank, expires });
            return Ok(Applied::NothingToSend);
        };
        // Each gateway stamps a command from NATS for itself, so one value can have several stamps.
        let is_known = change.is_replay
            && held.is_some_and(|held| held.change.message.as_ref() == Some(message));
        if self.check_room(&change).is_err() {
            self.remove_expired(now, usize::MAX);
            self.check_room(&change)?;
        }
        let expires = now + Duration::from_millis(change.lifetime_ms.into());
        self.insert(Entry { change, rank, expires });
        Ok(if is_known { Applied::NothingToSend } else { Applied::NewValue })
    }

    /// Replaces the key's entry without looking at ranks or limits, as for a snapshot's entries.
    pub fn insert(&mut self, entry: Entry) {
        let change = &*entry.change;
        self.discard(change);
        self.last_number += 1;
        let number = self.last_number;
        let channel = self.channels.entry(change.channel.clone()).or_default();
        channel.keys.insert(change.key.clone(), number);
        if change.message.is_some() {
            channel.values.insert(number);
            channel.value_bytes += change.bytes();
            self.value_bytes += change.bytes();
        } else {
            self.forgotten.insert(number);
            self.forgotten_bytes += change.bytes();
        }
        self.expiries.insert((entry.expires, number));
        self.entries.insert(number, entry);
        while self.value_bytes + self.forgotten_bytes > MAX_TOTAL_BYTES
            && let Some(&oldest) = self.forgotten.first()
        {
            self.remove(oldest);
        }
    }

    /// Removes whatever is held under the key of `change`.
    pub fn discard(&mut self, change: &Change) {
        if let Some(number) = self.number_of(change) {
            self.remove(number);
        }
    }

    /// Frees up to `most` entries that have expired. No lookup shows them in any case.
    pub fn remove_expired(&mut self, now: Moment, most: usize) {
        for _ in 0..most {
            match self.expiries.first() {
                Some(&(expires, number)) if expires <= now => self.remove(number),
                Some(_) | None => return,
            }
        }
    }

    /// A channel's values, in the order in which they were kept.
    pub fn messages(&self, now: Moment, channel: &str) -> impl Iterator<Item = Message<'_>> {
        let numbers = self.channels.get(channel).into_iter().flat_map(|it| &it.values);
        let entries = numbers.map(|number| &self.entries[number]);
        entries.filter(move |it| it.expires > now).filter_map(|it| it.change.fields().message)
    }

    /// The entries whose numbers are above `number`, oldest first. The numbers start at 1.
    pub fn entries_after(&self, number: u64) -> impl Iterator<Item = (u64, &Entry)> {
        self.entries.range(number + 1..).map(|(&number, entry)| (number, entry))
    }

    /// What counts against [`MAX_TOTAL_BYTES`].
    pub fn bytes(&self) -> usize {
        self.value_bytes
    }

    /// Panics if its tables disagree. It visits everything, so it is meant for tests.
    pub fn check_invariants(&self) {
        let bytes_of = |numbers: &BTreeSet<u64>| -> usize {
            numbers.iter().map(|number| self.entries[number].change.bytes()).sum()
        };
        let mut keys = 0;
        let mut value_bytes = 0;
        for channel in self.channels.values() {
            assert!(!channel.keys.is_empty(), "a channel goes with its last entry");
            assert_eq!(channel.value_bytes, bytes_of(&channel.values));
            keys += channel.keys.len();
            value_bytes += channel.value_bytes;
        }
        assert_eq!([keys, self.expiries.len()], [self.entries.len(); 2]);
        assert_eq!(self.value_bytes, value_bytes);
        assert_eq!(self.forgotten_bytes, bytes_of(&self.forgotten));
    }

    fn number_of(&self, change: &Change) -> Option<u64> {
        self.channels.get(&change.channel)?.keys.get(&change.key).copied()
    }

    fn entry_of(&self, change: &Change) -> Option<&Entry> {
        self.number_of(change).map(|number| &self.entries[&number])
    }

    fn check_room(&self, change: &Change) -> Result<(), KeepError> {
        let replaced = self.entry_of(change).filter(|held| held.change.message.is_some());
        let freed_bytes = replaced.map_or(0, |held| held.change.bytes());
        let channel_bytes = self.channels.get(&change.channel).map_or(0, |it| it.value_bytes);
        if channel_bytes - freed_bytes + change.bytes() > MAX_CHANNEL_BYTES {
            return Err(KeepError::ChannelFull);
        }
        if self.value_bytes - freed_bytes + change.bytes() > MAX_TOTAL_BYTES {
            return Err(KeepError::Full);
        }
        Ok(())
    }

    fn remove(&mut self, number: u64) {
        let Entry { change, expires, .. } =
            self.entries.remove(&number).expect("the number is an entry's");
        self.expiries.remove(&(expires, number));
        let channel = self.channels.get_mut(&change.channel).expect("an entry has its channel");
        channel.keys.remove(&change.key);
        if channel.values.remove(&number) {
            channel.value_bytes -= change.bytes();
            self.value_bytes -= change.bytes();
        } else {
            self.forgotten.remove(&number);
            self.forgotten_bytes -= change.bytes();
        }
        if channel.keys.is_empty() {
            self.channels.remove(&change.channel);
        }
    }
}
