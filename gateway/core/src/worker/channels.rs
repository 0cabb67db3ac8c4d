//! A worker's share of every channel. A channel exists while it has members here.
//!
//! A session may be in thousands of channels, and thousands of sessions may go at once. So
//! [`Channels::revoke`] only notes which of a session's memberships have ended, and
//! [`Channels::tidy`] removes them in slices. No lookup shows a revoked membership meanwhile.

mod members;
mod saved;
mod table;
mod tally;
#[cfg(test)]
mod tests;
mod traffic;

use std::collections::VecDeque;

use fangate_wire::client::MAX_ROUTES;
use fangate_wire::link::Channel;
use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

pub(super) use self::members::Departure;
use self::table::{ChannelId, Table};
pub(super) use self::table::{Key, PREFETCH_COUNT};
use super::effort::{self, Effort};
use super::ids::SessionId;
use crate::ids::LinkId;

/// Who put a session in a channel: a bit per route, and the two below. It stays while any is left.
pub(super) type Owners = u32;
/// The token's `channels` claim.
pub(super) const TOKEN: Owners = 1 << 30;
/// The gateway, for `user/<sub>`. No command ends this membership.
pub(super) const GATEWAY: Owners = 1 << 31;
pub(super) const ALL_OWNERS: Owners = Owners::MAX;
/// The link to name with a named channel, which belongs to none.
pub(super) const NO_LINK: LinkId = 0;

const USER_PREFIX: &str = "user/";

/// The backend that has the route with this number.
#[inline]
pub(super) fn route_owner(number: u8) -> Owners {
    debug_assert!(usize::from(number) < MAX_ROUTES);
    1 << number
}

struct Membership {
    /// Where the session is in the channel's list, so that leaving takes constant time.
    position: u32,
    owners: Owners,
}

/// What came of a join.
pub(super) struct Joined {
    /// False if another owner had the session in the channel already.
    pub(super) is_new_member: bool,
    /// How many channels the session is in.
    pub(super) channel_count: usize,
}

#[derive(Default)]
pub(super) struct Channels {
    table: Table,
    /// Each session's memberships, by channel.
    memberships: Vec<HashMap<ChannelId, Membership>>,
    /// By session: the owners that have ended, but that its memberships may still name.
    revoked: Vec<Owners>,
    /// Has every session whose entry in `revoked` is not 0.
    untidy: VecDeque<SessionId>,
    /// With those that are revoked and not yet removed.
    membership_count: usize,
    /// Memberships touched beyond those that a caller named, since it last asked.
    side_work: usize,
    counting: tally::CountingPeriod,
    /// From watched channels, since the worker last asked.
    departures: Vec<Departure>,
}

impl Channels {
    pub(super) fn make_room_for(&mut self, session: SessionId) {
        let sessions = self.memberships.len().max(session.index() + 1);
        self.memberships.resize_with(sessions, HashMap::new);
        self.revoked.resize(sessions, 0);
    }

    /// With those that are revoked and not yet removed.
    pub(super) fn membership_count(&self) -> usize {
        self.membership_count
    }

