//! Each session's queue of pieces, and the order in which sessions are flushed.
//!
//! Pieces are queued in *groups* of up to 32 in a row. While a group is open, queueing a piece for a
//! session sets one bit in a table that fits the first-level cache. Closing the group appends one
//! entry to each recipient's queue, however many of the group's pieces it gets.
//!
//! A session is *quiet*, *ready* or *cooling*. A quiet one becomes ready when its queue is due, and
//! is flushed at once. A flush leaves it cooling for one interval, after which it is flushed again if
//! it is due, or becomes quiet. Both lists are in time order, so their fronts tell the next turn and
//! the oldest piece that they still need.
//!
//! A queue is due with its first piece that may not wait. Until then the session is also among the
//! [`Waits`], which keep its pieces and make it due at their first deadline.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use super::store::PieceNumber;
use super::waits::{Due, Waits};
use crate::Moment;
use crate::worker::ids::SessionId;

/// A queue this long is flushed without waiting: more would not make the send any cheaper per byte.
const FULL_BYTES: u32 = 64 << 10;
/// A queue this long fills a packet, so waiting for more would save none. Ending the wait here also
/// keeps what has gathered short enough for a lane, and far from any limit on a backlog.
const PACKET_BYTES: u32 = 1100;
/// A group is closed at this size, which bounds how far a queue can pass [`FULL_BYTES`] unseen.
const GROUP_BYTES: u32 = 4 << 10;
const GROUP_PIECES: u64 = u32::BITS as u64;
const MAX_SPARE_TURNS: usize = 4096;
const MAX_SPARE_LISTS: usize = 4096;
const MAX_SPARE_LIST_LENGTH: usize = 128;

/// Some pieces of one group. Iterating gives the low halves of their numbers, in order.
#[derive(Debug, Clone, Copy)]
struct Selection {
    /// The low half of the number of the group's first piece.
    first: u32,
    /// Bit `n` stands for piece `first + n`.
    mask: u32,
}

impl Iterator for Selection {
    type Item = u32;

    #[inline(always)]
    fn next(&mut self) -> Option<u32> {
        if self.mask == 0 {
            return None;
        }
        let offset = self.mask.trailing_zeros();
        self.mask &= self.mask - 1;
        Some(self.first.wrapping_add(offset))
    }
}

/// The low halves of the numbers of a queue's pieces, in order. `Iterator::flatten` would give the
/// same, but is not inlined, and a call for each piece costs as much as copying it.
pub(super) struct Pieces<'a> {
    current: Selection,
    rest: std::slice::Iter<'a, Selection>,
}

impl Iterator for Pieces<'_> {
    type Item = u32;

    #[inline(always)]
    fn next(&mut self) -> Option<u32> {
        while self.current.mask == 0 {
            self.current = *self.rest.next()?;
        }
        self.current.next()
    }
}

/// What one session gets of the open group.
#[derive(Debug, Default, Clone, Copy)]
struct Share {
    mask: u32,
    bytes: u32,
}

/// The group that is open.
#[derive(Default)]
struct Group {
    first: PieceNumber,
    bytes: u32,
    /// When its pieces are due, the soonest first, each with a mask of those pieces.
    dues: Vec<(Due, u32)>,
    /// Each session's share, by session id.
    shares: Vec<Share>,
    /// The first `recipient_count` are the sessions that have a share, in the order of their first
    /// pieces. It is one longer than `shares`, so that the next place can be written unchecked.
    recipients: Vec<SessionId>,
    recipient_count: usize,
}

#[derive(Default)]
pub(super) struct Queue {
    selections: Vec<Selection>,
    bytes: u32,
    due: Due,
    /// Whether it is ready or cooling. This belongs to the slot and outlasts the session.
    scheduled: bool,
}

impl Queue {
    pub(super) fn bytes(&self) -> usize {
        self.bytes as usize
    }

    #[inline]
    pub(super) fn pieces(&self) -> Pieces<'_> {
        Pieces { current: Selection { first: 0, mask: 0 }, rest: self.selections.iter() }
    }

    pub(super) fn clear(&mut self) {
        self.selections.clear();
        self.bytes = 0;
        self.due = Due::Never;
    }
}

/// Why a session is flushed. Each cause has its own share of a turn, so that none starves another.
#[derive(Clone, Copy)]
pub(in crate::worker) enum FlushCause {
    /// The session is ready, or has cooled for this interval.
    InTurn(Duration),
    /// The session's backlog can be sent, or the session is closing.
    Hurried,
    /// The session's queue has reached [`FULL_BYTES`].
    Full,
}

