//! One link, from its handshake to its end.

use std::cell::{Cell, RefCell};
use std::future::pending;
use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::pin::pin;
use std::time::Duration;

use fangate_wire::handshake::{Initiator, MESSAGE_BYTES, Preamble, REPLY_BYTES, Reply};
use fangate_wire::link::{Claim, FromBackend, ToBackend};
use fangate_wire::record::{Cipher, CipherState, Portable, RECORDS_PER_KEY};
use fangate_wire::{Close, Inbound, InboundError, MAX_FRAME_BYTES, Terms, capability};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::dial::Context;
use crate::drain::Drain;
use crate::limits::Limits;
use crate::link_meter::{LinkMeter, REPORT_PERIOD};
use crate::outbox::LinkQueue;
use crate::socket::{Address, Socket};
use crate::timeout::within;
use crate::{Event, LinkId, LinkKey, Reason};

/// For each step of a dial: connecting, the handshake and the hello.
const STEP_TIMEOUT: Duration = Duration::from_secs(10);
/// How often a link that is leaving looks whether its transfers have ended.
const DRAIN_PERIOD: Duration = Duration::from_millis(5);
const READ_BYTES: usize = 64 << 10;
/// Buffers that a burst has grown beyond this are given back once the link is quiet.
const KEPT_BYTES: usize = 256 << 10;

/// Why a link ended, or never began.
#[derive(Debug)]
pub(crate) struct Ending {
    pub(crate) reason: Reason,
    pub(crate) detail: String,
    pub(crate) retry_after: Duration,
    /// A dial found nothing listening.
    pub(crate) not_listening: bool,
}

impl Ending {
    pub(crate) fn new(reason: Reason, detail: impl ToString) -> Self {
        Self {
            reason,
            detail: detail.to_string(),
            retry_after: Duration::ZERO,
            not_listening: false,
        }
    }
}

impl From<Reason> for Ending {
    fn from(reason: Reason) -> Self {
        Self::new(reason, reason.meaning())
    }
}

impl From<io::Error> for Ending {
    fn from(error: io::Error) -> Self {
        Self::new(Reason::CONNECTION_LOST, error)
    }
}

impl From<InboundError> for Ending {
    fn from(error: InboundError) -> Self {
        Self::new(error.reason(), error)
    }
}

impl From<Close<'_>> for Ending {
    fn from(close: Close<'_>) -> Self {
        let detail = if close.detail.is_empty() { close.reason.meaning() } else { close.detail };
        let retry_after = Duration::from_millis(close.retry_after_ms.into());
        Self { retry_after, ..Self::new(close.reason, detail) }
    }
}

/// How a dial asks for the backend's name, in case another link has it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct NameRequest {
    pub(crate) takeover: bool,
    pub(crate) claim: Option<Claim>,
}

/// A link that its gateway has welcomed.
pub(crate) struct Link {
    socket: Socket,
    reader: Reader,
    writer: Writer,
    terms: Terms,
    pub(crate) limits: Limits,
}

impl Link {
    /// Connects, shakes hands and waits for the welcome. A failure names its step.
    pub(crate) async fn open(
        address: Address<'_>,
        key: Option<LinkKey>,
        request: NameRequest,
        context: &Context,
    ) -> Result<Self, Ending> {
        let stream = address.connect(STEP_TIMEOUT).await.map_err(|error| {
            let is_late = error.kind() == ErrorKind::TimedOut;
            let reason = if is_late { Reason::HANDSHAKE_TIMEOUT } else { Reason::CONNECTION_LOST };
            let ending = Ending::new(reason, format!("cannot connect: {error}"));
            Ending { not_listening: address.is_not_listening(&error), ..ending }
        })?;
        let socket = Socket::new(stream, context.uring).map_err(|error| {
            Ending::new(Reason::CONNECTION_LOST, format!("cannot set up the socket: {error}"))
        })?;
        let (mut reader, mut writer) = match key {
            Some(key) => step("the handshake", shake_hands(&socket, &key)).await?,
            None => {
                let mut writer = Writer::new(None);
                writer.frames.extend(Preamble::CLEARTEXT_LINK.encode());
                (Reader::new(None), writer)
            }
        };
        let name = &context.settings.name;
        let mut capabilities = if context.settings.away_events { capability::AWAY } else { 0 };
        capabilities |= capability::WAIT | capability::PRESENCE | capability::LAST_VALUES;
        if context.settings.lag_events {
            capabilities |= capability::LAG;
        }
        if !context.settings.remember_routes {
            capabilities |= capability::NO_ROUTE_MEMORY;
        }
        if writer.cipher.is_some() && Portable::offers_aes() {
            capabilities |= capability::AES;
            reader.inbound.expect_aes();
        }
        let NameRequest { takeover, claim } = request;
        FromBackend::Hello { capabilities, takeover, name, claim }.encode(&mut writer.frames);
        let welcome = async {
            // A gateway that refuses may close before this is written, and its reason says more.
            let _ = writer.write(&socket, None).await;
            if writer.cipher.is_none() {
                reader.read_refusal(&socket).await?;
            }
            reader.read_welcome(&socket).await
        };
        let (terms, limits) = step("the hello", welcome).await?;
        if let Some(cipher) = &mut writer.cipher
            && capabilities & terms.capabilities & capability::AES != 0
        {
            cipher.agree_on_aes(RECORDS_PER_KEY);
        }
        Ok(Self { socket, reader, writer, terms, limits })
    }

