//! Tells the rules when an NPC starts a fight or gives it up.

use crate::creature::{Creature, Role};
use crate::id::CreatureId;
use crate::rules::actor::call_hook;
use crate::rules::erased::AnyRules;
use crate::task::context::Context;

fn target_of(creature: &Creature) -> Option<CreatureId> {
    if let Role::Npc(npc) = &creature.role { npc.target() } else { None }
}

/// Runs the timer of whatever acts by itself.
#[inline]
pub(super) fn think(creature: &mut Creature, rules: &AnyRules, cx: &mut Context) {
    let was_fighting = target_of(creature).is_some();
    creature.think(cx);
    call_fight_hooks(creature, was_fighting, rules, cx);
}

/// Calls the `engage` or `give_up` hook if the NPC's fight has started or ended. Call this after
/// anything by which its built-in behaviour may have done either.
#[inline]
pub(super) fn call_fight_hooks(
    creature: &mut Creature,
    was_fighting: bool,
    rules: &AnyRules,
    cx: &mut Context,
) {
    match target_of(creature) {
        Some(target) if !was_fighting => {
            call_hook(creature, cx, |state, actor| rules.engage(state, actor, target));
        }
        None if was_fighting => {
            call_hook(creature, cx, |state, actor| rules.give_up(state, actor));
        }
        Some(_) | None => {}
    }
}
