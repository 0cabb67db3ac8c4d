//! Which of a lane's datagrams have arrived and which are lost: the loss detection of RFC 9002,
//! section 6.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use super::ACK_DELAY;
use super::datagram::DatagramAck;
use super::rtt::RttEstimator;
use crate::Moment;

/// `kPacketThreshold` (RFC 9002, section 6.1.1).
const PACKET_THRESHOLD: u32 = 3;
/// `kTimeThreshold` (RFC 9002, section 6.1.2), in eighths of the round trip.
const TIME_THRESHOLD_EIGHTHS: u32 = 9;
/// `kGranularity` (RFC 9002, section 6.1.2).
const GRANULARITY: Duration = Duration::from_millis(1);
/// `max_ack_delay`, which includes the time by which the other end's timers may be late (RFC 9000,
/// section 18.2).
const MAX_ACK_DELAY: Duration = ACK_DELAY.saturating_add(Duration::from_millis(40));
/// `kPersistentCongestionThreshold` (RFC 9002, section 7.6.1), in probe timeouts.
const PERSISTENT_CONGESTION_THRESHOLD: u32 = 3;
/// Frames wait for the lane no longer than this, or than one repair takes on a long path. Whatever
/// gathers meanwhile reaches the connection in one burst.
const USUAL_MAX_STALL: Duration = Duration::from_millis(450);
/// Frames never wait for the lane longer than this, so that it never delays a stream by a whole
/// second. A path whose acknowledgements take longer is left to the connection.
const MAX_STALL: Duration = Duration::from_millis(750);
/// RFC 9002 leaves adaptation to reordering to RACK. There, each spurious loss widens the threshold
/// by a quarter of the round trip, up to a whole one (RFC 8985, section 6.2, step 4).
const MAX_REORDERING_QUARTERS: u8 = 4;
/// RACK goes back to the first threshold after this many recoveries (the same step).
const REORDERING_PERSISTENCE: u8 = 16;

/// What is known of a datagram.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    InFlight,
    Arrived,
    /// Declared lost, though a later acknowledgement may still show that the datagram arrived.
    Lost,
    /// The datagram is too old for an acknowledgement to name, or the other end has discarded its
    /// frames.
    Unknown,
}

/// A datagram that the other end must acknowledge.
#[derive(Debug, Clone, Copy)]
pub(super) struct SentDatagram {
    pub(super) number: u32,
    pub(super) sent: Moment,
    /// The range of the stream that it carries, which may be empty.
    pub(super) start: u64,
    pub(super) length: u16,
    /// A size probe may be too long for the path, so its loss says nothing about congestion.
    pub(super) is_size_probe: bool,
    pub(super) fate: Fate,
}

impl SentDatagram {
    #[inline]
    fn range(&self) -> Range<u64> {
        self.start..self.start + u64::from(self.length)
    }
}

/// What an expired timer asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Timeout {
    /// A datagram has passed the time threshold.
    Loss,
    /// The newest datagrams have no acknowledgement (RFC 9002, section 6.2).
    Probe,
    /// The stream has made no progress for too long, whether or not other datagrams arrive.
    Stall,
}

/// In each method, `floor` is where the frames start that only the lane has carried and that are not
/// acknowledged.
#[derive(Debug, Default)]
pub(super) struct Recovery {
    /// The sent datagrams, in the order of their numbers. Each stays until its fate is settled and
    /// its frames are below the floor, so together they show which frames the other end has.
    sent: VecDeque<SentDatagram>,
    largest_acked: Option<u32>,
    pto_count: u8,
    /// What reordering has added to the time threshold. Above 0, the packet threshold is off.
    reordering_quarters: u8,
    losses_since_reordering: u8,
    timer: Option<(Moment, Timeout)>,
}

