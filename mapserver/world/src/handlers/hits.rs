//! What a hit does once it has reached its victim. A skill's hit first visits its source, for the rules'
//! `attack`. Then come the victim's `defend`, its `damage`, and perhaps its death.

use super::npc::call_fight_hooks;
use crate::character_record::RulesState;
use crate::content::{Effects, ticks};
use crate::creature::body::Body;
use crate::creature::{Creature, Role};
use crate::id::CreatureId;
use crate::rules::actor::{Actor, call_hook};
use crate::rules::erased::AnyRules;
use crate::rules::impact::{Impact, Verdict};
use crate::task::context::Context;
use crate::task::kinds::{CombatTask, Hit, HitCause};

pub(super) fn take_hit(creature: &mut Creature, hit: Hit, rules: &AnyRules, cx: &mut Context) {
    match hit.source {
        Some(source) if hit.cause == HitCause::Skill && can_be_hit(creature) => {
            cx.post(source, CombatTask::Shape { victim: creature.body.id, hit });
        }
        _ => land(creature, hit, rules, cx),
    }
}

/// The victim must check this itself, because the replica that the attacker searched is up to a
/// tick old.
fn can_be_hit(creature: &Creature) -> bool {
    creature.body.ghost.health > 0 && !creature.is_frozen()
}

/// Lets the attacker's rules change a hit, and sends it back to its victim.
pub(super) fn shape(
    attacker: &mut Creature,
    victim: CreatureId,
    hit: Hit,
    rules: &AnyRules,
    cx: &mut Context,
) {
    let was_harmless = !cx.content.harms(&hit.effects);
    let shaped =
        judge(attacker, hit, cx, |state, actor, impact| rules.attack(state, actor, victim, impact));
    if let Some(hit) = shaped {
        cx.post(victim, CombatTask::Land { hit, was_harmless });
    }
}

/// Runs `hook` on a hit, and returns the hit with the hook's changes. Returns `None` if the hook
/// drops the hit, or panics.
fn judge(
    creature: &mut Creature,
    hit: Hit,
    cx: &mut Context,
    hook: impl FnOnce(&mut RulesState, &mut Actor, &mut Impact) -> Verdict,
) -> Option<Hit> {
    let mut impact = Impact::new(hit.effects, cx.content);
    let verdict = call_hook(creature, cx, |state, actor| {
        actor.hit = Some(hit);
        hook(state, actor, &mut impact)
    })?;
    (verdict == Verdict::Land).then(|| Hit { effects: impact.effects(), ..hit })
}

pub(super) fn land(creature: &mut Creature, hit: Hit, rules: &AnyRules, cx: &mut Context) {
    if !can_be_hit(creature) {
        return;
    }
    if let Role::Npc(npc) = &creature.role
        && let Some(source) = aggressor(&hit, &creature.body, cx)
        && npc.evades(source, hit.cause, &creature.body, cx)
    {
        return;
    }
    let hit = if creature.body.sheltered { through_shelter(hit, &creature.body, cx) } else { hit };
    if creature.body.sheltered && hit.effects == Effects::default() {
        return;
    }
    let defended =
        judge(creature, hit, cx, |state, actor, impact| rules.defend(state, actor, impact));
    let Some(hit) = defended else { return };
    if let Role::Npc(npc) = &mut creature.role
        && let Some(source) = aggressor(&hit, &creature.body, cx)
    {
        let was_fighting = npc.target().is_some();
        npc.provoke(source, &creature.body, cx);
        call_fight_hooks(creature, was_fighting, rules, cx);
    }
    apply(creature, &hit, rules, cx);
}

/// Returns what is left of a hit on a driver. A vehicle shields its driver from blows, but not from
/// the driver's own statuses.
fn through_shelter(hit: Hit, driver: &Body, cx: &Context) -> Hit {
    let effects = match hit.cause {
        HitCause::Status => hit.effects,
        HitCause::Skill if aggressor(&hit, driver, cx).is_some() => Effects::default(),
        HitCause::Skill | HitCause::Rules => Effects { damage: 0, ..hit.effects },
    };
    Hit { effects, ..hit }
}

fn apply(creature: &mut Creature, hit: &Hit, rules: &AnyRules, cx: &mut Context) {
    creature.body.heal(hit.effects.heal, cx);
    if hit.effects.damage > 0 {
        take_damage(creature, hit, rules, cx);
    } else if let Some(source) = hit.source {
        // A source that deals damage is sent to at once when it gets `Dealt`. This hit causes no
        // such task.
        creature.body.concern(source, cx);
    }
    let body = &mut creature.body;
    if body.is_dead() {
        return;
    }
    if let Some(status) = hit.effects.status {
        body.add_status(status, cx.content.status(status).duration, hit.source, cx);
    }
    body.ammo = (body.ammo + u32::from(hit.effects.ammo)).min(body.archetype(cx.content).ammo);
    creature.update_vitals(cx);
    if hit.effects.knockback_cm > 0 {
        creature.knock_back(hit, cx);
    }
}

fn take_damage(creature: &mut Creature, hit: &Hit, rules: &AnyRules, cx: &mut Context) {
    let source = hit.source;
    let amount = creature.body.damage_taken(hit.effects.damage, cx.content);
    let amount = call_hook(creature, cx, |state, actor| {
        actor.hit = Some(*hit);
        rules.damage(state, actor, source, amount)
    });
    let body = &mut creature.body;
    let amount = amount.unwrap_or(0).min(body.ghost.health);
    if amount == 0 {
        return;
    }
    cx.local.stats.hits += 1;
    cx.local.stats.damage_taken += u64::from(amount);
    body.lose_health(amount, source, cx);
    if let Role::Player(player) = &mut creature.role {
        player.in_combat_until = cx.tick + u64::from(ticks(cx.env.settings.linger));
    }
    let lethal = body.ghost.health == 0;
    if let Some(source) = source {
        let archetype = body.ghost.archetype;
        cx.post(source, CombatTask::Dealt { victim: body.id, archetype, amount, lethal });
        creature.note_blow(source, cx);
    }
    if lethal {
        creature.die(cx);
        call_hook(creature, cx, |state, actor| {
            actor.hit = Some(*hit);
            rules.death(state, actor, source);
        });
    }
}

/// Returns the other creature that means harm by a hit, if any does. An ally's status may have a
/// drawback and still be meant well.
fn aggressor(hit: &Hit, victim: &Body, cx: &Context) -> Option<CreatureId> {
    let source = hit.source.filter(|source| *source != victim.id)?;
    let from_ally = || {
        let entry = cx.replica.get(source);
        entry.is_some_and(|entry| cx.content.are_friends(victim.faction(), entry.faction))
    };
    let means_harm = hit.effects.damage > 0 || (cx.content.harms(&hit.effects) && !from_ally());
    means_harm.then_some(source)
}
