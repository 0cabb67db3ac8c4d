//! Records: sealed runs of frame bytes.

mod cipher;
mod state;

use std::marker::PhantomData;

pub use self::cipher::{Cipher, Portable};
pub use self::state::{AesProgress, CipherState, RECORDS_PER_KEY};

/// The length prefix of a record.
pub const HEADER_BYTES: usize = 2;
/// The authentication tag at the end of a record.
pub const TAG_BYTES: usize = 16;
/// The most frame bytes in one record.
pub const MAX_PLAIN_BYTES: usize = u16::MAX as usize - TAG_BYTES;

/// Gathers frame bytes straight into records, so that they are copied once and sealed in place.
#[must_use = "the last record stays in the clear until `finish`"]
pub struct Sealer<'a, C> {
    state: &'a mut CipherState,
    out: &'a mut Vec<u8>,
    /// Where the open record's frame bytes start in `out`.
    start: usize,
    cipher: PhantomData<C>,
}

impl<'a, C: Cipher> Sealer<'a, C> {
    /// Opens a record at the end of `out`.
    pub fn new(state: &'a mut CipherState, out: &'a mut Vec<u8>) -> Self {
        out.extend_from_slice(&[0; HEADER_BYTES]);
        Self { state, start: out.len(), out, cipher: PhantomData }
    }

    /// Adds bytes, starting further records as needed.
    #[inline]
    pub fn push(&mut self, mut bytes: &[u8]) {
        while let room = self.start + MAX_PLAIN_BYTES - self.out.len()
            && bytes.len() > room
        {
            self.out.extend_from_slice(&bytes[..room]);
            bytes = &bytes[room..];
            self.seal_open_record();
            self.out.extend_from_slice(&[0; HEADER_BYTES]);
            self.start = self.out.len();
        }
        self.out.extend_from_slice(bytes);
    }

    /// Seals the last record. If nothing was pushed, nothing is written.
    pub fn finish(mut self) {
        if self.out.len() == self.start {
            self.out.truncate(self.start - HEADER_BYTES);
        } else {
            self.seal_open_record();
        }
    }

    fn seal_open_record(&mut self) {
        let tag = self.state.seal_in_place::<C>(&mut self.out[self.start..]);
        self.out.extend_from_slice(&tag);
        let length = (self.out.len() - self.start) as u16;
        self.out[self.start - HEADER_BYTES..self.start].copy_from_slice(&length.to_be_bytes());
        if self.state.is_mark_due() {
            self.out.extend_from_slice(&(TAG_BYTES as u16).to_be_bytes());
            self.out.extend_from_slice(&self.state.seal_mark::<C>());
        }
    }
}

/// The length that the record at the front of `bytes` declares, once its header is there.
pub fn declared_length(bytes: &[u8]) -> Option<usize> {
    bytes.first_chunk().map(|header| u16::from_be_bytes(*header).into())
}
