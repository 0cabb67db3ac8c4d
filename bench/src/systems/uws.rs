//! uWebSockets inside Bun, through `server.publish`. The server is `uws.js`.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::Result;

use super::peer::Dialect;
use super::reply::unexpected;
use super::tls::Inside;
use super::websocket::{BINARY, TEXT, ask_to_upgrade, frame, read_upgrade};
use crate::pool::Heard;
use crate::workload::Payload;

pub(crate) struct Uws {
    /// The channels to ask for, until the upgrade has been answered.
    subscription: Option<String>,
}

impl Inside for Uws {
    #[inline]
    fn read(
        &mut self,
        bytes: &[u8],
        out: &mut Vec<u8>,
        sink: &mut impl FnMut(Heard<'_>),
    ) -> Option<usize> {
        if let Some(subscription) = &self.subscription {
            let length = read_upgrade(bytes, sink)?;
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
}

impl Dialect for Uws {
    const PROGRAM: &str = "bun";
    const READY: &str = "listening";

    fn configure(folder: &Path, address: SocketAddr) -> Result<Vec<String>> {
        let script = folder.join("uws.js");
        std::fs::write(&script, include_str!("uws.js"))?;
        Ok(vec![script.display().to_string(), address.to_string()])
    }

    fn open(channels: &[u32], out: &mut Vec<u8>) -> Self {
        ask_to_upgrade("", out);
        Self { subscription: Some(serde_json::json!(channels).to_string()) }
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
