//! The named paths of `fangate bench lossy`.

use std::time::Duration;

use crate::{Bottleneck, Conditions, Fades, Loss, Policer, Reordering};

const DELAY: Duration = Duration::from_millis(40);
const USUAL_LOSS: Loss = Loss::Random { share: 0.02 };

/// One of the benchmark's paths. Each has a round trip of 80 ms, and treats both directions alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Profile {
    /// Nothing is lost.
    Clean,
    /// 0.1% of the packets are lost.
    Rare,
    /// 2% of the packets are held back for 25 ms, which is more than a tick at 60 Hz.
    Reordered,
    /// 2% of the packets are lost.
    Random,
    /// 2% of the packets are lost, in runs of 3 on average.
    Bursts,
    /// No packet passes for 50 ms, about every 2 s.
    Fades,
    /// The clients need two thirds of one link, which queues for up to 100 ms and loses 2%.
    Shared,
    /// Each client is policed to 1.5 times its stream's rate, and loses 2%.
    Policed,
    /// Datagrams over 1,000 bytes vanish.
    Narrow,
    /// 2% are lost, and midway the round trip grows by 60 ms.
    Longer,
}

impl Profile {
    /// Every path, in the order of the report.
    pub const ALL: [Self; 10] = [
        Self::Clean,
        Self::Rare,
        Self::Reordered,
        Self::Random,
        Self::Bursts,
        Self::Fades,
        Self::Shared,
        Self::Policed,
        Self::Narrow,
        Self::Longer,
    ];

    /// How many clients send through the one link of [`Self::Shared`].
    pub const CLIENTS_OF_SHARED_LINK: usize = 30;
    /// The longest UDP payload that passes [`Self::Narrow`].
    pub const NARROW_DATAGRAM_BYTES: usize = 1000;

    /// The profile's name on the command line and in the report.
    pub fn name(self) -> &'static str {
        match self {
            Self::Clean => "clean",
            Self::Rare => "rare",
            Self::Reordered => "reordered",
            Self::Random => "random",
            Self::Bursts => "bursts",
            Self::Fades => "fades",
            Self::Shared => "shared",
            Self::Policed => "policed",
            Self::Narrow => "narrow",
            Self::Longer => "longer",
        }
    }

    /// One direction's conditions at the start.
    ///
    /// `needed_bytes_per_second` is what everybody who sends through that [`Path`](crate::Path)
    /// needs by TCP when nothing is lost, with IP headers. Give both directions of a client the
    /// same `fade_seed`.
    pub fn conditions(self, needed_bytes_per_second: u64, fade_seed: u64) -> Conditions {
        let clean = Conditions { delay: DELAY, ..Conditions::default() };
        let bytes_per_second = needed_bytes_per_second * 3 / 2;
        match self {
            Self::Clean => clean,
            Self::Rare => Conditions { loss: Loss::Random { share: 0.001 }, ..clean },
            Self::Reordered => {
                let reordering = Reordering { share: 0.02, extra_delay: Duration::from_millis(25) };
                Conditions { reordering: Some(reordering), ..clean }
            }
            Self::Random | Self::Longer => Conditions { loss: USUAL_LOSS, ..clean },
            Self::Bursts => {
                Conditions { loss: Loss::Bursts { share: 0.02, mean_packets: 3.0 }, ..clean }
            }
            Self::Fades => {
                let length = Duration::from_millis(50);
                let fades = Fades { length, period: Duration::from_secs(2), seed: fade_seed };
                Conditions { fades: Some(fades), ..clean }
            }
            Self::Shared => {
                let queue_bytes = (bytes_per_second / 10) as usize;
                let bottleneck = Bottleneck { bytes_per_second, queue_bytes };
                Conditions { bottleneck: Some(bottleneck), loss: USUAL_LOSS, ..clean }
            }
            Self::Policed => {
                let policer = Policer { bytes_per_second, burst_bytes: 4000 };
                Conditions { policer: Some(policer), loss: USUAL_LOSS, ..clean }
            }
            Self::Narrow => {
                Conditions { max_datagram_bytes: Some(Self::NARROW_DATAGRAM_BYTES), ..clean }
            }
        }
    }

    /// What is added to each direction's delay halfway through a measurement.
    pub fn delay_added_midway(self) -> Duration {
        if self == Self::Longer { Duration::from_millis(30) } else { Duration::ZERO }
    }
}
