//! An NPC's built-in behaviour, run by a timer: wander, notice, fight, give up and return.
//!
//! An NPC that has an attack cannot be killed without risk. It turns on whoever harms it, and takes
//! no harm while it cannot or will not fight back. An NPC without an attack always takes harm.

mod reach;
mod resuming;
mod spacing;
mod steering;

use fangate_map_messages::{MAX_SPEED, Motion, TICKS_PER_SECOND};
use glam::Vec3;

use self::reach::{is_in_reach, is_low_enough};
use self::steering::Orders;
pub use self::steering::Steering;
use super::body::{Body, STEP_SECONDS, STEP_TICKS};
use super::walk;
use crate::content::{Archetype, Kind, Targets};
use crate::id::CreatureId;
use crate::space::replica::Entry;
use crate::task::context::Context;
use crate::task::kinds::Task;

/// How often an NPC looks for enemies. A resting NPC wakes for nothing else.
const LOOK_TICKS: u32 = 30;
const STROLL_SHARE_OF_SPEED: f32 = 0.4;
/// A target that has harmed an NPC keeps its attention for this long. If the NPC turned at every
/// blow, two archers could keep it running between them.
const ATTENTION_TICKS: u64 = 3 * TICKS_PER_SECOND as u64;
/// An NPC chases for this long, plus the time that it needs to run across its leash's circle.
const PATIENCE_SECONDS: f32 = 5.0;
/// An NPC waits this long for a target to which no path leads, such as one that hops over a crate.
const WAIT_TICKS: u64 = 5 * TICKS_PER_SECOND as u64;

/// A blow that ends its attacker's stealth is felt before the replicas show that attacker, so an NPC waits
/// this long for one that it cannot see.
const REVEAL_TICKS: u64 = 2;

pub(crate) struct Npc {
    home: Vec3,
    activity: Activity,
    next_look: u64,
    /// The tick from which the NPC checks again whether it overlaps another NPC.
    next_spacing: u64,
    /// Whether the NPC's timer is running. An NPC that neither wanders nor notices needs no timer
    /// until it is hit.
    awake: bool,
    orders: Option<Box<Orders>>,
}

#[derive(Clone, Copy)]
enum Activity {
    Rest {
        until: u64,
    },
    Stroll {
        goal: Vec3,
    },
    Fight(Fight),
    /// The NPC has given up, and is running home.
    Return,
}

#[derive(Clone, Copy)]
struct Fight {
    /// The creature that the NPC fights. This is the NPC's own id while it waits for its target to
    /// come back from a deploy.
    target: CreatureId,
    /// The tick in which the target last harmed the NPC, or `None` for a target that the NPC only
    /// noticed.
    provoked_at: Option<u64>,
    /// The last other creature that harmed the NPC. The NPC turns to it if it loses its target.
    next_target: Option<CreatureId>,
    /// The tick at which the fight began, or at which the NPC last had a target within reach.
    in_reach_at: u64,
    /// The tick at which the fight began, or at which the NPC last struck or had a path to its
    /// target.
    had_way_at: u64,
    /// Whether the target died or hid while the NPC was using a skill. The target may be back by
    /// the time that the skill ends, and must not be attacked as if nothing had happened.
    has_lost_target: bool,
}

impl Fight {
    fn new(target: CreatureId, tick: u64) -> Self {
        Self {
            target,
            provoked_at: None,
            next_target: None,
            in_reach_at: tick,
            had_way_at: tick,
            has_lost_target: false,
        }
    }

    fn note_harm(&mut self, source: CreatureId, cx: &Context) {
        if source == self.target || self.has_lost_target {
            self.target = source;
            self.has_lost_target = false;
            self.provoked_at = Some(cx.tick);
        } else if self.provoked_at.is_some_and(|tick| cx.tick < tick + ATTENTION_TICKS) {
            self.next_target = Some(source);
        } else {
            self.next_target = self.provoked_at.map(|_| self.target);
            self.target = source;
            self.provoked_at = Some(cx.tick);
        }
    }

    /// The same fight against the next target, if there is one.
    fn with_next_target(self, tick: u64) -> Option<Self> {
        let target = self.next_target?;
        Some(Self {
            target,
            provoked_at: Some(tick),
            next_target: None,
            has_lost_target: false,
            ..self
        })
    }

    /// Whether the target has only just struck from hiding, so that the replicas may yet show it.
    fn awaits_reveal(&self, body: &Body, cx: &Context) -> bool {
        self.provoked_at.is_some()
            && cx.tick <= self.in_reach_at + REVEAL_TICKS
            && is_unseen(self.target, body, cx)
    }

