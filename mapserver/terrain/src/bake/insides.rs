//! Finds the regions that lie inside rocks, boxes and thick ground. Baking sees surfaces and not
//! volumes, so it takes the bottom of a solid shape for a floor.

use glam::{Vec2, Vec3};

use crate::Walker;
use crate::patches::Patches;
use crate::solid::Solid;

/// A region is inside a shape if this share of its area is. A room with a door has less.
const LEAST_SHARE_INSIDE: f32 = 0.9;
/// Where a patch is tested, as shares of its sides. A ray from its very middle would often meet
/// the edge between two triangles, and count both.
const SAMPLE: Vec2 = Vec2::new(0.4817, 0.5309);
/// A face this many metres above a floor that faces up is taken for a box that stands for the sky.
const SKY_HEIGHT: f32 = 20.0;
const SIDEWAYS: [Vec3; 4] = [Vec3::X, Vec3::Y, Vec3::NEG_X, Vec3::NEG_Y];

pub(super) struct Insides<'a> {
    pub patches: &'a Patches,
    pub solid: &'a Solid,
    pub walker: &'a Walker,
}

impl Insides<'_> {
    /// For each region of a whole bake, whether it is inside a shape.
    pub fn find(&self) -> Vec<bool> {
        let areas = &self.patches.region_areas;
        let samples = self.largest_patches();
        let is_suspect: Vec<bool> = samples.iter().map(|patch| self.is_bottom(*patch)).collect();
        let mut bottom_areas = vec![0.0; areas.len()];
        for (patch, region) in (0..).zip(&self.patches.regions) {
            if is_suspect[*region as usize] && self.is_bottom(patch) {
                bottom_areas[*region as usize] += self.patches.area(patch);
            }
        }
        // A rock without a bottom shows only the backs of its faces. So can a level's main hall, if
        // it was modelled from outside, and that is the largest region.
        let largest = areas.iter().copied().fold(0.0, f32::max);
        let is_inside = |region: usize| {
            bottom_areas[region] >= LEAST_SHARE_INSIDE * areas[region]
                || (areas[region] < largest && self.sees_backs(samples[region]))
        };
        (0..areas.len()).map(is_inside).collect()
    }

    /// For each region, after triangles from `first_added` on were added to a terrain with the
    /// `earlier` patches. What was walkable there stays so, unless a new block holds it.
    pub fn find_after_change(&self, earlier: &Patches, first_added: usize) -> Vec<bool> {
        let is_inside = |patch: u32| {
            let eye = self.eye(patch);
            let was_walkable = earlier.near(eye.truncate(), 0.0).any(|old| {
                let (min, max) = earlier.bounds(old);
                let (old, new) = (earlier.get(old), self.patches.get(patch));
                eye.truncate().clamp(min, max) == eye.truncate()
                    && old.low <= new.high
                    && new.low <= old.high
            });
            self.shapes_around(eye, Vec3::Z, first_added) > 0
                || (!was_walkable && (self.is_bottom(patch) || self.sees_backs(patch)))
        };
        self.largest_patches().into_iter().map(is_inside).collect()
    }

    /// One for each region.
    fn largest_patches(&self) -> Vec<u32> {
        let mut largest = vec![None; self.patches.region_areas.len()];
        for (patch, region) in (0..).zip(&self.patches.regions) {
            let known = &mut largest[*region as usize];
            if known.is_none_or(|known| self.patches.area(patch) > self.patches.area(known)) {
                *known = Some(patch);
            }
        }
        largest.into_iter().flatten().collect()
    }

    /// A point in the free space over a patch.
    fn eye(&self, patch: u32) -> Vec3 {
        let (min, max) = self.patches.bounds(patch);
        let at = min + (max - min) * SAMPLE;
        at.extend(self.patches.get(patch).high + self.walker.height / 4.0)
    }

    /// Whether the first face that is seen from a patch is a back, above and on three sides.
    fn sees_backs(&self, patch: u32) -> bool {
        let eye = self.eye(patch);
        is_enclosed(|way| {
            let reach = if way == Vec3::Z { SKY_HEIGHT } else { self.solid.size.max_element() };
            let hit = self.solid.ray(eye, eye + way * reach);
            hit.is_some_and(|hit| hit.normal.dot(way) > 0.0)
        })
    }

    /// Whether a patch is the bottom of a closed shape: it faces down, and the shape surrounds it.
    fn is_bottom(&self, patch: u32) -> bool {
        let eye = self.eye(patch);
        let Some(floor) = self.solid.surface(eye.truncate(), eye.z, -1.0) else { return false };
        // The ground that the shape stands on may be at the very same height.
        let above = eye.with_z(floor.z + 0.01);
        let crossings = self.solid.crossings(above, Vec3::NEG_Z * 0.02);
        crossings.iter().any(|crossing| crossing.is_from_behind)
            && is_enclosed(|way| self.shapes_around(eye, way, 0) > 0)
    }

    /// How many more shapes a ray leaves than it enters, by the triangles from `first` on. Shapes
    /// that touch or overlap do not mislead it.
    fn shapes_around(&self, eye: Vec3, way: Vec3, first: usize) -> i32 {
        let crossings = self.solid.crossings(eye, way * (self.solid.size.max_element() + 1.0));
        let counted = crossings.iter().filter(|crossing| crossing.triangle >= first);
        counted.map(|crossing| if crossing.is_from_behind { 1 } else { -1 }).sum()
    }
}

/// One side may be open, as where a shape meets the edge of the map.
fn is_enclosed(is_closed: impl Fn(Vec3) -> bool) -> bool {
    is_closed(Vec3::Z) && SIDEWAYS.into_iter().filter(|way| is_closed(*way)).count() >= 3
}
