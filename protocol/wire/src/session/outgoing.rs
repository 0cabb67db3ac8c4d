//! The stream that this end sends, from its first byte that is not acknowledged.

use std::sync::Arc;

use super::frames::{StreamError, next_frame};
use super::shared_runs::SharedRuns;

#[derive(Debug, Default)]
pub(super) struct Outgoing {
    /// The frames before those of `bytes`. The connection has carried them all, so nothing reads
    /// them unless it is replaced.
    shared: Option<Box<SharedRuns>>,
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
        Self { shared: None, bytes, spent: 0, acknowledged, limit, highest_sent }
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
        self.shared_len() + self.own().len()
    }

    #[inline]
    pub(super) fn shared_len(&self) -> usize {
        self.shared.as_ref().map_or(0, |shared| shared.len())
    }

    #[inline]
    fn own(&self) -> &[u8] {
        &self.bytes[self.spent..]
    }

    #[inline]
    pub(super) fn memory(&self) -> usize {
        self.bytes.capacity() + self.shared.as_ref().map_or(0, |shared| shared.memory())
    }

    /// Whole frames may be appended to this.
    #[inline]
    pub(super) fn tail(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    /// Appends runs that the connection carries now. It must have carried all before them.
    pub(super) fn push_shared(&mut self, runs: impl Iterator<Item = Arc<[u8]>>) {
        let own = &self.bytes[self.spent..];
        let shared = self.shared.get_or_insert_default();
        if !own.is_empty() {
            shared.push(own.into());
        }
        self.bytes.clear();
        self.spent = 0;
        for run in runs {
            shared.push(run);
        }
    }

    /// Takes a copy of the shared runs, so that they can be sent again.
    pub(super) fn unshare(&mut self) {
        if self.shared.is_some() {
            self.bytes = self.to_vec();
            self.spent = 0;
            self.shared = None;
        }
    }

    /// All that is not acknowledged.
    pub(super) fn to_vec(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.len());
        if let Some(shared) = &self.shared {
            shared.append_to(&mut bytes);
        }
        bytes.extend_from_slice(self.own());
        bytes
    }

    /// The range must lie between the acknowledged position and the end, and after the shared runs.
    #[inline]
    pub(super) fn get(&self, start: u64, end: u64) -> &[u8] {
        let own_start = self.acknowledged + self.shared_len() as u64;
        &self.own()[(start - own_start) as usize..(end - own_start) as usize]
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
            let count = (position - self.acknowledged) as usize;
            let of_shared = self.shared.as_mut().map_or(0, |shared| shared.advance(count));
            self.spent += count - of_shared;
            self.acknowledged = position;
        }
        // Moving what is left only once half is spent keeps the cost linear.
        if self.spent >= self.own().len() {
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

    /// Frees unused buffer capacity.
    pub(super) fn shrink(&mut self) {
        self.bytes.drain(..self.spent);
        self.spent = 0;
        self.bytes.shrink_to_fit();
        self.shared.take_if(|shared| shared.len() == 0);
    }
}
