//! What a lane sends, and when it leaves frames to the connection.
//!
//! In each method, `floor` is where the frames start that are not acknowledged and that the
//! connection has not carried.

use std::ops::Range;
use std::time::Duration;

use super::datagram::{DatagramAck, MAX_RANGE_BYTES, Parts};
use super::path_mtu::PathMtu;
use super::ranges::Purpose;
use super::recovery::{Fate, SentDatagram, Timeout};
use super::redundancy::Repeats;
use super::{CpuShortage, Lane, MAX_LANE_ID_BYTES};
use crate::Moment;
use crate::record::Cipher;
use crate::session::incoming::Incoming;
use crate::session::outgoing::Outgoing;

/// Frames that fill more than two datagrams at once are bulk. One send on the connection is cheaper.
const MAX_BYTES_AT_ONCE: usize = 2 * MAX_RANGE_BYTES;
/// A lane takes no new frames while it keeps a record of this many datagrams.
const MAX_RECORDED_DATAGRAMS: usize = 256;
/// The most bytes that a lane has unacknowledged. The other end keeps twice as much behind a hole.
const MAX_WINDOW_BYTES: u64 = 64 << 10;
/// The connection takes over once datagrams queue for this long, in the network or at a busy host.
/// It is the most that LEDBAT may add (`TARGET` in RFC 6817, section 2.5).
const MAX_QUEUEING_DELAY: Duration = Duration::from_millis(100);

impl Lane {
    /// Whether this many bytes at once go by the connection, however well the lane works.
    #[inline]
    pub(in crate::session) fn is_bulk(bytes: u64) -> bool {
        bytes > MAX_BYTES_AT_ONCE as u64
    }

    /// Leaves the frames up to `end` to the connection.
    pub(in crate::session) fn refuse(&mut self, end: u64) {
        self.refused = end;
    }

    /// Queues these frames on the lane. Returns false if they should go by the connection instead.
    #[inline]
    pub(in crate::session) fn accept(
        &mut self,
        now: Moment,
        frames: Range<u64>,
        outgoing: &Outgoing,
    ) -> bool {
        let bytes = frames.end - frames.start;
        if Self::is_bulk(bytes) {
            self.refuse(frames.end);
            return false;
        }
        if !self.health.takes_frames(now) || outgoing.acknowledged() < self.refused {
            return false;
        }
        self.rate.refill(now);
        let is_congested =
            !self.rate.allows_new_frames() || self.rtt.queueing_delay() > MAX_QUEUEING_DELAY;
        if is_congested || self.shortage(now) == Some(CpuShortage::Overloaded) {
            self.fall_back(now);
            return false;
        }
        let repeats = self.repeats(now);
        // Asks for twice this flush's size, so that the path MTU is known by the time that flushes
        // grow or repeats start.
        self.path_mtu.note_demand(now, 2 * bytes as usize);
        let has_room = self.recovery.len() < MAX_RECORDED_DATAGRAMS
            && frames.end - outgoing.acknowledged() <= MAX_WINDOW_BYTES;
        if !has_room || !self.queue(now, frames.clone(), Purpose::New, repeats, outgoing) {
            self.ranges.forget_from(frames.start);
            self.refuse(frames.end);
            return false;
        }
        self.carried = frames.end;
        true
    }

    /// The connection has taken over all that the lane had.
    #[inline]
    pub(in crate::session) fn forget_ranges(&mut self) {
        self.ranges.clear();
        self.carried = 0;
    }

    /// Handles the recovery timer, and queues the repairs that are needed. Returns false if the
    /// connection must take over all that is not acknowledged.
    #[inline]
    pub(in crate::session) fn recover(
        &mut self,
        now: Moment,
        floor: u64,
        outgoing: &Outgoing,
    ) -> bool {
        let is_timer_due = self.recovery.timer().is_some_and(|(due, _)| now >= due);
        if is_timer_due && !self.handle_timeout(now, floor, outgoing) {
            return false;
        }
        !std::mem::take(&mut self.needs_repair) || self.repair_holes(now, floor, outgoing)
    }

