//! The creatures that a player keeps at the full rate wherever they are in its view: those that
//! the rules have pinned, and those that it is fighting.

use fangate_map_messages::TICKS_PER_SECOND;

use crate::id::CreatureId;
use crate::space::replica::Replica;

const MAX_PINS: usize = 40;
const MAX_FOES: usize = 8;
/// A creature is a foe for this long after a blow in either direction.
const FOE_TICKS: u64 = 3 * TICKS_PER_SECOND as u64;

#[derive(Default)]
pub(crate) struct Favourites {
    pins: Vec<CreatureId>,
    /// Each foe, with the tick at which it stops being one.
    foes: Vec<(CreatureId, u64)>,
}

impl Favourites {
    /// Pins a creature. Returns false if [`MAX_PINS`] creatures are pinned, and all of them still
    /// exist.
    pub fn pin(&mut self, id: CreatureId, replica: &Replica) -> bool {
        if self.pins.contains(&id) {
            return true;
        }
        if self.pins.len() == MAX_PINS {
            self.pins.retain(|pin| replica.get(*pin).is_some());
        }
        let has_room = self.pins.len() < MAX_PINS;
        if has_room {
            self.pins.push(id);
        }
        has_room
    }

    pub fn unpin(&mut self, id: CreatureId) {
        self.pins.retain(|pin| *pin != id);
    }

    /// Makes `other` a foe, if there is room. A foe keeps its place until its time is up, so that a
    /// melee does not change the list at each blow.
    #[inline]
    pub fn note_blow(&mut self, other: CreatureId, tick: u64) {
        let foe = (other, tick + FOE_TICKS);
        if let Some(known) = self.foes.iter_mut().find(|(id, _)| *id == other) {
            *known = foe;
        } else if let Some(former) = self.foes.iter_mut().find(|(_, until)| *until <= tick) {
            *former = foe;
        } else if self.foes.len() < MAX_FOES {
            self.foes.push(foe);
        }
    }

    /// Returns the pinned creatures, some of which may be gone.
    pub fn pins(&self) -> impl Iterator<Item = CreatureId> {
        self.pins.iter().copied()
    }

    /// Returns the current foes, some of which may be gone, or pinned too.
    pub fn foes(&self, tick: u64) -> impl Iterator<Item = CreatureId> {
        self.foes.iter().filter(move |(_, until)| *until > tick).map(|(id, _)| *id)
    }
}