    /// Runs one step in which the NPC is busy with a skill, and can only watch its target.
    fn watch_target(&mut self, body: &Body, cx: &Context) {
        self.has_lost_target |= self.target != body.id
            && opponent(self.target, body, cx).is_none()
            && !self.awaits_reveal(body, cx);
    }
}

impl Npc {
    pub fn new(home: Vec3) -> Self {
        Self {
            home,
            activity: Activity::Stroll { goal: home },
            next_look: 0,
            next_spacing: 0,
            awake: false,
            orders: None,
        }
    }

    /// Starts the NPC's timer, unless it is running. The random delay keeps NPCs that were born
    /// together from thinking in the same tick.
    pub fn wake(&mut self, body: &Body, cx: &mut Context) {
        if !self.awake {
            self.awake = true;
            let ticks = cx.local.random.u32(1..=STEP_TICKS);
            cx.after(ticks, body.id, Task::Think);
        }
    }

    /// The creature that the built-in behaviour is fighting. A target of the rules' orders does not
    /// count.
    #[inline]
    pub fn target(&self) -> Option<CreatureId> {
        if let Activity::Fight(fight) = self.activity { Some(fight.target) } else { None }
    }

    /// Ends the fight of an NPC that has died, so that after a revival it walks home and does not
    /// resume that fight.
    pub fn end_fight(&mut self, body: &mut Body) {
        body.foe = None;
        if self.awake {
            self.activity = Activity::Stroll { goal: self.home };
        }
    }

    /// Notes that `source` has harmed the NPC, which may start a fight or change its target.
    pub fn provoke(&mut self, source: CreatureId, body: &Body, cx: &mut Context) {
        match &mut self.activity {
            _ if self.orders.is_some() => {}
            Activity::Rest { .. } | Activity::Stroll { .. } => {
                let fight = Fight { provoked_at: Some(cx.tick), ..Fight::new(source, cx.tick) };
                self.activity = Activity::Fight(fight);
                self.wake(body, cx);
            }
            Activity::Fight(fight) if opponent(source, body, cx).is_some() => {
                fight.note_harm(source, cx);
            }
            Activity::Fight(_) | Activity::Return => {}
        }
    }

    /// Moves the NPC. A place beyond its leash becomes its new home, since it would otherwise run
    /// straight back.
    pub fn teleport(&mut self, to: Motion, body: &mut Body, cx: &mut Context) {
        let archetype = body.archetype(cx.content);
        if archetype.speed == 0.0 || !is_within(self.home, to.position, archetype.leash) {
            self.home = to.position;
        }
        if let Activity::Stroll { goal } = &mut self.activity {
            *goal = to.position;
        }
        body.move_to(to, cx);
    }

    pub fn think(&mut self, body: &mut Body, cx: &mut Context) {
        if body.is_dead() {
            self.awake = false;
            return;
        }
        if cx.local.are_npcs_paused {
            return;
        }
        if self.orders.is_some() {
            self.follow_orders(body, cx);
            return;
        }
        if let Some(enemy) = self.look_out(body, cx) {
            self.next_look = cx.tick + u64::from(LOOK_TICKS);
            self.activity = Activity::Fight(Fight::new(enemy, cx.tick));
        }
        self.act_and_set_timer(body, cx);
    }

    /// Rests or strolls, which needs no input and calls no hook, and so can be done ahead of the tick.
    /// An NPC that has anything else to do thinks at the end of the same tick.
    pub fn roam(&mut self, body: &mut Body, cx: &mut Context) {
        let is_at_peace = self.is_at_peace() && self.orders.is_none() && !body.is_dead();
        if is_at_peace && self.look_out(body, cx).is_none() {
            self.act_and_set_timer(body, cx);
        } else {
            cx.at_close(body.id, Task::Think);
        }
    }

    fn is_at_peace(&self) -> bool {
        matches!(self.activity, Activity::Rest { .. } | Activity::Stroll { .. })
    }

    /// Looks for an enemy if the NPC is at peace and a look is due. A look that finds one stays
    /// due, so that `think` finds again what `roam` has seen.
    fn look_out(&mut self, body: &Body, cx: &Context) -> Option<CreatureId> {
        if !self.is_at_peace() || cx.tick < self.next_look {
            return None;
        }
        let enemy = self.notice(body, cx);
        if enemy.is_none() {
            self.next_look = cx.tick + u64::from(LOOK_TICKS);
        }
        enemy
    }

