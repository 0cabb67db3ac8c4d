//! Presence: tells the backends that watch a named channel who is in it, and who comes and goes.
//!
//! A watch hears of every change from its start, while its first list goes out in slices, as fast
//! as its backend reads. Changes do not wait for room, so a backend that does not read them is
//! closed at `link_backlog_bytes`, and nobody else waits.

use std::collections::BTreeMap;
use std::sync::Arc;

use fangate_wire::link::ToBackend;

use super::Worker;
use super::channels::Departure;
use super::effort::{self, Effort};
use super::ids::{LinkSlot, SessionId};
use super::links::Listing;
use crate::snapshot::{SnapshotError, ensure, records};

const MAX_WATCHES_PER_LINK: usize = 65_536;
/// Each of these multiplies the work of a join or a leave.
const MAX_WATCHES_PER_LINK_AND_CHANNEL: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Watcher {
    link: LinkSlot,
    number: u64,
}

/// The links' watches, by channel. A channel may be watched while it has no members.
#[derive(Default)]
pub(super) struct Watchers {
    by_channel: BTreeMap<Arc<str>, Vec<Watcher>>,
    count: usize,
}

impl Watchers {
    pub(super) fn count(&self) -> usize {
        self.count
    }

    #[inline]
    fn of(&self, channel: &str) -> &[Watcher] {
        self.by_channel.get(channel).map_or(&[], Vec::as_slice)
    }

    fn insert(&mut self, channel: Arc<str>, watcher: Watcher) {
        self.by_channel.entry(channel).or_default().push(watcher);
        self.count += 1;
    }

    fn remove(&mut self, channel: &str, watcher: Watcher) {
        let watchers = self.by_channel.get_mut(channel).expect("a link's watch is filed here");
        watchers.retain(|other| *other != watcher);
        if watchers.is_empty() {
            self.by_channel.remove(channel);
        }
        self.count -= 1;
    }
}

impl Worker {
    /// Begins a watch, which replaces any with the same number. Returns the effort spent.
    #[cold]
    pub(super) fn watch(&mut self, link: LinkSlot, number: u64, channel: &str) -> usize {
        self.unwatch(link, number);
        // An earlier departure, if it came after the list, would undo a member that has come back.
        self.report_departures();
        match self.check_room_for_watch(link, channel) {
            Ok(()) => self.add_watch(link, number, channel, Some(usize::MAX)),
            Err(detail) => {
                self.links[link].send(ToBackend::WatchRefused { watch: number, detail: &detail });
            }
        }
        effort::SESSION_CHANGE
    }

    /// Ends the link's watch with this number, if any. Returns the effort spent.
    #[cold]
    pub(super) fn unwatch(&mut self, link: LinkSlot, number: u64) -> usize {
        if let Some(channel) = self.links[link].watches.remove(number) {
            self.watchers.remove(&channel, Watcher { link, number });
            self.channels.set_watched(&channel, !self.watchers.of(&channel).is_empty());
        }
        effort::SESSION_CHANGE
    }

    /// Tells a channel's watchers of its new members. Returns the effort spent.
    #[inline]
    pub(super) fn report_arrivals(&mut self, channel: &str, sessions: &[SessionId]) -> usize {
        if self.watchers.of(channel).is_empty() {
            return 0;
        }
        // A new member may have the session id, and so the number, of one that has left.
        self.report_departures();
        self.channels.set_watched(channel, true);
        let watchers = self.watchers.of(channel);
        for watcher in watchers {
            for &session in sessions {
                let member = self.member_number(session);
                let login = &self.sessions[session].login;
                self.links[watcher.link].send(login.as_member(watcher.number, member));
            }
        }
        watchers.len() * sessions.len() * effort::MEMBER_REPORT
    }

    /// Tells the watchers of the members that have left since the last call.
    pub(super) fn report_departures(&mut self) {
        for Departure { channel, session } in self.channels.take_departures() {
            let member = self.member_number(session);
            for watcher in self.watchers.of(&channel) {
                let frame = ToBackend::MemberGone { watch: watcher.number, member };
                self.links[watcher.link].send(frame);
            }
        }
    }

