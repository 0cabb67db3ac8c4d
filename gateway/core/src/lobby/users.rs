//! Who is logged in, and where the routes of those who just left led.

use std::collections::HashMap;
use std::sync::Arc;

use crate::mail::Serial;
use crate::{ConnectionId, Limits, Moment, RoutePlan};

#[derive(Debug)]
pub(super) struct Presence {
    pub(super) serial: Serial,
    /// `None` while the socket is still on its way out of the lobby.
    pub(super) worker: Option<usize>,
    /// A newer login that waits for this one to leave.
    pub(super) successor: Option<ConnectionId>,
    /// Its visitor, while the cluster is asked about it.
    pub(super) claimant: Option<ConnectionId>,
    /// Whether a newer login, here or elsewhere, ends it as soon as it has a worker.
    pub(super) is_replaced: bool,
}

impl Presence {
    pub(super) fn new(serial: Serial, worker: Option<usize>) -> Self {
        Self { serial, worker, successor: None, claimant: None, is_replaced: false }
    }
}

#[derive(Debug, Default)]
pub(super) struct Users {
    pub(super) online: HashMap<Arc<str>, Presence>,
    pub(super) remembered: HashMap<Arc<str>, Vec<RoutePlan>>,
}

impl Users {
    pub(super) fn remember(&mut self, user: Arc<str>, routes: Vec<RoutePlan>, limits: &Limits) {
        if self.remembered.len() < 4 * limits.max_clients {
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
}
