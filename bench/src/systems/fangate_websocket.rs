//! The gateway as browsers meet it: the same frames, inside WebSocket and TLS.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use fangate_client::Features;
use rustls::ClientConfig;

use super::fangate::Fangate;
use super::reply::unexpected;
use super::system::System;
use super::tls::{self, Inside, Tls};
use super::websocket::{BINARY, ask_to_upgrade, frame, read_header, read_upgrade};
use crate::gateway::Gateway;
use crate::pool::{Bot, Heard, heard};
use crate::process::Process;
use crate::workload::{Payload, Topology};

pub(crate) struct FangateWebSocket {
    fangate: Fangate,
    access: BrowserAccess,
}

/// How browsers get into a gateway.
pub(crate) struct BrowserAccess {
    pub(crate) address: SocketAddr,
    config: Arc<ClientConfig>,
}

impl BrowserAccess {
    /// Starts a gateway that has a WebSocket listener, with a throw-away certificate.
    pub(crate) fn start_gateway(cores: &[usize]) -> Result<(Gateway, Self)> {
        Self::start_gateway_at(Ipv4Addr::LOCALHOST.into(), cores)
    }

    /// Like `start_gateway`, with the WebSocket listener on `host`.
    pub(crate) fn start_gateway_at(host: IpAddr, cores: &[usize]) -> Result<(Gateway, Self)> {
        let folder = Gateway::new_folder()?;
        let config = tls::make_certificate(folder.path())?;
        let certificate = format!("--tls-certificate={}", folder.path().join("cert.pem").display());
        let key = format!("--tls-key={}", folder.path().join("key.pem").display());
        let listen = format!("--websocket-listen={host}:0");
        let flags = [&listen, "--unlimited-addresses=0.0.0.0/0", &certificate, &key];
        let gateway = Gateway::start_in(folder, &flags, cores)?;
        let address = gateway.websocket_address.context("the gateway has no WebSocket listener")?;
        Ok((gateway, Self { address, config }))
    }

    /// A client that is about to log in, and offers to resume.
    pub(crate) fn client(&self, token: &str) -> Result<Tls<Browser>> {
        let bot = Bot::bare(token, Features::default().resume(true), Instant::now())?;
        Tls::new(self.config.clone(), |out| {
            let mut browser = Browser { bot, is_upgraded: false, unread: 0 };
            browser.restart(out);
            browser
        })
    }
}

impl FangateWebSocket {
    pub(crate) fn start(cores: &[usize], topology: Topology) -> Result<Self> {
        let (gateway, access) = BrowserAccess::start_gateway(cores)?;
        Ok(Self {
            fangate: Fangate::link(gateway.access.clone(), Some(gateway), topology)?,
            access,
        })
    }
}

impl System for FangateWebSocket {
    type Client = Tls<Browser>;

    fn address(&self) -> SocketAddr {
        self.access.address
    }

    fn process(&self) -> Option<&Process> {
        self.fangate.process()
    }

    fn client(&mut self, channels: Vec<u32>) -> Result<Self::Client> {
        self.access.client(&self.fangate.next_token(channels)?)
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
    bot: Bot,
    is_upgraded: bool,
    /// What is left of the present WebSocket message.
    unread: usize,
}

impl Inside for Browser {
    #[inline]
    fn read(
        &mut self,
        bytes: &[u8],
        _: &mut Vec<u8>,
        sink: &mut impl FnMut(Heard<'_>),
    ) -> Option<usize> {
        if self.bot.has_lost_socket() {
            return None;
        }
        if !self.is_upgraded {
            // A gateway that is upgrading turns the request away, and then closes.
            let length = read_upgrade(bytes, &mut |_| ())?;
            self.is_upgraded = true;
            return Some(length);
        }
        if self.unread == 0 {
            let (length, payload_bytes) = read_header(bytes)?;
            self.unread = payload_bytes;
            return if bytes[0] == BINARY { Some(length) } else { unexpected(bytes, sink) };
        }
        let length = self.unread.min(bytes.len());
        self.unread -= length;
        self.bot.handle_input(
            &bytes[..length],
            Instant::now(),
            #[inline(always)]
            |event| sink(heard(event)),
        );
        (length > 0).then_some(length)
    }

    fn handle_time(&mut self, now: Instant, mut sink: impl FnMut(Heard<'_>)) {
        self.bot.handle_time(now, |event| sink(heard(event)));
    }

    fn write(&mut self, out: &mut Vec<u8>) {
        while self.is_upgraded
            && let frames @ [_, ..] = self.bot.output()
        {
            let length = frames.len();
            frame(BINARY, frames, out);
            self.bot.advance_output(length);
        }
    }

    fn bot(&mut self) -> Option<&mut Bot> {
        Some(&mut self.bot)
    }

    fn restart(&mut self, out: &mut Vec<u8>) {
        self.is_upgraded = false;
        self.unread = 0;
        ask_to_upgrade("Sec-WebSocket-Protocol: fangate.v1\r\n", out);
    }
}
