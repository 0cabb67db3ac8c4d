//! Time as plain data, supplied by the caller.

use std::time::Duration;

pub use fangate_wire::Moment;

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
