//! The transport for browsers: the same frames, in binary WebSocket messages over TLS.

mod browser;
mod close_status;
mod framing;
mod tls;
mod upgrade;

use fangate_wire::Reason;

pub use self::browser::Browser;
use self::framing::{BINARY, CLOSE, MAX_HEADER_BYTES, PONG, write_header};
pub use self::framing::{Decoder, End};
pub use self::tls::Tls;
pub use self::upgrade::{Rejection, Upgrade};
use crate::DetailedReason;

/// A WebSocket frame may hold the longest Fangate frame together with its length.
const LENGTH_PREFIX_BYTES: u64 = 4;
/// The header of a message of 126 to 65,535 bytes. Any other message is moved to fit its header.
const USUAL_HEADER_BYTES: usize = 4;

/// A WebSocket that has been upgraded.
#[derive(Debug)]
pub(crate) struct WebSocket {
    tls: Tls,
    decoder: Decoder,
    max_payload: u64,
    /// Why no more input is read. The frames that arrived before the end are still handled.
    end: Option<End>,
    /// The status of the close frame that is still to be sent.
    closing: Option<u16>,
}

impl WebSocket {
    /// `early` is plaintext that came right behind the request.
    pub(crate) fn new(
        tls: Tls,
        max_frame_bytes: usize,
        early: &[u8],
        mut sink: impl FnMut(&[u8]),
    ) -> Self {
        let mut decoder = Decoder::default();
        let max_payload = max_frame_bytes as u64 + LENGTH_PREFIX_BYTES;
        let end = decoder.decode(early, max_payload, &mut sink).err();
        Self { tls, decoder, max_payload, end, closing: None }
    }

    pub(crate) fn receive(&mut self, bytes: &[u8], mut sink: impl FnMut(&[u8])) {
        if self.end.is_some() {
            return;
        }
        let opened = self.tls.open(bytes, |plain| {
            if self.end.is_none() {
                self.end = self.decoder.decode(plain, self.max_payload, &mut sink).err();
            }
        });
        if let Err(refusal) = opened {
            self.end.get_or_insert(End { status: close_status::PROTOCOL_ERROR, refusal });
        }
    }

    pub(crate) fn end(&self) -> Option<&DetailedReason> {
        self.end.as_ref().map(|end| &end.refusal)
    }

    /// Whether the peer closed it with a status other than "normal" or "going away".
    pub(crate) fn was_closed_abnormally(&self) -> bool {
        let is_abnormal = |end: &End| {
            end.refusal.reason == Reason::NORMAL
                && !matches!(end.status, close_status::NORMAL | close_status::GOING_AWAY)
        };
        self.end.as_ref().is_some_and(is_abnormal)
    }

    pub(crate) fn owes_pong(&self) -> bool {
        self.decoder.ping.is_some()
    }

    /// Fills the empty `buffer` with one message, followed by any pong that is owed.
    pub(crate) fn send<'a>(
        &mut self,
        buffer: &mut Vec<u8>,
        pieces: impl IntoIterator<Item = &'a [u8]>,
    ) {
        self.tls.seal(buffer, |buffer| {
            append_message(buffer, pieces);
            if let Some(ping) = self.decoder.ping.take() {
                append_control(buffer, PONG, &ping);
            }
        });
    }

    pub(crate) fn begin_close(&mut self, reason: Reason) {
        self.closing = Some(match (&self.end, reason) {
            (Some(end), _) if end.refusal.reason == reason => end.status,
            (_, Reason::NORMAL) => close_status::NORMAL,
            (_, Reason::GOING_AWAY) => close_status::GOING_AWAY,
            (_, Reason::PROTOCOL_ERROR) => close_status::PROTOCOL_ERROR,
            (_, Reason::FRAME_TOO_LARGE) => close_status::MESSAGE_TOO_BIG,
            (_, Reason::RESTARTING) => close_status::SERVICE_RESTART,
            _ if reason.should_retry() => close_status::TRY_AGAIN_LATER,
            _ => close_status::POLICY_VIOLATION,
        });
    }

    /// Returns the sealed close frame that `begin_close` has prepared. Later calls return `None`.
    pub(crate) fn take_close_frame(&mut self) -> Option<Vec<u8>> {
        let status = self.closing.take()?;
        let mut buffer = Vec::new();
        self.tls
            .seal_last(&mut buffer, |buffer| append_control(buffer, CLOSE, &status.to_be_bytes()));
        Some(buffer)
    }
}

/// Appends one binary message, unless `pieces` hold nothing.
#[inline]
fn append_message<'a>(buffer: &mut Vec<u8>, pieces: impl IntoIterator<Item = &'a [u8]>) {
    let room = buffer.len()..buffer.len() + USUAL_HEADER_BYTES;
    buffer.extend_from_slice(&[0; USUAL_HEADER_BYTES]);
    for piece in pieces {
        buffer.extend_from_slice(piece);
    }
    let mut header = [0; MAX_HEADER_BYTES];
    let start = match buffer.len() - room.end {
        0 => MAX_HEADER_BYTES,
        length => write_header(&mut header, BINARY, length),
    };
    buffer.splice(room, header[start..].iter().copied());
}

fn append_control(buffer: &mut Vec<u8>, opcode: u8, payload: &[u8]) {
    let mut header = [0; MAX_HEADER_BYTES];
    let start = write_header(&mut header, opcode, payload.len());
    buffer.extend(header[start..].iter().chain(payload));
}
