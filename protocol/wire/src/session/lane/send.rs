//! What a lane sends, and what it makes of the acknowledgements.

use std::time::Duration;

use super::datagram::{DatagramAck, MAX_RANGE_BYTES, Parts};
use super::{ACK_DELAY, InFlight, Lane};
use crate::Moment;
use crate::record::Cipher;
use crate::session::StreamError;
use crate::session::incoming::Incoming;
use crate::session::outgoing::Outgoing;

/// Frames that need more datagrams than this at once are bulk. One send on the connection is cheaper.
const MAX_DATAGRAMS_AT_ONCE: usize = 2;
/// The most datagrams that may wait for an acknowledgement, which can name only 65.
const MAX_IN_FLIGHT: usize = 128;
/// Allowed for the other end's timers and scheduler, on top of the round trip.
const SLACK: Duration = Duration::from_millis(40);

impl Lane {
    /// Whether this many bytes at once go by the connection, however well the lane works.
    #[inline]
    pub(in crate::session) fn is_bulk(bytes: u64) -> bool {
        bytes > (MAX_DATAGRAMS_AT_ONCE * MAX_RANGE_BYTES) as u64
    }

    /// Leaves the frames up to `end` to the connection.
    pub(in crate::session) fn refuse(&mut self, end: u64) {
        self.refused = end;
    }

    /// Takes over the frames from `start` to `end`, unless they should go by the connection.
    pub(in crate::session) fn accept(
        &mut self,
        now: Moment,
        start: u64,
        end: u64,
        outgoing: &Outgoing,
    ) -> bool {
        if Self::is_bulk(end - start) {
            self.refuse(end);
            return false;
        }
        if !self.health.takes_frames(now) || outgoing.acknowledged() < self.refused {
            return false;
        }
        let middle = outgoing.end_within(start, end, MAX_RANGE_BYTES);
        let fits = middle > start && end - middle <= MAX_RANGE_BYTES as u64;
        if !fits || !self.has_room(now) {
            self.refuse(end);
            return false;
        }
        self.ranges.add_new(now, start, middle, self.pace.copies());
        if middle < end {
            self.ranges.add_new(now, middle, end, self.pace.copies());
        }
        self.carried = end;
        true
    }

    /// The connection has taken over all that the lane had.
    #[inline]
    pub(in crate::session) fn forget_ranges(&mut self) {
        self.ranges.clear();
        self.carried = 0;
    }

    /// Acts on an overdue acknowledgement. True if the lane has stopped working, so that the
    /// connection must take over. `connection_end` is where the connection's frames end.
    #[inline]
    pub(in crate::session) fn has_just_failed(
        &mut self,
        now: Moment,
        outgoing: &Outgoing,
        connection_end: u64,
    ) -> bool {
        if self.ack_deadline().is_none_or(|deadline| now < deadline) {
            return false;
        }
        if self.health.fails_at().is_none() {
            // The acknowledgement alone may have been lost, so ask again before giving up.
            self.health.doubt(now + 2 * (self.pace.answer_time() + SLACK));
            self.wants_probe = true;
            self.repeat_first_missing(now, outgoing, connection_end, 2);
            return false;
        }
        self.health.fail(now, self.numbering.next());
        self.counts.failures += 1;
        self.in_flight.clear();
        self.forget_ranges();
        true
    }

    /// Appends the next datagram to `out`. False if there is none.
    #[inline]
    pub(in crate::session) fn poll<C: Cipher>(
        &mut self,
        now: Moment,
        outgoing: &Outgoing,
        incoming: &mut Incoming,
        out: &mut Vec<u8>,
    ) -> bool {
        if !self.has_path {
            return false;
        }
        self.ranges.forget_before(outgoing.acknowledged());
        let load = self.ranges.take_due(now);
        let is_ack_due = self.ack_due.is_some_and(|due| due <= now);
        if load.is_none() && !is_ack_due && !self.wants_probe && self.response.is_none() {
            return false;
        }
        let is_doubted = self.health.fails_at().is_some();
        let parts = Parts {
            ack: self.take_ack(now, incoming),
            is_probe: std::mem::take(&mut self.wants_probe) || (is_doubted && load.is_some()),
            challenge: None,
            response: self.response.take(),
            range: load.as_ref().map(|load| (load.start, outgoing.get(load.start, load.end))),
        };
        // Without a number nothing is answered, so the lane fails and stays unproven.
        let number = self.numbering.take();
        self.note_sent(now, number.unwrap_or(u32::MAX), &parts);
        let Some(number) = number else { return false };
        let length_before = out.len();
        parts.seal::<C>(&self.keys, number, out);
        if let Some(load) = load {
            self.pace.charge(now, out.len() - length_before);
            self.counts.repairs += u32::from(load.repeats);
        }
        true
    }

