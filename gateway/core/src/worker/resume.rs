//! A session between connections: how it loses one, goes away, and gets the next.

use fangate_wire::client::ToClient;
use fangate_wire::link::ToBackend;
use fangate_wire::session::{Lane, SessionTerms};
use fangate_wire::{Close, Reason, capability};

use super::Worker;
use super::ids::SessionId;
use super::lane::lane_id;
use super::streams::Connectivity;
use crate::ids::Serial;
use crate::peer::{AddressLimit, address_group};
use crate::ticket::{Ticket, TicketName};
use crate::time::millis;
use crate::{Capabilities, ConnectionId, Counter, DetailedReason, LobbyMail, Moment, Post};

/// What a client's `Hello` says of the streams on its new connection.
#[derive(Clone, Copy)]
pub(super) struct StreamStart {
    /// The new connection's serial.
    pub(super) serial: Serial,
    pub(super) capabilities: Capabilities,
    pub(super) position: u64,
    pub(super) window: u32,
}

impl Worker {
    /// Moves the session that `ticket` names to a new connection, or tells that connection why it
    /// cannot.
    pub(super) fn resume(
        &mut self,
        now: Moment,
        connection: ConnectionId,
        ticket: &Ticket,
        address_limit: AddressLimit,
        start: StreamStart,
    ) {
        let checked = self.check_resume(now, ticket, start.position);
        let id =
            match checked.and_then(|id| self.check_address_limit(id, connection, address_limit)) {
                Ok(id) => id,
                Err(why) => {
                    tracing::debug!(reason = %why.reason, detail = &*why.detail, "resume refused");
                    self.counters[Counter::RefusedResumes] += 1;
                    self.dismiss(now, connection, &why);
                    return;
                }
            };
        // The old connection may still seem alive.
        self.drop_connection(id, Reason::CONNECTION_LOST);
        self.go_away(now, id, Reason::CONNECTION_LOST);
        self.connections.get_mut(connection).session = Some(id);

        let mut session = self.sessions.get_mut(id);
        // The messages that the client queued meanwhile arrive all at once, and must not trip its
        // rate limits.
        let last_heard = session.streams_mut().last_heard;
        session.credit_pause(last_heard, now, &self.limits);
        let silent_ms = millis(now.since(last_heard));
        let state = session.streams_mut();
        state.route_up_probe = None;
        state.connectivity = Connectivity::Connected(connection);
        state.last_heard = now;
        state.oldest_ticket = ticket.name.generation;
        state.resumes += 1;
        session
            .routes
            .tell_backends(&mut self.links, |handle| ToBackend::Back { handle, silent_ms });
        self.actions.post(Post::Lobby(LobbyMail::Back(session.login.user.clone())));
        drop(session);

        self.counters[Counter::Resumes] += 1;
        self.start_streams(id, connection, start);
        self.read(now, connection, &[]);
    }

    fn check_resume(
        &self,
        now: Moment,
        ticket: &Ticket,
        position: u64,
    ) -> Result<SessionId, DetailedReason> {
        let unknown = |detail| DetailedReason::new(Reason::SESSION_UNKNOWN, detail);
        if !self.secret.has_issued(ticket) {
            return Err(unknown("the ticket is not from this gateway"));
        }
        let TicketName { slot, serial, generation, .. } = ticket.name;
        let id = SessionId(slot);
        let session = self.sessions.get(id).filter(|it| it.login.serial == serial);
        let Some(state) = session.and_then(|session| session.carrier.streams()) else {
            let ending = self.endings.get(serial).cloned();
            return Err(ending.unwrap_or_else(|| unknown("the session has ended")));
        };
        if !state.accepts_ticket(generation) {
            return Err(unknown("a newer ticket has replaced this one"));
        }
        if state.is_too_old(now, &self.limits) || state.resumes == u32::MAX {
            return Err(unknown("the session has reached max_session_age"));
        }
        if !state.streams.can_resume_at(position) {
            let detail = format!("position {position} is already acknowledged, or was never sent");
            return Err(DetailedReason::new(Reason::BAD_POSITION, detail));
        }
        Ok(id)
    }

    /// A connection beyond the limit of its address may only replace another from that address.
    fn check_address_limit(
        &self,
        id: SessionId,
        connection: ConnectionId,
        address_limit: AddressLimit,
    ) -> Result<SessionId, DetailedReason> {
        let group_of = |connection| address_group(self.connections.entry(connection).address.ip());
        let replaces_same_address =
            self.sessions[id].carrier.connection().map(group_of) == Some(group_of(connection));
        if address_limit == AddressLimit::Exceeded && !replaces_same_address {
            return Err(Reason::TOO_MANY_CONNECTIONS.into());
        }
        Ok(id)
    }

