//! The ranges of the stream that a lane has yet to send, or to send again.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use super::redundancy::Repeats;
use crate::Moment;

/// A prompt repeat waits this long for new frames that it can travel with: a little over a 60 Hz tick.
const PROMPT_DELAY: Duration = Duration::from_millis(20);
/// On a path with bursts of loss, a stream with at most this many unacknowledged bytes repeats all
/// of them in every datagram. That fits a player's input, and costs about as much as further
/// datagrams would.
const SMALL_STREAM_BYTES: u64 = 320;

/// Whole frames that fit one datagram.
#[derive(Debug, Clone, Copy)]
struct Pending {
    start: u64,
    end: u64,
    /// How many more datagrams must carry the range, apart from a late repeat.
    prompt_sends: u8,
    has_late_repeat: bool,
    due: Moment,
    was_sent: bool,
}

/// What one datagram carries.
pub(super) struct DatagramRange {
    pub(super) start: u64,
    pub(super) end: u64,
    /// Whether any of it has been sent before.
    pub(super) repeats: bool,
}

/// Whether a range is sent for the first time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    New,
    Repair,
}

/// The ranges that wait to be sent, sorted by their starts. None overlaps another.
#[derive(Debug, Default)]
pub(super) struct Ranges(VecDeque<Pending>);

impl Ranges {
    #[inline]
    pub(super) fn add(&mut self, now: Moment, range: Range<u64>, why: Purpose, repeats: Repeats) {
        let pending = Pending {
            start: range.start,
            end: range.end,
            prompt_sends: 1 + repeats.prompt,
            has_late_repeat: repeats.late,
            due: now,
            was_sent: why == Purpose::Repair,
        };
        match why {
            Purpose::New => self.0.push_back(pending),
            Purpose::Repair => {
                let index = self.0.partition_point(|other| other.start < range.start);
                self.0.insert(index, pending);
            }
        }
    }

    /// The parts of `within` that neither these ranges nor those of `covered` hold.
    pub(super) fn holes(
        &self,
        within: Range<u64>,
        covered: impl Iterator<Item = Range<u64>>,
    ) -> Vec<Range<u64>> {
        let mut covered = Vec::from_iter(covered.chain(self.0.iter().map(|it| it.start..it.end)));
        covered.push(within.end..u64::MAX);
        covered.sort_unstable_by_key(|range| range.start);
        let mut holes = Vec::new();
        let mut position = within.start;
        for range in covered {
            if range.start > position {
                holes.push(position..range.start);
            }
            position = position.max(range.end);
        }
        holes
    }

    #[inline]
    pub(super) fn forget_before(&mut self, acknowledged: u64) {
        while self.0.pop_front_if(|range| range.end <= acknowledged).is_some() {}
        if let Some(first) = self.0.front_mut() {
            first.start = first.start.max(acknowledged);
        }
    }

    pub(super) fn forget_from(&mut self, position: u64) {
        self.0.retain(|range| range.start < position);
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    pub(super) fn shrink(&mut self) {
        self.0.shrink_to_fit();
    }

    #[inline]
    pub(super) fn deadline(&self) -> Option<Moment> {
        self.0.iter().map(|range| range.due).min()
    }

    /// Takes the first range that is due, with the due ones after it and the prompt repeats before
    /// it, as far as they fit `capacity`. `floor` is where the unacknowledged frames start, and
    /// `late_delay` how long a late repeat waits.
    #[inline]
    pub(super) fn take_due(
        &mut self,
        now: Moment,
        floor: u64,
        capacity: usize,
        late_delay: impl Fn() -> Duration,
    ) -> Option<DatagramRange> {
        let ranges = &mut self.0;
        let mut first = ranges.iter().position(|range| range.due <= now)?;
        let mut last = first;
        let fits = |start: u64, end: u64| end - start <= capacity as u64;
        while ranges.get(last + 1).is_some_and(|next| {
            next.due <= now && next.start == ranges[last].end && fits(ranges[first].start, next.end)
        }) {
            last += 1;
        }
        let end = ranges[last].end;
        while first > 0
            && let earlier = ranges[first - 1]
            && earlier.prompt_sends > 0
            && earlier.end == ranges[first].start
            && fits(earlier.start, end)
        {
            first -= 1;
        }
        let mut load = DatagramRange { start: ranges[first].start, end, repeats: false };
        if ranges[last].has_late_repeat && end - floor <= SMALL_STREAM_BYTES {
            load.repeats = floor < load.start;
            load.start = floor;
            first = 0;
        }
        for range in ranges.range_mut(first..=last) {
            load.repeats |= range.was_sent;
            range.was_sent = true;
            if range.prompt_sends > 0 {
                range.prompt_sends -= 1;
            } else if range.due <= now {
                range.has_late_repeat = false;
            }
            let is_late_next = range.prompt_sends == 0 && range.has_late_repeat;
            range.due = now + if is_late_next { late_delay() } else { PROMPT_DELAY };
        }
        ranges.retain(|range| range.prompt_sends > 0 || range.has_late_repeat);
        Some(load)
    }
}
