//! The order for a new creature. It gets its slot between ticks, and comes to life in the next.

use std::sync::Arc;

use fangate_map_messages::Motion;
use glam::Vec3;

use crate::content::{Content, Part, SPAWNER};
use crate::id::CreatureId;
use crate::newcomer::Newcomer;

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

    /// The spawners and objects with which a map starts.
    pub fn of_map(content: &Content) -> impl Iterator<Item = Self> {
        let spawners = content.spawners.iter().enumerate().map(|(index, spawner)| {
            Self::new(SPAWNER, spawner.placement.at, 0.0, Parent::MapForSpawner(index))
        });
        let objects = content
            .objects
            .iter()
            .map(|object| Self::new(object.archetype, object.at, object.facing, Parent::Map));
        spawners.chain(objects)
    }

    /// The spawner that asked for it, if one did.
    pub fn spawner(&self) -> Option<CreatureId> {
        if let Parent::Spawner(spawner) = self.parent { Some(spawner) } else { None }
    }
}
