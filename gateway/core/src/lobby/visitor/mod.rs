//! One connection's way from its first byte to its `Hello`.

use std::net::SocketAddr;
use std::sync::Arc;

use fangate_wire::client::{FromClient, ToClient};
use fangate_wire::handshake::{
    self, MAX_HELLO_BYTES, MESSAGE_BYTES, Mode, PREAMBLE_BYTES, Preamble, Reply, Session,
};
use fangate_wire::link::{FromBackend, is_backend_name};
use fangate_wire::{Close, Reason};

use super::browser::Browser;
use super::keyring::{Key, Keyring};
use super::proxy::ProxyHeader;
use super::sockets::Charge;
use crate::connection::Connection;
use crate::mail::Serial;
use crate::node::Actions;
use crate::{Capabilities, DetailedReason, Identity, Limits, Moment};

/// Which listener a connection came through.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Entrance {
    /// A client from this address.
    Client(SocketAddr),
    /// A browser from this address.
    WebSocket(SocketAddr),
    /// A backend over TCP.
    Link,
    /// A backend over a Unix socket, where cleartext is allowed.
    UnixLink,
}

#[derive(Debug)]
pub(super) enum Phase {
    ProxyHeader,
    Opening,
    /// Its opening waits for room in the login pool, and is turned away at this moment.
    Queued {
        until: Moment,
    },
    /// The login pool has the handshake.
    Handshaking,
    Hello,
    /// The login pool has the token.
    Verifying,
    /// The user's earlier client has yet to leave.
    Waiting(Identity),
    /// The cluster is being asked about the user.
    Claiming(Identity),
    ReleasingClient(Identity),
    ReleasingLink {
        name: Arc<str>,
        takeover: bool,
    },
    Closing,
}

/// What the lobby must do for a visitor to get further.
pub(super) enum Request {
    CountAddress,
    /// Find room in the login pool for its handshake.
    Queue,
    Handshake(Arc<Key>, Preamble, [u8; MESSAGE_BYTES]),
    Tls(Box<Browser>, Vec<u8>),
    Verify(String),
    Release,
}

pub(super) struct Visitor {
    pub(super) serial: Serial,
    pub(super) entrance: Entrance,
    pub(super) connection: Connection,
    pub(super) phase: Phase,
    pub(super) deadline: Moment,
    /// What was agreed from its `Hello`. None before that.
    pub(super) capabilities: Capabilities,
    /// Whether the table of addresses counts it.
    pub(super) counted: bool,
    /// How its socket is counted. Present exactly for a client.
    pub(super) charge: Option<Charge>,
    /// Descriptors are too scarce to wait until it has read its refusal.
    pub(super) closes_once_sent: bool,
    /// Whether its handshake has been given room in the login pool. Only clients wait for that.
    pub(super) has_begun: bool,
    /// Input from before there are frames.
    opening: Vec<u8>,
    /// Whether TLS has sent it anything.
    is_answered: bool,
    speaks_frames: bool,
    /// Input since then, which counts empty records and pings too.
    stream_bytes: usize,
    key: Option<Arc<Key>>,
    /// A WebSocket before its upgrade, unless the login pool has it.
    pub(super) browser: Option<Box<Browser>>,
    /// What waits to be sent: bytes of the handshake as they are, and then frames.
    unsent_bytes: Vec<u8>,
    unsent_frames: Vec<u8>,
}

impl Visitor {
    pub(super) fn new(
        serial: Serial,
        entrance: Entrance,
        connection: Connection,
        deadline: Moment,
    ) -> Self {
        Self {
            serial,
            entrance,
            connection,
            phase: Phase::Opening,
            deadline,
            capabilities: Capabilities::NONE,
            counted: false,
            charge: None,
            closes_once_sent: false,
            has_begun: false,
            opening: Vec::new(),
            is_answered: false,
            speaks_frames: false,
            stream_bytes: 0,
            key: None,
            browser: None,
            unsent_bytes: Vec::new(),
            unsent_frames: Vec::new(),
        }
    }

    pub(super) fn is_client(&self) -> bool {
        self.entrance.address().is_some()
    }

    /// Once its socket is being released, a visitor is the next node's concern.
    fn is_leaving(&self) -> bool {
        matches!(self.phase, Phase::ReleasingClient(_) | Phase::ReleasingLink { .. })
    }

    pub(super) fn can_be_refused(&self) -> bool {
        !self.is_leaving() && !matches!(self.phase, Phase::Closing)
    }

    pub(super) fn receive(&mut self, now: Moment, bytes: &[u8]) {
        match self.phase {
            Phase::Closing => {}
            Phase::ProxyHeader | Phase::Opening | Phase::Queued { .. } | Phase::Handshaking => {
                self.opening.extend_from_slice(bytes)
            }
            _ => {
                self.stream_bytes += bytes.len();
                self.connection.receive(now, bytes);
            }
        }
    }

