//! Walks over all of a worker's channels, for operators and snapshots.

use super::{Channels, Key};
use crate::ConnectionId;
use crate::snapshot::records;

impl Channels {
    /// How many channels a client is in.
    pub(in crate::worker) fn count_of(&self, client: ConnectionId) -> usize {
        self.memberships[client as usize].len()
    }

    /// Each channel, its number of members, and the messages counted.
    pub(in crate::worker) fn iter(&self) -> impl Iterator<Item = (&Key, usize, u64)> {
        let channels = self.channels.iter();
        channels.map(|(_, members)| (&members.key, members.clients.len(), members.messages))
    }

    pub(in crate::worker) fn reset_counts(&mut self) {
        self.channels.iter_mut().for_each(|(_, members)| members.messages = 0);
    }

    pub(in crate::worker) fn save(&self) -> Vec<records::Channel> {
        let channels = self.channels.iter().map(|(id, members)| {
            let key = match &members.key {
                Key::Private(link, number) => records::ChannelKey::Private(*link, *number),
                Key::Named(name) => records::ChannelKey::Named(name.to_string()),
            };
            let member = |&client: &ConnectionId| {
                (client, self.memberships[client as usize][&(id as u32)].sponsors)
            };
            records::Channel { key, members: members.clients.iter().map(member).collect() }
        });
        channels.collect()
    }
}
