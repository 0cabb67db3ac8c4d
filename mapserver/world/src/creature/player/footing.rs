//! A player's moves on a map with terrain: the checks of walls and ground, and the end of a flight
//! that its client does not finish.

use fangate_map_messages::TICKS_PER_SECOND;
use fangate_map_terrain::{Footing, Pace, Terrain};
use glam::Vec3;

use crate::creature::body::Body;
use crate::task::context::Context;
use crate::task::kinds::Task;

/// How often the map checks whether a player that is off the ground should have fallen.
const WATCH_TICKS: u32 = 30;

#[derive(Default)]
pub(super) struct TerrainCheck {
    footing: Footing,
    /// Whether the timer of that check is running.
    is_watched: bool,
}

/// The limits that one reported move must keep to.
#[derive(Clone, Copy)]
pub(super) struct MoveLimits {
    pub max_metres: f32,
    /// The player's top speed, before the tolerance is added.
    pub metres_per_second: f32,
    /// How much later than usual the report may be.
    pub extra_delay_seconds: f32,
}

fn now(cx: &Context) -> f64 {
    cx.real_tick() as f64 / f64::from(TICKS_PER_SECOND)
}

fn pace(speed: f32, cx: &Context) -> Pace {
    let settings = &cx.env.settings;
    let lateness = settings.move_burst.as_secs_f32();
    Pace { now: now(cx), lateness, speed: speed * (1.0 + settings.speed_tolerance) }
}

impl TerrainCheck {
    /// Notes that the server has put the player on the ground.
    pub fn stand(&mut self, position: Vec3, cx: &Context) {
        if let Some(terrain) = &cx.map.terrain {
            self.footing = terrain.footing_at(position, now(cx));
        }
    }

    /// Brings the player down, so that its client goes on from the ground after a correction.
    pub fn settle(&mut self, body: &mut Body, cx: &Context) {
        if let Some(terrain) = &cx.map.terrain {
            body.motion.position = terrain.settle(&mut self.footing, body.motion.position, now(cx));
        }
    }

    /// Returns where a legal move ends and how many metres it costs, or `None` for an illegal move.
    /// Climbs and falls cost nothing.
    pub fn check(
        &mut self,
        terrain: &Terrain,
        to: Vec3,
        limits: MoveLimits,
        body: &Body,
        cx: &mut Context,
    ) -> Option<(Vec3, f32)> {
        let from = body.motion.position;
        // A client's own arithmetic may put it just under ground that is at 0.
        let is_on_map = to.z > -terrain.walker().step && cx.map.contains(to.with_z(to.z.max(0.0)));
        if !is_on_map || from.truncate().distance(to.truncate()) > limits.max_metres {
            return None;
        }
        let mut pace = pace(limits.metres_per_second, cx);
        pace.lateness += limits.extra_delay_seconds;
        let accepted = terrain.check_move(&self.footing, from, to.max(Vec3::ZERO), pace);
        let accepted = accepted.filter(|it| it.distance <= limits.max_metres)?;
        self.footing = accepted.footing;
        self.watch(body, cx);
        Some((accepted.position, accepted.distance))
    }

    /// Runs the timer of a player that is off the ground. Returns whether the player is still in
    /// the air though it should have fallen.
    pub fn is_hanging(&mut self, speed: f32, body: &Body, cx: &mut Context) -> bool {
        self.is_watched = false;
        let Some(terrain) = &cx.map.terrain else { return false };
        self.watch(body, cx);
        terrain.has_fallen(&self.footing, body.motion.position, pace(speed, cx))
    }

    fn watch(&mut self, body: &Body, cx: &mut Context) {
        if self.footing.is_aloft() && !self.is_watched {
            self.is_watched = true;
            cx.after(WATCH_TICKS, body.id, Task::Think);
        }
    }
}
