//! Checks every delivery and times it.

use std::time::{Duration, Instant};

use hdrhistogram::Histogram;

use crate::pool::{Audience, Heard};
use crate::workload::{PayloadHeader, Topology, time_of};

/// One read seldom holds messages from more ticks than this.
const BUCKETS: usize = 16;

/// What went wrong, and how often.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize)]
pub(crate) struct Faults {
    /// Messages that a client never got.
    pub(crate) lost: u64,
    /// Messages that came twice, or after a later one.
    pub(crate) doubled: u64,
    /// Messages for another client, or with altered bytes.
    pub(crate) misdelivered: u64,
    pub(crate) closed: u64,
    pub(crate) first_close: Option<String>,
}

pub(crate) struct Tally {
    topology: Topology,
    first_channels: Vec<u32>,
    /// The next sequence number that each client expects on each of its channels.
    next_sequences: Vec<u32>,
    pub(crate) faults: Faults,
    pub(crate) timing: Timing,
}

/// The messages of one read are counted by tick and timed together, since a histogram entry for
/// each would cost more than decrypting it.
pub(crate) struct Timing {
    epoch: Instant,
    read_at: Instant,
    buckets: [(u32, u32); BUCKETS],
    /// Messages from before this tick are counted but not timed.
    pub(crate) first_timed_tick: u32,
    pub(crate) bound: Duration,
    pub(crate) delivered: u64,
    /// Timed messages that took longer than the bound.
    pub(crate) late: u64,
    pub(crate) worst: Duration,
    pub(crate) microseconds: Histogram<u64>,
}

impl Tally {
    pub(crate) fn new(topology: Topology, epoch: Instant) -> Self {
        let slots = topology.clients as usize * topology.channels_per_client as usize;
        Self {
            topology,
            first_channels: topology.first_channels(),
            next_sequences: vec![0; slots],
            faults: Faults::default(),
            timing: Timing::new(epoch),
        }
    }
}

impl Audience for Tally {
    #[inline]
    fn listen(&mut self, index: usize, now: Instant) -> impl FnMut(Heard<'_>) {
        let Self { topology, first_channels, next_sequences, faults, timing } = self;
        timing.settle();
        timing.read_at = now;
        let first = first_channels[index];
        let ring = topology.channels;
        let width = topology.channels_per_client as usize;
        let next_sequences = &mut next_sequences[index * width..][..width];
        #[inline(always)]
        move |heard| {
            let Heard::Message { payload, .. } = heard else { return faults.note(heard) };
            let Some(header) =
                PayloadHeader::decode(payload).filter(|header| header.channel < ring)
            else {
                return faults.misdelivered += 1;
            };
            let slot = header.channel + if header.channel < first { ring } else { 0 } - first;
            match next_sequences.get_mut(slot as usize) {
                None => faults.misdelivered += 1,
                Some(next) => {
                    // Sequence numbers wrap in a long run.
                    let Ok(skipped) = u64::try_from(header.sequence.wrapping_sub(*next) as i32)
                    else {
                        return faults.doubled += 1;
                    };
                    faults.lost += skipped;
                    *next = header.sequence.wrapping_add(1);
                    timing.count(header.tick);
                }
            }
        }
    }
}

impl Faults {
    #[cold]
    fn note(&mut self, heard: Heard<'_>) {
        if let Heard::Closed(why) = heard {
            self.closed += 1;
            self.first_close.get_or_insert(why);
        }
    }

    /// Describes each kind of message fault that has happened.
    pub(crate) fn of_messages(&self) -> Vec<String> {
        let counts =
            [(self.lost, "lost"), (self.doubled, "doubled"), (self.misdelivered, "misdelivered")];
        let happened = counts.into_iter().filter(|(count, _)| *count > 0);
        happened.map(|(count, what)| format!("{count} {what}")).collect()
    }
}

