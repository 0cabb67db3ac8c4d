//! The client's side of the protocol, without a socket or a clock.

use std::cell::Cell;
use std::fmt;
use std::time::{Duration, Instant};

use fangate_wire::client::{FromClient, ToClient};
use fangate_wire::handshake::{Initiator, MAX_HELLO_BYTES, REPLY_BYTES, Reply};
use fangate_wire::record::{HEADER_BYTES, TAG_BYTES};
use fangate_wire::{Close, Inbound, MAX_FRAME_BYTES, capability};

use crate::outbound::Outbound;
use crate::session::Session;
use crate::{Cipher, Closed, Event, Portable, PublicKey, Reason, SendError, Welcome};

/// For the handshake and the welcome together.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(15);
pub(crate) const MAX_SEND_BYTES: usize = 1 << 20;
const MAX_SPARE_BYTES: usize = 1 << 20;

thread_local! {
    /// Lent to each connection while it reads, so that thousands on one thread need one buffer.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// One connection as a state machine: bytes and time go in, bytes and events come out.
///
/// Any call may leave [`output`](Self::output) with something to write, and may move
/// [`deadline`](Self::deadline). Every connection that fails gives one [`Event::Closed`].
///
/// ```no_run
/// use std::io::{Read, Write};
/// use std::time::{Duration, Instant};
///
/// use fangate_client::Connection;
///
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let (key, token) = ("".parse()?, "");
/// let mut socket = std::net::TcpStream::connect("127.0.0.1:7400")?;
/// socket.set_read_timeout(Some(Duration::from_millis(100)))?;
/// let mut connection: Connection = Connection::new(&key, token, Instant::now())?;
/// let mut buffer = [0; 4096];
/// while !connection.is_closed() {
///     let written = socket.write(connection.output())?;
///     connection.advance_output(written);
///     let show = |event: fangate_client::Event<&[u8]>| println!("{event:?}");
///     match socket.read(&mut buffer) {
///         Ok(0) => connection.handle_end("", show),
///         Ok(count) => connection.handle_input(&buffer[..count], Instant::now(), show),
///         Err(_) => {}
///     }
///     connection.handle_time(Instant::now(), show);
/// }
/// # Ok(()) }
/// ```
pub struct Connection<C = Portable> {
    phase: Phase<C>,
    session: Option<Session>,
    outbound: Outbound,
    max_send_bytes: usize,
    /// When the login began, and after it when bytes last came. Time for which the caller did not
    /// run moves it forward.
    heard: Instant,
    heartbeat_sent: Instant,
}

enum Phase<C> {
    Handshake(Initiator, Vec<u8>),
    Open(Inbound<C>),
    Closed,
}

impl<C: Cipher> Connection<C> {
    /// Begins a login to the gateway whose public key is `gateway`. It has 15 s to finish.
    ///
    /// # Errors
    ///
    /// If the token is too long for any gateway, or the system has no randomness.
    pub fn new(gateway: &PublicKey, token: &str, now: Instant) -> Result<Self, Closed> {
        let (initiator, opening) = Initiator::client(gateway)?;
        let limit = opening.len() + MAX_HELLO_BYTES - HEADER_BYTES - TAG_BYTES;
        let mut outbound = Outbound::new(opening);
        let capabilities = if C::offers_aes() { capability::AES } else { 0 };
        // A token that was read from a file or a pipe ends in a newline.
        outbound.push(&FromClient::Hello { capabilities, token: token.trim() });
        if outbound.len() > limit {
            let detail = format!("a token of {} bytes does not fit a login's 16 KiB", token.len());
            return Err(Closed::new(Reason::BAD_TOKEN, detail));
        }
        Ok(Self {
            phase: Phase::Handshake(initiator, Vec::new()),
            session: None,
            outbound,
            max_send_bytes: MAX_SEND_BYTES,
            heard: now,
            heartbeat_sent: now,
        })
    }

    /// How many unwritten bytes make [`send`](Self::send) give [`SendError::Full`]. The default
    /// is 1 MiB.
    pub fn set_max_send_bytes(&mut self, bytes: usize) {
        self.max_send_bytes = bytes;
    }

    /// Queues a message for the backend on `route`.
    pub fn send(&mut self, route: &str, kind: u32, payload: &[u8]) -> Result<(), SendError> {
        let route = self.session.as_ref().ok_or(SendError::NotConnected)?.admit(route, payload)?;
        if self.outbound.len() > self.max_send_bytes {
            return Err(SendError::Full);
        }
        self.outbound.push(&FromClient::Message { route, kind, payload });
        Ok(())
    }

    /// Leaves, with no event. Write the rest of the output, then close the socket.
    pub fn close(&mut self) {
        if matches!(self.phase, Phase::Open(_)) {
            self.outbound.push(&FromClient::Close(Close::new(Reason::NORMAL, "")));
        }
        self.phase = Phase::Closed;
        self.session = None;
    }

    /// The next bytes to write. After those are written there may be more.
    pub fn output(&mut self) -> &[u8] {
        self.outbound.bytes::<C>()
    }

    /// Notes that the first `count` bytes of the output were written.
    pub fn advance_output(&mut self, count: usize) {
        self.outbound.advance(count);
    }

    /// Takes bytes from the socket, however they were cut, and gives each event in them to `sink`.
    ///
    /// An end that has chosen not to read calls this with no bytes, to put off its idle deadline.
    #[inline]
    pub fn handle_input(&mut self, bytes: &[u8], now: Instant, mut sink: impl FnMut(Event<&[u8]>)) {
        let result = match self.phase {
            Phase::Handshake(..) => {
                self.shake_hands(bytes).and_then(|rest| self.read(&rest, &mut sink))
            }
            _ => self.read(bytes, &mut sink),
        };
        match result {
            Ok(()) if self.session.is_some() => self.heard = now,
            Ok(()) => {}
            Err(closed) => self.fail(closed, sink),
        }
    }

    /// Notes that the socket has ended or failed. `detail` is the error's text, if there was one.
    pub fn handle_end(&mut self, detail: &str, sink: impl FnMut(Event<&[u8]>)) {
        self.fail(Closed::new(Reason::CONNECTION_LOST, detail), sink);
    }

    /// Queues a heartbeat, or gives up on a silent gateway, if it is time to. Read the socket
    /// first, so that bytes which wait there are not taken for silence.
    ///
    /// The time by which a call misses [`deadline`](Self::deadline) does not count as the
    /// gateway's silence, since this process may have been suspended.
    pub fn handle_time(&mut self, now: Instant, sink: impl FnMut(Event<&[u8]>)) {
        let Some(deadline) = self.deadline().filter(|deadline| now >= *deadline) else { return };
        self.heard = now.min(self.heard + (now - deadline));
        match &self.session {
            None if now >= self.heard + LOGIN_TIMEOUT => {
                self.fail(Reason::HANDSHAKE_TIMEOUT.into(), sink)
            }
            Some(session) if now >= self.heard + session.idle_timeout => {
                self.fail(Reason::IDLE_TIMEOUT.into(), sink);
            }
            Some(session) if now >= self.heartbeat_sent + session.heartbeat => {
                self.heartbeat_sent = now;
                if self.outbound.len() == 0 {
                    self.outbound.push(&FromClient::Heartbeat);
                }
            }
            _ => {}
        }
    }

    /// When [`handle_time`](Self::handle_time) next has work. `None` once closed.
    pub fn deadline(&self) -> Option<Instant> {
        (!self.is_closed()).then(|| match &self.session {
            None => self.heard + LOGIN_TIMEOUT,
            Some(session) => {
                (self.heard + session.idle_timeout).min(self.heartbeat_sent + session.heartbeat)
            }
        })
    }

    /// The user and the present state of the routes, while logged in.
    pub fn welcome(&self) -> Option<&Welcome> {
        self.session.as_ref().map(|session| &session.welcome)
    }

    /// Whether it has ended.
    pub fn is_closed(&self) -> bool {
        matches!(self.phase, Phase::Closed)
    }

    /// Gives the bytes that follow the gateway's handshake message.
    fn shake_hands(&mut self, bytes: &[u8]) -> Result<Vec<u8>, Closed> {
        let Phase::Handshake(_, received) = &mut self.phase else { return Ok(bytes.into()) };
        received.extend_from_slice(bytes);
        let message = match Reply::decode(received) {
            None => return Ok(Vec::new()),
            Some(Reply::Refused(reason)) => return Err(reason.into()),
            Some(Reply::Accepted(message)) => message,
        };
        let rest = received.split_off(REPLY_BYTES);
        // The placeholder is open, so that a failure below is still reported.
        let placeholder = Phase::Open(Inbound::new(None, 0));
        if let Phase::Handshake(initiator, _) = std::mem::replace(&mut self.phase, placeholder) {
            let ciphers = initiator.finish(&message)?;
            self.outbound.set_cipher(ciphers.send);
            let mut inbound = Inbound::new(Some(ciphers.receive), MAX_FRAME_BYTES);
            if C::offers_aes() {
                inbound.expect_aes();
            }
            self.phase = Phase::Open(inbound);
        }
        Ok(rest)
    }

    #[inline]
    fn read(&mut self, bytes: &[u8], sink: &mut impl FnMut(Event<&[u8]>)) -> Result<(), Closed> {
        let Phase::Open(inbound) = &mut self.phase else { return Ok(()) };
        let mut spare = SPARE.take();
        inbound.swap_buffer(&mut spare);
        inbound.push(bytes);
        while let Some(frame) = inbound.next_frame().map_err(Closed::from_error)? {
            match ToClient::decode_message(frame) {
                Some((kind, payload)) => sink(Event::Message { kind, payload }),
                None => control::<C>(&mut self.session, &mut self.outbound, frame, sink)?,
            }
        }
        let mut used = Vec::new();
        inbound.swap_buffer(&mut used);
        let is_better = (spare.capacity()..=MAX_SPARE_BYTES).contains(&used.capacity());
        SPARE.set(if is_better { used } else { spare });
        Ok(())
    }

    fn fail(&mut self, mut closed: Closed, mut sink: impl FnMut(Event<&[u8]>)) {
        if self.is_closed() {
            return;
        }
        if let Some(session) = self.session.take() {
            closed.retry_after = closed.retry_after.max(session.retry_after);
        }
        self.phase = Phase::Closed;
        self.outbound = Outbound::default();
        sink(Event::Closed(closed));
    }
}

#[cold]
fn control<C: Cipher>(
    session: &mut Option<Session>,
    outbound: &mut Outbound,
    frame: &[u8],
    sink: &mut dyn FnMut(Event<&[u8]>),
) -> Result<(), Closed> {
    match (ToClient::decode(frame).map_err(Closed::from_error)?, &mut *session) {
        (ToClient::Close(close), _) => return Err(Closed::from_frame(close)),
        (ToClient::Welcome { terms, user, routes }, None) => {
            if C::offers_aes() && terms.capabilities & capability::AES != 0 {
                outbound.agree_on_aes();
            }
            let session = session.insert(Session::new(terms, user, &routes));
            sink(Event::Connected(session.welcome.clone()));
        }
        (frame, Some(session)) => {
            if let Some(event) = session.control(&frame)? {
                sink(event);
            }
        }
        (_, None) => {}
    }
    Ok(())
}

/// Written by hand to keep the token, which may still be queued, out of logs.
impl<C: Cipher> fmt::Debug for Connection<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection")
            .field("welcome", &self.welcome())
            .field("is_closed", &self.is_closed())
            .finish_non_exhaustive()
    }
}
