//! A session's two streams, which both of its ends keep alike.
//!
//! A stream is a run of frames, and a *position* counts its bytes. It has up to two carriers: the
//! connection, and the datagram lane. The sender keeps what is not acknowledged, so it can send that
//! again on either, or on the session's next connection.
//!
//! The connection never leaves a gap: each of its sends starts no later than the first byte that
//! only the lane has carried and that is not acknowledged.

mod frames;
mod incoming;
mod lane;
mod outgoing;
mod round_trip;
mod saved;
mod shared_runs;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::frames::{ACK, SEEK, SESSION, write_seek};
pub use self::frames::{Ack, SessionRequest, SessionTerms, StreamError, is_in_stream, next_frame};
use self::incoming::Incoming;
pub use self::lane::{
    Arrival, CHALLENGE_BYTES, Challenge, CpuShortage, Lane, LaneCipher, LaneCounts, LaneKeys,
    MAX_DATAGRAM_BYTES, MAX_LANE_ID_BYTES,
};
use self::outgoing::Outgoing;
use self::round_trip::{RoundTrip, Stamps};
pub use self::saved::{SavedLane, SavedStreams};
use crate::Moment;
use crate::record::Cipher;

/// How long an acknowledgement on the connection may wait for a send that it can join.
const ACK_DELAY: Duration = Duration::from_millis(250);
/// A busy connection carries an acknowledgement at least this often, for the sake of its stamp.
const STAMP_INTERVAL: Duration = Duration::from_secs(1);

/// Whether the frames before a `Close` keep within the other end's flow-control window.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WindowAtClose {
    /// The frames beyond the window are dropped. A client must do this.
    Respect,
    /// Every frame is sent. Only a gateway may do this.
    Exceed,
}

/// One end of a session's streams.
///
/// - To send, append frames to [`tail`](Self::tail).
/// - To receive, give it each frame from the connection ([`take_frame`](Self::take_frame),
///   [`handle_ack`](Self::handle_ack), [`handle_seek`](Self::handle_seek), and after a run of them
///   [`end_input`](Self::end_input)) and each datagram ([`handle_datagram`](Self::handle_datagram)).
///   After either, take the frames of [`pop_ready`](Self::pop_ready).
/// - After any of that, and at the [`deadline`](Self::deadline), send each datagram of
///   [`poll_datagram`](Self::poll_datagram), and then, once the connection can take it, what
///   [`poll_connection`](Self::poll_connection) gives.
#[derive(Debug)]
pub struct Streams {
    outgoing: Outgoing,
    incoming: Incoming,
    /// Every byte before this position is acknowledged, or was handed to the lane or the
    /// connection.
    sent: u64,
    /// Where the other end expects the connection's next stream frame to start.
    cursor: u64,
    /// Where the stream ended when the last probe left.
    probed: u64,
    /// The most that this end keeps unacknowledged, whatever the other end's window.
    max_unacknowledged: usize,
    /// When the connection must send the next acknowledgement. `None` if none is owed.
    ack_due: Option<Moment>,
    wants_probe: bool,
    last_ack_sent: Moment,
    /// The receiving cursor when the last run of input ended.
    cursor_at_last_input: u64,
    stamps: Stamps,
    round_trip: RoundTrip,
    lane: Option<Box<Lane>>,
}

/// One send on the connection, in this order.
#[derive(Debug)]
pub struct ConnectionSend<'a> {
    /// A `Seek`, or nothing.
    pub before: &'a [u8],
    /// Frames of the stream, or none.
    pub frames: &'a [u8],
    /// An `Ack`, or nothing.
    pub after: &'a [u8],
    /// Whether the other end must answer it.
    pub needs_answer: bool,
}

