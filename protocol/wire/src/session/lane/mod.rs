//! The datagram lane: a second carrier of a session's streams, which repairs loss without a round trip.
//!
//! It knows no address. The gateway decides where datagrams may go, and proves a new address with
//! [`Lane::challenge`].

mod datagram;
mod health;
mod keys;
mod numbers;
mod pace;
mod ranges;
mod receive;
mod send;

use std::collections::VecDeque;
use std::time::Duration;

use self::datagram::Parts;
pub use self::datagram::{CHALLENGE_BYTES, Challenge, MAX_DATAGRAM_BYTES, MAX_LANE_ID_BYTES};
use self::health::Health;
pub use self::keys::{LaneCipher, LaneKeys};
use self::numbers::{Numbering, ReplayWindow};
use self::pace::Pace;
use self::ranges::Ranges;
pub use self::receive::Arrival;
use super::SavedLane;
use crate::Moment;
use crate::record::Cipher;

/// How long an acknowledgement may wait for a datagram that it can join.
const ACK_DELAY: Duration = Duration::from_millis(100);

/// What has happened to a lane's datagrams.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct LaneCounts {
    /// Those with frames that did not arrive.
    pub lost: u32,
    /// Those that carried frames a further time.
    pub repairs: u32,
    /// The times that the lane stopped working.
    pub failures: u32,
}

/// A datagram that the other end must acknowledge.
#[derive(Debug, Clone, Copy)]
struct InFlight {
    number: u32,
    sent: Moment,
    /// The range that it carries, which may be empty.
    start: u64,
    length: u16,
}

/// One end of a lane.
#[derive(Debug)]
pub struct Lane {
    keys: LaneKeys,
    /// Whether datagrams have an address to go to.
    has_path: bool,
    health: Health,
    pace: Pace,
    counts: LaneCounts,

    numbering: Numbering,
    ranges: Ranges,
    /// In the order of their numbers. It is empty unless the lane works.
    in_flight: VecDeque<InFlight>,
    /// The highest number that the other end has acknowledged.
    highest_acknowledged: Option<u32>,
    /// Where the frames end that it has taken and the connection has not.
    carried: u64,
    /// Where the last frames end that it refused. It takes no more until those are acknowledged,
    /// since they would only wait behind them.
    refused: u64,
    wants_probe: bool,
    /// The last probe's number, and when it left.
    last_probe: Option<(u32, Moment)>,

    received: ReplayWindow,
    /// When the highest number arrived.
    last_heard: Moment,
    /// Present exactly while it owes an acknowledgement.
    ack_due: Option<Moment>,
    /// The numbers that have gone by since its last acknowledgement.
    unacknowledged_numbers: u32,
    /// A challenge that it has yet to answer.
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
            pace: Pace::default(),
            counts: LaneCounts::default(),
            numbering: Numbering::new(saved.next_number..saved.keys.cipher.number_limit(), seed),
            ranges: Ranges::default(),
            in_flight: VecDeque::new(),
            highest_acknowledged: None,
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

    /// Its datagrams have an address to go to, or a new one. It probes that at once.
    pub fn use_new_path(&mut self) {
        self.has_path = true;
        self.pace.forget_path();
        self.probe();
    }

    /// Has its next datagram ask for an answer. A working lane fails if none comes.
    pub fn probe(&mut self) {
        self.wants_probe = true;
    }

    /// Appends a datagram of [`CHALLENGE_BYTES`] to `out`, for an address that is not proven. False
    /// if the lane can send no more.
    pub fn challenge<C: Cipher>(&mut self, challenge: Challenge, out: &mut Vec<u8>) -> bool {
        let Some(number) = self.numbering.take() else { return false };
        let parts = Parts { challenge: Some(challenge), ..Parts::default() };
        parts.seal::<C>(&self.keys, number, out);
        true
    }

    /// Whether its datagrams are known to arrive, and to be answered.
    #[inline]
    pub fn is_working(&self) -> bool {
        self.health.is_working()
    }

    /// What seals its datagrams.
    pub fn cipher(&self) -> LaneCipher {
        self.keys.cipher
    }

    /// When the newest datagram came.
    pub fn last_heard(&self) -> Moment {
        self.last_heard
    }

    /// `None` before any sample.
    pub fn round_trip(&self) -> Option<Duration> {
        self.pace.round_trip()
    }

    /// The share of its recent datagrams that were lost, from 0 to 1.
    pub fn loss(&self) -> f32 {
        self.pace.loss()
    }

    /// What has happened since the last call.
    #[inline]
    pub fn take_counts(&mut self) -> LaneCounts {
        std::mem::take(&mut self.counts)
    }

    pub(super) fn shrink(&mut self) {
        self.ranges.shrink();
        self.in_flight.shrink_to_fit();
    }
}
