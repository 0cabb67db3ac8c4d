//! The client's side of the protocol, without a socket or a clock.

mod input;
mod lane;
mod resume;

use std::fmt;
use std::time::{Duration, Instant};

use fangate_wire::client::FromClient;
use fangate_wire::handshake::{Initiator, MAX_HELLO_BYTES};
use fangate_wire::record::{HEADER_BYTES, TAG_BYTES};
use fangate_wire::session::{CpuShortage, SessionRequest, WindowAtClose};
use fangate_wire::{Close, Inbound, MAX_FRAME_BYTES, Moment, capability};

use crate::interruption::Interruption;
use crate::outbound::Outbound;
use crate::session::Session;
use crate::streams::{ClientStreams, WINDOW_BYTES};
use crate::{Cipher, Closed, Event, Features, Portable, PublicKey, Reason, SendError, Welcome};

/// The time allowed for the handshake and the welcome together.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(15);
/// A caller that misses a deadline by more than this is overloaded. One that calls once in each
/// frame, at 20 frames a second, is not.
const OVERLOAD_LATENESS: Duration = Duration::from_millis(60);
pub(crate) const MAX_SEND_BYTES: usize = 1 << 20;

/// One connection as a state machine: bytes and time go in, bytes and events come out.
///
/// After any call, [`output`](Self::output) may have bytes to write, and
/// [`deadline`](Self::deadline) may have moved. A connection that fails reports exactly one
/// [`Event::Closed`].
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
    /// `None` if the caller wraps the frames, as in a WebSocket.
    key: Option<PublicKey>,
    features: Features,
    phase: Phase<C>,
    session: Option<Session>,
    /// The resume that is under way, from the loss of a socket until the gateway answers on a new
    /// one.
    interruption: Option<Box<Interruption>>,
    /// When the gateway's answer to the `Hello` is overdue. `None` unless the socket waits for it.
    answer_deadline: Option<Instant>,
    outbound: Outbound,
    max_send_bytes: usize,
    /// When bytes last arrived on the connection, plus any time for which the caller did not run.
    heard: Instant,
    heartbeat_sent: Instant,
    /// The instant that the streams know as `Moment::START`.
    epoch: Instant,
    /// The latest time that the caller has passed in.
    now: Moment,
    /// A reusable buffer for one datagram, or for the frames that surround a stream's data.
    scratch: Vec<u8>,
}

enum Phase<C> {
    Handshake(Initiator, Vec<u8>),
    Open(Inbound<C>),
    /// The session has no socket.
    Dialling,
    Closed,
}

impl<C: Cipher> Connection<C> {
    /// Begins a login to the gateway whose public key is `gateway`. The login times out after 15 s.
    ///
    /// # Errors
    ///
    /// Fails if the token is too long for any gateway, or the system has no source of randomness.
    pub fn new(gateway: &PublicKey, token: &str, now: Instant) -> Result<Self, Closed> {
        Self::with_features(gateway, token, Features::default(), now)
    }

    /// Like [`new`](Self::new), and offers `features`.
    ///
    /// | To | Use |
    /// |---|---|
    /// | resume | [`has_lost_socket`](Self::has_lost_socket), [`wants_socket`](Self::wants_socket), [`resume_address`](Self::resume_address), [`resume`](Self::resume) |
    /// | have a lane | [`lane_address`](Self::lane_address), [`open_lane`](Self::open_lane), [`handle_datagram`](Self::handle_datagram), [`poll_datagram`](Self::poll_datagram) |
    ///
    /// # Errors
    ///
    /// Fails in the same cases as [`new`](Self::new).
    pub fn with_features(
        gateway: &PublicKey,
        token: &str,
        features: Features,
        now: Instant,
    ) -> Result<Self, Closed> {
        Self::log_in(Some(*gateway), token, features, now)
    }

    /// Creates a connection whose input and output are unencrypted frames, for a caller that brings
    /// its own WebSocket. Only Fangate's benchmarks may rely on this.
    #[doc(hidden)]
    pub fn bare(token: &str, features: Features, now: Instant) -> Result<Self, Closed> {
        Self::log_in(None, token, features, now)
    }

