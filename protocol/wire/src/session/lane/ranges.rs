//! The ranges of the stream that a lane has yet to send, or to send again.

use std::collections::VecDeque;
use std::time::Duration;

use super::datagram::MAX_RANGE_BYTES;
use crate::Moment;

/// A repeat waits this long for new frames that it can travel with: a little over a 60 Hz tick.
const TAIL_DELAY: Duration = Duration::from_millis(20);

/// Whole frames that fit one datagram.
#[derive(Debug, Clone, Copy)]
struct Range {
    start: u64,
    end: u64,
    /// How many more datagrams are to carry it. It is above 0.
    copies: u8,
    due: Moment,
    was_sent: bool,
}

/// What one datagram carries.
pub(super) struct Load {
    pub(super) start: u64,
    pub(super) end: u64,
    /// Whether any of it has been sent before.
    pub(super) repeats: bool,
}

/// In the order of their starts.
#[derive(Debug, Default)]
pub(super) struct Ranges(VecDeque<Range>);

impl Ranges {
    pub(super) fn add_new(&mut self, now: Moment, start: u64, end: u64, copies: u8) {
        self.0.push_back(Range { start, end, copies, due: now, was_sent: false });
    }

    /// Adds the first range that the other end lacks.
    pub(super) fn add_missing(&mut self, now: Moment, start: u64, end: u64, copies: u8) {
        self.0.push_front(Range { start, end, copies, due: now, was_sent: true });
    }

    pub(super) fn covers(&self, position: u64) -> bool {
        self.0.iter().any(|range| (range.start..range.end).contains(&position))
    }

    pub(super) fn forget_before(&mut self, acknowledged: u64) {
        self.0.retain_mut(|range| {
            range.start = range.start.max(acknowledged);
            range.start < range.end
        });
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    pub(super) fn shrink(&mut self) {
        self.0.shrink_to_fit();
    }

    pub(super) fn deadline(&self) -> Option<Moment> {
        self.0.iter().map(|range| range.due).min()
    }

    /// The first range that is due, with as many as fit of the due ones after it and of any before it.
    pub(super) fn take_due(&mut self, now: Moment) -> Option<Load> {
        let first_due = self.0.iter().position(|range| range.due <= now)?;
        let mut last = first_due;
        while self.0.get(last + 1).is_some_and(|next| next.due <= now)
            && self.can_join(first_due, last + 1, last)
        {
            last += 1;
        }
        let mut first = first_due;
        while first > 0 && self.can_join(first - 1, last, first - 1) {
            first -= 1;
        }
        let mut load = Load { start: self.0[first].start, end: self.0[last].end, repeats: false };
        for range in self.0.range_mut(first..=last) {
            load.repeats |= range.was_sent;
            range.was_sent = true;
            range.copies -= 1;
            range.due = now + TAIL_DELAY;
        }
        self.0.retain(|range| range.copies > 0);
        Some(load)
    }

    /// Whether the ranges from `first` to `last` fit one datagram, and the one at `seam` ends where
    /// the next starts.
    fn can_join(&self, first: usize, last: usize, seam: usize) -> bool {
        self.0[seam].end == self.0[seam + 1].start
            && self.0[last].end - self.0[first].start <= MAX_RANGE_BYTES as u64
    }
}
