//! The search phase: who is in a volume or on a line, going by this worker's replica alone.

use fangate_map_terrain::Terrain;
use glam::{Vec2, Vec3};
use smallvec::SmallVec;

use super::history::Rewind;
use super::pose::{PoseCache, PoseKey};
use super::replica::{Entry, Replica};
use super::slope::hits_along_ground;
use crate::content::{Content, Map};
use crate::geometry::{Cylinder, Footprint, PlacedVolume};
use crate::id::CreatureId;
use crate::stats::Stats;
use crate::sync::cache::Readiness;

/// Which creatures a search is for.
#[derive(Clone, Copy)]
pub(crate) struct Filter {
    /// A bit for each faction.
    pub factions: u64,
    /// A creature that is admitted whatever its faction.
    pub foe: Option<CreatureId>,
    pub spared: [Option<CreatureId>; 2],
}

impl Filter {
    #[inline]
    pub fn admits(&self, entry: &Entry) -> bool {
        entry.targetable
            && (self.factions >> entry.faction & 1 == 1 || self.foe == Some(entry.id))
            && !self.spared.contains(&Some(entry.id))
    }
}

/// Creatures with their squared distance.
pub(crate) type Found = SmallVec<[(f32, CreatureId); 16]>;

/// A piece of a straight line.
#[derive(Clone, Copy)]
pub(crate) struct Segment {
    pub origin: Vec3,
    /// A unit vector.
    pub direction: Vec3,
    pub length: f32,
}

/// The space that a blow fills.
#[derive(Clone, Copy)]
pub(crate) enum Area {
    Volume(PlacedVolume),
    /// The way of a ball with this radius.
    Line(Segment, f32),
}

/// Hit tests against the bodies of the creatures in one replica.
pub(crate) struct Search<'a> {
    pub tick: u64,
    pub content: &'a Content,
    pub map: &'a Map,
    pub replica: &'a Replica,
    pub poses: &'a PoseCache,
    pub stats: &'a mut Stats,
    /// The terrain that shelters creatures, and the point from which they must be visible.
    pub sight: Option<(&'a Terrain, Vec3)>,
    /// How far back the search looks. With `None` it finds creatures where they are.
    pub rewind: Option<Rewind>,
}

/// Touching counts as a hit, so a quick test must not rule it out by a rounding error.
const ROUNDING_METRES: f32 = 0.01;
/// Sight aims this far up a cylinder, so that a low wall shelters only what it hides.
const VISIBLE_SHARES: [f32; 2] = [0.5, 0.9];

