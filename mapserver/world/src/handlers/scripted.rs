//! The tasks that rules cause: mail, timers, removals and transfers.

use super::player::depart;
use super::undelivered::return_mail;
use crate::creature::{Creature, Role};
use crate::mail::{Mail, MailClass, Recipient};
use crate::rule_limits::HELD_PER_CREATURE;
use crate::rules::actor::call_hook;
use crate::rules::erased::AnyRules;
use crate::task::context::Context;
use crate::task::kinds::{Destination, RuleTask};

pub(super) fn run(creature: &mut Creature, task: RuleTask, rules: &AnyRules, cx: &mut Context) {
    match task {
        RuleTask::Mail(mail) => deliver(creature, mail, rules, cx),
        RuleTask::Alarm => ring(creature, rules, cx),
        RuleTask::Push(offset) => creature.push(offset, cx),
        RuleTask::Remove => match creature.role {
            Role::Npc(_) | Role::Mount(_) | Role::Device(_) => creature.remove(cx),
            Role::Player(_) | Role::Part(_) | Role::Spawner(_) => {}
        },
        RuleTask::Transfer(destination) => {
            start_transfer(creature, *destination, rules, cx);
            creature.body.script().is_leaving = false;
        }
        RuleTask::Depart(departure) => depart(creature, departure, rules, cx),
        RuleTask::Stayed => {
            call_hook(creature, cx, |state, actor| rules.transfer_failed(state, actor));
        }
    }
}

/// Whether its state has been saved for a transfer, so that a change would be left behind.
fn is_sealed(creature: &Creature, tick: u64) -> bool {
    let script = creature.body.script.as_ref();
    creature.is_frozen() || script.is_some_and(|script| script.sealed_in == Some(tick))
}

fn deliver(creature: &mut Creature, mut mail: Mail, rules: &AnyRules, cx: &mut Context) {
    let class = mail.0.class;
    let has_no_rules = matches!(creature.role, Role::Part(_) | Role::Spawner(_));
    if has_no_rules || creature.body.has_panicked() {
        return return_mail(mail, cx);
    }
    if is_sealed(creature, cx.tick) {
        if class == MailClass::Letter || creature.body.script().timers() >= HELD_PER_CREATURE {
            return return_mail(mail, cx);
        }
        creature.body.add_timer(cx.tick, mail, cx);
        return;
    }
    mail.0.neighbour = match mail.0.sender.0 {
        Recipient::Creature(world, id) if world == Some(cx.env.world) => Some(id),
        Recipient::Creature(..) | Recipient::User(_) | Recipient::Service(_) => None,
    };
    if class == MailClass::Answer {
        // Ids come round again, so a very late answer can reach a later occupant of the slot.
        let script = creature.body.script();
        script.open_answers = script.open_answers.saturating_sub(1);
    }
    if class == MailClass::Returned {
        call_hook(creature, cx, |state, actor| rules.returned(state, actor, mail));
    } else if let Some(Err(refused)) =
        call_hook(creature, cx, |state, actor| rules.mail(state, actor, mail))
    {
        return_mail(refused, cx);
    }
}

fn ring(creature: &mut Creature, rules: &AnyRules, cx: &mut Context) {
    if !creature.body.script().ring(cx.tick) {
        return;
    }
    if !is_sealed(creature, cx.tick) {
        while let Some(mail) = creature.body.script().take_due(cx.tick) {
            deliver(creature, mail, rules, cx);
        }
    }
    creature.body.set_alarm(cx);
}

/// Starts a transfer through a portal. One who may yet get a reply goes at the end of the tick.
pub(super) fn enter_portal(
    creature: &mut Creature,
    portal: usize,
    rules: &AnyRules,
    cx: &mut Context,
) {
    let portal = &cx.content.portals[portal];
    let destination = Destination { to: portal.to.clone(), arrive: portal.arrive };
    let body = &mut creature.body;
    if body.script().is_leaving {
        return;
    }
    // It also keeps the hook from starting a second transfer.
    body.script().is_leaving = true;
    let task = RuleTask::Transfer(Box::new(destination));
    if body.has_mailed_in(cx.tick) {
        cx.at_close(body.id, task);
    } else {
        run(creature, task, rules, cx);
    }
}

fn start_transfer(
    creature: &mut Creature,
    mut destination: Destination,
    rules: &AnyRules,
    cx: &mut Context,
) {
    let Role::Player(player) = &mut creature.role else { return };
    if !player.can_transfer(&creature.body) {
        player.movement.delay_next_portal(cx.tick);
        return cx.post(creature.body.id, RuleTask::Stayed);
    }
    let asked = call_hook(creature, cx, |state, actor| {
        let to = rules.transfer(state, actor, &destination.to)?;
        Some((to, (rules.version(), rules.save(state))))
    });
    let Role::Player(player) = &mut creature.role else { return };
    let body = &mut creature.body;
    let Some((to, saved_rules)) = asked.flatten() else { return player.turn_back(body, cx) };
    destination.to = to;
    player.dismount(body, cx);
    player.enter_portal(destination, saved_rules, body, cx);
}
