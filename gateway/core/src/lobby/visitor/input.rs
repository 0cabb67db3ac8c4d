//! Reads a visitor's input: a PROXY header, a Noise opening or a WebSocket upgrade, then the `Hello`.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use fangate_wire::client::FromClient;
use fangate_wire::handshake::{
    self, MAX_HELLO_BYTES, Mode, PREAMBLE_BYTES, Preamble, Reply, Session,
};
use fangate_wire::link::{FromBackend, is_backend_name};
use fangate_wire::{Reason, capability};

use super::{Phase, PoolAccess, Request, Visitor};
use crate::admission::NameRequest;
use crate::lobby::addresses::is_unlimited;
use crate::lobby::{Keyring, PeerSource, ProxyHeader};
use crate::peer::{AddressLimit, PeerKind};
use crate::ticket::Ticket;
use crate::websocket::Browser;
use crate::websocket::Upgrade;
use crate::{DetailedReason, Limits, Moment};

/// `None` if the visitor has to wait.
type StepResult = Result<Option<Request>, DetailedReason>;

fn protocol_error(detail: &str) -> DetailedReason {
    DetailedReason::new(Reason::PROTOCOL_ERROR, detail)
}

impl Visitor {
    pub(in crate::lobby) fn receive(&mut self, now: Moment, bytes: &[u8]) {
        if self.is_closing() {
            return;
        }
        if self.speaks_frames {
            self.stream_bytes += bytes.len();
            self.connection.receive(now, bytes);
        } else {
            self.opening.extend_from_slice(bytes);
        }
    }

    /// Reads as far as it can without help.
    pub(in crate::lobby) fn step(&mut self, keyring: &Keyring, limits: &Limits) -> StepResult {
        match self.phase {
            Phase::ProxyHeader => self.read_proxy_header(),
            Phase::Opening if ProxyHeader::has_signature(&self.opening) => Err(protocol_error(
                "unexpected PROXY header; one is read only from clients in proxy_protocol_from",
            )),
            Phase::Opening => match self.browser.take() {
                Some(browser) => self.read_upgrade(browser, limits),
                None => self.read_opening(keyring, limits),
            },
            Phase::Hello => self.read_hello(limits),
            Phase::Queued { .. }
            | Phase::Handshaking
            | Phase::Verifying
            | Phase::Waiting(_)
            | Phase::Claiming(_)
            | Phase::ReleasingClient(_)
            | Phase::ReleasingResume { .. }
            | Phase::ReleasingLink(_)
            | Phase::Closing => Ok(None),
        }
    }

    /// The login pool has answered the Noise handshake.
    pub(in crate::lobby) fn finish_handshake(&mut self, reply: &[u8], session: Session) {
        self.unsent_bytes.extend_from_slice(reply);
        self.connection.secure(session);
        self.connection.inbound.push(&std::mem::take(&mut self.opening));
        self.expect_hello();
    }

    /// The login pool has taken the TLS handshake a step further.
    pub(in crate::lobby) fn finish_tls_step(&mut self, mut browser: Box<Browser>) {
        let answer = browser.seal(&[]);
        // A part of a `ClientHello` costs little and gets no answer, so the rest queues again.
        if !answer.is_empty() {
            self.pool_access = PoolAccess::WholeHandshake;
        } else if self.pool_access == PoolAccess::OneStep {
            self.pool_access = PoolAccess::MustQueue;
        }
        self.unsent_bytes.extend(answer);
        self.browser = Some(browser);
        self.phase = Phase::Opening;
    }

    fn expect_hello(&mut self) {
        self.speaks_frames = true;
        self.phase = Phase::Hello;
    }

    fn read_proxy_header(&mut self) -> StepResult {
        let Some(header) = ProxyHeader::decode(&self.opening)? else { return Ok(None) };
        self.opening.drain(..header.length);
        self.peer_source = self.peer_source.with_address(header.source);
        self.is_proxied = true;
        self.phase = Phase::Opening;
        Ok(Some(Request::CountAddress))
    }

