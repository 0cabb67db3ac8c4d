//! Finds places on the walkable ground.

use glam::{Vec2, Vec3};

use crate::Terrain;

/// A spot is this far inside its patch, so that rounding does not put it in another.
pub(crate) const INSET: f32 = 0.01;
/// How far a body that hugs a wall or stands on an edge can be from a patch, beyond its radius.
const CELLS_TO_A_WALL: f32 = 3.0;
const SCATTER_TRIES: u32 = 16;

/// Walkable ground within which a path leads from anywhere to anywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Region(u32);

/// A point on walkable ground.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spot {
    /// Where it is.
    pub position: Vec3,
    /// What can be reached from it.
    pub region: Region,
    pub(crate) patch: u32,
}

impl Terrain {
    pub(crate) fn spot_in(&self, patch: u32, at: Vec2) -> Spot {
        let heights = self.patches.get(patch);
        let surface = self.solid.surface(at, heights.high + 0.05, heights.low - self.walker.knee());
        // A patch can bridge a crack that is narrower than two cells.
        let z = surface.map_or(heights.low, |surface| surface.z);
        Spot { position: at.extend(z), region: self.region_of(patch), patch }
    }

    pub(crate) fn region_of(&self, patch: u32) -> Region {
        Region(match &self.doors {
            Some(doors) => doors.region_of(patch),
            None => self.patches.regions[patch as usize],
        })
    }

    pub(crate) fn clamp_to(&self, patch: u32, point: Vec2) -> Vec2 {
        let (min, max) = self.patches.bounds(patch);
        point.max(min + INSET).min(max - INSET)
    }

    /// The nearest spot that is `wanted`, among those within `radius` as seen from above.
    pub fn nearest(
        &self,
        point: Vec3,
        radius: f32,
        wanted: impl Fn(&Spot) -> bool,
    ) -> Option<Spot> {
        let candidates = self.candidates(point, radius);
        candidates.map(|(patch, at)| self.spot_in(patch, at)).find(wanted)
    }

    /// The nearest spot of a `wanted` region, if there is one within `max_radius` metres. Heights count.
    pub fn nearest_in(
        &self,
        point: Vec3,
        max_radius: f32,
        wanted: impl Fn(Region) -> bool,
    ) -> Option<Spot> {
        // Small circles come first, since the cost grows with the area.
        [max_radius / 64.0, max_radius / 16.0, max_radius / 4.0, max_radius].into_iter().find_map(
            |radius| {
                let mut candidates = self.candidates(point, radius);
                let (patch, at) = candidates.find(|(patch, _)| wanted(self.region_of(*patch)))?;
                Some(self.spot_in(patch, at)).filter(|spot| spot.position.distance(point) <= radius)
            },
        )
    }

    /// Each open patch within `radius` as seen from above, with its closest point. The nearest come first.
    fn candidates(&self, point: Vec3, radius: f32) -> impl Iterator<Item = (u32, Vec2)> {
        let mut candidates = Vec::new();
        self.patches.near(point.truncate(), radius).for_each(|patch| {
            let at = self.clamp_to(patch, point.truncate());
            if at.distance_squared(point.truncate()) <= radius * radius && self.is_open(patch) {
                let heights = self.patches.get(patch);
                let closest = at.extend(point.z.clamp(heights.low, heights.high));
                candidates.push((closest.distance_squared(point), patch, at));
            }
        });
        candidates.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        candidates.dedup_by_key(|(_, patch, _)| *patch);
        candidates.into_iter().map(|(_, patch, at)| (patch, at))
    }

    /// The spot on which a body at `feet` stands, or over which it jumps. It is never behind a wall.
    pub fn spot_under(&self, feet: Vec3) -> Option<Spot> {
        let walker = &self.walker;
        self.nearest(feet, walker.radius + CELLS_TO_A_WALL * walker.cell, |spot| {
            let is_here = spot.position.distance_squared(feet) < 0.01;
            is_here
                || (spot.position.z <= feet.z + walker.height
                    && self.is_clear(self.eye(feet), self.eye(spot.position)))
        })
    }

    /// The nearest spot to a finite point, however far.
    pub fn land(&self, point: Vec3) -> Spot {
        let point = point.clamp(Vec3::ZERO, self.size());
        let mut radius = 1.0;
        loop {
            if let Some(spot) = self.nearest(point, radius, |_| true) {
                return spot;
            }
            assert!(radius < 1e6, "a terrain has a patch, and {point} is finite");
            radius *= 2.0;
        }
    }

    /// A random spot within `radius` of `centre` that can be reached from it. Where there are
    /// several floors, it is on the one nearest in height.
    pub fn scatter(&self, centre: Spot, radius: f32, random: &mut fastrand::Rng) -> Spot {
        for tried in 0..SCATTER_TRIES {
            // A circle that is mostly rock shrinks toward its centre, which is not.
            let radius = radius * 0.7_f32.powi(tried.saturating_sub(SCATTER_TRIES / 2) as i32);
            let direction = Vec2::from_angle(random.f32() * std::f32::consts::TAU);
            let point = centre.position + (direction * radius * random.f32().sqrt()).extend(0.0);
            if let Some(spot) = self.nearest(point, 2.0 * INSET, |it| it.region == centre.region) {
                return spot;
            }
        }
        centre
    }

    /// Goes straight along the ground toward `to`, until a wall or an edge is in the way.
    pub fn slide(&self, from: Spot, to: Vec2) -> Spot {
        let (patch, end) = self.trace(from, to, |_, _| {});
        self.spot_in(patch, end)
    }

    /// Like [`Self::slide`]. `leave` gets each patch that is left, with the point at which it is.
    pub(crate) fn trace(
        &self,
        from: Spot,
        to: Vec2,
        mut leave: impl FnMut(u32, Vec2),
    ) -> (u32, Vec2) {
        let start = from.position.truncate();
        let way = to - start;
        let mut patch = from.patch;
        if !way.is_finite() {
            return (patch, start);
        }
        // A straight line enters no patch twice.
        for _ in 0..self.patches.all.len() {
            let (min, max) = self.patches.bounds(patch);
            let border = Vec2::select(way.cmpgt(Vec2::ZERO), max, min);
            let shares =
                Vec2::select(way.cmpeq(Vec2::ZERO), Vec2::INFINITY, (border - start) / way);
            let axis = usize::from(shares.y < shares.x);
            if shares[axis] >= 1.0 {
                break;
            }
            let exit = (start + way * shares[axis]).clamp(min, max);
            let passage = self.open_passages(patch).find(|passage| {
                usize::from(passage.axis) == axis
                    && passage.is_forward == (way[axis] > 0.0)
                    && (passage.min[1 - axis]..=passage.max[1 - axis]).contains(&exit[1 - axis])
            });
            let Some(passage) = passage else { return (patch, self.clamp_to(patch, exit)) };
            leave(patch, exit);
            patch = passage.to;
        }
        (patch, self.clamp_to(patch, to))
    }
}
