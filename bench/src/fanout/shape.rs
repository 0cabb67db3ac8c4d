//! The loads whose level a capacity search varies.

use crate::report::Report;
use crate::workload::{PUBLISHES_PER_NEIGHBOUR, Topology};

/// A load that grows with one number, its level.
#[derive(Debug, Clone, Copy)]
pub(super) enum Shape {
    /// The level is publishes a second.
    Crowd { clients: u32 },
    /// The level is the size of each channel.
    Neighbours { clients: u32 },
}

impl Shape {
    pub(super) fn topology(self, level: u32) -> Topology {
        match self {
            Self::Crowd { clients } => Topology::crowd(clients),
            Self::Neighbours { clients } => Topology::neighbours(clients, level),
        }
    }

    pub(super) fn publishes_per_second(self, level: u32) -> u64 {
        match self {
            Self::Crowd { .. } => level.into(),
            Self::Neighbours { clients } => u64::from(clients) * PUBLISHES_PER_NEIGHBOUR,
        }
    }

    pub(super) fn deliveries_per_second(self, level: u32) -> f64 {
        (self.publishes_per_second(level) * self.topology(level).channel_size()) as f64
    }

    pub(super) fn highest_level(self) -> u32 {
        match self {
            Self::Crowd { .. } => 10_000_000,
            Self::Neighbours { clients } => clients.min(10_000),
        }
    }

    pub(super) fn report(self, scenario: &'static str, level: Option<u32>) -> Report {
        let (work, rest) = match self {
            Self::Crowd { clients } => (
                format!("{clients} clients in one channel"),
                level.map_or("the publish rate rises".into(), |rate| {
                    format!("{rate} publishes a second")
                }),
            ),
            Self::Neighbours { clients } => (
                format!(
                    "{clients} clients, a channel each, {PUBLISHES_PER_NEIGHBOUR} publishes a second in each"
                ),
                match level {
                    Some(size) => format!("{size} members in each"),
                    None => "the channel size rises".into(),
                },
            ),
        };
        Report::new(scenario, format!("{work}; {rest}. Encrypted, reliable, 32-byte payloads."))
    }
}
