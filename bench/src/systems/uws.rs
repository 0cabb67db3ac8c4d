//! uWebSockets inside Bun, through `server.publish`. The server is `uws.js`.

use std::path::Path;

use anyhow::Result;

use super::peer::{Dialect, unexpected};
use crate::fanout::workload::Payload;
use crate::pool::Heard;

const UPGRADE: &[u8] =
    b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
    Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: ZmFuZ2F0ZSBiZW5jaCAwMQ==\r\n\r\n";
/// The first byte of a whole text or binary message.
const TEXT: u8 = 0x81;
const BINARY: u8 = 0x82;
const MASKED: u8 = 0x80;

pub(crate) struct Uws {
    /// The channels to ask for, until the upgrade has been answered.
    subscription: Option<String>,
}

impl Dialect for Uws {
    const PROGRAM: &str = "bun";
    const READY: &str = "listening";

    fn configure(folder: &Path, port: u16) -> Result<Vec<String>> {
        let script = folder.join("uws.js");
        std::fs::write(&script, include_str!("uws.js"))?;
        Ok(vec![script.display().to_string(), port.to_string()])
    }

    fn open(channels: &[u32], out: &mut Vec<u8>) -> Self {
        out.extend_from_slice(UPGRADE);
        Self { subscription: Some(serde_json::json!(channels).to_string()) }
    }

    #[inline]
    fn read(
        &mut self,
        bytes: &[u8],
        out: &mut Vec<u8>,
        sink: &mut impl FnMut(Heard<'_>),
    ) -> Option<usize> {
        if let Some(subscription) = &self.subscription {
            let length = bytes.windows(4).position(|end| end == b"\r\n\r\n")? + 4;
            if !bytes.starts_with(b"HTTP/1.1 101") {
                return unexpected(bytes, sink);
            }
            frame(TEXT, subscription.as_bytes(), out);
            self.subscription = None;
            return Some(length);
        }
        let (&[opcode, length], rest) = bytes.split_first_chunk()?;
        let payload = rest.get(..length.into())?;
        match (opcode, length) {
            (BINARY, ..126) => sink(Heard::Message { kind: 0, payload }),
            (TEXT, ..126) => sink(Heard::Ready),
            _ => return unexpected(bytes, sink),
        }
        Some(2 + payload.len())
    }

    /// One WebSocket message, so that the whole tick is published inside one callback and corked.
    fn publish(messages: &[(u32, Payload)], out: &mut Vec<u8>) {
        let mut batch = Vec::new();
        for (channel, payload) in messages {
            batch.extend_from_slice(&channel.to_le_bytes());
            batch.extend_from_slice(payload);
        }
        frame(BINARY, &batch, out);
    }
}

fn frame(opcode: u8, payload: &[u8], out: &mut Vec<u8>) {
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
