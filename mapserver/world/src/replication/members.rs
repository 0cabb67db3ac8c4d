//! The observers of one creature at one rate, or the clients of one cell of the background.
//!
//! In a crowd a list has hundreds of members, and was last touched by any core. Searching it for
//! each change would wait for memory at every step. So a crowd's changes are only noted, and are
//! applied together when the list is next needed.

use fangate_backend::{Batch, Handle, LazyChannel};

use crate::prefetch::{prefetch, prefetch_index};

/// A channel that publishes nothing applies its changes once they number a quarter of its members,
/// and at least this many.
const MIN_PENDING: usize = 8;
/// In a longer list, making room for each newcomer costs more than merging all of them at once.
const LONG_LIST: usize = 1024;

#[derive(Clone, Copy)]
enum Change {
    Join(Handle),
    Leave(Handle),
}

pub(super) struct Members {
    channel: LazyChannel,
    /// The changes that have not been applied to `channel`, oldest first.
    pending: Vec<Change>,
    /// The number of members, counting the pending changes.
    count: usize,
}

impl Members {
    pub fn new(channel_number: u64) -> Self {
        Self { channel: LazyChannel::new(channel_number), pending: Vec::new(), count: 0 }
    }

    #[inline]
    pub fn channel_number(&self) -> u64 {
        self.channel.number()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.count
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Whether the gateways have heard every change.
    #[inline]
    pub fn is_synced(&self) -> bool {
        self.pending.is_empty() && self.channel.is_synced()
    }

    /// Adds a member. Returns false if it was one already.
    #[inline]
    pub fn insert(&mut self, observer: Handle) -> bool {
        let is_new = self.channel().insert(observer);
        self.count += usize::from(is_new);
        is_new
    }

    /// Removes an observer, if it is a member.
    #[inline]
    pub fn remove(&mut self, observer: Handle) {
        let was_member = self.channel().remove(observer);
        self.count -= usize::from(was_member);
    }

    /// Adds an observer that is known to be no member.
    #[inline]
    pub fn note_join(&mut self, observer: Handle) {
        self.count += 1;
        self.note(Change::Join(observer));
    }

    /// Removes an observer that is known to be a member.
    #[inline]
    pub fn note_leave(&mut self, observer: Handle) {
        self.count -= 1;
        self.note(Change::Leave(observer));
    }

    /// Removes every member, here and on the gateways.
    pub fn close(&mut self, batch: &mut Batch) {
        self.channel.close(batch);
        self.pending.clear();
        self.count = 0;
    }

    /// Applies the pending changes, and returns the channel to publish to.
    #[inline]
    pub fn channel(&mut self) -> &mut LazyChannel {
        if !self.pending.is_empty() {
            self.apply_pending();
        }
        &mut self.channel
    }

    /// Returns the channel without the pending changes, to measure its size in memory.
    pub fn channel_so_far(&self) -> &LazyChannel {
        &self.channel
    }

    /// A copy of the channel with every change, for checks.
    pub fn to_channel(&self) -> LazyChannel {
        let mut channel = self.channel.clone();
        for change in &self.pending {
            change.apply(&mut channel);
        }
        assert_eq!(channel.len(), self.count, "the count of observers is wrong");
        channel
    }

    /// Starts loading what [`Self::insert`] and [`Self::remove`] touch.
    #[inline]
    pub fn prefetch_list(&self) {
        prefetch(self.channel.list_memory());
    }

    /// Starts loading what [`Self::channel`] and a publish touch.
    #[inline]
    pub fn prefetch_changes(&self) {
        if !self.is_synced() {
            prefetch(&self.pending[..]);
            self.prefetch_list();
        }
    }

    /// Starts loading what [`Self::note_join`] and [`Self::note_leave`] touch.
    #[inline]
    pub fn prefetch_pending(&self) {
        prefetch_index(&self.pending, self.pending.len());
        prefetch_index(&self.pending, self.pending.len() + 1);
    }

    #[inline]
    fn note(&mut self, change: Change) {
        self.pending.push(change);
        if self.pending.len() >= MIN_PENDING.max(self.count / 4) {
            self.apply_pending();
        }
    }

    fn apply_pending(&mut self) {
        if self.count > LONG_LIST {
            self.merge_pending();
            return;
        }
        self.prefetch_list();
        for change in self.pending.drain(..) {
            change.apply(&mut self.channel);
        }
    }

    fn merge_pending(&mut self) {
        // The sort is stable, so the last of an observer's changes stays the last.
        self.pending.sort_by_key(|change| change.observer());
        let by_observer = self.pending.chunk_by(|a, b| a.observer() == b.observer());
        let mut joining = Vec::new();
        for changes in by_observer {
            match changes[changes.len() - 1] {
                Change::Join(observer) => joining.push(observer),
                Change::Leave(observer) => {
                    self.channel.remove(observer);
                }
            }
        }
        self.channel.extend(joining);
        self.pending.clear();
    }
}

impl Change {
    fn observer(self) -> Handle {
        let (Self::Join(observer) | Self::Leave(observer)) = self;
        observer
    }

    #[inline]
    fn apply(self, channel: &mut LazyChannel) {
        let has_changed = match self {
            Self::Join(observer) => channel.insert(observer),
            Self::Leave(observer) => channel.remove(observer),
        };
        debug_assert!(has_changed, "a scope and a creature disagree on who observes it");
    }
}
