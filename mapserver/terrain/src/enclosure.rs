//! Finds out whether a body is shut in. Paths only walk, but a player also jumps over a fence, drops
//! from a roof and slides down a cliff, and so can leave ground from which no path leads.

use glam::{Vec2, Vec3};
use hashbrown::HashSet;

use crate::placement::INSET;
use crate::{Region, Spot, Terrain};

/// The most patches, jumps and steps of a slide that one search looks at. It follows about two
/// kilometres of wall.
const MAX_WORK: u32 = 4096;
/// The metres between the points of an edge from which a jump is tried.
const JUMP_SPACING: f32 = 0.5;
/// How far a jump is followed, beyond the strip along an edge that belongs to no patch.
const JUMP_LENGTHS: [f32; 3] = [0.5, 1.5, 3.0];
/// The metres of one step of a slide, seen from above.
const SLIDE_STEP: f32 = 1.0;
const MAX_SLIDE_STEPS: u32 = 256;

impl Terrain {
    /// Whether a body at `from` can neither walk, jump nor fall into a region that `is_goal`. The
    /// answer is the same for all spots of a region. An area that is too large to search counts as open.
    pub fn is_shut_in(&self, from: Spot, is_goal: impl Fn(Region) -> bool) -> bool {
        let mut seen: HashSet<u32> = HashSet::from([from.patch]);
        let mut open = vec![from.patch];
        let mut work = 0;
        while let Some(patch) = open.pop() {
            work += 1;
            if work > MAX_WORK || is_goal(self.region_of(patch)) {
                return false;
            }
            let mut next: Vec<u32> =
                self.patches.passages(patch).map(|passage| passage.to).collect();
            for (point, outward) in self.edge_points(patch) {
                work += 1;
                let start = self.spot_in(patch, point).position;
                next.extend(self.landings(start, outward, &mut work).iter().map(|spot| spot.patch));
            }
            open.extend(next.into_iter().filter(|patch| seen.insert(*patch)));
        }
        work <= MAX_WORK
    }

    /// Points along the sides of a patch where it has no passage, each with the direction out of it.
    fn edge_points(&self, patch: u32) -> Vec<(Vec2, Vec2)> {
        let (min, max) = self.patches.bounds(patch);
        let mut points = Vec::new();
        for outward in [Vec2::X, Vec2::Y, Vec2::NEG_X, Vec2::NEG_Y] {
            let is_across = outward.cmpne(Vec2::ZERO);
            let border = if outward.max_element() > 0.0 { max } else { min };
            let first = Vec2::select(is_across, border, min);
            let last = Vec2::select(is_across, border, max);
            let count = (first.distance(last) / JUMP_SPACING).ceil();
            for index in 0..count as u32 {
                let point = first.lerp(last, (index as f32 + 0.5) / count);
                let mut passages = self.patches.passages(patch);
                if !passages
                    .any(|passage| point.clamp(passage.min, passage.max).distance(point) < INSET)
                {
                    points.push((self.clamp_to(patch, point), outward));
                }
            }
        }
        points
    }

    /// Where a body comes to stand that jumps from `start`, or under a low ceiling walks on.
    fn landings(&self, start: Vec3, direction: Vec2, work: &mut u32) -> Vec<Spot> {
        let walker = &self.walker;
        let apex = start + Vec3::Z * walker.jump;
        let strip = 2.0 * (walker.radius + walker.cell);
        let mut landings = Vec::new();
        for length in JUMP_LENGTHS {
            let way = (direction * (strip + length)).extend(0.0);
            let end = if self.admits(start, apex) && self.admits(apex, apex + way) {
                apex + way
            } else if self.admits(start, start + way) {
                start + way
            } else {
                break;
            };
            landings.extend(self.fall(end, work));
        }
        landings
    }

    /// Follows a body down, and on down ground that is too steep to stand on.
    fn fall(&self, mut feet: Vec3, work: &mut u32) -> Option<Spot> {
        for _ in 0..MAX_SLIDE_STEPS {
            let ground = self.ray(feet + Vec3::Z * self.walker.knee(), feet.with_z(-1.0))?;
            let spot = self.spot_under(ground.point);
            if ground.is_level || *work > MAX_WORK {
                return spot;
            }
            *work += 1;
            let downhill = (ground.normal.truncate() * ground.normal.z.signum()).try_normalize()?;
            feet = ground.point + (downhill * SLIDE_STEP).extend(0.0);
            if !self.is_clear(self.eye(ground.point), self.eye(feet)) {
                return spot;
            }
        }
        None
    }
}
