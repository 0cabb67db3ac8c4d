//! The observers of one creature that get half of its moves, and the move that they have yet to hear.

use fangate_backend::{Delivery, Handle};
use fangate_map_messages::{Ghost, ToClient};

use super::members::Members;
use super::outbox::Outbox;
use crate::id::CreatureId;
use crate::space::traffic::{HALF_RATE_GAP_TICKS, Rate};

pub(super) struct HalfRate {
    pub members: Members,
    /// The delivery class of moves. All of a creature's rates share its key, so that a later move
    /// replaces one of any rate.
    move_delivery: Delivery,
    /// The first tick in which a move may be sent.
    next_release: u64,
    /// Whether a move is held back. A timer is then set that will send it.
    has_held_move: bool,
}

impl HalfRate {
    pub fn new(full_channel: u64) -> Self {
        Self {
            members: Members::new(Rate::Half.channel(full_channel)),
            move_delivery: Delivery::Latest(full_channel),
            next_release: 0,
            has_held_move: false,
        }
    }

    /// Sends a new move, or holds it back if the last one was sent too recently.
    #[inline]
    pub fn note_move(&mut self, id: CreatureId, ghost: &Ghost, outbox: &mut Outbox) {
        if self.members.is_empty() || self.has_held_move {
            return;
        }
        if outbox.now >= self.next_release {
            self.release(id, ghost, outbox);
        } else {
            self.has_held_move = true;
            outbox.release_at(self.next_release, id);
        }
    }

    /// Sends the move that is held back to an observer that leaves for the full rate.
    pub fn catch_up(&self, observer: Handle, id: CreatureId, ghost: &Ghost, outbox: &mut Outbox) {
        if self.has_held_move {
            let moved = ToClient::moved(id.ghost_id(), outbox.tick, ghost.motion);
            outbox.send_news(self.move_delivery, observer, &moved);
        }
    }

    /// Sends the creature's present motion.
    pub fn release(&mut self, id: CreatureId, ghost: &Ghost, outbox: &mut Outbox) {
        self.has_held_move = false;
        self.next_release = outbox.now + u64::from(HALF_RATE_GAP_TICKS);
        let moved = ToClient::moved(id.ghost_id(), outbox.tick, ghost.motion);
        outbox.broadcast(self.move_delivery, &mut self.members, None, &moved);
    }
}
