//! Keeps a message that was written for a route's old backend from reaching the new one.
//!
//! A client resends what matters after `RouteUp`, so whatever it wrote before must be dropped, even
//! if it arrives late, as after a resume. Nothing in a message says when it was written. But a
//! client writes nothing for a route that it knows to be down, and cannot know of a `RouteUp` that
//! has not been sent. So the backend gets the route at once, while the `RouteUp` and all behind it
//! wait in the session's backlog, and the route's messages are dropped:
//!
//! 1. The stream is sent up to the `RouteUp`, and a probe follows on the connection.
//! 2. The client's answer covers the `RouteDown`, and comes behind all that it wrote before.
//! 3. The `RouteUp` is released, and the route's messages pass again.
//!
//! A session without streams answers no probe, and gets its `RouteUp` at once.

use fangate_wire::session::Ack;

use super::sessions::Session;
use super::streams::WINDOW_BYTES;
use crate::Moment;

/// A client that sends this much between a probe and its answer may have used up its window, and
/// may have more old messages. It is probed again.
const BUSY_BYTES: u64 = WINDOW_BYTES as u64 / 4;

impl Session {
    #[inline]
    pub(super) fn withholds_route_up(&self, route: u8) -> bool {
        self.backlog.as_ref().is_some_and(|backlog| backlog.withholds_route_up(route))
    }

    /// Sends the probe of step 1 in this module's description, if it is due.
    #[inline]
    pub(super) fn probe_for_route_up(&mut self, now: Moment) {
        let is_held_back = self.backlog.as_ref().is_some_and(|backlog| backlog.is_held_back());
        // A paused client has no window in which to send its old messages.
        if !is_held_back || self.routes.is_blocked() || self.carrier.connection().is_none() {
            return;
        }
        let state = self.streams_mut();
        // A resume opens with an `Ack` that comes before the old messages, and not behind them.
        let is_resuming = state.oldest_ticket != state.resumes;
        if state.route_up_probe.is_none() && !is_resuming && state.streams.unsent_bytes() == 0 {
            state.route_up_probe = Some(state.streams.received_position());
            state.streams.repeat_on_connection();
            state.streams.probe(now);
        }
    }

    /// Releases a `RouteUp` if this `Ack` from the connection allows it.
    pub(super) fn take_answer_for_route_up(&mut self, ack: Ack) {
        let is_blocked = self.routes.is_blocked();
        let state = self.streams_mut();
        let Some(received_at_probe) = state.route_up_probe.take() else { return };
        let has_heard_all = ack.position == state.streams.end_position();
        let has_said_all = state.streams.received_position() - received_at_probe < BUSY_BYTES;
        if has_heard_all && has_said_all && !is_blocked {
            self.backlog.as_mut().expect("a probe is for a backlog").release_route_up();
        }
    }
}