    fn read_opening(&mut self, keyring: &Keyring, limits: &Limits) -> StepResult {
        let Some(preamble) = Preamble::decode(&self.opening)? else { return Ok(None) };
        match (preamble.mode, self.peer_source) {
            (Mode::Client, PeerSource::Client(_))
            | (Mode::Link, PeerSource::Link | PeerSource::UnixLink) => {}
            (Mode::CleartextLink, PeerSource::UnixLink) => {
                let opening = std::mem::take(&mut self.opening);
                self.connection.inbound.push(&opening[PREAMBLE_BYTES..]);
                self.expect_hello();
                return self.read_hello(limits);
            }
            _ => return Err(protocol_error("this listener is for another kind of peer")),
        }
        let Some(key) = keyring.find(preamble) else {
            let detail = format!("no key has the id {}", preamble.key_id);
            return Err(DetailedReason::new(Reason::UNKNOWN_KEY, detail));
        };
        // A peer's handshake message has the shape of the gateway's.
        let message = match Reply::decode(&self.opening[PREAMBLE_BYTES..]) {
            None => return Ok(None),
            Some(Reply::Accepted(message)) => message,
            Some(Reply::Refused(_)) => return Err(Reason::PROTOCOL_ERROR.into()),
        };
        if self.peer_source.peer_kind() == PeerKind::Client
            && self.pool_access == PoolAccess::MustQueue
        {
            return Ok(Some(Request::Queue));
        }
        self.opening = self.opening.split_off(PREAMBLE_BYTES + handshake::REPLY_BYTES);
        self.key = Some(key.clone());
        self.phase = Phase::Handshaking;
        Ok(Some(Request::Handshake(key.clone(), preamble, message)))
    }

    fn read_upgrade(&mut self, mut browser: Box<Browser>, limits: &Limits) -> StepResult {
        let needs_pool = !self.opening.is_empty() && browser.is_handshaking();
        if needs_pool && self.pool_access == PoolAccess::MustQueue {
            self.browser = Some(browser);
            return Ok(Some(Request::Queue));
        }
        let bytes = std::mem::take(&mut self.opening);
        if needs_pool {
            self.phase = Phase::Handshaking;
            return Ok(Some(Request::Tls(browser, bytes)));
        }
        browser.receive(&bytes);
        let request = browser.read_request(limits);
        let Ok(Some(upgrade)) = request else {
            // A refusal needs it too, for the HTTP error.
            self.browser = Some(browser);
            return request.map(|_| None);
        };
        if browser.is_cleartext()
            && let Some(address) = self.address_behind_proxy(&upgrade, limits)
        {
            self.peer_source = self.peer_source.with_address(Some(address));
            self.is_proxied = true;
            // The proxy's own address has no limit, so there is no count to take back.
            self.counted_address = None;
            // The request is read again once that address has been let in.
            self.browser = Some(browser);
            return Ok(Some(Request::CountAddress));
        }
        self.unsent_bytes.extend(browser.seal(upgrade.response.as_bytes()));
        let (tls, early) = browser.into_parts(&upgrade);
        self.connection.upgrade(tls, limits.max_frame_bytes, &early);
        self.expect_hello();
        self.read_hello(limits)
    }

    /// Where a cleartext WebSocket comes from, if its peer is a proxy that is exempt from the limits
    /// per address. The browsers behind it must not be exempt too.
    fn address_behind_proxy(&self, upgrade: &Upgrade, limits: &Limits) -> Option<SocketAddr> {
        let peer = self.peer_source.address()?;
        if self.is_proxied || !is_unlimited(peer.ip(), limits) {
            return None;
        }
        // Loopback is exempt by default, and not because the operator has exempted this proxy. The
        // browsers that it does not name share the limits of the unspecified address.
        let is_local_proxy = limits.websocket_behind_proxy && peer.ip().is_loopback();
        let unnamed = is_local_proxy.then_some(Ipv4Addr::UNSPECIFIED.into());
        // No header has the browser's port, and the proxy's keeps two logins apart as well.
        Some(SocketAddr::new(upgrade.forwarded_for.or(unnamed)?, peer.port()))
    }

