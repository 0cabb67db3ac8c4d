//! A visitor: one connection, from its first byte until it is released or closed.

mod input;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use fangate_wire::Close;
use fangate_wire::client::ToClient;
use fangate_wire::handshake::{self, MAX_HELLO_BYTES, MESSAGE_BYTES, Preamble};

use super::keyring::Key;
use super::peer_source::PeerSource;
use super::sockets::Charge;
use crate::admission::NameRequest;
use crate::connection::Connection;
use crate::ids::Serial;
use crate::node::Actions;
use crate::peer::{AddressLimit, PeerKind};
use crate::ticket::Ticket;
use crate::websocket::Browser;
use crate::{Capabilities, Identity, Moment};

/// How far a visitor has come. They are listed in the order in which they can occur.
#[derive(Debug)]
pub(super) enum Phase {
    /// A load balancer's PROXY header is awaited.
    ProxyHeader,
    /// The preamble and the handshake's message are awaited, or a browser's TLS and HTTP request.
    Opening,
    /// The visitor's first message waits for room in the login pool, and is refused at `until`.
    Queued { until: Moment },
    /// The login pool has the handshake.
    Handshaking,
    /// The handshake is done, and the peer's `Hello` is awaited.
    Hello,
    /// The login pool has the token.
    Verifying,
    /// The user's earlier client has yet to leave.
    Waiting(Identity),
    /// The cluster is being asked about the user.
    Claiming(Identity),
    /// The client's socket is on its way to a worker.
    ReleasingClient(Identity),
    /// The client's socket is on its way to the worker that its ticket names, which decides whether
    /// the session resumes.
    ReleasingResume { ticket: Ticket, position: u64 },
    /// The backend's socket is on its way to the hub.
    ReleasingLink(NameRequest),
    /// The visitor was refused, and its connection is closing.
    Closing,
}

/// How much of a client's handshake the login pool may do before the client has to queue for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum PoolAccess {
    MustQueue,
    /// The handshake has been given room for its next step.
    OneStep,
    /// TLS has answered the client, so the remaining steps do not queue again.
    WholeHandshake,
}

/// What the lobby must do for a visitor to get further.
pub(super) enum Request {
    /// Apply the limits per address, now that the address is known.
    CountAddress,
    /// Find room in the login pool for its handshake.
    Queue,
    /// Have the login pool answer this Noise message.
    Handshake(Arc<Key>, Preamble, [u8; MESSAGE_BYTES]),
    /// Have the login pool give these bytes to the TLS handshake.
    Tls(Box<Browser>, Vec<u8>),
    /// Have the login pool check this token.
    Verify(String),
    /// Release its socket to the hub or to a worker.
    Release,
}

pub(super) struct Visitor {
    pub(super) serial: Serial,
    pub(super) peer_source: PeerSource,
    pub(super) connection: Connection,
    pub(super) phase: Phase,
    /// When `handshake_timeout` ends.
    pub(super) deadline: Moment,
    /// What was agreed from its `Hello`. None before that.
    pub(super) capabilities: Capabilities,
    /// The flow-control window that the peer's `Hello` grants the gateway.
    pub(super) window: u32,
    /// Whether a proxy has said where it comes from.
    is_proxied: bool,
    /// The address under which the per-address limits count this connection. `None` for a backend,
    /// and for a client whose address is not known yet or was refused.
    pub(super) counted_address: Option<IpAddr>,
    pub(super) address_limit: AddressLimit,
    /// The part of the socket budget that a client's socket takes. `None` for a backend.
    pub(super) charge: Option<Charge>,
    /// Only a client's handshake waits for room in the login pool, so a backend's ignores this.
    pub(super) pool_access: PoolAccess,
    /// A WebSocket before its upgrade, unless the login pool has it.
    pub(super) browser: Option<Box<Browser>>,
    /// The key that its preamble named.
    key: Option<Arc<Key>>,
    /// Input from before there are frames.
    opening: Vec<u8>,
    /// Whether its handshake is done, so that both directions carry frames.
    speaks_frames: bool,
    /// How many bytes have arrived since the handshake, including empty records and pings.
    stream_bytes: usize,
    /// Bytes of the handshake that wait to be sent as they are.
    unsent_bytes: Vec<u8>,
    /// Frames that wait to be sent after those.
    unsent_frames: Vec<u8>,
}

impl Visitor {
    pub(super) fn new(
        serial: Serial,
        peer_source: PeerSource,
        connection: Connection,
        deadline: Moment,
    ) -> Self {
        Self {
            serial,
            peer_source,
            connection,
            phase: Phase::Opening,
            deadline,
            capabilities: Capabilities::NONE,
            window: 0,
            is_proxied: false,
            counted_address: None,
            address_limit: AddressLimit::Within,
            charge: None,
            pool_access: PoolAccess::MustQueue,
            browser: None,
            key: None,
            opening: Vec::new(),
            speaks_frames: false,
            stream_bytes: 0,
            unsent_bytes: Vec::new(),
            unsent_frames: Vec::new(),
        }
    }

