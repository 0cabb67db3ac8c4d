//! Keeps the cluster's record of each user in step with the logins on this gateway.
//!
//! A user's line is brought in step by reading the record, having the gateway of an older login end
//! it, and writing the record if it has not changed meanwhile. Of two gateways that try at once,
//! one's write fails, and it reads the other's record. A login that has not been let in yet always
//! takes a rank above what it reads. One that is in gives way to a higher rank.
//!
//! Nobody waits for NATS longer than `nats_timeout`. What could not be checked is checked later.

mod entry;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use self::entry::{Line, Step};
use crate::mail::{AcceptedTransfer, RouteChange};
use crate::snapshot::records;
use crate::time::Ticker;
use crate::{ClusterMail, ClusterNews, Limits, Moment, Outcome, Query, Rank, RoutePlan};

/// Queries under way for logins and transfers, and for what nobody waits on.
const MAX_URGENT: usize = 256;
const MAX_BACKGROUND: usize = 32;
const SWEEP_PERIOD: Duration = Duration::from_secs(1);

/// What the lobby must do.
#[derive(Debug)]
pub(crate) enum Verdict {
    Post(ClusterMail),
    /// A claim has ended, with the login's final rank and routes.
    Admit(Arc<str>, Rank, Vec<RoutePlan>),
    /// The user has a newer login elsewhere. End this one, then call [`Ledger::leave`].
    Replace(Arc<str>),
    /// A transfer may be committed.
    Commit(AcceptedTransfer),
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
enum Store {
    /// NATS has not been tried yet, so it is worth a wait.
    #[default]
    Unknown,
    /// With the time after which a record is written again.
    Up(Duration),
    Down,
}

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    /// Users who are here, and those who have left but whose record does not say so yet.
    lines: BTreeMap<Arc<str>, Line>,
    store: Store,
    urgent: VecDeque<Arc<str>>,
    background: VecDeque<Arc<str>>,
    asked: HashMap<u64, Arc<str>>,
    /// Evictions take no place among those, or a gateway that has fallen silent would fill them all.
    evicting: HashMap<u64, Arc<str>>,
    last_ticket: u64,
    /// When each wait ends at the latest, in order.
    deadlines: VecDeque<(Moment, Arc<str>)>,
    sweep: Ticker,
    pub(crate) verdicts: VecDeque<Verdict>,
    /// Logins and transfers that went ahead before they were recorded.
    pub(crate) unrecorded: u64,
}

impl Ledger {
    /// Begins a login. [`Verdict::Admit`] or [`Verdict::Replace`] follows.
    pub(crate) fn claim(
        &mut self,
        now: Moment,
        user: &Arc<str>,
        rank: Rank,
        routes: Vec<RoutePlan>,
        limits: &Limits,
    ) {
        let earlier = self.lines.remove(user);
        self.lines.insert(user.clone(), Line::claiming(now, rank, routes, earlier, limits));
        self.hurry(now, user, limits);
    }

    /// Takes on a client that an earlier process let in.
    pub(crate) fn adopt(&mut self, user: Arc<str>, rank: Rank, routes: Vec<RoutePlan>) {
        self.lines.insert(user, Line::new(rank, routes));
    }

    /// What a successor has to write for the users that it does not adopt.
    pub(crate) fn departures(&self, stays: impl Fn(&str) -> bool) -> Vec<records::Departure> {
        let lines = self.lines.iter();
        let lines =
            lines.filter(|(user, line)| !stays(user) && !line.is_replaced && !line.is_claim());
        let departures = lines.map(|(user, line)| records::Departure {
            user: user.to_string(),
            login_time_ms: line.rank.login_time_ms,
            address: line.rank.address,
            routes: line.routes.iter().map(Into::into).collect(),
        });
        departures.collect()
    }

    pub(crate) fn adopt_departure(&mut self, departure: records::Departure) {
        let records::Departure { user, login_time_ms, address, routes } = departure;
        let mut line = Line::new(Rank { login_time_ms, address }, Vec::new());
        line.end(routes.into_iter().map(Into::into).collect());
        self.lines.insert(user.into(), line);
    }

    pub(crate) fn rank_of(&self, user: &str) -> Option<Rank> {
        self.lines.get(user).map(|line| line.rank)
    }

    pub(crate) fn routes_of(&self, user: &str) -> Vec<RoutePlan> {
        self.lines.get(user).map(|line| line.routes.clone()).unwrap_or_default()
    }

    /// Records where a route is about to lead. If the gateway then dies, the next login looks for
    /// the character where it is, and does not start a second one where it was.
    pub(crate) fn reroute(&mut self, now: Moment, change: RouteChange, limits: &Limits) {
        // A login that is being replaced must not move after its routes have been read.
        if let Some(line) = self.lines.get_mut(&change.user).filter(|line| !line.is_replaced) {
            let route = line.routes.iter_mut().find(|route| route.name == change.route);
            route.into_iter().for_each(|route| route.address = change.address.clone());
            line.offers.extend(change.transfer);
            self.hurry(now, &change.user, limits);
        }
    }

