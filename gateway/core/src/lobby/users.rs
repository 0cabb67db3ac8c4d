//! Who is logged in, and where the routes of those who just left led.

use std::collections::HashMap;
use std::sync::Arc;

use crate::mail::Serial;
use crate::{ConnectionId, Limits, Moment, RoutePlan};

/// The routes of at most this many users are remembered for each of `max_clients`.
const REMEMBERED_PER_CLIENT: usize = 4;

/// Where a login's connection is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Location {
    /// It is this visitor, and the cluster is being asked about it.
    Claiming(ConnectionId),
    /// It is this visitor, and its socket is being released.
    Releasing(ConnectionId),
    /// The worker with this index has it.
    Worker(usize),
}

/// A user's one login.
#[derive(Debug)]
pub(super) struct Presence {
    pub(super) serial: Serial,
    pub(super) location: Location,
    /// The visitor of a newer login, which waits for this one to leave.
    pub(super) successor: Option<ConnectionId>,
    /// Whether a newer login, here or elsewhere, ends it as soon as it has a worker.
    pub(super) is_replaced: bool,
}

#[derive(Debug, Default)]
pub(super) struct Users {
    online: HashMap<Arc<str>, Presence>,
    remembered: HashMap<Arc<str>, Vec<RoutePlan>>,
}

impl Users {
    pub(super) fn online(&self) -> impl Iterator<Item = (&Arc<str>, &Presence)> {
        self.online.iter()
    }

    pub(super) fn online_count(&self) -> usize {
        self.online.len()
    }

    /// `None` unless the user is logged in.
    pub(super) fn presence(&self, user: &str) -> Option<&Presence> {
        self.online.get(user)
    }

    /// The user must be logged in.
    pub(super) fn presence_mut(&mut self, user: &str) -> &mut Presence {
        self.online.get_mut(user).expect("the user is logged in")
    }

    pub(super) fn reserve(&mut self, logins: usize) {
        self.online.reserve(logins);
    }

    pub(super) fn log_in(&mut self, user: Arc<str>, serial: Serial, location: Location) {
        let presence = Presence { serial, location, successor: None, is_replaced: false };
        let earlier = self.online.insert(user, presence);
        assert!(earlier.is_none(), "a user's earlier login must leave before the next is let in");
    }

    /// Gives the visitor that waited for this, if any.
    pub(super) fn log_out(&mut self, user: &str) -> Option<ConnectionId> {
        self.online.remove(user)?.successor
    }

    pub(super) fn remembered(&self) -> impl Iterator<Item = (&Arc<str>, &Vec<RoutePlan>)> {
        self.remembered.iter()
    }

    pub(super) fn remember(&mut self, user: Arc<str>, routes: Vec<RoutePlan>, limits: &Limits) {
        if self.remembered.len() < REMEMBERED_PER_CLIENT * limits.max_clients {
            self.remembered.insert(user, routes);
        }
    }

    /// A character may linger where its user was last attached, so that beats the token's address.
    pub(super) fn recall(
        &mut self,
        now: Moment,
        user: &str,
        routes: &mut [RoutePlan],
        limits: &Limits,
    ) {
        let remembered = self.remembered.remove(user).unwrap_or_default();
        for earlier in remembered.into_iter().filter(|route| route.is_fresh(now, limits)) {
            if let Some(route) = routes.iter_mut().find(|route| route.name == earlier.name) {
                *route = earlier;
            }
        }
    }

    pub(super) fn forget_stale(&mut self, now: Moment, limits: &Limits) {
        self.remembered.retain(|_, routes| routes.iter().any(|route| route.is_fresh(now, limits)));
    }

    pub(super) fn check_invariants(&self) {
        for (user, presence) in &self.online {
            assert!(!self.remembered.contains_key(user), "{user} has not recalled its routes");
            if presence.successor.is_some() {
                assert!(presence.is_replaced, "a login of {user} waits for one that stays");
            }
        }
    }
}