struct Turn {
    session: SessionId,
    /// None of the session's pieces is older.
    oldest: PieceNumber,
    /// The next piece when it joined its list, which tells who has been in line for longer.
    joined: PieceNumber,
    flushed: Moment,
}

#[derive(Default)]
pub(super) struct Queues {
    group: Group,
    queues: Vec<Queue>,
    ready: VecDeque<Turn>,
    cooling: VecDeque<Turn>,
    /// Flushed out of turn, and before any more commands run.
    full: VecDeque<SessionId>,
    /// Flushed out of turn: backlogs that can move, and closes.
    hurried: VecDeque<SessionId>,
    waits: Waits,
    /// Sessions whose waits a backend has ended. Acting on that at once would close the open group.
    ended_waits: Vec<SessionId>,
    spare_lists: Vec<Vec<Selection>>,
}

impl Queues {
    pub(super) fn make_room_for(&mut self, session: SessionId) {
        let slots = self.queues.len().max(session.index() + 1);
        self.queues.resize_with(slots, Queue::default);
        self.group.shares.resize(slots, Share::default());
        self.group.recipients.resize(slots + 1, SessionId(0));
    }

    /// Frees the spare room that a message to many quiet sessions has left in the lists of turns.
    pub(super) fn shrink(&mut self) {
        for turns in [&mut self.ready, &mut self.cooling] {
            turns.shrink_to(MAX_SPARE_TURNS.max(2 * turns.len()));
        }
    }

    pub(super) fn of(&mut self, session: SessionId) -> &mut Queue {
        self.close_group();
        &mut self.queues[session.index()]
    }

    pub(super) fn pieces_of(&self, session: SessionId) -> impl Iterator<Item = u32> {
        let mask = self.group.shares[session.index()].mask;
        let open = Selection { first: self.group.first as u32, mask };
        self.queues[session.index()].pieces().chain(open)
    }

    /// Queues the newest piece for each of `sessions`, and returns their number. A session that is
    /// listed twice gets it twice.
    pub(super) fn push(
        &mut self,
        sessions: impl IntoIterator<Item = SessionId>,
        piece: PieceNumber,
        bytes: u32,
        due: Due,
    ) -> u64 {
        if piece - self.group.first >= GROUP_PIECES || self.group.recipient_count == 0 {
            self.start_group(piece);
        }
        let mut sessions = sessions.into_iter();
        let mut count = 0;
        self.group.note_due(piece, due);
        while let Some(repeated) = self.group.add(&mut sessions, piece, bytes, &mut count) {
            self.start_group(piece);
            self.group.note_due(piece, due);
            self.group.add(&mut std::iter::once(repeated), piece, bytes, &mut count);
        }
        self.group.bytes += bytes;
        if self.group.bytes >= GROUP_BYTES {
            self.close_group();
        }
        count
    }

    fn start_group(&mut self, first: PieceNumber) {
        self.close_group();
        self.group.first = first;
        self.group.bytes = 0;
        self.group.dues.clear();
    }

    #[inline]
    fn close_group(&mut self) {
        if self.group.recipient_count > 0 {
            self.append_shares();
        }
    }

    fn append_shares(&mut self) {
        let first = self.group.first;
        for index in 0..std::mem::take(&mut self.group.recipient_count) {
            let session = self.group.recipients[index];
            let share = std::mem::take(&mut self.group.shares[session.index()]);
            let queue = &mut self.queues[session.index()];
            if queue.selections.capacity() == 0 {
                queue.selections = self.spare_lists.pop().unwrap_or_default();
            }
            queue.selections.push(Selection { first: first as u32, mask: share.mask });
            let before = queue.bytes;
            queue.bytes = before.saturating_add(share.bytes);
            if queue.bytes >= FULL_BYTES && before < FULL_BYTES {
                self.full.push_back(session);
            }
            let due = if queue.bytes < PACKET_BYTES { self.group.due(share) } else { Due::Now };
            if due >= queue.due {
                continue;
            }
            let first_piece = first + u64::from(share.mask.trailing_zeros());
            if let Due::At(deadline) = due {
                queue.due = due;
                self.waits.add(session, deadline, first_piece);
            } else {
                let oldest = self.waits.oldest_needed().unwrap_or(first_piece);
                self.make_due(session, oldest, first_piece);
            }
        }
    }

