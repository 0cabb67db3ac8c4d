//! Thousands of clients on one thread.

mod member;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fangate_client::{Connection, Event};
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::Errno;
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use socket2::{Domain, Socket, Type};

pub use self::member::Cut;
use self::member::{LANE, Member};

/// A turn is kept short, so that the caller's own timers stay on time.
const SOCKETS_PER_TURN: usize = 16;
const READ_BYTES: usize = 256 << 10;
/// Every client has its heartbeats and deadlines checked this often.
const SWEEP_PERIOD: Duration = Duration::from_millis(200);
/// A lane's timers may be this late, so that one wake-up serves many.
const TIMER_SLACK: Duration = Duration::from_millis(1);
const TIMER: u64 = u64::MAX;

/// A Fangate client on the fast cipher.
#[cfg(feature = "aws-lc")]
pub type Bot = Connection<fangate_gateway_core::AwsLc>;
/// A Fangate client on the portable cipher.
#[cfg(not(feature = "aws-lc"))]
pub type Bot = Connection;

/// What a client of any system can hear.
#[derive(Debug)]
pub enum Heard<'a> {
    /// The client is logged in and has its subscriptions.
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
    /// The Fangate client in it, which may resume and have a lane.
    fn bot(&mut self) -> Option<&mut Bot> {
        None
    }
    /// Starts whatever wraps that client afresh, for a new socket.
    fn restart(&mut self) {}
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

    #[inline]
    fn bot(&mut self) -> Option<&mut Bot> {
        Some(self)
    }
}

/// This and the closures on a message's way are inlined, so that neither enum is ever built for one.
#[inline(always)]
pub fn heard(event: Event<&[u8]>) -> Heard<'_> {
    match event {
        Event::Message { kind, payload } => {
            // The event owns nothing, and the call to its destructor would take a tenth of the
            // pool's time.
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

/// Clients and their sockets, numbered in the order of their [`connect`](Self::connect) calls.
pub struct Pool<P: Protocol = Bot> {
    members: Vec<Member<P>>,
    sources: Vec<IpAddr>,
    epoll: OwnedFd,
    buffer: Vec<u8>,
    timer: OwnedFd,
    timer_due: Option<Instant>,
    lag: Duration,
    sweep_started: Instant,
    swept: usize,
    /// When members next have something to send. An entry counts only while its member names it.
    timers: BinaryHeap<Reverse<(Instant, usize)>>,
    /// How many more UDP sockets the pool may open. Further clients keep to TCP.
    spare_lanes: usize,
    are_cuts_expected: bool,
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
            timers: BinaryHeap::new(),
            spare_lanes: 0,
            are_cuts_expected: false,
        })
    }

    /// Lets up to `count` clients use the lanes that they are offered. Each takes a descriptor.
    #[must_use]
    pub fn with_lanes(mut self, count: usize) -> Self {
        self.spare_lanes = count;
        self
    }

    /// Starts to connect a client, and returns its index. A refusal arrives later, as
    /// [`Heard::Closed`].
    pub fn connect(&mut self, address: SocketAddr, protocol: P) -> Result<usize> {
        let index = self.members.len();
        self.members.push(Member::new(self.dial(index, address)?, address, protocol));
        Ok(index)
    }

    /// Puts a new client in the place of an earlier one.
    pub fn reconnect(&mut self, index: usize, address: SocketAddr, protocol: P) -> Result<()> {
        self.spare_lanes += usize::from(self.members[index].has_lane());
        self.members[index] = Member::new(self.dial(index, address)?, address, protocol);
        Ok(())
    }

    /// Closes every socket without a goodbye, so that sessions which can resume stay.
    pub fn vanish(mut self) {
        self.members.clear();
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
        self.write(index, Instant::now());
        result
    }

    /// Makes a client leave, and closes its socket. The client reports no further event.
    pub fn disconnect(&mut self, index: usize) {
        self.members[index].leave();
    }

    /// From now on a client whose socket ends tries to resume. Otherwise that is its end.
    pub fn expect_cuts(&mut self) {
        self.are_cuts_expected = true;
    }

    /// Breaks a client's path, or with `None` mends it. Its server is told nothing.
    pub fn set_cut(&mut self, index: usize, cut: Option<Cut>) {
        self.members[index].set_cut(&self.epoll, index, cut);
        self.write(index, Instant::now());
    }

    /// Serves a few sockets that are ready, waiting no later than `until` for one.
    pub fn turn(&mut self, until: Instant, audience: &mut impl Audience) -> Result<()> {
        let now = Instant::now();
        self.sweep(now, audience);
        self.fire_timers(now, audience);
        let next_timer = self.timers.peek().map(|Reverse((due, _))| *due + TIMER_SLACK);
        let until = next_timer.map_or(until, |due| due.min(until));
        let mut events = [epoll::Event { flags: EventFlags::empty(), data: EventData::new_u64(0) };
            SOCKETS_PER_TURN];
        let count = self.wait(now, until.min(now + SWEEP_PERIOD), &mut events)?;
        for &epoll::Event { flags, data } in &events[..count] {
            if data.u64() == TIMER {
                let waited = self.timer_due.take().map(|due| due.elapsed());
                self.lag = self.lag.max(waited.unwrap_or_default());
                continue;
            }
            let index = (data.u64() & !LANE) as usize;
            let member = &mut self.members[index];
            let now = Instant::now();
            if data.u64() & LANE != 0 {
                member.read_lane(&mut self.buffer, now, audience.listen(index, now));
            } else if flags != EventFlags::OUT {
                member.read(
                    &mut self.buffer,
                    self.are_cuts_expected,
                    now,
                    audience.listen(index, now),
                );
            }
            member.note_room(flags.contains(EventFlags::OUT));
            self.write(index, now);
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
            self.write(self.swept, now);
            self.swept += 1;
        }
        if share == 1.0 {
            self.sweep_started = now;
            self.swept = 0;
        }
    }

    fn fire_timers(&mut self, now: Instant, audience: &mut impl Audience) {
        for _ in 0..SOCKETS_PER_TURN {
            let Some(&Reverse((due, index))) = self.timers.peek().filter(|it| it.0.0 <= now) else {
                return;
            };
            self.timers.pop();
            if self.members[index].timer.take_if(|timer| *timer == due).is_some() {
                self.members[index].handle_time(now, audience.listen(index, now));
                self.write(index, now);
            }
        }
    }

    /// Opens the sockets that a client wants, writes its output, and sets its timer.
    fn write(&mut self, index: usize, now: Instant) {
        if let Some(address) = self.members[index].wanted_socket(now)
            && let Ok(socket) = self.dial(index, address)
        {
            self.members[index].resume(socket, now);
        }
        let member = &mut self.members[index];
        member.open_lane(&self.epoll, index, &mut self.spare_lanes);
        member.write(&self.epoll, index, now);
        if let Some(due) = member.deadline().filter(|&due| due < now + 2 * SWEEP_PERIOD)
            && member.timer.is_none_or(|timer| due < timer)
        {
            member.timer = Some(due);
            self.timers.push(Reverse((due, index)));
        }
    }
}

/// Makes every client leave, since sessions that can resume would otherwise wait for their clients.
impl<P: Protocol> Drop for Pool<P> {
    fn drop(&mut self) {
        for member in &mut self.members {
            member.leave();
        }
    }
}

fn interest(awaits_room: bool) -> EventFlags {
    if awaits_room { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN }
}
