//! Where things end up on a map, with or without terrain.

use std::sync::Arc;

use fangate_map_terrain::Terrain;
use glam::{Vec2, Vec3};

use super::definitions::{Content, Map};

/// An arrival point counts as on the start's ground within this many metres of it.
const ARRIVAL_RADIUS: f32 = 2.0;
/// The number of directions in which [`Map::is_open_around`] tests the ground.
const OPEN_DIRECTIONS: u32 = 16;

impl Content {
    /// The map's terrain and its start, for Fangate's own tools.
    #[doc(hidden)]
    pub fn terrain(&self) -> Option<(&Arc<Terrain>, Vec3)> {
        Some((self.map.terrain.as_ref()?, self.map.start.extend(self.map.start_z)))
    }
}

impl Map {
    /// What is added to a point of the content, or of a stored character, to give the map's
    /// coordinates. It is zero unless the level has grown west, south or down since its first bake.
    pub fn shift(&self) -> Vec3 {
        self.terrain.as_ref().map_or(Vec3::ZERO, |terrain| terrain.geometry().offsets.shift())
    }

    /// The point of walkable ground that is nearest to a finite `point`.
    pub fn land(&self, point: Vec3) -> Vec3 {
        match &self.terrain {
            Some(terrain) => {
                // A point in the air moves straight down first, since the nearest ground might be a
                // roof beside it.
                let below = terrain.height(point).map_or(point, |z| point.with_z(z));
                let spot = terrain.spot_under(below).unwrap_or_else(|| terrain.land(below));
                self.clamp(spot.position)
            }
            None => self.clamp(point.with_z(0.0)),
        }
    }

    /// Where a body ends that is pushed along the ground toward `to`. Walls and edges stop it.
    pub fn slide(&self, from: Vec3, to: Vec3) -> Vec3 {
        let to = self.clamp(to);
        let Some(terrain) = &self.terrain else { return to };
        terrain.spot_under(from).map_or(from, |spot| terrain.slide(spot, to.truncate()).position)
    }

    /// Whether the ground goes on for `radius` to all sides of a point on it.
    pub fn is_open_around(&self, centre: Vec3, radius: f32) -> bool {
        (0..OPEN_DIRECTIONS).all(|index| {
            let angle = index as f32 / OPEN_DIRECTIONS as f32 * std::f32::consts::TAU;
            let rim = centre + (Vec2::from_angle(angle) * radius).extend(0.0);
            self.slide(centre, rim).truncate().distance(rim.truncate()) < 0.1
        })
    }

    /// A point on the ground within `radius` of `centre`, and which can be reached from there.
    pub fn scatter(&self, centre: Vec3, radius: f32, random: &mut fastrand::Rng) -> Vec3 {
        if let Some(terrain) = &self.terrain {
            return self.clamp(terrain.scatter(terrain.land(centre), radius, random).position);
        }
        let direction = Vec2::from_angle(random.f32() * std::f32::consts::TAU);
        self.clamp((centre.truncate() + direction * radius * random.f32().sqrt()).extend(0.0))
    }

    /// Where a new or respawned character appears.
    pub fn start_point(&self, random: &mut fastrand::Rng) -> Vec3 {
        self.scatter(self.start.extend(self.start_z), self.start_radius, random)
    }

    /// Where a portal's `arrive` is: on the lowest floor that can be reached from the start, if
    /// there is one.
    pub fn arrival_point(&self, at: Vec2) -> Vec3 {
        let point = self.clamp((at + self.shift().truncate()).extend(0.0));
        let Some(terrain) = &self.terrain else { return point };
        let start = terrain.land(self.start.extend(self.start_z));
        let spot = terrain.nearest(point, ARRIVAL_RADIUS, |spot| spot.region == start.region);
        self.land(point.with_z(spot.map_or(0.0, |spot| spot.position.z)))
    }

    /// Whether no terrain lies between the eyes of two bodies, given by their feet.
    #[inline]
    pub fn can_see(&self, from: Vec3, to: Vec3) -> bool {
        let Some(terrain) = &self.terrain else { return true };
        terrain.is_clear(terrain.eye(from), terrain.eye(to))
    }

    /// Whether the terrain lets a body at `from` touch one at `to` that is within `radius` as seen from above.
    pub fn can_reach(&self, from: Vec3, to: Vec3, radius: f32) -> bool {
        let Some(terrain) = &self.terrain else { return true };
        (to.z - from.z).abs() <= radius.max(terrain.walker().height) && self.can_see(from, to)
    }

    /// The eye of a body that stands under a finite `point`, or the point itself if that is higher.
    pub fn eye_at(&self, point: Vec3) -> Vec3 {
        let Some(terrain) = &self.terrain else { return point };
        let floor = terrain.height(point).unwrap_or_else(|| terrain.land(point).position.z);
        point.max(terrain.eye(point.with_z(floor)))
    }
}