    pub(super) fn is_closing(&self) -> bool {
        matches!(self.phase, Phase::Closing)
    }

    /// Once its socket is being released, a visitor is the next node's concern.
    fn is_releasing(&self) -> bool {
        matches!(
            self.phase,
            Phase::ReleasingClient(_) | Phase::ReleasingResume { .. } | Phase::ReleasingLink(_)
        )
    }

    pub(super) fn can_be_refused(&self) -> bool {
        !self.is_releasing() && !self.is_closing()
    }

    /// Whether it waits for a job in the login pool.
    pub(super) fn has_job(&self) -> bool {
        matches!(self.phase, Phase::Handshaking | Phase::Verifying)
    }

    /// Whether the visitor waits for the gateway, and not for its peer.
    fn is_held_up(&self) -> bool {
        self.has_job()
            || matches!(self.phase, Phase::Queued { .. } | Phase::Waiting(_) | Phase::Claiming(_))
    }

    /// Moves its deadlines by a time in which the lobby did not run.
    pub(super) fn postpone(&mut self, absence: Duration) {
        self.deadline += absence;
        self.connection.postpone_deadlines(absence);
        if let Phase::Queued { until } = &mut self.phase {
            *until += absence;
        }
    }

    /// Tells the peer why, in whichever form it can read by now.
    pub(super) fn send_refusal(&mut self, now: Moment, close: Close<'_>, actions: &mut Actions) {
        if self.speaks_frames {
            // A close frame is the same for clients and backends.
            ToClient::Close(close).encode(&mut self.unsent_frames);
        } else if let Some(browser) = &mut self.browser {
            self.unsent_bytes.extend(browser.rejection(close.reason, close.detail));
        } else {
            match self.peer_source {
                PeerSource::Client(_) | PeerSource::Link | PeerSource::UnixLink => {
                    self.unsent_bytes.extend(handshake::refusal(close.reason));
                }
                // The login pool has its TLS session, so nothing can be sent.
                PeerSource::WebSocket(_) => {}
            }
        }
        self.opening = Vec::new();
        self.flush(now, actions);
    }

    /// Sends what waits, and pauses or resumes its socket.
    pub(super) fn flush(&mut self, now: Moment, actions: &mut Actions) {
        if self.is_releasing() || self.connection.is_closed() {
            return;
        }
        // Nothing consumes the input of a visitor that waits for the gateway, so its socket is
        // paused once that input exceeds the size of a `Hello`.
        let unread = self.opening.len() + self.stream_bytes;
        let must_pause = self.is_held_up() && unread > MAX_HELLO_BYTES;
        self.connection.set_paused(now, must_pause, actions);
        if !self.connection.can_send() {
            return;
        }
        if !self.unsent_bytes.is_empty() {
            self.connection.send_as_is(std::mem::take(&mut self.unsent_bytes), actions);
        } else if !self.unsent_frames.is_empty() {
            // A pong waits for this or for the welcome: a peer that could make the lobby send at will
            // could keep its socket from ever being released.
            let frames = std::mem::take(&mut self.unsent_frames);
            self.connection.send(now, Vec::new(), [&frames[..]], actions);
        } else if self.charge == Some(Charge::Excess) {
            self.connection.abort(actions);
        } else {
            self.connection.output_is_done(actions);
        }
    }

    pub(super) fn check_invariants(&self) {
        assert_eq!(self.connection.is_open(), !self.is_closing(), "only a refusal closes it");
        let is_client = self.peer_source.peer_kind() == PeerKind::Client;
        if !self.is_closing() {
            assert!(self.unsent_frames.is_empty(), "the lobby's only frame is a close");
            assert_eq!(self.charge, is_client.then_some(Charge::Client));
            let has_address = is_client && !matches!(self.phase, Phase::ProxyHeader);
            assert_eq!(self.counted_address.is_some(), has_address, "its address is miscounted");
        }
        match self.phase {
            Phase::ProxyHeader | Phase::Queued { .. } => assert!(is_client && !self.speaks_frames),
            Phase::Opening | Phase::Handshaking => assert!(!self.speaks_frames),
            Phase::Hello => assert!(self.speaks_frames),
            Phase::Verifying
            | Phase::Waiting(_)
            | Phase::Claiming(_)
            | Phase::ReleasingClient(_)
            | Phase::ReleasingResume { .. } => assert!(is_client && self.speaks_frames),
            Phase::ReleasingLink(_) => assert!(!is_client && self.speaks_frames),
            Phase::Closing => {}
        }
    }
}
