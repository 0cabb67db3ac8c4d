//! When the bytes of one direction of a TCP connection arrive, on a path that loses packets.
//!
//! TCP loses no bytes. It sends a lost segment again, and the receiver holds back all that is behind
//! it. The sender learns of the loss from the acknowledgement of a later segment (RFC 8985), or else
//! by its timeout (RFC 6298). Congestion control and lost acknowledgements are left out.

use std::collections::VecDeque;
use std::time::Duration;

use fangate_path::{Conditions, Packet, Path};

/// The payload of a full segment on Ethernet.
pub const SEGMENT_BYTES: usize = 1448;
/// What Linux's retransmission timeout is at least, on top of the round trip.
const MIN_TIMEOUT: Duration = Duration::from_millis(200);
/// The timeout doubles with each further loss of a segment, up to this many times.
const MAX_DOUBLINGS: u32 = 5;

pub struct TcpModel {
    path: Path,
    in_flight: VecDeque<Segment>,
    bytes_in_flight: usize,
}

struct Segment {
    bytes: Vec<u8>,
    /// When the segment is sent, or, if that copy is lost, when it is first sent again.
    departure: Duration,
    /// The time from then to its arrival, with the timeouts of any further losses.
    journey: Duration,
}

impl TcpModel {
    pub fn new(conditions: Conditions, seed: u64) -> Self {
        Self { path: Path::new(conditions, seed), in_flight: VecDeque::new(), bytes_in_flight: 0 }
    }

    /// Sends one segment. `now` is measured from any fixed start.
    pub fn send(&mut self, now: Duration, bytes: Vec<u8>) {
        let delay = self.path.conditions().delay;
        let round_trip = delay * 2;
        let timeout = round_trip + MIN_TIMEOUT;
        let mut is_lost = || self.path.send(now, Packet::Segment, bytes.len()).is_err();
        let mut departure = now;
        let mut journey = delay;
        if is_lost() {
            departure += timeout;
            let mut doublings = 0;
            while is_lost() {
                doublings = MAX_DOUBLINGS.min(doublings + 1);
                journey += timeout * (1 << doublings);
            }
        } else {
            // This segment's acknowledgement shows which earlier segments are missing.
            for earlier in &mut self.in_flight {
                earlier.departure = earlier.departure.min(now + round_trip);
            }
        }
        self.bytes_in_flight += bytes.len();
        self.in_flight.push_back(Segment { bytes, departure, journey });
    }

    /// When the next bytes of the stream arrive, unless a later `send` brings that forward.
    pub fn next_arrival(&self) -> Option<Duration> {
        self.in_flight.front().map(|segment| segment.departure + segment.journey)
    }

    /// The next bytes of the stream, if they have arrived.
    pub fn receive(&mut self, now: Duration) -> Option<Vec<u8>> {
        self.next_arrival().filter(|arrival| *arrival <= now)?;
        let segment = self.in_flight.pop_front()?;
        self.bytes_in_flight -= segment.bytes.len();
        Some(segment.bytes)
    }

    pub fn bytes_in_flight(&self) -> usize {
        self.bytes_in_flight
    }
}

#[cfg(test)]
mod tests {
    use fangate_path::Loss;

    use super::*;

    const SEGMENTS: u32 = 5000;

    /// How many milliseconds each segment takes, at a round trip of 80 ms and 5% of loss.
    fn journeys(interval_ms: u32) -> Vec<u32> {
        let delay = Duration::from_millis(40);
        let loss = Loss::Random { share: 0.05 };
        let mut model = TcpModel::new(Conditions { delay, loss, ..Conditions::default() }, 1);
        let mut journeys = Vec::new();
        for ms in (0..SEGMENTS * interval_ms + 60_000).step_by(10) {
            let now = Duration::from_millis(ms.into());
            if ms % interval_ms == 0 && ms / interval_ms < SEGMENTS {
                model.send(now, (ms / interval_ms).to_be_bytes().into());
            }
            while let Some(bytes) = model.receive(now) {
                let number = u32::from_be_bytes(bytes.try_into().unwrap());
                assert_eq!(number as usize, journeys.len(), "the stream is out of order");
                journeys.push(ms - number * interval_ms);
            }
        }
        assert_eq!((journeys.len(), model.bytes_in_flight()), (SEGMENTS as usize, 0));
        journeys
    }

    fn count(journeys: &[u32], ms: u32) -> usize {
        journeys.iter().filter(|journey| **journey == ms).count()
    }

    #[test]
    fn a_lone_segment_that_is_lost_waits_for_the_timeout() {
        let journeys = journeys(2000);
        assert!((4650..4850).contains(&count(&journeys, 40)));
        assert!((180..300).contains(&count(&journeys, 280 + 40)));
        assert!((3..30).contains(&count(&journeys, 280 + 560 + 40)));
    }

    #[test]
    fn in_a_busy_stream_a_loss_costs_a_round_trip_and_holds_up_what_follows() {
        let journeys = journeys(50);
        assert_eq!(journeys.iter().min(), Some(&40));
        for ms in [50 + 80 + 40, 80 + 40, 80 + 40 - 50] {
            assert!((150..300).contains(&count(&journeys, ms)), "{ms}: {}", count(&journeys, ms));
        }
    }
}
