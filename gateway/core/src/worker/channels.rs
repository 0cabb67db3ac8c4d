//! A worker's share of every channel. A channel exists while it has members here.
//!
//! A client may be in thousands of channels, and thousands of clients may go at once. So
//! [`Channels::revoke`] only notes which of a client's memberships have ended, and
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

/// Who put a client in a channel: a bit per route, and the two below. It stays while any is left.
pub(super) type Sponsors = u32;
/// The token's `channels` claim.
pub(super) const TOKEN: Sponsors = 1 << 30;
/// The gateway, for `user/<sub>`. No command ends this membership.
pub(super) const GATEWAY: Sponsors = 1 << 31;

struct Membership {
    /// Where the client is in the channel's list, so that leaving takes constant time.
    position: u32,
    sponsors: Sponsors,
}

#[derive(Default)]
pub(super) struct Channels {
    table: Table,
    /// By client, then by channel.
    memberships: Vec<HashMap<ChannelId, Membership>>,
    /// By client: the sponsors that have ended, but that its memberships may still name.
    revoked: Vec<Sponsors>,
    /// Has every client whose entry in `revoked` is not 0.
    untidy: VecDeque<ConnectionId>,
    /// With those that are revoked and not yet removed.
    pub(super) membership_count: usize,
    /// Memberships touched beyond those that a caller named, since it last asked.
    side_work: usize,
    watch: census::Watch,
}

impl Channels {
    pub(super) fn make_room_for(&mut self, client: ConnectionId) {
        let clients = self.memberships.len().max(client as usize + 1);
        self.memberships.resize_with(clients, HashMap::new);
        self.revoked.resize(clients, 0);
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
        &entry.clients
    }

    /// The client of this user, if it is on this worker.
    pub(super) fn client_of(&self, user: &str) -> Option<ConnectionId> {
        let id = self.table.find(0, Channel::Named(&user_channel(user)))?;
        let mut clients = self.table[id].clients.iter().copied();
        clients.find(|&client| self.sponsors(id, client) & GATEWAY != 0)
    }

    /// Gives how many channels the client is now in.
    pub(super) fn join(
        &mut self,
        link: LinkId,
        channel: Channel<'_>,
        client: ConnectionId,
        sponsor: Sponsors,
    ) -> usize {
        // The sponsor's bit, or the client's id, may have belonged to one that has ended.
        self.side_work += self.remove_revoked_memberships(client);
        let id = self.table.find_or_create(link, channel);
        self.add_member(id, client, sponsor);
        self.memberships[client as usize].len()
    }

    pub(super) fn leave(
        &mut self,
        link: LinkId,
        channel: Channel<'_>,
        client: ConnectionId,
        sponsors: Sponsors,
    ) {
        if let Some(id) = self.table.find(link, channel) {
            self.withdraw(id, client, sponsors);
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
        for position in (0..self.table[id].clients.len()).rev() {
            let client = self.table[id].clients[position];
            if self.withdraw(id, client, !GATEWAY) {
                effort.spend(effort::MEMBERSHIP);
                if effort.is_spent() {
                    return position == 0;
                }
            }
        }
        true
    }

    /// Ends all that these sponsors gave the client, in constant time.
    pub(super) fn revoke(&mut self, client: ConnectionId, sponsors: Sponsors) {
        let revoked = &mut self.revoked[client as usize];
        if *revoked == 0 {
            self.untidy.push_back(client);
        }
        *revoked |= sponsors;
    }

    /// Removes revoked memberships and gives memory back, while `effort` lasts. A client's
    /// memberships go together, so it may overrun by `max_channels_per_client`.
    pub(super) fn tidy(&mut self, effort: &mut Effort) {
        while !effort.is_spent()
            && let Some(client) = self.untidy.pop_front()
        {
            let touched = self.remove_revoked_memberships(client);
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

    /// The sponsors that still hold a listed member in the channel.
    fn sponsors(&self, id: ChannelId, client: ConnectionId) -> Sponsors {
        self.memberships[client as usize][&id].sponsors & !self.revoked[client as usize]
    }

    fn add_member(&mut self, id: ChannelId, client: ConnectionId, sponsors: Sponsors) {
        debug_assert_eq!(self.revoked[client as usize], 0);
        let membership = self.memberships[client as usize].entry(id).or_insert_with(|| {
            let clients = &mut self.table[id].clients;
            clients.push(client);
            self.membership_count += 1;
            Membership { position: clients.len() as u32 - 1, sponsors: 0 }
        });
        membership.sponsors |= sponsors;
    }

    /// True if that ended the membership. A channel goes with its last member.
    fn withdraw(&mut self, id: ChannelId, client: ConnectionId, sponsors: Sponsors) -> bool {
        let memberships = &mut self.memberships[client as usize];
        let Some(membership) = memberships.get_mut(&id) else { return false };
        membership.sponsors &= !sponsors;
        if membership.sponsors != 0 {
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
        let clients = &mut self.table[id].clients;
        clients.swap_remove(position as usize);
        if let Some(&moved) = clients.get(position as usize) {
            let membership = self.memberships[moved as usize].get_mut(&id);
            membership.expect("a listed client has a membership").position = position;
        }
        if clients.is_empty() {
            self.table.remove(id);
        } else if is_sparse(clients.len(), clients.capacity()) {
            clients.shrink_to_fit();
        }
    }

    /// Gives how many memberships it looked at.
    fn remove_revoked_memberships(&mut self, client: ConnectionId) -> usize {
        let revoked = std::mem::take(&mut self.revoked[client as usize]);
        if revoked == 0 {
            return 0;
        }
        let mut memberships = std::mem::take(&mut self.memberships[client as usize]);
        let count = memberships.len();
        memberships.retain(|&id, membership| {
            membership.sponsors &= !revoked;
            if membership.sponsors == 0 {
                self.unlist(id, membership.position);
            }
            membership.sponsors != 0
        });
        memberships.shrink_to_fit();
        self.memberships[client as usize] = memberships;
        count
    }

    #[cold]
    fn remove_revoked_members(&mut self, id: ChannelId) {
        // From the end, so that a removal moves only a member that has been seen.
        for position in (0..self.table[id].clients.len()).rev() {
            let client = self.table[id].clients[position];
            let revoked = self.revoked[client as usize];
            if revoked != 0 {
                self.withdraw(id, client, revoked);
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
            for &client in &self.table[new].clients {
                let memberships = &mut self.memberships[client as usize];
                let membership = memberships.remove(&old);
                memberships.insert(new, membership.expect("a listed client has a membership"));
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
