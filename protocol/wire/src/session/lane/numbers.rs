//! Datagram numbers: those that this end gives out, and those that have arrived.

use std::ops::{Range, RangeInclusive};

use super::datagram::DatagramAck;
use crate::session::StreamError;

/// How many numbers lie between two that are skipped.
const SKIP_GAP: RangeInclusive<u32> = 128..=1024;

/// Assigns datagram numbers. Each is a nonce, so none is used twice. Some are skipped, which
/// exposes a peer that acknowledges datagrams without having received them.
#[derive(Debug)]
pub(super) struct Numbering {
    unused: Range<u32>,
    next_skipped: u32,
    last_skipped: Option<u32>,
    random: fastrand::Rng,
}

impl Numbering {
    pub(super) fn new(unused: Range<u32>, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let next_skipped = unused.start.saturating_add(random.u32(SKIP_GAP));
        Self { unused, next_skipped, last_skipped: None, random }
    }

    /// The lowest number that has not been used or skipped.
    pub(super) fn next(&self) -> u32 {
        self.unused.start
    }

    /// Takes the next number. Returns `None` once the numbers have run out.
    pub(super) fn take(&mut self) -> Option<u32> {
        if self.next() == self.next_skipped {
            self.last_skipped = Some(self.unused.next()?);
            self.next_skipped = self.next().saturating_add(self.random.u32(SKIP_GAP));
        }
        self.unused.next()
    }

    /// A random share from 0 to 1.
    pub(super) fn jitter(&mut self) -> f32 {
        self.random.f32()
    }

    pub(super) fn check(&self, ack: &DatagramAck) -> Result<(), StreamError> {
        if ack.highest >= self.next() {
            return Err(StreamError::UnsentDatagram(ack.highest));
        }
        match self.last_skipped {
            Some(skipped) if ack.has_arrived(skipped) == Some(true) => {
                Err(StreamError::UnsentDatagram(skipped))
            }
            _ => Ok(()),
        }
    }
}

/// The highest number that has arrived, and a bit for each of the 64 before it that has not.
/// Anything older counts as a replay.
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct ReplayWindow(pub(super) Option<(u32, u64)>);

impl ReplayWindow {
    pub(super) fn is_new(self, number: u32) -> bool {
        let Some((highest, missing)) = self.0 else { return true };
        match highest.checked_sub(number) {
            None => true,
            Some(0) => false,
            Some(age) => missing.checked_shr(age - 1).is_some_and(|bits| bits & 1 != 0),
        }
    }

    /// Records a new number. Returns how many numbers it skips, or `None` if it is not the highest.
    pub(super) fn insert(&mut self, number: u32) -> Option<u32> {
        let (passed, older) = match self.0 {
            None => (number, 0),
            Some((highest, missing)) if number < highest => {
                self.0 = Some((highest, missing & !(1 << (highest - number - 1))));
                return None;
            }
            Some((highest, missing)) => {
                (number - highest - 1, missing.checked_shl(number - highest).unwrap_or(0))
            }
        };
        let gap = 1_u64.checked_shl(passed).map_or(u64::MAX, |bit| bit - 1);
        self.0 = Some((number, older | gap));
        Some(passed)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_window_agrees_with_a_plain_set() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut window = ReplayWindow::default();
        let mut seen = BTreeSet::new();
        for _ in 0..20_000 {
            let highest: u32 = seen.last().copied().unwrap_or(0);
            let ahead = if random.u8(..50) == 0 { 100 } else { 5 };
            let number = random.u32(highest.saturating_sub(70)..highest + ahead);
            let is_new = !seen.contains(&number) && number + 64 >= highest;
            assert_eq!(window.is_new(number), is_new, "{number} after {highest}");
            if is_new {
                window.insert(number);
                seen.insert(number);
            }
        }
    }
}