/// Setting up.
impl Streams {
    /// New streams, for which this end grants `window` bytes. Nothing is sent until
    /// [`connect`](Self::connect).
    pub fn new(window: u32, max_unacknowledged: usize) -> Self {
        Self {
            outgoing: Outgoing::default(),
            incoming: Incoming::new(window),
            sent: 0,
            cursor: 0,
            probed: 0,
            max_unacknowledged,
            ack_due: None,
            wants_probe: false,
            last_ack_sent: Moment::START,
            cursor_at_last_input: 0,
            stamps: Stamps::default(),
            round_trip: RoundTrip::default(),
            lane: None,
        }
    }

    /// Returns this end's position and window, for a `Hello` or a `Session` frame.
    pub fn grant(&mut self) -> (u64, u32) {
        (self.incoming.position(), self.incoming.grant())
    }

    /// Whether a new connection can continue without a gap for a peer that reports `position`. With
    /// a lane, the peer may have received and acknowledged more since its report.
    pub fn can_resume_at(&self, position: u64) -> bool {
        let is_kept = position >= self.outgoing.acknowledged() || self.lane.is_some();
        is_kept && self.outgoing.was_sent(position)
    }

    /// Starts on a new connection, with the other end's position and window, and the lane that
    /// comes with it. All that is not acknowledged is sent again.
    pub fn connect(
        &mut self,
        position: u64,
        window: u32,
        lane: Option<Lane>,
    ) -> Result<(), StreamError> {
        self.outgoing.acknowledge(position, window)?;
        self.incoming.seek(0)?;
        self.outgoing.unshare();
        self.sent = self.outgoing.acknowledged();
        self.cursor = 0;
        self.cursor_at_last_input = 0;
        self.ack_due = None;
        self.wants_probe = false;
        self.stamps = Stamps::default();
        self.lane = lane.map(Box::new);
        Ok(())
    }

    /// The lane, whether or not it works.
    #[inline]
    pub fn lane(&self) -> Option<&Lane> {
        self.lane.as_deref()
    }

    /// The lane, whether or not it works.
    #[inline]
    pub fn lane_mut(&mut self) -> Option<&mut Lane> {
        self.lane.as_deref_mut()
    }

    /// Appends all that the connection has yet to carry to `out`, so that a `Close` can follow it.
    pub fn finish(self, window: WindowAtClose, out: &mut Vec<u8>) {
        let start = self.next_for_connection();
        let end = match window {
            WindowAtClose::Respect => self.outgoing.end_in_window(self.sent),
            WindowAtClose::Exceed => self.outgoing.end(),
        };
        if start != self.cursor {
            write_seek(out, start).end();
        }
        out.extend_from_slice(self.outgoing.get(start, end));
    }
}

/// Receiving.
impl Streams {
    /// Counts a stream frame of `length` bytes from the connection. Returns false if the frame is a
    /// duplicate, which the caller must skip.
    #[inline(always)]
    pub fn take_frame(&mut self, length: usize) -> Result<bool, StreamError> {
        self.incoming.take_frame(length)
    }

    /// Whether the connection's next stream frames have not come before.
    #[inline]
    pub fn expects_new_frames(&self) -> bool {
        self.incoming.cursor() == self.incoming.position()
    }

    /// Counts a run of such frames at once, with their lengths.
    #[inline]
    pub fn take_new_frames(&mut self, bytes: usize) {
        self.incoming.take_new_frames(bytes);
    }

    /// Fails if the connection's next stream frame would be new and beyond the window. A client
    /// does not check this, since a gateway that closes may exceed the window.
    #[inline]
    pub fn check_window(&self) -> Result<(), StreamError> {
        let start = self.incoming.cursor();
        if start >= self.incoming.limit().max(self.incoming.position()) {
            return Err(StreamError::BeyondWindow(start));
        }
        Ok(())
    }

    /// Takes a `Seek` from the connection.
    pub fn handle_seek(&mut self, position: u64) -> Result<(), StreamError> {
        // The frames that follow may end where earlier ones did, and still need an answer.
        self.cursor_at_last_input = u64::MAX;
        self.incoming.seek(position)
    }

