//! The update phase: damage, healing and death. Hits from any number of threads meet here one at a
//! time, so exactly one of them is lethal.

use super::{dodging, hits};
use crate::creature::status::StatusTimer;
use crate::creature::{Creature, flight};
use crate::rules::actor::call_hook;
use crate::rules::erased::AnyRules;
use crate::rules::hooks::Victim;
use crate::task::context::Context;
use crate::task::kinds::CombatTask;

pub(super) fn run(creature: &mut Creature, task: CombatTask, rules: &AnyRules, cx: &mut Context) {
    match task {
        CombatTask::Hit(hit) => dodging::land(creature, hit, cx.tick, rules, cx),
        CombatTask::Blow(blow) => dodging::receive(creature, *blow, rules, cx),
        CombatTask::BlowDue => dodging::settle_blows(creature, rules, cx),
        CombatTask::Invulnerable(span) => creature.body.dodge_mut().invulnerable = span,
        CombatTask::Dash(serial) => creature.body.run_dash_timer(serial, cx),
        CombatTask::Shape { victim, hit } => hits::shape(creature, victim, hit, rules, cx),
        CombatTask::Land { hit, was_harmless } => {
            // Invulnerability lets a harmless hit pass, and the attacker's rules may have changed that.
            if !(was_harmless
                && dodging::is_blocked_by_invulnerability(&hit, cx.tick, &creature.body, cx))
            {
                hits::land(creature, hit, rules, cx);
            }
        }
        CombatTask::Dealt { victim: id, archetype, amount, lethal } => {
            cx.local.stats.damage_dealt += u64::from(amount);
            creature.body.hurry_player_about(id, cx);
            creature.note_blow(id, cx);
            call_hook(creature, cx, |state, actor| rules.dealt(state, actor, id, amount));
            if lethal {
                let archetype = cx.content.archetype(archetype);
                let victim = Victim { id, creature: &archetype.name, reward: archetype.reward };
                call_hook(creature, cx, |state, actor| rules.kill(state, actor, victim));
            }
        }
        CombatTask::Concerned => creature.body.hurry_player(cx),
        CombatTask::Strike(serial) => creature.strike(serial, cx),
        CombatTask::Fly(shot) => flight::advance(shot, creature.body.id, cx),
        CombatTask::Status(serial) => match creature.body.run_status_timer(serial, cx) {
            StatusTimer::Stale => {}
            StatusTimer::NoPulse => creature.update_vitals(cx),
            StatusTimer::Pulse(hit) => {
                dodging::land(creature, hit, cx.tick, rules, cx);
                creature.update_vitals(cx);
            }
        },
        CombatTask::Decay(serial) => {
            let is_due = creature.body.is_dead() && creature.body.death_serial == serial;
            if is_due {
                creature.decay(cx);
            }
            if is_due && creature.player().is_some() {
                call_hook(creature, cx, |state, actor| rules.respawn(state, actor));
            }
        }
    }
}
