//! The queries that bring an entry's record in step: a read, perhaps an eviction, then a write.

use std::sync::Arc;

use super::entry::Step;
use super::{Ledger, LedgerAction, NatsState};
use crate::{ClusterMail, Limits, Moment, Outcome, Query};

impl Ledger {
    /// Has the user's record written ahead of others, since a login or a transfer waits for it.
    pub(super) fn write_urgently(&mut self, now: Moment, user: &Arc<str>, limits: &Limits) {
        let entry = self.entries.get_mut(user).expect("the caller has found the entry");
        entry.is_dirty = true;
        if self.nats == NatsState::Down {
            self.proceed_unrecorded(user);
            return;
        }
        if entry.deadline.is_none() {
            let deadline = now + limits.nats_timeout.unwrap_or_default();
            entry.deadline = Some(deadline);
            self.deadlines.push_back((deadline, user.clone()));
        }
        match entry.step {
            Step::Idle { .. } | Step::Queued => {
                entry.step = Step::Queued;
                self.queue.push_urgent(user.clone());
            }
            // The outcome leads to the next query.
            Step::InFlight { .. } => {}
        }
    }

    /// Has the user's record written when there is room, since nobody waits for it.
    pub(super) fn write_in_background(&mut self, user: &Arc<str>) {
        let entry = self.entries.get_mut(user).expect("the caller has found the entry");
        match entry.step {
            Step::Idle { .. } if self.nats.is_up() => {
                entry.step = Step::Queued;
                self.queue.push_background(user.clone());
            }
            Step::Idle { .. } => entry.step = Step::DUE,
            Step::Queued | Step::InFlight { .. } => {}
        }
    }

    /// NATS has come or gone. No query that is under way will be answered, and any record may have
    /// changed.
    pub(super) fn start_over(&mut self, nats: NatsState) {
        self.nats = nats;
        self.queue.clear();
        let users: Vec<_> = self.entries.keys().cloned().collect();
        for user in users {
            let entry = self.entries.get_mut(&user).expect("this loop removes no entry");
            entry.step = Step::DUE;
            entry.revision = None;
            if nats == NatsState::Down {
                self.proceed_unrecorded(&user);
            } else if entry.deadline.is_some() {
                entry.step = Step::Queued;
                self.queue.push_urgent(user);
            } else {
                self.write_in_background(&user);
            }
        }
    }

    /// Starts as many of the waiting queries as there is room for.
    pub(super) fn start_queries(&mut self, now: Moment) {
        if !self.nats.is_up() {
            return;
        }
        while let Some(user) = self.queue.pop_startable() {
            if self.entries.get(&user).is_some_and(|entry| entry.step == Step::Queued) {
                self.start_query(now, &user);
            }
        }
    }

    fn start_query(&mut self, now: Moment, user: &Arc<str>) {
        let entry = self.entries.get_mut(user).expect("the caller has found the entry");
        if entry.is_replaced {
            return;
        }
        let query = match (entry.revision, entry.rival.take()) {
            (None, _) => Query::Read,
            (Some(_), Some(rival)) => Query::Evict(rival, entry.rank),
            (Some(revision), None) => {
                entry.is_dirty = false;
                Query::Write(entry.record(now), revision)
            }
        };
        let query_id = self.queue.start(user.clone(), &query);
        entry.step = Step::InFlight { query_id };
        self.actions.push_back(LedgerAction::Post(ClusterMail::Query(
            query_id,
            user.clone(),
            query,
        )));
    }

    pub(super) fn handle_outcome(
        &mut self,
        now: Moment,
        query_id: u64,
        outcome: Outcome,
        limits: &Limits,
    ) {
        let Some(user) = self.queue.finish(query_id) else { return };
        let NatsState::Up { refresh } = self.nats else {
            unreachable!("queries are under way only while NATS is up");
        };
        // The entry may have been removed, or begun again for a new login.
        let Some(entry) = self.entries.get_mut(&user) else { return };
        if entry.step != (Step::InFlight { query_id }) || entry.is_replaced {
            return;
        }
        match outcome {
            Outcome::Read(revision, found, writer) => {
                entry.revision = Some(revision);
                entry.rival = None;
                if found.is_none_or(|found| entry.prevails(now, &found, writer, limits)) {
                    self.start_query(now, &user);
                } else {
                    self.give_way(now, &user);
                }
            }
            Outcome::Evicted(routes) => {
                if let Some(routes) = routes {
                    entry.inherit(now, &routes, limits);
                }
                entry.step = Step::Queued;
                self.queue.push_first(user);
            }
            Outcome::Conflict => {
                entry.revision = None;
                entry.is_dirty = true;
                self.start_query(now, &user);
            }
            Outcome::Written(revision) if entry.is_dirty => {
                entry.revision = Some(revision);
                self.start_query(now, &user);
            }
            Outcome::Written(_) if !entry.is_online => self.remove(now, &user),
            Outcome::Written(revision) => {
                entry.revision = Some(revision);
                entry.step = Step::Idle { until: now + refresh };
                self.proceed(&user);
            }
            Outcome::Failed => {
                entry.revision = None;
                entry.step = Step::Idle { until: now };
                self.proceed_unrecorded(&user);
            }
        }
    }
}
