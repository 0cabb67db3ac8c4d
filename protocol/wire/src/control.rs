//! Frames that are the same on connections and on links.

use crate::Reason;
use crate::codec::{DecodeError, Reader, Writer};

pub(crate) const HEARTBEAT: u8 = 0x00;
/// `Hello` towards the gateway and `Welcome` from it.
pub(crate) const GREETING: u8 = 0x01;
pub(crate) const CLOSE: u8 = 0x02;
pub(crate) const GO_AWAY: u8 = 0x03;
pub(crate) const MESSAGE: u8 = 0x04;

/// What the gateway asks of a peer, sent in its `Welcome`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Terms {
    /// The [capability](crate::capability) bits that both ends have.
    pub capabilities: u64,
    /// Each end sends something at least this often.
    pub heartbeat_ms: u32,
    /// An end that hears nothing for this long closes.
    pub idle_timeout_ms: u32,
    /// The longest frame that the gateway accepts, not counting its length prefix.
    pub max_frame_bytes: u32,
}

impl Terms {
    pub(crate) fn write<'w>(&self, out: &'w mut Vec<u8>) -> Writer<'w> {
        Writer::begin(out, GREETING)
            .number(self.capabilities)
            .number(self.heartbeat_ms)
            .number(self.idle_timeout_ms)
            .number(self.max_frame_bytes)
    }

    pub(crate) fn read(body: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self {
            capabilities: body.number("capabilities")?,
            heartbeat_ms: body.number("heartbeat_ms")?,
            idle_timeout_ms: body.number("idle_timeout_ms")?,
            max_frame_bytes: body.number("max_frame_bytes")?,
        })
    }
}

/// The last frame in a direction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Close<'a> {
    /// Why.
    pub reason: Reason,
    /// The least time to wait before a retry; 0 leaves it to the peer.
    pub retry_after_ms: u32,
    /// Text for people.
    pub detail: &'a str,
}

impl<'a> Close<'a> {
    /// A close that leaves the retry delay to the peer.
    pub const fn new(reason: Reason, detail: &'a str) -> Self {
        Self { reason, retry_after_ms: 0, detail }
    }

    pub(crate) fn write<'w>(&self, out: &'w mut Vec<u8>) -> Writer<'w> {
        Writer::begin(out, CLOSE)
            .reason(self.reason)
            .number(self.retry_after_ms)
            .detail(self.detail)
    }

    pub(crate) fn read(body: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(Self {
            reason: body.reason()?,
            retry_after_ms: body.number("retry_after_ms")?,
            detail: body.detail()?,
        })
    }
}

/// Notice that the gateway will close the connection. It works as usual until then.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct GoAway {
    /// How long from now the gateway closes.
    pub deadline_ms: u32,
    /// The least time to wait after leaving before connecting again.
    pub retry_after_ms: u32,
}

impl GoAway {
    pub(crate) fn write<'w>(&self, out: &'w mut Vec<u8>) -> Writer<'w> {
        Writer::begin(out, GO_AWAY).number(self.deadline_ms).number(self.retry_after_ms)
    }

    pub(crate) fn read(body: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self {
            deadline_ms: body.number("deadline_ms")?,
            retry_after_ms: body.number("retry_after_ms")?,
        })
    }
}
