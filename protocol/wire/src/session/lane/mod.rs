//! The datagram lane: a second carrier of a session's streams, which repairs loss without a round trip.
//!
//! A lane knows no address. The gateway decides where datagrams may go, and validates a new address
//! with [`Lane::challenge`].
//!
//! | Module | Decides | By |
//! |---|---|---|
//! | `rtt`, `recovery` | which datagrams are lost, and when the stream has stalled | RFC 9002 |
//! | `rate` | how fast it may send | RFC 5348 |
//! | `path_mtu` | how long a datagram may be | RFC 8899 |
//! | `redundancy` | whether frames are repeated before any loss is known | the loss, and the harm that repeats do |
//! | `health` | whether it takes frames at all | acknowledgements, and its recent failures |

mod backoff;
mod cpu;
mod datagram;
mod health;
mod keys;
mod numbers;
mod path_mtu;
mod ranges;
mod rate;
mod receive;
mod recovery;
mod redundancy;
mod rtt;
mod send;

use std::time::Duration;

pub use self::cpu::CpuShortage;
use self::cpu::RecentShortage;
use self::datagram::Parts;
pub use self::datagram::{CHALLENGE_BYTES, Challenge, MAX_DATAGRAM_BYTES, MAX_LANE_ID_BYTES};
use self::health::Health;
pub use self::keys::{LaneCipher, LaneKeys};
use self::numbers::{Numbering, ReplayWindow};
use self::path_mtu::PathMtu;
use self::ranges::Ranges;
use self::rate::RateControl;
pub use self::receive::Arrival;
use self::recovery::Recovery;
use self::redundancy::Redundancy;
use self::rtt::RttEstimator;
use super::SavedLane;
use crate::record::Cipher;
use crate::{Moment, capability};

/// How long an acknowledgement may wait for a datagram that it can join.
const ACK_DELAY: Duration = Duration::from_millis(100);

/// What has happened to a lane's datagrams.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct LaneCounts {
    /// Datagrams with frames that did not arrive.
    pub lost: u32,
    /// Datagrams that carried frames which had been sent before.
    pub repairs: u32,
    /// The times that the lane stopped working.
    pub failures: u32,
    /// The times that the lane fell back to the connection because of congestion or an overloaded
    /// end.
    pub fallbacks: u32,
    /// The times that the lane suspended its repeats, because they caused loss or met a queue.
    pub suspensions: u32,
    /// The probes for a longer datagram size that did not arrive.
    pub lost_size_probes: u32,
}

/// One end of a lane.
#[derive(Debug)]
pub struct Lane {
    keys: LaneKeys,
    /// Whether datagrams have an address to go to.
    has_path: bool,
    health: Health,
    rtt: RttEstimator,
    rate: RateControl,
    path_mtu: PathMtu,
    redundancy: Redundancy,
    own_shortage: RecentShortage,
    peer_shortage: RecentShortage,
    /// Whether the other end has agreed to be told of this end's shortage.
    may_tell_shortage: bool,
    counts: LaneCounts,

    numbering: Numbering,
    ranges: Ranges,
    /// Loss detection, which records datagrams only while the lane works.
    recovery: Recovery,
    /// Whether datagrams were declared lost since the last search for holes.
    needs_repair: bool,
    /// The end of the frames that the lane has taken and the connection has not.
    carried: u64,
    /// The end of the last frames that the lane refused. It takes no more until those are
    /// acknowledged, since new frames would only wait behind them at the receiver.
    refused: u64,
    wants_probe: bool,
    /// The last probe's number, and when it left.
    last_probe: Option<(u32, Moment)>,

    received: ReplayWindow,
    /// When the highest number arrived.
    last_heard: Moment,
    /// When the next acknowledgement must be sent. `None` if none is owed.
    ack_due: Option<Moment>,
    /// How far the highest received number has advanced since the last acknowledgement.
    unacknowledged_numbers: u32,
    /// A challenge that the lane has yet to answer.
    response: Option<Challenge>,
}

