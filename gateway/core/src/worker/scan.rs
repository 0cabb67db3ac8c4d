//! A pass over a table's slots that may take several turns.

use super::effort::{self, Effort};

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
