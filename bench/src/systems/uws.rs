//! uWebSockets inside Bun, through `server.publish`. The server is `uws.js`.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;

use anyhow::Result;

use super::peer::Dialect;
use super::relay::{Relay, Subscriber, Subscription};
use super::reply::unexpected;
use super::tls::Inside;
use super::websocket::{BINARY, TEXT, ask_to_upgrade, frame, read_header, read_upgrade};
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
        let (header_bytes, length) = read_header(bytes)?;
        let payload = bytes[header_bytes..].get(..length)?;
        match bytes[0] {
            BINARY => sink(Heard::Message { kind: 0, payload }),
            TEXT => sink(Heard::Ready),
            _ => return unexpected(bytes, sink),
        }
        Some(header_bytes + length)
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

/// What the backend asks of `uws.js` in a game, which has the same numbers.
#[derive(Clone, Copy)]
enum Operation {
    Publish = 0,
    PublishUrgent = 1,
    Subscribe = 2,
    Unsubscribe = 3,
}

impl Operation {
    /// `argument` is the length of the payload that follows, or a player.
    fn write(self, channel: u32, argument: u32, batch: &mut Vec<u8>) {
        batch.push(self as u8);
        batch.extend_from_slice(&channel.to_le_bytes());
        batch.extend_from_slice(&argument.to_le_bytes());
    }

    fn write_messages(self, messages: &BTreeMap<u32, Vec<u8>>, out: &mut Vec<u8>) {
        let mut batch = Vec::new();
        for (&channel, payload) in messages {
            self.write(channel, payload.len() as u32, &mut batch);
            batch.extend_from_slice(payload);
        }
        frame(BINARY, &batch, out);
    }
}

impl Relay for Uws {
    const ARGUMENTS: &[&str] = &["game"];
    const SUBSCRIBER: Subscriber = Subscriber::Backend;

    fn open_player(channels: &[u32], out: &mut Vec<u8>) -> Self {
        Self::open(channels, out)
    }

    /// The script passes inputs to the socket that has no channels.
    fn listen_to_inputs(_: &mut Vec<u8>) {}

    fn send_input(_: u32, payload: &[u8], out: &mut Vec<u8>) {
        frame(BINARY, payload, out);
    }

    fn subscribe(changes: &[Subscription], out: &mut Vec<u8>) {
        let mut batch = Vec::new();
        for change in changes {
            let operation =
                if change.is_wanted { Operation::Subscribe } else { Operation::Unsubscribe };
            operation.write(change.channel, change.player, &mut batch);
        }
        frame(BINARY, &batch, out);
    }

    fn publish_joined(messages: &BTreeMap<u32, Vec<u8>>, out: &mut Vec<u8>) {
        Operation::Publish.write_messages(messages, out);
    }

    fn publish_urgent(messages: &BTreeMap<u32, Vec<u8>>, out: &mut Vec<u8>) {
        Operation::PublishUrgent.write_messages(messages, out);
    }
}
