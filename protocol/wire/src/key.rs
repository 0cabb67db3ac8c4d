//! Keys and their text form.
//!
//! The text starts with the kind of key, so that a secret given in place of a public key is
//! refused by name. No error and no `Debug` output repeats a secret.

use std::fmt;
use std::str::FromStr;

use curve25519_dalek::MontgomeryPoint;
use sha2::{Digest, Sha256};

const SECRET_PREFIX: &str = "fangate-secret-";
const PUBLIC_PREFIX: &str = "fangate-public-";
const LINK_PREFIX: &str = "fangate-link-";

/// Why a key could not be read or made.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// The text is another kind of key.
    #[error("expected a key that starts with `{expected}`, found one that starts with `{found}`")]
    WrongKind {
        /// The prefix of the kind that was needed.
        expected: &'static str,
        /// The prefix of the kind that was given.
        found: &'static str,
    },
    /// The text is no key at all.
    #[error("expected `{0}` and 64 hexadecimal digits; `fangate keygen` makes keys")]
    Malformed(&'static str),
    /// The operating system gave no random bytes.
    #[error("cannot get random bytes from the system: {0}")]
    NoRandomness(String),
}

/// Tells the gateway which of its keys a peer uses. It is derived from the key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct KeyId(pub [u8; 4]);

impl KeyId {
    fn of(key: &[u8; 32]) -> Self {
        let hash = Sha256::new().chain_update(b"fangate key id").chain_update(key).finalize();
        Self([hash[0], hash[1], hash[2], hash[3]])
    }
}

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

macro_rules! key {
    ($(#[$attribute:meta])* $name:ident, $prefix:ident) => {
        $(#[$attribute])*
        pub struct $name([u8; 32]);

        impl $name {
            /// The key with these raw bytes.
            pub const fn from_bytes(bytes: [u8; 32]) -> Self {
                Self(bytes)
            }

            /// The raw bytes.
            pub const fn as_bytes(&self) -> &[u8; 32] {
                &self.0
            }

            /// The text form, as a key file holds it.
            pub fn to_text(&self) -> String {
                format!("{}{}", $prefix, hex::encode(self.0))
            }
        }

        impl FromStr for $name {
            type Err = KeyError;

            fn from_str(text: &str) -> Result<Self, KeyError> {
                parse(text, $prefix).map(Self)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}(id {})", stringify!($name), self.id())
            }
        }
    };
}

key! {
    /// A gateway's X25519 private key.
    #[derive(Clone)]
    SecretKey, SECRET_PREFIX
}

key! {
    /// A gateway's X25519 public key, which ships with the game client.
    #[derive(Clone, Copy, PartialEq, Eq)]
    PublicKey, PUBLIC_PREFIX
}

key! {
    /// The secret that a gateway shares with its backends.
    #[derive(Clone)]
    LinkKey, LINK_PREFIX
}

impl SecretKey {
    /// A new random key.
    pub fn generate() -> Result<Self, KeyError> {
        random_bytes().map(Self)
    }

    /// The matching public key.
    pub fn public(&self) -> PublicKey {
        PublicKey(MontgomeryPoint::mul_base_clamped(self.0).to_bytes())
    }

    /// The id of the matching public key.
    pub fn id(&self) -> KeyId {
        self.public().id()
    }
}

impl PublicKey {
    /// The id that a client puts in its preamble.
    pub fn id(&self) -> KeyId {
        KeyId::of(&self.0)
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_text())
    }
}

impl LinkKey {
    /// A new random key.
    pub fn generate() -> Result<Self, KeyError> {
        random_bytes().map(Self)
    }

    /// The id that a backend puts in its preamble.
    pub fn id(&self) -> KeyId {
        KeyId::of(&self.0)
    }
}

fn random_bytes() -> Result<[u8; 32], KeyError> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| KeyError::NoRandomness(error.to_string()))?;
    Ok(bytes)
}

fn parse(text: &str, expected: &'static str) -> Result<[u8; 32], KeyError> {
    // Editors add a byte-order mark or a line ending to key files.
    let text = text.trim_start_matches('\u{feff}').trim();
    let Some(digits) = text.strip_prefix(expected) else {
        let other =
            [SECRET_PREFIX, PUBLIC_PREFIX, LINK_PREFIX].into_iter().find(|p| text.starts_with(p));
        return Err(other.map_or(KeyError::Malformed(expected), |found| KeyError::WrongKind {
            expected,
            found,
        }));
    };
    let mut bytes = [0; 32];
    hex::decode_to_slice(digits, &mut bytes).map_err(|_| KeyError::Malformed(expected))?;
    Ok(bytes)
}
