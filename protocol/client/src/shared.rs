//! What a client and its driver share.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;

use crate::streams::WINDOW_BYTES;
use crate::{Connection, Event};

#[derive(Debug)]
pub(crate) struct Shared {
    state: Mutex<State>,
    /// Both tell the caller that the driver has changed the state.
    changed: Condvar,
    pub(crate) changed_async: Notify,
    /// Tells the driver that the caller has.
    pub(crate) wake_driver: Notify,
}

#[derive(Debug)]
pub(crate) struct State {
    pub(crate) connection: Option<Connection>,
    pub(crate) events: Events,
    /// Set by the caller: the driver is to leave, within this time.
    pub(crate) leave: Option<Duration>,
    /// `None` while the driver runs.
    pub(crate) outcome: Option<Outcome>,
}

/// How the driver has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// The caller closed the session, and the gateway was sent everything.
    Clean,
    /// The session ended in any other way, so its last messages may be lost.
    Unclean,
}

/// Events that wait for the caller, bounded in bytes.
#[derive(Debug)]
pub(crate) struct Events {
    queue: VecDeque<Event>,
    /// The route of each [`Event::RouteUp`] in the queue, in order.
    route_ups: VecDeque<String>,
    /// How many [`Event::Connected`] have been queued, and how many of them the caller has taken.
    logins: u64,
    logins_taken: u64,
    bytes: usize,
    max_bytes: usize,
}

impl Shared {
    pub(crate) fn new(max_event_bytes: usize) -> Self {
        let events = Events {
            queue: VecDeque::new(),
            route_ups: VecDeque::new(),
            logins: 0,
            logins_taken: 0,
            bytes: 0,
            max_bytes: max_event_bytes,
        };
        Self {
            state: Mutex::new(State { connection: None, events, leave: None, outcome: None }),
            changed: Condvar::new(),
            changed_async: Notify::new(),
            wake_driver: Notify::new(),
        }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn wait_until(
        &self,
        timeout: Duration,
        is_done: impl Fn(&State) -> bool,
    ) -> MutexGuard<'_, State> {
        let waited = self.changed.wait_timeout_while(self.lock(), timeout, |state| !is_done(state));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    pub(crate) fn wake_caller(&self) {
        self.changed.notify_all();
        self.changed_async.notify_waiters();
    }
}

impl Events {
    pub(crate) fn push(&mut self, event: Event) {
        if let Event::RouteUp { route } = &event {
            self.route_ups.push_back(route.clone());
        }
        self.logins += u64::from(matches!(event, Event::Connected(_)));
        self.bytes += size(&event);
        self.queue.push_back(event);
    }

    pub(crate) fn pop(&mut self) -> Option<Event> {
        let event = self.queue.pop_front()?;
        if matches!(event, Event::RouteUp { .. }) {
            self.route_ups.pop_front();
        }
        self.logins_taken += u64::from(matches!(event, Event::Connected(_)));
        self.bytes -= size(&event);
        Some(event)
    }

    /// Whether the caller has yet to hear that this route has come up.
    pub(crate) fn has_route_up(&self, route: &str) -> bool {
        self.route_ups.iter().any(|name| name == route)
    }

    /// Whether the caller has yet to hear that a new session has replaced an earlier one.
    pub(crate) fn has_later_login(&self) -> bool {
        self.logins > self.logins_taken.max(1)
    }

    pub(crate) fn first(&self) -> Option<&Event> {
        self.queue.front()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.bytes > self.max_bytes
    }

    /// Whether a gateway has sent far more than the window that it was granted. The shortest frame
    /// has 3 bytes.
    pub(crate) fn is_overrun(&self) -> bool {
        let most_in_a_window = 2 * WINDOW_BYTES as usize / 3 * size_of::<Event>();
        self.bytes.saturating_sub(self.max_bytes) > most_in_a_window
    }
}

fn size(event: &Event) -> usize {
    size_of::<Event>() + if let Event::Message { payload, .. } = event { payload.len() } else { 0 }
}
