//! The servers that can be measured, each with its clients and its publisher.

mod fangate;
mod fangate_websocket;
mod floor;
mod floor_server;
mod nats;
mod peer;
mod redis;
mod tls;
mod uws;
mod uws_batched;
mod websocket;

use std::net::SocketAddr;

use anyhow::Result;
pub(crate) use fangate::Fangate;
pub(crate) use fangate_websocket::FangateWebSocket;
pub(crate) use floor::Floor;
pub(crate) use floor_server::{FloorServer, ROUND as FLOOR_ROUND};
pub(crate) use nats::Nats;
use peer::Dialect;
pub(crate) use peer::{Peer, find_program};
pub(crate) use redis::Redis;
pub(crate) use uws::Uws;
pub(crate) use uws_batched::UwsBatched;

use crate::fanout::workload::Payload;
use crate::pool::Protocol;
use crate::process::Process;

/// A running server, and a publisher that is connected to it.
pub(crate) trait System {
    type Client: Protocol;

    /// Where clients connect.
    fn address(&self) -> SocketAddr;

    /// The server, if it was started here.
    fn process(&self) -> Option<&Process>;

    /// The next client, which is to be in `channels`.
    fn client(&mut self, channels: Vec<u32>) -> Result<Self::Client>;

    /// Whether a publish would now reach every client that is ready.
    fn has_every_client(&self) -> bool {
        true
    }

    fn publish(&mut self, channel: u32, payload: &Payload);

    /// Sends what was published, without waiting. True if some of it is left for the next call.
    fn flush(&mut self) -> Result<bool>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub(crate) enum Name {
    Fangate,
    FangateEpoll,
    FangateWebsocket,
    Floor,
    Uws,
    UwsBatched,
    Nats,
    Redis,
}

impl Name {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Fangate => "fangate",
            Self::FangateEpoll => "fangate_epoll",
            Self::FangateWebsocket => "fangate_websocket",
            Self::Floor => "floor",
            Self::Uws => "uws",
            Self::UwsBatched => "uws_batched",
            Self::Nats => "nats",
            Self::Redis => "redis",
        }
    }

    pub(crate) fn is_peer(self) -> bool {
        self.program().is_some()
    }

    pub(crate) fn is_installed(self) -> bool {
        self.program().is_none_or(|(program, _)| find_program(program).is_some())
    }

    pub(crate) fn how_to_install(self) -> String {
        let (program, command) = self.program().unwrap_or_default();
        format!(
            "{} is missing: there is no `{program}` on the PATH; `{command}` brings it.",
            self.as_str()
        )
    }

    fn program(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Uws | Self::UwsBatched => Some((Uws::PROGRAM, "npm install bun")),
            Self::Nats => Some((Nats::PROGRAM, "apt install nats-server")),
            Self::Redis => Some((Redis::PROGRAM, "apt install redis-server")),
            Self::Fangate | Self::FangateEpoll | Self::FangateWebsocket | Self::Floor => None,
        }
    }
}
