//! Turns clients' queues into sends: one gather, one seal and one send per client.

use std::time::Duration;

use bytes::Bytes;
use fangate_wire::Reason;
use fangate_wire::client::ToClient;
use fangate_wire::link::Delivery;
use fangate_wire::record::{HEADER_BYTES, MAX_PLAIN_BYTES, TAG_BYTES};

use super::Worker;
use super::lifecycle::encoded;
use super::queues::Lane;
use crate::work::{Run, Span};
use crate::{ConnectionId, Counter, Moment};

/// A lane's turn ends after this many sends or bytes, so that the kernel reads them while they are cached.
const SENDS_PER_TURN: usize = 128;
const BYTES_PER_TURN: usize = 256 << 10;
/// Sealed bytes can no longer be shed or replaced, so a backlog is sealed only this far ahead.
const BACKLOG_SEND_BYTES: usize = 60 << 10;
const MAX_SPARE_BYTES: usize = 2 << 20;
/// The share of a core above which the flush interval stretches.
const TARGET_LOAD: f64 = 0.7;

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
    /// The share of the last while that this worker's thread was busy, from 0 to 1.
    ///
    /// Sends are most of the cost and their number is inverse to the interval, so scaling the
    /// interval by the load steers toward the target. It shrinks slowly, to ride out lulls.
    pub fn handle_load(&mut self, load: f64) {
        let factor = if load > 0.95 { 2.0 } else { (load / TARGET_LOAD).max(0.8) };
        self.interval = self
            .interval
            .mul_f64(factor)
            .clamp(self.limits.flush_interval, self.limits.max_flush_interval);
    }

    /// With half an inbox waiting to be flushed, waiting longer would only stall the link.
    pub(super) fn effective_interval(&self) -> Duration {
        let crowded = self.store.memory() > self.limits.inbox_bytes / 2;
        if crowded { Duration::from_micros(1) } else { self.interval }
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
        let interval = self.effective_interval();
        for lane in [Lane::InTurn, Lane::Hurried, Lane::Full] {
            let (mut sends, mut bytes) = (0, 0);
            while sends < SENDS_PER_TURN
                && bytes < BYTES_PER_TURN
                && let Some(client) = self.queues.next_due(lane, now, interval, self.store.next())
            {
                (sends, bytes) = (sends + 1, bytes + self.flush(now, client));
            }
        }
        self.store.forget_before(self.queues.oldest_needed().unwrap_or(self.store.next()));
    }

    /// Gives the bytes that it moved.
    fn flush(&mut self, now: Moment, id: ConnectionId) -> usize {
        let Some(client) = self.clients.get_mut(id as usize) else { return 0 };
        let queue = self.queues.of(id);
        let queued = queue.bytes as usize;
        let is_keeping_up = client.backlog.is_none()
            && client.connection.can_send()
            && queued <= self.limits.client_backlog_bytes;
        if !is_keeping_up {
            return queued + self.flush_backlog(now, id, queued);
        }
        if queued > 0 {
            let pieces = queue.pieces.iter().map(|&piece| self.store.get(piece).0);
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
        let fits = queue.pieces.iter().all(|&piece| {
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
