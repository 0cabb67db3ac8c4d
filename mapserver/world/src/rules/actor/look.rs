//! What a rule can learn of other creatures, of a hit, and of the content.

use std::time::Duration;

use fangate_map_messages::GhostId;
use fangate_map_messages::catalog::{Catalog, Volume};
use glam::{Vec2, Vec3};

use super::Actor;
use crate::content::{Kind, SPAWNER};
use crate::geometry::PlacedVolume;
use crate::id::CreatureId;
use crate::space::replica::{Entry, Health};
use crate::space::search::Filter;
use crate::task::kinds::HitCause;

/// A creature as it was at the end of the last tick.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Sighting<'a> {
    /// The creature's id.
    pub id: CreatureId,
    /// Its name in the content.
    pub creature: &'a str,
    /// The name of its faction.
    pub faction: &'a str,
    /// The creature's position.
    pub position: Vec3,
    /// The direction that the creature faces, in radians.
    pub facing: f32,
    /// Whether it is a player.
    pub is_player: bool,
    /// Whether it is alive and can be hit, which a driver and a player in a transfer cannot.
    pub is_targetable: bool,
    /// Whether the creature is hidden from anybody. Use [`Actor::can_see`] to learn whether it is
    /// hidden from the actor.
    pub is_hidden: bool,
    /// The creature's health, which is 0 for a corpse and for anything that cannot be hit.
    pub health: u32,
    /// The creature's maximum health.
    pub max_health: u32,
}

/// Where a hit comes from.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Blow<'a> {
    /// The creature that gets the credit for the hit, if any.
    pub source: Option<CreatureId>,
    /// The skill's name, if a skill caused the hit.
    pub skill: Option<&'a str>,
    /// The status's name, if the hit is a pulse of a status.
    pub status: Option<&'a str>,
    /// Where the skill's volume stood, where its shot began, or where the creature whose rule
    /// caused the hit was. For a status's pulse, this is the victim's own position.
    pub origin: Vec3,
}