    /// When it next has something to do.
    #[inline]
    pub(in crate::session) fn deadline(&self) -> Option<Moment> {
        if !self.has_path {
            return None;
        }
        if self.wants_probe || self.response.is_some() {
            return Some(Moment::START);
        }
        [self.ranges.deadline(), self.ack_due, self.ack_deadline()].into_iter().flatten().min()
    }

    /// Gives the round trip that the acknowledgement shows.
    pub(super) fn handle_ack(
        &mut self,
        now: Moment,
        ack: &DatagramAck,
        outgoing: &mut Outgoing,
    ) -> Result<Option<Duration>, StreamError> {
        self.numbering.check(ack)?;
        outgoing.acknowledge(ack.position, ack.window)?;
        if Some(ack.highest) <= self.highest_acknowledged {
            return Ok(None);
        }
        self.highest_acknowledged = Some(ack.highest);
        self.health.note_acknowledged(ack.highest);
        let mut sent = self.last_probe.filter(|probe| probe.0 == ack.highest).map(|probe| probe.1);
        while let Some(datagram) = self.in_flight.pop_front_if(|it| it.number <= ack.highest) {
            match ack.has_arrived(datagram.number) {
                Some(true) => self.pace.note_arrival(),
                Some(false) => {
                    self.pace.note_loss();
                    self.counts.lost += u32::from(datagram.length > 0);
                }
                None => {}
            }
            if datagram.number == ack.highest {
                sent = Some(datagram.sent);
            }
        }
        // A false delay could hide a queue, so it counts only as far as an honest one can.
        let sample = sent.map(|sent| now.since(sent).saturating_sub(ack.delay.min(2 * ACK_DELAY)));
        if let Some(sample) = sample {
            self.pace.add_round_trip(sample);
        }
        Ok(sample)
    }

    /// Call it after every acknowledgement, by either carrier. Any of them can move the position to
    /// frames whose datagrams were lost earlier, and no timer runs for those.
    pub(in crate::session) fn repair_hole(
        &mut self,
        now: Moment,
        outgoing: &Outgoing,
        connection_end: u64,
    ) {
        let missing = outgoing.acknowledged();
        if !self.in_flight.iter().any(|datagram| datagram.covers(missing)) {
            self.repeat_first_missing(now, outgoing, connection_end, self.pace.copies());
        }
    }

    /// Sends the frames at the acknowledged position again, if they are the lane's to bring.
    fn repeat_first_missing(
        &mut self,
        now: Moment,
        outgoing: &Outgoing,
        connection_end: u64,
        copies: u8,
    ) {
        let start = outgoing.acknowledged();
        self.ranges.forget_before(start);
        if !(connection_end..self.carried).contains(&start) || self.ranges.covers(start) {
            return;
        }
        let end = outgoing.end_within(start, self.carried, MAX_RANGE_BYTES);
        if start < end {
            self.ranges.add_missing(now, start, end, copies);
        }
    }

    fn has_room(&self, now: Moment) -> bool {
        let bytes = self.in_flight.iter().map(|datagram| usize::from(datagram.length)).sum();
        self.in_flight.len() < MAX_IN_FLIGHT && self.pace.has_room(now, bytes, ACK_DELAY)
    }

    fn note_sent(&mut self, now: Moment, number: u32, parts: &Parts<'_>) {
        if parts.is_probe {
            self.last_probe = Some((number, now));
        }
        if self.is_working() && (parts.is_probe || parts.range.is_some()) {
            let (start, frames) = parts.range.unwrap_or_default();
            let length = frames.len() as u16;
            self.in_flight.push_back(InFlight { number, sent: now, start, length });
        }
    }

    /// When the lane is doubted, or fails, unless an acknowledgement comes.
    #[inline]
    fn ack_deadline(&self) -> Option<Moment> {
        let overdue = |oldest: &InFlight| oldest.sent + self.pace.answer_time() + ACK_DELAY + SLACK;
        self.health.fails_at().or_else(|| self.in_flight.front().map(overdue))
    }

    fn take_ack(&mut self, now: Moment, incoming: &mut Incoming) -> Option<DatagramAck> {
        self.ack_due.take()?;
        self.unacknowledged_numbers = 0;
        let (highest, missing) = self.received.0?;
        let delay = now.since(self.last_heard);
        let window = incoming.grant();
        Some(DatagramAck { highest, missing, delay, position: incoming.position(), window })
    }
}

impl InFlight {
    fn covers(&self, position: u64) -> bool {
        (self.start..self.start + u64::from(self.length)).contains(&position)
    }
}
