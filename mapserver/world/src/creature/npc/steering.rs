//! An NPC under orders from the rules. While it has any, its built-in behaviour is suspended.

use fangate_map_messages::Motion;
use glam::Vec3;

use super::{Activity, Npc, is_in_reach, step};
use crate::creature::body::{Body, STEP_TICKS};
use crate::id::CreatureId;
use crate::space::replica::Entry;
use crate::task::context::Context;
use crate::task::kinds::Task;

/// An order for an NPC. No leash holds it back, and it makes its home where the order ends.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Steering {
    /// Run to this point.
    GoTo(Vec3),
    /// Chase this creature and use skills on it, until it cannot be hit, seen or reached.
    Attack(CreatureId),
    /// End the last order.
    Stop,
}

/// An NPC has this only while it follows an order, or while its built-in behaviour is off.
pub(super) struct Orders {
    current: Steering,
    has_own_mind: bool,
}

impl Npc {
    pub fn steer(&mut self, steering: Steering, body: &mut Body, cx: &mut Context) {
        self.take_orders(body, cx).current = match steering {
            Steering::GoTo(goal) if goal.is_finite() => Steering::GoTo(cx.map.land(goal)),
            Steering::GoTo(_) => Steering::Stop,
            Steering::Attack(_) | Steering::Stop => steering,
        };
    }

    pub fn set_own_mind(&mut self, is_on: bool, body: &mut Body, cx: &mut Context) {
        if !is_on || self.orders.is_some() {
            self.take_orders(body, cx).has_own_mind = is_on;
        }
    }

    fn take_orders(&mut self, body: &mut Body, cx: &mut Context) -> &mut Orders {
        self.activity = Activity::Rest { until: 0 };
        body.foe = None;
        self.wake(body, cx);
        let fresh = || Box::new(Orders { current: Steering::Stop, has_own_mind: true });
        self.orders.get_or_insert_with(fresh)
    }

    /// Runs the timer of an NPC that has orders.
    pub(super) fn follow_orders(&mut self, body: &mut Body, cx: &mut Context) {
        let Orders { current, has_own_mind } = **self.orders.as_ref().expect("it has orders");
        let goes_on = match current {
            // The order ends after the skill, even if the target is back by then.
            Steering::Attack(target)
                if body.cast.is_some() && attackable(target, body, cx).is_none() =>
            {
                self.orders = Some(Box::new(Orders { current: Steering::Stop, has_own_mind }));
                true
            }
            _ if body.cast.is_some() => true,
            Steering::GoTo(goal) => step(body, goal, 1.0, cx),
            Steering::Attack(target) => self.attack(target, body, cx),
            Steering::Stop => false,
        };
        if !goes_on {
            body.halt(cx);
            body.foe = None;
            self.home = body.motion.position;
            if !has_own_mind {
                self.orders = Some(Box::new(Orders { current: Steering::Stop, has_own_mind }));
                self.awake = false;
                return;
            }
            self.orders = None;
        }
        cx.after(STEP_TICKS, body.id, Task::Think);
    }

    /// Chases or strikes for one step. Returns false if the NPC can do neither.
    fn attack(&mut self, target: CreatureId, body: &mut Body, cx: &mut Context) -> bool {
        let Some(target) = attackable(target, body, cx) else { return false };
        body.foe = Some(target.id);
        if !is_in_reach(&target, body.motion.position, body.archetype(cx.content), cx) {
            return step(body, target.position, 1.0, cx);
        }
        self.strike(&target, body, cx);
        true
    }

    /// Moves the NPC without changing its home or its activity.
    pub fn push(&mut self, to: Vec3, body: &mut Body, cx: &mut Context) {
        body.move_to(Motion::at_rest(to, body.motion.facing), cx);
    }
}

/// Returns what the NPC must hit to attack `target`, or `None` if that cannot be hit or seen.
fn attackable(target: CreatureId, body: &Body, cx: &Context) -> Option<Entry> {
    let entry = cx.replica.exposed(target).filter(|it| it.targetable && it.id != body.id);
    entry.filter(|it| cx.replica.is_seen_by(it, body.onlooker())).copied()
}
