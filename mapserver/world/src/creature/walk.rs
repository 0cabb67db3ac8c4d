//! How an NPC gets somewhere on a map with terrain.

use fangate_map_messages::Motion;
use fangate_map_terrain::{DoorSet, Route, Spot, Terrain};
use glam::Vec3;

use super::body::{Body, STEP_SECONDS};
use crate::space::paths::{FoundPath, Need, PathError, PathRequest};
use crate::task::context::Context;

/// A route is renewed when its goal has moved by this share of the distance to it.
const STALE_SHARE: f32 = 0.2;
/// A goal that has moved less than this is the same goal.
const SAME_GOAL: f32 = 0.05;

/// A route, with the point for which it was found.
pub(crate) struct ActiveRoute {
    goal: Vec3,
    route: Route,
    /// Where the body was when it last followed the route, or asked for it.
    position: Vec3,
    /// The route holds only while exactly these doors are closed.
    closed_doors: DoorSet,
}

impl ActiveRoute {
    /// Whether the route can still be followed. A teleport or a push invalidates it, and so does a
    /// door that opens or closes.
    fn holds(&self, position: Vec3, terrain: &Terrain) -> bool {
        self.position == position && self.closed_doors == terrain.closed_doors()
    }
}

impl Body {
    /// Takes the answer to the NPC's queued search. Its next step checks that the doors are still
    /// the same.
    pub fn take_path(&mut self, found: FoundPath) {
        let FoundPath { position, goal, closed_doors, route } = found;
        self.awaits_path = false;
        if position == self.motion.position {
            self.active_route = Some(Box::new(ActiveRoute { goal, route, position, closed_doors }));
        }
    }
}

/// Takes one step toward `goal`. Stops the NPC and returns false if it is as near as it can ever
/// get.
pub(super) fn step(
    body: &mut Body,
    goal: Vec3,
    speed: f32,
    terrain: &Terrain,
    cx: &mut Context,
) -> bool {
    let from = body.motion.position;
    body.active_route.take_if(|active| !active.holds(from, terrain));
    let is_current = body.active_route.as_ref().is_some_and(|active| {
        let slack =
            if active.route.is_finished() { 0.0 } else { STALE_SHARE * from.distance(goal) };
        active.goal.distance(goal) <= slack.max(SAME_GOAL)
    });
    if !is_current {
        let need = if is_under_way(body) {
            Need::Better
        } else if body.foe.is_some() && !body.awaits_path {
            Need::First
        } else {
            // Outside a fight, nobody notices that the NPC sets off a step later.
            Need::Later
        };
        match plan(body, goal, need, terrain, cx) {
            Ok(route) => {
                let closed_doors = terrain.closed_doors();
                body.active_route =
                    Some(Box::new(ActiveRoute { goal, route, position: from, closed_doors }));
            }
            Err(PathError::Busy) if is_under_way(body) => {}
            Err(PathError::Busy) => {
                body.halt(cx);
                queue_search(body, goal, cx);
                return true;
            }
            Err(PathError::Unreachable | PathError::TooFar) => {
                body.halt(cx);
                return false;
            }
        }
    }
    let Some(active) = body.active_route.as_mut().filter(|it| !it.route.is_finished()) else {
        body.halt(cx);
        return false;
    };
    let position = active.route.advance(terrain, speed * STEP_SECONDS);
    active.position = position;
    let way = (position - from).truncate();
    let heading = if way.length_squared() > 1e-6 { way.to_angle() } else { body.motion.heading };
    body.glide_to(Motion { position, heading, speed, facing: heading }, cx);
    true
}

fn is_under_way(body: &Body) -> bool {
    body.active_route.as_ref().is_some_and(|active| !active.route.is_finished())
}

pub(super) fn plan(
    body: &Body,
    goal: Vec3,
    need: Need,
    terrain: &Terrain,
    cx: &mut Context,
) -> Result<Route, PathError> {
    let ends = ends(body, goal, terrain).ok_or(PathError::Unreachable)?;
    cx.local.paths.route(terrain, ends, need, cx.tick, &mut cx.local.stats)
}

/// Queues a search for a `goal` that can be reached, unless the NPC is waiting for one already.
fn queue_search(body: &mut Body, goal: Vec3, cx: &mut Context) {
    if !body.awaits_path
        && let Some(terrain) = &cx.map.terrain
        && let Some(ends) = ends(body, goal, terrain)
    {
        body.awaits_path = true;
        let position = body.motion.position;
        let terrain = terrain.clone();
        cx.local.path_queue.push(PathRequest { npc: body.id, position, goal, ends, terrain });
    }
}

fn ends(body: &Body, goal: Vec3, terrain: &Terrain) -> Option<[Spot; 2]> {
    Some([own_spot(body, terrain), terrain.spot_under(goal)?])
}

fn own_spot(body: &Body, terrain: &Terrain) -> Spot {
    let position = body.motion.position;
    match body.active_route.as_ref().filter(|active| active.holds(position, terrain)) {
        Some(active) => active.route.here(),
        // Beside a closed door, the nearest ground may be on its other side.
        None => terrain.spot_under(position).unwrap_or_else(|| terrain.land(position)),
    }
}

/// The ground under `target`, if `body` can walk there.
pub(super) fn reachable_spot(body: &Body, target: Vec3, terrain: &Terrain) -> Option<Vec3> {
    let spot = terrain.spot_under(target)?;
    (spot.region == own_spot(body, terrain).region).then_some(spot.position)
}
