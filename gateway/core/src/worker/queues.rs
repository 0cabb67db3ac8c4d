//! Each client's queue of pieces, and when it is flushed.
//!
//! A client is *quiet*, *ready* or *cooling*. A quiet one becomes ready with its first piece and is
//! flushed at once. A flush leaves it cooling for one interval, after which it is flushed again or
//! becomes quiet. Both lists are in time order, so their fronts tell the next deadline and the
//! oldest piece that anybody still needs.

use std::collections::VecDeque;
use std::time::Duration;

use super::store::PieceNumber;
use crate::{ConnectionId, Moment};

/// A queue this long is flushed without waiting: more would not make the send any cheaper per byte.
const FULL_BYTES: u32 = 64 << 10;
const MAX_SPARE_LISTS: usize = 4096;
const MAX_SPARE_LIST_LENGTH: usize = 64;

/// Kept apart from the rest of a client, so that fan-out touches half a cache line per member.
#[derive(Default)]
pub(super) struct Queue {
    pub(super) pieces: Vec<u32>,
    pub(super) bytes: u32,
    /// Whether it is ready or cooling. This belongs to the slot and outlasts the client.
    scheduled: bool,
}

impl Queue {
    pub(super) fn clear(&mut self) {
        self.pieces.clear();
        self.bytes = 0;
    }
}

/// Why a client is flushed. Each lane has its own share of a turn, so that none starves another.
#[derive(Clone, Copy)]
pub(super) enum Lane {
    InTurn,
    Hurried,
    Full,
}

struct Turn {
    client: ConnectionId,
    /// None of the client's pieces is older.
    oldest: PieceNumber,
    flushed: Moment,
}

#[derive(Default)]
pub(super) struct Queues {
    queues: Vec<Queue>,
    ready: VecDeque<Turn>,
    cooling: VecDeque<Turn>,
    /// Flushed out of turn, and before any more commands run.
    full: VecDeque<ConnectionId>,
    /// Flushed out of turn: backlogs that can move, and closes.
    hurried: VecDeque<ConnectionId>,
    spare_lists: Vec<Vec<u32>>,
}

impl Queues {
    pub(super) fn make_room_for(&mut self, client: ConnectionId) {
        self.queues.resize_with(self.queues.len().max(client as usize + 1), Queue::default);
    }

    pub(super) fn of(&mut self, client: ConnectionId) -> &mut Queue {
        &mut self.queues[client as usize]
    }

    pub(super) fn pieces_of(&self, client: ConnectionId) -> &[u32] {
        &self.queues[client as usize].pieces
    }

    /// Queues a piece for each of `clients`, and gives their number. This is the hottest loop, so it
    /// is kept out of its callers, where it would run short of registers.
    #[inline(never)]
    pub(super) fn push(
        &mut self,
        clients: impl IntoIterator<Item = ConnectionId>,
        piece: PieceNumber,
        bytes: u32,
    ) -> u64 {
        let (queues, mut count) = (&mut self.queues[..], 0);
        for client in clients {
            let queue = &mut queues[client as usize];
            if !queue.scheduled {
                queue.scheduled = true;
                queue.pieces = self.spare_lists.pop().unwrap_or_default();
                self.ready.push_back(Turn { client, oldest: piece, flushed: Moment::START });
            }
            let before = queue.bytes;
            queue.bytes = before.saturating_add(bytes);
            if queue.bytes >= FULL_BYTES && before < FULL_BYTES {
                self.full.push_back(client);
            }
            queue.pieces.push(piece as u32);
            count += 1;
        }
        count
    }

    pub(super) fn hurry(&mut self, client: ConnectionId) {
        self.hurried.push_back(client);
    }

    pub(super) fn has_full(&self) -> bool {
        !self.full.is_empty()
    }

    /// The lane's next client, which the caller must flush before adding pieces from `next_piece` on.
    pub(super) fn next_due(
        &mut self,
        lane: Lane,
        now: Moment,
        interval: Duration,
        next_piece: PieceNumber,
    ) -> Option<ConnectionId> {
        match lane {
            Lane::Full => return self.full.pop_front(),
            Lane::Hurried => return self.hurried.pop_front(),
            Lane::InTurn => {}
        }
        loop {
            let client = self.pop_turn(now, interval)?.client;
            let queue = &mut self.queues[client as usize];
            if !queue.pieces.is_empty() {
                self.cooling.push_back(Turn { client, oldest: next_piece, flushed: now });
                return Some(client);
            }
            let list = std::mem::take(queue).pieces;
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

    /// When [`Self::next_due`] next has something to do.
    pub(super) fn deadline(&self, interval: Duration) -> Option<Moment> {
        if self.full.is_empty() && self.hurried.is_empty() && self.ready.is_empty() {
            self.cooling.front().map(|turn| turn.flushed + interval)
        } else {
            Some(Moment::START)
        }
    }

    pub(super) fn oldest_needed(&self) -> Option<PieceNumber> {
        self.ready.front().into_iter().chain(self.cooling.front()).map(|turn| turn.oldest).min()
    }
}
