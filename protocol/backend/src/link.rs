//! One link, from its handshake to its end.

use std::future::pending;
use std::io;
use std::net::Shutdown;
use std::time::Duration;

use fangate_wire::handshake::{Initiator, Preamble, REPLY_BYTES, Reply};
use fangate_wire::link::{FromBackend, ToBackend};
use fangate_wire::record::{CipherState, Portable};
use fangate_wire::{Close, Inbound, InboundError, MAX_FRAME_BYTES, Terms};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::dial::Context;
use crate::limits::Limits;
use crate::outbox::LinkQueue;
use crate::socket::{Address, Socket};
use crate::{LinkId, LinkKey, Reason};

const READ_BYTES: usize = 64 << 10;
/// Buffers that a burst has grown beyond this are given back once the link is quiet.
const KEPT_BYTES: usize = 256 << 10;

/// Why a link ended, or never began.
#[derive(Debug)]
pub(crate) struct Ending {
    pub(crate) reason: Reason,
    pub(crate) detail: String,
    pub(crate) retry_after: Duration,
}

impl Ending {
    pub(crate) fn new(reason: Reason, detail: impl ToString) -> Self {
        Self { reason, detail: detail.to_string(), retry_after: Duration::ZERO }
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

/// A link that its gateway has welcomed.
pub(crate) struct Link {
    socket: Socket,
    reader: Reader,
    writer: Writer,
    terms: Terms,
    pub(crate) limits: Limits,
}

impl Link {
    pub(crate) async fn open(
        address: Address<'_>,
        key: Option<LinkKey>,
        context: &Context,
    ) -> Result<Self, Ending> {
        let socket = Socket::connect(address, context.uring).await?;
        let (mut reader, mut writer) = match key {
            Some(key) => shake_hands(&socket, &key).await?,
            None => {
                write_all(&socket, Preamble::CLEARTEXT_LINK.encode().into(), Duration::MAX).await?;
                (Reader::new(None), Writer::new(None))
            }
        };
        let (name, takeover) = (&context.settings.name, context.settings.takeover);
        FromBackend::Hello { capabilities: 0, takeover, name }.encode(&mut writer.frames);
        // A gateway that refuses may close before this is written, and its reason says more.
        let _ = writer.write(&socket, Duration::MAX).await;
        let (terms, limits) = reader.read_welcome(&socket).await?;
        Ok(Self { socket, reader, writer, terms, limits })
    }

    /// Serves the link until it ends. Once `stop` changes it sends what is queued and leaves.
    pub(crate) async fn serve(
        mut self,
        id: LinkId,
        queue: LinkQueue,
        context: &Context,
        stop: watch::Receiver<()>,
    ) -> Ending {
        let mut written = None;
        let writing = async {
            let result = self.writer.serve(&self.socket, queue, self.terms, context, stop).await;
            // The reader goes on to the end of what has arrived, which may hold the reason.
            self.socket.shutdown(if result.is_ok() { Shutdown::Write } else { Shutdown::Both });
            written = Some(result);
            pending().await
        };
        let ending = tokio::select! {
            Err(ending) = self.reader.serve(&self.socket, id, self.terms, context) => ending,
            () = writing => unreachable!("it never completes"),
        };
        match written {
            Some(Ok(())) if ending.reason != Reason::IDLE_TIMEOUT => Reason::NORMAL.into(),
            Some(Err(failure)) if ending.reason == Reason::CONNECTION_LOST => failure,
            _ => ending,
        }
    }
}

async fn shake_hands(socket: &Socket, key: &LinkKey) -> Result<(Reader, Writer), Ending> {
    let (initiator, opening) = Initiator::link(key)?;
    write_all(socket, opening, Duration::MAX).await?;
    let mut received = Vec::new();
    let message = loop {
        match Reply::decode(&received) {
            Some(Reply::Accepted(message)) => break message,
            Some(Reply::Refused(reason)) => return Err(reason.into()),
            None => received.extend(read_some(socket, Vec::with_capacity(REPLY_BYTES)).await?),
        }
    };
    let session = initiator.finish(&message)?;
    let mut reader = Reader::new(Some(session.receive));
    reader.inbound.push(&received[REPLY_BYTES..]);
    Ok((reader, Writer::new(Some(session.send))))
}

async fn read_some(socket: &Socket, buffer: Vec<u8>) -> Result<Vec<u8>, Ending> {
    let buffer = socket.read(buffer).await?;
    if buffer.is_empty() { Err(Reason::CONNECTION_LOST.into()) } else { Ok(buffer) }
}

async fn write_all(
    socket: &Socket,
    mut bytes: Vec<u8>,
    stall: Duration,
) -> Result<Vec<u8>, Ending> {
    let stalled = |_| Ending::new(Reason::TOO_SLOW, "the gateway has stopped reading");
    let mut start = 0;
    while start < bytes.len() {
        let written;
        (written, bytes) = timeout(stall, socket.write(bytes, start)).await.map_err(stalled)??;
        start += written;
    }
    bytes.clear();
    Ok(bytes)
}

fn millis(count: u32) -> Duration {
    Duration::from_millis(count.max(1).into())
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

    async fn read_welcome(&mut self, socket: &Socket) -> Result<(Terms, Limits), Ending> {
        loop {
            match self.next()? {
                None => self.read(socket).await?,
                Some(ToBackend::Heartbeat | ToBackend::Unknown(_)) => {}
                Some(ToBackend::Welcome { terms, max_name_bytes }) => {
                    let max_frame_bytes = terms.max_frame_bytes as usize;
                    return Ok((
                        terms,
                        Limits { max_frame_bytes, max_name_bytes: max_name_bytes as usize },
                    ));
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
        terms: Terms,
        context: &Context,
    ) -> Result<(), Ending> {
        loop {
            context.with_roster(|roster| {
                while let Some(frame) = self.next()? {
                    roster.handle_frame(id, frame);
                }
                Ok::<(), Ending>(())
            })?;
            // The deadline does not run while the caller is behind.
            context.inbox.wait_for_room().await;
            let read = timeout(millis(terms.idle_timeout_ms), self.read(socket)).await;
            read.map_err(|_| Reason::IDLE_TIMEOUT)??;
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

    async fn write(&mut self, socket: &Socket, stall: Duration) -> Result<(), Ending> {
        match &mut self.cipher {
            Some(cipher) => cipher.seal::<Portable>(&self.frames, &mut self.sealed),
            None => std::mem::swap(&mut self.frames, &mut self.sealed),
        }
        self.frames.clear();
        self.sealed = write_all(socket, std::mem::take(&mut self.sealed), stall).await?;
        Ok(())
    }

    async fn serve(
        &mut self,
        socket: &Socket,
        queue: LinkQueue,
        terms: Terms,
        context: &Context,
        mut stop: watch::Receiver<()>,
    ) -> Result<(), Ending> {
        loop {
            let is_last = tokio::select! {
                biased;
                _ = stop.changed() => true,
                _ = timeout(millis(terms.heartbeat_ms) * 3 / 4, queue.filled()) => false,
            };
            context.forget_offers(queue.take(&mut self.frames, is_last));
            if is_last {
                FromBackend::Close(Close::new(Reason::GOING_AWAY, "")).encode(&mut self.frames);
            } else if self.frames.is_empty() {
                self.frames.shrink_to(KEPT_BYTES);
                self.sealed.shrink_to(KEPT_BYTES);
                FromBackend::Heartbeat.encode(&mut self.frames);
            }
            self.write(socket, millis(terms.idle_timeout_ms)).await?;
            if is_last {
                return Ok(());
            }
        }
    }
}
