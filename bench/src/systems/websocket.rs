//! As much of a WebSocket client as a load needs.

use super::reply::unexpected;
use crate::pool::Heard;

const UPGRADE: &str = "GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
    Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: ZmFuZ2F0ZSBiZW5jaCAwMQ==\r\n";
/// The first byte of a whole text or binary message.
pub(super) const TEXT: u8 = 0x81;
pub(super) const BINARY: u8 = 0x82;
const MASKED: u8 = 0x80;

/// Each of the further `headers` ends in CRLF.
pub(super) fn ask_to_upgrade(headers: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(format!("{UPGRADE}{headers}\r\n").as_bytes());
}

/// The length of the server's answer, once it is complete and if it accepts the upgrade.
pub(super) fn read_upgrade(bytes: &[u8], sink: &mut impl FnMut(Heard<'_>)) -> Option<usize> {
    let length = bytes.windows(4).position(|end| end == b"\r\n\r\n")? + 4;
    if bytes.starts_with(b"HTTP/1.1 101") { Some(length) } else { unexpected(bytes, sink) }
}

/// The lengths of a server's frame header and of its payload, once the header is whole.
pub(super) fn read_header(bytes: &[u8]) -> Option<(usize, usize)> {
    let (&[_, length], rest) = bytes.split_first_chunk()?;
    Some(match length {
        126 => (4, u16::from_be_bytes(*rest.first_chunk()?).into()),
        127 => (10, u64::from_be_bytes(*rest.first_chunk()?) as usize),
        length => (2, length.into()),
    })
}

pub(super) fn frame(opcode: u8, payload: &[u8], out: &mut Vec<u8>) {
    out.push(opcode);
    match u16::try_from(payload.len()) {
        Ok(length @ ..126) => out.push(MASKED | length as u8),
        Ok(length) => out.extend([MASKED | 126].iter().chain(&length.to_be_bytes())),
        Err(_) => out.extend([MASKED | 127].iter().chain(&(payload.len() as u64).to_be_bytes())),
    }
    // A mask of zeros changes nothing, and there is no proxy here for a mask to protect.
    out.extend_from_slice(&[0; 4]);
    out.extend_from_slice(payload);
}
