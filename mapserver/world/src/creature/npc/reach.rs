//! Whom an NPC can hit, from where it is or from where it could go. An NPC takes no harm from
//! players that it cannot hit.

use fangate_map_messages::TICKS_PER_SECOND;
use glam::Vec3;

use super::{Activity, Npc, is_within, patience_ticks};
use crate::content::{Archetype, Kind};
use crate::creature::body::Body;
use crate::creature::walk;
use crate::id::CreatureId;
use crate::space::paths::{Need, PathError};
use crate::space::replica::Entry;
use crate::task::context::Context;
use crate::task::kinds::HitCause;

/// The metres between the points at which a way is tested.
const TEST_SPACING: f32 = 0.25;

impl Npc {
    /// Whether the NPC ignores a harmful hit from `source`, because it could not fight back.
    pub fn evades(
        &self,
        source: CreatureId,
        cause: HitCause,
        body: &Body,
        cx: &mut Context,
    ) -> bool {
        if body.archetype(cx.content).attack_height.is_none() || self.orders.is_some() {
            return false;
        }
        if matches!(self.activity, Activity::Return) {
            return true;
        }
        let is_player = |entry: &Entry| cx.content.archetype(entry.archetype).kind == Kind::Player;
        // Damage from the rules counts at any range. The last shots of a player who is gone land
        // too: the NPC then finds nobody to fight, and resets.
        if cause == HitCause::Rules || !cx.replica.get(source).is_some_and(is_player) {
            return false;
        }
        cx.replica.exposed(source).is_some_and(|attacker| {
            !self.could_hit(attacker, body, cx) || self.would_give_up_on_the_way(attacker, body, cx)
        })
    }

    /// Whether the NPC could hit `entry` from any place within its leash.
    pub(super) fn could_hit(&self, entry: &Entry, body: &Body, cx: &Context) -> bool {
        let archetype = body.archetype(cx.content);
        let position = body.motion.position;
        let in_range = if archetype.speed > 0.0 {
            is_within(self.home, entry.position, archetype.leash + archetype.reach)
        } else {
            is_within(position, entry.position, archetype.reach)
        };
        let has_health = cx.content.archetype(entry.archetype).health > 0;
        let hits_from = |place: Vec3| {
            is_low_enough(entry, place.z, archetype) && is_in_reach(entry, place, archetype, cx)
        };
        let can_get_at = || match &cx.map.terrain {
            None => is_low_enough(entry, 0.0, archetype),
            Some(terrain) => {
                let place = || walk::reachable_spot(body, entry.position, terrain);
                hits_from(position) || (archetype.speed > 0.0 && place().is_some_and(hits_from))
            }
        };
        in_range && has_health && can_get_at()
    }

    /// Whether the path round the terrain to `target` leaves the NPC's leash, or takes longer than
    /// it chases.
    fn would_give_up_on_the_way(&self, target: &Entry, body: &Body, cx: &mut Context) -> bool {
        let archetype = body.archetype(cx.content);
        let Some(terrain) = &cx.map.terrain else { return false };
        if is_in_reach(target, body.motion.position, archetype, cx) {
            return false;
        }
        let route = match walk::plan(body, target.position, Need::Better, terrain, cx) {
            Ok(route) => route,
            // A worker that is short of time for searches must not make its NPCs invulnerable.
            Err(error) => return error != PathError::Busy,
        };
        let seconds = patience_ticks(archetype) as f32 / TICKS_PER_SECOND as f32;
        let mut metres_left = seconds * archetype.speed;
        // The NPC stops as soon as its target is within reach, which may be well before the route's
        // end.
        for leg in route.points(terrain).windows(2) {
            let length = leg[0].truncate().distance(leg[1].truncate());
            let steps = (length / TEST_SPACING).ceil().max(1.0);
            for step in 1..=steps as u32 {
                let position = leg[0].lerp(leg[1], step as f32 / steps);
                metres_left -= length / steps;
                if metres_left < 0.0 || !is_within(self.home, position, archetype.leash) {
                    return true;
                }
                if is_in_reach(target, position, archetype, cx) {
                    return false;
                }
            }
        }
        false
    }
}

/// Whether the skills of an attacker whose feet are at the height `ground` reach up to `target`.
pub(super) fn is_low_enough(target: &Entry, ground: f32, attacker: &Archetype) -> bool {
    attacker.attack_height.is_none_or(|height| target.position.z - ground <= height)
}

/// Whether an NPC at `position` need go no nearer. With terrain, its target must also be in sight and on its level.
pub(super) fn is_in_reach(target: &Entry, position: Vec3, npc: &Archetype, cx: &Context) -> bool {
    let is_level = || {
        let cylinders = &cx.content.archetype(target.archetype).cylinders;
        let tall = cylinders.iter().map(|it| it.base.z + it.height).fold(0.0, f32::max);
        let depth = position.z - target.position.z - tall;
        let shoots_down = || npc.attack_height.is_some_and(|it| it >= npc.reach.max(depth));
        // The NPC waits for a target that has jumped right above it to come down.
        let is_overhead = is_within(position, target.position, 0.1);
        (is_overhead || is_low_enough(target, position.z, npc)) && (depth <= 0.0 || shoots_down())
    };
    is_within(position, target.position, npc.reach)
        && (cx.map.terrain.is_none() || (is_level() && cx.map.can_see(position, target.position)))
}
