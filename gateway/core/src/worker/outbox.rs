//! Everything between a message for a session and the send that carries it.
//!
//! A message is stored once ([`store`]) and queued for each recipient ([`queues`]). When the first
//! of a queue's [`waits`] has ended and the [`pacer`] allows, the queue is gathered, encrypted and
//! sent. A queue that cannot be sent is copied to the session's [`Backlog`], so that no slow client
//! holds a batch.

mod backlog;
mod pacer;
mod queues;
mod spare_buffers;
mod store;
mod waits;

use std::time::Duration;

use bytes::Bytes;
use fangate_wire::client::ToClient;
use fangate_wire::link::Delivery;
use fangate_wire::session::CpuShortage;
use fangate_wire::session::Streams;

use self::backlog::BACKLOG_SEND_BYTES;
pub(super) use self::backlog::Backlog;
pub use self::pacer::Load;
use self::pacer::Pacer;
pub(super) use self::queues::FlushCause;
use self::queues::{Pieces, Queues};
use self::spare_buffers::SpareBuffers;
pub(super) use self::store::BlockId;
use self::store::FrameStore;
use self::waits::Due;
use super::ids::SessionId;
use crate::connection::Connection;
use crate::ids::LinkId;
use crate::node::Actions;
use crate::work::Run;
use crate::{Counters, Limits, Moment};

/// Flushes may be this late, so that one wake-up serves many.
const TIMER_SLACK: Duration = Duration::from_micros(500);
/// Pieces that are shorter than this on average are cheaper to copy than to share.
const SHARED_PIECE_BYTES: usize = 512;

#[derive(Default)]
pub(super) struct Outbox {
    store: FrameStore,
    queues: Queues,
    pacer: Pacer,
    spare_buffers: SpareBuffers,
}

/// The frames of a queue's pieces. It is a type of its own so that it can be inlined into the
/// loop that gathers them.
struct Frames<'a> {
    pieces: Pieces<'a>,
    store: &'a FrameStore,
}

impl<'a> Iterator for Frames<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        Some(self.store.get(self.pieces.next()?).0)
    }
}

/// Storing and queueing.
impl Outbox {
    pub(super) fn make_room_for(&mut self, session: SessionId) {
        self.queues.make_room_for(session);
    }

    /// Holds a link's batch until [`Self::release_batch`], and then until its messages are flushed.
    pub(super) fn hold_batch(&mut self, now: Moment, frames: Bytes, link: LinkId) -> BlockId {
        self.store.hold(frames, Some((link, now)))
    }

    /// No more of the batch will be queued.
    pub(super) fn release_batch(&mut self, block: BlockId) {
        self.store.release(block);
    }

    /// A link, and the bytes of one of its batches that is no longer held.
    pub(super) fn pop_freed_batch(&mut self) -> Option<(LinkId, usize)> {
        self.store.pop_freed()
    }

    pub(super) fn holds_batches(&self) -> bool {
        self.store.holds_batches()
    }

    pub(super) fn stored_bytes(&self) -> usize {
        self.store.bytes()
    }

    /// Queues part of a batch for each recipient, and returns their number.
    #[inline]
    pub(super) fn queue_run(
        &mut self,
        recipients: impl IntoIterator<Item = SessionId>,
        block: BlockId,
        run: Run,
    ) -> u64 {
        let piece = self.store.add(block, run);
        let deadline = if run.wait_ms > 0 { self.store.deadline(piece as u32) } else { None };
        self.queues.push(recipients, piece, run.bytes.len(), Due::by(deadline))
    }

    /// Queues a frame of the gateway's own, in order with the backends' messages.
    pub(super) fn queue_frame(
        &mut self,
        recipients: impl IntoIterator<Item = SessionId>,
        frame: &ToClient<'_>,
    ) {
        self.queue_encoded(recipients, encode(frame).into());
    }

    pub(super) fn queue_encoded(
        &mut self,
        recipients: impl IntoIterator<Item = SessionId>,
        frame: Bytes,
    ) {
        let run = Run::whole(frame.len());
        let block = self.store.hold(frame, None);
        self.queue_run(recipients, block, run);
        self.store.release(block);
    }

    /// Whether some queue must be flushed before more is queued.
    #[inline]
    pub(super) fn has_full_queue(&self) -> bool {
        self.queues.has_full()
    }

    /// A session's queued frames, each with its class and its link.
    pub(super) fn queued(
        &self,
        session: SessionId,
    ) -> impl Iterator<Item = (&[u8], Delivery, Option<LinkId>)> {
        self.queues.pieces_of(session).map(|piece| {
            let (frames, run, link) = self.store.get(piece);
            (frames, run.delivery, link)
        })
    }

    pub(super) fn discard_queue(&mut self, session: SessionId) {
        self.queues.of(session).clear();
    }

    /// Frees the spare memory that a burst left behind.
    pub(super) fn shrink(&mut self) {
        self.store.shrink();
        self.queues.shrink();
    }
}

