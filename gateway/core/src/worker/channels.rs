//! A worker's share of every channel. A channel exists while it has members here.
//!
//! A session may be in thousands of channels, and thousands of sessions may go at once. So
//! [`Channels::revoke`] only notes which of a session's memberships have ended, and
//! [`Channels::tidy`] removes them in slices. No lookup shows a revoked membership meanwhile.

mod census;
mod saved;
mod table;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use fangate_wire::link::Channel;
use hashbrown::HashMap;

pub(super) use self::table::Key;
use self::table::{ChannelId, Table};
use super::effort::{self, Effort};
use crate::ConnectionId;
use crate::mail::LinkId;

/// Who put a session in a channel: a bit per route, and the two below. It stays while any is left.
pub(super) type Owners = u32;
/// The token's `channels` claim.
pub(super) const TOKEN: Owners = 1 << 30;
/// The gateway, for `user/<sub>`. No command ends this membership.
pub(super) const GATEWAY: Owners = 1 << 31;

struct Membership {
    /// Where the session is in the channel's list, so that leaving takes constant time.
    position: u32,
    owners: Owners,
}

#[derive(Default)]
pub(super) struct Channels {
    table: Table,
    /// By session, then by channel.
    memberships: Vec<HashMap<ChannelId, Membership>>,
    /// By session: the owners that have ended, but that its memberships may still name.
    revoked: Vec<Owners>,
    /// Has every session whose entry in `revoked` is not 0.
    untidy: VecDeque<ConnectionId>,
    /// With those that are revoked and not yet removed.
    pub(super) membership_count: usize,
    /// Memberships touched beyond those that a caller named, since it last asked.
    side_work: usize,
    watch: census::Watch,
}

impl Channels {
    pub(super) fn make_room_for(&mut self, session: ConnectionId) {
        let sessions = self.memberships.len().max(session as usize + 1);
        self.memberships.resize_with(sessions, HashMap::new);
        self.revoked.resize(sessions, 0);
    }

    /// The members that this many messages go to.
    #[inline]
    pub(super) fn audience(
        &mut self,
        link: LinkId,
        channel: Channel<'_>,
        messages: u32,
    ) -> &[ConnectionId] {
        let Some(id) = self.table.find(link, channel) else { return &[] };
        if !self.untidy.is_empty() {
            self.remove_revoked_members(id);
        }
        let Some(entry) = self.table.get_mut(id) else { return &[] };
        self.watch.count(&mut entry.tally, messages);
        &entry.sessions
    }

    /// The session of this user, if it is on this worker.
    pub(super) fn session_of(&self, user: &str) -> Option<ConnectionId> {
        let id = self.table.find(0, Channel::Named(&user_channel(user)))?;
        let mut sessions = self.table[id].sessions.iter().copied();
        sessions.find(|&session| self.owners(id, session) & GATEWAY != 0)
    }

    /// Gives how many channels the session is now in.
    pub(super) fn join(
        &mut self,
        link: LinkId,
        channel: Channel<'_>,
        session: ConnectionId,
        owner: Owners,
    ) -> usize {
        // The owner's bit, or the session's id, may have belonged to one that has ended.
        self.side_work += self.remove_revoked_memberships(session);
        let id = self.table.find_or_create(link, channel);
        self.add_member(id, session, owner);
        self.memberships[session as usize].len()
    }

    pub(super) fn leave(
        &mut self,
        link: LinkId,
        channel: Channel<'_>,
        session: ConnectionId,
        owners: Owners,
    ) {
        if let Some(id) = self.table.find(link, channel) {
            self.withdraw(id, session, owners);
        }
    }

    /// Removes members while `effort` lasts. True once none is left that a command can remove.
    pub(super) fn close(
        &mut self,
        link: LinkId,
        channel: Channel<'_>,
        effort: &mut Effort,
    ) -> bool {
        let Some(id) = self.table.find(link, channel) else { return true };
        // From the end, so that a removal moves only a member that has been seen.
        for position in (0..self.table[id].sessions.len()).rev() {
            let session = self.table[id].sessions[position];
            if self.withdraw(id, session, !GATEWAY) {
                effort.spend(effort::MEMBERSHIP);
                if effort.is_spent() {
                    return position == 0;
                }
            }
        }
        true
    }

    /// Ends all that these owners gave the session, in constant time.
    pub(super) fn revoke(&mut self, session: ConnectionId, owners: Owners) {
        let revoked = &mut self.revoked[session as usize];
        if *revoked == 0 {
            self.untidy.push_back(session);
        }
        *revoked |= owners;
    }

