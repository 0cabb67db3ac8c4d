//! Using a skill: its targeting times, each a search on the replica and then a task for each target.

use fangate_map_messages::{Event, Refusal, TICKS_PER_SECOND};
use glam::{Vec2, Vec3};

use super::{Birth, Body};
use crate::CreatureId;
use crate::content::{Action, Effects, Shot, TargetingTime};
use crate::geometry::{PlacedVolume, turned};
use crate::space::search::Filter;
use crate::task::context::Context;
use crate::task::{CombatTask, Hit, HitCause};

/// A straight projectile sweeps its path in pieces this long.
const FLIGHT_STEP_TICKS: u32 = 2;

#[derive(Clone, Copy)]
pub(crate) struct Cast {
    serial: u32,
    skill: u16,
    next_time: u16,
    aim: Vec3,
    /// The aim seen from above.
    forward: Vec2,
    struck: Option<CreatureId>,
}

impl Body {
    pub fn is_ready(&self, skill: u16, tick: u64) -> bool {
        self.cooldowns.iter().all(|(cooling, ready)| *cooling != skill || *ready <= tick)
    }

    pub fn cooldowns_left(&self, tick: u64) -> Vec<(u16, u32)> {
        let cooling = self.cooldowns.iter().filter(|(_, ready)| *ready > tick);
        cooling.map(|(skill, ready)| (*skill, (ready - tick) as u32)).collect()
    }

    /// Shows the wind-up, and sets the timer of the first targeting time.
    pub fn start_cast(&mut self, index: u16, aim: Vec3, cx: &mut Context) -> Result<(), Refusal> {
        if self.cast.is_some() || self.is_dead() {
            return Err(Refusal::Busy);
        }
        if !self.is_ready(index, cx.tick) {
            return Err(Refusal::TooSoon);
        }
        let (skill, facing) = (cx.content.skill(index), Vec2::from_angle(self.motion.facing));
        let (aim, serial) = (aim.normalize_or(facing.extend(0.0)), self.next_serial());
        let forward = aim.truncate().normalize_or(facing);
        self.cooldowns.retain(|(_, ready)| *ready > cx.tick);
        self.cooldowns.push((index, cx.tick + u64::from(skill.cooldown)));
        self.cast = Some(Cast { serial, skill: index, next_time: 0, aim, forward, struck: None });
        if let Some(skeleton) = cx.content.skeleton(self.archetype(cx.content)) {
            let animation = skeleton.animations.iter().position(|it| it.name == skill.name);
            self.animation = animation.map(|index| (index as u8, cx.tick as u16));
            self.update_replicas(cx);
        }
        self.emit(Event::casting(index, aim), cx);
        cx.after(skill.times[0].at, self.id, CombatTask::Strike(serial));
        Ok(())
    }

    /// Runs the targeting times of this tick, unless death or a portal has ended the cast.
    pub fn strike(&mut self, serial: u32, cx: &mut Context) {
        let Some(mut cast) = self.cast.take_if(|cast| cast.serial == serial) else { return };
        let times = &cx.content.skill(cast.skill).times[usize::from(cast.next_time)..];
        for time in times {
            if time.at > times[0].at {
                self.cast = Some(cast);
                return cx.after(time.at - times[0].at, self.id, CombatTask::Strike(serial));
            }
            self.act(time, &mut cast, cx);
            cast.next_time += 1;
        }
    }

    fn act(&mut self, time: &TargetingTime, cast: &mut Cast, cx: &mut Context) {
        let offset = turned(time.offset, cast.forward);
        let (origin, hit) = (self.motion.position + offset, self.hit(time.effects, cx));
        let filter = self.filter(time.targets, cx.content);
        match time.action {
            Action::OnCaster => cx.post(self.id, CombatTask::Hit(hit)),
            Action::Launch(archetype) => Birth::throw(archetype, origin, cast.aim, self, cx),
            Action::Shoot(shot) => {
                let flight = Flight::new(shot, origin, cast.aim, hit, filter);
                let (velocity, range) = (cast.aim * shot.speed, flight.shot.range);
                self.emit(Event::shot(cast.skill, origin, velocity, range), cx);
                Box::new(flight).fly(self.id, cx);
            }
            Action::Strike { volume, around_struck, max_targets } => {
                let struck = || Some(cx.replica.get(cast.struck?)?.position + offset);
                let Some(origin) = (if around_struck { struck() } else { Some(origin) }) else {
                    return;
                };
                let placed = PlacedVolume { volume, origin, forward: cast.forward, aim: cast.aim };
                for (_, target) in cx.find_in(&placed, filter, max_targets) {
                    cast.struck.get_or_insert(target);
                    cx.post(target, CombatTask::Hit(hit));
                }
            }
        }
    }

    fn hit(&self, mut effects: Effects, cx: &Context) -> Hit {
        effects.damage = self.damage_dealt(effects.damage, cx.content);
        Hit { source: Some(self.credited(cx.content)), cause: HitCause::Skill, effects }
    }
}

/// A straight projectile. Clients fly their own from one event, so it is only a timer here. The
/// timer is addressed to the shooter, and runs whether or not the shooter still exists.
pub(crate) struct Flight {
    /// Its range is what is left.
    shot: Shot,
    position: Vec3,
    direction: Vec3,
    hit: Hit,
    filter: Filter,
}

impl Flight {
    fn new(mut shot: Shot, position: Vec3, direction: Vec3, hit: Hit, filter: Filter) -> Self {
        if direction.z < 0.0 {
            shot.range = shot.range.min(position.z.max(0.0) / -direction.z);
        }
        Self { shot, position, direction, hit, filter }
    }

    pub fn fly(mut self: Box<Self>, shooter: CreatureId, cx: &mut Context) {
        let step = self.shot.speed * FLIGHT_STEP_TICKS as f32 / TICKS_PER_SECOND as f32;
        let path = (self.position, self.direction, step.min(self.shot.range));
        if let Some((_, target)) = cx.find_along(path, self.shot.radius, self.filter) {
            cx.post(target, CombatTask::Hit(self.hit));
        } else if step < self.shot.range {
            self.position += self.direction * step;
            self.shot.range -= step;
            cx.after(FLIGHT_STEP_TICKS, shooter, CombatTask::Fly(self));
        }
    }
}
