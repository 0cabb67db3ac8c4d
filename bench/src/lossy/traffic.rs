//! A 60 Hz game's messages, and how late they arrive each way.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use hdrhistogram::Histogram;

use crate::workload::{PAYLOAD_BYTES, PayloadHeader};

/// The kinds of message. On each tick every client gets and sends one reliable message.
pub(super) const RELIABLE: u32 = 0;
pub(super) const LATEST: u32 = 1;
/// How many latest messages every client also gets on each tick.
pub(super) const LATEST_PER_TICK: u64 = 8;
/// What one client's messages need by TCP on the clean path, with IP headers and acknowledgements.
/// The rate limits of other paths are multiples of it.
pub(super) const TCP_BYTES_PER_SECOND: Both<u64> = Both { down: 23_800, up: 7300 };

#[derive(Clone, Copy)]
pub(super) enum Direction {
    /// From the server to a client.
    Down,
    Up,
}

/// A value for each direction.
#[derive(Default, Clone, Copy)]
pub(super) struct Both<T> {
    pub(super) down: T,
    pub(super) up: T,
}

impl<T> Both<T> {
    pub(super) fn get_mut(&mut self, direction: Direction) -> &mut T {
        match direction {
            Direction::Down => &mut self.down,
            Direction::Up => &mut self.up,
        }
    }
}

/// A server and its clients, joined by one carrier.
pub(super) trait Game {
    /// Sends one tick's messages both ways. `reliable` is the payload of each reliable message, and
    /// `latest` that of the others.
    fn send_tick(&mut self, reliable: &[u8], latest: &[u8]) -> Result<()>;

    /// Adds what has arrived to `arrivals`, waiting no later than `until` for it.
    fn receive(&mut self, until: Instant, arrivals: &mut Arrivals) -> Result<()>;
}

/// A payload that names its tick, padded to `bytes`.
pub(super) fn payload(tick: u32, bytes: usize) -> Vec<u8> {
    let mut payload = PayloadHeader { channel: 0, sequence: 0, tick }.encode().to_vec();
    payload.resize(bytes, 0);
    payload
}

/// Checks that every reliable message arrives once and in order, and times the messages.
pub(super) struct Arrivals {
    /// For each tick that was sent, the time at which the wire's delay alone would deliver it.
    due: Vec<Instant>,
    first_timed_tick: usize,
    /// For each client, the tick of its next reliable message.
    expected: Both<Vec<usize>>,
    /// How long after they were due the timed messages arrived.
    pub(super) late_micros: Both<Histogram<u64>>,
}

impl Arrivals {
    pub(super) fn new(clients: usize, first_timed_tick: u32) -> Result<Self> {
        Ok(Self {
            due: Vec::new(),
            first_timed_tick: first_timed_tick as usize,
            expected: Both { down: vec![0; clients], up: vec![0; clients] },
            late_micros: Both { down: Histogram::new(3)?, up: Histogram::new(3)? },
        })
    }

    /// Notes that the next tick's messages are being sent.
    pub(super) fn expect_tick(&mut self, due: Instant) {
        self.due.push(due);
    }

    pub(super) fn record(
        &mut self,
        now: Instant,
        direction: Direction,
        client: usize,
        kind: u32,
        payload: &[u8],
    ) -> Result<()> {
        let header = payload.get(..PAYLOAD_BYTES).and_then(PayloadHeader::decode);
        let tick = header.map(|header| header.tick as usize).filter(|&tick| tick < self.due.len());
        let tick = tick.context("a message was altered")?;
        if kind == RELIABLE {
            let expected = &mut self.expected.get_mut(direction)[client];
            ensure!(tick == *expected, "a reliable message was lost or doubled");
            *expected += 1;
        }
        self.time(now, direction, tick, 1)
    }

    /// How many reliable messages have not arrived yet.
    pub(super) fn missing(&self) -> usize {
        let expected = self.expected.down.iter().chain(&self.expected.up);
        expected.map(|next_tick| self.due.len() - next_tick).sum()
    }

    /// Times what is missing as if it arrived `now`. Leaving it out would flatter a carrier that
    /// has stalled.
    pub(super) fn time_the_missing(&mut self, now: Instant) -> Result<()> {
        for (direction, per_tick) in [(Direction::Down, 1 + LATEST_PER_TICK), (Direction::Up, 1)] {
            for next_tick in self.expected.get_mut(direction).clone() {
                for tick in next_tick..self.due.len() {
                    self.time(now, direction, tick, per_tick)?;
                }
            }
        }
        Ok(())
    }

    fn time(&mut self, now: Instant, direction: Direction, tick: usize, count: u64) -> Result<()> {
        if tick >= self.first_timed_tick {
            let late = now.saturating_duration_since(self.due[tick]);
            self.late_micros.get_mut(direction).record_n(late.as_micros() as u64, count)?;
        }
        Ok(())
    }
}

/// The time within which `share` of a direction's messages arrived, in milliseconds.
pub(super) fn quantile_ms(late_micros: &Histogram<u64>, share: f64) -> f64 {
    late_micros.value_at_quantile(share) as f64 / 1e3
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);

    /// One client, and two ticks that are due at the returned time. Only the second is timed.
    fn two_ticks() -> (Arrivals, Instant) {
        let due = Instant::now();
        let mut arrivals = Arrivals::new(1, 1).unwrap();
        arrivals.expect_tick(due);
        arrivals.expect_tick(due);
        (arrivals, due)
    }

    fn deliver(arrivals: &mut Arrivals, now: Instant, tick: u32) -> Result<()> {
        arrivals.record(now, Direction::Up, 0, RELIABLE, &payload(tick, 1050))
    }

    #[test]
    fn the_warm_up_is_not_timed() {
        let (mut arrivals, due) = two_ticks();
        deliver(&mut arrivals, due + 900 * MILLISECOND, 0).unwrap();
        deliver(&mut arrivals, due + 2 * MILLISECOND, 1).unwrap();
        assert_eq!(quantile_ms(&arrivals.late_micros.up, 1.0), 2.0);
    }

    #[test]
    fn a_skipped_reliable_message_is_an_error() {
        let (mut arrivals, due) = two_ticks();
        assert!(deliver(&mut arrivals, due, 1).is_err());
    }

    #[test]
    fn a_stalled_carrier_is_as_late_as_the_wait_for_it() {
        let (mut arrivals, due) = two_ticks();
        arrivals.time_the_missing(due + 5000 * MILLISECOND).unwrap();
        assert!(quantile_ms(&arrivals.late_micros.down, 0.5) >= 5000.0);
    }
}