    /// Reads as far as it can without help.
    pub(super) fn step(
        &mut self,
        keyring: &Keyring,
        limits: &Limits,
    ) -> Result<Option<Request>, DetailedReason> {
        match self.phase {
            Phase::ProxyHeader => self.read_proxy_header(),
            Phase::Opening if ProxyHeader::has_signature(&self.opening) => {
                Err(DetailedReason::new(
                    Reason::PROTOCOL_ERROR,
                    "unexpected PROXY header; one is read only from clients in proxy_protocol_from",
                ))
            }
            Phase::Opening if let Some(browser) = self.browser.take() => {
                self.read_upgrade(browser, limits)
            }
            Phase::Opening => self.read_opening(keyring, limits),
            Phase::Hello => self.read_hello(limits),
            _ => Ok(None),
        }
    }

    fn read_proxy_header(&mut self) -> Result<Option<Request>, DetailedReason> {
        let Some(header) = ProxyHeader::decode(&self.opening)? else { return Ok(None) };
        self.opening.drain(..header.length);
        self.entrance = self.entrance.with_address(header.source);
        self.phase = Phase::Opening;
        Ok(Some(Request::CountAddress))
    }

    fn read_opening(
        &mut self,
        keyring: &Keyring,
        limits: &Limits,
    ) -> Result<Option<Request>, DetailedReason> {
        let Some(preamble) = Preamble::decode(&self.opening)? else { return Ok(None) };
        match (preamble.mode, self.entrance) {
            (Mode::Client, Entrance::Client(_))
            | (Mode::Link, Entrance::Link | Entrance::UnixLink) => {}
            (Mode::CleartextLink, Entrance::UnixLink) => {
                self.connection.inbound.push(&std::mem::take(&mut self.opening)[PREAMBLE_BYTES..]);
                (self.phase, self.speaks_frames) = (Phase::Hello, true);
                return self.read_hello(limits);
            }
            _ => {
                return Err(DetailedReason::new(
                    Reason::PROTOCOL_ERROR,
                    "this listener is for another kind of peer",
                ));
            }
        }
        let key = keyring.find(preamble).ok_or_else(|| {
            DetailedReason::new(
                Reason::UNKNOWN_KEY,
                format!("no key has the id {}", preamble.key_id),
            )
        })?;
        // A peer's handshake message has the shape of the gateway's.
        let message = match Reply::decode(&self.opening[PREAMBLE_BYTES..]) {
            None => return Ok(None),
            Some(Reply::Accepted(message)) => message,
            Some(Reply::Refused(_)) => return Err(Reason::PROTOCOL_ERROR.into()),
        };
        if self.is_client() && !self.has_begun {
            return Ok(Some(Request::Queue));
        }
        self.opening = self.opening.split_off(PREAMBLE_BYTES + handshake::REPLY_BYTES);
        (self.phase, self.key) = (Phase::Handshaking, Some(key.clone()));
        Ok(Some(Request::Handshake(key.clone(), preamble, message)))
    }

    pub(super) fn secure(&mut self, reply: &[u8], session: Session) {
        self.unsent_bytes.extend_from_slice(reply);
        self.connection.secure(session);
        self.connection.inbound.push(&std::mem::take(&mut self.opening));
        (self.phase, self.speaks_frames) = (Phase::Hello, true);
    }

    fn read_upgrade(
        &mut self,
        mut browser: Box<Browser>,
        limits: &Limits,
    ) -> Result<Option<Request>, DetailedReason> {
        let needs_pool = !self.opening.is_empty() && browser.is_handshaking();
        if needs_pool && !self.has_begun {
            self.browser = Some(browser);
            return Ok(Some(Request::Queue));
        }
        let bytes = std::mem::take(&mut self.opening);
        if needs_pool {
            self.phase = Phase::Handshaking;
            return Ok(Some(Request::Tls(browser, bytes)));
        }
        browser.receive(&bytes);
        let upgrade = match browser.read_request(limits) {
            Ok(Some(upgrade)) => upgrade,
            unfinished => {
                self.browser = Some(browser);
                return unfinished.map(|_| None);
            }
        };
        self.unsent_bytes.extend(browser.seal(&*upgrade.response, false));
        let (tls, early) = browser.into_parts(&upgrade);
        self.connection.upgrade(tls, limits.max_frame_bytes, &early);
        (self.phase, self.speaks_frames) = (Phase::Hello, true);
        self.read_hello(limits)
    }

    /// The login pool has taken the TLS handshake a step further.
    pub(super) fn take_back(&mut self, mut browser: Box<Browser>) {
        let answer = browser.seal([], false);
        // A part of a `ClientHello` costs little and gets no answer, so the rest queues again.
        self.is_answered |= !answer.is_empty();
        self.has_begun = self.is_answered;
        self.unsent_bytes.extend(answer);
        (self.phase, self.browser) = (Phase::Opening, Some(browser));
    }

