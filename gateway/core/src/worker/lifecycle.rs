//! A session's start and its end. It ends with its connection: `input` closes it when the stream
//! ends, and `deadlines` when the client is silent.

use std::collections::BinaryHeap;

use fangate_wire::client::{self, ToClient};
use fangate_wire::link::Delivery;
use fangate_wire::{Close, GoAway, Reason};

use super::Worker;
use super::channels::ALL_OWNERS;
use super::ids::SessionId;
use super::memory::Memory;
use super::outbox::encode;
use super::routes::Routes;
use super::sessions::{Login, Session, SessionState};
use crate::time::millis;
use crate::{ClientAdmission, ConnectionId, Counter, DetailedReason, LobbyMail, Moment, Post};

impl Worker {
    /// Takes a client from the lobby. Open its socket under the id that this gives.
    pub fn admit(&mut self, now: Moment, admission: ClientAdmission) -> ConnectionId {
        let ClientAdmission { connection, capabilities, serial, address, identity } = admission;
        let terms = self.limits.client_terms(capabilities);
        let id = self.sessions.vacant_id();
        let connection = self.connections.insert(now, connection, id, self.limits.max_frame_bytes);
        self.outbox.make_room_for(id);
        self.channels.make_room_for(id);
        self.channels.join_at_login(id, &identity.user, &identity.channels);
        let login = Login {
            serial,
            user: identity.user,
            data: identity.data,
            address,
            time_ms: identity.login_time_ms,
            capabilities,
        };
        self.sessions.insert(Session::new(login, Some(connection), Routes::new(identity.routes)));
        self.change_routes(now, id, Routes::log_in);

        let session = &self.sessions[id];
        let routes = session
            .routes
            .iter()
            .map(|(_, route)| client::Route { name: &route.plan().name, up: !route.is_down() });
        let welcome =
            ToClient::Welcome { terms, user: &session.login.user, routes: routes.collect() };
        self.outbox.queue_frame([id], &welcome);
        if let Some(go_away) = self.go_away(now) {
            self.outbox.queue_frame([id], &go_away);
        }
        // It may have sent messages right behind its `Hello`.
        self.read(now, connection, &[]);
        connection
    }

    /// Asks every client to leave. The sweep closes those that remain at the deadline.
    pub(super) fn drain(&mut self, now: Moment, deadline: Moment) {
        self.drain_deadline = Some(deadline);
        let go_away = self.go_away(now).expect("it is draining");
        self.outbox.queue_frame(self.sessions.active().map(|(id, _)| id), &go_away);
    }

    /// `None` unless the gateway is draining.
    fn go_away(&self, now: Moment) -> Option<ToClient<'static>> {
        let deadline_ms = millis(self.drain_deadline?.since(now));
        let retry_after_ms = millis(self.limits.retry_delay);
        Some(ToClient::GoAway(GoAway { deadline_ms, retry_after_ms }))
    }

    /// Ends an active session: for its backends at once, and for its client after what was queued
    /// before. It is removed when its connection has closed, or now if it has none.
    pub(super) fn close(&mut self, now: Moment, id: SessionId, why: &DetailedReason) {
        let DetailedReason { reason, ref detail } = *why;
        self.counters.count_close(Counter::ClientCloses, reason);
        tracing::debug!(user = ?self.sessions[id].login.user, %reason, ?detail, "client closed");
        self.log_out(now, id, reason);
        // If the backlog overflows now, the close frame still marks where the messages stop.
        let _ = self.move_queue_to_backlog(id);
        let Some(connection) = self.sessions[id].connection else {
            self.sessions.remove(id);
            return;
        };
        let connection = &mut self.connections.get_mut(connection).connection;
        connection.begin_close(now, reason, self.limits.close_timeout, &mut self.actions);

        let mut session = self.sessions.get_mut(id);
        if matches!(reason, Reason::OUT_OF_MEMORY | Reason::CONNECTION_LOST) {
            session.backlog = None;
        }
        let retry_after_ms =
            if reason == Reason::GOING_AWAY { millis(self.limits.retry_delay) } else { 0 };
        let close = encode(&ToClient::Close(Close { reason, retry_after_ms, detail }));
        let backlog = session.backlog.get_or_insert_default();
        backlog.push(&close, Delivery::Reliable, None, &mut self.counters);
        self.outbox.hurry(id);
    }

    /// Takes a session from its channels and backends, and tells the lobby.
    fn log_out(&mut self, now: Moment, id: SessionId, reason: Reason) {
        self.channels.revoke(id, ALL_OWNERS);
        let plans = self.change_routes(now, id, |routes, context| routes.log_out(context, reason));
        // The lobby may let the user in again at once, on any worker, so `Detached` goes first.
        self.links.post_all_frames(now, &mut self.actions);
        let mut session = self.sessions.get_mut(id);
        session.state = SessionState::LoggedOut;
        self.actions.post(Post::Lobby(LobbyMail::Left(session.login.user.clone(), plans, reason)));
    }

    /// What `memory_budget` bounds.
    pub(super) fn memory(&self) -> usize {
        self.sessions.memory() + self.connections.memory()
    }

    /// Frees what the sessions with the most memory hold: first their backlogs, then their sockets.
    pub(super) fn enforce_memory_budget(&mut self, now: Moment) {
        let budget = self.limits.memory_budget / self.limits.workers;
        if self.memory() <= budget {
            return;
        }
        let mut largest: BinaryHeap<_> =
            self.sessions.iter().map(|(id, session)| (self.memory_of(session), id)).collect();
        while self.memory() > budget / 8 * 7
            && let Some((_, id)) = largest.pop()
        {
            if self.sessions[id].is_active() {
                self.close(now, id, &Reason::OUT_OF_MEMORY.into());
                if let Some(session) = self.sessions.get(id) {
                    largest.push((self.memory_of(session), id));
                }
            } else {
                let mut session = self.sessions.get_mut(id);
                session.backlog = None;
                let connection = session.connection.expect("it stays only for its connection");
                self.connections.get_mut(connection).connection.abort(&mut self.actions);
            }
        }
    }

    /// With that of its connection.
    fn memory_of(&self, session: &Session) -> usize {
        session.memory() + session.connection.map_or(0, |id| self.connections.get(id).memory())
    }
}
