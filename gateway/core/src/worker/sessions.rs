//! One client's state: plain data, with no buffer while it is idle.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use fangate_wire::Reason;

use super::outbox::backlog::Backlog;
use crate::connection::Connection;
use crate::mail::Serial;
use crate::rate::Bucket;
use crate::{Capabilities, ConnectionId, Limits, Moment, RoutePlan};

/// One route of one client.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct RouteId {
    pub(super) client: ConnectionId,
    pub(super) route: u8,
}

/// A handle, and the slot of the link that it belongs to.
#[derive(Debug, Clone, Copy)]
pub(super) struct Handle {
    pub(super) link: usize,
    pub(super) handle: u64,
}

/// A transfer that waits for its target's answer.
#[derive(Debug)]
pub(super) struct Transfer {
    pub(super) offer: Handle,
    pub(super) address: Box<str>,
    pub(super) state: Box<[u8]>,
    pub(super) deadline: Moment,
    /// Whether it only waits for the cluster to record it.
    pub(super) is_accepted: bool,
    /// What the client is told with the outcome, if the source is gone by then.
    pub(super) down_reason: Reason,
}

/// Client messages that wait for room on a link or for the outcome of a transfer.
#[derive(Debug, Default)]
pub(super) struct HeldMessages {
    /// Each message's kind, and where its payload ends.
    messages: Vec<(u32, u32)>,
    payloads: Vec<u8>,
}

impl HeldMessages {
    pub(super) fn push(&mut self, kind: u32, payload: &[u8]) {
        self.payloads.extend_from_slice(payload);
        self.messages.push((kind, self.payloads.len() as u32));
    }

    pub(super) fn count(&self) -> usize {
        self.messages.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.payloads.len() + size_of_val(&self.messages[..])
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (u32, &[u8])> {
        self.messages.iter().scan(0, |start, &(kind, end)| {
            Some((kind, &self.payloads[std::mem::replace(start, end as usize)..end as usize]))
        })
    }
}

#[derive(Debug)]
pub(super) struct Route {
    pub(super) plan: RoutePlan,
    /// `None` while the route is down.
    pub(super) attachment: Option<Handle>,
    pub(super) transfer: Option<Box<Transfer>>,
    pub(super) held: Option<Box<HeldMessages>>,
}

impl Route {
    pub(super) fn is_down(&self) -> bool {
        self.attachment.is_none() && self.transfer.is_none()
    }

    fn memory(&self) -> usize {
        self.held.as_ref().map_or(0, |held| held.bytes())
            + self.transfer.as_ref().map_or(0, |transfer| transfer.state.len())
    }
}

#[derive(Debug)]
pub(super) struct Client {
    pub(super) connection: Connection,
    pub(super) capabilities: Capabilities,
    pub(super) serial: Serial,
    pub(super) address: SocketAddr,
    pub(super) user: Arc<str>,
    pub(super) data: Box<str>,
    pub(super) login_time_ms: u64,
    pub(super) routes: Box<[Route]>,
    pub(super) backlog: Option<Box<Backlog>>,
    /// The route whose full backlog pauses this client, and since when.
    pub(super) blocked: Option<(u8, Moment)>,
    pub(super) message_allowance: Bucket,
    pub(super) byte_allowance: Bucket,
    /// Its part of the worker's total, as last added up.
    pub(super) charged_bytes: usize,
}

impl Client {
    pub(super) fn route(&mut self, seat: RouteId) -> &mut Route {
        &mut self.routes[usize::from(seat.route)]
    }

    /// Takes a time in which the worker did not run off every deadline, and credits it to the rates.
    pub(super) fn excuse(&mut self, absence: Duration, limits: &Limits) {
        self.connection.excuse(absence);
        self.message_allowance.credit(absence, limits.message_rate());
        self.byte_allowance.credit(absence, limits.byte_rate());
        if let Some((_, since)) = &mut self.blocked {
            *since += absence;
        }
        for transfer in self.routes.iter_mut().filter_map(|route| route.transfer.as_mut()) {
            transfer.deadline += absence;
        }
    }

    /// Brings `total` up to date with what this client holds now.
    pub(super) fn charge(&mut self, total: &mut usize) {
        let backlog = self.backlog.as_ref().map_or(0, |backlog| backlog.bytes());
        let bytes = self.connection.memory()
            + backlog
            + self.routes.iter().map(Route::memory).sum::<usize>();
        *total = *total + bytes - std::mem::replace(&mut self.charged_bytes, bytes);
    }
}
