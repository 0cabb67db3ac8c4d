//! The search phase: who is in a volume or on a line, going by this worker's replica alone.

use glam::{Vec2, Vec3};
use smallvec::SmallVec;

use crate::geometry::{Cylinder, PlacedVolume};
use crate::space::pose::PoseKey;
use crate::space::replica::Entry;
use crate::sync::ahead::Readiness;
use crate::task::context::Context;
use crate::{CreatureId, WorkAhead};

/// Which creatures a search is for.
#[derive(Clone, Copy)]
pub(crate) struct Filter {
    /// A bit for each faction.
    pub factions: u64,
    /// Admitted whatever its faction.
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

impl Context<'_> {
    /// The `most` creatures in a volume that are nearest to its origin, nearest first.
    pub fn find_in(&mut self, volume: &PlacedVolume, filter: Filter, most: usize) -> Found {
        let mut found = Found::new();
        self.candidates(volume.origin, volume.reach(), filter, |entry, distance, cylinders| {
            if placed(entry, cylinders).any(|cylinder| volume.hits(&cylinder)) {
                found.push((distance, entry.id));
            }
        });
        found.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        found.truncate(most);
        found
    }

    /// The first creature that a ball of `radius` meets on its way, and after how many metres.
    pub fn find_along(
        &mut self,
        (origin, direction, length): (Vec3, Vec3, f32),
        radius: f32,
        filter: Filter,
    ) -> Option<(f32, CreatureId)> {
        let (mut first, middle) = (None, origin + direction * length / 2.0);
        self.candidates(middle, length / 2.0 + radius, filter, |entry, _, cylinders| {
            let entries = placed(entry, cylinders)
                .filter_map(|cylinder| cylinder.grown(radius).ray_entry(origin, direction, length));
            for distance in entries {
                if first.is_none_or(|(nearest, _)| distance < nearest) {
                    first = Some((distance, entry.id));
                }
            }
        });
        first
    }

    /// Visits each creature that may reach into a circle, with its cylinders in its own frame.
    fn candidates(
        &mut self,
        centre: Vec3,
        radius: f32,
        filter: Filter,
        mut visit: impl FnMut(&Entry, f32, &[Cylinder]),
    ) {
        let content = self.content;
        self.replica.search(centre, radius + content.largest_bound, |entry, distance| {
            let archetype = content.archetype(entry.archetype);
            if !filter.admits(entry) || distance > (radius + archetype.bound).powi(2) {
                return;
            }
            let Some(skeleton) = content.skeleton(archetype) else {
                return visit(entry, distance, &archetype.cylinders);
            };
            let (cache, key) =
                (self.shared.table.pose(entry.id), PoseKey::at(self.tick, entry, skeleton));
            match cache.with(key, content, |pose| visit(entry, distance, &pose.cylinders)).1 {
                Readiness::Ready => self.local.stats.poses_ready += 1,
                Readiness::Computed => self.local.stats.poses_computed += 1,
            }
            if self.shared.settings.work_ahead != WorkAhead::Off {
                self.local.posed.push(entry.id);
            }
        });
    }
}

fn placed(entry: &Entry, cylinders: &[Cylinder]) -> impl Iterator<Item = Cylinder> {
    let forward = Vec2::from_angle(entry.facing);
    cylinders.iter().map(move |cylinder| cylinder.placed(entry.position, forward))
}
