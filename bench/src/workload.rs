//! Who is in which channel, and what is published.

use std::time::Duration;

pub(crate) use fangate_map::messages::{TICKS_PER_SECOND, time_of};

pub(crate) const PAYLOAD_BYTES: usize = 32;
/// The publishes in each second, in each channel of [`Topology::neighbours`].
pub(crate) const PUBLISHES_PER_NEIGHBOUR: u64 = 10;
const FILLER: &[u8; 20] = b"fangate bench filler";

pub(crate) type Payload = [u8; PAYLOAD_BYTES];

/// The channels lie on a ring, and each client is in a run of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Topology {
    pub(crate) clients: u32,
    pub(crate) channels: u32,
    pub(crate) channels_per_client: u32,
}

impl Topology {
    /// Everybody in one channel.
    pub(crate) fn crowd(clients: u32) -> Self {
        Self { clients, channels: 1, channels_per_client: 1 }
    }

    /// A channel for each client, with `size` members.
    pub(crate) fn neighbours(clients: u32, size: u32) -> Self {
        Self { clients, channels: clients, channels_per_client: size }
    }

    pub(crate) fn channel_size(self) -> u64 {
        u64::from(self.clients) * u64::from(self.channels_per_client) / u64::from(self.channels)
    }

    /// Each client's first channel. Neighbours do not connect one after the other in a game, and
    /// it would flatter a server's caches if they did here.
    pub(crate) fn first_channels(self) -> Vec<u32> {
        shuffled(self.clients, 1).into_iter().map(|place| place % self.channels).collect()
    }

    pub(crate) fn channels_from(self, first: u32) -> Vec<u32> {
        (first..first + self.channels_per_client).map(|channel| channel % self.channels).collect()
    }

    /// The order in which the channels take turns. In ring order a client's whole load would fall
    /// in one tick.
    pub(crate) fn publishing_order(self) -> Vec<u32> {
        shuffled(self.channels, 2)
    }
}

fn shuffled(count: u32, seed: u64) -> Vec<u32> {
    let mut numbers: Vec<_> = (0..count).collect();
    fastrand::Rng::with_seed(seed).shuffle(&mut numbers);
    numbers
}

/// What a payload says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct PayloadHeader {
    pub(crate) channel: u32,
    /// Counts the channel's messages from 0.
    pub(crate) sequence: u32,
    /// The tick in which the message was due.
    pub(crate) tick: u32,
}

impl PayloadHeader {
    /// A publisher's message with this number, when its channels take turns in `order`.
    pub(crate) fn in_turn(order: &[u32], number: u64, tick: u32) -> Self {
        let channels = order.len() as u64;
        let channel = order[(number % channels) as usize];
        Self { channel, sequence: (number / channels) as u32, tick }
    }

    pub(crate) fn encode(self) -> Payload {
        let mut payload = [0; PAYLOAD_BYTES];
        let numbers = [self.channel, self.sequence, self.tick].map(u32::to_le_bytes);
        payload[..12].copy_from_slice(numbers.as_flattened());
        payload[12..].copy_from_slice(FILLER);
        payload
    }

    #[inline]
    pub(crate) fn decode(payload: &[u8]) -> Option<Self> {
        let payload: &Payload = payload.try_into().ok()?;
        let number = |index: usize| u32::from_le_bytes(payload.as_chunks().0[index]);
        (payload[12..] == *FILLER).then(|| Self {
            channel: number(0),
            sequence: number(1),
            tick: number(2),
        })
    }
}

pub(crate) fn ticks_in(time: Duration) -> u32 {
    (time.as_secs_f64() * f64::from(TICKS_PER_SECOND)).ceil() as u32
}
