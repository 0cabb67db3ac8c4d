//! What every connection has, whichever node holds it: ciphers, signs of life, and an orderly close.

mod snapshot;

use std::time::Duration;

use fangate_wire::handshake::{MAX_HELLO_BYTES, Session};
use fangate_wire::record::{CipherState, Sealer};
use fangate_wire::session::{LaneCipher, LaneKeys};
use fangate_wire::{Inbound, Reason, capability};

use crate::node::Actions;
use crate::websocket::{Tls, WebSocket};
use crate::{Action, AwsLc, Capabilities, ConnectionId, DetailedReason, Limits, Moment};

/// Closing a socket with unread input resets it, which can destroy the close frame on its way. So
/// a close sends the rest, ends the output, and discards input until the peer ends or time is up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ConnectionState {
    Open,
    SendingLast(Moment),
    AwaitingEnd(Moment),
    Closed,
}

/// The result of checking whether a peer has been silent for too long.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Silence {
    Tolerable,
    /// Nothing was read in time, but bytes may be waiting. The socket is being checked.
    Suspected,
    /// The socket was empty too.
    Confirmed,
}

#[derive(Debug)]
enum Transport {
    Bare,
    /// The sending half; `Inbound` has the other.
    Noise(CipherState),
    WebSocket(Box<WebSocket>),
}

#[derive(Debug)]
pub(crate) struct Connection {
    /// Changes when the connection moves to another node.
    id: ConnectionId,
    pub(crate) inbound: Inbound<AwsLc>,
    transport: Transport,
    /// The memory of the send in flight, or 0.
    sending_bytes: usize,
    /// How many bytes this process has sent on the connection.
    sent_bytes: u64,
    last_heard: Moment,
    /// Whether the socket has been checked for waiting bytes since `last_heard`.
    was_checked: bool,
    last_sent: Moment,
    state: ConnectionState,
    paused: bool,
    peer_ended: bool,
}

impl Connection {
    pub(crate) fn new(now: Moment, id: ConnectionId) -> Self {
        Self {
            id,
            inbound: Inbound::new(None, MAX_HELLO_BYTES),
            transport: Transport::Bare,
            sending_bytes: 0,
            sent_bytes: 0,
            last_heard: now,
            was_checked: false,
            last_sent: now,
            state: ConnectionState::Open,
            paused: false,
            peer_ended: false,
        }
    }

    pub(crate) fn secure(&mut self, session: Session) {
        self.inbound = Inbound::new(Some(session.receive), MAX_HELLO_BYTES);
        self.transport = Transport::Noise(session.send);
    }

    /// Agrees on the capabilities in a `Hello`, and takes up those that concern its records. Call it
    /// before the next frame is read.
    pub(crate) fn agree(&mut self, offered: u64, limits: &Limits) -> Capabilities {
        let has_records = matches!(self.transport, Transport::Noise(_));
        let capabilities = Capabilities::agree(offered, has_records, limits);
        if capabilities.has(capability::AES)
            && let Transport::Noise(cipher) = &mut self.transport
            && let Some(records_per_key) = limits.aes_records_per_key
        {
            cipher.agree_on_aes(records_per_key);
            self.inbound.expect_aes();
        }
        capabilities
    }