    /// The user's client has gone, or has given up its claim, and its routes led here.
    pub(crate) fn leave(
        &mut self,
        now: Moment,
        user: &Arc<str>,
        routes: Vec<RoutePlan>,
        limits: &Limits,
    ) {
        let is_crowded = self.lines.len() > 5 * limits.max_clients;
        let Some(line) = self.lines.get_mut(user) else { return };
        let has_news = line.end(routes);
        if !has_news || line.is_replaced || is_crowded {
            self.close(now, user);
        } else {
            self.queue(user);
        }
    }

    pub(crate) fn handle_news(&mut self, now: Moment, news: ClusterNews, limits: &Limits) {
        match news {
            ClusterNews::Up(refresh) => self.start_over(Store::Up(refresh)),
            ClusterNews::Down => self.start_over(Store::Down),
            ClusterNews::Outcome(ticket, outcome) => {
                // The line may have been closed, or begun again for a new login.
                if let Some(user) =
                    self.asked.remove(&ticket).or_else(|| self.evicting.remove(&ticket))
                    && self.lines.get(&user).is_some_and(|line| line.step == Step::Asking(ticket))
                {
                    self.take_outcome(now, &user, outcome, limits);
                }
            }
            ClusterNews::Evict(user, rank, reply) => self.take_eviction(now, &user, rank, reply),
        }
    }

    fn take_eviction(&mut self, now: Moment, user: &Arc<str>, rank: Rank, reply: Box<str>) {
        let Some(line) = self.lines.get_mut(user).filter(|line| line.rank < rank) else {
            return self.answer(Some(reply));
        };
        if line.is_claim() && line.is_dirty {
            // It has written nothing, so an earlier login is meant. The next write decides.
            line.outrank(rank);
            return self.answer(Some(reply));
        }
        // A claim knows no more of the routes than the record does.
        let unhelped = if line.is_claim() { Some(reply) } else { line.reply.replace(reply) };
        self.answer(unhelped);
        self.give_way(now, user);
    }

    /// Ends the waits that are over, starts queries, and says when to call again at the latest.
    pub(crate) fn advance(&mut self, now: Moment, limits: &Limits) -> Moment {
        while let Some((_, user)) = self.deadlines.pop_front_if(|(deadline, _)| now >= *deadline) {
            if self.lines.get(&user).is_some_and(|line| line.deadline.is_some_and(|it| now >= it)) {
                self.release(&user, false);
            }
        }
        if self.sweep.fires(now, SWEEP_PERIOD) {
            self.lines.retain(|user, line| {
                let is_due = matches!(line.step, Step::Resting(due) if now >= due);
                if is_due && matches!(self.store, Store::Up(_)) {
                    line.step = Step::Queued;
                    self.background.push_back(user.clone());
                }
                !is_due || line.is_worth_keeping(now, limits)
            });
        }
        while let Some(user) = self.next_in_line() {
            if self.lines.get(&user).is_some_and(|line| line.step == Step::Queued) {
                self.ask(now, &user);
            }
        }
        self.deadlines.front().map_or(self.sweep.next, |(due, _)| self.sweep.next.min(*due))
    }

    /// Lengthens every wait for NATS by a time in which the lobby did not run.
    pub(crate) fn postpone(&mut self, absence: Duration) {
        for (deadline, user) in &mut self.deadlines {
            let line = self.lines.get_mut(user).filter(|line| line.deadline == Some(*deadline));
            *deadline += absence;
            if let Some(line) = line {
                line.deadline = Some(*deadline);
            }
        }
    }

    /// Lines that wait for a query or for its outcome.
    pub(crate) fn backlog(&self) -> usize {
        self.urgent.len() + self.background.len() + self.asked.len() + self.evicting.len()
    }

    fn next_in_line(&mut self) -> Option<Arc<str>> {
        let asked = if matches!(self.store, Store::Up(_)) { self.asked.len() } else { usize::MAX };
        let urgent = self.urgent.pop_front_if(|_| asked < MAX_URGENT);
        urgent.or_else(|| self.background.pop_front_if(|_| asked < MAX_BACKGROUND))
    }

    /// Somebody waits for this line to be written.
    fn hurry(&mut self, now: Moment, user: &Arc<str>, limits: &Limits) {
        let line = self.lines.get_mut(user).expect("the caller has just changed it");
        line.is_dirty = true;
        if self.store == Store::Down {
            return self.release(user, false);
        }
        if line.deadline.is_none() {
            let deadline = now + limits.nats_timeout.unwrap_or_default();
            line.deadline = Some(deadline);
            self.deadlines.push_back((deadline, user.clone()));
        }
        if !matches!(line.step, Step::Asking(_)) {
            line.step = Step::Queued;
            self.urgent.push_back(user.clone());
        }
    }

