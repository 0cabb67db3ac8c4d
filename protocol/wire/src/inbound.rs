//! Turns the bytes of a connection, however they were cut, into whole frames.

use std::marker::PhantomData;

use crate::Reason;
use crate::codec::{DecodeError, Reader};
use crate::record::{
    self, Cipher, CipherState, HEADER_BYTES, Portable, RECORDS_PER_KEY, TAG_BYTES,
};

/// Why a stream cannot be read further.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InboundError {
    /// A record failed authentication.
    #[error("a record failed authentication: it was altered, replayed or reordered")]
    BadRecord,
    /// A frame declared a length above the limit.
    #[error("a frame of {length} bytes is over the limit of {limit}")]
    FrameTooLarge {
        /// What it declared.
        length: u64,
        /// What is allowed.
        limit: usize,
    },
    /// A frame was malformed.
    #[error(transparent)]
    Malformed(#[from] DecodeError),
}

impl InboundError {
    /// The reason to close with.
    pub fn reason(&self) -> Reason {
        match self {
            Self::BadRecord => Reason::BAD_RECORD,
            Self::FrameTooLarge { .. } => Reason::FRAME_TOO_LARGE,
            Self::Malformed(_) => Reason::PROTOCOL_ERROR,
        }
    }
}

/// The receiving half of a connection or link.
///
/// The buffer holds only bytes that have arrived, never what a length promises, and is decrypted in
/// place. After an error the connection must be closed.
#[derive(Debug)]
pub struct Inbound<C = Portable> {
    cipher: Option<CipherState>,
    /// Read frames, then unread frame bytes, then a gap, then unopened records.
    buffer: Vec<u8>,
    plain_start: usize,
    plain_end: usize,
    sealed_start: usize,
    max_frame_bytes: usize,
    implementation: PhantomData<fn() -> C>,
}

impl<C: Cipher> Inbound<C> {
    /// Reads records with `cipher`, or bare frames without one.
    pub fn new(cipher: Option<CipherState>, max_frame_bytes: usize) -> Self {
        Self {
            cipher,
            buffer: Vec::new(),
            plain_start: 0,
            plain_end: 0,
            sealed_start: 0,
            max_frame_bytes,
            implementation: PhantomData,
        }
    }

    /// The cipher, the unread frame bytes and the unopened records, for the gateway's live upgrade.
    #[doc(hidden)]
    pub fn export(&self) -> (Option<&CipherState>, &[u8], &[u8]) {
        let plain = &self.buffer[self.plain_start..self.plain_end];
        (self.cipher.as_ref(), plain, &self.buffer[self.sealed_start..])
    }

    /// The state that was exported.
    #[doc(hidden)]
    pub fn import(
        cipher: Option<CipherState>,
        plain: &[u8],
        sealed: &[u8],
        max_frame_bytes: usize,
    ) -> Self {
        let buffer = [plain, sealed].concat();
        let plain_end = plain.len();
        Self { buffer, plain_end, sealed_start: plain_end, ..Self::new(cipher, max_frame_bytes) }
    }

    /// Follows the sender's marks in the records that are not open yet, if there are records at all.
    /// A record is opened only when a frame needs it.
    pub fn expect_aes(&mut self) {
        if let Some(cipher) = &mut self.cipher {
            cipher.agree_on_aes(RECORDS_PER_KEY);
        }
    }

    /// `None` if there are no records.
    pub fn cipher(&self) -> Option<&CipherState> {
        self.cipher.as_ref()
    }

    /// Changes the limit for later frames.
    pub fn set_max_frame_bytes(&mut self, max_frame_bytes: usize) {
        self.max_frame_bytes = max_frame_bytes;
    }

    /// Adds bytes from the socket.
    pub fn push(&mut self, bytes: &[u8]) {
        // Moving what is left only once half is spent keeps the cost linear.
        if self.buffered() <= self.buffer.len() / 2 {
            self.compact();
        }
        self.buffer.extend_from_slice(bytes);
    }

