//! Deployables and networked projectiles: things that fly, land, and use one skill.

use fangate_map_messages::Motion;
use glam::{Vec2, Vec3};

use super::body::{Body, STEP_SECONDS, STEP_TICKS};
use crate::content::{Archetype, Kind, Targets};
use crate::space::replica::Entry;
use crate::space::search::Segment;
use crate::task::context::Context;
use crate::task::kinds::{PlayerTask, Task};

const GRAVITY: f32 = 9.81;
/// What a throw adds upwards, in metres a second, so that a level aim gives an arc.
const LOB: f32 = 3.0;
/// How often a landed deployable looks around.
const WATCH_TICKS: u32 = 15;
/// A missile locks on to nothing further off its course than this cosine.
const SEEKER_COSINE: f32 = 0.5;

pub(crate) struct Device {
    /// This is `None` for a device that has landed, or that the map has placed.
    velocity: Option<Vec3>,
    age: u32,
    charges: Option<u32>,
}

impl Device {
    /// Only a device that is thrown has an `aim`.
    pub fn new(archetype: &Archetype, aim: Option<Vec3>) -> Self {
        let lob = if archetype.kind == Kind::Missile { 0.0 } else { LOB };
        let charges = if archetype.kind == Kind::Deployable { archetype.charges } else { Some(1) };
        Self { velocity: aim.map(|aim| aim * archetype.speed + Vec3::Z * lob), age: 0, charges }
    }

    pub fn think(&mut self, body: &mut Body, cx: &mut Context) {
        let archetype = body.archetype(cx.content);
        let expired = archetype.lifetime.is_some_and(|lifetime| self.age >= lifetime);
        if self.age == 0 && self.velocity.is_some() {
            offer_to_nearby_players(body, cx);
        }
        body.restore_partner(cx);
        if body.cast.is_none() {
            if self.charges == Some(0) || (expired && archetype.kind == Kind::Deployable) {
                cx.post(body.id, Task::Remove);
                return;
            }
            match self.velocity {
                _ if expired => self.use_skill(body, cx),
                Some(velocity) if archetype.kind == Kind::Missile => {
                    self.home_in(velocity, body, cx)
                }
                Some(velocity) => self.fall(velocity, body, cx),
                None if archetype.kind == Kind::Deployable && has_target(body, cx) => {
                    self.use_skill(body, cx)
                }
                None => {}
            }
        }
        let ticks = if !body.ghost.condition.idle {
            STEP_TICKS
        } else if self.age == 0 {
            // The devices that the map places must not all search in the same tick.
            cx.local.random.u32(1..=WATCH_TICKS)
        } else {
            WATCH_TICKS
        };
        self.age = self.age.saturating_add(ticks);
        cx.after(ticks, body.id, Task::Think);
    }

    fn use_skill(&mut self, body: &mut Body, cx: &mut Context) {
        let aim = self.velocity.take().unwrap_or_default();
        body.halt(cx);
        if body.start_cast(body.archetype(cx.content).skills[0], aim, cx).is_ok() {
            self.charges = self.charges.map(|charges| charges - 1);
        }
    }

    fn fall(&mut self, velocity: Vec3, body: &mut Body, cx: &mut Context) {
        let velocity = velocity - Vec3::Z * GRAVITY * STEP_SECONDS;
        let from = body.motion.position;
        let mut position = from + velocity * STEP_SECONDS;
        self.velocity = Some(velocity).filter(|_| position.z > 0.0);
        if let Some(terrain) = &cx.map.terrain {
            // The edge of the map deflects the device, so the ray must test the deflected path.
            position = cx.map.clamp(position).with_z(position.z);
            if let Some(hit) = terrain.ray(from, position) {
                let is_dropping = velocity.truncate() == Vec2::ZERO;
                let has_landed = velocity.z < 0.0 && (hit.is_level || is_dropping);
                position = if has_landed { hit.point } else { hit.just_before(from) };
                // A device that has hit a wall or a ceiling drops from there.
                self.velocity = (!has_landed).then_some(Vec3::Z * velocity.z.min(0.0));
            }
        }
        fly_to(position, self.velocity.unwrap_or_default(), body, cx);
        if self.velocity.is_none() && body.archetype(cx.content).kind == Kind::Deployable {
            body.change(cx, |condition| condition.idle = true);
        }
    }

