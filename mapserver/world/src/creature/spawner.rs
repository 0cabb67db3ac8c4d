//! A spawner keeps a number of creatures on the map. Each is replaced a while after it is gone.

use glam::Vec3;

use super::body::Body;
use crate::task::birth::{Birth, Parent};
use crate::task::context::Context;
use crate::task::kinds::Task;

/// A creature that reaches further than this many metres from its middle, such as a wagon, is given
/// room. Smaller ones fit wherever the ground is walkable, and may stand in a crowd.
const WIDE: f32 = 1.0;
/// How many random points are tried for a wide creature. If none has room, the last is used.
const TRIES: usize = 32;
/// Of the creatures that are spawned together, only this many are kept clear of by later ones.
const MAX_SIBLINGS: usize = 64;

pub(crate) struct ActiveSpawner {
    /// Its index among the content's spawners.
    pub index: usize,
    /// How many of its creatures exist or wait to be replaced. A reload can leave it above the `count`.
    kept: u32,
    /// Whether this spawner takes over from that of an earlier process.
    is_resumed: bool,
}

impl ActiveSpawner {
    /// For a spawner that is resumed after a deploy, `survivors` is how many of its creatures
    /// survived.
    pub fn new(index: usize, survivors: Option<u32>) -> Self {
        Self { index, kept: survivors.unwrap_or(0), is_resumed: survivors.is_some() }
    }

    /// Starts the spawner. Creatures that were dead at a deploy wait their whole respawn time
    /// again, so that a deploy brings no boss back early.
    pub fn start(&mut self, body: &Body, cx: &mut Context) {
        while self.is_resumed && self.kept < cx.content.spawners[self.index].count {
            self.kept += 1;
            self.schedule_respawn(body, cx);
        }
        self.fill(body, cx);
    }

    /// Spawns creatures until the spawner has its `count`.
    pub fn fill(&mut self, body: &Body, cx: &mut Context) {
        let mut siblings = Vec::new();
        while self.kept < cx.content.spawners[self.index].count {
            self.kept += 1;
            let position = self.spawn(&siblings, body, cx);
            if siblings.len() < MAX_SIBLINGS {
                siblings.push(position);
            }
        }
    }

    /// Replaces a creature that is gone, unless a reload has left the spawner with too many.
    pub fn spawn_one(&mut self, body: &Body, cx: &mut Context) {
        if self.kept > cx.content.spawners[self.index].count {
            self.kept -= 1;
        } else {
            self.spawn(&[], body, cx);
        }
    }

    /// Spawns a creature, and returns its position. `siblings` are the positions of the others
    /// spawned in this tick, which the replica does not yet show.
    fn spawn(&self, siblings: &[Vec3], body: &Body, cx: &mut Context) -> Vec3 {
        let spawner = &cx.content.spawners[self.index];
        let placed = spawner.placement;
        let radius = cx.content.archetype(placed.archetype).footprint();
        let tries = if radius > WIDE && spawner.radius > 0.0 { TRIES } else { 1 };
        let mut position = cx.map.scatter(placed.at, spawner.radius, &mut cx.local.random);
        for _ in 1..tries {
            if has_room(position, radius, siblings, cx) {
                break;
            }
            position = cx.map.scatter(placed.at, spawner.radius, &mut cx.local.random);
        }
        cx.spawn(Birth::new(placed.archetype, position, placed.facing, Parent::Spawner(body.id)));
        position
    }

    pub fn schedule_respawn(&self, body: &Body, cx: &mut Context) {
        cx.after(cx.content.spawners[self.index].respawn, body.id, Task::Think);
    }
}

/// Whether a circle is clear of walls, edges and other creatures.
fn has_room(centre: Vec3, radius: f32, siblings: &[Vec3], cx: &Context) -> bool {
    let mut is_free = siblings.iter().all(|sibling| sibling.distance(centre) >= 2.0 * radius);
    cx.replica.search(centre, radius + cx.content.largest_bound, |other, distance_squared| {
        let other_radius = cx.content.archetype(other.archetype).footprint();
        is_free &= other_radius == 0.0 || distance_squared >= (radius + other_radius).powi(2);
    });
    is_free && cx.map.is_open_around(centre, radius)
}
