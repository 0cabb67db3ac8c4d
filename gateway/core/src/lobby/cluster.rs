//! Carries out the ledger's actions.

use std::sync::Arc;

use fangate_wire::Reason;

use super::Lobby;
use super::users::Location;
use super::visitor::Phase;
use crate::ledger::{Ledger, LedgerAction};
use crate::{ClusterMail, Counter, Moment, Post, Rank, RoutePlan, WorkerMail};

impl Lobby {
    /// Does the ledger's pending work, and says when it next has any. `None` without a cluster.
    pub(super) fn advance_ledger(&mut self, now: Moment) -> Option<Moment> {
        loop {
            let deadline = self.ledger.as_mut()?.advance(now, &self.limits);
            if !self.apply_ledger_actions(now) {
                return Some(deadline);
            }
        }
    }

    /// False if there were none.
    pub(super) fn apply_ledger_actions(&mut self, now: Moment) -> bool {
        let mut has_followed = false;
        while let Some(action) = self.ledger.as_mut().and_then(Ledger::poll_action) {
            has_followed = true;
            match action {
                LedgerAction::Post(mail) => self.actions.post(Post::Cluster(mail)),
                LedgerAction::Admit(user, rank, routes) => self.end_claim(&user, rank, routes),
                LedgerAction::Replace(user) => self.replace(now, &user),
                LedgerAction::Commit(transfer) => {
                    self.actions.post(Post::Worker(transfer.worker, WorkerMail::Commit(transfer)));
                }
            }
        }
        has_followed
    }

    /// Posts an event about the user's present login.
    pub(super) fn tell_cluster(
        &mut self,
        user: &Arc<str>,
        event: impl FnOnce(Arc<str>, Rank) -> ClusterMail,
    ) {
        if let Some(rank) = self.ledger.as_ref().and_then(|ledger| ledger.rank_of(user)) {
            self.actions.post(Post::Cluster(event(user.clone(), rank)));
        }
    }

    /// A claim whose visitor has gone must not go on to end the user's next login.
    pub(super) fn give_up_claim(&mut self, now: Moment, user: Arc<str>) {
        let ledger = self.ledger.as_ref().expect("only a gateway in a cluster has claims");
        let routes = ledger.routes_of(&user);
        self.log_out(now, user, routes);
        self.apply_ledger_actions(now);
    }

    fn end_claim(&mut self, user: &str, rank: Rank, routes: Vec<RoutePlan>) {
        let location = self.users.login_of(user).map(|login| login.location);
        let Some(Location::Claiming(id)) = location else { return };
        let Phase::Claiming(identity) = &self.visitors[id as usize].phase else {
            unreachable!("a visitor claims until it is released or refused");
        };
        let mut identity = identity.clone();
        identity.login_time_ms = rank.login_time_ms;
        identity.routes = routes;
        self.users.login_of_mut(user).location = Location::Releasing(id);
        self.release_client(id, identity);
    }

    /// The user has a newer login on another gateway.
    fn replace(&mut self, now: Moment, user: &Arc<str>) {
        self.counters[Counter::ReplacedElsewhere] += 1;
        match self.users.login_of(user).map(|login| login.location) {
            Some(Location::Claiming(id)) => self.refuse(now, id, &Reason::REPLACED.into()),
            Some(Location::Releasing(_) | Location::Worker(_)) => self.evict(user),
            None => {}
        }
    }
}