    fn log_in(
        key: Option<PublicKey>,
        token: &str,
        features: Features,
        now: Instant,
    ) -> Result<Self, Closed> {
        let mut connection = Self {
            key,
            features,
            phase: Phase::Dialling,
            session: None,
            interruption: None,
            answer_deadline: Some(now + LOGIN_TIMEOUT),
            outbound: Outbound::default(),
            max_send_bytes: MAX_SEND_BYTES,
            heard: now,
            heartbeat_sent: now,
            epoch: now,
            now: Moment::START,
            scratch: Vec::new(),
        };
        // A token that was read from a file or a pipe ends in a newline.
        let request = SessionRequest { ticket: &[], position: 0, window: WINDOW_BYTES };
        connection.greet(token.trim(), request)?;
        if connection.outbound.frames().len() > MAX_HELLO_BYTES - HEADER_BYTES - TAG_BYTES {
            let detail = format!("a token of {} bytes does not fit a login's 16 KiB", token.len());
            return Err(Closed::new(Reason::BAD_TOKEN, detail));
        }
        Ok(connection)
    }

    /// Starts on a new socket, with a handshake and a `Hello`.
    fn greet(&mut self, token: &str, request: SessionRequest<'_>) -> Result<(), Closed> {
        let mut capabilities = self.features.capabilities();
        if let Some(key) = &self.key {
            let (initiator, opening) = Initiator::client(key)?;
            self.phase = Phase::Handshake(initiator, Vec::new());
            self.outbound = Outbound::new(opening);
            if C::offers_aes() {
                capabilities |= capability::AES | capability::LANE_AES;
            }
        } else {
            self.phase = Phase::Open(Inbound::new(None, MAX_FRAME_BYTES));
            self.outbound = Outbound::bare();
        }
        self.outbound.push(&match capabilities & capability::STREAMS {
            0 => FromClient::Hello { capabilities, token },
            _ => FromClient::SessionHello { capabilities, token, request },
        });
        Ok(())
    }

    /// Sets how many bytes may be unwritten before [`send`](Self::send) returns
    /// [`SendError::Full`]. The default is 1 MiB.
    pub fn set_max_send_bytes(&mut self, bytes: usize) {
        self.max_send_bytes = bytes;
    }

    /// Queues a message for the backend on `route`.
    pub fn send(&mut self, route: &str, kind: u32, payload: &[u8]) -> Result<(), SendError> {
        let session = self.session.as_mut().ok_or(SendError::NotConnected)?;
        let route = session.admit(route, payload)?;
        let unsent = session.streams.as_ref().map_or(0, |it| it.streams.unsent_bytes());
        if self.outbound.len() + unsent > self.max_send_bytes {
            return Err(SendError::Full);
        }
        let frames = match &mut session.streams {
            Some(state) => state.streams.tail(),
            None => self.outbound.frames(),
        };
        FromClient::Message { route, kind, payload }.encode(frames);
        Ok(())
    }

    /// Closes the session, and reports no event. Write the rest of the output, then close the
    /// socket. With [`Features`], wait for [`is_flushed`](Self::is_flushed) first, or queued
    /// messages are lost.
    pub fn close(&mut self) {
        let streams = self.session.take().and_then(|session| session.streams);
        if matches!(self.phase, Phase::Open(_)) {
            if let Some(state) = streams.filter(|_| self.answer_deadline.is_none()) {
                state.streams.finish(WindowAtClose::Respect, self.outbound.frames());
            }
            self.outbound.push(&FromClient::Close(Close::new(Reason::NORMAL, "")));
        }
        self.phase = Phase::Closed;
        self.interruption = None;
    }

    /// Whether no message waits for a resume or for the gateway's window.
    pub fn is_flushed(&self) -> bool {
        let is_unsent = self.streams().is_some_and(|state| state.streams.unsent_bytes() > 0);
        self.interruption.is_none() && !is_unsent
    }

    /// The next bytes to write. After those are written there may be more.
    pub fn output(&mut self) -> &[u8] {
        if self.outbound.len() == 0
            && self.is_connected()
            && let Some(state) = self.session.as_mut().and_then(|it| it.streams.as_mut())
            && let Some(send) = state.streams.poll_connection(self.now, &mut self.scratch)
        {
            for piece in [send.before, send.frames, send.after] {
                self.outbound.frames().extend_from_slice(piece);
            }
            if send.needs_answer {
                state.probes.note_answer_needed(self.now);
            }
        }
        self.outbound.bytes::<C>()
    }

    /// Notes that the first `count` bytes of the output were written.
    pub fn advance_output(&mut self, count: usize) {
        self.outbound.advance(count);
    }

    /// Pauses or continues receiving. While paused, the gateway sends only what its window already
    /// allows. Returns false if the session has no window, and then the only way to pause is to
    /// stop reading the socket.
    pub fn set_paused(&mut self, is_paused: bool) -> bool {
        let now = self.now;
        self.streams_mut().map(|state| state.streams.set_paused(now, is_paused)).is_some()
    }

