//! A client's events, flattened.

use fangate_client::{Closed, Event, Reason, Welcome};

use crate::output::{FangateBytes, FangateText, Texts, whole_millis};

/// The type of a client's event. Each type lists the fields that it sets; the others are zero or
/// empty.
#[repr(i32)]
#[derive(Default)]
pub enum FangateClientEventType {
    /// The login succeeded. Sets `user`, `routes`, `route_count` and `max_payload_bytes`. After a
    /// reconnection, discard the state that the backends sent before.
    Connected = 1,
    /// A backend sent a message. Sets `kind` and `payload`.
    #[default]
    Message = 2,
    /// The backend of `route` is available again, and sees the client as a new attachment.
    RouteUp = 3,
    /// The `route` lost its backend, for a `reason`. The other routes go on.
    RouteDown = 4,
    /// The `route` moved to another backend, from which its later messages come.
    Transferred = 5,
    /// The gateway will close in `deadline_ms`. Wait `retry_after_ms` before connecting again.
    GoAway = 6,
    /// The connection ended for a `reason`, with a `detail`. The next attempt is in `retry_after_ms`.
    Reconnecting = 7,
    /// The client has ended. Sets `reason`, `detail` and `retry_after_ms`. No event follows, and
    /// polls no longer wait.
    Closed = 8,
    /// The connection ended for a `reason`, with a `detail`, and the client tries to resume. Sends
    /// still work. Only with `interruption_events`.
    Interrupted = 9,
    /// The session goes on, and nothing was lost.
    Resumed = 10,
}

/// A name under which the client sends messages to one backend.
#[repr(C)]
pub struct FangateRoute {
    /// The name from the token, such as `world`.
    pub name: FangateText,
    /// Whether the route's backend is available.
    pub up: bool,
}

/// One event of a client.
#[repr(C)]
#[derive(Default)]
pub struct FangateClientEvent {
    /// The event's type, which says which fields are set.
    pub r#type: FangateClientEventType,
    /// The game's number for this kind of message.
    pub kind: u32,
    /// What the backend sent.
    pub payload: FangateBytes,
    /// The route's name.
    pub route: FangateText,
    /// A `FangateReason`, or one of the game's own reasons.
    pub reason: u16,
    /// The reason's short name, such as `too_slow`.
    pub reason_name: FangateText,
    /// A description for people to read. A backend may have written it, so show it as plain text,
    /// never as markup.
    pub detail: FangateText,
    /// How long until the gateway closes.
    pub deadline_ms: u32,
    /// How long before connecting again.
    pub retry_after_ms: u32,
    /// The token's `sub`.
    pub user: FangateText,
    /// The routes that the client may send on.
    pub routes: *const FangateRoute,
    /// The number of `routes`.
    pub route_count: usize,
    /// The longest payload that the gateway accepts.
    pub max_payload_bytes: usize,
}

/// Owns the last event that was polled and all that it points to, until the next poll.
#[derive(Default)]
pub(crate) struct Lent {
    event: FangateClientEvent,
    payload: Vec<u8>,
    routes: Vec<FangateRoute>,
    texts: Texts,
}

impl Lent {
    pub(crate) fn lend(&mut self, event: Event) -> Option<&FangateClientEvent> {
        use FangateClientEventType as Type;
        self.texts.clear();
        self.event = FangateClientEvent::default();
        self.event.r#type = match event {
            Event::Connected(welcome) => self.set_welcome(&welcome),
            Event::Message { kind, payload } => {
                self.payload = payload;
                self.event.kind = kind;
                self.event.payload = FangateBytes::lend(&self.payload);
                Type::Message
            }
            Event::RouteUp { route, .. } => self.set_route(&route, Type::RouteUp),
            Event::RouteDown { route, reason, .. } => {
                self.set_reason(reason);
                self.set_route(&route, Type::RouteDown)
            }
            Event::Transferred { route, .. } => self.set_route(&route, Type::Transferred),
            Event::GoAway { deadline, retry_after, .. } => {
                self.event.deadline_ms = whole_millis(deadline);
                self.event.retry_after_ms = whole_millis(retry_after);
                Type::GoAway
            }
            Event::Reconnecting { mut cause, delay, .. } => {
                cause.retry_after = delay;
                self.set_cause(&cause, Type::Reconnecting)
            }
            Event::Closed(cause) => self.set_cause(&cause, Type::Closed),
            Event::Interrupted { cause, .. } => self.set_cause(&cause, Type::Interrupted),
            Event::Resumed => Type::Resumed,
            _ => return None,
        };
        Some(&self.event)
    }

    fn set_welcome(&mut self, welcome: &Welcome) -> FangateClientEventType {
        self.routes.clear();
        for route in &welcome.routes {
            self.routes.push(FangateRoute { name: self.texts.keep(&route.name), up: route.up });
        }
        self.event.user = self.texts.keep(&welcome.user);
        self.event.routes = self.routes.as_ptr();
        self.event.route_count = self.routes.len();
        self.event.max_payload_bytes = welcome.max_payload_bytes;
        FangateClientEventType::Connected
    }

    fn set_route(&mut self, route: &str, what: FangateClientEventType) -> FangateClientEventType {
        self.event.route = self.texts.keep(route);
        what
    }

    fn set_cause(
        &mut self,
        cause: &Closed,
        what: FangateClientEventType,
    ) -> FangateClientEventType {
        self.set_reason(cause.reason);
        self.event.detail = self.texts.keep(&cause.detail);
        self.event.retry_after_ms = whole_millis(cause.retry_after);
        what
    }

    fn set_reason(&mut self, reason: Reason) {
        self.event.reason = reason.code();
        self.event.reason_name = self.texts.keep(reason.name());
    }
}
