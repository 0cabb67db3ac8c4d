//! The driver for hosts that forbid io_uring.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};

use crate::listener::Listener;
use crate::{Driver, Event, SocketId, Waker, end_output, shut_down_both, slot, unsent};

const WAKER_TOKEN: u64 = u64::MAX;
const FIRST_LISTENER_TOKEN: u64 = 1 << 32;
const FIRST_WATCHED_TOKEN: u64 = 2 << 32;
const EVENTS_PER_WAIT: usize = 512;
const READ_BYTES: usize = 64 << 10;

struct Socket {
    fd: OwnedFd,
    /// A buffer and how much of it the kernel has taken.
    sending: Option<(Vec<u8>, usize)>,
    watched: EventFlags,
    paused: bool,
    ended: bool,
    releasing: bool,
}

impl Socket {
    /// Writes what it can, and gives the buffer back once it is finished with.
    fn write(&mut self) -> Option<Vec<u8>> {
        let (bytes, done) = self.sending.as_mut()?;
        match rustix::net::send(
            &self.fd,
            &bytes[*done..],
            SendFlags::DONTWAIT | SendFlags::NOSIGNAL,
        ) {
            Ok(count) => *done += count,
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(_) => {
                shut_down_both(&self.fd);
                *done = bytes.len();
            }
        }
        self.sending.take_if(|(bytes, done)| *done == bytes.len()).map(|(bytes, _)| bytes)
    }

    fn wanted(&self) -> EventFlags {
        let mut flags = EventFlags::empty();
        flags.set(EventFlags::IN, !(self.paused || self.ended || self.releasing));
        flags.set(EventFlags::OUT, self.sending.is_some());
        flags
    }
}

/// Level-triggered epoll, with sends tried at once.
pub struct Epoll {
    epoll: OwnedFd,
    sockets: Vec<Option<Socket>>,
    listeners: Vec<Listener>,
    watched: Vec<OwnedFd>,
    /// Outcomes of calls made since the last wait.
    finished: Vec<Event<'static>>,
    /// Sockets closed since the last wait, whose other outcomes are not reported.
    closed: BTreeSet<SocketId>,
    ready: Vec<epoll::Event>,
    read_buffer: Box<[u8]>,
    _waker: Waker,
}

impl Epoll {
    /// A driver that `waker` wakes.
    pub fn new(waker: Waker) -> io::Result<Self> {
        let epoll = epoll::create(CreateFlags::CLOEXEC)?;
        epoll::add(
            &epoll,
            waker.fd(),
            EventData::new_u64(WAKER_TOKEN),
            EventFlags::IN | EventFlags::ET,
        )?;
        Ok(Self {
            epoll,
            sockets: Vec::new(),
            listeners: Vec::new(),
            watched: Vec::new(),
            finished: Vec::new(),
            closed: BTreeSet::new(),
            ready: Vec::with_capacity(EVENTS_PER_WAIT),
            read_buffer: vec![0; READ_BYTES].into(),
            _waker: waker,
        })
    }