impl Recovery {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.sent.len()
    }

    #[inline]
    pub(super) fn note_sent(&mut self, datagram: SentDatagram) {
        self.sent.push_back(datagram);
    }

    #[inline]
    pub(super) fn raises_largest_acked(&self, ack: &DatagramAck) -> bool {
        Some(ack.highest) > self.largest_acked
    }

    /// Marks the datagrams that have arrived. Returns when the highest was sent, if it is newly
    /// acknowledged.
    #[inline]
    pub(super) fn note_ack(&mut self, ack: &DatagramAck) -> Option<Moment> {
        self.largest_acked = self.largest_acked.max(Some(ack.highest));
        let mut highest_sent = None;
        let mut was_spurious = false;
        for datagram in self.sent.iter_mut().take_while(|it| it.number <= ack.highest) {
            if matches!(datagram.fate, Fate::InFlight | Fate::Lost)
                && ack.has_arrived(datagram.number) == Some(true)
            {
                was_spurious |= datagram.fate == Fate::Lost;
                datagram.fate = Fate::Arrived;
                highest_sent = (datagram.number == ack.highest).then_some(datagram.sent);
                self.pto_count = 0;
            }
        }
        if was_spurious {
            self.reordering_quarters = MAX_REORDERING_QUARTERS.min(self.reordering_quarters + 1);
            self.losses_since_reordering = 0;
        }
        highest_sent
    }

    /// Declares the datagrams lost that have passed a threshold. Returns true if there are any.
    #[inline]
    pub(super) fn detect_lost(&mut self, now: Moment, rtt: &RttEstimator) -> bool {
        let Some(largest_acked) = self.largest_acked else { return false };
        let mut has_lost = false;
        for datagram in self.sent.iter_mut().take_while(|it| it.number < largest_acked) {
            if datagram.fate != Fate::InFlight {
                continue;
            }
            let age = largest_acked - datagram.number;
            if age > u64::BITS {
                datagram.fate = Fate::Unknown;
            } else if (age >= PACKET_THRESHOLD && self.reordering_quarters == 0)
                || now >= datagram.sent + loss_delay(rtt, self.reordering_quarters)
            {
                datagram.fate = Fate::Lost;
            }
            has_lost |= datagram.fate != Fate::InFlight;
        }
        has_lost
    }

    /// Returns true if the receiver lacks frames of a datagram that it has acknowledged. It has
    /// then discarded all that waited behind a hole, as a gateway does in a live upgrade, so those
    /// datagrams no longer count as arrived.
    #[inline]
    pub(super) fn detect_reneging(&mut self, acknowledged: u64) -> bool {
        let has_arrived = |datagram: &SentDatagram| datagram.fate == Fate::Arrived;
        if !self.sent.iter().any(|it| has_arrived(it) && it.range().contains(&acknowledged)) {
            return false;
        }
        for datagram in &mut self.sent {
            if has_arrived(datagram) && datagram.range().end > acknowledged {
                datagram.fate = Fate::Unknown;
            }
        }
        true
    }

    /// Takes out the oldest datagram if nothing more can be learnt about it. Call it after an
    /// acknowledgement. A lost one waits for the widest threshold, so reordering never counts as loss.
    #[inline]
    pub(super) fn pop_settled(
        &mut self,
        now: Moment,
        floor: u64,
        rtt: &RttEstimator,
    ) -> Option<SentDatagram> {
        let datagram = self.sent.pop_front_if(|datagram| {
            let is_settled = match datagram.fate {
                Fate::InFlight => false,
                Fate::Lost => now >= datagram.sent + loss_delay(rtt, MAX_REORDERING_QUARTERS),
                Fate::Arrived | Fate::Unknown => true,
            };
            is_settled && datagram.range().end <= floor
        })?;
        if datagram.fate == Fate::Lost {
            self.losses_since_reordering = self.losses_since_reordering.saturating_add(1);
            if self.losses_since_reordering >= REORDERING_PERSISTENCE {
                self.reordering_quarters = 0;
            }
        }
        Some(datagram)
    }

    /// The ranges of the datagrams that have one of these fates.
    pub(super) fn ranges(&self, fates: &[Fate]) -> impl Iterator<Item = Range<u64>> {
        self.sent.iter().filter(|it| fates.contains(&it.fate)).map(SentDatagram::range)
    }

    pub(super) fn note_probe_timeout(&mut self) {
        self.pto_count = self.pto_count.saturating_add(1);
    }

    #[inline]
    pub(super) fn timer(&self) -> Option<(Moment, Timeout)> {
        self.timer
    }

    /// Recomputes the timer. Call it after any change, before [`timer`](Self::timer) is read again.
    #[inline]
    pub(super) fn set_timer(&mut self, floor: u64, rtt: &RttEstimator) {
        let is_in_flight = |datagram: &&SentDatagram| datagram.fate == Fate::InFlight;
        let is_awaited =
            |it: &&SentDatagram| it.range().end > floor || (is_in_flight(it) && !it.is_size_probe);
        let pto = rtt.upper_bound() + MAX_ACK_DELAY;
        let stall = self.sent.iter().find(is_awaited).map(|oldest| {
            let limit = (pto + rtt.smoothed_rtt()).clamp(USUAL_MAX_STALL, MAX_STALL);
            (oldest.sent + limit.min(PERSISTENT_CONGESTION_THRESHOLD * pto), Timeout::Stall)
        });
        let loss_or_probe = self.sent.iter().find(is_in_flight).map(|oldest| {
            if Some(oldest.number) < self.largest_acked {
                return (oldest.sent + loss_delay(rtt, self.reordering_quarters), Timeout::Loss);
            }
            let newest = self.sent.back().unwrap_or(oldest);
            (newest.sent + pto * 2_u32.saturating_pow(self.pto_count.into()), Timeout::Probe)
        });
        self.timer = [stall, loss_or_probe].into_iter().flatten().min_by_key(|timer| timer.0);
    }

    /// Forgets the size probe that is on its way, whose result would be about another path.
    pub(super) fn forget_size_probe(&mut self) {
        self.sent.retain(|datagram| !datagram.is_size_probe);
    }

    pub(super) fn clear(&mut self) {
        self.sent.clear();
        self.pto_count = 0;
        self.timer = None;
    }

    pub(super) fn shrink(&mut self) {
        self.sent.shrink_to_fit();
    }
}

/// How long after its sending a datagram is lost, once a later one is acknowledged.
fn loss_delay(rtt: &RttEstimator, reordering_quarters: u8) -> Duration {
    let eighths = TIME_THRESHOLD_EIGHTHS + 2 * u32::from(reordering_quarters);
    (rtt.smoothed_rtt().max(rtt.latest_rtt()) * eighths / 8).max(GRANULARITY)
}