    fn read_hello(&mut self, limits: &Limits) -> StepResult {
        let not_hello = || protocol_error("the first frame must be Hello");
        let received = self.connection.inbound.buffered().max(self.stream_bytes);
        let Some(frame) = self.connection.inbound.next_frame()? else {
            if received > MAX_HELLO_BYTES {
                let detail = format!("no Hello in {MAX_HELLO_BYTES} bytes");
                return Err(DetailedReason::new(Reason::FRAME_TOO_LARGE, detail));
            }
            self.connection.expect_more()?;
            return Ok(None);
        };
        match self.peer_source.peer_kind() {
            PeerKind::Client => {
                let (offered, token, request) = match FromClient::decode(frame)? {
                    FromClient::Hello { capabilities, token } => {
                        (capabilities & !capability::STREAMS, token.to_owned(), None)
                    }
                    FromClient::SessionHello { capabilities, token, request } => {
                        self.window = request.window;
                        let resume = (Ticket::decode(request.ticket), request.position);
                        (
                            capabilities,
                            token.to_owned(),
                            (!request.ticket.is_empty()).then_some(resume),
                        )
                    }
                    _ => return Err(not_hello()),
                };
                self.agree_with_client(offered, limits);
                if let Some((ticket, position)) = request {
                    return self.begin_resume(ticket, position, limits);
                }
                if self.address_limit == AddressLimit::Exceeded {
                    return Err(Reason::TOO_MANY_CONNECTIONS.into());
                }
                self.phase = Phase::Verifying;
                Ok(Some(Request::Verify(token)))
            }
            PeerKind::Backend => {
                let hello = FromBackend::decode(frame)?;
                let FromBackend::Hello { capabilities, name, takeover, claim } = hello else {
                    return Err(not_hello());
                };
                let name: Arc<str> = name.into();
                self.check_backend_name(&name)?;
                let offered = capabilities & !capability::STREAMS;
                self.capabilities = self.connection.agree(offered, limits);
                self.phase = Phase::ReleasingLink(NameRequest { name, takeover, claim });
                Ok(Some(Request::Release))
            }
        }
    }

    fn agree_with_client(&mut self, offered: u64, limits: &Limits) {
        let mut offered = offered & !capability::FOR_BACKENDS;
        // The client dialled a balancer, which would not bring its datagrams here.
        if self.is_proxied && limits.lane_advertise.is_none() {
            offered &= !capability::LANE;
        }
        self.capabilities = self.connection.agree(offered, limits);
    }

    fn begin_resume(
        &mut self,
        ticket: Option<Ticket>,
        position: u64,
        limits: &Limits,
    ) -> StepResult {
        if !self.capabilities.has(capability::RESUME) {
            return Err(DetailedReason::new(Reason::SESSION_UNKNOWN, "resume_window is 0"));
        }
        let ticket = ticket.filter(|ticket| usize::from(ticket.name.worker) < limits.workers);
        self.phase =
            Phase::ReleasingResume { ticket: ticket.ok_or(Reason::SESSION_UNKNOWN)?, position };
        Ok(Some(Request::Release))
    }

    fn check_backend_name(&self, name: &str) -> Result<(), DetailedReason> {
        if !is_backend_name(name) {
            let detail = "a backend name is 1 to 64 ASCII letters, digits, '-', '_' or '.'";
            return Err(protocol_error(detail));
        }
        if self.key.as_ref().is_some_and(|key| !key.allows(name)) {
            let detail = format!("this link key may not be {name}");
            return Err(DetailedReason::new(Reason::NAME_NOT_ALLOWED, detail));
        }
        Ok(())
    }
}
