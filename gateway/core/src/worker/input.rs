//! From a connection's bytes to its session's routes, with back-pressure for that session alone.
//!
//! The socket of a blocked session without streams is not read. A blocked session with streams is
//! still read, because its acknowledgements are needed, and its client pauses when the flow-control
//! window runs out.

use fangate_wire::client::{FromClient, ToClient};
use fangate_wire::session::{is_in_stream, next_frame};
use fangate_wire::{InboundError, Reason};

use super::Worker;
use super::ids::SessionId;
use super::links::Links;
use super::routes::Message;
use super::sessions::Session;
use crate::{ConnectionId, Counter, Counters, DetailedReason, Limits, Moment};

/// The parts of a worker that forwarding a client's message needs.
pub(super) struct ForwardContext<'a> {
    pub(super) links: &'a mut Links,
    pub(super) limits: &'a Limits,
    pub(super) counters: &'a mut Counters,
}

impl Worker {
    /// Takes in `bytes`, which may be none, and acts on every whole frame. What arrives on a
    /// connection that is closing is discarded.
    pub(super) fn read(&mut self, now: Moment, id: ConnectionId, bytes: &[u8]) {
        let is_open = self.connections.get(id).is_open();
        let Some(session) = self.connections.session_of(id).filter(|_| is_open) else { return };
        if let Err(why) = self.read_frames(now, session, id, bytes) {
            self.end_connection(now, session, id, &why);
            return;
        }
        self.connections.reclaim_input(id);
        let is_blocked = self.sessions[session].routes.is_blocked();
        let mut entry = self.connections.get_mut(id);
        let owes_pong = entry.connection.owes_pong();
        if self.sessions[session].carrier.streams().is_some() {
            drop(entry);
            if owes_pong {
                self.sessions.get_mut(session).streams_mut().streams.acknowledge_by(now);
            }
            self.end_stream_input(now, session);
            return;
        }
        let has_changed = entry.connection.set_paused(now, is_blocked, &mut self.actions);
        if has_changed && is_blocked {
            self.counters[Counter::ClientPauses] += 1;
        }
        if owes_pong {
            // The pong goes out with the next send, so there must be one.
            self.outbox.queue_frame([session], &ToClient::Heartbeat);
        }
    }

    /// Reads on for the sessions whose routes have room again.
    pub(super) fn read_unblocked(&mut self, now: Moment) {
        while let Some(id) = self.unblocked.pop() {
            let Some(session) = self.sessions.get(id) else { continue };
            if let Some(connection) = session.carrier.connection() {
                self.read(now, connection, &[]);
            } else if session.carrier.streams().is_some() {
                self.end_stream_input(now, id);
            }
        }
    }

    /// Follows input on either carrier: forwards the frames that waited for it, opens or closes the
    /// window, and has the answer sent.
    pub(super) fn end_stream_input(&mut self, now: Moment, id: SessionId) {
        let mut session = self.sessions.get_mut(id);
        while let Some(frames) = session.streams_mut().streams.pop_ready() {
            let context = ForwardContext {
                links: &mut self.links,
                limits: &self.limits,
                counters: &mut self.counters,
            };
            if let Err(why) = forward_frames(now, &mut session, &frames, context) {
                drop(session);
                self.close(now, id, &why);
                return;
            }
        }
        let is_blocked = session.routes.is_blocked();
        if session.streams_mut().streams.set_paused(now, is_blocked) && is_blocked {
            self.counters[Counter::ClientPauses] += 1;
        }
        session.probe_for_route_up(now);
        session.set_timer(now, id, &self.connections, &mut self.timers);
    }

    /// Handles a read error. A network failure ends only the connection, so that the session can
    /// resume. Any other error ends the session.
    fn end_connection(
        &mut self,
        now: Moment,
        session: SessionId,
        id: ConnectionId,
        why: &DetailedReason,
    ) {
        if self.connections.get(id).was_closed_abnormally() && self.can_resume(now, session) {
            self.lose_connection(now, session, &Reason::CONNECTION_LOST.into());
        } else if matches!(why.reason, Reason::CONNECTION_LOST | Reason::BAD_RECORD) {
            self.lose_connection(now, session, why);
        } else {
            self.close(now, session, why);
        }
    }