    /// Goes on with a link's first lists, while it has room and `effort` lasts.
    pub(super) fn list_members(&mut self, link: LinkSlot, effort: &mut Effort) {
        while !effort.is_spent()
            && self.links[link].can_list_members(&self.limits)
            && let Some(listing) = self.links[link].watches.next_listing()
        {
            let unlisted = self.list_some_members(link, &listing, effort);
            self.links[link].watches.set_unlisted(listing.number, unlisted);
            if unlisted.is_none() {
                let parts = self.limits.workers as u32;
                self.links[link].send(ToBackend::MembersListed { watch: listing.number, parts });
                effort.spend(effort::MEMBER_REPORT);
            }
        }
    }

    /// A snapshot leaves revoked memberships out, so the watchers must hear of their end before it.
    pub(super) fn report_all_departures(&mut self) {
        if self.watchers.count() > 0 {
            self.channels.remove_all_revoked();
        }
        self.report_departures();
    }

    pub(super) fn save_watches(&self) -> Vec<records::Watch> {
        let watches = self.links.iter().flat_map(|(_, link)| {
            link.watches.iter().map(|(number, channel, unlisted)| records::Watch {
                link: link.id(),
                number,
                channel: channel.into(),
                unlisted,
            })
        });
        watches.collect()
    }

    /// The links and the channels must have been restored.
    pub(super) fn restore_watch(&mut self, saved: &records::Watch) -> Result<(), SnapshotError> {
        let link = self.links.with_id(saved.link);
        let link = link.ok_or(SnapshotError::Damaged("a watch has no link"))?;
        let is_new = self.links[link].watches.remove(saved.number).is_none();
        ensure(is_new, "two watches share a number")?;
        self.add_watch(link, saved.number, &saved.channel, saved.unlisted);
        Ok(())
    }

    pub(super) fn check_watchers(&self) {
        let mut count = 0;
        for (slot, link) in self.links.iter() {
            for (number, channel, _) in link.watches.iter() {
                assert!(self.watchers.of(channel).contains(&Watcher { link: slot, number }));
                count += 1;
            }
        }
        assert_eq!(self.watchers.count, count, "a watch has outlived its link");
    }

    fn check_room_for_watch(&self, link: LinkSlot, channel: &str) -> Result<(), String> {
        let of_channel = self.watchers.of(channel).iter().filter(|watcher| watcher.link == link);
        if of_channel.count() >= MAX_WATCHES_PER_LINK_AND_CHANNEL {
            return Err(format!(
                "the link has {MAX_WATCHES_PER_LINK_AND_CHANNEL} watches and lists of this channel; end some first"
            ));
        }
        if self.links[link].watches.count() >= MAX_WATCHES_PER_LINK {
            return Err(format!(
                "the link has {MAX_WATCHES_PER_LINK} watches and lists; end some first"
            ));
        }
        Ok(())
    }

    fn add_watch(&mut self, link: LinkSlot, number: u64, channel: &str, unlisted: Option<usize>) {
        self.channels.set_watched(channel, true);
        let channel = Arc::<str>::from(channel);
        self.watchers.insert(channel.clone(), Watcher { link, number });
        let watches = &mut self.links[link].watches;
        watches.insert(number, channel);
        watches.set_unlisted(number, unlisted);
    }

    /// Lists members while effort and the link's room last. Returns the position below which
    /// members are still to be listed, or `None` if the list is complete.
    fn list_some_members(
        &mut self,
        link: LinkSlot,
        listing: &Listing,
        effort: &mut Effort,
    ) -> Option<usize> {
        for (position, session) in self.channels.members_below(&listing.channel, listing.unlisted) {
            let member = self.member_number(session);
            let link = &mut self.links[link];
            link.send(self.sessions[session].login.as_member(listing.number, member));
            effort.spend(effort::MEMBER_REPORT);
            if effort.is_spent() || !link.has_room_for_lists(&self.limits) {
                return Some(position);
            }
        }
        None
    }

    /// No other worker gives this number, and a live upgrade keeps it.
    fn member_number(&self, session: SessionId) -> u64 {
        (session.index() * self.limits.workers + self.index) as u64
    }
}