    /// The cipher of its records, for the operator. `None` if it has no records.
    pub(crate) fn cipher_name(&self) -> Option<&'static str> {
        match &self.transport {
            Transport::Noise(cipher) if cipher.aes().is_some() => Some("aes-256-gcm"),
            Transport::Noise(_) => Some("chacha20-poly1305"),
            Transport::Bare | Transport::WebSocket(_) => None,
        }
    }

    /// `None` unless a lane is among the `capabilities` that were agreed on this connection.
    pub(crate) fn lane_keys(&self, capabilities: Capabilities) -> Option<LaneKeys> {
        let Transport::Noise(send) = &self.transport else { return None };
        let receive = self.inbound.cipher().filter(|_| capabilities.has(capability::LANE))?;
        Some(LaneKeys::derive(LaneCipher::agreed(capabilities.0), send, receive))
    }

    /// Whether a WebSocket was closed by a proxy or a failure, and not by a user who left.
    pub(crate) fn was_closed_abnormally(&self) -> bool {
        matches!(&self.transport, Transport::WebSocket(websocket) if websocket.was_closed_abnormally())
    }

    pub(crate) fn last_heard(&self) -> Moment {
        self.last_heard
    }

    /// `early` is plaintext that came right behind the HTTP request.
    pub(crate) fn upgrade(&mut self, tls: Tls, max_frame_bytes: usize, early: &[u8]) {
        let websocket =
            WebSocket::new(tls, max_frame_bytes, early, |frames| self.inbound.push(frames));
        self.transport = Transport::WebSocket(websocket.into());
    }

    /// Prepares the connection for the node that takes it over. That node's socket starts out
    /// reading, so the connection is not paused.
    pub(crate) fn move_to_node(
        mut self,
        now: Moment,
        id: ConnectionId,
        max_frame_bytes: usize,
    ) -> Self {
        self.inbound.set_max_frame_bytes(max_frame_bytes);
        Self { id, last_heard: now, paused: false, peer_ended: false, ..self }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.state == ConnectionState::Open
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.state == ConnectionState::Closed
    }

    /// An error if no more frames will arrive.
    pub(crate) fn expect_more(&self) -> Result<(), DetailedReason> {
        if let Transport::WebSocket(websocket) = &self.transport
            && let Some(refusal) = websocket.end()
        {
            return Err(refusal.clone());
        }
        if self.peer_ended {
            return Err(Reason::CONNECTION_LOST.into());
        }
        Ok(())
    }

    /// Whether the next send would carry the answer to a WebSocket ping.
    pub(crate) fn owes_pong(&self) -> bool {
        matches!(&self.transport, Transport::WebSocket(websocket) if websocket.owes_pong())
    }

    pub(crate) fn can_send(&self) -> bool {
        self.sending_bytes == 0
            && matches!(self.state, ConnectionState::Open | ConnectionState::SendingLast(_))
    }

    pub(crate) fn memory(&self) -> usize {
        self.sending_bytes + self.inbound.capacity()
    }

    pub(crate) fn receive(&mut self, now: Moment, bytes: &[u8]) {
        self.note_sign_of_life(now);
        match &mut self.transport {
            Transport::WebSocket(websocket) => {
                websocket.receive(bytes, |frames| self.inbound.push(frames))
            }
            Transport::Bare | Transport::Noise(_) => self.inbound.push(bytes),
        }
    }

    /// Gathers `pieces` into the empty `buffer`, encrypts them and sends them. Returns the number
    /// of bytes sent.
    pub(crate) fn send<'a>(
        &mut self,
        now: Moment,
        mut buffer: Vec<u8>,
        pieces: impl IntoIterator<Item = &'a [u8]>,
        actions: &mut Actions,
    ) -> usize {
        debug_assert!(self.can_send() && buffer.is_empty());
        match &mut self.transport {
            Transport::Noise(cipher) => {
                let mut sealer = Sealer::<AwsLc>::new(cipher, &mut buffer);
                for piece in pieces {
                    sealer.push(piece);
                }
                sealer.finish();
            }
            Transport::WebSocket(websocket) => websocket.send(&mut buffer, pieces),
            Transport::Bare => {
                for piece in pieces {
                    buffer.extend_from_slice(piece);
                }
            }
        }
        self.last_sent = now;
        self.send_as_is(buffer, actions)
    }

    /// Sends bytes that need no further wrapping, and returns their number.
    pub(crate) fn send_as_is(&mut self, buffer: Vec<u8>, actions: &mut Actions) -> usize {
        let bytes = buffer.len();
        self.sending_bytes = buffer.capacity().max(1);
        self.sent_bytes += bytes as u64;
        actions.push(Action::Send(self.id, buffer));
        bytes
    }

    pub(crate) fn sent(&mut self) {
        self.sending_bytes = 0;
    }

    /// Whether a send began after `moment`, or is still under way.
    pub(crate) fn has_sent_since(&self, moment: Moment) -> bool {
        self.last_sent > moment || self.sending_bytes > 0
    }

    /// Asks how much of what it has sent has arrived.
    pub(crate) fn check_output(&self, actions: &mut Actions) {
        actions.push(Action::CheckOutput(self.id, self.sent_bytes));
    }

    /// Pauses or resumes reading from the socket, and returns whether that is a change.
    pub(crate) fn set_paused(&mut self, now: Moment, paused: bool, actions: &mut Actions) -> bool {
        let changed = self.paused != paused;
        if changed {
            self.paused = paused;
            self.note_sign_of_life(now);
            actions.push(if paused { Action::Pause(self.id) } else { Action::Resume(self.id) });
        }
        changed
    }

    pub(crate) fn note_sign_of_life(&mut self, now: Moment) {
        self.last_heard = now;
        self.was_checked = false;
    }

    /// Checks whether the peer has been silent for `timeout`. A paused connection never times out,
    /// since the gateway is not reading it. The socket is checked before a timeout is confirmed,
    /// since it may hold bytes that are not read yet. Call this at most once in a turn.
    pub(crate) fn check_silence(
        &mut self,
        now: Moment,
        timeout: Duration,
        actions: &mut Actions,
    ) -> Silence {
        if self.paused || now < self.last_heard + timeout {
            return Silence::Tolerable;
        }
        if self.was_checked {
            return Silence::Confirmed;
        }
        self.was_checked = true;
        actions.push(Action::CheckInput(self.id));
        Silence::Suspected
    }

    /// Moves its deadlines by a time in which its node did not run. The peer has gone without
    /// heartbeats for all of that time, so the next one is not put off.
    pub(crate) fn postpone_deadlines(&mut self, absence: Duration) {
        self.last_heard += absence;
        match &mut self.state {
            ConnectionState::SendingLast(deadline) | ConnectionState::AwaitingEnd(deadline) => {
                *deadline += absence;
            }
            ConnectionState::Open | ConnectionState::Closed => {}
        }
    }

    /// Whether a heartbeat must be sent now. `lead` is the longest time until the caller asks
    /// again.
    pub(crate) fn needs_heartbeat(&self, now: Moment, interval: Duration, lead: Duration) -> bool {
        self.can_send() && now + lead >= self.last_sent + interval
    }

    /// From now on the owner sends only what it has left, then calls [`Self::output_is_done`].
    pub(crate) fn begin_close(
        &mut self,
        now: Moment,
        reason: Reason,
        timeout: Duration,
        actions: &mut Actions,
    ) {
        assert!(self.is_open(), "a connection is closed once");
        if let Transport::WebSocket(websocket) = &mut self.transport {
            websocket.begin_close(reason);
        }
        self.set_paused(now, false, actions);
        self.inbound = Inbound::new(None, 0);
        self.state = ConnectionState::SendingLast(now + timeout);
    }

    /// The owner has nothing queued. This carries a close forward and does nothing otherwise.
    pub(crate) fn output_is_done(&mut self, actions: &mut Actions) {
        let ConnectionState::SendingLast(deadline) = self.state else { return };
        if self.sending_bytes > 0 {
            return;
        }
        if let Transport::WebSocket(websocket) = &mut self.transport
            && let Some(close_frame) = websocket.take_close_frame()
        {
            self.send_as_is(close_frame, actions);
            return;
        }
        self.state = ConnectionState::AwaitingEnd(deadline);
        actions.push(Action::ShutDown(self.id));
        if self.peer_ended {
            self.abort(actions);
        }
    }

    pub(crate) fn ended(&mut self, actions: &mut Actions) {
        self.peer_ended = true;
        if matches!(self.state, ConnectionState::AwaitingEnd(_)) {
            self.abort(actions);
        }
    }

    /// Closes the socket if an orderly close has run out of time, and returns whether it did.
    pub(crate) fn enforce_close_deadline(&mut self, now: Moment, actions: &mut Actions) -> bool {
        let is_overdue = match self.state {
            ConnectionState::SendingLast(deadline) | ConnectionState::AwaitingEnd(deadline) => {
                now >= deadline
            }
            ConnectionState::Open | ConnectionState::Closed => false,
        };
        if is_overdue {
            self.abort(actions);
        }
        is_overdue
    }

    pub(crate) fn abort(&mut self, actions: &mut Actions) {
        if !self.is_closed() {
            self.state = ConnectionState::Closed;
            self.sending_bytes = 0;
            actions.push(Action::Close(self.id));
        }
    }

    /// `id` is the id under which the node stores this connection.
    pub(crate) fn check_invariants(&self, id: ConnectionId) {
        assert_eq!(self.id, id);
        match self.state {
            ConnectionState::Open => {}
            ConnectionState::SendingLast(_) => assert!(!self.paused, "a close discards input"),
            ConnectionState::AwaitingEnd(_) | ConnectionState::Closed => {
                assert_eq!(self.sending_bytes, 0);
            }
        }
    }
}
