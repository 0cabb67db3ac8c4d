//! The gateway as browsers meet it: the same frames, inside WebSocket and TLS.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fangate_wire::client::{FromClient, ToClient};
use fangate_wire::{Inbound, InboundError, MAX_FRAME_BYTES};
use rustls::ClientConfig;
use tempfile::TempDir;

use super::fangate::Fangate;
use super::reply::unexpected;
use super::system::System;
use super::tls::{self, Inside, Tls};
use super::websocket::{BINARY, ask_to_upgrade, frame, read_header, read_upgrade};
use crate::gateway::Gateway;
use crate::pool::Heard;
use crate::process::Process;
use crate::workload::{Payload, Topology};

pub(crate) struct FangateWebSocket {
    fangate: Fangate,
    address: SocketAddr,
    config: Arc<ClientConfig>,
}

impl FangateWebSocket {
    pub(crate) fn start(cores: &[usize], topology: Topology) -> Result<Self> {
        let folder = TempDir::with_prefix("fangate-").context("cannot make a temporary folder")?;
        let config = tls::make_certificate(folder.path())?;
        let certificate = format!("--tls-certificate={}", folder.path().join("cert.pem").display());
        let key = format!("--tls-key={}", folder.path().join("key.pem").display());
        let gateway =
            Gateway::start(&["--websocket-listen=127.0.0.1:0", &certificate, &key], cores)?;
        let address = gateway.websocket_address.context("the gateway has no WebSocket listener")?;
        Ok(Self {
            fangate: Fangate::link(gateway.access.clone(), Some(gateway), topology)?,
            address,
            config,
        })
    }
}

impl System for FangateWebSocket {
    type Client = Tls<Browser>;

    fn address(&self) -> SocketAddr {
        self.address
    }

    fn process(&self) -> Option<&Process> {
        self.fangate.process()
    }

    fn client(&mut self, channels: Vec<u32>) -> Result<Self::Client> {
        let token = Some(self.fangate.next_token(channels)?);
        Tls::new(self.config.clone(), |out| {
            ask_to_upgrade("Sec-WebSocket-Protocol: fangate.v1\r\n", out);
            Browser {
                token,
                unread: 0,
                inbound: Inbound::new(None, MAX_FRAME_BYTES),
                heartbeat: None,
            }
        })
    }

    fn has_every_client(&self) -> bool {
        self.fangate.has_every_client()
    }

    fn publish(&mut self, channel: u32, payload: &Payload) {
        self.fangate.publish(channel, payload);
    }

    fn flush(&mut self) -> Result<bool> {
        self.fangate.flush()
    }
}

pub(crate) struct Browser {
    /// Until the upgrade has been answered.
    token: Option<String>,
    /// What is left of the present WebSocket message.
    unread: usize,
    inbound: Inbound,
    /// When the next is due, and their interval.
    heartbeat: Option<(Instant, Duration)>,
}

impl Browser {
    #[inline]
    fn read_frames(&mut self, sink: &mut impl FnMut(Heard<'_>)) -> Result<(), InboundError> {
        while let Some(frame) = self.inbound.next_frame()? {
            if let Some((kind, payload)) = ToClient::decode_message(frame) {
                sink(Heard::Message { kind, payload });
                continue;
            }
            match ToClient::decode(frame)? {
                ToClient::Welcome { terms, .. } => {
                    let interval = Duration::from_millis(terms.heartbeat_ms.into());
                    self.heartbeat = Some((Instant::now() + interval, interval));
                    sink(Heard::Ready);
                }
                ToClient::Close(close) => sink(Heard::Closed(close.reason.to_string())),
                _ => {}
            }
        }
        Ok(())
    }
}

impl Inside for Browser {
    #[inline]
    fn read(
        &mut self,
        bytes: &[u8],
        out: &mut Vec<u8>,
        sink: &mut impl FnMut(Heard<'_>),
    ) -> Option<usize> {
        if let Some(token) = &self.token {
            let length = read_upgrade(bytes, sink)?;
            say(&FromClient::Hello { capabilities: 0, token }, out);
            self.token = None;
            return Some(length);
        }
        if self.unread == 0 {
            let (length, payload_bytes) = read_header(bytes)?;
            self.unread = payload_bytes;
            return if bytes[0] == BINARY { Some(length) } else { unexpected(bytes, sink) };
        }
        let length = self.unread.min(bytes.len());
        self.unread -= length;
        self.inbound.push(&bytes[..length]);
        if let Err(error) = self.read_frames(sink) {
            sink(Heard::Closed(error.to_string()));
        }
        (length > 0).then_some(length)
    }

    fn handle_time(&mut self, now: Instant, out: &mut Vec<u8>) {
        if let Some((due, interval)) = self.heartbeat.as_mut().filter(|(due, _)| now >= *due) {
            *due = now + *interval;
            say(&FromClient::Heartbeat, out);
        }
    }
}

fn say(words: &FromClient<'_>, out: &mut Vec<u8>) {
    let mut bytes = Vec::new();
    words.encode(&mut bytes);
    frame(BINARY, &bytes, out);
}
