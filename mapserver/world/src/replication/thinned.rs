//! The observers of one creature that get fewer of its moves, and what they have yet to hear.

use fangate_backend::{Delivery, Handle};
use fangate_map_messages::codec::Writer;
use fangate_map_messages::{Event, Ghost, ToClient, Wounds};

use super::members::Members;
use super::outbox::Outbox;
use crate::id::CreatureId;
use crate::space::traffic::Rate;

/// A run of wounds is sent early at this size. That is at most 64 of them, so sequence numbers of
/// eight bits tell a client which are new.
const MAX_HELD_BYTES: usize = 112;
/// A rate's channel has the creature's channel number, with the rate in the bits from this one up.
const RATE_SHIFT: u32 = 61;

/// The observers at one rate other than the full one. Each is in this channel alone.
pub(super) struct Thinned {
    rate: Rate,
    pub members: Members,
    /// The same for all of a creature's rates, so that a later move replaces one of any rate.
    move_delivery: Delivery,
    /// The first tick in which anything that was held back may be sent.
    next_release: u64,
    /// True whenever a move or a wound is held back.
    has_timer: bool,
    has_held_move: bool,
    /// The amount and source of each of the creature's latest events. Empty unless the rate is slow.
    held_wounds: Vec<u8>,
    /// The sequence number of the last of those, and the health that it left.
    last_wound: (u8, u32),
}

impl Thinned {
    pub fn new(rate: Rate, full_channel: u64) -> Self {
        assert!(rate != Rate::Full && full_channel >> RATE_SHIFT == 0);
        Self {
            rate,
            members: Members::new(full_channel | (rate as u64) << RATE_SHIFT),
            move_delivery: Delivery::Latest(full_channel),
            next_release: 0,
            has_timer: false,
            has_held_move: false,
            held_wounds: Vec::new(),
            last_wound: (0, 0),
        }
    }

    /// The creature has moved.
    #[inline]
    pub fn note_move(&mut self, id: CreatureId, ghost: &Ghost, outbox: &mut Outbox) {
        if !self.members.is_empty() {
            self.has_held_move = true;
            self.release_when_due(id, ghost, outbox);
        }
    }

    /// Passes on the event that has the ghost's sequence number, or holds it if it is a wound.
    pub fn note_event(
        &mut self,
        id: CreatureId,
        ghost: &Ghost,
        message: &ToClient,
        outbox: &mut Outbox,
    ) {
        if self.members.is_empty() {
            self.held_wounds.clear();
        } else if self.rate == Rate::Slow
            && let ToClient::Event { event: Event::Hurt { amount, health, source, .. }, .. } =
                *message
        {
            let pair = outbox.scratch();
            Writer::new(pair).varint(amount).varint(source.unwrap_or(0));
            self.held_wounds.extend_from_slice(pair);
            self.last_wound = (ghost.sequence, health);
            if self.held_wounds.len() >= MAX_HELD_BYTES {
                self.release_wounds(id, outbox);
            } else {
                self.release_when_due(id, ghost, outbox);
            }
        } else {
            self.release_wounds(id, outbox);
            outbox.broadcast(Delivery::Reliable, &mut self.members, None, message);
        }
    }

    /// Sends what is held back to an observer that leaves for another rate.
    pub fn catch_up(&self, observer: Handle, id: CreatureId, ghost: &Ghost, outbox: &mut Outbox) {
        if !self.held_wounds.is_empty() {
            let message = wounds(id, self.last_wound, &self.held_wounds, outbox.tick);
            outbox.send_news(Delivery::Reliable, observer, &message);
        }
        if self.has_held_move {
            let moved = ToClient::moved(id.ghost_id(), outbox.tick, ghost.motion);
            outbox.send_news(self.move_delivery, observer, &moved);
        }
    }

    pub fn run_timer(&mut self, id: CreatureId, ghost: &Ghost, outbox: &mut Outbox) {
        self.has_timer = false;
        self.release(id, ghost, outbox);
    }

    /// Call it before any other reliable message, which must not overtake the wounds.
    pub fn release_wounds(&mut self, id: CreatureId, outbox: &mut Outbox) {
        if !self.held_wounds.is_empty() {
            let message = wounds(id, self.last_wound, &self.held_wounds, outbox.tick);
            outbox.broadcast(Delivery::Reliable, &mut self.members, None, &message);
            self.held_wounds.clear();
        }
    }

    #[inline]
    fn release_when_due(&mut self, id: CreatureId, ghost: &Ghost, outbox: &mut Outbox) {
        if self.has_timer {
            return;
        }
        if outbox.now >= self.next_release {
            self.release(id, ghost, outbox);
        } else {
            self.has_timer = true;
            outbox.release_at(self.next_release, id, self.rate);
        }
    }

    fn release(&mut self, id: CreatureId, ghost: &Ghost, outbox: &mut Outbox) {
        self.next_release = outbox.now + u64::from(self.rate.gap_ticks());
        self.release_wounds(id, outbox);
        if std::mem::take(&mut self.has_held_move) {
            let moved = ToClient::moved(id.ghost_id(), outbox.tick, ghost.motion);
            outbox.broadcast(self.move_delivery, &mut self.members, None, &moved);
        }
    }

    pub fn check_invariants(&self, id: CreatureId, ghost: &Ghost) {
        let has_wounds = !self.held_wounds.is_empty();
        assert!(self.has_timer || !(self.has_held_move || has_wounds), "{id:?} would never send");
        assert!(!has_wounds || self.last_wound.0 == ghost.sequence, "{id:?}'s wounds were passed");
    }
}

fn wounds(id: CreatureId, (sequence, health): (u8, u32), list: &[u8], tick: u16) -> ToClient<'_> {
    ToClient::Wounds(Wounds::new(id.ghost_id(), sequence, tick, health, list))
}