    /// A session that has waited gives the oldest piece of all the waits as its `oldest`, and so does
    /// any other while there are waits. That number only grows, which keeps the ready list in order.
    #[inline]
    fn make_due(&mut self, session: SessionId, oldest: PieceNumber, joined: PieceNumber) {
        let queue = &mut self.queues[session.index()];
        queue.due = Due::Now;
        if !std::mem::replace(&mut queue.scheduled, true) {
            self.ready.push_back(Turn { session, oldest, joined, flushed: Moment::START });
        }
    }

    /// Ends a session's wait, with effect from the next [`Self::end_waits`].
    pub(super) fn end_wait(&mut self, session: SessionId) {
        self.ended_waits.push(session);
    }

    /// Makes the queues due whose waits were ended, or have a deadline no later than `until`.
    pub(super) fn end_waits(&mut self, until: Moment, next_piece: PieceNumber) {
        self.close_group();
        let Some(oldest) = self.waits.oldest_needed() else {
            self.ended_waits.clear();
            return;
        };
        while let Some(session) = self.ended_waits.pop() {
            if matches!(self.queues[session.index()].due, Due::At(_)) {
                self.make_due(session, oldest, next_piece);
            }
        }
        while let Some(cohort) = self.waits.pop_due(until) {
            for session in cohort.sessions {
                if self.queues[session.index()].due == Due::At(cohort.deadline) {
                    self.make_due(session, oldest, next_piece);
                } else {
                    self.reclaim_list(session);
                }
            }
        }
    }

    /// When [`Self::end_waits`] next has something to do.
    pub(super) fn next_end_of_wait(&self) -> Option<Moment> {
        if self.ended_waits.is_empty() { self.waits.next_deadline() } else { Some(Moment::START) }
    }

    /// Takes an empty queue's list away, so that an idle session owns no buffer.
    fn reclaim_list(&mut self, session: SessionId) {
        let list = &mut self.queues[session.index()].selections;
        if !list.is_empty() || list.capacity() == 0 {
            return;
        }
        let list = std::mem::take(list);
        if self.spare_lists.len() < MAX_SPARE_LISTS && list.capacity() <= MAX_SPARE_LIST_LENGTH {
            self.spare_lists.push(list);
        }
    }

    pub(super) fn hurry(&mut self, session: SessionId) {
        self.hurried.push_back(session);
    }

    pub(super) fn has_full(&self) -> bool {
        !self.full.is_empty()
    }

    /// The next session with this cause, which the caller must flush before adding pieces from
    /// `next_piece` on.
    pub(super) fn next_due(
        &mut self,
        cause: FlushCause,
        now: Moment,
        next_piece: PieceNumber,
    ) -> Option<SessionId> {
        self.close_group();
        match cause {
            FlushCause::Full => self.full.pop_front(),
            FlushCause::Hurried => self.hurried.pop_front(),
            FlushCause::InTurn(interval) => self.next_in_turn(now, interval, next_piece),
        }
    }

    fn next_in_turn(
        &mut self,
        now: Moment,
        interval: Duration,
        next_piece: PieceNumber,
    ) -> Option<SessionId> {
        loop {
            let session = self.pop_turn(now, interval)?.session;
            let queue = &mut self.queues[session.index()];
            if queue.due == Due::Now {
                let turn = Turn { session, oldest: next_piece, joined: next_piece, flushed: now };
                self.cooling.push_back(turn);
                return Some(session);
            }
            queue.scheduled = false;
            self.reclaim_list(session);
        }
    }

    /// Whoever may have waited longer goes first, so that neither list starves the other.
    fn pop_turn(&mut self, now: Moment, interval: Duration) -> Option<Turn> {
        let first_ready = self.ready.front().map_or(PieceNumber::MAX, |turn| turn.joined);
        self.cooling
            .pop_front_if(|turn| turn.flushed + interval <= now && turn.joined <= first_ready)
            .or_else(|| self.ready.pop_front())
    }

    /// The sessions that are ready, in the order of their turns.
    pub(super) fn ready(&self) -> impl Iterator<Item = SessionId> + Clone {
        self.ready.iter().map(|turn| turn.session)
    }

    /// Brings the start of a session's queue into the cache.
    #[inline]
    pub(super) fn prefetch(&self, session: SessionId) {
        std::hint::black_box(self.queues[session.index()].selections.first().map(|it| it.mask));
    }

    /// Whether any session must be flushed out of turn.
    pub(super) fn has_urgent(&self) -> bool {
        !self.full.is_empty() || !self.hurried.is_empty()
    }

