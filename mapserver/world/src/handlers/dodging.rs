//! Whether and when a hit reaches its victim. What it then does is in [`super::hits`].

use super::hits::take_hit;
use crate::creature::body::Body;
use crate::creature::{Creature, Role};
use crate::rules::erased::AnyRules;
use crate::task::blow::DodgeableBlow;
use crate::task::context::Context;
use crate::task::kinds::Hit;

/// Holds a blow until the player's client has reported its tick, or else lands it at once.
pub(super) fn receive(
    creature: &mut Creature,
    blow: DodgeableBlow,
    rules: &AnyRules,
    cx: &mut Context,
) {
    // The replica that the attacker searched is up to a tick old.
    if creature.body.is_dead() {
        return;
    }
    if let Role::Player(player) = &mut creature.role
        && player.hold_blow(blow, &creature.body, cx)
    {
        return;
    }
    if blow.was_found {
        land(creature, blow.hit, blow.tick, rules, cx);
    }
}

/// Settles the held blows that the player's client has reported, or that may wait no longer.
#[inline]
pub(super) fn settle_blows(creature: &mut Creature, rules: &AnyRules, cx: &mut Context) {
    while let Role::Player(player) = &mut creature.role
        && let Some(blow) = player.next_blow_to_land(&creature.body, cx)
    {
        land(creature, blow.hit, blow.tick, rules, cx);
    }
}

/// Lands a hit of the given tick, unless it is harmful and its victim was invulnerable then.
#[inline]
pub(super) fn land(
    creature: &mut Creature,
    hit: Hit,
    tick: u64,
    rules: &AnyRules,
    cx: &mut Context,
) {
    if is_blocked_by_invulnerability(&hit, tick, &creature.body, cx) {
        cx.local.stats.blows_evaded += 1;
    } else {
        take_hit(creature, hit, rules, cx);
    }
}

/// Whether invulnerability stops the hit. What a creature does to itself, such as a skill's price
/// in health, always lands.
#[inline]
pub(super) fn is_blocked_by_invulnerability(
    hit: &Hit,
    tick: u64,
    victim: &Body,
    cx: &Context,
) -> bool {
    victim.is_invulnerable(tick, cx.content)
        && cx.content.harms(&hit.effects)
        && hit.source != Some(victim.id)
}