impl Timing {
    fn new(epoch: Instant) -> Self {
        Self {
            epoch,
            read_at: epoch,
            buckets: [(0, 0); BUCKETS],
            first_timed_tick: 0,
            bound: Duration::MAX,
            delivered: 0,
            late: 0,
            worst: Duration::ZERO,
            microseconds: Histogram::new(3).expect("three digits is a valid precision"),
        }
    }

    pub(crate) fn restart(&mut self, first_timed_tick: u32, bound: Duration) {
        *self = Self { first_timed_tick, bound, ..Self::new(self.epoch) };
    }

    /// Brings the totals up to date.
    pub(crate) fn settle(&mut self) {
        for index in 0..BUCKETS {
            if self.buckets[index].1 > 0 {
                self.empty(index);
            }
        }
    }

    #[inline]
    fn count(&mut self, tick: u32) {
        let index = tick as usize % BUCKETS;
        if self.buckets[index].0 != tick {
            self.empty(index);
            self.buckets[index].0 = tick;
        }
        self.buckets[index].1 += 1;
    }

    #[inline(never)]
    fn empty(&mut self, index: usize) {
        let (tick, count) = &mut self.buckets[index];
        let count = u64::from(std::mem::take(count));
        if count == 0 {
            return;
        }
        let latency = (self.read_at - self.epoch).saturating_sub(time_of(*tick));
        self.delivered += count;
        self.worst = self.worst.max(latency);
        if *tick >= self.first_timed_tick {
            self.late += if latency > self.bound { count } else { 0 };
            let recorded = self.microseconds.record_n(latency.as_micros() as u64, count);
            recorded.expect("the histogram grows as needed");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Client 0 hears each pair of a channel, counted from its first, and a sequence number.
    fn faults_of(messages: &[(u32, u32)]) -> Faults {
        let topology = Topology::neighbours(10, 3);
        let now = Instant::now();
        let mut tally = Tally::new(topology, now);
        for &(offset, sequence) in messages {
            let channel = (topology.first_channels()[0] + offset) % 10;
            let payload = &PayloadHeader { channel, sequence, tick: 0 }.encode();
            tally.listen(0, now)(Heard::Message { kind: 0, payload });
        }
        tally.faults
    }

    #[test]
    fn each_kind_of_fault_is_told_apart() {
        assert_eq!(faults_of(&[(0, 0), (2, 0), (0, 1), (1, 0)]), Faults::default());
        assert_eq!(faults_of(&[(0, 0), (0, 3)]).of_messages(), ["2 lost"]);
        assert_eq!(faults_of(&[(1, 0), (1, 0)]).of_messages(), ["1 doubled"]);
        assert_eq!(faults_of(&[(3, 0), (9, 0)]).of_messages(), ["2 misdelivered"]);
    }

    #[test]
    fn altered_bytes_are_a_fault() {
        let mut tally = Tally::new(Topology::crowd(1), Instant::now());
        let mut payload = PayloadHeader { channel: 0, sequence: 0, tick: 0 }.encode();
        payload[31] ^= 1;
        tally.listen(0, Instant::now())(Heard::Message { kind: 0, payload: &payload });
        assert_eq!(tally.faults.misdelivered, 1);
    }

    #[test]
    fn latency_runs_from_when_a_message_was_due() {
        let epoch = Instant::now();
        let mut tally = Tally::new(Topology::crowd(1), epoch);
        tally.timing.restart(60, Duration::from_millis(100));
        let mut sink = tally.listen(0, epoch + Duration::from_millis(2050));
        // Ticks 60 and 76 share a bucket, and tick 0 is warm-up.
        for (sequence, tick) in (0..).zip([0, 60, 76, 120, 120]) {
            sink(Heard::Message {
                kind: 0,
                payload: &PayloadHeader { channel: 0, sequence, tick }.encode(),
            });
        }
        drop(sink);
        tally.timing.settle();
        let Timing { delivered, late, microseconds, .. } = tally.timing;
        assert_eq!((delivered, late, microseconds.len()), (5, 2, 4));
        assert_eq!(
            (microseconds.value_at_quantile(0.5) / 1000, microseconds.max() / 1000),
            (50, 1050)
        );
    }
}
