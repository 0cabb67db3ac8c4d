//! A client's settings.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io, thread};

use crate::connection::MAX_SEND_BYTES;
use crate::driver::Driver;
use crate::shared::Shared;
use crate::token::Token;
use crate::{Client, PublicKey};

/// The settings of a [`Client`] that has not started yet. [`Client::builder`] and
/// [`Client::reconnecting`] create one.
#[must_use]
pub struct Builder {
    pub(crate) addresses: Vec<String>,
    pub(crate) key: PublicKey,
    pub(crate) token: Token,
    pub(crate) token_timeout: Duration,
    pub(crate) backoff: (Duration, Duration),
    pub(crate) max_attempts: u32,
    pub(crate) max_send_bytes: usize,
    max_event_bytes: usize,
    pub(crate) resume: bool,
    pub(crate) lane: bool,
    pub(crate) interruption_events: bool,
}

impl Builder {
    pub(crate) fn new(address: String, key: PublicKey, token: Token) -> Self {
        Self {
            addresses: vec![address],
            key,
            token,
            token_timeout: Duration::from_secs(15),
            backoff: (Duration::from_millis(500), Duration::from_secs(30)),
            max_attempts: u32::MAX,
            max_send_bytes: MAX_SEND_BYTES,
            max_event_bytes: 4 << 20,
            resume: true,
            lane: true,
            interruption_events: false,
        }
    }

    /// Adds a gateway with the same key. Each reconnection tries the next in turn.
    pub fn fallback(mut self, address: impl ToString) -> Self {
        self.addresses.push(address.to_string());
        self
    }

    /// Sets the delay before a reconnection, which doubles from `shortest` to `longest`. Up to half
    /// of each delay is taken off at random, and any delay that the gateway asked for is added. The
    /// defaults are 500 ms and 30 s, and each is clamped to between 1 ms and 1 h.
    ///
    /// The delay starts again from `shortest` once the client has stayed logged in for 30 s, or
    /// for `longest` if that is less.
    pub fn backoff(mut self, shortest: Duration, longest: Duration) -> Self {
        let bounded =
            |delay: Duration| delay.clamp(Duration::from_millis(1), Duration::from_secs(3600));
        self.backoff = (bounded(shortest), bounded(longest.max(shortest)));
        self
    }

    /// How long an attempt waits for the token function before it fails. The default is 15 s.
    ///
    /// A call that takes longer is left to finish, and the next attempt waits for that same call.
    pub fn token_timeout(mut self, timeout: Duration) -> Self {
        self.token_timeout = timeout;
        self
    }

    /// How many attempts in a row may fail before a reconnecting client gives up. By default it
    /// never does.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.max_attempts = attempts;
        self
    }

    /// Sets how many bytes may be unsent before a send returns [`Full`](crate::SendError::Full).
    /// The default is 1 MiB.
    pub fn max_send_bytes(mut self, bytes: usize) -> Self {
        self.max_send_bytes = bytes;
        self
    }

    /// Sets how many bytes of events may wait to be polled before the client stops reading. The
    /// gateway then sheds messages or closes the connection, depending on each message's delivery
    /// class. The default is 4 MiB. With a resume or a lane, up to 512 KiB more may arrive, which
    /// the gateway had already been allowed to send.
    pub fn max_event_bytes(mut self, bytes: usize) -> Self {
        self.max_event_bytes = bytes;
        self
    }

    /// Whether the client resumes its session where the gateway allows, so that a lost connection
    /// loses nothing. It is on by default.
    pub fn resume(mut self, resume: bool) -> Self {
        self.resume = resume;
        self
    }

    /// Whether to use a datagram lane where the gateway offers one. It is on by default.
    pub fn lane(mut self, lane: bool) -> Self {
        self.lane = lane;
        self
    }

    /// Whether to receive [`Interrupted`](crate::Event::Interrupted) and
    /// [`Resumed`](crate::Event::Resumed), for example to show a "reconnecting" sign. It is off by
    /// default.
    pub fn interruption_events(mut self, interruption_events: bool) -> Self {
        self.interruption_events = interruption_events;
        self
    }

    /// Starts to connect, on a thread of the client's own, and returns at once.
    ///
    /// # Errors
    ///
    /// Fails if the system cannot create the thread or its runtime. A failure to connect is
    /// reported as an event instead.
    pub fn start(self) -> io::Result<Client> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (mut client, driver) = self.build();
        client.has_own_thread = true;
        thread::Builder::new().name("fangate-client".into()).spawn(move || {
            runtime.block_on(driver);
            // A name look-up or a token callback may still be blocked.
            runtime.shutdown_background();
        })?;
        Ok(client)
    }

    /// Returns the client and the future that drives it. Spawn the future on a tokio 1 runtime that
    /// has I/O and time enabled. Unlike [`start`](Self::start), this creates no thread.
    pub fn build(self) -> (Client, impl Future<Output = ()> + Send + 'static) {
        let shared = Arc::new(Shared::new(self.max_event_bytes));
        (Client::new(shared.clone()), Driver::new(self, shared).run())
    }
}

/// Written by hand to keep the token out of logs.
impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("addresses", &self.addresses).finish_non_exhaustive()
    }
}
