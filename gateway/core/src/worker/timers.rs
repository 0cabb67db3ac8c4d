//! When each session's streams next have something to send by themselves.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::ids::SessionId;
use crate::Moment;

/// Timers fire on multiples of this, so that one wake-up serves many.
const GRAIN: Duration = Duration::from_millis(2);

/// An entry counts only while its session names its moment. Every entry is due within a few round
/// trips, which bounds those that do not. A moment has one list for all of its sessions, so an entry
/// costs the same however many there are. No list is empty.
#[derive(Default)]
pub(super) struct Timers(BTreeMap<Moment, VecDeque<SessionId>>);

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
        let due = if due <= now { round_down(now) } else { round_up(due) };
        if current.is_none_or(|current| due < current) {
            *current = Some(due);
            self.0.entry(due).or_default().push_back(id);
        }
    }

    pub(super) fn pop_due(&mut self, now: Moment) -> Option<(Moment, SessionId)> {
        let mut first = self.0.first_entry().filter(|first| *first.key() <= now)?;
        let entry = (*first.key(), first.get_mut().pop_front().expect("no list is empty"));
        if first.get().is_empty() {
            first.remove();
        }
        Some(entry)
    }

    pub(super) fn deadline(&self) -> Option<Moment> {
        self.0.first_key_value().map(|(due, _)| *due)
    }
}

fn round_down(moment: Moment) -> Moment {
    let micros = moment.since(Moment::START).as_micros() as u64;
    Moment::START + Duration::from_micros(micros - micros % GRAIN.as_micros() as u64)
}

fn round_up(moment: Moment) -> Moment {
    let micros = moment.since(Moment::START).as_micros() as u64;
    Moment::START + Duration::from_micros(micros.next_multiple_of(GRAIN.as_micros() as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(micros: u64) -> Moment {
        Moment::START + Duration::from_micros(micros)
    }

    #[test]
    fn a_timer_fires_at_once_or_on_the_next_grain() {
        let mut timers = Timers::default();
        for (id, due) in [(0, 6500), (1, 5001), (2, 100), (3, 6000)] {
            timers.set(at(5000), SessionId(id), at(due), &mut None);
        }
        let fired = [5000, 5999, 6000, 7999, 8000].map(|now| {
            Vec::from_iter(std::iter::from_fn(|| timers.pop_due(at(now))).map(|(_, id)| id.0))
        });
        assert_eq!(fired, [&[2][..], &[], &[1, 3], &[], &[0]]);
        assert_eq!(timers.deadline(), None);
    }
}