    /// Removes revoked memberships and gives memory back, while `effort` lasts. A session's
    /// memberships go together, so it may overrun by `max_channels_per_client`.
    pub(super) fn tidy(&mut self, effort: &mut Effort) {
        while !effort.is_spent()
            && let Some(session) = self.untidy.pop_front()
        {
            let touched = self.remove_revoked_memberships(session);
            effort.spend((1 + touched) * effort::MEMBERSHIP);
        }
        // Moving a channel that is about to go would be wasted.
        if self.untidy.is_empty() {
            self.compact(effort);
        }
    }

    pub(super) fn needs_tidying(&self) -> bool {
        !self.untidy.is_empty() || self.table.needs_compacting()
    }

    /// The effort that joins and publishes have spent on revoked memberships since the last call.
    pub(super) fn take_side_effort(&mut self) -> usize {
        std::mem::take(&mut self.side_work) * effort::MEMBERSHIP
    }

    /// The owners that still hold a listed member in the channel.
    fn owners(&self, id: ChannelId, session: ConnectionId) -> Owners {
        self.memberships[session as usize][&id].owners & !self.revoked[session as usize]
    }

    fn add_member(&mut self, id: ChannelId, session: ConnectionId, owners: Owners) {
        debug_assert_eq!(self.revoked[session as usize], 0);
        let membership = self.memberships[session as usize].entry(id).or_insert_with(|| {
            let sessions = &mut self.table[id].sessions;
            sessions.push(session);
            self.membership_count += 1;
            Membership { position: sessions.len() as u32 - 1, owners: 0 }
        });
        membership.owners |= owners;
    }

    /// True if that ended the membership. A channel goes with its last member.
    fn withdraw(&mut self, id: ChannelId, session: ConnectionId, owners: Owners) -> bool {
        let memberships = &mut self.memberships[session as usize];
        let Some(membership) = memberships.get_mut(&id) else { return false };
        membership.owners &= !owners;
        if membership.owners != 0 {
            return false;
        }
        let position = membership.position;
        memberships.remove(&id);
        if is_sparse(memberships.len(), memberships.capacity()) {
            memberships.shrink_to(2 * memberships.len());
        }
        self.unlist(id, position);
        true
    }

    /// Takes a member whose membership is gone off the channel's list.
    fn unlist(&mut self, id: ChannelId, position: u32) {
        self.membership_count -= 1;
        let sessions = &mut self.table[id].sessions;
        sessions.swap_remove(position as usize);
        if let Some(&moved) = sessions.get(position as usize) {
            let membership = self.memberships[moved as usize].get_mut(&id);
            membership.expect("a listed session has a membership").position = position;
        }
        if sessions.is_empty() {
            self.table.remove(id);
        } else if is_sparse(sessions.len(), sessions.capacity()) {
            sessions.shrink_to_fit();
        }
    }

    /// Gives how many memberships it looked at.
    fn remove_revoked_memberships(&mut self, session: ConnectionId) -> usize {
        let revoked = std::mem::take(&mut self.revoked[session as usize]);
        if revoked == 0 {
            return 0;
        }
        let mut memberships = std::mem::take(&mut self.memberships[session as usize]);
        let count = memberships.len();
        memberships.retain(|&id, membership| {
            membership.owners &= !revoked;
            if membership.owners == 0 {
                self.unlist(id, membership.position);
            }
            membership.owners != 0
        });
        memberships.shrink_to_fit();
        self.memberships[session as usize] = memberships;
        count
    }

    #[cold]
    fn remove_revoked_members(&mut self, id: ChannelId) {
        // From the end, so that a removal moves only a member that has been seen.
        for position in (0..self.table[id].sessions.len()).rev() {
            let session = self.table[id].sessions[position];
            let revoked = self.revoked[session as usize];
            if revoked != 0 {
                self.withdraw(id, session, revoked);
                self.side_work += 1;
            }
        }
    }

    fn compact(&mut self, effort: &mut Effort) {
        if !self.table.needs_compacting() {
            return;
        }
        while !effort.is_spent() && self.table.needs_compacting() {
            effort.spend(effort::VISIT);
            let Some((old, new)) = self.table.drop_last_slot() else { continue };
            for &session in &self.table[new].sessions {
                let memberships = &mut self.memberships[session as usize];
                let membership = memberships.remove(&old);
                memberships.insert(new, membership.expect("a listed session has a membership"));
                effort.spend(effort::MEMBERSHIP);
            }
        }
        self.table.release_spare_slots();
    }
}

/// Whether a collection should shrink. The gap to a doubling keeps it from going back and forth.
fn is_sparse(length: usize, capacity: usize) -> bool {
    capacity > 64 && length < capacity / 8
}

pub(super) fn user_channel(user: &str) -> String {
    format!("user/{user}")
}
