//! Each session's queue of pieces, and the order in which sessions are flushed.
//!
//! Pieces are queued in *groups* of up to 32 in a row. While a group is open, queueing a piece for a
//! session sets one bit in a table that fits the first-level cache. Closing the group appends one
//! entry to each recipient's queue, however many of the group's pieces it gets.
//!
//! A session is *quiet*, *ready* or *cooling*. A quiet one becomes ready with its first piece and is
//! flushed at once. A flush leaves it cooling for one interval, after which it is flushed again or
//! becomes quiet. Both lists are in time order, so their fronts tell the next deadline and the
//! oldest piece that anybody still needs.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use super::store::PieceNumber;
use crate::Moment;
use crate::worker::ids::SessionId;

/// A queue this long is flushed without waiting: more would not make the send any cheaper per byte.
const FULL_BYTES: u32 = 64 << 10;
/// A group is closed at this size, which bounds how far a queue can pass [`FULL_BYTES`] unseen.
const GROUP_BYTES: u32 = 4 << 10;
const GROUP_PIECES: u64 = u32::BITS as u64;
const MAX_SPARE_LISTS: usize = 4096;
const MAX_SPARE_LIST_LENGTH: usize = 64;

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
    /// By session.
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
    }
}

/// Why a session is flushed. Each cause has its own share of a turn, so that none starves another.
#[derive(Clone, Copy)]
pub(in crate::worker) enum FlushCause {
    /// It is ready, or has cooled for this interval.
    InTurn(Duration),
    /// Its backlog can move, or it is closing.
    Hurried,
    /// Its queue has reached [`FULL_BYTES`].
    Full,
}

struct Turn {
    session: SessionId,
    /// None of the session's pieces is older.
    oldest: PieceNumber,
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
    spare_lists: Vec<Vec<Selection>>,
}

impl Queues {
    pub(super) fn make_room_for(&mut self, session: SessionId) {
        let slots = self.queues.len().max(session.index() + 1);
        self.queues.resize_with(slots, Queue::default);
        self.group.shares.resize(slots, Share::default());
        self.group.recipients.resize(slots + 1, SessionId(0));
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

    /// Queues the newest piece for each of `sessions`, and gives their number. A session that is
    /// listed twice gets it twice.
    pub(super) fn push(
        &mut self,
        sessions: impl IntoIterator<Item = SessionId>,
        piece: PieceNumber,
        bytes: u32,
    ) -> u64 {
        if piece - self.group.first >= GROUP_PIECES || self.group.recipient_count == 0 {
            self.start_group(piece);
        }
        let mut sessions = sessions.into_iter();
        let mut count = 0;
        while let Some(repeated) = self.group.add(&mut sessions, piece, bytes, &mut count) {
            self.start_group(piece);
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
    }

    #[inline]
    fn close_group(&mut self) {
        if self.group.recipient_count > 0 {
            self.append_shares();
        }
    }

    fn append_shares(&mut self) {
        let group = &mut self.group;
        let count = std::mem::take(&mut group.recipient_count);
        for &session in &group.recipients[..count] {
            let share = std::mem::take(&mut group.shares[session.index()]);
            let queue = &mut self.queues[session.index()];
            if !queue.scheduled {
                queue.scheduled = true;
                queue.selections = self.spare_lists.pop().unwrap_or_default();
                let oldest = group.first + u64::from(share.mask.trailing_zeros());
                self.ready.push_back(Turn { session, oldest, flushed: Moment::START });
            }
            let before = queue.bytes;
            queue.bytes = before.saturating_add(share.bytes);
            if queue.bytes >= FULL_BYTES && before < FULL_BYTES {
                self.full.push_back(session);
            }
            queue.selections.push(Selection { first: group.first as u32, mask: share.mask });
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
            if !queue.selections.is_empty() {
                self.cooling.push_back(Turn { session, oldest: next_piece, flushed: now });
                return Some(session);
            }
            let list = std::mem::take(queue).selections;
            if self.spare_lists.len() < MAX_SPARE_LISTS && list.capacity() <= MAX_SPARE_LIST_LENGTH
            {
                self.spare_lists.push(list);
            }
        }
    }

    /// Whoever may have waited longer goes first, so that neither list starves the other.
    fn pop_turn(&mut self, now: Moment, interval: Duration) -> Option<Turn> {
        let first_ready = self.ready.front().map_or(PieceNumber::MAX, |turn| turn.oldest);
        self.cooling
            .pop_front_if(|turn| turn.flushed + interval <= now && turn.oldest <= first_ready)
            .or_else(|| self.ready.pop_front())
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
        turns.map(|turn| turn.oldest).chain(open).min()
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
            assert!(queue.scheduled || queue.selections.is_empty(), "it would never be flushed");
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
}

impl Group {
    /// Gives the piece to `sessions` and counts them. It stops at a session that has the piece
    /// already, and returns it, since one bit cannot stand for two copies.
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
                assert_eq!(queues.push(sessions.clone(), piece, bytes), sessions.len() as u64);
                for session in sessions {
                    owed[session.index()].push((piece, bytes));
                }
                if let Some(&(oldest, _)) = owed.iter().flatten().min() {
                    assert!(queues.oldest_needed().unwrap() <= oldest);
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
