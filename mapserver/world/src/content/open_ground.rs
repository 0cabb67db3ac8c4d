//! Keeps a stored character from returning to a place that new content has built over or walled in.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use fangate_map_terrain::{Region, Spot, Terrain};
use glam::Vec3;

use super::definitions::Content;

/// A character that must be moved further than this many metres enters at the start.
const MAX_MOVE: f32 = 128.0;

/// Which parts of a map's terrain a player is not trapped in.
#[derive(Clone, Debug, Default)]
pub(crate) struct OpenGround {
    /// The regions in which the content places something. One that is cut off from the start, such
    /// as an island with a portal, is cut off on purpose.
    in_use: HashSet<Region>,
    /// For each other region that a character has returned to, whether it is shut in.
    shut_in: Arc<Mutex<HashMap<Region, bool>>>,
}

impl OpenGround {
    fn is_trap(&self, terrain: &Terrain, spot: Spot) -> bool {
        let is_in_use = |region| self.in_use.contains(&region);
        if is_in_use(spot.region) {
            return false;
        }
        let mut known = self.shut_in.lock().expect("a search does not panic");
        *known.entry(spot.region).or_insert_with(|| terrain.is_shut_in(spot, is_in_use))
    }
}

impl Content {
    /// Notes the regions in which the content places something. Call this once, after everything
    /// has been placed.
    pub(super) fn find_open_ground(&mut self) {
        let Some((terrain, start)) = self.terrain() else { return };
        let portals = self.portals.iter().map(|it| it.at.extend(it.z.unwrap_or(0.0)));
        let spawners = self.spawners.iter().map(|it| it.placement.at);
        let objects = self.objects.iter().map(|it| it.at);
        let places = portals.chain(spawners).chain(objects).chain([start]);
        self.map.open_ground.in_use = places.map(|at| terrain.land(at).region).collect();
    }

    /// Whether no way leads from this point of the map to ground that is in use.
    pub(crate) fn is_shut_in(&self, feet: Vec3) -> bool {
        let Some(terrain) = &self.map.terrain else { return false };
        terrain.spot_under(feet).is_some_and(|spot| self.map.open_ground.is_trap(terrain, spot))
    }

    /// Where a character returns that was saved at `stored`, a finite point in the content's
    /// coordinates. It stays on its floor if it can walk, jump or fall from there to ground that is in
    /// use. Otherwise it is put on the nearest such ground, or else at the start.
    pub(crate) fn place_reachable(&self, stored: Vec3) -> Vec3 {
        let map = &self.map;
        let wanted = map.clamp(stored + map.shift());
        let Some((terrain, start)) = self.terrain() else { return map.land(wanted) };
        let ground = &map.open_ground;
        let floor = terrain.height(wanted).map(|z| wanted.with_z(z));
        let feet = floor.unwrap_or(wanted);
        if let Some(spot) = terrain.spot_under(feet)
            && !ground.is_trap(terrain, spot)
        {
            // The top of a small crate is too narrow for a patch, and still bears a player.
            let can_stand = terrain.can_stand_at(feet);
            return map.clamp(if can_stand { feet } else { spot.position });
        }
        let nearest = terrain.nearest_in(feet, MAX_MOVE, |region| ground.in_use.contains(&region));
        map.clamp(nearest.map_or(start, |spot| spot.position))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::content::Source;

    /// A yard of 40 m that starts at (5, 5).
    fn yard(placed: &str) -> Content {
        let map = "map = { name = 'yard', size = [40, 40], start = [5, 5], player = 'adventurer' }";
        let bestiary = Source::builtin("builtin:bestiary").unwrap();
        Content::parse(&[bestiary, Source::new("yard", format!("{map}\n{placed}"))]).unwrap()
    }

    /// Four walls round the square from (18, 18) to (26, 26).
    fn pen(height: f32) -> String {
        let corners = ["[18, 18]", "[26, 18]", "[26, 26]", "[18, 26]", "[18, 18]"];
        let wall = |ends: &[&str]| {
            format!("{{ from = {}, to = {}, height = {height} }},", ends[0], ends[1])
        };
        format!("terrain.walls = [{}]", corners.windows(2).map(wall).collect::<String>())
    }

    #[track_caller]
    fn assert_stays(placed: &str, stored: [f32; 3]) {
        let found = yard(placed).place_reachable(stored.into());
        assert!(found.abs_diff_eq(stored.into(), 0.001), "{found}");
    }

    #[test]
    fn a_character_that_was_walled_in_is_put_outside_the_nearest_wall() {
        let found = yard(&pen(3.0)).place_reachable(Vec3::new(20.0, 22.0, 0.0));
        assert!(found.abs_diff_eq(Vec3::new(17.2, 22.0, 0.0), 0.3), "{found}");
    }

    #[test]
    fn a_character_under_a_new_building_is_put_beside_it() {
        let content = yard("terrain.boxes = [{ at = [22, 22], size = [8, 8, 2.5] }]");
        let found = content.place_reachable(Vec3::new(22.0, 23.0, 0.0));
        assert!(found.abs_diff_eq(Vec3::new(22.0, 26.5, 0.0), 0.3), "{found}");
    }

    #[test]
    fn a_character_behind_a_fence_that_it_can_jump_stays() {
        assert_stays(&pen(1.1), [20.0, 22.0, 0.0]);
    }

    #[test]
    fn a_character_on_a_roof_stays() {
        assert_stays("terrain.boxes = [{ at = [22, 22], size = [8, 8, 6] }]", [22.0, 23.0, 6.0]);
    }

    #[test]
    fn a_character_on_a_small_crate_stays() {
        assert_stays(
            "terrain.boxes = [{ at = [22, 22], size = [0.6, 0.6, 1] }]",
            [22.0, 22.0, 1.0],
        );
    }

    #[test]
    fn a_character_on_a_crate_within_walls_is_put_outside() {
        let placed =
            format!("{}\nterrain.boxes = [{{ at = [22, 22], size = [2, 2, 1] }}]", pen(4.0));
        let found = yard(&placed).place_reachable(Vec3::new(21.5, 22.0, 1.0));
        assert!(found.x < 18.0, "{found}");
    }

    #[test]
    fn a_character_in_a_closed_area_with_a_portal_stays() {
        let portal = "portals = [{ at = [24, 24], radius = 1, to = 'town', isolated = true }]";
        assert_stays(&format!("{portal}\n{}", pen(3.0)), [20.0, 22.0, 0.0]);
    }

    #[test]
    fn a_character_that_was_saved_in_a_jump_lands_below() {
        let found = yard(&pen(3.0)).place_reachable(Vec3::new(10.0, 10.0, 1.0));
        assert!(found.abs_diff_eq(Vec3::new(10.0, 10.0, 0.0), 0.001), "{found}");
    }
}