    /// Changes a socket, then updates its registration to match.
    fn update(&mut self, id: SocketId, change: impl FnOnce(&mut Socket, &mut Vec<Event<'static>>)) {
        let entry = slot(&mut self.sockets, id);
        let Some(socket) = entry else { return };
        change(socket, &mut self.finished);
        let (wanted, token) = (socket.wanted(), EventData::new_u64(id.into()));
        // A socket with no interest is taken out, or a hang-up on it would end every wait.
        let outcome = match (socket.watched.is_empty(), wanted.is_empty()) {
            _ if socket.watched == wanted => Ok(()),
            (true, _) => epoll::add(&self.epoll, &socket.fd, token, wanted),
            (_, true) => epoll::delete(&self.epoll, &socket.fd),
            _ => epoll::modify(&self.epoll, &socket.fd, token, wanted),
        };
        match outcome {
            Ok(()) => socket.watched = wanted,
            Err(_) => {
                socket.ended = true;
                self.finished.push(Event::Ended(id));
            }
        }
        if let Some(socket) = entry.take_if(|socket| socket.releasing && socket.sending.is_none()) {
            self.finished.push(Event::Released(id, socket.fd));
        }
    }

    fn watch_listener(&self, index: usize) -> io::Result<()> {
        let token = EventData::new_u64(FIRST_LISTENER_TOKEN + index as u64);
        Ok(epoll::add(&self.epoll, &self.listeners[index].socket, token, EventFlags::IN)?)
    }

    fn accept(&mut self, index: usize, report: &mut dyn FnMut(Event<'_>)) -> io::Result<()> {
        let listener = &mut self.listeners[index];
        listener.accept(index, report);
        if listener.is_backing_off() {
            epoll::delete(&self.epoll, &listener.socket)?;
        }
        Ok(())
    }

    fn report_finished(&mut self, report: &mut dyn FnMut(Event<'_>)) {
        for event in self.finished.drain(..) {
            match event {
                Event::Sent(id, _) | Event::Ended(id) if self.closed.contains(&id) => {}
                event => report(event),
            }
        }
        while let Some(id) = self.closed.pop_first() {
            report(Event::Closed(id));
        }
    }

    fn serve(&mut self, id: SocketId, flags: EventFlags, report: &mut dyn FnMut(Event<'_>)) {
        let Some(socket) = slot(&mut self.sockets, id) else { return };
        if socket.watched.contains(EventFlags::IN) && flags != EventFlags::OUT {
            match rustix::net::recv(&socket.fd, &mut self.read_buffer[..], RecvFlags::DONTWAIT) {
                Ok((count @ 1.., _)) => report(Event::Received(id, &self.read_buffer[..count])),
                Err(Errno::AGAIN | Errno::INTR) => {}
                Ok(_) | Err(_) => {
                    socket.ended = true;
                    report(Event::Ended(id));
                }
            }
        }
        self.update(id, |socket, finished| {
            if flags != EventFlags::IN {
                finished.extend(socket.write().map(|bytes| Event::Sent(id, bytes)));
            }
        });
    }
}

impl Driver for Epoll {
    fn listen(&mut self, listener: OwnedFd) -> io::Result<()> {
        self.listeners.push(Listener::new(listener)?);
        self.watch_listener(self.listeners.len() - 1)
    }

    fn stop_listening(&mut self) {
        for listener in self.listeners.drain(..) {
            // A listener is not registered during a backoff, so this may fail.
            let _ = epoll::delete(&self.epoll, &listener.socket);
        }
    }

    fn watch(&mut self, socket: OwnedFd) -> io::Result<()> {
        let token = EventData::new_u64(FIRST_WATCHED_TOKEN + self.watched.len() as u64);
        epoll::add(&self.epoll, &socket, token, EventFlags::IN)?;
        self.watched.push(socket);
        Ok(())
    }

    fn stop_watching(&mut self) {
        for socket in self.watched.drain(..) {
            // Another process with the same socket would keep the registration alive.
            let _ = epoll::delete(&self.epoll, &socket);
        }
    }

    fn open(&mut self, id: SocketId, fd: OwnedFd) {
        let entry = slot(&mut self.sockets, id);
        assert!(entry.is_none(), "socket {id} is still in use");
        *entry = Some(Socket {
            fd,
            sending: None,
            watched: EventFlags::empty(),
            paused: false,
            ended: false,
            releasing: false,
        });
        self.update(id, |_, _| {});
    }

    fn send(&mut self, id: SocketId, bytes: Vec<u8>) {
        self.update(id, |socket, finished| {
            assert!(socket.sending.is_none(), "two sends at once on socket {id}");
            socket.sending = Some((bytes, 0));
            finished.extend(socket.write().map(|bytes| Event::Sent(id, bytes)));
        });
    }

    fn pause(&mut self, id: SocketId) {
        self.update(id, |socket, _| socket.paused = true);
    }

    fn resume(&mut self, id: SocketId) {
        self.update(id, |socket, _| socket.paused = false);
    }

    fn shut_down(&mut self, id: SocketId) {
        self.update(id, |socket, _| end_output(&socket.fd));
    }

    fn close(&mut self, id: SocketId) {
        if self.inspect(id).is_some() {
            self.forget(id);
            self.closed.insert(id);
        }
    }

    /// Epoll has no requests in flight between waits, so there is nothing to cancel.
    fn suspend(&mut self, report: &mut dyn FnMut(Event<'_>)) -> io::Result<()> {
        self.report_finished(report);
        Ok(())
    }

    fn inspect(&self, id: SocketId) -> Option<(BorrowedFd<'_>, &[u8])> {
        let socket = self.sockets.get(id as usize)?.as_ref()?;
        Some((socket.fd.as_fd(), unsent(socket.sending.as_ref())))
    }

    fn forget(&mut self, id: SocketId) {
        let Some(socket) = slot(&mut self.sockets, id).take() else { return };
        if !socket.watched.is_empty() {
            // Another process with the same socket would keep the registration alive.
            let _ = epoll::delete(&self.epoll, &socket.fd);
        }
    }

    fn proceed(&mut self) {}

    fn release(&mut self, id: SocketId) {
        self.update(id, |socket, _| socket.releasing = true);
    }

    fn wait(&mut self, mut timeout: Duration, report: &mut dyn FnMut(Event<'_>)) -> io::Result<()> {
        for index in 0..self.listeners.len() {
            if self.listeners[index].backoff_is_over(&mut timeout) {
                self.watch_listener(index)?;
            }
        }
        if !self.finished.is_empty() || !self.closed.is_empty() {
            timeout = Duration::ZERO;
        }
        self.report_finished(report);
        let timeout = Timespec::try_from(timeout).map_err(io::Error::other)?;
        self.ready.clear();
        match epoll::wait(&self.epoll, spare_capacity(&mut self.ready), Some(&timeout)) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        for index in 0..self.ready.len() {
            let epoll::Event { flags, data, .. } = self.ready[index];
            match data.u64() {
                WAKER_TOKEN => {}
                token @ FIRST_WATCHED_TOKEN.. => {
                    report(Event::Readable((token - FIRST_WATCHED_TOKEN) as usize));
                }
                token @ FIRST_LISTENER_TOKEN.. => {
                    self.accept((token - FIRST_LISTENER_TOKEN) as usize, report)?
                }
                token => self.serve(token as SocketId, flags, report),
            }
        }
        self.report_finished(report);
        Ok(())
    }
}
