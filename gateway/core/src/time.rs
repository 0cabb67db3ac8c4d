//! Time as plain data, supplied by the caller.

use std::ops::{Add, AddAssign};
use std::time::Duration;

/// Microseconds since a start that all nodes share.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(u64);

impl Moment {
    /// The start.
    pub const START: Self = Self(0);

    /// The time from `earlier` to this moment, or zero.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_micros().try_into().unwrap_or(u64::MAX)))
    }
}

impl AddAssign<Duration> for Moment {
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

/// A duration as the wire carries it.
pub(crate) fn millis(duration: Duration) -> u32 {
    duration.as_millis().try_into().unwrap_or(u32::MAX)
}

/// Fires once per period.
#[derive(Debug, Default)]
pub(crate) struct Ticker {
    pub(crate) next: Moment,
}

impl Ticker {
    pub(crate) fn fires(&mut self, now: Moment, period: Duration) -> bool {
        let due = now >= self.next;
        if due {
            self.next = now + period;
        }
        due
    }
}
