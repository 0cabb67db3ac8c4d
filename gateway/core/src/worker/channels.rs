//! A worker's share of every channel. A channel exists while it has members here.

mod census;

use std::sync::Arc;

use fangate_wire::link::Channel;
use hashbrown::HashMap;
use slab::Slab;

use crate::ConnectionId;
use crate::mail::LinkId;

/// Who put a client in a channel: a bit per route, and the two below. It stays while any is left.
pub(super) type Sponsors = u32;
/// The token's `channels` claim.
pub(super) const TOKEN: Sponsors = 1 << 30;
/// The gateway, for `user/<sub>`. No command ends this membership.
pub(super) const GATEWAY: Sponsors = 1 << 31;

pub(super) enum Key {
    Private(LinkId, u64),
    Named(Arc<str>),
}

struct Members {
    key: Key,
    clients: Vec<ConnectionId>,
    /// Published since an operator last asked.
    messages: u64,
}

struct Membership {
    /// Where the client is in the channel's list, so that leaving takes constant time.
    position: u32,
    sponsors: Sponsors,
}

#[derive(Default)]
pub(super) struct Channels {
    channels: Slab<Members>,
    private: HashMap<(LinkId, u64), u32>,
    /// Players can pick names, so this table uses the standard hasher, which resists collisions.
    named: std::collections::HashMap<Arc<str>, u32>,
    /// By client, then by channel.
    memberships: Vec<HashMap<u32, Membership>>,
    pub(super) membership_count: usize,
}

impl Channels {
    pub(super) fn make_room_for(&mut self, client: ConnectionId) {
        self.memberships.resize_with(self.memberships.len().max(client as usize + 1), HashMap::new);
    }

    #[inline]
    fn find(&self, link: LinkId, channel: Channel<'_>) -> Option<u32> {
        match channel {
            Channel::Private(number) => self.private.get(&(link, number)),
            Channel::Named(name) => self.named.get(name),
        }
        .copied()
    }

    /// The members that this many messages go to.
    #[inline]
    pub(super) fn audience(
        &mut self,
        link: LinkId,
        channel: Channel<'_>,
        messages: u32,
    ) -> &[ConnectionId] {
        let Some(id) = self.find(link, channel) else { return &[] };
        let members = &mut self.channels[id as usize];
        members.messages += u64::from(messages);
        &members.clients
    }

    /// The client of this user, if it is on this worker.
    pub(super) fn client_of(&self, user: &str) -> Option<ConnectionId> {
        let id = *self.named.get(user_channel(user).as_str())?;
        let is_own =
            |&client: &ConnectionId| self.memberships[client as usize][&id].sponsors & GATEWAY != 0;
        self.channels[id as usize].clients.iter().copied().find(is_own)
    }

    /// Gives how many channels the client is now in.
    pub(super) fn join(
        &mut self,
        link: LinkId,
        channel: Channel<'_>,
        client: ConnectionId,
        sponsor: Sponsors,
    ) -> usize {
        let id = self.find(link, channel).unwrap_or_else(|| self.create(link, channel));
        let memberships = &mut self.memberships[client as usize];
        let membership = memberships.entry(id).or_insert_with(|| {
            let clients = &mut self.channels[id as usize].clients;
            clients.push(client);
            self.membership_count += 1;
            Membership { position: clients.len() as u32 - 1, sponsors: 0 }
        });
        membership.sponsors |= sponsor;
        memberships.len()
    }

    pub(super) fn leave(
        &mut self,
        link: LinkId,
        channel: Channel<'_>,
        client: ConnectionId,
        sponsors: Sponsors,
    ) {
        if let Some(id) = self.find(link, channel) {
            self.withdraw(id, client, sponsors);
        }
    }

    /// Gives how many members it had.
    pub(super) fn close(&mut self, link: LinkId, channel: Channel<'_>) -> usize {
        let Some(id) = self.find(link, channel) else { return 0 };
        let clients = self.channels[id as usize].clients.clone();
        clients.iter().rev().for_each(|&client| self.withdraw(id, client, !GATEWAY));
        clients.len()
    }

    pub(super) fn leave_all(&mut self, client: ConnectionId, sponsors: Sponsors) {
        let ids: Vec<u32> = self.memberships[client as usize].keys().copied().collect();
        ids.into_iter().for_each(|id| self.withdraw(id, client, sponsors));
        self.memberships[client as usize].shrink_to_fit();
    }

    fn create(&mut self, link: LinkId, channel: Channel<'_>) -> u32 {
        let id = self.channels.vacant_key() as u32;
        let key = match channel {
            Channel::Private(number) => {
                self.private.insert((link, number), id);
                Key::Private(link, number)
            }
            Channel::Named(name) => {
                let name = Arc::<str>::from(name);
                self.named.insert(name.clone(), id);
                Key::Named(name)
            }
        };
        self.channels.insert(Members { key, clients: Vec::new(), messages: 0 });
        id
    }

    fn withdraw(&mut self, id: u32, client: ConnectionId, sponsors: Sponsors) {
        let memberships = &mut self.memberships[client as usize];
        let Some(membership) = memberships.get_mut(&id) else { return };
        membership.sponsors &= !sponsors;
        if membership.sponsors != 0 {
            return;
        }
        let position = membership.position;
        memberships.remove(&id);
        self.membership_count -= 1;
        let clients = &mut self.channels[id as usize].clients;
        clients.swap_remove(position as usize);
        if let Some(&moved) = clients.get(position as usize) {
            self.memberships[moved as usize]
                .entry(id)
                .and_modify(|membership| membership.position = position);
        } else if clients.is_empty() {
            match self.channels.remove(id as usize).key {
                Key::Private(link, number) => self.private.remove(&(link, number)),
                Key::Named(name) => self.named.remove(&name),
            };
        }
    }
}

pub(super) fn user_channel(user: &str) -> String {
    format!("user/{user}")
}
