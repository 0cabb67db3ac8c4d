//! One user's entry in the ledger: what its record should say, and how far the writing has come.

use std::sync::Arc;
use std::time::Duration;

use fangate_wire::link::split_address;

use crate::mail::AcceptedTransfer;
use crate::{LastRoute, Limits, Moment, Rank, RoutePlan, UserRecord};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Step {
    /// The first sweep after `until` has the record written again.
    Idle { until: Moment },
    /// The entry waits for room to start its next query.
    Queued,
    /// The entry waits for the outcome of this query.
    InFlight { query_id: u64 },
}

impl Step {
    /// The record is written as soon as NATS is up.
    pub(super) const DUE: Self = Self::Idle { until: Moment::START };
}

/// A login that has not been let in yet.
#[derive(Debug)]
struct Claim {
    /// The login's routes as they were before the cluster's record was read.
    routes: Vec<RoutePlan>,
    /// The user's last login here, if its logout is not written yet. No older record is believed.
    earlier: Option<Box<Entry>>,
}

/// What has been waiting for an entry's record to be written.
pub(super) struct Waiters {
    pub(super) has_claim: bool,
    pub(super) transfers: Vec<AcceptedTransfer>,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) rank: Rank,
    pub(super) routes: Vec<RoutePlan>,
    pub(super) is_online: bool,
    /// Whether the entry has changed since its last write began.
    pub(super) is_dirty: bool,
    /// Whether a newer login has replaced this one, so that the entry only waits for its client to
    /// be closed.
    pub(super) is_replaced: bool,
    pub(super) step: Step,
    /// The record's revision as last seen. `None` if the record must be read first.
    pub(super) revision: Option<u64>,
    /// The gateway that has an older login, which must be evicted before the write.
    pub(super) rival: Option<Arc<str>>,
    /// Where the gateway with a newer login waits for the routes.
    pub(super) reply: Option<Box<str>>,
    /// Transfers that wait for the next write.
    pub(super) transfers: Vec<AcceptedTransfer>,
    /// When those transfers, or the claim, go ahead without waiting any longer for NATS.
    pub(super) deadline: Option<Moment>,
    claim: Option<Box<Claim>>,
}

impl Entry {
    pub(super) fn new(rank: Rank, routes: Vec<RoutePlan>) -> Self {
        Self {
            rank,
            routes,
            is_online: true,
            is_dirty: true,
            is_replaced: false,
            step: Step::DUE,
            revision: None,
            rival: None,
            reply: None,
            transfers: Vec::new(),
            deadline: None,
            claim: None,
        }
    }

    pub(super) fn claiming(
        now: Moment,
        rank: Rank,
        routes: Vec<RoutePlan>,
        earlier: Option<Self>,
        limits: &Limits,
    ) -> Self {
        let earlier_record = earlier.as_ref().map(|earlier| earlier.record(now));
        let mut entry = Self::new(rank, routes.clone());
        entry.claim = Some(Box::new(Claim { routes, earlier: earlier.map(Box::new) }));
        if let Some(record) = earlier_record {
            entry.inherit(now, &record.routes, limits);
            entry.outrank(record.rank);
        }
        entry
    }

    /// Raises this login's rank above `other`. Hosts' clocks differ, so a later login may have an
    /// earlier time, and it must still win.
    pub(super) fn outrank(&mut self, other: Rank) {
        if other.login_time_ms >= self.rank.login_time_ms {
            self.rank.login_time_ms = other.login_time_ms.saturating_add(1);
        }
    }

    /// Updates the entry from the record that was read. Returns false if the record is of a newer
    /// login than this one.
    pub(super) fn prevails(
        &mut self,
        now: Moment,
        found: &UserRecord,
        writer: Option<Arc<str>>,
        limits: &Limits,
    ) -> bool {
        let is_own = writer.is_none() && found.rank == self.rank;
        if let Some(claim) = &self.claim
            && !is_own
        {
            if claim.earlier.as_ref().is_none_or(|earlier| earlier.rank < found.rank) {
                self.inherit(now, &found.routes, limits);
            }
            self.outrank(found.rank);
        } else if found.rank > self.rank {
            return false;
        }
        self.rival = writer.filter(|_| found.is_online);
        true
    }

    /// Points a claim's routes where the previous login's routes led. A client that has already
    /// been let in keeps its own routes.
    pub(super) fn inherit(&mut self, now: Moment, earlier: &[LastRoute], limits: &Limits) {
        let Some(claim) = &self.claim else { return };
        self.routes.clone_from(&claim.routes);
        for LastRoute { name, address, age, origin } in earlier {
            let Some(route) = self.routes.iter_mut().find(|route| route.name == *name) else {
                continue;
            };
            if !route.continues(name, origin) {
                // What this gateway has recalled by itself is older than the record.
                if route.fallback_backend().is_some() {
                    route.fall_back();
                }
            } else if *age < limits.route_memory && split_address(address).is_some() {
                route.address = address.clone();
                // `now` less `age`, or the start if that is later.
                route.last_up = Some(Moment::START + now.since(Moment::START + *age));
            }
        }
    }

    /// Marks the user as gone, and returns whether a record must still be written. If the login was
    /// still a claim, it never used its routes and what it read may be out of date, so the entry
    /// goes back to the previous login's.
    pub(super) fn end(&mut self, routes: Vec<RoutePlan>) -> bool {
        self.routes = routes;
        self.is_online = false;
        self.is_dirty = true;
        let claim = self.claim.take();
        self.stop_waiting();
        let Some(claim) = claim else { return true };
        let Some(earlier) = claim.earlier else { return false };
        *self = Self { step: Step::DUE, revision: None, ..*earlier };
        true
    }

    pub(super) fn is_claim(&self) -> bool {
        self.claim.is_some()
    }

    pub(super) fn stop_waiting(&mut self) -> Waiters {
        self.deadline = None;
        let claim = self.claim.take();
        Waiters { has_claim: claim.is_some(), transfers: std::mem::take(&mut self.transfers) }
    }

    pub(super) fn record(&self, now: Moment) -> UserRecord {
        let routes = self.routes.iter().filter_map(|route| {
            let age = if self.is_online { Duration::ZERO } else { now.since(route.last_up?) };
            Some(LastRoute {
                name: route.name.clone(),
                address: route.address.clone(),
                age,
                origin: route.origin.clone(),
            })
        });
        UserRecord { rank: self.rank, is_online: self.is_online, routes: routes.collect() }
    }

    pub(super) fn is_worth_keeping(&self, now: Moment, limits: &Limits) -> bool {
        self.is_online || self.routes.iter().any(|route| route.is_fresh(now, limits))
    }

    pub(super) fn check_invariants(&self) {
        if self.is_claim() || !self.transfers.is_empty() {
            assert!(self.deadline.is_some(), "a wait has no deadline: {self:?}");
            assert!(self.is_online, "a user who has left still waits: {self:?}");
            assert!(!self.is_replaced, "a replaced login still waits: {self:?}");
        }
        if self.is_replaced {
            assert!(self.is_online, "a replaced login is kept after it has left: {self:?}");
        } else {
            assert!(self.reply.is_none(), "a gateway waits for a login that stays: {self:?}");
        }
    }
}
