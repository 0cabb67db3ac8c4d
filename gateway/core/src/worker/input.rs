//! From a connection's bytes to its session's routes, with back-pressure for that session alone.

use fangate_wire::Reason;
use fangate_wire::client::{FromClient, ToClient};

use super::Worker;
use super::ids::SessionId;
use super::routes::Message;
use crate::{ConnectionId, Counter, DetailedReason, Moment};

impl Worker {
    /// Takes in `bytes`, which may be none, and acts on every whole frame. What arrives on a
    /// connection that is closing is discarded.
    pub(super) fn read(&mut self, now: Moment, id: ConnectionId, bytes: &[u8]) {
        if !self.connections.get(id).is_open() {
            return;
        }
        let session = self.connections.session_of(id);
        if let Err(why) = self.read_frames(now, session, id, bytes) {
            return self.close(now, session, &why);
        }
        self.connections.reclaim_input(id);
        let is_blocked = self.sessions[session].routes.is_blocked();
        let connection = &mut self.connections.get_mut(id).connection;
        let has_changed = connection.set_paused(now, is_blocked, &mut self.actions);
        if has_changed && is_blocked {
            self.counters[Counter::ClientPauses] += 1;
        }
        if connection.owes_pong() {
            // The pong goes out with the next send, so there must be one.
            self.outbox.queue_frame([session], &ToClient::Heartbeat);
        }
    }

    /// Reads on for the sessions whose routes have room again.
    pub(super) fn read_unblocked(&mut self, now: Moment) {
        while let Some(id) = self.unblocked.pop() {
            if let Some(connection) = self.sessions.get(id).and_then(|session| session.connection) {
                self.read(now, connection, &[]);
            }
        }
    }

    /// Stops early if a route blocks the session. An error closes the session.
    fn read_frames(
        &mut self,
        now: Moment,
        session: SessionId,
        connection: ConnectionId,
        bytes: &[u8],
    ) -> Result<(), DetailedReason> {
        let limits = &*self.limits;
        let mut session = self.sessions.get_mut(session);
        if !session.byte_allowance.take(now, limits.byte_rate(), bytes.len() as f64) {
            return Err(DetailedReason::new(Reason::RATE_LIMITED, "max_byte_rate is exceeded"));
        }
        if !bytes.is_empty() {
            self.connections.receive(now, connection, bytes);
        }
        let connection = &mut self.connections.get_mut(connection).connection;
        while !session.routes.is_blocked() {
            let Some(frame) = connection.inbound.next_frame()? else {
                return connection.expect_more();
            };
            if !session.message_allowance.take(now, limits.message_rate(), 1.0) {
                return Err(DetailedReason::new(
                    Reason::RATE_LIMITED,
                    "max_message_rate is exceeded",
                ));
            }
            if let Some(message) = decode_message(frame)? {
                session.routes.forward(
                    now,
                    message,
                    &mut self.links,
                    limits,
                    &mut self.counters,
                )?;
            }
        }
        Ok(())
    }
}

/// `None` for a heartbeat.
fn decode_message(frame: &[u8]) -> Result<Option<Message<'_>>, DetailedReason> {
    match FromClient::decode(frame)? {
        FromClient::Message { route, kind, payload } => Ok(Some(Message { route, kind, payload })),
        FromClient::Heartbeat => Ok(None),
        // Backends act on reasons, so a client does not get to choose one.
        FromClient::Close(_) => Err(Reason::NORMAL.into()),
        _ => Err(DetailedReason::new(Reason::PROTOCOL_ERROR, "a second Hello")),
    }
}
