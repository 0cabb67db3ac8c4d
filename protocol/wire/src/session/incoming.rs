//! The stream that this end receives. It takes each byte once, from whichever carrier brings it first.

use std::collections::BTreeMap;

use super::frames::{StreamError, stream_bytes};

/// The most that ranges may cost while they wait for an earlier one. It is twice the largest window
/// of a lane, since ranges overlap.
const MAX_EARLY_BYTES: usize = 128 << 10;
/// What a waiting range costs beside its bytes.
const RANGE_OVERHEAD: usize = 64;

#[derive(Debug)]
pub(super) struct Incoming {
    /// Every byte before this has been taken.
    position: u64,
    /// Where the connection's next stream frame starts.
    cursor: u64,
    /// The sender was told to start no frame here or later.
    limit: u64,
    window: u32,
    is_paused: bool,
    /// The ranges that arrived ahead of a hole. They are boxed, since there rarely are any.
    early: Option<Box<EarlyRanges>>,
}

/// Ranges from the lane that lie beyond the position. A connection leaves no gap, so none of its
/// frames ever waits.
#[derive(Debug, Default)]
struct EarlyRanges {
    by_start: BTreeMap<u64, Box<[u8]>>,
    /// What they cost together.
    bytes: usize,
}

/// What became of a range from the lane.
pub(super) enum Taken<'a> {
    /// These frames are new, and next. There may be none.
    Next(&'a [u8]),
    /// The range waits for the bytes before it.
    Early,
    /// There is no room for it to wait, so it counts as lost.
    Dropped,
}

impl Incoming {
    pub(super) fn new(window: u32) -> Self {
        Self::restore(0, 0, window.into(), window)
    }

    pub(super) fn restore(position: u64, cursor: u64, limit: u64, window: u32) -> Self {
        Self { position, cursor, limit, window, is_paused: false, early: None }
    }

    pub(super) fn position(&self) -> u64 {
        self.position
    }

    pub(super) fn cursor(&self) -> u64 {
        self.cursor
    }

    pub(super) fn limit(&self) -> u64 {
        self.limit
    }

    #[inline]
    pub(super) fn memory(&self) -> usize {
        self.early.as_ref().map_or(0, |early| early.bytes)
    }

    /// Whether that changed anything.
    pub(super) fn set_paused(&mut self, is_paused: bool) -> bool {
        std::mem::replace(&mut self.is_paused, is_paused) != is_paused
    }

    /// Whether the sender has used a quarter of its window, and can be given more.
    pub(super) fn should_grant(&self) -> bool {
        let window = u64::from(self.window);
        !self.is_paused && self.position + window >= self.limit + window / 4
    }

    /// The window to announce now. A pause lets it run out, and never takes any back.
    pub(super) fn grant(&mut self) -> u32 {
        if !self.is_paused {
            self.limit = self.limit.max(self.position + u64::from(self.window));
        }
        self.limit.saturating_sub(self.position) as u32
    }

    pub(super) fn seek(&mut self, position: u64) -> Result<(), StreamError> {
        if position > self.position {
            return Err(StreamError::Gap(position));
        }
        self.cursor = position;
        Ok(())
    }

    /// Counts the connection's next stream frame. Returns false if the frame is a duplicate.
    #[inline(always)]
    pub(super) fn take_frame(&mut self, length: usize) -> Result<bool, StreamError> {
        let start = self.cursor;
        self.cursor += stream_bytes(length);
        if start == self.position {
            self.position = self.cursor;
            return Ok(true);
        }
        if start < self.position { Ok(false) } else { Err(StreamError::Gap(start)) }
    }

    #[inline]
    pub(super) fn take_new_frames(&mut self, bytes: usize) {
        assert_eq!(self.cursor, self.position, "the frames are not new");
        self.cursor += bytes as u64;
        self.position = self.cursor;
    }

    pub(super) fn take_range<'a>(
        &mut self,
        start: u64,
        frames: &'a [u8],
    ) -> Result<Taken<'a>, StreamError> {
        if start >= self.limit {
            return Err(StreamError::BeyondWindow(start));
        }
        if start <= self.position {
            return Ok(Taken::Next(self.take_rest(start, frames)));
        }
        let early = self.early.get_or_insert_default();
        let waiting = early.by_start.get(&start).map(|frames| frames.len());
        if waiting.is_some_and(|length| length >= frames.len()) {
            return Ok(Taken::Early);
        }
        let cost = frames.len() + RANGE_OVERHEAD - waiting.map_or(0, |it| it + RANGE_OVERHEAD);
        if early.bytes + cost > MAX_EARLY_BYTES {
            return Ok(Taken::Dropped);
        }
        early.bytes += cost;
        early.by_start.insert(start, frames.into());
        Ok(Taken::Early)
    }

    /// The new frames of a range that need wait no longer.
    #[inline]
    pub(super) fn pop_ready(&mut self) -> Option<Vec<u8>> {
        let early = self.early.as_mut()?;
        let first = early.by_start.first_entry().filter(|entry| *entry.key() <= self.position)?;
        let (start, frames) = first.remove_entry();
        early.bytes -= frames.len() + RANGE_OVERHEAD;
        self.early.take_if(|early| early.by_start.is_empty());
        Some(self.take_rest(start, &frames).to_vec())
    }

    fn take_rest<'a>(&mut self, start: u64, frames: &'a [u8]) -> &'a [u8] {
        let known = usize::try_from(self.position - start).unwrap_or(usize::MAX);
        let rest = frames.get(known..).unwrap_or_default();
        self.position += rest.len() as u64;
        rest
    }
}