    /// Notes that the socket has ended or failed. `detail` is the error's text, if there was one.
    pub fn handle_end(&mut self, detail: &str, sink: impl FnMut(Event<&[u8]>)) {
        if !matches!(self.phase, Phase::Dialling) {
            self.end_socket(Closed::new(Reason::CONNECTION_LOST, detail), sink);
        }
    }

    /// Runs the timers that are due, which queue a heartbeat or give up on a silent gateway. Read
    /// the socket first, so that unread bytes are not taken for silence.
    ///
    /// The time by which a call misses [`deadline`](Self::deadline) does not count as the
    /// gateway's silence, since this process may have been suspended.
    pub fn handle_time(&mut self, now: Instant, sink: impl FnMut(Event<&[u8]>)) {
        self.set_clock(now);
        let Some(deadline) = self.deadline().filter(|deadline| now >= *deadline) else { return };
        self.postpone(now, now - deadline);
        if let Some(cause) = self.cause_to_give_up(now) {
            return self.fail(cause, sink);
        }
        if let Err(cause) = self.check_socket(now) {
            self.end_socket(cause, sink);
        }
    }

    fn postpone(&mut self, now: Instant, absence: Duration) {
        self.heard = now.min(self.heard + absence);
        if let Some(deadline) = &mut self.answer_deadline {
            *deadline += absence;
        }
        let moment = self.now;
        if let Some(state) = self.streams_mut() {
            state.probes.postpone(absence);
            if let Some(lane) = state.streams.lane_mut().filter(|_| absence > OVERLOAD_LATENESS) {
                lane.note_shortage(moment, CpuShortage::Overloaded);
            }
        }
    }

    fn check_socket(&mut self, now: Instant) -> Result<(), Closed> {
        if self.answer_deadline.is_some_and(|deadline| now >= deadline) {
            return Err(Reason::HANDSHAKE_TIMEOUT.into());
        }
        let is_connected = self.is_connected();
        let Some(session) = &mut self.session else { return Ok(()) };
        if let Some(state) = &mut session.streams {
            state.handle_time(self.now, is_connected)?;
        } else if now >= self.heartbeat_sent + session.heartbeat {
            self.heartbeat_sent = now;
            if self.outbound.len() == 0 {
                self.outbound.push(&FromClient::Heartbeat);
            }
        }
        if is_connected && now >= self.heard + session.idle_timeout {
            return Err(Reason::IDLE_TIMEOUT.into());
        }
        Ok(())
    }

    /// When [`handle_time`](Self::handle_time) next has work. `None` once closed.
    pub fn deadline(&self) -> Option<Instant> {
        if self.is_closed() {
            return None;
        }
        let Some(session) = &self.session else { return self.answer_deadline };
        let is_connected = self.is_connected();
        let next_send = match &session.streams {
            Some(state) => {
                let due = state.deadline(is_connected, self.outbound.len() == 0);
                due.map(|due| self.instant(due.max(self.now)))
            }
            None => Some(self.heartbeat_sent + session.heartbeat),
        };
        let idle = is_connected.then(|| self.heard + session.idle_timeout);
        [next_send, idle, self.answer_deadline, self.resume_deadline()].into_iter().flatten().min()
    }

    /// The user and the present state of the routes, while logged in.
    pub fn welcome(&self) -> Option<&Welcome> {
        self.session.as_ref().map(|session| &session.welcome)
    }

    /// Whether the connection has ended.
    pub fn is_closed(&self) -> bool {
        matches!(self.phase, Phase::Closed)
    }

    /// Whether the gateway has answered the `Hello` on the current socket.
    fn is_connected(&self) -> bool {
        matches!(self.phase, Phase::Open(_)) && self.answer_deadline.is_none()
    }

    fn streams(&self) -> Option<&ClientStreams> {
        self.session.as_ref()?.streams.as_deref()
    }

    fn streams_mut(&mut self) -> Option<&mut ClientStreams> {
        self.session.as_mut()?.streams.as_deref_mut()
    }

    #[inline]
    fn set_clock(&mut self, now: Instant) {
        self.now = self.now.max(Moment::START + now.saturating_duration_since(self.epoch));
    }

    fn instant(&self, moment: Moment) -> Instant {
        self.epoch + moment.since(Moment::START)
    }

    /// Ends the session.
    fn fail(&mut self, mut closed: Closed, mut sink: impl FnMut(Event<&[u8]>)) {
        if self.is_closed() {
            return;
        }
        if let Some(session) = self.session.take() {
            closed.retry_after = closed.retry_after.max(session.retry_after);
        }
        self.phase = Phase::Closed;
        self.interruption = None;
        self.outbound = Outbound::default();
        sink(Event::Closed(closed));
    }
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
