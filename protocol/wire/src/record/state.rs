//! The keys and nonces of one direction.
//!
//! A direction starts on ChaCha20-Poly1305 under its split key. Once AES is agreed, an empty record
//! is a *mark*: the records after it are under the next AES key. So the first mark changes the
//! cipher, and each later one only the key.

use std::num::NonZeroU32;

use hkdf::Hkdf;
use sha2::Sha256;

use super::{Cipher, Sealer, TAG_BYTES};

/// How many records one AES key seals before its mark. They hold at most 2^32 bytes, and RFC 8446,
/// section 5.5, allows a key 2^38.5.
pub const RECORDS_PER_KEY: NonZeroU32 = NonZeroU32::new(1 << 16).unwrap();

/// The HKDF label of the keys for records. Every other purpose has a label of its own.
const AES_RECORDS_LABEL: &[u8] = b"fangate records aes-256-gcm";

/// The whole cipher state of one direction. It is not `Clone`, since a copy would repeat nonces.
pub struct CipherState {
    /// What the handshake's `Split` gave for this direction.
    split_key: [u8; 32],
    /// How many records the present key has sealed or opened, which is the next nonce.
    counter: u64,
    /// The progress of the AES keys. `None` unless both ends have agreed on AES.
    aes: Option<AesProgress>,
    /// The present key: the split key until the first mark.
    key: [u8; 32],
}

/// How far a direction has come with AES.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AesProgress {
    /// The marks so far, which is also the number of the present key.
    pub marks: u64,
    /// After how many records a sender marks again. A receiver follows the marks whenever they
    /// come.
    pub records_per_key: NonZeroU32,
}

impl CipherState {
    /// The state before the first record.
    pub const fn new(split_key: [u8; 32]) -> Self {
        Self { split_key, counter: 0, aes: None, key: split_key }
    }

    /// Returns the split key and the counter, for the gateway's live upgrade, which also needs
    /// [`aes`](Self::aes). Only one copy may continue to seal, or nonces would repeat.
    #[doc(hidden)]
    pub const fn export(&self) -> ([u8; 32], u64) {
        (self.split_key, self.counter)
    }

    /// The state that was exported.
    #[doc(hidden)]
    pub fn import(split_key: [u8; 32], counter: u64, aes: Option<AesProgress>) -> Self {
        let key = match aes {
            Some(AesProgress { marks: marks @ 1.., .. }) => {
                derive_key(&split_key, AES_RECORDS_LABEL, marks)
            }
            _ => split_key,
        };
        Self { split_key, counter, aes, key }
    }

    /// Makes empty records count as marks from now on. A sender's first mark follows its next
    /// record.
    pub fn agree_on_aes(&mut self, records_per_key: NonZeroU32) {
        assert!(self.aes.is_none(), "starting again at the first key would repeat nonces");
        self.aes = Some(AesProgress { marks: 0, records_per_key });
    }

    /// `None` unless AES is agreed.
    pub const fn aes(&self) -> Option<AesProgress> {
        self.aes
    }

    /// A key of this direction for the purpose that `label` names.
    pub(crate) fn key_for(&self, label: &[u8]) -> [u8; 32] {
        derive_key(&self.split_key, label, 0)
    }

    /// Appends `frames` to `out` as one or more records.
    pub fn seal<C: Cipher>(&mut self, frames: &[u8], out: &mut Vec<u8>) {
        let mut sealer = Sealer::<C>::new(self, out);
        sealer.push(frames);
        sealer.finish();
    }

    #[inline]
    pub(super) fn seal_in_place<C: Cipher>(&mut self, data: &mut [u8]) -> [u8; TAG_BYTES] {
        let nonce = self.next_nonce();
        if self.is_on_aes() {
            C::seal_aes(&self.key, nonce, data)
        } else {
            C::seal(&self.key, nonce, data)
        }
    }

    #[inline]
    pub(super) fn is_mark_due(&self) -> bool {
        self.aes
            .is_some_and(|aes| aes.marks == 0 || self.counter >= aes.records_per_key.get().into())
    }

    /// Seals a mark and returns its tag. A mark has no other content.
    #[cold]
    pub(super) fn seal_mark<C: Cipher>(&mut self) -> [u8; TAG_BYTES] {
        let tag = self.seal_in_place::<C>(&mut []);
        self.pass_mark();
        tag
    }

    pub(crate) fn open<C: Cipher>(&mut self, sealed: &mut [u8]) -> bool {
        if sealed.len() < TAG_BYTES {
            return false;
        }
        let nonce = self.next_nonce();
        let is_authentic = if self.is_on_aes() {
            C::open_aes(&self.key, nonce, sealed)
        } else {
            C::open(&self.key, nonce, sealed)
        };
        if is_authentic && sealed.len() == TAG_BYTES {
            self.pass_mark();
        }
        is_authentic
    }

    /// Moves on to the next AES key. Unless AES is agreed, an empty record changes nothing.
    fn pass_mark(&mut self) {
        let Some(aes) = &mut self.aes else { return };
        aes.marks += 1;
        self.key = derive_key(&self.split_key, AES_RECORDS_LABEL, aes.marks);
        self.counter = 0;
    }

    #[inline]
    fn is_on_aes(&self) -> bool {
        self.aes.is_some_and(|aes| aes.marks > 0)
    }

    /// At a record every nanosecond the counter lasts 584 years, so it needs no check.
    #[inline]
    fn next_nonce(&mut self) -> [u8; 12] {
        let mut nonce = [0; 12];
        nonce[4..].copy_from_slice(&self.counter.to_le_bytes());
        self.counter += 1;
        nonce
    }
}

/// HKDF-SHA256 (RFC 5869). The split key sets the connection and the direction apart, the label the
/// purpose, and the number the keys of one purpose.
fn derive_key(split_key: &[u8; 32], label: &[u8], number: u64) -> [u8; 32] {
    let mut key = [0; 32];
    Hkdf::<Sha256>::new(None, split_key)
        .expand_multi_info(&[label, &number.to_le_bytes()], &mut key)
        .expect("one block is far below HKDF's length limit");
    key
}

impl std::fmt::Debug for CipherState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CipherState")
            .field("counter", &self.counter)
            .field("aes", &self.aes)
            .finish_non_exhaustive()
    }
}
