//! [`Client`], through which the caller sends messages and takes events.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use crate::shared::{Outcome, Shared, State};
use crate::token::{Fetcher, Token};
use crate::{Builder, Closed, Connection, Event, PublicKey, Reason, SendError, Welcome};

const DROP_TIMEOUT: Duration = Duration::from_secs(1);

/// A player's connection to a gateway.
///
/// The socket is served in the background, so heartbeats continue through a long frame or a loading
/// screen. Dropping the client closes the session cleanly. If the client has a thread of its own
/// and is logged in, the drop waits up to a second for the gateway, since the process may exit
/// next.
#[derive(Debug)]
pub struct Client {
    shared: Arc<Shared>,
    /// Without its own thread, the driver may share the caller's, so a drop must not block on it.
    pub(crate) has_own_thread: bool,
}

impl Client {
    /// Connects to `address`, which is `host:port`, and waits for the login. The first event is
    /// still [`Event::Connected`].
    ///
    /// The session [resumes](Builder::resume) after a lost connection. Once it has ended, a new login
    /// needs a fresh token: for that, use [`reconnecting`](Self::reconnecting).
    ///
    /// # Errors
    ///
    /// Returns the reason if the gateway refuses the login, or cannot be reached within 30 s.
    pub fn connect(
        address: impl ToString,
        gateway: PublicKey,
        token: &str,
    ) -> Result<Self, Closed> {
        let started = Self::builder(address, gateway, token).start();
        let client = started.map_err(|error| Closed::new(Reason::CONNECTION_LOST, error))?;
        let first =
            client.shared.wait_until(Duration::MAX, has_event_or_has_ended).events.first().cloned();
        match first {
            Some(Event::Closed(closed)) => Err(closed),
            _ => Ok(client),
        }
    }

    /// Returns a builder for a client that logs in once, and resumes for as long as it can.
    pub fn builder(address: impl ToString, gateway: PublicKey, token: &str) -> Builder {
        Builder::new(address.to_string(), gateway, Token::Fixed(token.into()))
    }

    /// Returns a builder for a client that connects again whenever [`Reason::should_retry`] allows.
    ///
    /// `fetch_token` is called before every attempt, on a thread where it may block. The attempt
    /// fails if the function returns an error, returns text that is not a JWT, or outlasts
    /// [`Builder::token_timeout`].
    ///
    /// Where the gateway allows, the client first tries to [resume](Builder::resume), which needs no
    /// token and loses nothing. After a fresh login, messages that were on their way may be lost, in
    /// both directions, and none is sent twice.
    pub fn reconnecting<E: Display>(
        address: impl ToString,
        gateway: PublicKey,
        mut fetch_token: impl FnMut() -> Result<String, E> + Send + 'static,
    ) -> Builder {
        let fetch = move || fetch_token().map_err(|error| error.to_string());
        Builder::new(address.to_string(), gateway, Token::Fetched(Fetcher::new(fetch)))
    }

    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, has_own_thread: false }
    }

    /// Queues a message for the backend on `route`, without waiting.
    ///
    /// Sends on a route that was down fail until you have taken its [`Event::RouteUp`], and sends
    /// after a reconnection fail until you have taken its [`Event::Connected`]. So a message that
    /// you send again in answer to such an event cannot arrive twice.
    pub fn send(&self, route: &str, kind: u32, payload: &[u8]) -> Result<(), SendError> {
        let mut state = self.shared.lock();
        if state.events.has_later_login() {
            return Err(SendError::NotConnected);
        }
        if state.connection.is_some() && state.events.has_route_up(route) {
            return Err(SendError::RouteDown(route.into()));
        }
        state.connection.as_mut().ok_or(SendError::NotConnected)?.send(route, kind, payload)?;
        drop(state);
        self.shared.wake_driver.notify_one();
        Ok(())
    }

    /// Like [`send`](Self::send), but waits for room instead of returning [`SendError::Full`].
    pub async fn send_async(
        &self,
        route: &str,
        kind: u32,
        payload: &[u8],
    ) -> Result<(), SendError> {
        loop {
            let changed = self.shared.changed_async.notified();
            match self.send(route, kind, payload) {
                Err(SendError::Full) => changed.await,
                result => return result,
            }
        }
    }

    /// Returns the next event, or `None` at once if none has arrived.
    pub fn poll(&mut self) -> Option<Event> {
        self.pop(&mut self.shared.lock())
    }

    /// Returns the next event, or `None` if none arrives within `timeout`. After [`Event::Closed`]
    /// it returns `None` at once.
    pub fn wait(&mut self, timeout: Duration) -> Option<Event> {
        self.pop(&mut self.shared.wait_until(timeout, has_event_or_has_ended))
    }

    /// Waits for the next event, on any executor. Returns `None` after [`Event::Closed`].
    /// Cancelling the future loses no event.
    pub async fn recv(&mut self) -> Option<Event> {
        loop {
            let changed = self.shared.changed_async.notified();
            {
                let mut state = self.shared.lock();
                if has_event_or_has_ended(&state) {
                    return self.pop(&mut state);
                }
            }
            changed.await;
        }
    }

    /// The user and the routes as they are now, which may be ahead of the events. `None` unless
    /// logged in.
    pub fn welcome(&self) -> Option<Welcome> {
        self.shared.lock().connection.as_ref()?.welcome().cloned()
    }

    /// The round-trip time to the gateway. `None` before the first sample, and always if the
    /// session has neither a resume nor a lane.
    pub fn round_trip(&self) -> Option<Duration> {
        self.shared.lock().connection.as_ref()?.round_trip()
    }

    /// Sends what is queued, resuming first if necessary, and closes the session. Returns true if
    /// the gateway received all of it within `timeout`.
    pub fn close(self, timeout: Duration) -> bool {
        self.leave(timeout);
        self.shared.wait_until(timeout, |state| state.outcome.is_some()).outcome
            == Some(Outcome::Clean)
    }

    /// Like [`close`](Self::close), for async code.
    pub async fn close_async(self, timeout: Duration) -> bool {
        self.leave(timeout);
        loop {
            let changed = self.shared.changed_async.notified();
            if let Some(outcome) = self.shared.lock().outcome {
                return outcome == Outcome::Clean;
            }
            changed.await;
        }
    }

    fn leave(&self, timeout: Duration) {
        self.shared.lock().leave.get_or_insert(timeout);
        self.shared.wake_driver.notify_one();
    }

    fn pop(&self, state: &mut State) -> Option<Event> {
        let was_full = state.events.is_full();
        let event = state.events.pop();
        if was_full && !state.events.is_full() {
            self.shared.wake_driver.notify_one();
        }
        event
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let state = self.shared.lock();
        // Even a client with nothing queued waits. Without its `Close` the gateway would expect a
        // resume, and backends would keep the player for the whole resume window.
        let is_logged_in = state.connection.as_ref().and_then(Connection::welcome).is_some();
        let must_wait = self.has_own_thread && is_logged_in && state.leave.is_none();
        drop(state);
        self.leave(DROP_TIMEOUT);
        if must_wait {
            drop(self.shared.wait_until(DROP_TIMEOUT, |state| state.outcome.is_some()));
        }
    }
}

fn has_event_or_has_ended(state: &State) -> bool {
    state.events.first().is_some() || state.outcome.is_some()
}