    /// Receives `bytes` and forwards every whole frame. After an error the caller ends the
    /// connection.
    fn read_frames(
        &mut self,
        now: Moment,
        session: SessionId,
        connection: ConnectionId,
        bytes: &[u8],
    ) -> Result<(), DetailedReason> {
        let limits = &*self.limits;
        let session = &mut *self.sessions.get_mut(session);
        charge_bytes(now, session, bytes.len(), limits)?;
        if !bytes.is_empty() {
            self.connections.receive(now, connection, bytes);
        }
        let connection = &mut self.connections.get_mut(connection).connection;
        if session.carrier.streams().is_none() {
            while !session.routes.is_blocked() {
                let Some(frame) = connection.inbound.next_frame()? else {
                    return connection.expect_more();
                };
                let context =
                    ForwardContext { links: &mut self.links, limits, counters: &mut self.counters };
                forward(now, session, frame, context)?;
            }
            return Ok(());
        }
        while let Some(frame) = connection.inbound.next_frame()? {
            if is_next_in_stream(now, session, frame, limits, &mut self.counters)? {
                let context =
                    ForwardContext { links: &mut self.links, limits, counters: &mut self.counters };
                forward(now, session, frame, context)?;
            }
        }
        if !bytes.is_empty() {
            let state = session.streams_mut();
            state.last_heard = now;
            state.streams.end_input(now, connection.inbound.buffered() > 0);
        }
        connection.expect_more()
    }
}

/// Passes a frame from the connection to the session's streams, and returns whether it must be
/// forwarded. An `Ack`, a `Seek` and a frame that has arrived before are not forwarded.
fn is_next_in_stream(
    now: Moment,
    session: &mut Session,
    frame: &[u8],
    limits: &Limits,
    counters: &mut Counters,
) -> Result<bool, DetailedReason> {
    let state = session.streams_mut();
    if is_in_stream(frame) {
        state.streams.check_window()?;
        return Ok(state.streams.take_frame(frame.len())?);
    }
    match FromClient::decode(frame)? {
        FromClient::Ack(ack) => {
            state.take_ack(now, ack, limits, counters)?;
            session.take_answer_for_route_up(ack);
        }
        FromClient::Seek(position) => {
            state.charge_control(now, limits)?;
            state.streams.handle_seek(position)?;
        }
        _ => return Ok(true),
    }
    Ok(false)
}

/// Forwards whole frames from the lane.
pub(super) fn forward_frames(
    now: Moment,
    session: &mut Session,
    mut frames: &[u8],
    ForwardContext { links, limits, counters }: ForwardContext<'_>,
) -> Result<(), DetailedReason> {
    charge_bytes(now, session, frames.len(), limits)?;
    while let Some(frame) = next_frame(&mut frames)? {
        if !is_in_stream(frame) {
            return Err(DetailedReason::new(
                Reason::PROTOCOL_ERROR,
                "a datagram holds only messages",
            ));
        }
        if frame.len() > limits.max_frame_bytes {
            let length = frame.len() as u64;
            return Err(
                InboundError::FrameTooLarge { length, limit: limits.max_frame_bytes }.into()
            );
        }
        forward(now, session, frame, ForwardContext { links, limits, counters })?;
    }
    Ok(())
}

#[inline]
fn forward(
    now: Moment,
    session: &mut Session,
    frame: &[u8],
    ForwardContext { links, limits, counters }: ForwardContext<'_>,
) -> Result<(), DetailedReason> {
    if !session.message_allowance.take(now, limits.message_rate(), 1.0) {
        return Err(DetailedReason::new(Reason::RATE_LIMITED, "max_message_rate is exceeded"));
    }
    let protocol_error = |detail| Err(DetailedReason::new(Reason::PROTOCOL_ERROR, detail));
    match FromClient::decode(frame)? {
        // The client has not heard that the route is up again, so it wrote this message for the
        // route's earlier backend.
        FromClient::Message { route, .. } if session.withholds_route_up(route) => {
            counters[Counter::ClientMessages] += 1;
            counters[Counter::Unrouted] += 1;
            Ok(())
        }
        FromClient::Message { route, kind, payload } => {
            session.routes.forward(now, Message { route, kind, payload }, links, limits, counters)
        }
        FromClient::Heartbeat => Ok(()),
        // Backends act on reasons, so a client does not get to choose one.
        FromClient::Close(_) => Err(Reason::NORMAL.into()),
        FromClient::Ack(_) | FromClient::Seek(_) => protocol_error("the session has no streams"),
        _ => protocol_error("a second Hello"),
    }
}

fn charge_bytes(
    now: Moment,
    session: &mut Session,
    bytes: usize,
    limits: &Limits,
) -> Result<(), DetailedReason> {
    if session.byte_allowance.take(now, limits.byte_rate(), bytes as f64) {
        return Ok(());
    }
    Err(DetailedReason::new(Reason::RATE_LIMITED, "max_byte_rate is exceeded"))
}
