//! What operators can see of a worker's channels.

use fangate_wire::link::Channel;

use super::table::Entry;
use super::{Channels, Key};
use crate::ids::LinkId;
use crate::worker::ids::SessionId;

/// One channel's members, and its messages in the last counting period.
pub(in crate::worker) struct Traffic<'a> {
    pub(in crate::worker) key: &'a Key,
    pub(in crate::worker) members: usize,
    pub(in crate::worker) messages: u64,
}

impl Channels {
    /// How many channels a session is in.
    pub(in crate::worker) fn count_of(&self, session: SessionId) -> usize {
        self.memberships[session.index()].len()
    }

    pub(in crate::worker) fn start_counting(&mut self) {
        self.counting.start();
    }

    pub(in crate::worker) fn end_counting(&mut self) {
        self.counting.end();
    }

    /// Every channel is in a slot below this. One may move, but only to a lower slot.
    pub(in crate::worker) fn slot_count(&self) -> usize {
        self.table.slot_count()
    }

    pub(in crate::worker) fn traffic_in_slot(&self, slot: usize) -> Option<Traffic<'_>> {
        self.table.get(slot as u32).map(|entry| self.traffic(entry))
    }

    pub(in crate::worker) fn traffic_of(
        &self,
        link: LinkId,
        channel: Channel<'_>,
    ) -> Option<Traffic<'_>> {
        self.table.find(link, channel).map(|id| self.traffic(&self.table[id]))
    }

    fn traffic<'a>(&self, entry: &'a Entry) -> Traffic<'a> {
        let messages = self.counting.read(&entry.tally).into();
        Traffic { key: &entry.key, members: entry.sessions.len(), messages }
    }
}
