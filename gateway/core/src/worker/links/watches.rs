//! The watches that one link has open.

use std::collections::BTreeMap;
use std::sync::Arc;

/// A watch whose first list is not complete.
pub(in crate::worker) struct Listing {
    pub(in crate::worker) number: u64,
    pub(in crate::worker) channel: Arc<str>,
    /// The members below this position are still to be listed.
    pub(in crate::worker) unlisted: usize,
}

#[derive(Default)]
pub(in crate::worker) struct LinkWatches {
    /// The channel of each watch, by the backend's number for it.
    channels: BTreeMap<u64, Arc<str>>,
    /// [`Listing::unlisted`] of each watch that is still listing.
    listings: BTreeMap<u64, usize>,
}

impl LinkWatches {
    pub(in crate::worker) fn count(&self) -> usize {
        self.channels.len()
    }

    /// Each watch's number and channel, and how far its list has still to go.
    pub(in crate::worker) fn iter(&self) -> impl Iterator<Item = (u64, &str, Option<usize>)> {
        let watches = self.channels.iter();
        watches.map(|(number, channel)| (*number, &**channel, self.listings.get(number).copied()))
    }

    pub(in crate::worker) fn first_number(&self) -> Option<u64> {
        self.channels.keys().next().copied()
    }

    pub(in crate::worker) fn insert(&mut self, number: u64, channel: Arc<str>) {
        let earlier = self.channels.insert(number, channel);
        assert!(earlier.is_none(), "a watch is ended before its number is used again");
    }

    /// Removes a watch, and returns the channel that it watched.
    pub(in crate::worker) fn remove(&mut self, number: u64) -> Option<Arc<str>> {
        self.listings.remove(&number);
        self.channels.remove(&number)
    }

    pub(in crate::worker) fn is_listing(&self) -> bool {
        !self.listings.is_empty()
    }

    pub(in crate::worker) fn next_listing(&self) -> Option<Listing> {
        let (&number, &unlisted) = self.listings.first_key_value()?;
        Some(Listing { number, channel: self.channels[&number].clone(), unlisted })
    }

    /// `None` once the list is complete.
    pub(in crate::worker) fn set_unlisted(&mut self, number: u64, unlisted: Option<usize>) {
        match unlisted {
            Some(position) => self.listings.insert(number, position),
            None => self.listings.remove(&number),
        };
    }
}
