//! Who is logged in, and where the routes of those who just left led.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use indexmap::IndexMap;

use crate::ids::Serial;
use crate::{ConnectionId, Limits, Moment, RoutePlan};

/// The routes of at most this many users are remembered for each of `max_clients`.
const REMEMBERED_PER_CLIENT: usize = 4;

/// Where a login's connection is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Location {
    /// The connection is this visitor, which waits for the cluster to record the login.
    Claiming(ConnectionId),
    /// The connection is this visitor, whose socket is being released to a worker.
    Releasing(ConnectionId),
    /// The worker with this index has the connection.
    Worker(usize),
}

/// A user's one login.
#[derive(Debug)]
pub(super) struct UserLogin {
    pub(super) serial: Serial,
    pub(super) location: Location,
    /// The visitor of a newer login, which waits for this one to leave.
    pub(super) successor: Option<ConnectionId>,
    /// Whether a newer login, on this gateway or another, ends this one as soon as it has a worker.
    pub(super) is_replaced: bool,
    /// Whether the login is being ended to make room for another user within `max_clients`.
    pub(super) is_displaced: bool,
    /// Since when the session has been away, if it is.
    away_since: Option<Moment>,
}

#[derive(Debug, Default)]
pub(super) struct Users {
    /// A plain hash table would keep room for up to twice as many whole entries.
    online: IndexMap<Arc<str>, UserLogin>,
    /// The online users whose sessions are away, the longest away first.
    away: BTreeSet<(Moment, Arc<str>)>,
    remembered: HashMap<Arc<str>, Vec<RoutePlan>>,
}

impl Users {
    pub(super) fn online(&self) -> impl Iterator<Item = (&Arc<str>, &UserLogin)> {
        self.online.iter()
    }

    pub(super) fn online_count(&self) -> usize {
        self.online.len()
    }

    /// `None` unless the user is logged in.
    pub(super) fn login_of(&self, user: &str) -> Option<&UserLogin> {
        self.online.get(user)
    }

    /// The user must be logged in.
    pub(super) fn login_of_mut(&mut self, user: &str) -> &mut UserLogin {
        self.online.get_mut(user).expect("the user is logged in")
    }

    pub(super) fn reserve(&mut self, logins: usize) {
        self.online.reserve(logins);
    }

    pub(super) fn log_in(&mut self, user: Arc<str>, serial: Serial, location: Location) {
        let login = UserLogin {
            serial,
            location,
            successor: None,
            is_replaced: false,
            is_displaced: false,
            away_since: None,
        };
        let earlier = self.online.insert(user, login);
        assert!(earlier.is_none(), "a user's earlier login must leave before the next is let in");
    }

    /// Removes the user's login, and returns the visitor of a newer login that waited for this, if
    /// any.
    pub(super) fn log_out(&mut self, user: &Arc<str>) -> Option<ConnectionId> {
        self.set_away(user, None);
        self.online.swap_remove(user)?.successor
    }

    pub(super) fn away_count(&self) -> usize {
        self.away.len()
    }

    /// Notes since when the user's session is away, or that it is not.
    pub(super) fn set_away(&mut self, user: &Arc<str>, since: Option<Moment>) {
        let Some(login) = self.online.get_mut(user) else { return };
        if let Some(earlier) = std::mem::replace(&mut login.away_since, since) {
            self.away.remove(&(earlier, user.clone()));
        }
        if let Some(since) = since {
            self.away.insert((since, user.clone()));
        }
    }

    /// The user who has been away longest, among those whose logins are not already being ended.
    pub(super) fn longest_away(&self) -> Option<Arc<str>> {
        let mut users = self.away.iter().map(|(_, user)| user);
        users
            .find(|&user| !self.online[user].is_replaced && !self.online[user].is_displaced)
            .cloned()
    }

    pub(super) fn remembered(&self) -> impl Iterator<Item = (&Arc<str>, &Vec<RoutePlan>)> {
        self.remembered.iter()
    }

    pub(super) fn remember(&mut self, user: Arc<str>, routes: Vec<RoutePlan>, limits: &Limits) {
        let has_room = self.remembered.len() < REMEMBERED_PER_CLIENT * limits.max_clients;
        if has_room && routes.iter().any(RoutePlan::can_override_token) {
            self.remembered.insert(user, routes);
        }
    }

    /// Leads each of a new login's routes where the earlier one that it [continues](RoutePlan::continues) led.
    pub(super) fn recall(
        &mut self,
        now: Moment,
        user: &str,
        routes: &mut [RoutePlan],
        limits: &Limits,
    ) {
        let remembered = self.remembered.remove(user).unwrap_or_default();
        for earlier in remembered.into_iter().filter(|route| route.is_fresh(now, limits)) {
            if let Some(route) =
                routes.iter_mut().find(|route| route.continues(&earlier.name, &earlier.origin))
            {
                route.address = earlier.address;
                route.last_up = earlier.last_up;
            }
        }
    }

    pub(super) fn forget_stale(&mut self, now: Moment, limits: &Limits) {
        self.remembered.retain(|_, routes| routes.iter().any(|route| route.is_fresh(now, limits)));
    }

    pub(super) fn check_invariants(&self) {
        for (user, login) in &self.online {
            assert!(!self.remembered.contains_key(user), "{user} has not recalled its routes");
            if let Some(since) = login.away_since {
                assert!(self.away.contains(&(since, user.clone())), "{user} is not listed as away");
            }
            if login.successor.is_some() {
                assert!(login.is_replaced, "a login of {user} waits for one that stays");
            }
        }
    }
}
