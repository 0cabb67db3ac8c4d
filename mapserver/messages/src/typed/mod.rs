//! A game's own messages as plain serde types. `docs/game/messages.md` is the guide, and gives the bytes.
//!
//! Fields and variants travel under a hash of their name, so their order does not matter, and a reader
//! can skip those that it does not know.

mod decoder;
mod encoder;
mod tag;

use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::decoder::{Decoder, Floats};
use self::encoder::Encoder;
#[doc(hidden)]
pub use self::tag::{Form, Tag, find_collision};
use crate::Refusal;
use crate::codec::Reader;

/// A reader refuses values that lie within more than this many others.
pub const MAX_DEPTH: u32 = 64;

/// The type, usually an enum, of what a game's clients send to its rules.
pub trait ClientMessage: Serialize + DeserializeOwned {
    /// Change it only if the game already uses this kind for raw bytes.
    const KIND: u32 = 126;
    /// The rules refuse a longer payload unread.
    const MAX_BYTES: usize = 64 << 10;
}

/// The type, usually an enum, of what a game's rules send to its clients.
pub trait ServerMessage: Serialize + DeserializeOwned {
    /// Change it only if the game already uses this kind for raw bytes.
    const KIND: u32 = 127;
}

/// Why bytes are not a message of some type.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bytes break the format in this way.
    #[error("the message has {0}")]
    Malformed(&'static str),
    /// The sender knows a variant of this enum that the reader does not.
    #[error("the message has an unknown variant of `{0}`")]
    UnknownVariant(&'static str),
    /// The message lacks this field, and so many others that the reader has given up filling them in.
    #[error("the message lacks the field `{0}`")]
    MissingField(&'static str),
    /// The type has refused the value, or cannot be a message.
    #[error("{0}")]
    Type(Box<str>),
}

impl serde::ser::Error for Error {
    fn custom<T: Display>(cause: T) -> Self {
        Self::Type(cause.to_string().into())
    }
}

impl serde::de::Error for Error {
    fn missing_field(name: &'static str) -> Self {
        Self::MissingField(name)
    }

    fn custom<T: Display>(cause: T) -> Self {
        Self::Type(cause.to_string().into())
    }
}

/// Encodes a message, and returns its payload.
///
/// # Panics
/// This and [`encode_into`] panic if the value has a 128-bit integer, or its own `Serialize` fails.
pub fn encode<T: Serialize + ?Sized>(message: &T) -> Vec<u8> {
    let mut payload = Vec::with_capacity(64);
    encode_into(message, &mut payload);
    payload
}

/// Replaces `payload` with that of a message.
pub fn encode_into<T: Serialize + ?Sized>(message: &T, payload: &mut Vec<u8>) {
    payload.clear();
    if let Err(error) = message.serialize(Encoder(payload)) {
        panic!("`{}` cannot be sent: {error}", std::any::type_name::<T>());
    }
}

/// Reads a message. It allocates only for items that are in `payload`, where each takes at least a byte.
pub fn decode<T: DeserializeOwned>(payload: &[u8]) -> Result<T, Error> {
    Decoder::read_all(payload, Floats::Any)
}

/// A number for the variant in the payload of an enum, without decoding it. A client can make one up.
#[doc(hidden)]
pub fn variant_of(payload: &[u8]) -> Option<u32> {
    let mut reader = Reader::new(payload);
    reader.varint().ok()?;
    reader.array().ok().map(|bytes| Tag::from_bytes(bytes).0)
}

/// Reads what a client has sent, for the rules' `message` hook. Unlike [`decode`], it refuses NaN and infinity.
///
/// A variant that only a newer client knows gives [`Refusal::Other`], which does not count towards a kick.
/// Any other failure gives [`Refusal::Malformed`].
pub fn decode_request<T: ClientMessage>(kind: u32, payload: &[u8]) -> Result<T, Refusal> {
    if kind != T::KIND || payload.len() > T::MAX_BYTES {
        return Err(Refusal::Malformed);
    }
    Decoder::read_all(payload, Floats::Finite).map_err(|error| match error {
        Error::UnknownVariant(_) => Refusal::Other,
        _ => Refusal::Malformed,
    })
}