    fn act_and_set_timer(&mut self, body: &mut Body, cx: &mut Context) {
        let archetype = body.archetype(cx.content);
        self.activity = self.act(body, cx);
        match self.activity {
            Activity::Rest { .. } if archetype.notice == 0.0 && archetype.wander == 0.0 => {
                self.awake = false
            }
            Activity::Rest { until } => {
                let ticks = until.saturating_sub(cx.tick).min(LOOK_TICKS.into()) as u32;
                cx.after(if ticks == 0 { LOOK_TICKS } else { ticks }, body.id, Task::Roam);
            }
            Activity::Stroll { .. } => cx.after(STEP_TICKS, body.id, Task::Roam),
            Activity::Fight(_) | Activity::Return => cx.after(STEP_TICKS, body.id, Task::Think),
        }
    }

    /// Does one step of the current activity, and returns the activity for the next step.
    fn act(&mut self, body: &mut Body, cx: &mut Context) -> Activity {
        if body.cast.is_some() {
            if let Activity::Fight(fight) = &mut self.activity {
                fight.watch_target(body, cx);
            }
            return self.activity;
        }
        match self.activity {
            Activity::Rest { until } => {
                let wander = body.archetype(cx.content).wander;
                if cx.tick < until || wander == 0.0 {
                    return self.activity;
                }
                let goal = cx.map.scatter(self.home, wander, &mut cx.local.random);
                Activity::Stroll { goal }
            }
            Activity::Stroll { goal } => {
                let is_walking = step(body, goal, STROLL_SHARE_OF_SPEED, cx);
                if is_walking { self.activity } else { rest(cx) }
            }
            Activity::Fight(fight) => match self.fight(fight, body, cx) {
                Some(fight) => Activity::Fight(fight),
                None => self.give_up(body, cx),
            },
            Activity::Return => self.run_home(body, cx),
        }
    }

    fn notice(&self, body: &Body, cx: &Context) -> Option<CreatureId> {
        let archetype = body.archetype(cx.content);
        let filter = body.filter(Targets::Enemies, cx.content);
        let wanted = |entry: &Entry| {
            let is_open = || {
                cx.map.can_see(body.motion.position, entry.position)
                    && (archetype.attack_height.is_none() || self.could_hit(entry, body, cx))
            };
            filter.admits(entry)
                && cx.replica.is_seen_by(entry, body.onlooker())
                && is_within(self.home, entry.position, archetype.leash)
                && (cx.map.terrain.is_none() || is_open())
        };
        let range = Some(archetype.notice).filter(|range| *range > 0.0)?;
        cx.replica.nearest(body.motion.position, range, wanted).map(|entry| entry.id)
    }

    /// Chases or attacks for one step. Returns `None` if the NPC gives up.
    fn fight(&mut self, mut fight: Fight, body: &mut Body, cx: &mut Context) -> Option<Fight> {
        if fight.target == body.id {
            return self.await_target(fight, body, cx);
        }
        let archetype = body.archetype(cx.content);
        let position = body.motion.position;
        if !is_within(self.home, position, archetype.leash)
            || cx.tick - fight.in_reach_at > patience_ticks(archetype)
        {
            return None;
        }
        // A target that the NPC only noticed is dropped when it stops being an enemy, as a parked
        // vehicle does.
        let enemies = cx.content.faction_mask(body.faction(), Targets::Enemies);
        let target = opponent(fight.target, body, cx)
            .filter(|_| !fight.has_lost_target)
            .filter(|entry| fight.provoked_at.is_some() || enemies >> entry.faction & 1 == 1);
        body.foe = target.map(|entry| entry.id);
        let Some(target) = target else {
            if fight.awaits_reveal(body, cx) {
                return Some(fight);
            }
            let noticed = || {
                let target = self.notice(body, cx)?;
                Some(Fight { target, provoked_at: None, has_lost_target: false, ..fight })
            };
            return fight.with_next_target(cx.tick).or_else(noticed);
        };
        if is_in_reach(&target, position, archetype, cx) {
            if is_low_enough(&target, position.z, archetype) {
                fight.in_reach_at = cx.tick;
            }
            self.strike(&target, body, cx);
        } else if !step(body, target.position, 1.0, cx) {
            let can_wait = cx.tick - fight.had_way_at <= WAIT_TICKS;
            return fight.with_next_target(cx.tick).or(can_wait.then_some(fight));
        }
        fight.had_way_at = cx.tick;
        Some(fight)
    }

