//! Serves a client's sockets, and connects again.

use std::io::{self, ErrorKind, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use socket2::SockRef;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, sleep_until, timeout_at};

use crate::backoff::Backoff;
use crate::shared::{Events, Outcome, Shared, State};
use crate::sockets::{News, Sockets};
use crate::token::Token;
use crate::{Builder, Closed, Connection, Event, Features, Reason};

const READ_BYTES: usize = 32 << 10;
const DATAGRAMS_PER_READ: usize = 32;
/// A longer time would overflow the clock.
const LONGEST_LEAVE: Duration = Duration::from_secs(365 * 86_400);
/// For the name look-up and the TCP connection together.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) struct Driver {
    settings: Builder,
    shared: Arc<Shared>,
    /// The last event.
    closed: Closed,
    outcome: Outcome,
    /// Attempts since the last login.
    failures: u32,
    /// When the current attempt logged in, if it has.
    logged_in_at: Option<Instant>,
    /// Once the caller has closed the session, the deadline for its last messages.
    leave_by: Option<Instant>,
}

/// What the socket is to be watched for.
struct Interest {
    read: bool,
    write: bool,
    deadline: Instant,
}

impl Driver {
    pub(crate) fn new(settings: Builder, shared: Arc<Shared>) -> Self {
        let closed = Closed::new(Reason::CONNECTION_LOST, "the client's driver was dropped");
        Self {
            settings,
            shared,
            closed,
            outcome: Outcome::Unclean,
            failures: 0,
            logged_in_at: None,
            leave_by: None,
        }
    }

    pub(crate) async fn run(mut self) {
        let (shortest, longest) = self.settings.backoff;
        let mut backoff = Backoff::new(shortest, longest);
        for address in self.settings.addresses.clone().iter().cycle() {
            self.failures = self.failures.saturating_add(1);
            let cause = self.attempt(address).await;
            if !self.should_retry(&cause) {
                self.closed = cause;
                return;
            }
            let lasted = self.logged_in_at.take().map_or(Duration::ZERO, |at| at.elapsed());
            let delay = cause.retry_after + backoff.delay(lasted, fastrand::f64());
            self.shared.lock().events.push(Event::Reconnecting { cause, delay });
            self.shared.wake_caller();
            unless_leaving(&self.shared, sleep(delay)).await;
        }
    }

    fn should_retry(&self, cause: &Closed) -> bool {
        matches!(self.settings.token, Token::Fetched(_))
            && cause.reason.should_retry()
            && self.failures < self.settings.max_attempts
            && self.shared.lock().leave.is_none()
    }

    async fn attempt(&mut self, address: &str) -> Closed {
        let shared = self.shared.clone();
        until(&shared, |state| !state.events.is_full() || state.leave.is_some()).await;
        let (mut sockets, connection) = match unless_leaving(&shared, self.dial(address)).await {
            Some(Ok(dialled)) => dialled,
            Some(Err(closed)) => return closed,
            None => return Reason::NORMAL.into(),
        };
        self.shared.lock().connection = Some(connection);
        let closed = self.serve(&mut sockets).await;
        let connection = self.shared.lock().connection.take();
        if let Some(connection) = connection.filter(|it| !it.is_closed() && it.is_flushed())
            && let Some((deadline, stream)) = self.leave_by.zip(sockets.stream.as_mut())
        {
            let left = timeout_at(deadline.into(), say_goodbye(connection, stream)).await;
            self.outcome =
                if matches!(left, Ok(Ok(()))) { Outcome::Clean } else { Outcome::Unclean };
        }
        closed
    }

    async fn dial(&mut self, address: &str) -> Result<(Sockets, Connection), Closed> {
        let token = self.token().await?;
        let failed = |error| Closed::new(Reason::CONNECTION_LOST, format!("{address}: {error}"));
        let stream = fangate_dial::connect(address, CONNECT_TIMEOUT).await.map_err(failed)?;
        let sockets = Sockets::new(stream, address, &self.settings.addresses).map_err(failed)?;
        let features = Features::default().resume(self.settings.resume).lane(self.settings.lane);
        let mut connection =
            Connection::with_features(&self.settings.key, &token, features, Instant::now())?;
        connection.set_max_send_bytes(self.settings.max_send_bytes);
        Ok((sockets, connection))
    }

    async fn token(&mut self) -> Result<String, Closed> {
        let fetcher = match &mut self.settings.token {
            Token::Fixed(token) => return Ok(token.clone()),
            Token::Fetched(fetcher) => fetcher,
        };
        fetcher.fetch(self.settings.token_timeout).await.map_err(|error| {
            Closed::new(Reason::CONNECTION_LOST, format!("cannot get a token: {error}"))
        })
    }

    /// Serves one session, over however many sockets, until it ends or the caller leaves.
    async fn serve(&mut self, sockets: &mut Sockets) -> Closed {
        let mut buffer = vec![0; READ_BYTES];
        let mut news = None;
        loop {
            let interest = match self.pump(sockets, news.take(), &mut buffer) {
                Ok(interest) => interest,
                Err(closed) => return closed,
            };
            self.shared.wake_caller();
            // Readiness alone never yields, and a flood would starve the runtime's other tasks.
            tokio::task::coop::consume_budget().await;
            tokio::select! {
                found = sockets.wait(interest.read, interest.write) => news = found,
                () = self.shared.wake_driver.notified() => {}
                () = sleep_until(interest.deadline.into()) => {}
            }
        }
    }

