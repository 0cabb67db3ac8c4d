//! The last values of named channels: what is kept, for how long, and which of two changes wins.
//!
//! A gateway holds them for clients that join, and a backend for gateways that link later. Both
//! use this store, so that they agree on the limits and on the order of changes.

mod store;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use self::store::{Applied, Entry, LastValues};
use crate::link::{MAX_NAME_BYTES, Message, ValueChange};

/// The longest payload. With its names it fits the shortest frame that a gateway can be set to.
pub const MAX_PAYLOAD_BYTES: usize = 60 << 10;
/// The longest lifetime.
pub const MAX_LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// What one channel's values may take. A client that joins is sent them all at once.
pub const MAX_CHANNEL_BYTES: usize = 256 << 10;
/// What the values of all channels may take.
pub const MAX_TOTAL_BYTES: usize = 32 << 20;
/// What a value takes beside its names and its payload.
const OVERHEAD_BYTES: usize = 256;

/// Why a value cannot be kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KeepError {
    /// The channel's name, of this many bytes, is empty or too long.
    #[error("its channel's name has {0} bytes; use 1 to {MAX_NAME_BYTES}")]
    BadChannel(usize),
    /// The key, of this many bytes, is empty or too long.
    #[error("its key has {0} bytes; use 1 to {MAX_NAME_BYTES}")]
    BadKey(usize),
    /// The payload, of this many bytes, is too long.
    #[error("its payload has {0} bytes, and a last value may have {MAX_PAYLOAD_BYTES}")]
    TooLarge(usize),
    /// The lifetime is too short or too long.
    #[error("its lifetime is not between 1 ms and 30 days")]
    BadLifetime,
    /// The channel has no room for it.
    #[error("its channel's last values would take over {MAX_CHANNEL_BYTES} bytes; forget some")]
    ChannelFull,
    /// There is no room for it in any channel.
    #[error("all last values would take over {MAX_TOTAL_BYTES} bytes; use shorter lifetimes")]
    Full,
}

/// A [`ValueChange`] that owns its bytes, and that is within the limits for one value.
#[derive(Debug, PartialEq, Eq)]
pub struct Change {
    channel: Box<str>,
    key: Box<str>,
    writer: u64,
    stamp: u64,
    is_replay: bool,
    lifetime_ms: u32,
    /// The kind and the payload.
    message: Option<(u32, Box<[u8]>)>,
}

impl Change {
    /// Checks and copies a change.
    pub fn new(change: ValueChange<'_>) -> Result<Self, KeepError> {
        let ValueChange { channel, key, writer, stamp, is_replay, lifetime_ms, message } = change;
        if !(1..=MAX_NAME_BYTES).contains(&channel.len()) {
            return Err(KeepError::BadChannel(channel.len()));
        }
        if !(1..=MAX_NAME_BYTES).contains(&key.len()) {
            return Err(KeepError::BadKey(key.len()));
        }
        if let Some(message) = message {
            if message.payload.len() > MAX_PAYLOAD_BYTES {
                return Err(KeepError::TooLarge(message.payload.len()));
            }
            if !(1..=MAX_LIFETIME.as_millis()).contains(&lifetime_ms.into()) {
                return Err(KeepError::BadLifetime);
            }
        }
        let message = message.map(|message| (message.kind, message.payload.into()));
        Ok(Self {
            channel: channel.into(),
            key: key.into(),
            writer,
            stamp,
            is_replay,
            lifetime_ms,
            message,
        })
    }

    /// The change's fields. The message is reliable, whatever class it was first published in.
    pub fn fields(&self) -> ValueChange<'_> {
        ValueChange {
            channel: &self.channel,
            key: &self.key,
            writer: self.writer,
            stamp: self.stamp,
            is_replay: self.is_replay,
            lifetime_ms: self.lifetime_ms,
            message: self.message.as_ref().map(|(kind, payload)| Message::reliable(*kind, payload)),
        }
    }

    /// What it counts for against the limits.
    pub fn bytes(&self) -> usize {
        let payload_bytes = self.message.as_ref().map_or(0, |(_, payload)| payload.len());
        OVERHEAD_BYTES + self.channel.len() + self.key.len() + payload_bytes
    }
}
