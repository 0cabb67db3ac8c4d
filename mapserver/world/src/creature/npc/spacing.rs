//! Spreads the NPCs that fight one target round it.
//!
//! Of two that overlap, the one with the greater id makes way. So one of them always stays, and a pack comes
//! to rest although each decides alone.

use std::f32::consts::PI;

use glam::{Vec2, Vec3};
use smallvec::SmallVec;

use super::is_within;
use super::reach::is_in_reach;
use crate::content::Kind;
use crate::creature::body::{Body, STEP_SECONDS};
use crate::space::replica::Entry;
use crate::task::context::Context;

/// How many places are tried to each side, over half a turn round the target.
const PLACES_TO_A_SIDE: u32 = 12;
/// A place is at most this share of the NPC's reach from the target, so that a small move of the
/// target does not start a chase.
const SHARE_OF_REACH: f32 = 0.9;
/// A place has this many metres to spare from each neighbour.
const GAP: f32 = 0.1;

/// Another NPC, seen from above.
struct Neighbour {
    position: Vec3,
    /// The distance at which the two NPCs touch.
    contact: f32,
    has_right_of_way: bool,
}

/// Where an NPC that has `target` within reach should step to. `None` if it is in nobody's way, or if there
/// is no better place.
pub(super) fn sidestep(body: &Body, target: &Entry, home: Vec3, cx: &Context) -> Option<Vec3> {
    let archetype = body.archetype(cx.content);
    let position = body.motion.position;
    let step = archetype.speed * body.speed_factor(cx.content) * STEP_SECONDS;
    if step == 0.0 {
        return None;
    }
    let own_radius = archetype.footprint();
    let offset = (position - target.position).truncate();
    let beside_target = own_radius + cx.content.archetype(target.archetype).footprint();
    let neighbours = neighbours(body, target, cx);
    let overlaps = |it: &Neighbour| is_within(position, it.position, it.contact);
    if !neighbours.iter().any(|it| it.has_right_of_way && overlaps(it)) {
        return None;
    }

    let outward = offset.normalize_or(Vec2::X);
    let outermost = archetype.reach * SHARE_OF_REACH;
    let innermost = beside_target.min(outermost);
    let rings = [offset.length().clamp(innermost, outermost), outermost, innermost];
    // Half of the NPCs try the left side first, so that a pack spreads to both sides at once.
    let first_side = if body.id.index().is_multiple_of(2) { 1.0 } else { -1.0 };
    let angles = (0..=PLACES_TO_A_SIDE).flat_map(|index| {
        [first_side, -first_side].map(|side| side * PI * index as f32 / PLACES_TO_A_SIDE as f32)
    });
    let can_fight_from = |place: Vec3| {
        is_within(home, place, archetype.leash) && is_in_reach(target, place, archetype, cx)
    };
    rings
        .into_iter()
        .flat_map(|radius| angles.clone().map(move |angle| Vec2::from_angle(angle) * radius))
        .map(|turn| (target.position.truncate() + turn.rotate(outward)).extend(position.z))
        .filter(|place| {
            neighbours.iter().all(|it| !is_within(*place, it.position, it.contact + GAP))
        })
        .find_map(|place| {
            let end = cx.map.slide(position, place);
            let next = cx.map.slide(position, position.move_towards(place, step));
            let is_usable = is_within(place, end, GAP) && can_fight_from(end);
            (is_usable && can_fight_from(next)).then_some(next)
        })
}

/// Returns the other living NPCs on this one's floor that it could touch anywhere within reach of
/// its target.
fn neighbours(body: &Body, target: &Entry, cx: &Context) -> SmallVec<[Neighbour; 16]> {
    let own = body.archetype(cx.content);
    let own_radius = own.footprint();
    let range = own.reach + own_radius + cx.content.largest_bound;
    let mut found = SmallVec::new();
    cx.replica.search(target.position, range, |other, _| {
        let archetype = cx.content.archetype(other.archetype);
        let is_other = other.id != body.id && other.id != target.id;
        let is_on_floor = (other.position.z - body.motion.position.z).abs() <= own.reach;
        if archetype.kind == Kind::Npc && other.targetable && is_other && is_on_floor {
            found.push(Neighbour {
                position: other.position,
                contact: own_radius + archetype.footprint(),
                has_right_of_way: other.id < body.id,
            });
        }
    });
    found
}