    /// What [`Self::serve`] sends before anything that is queued.
    pub(crate) fn first_frames(&mut self) -> &mut Vec<u8> {
        &mut self.writer.frames
    }

    /// Serves the link until it ends. Once `stop` changes it sends what is queued and leaves.
    pub(crate) async fn serve(
        mut self,
        queue: LinkQueue,
        context: &Context,
        stop: watch::Receiver<()>,
    ) -> Ending {
        let id = queue.link;
        let mut written = None;
        let has_probes = self.terms.capabilities & capability::LAG != 0;
        let meter = RefCell::new(LinkMeter::new(has_probes));
        let pulse = Pulse { terms: self.terms, bytes_read: Cell::new(0), meter };
        let writing = async {
            let result = self.writer.serve(&self.socket, &queue, &pulse, context, stop).await;
            queue.close();
            // The reader goes on to the end of what has arrived, which may hold the reason.
            self.socket.shutdown(if result.is_ok() { Shutdown::Write } else { Shutdown::Both });
            written = Some(result);
            pending().await
        };
        let ending = tokio::select! {
            biased;
            () = queue.overflowed() => {
                self.socket.discard_unsent();
                let limit = context.settings.max_command_bytes;
                let detail = format!("over {limit} bytes of commands (max_command_bytes) waited for the gateway");
                return Ending::new(Reason::TOO_SLOW, detail);
            }
            Err(ending) = self.reader.serve(&self.socket, id, &pulse, context) => ending,
            () = writing => unreachable!("it never completes"),
            () = pulse.report_lag(id, context), if context.settings.lag_events => {
                unreachable!("it never completes")
            }
        };
        match written {
            Some(Ok(left)) if ending.reason != Reason::IDLE_TIMEOUT => left,
            Some(Err(failure)) if ending.reason == Reason::CONNECTION_LOST => failure,
            _ => ending,
        }
    }
}

/// Runs one step of a dial with a timeout. The error names the step, unless the gateway gave a
/// reason of its own.
async fn step<T>(name: &str, work: impl Future<Output = Result<T, Ending>>) -> Result<T, Ending> {
    match within(STEP_TIMEOUT, work).await {
        Some(Err(ending)) if ending.reason == Reason::CONNECTION_LOST => {
            Err(Ending { detail: format!("{name} failed: {}", ending.detail), ..ending })
        }
        Some(outcome) => outcome,
        None => {
            let detail = format!("{name} got no answer in {STEP_TIMEOUT:?}");
            Err(Ending::new(Reason::HANDSHAKE_TIMEOUT, detail))
        }
    }
}

async fn shake_hands(socket: &Socket, key: &LinkKey) -> Result<(Reader, Writer), Ending> {
    let (initiator, opening) = Initiator::link(key)?;
    // As with the hello, a refusal says more than a failure to write.
    let _ = write_all(socket, opening, None).await;
    let mut received = Vec::new();
    let message = read_reply(socket, &mut received).await?;
    let session = initiator.finish(&message)?;
    let mut reader = Reader::new(Some(session.receive));
    reader.inbound.push(&received[REPLY_BYTES..]);
    Ok((reader, Writer::new(Some(session.send))))
}

async fn read_reply(
    socket: &Socket,
    received: &mut Vec<u8>,
) -> Result<[u8; MESSAGE_BYTES], Ending> {
    loop {
        match Reply::decode(received) {
            Some(Reply::Accepted(message)) => return Ok(message),
            Some(Reply::Refused(reason)) => return Err(reason.into()),
            None => received.extend(read_some(socket, Vec::with_capacity(REPLY_BYTES)).await?),
        }
    }
}

async fn read_some(socket: &Socket, buffer: Vec<u8>) -> Result<Vec<u8>, Ending> {
    let buffer = socket.read(buffer).await?;
    if buffer.is_empty() { Err(Reason::CONNECTION_LOST.into()) } else { Ok(buffer) }
}

