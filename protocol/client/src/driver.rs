//! Serves a client's socket, and connects again.

use std::io::{self, ErrorKind, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use socket2::SockRef;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, sleep_until, timeout};

use crate::backoff::Backoff;
use crate::shared::{Shared, State};
use crate::token::Token;
use crate::{Builder, Closed, Connection, Event, Reason};

const READ_BYTES: usize = 32 << 10;
/// For the name look-up and the TCP connection together.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) struct Driver {
    settings: Builder,
    shared: Arc<Shared>,
    /// The last event.
    closed: Closed,
    was_clean: bool,
    /// Attempts since the last login.
    failures: u32,
    /// Present once the current attempt has logged in.
    logged_in_at: Option<Instant>,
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
        Self { settings, shared, closed, was_clean: false, failures: 0, logged_in_at: None }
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
        let (mut socket, connection) = match unless_leaving(&shared, self.dial(address)).await {
            Some(Ok(dialled)) => dialled,
            Some(Err(closed)) => return closed,
            None => return Reason::NORMAL.into(),
        };
        self.shared.lock().connection = Some(connection);
        let closed = self.serve(&socket).await;
        let (connection, leave) = {
            let mut state = self.shared.lock();
            (state.connection.take(), state.leave)
        };
        if let Some((connection, limit)) = connection.filter(|c| !c.is_closed()).zip(leave) {
            let left = timeout(limit, say_goodbye(connection, &mut socket)).await;
            self.was_clean = matches!(left, Ok(Ok(())));
        }
        closed
    }

    async fn dial(&mut self, address: &str) -> Result<(TcpStream, Connection), Closed> {
        let token = self.token().await?;
        let failed = |error| Closed::new(Reason::CONNECTION_LOST, format!("{address}: {error}"));
        let socket = fangate_dial::connect(address, CONNECT_TIMEOUT).await.map_err(failed)?;
        let mut connection = Connection::new(&self.settings.key, &token, Instant::now())?;
        connection.set_max_send_bytes(self.settings.max_send_bytes);
        Ok((socket, connection))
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

    async fn serve(&mut self, socket: &TcpStream) -> Closed {
        let mut buffer = vec![0; READ_BYTES];
        loop {
            let interest = match self.pump(socket, &mut buffer) {
                Ok(interest) => interest,
                Err(closed) => return closed,
            };
            self.shared.wake_caller();
            // Readiness alone never yields, and a flood would starve the runtime's other tasks.
            tokio::task::coop::consume_budget().await;
            tokio::select! {
                _ = socket.readable(), if interest.read => {}
                _ = socket.writable(), if interest.write => {}
                () = self.shared.wake_driver.notified() => {}
                () = sleep_until(interest.deadline.into()) => {}
            }
        }
    }

    /// Reads once, minds the time, and writes what it can.
    fn pump(&mut self, socket: &TcpStream, buffer: &mut [u8]) -> Result<Interest, Closed> {
        let mut state = self.shared.lock();
        let State { connection: Some(connection), events, leave: None, .. } = &mut *state else {
            return Err(Reason::NORMAL.into());
        };
        let now = Instant::now();
        let read = if events.is_full() {
            None
        } else if connection.deadline().is_some_and(|deadline| now >= deadline) {
            // After a suspension, tokio may not have learnt yet that bytes wait. The kernel knows.
            Some((&*SockRef::from(socket)).read(buffer))
        } else {
            Some(socket.try_read(buffer))
        };
        let mut closed = None;
        let mut sink = |event: Event<&[u8]>| match event {
            Event::Closed(cause) => closed = Some(cause),
            Event::Connected(_) => {
                self.failures = 0;
                self.logged_in_at = Some(now);
                events.push(event.into_owned());
            }
            event => events.push(event.into_owned()),
        };
        match read {
            None => connection.handle_input(&[], now, &mut sink),
            Some(Ok(0)) => connection.handle_end("", &mut sink),
            Some(Ok(count)) => connection.handle_input(&buffer[..count], now, &mut sink),
            Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {}
            Some(Err(error)) => connection.handle_end(&error.to_string(), &mut sink),
        }
        connection.handle_time(now, &mut sink);
        let write = write(connection, socket);
        let deadline = connection.deadline().unwrap_or(now);
        closed.map_or(Ok(Interest { read: !events.is_full(), write, deadline }), Err)
    }
}

/// The last event is given here, so that it comes even if the runtime drops the driver.
impl Drop for Driver {
    fn drop(&mut self) {
        let mut state = self.shared.lock();
        state.connection = None;
        state.events.push(Event::Closed(self.closed.clone()));
        state.finished = Some(self.was_clean);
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

/// True if the socket is full and there is more to write.
fn write(connection: &mut Connection, socket: &TcpStream) -> bool {
    while !connection.output().is_empty() {
        match socket.try_write(connection.output()) {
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
