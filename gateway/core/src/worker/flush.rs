//! Turns clients' queues into sends: one gather, one seal and one send per client.

use std::time::Duration;

use bytes::Bytes;
use fangate_wire::Reason;
use fangate_wire::client::ToClient;
use fangate_wire::link::Delivery;
use fangate_wire::record::{HEADER_BYTES, MAX_PLAIN_BYTES, TAG_BYTES};

use super::Worker;
use super::lifecycle::encoded;
use super::outbox::pacer::Load;
use super::outbox::queues::FlushCause;
use crate::work::{Run, Span};
use crate::{ConnectionId, Counter, Moment};

/// A cause's turn ends after this many sends or bytes, so that the kernel reads them while they are cached.
const SENDS_PER_TURN: usize = 128;
const BYTES_PER_TURN: usize = 256 << 10;
/// Sealed bytes can no longer be shed or replaced, so a backlog is sealed only this far ahead.
const BACKLOG_SEND_BYTES: usize = 60 << 10;
const MAX_SPARE_BYTES: usize = 2 << 20;
/// Flushes may be this late, so that one wake-up serves many.
const TIMER_SLACK: Duration = Duration::from_micros(500);

/// Send buffers between uses.
#[derive(Default)]
pub(super) struct SpareBuffers {
    buffers: Vec<Vec<u8>>,
    bytes: usize,
}

impl SpareBuffers {
    fn take(&mut self, frame_bytes: usize) -> Vec<u8> {
        let mut buffer = self.buffers.pop().unwrap_or_default();
        self.bytes -= buffer.capacity();
        buffer.reserve(
            frame_bytes + frame_bytes.div_ceil(MAX_PLAIN_BYTES) * (HEADER_BYTES + TAG_BYTES),
        );
        buffer
    }

    pub(super) fn put(&mut self, mut buffer: Vec<u8>) {
        if self.bytes + buffer.capacity() <= MAX_SPARE_BYTES {
            self.bytes += buffer.capacity();
            buffer.clear();
            self.buffers.push(buffer);
        }
    }
}

impl Worker {
    /// Tells it how its thread spent the last while.
    pub fn handle_load(&mut self, load: Load) {
        self.pacer.handle_load(load, &self.limits);
    }

    /// With half of a link's inbox waiting to be flushed, waiting longer would only stall that link.
    fn flush_interval(&self) -> Duration {
        let is_crowded = self.store.most_memory_of_one_link() > self.limits.inbox_bytes / 2;
        if is_crowded { Duration::ZERO } else { self.pacer.interval(&self.limits) }
    }

    /// When [`Self::flush_due`] next has something to do.
    pub(super) fn flush_deadline(&self, now: Moment) -> Option<Moment> {
        if self.queues.has_urgent() {
            return Some(now);
        }
        let due = self.queues.next_turn(self.flush_interval())?.max(self.pacer.earliest_flush());
        Some(if due <= now { now } else { due + TIMER_SLACK })
    }

    /// Queues a frame of the gateway's own, in order with the backends' messages.
    pub(super) fn tell(
        &mut self,
        clients: impl IntoIterator<Item = ConnectionId>,
        frame: &ToClient<'_>,
    ) {
        self.tell_encoded(clients, encoded(frame));
    }

    pub(super) fn tell_encoded(
        &mut self,
        clients: impl IntoIterator<Item = ConnectionId>,
        bytes: impl Into<Bytes>,
    ) {
        let bytes = bytes.into();
        let run = Run { bytes: Span::new(0, bytes.len()), frames: 1, delivery: Delivery::Reliable };
        let block = self.store.hold(bytes, None);
        let piece = self.store.add(block, run);
        self.store.release(block);
        self.queues.push(clients, piece, run.bytes.len());
    }

    pub(super) fn flush_due(&mut self, now: Moment) {
        let is_tick_unfinished = self.links.iter().any(|(_, link)| link.is_tick_unfinished());
        self.pacer.set_tick_unfinished(now, is_tick_unfinished);
        if now >= self.pacer.earliest_flush() {
            self.flush_some(now, FlushCause::InTurn(self.flush_interval()));
        }
        self.flush_some(now, FlushCause::Hurried);
        self.flush_some(now, FlushCause::Full);
        self.store.forget_before(self.queues.oldest_needed().unwrap_or(self.store.next()));
    }

    fn flush_some(&mut self, now: Moment, cause: FlushCause) {
        let mut sends = 0;
        let mut bytes = 0;
        while sends < SENDS_PER_TURN
            && bytes < BYTES_PER_TURN
            && let Some(client) = self.queues.next_due(cause, now, self.store.next())
        {
            sends += 1;
            bytes += self.flush(now, client);
        }
    }

    /// Gives the bytes that it moved.
    fn flush(&mut self, now: Moment, id: ConnectionId) -> usize {
        let Some(client) = self.clients.get_mut(id as usize) else { return 0 };
        let queue = self.queues.of(id);
        let queued = queue.bytes();
        let is_keeping_up = client.backlog.is_none()
            && client.connection.can_send()
            && queued <= self.limits.client_backlog_bytes;
        if !is_keeping_up {
            return queued + self.flush_backlog(now, id, queued);
        }
        if queued > 0 {
            let pieces = queue.pieces().map(|piece| self.store.get(piece).0);
            let sent = client.connection.send(
                now,
                self.spare_buffers.take(queued),
                pieces,
                &mut self.actions,
            );
            queue.clear();
            client.charge(&mut self.charged_bytes);
            self.count_send(sent);
        }
        queued
    }

    /// A send takes more than was just queued, or a fast reader could never catch up in a burst.
    fn flush_backlog(&mut self, now: Moment, id: ConnectionId, queued: usize) -> usize {
        if !self.spill(id) {
            self.close(now, id, &Reason::TOO_SLOW.into());
        }
        let client = &mut self.clients[id as usize];
        let mut sent = 0;
        if let Some(backlog) = client.backlog.as_mut().filter(|_| client.connection.can_send()) {
            let pieces = backlog.take(BACKLOG_SEND_BYTES + queued);
            let buffer = self.spare_buffers.take(pieces.iter().map(Vec::len).sum());
            sent = client.connection.send(
                now,
                buffer,
                pieces.iter().map(Vec::as_slice),
                &mut self.actions,
            );
            client.backlog.take_if(|backlog| backlog.is_empty());
        }
        client.charge(&mut self.charged_bytes);
        self.count_send(sent);
        sent
    }

    /// Moves a client's queue to its backlog. If that overflows, both are discarded and the client
    /// must be closed.
    #[must_use]
    pub(super) fn spill(&mut self, id: ConnectionId) -> bool {
        let (client, queue) = (&mut self.clients[id as usize], self.queues.of(id));
        let fits = queue.pieces().all(|piece| {
            let (frames, run, link) = self.store.get(piece);
            let backlog = client.backlog.get_or_insert_default();
            backlog.push(frames, run.delivery, link, &mut self.counters);
            backlog.fit(self.limits.client_backlog_bytes, &mut self.counters)
        });
        queue.clear();
        client.backlog.take_if(|backlog| !fits || backlog.is_empty());
        fits
    }

    fn count_send(&mut self, bytes: usize) {
        self.counters[Counter::Sends] += u64::from(bytes > 0);
        self.counters[Counter::ClientBytesSent] += bytes as u64;
    }
}
