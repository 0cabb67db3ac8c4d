//! How much a lane may send, and how often it repeats itself. Both follow from loss and delay.

use std::time::Duration;

use super::datagram::MAX_DATAGRAM_BYTES;
use crate::Moment;
use crate::session::round_trip::RoundTrip;

/// In bytes a second, repeats included. More is bulk, which goes by the connection.
const MAX_RATE: f32 = (192 << 10) as f32;
const MIN_RATE: f32 = (2 << 10) as f32;
const BURST_BYTES: f32 = (8 << 10) as f32;
const MAX_WINDOW_BYTES: f32 = (64 << 10) as f32;
/// The rate falls in proportion once datagrams queue for longer than this on their way.
const TOLERATED_QUEUEING: Duration = Duration::from_millis(50);
/// How much of the loss rate is decided by the last datagram.
const LOSS_WEIGHT: f32 = 1.0 / 256.0;
/// After a loss, this many datagrams must arrive before repeats stop.
const REPAIR_DATAGRAMS: u16 = 1024;
/// From this loss rate on, one repeat would itself be lost too often.
const HEAVY_LOSS: f32 = 0.045;
/// Assumed until the first sample.
const FIRST_ROUND_TRIP: Duration = Duration::from_millis(200);

#[derive(Debug, Default)]
pub(super) struct Pace {
    round_trip: RoundTrip,
    /// The shortest round trip on this path.
    base: Option<Duration>,
    /// The share of recent datagrams that were lost, whether or not a repeat made up for them.
    loss: f32,
    /// How many more datagrams must arrive before the path counts as clean.
    until_clean: u16,
    /// What it has sent beyond its rate, as of `charged`.
    debt: f32,
    charged: Moment,
}

impl Pace {
    pub(super) fn add_round_trip(&mut self, sample: Duration) {
        self.round_trip.add(sample);
        self.base = Some(self.base.map_or(sample, |base| base.min(sample)));
    }

    pub(super) fn round_trip(&self) -> Option<Duration> {
        self.round_trip.smoothed()
    }

    /// How long an answer that is sent at once may take.
    pub(super) fn answer_time(&self) -> Duration {
        self.round_trip.upper_bound().unwrap_or(FIRST_ROUND_TRIP)
    }

    pub(super) fn note_arrival(&mut self) {
        self.loss -= self.loss * LOSS_WEIGHT;
        self.until_clean = self.until_clean.saturating_sub(1);
    }

    pub(super) fn note_loss(&mut self) {
        self.loss += (1.0 - self.loss) * LOSS_WEIGHT;
        self.until_clean = REPAIR_DATAGRAMS;
    }

    /// What was learnt of one path says nothing of the next.
    pub(super) fn forget_path(&mut self) {
        self.base = None;
    }

    pub(super) fn loss(&self) -> f32 {
        self.loss
    }

    /// How often each range is sent. Where a queue causes the loss, repeats would only lengthen it.
    pub(super) fn copies(&self) -> u8 {
        match self.until_clean {
            0 => 1,
            _ if self.queueing() > TOLERATED_QUEUEING => 1,
            _ if self.loss < HEAVY_LOSS => 2,
            _ => 3,
        }
    }

    /// Whether further ranges may leave, with this many bytes that are not acknowledged.
    pub(super) fn has_room(&self, now: Moment, in_flight: usize, ack_delay: Duration) -> bool {
        let rate = self.rate();
        let flight_time = self.round_trip().unwrap_or(FIRST_ROUND_TRIP) + ack_delay;
        let window = (2.0 * rate * flight_time.as_secs_f32()).clamp(BURST_BYTES, MAX_WINDOW_BYTES);
        self.debt_at(now, rate) < BURST_BYTES && (in_flight as f32) < window
    }

    pub(super) fn charge(&mut self, now: Moment, bytes: usize) {
        self.debt = self.debt_at(now, self.rate()) + bytes as f32;
        self.charged = now;
    }

    fn debt_at(&self, now: Moment, rate: f32) -> f32 {
        (self.debt - now.since(self.charged).as_secs_f32() * rate).max(0.0)
    }

    /// How much longer the round trip is than its shortest.
    fn queueing(&self) -> Duration {
        let both = self.round_trip().zip(self.base);
        both.map_or(Duration::ZERO, |(round_trip, base)| round_trip.saturating_sub(base))
    }

    /// What TCP would send at this loss and round trip (RFC 8085, section 3.1.2), and less where
    /// the delay shows a queue.
    fn rate(&self) -> f32 {
        let Some(round_trip) = self.base.and(self.round_trip()) else { return MAX_RATE };
        let segments_per_round_trip = (1.5 / self.loss.max(f32::EPSILON)).sqrt();
        let fair = MAX_DATAGRAM_BYTES as f32 * segments_per_round_trip / round_trip.as_secs_f32();
        let queueing = self.queueing().max(TOLERATED_QUEUEING);
        (fair.min(MAX_RATE) * TOLERATED_QUEUEING.div_duration_f32(queueing)).max(MIN_RATE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loss_and_queueing_each_lower_the_rate() {
        let mut pace = Pace::default();
        pace.add_round_trip(Duration::from_millis(80));
        assert_eq!((pace.rate(), pace.copies()), (MAX_RATE, 1));
        for number in 0..2000 {
            if number % 50 == 0 { pace.note_loss() } else { pace.note_arrival() }
        }
        let lossy = pace.rate();
        assert!((110e3..150e3).contains(&lossy) && pace.copies() == 2, "{lossy}");
        for _ in 0..50 {
            pace.add_round_trip(Duration::from_millis(400));
        }
        assert!(pace.rate() < lossy / 20.0);
        assert_eq!(pace.copies(), 1);
        for _ in 0..50 {
            pace.add_round_trip(Duration::from_millis(80));
        }
        assert_eq!(pace.copies(), 2);
        for _ in 0..REPAIR_DATAGRAMS {
            pace.note_arrival();
        }
        assert_eq!(pace.copies(), 1);
    }
}