    /// When the next session's turn comes.
    pub(super) fn next_turn(&self, interval: Duration) -> Option<Moment> {
        if self.ready.is_empty() && self.group.recipient_count == 0 {
            self.cooling.front().map(|turn| turn.flushed + interval)
        } else {
            Some(Moment::START)
        }
    }

    pub(super) fn oldest_needed(&self) -> Option<PieceNumber> {
        let open = (self.group.recipient_count > 0).then_some(self.group.first);
        let turns = self.ready.front().into_iter().chain(self.cooling.front());
        turns.map(|turn| turn.oldest).chain(open).chain(self.waits.oldest_needed()).min()
    }

    /// `stored` has the numbers of the pieces that can still be read.
    pub(super) fn check_invariants(
        &self,
        stored: Range<PieceNumber>,
        is_active: impl Fn(SessionId) -> bool,
    ) {
        assert!(self.oldest_needed().is_none_or(|oldest| oldest >= stored.start));
        let mut turns = vec![0; self.queues.len()];
        for turn in self.ready.iter().chain(&self.cooling) {
            turns[turn.session.index()] += 1;
        }
        let mut recipient_count = 0;
        for (index, queue) in self.queues.iter().enumerate() {
            let session = SessionId::from_index(index);
            assert_eq!(turns[index], usize::from(queue.scheduled));
            let will_be_flushed = match queue.due {
                Due::Now => queue.scheduled,
                Due::At(deadline) => self.waits.contains(session, deadline),
                Due::Never => queue.selections.is_empty(),
            };
            assert!(will_be_flushed, "{session:?} is due {:?}, and in no list", queue.due);
            assert_eq!(queue.selections.is_empty(), queue.bytes == 0);
            recipient_count += usize::from(self.group.shares[index].mask != 0);
            if let Some(oldest) = self.pieces_of(session).next() {
                assert!(is_active(session), "the next session with this id would get the piece");
                let offset = oldest.wrapping_sub(stored.start as u32);
                assert!(u64::from(offset) < stored.end - stored.start, "a piece was let go early");
            }
        }
        assert_eq!(self.group.recipient_count, recipient_count);
    }

    /// Panics if a queue is due later than the deadline of one of its pieces.
    pub(super) fn check_waits(&self, deadline_of: impl Fn(u32) -> Option<Moment>) {
        for queue in &self.queues {
            let is_in_time = queue.pieces().all(|piece| queue.due <= Due::by(deadline_of(piece)));
            assert!(is_in_time, "a message would outstay its wait");
        }
    }
}

impl Group {
    #[inline]
    fn note_due(&mut self, piece: PieceNumber, due: Due) {
        let bit = 1 << (piece - self.first);
        match self.dues.binary_search_by_key(&due, |entry| entry.0) {
            Ok(index) => self.dues[index].1 |= bit,
            Err(index) => self.dues.insert(index, (due, bit)),
        }
    }

    /// When the first of a share's pieces is due.
    #[inline]
    fn due(&self, share: Share) -> Due {
        let soonest = self.dues.iter().find(|(_, mask)| mask & share.mask != 0);
        soonest.expect("each piece is noted before it is added").0
    }