/// Deciding whose turn it is.
impl Outbox {
    pub(super) fn handle_load(&mut self, load: Load, limits: &Limits) {
        self.pacer.handle_load(load, limits);
    }

    #[inline]
    pub(super) fn cpu_shortage(&self) -> Option<CpuShortage> {
        self.pacer.cpu_shortage()
    }

    /// While an upgrade waits for the queues to empty, nothing waits on purpose.
    pub(super) fn set_settling(&mut self, is_settling: bool) {
        self.pacer.set_settling(is_settling);
    }

    pub(super) fn set_tick_unfinished(&mut self, now: Moment, is_unfinished: bool) {
        self.pacer.set_tick_unfinished(now, is_unfinished);
    }

    /// Has a session flushed out of turn.
    pub(super) fn hurry(&mut self, session: SessionId) {
        self.queues.hurry(session);
    }

    /// Lets nothing that is queued for a session wait any longer. Unlike [`Self::hurry`], this leaves
    /// the session to the pacer.
    pub(super) fn end_wait(&mut self, session: SessionId) {
        self.queues.end_wait(session);
    }

    /// Schedules a flush for each session whose first deadline has come.
    pub(super) fn end_due_waits(&mut self, now: Moment, limits: &Limits) {
        let until = if self.allows_waiting(limits) { now } else { now + Duration::MAX };
        self.queues.end_waits(until, self.store.next());
    }

    /// The interval between one session's sends. `None` while sends wait for the rest of a tick.
    pub(super) fn interval_at(&self, now: Moment, limits: &Limits) -> Option<Duration> {
        (now >= self.pacer.earliest_flush()).then(|| self.interval(limits))
    }

    /// The next session with this cause. The caller must flush it before it queues anything.
    #[inline]
    pub(super) fn next_due(&mut self, cause: FlushCause, now: Moment) -> Option<SessionId> {
        self.queues.next_due(cause, now, self.store.next())
    }

    /// Brings the queues of the next `count` sessions that are ready into the cache, and returns those.
    #[inline]
    pub(super) fn prefetch_ready(&self, count: usize) -> impl Iterator<Item = SessionId> + Clone {
        let sessions = self.queues.ready().take(count);
        for session in sessions.clone() {
            self.queues.prefetch(session);
        }
        sessions
    }

    /// When a session is next due.
    pub(super) fn deadline(&self, now: Moment, limits: &Limits) -> Option<Moment> {
        if self.queues.has_urgent() {
            return Some(now);
        }
        let turn = self.queues.next_turn(self.interval(limits)).map(|turn| {
            let due = turn.max(self.pacer.earliest_flush());
            if due <= now { now } else { due + TIMER_SLACK }
        });
        let end_of_wait = self.queues.next_end_of_wait();
        let end_of_wait =
            end_of_wait.map(|end| if self.allows_waiting(limits) { end } else { now });
        turn.into_iter().chain(end_of_wait).min()
    }

    fn interval(&self, limits: &Limits) -> Duration {
        if self.is_crowded(limits) { Duration::ZERO } else { self.pacer.interval(limits) }
    }

    fn allows_waiting(&self, limits: &Limits) -> bool {
        !self.pacer.is_settling() && !self.is_crowded(limits)
    }

    /// With half of a link's inbox waiting to be flushed, waiting longer would only stall that link.
    fn is_crowded(&self, limits: &Limits) -> bool {
        self.store.most_memory_of_one_link() > limits.inbox_bytes / 2
    }
}

/// Flushing.
impl Outbox {
    #[inline]
    pub(super) fn queued_bytes(&mut self, session: SessionId) -> usize {
        self.queues.of(session).bytes()
    }

    /// Gathers a session's queue, encrypts it and sends it in one send. Returns the number of bytes
    /// sent.
    #[inline]
    pub(super) fn send_queue(
        &mut self,
        now: Moment,
        session: SessionId,
        connection: &mut Connection,
        actions: &mut Actions,
    ) -> usize {
        let queue = self.queues.of(session);
        let buffer = self.spare_buffers.take(queue.bytes());
        let pieces = Frames { pieces: queue.pieces(), store: &self.store };
        let sent = connection.send(now, buffer, pieces, actions);
        queue.clear();
        sent
    }

    /// Moves a session's queue to its backlog. False if that overflows: both are then discarded,
    /// and the session must be closed.
    #[must_use]
    pub(super) fn move_to_backlog(
        &mut self,
        session: SessionId,
        backlog: &mut Option<Box<Backlog>>,
        limits: &Limits,
        counters: &mut Counters,
    ) -> bool {
        let queue = self.queues.of(session);
        let mut fits = true;
        for piece in queue.pieces() {
            let (frames, run, link) = self.store.get(piece);
            let backlog = backlog.get_or_insert_default();
            backlog.push(frames, run.delivery, link, counters);
            fits = backlog.fit(limits.client_backlog_bytes, counters);
            if !fits {
                break;
            }
        }
        queue.clear();
        backlog.take_if(|backlog| !fits || backlog.is_empty());
        fits
    }

