//! The order for a new creature. It gets its slot between ticks, and comes to life in the next.

use std::sync::Arc;

use fangate_map_messages::Motion;
use glam::Vec3;

use crate::content::Part;
use crate::id::CreatureId;
use crate::newcomer::Newcomer;
use crate::survivors::Survivor;

pub(crate) struct Birth {
    pub archetype: u16,
    pub motion: Motion,
    /// `None` for its archetype's.
    pub faction: Option<u8>,
    pub parent: Parent,
}

/// Who asks for a creature, with what the creature takes from them.
pub(crate) enum Parent {
    Map,
    /// The map, for the spawner with this index in the content.
    MapForSpawner(usize),
    /// The same after a deploy, which `alive` of the spawner's creatures have survived.
    MapForResumedSpawner {
        index: usize,
        alive: u32,
    },
    /// The map's last process.
    Deploy(Box<Survivor>),
    Spawner(CreatureId),
    Vehicle(CreatureId, Part),
    Thrower {
        owner: CreatureId,
        aim: Vec3,
        statuses: Box<[u16]>,
        foe: Option<CreatureId>,
    },
    User(Arc<str>, Box<Newcomer>),
}

impl Birth {
    pub fn new(archetype: u16, position: Vec3, facing: f32, parent: Parent) -> Self {
        Self { archetype, motion: Motion::at_rest(position, facing), faction: None, parent }
    }

    /// The spawner that asked for it, if one did.
    pub fn spawner(&self) -> Option<CreatureId> {
        match &self.parent {
            Parent::Spawner(spawner) => Some(*spawner),
            Parent::Deploy(survivor) => survivor.spawner,
            _ => None,
        }
    }
}
