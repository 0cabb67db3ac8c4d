//! How a rule takes part in a fight: health, statuses, casts and life itself.

use super::{Actor, UnknownName};
use crate::content::Effects;
use crate::creature::Role;
use crate::id::CreatureId;
use crate::task::kinds::{CombatTask, Hit, HitCause, RuleTask};

impl Actor<'_, '_> {
    /// Sets this creature's health, clamped between 1 and its maximum. This does nothing for a
    /// corpse. To kill a creature, use [`hurt`](Self::hurt).
    pub fn set_health(&mut self, health: u32) {
        let body = &mut self.creature.body;
        let before = body.ghost.health;
        let health = health.max(1);
        if before > health {
            body.lose_health(before - health, None, self.cx);
        } else if before > 0 {
            body.heal(health - before, self.cx);
        }
    }

    /// Sets this creature's maximum health, to at least 1, until it leaves this world. Its current
    /// health changes only if it is above the new maximum. This does nothing for a creature that
    /// has no health in the content.
    ///
    /// The maximum is not saved, so set a player's in [`enter`](crate::Rules::enter). If the player
    /// was saved with more health than the content's maximum, that call gives the excess back.
    pub fn set_max_health(&mut self, max_health: u32) {
        let body = &mut self.creature.body;
        body.set_max_health(max_health, self.cx);
        if let Role::Player(player) = &mut self.creature.role
            && !body.is_dead()
        {
            let before = body.ghost.health;
            body.heal(player.surplus_health, self.cx);
            player.surplus_health -= body.ghost.health - before;
        }
    }

    /// Brings the corpse `target` back to life where it lies, right after this task, with `health`
    /// but at least 1. A player that is revived does not respawn. The content's `corpse` key sets
    /// how long a corpse stays.
    pub fn revive(&mut self, target: CreatureId, health: u32) {
        self.cx.post(target, RuleTask::Revive(health));
    }

    /// Ends the skill that `target` is using, right after this task. The cooldown and ammunition
    /// stay spent, and anything already shot or thrown keeps flying.
    pub fn cancel_cast(&mut self, target: CreatureId) {
        self.cx.post(target, RuleTask::CancelCast);
    }

    /// Removes the named status from `target`, right after this task.
    pub fn remove_status(&mut self, target: CreatureId, name: &str) -> Result<(), UnknownName> {
        let status = self.cx.content.status_named(name);
        let status = status.ok_or_else(|| UnknownName::new("status", name))?;
        self.cx.post(target, RuleTask::RemoveStatus(status));
        Ok(())
    }

    /// Deals `amount` of damage to `target` in the next tick, with this creature as the source.
    ///
    /// A vehicle's driver takes no damage from this, and neither does another NPC that has given up
    /// a fight and is running home.
    pub fn hurt(&mut self, target: CreatureId, amount: u32) {
        self.hurt_from(Some(self.id()), target, amount);
    }

    /// Like [`hurt`](Self::hurt), with a source of your choice. The source gets the credit, and an
    /// NPC fights back against it. Pass `None` for damage that has no source, such as a fall or
    /// lava.
    pub fn hurt_from(&mut self, source: Option<CreatureId>, target: CreatureId, amount: u32) {
        self.affect(source, target, Effects { damage: amount, ..Effects::default() });
    }

    /// Gives `target` up to `amount` of health in the next tick.
    pub fn heal(&mut self, target: CreatureId, amount: u32) {
        self.affect(Some(self.id()), target, Effects { heal: amount, ..Effects::default() });
    }

    /// Gives `target` the named status in the next tick. Returns `false` if the content has no such
    /// status.
    ///
    /// This creature is the source, so a status that it gives itself applies even while it is
    /// invulnerable.
    #[must_use = "false means that it was refused, and that nothing has changed"]
    pub fn give_status(&mut self, target: CreatureId, name: &str) -> bool {
        let Some(status) = self.cx.content.status_named(name) else { return false };
        self.affect(
            Some(self.id()),
            target,
            Effects { status: Some(status), ..Effects::default() },
        );
        true
    }

    /// Posts a hit for the next tick. Without that delay, rules that answer each hit with another
    /// could keep one tick from ever ending.
    fn affect(&mut self, source: Option<CreatureId>, target: CreatureId, effects: Effects) {
        let origin = self.motion().position;
        let hit = Hit { source, cause: HitCause::Rules, cause_index: 0, origin, effects };
        self.cx.after(1, target, CombatTask::Hit(hit));
    }
}