    /// Applies an `Ack` from the connection, and returns its round-trip sample.
    pub fn handle_ack(&mut self, now: Moment, ack: Ack) -> Result<Option<Duration>, StreamError> {
        self.outgoing.acknowledge(ack.position, ack.window)?;
        self.sent = self.sent.max(self.outgoing.acknowledged());
        if let Some(lane) = &mut self.lane {
            lane.note_position(self.outgoing.acknowledged());
        }
        self.stamps.hold(now, ack.stamp);
        if ack.is_probe {
            self.acknowledge_by(now);
        }
        let sample = Stamps::measure(now, ack.echo);
        if let Some(sample) = sample {
            self.round_trip.add(sample);
        }
        Ok(sample)
    }

    /// Ends a run of input from the connection, and says whether it had any stream frame.
    ///
    /// Part of a frame is acknowledged too, or a long one on a slow path would look like silence.
    pub fn end_input(&mut self, now: Moment, has_part_of_a_frame: bool) -> bool {
        let had_frames = self.incoming.cursor() != self.cursor_at_last_input;
        self.cursor_at_last_input = self.incoming.cursor();
        if self.incoming.should_grant() {
            self.acknowledge_by(now);
        } else if had_frames || has_part_of_a_frame {
            self.acknowledge_by(now + ACK_DELAY);
        }
        had_frames
    }

    /// Decrypts a datagram, without its lane id, in place. Returns `None`, and changes nothing, if
    /// the datagram is not authentic or is a replay, or if there is no lane.
    pub fn handle_datagram<'a, C: Cipher>(
        &mut self,
        now: Moment,
        datagram: &'a mut [u8],
    ) -> Result<Option<Arrival<'a>>, StreamError> {
        let Some(lane) = &mut self.lane else { return Ok(None) };
        let ends = (&mut self.outgoing, &mut self.incoming);
        let arrival = lane.receive::<C>(now, datagram, ends, self.cursor)?;
        self.sent = self.sent.max(self.outgoing.acknowledged());
        Ok(arrival)
    }

    /// Frames that came early by the lane, and are next now.
    #[inline]
    pub fn pop_ready(&mut self) -> Option<Vec<u8>> {
        self.incoming.pop_ready()
    }

    /// Pauses or continues receiving. A paused end stops extending the other end's window. Returns
    /// whether the state has changed.
    pub fn set_paused(&mut self, now: Moment, is_paused: bool) -> bool {
        let has_changed = self.incoming.set_paused(is_paused);
        if has_changed && !is_paused {
            self.acknowledge_by(now);
        }
        has_changed
    }

    /// Makes the connection send an acknowledgement no later than `due`.
    pub fn acknowledge_by(&mut self, due: Moment) {
        self.ack_due = Some(self.ack_due.map_or(due, |earlier| earlier.min(due)));
    }
}

/// Sending.
impl Streams {
    /// The end of the outgoing stream. Append whole stream frames to it, and change nothing else.
    #[inline]
    pub fn tail(&mut self) -> &mut Vec<u8> {
        self.outgoing.tail()
    }

    /// How many more bytes could leave at once. It is 0 while earlier ones wait for a carrier.
    #[inline]
    pub fn room(&self) -> usize {
        if self.has_unsent() {
            return 0;
        }
        let in_window = self.outgoing.limit().saturating_sub(self.outgoing.end());
        self.max_unacknowledged.saturating_sub(self.outgoing.len()).min(in_window as usize)
    }

    #[inline]
    fn has_unsent(&self) -> bool {
        self.sent < self.outgoing.end()
    }

    /// Makes the connection ask for an acknowledgement.
    pub fn probe(&mut self, now: Moment) {
        self.wants_probe = true;
        self.acknowledge_by(now);
    }

