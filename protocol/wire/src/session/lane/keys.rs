//! A lane's cipher and keys.

use crate::capability;
use crate::record::{Cipher, CipherState, TAG_BYTES};

/// What seals a lane's datagrams, for as long as that lane lasts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LaneCipher {
    /// ChaCha20-Poly1305, which every end has.
    ChaCha,
    /// AES-256-GCM.
    Aes,
}

impl LaneCipher {
    /// The cipher that the capabilities in a connection's `Welcome` stand for.
    pub fn agreed(capabilities: u64) -> Self {
        if capabilities & capability::LANE_AES == 0 { Self::ChaCha } else { Self::Aes }
    }

    /// The HKDF label. Each cipher has its own, so no key is ever used with both.
    fn label(self) -> &'static [u8] {
        match self {
            Self::ChaCha => b"fangate lane chacha20-poly1305",
            Self::Aes => b"fangate lane aes-256-gcm",
        }
    }

    /// No datagram has this number or a higher one. An AES key may seal 2^28 packets of up to
    /// 2 KiB (RFC 9001, appendix B.1.1), which takes 51 days at 60 a second.
    pub(super) fn number_limit(self) -> u32 {
        match self {
            Self::ChaCha => u32::MAX,
            Self::Aes => 1 << 28,
        }
    }
}

/// A lane's keys, which derive from those of its connection.
#[derive(Clone, Copy)]
pub struct LaneKeys {
    /// What both keys are for.
    pub cipher: LaneCipher,
    /// For datagrams that this end sends.
    pub send: [u8; 32],
    /// For datagrams that it receives.
    pub receive: [u8; 32],
}

impl LaneKeys {
    /// The keys that belong to the two directions of a connection. Only one lane may seal with them.
    pub fn derive(cipher: LaneCipher, send: &CipherState, receive: &CipherState) -> Self {
        let label = cipher.label();
        Self { cipher, send: send.key_for(label), receive: receive.key_for(label) }
    }

    /// Encrypts the parts of the datagram with this number in place, and returns their tag.
    #[inline]
    pub(super) fn seal<C: Cipher>(&self, number: u32, parts: &mut [u8]) -> [u8; TAG_BYTES] {
        match self.cipher {
            LaneCipher::ChaCha => C::seal(&self.send, nonce(number), parts),
            LaneCipher::Aes => C::seal_aes(&self.send, nonce(number), parts),
        }
    }

    /// Decrypts `sealed`, which ends in its tag, in place. Returns false if it is not authentic.
    #[inline]
    #[must_use]
    pub(super) fn open<C: Cipher>(&self, number: u32, sealed: &mut [u8]) -> bool {
        match self.cipher {
            LaneCipher::ChaCha => C::open(&self.receive, nonce(number), sealed),
            LaneCipher::Aes => C::open_aes(&self.receive, nonce(number), sealed),
        }
    }
}

/// Written by hand to keep the keys out of logs.
impl std::fmt::Debug for LaneKeys {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("LaneKeys").field("cipher", &self.cipher).finish_non_exhaustive()
    }
}

fn nonce(number: u32) -> [u8; 12] {
    let mut nonce = [0; 12];
    nonce[4..8].copy_from_slice(&number.to_le_bytes());
    nonce
}
