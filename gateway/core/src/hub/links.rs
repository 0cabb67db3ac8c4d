//! The hub's table of links, and which of them are due to be served.

use std::ops::{Index, IndexMut};

use hashbrown::HashMap;
use slab::Slab;

use super::link::HubLink;
use crate::ConnectionId;
use crate::ids::LinkId;

/// A link is found by its [`ConnectionId`], which the driver knows, or by its [`LinkId`], which the
/// workers know. A link is *up* from its welcome until it begins to close.
#[derive(Default)]
pub(super) struct HubLinks {
    all: Slab<HubLink>,
    up: HashMap<LinkId, ConnectionId>,
    /// The links that something has happened to since the last turn. Only a sweep visits the others.
    due: Vec<ConnectionId>,
}

impl HubLinks {
    /// The links of a snapshot, which are all up.
    pub(super) fn restored(links: Vec<(ConnectionId, HubLink)>) -> Self {
        let up = links.iter().map(|(id, link)| (link.id, *id)).collect();
        let all = links.into_iter().map(|(id, link)| (id as usize, link)).collect();
        let mut links = Self { all, up, due: Vec::new() };
        links.make_all_due();
        links
    }

    /// The id that the next [`insert`](Self::insert) uses.
    pub(super) fn vacant_id(&self) -> ConnectionId {
        self.all.vacant_key() as ConnectionId
    }

    pub(super) fn insert(&mut self, link: HubLink) {
        let id = self.all.insert(link) as ConnectionId;
        self.make_due(id);
    }

    pub(super) fn remove(&mut self, id: ConnectionId) {
        let link = self.all.remove(id as usize);
        assert!(!link.connection.is_open(), "a link's socket is closed only after the link");
        if link.is_due {
            self.due.retain(|&due| due != id);
        }
    }

    /// Forgets the links that are up, whose sockets have moved to another process.
    pub(super) fn remove_all_up(&mut self) {
        self.all.retain(|_, link| !link.connection.is_open());
        self.up.clear();
        self.make_all_due();
    }

    pub(super) fn mark_up(&mut self, id: ConnectionId) {
        let earlier = self.up.insert(self[id].id, id);
        assert!(earlier.is_none(), "two links that are up have the same id");
    }

    pub(super) fn mark_down(&mut self, id: ConnectionId) {
        let removed = self.up.remove(&self.all[id as usize].id);
        assert_eq!(removed, Some(id), "a link goes down once");
    }

    pub(super) fn find_up(&self, link: LinkId) -> Option<ConnectionId> {
        self.up.get(&link).copied()
    }

    pub(super) fn up_count(&self) -> usize {
        self.up.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (ConnectionId, &HubLink)> {
        self.all.iter().map(|(slot, link)| (slot as ConnectionId, link))
    }

    pub(super) fn iter_up(&self) -> impl Iterator<Item = (ConnectionId, &HubLink)> {
        self.iter().filter(|(_, link)| link.connection.is_open())
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut HubLink> {
        self.all.iter_mut().map(|(_, link)| link)
    }

    /// Has the link served in the next turn.
    pub(super) fn make_due(&mut self, id: ConnectionId) -> &mut HubLink {
        let link = &mut self.all[id as usize];
        if !link.is_due {
            link.is_due = true;
            self.due.push(id);
        }
        link
    }

    pub(super) fn make_all_due(&mut self) {
        self.due.clear();
        for (slot, link) in &mut self.all {
            link.is_due = true;
            self.due.push(slot as ConnectionId);
        }
    }

    /// The next link to serve. It counts as due until [`mark_served`](Self::mark_served), so that
    /// serving it does not list it again.
    pub(super) fn pop_due(&mut self) -> Option<ConnectionId> {
        self.due.pop()
    }

    pub(super) fn mark_served(&mut self, id: ConnectionId) -> &mut HubLink {
        let link = &mut self[id];
        link.is_due = false;
        link
    }

    pub(super) fn check_invariants(&self) {
        for (id, link) in self.iter() {
            link.check_invariants();
            let is_up = link.connection.is_open();
            assert_eq!(self.find_up(link.id), is_up.then_some(id), "{} is misfiled", link.name);
            let listings = self.due.iter().filter(|&&due| due == id).count();
            assert_eq!(listings, usize::from(link.is_due), "{} is misfiled as due", link.name);
        }
        assert!(self.due.iter().all(|&id| self.all.contains(id as usize)), "a due link is gone");
        let mut names: Vec<_> = self.iter_up().map(|(_, link)| &link.name).collect();
        assert_eq!(names.len(), self.up.len(), "a link that is up is gone");
        names.sort_unstable();
        assert!(names.is_sorted_by(|a, b| a < b), "two links have the same name: {names:?}");
    }
}

impl Index<ConnectionId> for HubLinks {
    type Output = HubLink;

    fn index(&self, id: ConnectionId) -> &HubLink {
        &self.all[id as usize]
    }
}

impl IndexMut<ConnectionId> for HubLinks {
    fn index_mut(&mut self, id: ConnectionId) -> &mut HubLink {
        &mut self.all[id as usize]
    }
}
