//! The tasks that rules cause: mail, timers, removals and transfers.

use super::player::depart;
use super::undelivered::{report_reading, return_mail};
use crate::creature::{Creature, Role};
use crate::mail::{Mail, MailClass, Recipient};
use crate::realm_mail::{Payload, Reading};
use crate::rule_limits::HELD_PER_CREATURE;
use crate::rules::actor::call_hook;
use crate::rules::erased::AnyRules;
use crate::task::context::Context;
use crate::task::kinds::{Destination, RuleTask};

pub(super) fn run(creature: &mut Creature, task: RuleTask, rules: &AnyRules, cx: &mut Context) {
    match task {
        RuleTask::Mail(mail) => deliver(creature, mail, rules, cx),
        RuleTask::Call(_) if creature.is_sealed(cx.tick) || creature.body.has_panicked() => {}
        RuleTask::Call(task) => {
            let result =
                call_hook(creature, cx, |state, actor| rules.call(state, actor, &task.call));
            task.result.set(result).expect("a call's hook runs once");
        }
        RuleTask::Alarm => ring(creature, rules, cx),
        RuleTask::Push(offset) => creature.push(offset, cx),
        RuleTask::CancelCast => creature.body.cancel_cast(cx),
        // What a character in a transfer has is saved already, and a change would be left behind.
        RuleTask::RemoveStatus(_) if creature.is_frozen() => {}
        RuleTask::RemoveStatus(status) => {
            creature.body.remove_statuses(|it| it == status, cx);
            creature.update_vitals(cx);
        }
        RuleTask::Revive(health) => creature.revive(health, cx),
        RuleTask::Remove => match creature.role {
            Role::Npc(_) | Role::Mount(_) | Role::Device(_) => creature.remove(cx),
            Role::Player(_) | Role::Part(_) | Role::Spawner(_) => {}
        },
        RuleTask::Transfer(destination) => {
            start_transfer(creature, *destination, rules, cx);
            creature.body.script().is_leaving = false;
        }
        RuleTask::Depart(departure) => depart(creature, departure, rules, cx),
        RuleTask::TransferFailed => {
            call_hook(creature, cx, |state, actor| rules.transfer_failed(state, actor));
        }
    }
}

fn deliver(creature: &mut Creature, mut mail: Mail, rules: &AnyRules, cx: &mut Context) {
    let class = mail.0.class;
    let has_no_rules = matches!(creature.role, Role::Part(_) | Role::Spawner(_));
    if has_no_rules || creature.body.has_panicked() {
        return_mail(mail, cx);
        return;
    }
    if creature.is_sealed(cx.tick) {
        let can_wait = class != MailClass::Post && mail.0.ticket.is_none();
        if !can_wait || creature.body.script().timers() >= HELD_PER_CREATURE {
            return_mail(mail, cx);
            return;
        }
        creature.body.add_timer(cx.tick, mail, cx);
        return;
    }
    mail.0.neighbour = match mail.0.sender.0 {
        Recipient::Creature(world, id) if world == Some(cx.env.world) => Some(id),
        _ => None,
    };
    if class == MailClass::Answer {
        // Ids come round again, so a very late answer can reach a later occupant of the slot.
        let script = creature.body.script();
        script.open_answers = script.open_answers.saturating_sub(1);
    }
    let ticket = mail.0.ticket.clone();
    let outcome = call_hook(creature, cx, |state, actor| {
        match (class, mail.get()) {
            (MailClass::Returned, _) => rules.returned(state, actor, mail),
            (MailClass::ForClient, Some(Payload::ForClient { kind, bytes })) => {
                actor.send(*kind, bytes);
            }
            _ => return rules.mail(state, actor, mail),
        }
        Ok(())
    });
    match (ticket, outcome) {
        (Some(ticket), Some(Ok(()))) => report_reading(ticket, Reading::Accepted, cx),
        (Some(ticket), _) => report_reading(ticket, Reading::Refused, cx),
        (None, Some(Err(refused))) => return_mail(refused, cx),
        (None, _) => {}
    }
}

fn ring(creature: &mut Creature, rules: &AnyRules, cx: &mut Context) {
    if !creature.body.script().ring(cx.tick) {
        return;
    }
    if !creature.is_sealed(cx.tick) {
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
    // The flag also keeps the `transfer` hook from starting a second transfer.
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
        cx.post(creature.body.id, RuleTask::TransferFailed);
        return;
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
