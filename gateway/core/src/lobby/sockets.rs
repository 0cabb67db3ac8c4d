//! Keeping clients within their share of the process's descriptors.

use fangate_wire::Reason;

use super::Lobby;
use crate::{ConnectionId, DetailedReason};

/// How many sockets clients may hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SocketBudget {
    /// For clients that are logging in, logged in or closing. Further ones get `gateway_full`.
    pub clients: usize,
    /// For those further ones, while they read that. Beyond it they are closed as soon as it is sent.
    pub refusals: usize,
}

impl SocketBudget {
    pub(super) const UNLIMITED: Self = Self { clients: usize::MAX, refusals: usize::MAX };
}

/// The clients' sockets that the lobby holds.
#[derive(Debug, Default)]
pub(super) struct ClientSockets {
    within_budget: usize,
    over_budget: usize,
}

/// Which of the [`ClientSockets`] a visitor counts among.
#[derive(Debug, Clone, Copy)]
pub(super) enum Charge {
    WithinBudget,
    OverBudget,
}

impl ClientSockets {
    /// A visitor's socket is closed, or has gone to another node.
    pub(super) fn give_back(&mut self, charge: Option<Charge>) {
        match charge {
            Some(Charge::WithinBudget) => self.within_budget -= 1,
            Some(Charge::OverBudget) => self.over_budget -= 1,
            None => {}
        }
    }
}

impl Lobby {
    /// Limits the sockets of clients. It concerns new connections, and closes nobody.
    pub fn with_socket_budget(self, socket_budget: SocketBudget) -> Self {
        Self { socket_budget, ..self }
    }

    /// Counts a new client's socket, and refuses it if the budget is spent.
    pub(super) fn charge_socket(&mut self, id: ConnectionId) -> Result<(), DetailedReason> {
        let visitor = &mut self.visitors[id as usize];
        let sockets = &mut self.client_sockets;
        let at_workers: usize = self.sockets_by_worker.iter().sum();
        if sockets.within_budget + at_workers < self.socket_budget.clients {
            sockets.within_budget += 1;
            visitor.charge = Some(Charge::WithinBudget);
            return Ok(());
        }
        sockets.over_budget += 1;
        visitor.charge = Some(Charge::OverBudget);
        visitor.closes_once_sent = sockets.over_budget > self.socket_budget.refusals;
        Err(DetailedReason::new(Reason::GATEWAY_FULL, "the limit on descriptors is reached"))
    }
}
