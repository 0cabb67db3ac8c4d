//! A lane's round-trip time (RFC 9002, section 5), and the queueing delay that it shows.

use std::time::Duration;

use crate::Moment;
use crate::session::round_trip::RoundTrip;

/// Assumed until the first sample: `kInitialRtt` of RFC 9002, section 6.2.2.
const INITIAL_RTT: Duration = Duration::from_millis(333);
/// `min_rtt` is the least sample of this period and the one before. RFC 9002, section 5.2, lets an
/// endpoint renew it. Without renewal, a change to a longer route would look like a queue for ever.
const MIN_RTT_PERIOD: Duration = Duration::from_millis(2500);
/// The present delay is the least of this many samples, so that one late datagram is not taken for
/// a queue. It is LEDBAT's `CURRENT_FILTER` (RFC 6817, section 2.4.2).
const CURRENT_FILTER: usize = 4;

/// Estimates a lane's round-trip time. Samples are stored as microseconds to keep a lane small.
#[derive(Debug)]
pub(super) struct RttEstimator {
    smoothed: RoundTrip,
    /// The newest first. Those that have not been taken yet are 0.
    recent: [u32; CURRENT_FILTER],
    /// The least sample of this period, and of the one before.
    least: [u32; 2],
    period_end: Moment,
}

impl Default for RttEstimator {
    fn default() -> Self {
        Self {
            smoothed: RoundTrip::default(),
            recent: [0; _],
            least: [u32::MAX; 2],
            period_end: Moment::START,
        }
    }
}

impl RttEstimator {
    /// Adds a sample, from which the other end's acknowledgement delay has been subtracted. RFC
    /// 9002 leaves that delay in `min_rtt`, but a lane's acknowledgements nearly always wait, and
    /// the delay would hide a queue.
    #[inline]
    pub(super) fn add(&mut self, now: Moment, sample: Duration) {
        self.smoothed.add(sample);
        let micros = u32::try_from(sample.as_micros()).unwrap_or(u32::MAX);
        self.recent.copy_within(..CURRENT_FILTER - 1, 1);
        self.recent[0] = micros;
        if now >= self.period_end {
            let was_idle = now >= self.period_end + MIN_RTT_PERIOD;
            self.least = [micros, if was_idle { micros } else { self.least[0] }];
            self.period_end = now + MIN_RTT_PERIOD;
        }
        self.least[0] = self.least[0].min(micros);
    }

    /// `None` before any sample.
    pub(super) fn measured(&self) -> Option<Duration> {
        self.smoothed.smoothed()
    }

    #[inline]
    pub(super) fn smoothed_rtt(&self) -> Duration {
        self.measured().unwrap_or(INITIAL_RTT)
    }

    #[inline]
    pub(super) fn latest_rtt(&self) -> Duration {
        Duration::from_micros(self.recent[0].into())
    }

    /// `smoothed_rtt + 4 * rttvar`, which few round trips exceed.
    #[inline]
    pub(super) fn upper_bound(&self) -> Duration {
        self.smoothed.upper_bound().unwrap_or(3 * INITIAL_RTT)
    }

    /// By how much the latest round trips all exceed `min_rtt`.
    #[inline]
    pub(super) fn queueing_delay(&self) -> Duration {
        let current = self.recent.into_iter().fold(u32::MAX, u32::min);
        let min_rtt = self.least[0].min(self.least[1]);
        Duration::from_micros(current.saturating_sub(min_rtt).into())
    }

    /// Forgets the queue that it has seen. A lane that stops sending gets no samples that could
    /// show the queue's end.
    pub(super) fn forget_queue(&mut self) {
        self.recent[1..].fill(0);
    }

    /// Forgets `min_rtt`, which says nothing about another path.
    pub(super) fn forget_path(&mut self) {
        self.least = [u32::MAX; 2];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Adds a sample every 10 ms, and gives the queueing delay in milliseconds at the end.
    fn queueing_after(phases: &[(u64, usize)]) -> u128 {
        let mut rtt = RttEstimator::default();
        let mut now = Moment::START;
        for &(millis, count) in phases {
            for _ in 0..count {
                now += Duration::from_millis(10);
                rtt.add(now, Duration::from_millis(millis));
            }
        }
        rtt.queueing_delay().as_millis()
    }

    #[test]
    fn a_few_late_samples_are_no_queue() {
        assert_eq!(queueing_after(&[(80, 100), (300, 3)]), 0);
    }

    #[test]
    fn a_lasting_rise_is_a_queue() {
        assert_eq!(queueing_after(&[(80, 100), (140, 4)]), 60);
    }

    #[test]
    fn a_rise_that_lasts_five_seconds_is_a_longer_path() {
        assert_eq!(queueing_after(&[(80, 1), (140, 501)]), 0);
    }
}
