//! The channels by id and by key. It can hold millions, so no operation walks all of them.

use std::hash::{BuildHasher, RandomState};
use std::ops::{Index, IndexMut};

use fangate_wire::link::Channel;
use hashbrown::{DefaultHashBuilder, HashTable};
use smallvec::SmallVec;

use super::is_sparse;
use super::tally::Tally;
use crate::ids::LinkId;
use crate::worker::ids::SessionId;

/// A hash table grows and shrinks all at once, so the index is many small ones.
const SHARDS: usize = 256;
/// How many channels are brought into the cache at once.
pub(in crate::worker) const PREFETCH_COUNT: usize = 64;

/// A channel's slot. It changes only in [`Table::drop_last_slot`].
pub(super) type ChannelId = u32;

pub(in crate::worker) enum Key {
    Private(LinkId, u64),
    Named(Box<str>),
}

impl Key {
    /// A named channel belongs to no link, so `link` matters only for a private one.
    #[inline]
    fn is(&self, link: LinkId, channel: Channel<'_>) -> bool {
        match (self, channel) {
            (Self::Private(owner, own), Channel::Private(number)) => {
                *owner == link && *own == number
            }
            (Self::Named(own), Channel::Named(name)) => **own == *name,
            (Self::Private(..), Channel::Named(_)) | (Self::Named(_), Channel::Private(_)) => false,
        }
    }
}

pub(super) struct Entry {
    pub(super) key: Key,
    pub(super) sessions: SmallVec<[SessionId; 4]>,
    pub(super) tally: Tally,
    /// Whether its departures are noted for a backend that watches it.
    pub(super) is_watched: bool,
    hash: Hash,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Hash(u32);

impl Hash {
    fn shard(self) -> usize {
        (self.0 >> 24) as usize % SHARDS
    }

    /// `HashTable` uses both ends of 64 bits.
    fn widened(self) -> u64 {
        u64::from(self.0).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }
}

/// An entry of the index. It repeats the hash, so that a shard is resized without reading any
/// channel.
struct Pointer {
    hash: Hash,
    id: ChannelId,
}

pub(super) struct Table {
    slots: Vec<Option<Entry>>,
    count: usize,
    /// Has every empty slot, and may have ids that compacting has dropped.
    free: Vec<ChannelId>,
    /// True from when most slots are empty until none is.
    is_compacting: bool,
    shards: Box<[HashTable<Pointer>; SHARDS]>,
    /// Players can pick names, so this is the standard hasher, which resists collisions.
    name_hasher: RandomState,
    number_hasher: DefaultHashBuilder,
}

impl Default for Table {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            count: 0,
            free: Vec::new(),
            is_compacting: false,
            shards: Box::new(std::array::from_fn(|_| HashTable::new())),
            name_hasher: RandomState::new(),
            number_hasher: DefaultHashBuilder::default(),
        }
    }
}

impl Table {
    /// How many channels there are.
    pub(super) fn count(&self) -> usize {
        self.count
    }

