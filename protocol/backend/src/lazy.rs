//! A private channel that sends changes of membership only when a publish needs them.

use fangate_wire::link::FromBackend;
use smallvec::SmallVec;

use crate::batch::Numbers;
use crate::{Batch, Channel, Handle, LinkId, Message};

/// A private channel for members that change often, such as the players who see a creature.
///
/// [`insert`](Self::insert) and [`remove`](Self::remove) send nothing. A [`publish`](Self::publish)
/// first sends each gateway the changes since the last sync, so a channel without publishes costs
/// no traffic, however many members come and go.
///
/// The channel assumes that the gateways receive whatever it writes to a batch. So flush those
/// batches, in the order in which they were written. [`close`](Self::close) the channel before you
/// use its number again.
///
/// ```
/// use fangate_backend::{Batch, Handle, LazyChannel, LinkId, Message};
///
/// let [passer_by, listener] = [1, 2].map(|number| Handle::new(LinkId::new(1), number));
/// let mut nearby = LazyChannel::new(42);
/// nearby.insert(passer_by);
/// nearby.insert(listener);
/// nearby.remove(passer_by);
///
/// // One join, of the listener, and then the payload.
/// let mut batch = Batch::new();
/// nearby.publish(&mut batch, None, Message::reliable(1, b"hello"));
/// ```
#[derive(Debug, Clone)]
pub struct LazyChannel {
    number: u64,
    /// The members, and the former members that a gateway still has, sorted by handle.
    entries: Vec<Entry>,
    /// The links on which the gateway has members.
    synced_links: SmallVec<[LinkId; 4]>,
    wanted: u32,
    /// How many entries are joining or leaving.
    differences: u32,
    eager: bool,
}

/// A handle taken apart, so that its state fits in what would be padding.
#[derive(Debug, Clone, Copy)]
struct Entry {
    number: u64,
    link: LinkId,
    state: State,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Joining,
    Synced,
    Leaving,
}

impl Entry {
    fn handle(&self) -> Handle {
        Handle::new(self.link, self.number)
    }
}

impl LazyChannel {
    /// An empty channel. `number` is yours to choose, and no two open channels may share one.
    pub fn new(number: u64) -> Self {
        Self {
            number,
            entries: Vec::new(),
            synced_links: SmallVec::new(),
            wanted: 0,
            differences: 0,
            eager: false,
        }
    }

    /// A channel that also reports its changes at each [`end_tick`](Self::end_tick). It delivers
    /// the same messages with more traffic, and exists for comparison.
    pub fn eager(number: u64) -> Self {
        Self { eager: true, ..Self::new(number) }
    }

    /// The number that the channel was created with.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Adds a member. Returns false if `handle` was a member already.
    pub fn insert(&mut self, handle: Handle) -> bool {
        match self.find(handle) {
            Ok(index) if self.entries[index].state == State::Leaving => {
                self.entries[index].state = State::Synced;
                self.differences -= 1;
            }
            Ok(_) => return false,
            Err(index) => {
                let link = handle.link();
                let number = handle.number();
                self.entries.insert(index, Entry { number, link, state: State::Joining });
                self.differences += 1;
            }
        }
        self.wanted += 1;
        true
    }

    /// Removes a member. Returns false if `handle` was not a member.
    pub fn remove(&mut self, handle: Handle) -> bool {
        let Ok(index) = self.find(handle) else { return false };
        match self.entries[index].state {
            State::Leaving => return false,
            State::Synced => {
                self.entries[index].state = State::Leaving;
                self.differences += 1;
            }
            State::Joining => {
                self.entries.remove(index);
                self.differences -= 1;
            }
        }
        self.wanted -= 1;
        true
    }

    /// Whether `handle` is a member.
    pub fn contains(&self, handle: Handle) -> bool {
        self.find(handle).is_ok_and(|index| self.entries[index].state != State::Leaving)
    }

