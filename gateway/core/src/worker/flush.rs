//! Flushes the sessions whose turn it is, and keeps the timers that give turns to their carriers.

use std::hint::black_box;

use fangate_wire::Reason;

use super::Worker;
use super::carrier::{BacklogOverflow, FlushContext};
use super::effort;
use super::ids::SessionId;
use super::memory::Memory;
use super::outbox::FlushCause;
use crate::Moment;
use crate::connection::Connection;

/// A cause's turn ends after this many sends or bytes, so that the kernel reads them while they are cached.
const SENDS_PER_TURN: usize = 128;
const BYTES_PER_TURN: usize = 256 << 10;
/// How many sessions are brought into the cache together.
const PREFETCHED_SESSIONS: usize = 16;

impl Worker {
    pub(super) fn flush_due(&mut self, now: Moment) {
        self.outbox.set_tick_unfinished(now, self.links.is_tick_unfinished());
        self.outbox.end_due_waits(now, &self.limits);
        if let Some(interval) = self.outbox.interval_at(now, &self.limits) {
            self.flush_some(now, FlushCause::InTurn(interval));
        }
        self.flush_some(now, FlushCause::Hurried);
        self.flush_some(now, FlushCause::Full);
        self.outbox.forget_flushed();
    }

    fn flush_some(&mut self, now: Moment, cause: FlushCause) {
        let mut sends = 0;
        let mut bytes = 0;
        while sends < SENDS_PER_TURN
            && bytes < BYTES_PER_TURN
            && let Some(session) = self.outbox.next_due(cause, now)
        {
            if sends % PREFETCHED_SESSIONS == 0 && matches!(cause, FlushCause::InTurn(_)) {
                self.prefetch_ready(now);
            }
            sends += 1;
            bytes += self.flush(now, session);
        }
    }

    /// Brings what the next flushes need into the cache.
    ///
    /// A player's state has left the cache since its last send, and a flush reaches it through a chain
    /// of pointers. The misses of several sessions overlap only in loops that do nothing else, so each
    /// loop here follows one more of those pointers.
    fn prefetch_ready(&self, now: Moment) {
        let ids = self.outbox.prefetch_ready(PREFETCHED_SESSIONS);
        let sessions = ids.filter_map(|id| self.sessions.get(id));
        for session in sessions.clone() {
            black_box((session.carrier.connection(), session.memory()));
        }
        for session in sessions.clone() {
            let connection = session.carrier.connection().map(|id| self.connections.get(id));
            let state = session.carrier.streams();
            black_box(connection.map(Connection::can_send));
            black_box(state.map(|state| (state.is_lane_working(), state.path, state.timer)));
        }
        for session in sessions {
            black_box(session.next_send(now, &self.connections));
        }
    }

    /// Flushes one session, and returns the number of bytes moved. The session may have gone since
    /// it became due.
    fn flush(&mut self, now: Moment, id: SessionId) -> usize {
        if self.sessions.get(id).is_none() {
            return 0;
        }
        let queued = self.outbox.queued_bytes(id);
        if let Some(deadline) = self.outbox.first_deadline(id) {
            self.counters.flush_delays.add(now.since(deadline));
        }
        let mut guard = self.sessions.get_mut(id);
        let session = &mut *guard;
        let mut context = FlushContext {
            now,
            session: id,
            backlog: &mut session.backlog,
            limits: &self.limits,
            outbox: &mut self.outbox,
            connections: &mut self.connections,
            datagrams: &mut self.datagrams,
            scratch: &mut self.scratch,
            counters: &mut self.counters,
            actions: &mut self.actions,
        };
        match session.carrier.flush(queued, &mut context) {
            Ok(sent) => {
                session.probe_for_route_up(now);
                session.set_timer(now, id, &self.connections, &mut self.timers);
                queued.max(sent)
            }
            Err(BacklogOverflow) => {
                drop(guard);
                self.close(now, id, &Reason::TOO_SLOW.into());
                queued
            }
        }
    }

    pub(super) fn fire_timers(&mut self, now: Moment) {
        let mut effort = self.effort();
        while !effort.is_spent()
            && let Some((moment, id)) = self.timers.pop_due(now)
        {
            effort.spend(effort::MEMBERSHIP);
            let state = self.sessions.get(id).and_then(|session| session.carrier.streams());
            if state.is_none_or(|state| state.timer != Some(moment)) {
                continue;
            }
            let mut session = self.sessions.get_mut(id);
            session.streams_mut().timer = None;
            // Most timers find that a send has made them needless.
            match session.next_send(now, &self.connections) {
                Some(due) if due <= now => self.outbox.hurry(id),
                Some(due) => self.timers.set(now, id, due, &mut session.streams_mut().timer),
                None => {}
            }
        }
    }

    /// False if the backlog overflowed, and was discarded.
    #[must_use]
    pub(super) fn move_queue_to_backlog(&mut self, id: SessionId) -> bool {
        let mut session = self.sessions.get_mut(id);
        self.outbox.move_to_backlog(id, &mut session.backlog, &self.limits, &mut self.counters)
    }
}