    /// Every id is below this.
    pub(super) fn slot_count(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn reserve(&mut self, channels: usize) {
        self.slots.reserve(channels);
        for shard in self.shards.iter_mut() {
            shard.reserve(channels / SHARDS, |pointer| pointer.hash.widened());
        }
    }

    pub(super) fn get(&self, id: ChannelId) -> Option<&Entry> {
        self.slots.get(id as usize)?.as_ref()
    }

    #[inline]
    pub(super) fn get_mut(&mut self, id: ChannelId) -> Option<&mut Entry> {
        self.slots.get_mut(id as usize)?.as_mut()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (ChannelId, &Entry)> {
        (0..).zip(&self.slots).filter_map(|(id, slot)| Some((id, slot.as_ref()?)))
    }

    #[inline]
    pub(super) fn find(&self, link: LinkId, channel: Channel<'_>) -> Option<ChannelId> {
        self.find_hashed(self.hash(link, channel), link, channel)
    }

    /// Reads what [`Self::find`] will read for each channel, and returns their number. Each step is a
    /// loop of its own, in which no read waits for another.
    #[inline]
    pub(super) fn prefetch<'a>(
        &self,
        link: LinkId,
        channels: impl Iterator<Item = Channel<'a>>,
    ) -> usize {
        let hashes: SmallVec<[Hash; PREFETCH_COUNT]> =
            channels.map(|channel| self.hash(link, channel)).collect();
        let mut ids = [ChannelId::MAX; PREFETCH_COUNT];
        for (&hash, id) in hashes.iter().zip(&mut ids) {
            // The index's own few bits of the hash are enough for a guess.
            let guess = self.shards[hash.shard()].find(hash.widened(), |_| true);
            *id = guess.map_or(ChannelId::MAX, |pointer| pointer.id);
        }
        for &id in &ids[..hashes.len()] {
            if let Some(slot) = self.slots.get(id as usize) {
                std::hint::black_box(slot.as_ref().map(|it| (it.hash, it.sessions.len())));
            }
        }
        hashes.len()
    }

    /// The caller gives a new channel its first member.
    pub(super) fn find_or_create(&mut self, link: LinkId, channel: Channel<'_>) -> ChannelId {
        let hash = self.hash(link, channel);
        if let Some(id) = self.find_hashed(hash, link, channel) {
            return id;
        }
        let key = match channel {
            Channel::Private(number) => Key::Private(link, number),
            Channel::Named(name) => Key::Named(name.into()),
        };
        let id = self.take_free_slot().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as ChannelId - 1
        });
        self.slots[id as usize] = Some(Entry {
            key,
            sessions: SmallVec::new(),
            tally: Tally::default(),
            is_watched: false,
            hash,
        });
        self.count += 1;
        let shard = &mut self.shards[hash.shard()];
        shard.insert_unique(hash.widened(), Pointer { hash, id }, |other| other.hash.widened());
        id
    }

    pub(super) fn remove(&mut self, id: ChannelId) {
        let hash = self[id].hash;
        self.slots[id as usize] = None;
        self.free.push(id);
        self.count -= 1;
        self.is_compacting |= is_sparse(self.count, self.slots.len());
        let shard = &mut self.shards[hash.shard()];
        let pointer = shard.find_entry(hash.widened(), |pointer| pointer.id == id);
        pointer.ok().expect("every channel is in the index").remove();
        if is_sparse(shard.len(), shard.capacity()) {
            shard.shrink_to(2 * shard.len(), |pointer| pointer.hash.widened());
        }
    }

    pub(super) fn needs_compacting(&self) -> bool {
        self.is_compacting
    }

    /// One step of compacting. If the slot had a channel, returns its old id and its new, lower one.
    pub(super) fn drop_last_slot(&mut self) -> Option<(ChannelId, ChannelId)> {
        if self.count == self.slots.len() {
            self.is_compacting = false;
            self.free = Vec::new();
            return None;
        }
        let entry = self.slots.pop()??;
        let old = self.slots.len() as ChannelId;
        let new = self.take_free_slot().expect("there are more slots than channels");
        let shard = &mut self.shards[entry.hash.shard()];
        let pointer = shard.find_mut(entry.hash.widened(), |pointer| pointer.id == old);
        pointer.expect("every channel is in the index").id = new;
        self.slots[new as usize] = Some(entry);
        Some((old, new))
    }

    /// Frees the slots that were dropped.
    pub(super) fn release_spare_slots(&mut self) {
        self.slots.shrink_to_fit();
    }

    /// Checks the table, and returns the total number of members of all channels.
    pub(super) fn check_invariants(&self) -> usize {
        let mut count = 0;
        let mut members = 0;
        for (id, entry) in self.iter() {
            assert!(!entry.sessions.is_empty(), "a channel goes with its last member");
            let pointer =
                self.shards[entry.hash.shard()].find(entry.hash.widened(), |it| it.id == id);
            assert!(pointer.is_some(), "every channel is in the index");
            count += 1;
            members += entry.sessions.len();
        }
        assert_eq!(self.count, count);
        members
    }

    fn take_free_slot(&mut self) -> Option<ChannelId> {
        std::iter::from_fn(|| self.free.pop())
            .find(|&id| self.slots.get(id as usize).is_some_and(Option::is_none))
    }

    #[inline]
    fn hash(&self, link: LinkId, channel: Channel<'_>) -> Hash {
        let hash = match channel {
            Channel::Private(number) => self.number_hasher.hash_one((link, number)),
            Channel::Named(name) => self.name_hasher.hash_one(name),
        };
        Hash(hash as u32)
    }

    #[inline]
    fn find_hashed(&self, hash: Hash, link: LinkId, channel: Channel<'_>) -> Option<ChannelId> {
        let is_it = |it: &Pointer| it.hash == hash && self[it.id].key.is(link, channel);
        self.shards[hash.shard()].find(hash.widened(), is_it).map(|pointer| pointer.id)
    }
}

impl Index<ChannelId> for Table {
    type Output = Entry;

    #[inline]
    fn index(&self, id: ChannelId) -> &Entry {
        self.slots[id as usize].as_ref().expect("the id is a channel's")
    }
}

impl IndexMut<ChannelId> for Table {
    #[inline]
    fn index_mut(&mut self, id: ChannelId) -> &mut Entry {
        self.slots[id as usize].as_mut().expect("the id is a channel's")
    }
}
