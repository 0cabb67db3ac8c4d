//! RFC 6455 frames. The usual crates hold each message whole and allocate for it; this one passes
//! payload on as it arrives, since message boundaries mean nothing here.

use fangate_wire::Reason;

use super::close_status;
use crate::DetailedReason;

const CONTINUATION: u8 = 0x0;
const TEXT: u8 = 0x1;
pub(super) const BINARY: u8 = 0x2;
pub(super) const CLOSE: u8 = 0x8;
const PING: u8 = 0x9;
pub(super) const PONG: u8 = 0xa;
const FINAL: u8 = 0x80;
const MASKED: u8 = 0x80;
const MAX_CONTROL_BYTES: u64 = 125;
/// The longest header that a server sends.
pub(super) const MAX_HEADER_BYTES: usize = 10;

/// Why the input has ended, and the status to answer with.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct End {
    /// The status to put in the WebSocket close frame.
    pub status: u16,
    /// The reason to put in the Fangate close frame.
    pub refusal: DetailedReason,
}

fn violation(status: u16, detail: &str) -> End {
    End {
        status,
        refusal: DetailedReason::new(Reason::PROTOCOL_ERROR, format!("WebSocket: {detail}")),
    }
}

#[derive(Debug, Clone, Copy)]
struct Frame {
    opcode: u8,
    /// The masking key, rotated so that its first byte applies to the next byte of payload.
    mask: [u8; 4],
    remaining: u64,
}

/// Reads what a client sends.
#[derive(Debug, Default)]
pub struct Decoder {
    /// A header, or a control frame's payload, as far as it has come.
    partial: Vec<u8>,
    frame: Option<Frame>,
    in_message: bool,
    /// The payload of the latest ping that is not answered yet.
    pub ping: Option<Vec<u8>>,
}

impl Decoder {
    /// Passes the payload of binary messages to `sink`. The decoder must not be used again after an
    /// error.
    pub fn decode(
        &mut self,
        mut bytes: &[u8],
        max_payload: u64,
        sink: &mut impl FnMut(&[u8]),
    ) -> Result<(), End> {
        loop {
            match &mut self.frame {
                Some(Frame { remaining: 0, .. }) => self.finish_frame()?,
                _ if bytes.is_empty() => return Ok(()),
                Some(frame) => {
                    let mut plain = [0; 1024];
                    let count = frame.remaining.min(bytes.len().min(plain.len()) as u64) as usize;
                    let plain = &mut plain[..count];
                    for (index, (plain, masked)) in plain.iter_mut().zip(bytes).enumerate() {
                        *plain = masked ^ frame.mask[index % 4];
                    }
                    frame.mask.rotate_left(count % 4);
                    frame.remaining -= count as u64;
                    bytes = &bytes[count..];
                    if frame.opcode >= CLOSE {
                        self.partial.extend_from_slice(plain)
                    } else {
                        sink(plain)
                    }
                }
                None => {
                    self.partial.extend(bytes.split_off_first());
                    self.read_header(max_payload)?;
                }
            }
        }
    }

    fn read_header(&mut self, max_payload: u64) -> Result<(), End> {
        let Some((&[first, second], rest)) = self.partial.split_first_chunk() else {
            return Ok(());
        };
        let opcode = first & 0x0f;
        let short_length = u64::from(second & 0x7f);
        self.check_start(first, second)?;
        let (length_bytes, least) = match short_length {
            126 => (2, 126),
            127 => (8, 1 << 16),
            _ => (0, 0),
        };
        let Some((long_length, mask)) = rest.split_at_checked(length_bytes) else { return Ok(()) };
        let length = long_length.iter().fold(0, |length, &byte| length << 8 | u64::from(byte));
        let length = if length_bytes == 0 { short_length } else { length };
        if length < least {
            return Err(violation(
                close_status::PROTOCOL_ERROR,
                "a length is not in its shortest form",
            ));
        }
        if length > max_payload {
            let detail =
                format!("a WebSocket frame of {length} bytes is over the limit of {max_payload}");
            return Err(End {
                status: close_status::MESSAGE_TOO_BIG,
                refusal: DetailedReason::new(Reason::FRAME_TOO_LARGE, detail),
            });
        }
        if let Some(&mask) = mask.first_chunk() {
            self.frame = Some(Frame { opcode, mask, remaining: length });
            self.partial.clear();
            if opcode < CLOSE {
                self.in_message = first & FINAL == 0;
            }
        }
        Ok(())
    }

    fn check_start(&self, first: u8, second: u8) -> Result<(), End> {
        let is_whole_and_short =
            first & FINAL != 0 && u64::from(second & 0x7f) <= MAX_CONTROL_BYTES;
        match first & 0x0f {
            _ if first & 0x70 != 0 => {
                Err(violation(close_status::PROTOCOL_ERROR, "a reserved bit is set"))
            }
            _ if second & MASKED == 0 => {
                Err(violation(close_status::PROTOCOL_ERROR, "a frame is not masked"))
            }
            CONTINUATION if !self.in_message => {
                Err(violation(close_status::PROTOCOL_ERROR, "a fragment continues nothing"))
            }
            TEXT | BINARY if self.in_message => {
                Err(violation(close_status::PROTOCOL_ERROR, "a message starts inside another"))
            }
            TEXT => Err(violation(close_status::UNSUPPORTED_DATA, "messages must be binary")),
            CONTINUATION | BINARY => Ok(()),
            CLOSE | PING | PONG if is_whole_and_short => Ok(()),
            CLOSE | PING | PONG => Err(violation(
                close_status::PROTOCOL_ERROR,
                "a control frame is fragmented or too long",
            )),
            _ => Err(violation(close_status::PROTOCOL_ERROR, "an opcode is unknown")),
        }
    }

    fn finish_frame(&mut self) -> Result<(), End> {
        match self.frame.take().map(|frame| frame.opcode) {
            Some(CLOSE) => return Err(answer_close(&self.partial)),
            Some(PING) => self.ping = Some(self.partial.clone()),
            _ => {}
        }
        self.partial.clear();
        Ok(())
    }
}

fn answer_close(payload: &[u8]) -> End {
    let (status, words) = match payload.split_first_chunk() {
        Some((&status, words)) => (u16::from_be_bytes(status), words),
        None if payload.is_empty() => (close_status::NORMAL, payload),
        None => return violation(close_status::PROTOCOL_ERROR, "a close frame is cut short"),
    };
    if !close_status::may_be_sent(status) {
        return violation(close_status::PROTOCOL_ERROR, "a close status is not allowed");
    }
    if str::from_utf8(words).is_err() {
        return violation(close_status::INVALID_PAYLOAD, "a close frame's text is not UTF-8");
    }
    End { status, refusal: Reason::NORMAL.into() }
}

/// Writes an unfragmented frame's header at the end of `room`, and returns where it starts.
pub(super) fn write_header(room: &mut [u8; MAX_HEADER_BYTES], opcode: u8, length: usize) -> usize {
    let (start, short_length) = match length {
        0..126 => (8, length as u8),
        126..0x1_0000 => (6, 126),
        _ => (0, 127),
    };
    room[2..].copy_from_slice(&(length as u64).to_be_bytes());
    room[start..start + 2].copy_from_slice(&[FINAL | opcode, short_length]);
    start
}
