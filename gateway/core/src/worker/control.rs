//! What an operator can ask of a worker.

use std::cmp::Reverse;
use std::net::SocketAddr;
use std::sync::Arc;

use fangate_wire::session::Streams;

use super::Worker;
use super::ids::SessionId;
use crate::connection::Connection;
use crate::time::millis;
use crate::{ConnectionId, Limits, Moment};

/// One client, as an operator sees it.
#[derive(Debug, Clone, serde::Serialize)]
pub struct ClientReport {
    /// The `sub` claim of the client's token.
    pub user: String,
    /// Where it connects from.
    pub address: SocketAddr,
    /// `native` or `websocket`.
    pub transport: &'static str,
    /// `aes-256-gcm` or `chacha20-poly1305`. `None` for a WebSocket, which has no records.
    pub cipher: Option<&'static str>,
    /// `udp` while its lane works, `away` while nothing carries it, and otherwise `tcp`.
    pub carrier: &'static str,
    /// `None` before any sample.
    pub round_trip_ms: Option<f64>,
    /// The share of recent datagrams, or else of all TCP segments, that were lost on their way to it.
    pub loss_percent: Option<f64>,
    /// Datagrams that carried messages a further time.
    pub repairs: u32,
    /// What has been sent and is not known to have arrived.
    pub unacknowledged_bytes: Option<usize>,
    /// How long ago anything came from it.
    pub last_heard_ms: u32,
    /// How often it has gone on over a new connection.
    pub resumes: u32,
    /// For asking the kernel what the gateway does not know.
    #[serde(skip)]
    pub connection: Option<ConnectionId>,
    /// The index of its worker.
    pub worker: usize,
    /// What waits because it does not read fast enough.
    pub backlog_bytes: usize,
    /// How many channels it is in.
    pub channels: usize,
    /// Where its routes lead.
    pub routes: Vec<RouteReport>,
}

impl ClientReport {
    /// Greater for a client that is further behind: its backlog, then for how long it has been
    /// silent while it owes an acknowledgement.
    pub fn lag(&self) -> (usize, u32) {
        let owes = self.unacknowledged_bytes.is_some_and(|bytes| bytes > 0);
        (self.backlog_bytes, if owes { self.last_heard_ms } else { 0 })
    }
}

/// One of a client's routes.
#[derive(Debug, Clone, serde::Serialize)]
pub struct RouteReport {
    /// The route's name.
    pub name: String,
    /// `backend` or `backend/instance`.
    pub address: String,
    /// Whether a backend has it.
    pub up: bool,
}

impl Worker {
    /// Takes new limits.
    pub fn reload(&mut self, limits: Arc<Limits>) {
        self.limits = limits;
        self.links.make_all_busy();
    }

    /// The clients with the greatest [lag](ClientReport::lag), up to `count`.
    pub fn slowest_clients(&self, now: Moment, count: usize) -> Vec<ClientReport> {
        let ranks = self.sessions.active().map(|(id, session)| {
            let owing =
                session.carrier.streams().filter(|it| it.streams.unacknowledged_bytes() > 0);
            (Reverse((session.backlog_bytes(), owing.map(|it| now.since(it.last_heard)))), id)
        });
        let mut ranks: Vec<_> = ranks.collect();
        if count < ranks.len() {
            ranks.select_nth_unstable(count);
            ranks.truncate(count);
        }
        ranks.sort_unstable();
        ranks.into_iter().map(|(_, id)| self.report(now, id)).collect()
    }

    /// This user's client, if it is here.
    pub fn client_of(&self, now: Moment, user: &str) -> Option<ClientReport> {
        self.channels.session_of(user).map(|id| self.report(now, id))
    }

    fn report(&self, now: Moment, id: SessionId) -> ClientReport {
        let session = &self.sessions[id];
        let connection = session.carrier.connection().map(|id| self.connections.get(id));
        let is_websocket = connection.is_some_and(Connection::is_websocket);
        let routes = session.routes.iter().map(|(_, route)| RouteReport {
            name: route.plan().name.to_string(),
            address: route.plan().address.to_string(),
            up: !route.is_down(),
        });
        let state = session.carrier.streams();
        let streams = state.map(|state| &state.streams);
        let lane = state.filter(|it| it.is_lane_working()).and_then(|it| it.streams.lane());
        let last_heard = state.map(|it| it.last_heard).or(connection.map(Connection::last_heard));
        let address = session.carrier.connection().map(|id| self.connections.entry(id).address);
        ClientReport {
            carrier: match lane {
                Some(_) => "udp",
                None if session.carrier.is_away() => "away",
                None => "tcp",
            },
            round_trip_ms: streams.and_then(Streams::round_trip).map(|it| it.as_secs_f64() * 1e3),
            loss_percent: lane.map(|lane| f64::from(lane.loss()) * 100.0),
            repairs: state.map_or(0, |state| state.repairs),
            unacknowledged_bytes: streams.map(Streams::unacknowledged_bytes),
            last_heard_ms: millis(now.since(last_heard.unwrap_or(now))),
            resumes: state.map_or(0, |state| state.resumes),
            connection: session.carrier.connection(),
            user: session.login.user.to_string(),
            address: address.unwrap_or(session.login.address),
            transport: if is_websocket { "websocket" } else { "native" },
            cipher: connection.and_then(Connection::cipher_name),
            worker: self.index,
            backlog_bytes: session.backlog_bytes(),
            channels: self.channels.count_of(id),
            routes: routes.collect(),
        }
    }
}