    fn home_in(&mut self, velocity: Vec3, body: &mut Body, cx: &mut Context) {
        let content = cx.content;
        let origin = body.motion.position;
        let missile = body.archetype(content);
        let filter = body.filter(Targets::Enemies, content);
        let mut course = velocity.normalize_or(Vec3::X);
        let way_to = |entry: &Entry| {
            let middle = content.archetype(entry.archetype).cylinders[0].centre().z;
            (entry.position + Vec3::Z * middle - origin).normalize_or(course)
        };
        let through_terrain = content.skill(missile.skills[0]).through_terrain;
        let terrain = cx.map.terrain.as_deref().filter(|_| !through_terrain);
        let ahead = |entry: &Entry| {
            filter.admits(entry)
                && cx.replica.is_seen_by(entry, body.onlooker())
                && way_to(entry).dot(course) >= SEEKER_COSINE
                && terrain.is_none_or(|it| it.is_clear(origin, it.eye(entry.position)))
        };
        if let Some(target) = cx.replica.nearest(origin, missile.notice, ahead) {
            course = course.rotate_towards(way_to(&target), missile.turn_rate * STEP_SECONDS);
        }
        let step = missile.speed * STEP_SECONDS;
        let wall = terrain.and_then(|terrain| terrain.ray(origin, origin + course * step));
        let step = wall.map_or(step, |wall| wall.just_before(origin).distance(origin));
        let path = Segment { origin, direction: course, length: step };
        let contact =
            cx.search().seen_from(terrain.map(|_| origin)).first_along(path, missile.reach, filter);
        let position = origin + course * contact.map_or(step, |(distance, _)| distance);
        self.velocity = Some(course * missile.speed);
        fly_to(position, course * missile.speed, body, cx);
        if contact.is_some() || wall.is_some() || body.motion.position != position {
            self.use_skill(body, cx);
        }
    }
}

/// Moves a flying device, which stops at the ground and at the edge of the map.
fn fly_to(position: Vec3, velocity: Vec3, body: &mut Body, cx: &mut Context) {
    let speed = velocity.truncate().length();
    let heading = if speed > 0.0 { velocity.y.atan2(velocity.x) } else { body.motion.heading };
    body.move_to(Motion { position: cx.map.clamp(position), heading, speed, facing: heading }, cx);
}

/// Whether a deployable is ready, and something that its skill is for has come near.
fn has_target(body: &Body, cx: &Context) -> bool {
    let archetype = body.archetype(cx.content);
    let filter = body.filter(cx.content.skill(archetype.skills[0]).times[0].targets, cx.content);
    let through_terrain = cx.content.skill(archetype.skills[0]).through_terrain;
    let terrain = cx.map.terrain.as_deref().filter(|_| !through_terrain);
    let wanted = |entry: &Entry| {
        !entry.idle
            && filter.admits(entry)
            && cx.replica.is_seen_by(entry, body.onlooker())
            && terrain.is_none_or(|it| it.is_clear(body.eye(it, cx), it.eye(entry.position)))
    };
    body.is_ready(archetype.skills[0], cx.tick)
        && cx.replica.nearest(body.motion.position, archetype.notice, wanted).is_some()
}

/// Asks nearby players to spawn a creature without waiting for their next scoping pass. By that
/// pass a grenade could have exploded, and a creature that has come out of hiding could have
/// struck.
pub(super) fn offer_to_nearby_players(body: &Body, cx: &mut Context) {
    cx.replica.search(
        body.motion.position,
        cx.env.settings.view_range,
        |entry, distance_squared| {
            let horizon = cx.replica.traffic().of(entry.id).horizon.unwrap_or(f32::INFINITY);
            let is_player = cx.content.archetype(entry.archetype).kind == Kind::Player;
            if is_player && entry.id != body.id && distance_squared <= horizon * horizon {
                cx.post(entry.id, PlayerTask::ScopeEarly(body.id));
            }
        },
    );
}
