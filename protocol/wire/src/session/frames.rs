//! The frames that run a session's streams, and how frames are measured in a stream.

use crate::codec::{DecodeError, Reader, Writer};

pub(crate) const ACK: u8 = 0x20;
pub(crate) const SEEK: u8 = 0x21;
pub(crate) const SESSION: u8 = 0x22;

/// Whether a frame, given without its length, belongs to a stream. The others belong to their connection.
#[inline]
pub fn is_in_stream(frame: &[u8]) -> bool {
    !matches!(frame, [] | [0x00..=0x02 | 0x20..=0x3f, ..])
}

/// How far a frame of this length moves its stream's position: its length counts too.
#[inline(always)]
pub(super) fn stream_bytes(length: usize) -> u64 {
    let length = length as u64;
    if length < 0x80 { length + 1 } else { length + u64::from(length.ilog2() / 7 + 1) }
}

/// Takes the first frame off `frames`, which must be whole, and gives it without its length.
#[inline]
pub fn next_frame<'a>(frames: &mut &'a [u8]) -> Result<Option<&'a [u8]>, DecodeError> {
    if frames.is_empty() {
        return Ok(None);
    }
    let mut reader = Reader(frames);
    let frame = reader.bytes("frame")?;
    *frames = reader.0;
    Ok(Some(frame))
}

/// How much of a stream has arrived, and how much more may come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ack {
    /// Every byte before this has arrived.
    pub position: u64,
    /// No frame may start this many bytes after `position`, or later.
    pub window: u32,
    /// Whether the other end must answer at once with an `Ack` of its own.
    pub is_probe: bool,
    /// The sender's clock, or 0.
    pub stamp: u32,
    /// The other end's last stamp, moved on by the time for which it was held, or 0.
    pub echo: u32,
}

impl Ack {
    pub(crate) fn write<'w>(&self, out: &'w mut Vec<u8>) -> Writer<'w> {
        Writer::begin(out, ACK)
            .number(self.position)
            .number(self.window)
            .number(self.is_probe)
            .number(self.stamp)
            .number(self.echo)
    }

    pub(crate) fn read(body: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self {
            position: body.number("position")?,
            window: body.number("window")?,
            is_probe: body.number::<u64>("flags")? & 1 != 0,
            stamp: body.number("stamp")?,
            echo: body.number("echo")?,
        })
    }
}

pub(crate) fn write_seek(out: &mut Vec<u8>, position: u64) -> Writer<'_> {
    Writer::begin(out, SEEK).number(position)
}

/// The end of a `Hello` that offers streams. It is not `Debug`, since the ticket is a secret.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SessionRequest<'a> {
    /// The secret of the session to resume, or nothing for a login.
    pub ticket: &'a [u8],
    /// How much of the gateway's stream has arrived. It is 0 in a login.
    pub position: u64,
    /// As in an [`Ack`].
    pub window: u32,
}

impl<'a> SessionRequest<'a> {
    pub(crate) fn write<'w>(&self, frame: Writer<'w>) -> Writer<'w> {
        frame.bytes(self.ticket).number(self.position).number(self.window)
    }

    pub(crate) fn read(body: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(Self {
            ticket: body.bytes("ticket")?,
            position: body.number("position")?,
            window: body.number("window")?,
        })
    }
}

/// What a session's new connection is told after its `Welcome`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SessionTerms<'a> {
    /// How much of the client's stream has arrived.
    pub position: u64,
    /// As in an [`Ack`].
    pub window: u32,
    /// The secret for the next resume, or nothing if there can be none.
    pub ticket: &'a [u8],
    /// How long the session waits for a resume.
    pub resume_window_ms: u32,
    /// Where to resume, or nothing for the address that was dialled.
    pub resume_address: &'a str,
    /// What each of the client's datagrams starts with, or nothing if there is no lane.
    pub lane_id: &'a [u8],
    /// Where datagrams go, or nothing for the address and port of this connection.
    pub lane_address: &'a str,
}

impl<'a> SessionTerms<'a> {
    pub(crate) fn write<'w>(&self, out: &'w mut Vec<u8>) -> Writer<'w> {
        Writer::begin(out, SESSION)
            .number(self.position)
            .number(self.window)
            .bytes(self.ticket)
            .number(self.resume_window_ms)
            .text(self.resume_address)
            .bytes(self.lane_id)
            .text(self.lane_address)
    }

    pub(crate) fn read(body: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(Self {
            position: body.number("position")?,
            window: body.number("window")?,
            ticket: body.bytes("ticket")?,
            resume_window_ms: body.number("resume_window_ms")?,
            resume_address: body.text("resume_address")?,
            lane_id: body.bytes("lane_id")?,
            lane_address: body.text("lane_address")?,
        })
    }
}

/// Written by hand to keep the ticket out of logs.
impl std::fmt::Debug for SessionTerms<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SessionTerms").field("position", &self.position).finish_non_exhaustive()
    }
}

/// How the other end has broken the rules of the streams. Its session must be closed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StreamError {
    /// The other end acknowledged bytes that were never sent.
    #[error("position {0} is acknowledged, but was never sent")]
    UnsentPosition(u64),
    /// The other end acknowledged a datagram that was never sent.
    #[error("datagram {0} is acknowledged, but was never sent")]
    UnsentDatagram(u32),
    /// The other end's connection skipped bytes that had not arrived.
    #[error("the stream has a gap before position {0}")]
    Gap(u64),
    /// The other end sent more than its window allows.
    #[error("a frame at position {0} is beyond the window")]
    BeyondWindow(u64),
    /// An authentic datagram was malformed.
    #[error(transparent)]
    Malformed(#[from] DecodeError),
}