async fn write_all(
    socket: &Socket,
    mut bytes: Vec<u8>,
    pulse: Option<&Pulse>,
) -> Result<Vec<u8>, Ending> {
    let mut start = 0;
    while start < bytes.len() {
        let write = socket.write(bytes, start);
        let (written, returned) = match pulse {
            Some(pulse) => pulse.while_alive(socket, write).await??,
            None => write.await?,
        };
        bytes = returned;
        start += written;
    }
    bytes.clear();
    Ok(bytes)
}

fn millis(count: u32) -> Duration {
    Duration::from_millis(count.max(1).into())
}

/// The signs of life on a link that is up.
struct Pulse {
    terms: Terms,
    bytes_read: Cell<u64>,
    meter: RefCell<LinkMeter>,
}

impl Pulse {
    fn idle_timeout(&self) -> Duration {
        millis(self.terms.idle_timeout_ms)
    }

    /// A gateway may pause a link for as long as it likes, if it keeps up its heartbeats. The reader
    /// cannot be left to notice that it has not, since it may be waiting for the caller.
    async fn while_alive<T>(
        &self,
        socket: &Socket,
        write: impl Future<Output = T>,
    ) -> Result<T, Ending> {
        let mut write = pin!(write);
        // Most writes end here, and are spared the question to the kernel.
        if let Ok(written) = timeout(self.idle_timeout() / 8, &mut write).await {
            return Ok(written);
        }
        loop {
            let arrived = self.bytes_arrived(socket);
            match within(self.idle_timeout(), &mut write).await {
                Some(written) => return Ok(written),
                None if self.bytes_arrived(socket) != arrived => {}
                None => {
                    return Err(Ending::new(Reason::TOO_SLOW, "the gateway has stopped reading"));
                }
            }
        }
    }

    async fn report_lag(&self, link: LinkId, context: &Context) {
        loop {
            sleep(REPORT_PERIOD).await;
            let lag = self.meter.borrow_mut().lag(Instant::now());
            // Echoes are not read while the caller is behind, which is no fault of the link.
            if let Some(delay) = lag.filter(|_| context.inbox.has_room()) {
                context.inbox.push(&mut vec![Event::link_lag(link, delay)]);
            }
        }
    }

    fn bytes_arrived(&self, socket: &Socket) -> u64 {
        self.bytes_read.get() + socket.unread_bytes()
    }
}

struct Reader {
    inbound: Inbound,
    buffer: Vec<u8>,
}

impl Reader {
    fn new(cipher: Option<CipherState>) -> Self {
        let buffer = Vec::with_capacity(READ_BYTES);
        Self { inbound: Inbound::new(cipher, MAX_FRAME_BYTES), buffer }
    }

    async fn read(&mut self, socket: &Socket) -> Result<(), Ending> {
        self.buffer = read_some(socket, std::mem::take(&mut self.buffer)).await?;
        self.inbound.push(&self.buffer);
        Ok(())
    }

    fn next(&mut self) -> Result<Option<ToBackend<'_>>, Ending> {
        let Some(frame) = self.inbound.next_frame()? else { return Ok(None) };
        match ToBackend::decode(frame).map_err(InboundError::from)? {
            ToBackend::Close(close) => Err(close.into()),
            frame => Ok(Some(frame)),
        }
    }

    /// A gateway that is full refuses before it has seen which kind of link this is.
    async fn read_refusal(&mut self, socket: &Socket) -> Result<(), Ending> {
        let mut received = read_some(socket, Vec::with_capacity(REPLY_BYTES)).await?;
        // No frame starts with a zero.
        if received[0] == 0 {
            read_reply(socket, &mut received).await?;
        }
        self.inbound.push(&received);
        Ok(())
    }

    async fn read_welcome(&mut self, socket: &Socket) -> Result<(Terms, Limits), Ending> {
        loop {
            match self.next()? {
                None => self.read(socket).await?,
                Some(ToBackend::Heartbeat | ToBackend::Unknown(_)) => {}
                Some(ToBackend::Welcome { terms, max_name_bytes }) => {
                    let limits = Limits {
                        max_frame_bytes: terms.max_frame_bytes as usize,
                        max_name_bytes: max_name_bytes as usize,
                        takes_waits: terms.capabilities & capability::WAIT != 0,
                        has_presence: terms.capabilities & capability::PRESENCE != 0,
                        has_last_values: terms.capabilities & capability::LAST_VALUES != 0,
                    };
                    return Ok((terms, limits));
                }
                Some(_) => {
                    return Err(Ending::new(Reason::PROTOCOL_ERROR, "no welcome came first"));
                }
            }
        }
    }

    async fn serve(
        &mut self,
        socket: &Socket,
        id: LinkId,
        pulse: &Pulse,
        context: &Context,
    ) -> Result<(), Ending> {
        loop {
            context.with_roster(|roster| {
                while let Some(frame) = self.next()? {
                    if let ToBackend::Echo { probe, parts } = frame {
                        pulse.meter.borrow_mut().take_echo(Instant::now(), probe, parts);
                    } else {
                        context.handle_frame(roster, id, frame);
                    }
                }
                Ok::<(), Ending>(())
            })?;
            // The deadline does not run while the caller is behind.
            context.inbox.wait_for_room().await;
            let read = within(pulse.idle_timeout(), self.read(socket)).await;
            read.ok_or(Reason::IDLE_TIMEOUT)??;
            pulse.bytes_read.set(pulse.bytes_read.get() + self.buffer.len() as u64);
            // On plain tokio a socket that is always ready would starve the writer and other links.
            if !context.uring {
                tokio::task::yield_now().await;
            }
        }
    }
}

