//! Slow start: a client is planned more bytes only as its path is seen to carry them.
//!
//! A gateway needs most of a second to see that a client is behind, and a second of the default
//! budget takes a path of 128 kbit/s four to carry. So a client's plan has a limit that starts low,
//! and rises slowly enough for the first report to stop it in time. As in RFC 7661, it rises only
//! while it is being used, so a client that has stood in an empty field has proved nothing by that.

use std::time::Duration;

use fangate_map_messages::TICKS_PER_SECOND;

use super::budget::{Budget, PLANNED_SHARE};

/// The limit of a new client, in bytes a second. It covers about 100 creatures that move.
const INITIAL_LIMIT: f32 = 20.0 * 1024.0 * PLANNED_SHARE;
/// A report may have a rate from a moment in which little was sent, so it cuts no lower than this.
const LOWEST_CUT: f32 = INITIAL_LIMIT / 2.0;
/// With a shorter time, a narrow path would be over a second behind before it is reported.
const DOUBLING_TIME: Duration = Duration::from_secs(3);
/// The limit rises to this many times what the client is being sent.
const HEADROOM: f32 = 1.5;
/// A report of lag is put down to a rise of the limit for this long afterwards.
const TRIAL_TICKS: u64 = 2 * TICKS_PER_SECOND as u64;

/// The factor by which a limit can rise from one pass to the next.
pub(super) fn growth_per_pass(scope_interval: Duration) -> f32 {
    scope_interval.div_duration_f32(DOUBLING_TIME).exp2()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// The limit has risen, and a report before this tick means that it rose too far.
    OnTrial {
        until: u64,
    },
    /// A report has lowered the limit, and no pass has applied that yet.
    Cut,
    Steady,
}

/// A limit on one client's plan.
pub(super) struct SlowStart {
    /// Bytes a second.
    limit: f32,
    phase: Phase,
}

impl Default for SlowStart {
    fn default() -> Self {
        Self { limit: INITIAL_LIMIT, phase: Phase::Steady }
    }
}

impl SlowStart {
    /// The part of `budget` that is open now. A map without a limit on bytes has no slow start.
    #[inline]
    pub fn narrow(&self, mut budget: Budget) -> Budget {
        if budget.ceiling.is_finite() {
            budget.planned = budget.ceiling.min(self.limit);
        }
        budget
    }

    /// Makes room for ghosts that have become busier, as when a fight breaks out among them. Fast
    /// clients would otherwise lose sight of some.
    #[inline]
    pub fn keep_up_with(&mut self, bytes_per_second: f32, budget: &Budget, tick: u64) {
        if self.phase != Phase::Cut {
            self.raise(bytes_per_second, budget, tick);
        }
    }

    /// Sets the limit for the next pass. `wanted` is the bytes a second that this pass has planned,
    /// or infinite if it ran out of them.
    #[inline]
    pub fn end_pass(&mut self, wanted: f32, growth: f32, budget: &Budget, tick: u64) {
        if self.phase == Phase::Cut {
            self.phase = Phase::Steady;
        }
        // What a path carried before congestion control lowered its budget must be proved again.
        self.limit = self.limit.min(budget.ceiling.max(INITIAL_LIMIT));
        let target = (wanted * HEADROOM).max(INITIAL_LIMIT);
        self.raise(target.min(self.limit * growth), budget, tick);
    }

    /// Takes a report that the client is behind, on a path that has carried `bytes_per_second`.
    /// Returns true if that has lowered the limit. Only a report soon after a rise counts, since
    /// any other may be due to one lost packet.
    pub fn note_lag(&mut self, bytes_per_second: u32, tick: u64) -> bool {
        let carried = (bytes_per_second as f32 * PLANNED_SHARE).max(LOWEST_CUT);
        let is_on_trial = matches!(self.phase, Phase::OnTrial { until } if tick < until);
        let is_too_high = is_on_trial && carried < self.limit;
        if is_too_high {
            *self = Self { limit: carried, phase: Phase::Cut };
        }
        is_too_high
    }

    #[inline]
    fn raise(&mut self, limit: f32, budget: &Budget, tick: u64) {
        let limit = limit.min(budget.ceiling);
        if limit > self.limit && budget.ceiling.is_finite() {
            *self = Self { limit, phase: Phase::OnTrial { until: tick + TRIAL_TICKS } };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Settings;

    const PASS_TICKS: u64 = TICKS_PER_SECOND as u64 / 2;

    /// A client that has wanted this many bytes a second for ten seconds, and the tick after those.
    fn after_wanting(wanted: f32) -> (SlowStart, u64) {
        let budget = Budget::new(&Settings::default());
        let growth = growth_per_pass(Duration::from_millis(500));
        let mut slow_start = SlowStart::default();
        for pass in 0..20 {
            slow_start.end_pass(wanted, growth, &budget, pass * PASS_TICKS);
        }
        (slow_start, 20 * PASS_TICKS)
    }

    #[test]
    fn a_limit_that_is_not_used_does_not_rise() {
        assert_eq!(after_wanting(1000.0).0.limit, INITIAL_LIMIT);
    }

    #[test]
    fn one_report_long_after_the_last_rise_changes_nothing() {
        for wanted in [1000.0, 20_000.0, f32::INFINITY] {
            let (mut slow_start, tick) = after_wanting(wanted);
            assert!(!slow_start.note_lag(1000, tick), "{wanted}");
        }
    }
}