    /// Makes the connection repeat all that only the lane has carried, so that the next `Ack` on
    /// the connection arrives behind every frame that has been sent so far.
    pub fn repeat_on_connection(&mut self) {
        self.sent = self.next_for_connection();
        if let Some(lane) = &mut self.lane {
            lane.refuse(self.outgoing.end());
        }
    }

    /// Appends the lane's next datagram to `out`. Returns false if there is none.
    #[inline]
    pub fn poll_datagram<C: Cipher>(&mut self, now: Moment, out: &mut Vec<u8>) -> bool {
        let floor = self.next_for_connection();
        let Some(lane) = &mut self.lane else { return false };
        if !lane.recover(now, floor, &self.outgoing) {
            self.sent = floor;
        }
        let end = self.outgoing.end_in_window(self.sent);
        if self.sent < end && lane.accept(now, self.sent..end, &self.outgoing) {
            self.sent = end;
            self.outgoing.note_sent(end);
        }
        lane.poll::<C>(now, floor, &self.outgoing, &mut self.incoming, out)
    }

    /// Whether [`poll_connection`](Self::poll_connection) would return anything.
    #[inline]
    pub fn needs_connection(&self, now: Moment) -> bool {
        self.has_sendable() || self.ack_due.is_some_and(|due| due <= now)
    }

    /// The connection's next send. `scratch` is room for the frames around the stream's.
    #[inline]
    pub fn poll_connection<'a>(
        &'a mut self,
        now: Moment,
        scratch: &'a mut Vec<u8>,
    ) -> Option<ConnectionSend<'a>> {
        if !self.needs_connection(now) {
            return None;
        }
        scratch.clear();
        let start = self.next_for_connection();
        let mut end = start;
        if self.has_sendable() {
            end = self.outgoing.end_in_window(self.sent);
            self.hand_to_connection(start, end, scratch);
        }
        let needs_answer = start < end || self.wants_probe;
        let (before, after) = self.add_ack(now, scratch);
        Some(ConnectionSend { before, frames: self.outgoing.get(start, end), after, needs_answer })
    }

    /// Whether [`send_shared`](Self::send_shared) takes this many bytes now: they are too many for a
    /// lane, they have room, and the connection has nothing earlier to carry.
    #[inline]
    pub fn can_send_shared(&self, bytes: usize) -> bool {
        Lane::is_bulk(bytes as u64)
            && bytes <= self.room()
            && self.next_for_connection() == self.outgoing.end()
    }

    /// Appends runs of whole frames without copying them. The caller must send them on the
    /// connection at once, between the two slices that this returns.
    pub fn send_shared<'a>(
        &mut self,
        now: Moment,
        runs: impl Iterator<Item = Arc<[u8]>>,
        scratch: &'a mut Vec<u8>,
    ) -> (&'a [u8], &'a [u8]) {
        let start = self.next_for_connection();
        assert_eq!(start, self.outgoing.end(), "the connection would leave a gap");
        scratch.clear();
        self.outgoing.push_shared(runs);
        let end = self.outgoing.end();
        self.hand_to_connection(start, end, scratch);
        if let Some(lane) = &mut self.lane {
            lane.refuse(end);
        }
        self.add_ack(now, scratch)
    }

    /// Appends an `Ack` if one should join this send. Returns what `scratch` held before, and the
    /// `Ack`.
    #[inline]
    fn add_ack<'a>(&mut self, now: Moment, scratch: &'a mut Vec<u8>) -> (&'a [u8], &'a [u8]) {
        let seek_bytes = scratch.len();
        let is_stamp_due = now >= self.last_ack_sent + STAMP_INTERVAL;
        if self.ack_due.is_some() || self.wants_probe || is_stamp_due {
            self.take_ack(now).write(scratch).end();
        }
        scratch.split_at(seek_bytes)
    }

    /// When the streams next have something to send by themselves. An acknowledgement counts only
    /// if the connection can take one now.
    #[inline]
    pub fn deadline(&self, can_use_connection: bool) -> Option<Moment> {
        let of_lane = self.lane.as_ref().and_then(|lane| lane.deadline());
        let of_connection = self.ack_due.filter(|_| can_use_connection);
        of_lane.into_iter().chain(of_connection).min()
    }

    #[inline]
    fn has_sendable(&self) -> bool {
        self.has_unsent() && self.sent < self.outgoing.limit()
    }

    #[inline]
    fn next_for_connection(&self) -> u64 {
        self.cursor.max(self.outgoing.acknowledged())
    }

    /// Appends a `Seek` to `scratch` unless the connection stands at `start` already.
    #[inline]
    fn hand_to_connection(&mut self, start: u64, end: u64, scratch: &mut Vec<u8>) {
        if start != self.cursor {
            write_seek(scratch, start).end();
        }
        self.sent = end;
        self.cursor = end;
        self.outgoing.note_sent(end);
        if let Some(lane) = &mut self.lane {
            lane.forget_ranges();
        }
        // The other end does not know `max_unacknowledged`, so this end asks for an acknowledgement
        // after each quarter of it.
        let unasked = end - self.probed.max(self.outgoing.acknowledged()).min(end);
        if unasked >= self.max_unacknowledged as u64 / 4 {
            self.wants_probe = true;
            self.probed = end;
        }
    }

    fn take_ack(&mut self, now: Moment) -> Ack {
        let (position, window) = self.grant();
        self.ack_due = None;
        self.last_ack_sent = now;
        Ack {
            position,
            window,
            is_probe: std::mem::take(&mut self.wants_probe),
            stamp: Stamps::stamp(now),
            echo: self.stamps.take_echo(now),
        }
    }
}

