//! Changes to a creature's health, and how they reach observers and replicas.

use fangate_map_messages::Event;

use super::body::Body;
use super::{Creature, Role};
use crate::content::Content;
use crate::id::CreatureId;
use crate::space::replica::{Health, RegionTask};
use crate::task::context::Context;

impl Body {
    pub fn max_health(&self, content: &Content) -> u32 {
        self.ghost.condition.max_health.unwrap_or(self.archetype(content).health)
    }

    pub fn heal(&mut self, amount: u32, cx: &mut Context) {
        // In the tick after a reload, the creature's health can be above its new maximum.
        let amount = amount.min(self.max_health(cx.content).saturating_sub(self.ghost.health));
        if amount > 0 {
            self.ghost.health += amount;
            self.emit(Event::healed(amount, self.ghost.health), cx);
            self.replicate_health(cx);
        }
    }

    /// Takes `amount` of health, which must be no more than the creature has. If none is left, the
    /// caller must make the creature die.
    pub fn lose_health(&mut self, amount: u32, source: Option<CreatureId>, cx: &mut Context) {
        self.ghost.health -= amount;
        self.emit(Event::hurt(amount, self.ghost.health, source.map(CreatureId::ghost_id)), cx);
        self.replicate_health(cx);
    }

    /// Sets the maximum health, and takes any health above it. This does nothing for a creature
    /// that cannot be hit.
    pub fn set_max_health(&mut self, max_health: u32, cx: &mut Context) {
        let usual = self.archetype(cx.content).health;
        let max_health = max_health.max(1);
        if usual == 0 || max_health == self.max_health(cx.content) {
            return;
        }
        if self.ghost.health > max_health {
            self.lose_health(self.ghost.health - max_health, None, cx);
        }
        self.change(cx, |condition| {
            condition.max_health = (max_health != usual).then_some(max_health)
        });
        self.replicate_health(cx);
    }

    pub fn replicate_health(&self, cx: &mut Context) {
        let health = Health { current: self.ghost.health, max: self.max_health(cx.content) };
        cx.out.region_tasks.push(RegionTask::Health(self.id, health));
    }
}

impl Creature {
    /// Brings a corpse back to life where it lies.
    pub fn revive(&mut self, health: u32, cx: &mut Context) {
        let body = &mut self.body;
        if !body.is_dead() {
            return;
        }
        body.heal(health.max(1), cx);
        body.change(cx, |condition| condition.dead = false);
        body.forget_past(cx);
        match &mut self.role {
            // The player's client may have moved on while its reports were ignored.
            Role::Player(player) => player.teleport(body.motion.position, body, cx),
            Role::Npc(npc) => npc.wake(body, cx),
            Role::Mount(_) | Role::Part(_) | Role::Device(_) | Role::Spawner(_) => {}
        }
    }
}
