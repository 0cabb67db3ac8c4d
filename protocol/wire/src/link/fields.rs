//! Compound fields that several commands share.

use std::time::Duration;

use crate::codec::{DecodeError, Reader, Writer};

/// Added to a message's delivery class when a wait follows it.
const WAIT_FLAG: u8 = 4;

/// What may happen to a message when its client falls behind.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Delivery {
    /// The message arrives, or else the client is closed with a reason.
    #[default]
    Reliable,
    /// The message is among the first to be dropped from a full backlog.
    Droppable,
    /// In a backlog, a newer message from the same backend with the same key replaces this one.
    Latest(u64),
}

/// A message for clients.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message<'a> {
    /// The game's number for this kind of message. Below 128 it costs one byte.
    pub kind: u32,
    /// The message's bytes, which the gateway does not read.
    pub payload: &'a [u8],
    /// What may happen to the message when a client falls behind.
    pub delivery: Delivery,
    /// For how many milliseconds a gateway may hold the message. See [`Self::may_wait`].
    pub wait_ms: u8,
}

impl<'a> Message<'a> {
    /// A message of any delivery class.
    pub const fn new(kind: u32, payload: &'a [u8], delivery: Delivery) -> Self {
        Self { kind, payload, delivery, wait_ms: 0 }
    }

    /// A [`Delivery::Reliable`] message.
    pub const fn reliable(kind: u32, payload: &'a [u8]) -> Self {
        Self::new(kind, payload, Delivery::Reliable)
    }

    /// A [`Delivery::Droppable`] message.
    pub const fn droppable(kind: u32, payload: &'a [u8]) -> Self {
        Self::new(kind, payload, Delivery::Droppable)
    }

    /// A [`Delivery::Latest`] message.
    pub const fn latest(key: u64, kind: u32, payload: &'a [u8]) -> Self {
        Self::new(kind, payload, Delivery::Latest(key))
    }

    /// Lets a gateway hold the message for up to `wait`, so that it shares a packet with later
    /// ones. The wait is rounded down to whole milliseconds, and capped at 255.
    ///
    /// Order is kept: if the client is sent anything sooner, this message goes out ahead of it.
    #[must_use]
    pub const fn may_wait(self, wait: Duration) -> Self {
        let millis = wait.as_millis();
        Self { wait_ms: if millis > u8::MAX as u128 { u8::MAX } else { millis as u8 }, ..self }
    }

    #[inline]
    pub(crate) fn write<'w>(&self, frame: Writer<'w>) -> Writer<'w> {
        let wait_flag = if self.wait_ms > 0 { WAIT_FLAG } else { 0 };
        let frame = match self.delivery {
            Delivery::Reliable => frame.number(wait_flag),
            Delivery::Droppable => frame.number(1 | wait_flag),
            Delivery::Latest(key) => frame.number(2 | wait_flag).number(key),
        };
        let frame = if self.wait_ms > 0 { frame.number(self.wait_ms) } else { frame };
        frame.number(self.kind).raw(self.payload)
    }

    #[inline]
    pub(crate) fn read(body: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let class: u8 = body.number("delivery")?;
        let delivery = match class & !WAIT_FLAG {
            0 => Delivery::Reliable,
            1 => Delivery::Droppable,
            2 => Delivery::Latest(body.number("key")?),
            _ => return Err(DecodeError::Invalid("delivery")),
        };
        let wait_ms = if class & WAIT_FLAG == 0 { 0 } else { body.number("wait")? };
        Ok(Self { delivery, wait_ms, kind: body.number("kind")?, payload: body.0 })
    }
}

/// A set of clients that the gateway keeps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Channel<'a> {
    /// A channel that only this backend can use, with a number that it chooses.
    Private(u64),
    /// A channel that all backends of the gateway share.
    Named(&'a str),
}

impl<'a> From<&'a str> for Channel<'a> {
    fn from(name: &'a str) -> Self {
        Self::Named(name)
    }
}

impl<'a> From<&'a String> for Channel<'a> {
    fn from(name: &'a String) -> Self {
        Self::Named(name)
    }
}

impl<'a> Channel<'a> {
    /// The low bit of the frame type says which form follows, which saves a byte per command.
    #[inline]
    pub(crate) fn begin<'w>(&self, out: &'w mut Vec<u8>, frame_type: u8) -> Writer<'w> {
        match *self {
            Self::Private(number) => Writer::begin(out, frame_type).number(number),
            Self::Named(name) => Writer::begin(out, frame_type | 1).text(name),
        }
    }

    #[inline]
    pub(crate) fn read(frame_type: u8, body: &mut Reader<'a>) -> Result<Self, DecodeError> {
        if frame_type & 1 == 0 {
            body.number("channel").map(Self::Private)
        } else {
            body.text("channel").map(Self::Named)
        }
    }
}

/// A list of handles, borrowed from a slice or from a frame. The list is its own iterator.
#[derive(Clone, Copy)]
pub struct Handles<'a>(Source<'a>);

#[derive(Clone, Copy)]
enum Source<'a> {
    Slice(&'a [u64]),
    /// Decoding has checked that `bytes` holds exactly `count` numbers.
    Encoded {
        count: usize,
        bytes: &'a [u8],
    },
}

impl<'a> Handles<'a> {
    pub(crate) fn write(self, frame: Writer<'_>) -> Writer<'_> {
        self.fold(frame.number(self.len() as u64), Writer::number)
    }

    pub(crate) fn read(body: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let count = body.number("handle count")?;
        let start = body.0;
        for _ in 0..count {
            body.number::<u64>("handle")?;
        }
        Ok(Self(Source::Encoded { count, bytes: &start[..start.len() - body.0.len()] }))
    }
}

impl<'a> From<&'a [u64]> for Handles<'a> {
    fn from(handles: &'a [u64]) -> Self {
        Self(Source::Slice(handles))
    }
}

impl Iterator for Handles<'_> {
    type Item = u64;

    #[inline]
    fn next(&mut self) -> Option<u64> {
        match &mut self.0 {
            Source::Slice(handles) => handles.split_off_first().copied(),
            Source::Encoded { count, bytes } => {
                *count = count.checked_sub(1)?;
                let mut rest = Reader(bytes);
                let handle = rest.number("handle").ok();
                *bytes = rest.0;
                handle
            }
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let count = match self.0 {
            Source::Slice(handles) => handles.len(),
            Source::Encoded { count, .. } => count,
        };
        (count, Some(count))
    }
}

impl ExactSizeIterator for Handles<'_> {}

impl PartialEq for Handles<'_> {
    fn eq(&self, other: &Self) -> bool {
        Iterator::eq(*self, *other)
    }
}

impl Eq for Handles<'_> {}

impl std::fmt::Debug for Handles<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(*self).finish()
    }
}
