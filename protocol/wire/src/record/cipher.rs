//! The two ciphers, behind a trait so that the gateway can bring faster code.

use aes_gcm::Aes256Gcm;
use chacha20poly1305::aead::consts::{U12, U16, U32};
use chacha20poly1305::{AeadInOut, ChaCha20Poly1305, KeyInit};

use super::TAG_BYTES;

/// An implementation of ChaCha20-Poly1305, and perhaps of AES-256-GCM, with no associated data.
/// All give the same bytes.
pub trait Cipher {
    /// Encrypts `data` in place with ChaCha20-Poly1305 and returns its tag of 16 bytes.
    fn seal(key: &[u8; 32], nonce: [u8; 12], data: &mut [u8]) -> [u8; TAG_BYTES];

    /// Decrypts `sealed`, which ends in its tag, in place. Returns false if it is not authentic.
    #[must_use]
    fn open(key: &[u8; 32], nonce: [u8; 12], sealed: &mut [u8]) -> bool;

    /// Whether to offer AES-256-GCM, which pays only where the processor has instructions for it.
    /// The answer must not change while a connection lasts. The default is false.
    fn offers_aes() -> bool {
        false
    }

    /// Like [`seal`](Self::seal), with AES-256-GCM. The default is that of [`Portable`].
    fn seal_aes(key: &[u8; 32], nonce: [u8; 12], data: &mut [u8]) -> [u8; TAG_BYTES] {
        Portable::seal_aes(key, nonce, data)
    }

    /// Like [`open`](Self::open), with AES-256-GCM. The default is that of [`Portable`].
    #[must_use]
    fn open_aes(key: &[u8; 32], nonce: [u8; 12], sealed: &mut [u8]) -> bool {
        Portable::open_aes(key, nonce, sealed)
    }
}

/// The pure Rust ciphers, which build wherever Rust does. It offers AES where the processor has it.
#[derive(Debug, Clone, Copy)]
pub struct Portable;

impl Cipher for Portable {
    fn seal(key: &[u8; 32], nonce: [u8; 12], data: &mut [u8]) -> [u8; TAG_BYTES] {
        seal_with::<ChaCha20Poly1305>(key, nonce, data)
    }

    fn open(key: &[u8; 32], nonce: [u8; 12], sealed: &mut [u8]) -> bool {
        open_with::<ChaCha20Poly1305>(key, nonce, sealed)
    }

    fn offers_aes() -> bool {
        aes::hardware_accelerated()
    }

    fn seal_aes(key: &[u8; 32], nonce: [u8; 12], data: &mut [u8]) -> [u8; TAG_BYTES] {
        seal_with::<Aes256Gcm>(key, nonce, data)
    }

    fn open_aes(key: &[u8; 32], nonce: [u8; 12], sealed: &mut [u8]) -> bool {
        open_with::<Aes256Gcm>(key, nonce, sealed)
    }
}

fn seal_with<A>(key: &[u8; 32], nonce: [u8; 12], data: &mut [u8]) -> [u8; TAG_BYTES]
where
    A: KeyInit<KeySize = U32> + AeadInOut<NonceSize = U12, TagSize = U16>,
{
    A::new(key.into())
        .encrypt_inout_detached(&nonce.into(), &[], data.into())
        .expect("a record is far below the cipher's length limit")
        .into()
}

fn open_with<A>(key: &[u8; 32], nonce: [u8; 12], sealed: &mut [u8]) -> bool
where
    A: KeyInit<KeySize = U32> + AeadInOut<NonceSize = U12, TagSize = U16>,
{
    let Some((data, tag)) = sealed.split_last_chunk_mut::<TAG_BYTES>() else { return false };
    A::new(key.into())
        .decrypt_inout_detached(&nonce.into(), &[], data.into(), &(*tag).into())
        .is_ok()
}