    /// Starts a session's streams on its new connection, which first sends `Welcome` and `Session`.
    pub(super) fn start_streams(
        &mut self,
        id: SessionId,
        connection: ConnectionId,
        start: StreamStart,
    ) {
        let StreamStart { serial, capabilities, position, window } = start;
        let limits = &*self.limits;
        let entry = &mut *self.connections.get_mut(connection);
        let session = &mut *self.sessions.get_mut(id);
        session.welcome(limits.client_terms(capabilities)).encode(&mut entry.preface);

        let keys = entry.connection.lane_keys(capabilities);
        let mut lane = keys.map(|keys| Lane::new(keys, self.secret.lane_seed(serial)));
        if let Some(lane) = &mut lane {
            lane.agree(capabilities.0);
        }
        let session_serial = session.login.serial;
        let state = session.streams_mut();
        state.path = None;
        state.streams.connect(position, window, lane).expect("the position has been checked");

        let name = TicketName {
            worker: self.index as u8,
            slot: id.0,
            serial: session_serial,
            generation: state.resumes,
        };
        let ticket = capabilities.has(capability::RESUME).then(|| self.secret.ticket(name));
        let resume_address = if entry.connection.is_websocket() {
            &limits.websocket_resume_advertise
        } else {
            &limits.resume_advertise
        };
        let (position, window) = state.streams.grant();
        let lane_id = lane_id(self.index, id);
        let terms = SessionTerms {
            position,
            window,
            ticket: ticket.as_deref().unwrap_or_default(),
            resume_window_ms: millis(limits.resume_window),
            resume_address: resume_address.as_deref().unwrap_or_default(),
            lane_id: if keys.is_some() { &lane_id } else { &[] },
            lane_address: limits.lane_advertise.as_deref().unwrap_or_default(),
        };
        ToClient::Session(terms).encode(&mut entry.preface);
        self.outbox.hurry(id);
    }

    /// The session's connection has failed. The session waits for another if it can, and ends if not.
    pub(super) fn lose_connection(&mut self, now: Moment, id: SessionId, why: &DetailedReason) {
        if !self.can_resume(now, id) {
            self.close(now, id, why);
            return;
        }
        self.drop_connection(id, why.reason);
        let mut session = self.sessions.get_mut(id);
        let state = session.streams_mut();
        let is_lane_working = state.is_lane_working();
        if let Some(lane) = state.streams.lane_mut().filter(|_| is_lane_working) {
            lane.probe();
        }
        drop(session);
        if is_lane_working {
            self.outbox.hurry(id);
        } else {
            self.go_away(now, id, why.reason);
        }
    }

    pub(super) fn can_resume(&self, now: Moment, id: SessionId) -> bool {
        let session = &self.sessions[id];
        session.login.capabilities.has(capability::RESUME)
            && session.carrier.streams().is_some_and(|it| !it.is_too_old(now, &self.limits))
            && self.drain_deadline.is_none()
    }

    /// Starts the session's `resume_window`, unless it is away already. It has no connection.
    pub(super) fn go_away(&mut self, now: Moment, id: SessionId, reason: Reason) {
        let mut session = self.sessions.get_mut(id);
        let state = session.streams_mut();
        if state.is_away() {
            return;
        }
        state.connectivity = Connectivity::Away(reason, now);
        session.routes.tell_backends(&mut self.links, |handle| ToBackend::Away { handle });
        self.actions.post(Post::Lobby(LobbyMail::Away(session.login.user.clone())));
    }

    /// Closes the session's connection without sending a `Close`, which would end the session. Only
    /// the lane carries its streams afterwards.
    fn drop_connection(&mut self, id: SessionId, reason: Reason) {
        let Some(connection) = self.sessions[id].carrier.connection() else { return };
        self.sessions.get_mut(id).streams_mut().connectivity = Connectivity::OnLane(reason);
        let mut entry = self.connections.get_mut(connection);
        entry.session = None;
        entry.preface = Vec::new();
        entry.connection.abort(&mut self.actions);
    }

    /// Closes a connection that carries no session, after telling it why.
    pub(super) fn dismiss(&mut self, now: Moment, id: ConnectionId, why: &DetailedReason) {
        let mut entry = self.connections.get_mut(id);
        assert!(entry.session.is_none(), "a session's connection closes with it");
        ToClient::Close(Close::new(why.reason, &why.detail)).encode(&mut entry.preface);
        entry.connection.begin_close(now, why.reason, self.limits.close_timeout, &mut self.actions);
        entry.send_preface(now, &mut self.actions);
    }
}
