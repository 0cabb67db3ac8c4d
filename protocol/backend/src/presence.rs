//! Presence in named channels: merges the gateways' reports into one list and one stream of
//! changes.

#[cfg(test)]
mod tests;
mod watch;

use std::collections::BTreeMap;

use fangate_wire::link::{FromBackend, ToBackend};

pub(crate) use self::watch::Extent;
use self::watch::Watch;
use crate::limits::Limits;
use crate::{Batch, Event, LinkId};

/// Identifies one list or one watch in its events. A backend never uses an id twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PresenceId(u64);

impl PresenceId {
    /// The id with this number, for simulations and foreign interfaces.
    pub const fn new(number: u64) -> Self {
        Self(number)
    }

    /// Returns the id as a number, which is above 0.
    pub const fn number(self) -> u64 {
        self.0
    }
}

/// A user who is in a named channel, whichever gateway and backends it has.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// The token's `sub`.
    pub user: String,
    /// The token's `data` claim as JSON. Empty if the token has none.
    pub data: String,
}

/// A link that a watch may begin on, and the frames that wait for it.
pub(crate) struct OpenLink<'a> {
    pub(crate) id: LinkId,
    pub(crate) limits: Limits,
    pub(crate) frames: &'a mut Vec<u8>,
}

/// The lists and watches that are under way. To a gateway, a list is a watch that ends early.
#[derive(Debug, Default)]
pub(crate) struct Presence {
    watches: BTreeMap<PresenceId, Watch>,
    last_id: u64,
}

impl Presence {
    /// Begins a list or a watch on all of `links`.
    pub(crate) fn begin<'a>(
        &mut self,
        channel: &str,
        extent: Extent,
        links: impl Iterator<Item = OpenLink<'a>>,
        events: &mut Vec<Event>,
    ) -> PresenceId {
        self.last_id += 1;
        let id = PresenceId(self.last_id);
        let mut watch = Watch::new(id, channel, extent);
        for mut link in links {
            watch.add_link(&mut link, events);
        }
        watch.finish_list_if_complete(events);
        if !watch.is_over() {
            self.watches.insert(id, watch);
        }
        id
    }

    /// Ends a list or a watch, and adds the commands that end it on the gateways to `commands`.
    pub(crate) fn end(&mut self, id: PresenceId, commands: &mut Batch) {
        if let Some(watch) = self.watches.remove(&id) {
            for link in watch.links() {
                commands.push(link, FromBackend::Unwatch { watch: id.0 });
            }
        }
    }

    /// Begins every list and watch on a link that has just come up.
    pub(crate) fn add_link(&mut self, mut link: OpenLink<'_>, events: &mut Vec<Event>) {
        for watch in self.watches.values_mut() {
            watch.add_link(&mut link, events);
        }
    }

    /// Reports that the members behind a lost link have left.
    pub(crate) fn lose_link(
        &mut self,
        link: LinkId,
        events: &mut Vec<Event>,
        commands: &mut Batch,
    ) {
        let ids: Vec<_> = self.watches.keys().copied().collect();
        for id in ids {
            self.change(id, events, commands, |watch, events| watch.lose_link(link, events));
        }
    }

    /// The list or watch that a frame is for, if it is about presence.
    #[inline]
    pub(crate) fn addressee(frame: &ToBackend<'_>) -> Option<PresenceId> {
        match *frame {
            ToBackend::MemberPresent { watch, .. }
            | ToBackend::MemberGone { watch, .. }
            | ToBackend::MembersListed { watch, .. }
            | ToBackend::WatchRefused { watch, .. } => Some(PresenceId(watch)),
            _ => None,
        }
    }

    pub(crate) fn handle_frame(
        &mut self,
        link: LinkId,
        frame: ToBackend<'_>,
        events: &mut Vec<Event>,
        commands: &mut Batch,
    ) {
        if let Some(id) = Self::addressee(&frame) {
            self.change(id, events, commands, |watch, events| {
                watch.handle_frame(link, frame, events);
            });
        }
    }

    /// Frames for a watch may still arrive after it has ended, and change nothing.
    fn change(
        &mut self,
        id: PresenceId,
        events: &mut Vec<Event>,
        commands: &mut Batch,
        change: impl FnOnce(&mut Watch, &mut Vec<Event>),
    ) {
        let Some(watch) = self.watches.get_mut(&id) else { return };
        change(watch, events);
        watch.finish_list_if_complete(events);
        if watch.is_over() {
            self.end(id, commands);
        }
    }
}
