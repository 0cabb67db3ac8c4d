//! Thousands of clients on one thread.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fangate_client::{Connection, Event};
use fangate_gateway_core::AwsLc;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::Errno;
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use socket2::{Domain, Socket, Type};

/// A turn is kept short, so that the caller's own timers stay on time.
const SOCKETS_PER_TURN: usize = 16;
const READ_BYTES: usize = 256 << 10;
/// Every client has its heartbeats and deadlines checked this often.
const SWEEP_PERIOD: Duration = Duration::from_millis(200);
const TIMER: u64 = u64::MAX;

/// A Fangate client on the fast cipher.
pub type Bot = Connection<AwsLc>;

/// What a client of any system can hear.
#[derive(Debug)]
pub enum Heard<'a> {
    /// It is logged in and has its subscriptions.
    Ready,
    /// A message.
    Message {
        /// Fangate's kind, and 0 elsewhere.
        kind: u32,
        /// What was published.
        payload: &'a [u8],
    },
    /// Any other event of a Fangate client.
    Other(Event<&'a [u8]>),
    /// The connection has ended, and why. Nothing follows.
    Closed(String),
}

/// A client of some system, without its socket.
pub trait Protocol {
    /// Takes bytes from the socket.
    fn handle_input(&mut self, bytes: &mut [u8], now: Instant, sink: impl FnMut(Heard<'_>));
    /// Sends heartbeats, and checks deadlines.
    fn handle_time(&mut self, _now: Instant, _sink: impl FnMut(Heard<'_>)) {}
    /// The next bytes to write.
    fn output(&mut self) -> &[u8];
    /// Notes that `count` of them were written.
    fn advance_output(&mut self, count: usize);
}

impl Protocol for Bot {
    #[inline]
    fn handle_input(&mut self, bytes: &mut [u8], now: Instant, mut sink: impl FnMut(Heard<'_>)) {
        Connection::handle_input(
            self,
            bytes,
            now,
            #[inline(always)]
            |event| sink(heard(event)),
        );
    }

    fn handle_time(&mut self, now: Instant, mut sink: impl FnMut(Heard<'_>)) {
        Connection::handle_time(self, now, |event| sink(heard(event)));
    }

    fn output(&mut self) -> &[u8] {
        Connection::output(self)
    }

    fn advance_output(&mut self, count: usize) {
        Connection::advance_output(self, count);
    }
}

/// This and the closures on a message's way are inlined, so that neither enum is ever built for one.
#[inline(always)]
fn heard(event: Event<&[u8]>) -> Heard<'_> {
    match event {
        Event::Message { kind, payload } => {
            // It owns nothing, and the call to its destructor would take a tenth of the pool's time.
            std::mem::forget(event);
            Heard::Message { kind, payload }
        }
        Event::Connected(_) => Heard::Ready,
        Event::Closed(closed) => Heard::Closed(closed.to_string()),
        event => Heard::Other(event),
    }
}

/// Where what the clients hear goes. A closure that takes the index, the time and the
/// [`Heard`] is one.
pub trait Audience {
    /// Takes all that the client numbered `index` hears from one read, which was at `now`.
    fn listen(&mut self, index: usize, now: Instant) -> impl FnMut(Heard<'_>);
}

impl<F: FnMut(usize, Instant, Heard<'_>)> Audience for F {
    fn listen(&mut self, index: usize, now: Instant) -> impl FnMut(Heard<'_>) {
        move |heard| self(index, now, heard)
    }
}

struct Member<P> {
    /// `None` once closed.
    socket: Option<Socket>,
    protocol: P,
    awaits_room: bool,
}

/// Clients and their sockets, numbered in the order of their [`connect`](Self::connect) calls.
pub struct Pool<P = Bot> {
    members: Vec<Member<P>>,
    sources: Vec<IpAddr>,
    epoll: OwnedFd,
    buffer: Vec<u8>,
    timer: OwnedFd,
    timer_due: Option<Instant>,
    lag: Duration,
    sweep_started: Instant,
    swept: usize,
}

impl<P: Protocol> Pool<P> {
    /// An empty pool whose clients take turns among `sources`, if there are any.
    pub fn new(sources: &[IpAddr]) -> Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let timer = rustix::time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        epoll::add(&epoll, &timer, EventData::new_u64(TIMER), EventFlags::IN | EventFlags::ET)?;
        Ok(Self {
            members: Vec::new(),
            sources: sources.into(),
            epoll,
            buffer: vec![0; READ_BYTES],
            timer,
            timer_due: None,
            lag: Duration::ZERO,
            sweep_started: Instant::now(),
            swept: 0,
        })
    }

    /// Starts to connect a client, and gives its index. A refusal is heard later.
    pub fn connect(&mut self, address: SocketAddr, protocol: P) -> Result<usize> {
        let index = self.members.len();
        let socket = Some(self.dial(index, address)?);
        self.members.push(Member { socket, protocol, awaits_room: true });
        Ok(index)
    }

    /// Puts a new client in the place of an earlier one.
    pub fn reconnect(&mut self, index: usize, address: SocketAddr, protocol: P) -> Result<()> {
        let socket = Some(self.dial(index, address)?);
        self.members[index] = Member { socket, protocol, awaits_room: true };
        Ok(())
    }

    fn dial(&self, index: usize, address: SocketAddr) -> Result<Socket> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)
            .with_context(|| format!("cannot make a socket for client {index}"))?;
        socket.set_tcp_nodelay(true)?;
        if let Some(&source) = self.sources.get(index % self.sources.len().max(1)) {
            let bound = socket.bind(&SocketAddr::new(source, 0).into());
            bound.with_context(|| format!("cannot send from {source}"))?;
        }
        match socket.connect(&address.into()) {
            Err(error) if Errno::from_io_error(&error) == Some(Errno::INPROGRESS) => {}
            connected => connected.with_context(|| format!("cannot connect to {address}"))?,
        }
        epoll::add(&self.epoll, &socket, EventData::new_u64(index as u64), interest(true))?;
        Ok(socket)
    }

    /// How many clients were ever added.
    pub fn count(&self) -> usize {
        self.members.len()
    }

    /// Lets `act` use a client, as to send, and then writes what that left.
    pub fn with<T>(&mut self, index: usize, act: impl FnOnce(&mut P) -> T) -> T {
        let result = act(&mut self.members[index].protocol);
        if !self.members[index].awaits_room {
            self.write(index);
        }
        result
    }

    /// Closes a client's socket. Nothing more is heard from it.
    pub fn disconnect(&mut self, index: usize) {
        self.members[index].socket = None;
    }

    /// Serves a few sockets that are ready, waiting no later than `until` for one.
    pub fn turn(&mut self, until: Instant, audience: &mut impl Audience) -> Result<()> {
        let now = Instant::now();
        self.sweep(now, audience);
        let mut events = [epoll::Event { flags: EventFlags::empty(), data: EventData::new_u64(0) };
            SOCKETS_PER_TURN];
        let count = self.wait(now, until.min(now + SWEEP_PERIOD), &mut events)?;
        for &epoll::Event { flags, data } in &events[..count] {
            if data.u64() == TIMER {
                let waited = self.timer_due.take().map(|due| due.elapsed());
                self.lag = self.lag.max(waited.unwrap_or_default());
                continue;
            }
            if flags != EventFlags::OUT {
                self.read(data.u64() as usize, audience);
            }
            self.write(data.u64() as usize);
        }
        Ok(())
    }

    /// The longest that a ready socket has waited for its turn since the last call. That much of
    /// a measured latency is the pool's own.
    pub fn take_lag(&mut self) -> Duration {
        std::mem::take(&mut self.lag)
    }

    /// The timer wakes more exactly than epoll's timeout. It also queues behind the ready sockets,
    /// so the time that it takes to be seen is the pool's lag.
    fn wait(
        &mut self,
        now: Instant,
        until: Instant,
        events: &mut [epoll::Event],
    ) -> io::Result<usize> {
        let zero = Timespec::default();
        if until > now && self.timer_due.is_none_or(|due| until < due) {
            let it_value = (until - now).try_into().map_err(io::Error::other)?;
            let setting = Itimerspec { it_interval: zero, it_value };
            rustix::time::timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &setting)?;
            self.timer_due = Some(until);
        }
        let timeout = (until <= now).then_some(&zero);
        match epoll::wait(&self.epoll, events, timeout) {
            Err(Errno::INTR) => Ok(0),
            waited => Ok(waited?),
        }
    }

    /// Visits the clients a few at a time, so that their heartbeats do not come in bursts.
    fn sweep(&mut self, now: Instant, audience: &mut impl Audience) {
        let share = (now - self.sweep_started).div_duration_f64(SWEEP_PERIOD).min(1.0);
        while self.swept < (share * self.members.len() as f64) as usize {
            self.members[self.swept].handle_time(now, audience.listen(self.swept, now));
            self.with(self.swept, |_| ());
            self.swept += 1;
        }
        if share == 1.0 {
            self.sweep_started = now;
            self.swept = 0;
        }
    }

    fn read(&mut self, index: usize, audience: &mut impl Audience) {
        let member = &mut self.members[index];
        let Some(socket) = &mut member.socket else { return };
        let read = socket.read(&mut self.buffer);
        let now = Instant::now();
        let mut sink = closing(&mut member.socket, audience.listen(index, now));
        match read {
            Ok(0) => sink(Heard::Closed("the server closed the connection".into())),
            Ok(count) => member.protocol.handle_input(&mut self.buffer[..count], now, sink),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => sink(Heard::Closed(error.to_string())),
        }
    }

    fn write(&mut self, index: usize) {
        let Member { socket: Some(socket), protocol, awaits_room } = &mut self.members[index]
        else {
            return;
        };
        let mut is_full = false;
        while let output @ [_, ..] = protocol.output() {
            match socket.write(output) {
                Ok(count) => protocol.advance_output(count),
                Err(error) => {
                    // Any other error ends the reading too, which reports it.
                    is_full = error.kind() == ErrorKind::WouldBlock;
                    break;
                }
            }
        }
        if *awaits_room != is_full {
            *awaits_room = is_full;
            let data = EventData::new_u64(index as u64);
            epoll::modify(&self.epoll, &*socket, data, interest(is_full))
                .expect("an open socket is registered");
        }
    }
}

impl<P: Protocol> Member<P> {
    fn handle_time(&mut self, now: Instant, sink: impl FnMut(Heard<'_>)) {
        if self.socket.is_some() {
            self.protocol.handle_time(now, closing(&mut self.socket, sink));
        }
    }
}

/// Passes everything on to `sink`, and closes the socket when the end goes by.
#[inline]
fn closing(socket: &mut Option<Socket>, mut sink: impl FnMut(Heard<'_>)) -> impl FnMut(Heard<'_>) {
    #[inline(always)]
    move |heard| {
        if !matches!(heard, Heard::Closed(_)) || socket.take().is_some() {
            sink(heard);
        }
    }
}

fn interest(awaits_room: bool) -> EventFlags {
    if awaits_room { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN }
}