impl Lane {
    /// A lane that has no path yet. `seed` must be secret from the other end.
    pub fn new(keys: LaneKeys, seed: u64) -> Self {
        Self::restore(SavedLane { keys, next_number: 0, received: None }, seed)
    }

    pub(super) fn restore(saved: SavedLane, seed: u64) -> Self {
        Self {
            keys: saved.keys,
            has_path: false,
            health: Health::new(saved.next_number),
            rtt: RttEstimator::default(),
            rate: RateControl::default(),
            path_mtu: PathMtu::default(),
            redundancy: Redundancy::default(),
            own_shortage: RecentShortage::default(),
            peer_shortage: RecentShortage::default(),
            may_tell_shortage: false,
            counts: LaneCounts::default(),
            numbering: Numbering::new(saved.next_number..saved.keys.cipher.number_limit(), seed),
            ranges: Ranges::default(),
            recovery: Recovery::default(),
            needs_repair: false,
            carried: 0,
            refused: 0,
            wants_probe: false,
            last_probe: None,
            received: ReplayWindow(saved.received),
            last_heard: Moment::START,
            ack_due: None,
            unacknowledged_numbers: 0,
            response: None,
        }
    }

    pub(super) fn save(&self) -> SavedLane {
        SavedLane { keys: self.keys, next_number: self.numbering.next(), received: self.received.0 }
    }

    /// Notes that datagrams have an address to go to, or a new one, and probes that path at once.
    pub fn use_new_path(&mut self) {
        self.has_path = true;
        self.rtt.forget_path();
        self.path_mtu = PathMtu::default();
        self.recovery.forget_size_probe();
        self.probe();
    }

    /// Applies those of the agreed [`capability`] bits that concern a running lane.
    pub fn agree(&mut self, capabilities: u64) {
        self.may_tell_shortage = capabilities & capability::LANE_BUSY != 0;
    }

    /// Notes that this end is short of CPU. Both ends act on that for the next second.
    #[inline]
    pub fn note_shortage(&mut self, now: Moment, shortage: CpuShortage) {
        self.own_shortage.note(now, shortage);
    }

    /// Makes the next datagram ask for an acknowledgement. A working lane fails if none comes.
    pub fn probe(&mut self) {
        self.wants_probe = true;
    }

    /// Appends a datagram of [`CHALLENGE_BYTES`] to `out`, for an address that is not validated.
    /// Returns false if the lane has run out of datagram numbers.
    pub fn challenge<C: Cipher>(&mut self, challenge: Challenge, out: &mut Vec<u8>) -> bool {
        let Some(number) = self.numbering.take() else { return false };
        let parts = Parts { challenge: Some(challenge), ..Parts::default() };
        parts.seal::<C>(&self.keys, number, out);
        true
    }

    /// Whether the lane's datagrams are known to arrive and to be acknowledged.
    #[inline]
    pub fn is_working(&self) -> bool {
        self.health.is_working()
    }

    /// The cipher that seals the lane's datagrams.
    pub fn cipher(&self) -> LaneCipher {
        self.keys.cipher
    }

    /// When the newest datagram came.
    pub fn last_heard(&self) -> Moment {
        self.last_heard
    }

    /// The smoothed round-trip time, or `None` before the first sample.
    pub fn round_trip(&self) -> Option<Duration> {
        self.rtt.measured()
    }

    /// The share of its recent datagrams that were lost, from 0 to 1.
    pub fn loss(&self) -> f32 {
        self.redundancy.loss()
    }

    /// Returns the counts since the last call, and resets them.
    #[inline]
    pub fn take_counts(&mut self) -> LaneCounts {
        std::mem::take(&mut self.counts)
    }

    pub(super) fn shrink(&mut self) {
        self.ranges.shrink();
        self.recovery.shrink();
    }
}
