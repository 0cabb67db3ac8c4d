//! Whether a lane repeats frames before it knows of their loss, and in which pattern.
//!
//! No standard covers this. The constants come from the simulator's paths, and each says what it
//! trades.

use std::time::Duration;

use super::backoff::{Backoff, Schedule};
use super::recovery::Fate;
use crate::Moment;

/// The loss is an average over about this many datagrams.
const LOSS_MEMORY: u16 = 256;
/// A new average starts as if this many datagrams had arrived, so that one early loss weighs little.
const FIRST_SAMPLES: u16 = 32;
/// Repeats start above this loss. Below it, few enough messages wait for a repair.
const START_LOSS: f32 = 0.005;
/// Repeats stop below this loss. The gap to [`START_LOSS`] bridges the time between two bursts.
const STOP_LOSS: f32 = 0.0015;
/// From this loss on, one repeat would itself be lost too often.
const HEAVY_LOSS: f32 = 0.045;
/// Repeats stop when datagrams queue for longer than this, since they would lengthen the queue.
const MAX_QUEUEING_DELAY: Duration = Duration::from_millis(25);
/// The runs of losses for each datagram that are not blamed on the repeats. The allowance is this
/// share plus 1.5 times the loss from before the repeats started.
const EXCUSED_RUNS: f32 = 0.05;
/// Repeats are taken to cause loss, as behind a policer, once this many runs are not excused. This
/// is a cumulative sum test, which random loss of 2% trips about once in 10,000 losses.
const MAX_EXCESS_RUNS: f32 = 5.0;
/// How long repeats stay off after they have done harm.
const SUSPENSION: Schedule = Schedule {
    first: Duration::from_secs(2),
    factor: 4,
    longest: Duration::from_secs(60),
    reset_after: Duration::from_secs(30),
};

/// How a range is repeated after its first datagram.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub(super) struct Repeats {
    /// How many of the next datagrams carry it too.
    pub(super) prompt: u8,
    /// Whether the range is sent once more after a pause, which outlasts a burst of loss.
    pub(super) late: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum State {
    Off,
    On { loss_before: f32, excess_runs: f32 },
}

#[derive(Debug)]
pub(super) struct Redundancy {
    state: State,
    /// The share of recent datagrams that were lost, whether or not a repeat made up for them.
    loss: f32,
    samples: u16,
    /// Datagrams sent before this do not count, since the lane's own repeats caused their loss.
    measured_from: Moment,
    /// How many datagrams in a row have been lost, up to the newest whose fate is known.
    run_length: u8,
    /// Two bits for each of the last eight runs of losses: for a second loss in it, and a third.
    long_runs: u16,
    suspension: Backoff,
}

impl Default for Redundancy {
    fn default() -> Self {
        Self {
            state: State::Off,
            loss: 0.0,
            samples: FIRST_SAMPLES,
            measured_from: Moment::START,
            run_length: 0,
            long_runs: 0,
            suspension: Backoff::default(),
        }
    }
}

impl Redundancy {
    pub(super) fn loss(&self) -> f32 {
        self.loss
    }

    #[inline]
    pub(super) fn repeats(&self) -> Repeats {
        if self.state == State::Off {
            return Repeats::default();
        }
        // Two losses in a row happen by chance. Twice that, or three in a row, is a path with bursts.
        let has_bursts = self.long_runs.count_ones() >= 2;
        let prompt = if self.loss >= HEAVY_LOSS && !has_bursts { 2 } else { 1 };
        Repeats { prompt, late: has_bursts }
    }

    /// Counts a datagram that has arrived or is lost. Call this in the order of their sending.
    #[inline]
    pub(super) fn note_fate(&mut self, sent: Moment, fate: Fate) {
        if sent < self.measured_from {
            return;
        }
        let is_lost = fate == Fate::Lost;
        self.samples = LOSS_MEMORY.min(self.samples + 1);
        self.loss += (f32::from(is_lost) - self.loss) / f32::from(self.samples);
        // Arithmetic on subnormal numbers is slow, and a clean path would end up with one.
        if self.loss < f32::EPSILON {
            self.loss = 0.0;
        }
        self.run_length = if is_lost { self.run_length.saturating_add(1) } else { 0 };
        match self.run_length {
            1 => self.long_runs <<= 2,
            2 => self.long_runs |= 0b01,
            3 => self.long_runs |= 0b10,
            _ => {}
        }
        if let State::On { loss_before, excess_runs } = &mut self.state {
            let excused = EXCUSED_RUNS + 1.5 * *loss_before;
            *excess_runs = (*excess_runs + f32::from(self.run_length == 1) - excused).max(0.0);
        }
    }

    /// Starts or stops the repeats. Call it after each acknowledgement. Returns true if the repeats
    /// have done harm and are now suspended, for a time that `jitter` lengthens by a share from 0
    /// to 1.
    #[inline]
    pub(super) fn update(
        &mut self,
        now: Moment,
        queueing_delay: Duration,
        jitter: impl FnOnce() -> f32,
    ) -> bool {
        let has_queue = queueing_delay > MAX_QUEUEING_DELAY;
        let State::On { excess_runs, .. } = self.state else {
            if self.loss > START_LOSS && !has_queue && self.suspension.is_over(now) {
                self.state = State::On { loss_before: self.loss, excess_runs: 0.0 };
            }
            return false;
        };
        let causes_loss = excess_runs > MAX_EXCESS_RUNS;
        if causes_loss {
            let suspension = std::mem::take(&mut self.suspension);
            *self = Self { measured_from: now, suspension, ..Self::default() };
        }
        let does_harm = causes_loss || has_queue;
        if does_harm {
            self.suspension.start(now, &SUSPENSION, jitter());
        }
        if does_harm || self.loss < STOP_LOSS {
            self.state = State::Off;
        }
        does_harm
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The repeats after 2,000 datagrams at 60 a second, and how often they were suspended. `is_lost`
    /// is told the datagram's number, and whether repeats are on.
    fn run(is_lost: impl Fn(u32, bool) -> bool) -> (Repeats, u32) {
        let mut redundancy = Redundancy::default();
        let mut suspensions = 0;
        for number in 0..2000 {
            let now = Moment::START + Duration::from_secs(1) / 60 * number;
            let is_repeating = redundancy.repeats().prompt > 0;
            let fate = if is_lost(number, is_repeating) { Fate::Lost } else { Fate::Arrived };
            redundancy.note_fate(now, fate);
            suspensions += u32::from(redundancy.update(now, Duration::ZERO, || 0.0));
        }
        (redundancy.repeats(), suspensions)
    }

    #[test]
    fn rare_loss_gets_no_repeats() {
        assert_eq!(run(|number, _| number % 1000 == 999), (Repeats::default(), 0));
    }

    #[test]
    fn scattered_loss_gets_one_prompt_repeat() {
        assert_eq!(run(|number, _| number % 50 == 0), (Repeats { prompt: 1, late: false }, 0));
    }

    #[test]
    fn bursts_get_a_late_repeat_too() {
        assert_eq!(run(|number, _| number % 150 < 3), (Repeats { prompt: 1, late: true }, 0));
    }

    #[test]
    fn repeats_that_cause_loss_stop_for_good() {
        let policer = |number, is_repeating| number == 9 || (is_repeating && number % 5 == 0);
        assert_eq!(run(policer), (Repeats::default(), 1));
    }

    #[test]
    fn heavy_loss_that_repeats_do_not_cause_keeps_them() {
        assert_eq!(run(|number, _| number % 6 == 5).0, Repeats { prompt: 2, late: false });
    }
}