struct Writer {
    cipher: Option<CipherState>,
    frames: Vec<u8>,
    sealed: Vec<u8>,
}

impl Writer {
    fn new(cipher: Option<CipherState>) -> Self {
        Self { cipher, frames: Vec::new(), sealed: Vec::new() }
    }

    async fn write(&mut self, socket: &Socket, pulse: Option<&Pulse>) -> Result<(), Ending> {
        match &mut self.cipher {
            Some(cipher) => cipher.seal::<Portable>(&self.frames, &mut self.sealed),
            None => std::mem::swap(&mut self.frames, &mut self.sealed),
        }
        self.frames.clear();
        self.sealed = write_all(socket, std::mem::take(&mut self.sealed), pulse).await?;
        Ok(())
    }

    async fn serve(
        &mut self,
        socket: &Socket,
        queue: &LinkQueue,
        pulse: &Pulse,
        context: &Context,
        mut stop: watch::Receiver<()>,
    ) -> Result<Ending, Ending> {
        if !self.frames.is_empty() {
            self.write(socket, Some(pulse)).await?;
        }
        loop {
            let is_last = tokio::select! {
                biased;
                _ = stop.changed() => true,
                _ = timeout(millis(pulse.terms.heartbeat_ms) * 3 / 4, queue.filled()) => false,
            };
            for command in queue.take(&mut self.frames, is_last) {
                context.with_roster(|roster| roster.settle(queue.link, command));
            }
            if is_last {
                return self.leave(socket, queue.link, pulse, context).await;
            }
            if self.frames.is_empty() {
                self.frames.shrink_to(KEPT_BYTES);
                self.sealed.shrink_to(KEPT_BYTES);
                FromBackend::Heartbeat.encode(&mut self.frames);
            }
            pulse.meter.borrow_mut().begin_write(Instant::now(), &mut self.frames);
            self.write(socket, Some(pulse)).await?;
            pulse.meter.borrow_mut().end_write();
        }
    }

    /// Writes the last frames, and gives how the link has ended if the gateway takes them.
    async fn leave(
        &mut self,
        socket: &Socket,
        link: LinkId,
        pulse: &Pulse,
        context: &Context,
    ) -> Result<Ending, Ending> {
        // A link that only leaves the list of gateways has a caller who still takes its events.
        let is_drained = match context.shutdown_timeout() {
            Some(limit) => self.drain(socket, link, pulse, context, limit / 2).await?,
            None => true,
        };
        FromBackend::Close(Close::new(context.reason_to_leave(), "")).encode(&mut self.frames);
        self.write(socket, Some(pulse)).await?;
        if is_drained {
            return Ok(Reason::NORMAL.into());
        }
        Ok(Ending::new(Reason::TRANSFER_TIMEOUT, "a transfer's state may have been lost"))
    }

    /// Finishes the link's transfers. Returns false if a client's state may have been lost.
    async fn drain(
        &mut self,
        socket: &Socket,
        link: LinkId,
        pulse: &Pulse,
        context: &Context,
        limit: Duration,
    ) -> Result<bool, Ending> {
        let started = Instant::now();
        let mut drain = Drain::default();
        loop {
            let untaken = context.inbox.take_untaken(link);
            let is_done = context.with_roster(|roster| {
                drain.advance(link, untaken, roster, &mut self.frames);
                drain.is_done(link, roster)
            });
            if is_done || started.elapsed() >= limit {
                return Ok(is_done && !drain.has_lost_state());
            }
            FromBackend::Heartbeat.encode(&mut self.frames);
            self.write(socket, Some(pulse)).await?;
            sleep(DRAIN_PERIOD).await;
        }
    }
}
