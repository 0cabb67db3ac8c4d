//! One socket's requests: at most one multishot receive and one send.

use std::os::fd::{AsRawFd, OwnedFd};

use io_uring::opcode;
use io_uring::types::Fd;

use super::buffer_ring::GROUP;
use super::ring::{Operation, Ring, Tag};
use crate::{Event, SocketId, shut_down_both};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    Receive,
    Pause,
    Close,
    Release,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Receiving {
    Idle,
    Armed,
    Cancelling,
    /// The pool had no free buffer, and the socket waits for its turn to be armed again.
    Starved,
    Ended,
}

pub(super) struct Socket {
    pub(super) fd: OwnedFd,
    pub(super) goal: Goal,
    pub(super) receiving: Receiving,
    /// A buffer and how much of it the kernel has taken. The kernel reads it while this is `Some`.
    pub(super) sending: Option<(Vec<u8>, usize)>,
    /// The driver's count of filled buffers when this socket last filled one.
    pub(super) last_receive: u64,
    id: SocketId,
    pub(super) generation: u16,
}

impl Socket {
    pub(super) fn new(fd: OwnedFd, id: SocketId, generation: u16) -> Self {
        Self {
            fd,
            goal: Goal::Receive,
            receiving: Receiving::Idle,
            sending: None,
            last_receive: 0,
            id,
            generation,
        }
    }

    /// Arms or cancels the receive, as the goal asks.
    pub(super) fn update_receive(&mut self, ring: &mut Ring) {
        match (if ring.suspended { Goal::Pause } else { self.goal }, self.receiving) {
            (Goal::Receive, Receiving::Idle) => {
                let request = opcode::RecvMulti::new(Fd(self.fd.as_raw_fd()), GROUP).build();
                // SAFETY: the receive writes only to the buffer ring, which the driver keeps until
                // no request is in flight.
                unsafe { ring.push(request, self.tag(Operation::Receive)) };
                self.receiving = Receiving::Armed;
            }
            (Goal::Pause | Goal::Close | Goal::Release, Receiving::Armed) => {
                ring.cancel(self.tag(Operation::Receive));
                self.receiving = Receiving::Cancelling;
            }
            _ => {}
        }
    }

    pub(super) fn send(&mut self, bytes: Vec<u8>, ring: &mut Ring) {
        assert!(self.sending.is_none(), "two sends at once on socket {}", self.id);
        self.sending = Some((bytes, 0));
        self.submit_rest(ring);
    }

    /// Takes a send's completion, and gives the buffer back unless the send was short.
    pub(super) fn sent(
        &mut self,
        result: std::io::Result<usize>,
        ring: &mut Ring,
    ) -> Option<Vec<u8>> {
        let (bytes, done) = self.sending.as_mut()?;
        match result {
            _ if self.goal == Goal::Close => {}
            Ok(count) if *done + count == bytes.len() => {}
            Ok(count @ 1..) => {
                *done += count;
                self.submit_rest(ring);
                return None;
            }
            // A suspension cancels a send that waits, and interrupts one on a kernel thread.
            Err(error) if matches!(error.raw_os_error(), Some(libc::ECANCELED | libc::EINTR)) => {
                self.submit_rest(ring);
                return None;
            }
            Ok(0) | Err(_) => shut_down_both(&self.fd),
        }
        self.sending.take().map(|(bytes, _)| bytes)
    }

    /// Closing a descriptor cancels nothing, so it stays open until every request has ended.
    pub(super) fn begin_close(&mut self, ring: &mut Ring) {
        self.goal = Goal::Close;
        shut_down_both(&self.fd);
        self.cancel_send(ring);
    }

    pub(super) fn cancel_send(&self, ring: &mut Ring) {
        if self.sending.is_some() {
            ring.cancel(self.tag(Operation::Send));
        }
    }

    pub(super) fn is_finished(&self) -> bool {
        matches!(self.goal, Goal::Close | Goal::Release)
            && !matches!(self.receiving, Receiving::Armed | Receiving::Cancelling)
            && self.sending.is_none()
    }

    pub(super) fn into_last_event(self) -> Event<'static> {
        match self.goal {
            Goal::Release => Event::Released(self.id, self.fd),
            _ => Event::Closed(self.id),
        }
    }

    pub(super) fn submit_rest(&mut self, ring: &mut Ring) {
        let Some((bytes, done)) = self.sending.as_ref().filter(|_| !ring.suspended) else { return };
        let rest = &bytes[*done..];
        let length = u32::try_from(rest.len()).unwrap_or(u32::MAX);
        let request = opcode::Send::new(Fd(self.fd.as_raw_fd()), rest.as_ptr(), length)
            .flags(libc::MSG_NOSIGNAL);
        // SAFETY: the heap buffer stays untouched in `self.sending` until `sent` takes this
        // request's completion, and the socket is not dropped before `is_finished`.
        unsafe { ring.push(request.build(), self.tag(Operation::Send)) };
    }

    fn tag(&self, operation: Operation) -> Tag {
        Tag { operation, generation: self.generation, index: self.id }
    }
}
