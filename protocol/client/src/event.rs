//! The events that a client receives, and the errors of a send.

use std::fmt;
use std::time::Duration;

use fangate_wire::session::StreamError;
use fangate_wire::{Close, InboundError};

use crate::Reason;

/// A message or a notice from the gateway, or a change in the connection.
///
/// [`Client`](crate::Client) owns its payloads. [`Connection`](crate::Connection) lends them, as
/// `Event<&[u8]>`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event<P = Vec<u8>> {
    /// The login succeeded. After a reconnection every backend sees a new attachment, so discard
    /// the state that the backends sent before.
    Connected(Welcome),
    /// A message from a backend. This variant will never gain a field.
    Message {
        /// The game's number for this kind of message.
        kind: u32,
        /// What the backend sent.
        payload: P,
    },
    /// The route's backend is available again, and sees the client as a new attachment.
    #[non_exhaustive]
    RouteUp {
        /// The route's name.
        route: String,
    },
    /// The route has lost its backend. The connection and the other routes go on.
    #[non_exhaustive]
    RouteDown {
        /// The route's name.
        route: String,
        /// Why the route went down.
        reason: Reason,
    },
    /// The route moved to another backend. Its earlier messages came from the old backend, and its
    /// later ones come from the new one.
    #[non_exhaustive]
    Transferred {
        /// The route's name.
        route: String,
    },
    /// The gateway is draining. The connection works as usual until the deadline.
    #[non_exhaustive]
    GoAway {
        /// The time left until the gateway closes the connection.
        deadline: Duration,
        /// The least time to wait before connecting again.
        retry_after: Duration,
    },
    /// The connection ended or could not be made, and the client will try again by itself.
    #[non_exhaustive]
    Reconnecting {
        /// Why the connection ended or the attempt failed.
        cause: Closed,
        /// How long until the next attempt.
        delay: Duration,
    },
    /// The connection ended or could not be made. No event follows.
    Closed(Closed),
    /// The socket has failed, and the session tries to resume. Sends still work. `Resumed` follows,
    /// or else `Reconnecting` or `Closed`. A [`Client`](crate::Client) reports this event and
    /// `Resumed` only with [`interruption_events`](crate::Builder::interruption_events).
    #[non_exhaustive]
    Interrupted {
        /// Why the socket failed.
        cause: Closed,
    },
    /// The session goes on. Nothing was lost in either direction, and backends kept the client.
    Resumed,
}

impl Event<&[u8]> {
    /// The same event with its own copy of the payload.
    pub fn into_owned(self) -> Event {
        match self {
            Self::Connected(welcome) => Event::Connected(welcome),
            Self::Message { kind, payload } => Event::Message { kind, payload: payload.into() },
            Self::RouteUp { route } => Event::RouteUp { route },
            Self::RouteDown { route, reason } => Event::RouteDown { route, reason },
            Self::Transferred { route } => Event::Transferred { route },
            Self::GoAway { deadline, retry_after } => Event::GoAway { deadline, retry_after },
            Self::Reconnecting { cause, delay } => Event::Reconnecting { cause, delay },
            Self::Closed(closed) => Event::Closed(closed),
            Self::Interrupted { cause } => Event::Interrupted { cause },
            Self::Resumed => Event::Resumed,
        }
    }
}

/// The user, the routes and the limits that the gateway reported at login.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Welcome {
    /// The token's `sub`.
    pub user: String,
    /// The routes that the client may send on.
    pub routes: Vec<Route>,
    /// The longest payload that the gateway accepts, whatever its kind.
    pub max_payload_bytes: usize,
}

/// A name under which the client sends messages to one backend.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Route {
    /// The name from the token, such as `world`.
    pub name: String,
    /// Whether the route's backend is available.
    pub up: bool,
}

/// Why a connection ended.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Closed {
    /// The typed cause, which also says whether to retry.
    pub reason: Reason,
    /// A description for people to read. A backend may have written it, so show it as plain text,
    /// never as markup.
    pub detail: String,
    /// The least time to wait before connecting again.
    pub retry_after: Duration,
}

impl Closed {
    pub(crate) fn new(reason: Reason, detail: impl ToString) -> Self {
        Self { reason, detail: detail.to_string(), retry_after: Duration::ZERO }
    }

    pub(crate) fn from_frame(close: Close<'_>) -> Self {
        Self { retry_after: millis(close.retry_after_ms), ..Self::new(close.reason, close.detail) }
    }

    pub(crate) fn from_violation(error: StreamError) -> Self {
        Self::new(Reason::PROTOCOL_ERROR, error)
    }

    pub(crate) fn from_error(error: impl Into<InboundError>) -> Self {
        let error = error.into();
        Self::new(error.reason(), error)
    }
}

impl From<Reason> for Closed {
    fn from(reason: Reason) -> Self {
        Self::new(reason, "")
    }
}

impl fmt::Display for Closed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.detail.as_str() {
            "" => write!(f, "{}: {}", self.reason, self.reason.meaning()),
            detail => write!(f, "{}: {detail:?}", self.reason),
        }
    }
}

impl std::error::Error for Closed {}

/// Why a message was not sent. None of these errors affects the connection.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// The client is not logged in: not yet, not at present, or not any more.
    #[error("the client is not logged in")]
    NotConnected,
    /// The token has no such route.
    #[error("the token has no route {0:?}")]
    UnknownRoute(String),
    /// The route has no backend at present.
    #[error("the route {0:?} is down; wait for it to come up")]
    RouteDown(String),
    /// The payload is over the gateway's limit.
    #[error("a payload of {bytes} bytes is over the gateway's limit of {limit}")]
    TooLarge {
        /// The payload's length.
        bytes: usize,
        /// The longest that the gateway accepts.
        limit: usize,
    },
    /// The send queue is full, because earlier messages have not been sent yet.
    #[error("the send queue is full; send again later")]
    Full,
}

pub(crate) fn millis(count: u32) -> Duration {
    Duration::from_millis(count.into())
}
