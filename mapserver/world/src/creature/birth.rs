//! The order for a new creature. It gets its slot between ticks, and comes to life in the next.

use std::sync::Arc;

use fangate_map_messages::Motion;
use glam::Vec3;

use super::*;
use crate::Content;
use crate::character_record::RestoredCharacter;
use crate::content::{Kind, SPAWNER};
use crate::task::context::Shared;

pub(crate) struct Birth {
    archetype: u16,
    motion: Motion,
    faction: Option<u8>,
    parent: Parent,
}

enum Parent {
    Map,
    /// The map, for the spawner at this place in the content.
    MapForSpawner(usize),
    Spawner(CreatureId),
    Vehicle(CreatureId, Part),
    Thrower {
        owner: CreatureId,
        aim: Vec3,
        statuses: Box<[u16]>,
        foe: Option<CreatureId>,
    },
    User(Arc<str>, Option<Box<RestoredCharacter>>),
}

impl Birth {
    fn new(archetype: u16, position: Vec3, facing: f32, parent: Parent) -> Self {
        Self { archetype, motion: Motion::at_rest(position, facing), faction: None, parent }
    }

    pub fn of_map(content: &Content) -> impl Iterator<Item = Self> {
        let spawners = content.spawners.iter().enumerate().map(|(index, spawner)| {
            Self::new(SPAWNER, spawner.placement.at.extend(0.0), 0.0, Parent::MapForSpawner(index))
        });
        let objects = content.objects.iter();
        spawners.chain(
            objects.map(|it| Self::new(it.archetype, it.at.extend(0.0), it.facing, Parent::Map)),
        )
    }

    pub fn player(
        archetype: u16,
        position: Vec3,
        faction: Option<u8>,
        user: Arc<str>,
        restored: Option<RestoredCharacter>,
    ) -> Self {
        Self {
            faction,
            ..Self::new(archetype, position, 0.0, Parent::User(user, restored.map(Box::new)))
        }
    }

    pub fn spawner(&self) -> Option<CreatureId> {
        if let Parent::Spawner(spawner) = self.parent { Some(spawner) } else { None }
    }

    pub(super) fn of_spawner(index: usize, id: CreatureId, cx: &mut Context) {
        let spawner = &cx.content.spawners[index];
        let position =
            cx.content.map.scatter(spawner.placement.at, spawner.radius, &mut cx.local.random);
        Self::new(
            spawner.placement.archetype,
            position,
            spawner.placement.facing,
            Parent::Spawner(id),
        )
        .order(cx);
    }

    pub(super) fn parts(vehicle: &Body, cx: &mut Context) {
        let Motion { position, facing, .. } = vehicle.motion;
        for part in &vehicle.archetype(cx.content).parts {
            let position = part.motion(position, facing, 0.0, facing, cx.content).position;
            Self::new(part.archetype, position, facing, Parent::Vehicle(vehicle.id, *part))
                .order(cx);
        }
    }

    pub(super) fn throw(archetype: u16, from: Vec3, aim: Vec3, thrower: &Body, cx: &mut Context) {
        let parent = Parent::Thrower {
            owner: thrower.credited(cx.content),
            aim,
            statuses: thrower.own_and_borrowed_statuses().collect(),
            foe: thrower.foe,
        };
        let birth = Self::new(archetype, cx.content.map.clamp(from), thrower.motion.facing, parent);
        Self { faction: Some(thrower.faction()), ..birth }.order(cx);
    }

    fn order(self, cx: &mut Context) {
        cx.out.world_tasks.push(WorldTask::Birth(Box::new(self)));
    }
}

impl Creature {
    pub fn new(id: CreatureId, birth: Birth, shared: &Shared) -> Box<Self> {
        let content = &shared.content;
        let (archetype, spawner) = (content.archetype(birth.archetype), birth.spawner());
        let mut body = Body::new(id, birth.archetype, birth.motion, shared);
        body.ghost.condition.faction = birth.faction.unwrap_or(archetype.faction);
        let (partner, role) = match (birth.parent, archetype.kind) {
            (Parent::User(user, restored), _) => {
                (None, Role::Player(Box::new(Player::new(user, restored, &mut body))))
            }
            (Parent::MapForSpawner(index), _) => (None, Role::Spawner(index)),
            (Parent::Vehicle(vehicle, part), _) => (Some(vehicle), Role::Part(part)),
            (Parent::Thrower { owner, aim, statuses, foe }, _) => {
                body.borrowed_statuses = statuses;
                body.foe = foe;
                (Some(owner), Role::Device(Device::new(archetype, Some(aim))))
            }
            (_, Kind::Npc) => (None, Role::Npc(Npc::new(birth.motion.position))),
            (_, Kind::Deployable) => (None, Role::Device(Device::new(archetype, None))),
            _ => (None, Role::Mount(Mount::default())),
        };
        body.ghost.condition.idle = match role {
            Role::Player(_) | Role::Npc(_) => false,
            Role::Device(_) => partner.is_none(),
            Role::Mount(_) | Role::Part(_) | Role::Spawner(_) => true,
        };
        (body.partner, body.ghost.condition.partner) = (partner, partner.map(CreatureId::ghost_id));
        Box::new(Self { output_order: OutputOrder::default(), body, role, spawner })
    }
}
