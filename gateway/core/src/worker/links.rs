//! The links, as one worker sees them.
//!
//! A gateway may have many links, of which few have anything to do in one turn. So
//! borrowing a link mutably makes it *busy*, a turn visits only the busy links, and
//! [`Links::post_due`] takes those with nothing left to do off that list.

mod link;
mod watches;

use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::time::Duration;

use fangate_wire::Reason;
use hashbrown::HashMap;
use slab::Slab;

pub(super) use self::link::{Link, PendingWork};
pub(super) use self::watches::Listing;
use super::ids::LinkSlot;
use crate::ids::LinkId;
use crate::node::Actions;
use crate::rate::Bucket;
use crate::{HubMail, Limits, Moment, Post};

/// How often reattachments go on while `reattach_rate` holds them back.
const REATTACH_PERIOD: Duration = Duration::from_millis(10);

pub(super) struct Links {
    /// The index of the worker.
    worker: usize,
    links: Slab<Link>,
    by_id: HashMap<LinkId, LinkSlot>,
    /// Only the live links. One that has ended may share its name with its successor.
    live_by_name: HashMap<Arc<str>, LinkSlot>,
    /// In order. It has every link that is not idle.
    busy: Vec<LinkSlot>,
    /// The link whose commands last used up a turn. The next turn starts behind it.
    last_to_fill_a_turn: LinkSlot,
    reattach_allowance: Bucket,
}

impl Links {
    pub(super) fn new(worker: usize) -> Self {
        Self {
            worker,
            links: Slab::new(),
            by_id: HashMap::new(),
            live_by_name: HashMap::new(),
            busy: Vec::new(),
            last_to_fill_a_turn: LinkSlot::default(),
            reattach_allowance: Bucket::default(),
        }
    }

    pub(super) fn with_id(&self, id: LinkId) -> Option<LinkSlot> {
        self.by_id.get(&id).copied()
    }

    pub(super) fn live_named(&self, name: &str) -> Option<LinkSlot> {
        self.live_by_name.get(name).copied()
    }

    /// Every link. This is for upgrades and checks, not for a turn.
    pub(super) fn iter(&self) -> impl Iterator<Item = (LinkSlot, &Link)> {
        self.links.iter().map(|(index, link)| (LinkSlot(index), link))
    }

    pub(super) fn insert(&mut self, link: Link) -> LinkSlot {
        assert!(link.is_live());
        let slot = LinkSlot(self.links.vacant_key());
        let same_id = self.by_id.insert(link.id(), slot);
        assert!(same_id.is_none(), "the hub gives each link an id of its own");
        let same_name = self.live_by_name.insert(link.name().clone(), slot);
        assert!(same_name.is_none(), "the hub ends a link before another takes its name");
        self.links.insert(link);
        self.make_busy(slot);
        slot
    }

    /// No transfer to the link commits from here on, and the hub gets those that have. The link
    /// stays until its commands have run and its handles have ended.
    pub(super) fn end(&mut self, now: Moment, id: LinkId, reason: Reason, actions: &mut Actions) {
        // After an upgrade the hub repeats the ends that the old workers may not have heard of.
        if let Some(slot) = self.with_id(id).filter(|&slot| self[slot].is_live()) {
            self.make_busy(slot);
            let link = &mut self.links[slot.0];
            self.live_by_name.remove(link.name());
            link.end(reason);
            link.post_frames(now, self.worker, actions);
        }
        actions.post(Post::Hub(HubMail::LastFrames(id, self.worker)));
    }

    pub(super) fn remove(&mut self, slot: LinkSlot) {
        let link = self.links.remove(slot.0);
        assert!(!link.is_live() && link.handle_count() == 0, "routes still lead to the link");
        self.by_id.remove(&link.id());
        self.busy.retain(|&other| other != slot);
    }

    /// The first busy link behind `previous`, or the first of all for `None`. Links may be changed
    /// and removed between calls.
    pub(super) fn next_busy(&self, previous: Option<LinkSlot>) -> Option<LinkSlot> {
        let position = self.busy.partition_point(|&slot| Some(slot) <= previous);
        self.busy.get(position).copied()
    }

    /// The next link whose commands should run. Links take turns, so that a flood on one does not
    /// hold up another. `previous` is the link that this gave last in this turn.
    pub(super) fn next_to_run(&self, previous: Option<LinkSlot>) -> Option<LinkSlot> {
        let last = self.last_to_fill_a_turn;
        match previous {
            Some(previous) if previous <= last => {
                self.next_busy(Some(previous)).filter(|&slot| slot <= last)
            }
            Some(_) | None => self
                .next_busy(previous.or(Some(last)))
                .or_else(|| self.next_busy(None).filter(|&slot| slot <= last)),
        }
    }

    /// Puts a link at the end of the order of [`Self::next_to_run`].
    pub(super) fn note_filled_turn(&mut self, slot: LinkSlot) {
        self.last_to_fill_a_turn = slot;
    }

    /// False if `reattach_rate` allows no further reattachment now.
    pub(super) fn take_reattach_allowance(&mut self, now: Moment, limits: &Limits) -> bool {
        self.reattach_allowance.take(now, limits.worker_reattach_rate(), 1.0)
    }

