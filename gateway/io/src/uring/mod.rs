//! The io_uring driver: multishot receives into a buffer ring, and sends batched into one system
//! call per turn.

mod buffer_ring;
mod ring;
mod socket;
mod suspend;
mod unavailable;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use io_uring::opcode;
use io_uring::types::Fd;

use self::buffer_ring::BufferRing;
use self::ring::{Completion, Operation, Ring, Tag};
use self::socket::{Goal, Receiving, Socket};
pub use self::unavailable::UringUnavailable;
use crate::listener::Listener;
use crate::{Driver, Event, ReceiveBuffers, SocketId, Waker, end_output, slot, unsent};

const TEARDOWN_LIMIT: Duration = Duration::from_secs(2);

struct Watched {
    socket: OwnedFd,
    /// Whether a poll for this socket is in flight.
    is_armed: bool,
}

/// One ring, to be made and used on one thread.
pub struct Uring {
    ring: Ring,
    // The kernel uses these two while requests are in flight, so `drop` decides when they go.
    buffers: ManuallyDrop<BufferRing>,
    sockets: ManuallyDrop<Vec<Option<Socket>>>,
    listeners: Vec<Listener>,
    /// The datagram sockets that the caller has asked to watch.
    watched: Vec<Watched>,
    /// Sockets that found no buffer, by their `last_receive`. Whoever has gone longest without
    /// input is armed first, or one flood could take every buffer in every turn.
    starved: BinaryHeap<Reverse<(u64, SocketId)>>,
    /// How many buffers have been filled, and sockets found with datagrams.
    receives: u64,
    /// What `receives` was when the last wait began.
    receives_before_wait: u64,
    gathers_input: bool,
    finished: Vec<Event<'static>>,
    next_generation: u16,
    waker: Waker,
}

impl Uring {
    /// A driver that `waker` wakes.
    pub fn new(waker: Waker, buffers: ReceiveBuffers) -> Result<Self, UringUnavailable> {
        let ring = Ring::new()?;
        // SAFETY: the buffers must outlive every receive, and this driver's `drop` frees them only
        // once no request is in flight.
        let buffers = unsafe { BufferRing::register(&ring.inner.submitter(), buffers)? };
        let mut driver = Self {
            ring,
            buffers: ManuallyDrop::new(buffers),
            sockets: ManuallyDrop::default(),
            listeners: Vec::new(),
            watched: Vec::new(),
            starved: BinaryHeap::new(),
            receives: 0,
            receives_before_wait: 0,
            gathers_input: false,
            finished: Vec::new(),
            next_generation: 0,
            waker,
        };
        driver.arm_waker();
        // A filter may allow setting a ring up and still forbid entering it.
        driver.ring.turn(Duration::ZERO)?;
        Ok(driver)
    }

    fn arm_waker(&mut self) {
        let request =
            opcode::PollAdd::new(Fd(self.waker.fd().as_raw_fd()), libc::POLLIN as u32).multi(true);
        // SAFETY: a poll request points at no memory, so nothing has to outlive it.
        unsafe { self.ring.push(request.build(), Tag::new(Operation::Wake, 0)) };
    }

    /// The ring only says that connections wait, so no completion carries a descriptor. A multishot
    /// accept takes connections without limit, and on Linux 6.6.9 and 6.7.4 reports a false
    /// descriptor when the completion queue is full.
    fn arm_listener(&mut self, index: usize) {
        let Some(listener) = self.listeners.get(index).filter(|_| !self.ring.suspended) else {
            return;
        };
        let request = opcode::PollAdd::new(Fd(listener.socket.as_raw_fd()), libc::POLLIN as u32);
        // SAFETY: a poll request points at no memory, so nothing has to outlive it.
        unsafe { self.ring.push(request.build(), Tag::new(Operation::Listen, index as u32)) };
    }

    /// A poll is armed only once the caller has read, or it would end at once.
    fn arm_watched(&mut self) {
        for (index, Watched { socket, is_armed }) in self.watched.iter_mut().enumerate() {
            if !std::mem::replace(is_armed, true) {
                let request = opcode::PollAdd::new(Fd(socket.as_raw_fd()), libc::POLLIN as u32);
                // SAFETY: a poll request points at no memory, so nothing has to outlive it.
                unsafe {
                    self.ring.push(request.build(), Tag::new(Operation::Watch, index as u32))
                };
            }
        }
    }

