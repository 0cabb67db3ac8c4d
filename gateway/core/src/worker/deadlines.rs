//! The deadlines of sessions and connections, and heartbeats.

use std::time::Duration;

use fangate_wire::Reason;
use fangate_wire::client::ToClient;

use super::Worker;
use super::carrier::Carrier;
use super::effort::{self, Effort};
use super::ids::SessionId;
use super::routes::Routes;
use super::streams::Expiry;
use crate::connection::Silence;
use crate::{ConnectionId, Moment};

impl Worker {
    /// Goes on checking deadlines, and sends the heartbeats that are due.
    pub(super) fn continue_sweep(&mut self, now: Moment) {
        let slots = self.sessions.slot_count().max(self.connections.slot_count());
        if self.sweep.start_if_due(now, self.limits.sweep_period(), slots) {
            self.outbox.shrink();
            self.endings.forget_stale(now);
        }
        let mut effort = self.effort();
        let mut needing_heartbeats = Vec::new();
        while let Some(index) = self.sweep.next(&mut effort) {
            if self.connections.is_dismissed(index as ConnectionId) {
                let mut entry = self.connections.get_mut(index as ConnectionId);
                entry.connection.enforce_close_deadline(now, &mut self.actions);
            }
            let id = SessionId::from_index(index);
            if let Err(reason) =
                self.check_connection(now, id, &mut needing_heartbeats, &mut effort)
            {
                effort.spend(effort::SESSION_CHANGE);
                self.lose_connection(now, id, &reason.into());
            }
            if let Err(reason) = self.check_streams(now, id) {
                effort.spend(effort::SESSION_CHANGE);
                self.close(now, id, &reason.into());
            }
            if self
                .sessions
                .get(id)
                .is_some_and(|it| it.routes.is_overdue(now, &self.links, &self.limits))
            {
                let changes = self.change_routes(now, id, Routes::enforce_deadlines);
                effort.spend(changes * effort::SESSION_CHANGE);
            }
        }
        if !needing_heartbeats.is_empty() {
            self.outbox.queue_frame(needing_heartbeats, &ToClient::Heartbeat);
        }
    }

    /// Moves every deadline by a time in which the worker did not run.
    pub(super) fn postpone_deadlines(&mut self, now: Moment, absence: Duration) {
        if let Some(deadline) = &mut self.drain_deadline {
            *deadline += absence;
        }
        self.sessions.postpone_deadlines(now, absence, &self.limits);
        self.connections.postpone_deadlines(absence);
    }

    /// Checks the streams of the session in this slot, if any. An error closes the session.
    fn check_streams(&mut self, now: Moment, id: SessionId) -> Result<(), Reason> {
        let Some(state) = self.sessions.get(id).and_then(|it| it.carrier.streams()) else {
            return Ok(());
        };
        let should_shrink = state.should_shrink(now);
        match state.expiry(now, &self.limits, self.drain_deadline.is_some()) {
            None => {}
            Some(Expiry::GoAway(reason)) => self.go_away(now, id, reason),
            Some(Expiry::End(reason)) => return Err(reason),
        }
        if should_shrink {
            self.sessions.get_mut(id).streams_mut().shrink(now);
        }
        Ok(())
    }

    /// Checks the connection of the session in this slot, if any. An error ends the connection.
    fn check_connection(
        &mut self,
        now: Moment,
        id: SessionId,
        needing_heartbeats: &mut Vec<SessionId>,
        effort: &mut Effort,
    ) -> Result<(), Reason> {
        let Some(connection) = self.sessions.get(id).and_then(|it| it.carrier.connection()) else {
            return Ok(());
        };
        let connection = &mut self.connections.get_mut(connection).connection;
        if !connection.is_open() {
            if connection.enforce_close_deadline(now, &mut self.actions) {
                effort.spend(effort::SESSION_CHANGE);
            }
            return Ok(());
        }
        if self.drain_deadline.is_some_and(|deadline| now >= deadline) {
            return Err(Reason::GOING_AWAY);
        }
        match connection.check_silence(now, self.limits.idle_timeout, &mut self.actions) {
            Silence::Tolerable => {}
            Silence::Suspected => effort.spend(effort::SESSION_CHANGE),
            Silence::Confirmed => return Err(Reason::IDLE_TIMEOUT),
        }
        let lead = self.limits.sweep_period();
        if !connection.needs_heartbeat(now, self.limits.heartbeat_interval, lead) {
            return Ok(());
        }
        // A `Heartbeat` would go through the queue, and be counted as part of the stream.
        if let Carrier::Streams(state) = &mut self.sessions.get_mut(id).carrier {
            state.streams.acknowledge_by(now);
            self.outbox.hurry(id);
        } else {
            needing_heartbeats.push(id);
        }
        Ok(())
    }
}
