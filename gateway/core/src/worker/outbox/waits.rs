//! The sessions whose queues hold only messages that may wait, by when the first of those waits ends.

use std::collections::VecDeque;
use std::time::Duration;

use super::store::PieceNumber;
use crate::Moment;
use crate::worker::ids::SessionId;

/// When a piece or a queue must be sent. Whatever is sooner compares as less.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Due {
    Now,
    At(Moment),
    /// The queue is empty.
    #[default]
    Never,
}

impl Due {
    /// Deadlines are rounded down to milliseconds. A wait has at most 255 of those, which bounds the
    /// number of cohorts however many batches come.
    #[inline]
    pub(super) fn by(deadline: Option<Moment>) -> Self {
        let Some(deadline) = deadline else { return Self::Now };
        let millis = deadline.since(Moment::START).as_millis() as u64;
        Self::At(Moment::START + Duration::from_millis(millis))
    }
}

/// The sessions that were given one deadline. Some may have been flushed since.
pub(super) struct Cohort {
    pub(super) deadline: Moment,
    pub(super) sessions: Vec<SessionId>,
    /// None of the pieces with this deadline is older.
    oldest: PieceNumber,
}

#[derive(Default)]
pub(super) struct Waits {
    /// In the order of their deadlines.
    cohorts: VecDeque<Cohort>,
    /// The least of the cohorts' `oldest`.
    oldest: Option<PieceNumber>,
}

impl Waits {
    /// The session waits until `deadline`, for pieces from `first_piece` on. No earlier call may have
    /// named a later piece.
    #[inline]
    pub(super) fn add(&mut self, session: SessionId, deadline: Moment, first_piece: PieceNumber) {
        // Most messages have the same wait, so the latest cohort is nearly always the one.
        let later = self.cohorts.iter().rev().take_while(|it| it.deadline >= deadline).count();
        let index = self.cohorts.len() - later;
        if self.cohorts.get(index).is_none_or(|cohort| cohort.deadline != deadline) {
            let cohort = Cohort { deadline, sessions: Vec::new(), oldest: first_piece };
            self.cohorts.insert(index, cohort);
            self.oldest.get_or_insert(first_piece);
        }
        self.cohorts[index].sessions.push(session);
    }

    /// Takes out the first cohort, if its deadline is no later than `until`.
    pub(super) fn pop_due(&mut self, until: Moment) -> Option<Cohort> {
        let cohort = self.cohorts.pop_front_if(|cohort| cohort.deadline <= until)?;
        self.oldest = self.cohorts.iter().map(|cohort| cohort.oldest).min();
        Some(cohort)
    }

    pub(super) fn next_deadline(&self) -> Option<Moment> {
        self.cohorts.front().map(|cohort| cohort.deadline)
    }

    /// No waiting session has an older piece.
    #[inline]
    pub(super) fn oldest_needed(&self) -> Option<PieceNumber> {
        self.oldest
    }

    pub(super) fn contains(&self, session: SessionId, deadline: Moment) -> bool {
        self.cohorts.iter().any(|it| it.deadline == deadline && it.sessions.contains(&session))
    }
}
