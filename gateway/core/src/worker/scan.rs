//! A pass over a table's slots that may take several turns.

use std::time::Duration;

use super::effort::{self, Effort};
use crate::Moment;
use crate::time::Ticker;

/// The slots that a pass has yet to visit. The default has none.
#[derive(Default)]
pub(super) struct Scan(std::ops::Range<usize>);

impl Scan {
    pub(super) fn over(slots: usize) -> Self {
        Self(0..slots)
    }

    pub(super) fn is_done(&self) -> bool {
        self.0.is_empty()
    }

    /// `None` once the pass is done or `effort` is spent.
    pub(super) fn next(&mut self, effort: &mut Effort) -> Option<usize> {
        if effort.is_spent() {
            return None;
        }
        let slot = self.0.next()?;
        effort.spend(effort::VISIT);
        Some(slot)
    }
}

/// A periodic pass over every session.
#[derive(Default)]
pub(super) struct Sweep {
    ticker: Ticker,
    scan: Scan,
}

impl Sweep {
    /// Starts a pass if one is due and the last is done, and says whether it did.
    pub(super) fn start_if_due(&mut self, now: Moment, period: Duration, slots: usize) -> bool {
        let starts = self.scan.is_done() && self.ticker.fires(now, period);
        if starts {
            self.scan = Scan::over(slots);
        }
        starts
    }

    /// The next slot. `None` once the pass is done or `effort` is spent.
    pub(super) fn next(&mut self, effort: &mut Effort) -> Option<usize> {
        self.scan.next(effort)
    }

    /// When it next has work.
    pub(super) fn deadline(&self, now: Moment) -> Moment {
        if self.scan.is_done() { self.ticker.next } else { now }
    }
}