    /// Reads once, minds the time, and writes what it can.
    fn pump(
        &mut self,
        sockets: &mut Sockets,
        news: Option<News>,
        buffer: &mut [u8],
    ) -> Result<Interest, Closed> {
        let mut state = self.shared.lock();
        let State { connection: Some(connection), events, leave, .. } = &mut *state else {
            return Err(Reason::NORMAL.into());
        };
        let now = Instant::now();
        if let Some(limit) = leave.filter(|_| self.leave_by.is_none()) {
            self.leave_by = Some(now + limit.min(LONGEST_LEAVE));
            connection.hasten_acknowledgement(now);
        }
        let is_leaving = self.leave_by.is_some();
        let may_read = may_read(connection, events, is_leaving);
        let mut closed = None;
        let mut has_resumed = false;
        let mut sink = |event: Event<&[u8]>| {
            has_resumed |= matches!(event, Event::Resumed);
            if matches!(event, Event::Connected(_)) {
                self.failures = 0;
                self.logged_in_at = Some(now);
            }
            match event {
                Event::Closed(cause) => closed = Some(cause),
                Event::Interrupted { .. } | Event::Resumed
                    if !self.settings.interruption_events => {}
                _ if is_leaving => {}
                event => events.push(event.into_owned()),
            }
        };
        match news {
            Some(News::Connected) => connection.resume(now, &mut sink),
            Some(News::LaneReady) => connection.open_lane(),
            Some(News::CannotResume(cause)) => return Err(cause),
            None => {}
        }
        if may_read {
            read(connection, sockets, buffer, now, &mut sink);
        } else {
            connection.handle_input(&[], now, &mut sink);
        }
        connection.handle_time(now, &mut sink);
        if has_resumed {
            sockets.note_resumed();
        }
        let read = self::may_read(connection, events, is_leaving);
        let write = write(connection, sockets, now);
        if let Some(closed) = closed {
            return Err(closed);
        }
        let is_delivered = connection.is_flushed() && !connection.may_need_resume();
        if self.leave_by.is_some_and(|deadline| is_delivered || now >= deadline) {
            return Err(Reason::NORMAL.into());
        }
        let deadline = connection.deadline().into_iter().chain(self.leave_by).min().unwrap_or(now);
        Ok(Interest { read, write, deadline })
    }
}

/// The last event is given here, so that it comes even if the runtime drops the driver.
impl Drop for Driver {
    fn drop(&mut self) {
        let mut state = self.shared.lock();
        state.connection = None;
        state.events.push(Event::Closed(self.closed.clone()));
        state.outcome = Some(self.outcome);
        drop(state);
        self.shared.wake_caller();
    }
}

async fn until(shared: &Shared, is_done: impl Fn(&State) -> bool) {
    while !is_done(&shared.lock()) {
        shared.wake_driver.notified().await;
    }
}

async fn unless_leaving<T>(shared: &Shared, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        () = until(shared, |state| state.leave.is_some()) => None,
        result = work => Some(result),
    }
}

/// Pauses the gateway while the caller is behind. A session with a window reads on, for the sake of
/// the acknowledgements. One that is leaving discards what it reads.
fn may_read(connection: &mut Connection, events: &Events, is_leaving: bool) -> bool {
    let is_behind = events.is_full() && !is_leaving;
    let has_window = connection.set_paused(is_behind);
    !is_behind || (has_window && !events.is_overrun())
}

fn read(
    connection: &mut Connection,
    sockets: &Sockets,
    buffer: &mut [u8],
    now: Instant,
    mut sink: impl FnMut(Event<&[u8]>),
) {
    if let Some((socket, _)) = &sockets.lane {
        for _ in 0..DATAGRAMS_PER_READ {
            let Ok((count, _)) = socket.try_recv_from(buffer) else { break };
            connection.handle_datagram(&mut buffer[..count], now, &mut sink);
        }
    }
    let Some(stream) = &sockets.stream else { return };
    let read = if connection.deadline().is_some_and(|deadline| now >= deadline) {
        // After a suspension, tokio may not have learnt yet that bytes wait. The kernel knows.
        (&*SockRef::from(stream)).read(buffer)
    } else {
        stream.try_read(buffer)
    };
    match read {
        Ok(0) => connection.handle_end("", sink),
        Ok(count) => connection.handle_input(&buffer[..count], now, sink),
        Err(error) if error.kind() == ErrorKind::WouldBlock => {}
        Err(error) => connection.handle_end(&error.to_string(), sink),
    }
}

/// Opens the sockets that the session wants, and writes to those that it has. Returns true if the
/// stream is full and there is more to write.
fn write(connection: &mut Connection, sockets: &mut Sockets, now: Instant) -> bool {
    if connection.has_lost_socket() {
        sockets.stream = None;
    }
    if connection.wants_socket(now) {
        sockets.dial(now, connection.resume_address());
    }
    if let Some(address) = connection.lane_address() {
        sockets.seek_lane(address);
    }
    while let Some(datagram) = connection.poll_datagram(now) {
        if let Some((socket, target)) = &sockets.lane {
            // A datagram that cannot be sent is lost, like any other.
            let _ = socket.try_send_to(datagram, *target);
        }
    }
    let Some(stream) = &sockets.stream else { return false };
    while !connection.output().is_empty() {
        match stream.try_write(connection.output()) {
            Ok(count) => connection.advance_output(count),
            // Any other error will end the reading too, after the gateway's reason if there is one.
            Err(error) => return error.kind() == ErrorKind::WouldBlock,
        }
    }
    false
}

async fn say_goodbye(mut connection: Connection, socket: &mut TcpStream) -> io::Result<()> {
    connection.close();
    while !connection.output().is_empty() {
        let count = socket.write(connection.output()).await?;
        connection.advance_output(count);
    }
    socket.shutdown().await?;
    // Closing with unread bytes would reset the connection, and might lose what was just written.
    while socket.read(&mut [0; 4096]).await? > 0 {}
    Ok(())
}
