//! A session's start and its end. One that can [resume](super::resume) outlives its connection, and
//! any other ends with it.

use std::collections::BinaryHeap;

use fangate_wire::client::ToClient;
use fangate_wire::link::{Channel, Delivery};
use fangate_wire::session::{Streams, WindowAtClose};
use fangate_wire::{Close, GoAway, Reason, capability};

use super::Worker;
use super::carrier::Carrier;
use super::channels::{ALL_OWNERS, GATEWAY, NO_LINK, Owners, TOKEN, user_channel};
use super::ids::SessionId;
use super::login::Login;
use super::memory::Memory;
use super::outbox::encode;
use super::resume::StreamStart;
use super::routes::Routes;
use super::sessions::{Session, SessionState};
use super::streams::{Connectivity, SessionStreams, WINDOW_BYTES};
use crate::admission::Purpose;
use crate::time::millis;
use crate::{
    ClientAdmission, ConnectionId, Counter, DetailedReason, Identity, LobbyMail, Moment, Post,
};

impl Worker {
    /// Takes a client from the lobby. Open its socket under the id that this gives.
    pub fn admit(&mut self, now: Moment, admission: ClientAdmission) -> ConnectionId {
        let ClientAdmission { connection, capabilities, serial, address, window, purpose } =
            admission;
        let id = self.connections.insert(now, connection, address, self.limits.max_frame_bytes);
        let start = StreamStart { serial, capabilities, position: 0, window };
        match purpose {
            Purpose::LogIn(identity) => self.log_in(now, id, identity, start),
            Purpose::Resume { ticket, position, address_limit } => {
                self.resume(now, id, &ticket, address_limit, StreamStart { position, ..start });
            }
        }
        id
    }

    fn log_in(
        &mut self,
        now: Moment,
        connection: ConnectionId,
        identity: Identity,
        start: StreamStart,
    ) {
        let id = self.sessions.vacant_id();
        self.connections.get_mut(connection).session = Some(id);
        self.outbox.make_room_for(id);
        self.channels.make_room_for(id);
        let login = Login {
            serial: start.serial,
            user: identity.user,
            data: identity.data,
            address: self.connections.entry(connection).address,
            time_ms: identity.login_time_ms,
            capabilities: start.capabilities,
        };
        self.sessions.insert(Session::new(
            login,
            Carrier::Connection(connection),
            Routes::new(identity.routes),
        ));
        self.change_routes(now, id, Routes::log_in);

        if start.capabilities.has(capability::STREAMS) {
            let streams = Streams::new(WINDOW_BYTES, self.limits.unacknowledged_bytes);
            let state = SessionStreams::new(now, streams, Connectivity::Connected(connection));
            self.sessions.get_mut(id).carrier = Carrier::Streams(Box::new(state));
            self.start_streams(id, connection, start);
        } else {
            let terms = self.limits.client_terms(start.capabilities);
            self.outbox.queue_frame([id], &self.sessions[id].welcome(terms));
        }
        if let Some(notice) = self.drain_notice(now) {
            self.outbox.queue_frame([id], &notice);
        }
        // After the `Welcome`, since a channel may have last values to send.
        self.join_at_login(now, id, &user_channel(&self.sessions[id].login.user), GATEWAY);
        for name in &identity.channels {
            self.join_at_login(now, id, name, TOKEN);
        }
        // The client may have sent messages right behind its `Hello`.
        self.read(now, connection, &[]);
    }

    fn join_at_login(&mut self, now: Moment, id: SessionId, name: &str, owner: Owners) {
        if self.channels.join(NO_LINK, Channel::Named(name), id, owner).is_new_member {
            self.welcome_members(now, name, &[id]);
        }
    }

    /// Asks every client to leave. The sweep closes those that are away at once, and the others at
    /// the deadline.
    pub(super) fn drain(&mut self, now: Moment, deadline: Moment) {
        self.drain_deadline = Some(deadline);
        let go_away = self.drain_notice(now).expect("it is draining");
        self.outbox.queue_frame(self.sessions.active().map(|(id, _)| id), &go_away);
    }