impl<'w> Actor<'_, 'w> {
    /// Returns the round-trip time between the map and this player's client, which the map measures
    /// in whole ticks. Returns `None` for any other creature, and for a client that does not answer
    /// with `Echo`.
    pub fn round_trip(&self) -> Option<Duration> {
        self.creature.player()?.latency.round_trip()
    }

    /// Looks up any creature of this world, even a hidden one. Returns `None` if the creature is
    /// gone, or was made in this tick.
    pub fn look(&self, id: CreatureId) -> Option<Sighting<'w>> {
        self.cx.replica.get(id).and_then(|entry| self.sighting(entry))
    }

    /// Looks up a creature by the number that clients know it by. Returns `None` if there is none,
    /// or if it is hidden from this creature.
    ///
    /// A client can send any number, so check the result with [`can_reach`](Self::can_reach).
    pub fn look_up(&self, id: GhostId) -> Option<Sighting<'w>> {
        self.cx
            .replica
            .in_slot(id as usize)
            .and_then(|entry| self.sighting(entry))
            .filter(|it| self.can_see(it))
    }

    /// Whether `other` is within `radius` of this creature, and passes the same checks of sight and
    /// height that [`nearby`](Self::nearby) applies.
    pub fn can_reach(&self, other: &Sighting, radius: f32) -> bool {
        let position = self.motion().position;
        position.truncate().distance(other.position.truncate()) <= radius
            && self.can_see(other)
            && self.cx.map.can_reach(position, other.position, radius)
    }

    /// Returns the other creatures within `radius` of `centre`, measured horizontally, nearest
    /// first. Creatures that are hidden from this one are left out.
    ///
    /// On terrain, a creature must also be in sight of a body that stands at `centre`. It may be no
    /// further above or below `centre` than `radius` or the walker's height, whichever is more.
    pub fn nearby(&self, centre: Vec3, radius: f32) -> Vec<Sighting<'w>> {
        let mut found = self.nearby_through_terrain(centre, radius);
        found.retain(|other| self.cx.map.can_reach(centre, other.position, radius));
        found
    }

    /// Like [`nearby`](Self::nearby), but also finds creatures on other floors and behind walls.
    pub fn nearby_through_terrain(&self, centre: Vec3, radius: f32) -> Vec<Sighting<'w>> {
        let mut found = self.all_around(centre, radius);
        found.retain(|other| self.can_see(other));
        found
    }

    /// Returns the creatures that [`nearby`](Self::nearby) leaves out because they are hidden from
    /// this one.
    pub fn nearby_hidden(&self, centre: Vec3, radius: f32) -> Vec<Sighting<'w>> {
        let mut found = self.all_around(centre, radius);
        found.retain(|it| !self.can_see(it) && self.cx.map.can_reach(centre, it.position, radius));
        found
    }

    fn all_around(&self, centre: Vec3, radius: f32) -> Vec<Sighting<'w>> {
        if !centre.is_finite() || radius.is_nan() || radius < 0.0 {
            return Vec::new();
        }
        let mut found = Vec::new();
        self.cx.replica.search(centre, radius, |entry, distance| {
            if entry.id != self.id() {
                found.extend(self.sighting(entry).map(|sighting| (distance, sighting)));
            }
        });
        found.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.id.cmp(&b.1.id)));
        found.into_iter().map(|(_, sighting)| sighting).collect()
    }

    /// Returns the other creatures, of any faction, that a skill would hit with `volume` placed at
    /// `origin` and turned along `aim`, nearest first. Like a skill, this finds hidden creatures
    /// too.
    ///
    /// On terrain, a creature must also be in sight of a body that stands at or under `origin`.
    pub fn search(&mut self, volume: Volume, origin: Vec3, aim: Vec3) -> Vec<Sighting<'w>> {
        let eye = origin.is_finite().then(|| self.cx.map.eye_at(origin));
        self.search_from(eye, volume, origin, aim)
    }

    /// Like [`search`](Self::search), but ignores the terrain, as a skill with `through_terrain`
    /// does.
    pub fn search_through_terrain(
        &mut self,
        volume: Volume,
        origin: Vec3,
        aim: Vec3,
    ) -> Vec<Sighting<'w>> {
        self.search_from(None, volume, origin, aim)
    }

    fn search_from(
        &mut self,
        eye: Option<Vec3>,
        volume: Volume,
        origin: Vec3,
        aim: Vec3,
    ) -> Vec<Sighting<'w>> {
        let facing = Vec2::from_angle(self.motion().facing);
        let aim = aim.normalize_or(facing.extend(0.0));
        let forward = aim.truncate().normalize_or(facing);
        let placed = PlacedVolume { volume, origin, forward, aim };
        if !origin.is_finite() || !placed.reach().is_finite() || placed.reach() <= 0.0 {
            return Vec::new();
        }
        let filter = Filter { factions: u64::MAX, foe: None, spared: [Some(self.id()), None] };
        let found = self.cx.search().seen_from(eye).in_volume(&placed, filter, usize::MAX);
        found.into_iter().filter_map(|(_, id)| self.look(id)).collect()
    }

    /// Returns the origin of the hit that [`attack`](crate::Rules::attack),
    /// [`defend`](crate::Rules::defend), [`damage`](crate::Rules::damage) or
    /// [`death`](crate::Rules::death) is about. Returns `None` in other hooks.
    pub fn blow(&self) -> Option<Blow<'w>> {
        let hit = self.hit?;
        let content = self.cx.content;
        let name_of = |cause| (hit.cause == cause).then_some(hit.cause_index);
        Some(Blow {
            source: hit.source,
            skill: name_of(HitCause::Skill).map(|skill| &*content.skill(skill).name),
            status: name_of(HitCause::Status).map(|status| &*content.status(status).name),
            origin: hit.origin,
        })
    }

    /// Returns the map's content in the form that clients get.
    pub fn catalog(&self) -> &'w Catalog {
        &self.cx.env.described
    }

    /// Returns the value of type `T` that [`Rules::read_content`](crate::Rules::read_content) kept,
    /// if it kept one.
    pub fn game<T: 'static>(&self) -> Option<&'w T> {
        self.cx.content.game()
    }

    /// Returns the name of this instance, which is empty on a map that is not instanced.
    pub fn instance(&self) -> &'w str {
        &self.cx.env.instance
    }

    /// Whether this creature is a corpse.
    pub fn is_dead(&self) -> bool {
        self.creature.body.is_dead()
    }

    /// Returns a random number from 0 up to but not including 1. The generator starts from the
    /// world's seed.
    pub fn random(&mut self) -> f32 {
        self.cx.local.random.f32()
    }

    /// Describes a replica's entry for the rules. Returns `None` for a spawner, which rules never
    /// see.
    fn sighting(&self, entry: &Entry) -> Option<Sighting<'w>> {
        let content = self.cx.content;
        let archetype = content.archetype(entry.archetype);
        let whole = Health { current: archetype.health, max: archetype.health };
        let health = self.cx.replica.health(entry.id).unwrap_or(whole);
        (entry.archetype != SPAWNER).then(|| Sighting {
            id: entry.id,
            creature: &archetype.name,
            faction: &content.factions[usize::from(entry.faction)].name,
            position: entry.position,
            facing: entry.facing,
            is_player: archetype.kind == Kind::Player,
            is_targetable: entry.targetable,
            is_hidden: entry.hidden,
            health: health.current,
            max_health: health.max,
        })
    }
}
