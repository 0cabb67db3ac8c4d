//! What a rule can ask of the ground. On a map without terrain, that is a plane at height 0.

use glam::Vec3;

use super::Actor;
use crate::space::paths::{Need, PathError};

impl Actor<'_, '_> {
    /// Returns the height of the first surface below `point`, or at most one step above it. Returns
    /// `None` if there is no such surface.
    pub fn ground_height(&self, point: Vec3) -> Option<f32> {
        let map = self.cx.map;
        match &map.terrain {
            _ if !point.is_finite() => None,
            Some(terrain) => terrain.height(point),
            None => map.contains(point.with_z(0.0)).then_some(0.0),
        }
    }

    /// Returns the offset to add to a point of the content to get the coordinates that rules and
    /// clients use. The offset is zero until the level grows west, south or down. Subtract it from
    /// a point before you save the point.
    pub fn level_shift(&self) -> Vec3 {
        self.cx.map.shift()
    }

    /// Returns the point where the line from `from` to `to` first meets the terrain, or `None` for
    /// a clear line of sight. Creatures do not block the line. A line that starts on the ground
    /// meets it at once, so start higher.
    pub fn ray(&self, from: Vec3, to: Vec3) -> Option<Vec3> {
        match &self.cx.map.terrain {
            Some(terrain) => terrain.ray(from, to).map(|hit| hit.point),
            None => {
                let share = from.z / (from.z - to.z);
                (0.0..=1.0).contains(&share).then(|| from.lerp(to, share).with_z(0.0))
            }
        }
    }

    /// Finds a path from the ground under `from` to the ground under `to`. The straight line from
    /// each returned point to the next is walkable. These searches share one budget per tick with
    /// the searches of NPCs.
    pub fn path(&mut self, from: Vec3, to: Vec3) -> Result<Vec<Vec3>, PathError> {
        let cx = &mut *self.cx;
        let map = cx.map;
        let Some(terrain) = &map.terrain else {
            let ends = [from, to].map(|end| end.with_z(0.0));
            let is_on_map = ends.iter().all(|end| map.contains(*end));
            return is_on_map.then(|| ends.to_vec()).ok_or(PathError::Unreachable);
        };
        let spot = |end: Vec3| {
            end.is_finite().then(|| terrain.spot_under(end)).flatten().ok_or(PathError::Unreachable)
        };
        let ends = [spot(from)?, spot(to)?];
        let route =
            cx.local.paths.route(terrain, ends, Need::First, cx.tick, &mut cx.local.stats)?;
        Ok(route.points(terrain))
    }
}
