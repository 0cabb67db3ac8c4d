//! What content defines, and the questions that the world asks of it.

use std::any::Any;
use std::sync::Arc;

use fangate_map_messages::catalog::{Dash, Invulnerability, Volume};
use fangate_map_terrain::Terrain;
use glam::{Quat, Vec2, Vec3};

use super::concealment::Concealment;
use crate::geometry::{Cylinder, reach_of};

/// The faction of whatever takes no side.
pub(crate) const NEUTRAL: u8 = 0;
/// The built-in archetype of spawners.
pub(crate) const SPAWNER: u16 = 0;

/// Everything that content files define, checked and cross-referenced.
#[derive(Clone, Debug)]
pub struct Content {
    /// The map with all doors open. A task uses
    /// [`Context::map`](crate::task::context::Context::map) instead, which has its instance's
    /// doors.
    pub(crate) map: Map,
    pub(crate) factions: Vec<Faction>,
    pub(crate) statuses: Vec<Status>,
    pub(crate) skills: Vec<Skill>,
    pub(crate) skeletons: Vec<Skeleton>,
    pub(crate) archetypes: Vec<Archetype>,
    pub(crate) spawners: Vec<Spawner>,
    pub(crate) objects: Vec<Placement>,
    pub(crate) portals: Vec<Portal>,
    /// The largest [`Archetype::bound`], by which searches are widened.
    pub(crate) largest_bound: f32,
    pub(crate) largest_reach: f32,
    /// Whether any skill is a dodge. If none is, no blow ever waits for its victim.
    pub(crate) has_dodges: bool,
    /// Whether any creature or status has `visible_to` or `hidden_from`.
    pub(crate) has_concealments: bool,
    /// What the rules have kept of their own tables.
    pub(crate) game: Vec<Arc<dyn Any + Send + Sync>>,
    /// The files' texts, with which a reload compares the new ones.
    pub(crate) texts: Arc<[String]>,
}

// Content does not change once it is loaded, so a panic cannot leave it half changed. The compiler
// cannot see that through `dyn Any`.
impl std::panic::UnwindSafe for Content {}
impl std::panic::RefUnwindSafe for Content {}

impl Content {
    /// The map's name.
    pub fn name(&self) -> &str {
        &self.map.name
    }

    /// One line for people, which counts what the content holds.
    pub fn summary(&self) -> String {
        let terrain = self.map.terrain.as_ref().map(|it| format!("; terrain of {}", it.summary()));
        format!(
            "map {}, {} by {} m: {} creatures, {} skills, {} spawners, {} objects, {} portals{}",
            self.map.name,
            self.map.size.x,
            self.map.size.y,
            self.archetypes.len() - 1,
            self.skills.len(),
            self.spawners.len(),
            self.objects.len(),
            self.portals.len(),
            terrain.unwrap_or_default()
        )
    }

    /// How many creatures the map holds when no player has entered it.
    pub fn population(&self) -> usize {
        let with_parts = |placed: &Placement| 1 + self.archetype(placed.archetype).parts.len();
        let spawned =
            self.spawners.iter().map(|it| 1 + it.count as usize * with_parts(&it.placement));
        spawned.chain(self.objects.iter().map(with_parts)).sum()
    }

    /// Whether any creature has `survives_deploys`.
    pub(crate) fn has_survivors(&self) -> bool {
        self.archetypes.iter().any(|archetype| archetype.survives_deploys)
    }

    #[inline]
    pub(crate) fn archetype(&self, index: u16) -> &Archetype {
        &self.archetypes[usize::from(index)]
    }

    pub(crate) fn skill(&self, index: u16) -> &Skill {
        &self.skills[usize::from(index)]
    }

    pub(crate) fn status(&self, index: u16) -> &Status {
        &self.statuses[usize::from(index)]
    }

    pub(crate) fn skeleton(&self, archetype: &Archetype) -> Option<&Skeleton> {
        archetype.skeleton.map(|index| &self.skeletons[usize::from(index)])
    }