    /// Whether any backend's commands are still arriving or waiting to run.
    pub(super) fn is_tick_unfinished(&self) -> bool {
        self.busy_links().any(Link::is_tick_unfinished)
    }

    /// Whether every command has run, and every link that has ended is gone.
    pub(super) fn is_settled(&self) -> bool {
        self.busy_links().all(|link| !link.has_commands_to_run())
    }

    /// Posts every link's frames to the hub without gathering more.
    pub(super) fn post_all_frames(&mut self, now: Moment, actions: &mut Actions) {
        for slot in &self.busy {
            self.links[slot.0].post_frames(now, self.worker, actions);
        }
    }

    /// Ends a turn: posts the credit and the frames that are due.
    pub(super) fn post_due(&mut self, now: Moment, limits: &Limits, actions: &mut Actions) {
        self.busy.retain(|slot| {
            let link = &mut self.links[slot.0];
            link.post_credit(self.worker, limits, actions);
            if link.post_deadline().is_some_and(|deadline| now >= deadline) {
                link.post_frames(now, self.worker, actions);
            }
            link.is_busy = !link.is_idle();
            link.is_busy
        });
    }

    /// When a link next has something to do.
    pub(super) fn deadline(&self, now: Moment, limits: &Limits) -> Option<Moment> {
        let deadlines = self.busy_links().flat_map(|link| {
            [
                (link.has_commands_to_run() || !link.down_route_scan.is_done()).then_some(now),
                link.can_list_members(limits).then_some(now),
                link.post_deadline(),
                link.next_reattachment(limits).map(|_| now + REATTACH_PERIOD),
            ]
        });
        deadlines.flatten().min()
    }

    /// Has the next turn visit every link, as it must when the limits have changed.
    pub(super) fn make_all_busy(&mut self) {
        self.busy.clear();
        for (index, link) in &mut self.links {
            link.is_busy = true;
            self.busy.push(LinkSlot(index));
        }
    }

    pub(super) fn check_invariants(&self) {
        assert_eq!(self.by_id.len(), self.links.len());
        assert!(self.busy.is_sorted_by(|a, b| a < b));
        assert!(self.busy_links().all(|link| link.is_busy));
        let mut live_count = 0;
        let mut busy_count = 0;
        for (slot, link) in self.iter() {
            assert_eq!(self.with_id(link.id()), Some(slot));
            assert_eq!(self.live_named(link.name()) == Some(slot), link.is_live());
            assert!(link.is_busy || link.is_idle(), "no turn would visit a link that has work");
            live_count += usize::from(link.is_live());
            busy_count += usize::from(link.is_busy);
        }
        assert_eq!(self.live_by_name.len(), live_count);
        assert_eq!(self.busy.len(), busy_count);
    }

    fn busy_links(&self) -> impl Iterator<Item = &Link> {
        self.busy.iter().map(|&slot| &self[slot])
    }

    #[inline]
    fn make_busy(&mut self, slot: LinkSlot) {
        let link = &mut self.links[slot.0];
        if !link.is_busy {
            link.is_busy = true;
            let position = self.busy.partition_point(|&other| other < slot);
            self.busy.insert(position, slot);
        }
    }
}

impl Index<LinkSlot> for Links {
    type Output = Link;

    #[inline]
    fn index(&self, slot: LinkSlot) -> &Link {
        &self.links[slot.0]
    }
}

impl IndexMut<LinkSlot> for Links {
    #[inline]
    fn index_mut(&mut self, slot: LinkSlot) -> &mut Link {
        self.make_busy(slot);
        &mut self.links[slot.0]
    }
}

#[cfg(test)]
mod tests {
    use fangate_wire::link::ToBackend;

    use super::*;
    use crate::Capabilities;

    fn idle_links(count: LinkId) -> Links {
        let mut links = Links::new(0);
        for id in 0..count {
            links.insert(Link::new(id, id.to_string().into(), Capabilities::NONE, 0));
        }
        links.post_due(Moment::START, &Limits::for_tests(1), &mut Actions::default());
        links
    }

    fn running_order(links: &Links) -> Vec<usize> {
        let first = links.next_to_run(None);
        let slots = std::iter::successors(first, |&slot| links.next_to_run(Some(slot)));
        slots.map(|slot| slot.0).collect()
    }

    #[test]
    fn a_turn_visits_only_the_links_that_have_work() {
        let mut links = idle_links(1000);
        assert_eq!(running_order(&links), [0; 0]);
        links[LinkSlot(700)].send(ToBackend::Heartbeat);
        assert_eq!(running_order(&links), [700]);
        links.post_due(Moment::START, &Limits::for_tests(1), &mut Actions::default());
        assert_eq!(running_order(&links), [0; 0]);
        links.check_invariants();
    }

    #[test]
    fn a_link_that_filled_a_turn_goes_last() {
        let mut links = idle_links(4);
        links.make_all_busy();
        for (filler, order) in [(1, [2, 3, 0, 1]), (3, [0, 1, 2, 3]), (0, [1, 2, 3, 0])] {
            links.note_filled_turn(LinkSlot(filler));
            assert_eq!(running_order(&links), order);
        }
    }
}
