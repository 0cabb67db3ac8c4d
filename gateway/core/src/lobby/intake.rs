//! Takes in a new connection, and does what its visitor requests until the `Hello` is read.

use fangate_wire::Reason;

use super::visitor::{Phase, Request, Visitor};
use super::{Lobby, PeerSource};
use crate::connection::Connection;
use crate::peer::PeerKind;
use crate::websocket::Browser;
use crate::websocket::Tls;
use crate::{Action, ConnectionId, DetailedReason, Job, JobId, Moment, Post};

impl Lobby {
    /// Takes a new connection. Open its socket under the id that this gives.
    pub fn admit(&mut self, now: Moment, peer_source: PeerSource) -> ConnectionId {
        let id = self.visitors.vacant_key() as ConnectionId;
        let peer_source = peer_source.with_address(peer_source.address());
        let connection = Connection::new(now, id);
        let deadline = now + self.limits.handshake_timeout;
        self.last_serial += 1;
        self.visitors.insert(Visitor::new(self.last_serial, peer_source, connection, deadline));
        self.unfinished[peer_source.peer_kind()] += 1;
        if let Err(refusal) = self.screen(now, id) {
            self.refuse(now, id, &refusal);
        }
        id
    }

    /// Applies the limits that need no input from the peer.
    fn screen(&mut self, now: Moment, id: ConnectionId) -> Result<(), DetailedReason> {
        let is_draining = self.is_draining();
        let visitor = &mut self.visitors[id as usize];
        let kind = visitor.peer_source.peer_kind();
        if let PeerSource::WebSocket(_) = visitor.peer_source {
            let tls = Tls::new(self.keyring.tls.as_ref())?;
            visitor.browser = Some(Box::new(Browser::new(tls)));
        }
        if kind == PeerKind::Client {
            visitor.charge = Some(self.sockets.charge());
        }
        if is_draining {
            return Err(Reason::GOING_AWAY.into());
        }
        if visitor.charge.is_some_and(|charge| !charge.is_within_budget()) {
            let detail = "the limit on descriptors is reached";
            return Err(DetailedReason::new(Reason::GATEWAY_FULL, detail));
        }
        if self.unfinished[kind] > kind.handshake_limit(&self.limits) {
            let detail = "too many unfinished handshakes";
            return Err(DetailedReason::new(Reason::GATEWAY_FULL, detail));
        }
        if let Some(peer) = visitor.peer_source.address()
            && self.limits.proxy_protocol_from.iter().any(|range| range.contains(&peer.ip()))
        {
            // The address that counts is the one in the header.
            visitor.phase = Phase::ProxyHeader;
            return Ok(());
        }
        self.count_address(now, id)
    }

    /// Takes a visitor as far as its input allows.
    pub(super) fn progress(&mut self, now: Moment, id: ConnectionId) -> Result<(), DetailedReason> {
        while let Some(request) = self.visitors[id as usize].step(&self.keyring, &self.limits)? {
            match request {
                Request::CountAddress => self.count_address(now, id)?,
                Request::Queue => self.queue_opening(now, id),
                Request::Handshake(key, preamble, message) => {
                    let responder = key.responder.clone();
                    self.start_job(id, |job| Job::Handshake(job, responder, preamble, message))?;
                }
                Request::Tls(browser, bytes) => {
                    self.start_job(id, |job| Job::Tls(job, browser, bytes))?;
                }
                Request::Verify(token) => self.start_job(id, |job| Job::Token(job, token))?,
                Request::Release => self.actions.push(Action::Release(id)),
            }
        }
        self.visitors[id as usize].flush(now, &mut self.actions);
        Ok(())
    }

    fn count_address(&mut self, now: Moment, id: ConnectionId) -> Result<(), DetailedReason> {
        let visitor = &mut self.visitors[id as usize];
        assert!(visitor.counted_address.is_none(), "a connection is counted once");
        if let Some(address) = visitor.peer_source.address() {
            visitor.address_limit = self.addresses.enter(now, address.ip(), &self.limits)?;
            visitor.counted_address = Some(address.ip());
        }
        Ok(())
    }

    fn start_job(
        &mut self,
        id: ConnectionId,
        job: impl FnOnce(JobId) -> Job,
    ) -> Result<(), DetailedReason> {
        let visitor = &self.visitors[id as usize];
        let peer_kind = visitor.peer_source.peer_kind();
        self.pool.start_job(peer_kind, &self.limits)?;
        let job_id = JobId { connection: id, serial: visitor.serial, peer_kind };
        self.actions.post(Post::Job(job(job_id)));
        Ok(())
    }

    /// Applies a job's outcome, if its visitor is still waiting for it.
    pub(super) fn finish_job(
        &mut self,
        now: Moment,
        job: JobId,
        apply: impl FnOnce(&mut Self) -> Result<(), DetailedReason>,
    ) {
        self.pool.finish_job(job.peer_kind);
        let Some(visitor) = self.visitors.get(job.connection as usize) else { return };
        if visitor.serial != job.serial || visitor.is_closing() {
            return;
        }
        assert!(visitor.has_job(), "a visitor waits for its job until it is refused");
        if let Err(refusal) = apply(self) {
            self.refuse(now, job.connection, &refusal);
        }
    }
}
