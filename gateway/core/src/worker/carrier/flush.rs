//! Hands a session's frames to its carrier.
//!
//! Frames go to a carrier only when it can send them at once, since they can be neither shed nor
//! replaced from then on. All others go to the session's backlog, and leave from there in order.

use fangate_wire::session::{Lane, LaneCounts};

use super::Carrier;
use crate::node::Actions;
use crate::worker::connections::Connections;
use crate::worker::datagrams::Datagrams;
use crate::worker::ids::SessionId;
use crate::worker::outbox::{Backlog, Outbox};
use crate::worker::streams::SessionStreams;
use crate::{AwsLc, ConnectionId, Counter, Counters, Limits, Moment};

/// The parts of a worker that flushing one session needs.
pub(in crate::worker) struct FlushContext<'a> {
    pub(in crate::worker) now: Moment,
    pub(in crate::worker) session: SessionId,
    pub(in crate::worker) backlog: &'a mut Option<Box<Backlog>>,
    pub(in crate::worker) limits: &'a Limits,
    pub(in crate::worker) outbox: &'a mut Outbox,
    pub(in crate::worker) connections: &'a mut Connections,
    pub(in crate::worker) datagrams: &'a mut Datagrams,
    /// Room for the frames around a stream's, in one send.
    pub(in crate::worker) scratch: &'a mut Vec<u8>,
    pub(in crate::worker) counters: &'a mut Counters,
    pub(in crate::worker) actions: &'a mut Actions,
}

/// The session's backlog overflowed and was discarded, so the session must be closed.
pub(in crate::worker) struct BacklogOverflow;

impl Carrier {
    /// The session's connection, if it has one that can send now.
    #[inline]
    fn ready_connection(&self, connections: &Connections) -> Option<ConnectionId> {
        self.connection().filter(|&it| connections.get(it).can_send())
    }

    /// Empties the session's queue of `queued` bytes, and sends what it can. Returns the bytes sent.
    #[inline]
    pub(in crate::worker) fn flush(
        &mut self,
        queued: usize,
        context: &mut FlushContext<'_>,
    ) -> Result<usize, BacklogOverflow> {
        let connection = self.ready_connection(context.connections);
        let room = match self {
            Self::Streams(state) => state.room(connection.is_some()),
            Self::Connection(_) if connection.is_some() => context.limits.client_backlog_bytes,
            Self::Connection(_) | Self::Nothing => 0,
        };
        if context.backlog.is_some() || queued > room {
            let FlushContext { session, backlog, limits, outbox, counters, .. } = context;
            if !outbox.move_to_backlog(*session, backlog, limits, counters) {
                return Err(BacklogOverflow);
            }
        }
        let sent = match (self, connection) {
            (Self::Streams(state), _) => context.send_streams(state, connection, room, queued),
            (_, Some(connection)) => context.send_plainly(connection, queued),
            (_, None) => 0,
        };
        context.backlog.take_if(|backlog| backlog.is_empty());
        context.counters[Counter::ClientBytesSent] += sent as u64;
        Ok(sent)
    }

    /// When the carrier next has something to send that is not in the session's queue. Only streams
    /// ever do.
    #[inline]
    pub(in crate::worker) fn next_send(
        &self,
        now: Moment,
        backlog: Option<&Backlog>,
        connections: &Connections,
    ) -> Option<Moment> {
        let state = self.streams()?;
        let connection = self.ready_connection(connections);
        let can_send = connection.is_some();
        let can_move_backlog =
            backlog.is_some_and(|backlog| !backlog.is_held_back()) && state.room(can_send) > 0;
        let needs_connection = connection
            .is_some_and(|it| connections.has_preface(it) || state.streams.needs_connection(now));
        if can_move_backlog || needs_connection {
            return Some(now);
        }
        state.streams.deadline(can_send)
    }
}

