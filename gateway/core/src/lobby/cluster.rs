//! Carries out what the ledger decides.

use std::sync::Arc;

use fangate_wire::Reason;

use super::Lobby;
use super::ledger::Verdict;
use super::visitor::Phase;
use crate::{ClusterMail, ConnectionId, Counter, Moment, Post, Rank, RoutePlan, WorkerMail};

impl Lobby {
    /// Does the ledger's pending work, and says when it next has any.
    pub(super) fn serve_ledger(&mut self, now: Moment) -> Option<Moment> {
        loop {
            let deadline = self.ledger.as_mut()?.advance(now, &self.limits);
            if !self.follow_verdicts(now) {
                return Some(deadline);
            }
        }
    }

    /// False if there were none.
    pub(super) fn follow_verdicts(&mut self, now: Moment) -> bool {
        let mut followed = false;
        while let Some(verdict) = self.ledger.as_mut().and_then(|it| it.verdicts.pop_front()) {
            followed = true;
            match verdict {
                Verdict::Post(mail) => self.actions.post(Post::Cluster(mail)),
                Verdict::Admit(user, rank, routes) => self.end_claim(now, user, rank, routes),
                Verdict::Replace(user) => self.replace(now, user),
                Verdict::Commit(offer) => {
                    self.actions.post(Post::Worker(offer.worker, WorkerMail::Commit(offer)))
                }
            }
        }
        followed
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

    /// The visitor whose claim it is, unless that has gone meanwhile.
    fn claimant(&self, user: &str) -> Option<ConnectionId> {
        let presence = self.users.online.get(user)?;
        presence.claimant.filter(|&id| {
            let visitor = self.visitors.get(id as usize);
            visitor.is_some_and(|it| it.serial == presence.serial && it.can_be_refused())
        })
    }

    fn end_claim(&mut self, now: Moment, user: Arc<str>, rank: Rank, routes: Vec<RoutePlan>) {
        let Some(id) = self.claimant(&user) else { return self.user_left(now, user, routes) };
        self.users.online.entry(user).and_modify(|presence| presence.claimant = None);
        if let Phase::Claiming(identity) = &self.visitors[id as usize].phase {
            let mut identity = identity.clone();
            (identity.login_time_ms, identity.routes) = (rank.login_time_ms, routes);
            self.release_client(id, identity);
        }
    }

    fn replace(&mut self, now: Moment, user: Arc<str>) {
        self.counters[Counter::ReplacedElsewhere] += 1;
        let Some(presence) = self.users.online.get_mut(&user) else { return };
        if presence.claimant.is_none() {
            return self.evict(&user);
        }
        if let Some(id) = self.claimant(&user) {
            self.refuse(now, id, &Reason::REPLACED.into());
        }
        let routes = self.ledger.as_ref().map(|ledger| ledger.routes_of(&user));
        self.user_left(now, user, routes.unwrap_or_default());
    }
}
