//! What an operator can ask of a worker.

use std::cmp::Reverse;
use std::net::SocketAddr;
use std::sync::Arc;

use super::Worker;
use super::sessions::Client;
use crate::{ConnectionId, Limits};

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
    }

    /// The clients with the longest backlogs, up to `count`.
    pub fn slowest_clients(&self, count: usize) -> Vec<ClientReport> {
        let open = self.clients.iter().filter(|(_, client)| client.connection.is_open());
        let mut ranks: Vec<_> =
            open.map(|(id, client)| (Reverse(backlog_bytes(client)), id)).collect();
        if count < ranks.len() {
            ranks.select_nth_unstable(count);
            ranks.truncate(count);
        }
        ranks.sort_unstable();
        ranks.into_iter().map(|(_, id)| self.report(id as ConnectionId)).collect()
    }

    /// This user's client, if it is here.
    pub fn client_of(&self, user: &str) -> Option<ClientReport> {
        self.channels.session_of(user).map(|id| self.report(id))
    }

    fn report(&self, id: ConnectionId) -> ClientReport {
        let client = &self.clients[id as usize];
        let routes = client.routes.iter().map(|route| RouteReport {
            name: route.plan.name.to_string(),
            address: route.plan.address.to_string(),
            up: !route.is_down(),
        });
        ClientReport {
            user: client.user.to_string(),
            address: client.address,
            transport: if client.connection.is_websocket() { "websocket" } else { "native" },
            cipher: client.connection.cipher_name(),
            worker: self.index,
            backlog_bytes: backlog_bytes(client),
            channels: self.channels.count_of(id),
            routes: routes.collect(),
        }
    }
}

fn backlog_bytes(client: &Client) -> usize {
    client.backlog.as_ref().map_or(0, |backlog| backlog.bytes())
}
