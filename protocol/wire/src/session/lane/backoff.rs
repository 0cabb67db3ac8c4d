//! A pause that grows each time that it is needed again soon.

use std::time::Duration;

use crate::Moment;

/// How long the pauses of one [`Backoff`] are.
pub(super) struct Schedule {
    pub(super) first: Duration,
    /// Each further pause is this many times as long as the last.
    pub(super) factor: u32,
    pub(super) longest: Duration,
    /// The pause returns to `first` if no pause was needed for this long.
    pub(super) reset_after: Duration,
}

#[derive(Debug, Default)]
pub(super) struct Backoff {
    until: Moment,
    recent_pauses: u8,
}

impl Backoff {
    #[inline]
    pub(super) fn is_over(&self, now: Moment) -> bool {
        now >= self.until
    }

    /// Starts a pause. `jitter`, from 0 to 1, lengthens it by that share, so that the lanes behind
    /// one link do not all come back together.
    pub(super) fn start(&mut self, now: Moment, schedule: &Schedule, jitter: f32) {
        if now >= self.until + schedule.reset_after {
            self.recent_pauses = 0;
        }
        let growth = schedule.factor.saturating_pow(self.recent_pauses.into());
        let pause = schedule.first.saturating_mul(growth).min(schedule.longest);
        self.until = now + pause.mul_f32(1.0 + jitter);
        self.recent_pauses = self.recent_pauses.saturating_add(1);
    }
}
