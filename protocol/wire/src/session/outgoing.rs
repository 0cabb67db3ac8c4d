//! The stream that this end sends, from its first byte that is not acknowledged.

use super::frames::{StreamError, next_frame};

#[derive(Debug, Default)]
pub(super) struct Outgoing {
    /// Whole frames. The first `spent` bytes are acknowledged, and wait to be moved over.
    bytes: Vec<u8>,
    spent: usize,
    acknowledged: u64,
    /// The receiver lets no frame start here or later.
    limit: u64,
    /// No byte from here on has been given to any carrier.
    highest_sent: u64,
}

impl Outgoing {
    pub(super) fn restore(acknowledged: u64, limit: u64, bytes: Vec<u8>) -> Self {
        let highest_sent = acknowledged + bytes.len() as u64;
        Self { bytes, spent: 0, acknowledged, limit, highest_sent }
    }

    pub(super) fn acknowledged(&self) -> u64 {
        self.acknowledged
    }

    pub(super) fn limit(&self) -> u64 {
        self.limit
    }

    #[inline]
    pub(super) fn end(&self) -> u64 {
        self.acknowledged + self.len() as u64
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.bytes.len() - self.spent
    }

    #[inline]
    pub(super) fn memory(&self) -> usize {
        self.bytes.capacity()
    }

    /// Whole frames may be appended to this.
    #[inline]
    pub(super) fn tail(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    /// The range must lie between the acknowledged position and the end.
    #[inline]
    pub(super) fn get(&self, start: u64, end: u64) -> &[u8] {
        let index = |position: u64| self.spent + (position - self.acknowledged) as usize;
        &self.bytes[index(start)..index(end)]
    }

    pub(super) fn note_sent(&mut self, end: u64) {
        self.highest_sent = self.highest_sent.max(end);
    }

    pub(super) fn was_sent(&self, position: u64) -> bool {
        position <= self.highest_sent
    }

    /// Acknowledgements come by two carriers, so an old one may come late. It changes nothing.
    pub(super) fn acknowledge(&mut self, position: u64, window: u32) -> Result<(), StreamError> {
        if !self.was_sent(position) {
            return Err(StreamError::UnsentPosition(position));
        }
        self.limit = self.limit.max(position + u64::from(window));
        if position > self.acknowledged {
            self.spent += (position - self.acknowledged) as usize;
            self.acknowledged = position;
        }
        // Moving what is left only once half is spent keeps the cost linear.
        if self.spent >= self.len() {
            self.bytes.drain(..self.spent);
            self.spent = 0;
        }
        Ok(())
    }

    /// Where the frames from `start` on end that the window lets go.
    #[inline]
    pub(super) fn end_in_window(&self, start: u64) -> u64 {
        if self.end() <= self.limit {
            return self.end();
        }
        let mut position = start;
        while position < self.limit {
            position = self.end_of_frame(position);
        }
        position
    }

    /// Where the frames from `start` on end that fit `room` bytes, and are before `end`.
    pub(super) fn end_within(&self, start: u64, end: u64, room: usize) -> u64 {
        let most = start + room as u64;
        if end <= most {
            return end;
        }
        let mut position = start;
        while let next = self.end_of_frame(position)
            && next <= most
        {
            position = next;
        }
        position
    }

    /// A false acknowledgement can name the middle of a frame. All the rest then counts as one.
    fn end_of_frame(&self, start: u64) -> u64 {
        let mut rest = self.get(start, self.end());
        match next_frame(&mut rest) {
            Ok(_) => self.end() - rest.len() as u64,
            Err(_) => self.end(),
        }
    }

    /// Gives back the room that it does not use.
    pub(super) fn shrink(&mut self) {
        self.bytes.drain(..self.spent);
        self.spent = 0;
        self.bytes.shrink_to_fit();
    }
}
