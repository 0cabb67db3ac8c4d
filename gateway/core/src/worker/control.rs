//! What an operator can ask of a worker.

use std::cmp::Reverse;
use std::net::SocketAddr;
use std::sync::Arc;

use super::Worker;
use super::ids::SessionId;
use crate::Limits;
use crate::connection::Connection;

/// One client, as an operator sees it.
#[derive(Debug, Clone, serde::Serialize)]
pub struct ClientReport {
    /// Its token's `sub`.
    pub user: String,
    /// Where it connects from.
    pub address: SocketAddr,
    /// `native` or `websocket`.
    pub transport: &'static str,
    /// `aes-256-gcm` or `chacha20-poly1305`. `None` for a WebSocket, which has no records.
    pub cipher: Option<&'static str>,
    /// The index of its worker.
    pub worker: usize,
    /// What waits because it does not read fast enough.
    pub backlog_bytes: usize,
    /// How many channels it is in.
    pub channels: usize,
    /// Where its routes lead.
    pub routes: Vec<RouteReport>,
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

    /// The clients with the longest backlogs, up to `count`.
    pub fn slowest_clients(&self, count: usize) -> Vec<ClientReport> {
        let ranks = self.sessions.active().map(|(id, it)| (Reverse(it.backlog_bytes()), id));
        let mut ranks: Vec<_> = ranks.collect();
        if count < ranks.len() {
            ranks.select_nth_unstable(count);
            ranks.truncate(count);
        }
        ranks.sort_unstable();
        ranks.into_iter().map(|(_, id)| self.report(id)).collect()
    }

    /// This user's client, if it is here.
    pub fn client_of(&self, user: &str) -> Option<ClientReport> {
        self.channels.session_of(user).map(|id| self.report(id))
    }

    fn report(&self, id: SessionId) -> ClientReport {
        let session = &self.sessions[id];
        let connection = session.connection.map(|id| self.connections.get(id));
        let is_websocket = connection.is_some_and(Connection::is_websocket);
        let routes = session.routes.iter().map(|(_, route)| RouteReport {
            name: route.plan().name.to_string(),
            address: route.plan().address.to_string(),
            up: !route.is_down(),
        });
        ClientReport {
            user: session.login.user.to_string(),
            address: session.login.address,
            transport: if is_websocket { "websocket" } else { "native" },
            cipher: connection.and_then(Connection::cipher_name),
            worker: self.index,
            backlog_bytes: session.backlog_bytes(),
            channels: self.channels.count_of(id),
            routes: routes.collect(),
        }
    }
}