    /// Brings up to [`PREFETCH_COUNT`] channels into the cache, and returns their number.
    #[inline]
    pub(super) fn prefetch<'a>(
        &self,
        link: LinkId,
        channels: impl Iterator<Item = Channel<'a>>,
    ) -> usize {
        self.table.prefetch(link, channels)
    }

    /// The members that this many messages go to.
    #[inline]
    pub(super) fn audience(
        &mut self,
        link: LinkId,
        channel: Channel<'_>,
        messages: u32,
    ) -> &[SessionId] {
        let Some(id) = self.table.find(link, channel) else { return &[] };
        if !self.untidy.is_empty() {
            self.remove_revoked_members(id);
        }
        let Some(entry) = self.table.get_mut(id) else { return &[] };
        self.counting.count(&mut entry.tally, messages);
        &entry.sessions
    }

    /// The session of this user, if it is on this worker.
    pub(super) fn session_of(&self, user: &str) -> Option<SessionId> {
        let id = self.table.find(NO_LINK, Channel::Named(&user_channel(user)))?;
        let mut sessions = self.table[id].sessions.iter().copied();
        sessions.find(|&session| self.owners(id, session) & GATEWAY != 0)
    }

    pub(super) fn join(
        &mut self,
        link: LinkId,
        channel: Channel<'_>,
        session: SessionId,
        owner: Owners,
    ) -> Joined {
        // The owner's bit, or the session's id, may have belonged to one that has ended.
        self.side_work += self.remove_revoked_memberships(session);
        let id = self.table.find_or_create(link, channel);
        let count_before = self.count_of(session);
        self.add_member(id, session, owner);
        let channel_count = self.count_of(session);
        Joined { is_new_member: channel_count > count_before, channel_count }
    }

    pub(super) fn leave(
        &mut self,
        link: LinkId,
        channel: Channel<'_>,
        session: SessionId,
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
    pub(super) fn revoke(&mut self, session: SessionId, owners: Owners) {
        let revoked = &mut self.revoked[session.index()];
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

    /// `possible_owners` gives those that may hold a session in a channel.
    pub(super) fn check_invariants(&self, possible_owners: impl Fn(SessionId) -> Owners) {
        let mut count = 0;
        for (index, memberships) in self.memberships.iter().enumerate() {
            let session = SessionId::from_index(index);
            let revoked = self.revoked[index];
            assert!(revoked == 0 || self.untidy.contains(&session), "it would never be tidied");
            let allowed = possible_owners(session) | revoked;
            for (&id, membership) in memberships {
                assert!(membership.owners != 0, "a membership ends with its last owner");
                assert!(membership.owners & !allowed == 0, "a membership outlives its owner");
                assert!(self.table[id].sessions[membership.position as usize] == session);
            }
            count += memberships.len();
        }
        assert_eq!(self.membership_count, count);
        assert_eq!(self.table.check_invariants(), count, "a listed session has no membership");
    }

    /// The owners that still hold a listed member in the channel.
    fn owners(&self, id: ChannelId, session: SessionId) -> Owners {
        self.memberships[session.index()][&id].owners & !self.revoked[session.index()]
    }

    fn add_member(&mut self, id: ChannelId, session: SessionId, owners: Owners) {
        debug_assert_eq!(self.revoked[session.index()], 0);
        let membership = match self.memberships[session.index()].entry(id) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let sessions = &mut self.table[id].sessions;
                sessions.push(session);
                self.membership_count += 1;
                entry.insert(Membership { position: sessions.len() as u32 - 1, owners: 0 })
            }
        };
        membership.owners |= owners;
    }

    /// True if that ended the membership. A channel goes with its last member.
    fn withdraw(&mut self, id: ChannelId, session: SessionId, owners: Owners) -> bool {
        let memberships = &mut self.memberships[session.index()];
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
        let entry = &mut self.table[id];
        let session = entry.sessions.swap_remove(position as usize);
        if entry.is_watched
            && let Key::Named(name) = &entry.key
        {
            self.departures.push(Departure { channel: name.clone(), session });
        }
        let sessions = &mut entry.sessions;
        if let Some(&moved) = sessions.get(position as usize) {
            let membership = self.memberships[moved.index()].get_mut(&id);
            membership.expect("a listed session has a membership").position = position;
        }
        if sessions.is_empty() {
            self.table.remove(id);
        } else if is_sparse(sessions.len(), sessions.capacity()) {
            sessions.shrink_to_fit();
        }
    }

    /// Removes a session's revoked memberships, and returns how many memberships it looked at.
    fn remove_revoked_memberships(&mut self, session: SessionId) -> usize {
        let revoked = std::mem::take(&mut self.revoked[session.index()]);
        if revoked == 0 {
            return 0;
        }
        let mut memberships = std::mem::take(&mut self.memberships[session.index()]);
        let count = memberships.len();
        memberships.retain(|&id, membership| {
            membership.owners &= !revoked;
            if membership.owners == 0 {
                self.unlist(id, membership.position);
            }
            membership.owners != 0
        });
        memberships.shrink_to_fit();
        self.memberships[session.index()] = memberships;
        count
    }

    #[cold]
    fn remove_revoked_members(&mut self, id: ChannelId) {
        // From the end, so that a removal moves only a member that has been seen.
        for position in (0..self.table[id].sessions.len()).rev() {
            let session = self.table[id].sessions[position];
            let revoked = self.revoked[session.index()];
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
                let memberships = &mut self.memberships[session.index()];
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
    format!("{USER_PREFIX}{user}")
}

/// Whether this names the channel of a user other than `user`, who must not be let into it.
pub(crate) fn is_other_users_channel(name: &str, user: &str) -> bool {
    name.strip_prefix(USER_PREFIX).is_some_and(|owner| owner != user)
}
