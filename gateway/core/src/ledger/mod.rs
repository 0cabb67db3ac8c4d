//! The ledger keeps the cluster's record of each user in step with the logins on this gateway.
//!
//! To bring a user's record in step, it reads the record, has the gateway of an older login end that
//! login, and writes the record if it has not changed meanwhile. Of two gateways that try at once,
//! one's write fails, and it reads the other's record. A login that has not been let in yet always
//! takes a rank above what it reads. One that is in gives way to a higher rank.
//!
//! Nobody waits for NATS longer than `nats_timeout`. What could not be checked is checked later.
//!
//! The ledger knows users, and nothing of connections. Its owner reports each login with
//! [`Ledger::claim`], [`Ledger::reroute`] and [`Ledger::leave`], passes on the news from NATS, and
//! calls [`Ledger::advance`]. After any of these it carries out what [`Ledger::poll_action`] gives.

mod entry;
mod invariants;
mod queries;
mod queue;
mod snapshot;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use self::entry::{Entry, Step};
use self::queue::QueryQueue;
use crate::mail::{AcceptedTransfer, RouteChange};
use crate::time::Ticker;
use crate::{ClusterMail, ClusterNews, LastRoute, Limits, Moment, Rank, RoutePlan};

const SWEEP_PERIOD: Duration = Duration::from_secs(1);
/// How long a gateway that has drained goes on recording its logouts.
const LAST_WRITE_TIME: Duration = Duration::from_secs(5);
/// With more entries than this for each of `max_clients`, a logout is not recorded.
const ENTRIES_PER_CLIENT: usize = 5;

/// What the ledger's owner must do.
#[derive(Debug)]
pub(crate) enum LedgerAction {
    /// Pass this to the thread that talks to NATS.
    Post(ClusterMail),
    /// A claim has ended, with the login's final rank and routes.
    Admit(Arc<str>, Rank, Vec<RoutePlan>),
    /// The user has a newer login elsewhere. End this one, then call [`Ledger::leave`].
    Replace(Arc<str>),
    /// A transfer may be committed.
    Commit(AcceptedTransfer),
}

/// Whether records can be read and written.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
enum NatsState {
    /// NATS has not been tried yet, so it is worth a wait.
    #[default]
    Unknown,
    /// A record is written again after `refresh`, so that it does not expire.
    Up {
        refresh: Duration,
    },
    Down,
}

impl NatsState {
    fn is_up(self) -> bool {
        matches!(self, Self::Up { .. })
    }
}

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    /// Users who are here, and those who have left but whose record does not say so yet.
    entries: BTreeMap<Arc<str>, Entry>,
    nats: NatsState,
    queue: QueryQueue,
    /// When each wait ends at the latest, in order. Waits that ended early are skipped when due.
    deadlines: VecDeque<(Moment, Arc<str>)>,
    /// When a gateway that has drained stops, even if some records are still unwritten.
    last_write_deadline: Option<Moment>,
    sweep: Ticker,
    actions: VecDeque<LedgerAction>,
    unrecorded: u64,
}

impl Ledger {
    /// Begins a login. [`LedgerAction::Admit`] or [`LedgerAction::Replace`] follows.
    pub(crate) fn claim(
        &mut self,
        now: Moment,
        user: &Arc<str>,
        rank: Rank,
        routes: Vec<RoutePlan>,
        limits: &Limits,
    ) {
        assert!(!self.is_online(user), "a user's earlier login must leave before the next claims");
        let earlier = self.entries.remove(user);
        self.entries.insert(user.clone(), Entry::claiming(now, rank, routes, earlier, limits));
        self.write_urgently(now, user, limits);
    }

    /// Records where a route is about to lead. If the gateway then dies, the next login looks for
    /// the character where it is, and does not start a second one where it was.
    pub(crate) fn reroute(&mut self, now: Moment, change: RouteChange, limits: &Limits) {
        let Some(entry) = self.entries.get_mut(&change.user) else { return };
        // A login that is being replaced must not move after its routes have been read.
        if entry.is_replaced {
            return;
        }
        if let Some(route) = entry.routes.iter_mut().find(|route| route.name == change.plan.name) {
            *route = change.plan;
        }
        entry.transfers.extend(change.transfer);
        self.write_urgently(now, &change.user, limits);
    }

    /// The user's client has gone, or has given up its claim, and its routes led here.
    pub(crate) fn leave(
        &mut self,
        now: Moment,
        user: &Arc<str>,
        routes: Vec<RoutePlan>,
        limits: &Limits,
    ) {
        let is_crowded = self.entries.len() > ENTRIES_PER_CLIENT * limits.max_clients;
        let Some(entry) = self.entries.get_mut(user) else { return };
        let needs_write = entry.end(routes);
        if needs_write && !entry.is_replaced && !is_crowded {
            self.write_in_background(user);
        } else {
            self.remove(now, user);
        }
    }

    pub(crate) fn handle_news(&mut self, now: Moment, news: ClusterNews, limits: &Limits) {
        match news {
            ClusterNews::Up(refresh) => self.start_over(NatsState::Up { refresh }),
            ClusterNews::Down => self.start_over(NatsState::Down),
            ClusterNews::Outcome(query_id, outcome) => {
                self.handle_outcome(now, query_id, outcome, limits);
            }
            ClusterNews::Evict(user, rank, reply) => self.handle_eviction(now, &user, rank, reply),
        }
    }