    /// Finds an archetype by binary search. The spawner's comes first, and the others are sorted by
    /// name.
    pub(crate) fn archetype_named(&self, name: &str) -> Option<u16> {
        let place = self.archetypes[1..].binary_search_by(|it| it.name.as_str().cmp(name));
        place.ok().map(|place| place as u16 + 1)
    }

    /// Finds an archetype by name, if players may be of it on this map.
    pub(crate) fn class_named(&self, name: &str) -> Option<u16> {
        let map = &self.map;
        self.archetype_named(name).filter(|it| *it == map.player || map.classes.contains(it))
    }

    pub(crate) fn faction_named(&self, name: &str) -> Option<u8> {
        self.factions.iter().position(|faction| faction.name == name).map(|index| index as u8)
    }

    /// Finds a skill by binary search, since the skills are sorted by name.
    pub(crate) fn skill_named(&self, name: &str) -> Option<u16> {
        let index = self.skills.binary_search_by(|skill| skill.name.as_str().cmp(name));
        index.ok().map(|index| index as u16)
    }

    /// Finds a status by binary search, since the statuses are sorted by name.
    pub(crate) fn status_named(&self, name: &str) -> Option<u16> {
        let index = self.statuses.binary_search_by(|status| status.name.as_str().cmp(name));
        index.ok().map(|index| index as u16)
    }

    /// Whether two factions are the same one, and it does not attack itself.
    pub(crate) fn are_friends(&self, one: u8, other: u8) -> bool {
        one == other && self.faction_mask(one, Targets::Enemies) >> other & 1 == 0
    }

    /// Whether effects take health, knock back, or give a status that has a drawback.
    pub(crate) fn harms(&self, effects: &Effects) -> bool {
        effects.damage > 0
            || effects.knockback_cm > 0
            || effects.status.is_some_and(|status| self.status(status).is_harmful())
    }

    /// Works out `has_dodges` and each [`Archetype::attack_height`], once the skills and statuses are known.
    pub(super) fn measure_attacks(&mut self) {
        self.has_dodges = self.skills.iter().any(Skill::is_dodge);
        let of_skill = |skill: &Skill| {
            skill.times.iter().filter_map(|time| self.attack_height(time)).reduce(f32::max)
        };
        let heights: Vec<_> = self.skills.iter().map(of_skill).collect();
        for archetype in &mut self.archetypes {
            let skills = archetype.skills.iter();
            archetype.attack_height =
                skills.filter_map(|skill| heights[usize::from(*skill)]).reduce(f32::max);
        }
    }

    /// How far above its caster's feet a targeting time can do harm. `None` if it does none.
    fn attack_height(&self, time: &TargetingTime) -> Option<f32> {
        let is_attack = time.targets != Targets::Allies && self.harms(&time.effects);
        let extent = match time.action {
            Action::Launch(_) => f32::INFINITY,
            Action::Shoot(shot) if is_attack => shot.range + shot.radius,
            Action::Strike { volume, .. } if is_attack => match volume {
                Volume::Cylinder { height, .. } | Volume::Sector { height, .. } => height,
                Volume::Cone { length, radius, .. } => length.hypot(radius),
                _ => 0.0,
            },
            Action::OnCaster | Action::Shoot(_) | Action::Strike { .. } => return None,
        };
        Some((time.offset.z + extent).max(0.0))
    }