    /// Changes a socket, then arms or cancels its receive to match.
    fn update(&mut self, id: SocketId, change: impl FnOnce(&mut Socket, &mut Ring)) {
        let entry = slot(&mut self.sockets, id);
        let Some(socket) = entry else { return };
        change(socket, &mut self.ring);
        socket.update_receive(&mut self.ring);
        self.finished
            .extend(entry.take_if(|socket| socket.is_finished()).map(Socket::into_last_event));
    }

    fn set_goal(&mut self, id: SocketId, goal: Goal) {
        self.update(id, |socket, _| {
            if matches!(socket.goal, Goal::Receive | Goal::Pause) {
                socket.goal = goal;
            }
        });
    }

    /// Arms the sockets that found no buffer. Every buffer is back in the pool by now, and arming
    /// more sockets than there are buffers would only starve them again.
    fn rearm_starved(&mut self) {
        for _ in 0..self.buffers.count() {
            let Some(Reverse((_, id))) = self.starved.pop() else { return };
            self.update(id, |socket, _| {
                if socket.receiving == Receiving::Starved {
                    socket.receiving = Receiving::Idle;
                }
            });
        }
    }

    fn complete(&mut self, completion: Completion, report: &mut dyn FnMut(Event<'_>)) {
        match completion.tag.operation {
            Operation::Send => self.complete_send(completion, report),
            Operation::Receive => self.complete_receive(completion, report),
            Operation::Listen => self.complete_listen(completion, report),
            Operation::Watch => {
                let index = completion.tag.index as usize;
                self.watched[index].is_armed = false;
                self.receives += 1;
                report(Event::Readable(index));
            }
            Operation::Wake if completion.is_final => self.arm_waker(),
            Operation::Wake | Operation::Cancel => {}
        }
    }

    fn complete_send(&mut self, completion: Completion, report: &mut dyn FnMut(Event<'_>)) {
        let Tag { index: id, generation, .. } = completion.tag;
        self.update(id, |socket, ring| {
            assert_eq!(
                socket.generation, generation,
                "socket {id} was reused with a send in flight"
            );
            if let Some(bytes) =
                socket.sent(completion.result, ring).filter(|_| socket.goal != Goal::Close)
            {
                report(Event::Sent(id, bytes));
            }
        });
    }

    fn complete_receive(&mut self, completion: Completion, report: &mut dyn FnMut(Event<'_>)) {
        let id = completion.tag.index;
        let socket = slot(&mut self.sockets, id).as_mut().expect("a socket outlives its receive");
        let wanted = socket.goal != Goal::Close;
        if let Some(buffer) = completion.buffer {
            self.receives += 1;
            socket.last_receive = self.receives;
            if let (true, Ok(length @ 1..)) = (wanted, &completion.result) {
                // SAFETY: this completion handed the buffer out, and it is given back only after
                // `report` has returned.
                report(Event::Received(id, unsafe { self.buffers.filled(buffer, *length) }));
            }
            self.buffers.give_back(buffer);
        }
        if !completion.is_final {
            return;
        }
        let next = match completion.result.map_err(|error| error.raw_os_error()) {
            Ok(1..) | Err(Some(libc::ECANCELED | libc::EINTR | libc::EAGAIN)) => Receiving::Idle,
            Err(Some(libc::ENOBUFS)) => Receiving::Starved,
            Ok(0) | Err(_) => Receiving::Ended,
        };
        match next {
            Receiving::Starved => self.starved.push(Reverse((socket.last_receive, id))),
            Receiving::Ended if wanted => report(Event::Ended(id)),
            _ => {}
        }
        self.update(id, |socket, _| socket.receiving = next);
    }

    fn complete_listen(&mut self, completion: Completion, report: &mut dyn FnMut(Event<'_>)) {
        let index = completion.tag.index as usize;
        let Some(listener) = self.listeners.get_mut(index).filter(|_| !self.ring.suspended) else {
            return;
        };
        match completion.result {
            Ok(_) => listener.accept(index, report),
            Err(error) => listener.fail(error, report),
        }
        if !listener.is_backing_off() {
            self.arm_listener(index);
        }
    }
}

impl Driver for Uring {
    fn listen(&mut self, listener: OwnedFd) -> io::Result<()> {
        self.listeners.push(Listener::new(listener)?);
        self.arm_listener(self.listeners.len() - 1);
        Ok(())
    }

    fn stop_listening(&mut self) {
        for index in 0..self.listeners.len() {
            self.ring.cancel(Tag::new(Operation::Listen, index as u32));
        }
        // A poll that is still queued names its listener by number, so submit it before closing.
        // A broken ring shows in the next wait.
        let _ = self.ring.turn(Duration::ZERO);
        self.listeners.clear();
    }

    fn watch(&mut self, socket: OwnedFd) -> io::Result<()> {
        self.watched.push(Watched { socket, is_armed: false });
        Ok(())
    }

    fn stop_watching(&mut self) {
        assert!(self.watched.iter().all(|watched| !watched.is_armed), "a poll is in flight");
        self.watched.clear();
    }

    fn open(&mut self, id: SocketId, fd: OwnedFd) {
        self.next_generation = self.next_generation.wrapping_add(1);
        let entry = slot(&mut self.sockets, id);
        assert!(entry.is_none(), "socket {id} is still in use");
        entry.insert(Socket::new(fd, id, self.next_generation)).update_receive(&mut self.ring);
    }

    fn send(&mut self, id: SocketId, bytes: Vec<u8>) {
        self.update(id, |socket, ring| socket.send(bytes, ring));
    }

    fn pause(&mut self, id: SocketId) {
        self.set_goal(id, Goal::Pause);
    }

    fn resume(&mut self, id: SocketId) {
        self.set_goal(id, Goal::Receive);
    }

    fn shut_down(&mut self, id: SocketId) {
        self.update(id, |socket, _| end_output(&socket.fd));
    }

    fn close(&mut self, id: SocketId) {
        self.update(id, Socket::begin_close);
    }

    fn release(&mut self, id: SocketId) {
        self.set_goal(id, Goal::Release);
    }

    fn suspend(&mut self, report: &mut dyn FnMut(Event<'_>)) -> io::Result<()> {
        self.cancel_and_reap(report)
    }

    fn inspect(&self, id: SocketId) -> Option<(BorrowedFd<'_>, &[u8])> {
        let socket = self.sockets.get(id as usize)?.as_ref()?;
        Some((socket.fd.as_fd(), unsent(socket.sending.as_ref())))
    }

    fn forget(&mut self, id: SocketId) {
        assert!(self.ring.suspended && self.ring.has_only_waker(), "a request may be in flight");
        *slot(&mut self.sockets, id) = None;
    }

    fn proceed(&mut self) {
        self.arm_again();
    }

    fn gather_input(&mut self) {
        self.gathers_input = true;
    }

    fn wait(&mut self, mut timeout: Duration, report: &mut dyn FnMut(Event<'_>)) -> io::Result<()> {
        for index in 0..self.listeners.len() {
            if self.listeners[index].backoff_is_over(&mut timeout) {
                self.arm_listener(index);
            }
        }
        self.rearm_starved();
        self.arm_watched();
        let has_work = !self.finished.is_empty() || !self.starved.is_empty();
        let is_input_coming = self.receives > self.receives_before_wait;
        self.receives_before_wait = self.receives;
        if has_work {
            self.ring.turn(Duration::ZERO)?;
        } else if self.gathers_input && is_input_coming {
            self.ring.gathering_turn(timeout)?;
        } else {
            self.ring.turn(timeout)?;
        }
        while let Some(completion) = self.ring.next_completion() {
            self.complete(completion, report);
        }
        self.finished.drain(..).for_each(report);
        Ok(())
    }
}

impl Drop for Uring {
    /// The kernel tears a ring down in its own time, which would keep ports bound and buffers in
    /// use. So cancel and reap everything first.
    fn drop(&mut self) {
        self.ring.cancel_all();
        let deadline = Instant::now() + TEARDOWN_LIMIT;
        while !self.ring.is_idle()
            && Instant::now() < deadline
            && self.ring.turn(TEARDOWN_LIMIT / 20).is_ok()
        {
            while self.ring.next_completion().is_some() {}
        }
        if self.ring.is_idle() {
            // SAFETY: no request is in flight, so the kernel no longer uses either field, and
            // neither is used again here. If a request is still in flight, both are leaked instead.
            unsafe {
                ManuallyDrop::drop(&mut self.sockets);
                ManuallyDrop::drop(&mut self.buffers);
            }
        }
    }
}