    /// Adds the piece to the shares of `sessions` and counts them. The loop stops at a session that
    /// has the piece already, and returns that session, since one bit cannot stand for two copies.
    ///
    /// This is the hottest loop, so it is kept out of its callers, where it would run short of
    /// registers.
    #[inline(never)]
    fn add(
        &mut self,
        sessions: &mut impl Iterator<Item = SessionId>,
        piece: PieceNumber,
        bytes: u32,
        count: &mut u64,
    ) -> Option<SessionId> {
        let bit = 1 << (piece - self.first);
        let shares = &mut self.shares[..];
        let recipients = &mut self.recipients[..];
        let mut recipient_count = self.recipient_count;
        let mut added = 0;
        let repeated = sessions.find(|&session| {
            let share = &mut shares[session.index()];
            if share.mask & bit != 0 {
                return true;
            }
            // Whether this is its first piece cannot be predicted, so no branch depends on it.
            recipients[recipient_count] = session;
            recipient_count += usize::from(share.mask == 0);
            share.mask |= bit;
            share.bytes += bytes;
            added += 1;
            false
        });
        self.recipient_count = recipient_count;
        *count += added;
        repeated
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SESSIONS: u32 = 12;

    fn at(millis: u64) -> Moment {
        Moment::START + Duration::from_millis(millis)
    }

    /// Each piece is a session, its bytes and its deadline.
    fn filled(pieces: &[(u32, u32, Option<u64>)]) -> Queues {
        let mut queues = Queues::default();
        queues.make_room_for(SessionId(SESSIONS - 1));
        for (piece, &(session, bytes, deadline)) in (0..).zip(pieces) {
            queues.push([SessionId(session)], piece, bytes, Due::by(deadline.map(at)));
        }
        queues
    }

    /// Returns each flushed session with its pieces.
    fn flush(queues: &mut Queues, millis: u64) -> Vec<(u32, Vec<u32>)> {
        let mut flushed = Vec::new();
        queues.end_waits(at(millis), 100);
        while let Some(id) = queues.next_due(FlushCause::InTurn(Duration::ZERO), at(millis), 100) {
            flushed.push((id.0, queues.of(id).pieces().collect()));
            queues.of(id).clear();
        }
        flushed
    }

    #[test]
    fn each_session_is_flushed_once_at_its_own_first_deadline() {
        let mut queues = filled(&[(0, 9, Some(50)), (1, 9, Some(30)), (0, 9, Some(20))]);
        assert_eq!(flush(&mut queues, 19), []);
        assert_eq!(queues.next_end_of_wait(), Some(at(20)));
        assert_eq!(flush(&mut queues, 20), [(0, vec![0, 2])]);
        assert_eq!(flush(&mut queues, 30), [(1, vec![1])]);
        assert_eq!(flush(&mut queues, 50), []);
        assert_eq!(queues.oldest_needed(), None);
    }

    #[test]
    fn a_piece_without_a_wait_takes_the_earlier_ones_along() {
        let mut queues = filled(&[(0, 9, Some(50)), (1, 9, Some(50)), (0, 9, None)]);
        assert_eq!(flush(&mut queues, 0), [(0, vec![0, 2])]);
    }

    #[test]
    fn a_backend_ends_the_wait_of_only_those_that_it_names() {
        let mut queues = filled(&[(0, 9, Some(50)), (1, 9, Some(50))]);
        queues.end_wait(SessionId(1));
        queues.end_wait(SessionId(2));
        assert_eq!(flush(&mut queues, 0), [(1, vec![1])]);
    }

    #[test]
    fn a_full_packet_does_not_wait() {
        let mut queues = filled(&[(0, 600, Some(50)), (1, 600, Some(50)), (0, 600, Some(50))]);
        assert_eq!(flush(&mut queues, 0), [(0, vec![0, 2])]);
    }

    /// Against a plain list for each session, with repeats, and across the wrap of the low half.
    #[test]
    fn each_session_gets_its_pieces_in_order_and_none_is_forgotten_early() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut queues = Queues::default();
            queues.make_room_for(SessionId(SESSIONS - 1));
            let mut owed = vec![Vec::<(PieceNumber, u32)>::new(); SESSIONS as usize];
            let start = u64::from(u32::MAX) - 100;
            for piece in start..start + 300 {
                let sessions: Vec<_> =
                    (0..rng.usize(..8)).map(|_| SessionId(rng.u32(..SESSIONS))).collect();
                let bytes = if rng.u8(..40) == 0 { 5000 } else { rng.u32(3..60) };
                let now = at(piece - start);
                let due = Due::by(rng.bool().then(|| at(piece - start + rng.u64(1..80))));
                assert_eq!(queues.push(sessions.clone(), piece, bytes, due), sessions.len() as u64);
                for session in sessions {
                    owed[session.index()].push((piece, bytes));
                }
                if let Some(&(oldest, _)) = owed.iter().flatten().min() {
                    assert!(queues.oldest_needed().unwrap() <= oldest);
                }
                if rng.u8(..10) == 0 {
                    queues.end_wait(SessionId(rng.u32(..SESSIONS)));
                    queues.end_waits(now, piece + 1);
                }
                let cause = FlushCause::InTurn(Duration::ZERO);
                if rng.u8(..30) == 0
                    && let Some(session) = queues.next_due(cause, Moment::START, piece + 1)
                {
                    let bytes: u32 = owed[session.index()].drain(..).map(|owed| owed.1).sum();
                    assert_eq!(queues.of(session).bytes(), bytes as usize);
                    queues.of(session).clear();
                }
                queues.check_invariants(start..piece + 1, |_| true);
                for (session, owed) in (0..).map(SessionId).zip(&owed) {
                    assert!(queues.pieces_of(session).eq(owed.iter().map(|owed| owed.0 as u32)));
                }
            }
        }
    }
}