/// Each method returns the number of bytes sent, and takes only a connection that can send. The
/// frames are in the backlog if there is one, and otherwise in the queue.
impl FlushContext<'_> {
    #[inline]
    fn send_plainly(&mut self, connection: ConnectionId, queued: usize) -> usize {
        let Self { now, session, outbox, actions, .. } = self;
        let entry = &mut *self.connections.get_mut(connection);
        let sent = match self.backlog {
            None if queued == 0 => return 0,
            None => outbox.send_queue(*now, *session, &mut entry.connection, actions),
            Some(backlog) => {
                if entry.send_preface(*now, actions) {
                    return 0;
                }
                outbox.send_backlog(*now, backlog, queued, &mut entry.connection, actions)
            }
        };
        self.counters[Counter::Sends] += 1;
        sent
    }

    #[inline]
    fn send_streams(
        &mut self,
        state: &mut SessionStreams,
        connection: Option<ConnectionId>,
        room: usize,
        queued: usize,
    ) -> usize {
        if queued > 0 {
            state.note_flush(self.now);
        }
        if let Some(backlog) = self.backlog {
            backlog.move_front(room, queued, state.streams.tail());
        } else if let Some(connection) = connection
            && state.streams.can_send_shared(queued)
            && !self.connections.has_preface(connection)
            && self.outbox.has_long_pieces(self.session)
        {
            return self.send_shared(state, connection) + self.send_on_lane(state);
        } else {
            self.outbox.gather_queue(self.session, state.streams.tail());
        }
        self.send_on_lane(state) + connection.map_or(0, |it| self.send_on_connection(state, it))
    }

    fn send_shared(&mut self, state: &mut SessionStreams, connection: ConnectionId) -> usize {
        self.counters[Counter::Sends] += 1;
        self.outbox.send_shared(
            self.now,
            self.session,
            &mut state.streams,
            self.scratch,
            &mut self.connections.get_mut(connection).connection,
            self.actions,
        )
    }

    fn send_on_lane(&mut self, state: &mut SessionStreams) -> usize {
        let now = self.now;
        let Some(path) = state.path else { return 0 };
        // A session without a connection has nothing to fall back to.
        if let Some(shortage) = self.outbox.cpu_shortage()
            && state.connection().is_some()
            && let Some(lane) = state.streams.lane_mut()
        {
            lane.note_shortage(now, shortage);
        }
        let mut bytes = 0;
        while let Some(length) =
            self.datagrams.add(path, |out| state.streams.poll_datagram::<AwsLc>(now, out))
        {
            bytes += length;
            self.counters[Counter::DatagramsSent] += 1;
        }
        let counts = state.streams.lane_mut().map(Lane::take_counts);
        if let Some(counts) = counts.filter(|counts| *counts != LaneCounts::default()) {
            state.repairs = state.repairs.saturating_add(counts.repairs);
            self.counters[Counter::LaneRepairs] += u64::from(counts.repairs);
            self.counters[Counter::DatagramsLost] += u64::from(counts.lost);
            self.counters[Counter::LaneFailures] += u64::from(counts.failures);
            self.counters[Counter::LaneFallbacks] += u64::from(counts.fallbacks);
            self.counters[Counter::LaneSuspensions] += u64::from(counts.suspensions);
            self.counters[Counter::LaneLostSizeProbes] += u64::from(counts.lost_size_probes);
        }
        bytes
    }

    fn send_on_connection(
        &mut self,
        state: &mut SessionStreams,
        connection: ConnectionId,
    ) -> usize {
        let send = state.streams.poll_connection(self.now, self.scratch);
        if send.is_none() && !self.connections.has_preface(connection) {
            return 0;
        }
        let entry = &mut *self.connections.get_mut(connection);
        let preface = std::mem::take(&mut entry.preface);
        let pieces = match send {
            Some(send) => [&preface, send.before, send.frames, send.after],
            None => [&preface[..], &[], &[], &[]],
        };
        self.counters[Counter::Sends] += 1;
        self.outbox.send_pieces(self.now, &pieces, &mut entry.connection, self.actions)
    }
}
