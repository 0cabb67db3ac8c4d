//! What a path does to its packets.

use std::time::Duration;

use fastrand::Rng;

/// The properties of one direction of a path. The default delivers every packet at once.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct Conditions {
    /// The one-way delay, without any time in a queue.
    pub delay: Duration,
    /// Loss that strikes a share of the packets.
    pub loss: Loss,
    /// Loss that strikes every packet in certain spans of time.
    pub fades: Option<Fades>,
    /// Packets that are overtaken by later ones.
    pub reordering: Option<Reordering>,
    /// A datagram with a longer UDP payload vanishes, and no ICMP error says so. TCP is not
    /// affected, as behind a tunnel that clamps its segment size.
    pub max_datagram_bytes: Option<usize>,
    /// A rate limit that drops and never queues.
    pub policer: Option<Policer>,
    /// A rate limit with a queue.
    pub bottleneck: Option<Bottleneck>,
}

/// Which packets are lost, whatever their size and time. Each share is at least 0 and below 1.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub enum Loss {
    /// No packet is lost.
    #[default]
    None,
    /// Each packet is lost independently of the others.
    Random {
        /// The share of packets that are lost.
        share: f64,
    },
    /// Packets are lost in runs, as in Gilbert's two-state model.
    Bursts {
        /// The share of packets that are lost.
        share: f64,
        /// The mean length of a run, which is at least 1.
        mean_packets: f64,
    },
}

impl Loss {
    /// The chance that the next packet is lost.
    pub(crate) fn chance(self, was_last_lost: bool) -> f64 {
        match self {
            Self::None => 0.0,
            Self::Random { share } => share,
            Self::Bursts { mean_packets, .. } if was_last_lost => 1.0 - 1.0 / mean_packets,
            Self::Bursts { share, mean_packets } => share / (1.0 - share) / mean_packets,
        }
    }
}

/// Spans of time in which every packet is lost, however many are sent.
///
/// Each `period` has one fade, at a random place within it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fades {
    /// How long one fade lasts.
    pub length: Duration,
    /// The mean time from the start of one fade to the start of the next.
    pub period: Duration,
    /// Places the fades. Two directions with the same seed fade together, as a radio link's do.
    pub seed: u64,
}

impl Fades {
    pub(crate) fn covers(self, time: Duration) -> bool {
        assert!(self.length < self.period, "a fade must be shorter than its period");
        let index = (time.as_nanos() / self.period.as_nanos()) as u32;
        // The seed is scrambled first, or neighbouring seeds would give the same fades a period apart.
        let seed = Rng::with_seed(self.seed).u64(..).wrapping_add(index.into());
        let offset = (self.period - self.length).mul_f64(Rng::with_seed(seed).f64());
        let start = self.period * index + offset;
        (start..start + self.length).contains(&time)
    }
}

/// Some packets are held back, so that later ones overtake them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Reordering {
    /// The share of packets that are held back, from 0 to 1.
    pub share: f64,
    /// How long each of those packets is held back.
    pub extra_delay: Duration,
}

/// A token bucket. A packet that finds too few tokens is dropped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Policer {
    /// The rate at which the bucket fills, which is above zero.
    pub bytes_per_second: u64,
    /// The size of the bucket. A longer packet never passes.
    pub burst_bytes: usize,
}

/// A slow link behind a first-in, first-out queue that drops at its tail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bottleneck {
    /// The link's rate, which is above zero.
    pub bytes_per_second: u64,
    /// A packet that finds more than this ahead of it is dropped.
    pub queue_bytes: usize,
}
