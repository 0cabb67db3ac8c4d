//! Time as plain data, supplied by the caller.

use std::num::NonZeroU64;
use std::ops::{Add, AddAssign};
use std::time::Duration;

/// Microseconds since a start that the caller chooses.
///
/// The count starts at 1, so that an `Option<Moment>` is no larger than a `Moment`. Each client has
/// a dozen of those.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment(NonZeroU64);

impl Moment {
    /// The start.
    pub const START: Self = Self(NonZeroU64::MIN);

    /// The time from `earlier` to this moment, or zero.
    #[inline]
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.get().saturating_sub(earlier.0.get()))
    }
}

impl Default for Moment {
    fn default() -> Self {
        Self::START
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_micros().try_into().unwrap_or(u64::MAX)))
    }
}

impl AddAssign<Duration> for Moment {
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}
