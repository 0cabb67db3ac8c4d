//! The update phase: damage, healing and death. Hits from any number of threads meet here one at a
//! time, so exactly one of them is lethal.

use fangate_map_messages::Event;

use crate::creature::{Body, Creature, Role};
use crate::task::context::Context;
use crate::task::{CombatTask, Hit, HitCause};
use crate::{CreatureId, Victim};

impl Body {
    pub fn heal(&mut self, amount: u32, cx: &mut Context) {
        let amount = amount.min(self.archetype(cx.content).health - self.ghost.health);
        if amount > 0 {
            self.ghost.health += amount;
            self.emit(Event::healed(amount, self.ghost.health), cx);
        }
    }
}

impl Creature {
    pub fn take_hit(&mut self, hit: Hit, cx: &mut Context) {
        // The replica that the attacker searched is up to a tick old.
        if self.body.ghost.health == 0 || self.is_frozen() {
            return;
        }
        if let Role::Npc(npc) = &mut self.role
            && let Some(source) = aggressor(&hit, &self.body, cx)
        {
            if npc.evades(source, hit.cause, &self.body, cx) {
                return;
            }
            npc.provoke(source, &self.body, cx);
        }
        self.body.heal(hit.effects.heal, cx);
        // A vehicle shields its driver from blows, but not from what the driver brought along.
        let shielded = self.body.sheltered && hit.cause != HitCause::Status;
        if hit.effects.damage > 0 && !shielded {
            self.take_damage(&hit, cx);
        }
        if self.body.is_dead() {
            return;
        }
        if let Some(status) = hit.effects.status {
            self.body.add_status(status, cx.content.status(status).duration, hit.source, cx);
        }
        let full = self.body.archetype(cx.content).ammo;
        self.body.ammo = (self.body.ammo + u32::from(hit.effects.ammo)).min(full);
        self.update_vitals(cx);
    }

    fn take_damage(&mut self, hit: &Hit, cx: &mut Context) {
        let amount = self.body.damage_taken(hit.effects.damage, cx.content);
        let amount = self.rule(cx, |rules, state, me| rules.damage(state, me, hit.source, amount));
        let body = &mut self.body;
        let amount = amount.min(body.ghost.health);
        if amount == 0 {
            return;
        }
        body.ghost.health -= amount;
        cx.local.stats.hits += 1;
        cx.local.stats.damage_taken += u64::from(amount);
        let (health, source) = (body.ghost.health, hit.source.map(CreatureId::ghost_id));
        body.emit(Event::hurt(amount, health, source), cx);
        if let Some(source) = hit.source {
            let (victim, archetype) = (body.id, body.ghost.archetype);
            cx.post(source, CombatTask::Dealt { victim, archetype, amount, lethal: health == 0 });
        }
        if health == 0 {
            self.die(hit.source, cx);
        }
    }

    fn die(&mut self, killer: Option<CreatureId>, cx: &mut Context) {
        let body = &mut self.body;
        cx.local.stats.deaths += 1;
        body.cast = None;
        body.statuses.clear();
        body.change(cx, |condition| (condition.dead, condition.statuses) = (true, Vec::new()));
        match &mut self.role {
            Role::Player(player) => player.dismount(body, cx),
            Role::Mount(mount) => mount.eject(body, cx),
            _ => {}
        }
        body.halt(cx);
        cx.after(body.archetype(cx.content).corpse, body.id, CombatTask::Decay);
        self.rule(cx, |rules, state, me| rules.death(state, me, killer));
    }

    /// `killed` is the victim's archetype, if the blow was its last.
    pub fn take_credit(
        &mut self,
        id: CreatureId,
        amount: u32,
        killed: Option<u16>,
        cx: &mut Context,
    ) {
        cx.local.stats.damage_dealt += u64::from(amount);
        self.rule(cx, |rules, state, me| rules.dealt(state, me, id, amount));
        if let Some(archetype) = killed.map(|index| cx.content.archetype(index)) {
            let victim = Victim { id, creature: &archetype.name, reward: archetype.reward };
            self.rule(cx, |rules, state, me| rules.kill(state, me, victim));
        }
    }
}

/// The other creature that means harm by a hit, if any does. An ally's status may have a drawback
/// and still be meant well.
fn aggressor(hit: &Hit, victim: &Body, cx: &Context) -> Option<CreatureId> {
    let source = hit.source.filter(|source| *source != victim.id)?;
    let from_ally = || {
        let entry = cx.replica.get(source);
        entry.is_some_and(|entry| cx.content.are_friends(victim.faction(), entry.faction))
    };
    let means_harm = hit.effects.damage > 0 || (cx.content.harms(&hit.effects) && !from_ally());
    means_harm.then_some(source)
}