    /// Handles an expired recovery timer. Returns false if the lane has failed.
    fn handle_timeout(&mut self, now: Moment, floor: u64, outgoing: &Outgoing) -> bool {
        // The connection may have carried or acknowledged frames since the timer was set.
        self.recovery.set_timer(floor, &self.rtt);
        match self.recovery.timer().filter(|(due, _)| now >= *due) {
            None => {}
            Some((_, Timeout::Loss)) => {
                self.needs_repair |= self.recovery.detect_lost(now, &self.rtt);
                // The loss timer has hidden the probe timeout, which may be due as well.
                return self.handle_timeout(now, floor, outgoing);
            }
            Some((_, Timeout::Probe)) => {
                self.recovery.note_probe_timeout();
                self.wants_probe = true;
                // The probe carries the oldest frames that may be missing (RFC 9002, section 6.2.4).
                if let Some(hole) = self.holes(floor, &[Fate::Arrived]).first() {
                    let end = outgoing.end_within(hole.start, hole.end, self.path_mtu.capacity());
                    self.queue(now, hole.start..end, Purpose::Repair, Repeats::default(), outgoing);
                }
            }
            Some((_, Timeout::Stall)) => {
                self.fail(now);
                return false;
            }
        }
        true
    }

    /// Queues all the frames that have neither arrived nor are in flight. Returns false if the rate
    /// or the path MTU forbids that.
    fn repair_holes(&mut self, now: Moment, floor: u64, outgoing: &Outgoing) -> bool {
        let holes = self.holes(floor, &[Fate::InFlight, Fate::Arrived]);
        if holes.is_empty() {
            return true;
        }
        self.rate.refill(now);
        let repeats = self.repeats(now);
        let bytes = holes.iter().map(|hole| hole.end - hole.start).sum();
        let is_queued = self.rate.allows_repair(bytes)
            && holes.into_iter().all(|it| self.queue(now, it, Purpose::Repair, repeats, outgoing));
        if !is_queued {
            self.fall_back(now);
            self.forget_ranges();
        }
        is_queued
    }

    /// The lane's frames that are neither queued, nor in a datagram with one of these fates.
    fn holes(&self, floor: u64, fates: &[Fate]) -> Vec<Range<u64>> {
        self.ranges.holes(floor..self.carried, self.recovery.ranges(fates))
    }

    /// Cuts frames into ranges that fit a datagram. Returns false if one frame alone does not fit.
    #[inline]
    fn queue(
        &mut self,
        now: Moment,
        frames: Range<u64>,
        why: Purpose,
        repeats: Repeats,
        outgoing: &Outgoing,
    ) -> bool {
        let mut start = frames.start;
        while start < frames.end {
            let end = outgoing.end_within(start, frames.end, self.path_mtu.capacity());
            if end == start {
                return false;
            }
            self.ranges.add(now, start..end, why, repeats);
            start = end;
        }
        true
    }

    #[inline]
    fn repeats(&self, now: Moment) -> Repeats {
        if self.shortage(now).is_some() || !self.rate.allows_repeats() {
            return Repeats::default();
        }
        self.redundancy.repeats()
    }

    /// The worse of the two ends' CPU shortages.
    #[inline]
    fn shortage(&self, now: Moment) -> Option<CpuShortage> {
        self.own_shortage.at(now).max(self.peer_shortage.at(now))
    }

    /// Leaves a congested path or an overloaded host to the connection for a while.
    fn fall_back(&mut self, now: Moment) {
        self.health.fall_back(now);
        self.rtt.forget_queue();
        self.counts.fallbacks += 1;
    }

