//! How fast a lane may send: TCP Friendly Rate Control (RFC 5348), with the loss history kept by the
//! sender, and a token bucket that enforces the rate.
//!
//! This variant has no slow start and no limit by the receive rate. A lane sends only what a game
//! produces, up to [`MAX_RATE`], and leaves any excess to the connection instead of queueing it.

use std::time::Duration;

use super::datagram::MAX_DATAGRAM_BYTES;
use crate::Moment;

/// The highest rate in bytes a second, repeats included. Bulk is cheaper on the connection.
const MAX_RATE: f32 = (192 << 10) as f32;
/// `s` in the equation. As in the small-packet variant (RFC 4828, section 3), it is a full
/// datagram's size, so a lane gets the bytes that a TCP flow with full segments would.
const SEGMENT_BYTES: f32 = MAX_DATAGRAM_BYTES as f32;
/// One segment in `t_mbi`, which is 64 s (RFC 5348, section 4.3).
const MIN_RATE: f32 = SEGMENT_BYTES / 64.0;
/// The bucket holds an initial window: ten datagrams (RFC 9002, sections 7.2 and 7.7).
const BUCKET_BYTES: f32 = 10.0 * SEGMENT_BYTES;
/// The weights of the loss intervals, the newest first (RFC 5348, section 5.4).
const WEIGHTS: [f32; 8] = [1.0, 1.0, 1.0, 1.0, 0.8, 0.6, 0.4, 0.2];
/// The datagrams before the first loss say little about the path, so RFC 5348, section 6.3.1, makes
/// up the first interval. This one allows about `MAX_RATE` at a round trip of 80 ms.
const LEAST_FIRST_INTERVAL: u16 = 128;

#[derive(Debug)]
pub(super) struct RateControl {
    /// The datagrams since the newest loss event began.
    open_interval: u16,
    /// The datagrams between earlier loss events, the newest first. Those without an event are 0.
    intervals: [u16; WEIGHTS.len()],
    /// Losses of datagrams sent before this belong to the newest loss event (RFC 5348, section 5.2).
    event_end: Moment,
    /// The allowed rate, in bytes a second.
    rate: f32,
    /// The bytes that the lane could send at `refilled`. Repairs may take this below 0.
    tokens: f32,
    refilled: Moment,
}

impl Default for RateControl {
    fn default() -> Self {
        Self {
            open_interval: 0,
            intervals: [0; _],
            event_end: Moment::START,
            rate: MAX_RATE,
            tokens: BUCKET_BYTES,
            refilled: Moment::START,
        }
    }
}

impl RateControl {
    #[inline]
    pub(super) fn note_arrival(&mut self) {
        self.open_interval = self.open_interval.saturating_add(1);
    }

    pub(super) fn note_loss(&mut self, sent: Moment, rtt: Duration) {
        if sent >= self.event_end {
            let least = if self.has_seen_loss() { 1 } else { LEAST_FIRST_INTERVAL };
            self.intervals.rotate_right(1);
            self.intervals[0] = self.open_interval.max(least);
            self.open_interval = 0;
            self.event_end = sent + rtt;
        }
        self.open_interval = self.open_interval.saturating_add(1);
    }

    /// Sets the rate from the loss history. Call it after each acknowledgement.
    #[inline]
    pub(super) fn update(&mut self, rtt: Duration) {
        if self.has_seen_loss() {
            self.rate = throughput(rtt, self.loss_event_rate()).clamp(MIN_RATE, MAX_RATE);
        }
    }

    /// Adds the tokens that have accrued. Call it before the `allows_` methods, which read no
    /// clock.
    #[inline]
    pub(super) fn refill(&mut self, now: Moment) {
        let accrued = now.since(self.refilled).as_secs_f32() * self.rate;
        self.tokens = (self.tokens + accrued).min(BUCKET_BYTES);
        self.refilled = now;
    }

    #[inline]
    pub(super) fn allows_new_frames(&self) -> bool {
        self.tokens > 0.0
    }

    /// Repeats use only the upper half of the bucket, so they never crowd out new frames.
    #[inline]
    pub(super) fn allows_repeats(&self) -> bool {
        self.tokens > BUCKET_BYTES / 2.0
    }

    /// A repair may overdraw the bucket by its size, since all holes are to be repaired at once.
    pub(super) fn allows_repair(&self, bytes: u64) -> bool {
        bytes as f32 <= self.tokens + BUCKET_BYTES
    }

    #[inline]
    pub(super) fn spend(&mut self, bytes: usize) {
        self.tokens -= bytes as f32;
    }

    #[inline]
    fn has_seen_loss(&self) -> bool {
        self.intervals[0] > 0
    }

    /// `p` of RFC 5348, section 5.4. The open interval counts only if it lowers the result.
    fn loss_event_rate(&self) -> f32 {
        let mut with_open = 0.0;
        let mut without_open = 0.0;
        let mut total_weight = 0.0;
        let mut newer = self.open_interval;
        for (interval, weight) in self.intervals.into_iter().zip(WEIGHTS) {
            if interval == 0 {
                break;
            }
            with_open += f32::from(newer) * weight;
            without_open += f32::from(interval) * weight;
            total_weight += weight;
            newer = interval;
        }
        total_weight / f32::max(with_open, without_open)
    }
}

/// The TCP throughput equation of RFC 5348, section 3.1, in bytes a second, for the loss event rate
/// `p`. It has the recommended `b = 1` and `t_RTO = 4 * R`.
fn throughput(rtt: Duration, p: f32) -> f32 {
    let fast_retransmits = (2.0 * p / 3.0).sqrt();
    let timeouts = 12.0 * (3.0 * p / 8.0).sqrt() * p * (1.0 + 32.0 * p * p);
    SEGMENT_BYTES / (rtt.as_secs_f32() * (fast_retransmits + timeouts))
}

#[cfg(test)]
mod tests {
    use super::*;

    const RTT: Duration = Duration::from_millis(100);

    /// The loss event rate after 2,000 datagrams, 10 ms apart.
    fn rate_of_events(is_lost: impl Fn(u32) -> bool) -> f32 {
        let mut control = RateControl::default();
        for number in 0..2000 {
            if is_lost(number) {
                control.note_loss(Moment::START + Duration::from_millis(10) * number, RTT);
            } else {
                control.note_arrival();
            }
        }
        control.loss_event_rate()
    }

    #[test]
    fn the_equation_has_its_term_for_timeouts() {
        let rates = [0.01, 0.1, 0.3].map(|p| (throughput(RTT, p) / 100.0).round());
        assert_eq!(rates, [1348.0, 212.0, 23.0]);
    }

    #[test]
    fn losses_within_one_round_trip_are_one_event() {
        assert_eq!(rate_of_events(|number| number % 50 < 5), rate_of_events(|it| it % 50 == 0));
    }

    #[test]
    fn a_long_time_without_loss_lowers_the_loss_event_rate() {
        assert!(rate_of_events(|number| number < 1000 && number % 50 == 0) < 0.005);
    }
}