    /// Lengthens every wait for NATS by a time in which the ledger did not run.
    pub(crate) fn postpone(&mut self, absence: Duration) {
        for (deadline, user) in &mut self.deadlines {
            if let Some(entry) = self.entries.get_mut(user)
                && entry.deadline == Some(*deadline)
            {
                entry.deadline = Some(*deadline + absence);
            }
            *deadline += absence;
        }
        if let Some(deadline) = &mut self.last_write_deadline {
            *deadline += absence;
        }
    }

    /// Ends the waits that are over, starts queries, and says when to call again at the latest.
    pub(crate) fn advance(&mut self, now: Moment, limits: &Limits) -> Moment {
        while let Some((_, user)) = self.deadlines.pop_front_if(|(deadline, _)| now >= *deadline) {
            let deadline = self.entries.get(&user).and_then(|entry| entry.deadline);
            if deadline.is_some_and(|deadline| now >= deadline) {
                self.proceed_unrecorded(&user);
            }
        }
        if self.sweep.fires(now, SWEEP_PERIOD) {
            self.sweep_idle_entries(now, limits);
        }
        self.start_queries(now);
        match self.deadlines.front() {
            Some(&(deadline, _)) => deadline.min(self.sweep.next),
            None => self.sweep.next,
        }
    }

    pub(crate) fn poll_action(&mut self) -> Option<LedgerAction> {
        self.actions.pop_front()
    }

    /// Whether a gateway that has drained may stop. The first call starts the time for its last writes.
    pub(crate) fn may_stop(&mut self, now: Moment) -> bool {
        let deadline = *self.last_write_deadline.get_or_insert(now + LAST_WRITE_TIME);
        now >= deadline || self.backlog() == 0
    }

    pub(crate) fn is_online(&self, user: &str) -> bool {
        self.entries.get(user).is_some_and(|entry| entry.is_online)
    }

    /// Whether the user's login waits to be admitted.
    pub(crate) fn is_claiming(&self, user: &str) -> bool {
        self.entries.get(user).is_some_and(Entry::is_claim)
    }

    pub(crate) fn rank_of(&self, user: &str) -> Option<Rank> {
        self.entries.get(user).map(|entry| entry.rank)
    }

    pub(crate) fn routes_of(&self, user: &str) -> Vec<RoutePlan> {
        self.entries.get(user).map(|entry| entry.routes.clone()).unwrap_or_default()
    }

    /// How many queries wait to start or are under way.
    pub(crate) fn backlog(&self) -> usize {
        self.queue.len()
    }

    /// How many logins and transfers went ahead before they were recorded.
    pub(crate) fn unrecorded(&self) -> u64 {
        self.unrecorded
    }

    /// Queues the records that are due to be written again, and forgets logouts that no longer matter.
    fn sweep_idle_entries(&mut self, now: Moment, limits: &Limits) {
        self.entries.retain(|user, entry| {
            let is_due = matches!(entry.step, Step::Idle { until } if now >= until);
            if is_due && self.nats.is_up() {
                entry.step = Step::Queued;
                self.queue.push_background(user.clone());
            }
            !is_due || entry.is_worth_keeping(now, limits)
        });
    }

    /// Another gateway has a login of this user with this rank, and waits for an answer at `reply`.
    fn handle_eviction(&mut self, now: Moment, user: &Arc<str>, rank: Rank, reply: Box<str>) {
        let Some(entry) = self.entries.get_mut(user).filter(|entry| entry.rank < rank) else {
            self.answer_eviction(reply, None);
            return;
        };
        if entry.is_claim() && entry.is_dirty {
            // This claim has written no record yet, so the other gateway means an earlier login.
            // The next write decides which login wins.
            entry.outrank(rank);
            self.answer_eviction(reply, None);
            return;
        }
        if entry.is_claim() {
            // A claim knows no more of the routes than the record does.
            self.answer_eviction(reply, None);
        } else if let Some(earlier_reply) = entry.reply.replace(reply) {
            self.answer_eviction(earlier_reply, None);
        }
        self.give_way(now, user);
    }

    fn answer_eviction(&mut self, reply: Box<str>, routes: Option<Vec<LastRoute>>) {
        self.actions.push_back(LedgerAction::Post(ClusterMail::Evicted(reply, routes)));
    }

    /// Lets the claim or the transfers that wait on this user's record go ahead, and returns how
    /// many did.
    fn proceed(&mut self, user: &Arc<str>) -> usize {
        let entry = self.entries.get_mut(user).expect("the caller has found the entry");
        let waiters = entry.stop_waiting();
        let count = usize::from(waiters.has_claim) + waiters.transfers.len();
        if waiters.has_claim {
            self.actions.push_back(LedgerAction::Admit(
                user.clone(),
                entry.rank,
                entry.routes.clone(),
            ));
        }
        self.actions.extend(waiters.transfers.into_iter().map(LedgerAction::Commit));
        count
    }

    fn proceed_unrecorded(&mut self, user: &Arc<str>) {
        self.unrecorded += self.proceed(user) as u64;
    }

    /// Ends the user's login here, since the user has a newer one on another gateway.
    fn give_way(&mut self, now: Moment, user: &Arc<str>) {
        let entry = self.entries.get_mut(user).expect("the caller has found the entry");
        if !entry.is_online {
            self.remove(now, user);
        } else if !entry.is_replaced {
            entry.is_replaced = true;
            entry.stop_waiting();
            self.actions.push_back(LedgerAction::Replace(user.clone()));
        }
    }

    /// Forgets an entry, and returns its routes to the gateway that asked for them.
    fn remove(&mut self, now: Moment, user: &str) {
        let mut entry = self.entries.remove(user).expect("the caller has found the entry");
        if let Some(reply) = entry.reply.take() {
            self.answer_eviction(reply, Some(entry.record(now).routes));
        }
    }
}