    fn fail(&mut self, now: Moment) {
        self.health.fail(now, self.numbering.next());
        self.counts.failures += 1;
        self.recovery.clear();
        self.needs_repair = false;
        self.rtt.forget_queue();
        self.forget_ranges();
        self.path_mtu = PathMtu::after_black_hole();
    }

    /// Appends the next datagram to `out`. Returns false if there is none.
    #[inline]
    pub(in crate::session) fn poll<C: Cipher>(
        &mut self,
        now: Moment,
        floor: u64,
        outgoing: &Outgoing,
        incoming: &mut Incoming,
        out: &mut Vec<u8>,
    ) -> bool {
        if !self.has_path {
            return false;
        }
        self.ranges.forget_before(floor);
        // A late repeat must come well before a repair could, which takes a whole round trip.
        let late_delay = || self.rtt.smoothed_rtt() / 2;
        let load = self.ranges.take_due(now, floor, self.path_mtu.capacity(), late_delay);
        let is_ack_due = self.ack_due.is_some_and(|due| due <= now);
        let shortage = self.own_shortage.at(now).filter(|_| self.may_tell_shortage);
        let mut parts = Parts { shortage, ..Parts::default() };
        if load.is_some() || is_ack_due || self.wants_probe || self.response.is_some() {
            parts.ack = self.take_ack(now, incoming);
            parts.is_probe = std::mem::take(&mut self.wants_probe);
            parts.response = self.response.take();
            parts.range = load.as_ref().map(|it| (it.start, outgoing.get(it.start, it.end)));
        } else if let Some(size) = self.path_mtu.take_probe() {
            // A size probe carries nothing else, since it may well be lost. It is shorter than
            // `size` by the longest lane id, which is added later.
            parts.is_probe = true;
            parts.padded_to = Some(size - MAX_LANE_ID_BYTES);
        } else {
            return false;
        }
        // Once the numbers have run out, the datagram is recorded but not sent. It is never
        // acknowledged, so the lane fails and stays unproven.
        let number = self.numbering.take();
        self.note_sent(now, floor, number.unwrap_or(u32::MAX), &parts);
        let Some(number) = number else { return false };
        let length_before = out.len();
        parts.seal::<C>(&self.keys, number, out);
        if let Some(load) = load {
            self.rate.spend(out.len() - length_before);
            self.counts.repairs += u32::from(load.repeats);
        }
        true
    }

    /// When the lane next has something to do.
    #[inline]
    pub(in crate::session) fn deadline(&self) -> Option<Moment> {
        if !self.has_path {
            return None;
        }
        let wants_to_probe = self.wants_probe || self.path_mtu.is_probe_due();
        if wants_to_probe || self.needs_repair || self.response.is_some() {
            return Some(Moment::START);
        }
        let timer = self.recovery.timer().map(|(due, _)| due);
        [self.ranges.deadline(), self.ack_due, timer].into_iter().flatten().min()
    }

    #[inline]
    fn note_sent(&mut self, now: Moment, floor: u64, number: u32, parts: &Parts<'_>) {
        if parts.is_probe {
            self.last_probe = Some((number, now));
        }
        if self.is_working() && (parts.is_probe || parts.range.is_some()) {
            let (start, frames) = parts.range.unwrap_or_default();
            self.recovery.note_sent(SentDatagram {
                number,
                sent: now,
                start,
                length: frames.len() as u16,
                is_size_probe: parts.padded_to.is_some(),
                fate: Fate::InFlight,
            });
            self.recovery.set_timer(floor, &self.rtt);
        }
    }

    #[inline]
    fn take_ack(&mut self, now: Moment, incoming: &mut Incoming) -> Option<DatagramAck> {
        self.ack_due.take()?;
        self.unacknowledged_numbers = 0;
        let (highest, missing) = self.received.0?;
        let delay = now.since(self.last_heard);
        let window = incoming.grant();
        Some(DatagramAck { highest, missing, delay, position: incoming.position(), window })
    }
}