    fn read_hello(&mut self, limits: &Limits) -> Result<Option<Request>, DetailedReason> {
        let not_hello =
            || DetailedReason::new(Reason::PROTOCOL_ERROR, "the first frame must be Hello");
        let (is_client, buffered) =
            (self.is_client(), self.connection.inbound.buffered().max(self.stream_bytes));
        let Some(frame) = self.connection.inbound.next_frame()? else {
            let too_long = || {
                DetailedReason::new(
                    Reason::FRAME_TOO_LARGE,
                    format!("no Hello in {MAX_HELLO_BYTES} bytes"),
                )
            };
            return if buffered > MAX_HELLO_BYTES {
                Err(too_long())
            } else {
                self.connection.expect_more().map(|()| None)
            };
        };
        if is_client {
            let FromClient::Hello { capabilities, token } = FromClient::decode(frame)? else {
                return Err(not_hello());
            };
            let token = token.to_owned();
            self.capabilities = self.connection.agree(capabilities, limits);
            self.phase = Phase::Verifying;
            return Ok(Some(Request::Verify(token)));
        }
        let FromBackend::Hello { capabilities, name, takeover } = FromBackend::decode(frame)?
        else {
            return Err(not_hello());
        };
        if !is_backend_name(name) {
            let detail = "a backend name is 1 to 64 ASCII letters, digits, '-', '_' or '.'";
            return Err(DetailedReason::new(Reason::PROTOCOL_ERROR, detail));
        }
        if self.key.as_ref().is_some_and(|key| !key.allows(name)) {
            return Err(DetailedReason::new(
                Reason::NAME_NOT_ALLOWED,
                format!("this link key may not be {name}"),
            ));
        }
        self.phase = Phase::ReleasingLink { name: name.into(), takeover };
        self.capabilities = self.connection.agree(capabilities, limits);
        Ok(Some(Request::Release))
    }

    /// Tells the peer why, in whichever form it can read by now.
    pub(super) fn say_goodbye(&mut self, now: Moment, close: Close<'_>, actions: &mut Actions) {
        match (&mut self.browser, self.entrance) {
            // A close frame is the same for clients and backends.
            _ if self.speaks_frames => ToClient::Close(close).encode(&mut self.unsent_frames),
            (Some(browser), _) => {
                self.unsent_bytes.extend(browser.rejection(close.reason, close.detail))
            }
            (None, Entrance::WebSocket(_)) => {}
            (None, _) => self.unsent_bytes.extend(handshake::refusal(close.reason)),
        }
        self.opening = Vec::new();
        self.flush(now, actions);
    }

    pub(super) fn flush(&mut self, now: Moment, actions: &mut Actions) {
        if self.is_leaving() || self.connection.is_closed() {
            return;
        }
        // While it waits for others nobody reads its input, so that may pile up only so far.
        let is_waiting = matches!(
            self.phase,
            Phase::Queued { .. }
                | Phase::Handshaking
                | Phase::Verifying
                | Phase::Waiting(_)
                | Phase::Claiming(_)
        );
        let unread = self.opening.len() + self.stream_bytes;
        self.connection.set_paused(now, is_waiting && unread > MAX_HELLO_BYTES, actions);
        if !self.connection.can_send() {
            return;
        }
        if !self.unsent_bytes.is_empty() {
            self.connection.send_as_is(std::mem::take(&mut self.unsent_bytes), actions);
        } else if !self.unsent_frames.is_empty() {
            // A pong waits for this or for the welcome: a peer that could make the lobby send at will
            // could keep its socket from ever being released.
            self.connection.send(
                now,
                Vec::new(),
                [&std::mem::take(&mut self.unsent_frames)[..]],
                actions,
            );
        } else if self.closes_once_sent {
            self.connection.abort(actions);
        } else {
            self.connection.output_is_done(actions);
        }
    }
}

impl Entrance {
    /// Where a client comes from. `None` for a backend.
    pub(super) fn address(self) -> Option<SocketAddr> {
        match self {
            Self::Client(address) | Self::WebSocket(address) => Some(address),
            Self::Link | Self::UnixLink => None,
        }
    }

    /// A dual-stack listener reports IPv4 clients as IPv6 addresses, which this undoes.
    pub(super) fn with_address(self, address: Option<SocketAddr>) -> Self {
        match (
            self,
            address.map(|address| SocketAddr::new(address.ip().to_canonical(), address.port())),
        ) {
            (Self::Client(_), Some(address)) => Self::Client(address),
            (Self::WebSocket(_), Some(address)) => Self::WebSocket(address),
            _ => self,
        }
    }
}
