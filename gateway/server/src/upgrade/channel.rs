//! The socket between the two processes. Each message is a line of JSON, then as many bytes as that
//! line says, then one byte for each batch of descriptors.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::{Deserialize, Serialize};

use super::Message;

/// The kernel's `SCM_MAX_FD`.
const BATCH: usize = 253;
const BATCH_SPACE: usize = rustix::cmsg_space!(ScmRights(BATCH));
const MAX_LINE_BYTES: usize = 8 << 20;

#[derive(Serialize, Deserialize)]
struct Head {
    #[serde(flatten)]
    message: Message,
    #[serde(default)]
    bytes: u64,
    #[serde(default)]
    descriptors: usize,
}

pub(super) struct Received {
    pub(super) message: Message,
    pub(super) bytes: Vec<u8>,
    pub(super) descriptors: Vec<OwnedFd>,
}

pub(super) struct Channel {
    pub(super) stream: UnixStream,
    /// Every call fails once this has passed. The new process sets no deadline, because the old one
    /// kills it if it takes too long.
    pub(super) deadline: Option<Instant>,
}

impl Channel {
    pub(super) fn send_message(&mut self, message: Message) -> io::Result<()> {
        self.send(message, &[], &[])
    }

    pub(super) fn send(
        &mut self,
        message: Message,
        bytes: &[u8],
        descriptors: &[BorrowedFd<'_>],
    ) -> io::Result<()> {
        let head = Head { message, bytes: bytes.len() as u64, descriptors: descriptors.len() };
        self.write_all((serde_json::to_string(&head)? + "\n").as_bytes())?;
        self.write_all(bytes)?;
        for batch in descriptors.chunks(BATCH) {
            let mut space = [MaybeUninit::uninit(); BATCH_SPACE];
            let mut rights = SendAncillaryBuffer::new(&mut space);
            rights.push(SendAncillaryMessage::ScmRights(batch));
            self.stream.set_write_timeout(self.time_left()?)?;
            rustix::io::retry_on_intr(|| {
                sendmsg(&self.stream, &[IoSlice::new(&[0])], &mut rights, SendFlags::NOSIGNAL)
            })?;
        }
        Ok(())
    }

    pub(super) fn receive(&mut self) -> io::Result<Received> {
        // Reading ahead would discard descriptors.
        let mut line = Vec::new();
        let mut byte = [0];
        while byte != *b"\n" && line.len() < MAX_LINE_BYTES {
            self.read_exact(&mut byte)?;
            line.push(byte[0]);
        }
        // The parser's error could quote a key.
        let head: Head = serde_json::from_slice(&line)
            .map_err(|_| io::Error::other("it does not speak this version's upgrade protocol"))?;
        let mut bytes = Vec::new();
        let mut descriptors = Vec::new();
        Read::take(&mut *self, head.bytes).read_to_end(&mut bytes)?;
        while descriptors.len() < head.descriptors {
            self.receive_batch(&mut descriptors)?;
        }
        Ok(Received { message: head.message, bytes, descriptors })
    }

    fn receive_batch(&mut self, descriptors: &mut Vec<OwnedFd>) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); BATCH_SPACE];
        let mut byte = [0];
        let mut rights = RecvAncillaryBuffer::new(&mut space);
        self.stream.set_read_timeout(self.time_left()?)?;
        let received = rustix::io::retry_on_intr(|| {
            let data = &mut [IoSliceMut::new(&mut byte)];
            recvmsg(&self.stream, data, &mut rights, RecvFlags::CMSG_CLOEXEC)
        })?;
        if received.flags.contains(ReturnFlags::CTRUNC) {
            return Err(io::Error::other("its descriptor limit is too low for the sockets"));
        }
        for message in rights.drain() {
            if let RecvAncillaryMessage::ScmRights(batch) = message {
                descriptors.extend(batch);
            }
        }
        if received.bytes == 0 { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }

    fn time_left(&self) -> io::Result<Option<Duration>> {
        match self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
            Some(Duration::ZERO) => Err(ErrorKind::WouldBlock.into()),
            left => Ok(left),
        }
    }
}

impl Read for Channel {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.deadline.is_some() {
            self.stream.set_read_timeout(self.time_left()?)?;
        }
        self.stream.read(buffer)
    }
}

impl Write for Channel {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.set_write_timeout(self.time_left()?)?;
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
