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
    /// Whether frames leave as they are, since the caller wraps them.
    is_bare: bool,
    frames: Vec<u8>,
    sealed: Vec<u8>,
    written: usize,
}

impl Outbound {
    /// Starts with the handshake's opening bytes. Frames are held until there is a cipher.
    pub(crate) fn new(opening: Vec<u8>) -> Self {
        Self { sealed: opening, ..Self::default() }
    }

    pub(crate) fn bare() -> Self {
        Self { is_bare: true, ..Self::default() }
    }

    pub(crate) fn cipher(&self) -> Option<&CipherState> {
        self.cipher.as_ref()
    }

    /// Whole frames may be appended to this.
    pub(crate) fn frames(&mut self) -> &mut Vec<u8> {
        &mut self.frames
    }

    pub(crate) fn set_cipher(&mut self, cipher: CipherState) {
        self.cipher = Some(cipher);
    }

    pub(crate) fn agree_on_aes(&mut self) {
        if let Some(cipher) = self.cipher.as_mut().filter(|cipher| cipher.aes().is_none()) {
            cipher.agree_on_aes(RECORDS_PER_KEY);
        }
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
        } else if self.is_bare && self.sealed.is_empty() {
            std::mem::swap(&mut self.frames, &mut self.sealed);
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
