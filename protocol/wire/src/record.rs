//! Records: sealed runs of frame bytes.

use std::marker::PhantomData;

use chacha20poly1305::{AeadInOut, ChaCha20Poly1305, KeyInit};

/// The length prefix of a record.
pub const HEADER_BYTES: usize = 2;
/// The authentication tag at the end of a record.
pub const TAG_BYTES: usize = 16;
/// The most frame bytes in one record.
pub const MAX_PLAIN_BYTES: usize = u16::MAX as usize - TAG_BYTES;

/// An implementation of ChaCha20-Poly1305 with no associated data. All give the same bytes.
pub trait Cipher {
    /// Encrypts `data` in place and returns its tag of 16 bytes.
    fn seal(key: &[u8; 32], nonce: [u8; 12], data: &mut [u8]) -> [u8; TAG_BYTES];

    /// Decrypts `sealed`, which ends in its tag, in place. False if it is not authentic.
    #[must_use]
    fn open(key: &[u8; 32], nonce: [u8; 12], sealed: &mut [u8]) -> bool;
}

/// The pure Rust cipher, which builds wherever Rust does.
#[derive(Debug, Clone, Copy)]
pub struct Portable;

impl Cipher for Portable {
    fn seal(key: &[u8; 32], nonce: [u8; 12], data: &mut [u8]) -> [u8; TAG_BYTES] {
        ChaCha20Poly1305::new(key.into())
            .encrypt_inout_detached(&nonce.into(), &[], data.into())
            .expect("a record is far below the cipher's length limit")
            .into()
    }

    fn open(key: &[u8; 32], nonce: [u8; 12], sealed: &mut [u8]) -> bool {
        let Some((data, tag)) = sealed.split_last_chunk_mut::<TAG_BYTES>() else { return false };
        ChaCha20Poly1305::new(key.into())
            .decrypt_inout_detached(&nonce.into(), &[], data.into(), &(*tag).into())
            .is_ok()
    }
}

/// The whole cipher state of one direction. It is not `Clone`, since a copy would repeat nonces.
pub struct CipherState {
    key: [u8; 32],
    counter: u64,
}

impl CipherState {
    /// The state before the first record.
    pub const fn new(key: [u8; 32]) -> Self {
        Self { key, counter: 0 }
    }

    /// The key and the counter, for the gateway's live upgrade. Only one copy may go on sealing.
    #[doc(hidden)]
    pub const fn export(&self) -> ([u8; 32], u64) {
        (self.key, self.counter)
    }

    /// The state that was exported.
    #[doc(hidden)]
    pub const fn import(key: [u8; 32], counter: u64) -> Self {
        Self { key, counter }
    }

    /// At a record every nanosecond the counter lasts 584 years, so it needs no check.
    fn next_nonce(&mut self) -> [u8; 12] {
        let mut nonce = [0; 12];
        nonce[4..].copy_from_slice(&self.counter.to_le_bytes());
        self.counter += 1;
        nonce
    }

    pub(crate) fn open<C: Cipher>(&mut self, sealed: &mut [u8]) -> bool {
        let nonce = self.next_nonce();
        sealed.len() >= TAG_BYTES && C::open(&self.key, nonce, sealed)
    }

    /// Appends `frames` to `out` as one or more records.
    pub fn seal<C: Cipher>(&mut self, frames: &[u8], out: &mut Vec<u8>) {
        let mut sealer = Sealer::<C>::new(self, out);
        sealer.push(frames);
        sealer.finish();
    }
}

impl std::fmt::Debug for CipherState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CipherState").field("counter", &self.counter).finish_non_exhaustive()
    }
}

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
        let nonce = self.state.next_nonce();
        let tag = C::seal(&self.state.key, nonce, &mut self.out[self.start..]);
        self.out.extend_from_slice(&tag);
        let length = (self.out.len() - self.start) as u16;
        self.out[self.start - HEADER_BYTES..self.start].copy_from_slice(&length.to_be_bytes());
    }
}

/// The length that the record at the front of `bytes` declares, once its header is there.
pub fn declared_length(bytes: &[u8]) -> Option<usize> {
    bytes.first_chunk().map(|header| u16::from_be_bytes(*header).into())
}