    /// Puts a `RouteUp` behind all that the session has queued, where it stays until it is released.
    pub(super) fn withhold_route_up(
        &mut self,
        session: SessionId,
        route: u8,
        backlog: &mut Backlog,
        counters: &mut Counters,
    ) {
        // The queue is short, and the next frames for the session enforce the backlog's limit.
        let queue = self.queues.of(session);
        for piece in queue.pieces() {
            let (frames, run, link) = self.store.get(piece);
            backlog.push(frames, run.delivery, link, counters);
        }
        queue.clear();
        backlog.push_withheld(&encode(&ToClient::RouteUp { route }), route);
        self.hurry(session);
    }

    /// Sends the front of a backlog, and returns the bytes sent. It takes more than the `just_added`
    /// bytes, or a fast reader could never catch up in a burst.
    pub(super) fn send_backlog(
        &mut self,
        now: Moment,
        backlog: &mut Backlog,
        just_added: usize,
        connection: &mut Connection,
        actions: &mut Actions,
    ) -> usize {
        let pieces = backlog.take(BACKLOG_SEND_BYTES + just_added);
        self.send_pieces(now, &pieces, connection, actions)
    }

    /// Sends `pieces` in one send, and returns the number of bytes sent.
    #[inline]
    pub(super) fn send_pieces(
        &mut self,
        now: Moment,
        pieces: &[impl AsRef<[u8]>],
        connection: &mut Connection,
        actions: &mut Actions,
    ) -> usize {
        let pieces = pieces.iter().map(AsRef::as_ref);
        let buffer = self.spare_buffers.take(pieces.clone().map(<[u8]>::len).sum());
        connection.send(now, buffer, pieces, actions)
    }

    /// Whether a session's queue is worth [`Self::send_shared`].
    #[inline]
    pub(super) fn has_long_pieces(&mut self, session: SessionId) -> bool {
        let queue = self.queues.of(session);
        queue.pieces().nth(queue.bytes() / SHARED_PIECE_BYTES).is_none()
    }

    /// Sends a session's queue as the next part of its stream, which keeps the pieces without a
    /// copy of its own. Returns the number of bytes sent.
    pub(super) fn send_shared(
        &mut self,
        now: Moment,
        session: SessionId,
        streams: &mut Streams,
        scratch: &mut Vec<u8>,
        connection: &mut Connection,
        actions: &mut Actions,
    ) -> usize {
        let queue = self.queues.of(session);
        let runs = queue.pieces().map(|piece| self.store.share(piece));
        let (before, after) = streams.send_shared(now, runs, scratch);
        let buffer = self.spare_buffers.take(before.len() + queue.bytes() + after.len());
        let frames = Frames { pieces: queue.pieces(), store: &self.store };
        let pieces = [before].into_iter().chain(frames).chain([after]);
        let sent = connection.send(now, buffer, pieces, actions);
        queue.clear();
        sent
    }

    /// Moves a session's queue to the end of `out`.
    #[inline]
    pub(super) fn gather_queue(&mut self, session: SessionId, out: &mut Vec<u8>) {
        let queue = self.queues.of(session);
        out.reserve(queue.bytes());
        for frames in (Frames { pieces: queue.pieces(), store: &self.store }) {
            out.extend_from_slice(frames);
        }
        queue.clear();
    }

    /// The deadline of the first frames in a session's queue, if they are a backend's.
    #[inline]
    pub(super) fn first_deadline(&mut self, session: SessionId) -> Option<Moment> {
        self.store.deadline(self.queues.of(session).pieces().next()?)
    }

    /// The deadline of each of the backends' pieces in a session's queue.
    pub(super) fn deadlines(&self, session: SessionId) -> impl Iterator<Item = Moment> {
        self.queues.pieces_of(session).filter_map(|piece| self.store.deadline(piece))
    }

    /// Takes back the buffer of a send that is done.
    pub(super) fn recycle(&mut self, buffer: Vec<u8>) {
        self.spare_buffers.put(buffer);
    }

    /// Lets go of the frames that no queue names any more.
    pub(super) fn forget_flushed(&mut self) {
        self.store.forget_before(self.queues.oldest_needed().unwrap_or(self.store.next()));
    }

    /// `is_active` says which sessions may have anything queued.
    pub(super) fn check_invariants(&self, is_active: impl Fn(SessionId) -> bool) {
        self.store.check_invariants();
        self.queues.check_invariants(self.store.pieces(), is_active);
        self.queues.check_waits(|piece| self.store.deadline(piece));
    }
}

pub(super) fn encode(frame: &ToClient<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    frame.encode(&mut bytes);
    bytes
}