impl Search<'_> {
    /// Leaves out what the map's terrain hides from `eye`. `None` looks through it.
    #[inline]
    pub fn seen_from(self, eye: Option<Vec3>) -> Self {
        Self { sight: self.map.terrain.as_deref().zip(eye), ..self }
    }

    /// Finds creatures where a client saw them.
    #[inline]
    pub fn rewound(self, rewind: Option<Rewind>) -> Self {
        Self { rewind, ..self }
    }

    /// Whether a creature without bones, at the place that `entry` gives, is in sight and touches
    /// `area`. With no area, being in sight is enough.
    pub fn is_exposed(&self, entry: &Entry, area: Option<&Area>) -> bool {
        let touches = |cylinder: &Cylinder| match area {
            Some(Area::Volume(volume)) => is_in(volume, entry, cylinder, self.map, self.sight),
            Some(Area::Line(Segment { origin, direction, length }, radius)) => {
                cylinder.grown(*radius).ray_entry(*origin, *direction, *length).is_some()
            }
            None => true,
        };
        let cylinders = &self.content.archetype(entry.archetype).cylinders;
        placed(entry, cylinders).any(|it| touches(&it) && is_visible(&it, self.sight))
    }

    /// The `most` creatures in a volume that are nearest to its origin, nearest first.
    pub fn in_volume(&mut self, volume: &PlacedVolume, filter: Filter, most: usize) -> Found {
        let mut found = Found::new();
        let sight = self.sight;
        let map = self.map;
        self.candidates(volume.footprint(), filter, |entry, cylinders| {
            let distance = entry.position.truncate().distance_squared(volume.origin.truncate());
            let candidate = (distance, entry.id);
            let rank = found.partition_point(|nearer| *nearer < candidate);
            let is_hit = |cylinder: &Cylinder| is_in(volume, entry, cylinder, map, sight);
            // The exact test is expensive, so it is skipped for a creature that would not be among
            // the nearest.
            if rank < most
                && placed(entry, cylinders).any(|it| is_hit(&it) && is_visible(&it, sight))
            {
                found.truncate(most - 1);
                found.insert(rank, candidate);
            }
        });
        found
    }

    /// The first creature that a ball of `radius` meets on a path, and after how many metres.
    pub fn first_along(
        &mut self,
        path: Segment,
        radius: f32,
        filter: Filter,
    ) -> Option<(f32, CreatureId)> {
        let Segment { origin, direction, length } = path;
        let footprint = Footprint {
            start: origin.truncate(),
            direction: direction.truncate().normalize_or_zero(),
            length,
            radius,
        };
        let mut first = None;
        let sight = self.sight;
        self.candidates(footprint, filter, |entry, cylinders| {
            let distances = placed(entry, cylinders).filter_map(|cylinder| {
                let distance = cylinder.grown(radius).ray_entry(origin, direction, length)?;
                // A cylinder may reach through a thin wall that its creature stands behind.
                let contact = sight.map(|(terrain, _)| (terrain, origin + direction * distance));
                is_visible(&cylinder, contact).then_some(distance)
            });
            for distance in distances {
                if first.is_none_or(|(nearest, _)| distance < nearest) {
                    first = Some((distance, entry.id));
                }
            }
        });
        first
    }

    /// Visits each creature that may reach into a footprint, with its cylinders in its own frame.
    fn candidates(
        &mut self,
        footprint: Footprint,
        filter: Filter,
        mut visit: impl FnMut(&Entry, &[Cylinder]),
    ) {
        let content = self.content;
        let history = self.replica.history();
        let travel = self.rewind.map_or(0.0, |_| history.longest_travel());
        let pose_tick = self.tick.saturating_sub(self.rewind.map_or(0, |it| it.newest as u64));
        let radius = footprint.length / 2.0 + footprint.radius + content.largest_bound + travel;
        let gap = |entry: &Entry| {
            let bound = content.archetype(entry.archetype).bound;
            footprint.distance_to(entry.position) - bound - ROUNDING_METRES
        };
        // Each step into the past is a cache miss. So this first rules out those who cannot have been
        // near, and each loop starts the loads that the next one needs.
        let mut near: SmallVec<[(f32, Entry); 32]> = SmallVec::new();
        self.replica.search(footprint.middle().extend(0.0), radius, |entry, _| {
            if filter.admits(entry) && gap(entry) <= travel {
                history.prefetch(entry.id);
                near.push((gap(entry), *entry));
            }
        });
        if let Some(rewind) = self.rewind {
            near.retain(|(gap, entry)| *gap <= history.travel(entry.id, rewind.drawn));
            for (_, entry) in &near {
                history.prefetch_last_step(entry.id);
            }
        }
        for (_, entry) in &near {
            let archetype = content.archetype(entry.archetype);
            let entry = &history.as_seen(entry, self.rewind);
            if gap(entry) > 0.0 {
                continue;
            }
            let Some(skeleton) = content.skeleton(archetype) else {
                visit(entry, &archetype.cylinders);
                continue;
            };
            let key = PoseKey::at(pose_tick, entry, skeleton);
            let cache = self.poses.of(entry.id);
            let ((), readiness) = cache.with(key, content, |pose| visit(entry, &pose.cylinders));
            match readiness {
                Readiness::Ready => self.stats.poses_ready += 1,
                Readiness::Computed => self.stats.poses_computed += 1,
            }
        }
    }
}

/// Whether a volume touches one of the cylinders of `entry`, as it stands or as it follows the ground.
#[inline]
fn is_in(
    volume: &PlacedVolume,
    entry: &Entry,
    cylinder: &Cylinder,
    map: &Map,
    sight: Option<(&Terrain, Vec3)>,
) -> bool {
    let caster = sight.map_or(volume.origin, |(_, eye)| eye);
    let along = |terrain| hits_along_ground(terrain, volume, caster, entry.position, cylinder);
    volume.hits(cylinder) || map.terrain.as_deref().is_some_and(along)
}

#[inline]
fn is_visible(cylinder: &Cylinder, sight: Option<(&Terrain, Vec3)>) -> bool {
    let Some((terrain, eye)) = sight else { return true };
    let sees =
        |share: f32| terrain.is_clear(eye, cylinder.base + Vec3::Z * cylinder.height * share);
    VISIBLE_SHARES.into_iter().any(sees)
}

fn placed(entry: &Entry, cylinders: &[Cylinder]) -> impl Iterator<Item = Cylinder> {
    let forward = Vec2::from_angle(entry.facing);
    cylinders.iter().map(move |cylinder| cylinder.placed(entry.position, forward))
}