    /// The members, in order.
    pub fn members(&self) -> impl Iterator<Item = Handle> + Clone + '_ {
        self.entries.iter().filter(|entry| entry.state != State::Leaving).map(Entry::handle)
    }

    /// The number of members.
    pub fn len(&self) -> usize {
        self.wanted as usize
    }

    /// Whether the channel has no members.
    pub fn is_empty(&self) -> bool {
        self.wanted == 0
    }

    /// Sends to the members, leaving out `except`. The payload crosses each link that has members
    /// once. If the members have not changed since the last sync, the cost does not depend on their
    /// number.
    #[inline]
    pub fn publish(&mut self, batch: &mut Batch, except: Option<Handle>, message: Message<'_>) {
        self.sync(batch);
        let channel = Channel::Private(self.number);
        for &link in &self.synced_links {
            let except = except.filter(|handle| handle.link() == link).map(Handle::number);
            batch.push(link, FromBackend::Publish { channel, except, message });
        }
    }

    /// Writes the pending changes of membership to `batch`, without publishing.
    #[inline]
    pub fn sync(&mut self, batch: &mut Batch) {
        if !self.is_synced() {
            self.write_differences(batch);
        }
    }

    /// Whether every change of membership has been written to a batch.
    #[inline]
    pub fn is_synced(&self) -> bool {
        self.differences == 0
    }

    /// Syncs an [eager](Self::eager) channel, and does nothing to a lazy one.
    #[inline]
    pub fn end_tick(&mut self, batch: &mut Batch) {
        if self.eager {
            self.sync(batch);
        }
    }

    /// Removes every member, here and on the gateways. The channel can be used again.
    pub fn close(&mut self, batch: &mut Batch) {
        for link in self.synced_links.drain(..) {
            batch.push(link, FromBackend::CloseChannel(Channel::Private(self.number)));
        }
        self.entries.clear();
        self.wanted = 0;
        self.differences = 0;
    }

    /// The member list, for a caller that loads it into the processor's cache ahead of a change.
    #[inline]
    #[doc(hidden)]
    pub fn list_memory(&self) -> &[impl Sized] {
        &self.entries[..]
    }

    /// The bytes that the channel has allocated.
    #[doc(hidden)]
    pub fn heap_bytes(&self) -> usize {
        let links = if self.synced_links.spilled() { self.synced_links.capacity() } else { 0 };
        self.entries.capacity() * size_of::<Entry>() + links * size_of::<LinkId>()
    }

    /// The memory that laziness costs: former members that a gateway still has.
    #[doc(hidden)]
    pub fn stale_bytes(&self) -> usize {
        (self.entries.len() - self.len()) * size_of::<Entry>()
    }

    fn find(&self, handle: Handle) -> Result<usize, usize> {
        self.entries.binary_search_by_key(&handle, Entry::handle)
    }

    /// Writes each link's joins and leaves in one pass, which also removes the leaving entries.
    fn write_differences(&mut self, batch: &mut Batch) {
        let channel = Channel::Private(self.number);
        self.synced_links.clear();
        let entries = &mut self.entries[..];
        let mut joining = Numbers::new();
        let mut leaving = Numbers::new();
        let mut read = 0;
        let mut kept = 0;
        while let Some(&Entry { link, .. }) = entries.get(read) {
            let kept_on_other_links = kept;
            joining.clear();
            leaving.clear();
            while let Some(&entry) = entries.get(read).filter(|entry| entry.link == link) {
                read += 1;
                match entry.state {
                    State::Synced => {}
                    State::Joining => joining.push(entry.number),
                    State::Leaving => {
                        leaving.push(entry.number);
                        continue;
                    }
                }
                entries[kept] = Entry { state: State::Synced, ..entry };
                kept += 1;
            }
            if kept == kept_on_other_links {
                batch.push(link, FromBackend::CloseChannel(channel));
                continue;
            }
            if !leaving.is_empty() {
                batch.push(link, FromBackend::Leave { channel, handles: leaving[..].into() });
            }
            if !joining.is_empty() {
                batch.push(link, FromBackend::Join { channel, handles: joining[..].into() });
            }
            self.synced_links.push(link);
        }
        self.entries.truncate(kept);
        self.differences = 0;
    }
}

/// Adds many members with one pass over the list, where [`LazyChannel::insert`] takes one for each.
impl Extend<Handle> for LazyChannel {
    fn extend<Handles: IntoIterator<Item = Handle>>(&mut self, handles: Handles) {
        let (listed, mut new): (Vec<_>, Vec<_>) =
            handles.into_iter().partition(|handle| self.find(*handle).is_ok());
        for handle in listed {
            self.insert(handle);
        }
        new.sort_unstable();
        new.dedup();
        self.wanted += new.len() as u32;
        self.differences += new.len() as u32;
        self.entries.extend(new.into_iter().map(|handle| Entry {
            number: handle.number(),
            link: handle.link(),
            state: State::Joining,
        }));
        // The stable sort finds the two sorted runs, and only merges them.
        self.entries.sort_by_key(Entry::handle);
    }
}