    /// Makes way for other NPCs, faces a target that is within reach, and uses a skill that is ready.
    fn strike(&mut self, target: &Entry, body: &mut Body, cx: &mut Context) {
        let mut position = body.motion.position;
        if cx.tick >= self.next_spacing {
            // An NPC that is under orders has no leash.
            let home = if self.orders.is_some() { position } else { self.home };
            match spacing::sidestep(body, target, home, cx) {
                Some(next) => position = next,
                None => self.next_spacing = cx.tick + u64::from(LOOK_TICKS),
            }
        }
        let aim = target.position - position;
        body.move_to(Motion::at_rest(position, aim.y.atan2(aim.x)), cx);
        body.cast_any(aim, cx);
    }

    fn give_up(&self, body: &mut Body, cx: &mut Context) -> Activity {
        body.foe = None;
        if body.archetype(cx.content).attack_height.is_some() {
            body.shed_harmful_statuses(cx);
        }
        self.run_home(body, cx)
    }

    fn run_home(&self, body: &mut Body, cx: &mut Context) -> Activity {
        if step(body, self.home, 1.0, cx) {
            return Activity::Return;
        }
        if cx.map.terrain.is_some() && body.motion.position.distance(self.home) > 1.0 {
            // The NPC was put in a place from which no path leads home.
            body.move_to(Motion::at_rest(self.home, body.motion.facing), cx);
        }
        body.heal(u32::MAX, cx);
        if body.animation.take().is_some() {
            body.update_replicas(cx);
        }
        rest(cx)
    }

    pub fn check_invariants(&self, body: &Body) {
        let is_resting = matches!(self.activity, Activity::Rest { .. });
        assert!(
            self.awake || is_resting || body.is_dead(),
            "{:?} is busy, but has no timer",
            body.id
        );
        let is_fighting = matches!(self.activity, Activity::Fight(_)) || self.orders.is_some();
        assert!(is_fighting || body.foe.is_none(), "{:?} has a foe, but no fight", body.id);
    }
}

/// Returns what the NPC must hit to fight `target`, which is the target or its vehicle, or `None`
/// if the NPC cannot or will not fight it. NPCs of one side do not fight over a stray blow.
fn opponent(target: CreatureId, body: &Body, cx: &Context) -> Option<Entry> {
    let entry = cx.replica.exposed(target)?;
    let is_comrade = cx.content.are_friends(body.faction(), entry.faction)
        && cx.content.archetype(entry.archetype).kind == Kind::Npc;
    (entry.targetable && !is_comrade && cx.replica.is_seen_by(entry, body.onlooker()))
        .then_some(*entry)
}

fn is_unseen(target: CreatureId, body: &Body, cx: &Context) -> bool {
    cx.replica.exposed(target).is_some_and(|entry| !cx.replica.is_seen_by(entry, body.onlooker()))
}

/// How long an NPC chases without getting its target within reach, before it gives up.
fn patience_ticks(archetype: &Archetype) -> u64 {
    let crossing =
        if archetype.speed > 0.0 { 2.0 * archetype.leash / archetype.speed } else { 0.0 };
    ((PATIENCE_SECONDS + crossing) * TICKS_PER_SECOND as f32) as u64
}

/// Whether a point is within `radius` of `centre`, seen from above.
fn is_within(centre: Vec3, point: Vec3, radius: f32) -> bool {
    (point - centre).truncate().length_squared() <= radius * radius
}

fn rest(cx: &mut Context) -> Activity {
    let ticks = cx.local.random.u32(2 * TICKS_PER_SECOND..8 * TICKS_PER_SECOND);
    Activity::Rest { until: cx.tick + u64::from(ticks) }
}

/// Takes one step along the ground. Stops the NPC and returns false if it has arrived, or can never
/// arrive.
fn step(body: &mut Body, goal: Vec3, share_of_speed: f32, cx: &mut Context) -> bool {
    let way = goal.with_z(0.0) - body.motion.position;
    let full_speed = body.archetype(cx.content).speed;
    let terrain = cx.map.terrain.as_deref();
    if (terrain.is_none() && way.length() < 0.05) || full_speed == 0.0 {
        body.halt(cx);
        return false;
    }
    let speed = (full_speed * share_of_speed * body.speed_factor(cx.content)).min(MAX_SPEED);
    if let Some(terrain) = terrain {
        return walk::step(body, goal, speed, terrain, cx);
    }
    let position = body.motion.position + way.clamp_length_max(speed * STEP_SECONDS);
    let heading = way.y.atan2(way.x);
    body.glide_to(Motion { position, heading, speed, facing: heading }, cx);
    true
}
