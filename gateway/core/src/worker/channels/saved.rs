//! The channels' part of a snapshot. Traffic waits while it is written and read, so each channel
//! goes straight between the table and the bytes.

use fangate_wire::link::Channel;
use smallvec::SmallVec;

use super::{Channels, Key, NO_LINK};
use crate::snapshot::{Reader, SnapshotError, Writer, ensure, records};
use crate::worker::ids::SessionId;

impl Channels {
    /// Revoked memberships are left out, so a saved channel may have no members.
    pub(in crate::worker) fn save(&self, writer: &mut Writer) {
        writer.write(&self.table.count());
        for (id, entry) in self.table.iter() {
            writer.write(&match &entry.key {
                Key::Private(link, number) => records::ChannelKey::Private(*link, *number),
                Key::Named(name) => records::ChannelKey::Named(name),
            });
            let members = entry.sessions.iter().map(|&session| records::Member {
                slot: session.0,
                owners: self.owners(id, session),
            });
            let members: SmallVec<[_; 8]> = members.filter(|it| it.owners != 0).collect();
            writer.write(&members[..]);
        }
    }

    pub(in crate::worker) fn restore(
        &mut self,
        reader: &mut Reader<'_>,
        is_session: impl Fn(SessionId) -> bool,
    ) -> Result<(), SnapshotError> {
        let count = reader.read_length()?;
        self.table.reserve(count);
        for _ in 0..count {
            let (link, channel) = match reader.read()? {
                records::ChannelKey::Private(link, number) => (link, Channel::Private(number)),
                records::ChannelKey::Named(name) => (NO_LINK, Channel::Named(name)),
            };
            let members = reader.read_length()?;
            if members == 0 {
                continue;
            }
            let id = self.table.find_or_create(link, channel);
            for _ in 0..members {
                let records::Member { slot, owners } = reader.read()?;
                ensure(is_session(SessionId(slot)), "a member is no client")?;
                self.add_member(id, SessionId(slot), owners);
            }
        }
        Ok(())
    }
}