/// Inspecting.
impl Streams {
    /// The position at which the outgoing stream ends.
    pub fn end_position(&self) -> u64 {
        self.outgoing.end()
    }

    /// How much of the other end's stream has arrived.
    pub fn received_position(&self) -> u64 {
        self.incoming.position()
    }

    /// The outgoing bytes that are not acknowledged, whether or not they were sent.
    #[inline]
    pub fn unacknowledged_bytes(&self) -> usize {
        self.outgoing.len()
    }

    /// The outgoing bytes that wait for a carrier or for the window.
    #[inline]
    pub fn unsent_bytes(&self) -> usize {
        (self.outgoing.end() - self.sent) as usize
    }

    /// Whether the connection has carried frames that are not acknowledged.
    pub fn awaits_ack(&self) -> bool {
        self.cursor > self.outgoing.acknowledged()
    }

    /// Whether the outgoing stream needs the connection to make progress, however well the lane
    /// works.
    pub fn depends_on_connection(&self) -> bool {
        self.awaits_ack() || self.has_sendable()
    }

    /// The lane's round-trip time while it works, or else the connection's. `None` before any
    /// sample.
    pub fn round_trip(&self) -> Option<Duration> {
        let lane = self.lane().filter(|lane| lane.is_working());
        lane.and_then(Lane::round_trip).or(self.round_trip.smoothed())
    }

    /// The bytes that the streams' buffers occupy.
    #[inline]
    pub fn memory(&self) -> usize {
        self.outgoing.memory() + self.incoming.memory()
    }

    /// Frees unused buffer capacity. Call it when the session has gone quiet.
    pub fn shrink(&mut self) {
        self.outgoing.shrink();
        if let Some(lane) = &mut self.lane {
            lane.shrink();
        }
    }

    /// Panics if its positions contradict each other.
    pub fn check_invariants(&self) {
        assert!((self.outgoing.acknowledged()..=self.outgoing.end()).contains(&self.sent));
        assert!(self.outgoing.was_sent(self.sent) && self.cursor <= self.sent);
        let shared_end = self.outgoing.acknowledged() + self.outgoing.shared_len() as u64;
        assert!(shared_end <= self.next_for_connection(), "shared runs are still to be sent");
        assert!(self.lane.is_some() || self.sent == self.next_for_connection());
    }
}