    fn queue(&mut self, user: &Arc<str>) {
        let Some(line) = self.lines.get_mut(user) else { return };
        if let Step::Resting(due) = &mut line.step {
            *due = Moment::START;
            if matches!(self.store, Store::Up(_)) {
                line.step = Step::Queued;
                self.background.push_back(user.clone());
            }
        }
    }

    fn start_over(&mut self, store: Store) {
        self.store = store;
        (self.urgent, self.background, self.asked, self.evicting) = Default::default();
        for user in self.lines.keys().cloned().collect::<Vec<_>>() {
            let line = self.lines.get_mut(&user).expect("no line goes in this loop");
            (line.step, line.revision) = (Step::Resting(Moment::START), None);
            if store == Store::Down {
                self.release(&user, false);
            } else if line.deadline.is_some() {
                line.step = Step::Queued;
                self.urgent.push_back(user);
            } else {
                self.queue(&user);
            }
        }
    }

    fn ask(&mut self, now: Moment, user: &Arc<str>) {
        let Some(line) = self.lines.get_mut(user).filter(|line| !line.is_replaced) else { return };
        let query = match (line.revision, line.rival.take()) {
            (None, _) => Query::Read,
            (Some(_), Some(rival)) => Query::Evict(rival, line.rank),
            (Some(revision), None) => {
                line.is_dirty = false;
                Query::Write(line.record(now), revision)
            }
        };
        self.last_ticket += 1;
        line.step = Step::Asking(self.last_ticket);
        let open =
            if matches!(query, Query::Evict(..)) { &mut self.evicting } else { &mut self.asked };
        open.insert(self.last_ticket, user.clone());
        let query = ClusterMail::Query(self.last_ticket, user.clone(), query);
        self.verdicts.push_back(Verdict::Post(query));
    }

    fn take_outcome(&mut self, now: Moment, user: &Arc<str>, outcome: Outcome, limits: &Limits) {
        let line = self.lines.get_mut(user).filter(|line| !line.is_replaced);
        let (Some(line), Store::Up(refresh)) = (line, self.store) else { return };
        match outcome {
            Outcome::Read(revision, found, writer) => {
                (line.revision, line.rival) = (Some(revision), None);
                if found.is_some_and(|found| !line.prevails(now, &found, writer, limits)) {
                    return self.give_way(now, user);
                }
            }
            Outcome::Evicted(routes) => {
                routes.into_iter().for_each(|routes| line.inherit(now, &routes, limits));
                line.step = Step::Queued;
                return self.urgent.push_front(user.clone());
            }
            Outcome::Conflict => (line.revision, line.is_dirty) = (None, true),
            Outcome::Written(revision) if line.is_dirty => line.revision = Some(revision),
            Outcome::Written(_) if !line.is_online => return self.close(now, user),
            Outcome::Written(revision) => {
                (line.revision, line.step) = (Some(revision), Step::Resting(now + refresh));
                return self.release(user, true);
            }
            Outcome::Failed => {
                (line.revision, line.step) = (None, Step::Resting(now));
                return self.release(user, false);
            }
        }
        self.ask(now, user);
    }

    /// Lets a claim or a transfer that waits on this line go ahead.
    fn release(&mut self, user: &Arc<str>, is_recorded: bool) {
        let Some(line) = self.lines.get_mut(user) else { return };
        let before = self.verdicts.len();
        let (was_claiming, offers) = line.stop_waiting();
        if was_claiming {
            self.verdicts.push_back(Verdict::Admit(user.clone(), line.rank, line.routes.clone()));
        }
        self.verdicts.extend(offers.into_iter().map(Verdict::Commit));
        self.unrecorded += if is_recorded { 0 } else { (self.verdicts.len() - before) as u64 };
    }

    fn give_way(&mut self, now: Moment, user: &Arc<str>) {
        let Some(line) = self.lines.get_mut(user) else { return };
        if !line.is_online {
            self.close(now, user);
        } else if !std::mem::replace(&mut line.is_replaced, true) {
            line.stop_waiting();
            self.verdicts.push_back(Verdict::Replace(user.clone()));
        }
    }

    /// Forgets a line, and gives its routes to the gateway that asked for them.
    fn close(&mut self, now: Moment, user: &str) {
        if let Some(mut line) = self.lines.remove(user)
            && let Some(reply) = line.reply.take()
        {
            let answer = ClusterMail::Evicted(reply, Some(line.record(now).routes));
            self.verdicts.push_back(Verdict::Post(answer));
        }
    }

    fn answer(&mut self, reply: Option<Box<str>>) {
        self.verdicts.extend(reply.map(|reply| Verdict::Post(ClusterMail::Evicted(reply, None))));
    }
}
