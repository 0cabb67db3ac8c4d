//! The round-trip time of one carrier.

use std::time::Duration;

use crate::Moment;

/// Stamps count tenths of a millisecond, and start again at this number.
const STAMP_PERIOD: u64 = 1 << 21;
const STAMP_UNIT_MICROS: u64 = 100;
/// A longer sample says nothing about the path.
const MAX_SAMPLE: Duration = Duration::from_secs(60);

/// A round-trip time and its variation in microseconds, smoothed as in RFC 6298.
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct RoundTrip {
    /// 0 until the first sample.
    smoothed: u32,
    variation: u32,
}

impl RoundTrip {
    pub(super) fn add(&mut self, sample: Duration) {
        let sample = (sample.min(MAX_SAMPLE).as_micros() as u32).max(1);
        if self.smoothed == 0 {
            self.smoothed = sample;
            self.variation = sample / 2;
            return;
        }
        self.variation = (3 * self.variation + self.smoothed.abs_diff(sample)) / 4;
        self.smoothed = (7 * self.smoothed + sample) / 8;
    }

    pub(super) fn smoothed(self) -> Option<Duration> {
        (self.smoothed > 0).then(|| Duration::from_micros(self.smoothed.into()))
    }

    /// The smoothed time plus four times its variation, which few round trips exceed.
    pub(super) fn upper_bound(self) -> Option<Duration> {
        Some(self.smoothed()? + Duration::from_micros(4 * u64::from(self.variation)))
    }
}

/// The stamps in a connection's acknowledgements, by which each end measures without keeping a log.
#[derive(Debug, Default)]
pub(super) struct Stamps {
    /// The other end's last stamp and when it came, until it has been echoed.
    held: Option<(u32, Moment)>,
}

impl Stamps {
    pub(super) fn stamp(now: Moment) -> u32 {
        (units(now.since(Moment::START)) % STAMP_PERIOD) as u32
    }

    pub(super) fn hold(&mut self, now: Moment, stamp: u32) {
        if stamp != 0 {
            self.held = Some((stamp, now));
        }
    }

    pub(super) fn take_echo(&mut self, now: Moment) -> u32 {
        let Some((stamp, arrived)) = self.held.take() else { return 0 };
        ((u64::from(stamp) + units(now.since(arrived))) % STAMP_PERIOD) as u32
    }

    /// The round trip that an echo shows. Rounding can put an echo just ahead of the clock.
    pub(super) fn measure(now: Moment, echo: u32) -> Option<Duration> {
        let elapsed = u64::from(Self::stamp(now).wrapping_sub(echo)) % STAMP_PERIOD;
        let sample = Duration::from_micros(elapsed * STAMP_UNIT_MICROS);
        (echo != 0 && sample < MAX_SAMPLE).then_some(sample)
    }
}

fn units(duration: Duration) -> u64 {
    duration.as_micros() as u64 / STAMP_UNIT_MICROS
}