    /// The factions that `targets` means for a member of `faction`, a bit for each.
    pub(crate) fn faction_mask(&self, faction: u8, targets: Targets) -> u64 {
        match targets {
            Targets::Enemies => self.factions[usize::from(faction)].enemies,
            Targets::Allies if faction == NEUTRAL => u64::MAX,
            Targets::Allies => 1 << faction,
            Targets::All => u64::MAX,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Map {
    pub name: String,
    pub size: Vec2,
    pub ceiling: f32,
    pub start: Vec2,
    pub start_z: f32,
    pub start_radius: f32,
    pub player: u16,
    /// The further creatures that players may be.
    pub classes: Vec<u16>,
    /// The key of a token's `data` that holds a player's name.
    pub name_key: Option<String>,
    /// The key of a token's `data` that holds a player's class.
    pub class_key: Option<String>,
    pub display_name: String,
    /// Each `name/instance` is a world of its own.
    pub is_instanced: bool,
    /// The factions that new players join in turn.
    pub teams: Vec<u8>,
    /// `None` for a flat map.
    pub terrain: Option<Arc<Terrain>>,
    pub doors: Arc<[super::Door]>,
    pub open_ground: super::open_ground::OpenGround,
}

impl Map {
    pub fn contains(&self, point: Vec3) -> bool {
        point.cmpge(Vec3::ZERO).all() && point.cmple(self.size.extend(self.ceiling)).all()
    }

    /// The nearest point that is over the map and not under the ground.
    pub fn clamp(&self, point: Vec3) -> Vec3 {
        point.max(Vec3::ZERO).min(self.size.extend(fangate_map_messages::MAX_HEIGHT))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Faction {
    pub name: String,
    /// A bit for each faction that this one attacks.
    pub enemies: u64,
}

/// A buff, a debuff, or damage or healing over time.
#[derive(Clone, Debug)]
pub(crate) struct Status {
    pub name: String,
    pub duration: u32,
    pub every: u32,
    pub damage: u32,
    pub heal: u32,
    pub speed: f32,
    pub damage_dealt: f32,
    pub damage_taken: f32,
    pub invulnerable: bool,
    pub concealment: Option<Concealment>,
}

impl Status {
    /// Whether the status has any drawback for its bearer.
    pub fn is_harmful(&self) -> bool {
        self.damage > 0 || self.speed < 1.0 || self.damage_dealt < 1.0 || self.damage_taken > 1.0
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Skill {
    pub name: String,
    pub display_name: String,
    pub cooldown: u32,
    pub ammo: u32,
    pub through_terrain: bool,
    /// Whether a player's cast finds its targets where that player saw them.
    pub rewinds: bool,
    /// Whether the skill may start during another skill, which then ends.
    pub interrupts: bool,
    pub dash: Option<Dash>,
    pub invulnerable: Option<Invulnerability>,
    /// The last targeting time is no earlier than the end of the dash and of the invulnerability.
    pub times: Vec<TargetingTime>,
}

impl Skill {
    pub fn is_dodge(&self) -> bool {
        self.dash.is_some() || self.invulnerable.is_some()
    }

    /// How far from its caster a blow or a shot can land. What it launches is not counted, since that
    /// is a creature with events of its own.
    pub fn reach(&self) -> f32 {
        let dash = self.dash.map_or(0.0, |dash| dash.distance.abs());
        self.times.iter().fold(0.0, |so_far, time| {
            let beyond_offset = match time.action {
                Action::OnCaster | Action::Launch(_) => return so_far,
                Action::Shoot(shot) => shot.range,
                Action::Strike { volume, around_struck: false, .. } => reach_of(volume),
                Action::Strike { volume, around_struck: true, .. } => so_far + reach_of(volume),
            };
            so_far.max(dash + time.offset.length() + beyond_offset)
        })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct TargetingTime {
    pub at: u32,
    pub action: Action,
    pub offset: Vec3,
    pub targets: Targets,
    pub effects: Effects,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Action {
    OnCaster,
    Strike { volume: Volume, around_struck: bool, max_targets: usize },
    Shoot(Shot),
    Launch(u16),
}

/// A straight projectile.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shot {
    pub speed: f32,
    pub range: f32,
    pub radius: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Targets {
    Enemies,
    Allies,
    All,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Effects {
    pub damage: u32,
    pub heal: u32,
    pub ammo: u16,
    pub knockback_cm: u16,
    pub status: Option<u16>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    Player,
    Npc,
    Vehicle,
    Part,
    Camera,
    #[default]
    Spawner,
    Deployable,
    Grenade,
    Missile,
}

impl Kind {
    /// The kinds that a map or the rules can put somewhere.
    pub const PLACEABLE: [Self; 4] = [Self::Npc, Self::Vehicle, Self::Camera, Self::Deployable];

    /// The kinds that content may name.
    pub const NAMED: [(&str, Self); 8] = [
        ("player", Self::Player),
        ("npc", Self::Npc),
        ("vehicle", Self::Vehicle),
        ("part", Self::Part),
        ("camera", Self::Camera),
        ("deployable", Self::Deployable),
        ("grenade", Self::Grenade),
        ("missile", Self::Missile),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMED.iter().find(|(_, kind)| *kind == self).map_or("spawner", |(name, _)| name)
    }
}

/// What all creatures of one name have in common. A field that a kind does not use is zero.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Archetype {
    pub name: String,
    pub display_name: String,
    pub kind: Kind,
    pub faction: u8,
    /// Zero for a creature that cannot be hit.
    pub health: u32,
    pub ammo: u32,
    pub speed: f32,
    pub priority: f32,
    pub reward: u32,
    pub cylinders: Vec<Cylinder>,
    /// The bone that carries each cylinder.
    pub bones: Vec<Option<usize>>,
    pub skeleton: Option<u16>,
    /// No cylinder, in any pose, reaches farther than this from the creature's position.
    pub bound: f32,
    pub skills: Vec<u16>,
    /// How far above the ground its skills can do harm. `None` if it has no attack.
    pub attack_height: Option<f32>,
    pub parts: Vec<Part>,
    pub notice: f32,
    pub reach: f32,
    pub leash: f32,
    pub wander: f32,
    /// Radians a second.
    pub turn_rate: f32,
    /// How many ticks the creature lies dead before it respawns or is removed.
    pub corpse: u32,
    pub lifetime: Option<u32>,
    pub charges: Option<u32>,
    pub survives_deploys: bool,
    pub concealment: Option<Concealment>,
}

impl Archetype {
    /// How far the creature's cylinders reach from its position, seen from above.
    pub fn footprint(&self) -> f32 {
        let reaches = self.cylinders.iter().map(|it| it.base.truncate().length() + it.radius);
        reaches.fold(0.0, f32::max)
    }
}

/// A networked part of a vehicle.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Part {
    pub archetype: u16,
    pub offset: Vec3,
    /// Whether this turns with the driver's facing, and not with the vehicle.
    pub aims: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Skeleton {
    /// Parents come before their children.
    pub bones: Vec<Bone>,
    pub animations: Vec<Animation>,
    pub idle: u8,
}

#[derive(Clone, Debug)]
pub(crate) struct Bone {
    pub name: String,
    pub parent: Option<usize>,
    pub offset: Vec3,
}

#[derive(Clone, Debug)]
pub(crate) struct Animation {
    pub name: String,
    /// There are at least two keyframes, at rising ticks from 0.
    pub keys: Vec<Keyframe>,
}

impl Animation {
    pub fn ticks(&self) -> u32 {
        self.keys.last().map_or(1, |key| key.at)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Keyframe {
    pub at: u32,
    /// The rotation of each bone, relative to its parent.
    pub turns: Vec<Quat>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Placement {
    pub archetype: u16,
    pub at: Vec3,
    pub facing: f32,
}

#[derive(Clone, Debug)]
pub(crate) struct Spawner {
    pub placement: Placement,
    pub count: u32,
    pub radius: f32,
    pub respawn: u32,
}

#[derive(Clone, Debug)]
pub(crate) struct Portal {
    pub at: Vec2,
    /// The height of the portal's floor, or `None` on a map without terrain.
    pub z: Option<f32>,
    pub radius: f32,
    /// The address of another backend.
    pub to: String,
    pub arrive: Option<Vec2>,
}
