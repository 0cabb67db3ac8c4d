//! Flushing a session that has streams. Its frames enter the stream only when a carrier can take
//! them at once, since they can be neither shed nor replaced from then on.

use fangate_wire::Reason;

use super::Worker;
use super::ids::SessionId;
use super::sessions::Session;
use crate::{AwsLc, Counter, Moment};

impl Worker {
    /// Gives the bytes that it moved.
    pub(super) fn flush_streams(&mut self, now: Moment, id: SessionId, queued: usize) -> usize {
        let can_send = self.can_send(&self.sessions[id]);
        let mut guard = self.sessions.get_mut(id);
        let session = &mut *guard;
        let room = session.room(can_send);
        let state = session.streams.as_deref_mut().expect("the caller has checked");
        if queued > 0 {
            state.note_flush(now);
        }
        if session.backlog.is_none()
            && state.streams.can_send_shared(queued)
            && let Some(connection) = session.connection.filter(|_| can_send)
            && !self.connections.has_preface(connection)
            && self.outbox.has_long_pieces(id)
        {
            let sent = self.outbox.send_shared(
                now,
                id,
                &mut state.streams,
                &mut self.scratch,
                &mut self.connections.get_mut(connection).connection,
                &mut self.actions,
            );
            drop(guard);
            self.counters[Counter::Sends] += 1;
            let sent = sent + self.send_on_lane(now, id);
            self.counters[Counter::ClientBytesSent] += sent as u64;
            self.set_timer(now, id);
            return sent;
        }
        if session.backlog.is_none() && queued <= room {
            self.outbox.gather_queue(id, state.streams.tail());
        } else if self.outbox.move_to_backlog(
            id,
            &mut session.backlog,
            &self.limits,
            &mut self.counters,
        ) {
            if let Some(backlog) = &mut session.backlog {
                backlog.move_front(room, queued, state.streams.tail());
            }
            session.backlog.take_if(|backlog| backlog.is_empty());
        } else {
            drop(guard);
            self.close(now, id, &Reason::TOO_SLOW.into());
            return queued;
        }
        let has_backlog = session.backlog.is_some();
        drop(guard);
        let sent = self.send_on_lane(now, id) + self.send_on_connection(now, id, can_send);
        if has_backlog {
            self.sessions.get_mut(id).probe_for_route_up(now);
        }
        self.counters[Counter::ClientBytesSent] += sent as u64;
        self.set_timer(now, id);
        queued.max(sent)
    }

    /// Has a session with streams flushed when they next have something to send.
    pub(super) fn set_timer(&mut self, now: Moment, id: SessionId) {
        if let Some(due) = self.next_send(now, &self.sessions[id]) {
            self.timers.set(now, id, due, &mut self.sessions.get_mut(id).streams_mut().timer);
        }
    }

    pub(super) fn fire_timers(&mut self, now: Moment) {
        let mut effort = self.effort();
        while !effort.is_spent()
            && let Some((moment, id)) = self.timers.pop_due(now)
        {
            effort.spend(super::effort::MEMBERSHIP);
            let state = self.sessions.get(id).and_then(|session| session.streams.as_ref());
            if state.is_none_or(|state| state.timer != Some(moment)) {
                continue;
            }
            self.sessions.get_mut(id).streams_mut().timer = None;
            // Most timers find that a send has made them needless.
            if self.next_send(now, &self.sessions[id]).is_some_and(|due| due <= now) {
                self.outbox.hurry(id);
            } else {
                self.set_timer(now, id);
            }
        }
    }

    #[inline]
    fn next_send(&self, now: Moment, session: &Session) -> Option<Moment> {
        let streams = &session.streams.as_ref()?.streams;
        let can_send = self.can_send(session);
        let has_preface = session.connection.is_some_and(|id| self.connections.has_preface(id));
        let can_move_backlog =
            session.backlog.as_ref().is_some_and(|backlog| !backlog.is_held_back())
                && session.room(can_send) > 0;
        if can_move_backlog || (can_send && (has_preface || streams.needs_connection(now))) {
            return Some(now);
        }
        streams.deadline(can_send)
    }

    #[inline]
    fn can_send(&self, session: &Session) -> bool {
        session.connection.is_some_and(|id| self.connections.get(id).can_send())
    }

    /// Gives the bytes sent.
    fn send_on_lane(&mut self, now: Moment, id: SessionId) -> usize {
        let mut session = self.sessions.get_mut(id);
        let state = session.streams_mut();
        let Some(path) = state.path else { return 0 };
        let mut bytes = 0;
        while let Some(length) =
            self.datagrams.add(path, |out| state.streams.poll_datagram::<AwsLc>(now, out))
        {
            bytes += length;
            self.counters[Counter::DatagramsSent] += 1;
        }
        if let Some(lane) = state.streams.lane_mut() {
            let counts = lane.take_counts();
            state.repairs = state.repairs.saturating_add(counts.repairs);
            self.counters[Counter::LaneRepairs] += u64::from(counts.repairs);
            self.counters[Counter::DatagramsLost] += u64::from(counts.lost);
            self.counters[Counter::LaneFailures] += u64::from(counts.failures);
        }
        bytes
    }

    /// Gives the bytes sent.
    fn send_on_connection(&mut self, now: Moment, id: SessionId, can_send: bool) -> usize {
        let mut session = self.sessions.get_mut(id);
        let Some(connection) = session.connection.filter(|_| can_send) else { return 0 };
        let entry = &mut *self.connections.get_mut(connection);
        let preface = std::mem::take(&mut entry.preface);
        let pieces = match session.streams_mut().streams.poll_connection(now, &mut self.scratch) {
            Some(send) => [&preface, send.before, send.frames, send.after],
            None if preface.is_empty() => return 0,
            None => [&preface[..], &[], &[], &[]],
        };
        self.counters[Counter::Sends] += 1;
        self.outbox.send_pieces(now, &pieces, &mut entry.connection, &mut self.actions)
    }
}
