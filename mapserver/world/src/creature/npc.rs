//! An NPC's script, run by a timer: wander, notice, chase, attack, give up and return.

use fangate_map_messages::{MAX_SPEED, Motion, TICKS_PER_SECOND};
use glam::Vec3;

use super::{Body, STEP_SECONDS, STEP_TICKS};
use crate::CreatureId;
use crate::content::Targets;
use crate::context::Context;
use crate::replica::Entry;
use crate::task::Task;

/// How often it looks for enemies, and all that it wakes for while it rests.
const LOOK_TICKS: u32 = 30;
const STROLL_SHARE_OF_SPEED: f32 = 0.4;

pub(crate) struct Npc {
    home: Vec3,
    mood: Mood,
    next_look: u64,
    /// Its timer is running. One that neither wanders nor notices needs none until it is hit.
    awake: bool,
}

#[derive(Clone, Copy)]
enum Mood {
    Rest { until: u64 },
    Stroll { goal: Vec3 },
    Chase(CreatureId),
    Return,
}

impl Npc {
    pub fn new(home: Vec3) -> Self {
        Self { home, mood: Mood::Return, next_look: 0, awake: false }
    }

    /// The random delay keeps NPCs that were born together from thinking in the same tick.
    pub fn wake(&mut self, body: &Body, cx: &mut Context) {
        if !std::mem::replace(&mut self.awake, true) {
            let ticks = cx.desk.random.u32(1..=STEP_TICKS);
            cx.after(ticks, body.id, Task::Think);
        }
    }

    pub fn provoke(&mut self, assailant: CreatureId, body: &Body, cx: &mut Context) {
        if matches!(self.mood, Mood::Rest { .. } | Mood::Stroll { .. }) && assailant != body.id {
            self.mood = Mood::Chase(assailant);
            self.wake(body, cx);
        }
    }

    pub fn think(&mut self, body: &mut Body, cx: &mut Context) {
        if body.is_dead() {
            return;
        }
        let archetype = body.archetype(cx.content);
        if matches!(self.mood, Mood::Rest { .. } | Mood::Stroll { .. }) && cx.tick >= self.next_look
        {
            self.next_look = cx.tick + u64::from(LOOK_TICKS);
            self.mood = self.notice(body, cx).map_or(self.mood, Mood::Chase);
        }
        self.mood = self.act(body, cx);
        match self.mood {
            Mood::Rest { .. } if archetype.notice == 0.0 && archetype.wander == 0.0 => {
                self.awake = false
            }
            Mood::Rest { until } => {
                let ticks = until.saturating_sub(cx.tick).min(LOOK_TICKS.into()) as u32;
                cx.after(if ticks == 0 { LOOK_TICKS } else { ticks }, body.id, Task::Think);
            }
            _ => cx.after(STEP_TICKS, body.id, Task::Think),
        }
    }

    fn act(&self, body: &mut Body, cx: &mut Context) -> Mood {
        let wander = body.archetype(cx.content).wander;
        match self.mood {
            mood if body.cast.is_some() => mood,
            Mood::Rest { until } if cx.tick >= until && wander > 0.0 => Mood::Stroll {
                goal: cx.content.map.scatter(self.home.truncate(), wander, &mut cx.desk.random),
            },
            Mood::Stroll { goal } if !step(body, goal, STROLL_SHARE_OF_SPEED, cx) => rest(cx),
            Mood::Chase(target) => self.chase(target, body, cx),
            Mood::Return if !step(body, self.home, 1.0, cx) => {
                body.heal(u32::MAX, cx);
                if body.animation.take().is_some() {
                    body.update_replicas(cx);
                }
                rest(cx)
            }
            mood => mood,
        }
    }

    fn notice(&self, body: &Body, cx: &Context) -> Option<CreatureId> {
        let (archetype, filter) =
            (body.archetype(cx.content), body.filter(Targets::Enemies, cx.content));
        let wanted =
            |entry: &Entry| filter.admits(entry) && self.on_leash(entry.position, archetype.leash);
        let range = Some(archetype.notice).filter(|range| *range > 0.0)?;
        cx.replica.nearest(body.motion.position, range, wanted).map(|entry| entry.id)
    }

    fn on_leash(&self, position: Vec3, leash: f32) -> bool {
        (position - self.home).truncate().length_squared() <= leash * leash
    }

    fn chase(&self, target: CreatureId, body: &mut Body, cx: &mut Context) -> Mood {
        let (archetype, position) = (body.archetype(cx.content), body.motion.position);
        if !self.on_leash(position, archetype.leash) {
            return Mood::Return;
        }
        let Some(entry) = cx.replica.get(target).filter(|entry| entry.targetable) else {
            return self.notice(body, cx).map_or(Mood::Return, Mood::Chase);
        };
        let aim = entry.position - position;
        if aim.truncate().length() > archetype.reach {
            return if step(body, entry.position, 1.0, cx) { self.mood } else { Mood::Return };
        }
        body.move_to(Motion::at_rest(position, aim.y.atan2(aim.x)), cx);
        let ready: Vec<_> =
            archetype.skills.iter().filter(|it| body.is_ready(**it, cx.tick)).collect();
        if let Some(skill) = cx.desk.random.choice(ready) {
            // It is alive and free, and the skill is ready.
            let _ = body.start_cast(*skill, aim, cx);
        }
        self.mood
    }
}

fn rest(cx: &mut Context) -> Mood {
    let ticks = cx.desk.random.u32(2 * TICKS_PER_SECOND..8 * TICKS_PER_SECOND);
    Mood::Rest { until: cx.tick + u64::from(ticks) }
}

/// Takes one step along the ground. False, and standing, if it is there or can never get there.
fn step(body: &mut Body, goal: Vec3, share_of_speed: f32, cx: &mut Context) -> bool {
    let (way, full_speed) =
        (goal.with_z(0.0) - body.motion.position, body.archetype(cx.content).speed);
    if way.length() < 0.05 || full_speed == 0.0 {
        body.halt(cx);
        return false;
    }
    let speed =
        (full_speed * share_of_speed * body.factor(cx.content, |it| it.speed)).min(MAX_SPEED);
    let position = body.motion.position + way.clamp_length_max(speed * STEP_SECONDS);
    let heading = way.y.atan2(way.x);
    body.glide_to(Motion { position, heading, speed, facing: heading }, cx);
    true
}
