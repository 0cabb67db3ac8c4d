//! Carries out what the ledger decides.

use std::sync::Arc;
use std::time::Duration;

use fangate_wire::Reason;

use super::Lobby;
use super::visitor::Phase;
use crate::ledger::Verdict;
use crate::{ClusterMail, Counter, Moment, Post, Rank, RoutePlan, WorkerMail};

/// How long a gateway that has drained goes on recording its logouts.
const LAST_WRITE_TIME: Duration = Duration::from_secs(5);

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
                Verdict::Admit(user, rank, routes) => self.end_claim(&user, rank, routes),
                Verdict::Replace(user) => self.replace(now, &user),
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

    fn end_claim(&mut self, user: &str, rank: Rank, routes: Vec<RoutePlan>) {
        if let Some(id) = self.users.online.get_mut(user).and_then(|it| it.claimant.take())
            && let Phase::Claiming(identity) = &self.visitors[id as usize].phase
        {
            let mut identity = identity.clone();
            (identity.login_time_ms, identity.routes) = (rank.login_time_ms, routes);
            self.release_client(id, identity);
        }
    }

    /// A claim whose visitor has gone must not go on to end the user's next login.
    pub(super) fn give_up_claim(&mut self, now: Moment, user: Arc<str>) {
        let routes = self.ledger.as_ref().map(|ledger| ledger.routes_of(&user));
        self.user_left(now, user, routes.unwrap_or_default());
        self.follow_verdicts(now);
    }

    fn replace(&mut self, now: Moment, user: &Arc<str>) {
        self.counters[Counter::ReplacedElsewhere] += 1;
        match self.users.online.get(user).and_then(|presence| presence.claimant) {
            Some(id) => self.refuse(now, id, &Reason::REPLACED.into()),
            None => self.evict(user),
        }
    }

    /// Whether a gateway that has no clients left may stop.
    pub(super) fn has_written_enough(&mut self, now: Moment) -> bool {
        let deadline = *self.last_write_deadline.get_or_insert(now + LAST_WRITE_TIME);
        now >= deadline || self.ledger.as_ref().is_none_or(|ledger| ledger.backlog() == 0)
    }
}
