//! One user's line in the ledger.

use std::sync::Arc;
use std::time::Duration;

use fangate_wire::link::split_address;

use crate::mail::AcceptedTransfer;
use crate::{LastRoute, Limits, Moment, Rank, RoutePlan, UserRecord};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Step {
    /// Until the record is due to be written again.
    Resting(Moment),
    Queued,
    /// With the number of the query.
    Asking(u64),
}

/// A login that has not been let in yet.
#[derive(Debug)]
struct Claim {
    /// Its routes before the cluster had a say.
    routes: Vec<RoutePlan>,
    /// The user's last login here, if its logout is not written yet. No older record is believed.
    earlier: Option<Box<Line>>,
}

#[derive(Debug)]
pub(super) struct Line {
    pub(super) rank: Rank,
    pub(super) routes: Vec<RoutePlan>,
    pub(super) is_online: bool,
    /// Whether it has changed since its last write began.
    pub(super) is_dirty: bool,
    /// Whether it only waits for its client to be closed.
    pub(super) is_replaced: bool,
    pub(super) step: Step,
    /// The record's, as last seen.
    pub(super) revision: Option<u64>,
    /// The gateway that has an older login.
    pub(super) rival: Option<Arc<str>>,
    /// Where the gateway with a newer login waits for the routes.
    pub(super) reply: Option<Box<str>>,
    /// Transfers that wait for the next write.
    pub(super) offers: Vec<AcceptedTransfer>,
    /// When they, or the claim, stop waiting.
    pub(super) deadline: Option<Moment>,
    claim: Option<Box<Claim>>,
}

impl Line {
    pub(super) fn new(rank: Rank, routes: Vec<RoutePlan>) -> Self {
        Self {
            rank,
            routes,
            is_online: true,
            is_dirty: true,
            is_replaced: false,
            step: Step::Resting(Moment::START),
            revision: None,
            rival: None,
            reply: None,
            offers: Vec::new(),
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
        let (mut line, record) =
            (Self::new(rank, routes.clone()), earlier.as_ref().map(|it| it.record(now)));
        line.claim = Some(Claim { routes, earlier: earlier.map(Box::new) }.into());
        if let Some(record) = record {
            line.inherit(now, &record.routes, limits);
            line.outrank(record.rank);
        }
        line
    }

    /// Hosts' clocks differ, and the login that comes later must win all the same.
    pub(super) fn outrank(&mut self, other: Rank) {
        if other.login_time_ms >= self.rank.login_time_ms {
            self.rank.login_time_ms = other.login_time_ms.saturating_add(1);
        }
    }

    /// Takes in the record that was read. False if that is of a newer login than this.
    pub(super) fn prevails(
        &mut self,
        now: Moment,
        found: &UserRecord,
        writer: Option<Arc<str>>,
        limits: &Limits,
    ) -> bool {
        let is_own = writer.is_none() && found.rank == self.rank;
        match &self.claim {
            _ if is_own => {}
            Some(claim) => {
                if claim.earlier.as_ref().is_none_or(|earlier| earlier.rank < found.rank) {
                    self.inherit(now, &found.routes, limits);
                }
                self.outrank(found.rank);
            }
            None if found.rank > self.rank => return false,
            None => {}
        }
        self.rival = writer.filter(|_| found.is_online);
        true
    }

    /// Has a claim prefer the routes of the login before it. A client that is in keeps its own.
    pub(super) fn inherit(&mut self, now: Moment, earlier: &[LastRoute], limits: &Limits) {
        let Some(claim) = &self.claim else { return };
        self.routes.clone_from(&claim.routes);
        for LastRoute { name, address, age } in earlier {
            if let Some(route) = self.routes.iter_mut().find(|route| route.name == *name)
                && *age < limits.route_memory
                && split_address(address).is_some()
            {
                let last_up = Moment::START + now.since(Moment::START + *age);
                (route.address, route.last_up) = (address.clone(), Some(last_up));
            }
        }
    }

    /// Marks the user as gone, and says whether that leaves anything to write. A claim that is given
    /// up has led nowhere, and what it has read may be out of date, so it is undone.
    pub(super) fn end(&mut self, routes: Vec<RoutePlan>) -> bool {
        (self.routes, self.is_online, self.is_dirty) = (routes, false, true);
        let claim = self.claim.take();
        self.stop_waiting();
        match claim.map(|claim| claim.earlier) {
            Some(Some(earlier)) => {
                *self = Self { step: Step::Resting(Moment::START), revision: None, ..*earlier }
            }
            Some(None) => return false,
            None => {}
        }
        true
    }

    pub(super) fn is_claim(&self) -> bool {
        self.claim.is_some()
    }

    /// Says whether it was a claim, and gives the transfers that waited.
    pub(super) fn stop_waiting(&mut self) -> (bool, Vec<AcceptedTransfer>) {
        self.deadline = None;
        (self.claim.take().is_some(), std::mem::take(&mut self.offers))
    }

    pub(super) fn record(&self, now: Moment) -> UserRecord {
        let routes = self.routes.iter().filter_map(|route| {
            let age = if self.is_online { Duration::ZERO } else { now.since(route.last_up?) };
            Some(LastRoute { name: route.name.clone(), address: route.address.clone(), age })
        });
        UserRecord { rank: self.rank, is_online: self.is_online, routes: routes.collect() }
    }

    pub(super) fn is_worth_keeping(&self, now: Moment, limits: &Limits) -> bool {
        self.is_online || self.routes.iter().any(|route| route.is_fresh(now, limits))
    }
}