    /// The next whole frame, without its length, or `None` until more bytes arrive.
    #[inline(always)]
    pub fn next_frame(&mut self) -> Result<Option<&[u8]>, InboundError> {
        // Nearly every frame is short, and lies in a record that is open already.
        if let [length @ ..0x80, ref rest @ ..] = self.buffer[self.plain_start..self.plain_end]
            && usize::from(length) <= rest.len().min(self.max_frame_bytes)
        {
            let start = self.plain_start + 1;
            self.plain_start = start + usize::from(length);
            return Ok(Some(&self.buffer[start..self.plain_start]));
        }
        self.next_frame_slowly()
    }

    /// Offers `take` the short frames that are already decrypted, until it refuses one. Returns the
    /// number of bytes taken, length prefixes included. Unlike a loop over [`Self::next_frame`],
    /// this keeps its position in a register.
    #[inline(always)]
    pub fn take_short_frames(&mut self, mut take: impl FnMut(&[u8]) -> bool) -> usize {
        let open = &self.buffer[self.plain_start..self.plain_end];
        let longest = self.max_frame_bytes.min(0x7f);
        let mut rest = open;
        while let [length, ref body @ ..] = *rest
            && usize::from(length) <= longest
            && let Some((frame, after)) = body.split_at_checked(length.into())
            && take(frame)
        {
            rest = after;
        }
        let taken = open.len() - rest.len();
        self.plain_start += taken;
        taken
    }

    fn next_frame_slowly(&mut self) -> Result<Option<&[u8]>, InboundError> {
        loop {
            let mut plain = Reader(&self.buffer[self.plain_start..self.plain_end]);
            match plain.number::<u64>("length") {
                Ok(length) if length > self.max_frame_bytes as u64 => {
                    return Err(InboundError::FrameTooLarge {
                        length,
                        limit: self.max_frame_bytes,
                    });
                }
                Ok(length) if length as usize <= plain.0.len() => {
                    let start = self.plain_end - plain.0.len();
                    self.plain_start = start + length as usize;
                    return Ok(Some(&self.buffer[start..self.plain_start]));
                }
                Ok(_) | Err(DecodeError::Truncated(_)) => {}
                Err(error) => return Err(error.into()),
            }
            if !self.open_next_record()? {
                return Ok(None);
            }
        }
    }

    /// How many bytes have arrived and are not yet read as frames.
    pub fn buffered(&self) -> usize {
        self.plain_end - self.plain_start + self.buffer.len() - self.sealed_start
    }

    /// How many bytes of memory it holds.
    pub fn capacity(&self) -> usize {
        self.buffer.capacity()
    }

    /// Swaps buffers with `spare` if nothing is buffered.
    ///
    /// Called before `push` and after the last frame, it lets many connections share one buffer:
    /// only those left with part of a frame keep memory.
    pub fn swap_buffer(&mut self, spare: &mut Vec<u8>) {
        if self.buffered() == 0 {
            self.compact();
            spare.clear();
            std::mem::swap(&mut self.buffer, spare);
        }
    }

    fn compact(&mut self) {
        let plain_bytes = self.plain_end - self.plain_start;
        self.buffer.copy_within(self.plain_start..self.plain_end, 0);
        self.buffer.drain(plain_bytes..self.sealed_start);
        self.plain_start = 0;
        self.plain_end = plain_bytes;
        self.sealed_start = plain_bytes;
    }

    fn open_next_record(&mut self) -> Result<bool, InboundError> {
        let Some(cipher) = &mut self.cipher else {
            let has_more = self.sealed_start < self.buffer.len();
            self.plain_end = self.buffer.len();
            self.sealed_start = self.buffer.len();
            return Ok(has_more);
        };
        let Some(length) = record::declared_length(&self.buffer[self.sealed_start..]) else {
            return Ok(false);
        };
        let start = self.sealed_start + HEADER_BYTES;
        let Some(sealed) = self.buffer.get_mut(start..start + length) else { return Ok(false) };
        if !cipher.open::<C>(sealed) {
            return Err(InboundError::BadRecord);
        }
        let plain_bytes = length - TAG_BYTES;
        if self.plain_start == self.plain_end {
            self.plain_start = start;
            self.plain_end = start;
        } else {
            // A frame spans records, so its parts have to be joined.
            self.buffer.copy_within(start..start + plain_bytes, self.plain_end);
        }
        self.plain_end += plain_bytes;
        self.sealed_start = start + length;
        Ok(true)
    }
}
