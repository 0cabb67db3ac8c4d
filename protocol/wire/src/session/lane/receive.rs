//! What a lane does with a datagram that arrives.

use std::time::Duration;

use super::datagram::{self, Challenge, DatagramAck, Parts};
use super::recovery::Fate;
use super::{ACK_DELAY, Lane};
use crate::Moment;
use crate::record::Cipher;
use crate::session::StreamError;
use crate::session::incoming::{Incoming, Taken};
use crate::session::outgoing::Outgoing;

/// An unproven lane probes in answer to a datagram, but no more often than this.
const PROBE_INTERVAL: Duration = Duration::from_millis(200);
/// An acknowledgement is sent at once after this many numbers, so that its 64-bit mask still covers
/// them all.
const DATAGRAMS_PER_ACK: u32 = 32;
/// How long an acknowledgement may wait while the stream has a hole. The one that first showed the
/// hole may have been lost.
const HOLE_ACK_DELAY: Duration = Duration::from_millis(20);

/// What an authentic datagram brought.
#[derive(Debug, Default)]
pub struct Arrival<'a> {
    /// The frames that are new and next in the stream, with their lengths. There may be none.
    pub frames: &'a [u8],
    /// The answer to a [`Lane::challenge`].
    pub response: Option<Challenge>,
    /// Whether the datagram asks for a response, as the gateway's does when it sees a new address.
    pub is_challenge: bool,
    /// Whether no datagram with a higher number has come.
    pub is_newest: bool,
    /// The round-trip sample from the datagram's acknowledgement, if it yields one.
    pub round_trip: Option<Duration>,
}

impl Lane {
    /// `connection_end` is where the frames end that this end has sent on the connection.
    pub(in crate::session) fn receive<'a, C: Cipher>(
        &mut self,
        now: Moment,
        datagram: &'a mut [u8],
        (outgoing, incoming): (&mut Outgoing, &mut Incoming),
        connection_end: u64,
    ) -> Result<Option<Arrival<'a>>, StreamError> {
        let number = datagram::claimed_number(datagram);
        let Some(number) = number.filter(|&number| self.received.is_new(number)) else {
            return Ok(None);
        };
        let Some(plain) = datagram::open::<C>(&self.keys, number, datagram) else {
            return Ok(None);
        };
        let parts = Parts::read(plain)?;
        let mut arrival = Arrival { response: parts.response, ..Arrival::default() };
        let mut is_early = false;
        if let Some((start, frames)) = parts.range {
            match incoming.take_range(start, frames)? {
                Taken::Next(frames) => arrival.frames = frames,
                Taken::Early => is_early = true,
                Taken::Dropped => return Ok(None),
            }
        }
        if let Some(ack) = &parts.ack {
            arrival.round_trip = self.handle_ack(now, ack, outgoing, connection_end)?;
        }
        if let Some(shortage) = parts.shortage {
            self.peer_shortage.note(now, shortage);
        }
        if parts.challenge.is_some() {
            self.response = parts.challenge;
            arrival.is_challenge = true;
        }
        let passed = self.received.insert(number);
        if let Some(passed) = passed {
            self.unacknowledged_numbers =
                self.unacknowledged_numbers.saturating_add(passed).saturating_add(1);
            self.last_heard = now;
            arrival.is_newest = true;
        }
        // The sender learns at once of a hole, and of a datagram that was only late (RFC 9000,
        // section 13.2.1). A gap in the numbers that left no hole can wait.
        let has_new_hole = is_early && passed != Some(0);
        let is_late = passed.is_none() && !arrival.frames.is_empty();
        let is_log_long = self.unacknowledged_numbers >= DATAGRAMS_PER_ACK && parts.range.is_some();
        if parts.is_probe || has_new_hole || is_late || is_log_long {
            self.ack_due = Some(now);
        } else if parts.range.is_some() {
            let due = now + if is_early { HOLE_ACK_DELAY } else { ACK_DELAY };
            self.ack_due = Some(self.ack_due.map_or(due, |earlier| earlier.min(due)));
        }
        let may_probe = self.last_probe.is_none_or(|(_, sent)| now >= sent + PROBE_INTERVAL);
        self.wants_probe |= !self.is_working() && may_probe;
        Ok(Some(arrival))
    }

    /// Applies an acknowledgement, and returns its round-trip sample.
    #[inline]
    fn handle_ack(
        &mut self,
        now: Moment,
        ack: &DatagramAck,
        outgoing: &mut Outgoing,
        connection_end: u64,
    ) -> Result<Option<Duration>, StreamError> {
        self.numbering.check(ack)?;
        outgoing.acknowledge(ack.position, ack.window)?;
        self.health.note_acknowledged(ack.highest);
        // An unproven lane keeps no record of its datagrams but that of the last probe.
        let probe = self
            .last_probe
            .filter(|it| it.0 == ack.highest && self.recovery.raises_largest_acked(ack));
        let sent = self.recovery.note_ack(ack).or(probe.map(|(_, sent)| sent));
        // A peer could hide a queue by overstating its delay, so the delay is capped at what an
        // honest peer can report.
        let sample = sent.map(|sent| now.since(sent).saturating_sub(ack.delay.min(2 * ACK_DELAY)));
        if let Some(sample) = sample {
            self.rtt.add(now, sample);
        }
        let floor = connection_end.max(outgoing.acknowledged());
        self.needs_repair |= self.recovery.detect_lost(now, &self.rtt);
        self.learn_from_settled(now, floor);
        self.note_position(outgoing.acknowledged());
        self.recovery.set_timer(floor, &self.rtt);
        Ok(sample)
    }

    /// Notes how much of the stream is acknowledged. Call it after every acknowledgement, whether
    /// the lane or the connection brought it.
    #[inline]
    pub(in crate::session) fn note_position(&mut self, acknowledged: u64) {
        self.needs_repair |= self.recovery.detect_reneging(acknowledged);
    }

    /// Reports each settled datagram to the path MTU search, the rate control and the redundancy.
    #[inline]
    fn learn_from_settled(&mut self, now: Moment, floor: u64) {
        while let Some(datagram) = self.recovery.pop_settled(now, floor, &self.rtt) {
            match datagram.fate {
                fate if datagram.is_size_probe => {
                    self.path_mtu.note_probe(now, fate == Fate::Arrived);
                    self.counts.lost_size_probes += u32::from(fate != Fate::Arrived);
                }
                Fate::Arrived => {
                    self.rate.note_arrival();
                    self.redundancy.note_fate(datagram.sent, Fate::Arrived);
                }
                Fate::Lost => {
                    self.rate.note_loss(datagram.sent, self.rtt.smoothed_rtt());
                    self.redundancy.note_fate(datagram.sent, Fate::Lost);
                    self.counts.lost += u32::from(datagram.length > 0);
                }
                Fate::InFlight | Fate::Unknown => {}
            }
        }
        self.rate.update(self.rtt.smoothed_rtt());
        let jitter = || self.numbering.jitter();
        let is_suspended = self.redundancy.update(now, self.rtt.queueing_delay(), jitter);
        self.counts.suspensions += u32::from(is_suspended);
    }
}
