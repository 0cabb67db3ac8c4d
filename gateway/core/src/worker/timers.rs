//! When each session's streams next have something to send by themselves.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use super::ids::SessionId;
use crate::Moment;

/// Timers fire on multiples of this, so that one wake-up serves many.
const GRAIN: Duration = Duration::from_millis(2);

/// An entry counts only while its session names its moment. Every entry is due within a few round
/// trips, which bounds those that do not.
#[derive(Default)]
pub(super) struct Timers(BinaryHeap<Reverse<(Moment, SessionId)>>);

impl Timers {
    /// Has the session looked at by `due`. `current` is its earliest entry so far.
    #[inline]
    pub(super) fn set(
        &mut self,
        now: Moment,
        id: SessionId,
        due: Moment,
        current: &mut Option<Moment>,
    ) {
        let due = if due <= now { now } else { round_up(due) };
        if current.is_none_or(|current| due < current) {
            *current = Some(due);
            self.0.push(Reverse((due, id)));
        }
    }

    pub(super) fn pop_due(&mut self, now: Moment) -> Option<(Moment, SessionId)> {
        self.deadline().filter(|&due| due <= now)?;
        self.0.pop().map(|Reverse(entry)| entry)
    }

    pub(super) fn deadline(&self) -> Option<Moment> {
        self.0.peek().map(|Reverse((due, _))| *due)
    }

    /// Gives back what a crowd left behind.
    pub(super) fn shrink(&mut self) {
        self.0.shrink_to(4 * self.0.len().max(256));
    }
}

fn round_up(moment: Moment) -> Moment {
    let micros = moment.since(Moment::START).as_micros() as u64;
    Moment::START + Duration::from_micros(micros.next_multiple_of(GRAIN.as_micros() as u64))
}
