//! Hands each session's frames to the connection that carries it. One that has streams goes on in
//! `transmit`.

use fangate_wire::Reason;

use super::Worker;
use super::ids::SessionId;
use super::outbox::FlushCause;
use crate::{Counter, Moment};

/// A cause's turn ends after this many sends or bytes, so that the kernel reads them while they are cached.
const SENDS_PER_TURN: usize = 128;
const BYTES_PER_TURN: usize = 256 << 10;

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
            sends += 1;
            bytes += self.flush(now, session);
        }
    }

    /// Gives the bytes that it moved. The session may have gone since it became due.
    fn flush(&mut self, now: Moment, id: SessionId) -> usize {
        let Some(session) = self.sessions.get(id) else { return 0 };
        let queued = self.outbox.queued_bytes(id);
        if let Some(deadline) = self.outbox.first_deadline(id) {
            self.counters.flush_delays.add(now.since(deadline));
        }
        if session.streams.is_some() {
            return self.flush_streams(now, id, queued);
        }
        let is_keeping_up = session.backlog.is_none() && queued <= self.limits.client_backlog_bytes;
        let ready = session.connection.filter(|&it| self.connections.get(it).can_send());
        let Some(connection) = ready.filter(|_| is_keeping_up) else {
            return queued + self.flush_through_backlog(now, id, queued);
        };
        if queued > 0 {
            let mut entry = self.connections.get_mut(connection);
            let sent = self.outbox.send_queue(now, id, &mut entry.connection, &mut self.actions);
            self.counters[Counter::Sends] += 1;
            self.counters[Counter::ClientBytesSent] += sent as u64;
        }
        queued
    }

    /// Gives the bytes sent.
    fn flush_through_backlog(&mut self, now: Moment, id: SessionId, queued: usize) -> usize {
        if !self.move_queue_to_backlog(id) {
            self.close(now, id, &Reason::TOO_SLOW.into());
        }
        let connection = self.sessions.get(id).and_then(|session| session.connection);
        let Some(connection) = connection.filter(|&it| self.connections.get(it).can_send()) else {
            return 0;
        };
        let mut session = self.sessions.get_mut(id);
        let Some(backlog) = &mut session.backlog else { return 0 };
        let entry = &mut *self.connections.get_mut(connection);
        if entry.send_preface(now, &mut self.actions) {
            return 0;
        }
        let connection = &mut entry.connection;
        let sent = self.outbox.send_backlog(now, backlog, queued, connection, &mut self.actions);
        session.backlog.take_if(|backlog| backlog.is_empty());
        self.counters[Counter::Sends] += 1;
        self.counters[Counter::ClientBytesSent] += sent as u64;
        sent
    }

    /// False if the backlog overflowed, and was discarded.
    #[must_use]
    pub(super) fn move_queue_to_backlog(&mut self, id: SessionId) -> bool {
        let mut session = self.sessions.get_mut(id);
        self.outbox.move_to_backlog(id, &mut session.backlog, &self.limits, &mut self.counters)
    }
}