    /// `None` unless the gateway is draining.
    fn drain_notice(&self, now: Moment) -> Option<ToClient<'static>> {
        let deadline_ms = millis(self.drain_deadline?.since(now));
        let retry_after_ms = millis(self.limits.retry_delay);
        Some(ToClient::GoAway(GoAway { deadline_ms, retry_after_ms }))
    }

    /// Ends an active session: for its backends at once, and for its client after what was queued
    /// before. It is removed when its connection has closed, or now if it has none.
    pub(super) fn close(&mut self, now: Moment, id: SessionId, why: &DetailedReason) {
        let DetailedReason { reason, ref detail } = *why;
        self.counters.count_close(Counter::ClientCloses, reason);
        tracing::debug!(user = &*self.sessions[id].login.user, %reason, detail, "client closed");
        self.log_out(now, id, reason);
        // If the backlog overflows now, the close frame still marks where the messages stop.
        let _ = self.move_queue_to_backlog(id);
        self.end_streams(now, id, why);
        let Some(connection) = self.sessions[id].carrier.connection() else {
            self.sessions.remove(id);
            return;
        };
        let connection = &mut self.connections.get_mut(connection).connection;
        connection.begin_close(now, reason, self.limits.close_timeout, &mut self.actions);

        let mut session = self.sessions.get_mut(id);
        if discards_output(reason) {
            session.backlog = None;
        }
        let retry_after_ms =
            if reason == Reason::GOING_AWAY { millis(self.limits.retry_delay) } else { 0 };
        let close = encode(&ToClient::Close(Close { reason, retry_after_ms, detail }));
        let backlog = session.backlog.get_or_insert_default();
        backlog.push(&close, Delivery::Reliable, None, &mut self.counters);
        self.outbox.hurry(id);
    }

    /// Leaves the rest of the session's stream to its connection, and remembers why it ended.
    fn end_streams(&mut self, now: Moment, id: SessionId, why: &DetailedReason) {
        let mut session = self.sessions.get_mut(id);
        let Some(state) = session.carrier.end_streams() else { return };
        if let Some(backlog) = &mut session.backlog {
            backlog.release_all_route_ups();
        }
        let is_final = !why.reason.should_retry() && why.reason != Reason::NORMAL;
        if session.login.capabilities.has(capability::RESUME)
            && (is_final || why.reason.is_custom())
        {
            self.endings.add(now, session.login.serial, why, &self.limits);
        }
        if let Some(connection) =
            session.carrier.connection().filter(|_| !discards_output(why.reason))
        {
            state
                .streams
                .finish(WindowAtClose::Exceed, &mut self.connections.get_mut(connection).preface);
        }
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

    /// The memory of this worker's sessions and connections, which `memory_budget` limits.
    pub(super) fn memory(&self) -> usize {
        self.sessions.memory() + self.connections.memory()
    }

    /// Frees what the sessions with the most memory hold: first their backlogs, then their sockets.
    /// Sessions that are away go before any other.
    pub(super) fn enforce_memory_budget(&mut self, now: Moment) {
        let budget = self.limits.memory_budget / self.limits.workers;
        if self.memory() <= budget {
            return;
        }
        let mut largest: BinaryHeap<_> = self
            .sessions
            .iter()
            .map(|(id, session)| (self.rank_for_eviction(session), id))
            .collect();
        while self.memory() > budget / 8 * 7
            && let Some((_, id)) = largest.pop()
        {
            if self.sessions[id].is_active() {
                self.close(now, id, &Reason::OUT_OF_MEMORY.into());
                if let Some(session) = self.sessions.get(id) {
                    largest.push((self.rank_for_eviction(session), id));
                }
            } else {
                let mut session = self.sessions.get_mut(id);
                session.backlog = None;
                let connection =
                    session.carrier.connection().expect("it stays only for its connection");
                let mut entry = self.connections.get_mut(connection);
                entry.preface = Vec::new();
                entry.connection.abort(&mut self.actions);
            }
        }
    }

    /// The key by which sessions are evicted, the greatest first: whether the session is away and
    /// holds any memory, and then its memory with that of its connection.
    fn rank_for_eviction(&self, session: &Session) -> (bool, usize) {
        let of_connection =
            session.carrier.connection().map_or(0, |id| self.connections.entry(id).memory());
        let memory = session.memory() + of_connection;
        (session.carrier.is_away() && memory > 0, memory)
    }
}

/// Whether a session that ends for this reason is sent nothing but its `Close`.
fn discards_output(reason: Reason) -> bool {
    matches!(reason, Reason::OUT_OF_MEMORY | Reason::CONNECTION_LOST)
}
