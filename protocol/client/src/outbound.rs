//! The sending half of a connection.

use fangate_wire::client::FromClient;
use fangate_wire::record::{CipherState, RECORDS_PER_KEY};

use crate::Cipher;

/// A buffer that a burst has grown beyond this is given back.
const KEPT_BYTES: usize = 64 << 10;

/// Frames wait in the clear until the socket asks, so that those of one game frame share a record.
#[derive(Default)]
pub(crate) struct Outbound {
    cipher: Option<CipherState>,
    frames: Vec<u8>,
    sealed: Vec<u8>,
    written: usize,
}

impl Outbound {
    /// Starts with the handshake's opening bytes. Frames are held until there is a cipher.
    pub(crate) fn new(opening: Vec<u8>) -> Self {
        Self { sealed: opening, ..Self::default() }
    }

    pub(crate) fn set_cipher(&mut self, cipher: CipherState) {
        self.cipher = Some(cipher);
    }

    pub(crate) fn agree_on_aes(&mut self) {
        let cipher = self.cipher.as_mut().expect("a welcome comes after the handshake");
        cipher.agree_on_aes(RECORDS_PER_KEY);
    }

    pub(crate) fn push(&mut self, frame: &FromClient<'_>) {
        frame.encode(&mut self.frames);
    }

    pub(crate) fn len(&self) -> usize {
        self.frames.len() + self.sealed.len() - self.written
    }

    pub(crate) fn bytes<C: Cipher>(&mut self) -> &[u8] {
        if let Some(cipher) = &mut self.cipher
            && self.sealed.is_empty()
            && !self.frames.is_empty()
        {
            cipher.seal::<C>(&self.frames, &mut self.sealed);
            self.frames.clear();
            self.frames.shrink_to(KEPT_BYTES);
        }
        &self.sealed[self.written..]
    }

    pub(crate) fn advance(&mut self, count: usize) {
        self.written = self.written.saturating_add(count);
        if self.written >= self.sealed.len() {
            self.written = 0;
            self.sealed.clear();
            self.sealed.shrink_to(KEPT_BYTES);
        }
    }
}
