//! A driver with a record of what it has reported, and the far ends of its sockets.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use fangate_gateway_io::{Driver, Epoll, Event, ReceiveBuffers, SocketId, Uring, Waker};
use rustix::net::sockopt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Only a broken test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// More than the kernel holds for a connection from `connection` whose peer does not read.
pub const TOO_MUCH: usize = 2 << 20;

/// Makes a test for each driver out of each `fn case(kind: Kind)`.
macro_rules! on_both_drivers {
    ($($case:ident),* $(,)?) => {
        mod uring {
            $(#[test] fn $case() { super::$case(crate::support::Kind::Uring) })*
        }
        mod epoll {
            $(#[test] fn $case() { super::$case(crate::support::Kind::Epoll) })*
        }
    };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Uring,
    Epoll,
}

/// An event on a socket other than `Received`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Sent,
    Ended,
    Closed,
    Released,
}

/// What has been reported of one socket since it was opened.
#[derive(Default)]
pub struct History {
    pub received: Vec<u8>,
    pub steps: Vec<Step>,
    /// The buffer of the last `Sent`.
    pub buffer: Vec<u8>,
    pub released: Option<OwnedFd>,
}

#[derive(Default)]
pub struct Record {
    pub sockets: BTreeMap<SocketId, History>,
    pub accepted: Vec<(usize, OwnedFd)>,
    pub accept_errors: Vec<io::Error>,
    pub events: usize,
}

impl Record {
    fn add(&mut self, event: Event<'_>) {
        self.events += 1;
        match event {
            Event::Accepted(listener, socket) => self.accepted.push((listener, socket)),
            Event::Readable(_) => panic!("nothing is watched"),
            Event::AcceptFailed(error) => self.accept_errors.push(error),
            Event::Received(id, bytes) => {
                let history = self.live(id);
                assert!(!bytes.is_empty() && !history.steps.contains(&Step::Ended));
                history.received.extend(bytes);
            }
            Event::Sent(id, buffer) => {
                self.live(id).buffer = buffer;
                self.live(id).steps.push(Step::Sent);
            }
            Event::Ended(id) => self.live(id).steps.push(Step::Ended),
            Event::Closed(id) => self.live(id).steps.push(Step::Closed),
            Event::Released(id, socket) => {
                self.live(id).released = Some(socket);
                self.live(id).steps.push(Step::Released);
            }
        }
    }

    fn live(&mut self, id: SocketId) -> &mut History {
        let history = self.sockets.get_mut(&id).expect("an event for a socket that is not open");
        let is_over = matches!(history.steps.last(), Some(Step::Closed | Step::Released));
        assert!(!is_over, "an event for socket {id} after {:?}", history.steps);
        history
    }
}

pub struct Rig {
    pub driver: Box<dyn Driver>,
    pub waker: Waker,
    pub record: Record,
}

impl Rig {
    pub fn new(kind: Kind) -> Self {
        Self::with_buffers(kind, ReceiveBuffers { count: 64, bytes_each: 4096 })
    }

    pub fn with_buffers(kind: Kind, buffers: ReceiveBuffers) -> Self {
        let limit = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
        let waker = Waker::new().unwrap();
        let driver: Box<dyn Driver> = match kind {
            Kind::Uring => Box::new(Uring::new(waker.clone(), buffers).unwrap()),
            Kind::Epoll => Box::new(Epoll::new(waker.clone()).unwrap()),
        };
        Self { driver, waker, record: Record::default() }
    }

    pub fn open(&mut self, id: SocketId, socket: impl Into<OwnedFd>) {
        self.record.sockets.insert(id, History::default());
        self.driver.open(id, socket.into());
    }

    /// Opens a TCP connection as `id`, and gives its far end.
    pub fn connect(&mut self, id: SocketId) -> TcpStream {
        let (near, far) = connection();
        self.open(id, near);
        far
    }

    /// Returns the address, and a second descriptor for the listener.
    pub fn listen(&mut self) -> (SocketAddr, TcpListener) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        rustix::net::listen(&listener, 1024).unwrap();
        self.driver.listen(listener.try_clone().unwrap().into()).unwrap();
        (listener.local_addr().unwrap(), listener)
    }

    pub fn of(&self, id: SocketId) -> &History {
        &self.record.sockets[&id]
    }

    /// Waits once, and gives the number of events.
    pub fn wait(&mut self, timeout: Duration) -> usize {
        let before = self.record.events;
        self.driver.wait(timeout, &mut |event| self.record.add(event)).unwrap();
        self.record.events - before
    }

    pub fn suspend(&mut self) {
        self.driver.suspend(&mut |event| self.record.add(event)).unwrap();
    }

    /// Waits until a few turns in a row have nothing to report.
    pub fn settle(&mut self) {
        while (0..3).any(|_| self.wait(Duration::from_millis(1)) > 0) {}
    }

    /// Each wait is as long as our patience, so a driver that sleeps on work fails.
    #[track_caller]
    pub fn until(&mut self, what: &str, mut condition: impl FnMut(&Self) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !condition(self) {
            self.wait(deadline.saturating_duration_since(Instant::now()));
            assert!(Instant::now() < deadline, "never happened: {what}");
        }
    }

    #[track_caller]
    pub fn await_step(&mut self, id: SocketId, step: Step) {
        self.until(&format!("{step:?} on {id}"), |rig| rig.of(id).steps.contains(&step));
    }

    #[track_caller]
    pub fn await_received(&mut self, id: SocketId, bytes: &[u8]) {
        self.until("all bytes arrive", |rig| rig.of(id).received.len() >= bytes.len());
        assert!(self.of(id).received == bytes, "socket {id} received other bytes");
    }

    /// Reads exactly `count` bytes at a far end, while the driver runs.
    #[track_caller]
    pub fn read(&mut self, far: &mut TcpStream, count: usize) -> Vec<u8> {
        let deadline = Instant::now() + PATIENCE;
        let mut bytes = vec![0; count];
        let mut filled = 0;
        far.set_nonblocking(true).unwrap();
        while filled < count {
            assert!(Instant::now() < deadline, "only {filled} of {count} bytes came");
            match far.read(&mut bytes[filled..]) {
                Ok(0) => panic!("the stream ended after {filled} of {count} bytes"),
                Ok(more) => filled += more,
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::WouldBlock);
                    self.wait(Duration::from_millis(1));
                }
            }
        }
        far.set_nonblocking(false).unwrap();
        bytes
    }
}

/// The near and the far end of a loopback connection, with small buffers from near to far.
pub fn connection() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    sockopt::set_socket_recv_buffer_size(&listener, 128 << 10).unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    sockopt::set_socket_send_buffer_size(&near, 64 << 10).unwrap();
    let far = listener.accept().unwrap().0;
    for end in [&near, &far] {
        end.set_nodelay(true).unwrap();
        end.set_read_timeout(Some(PATIENCE)).unwrap();
    }
    (near, far)
}

/// Bytes in which a gap, a repeat or another socket's share would show.
pub fn pattern(seed: u32, length: usize) -> Vec<u8> {
    let mut state = seed;
    let next = |_| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 24) as u8
    };
    (0..length).map(next).collect()
}

/// Closes with a reset.
pub fn reset(far: TcpStream) {
    sockopt::set_socket_linger(&far, Some(Duration::ZERO)).unwrap();
}

pub fn read_to_end(far: &mut impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    far.read_to_end(&mut bytes).unwrap();
    bytes
}
