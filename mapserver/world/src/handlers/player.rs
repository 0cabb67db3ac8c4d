//! A player's tasks: its client's messages, its coming and going, and its timers.

use fangate_map_messages::{FIRST_GAME_KIND, Moment, Motion, Refusal, ToClient, ToServer};

use super::dodging::settle_blows;
use super::scripted::enter_portal;
use crate::creature::body::Body;
use crate::creature::{Creature, Role};
use crate::presence::Departure;
use crate::replication::outbox::client_clock;
use crate::rules::actor::call_hook;
use crate::rules::erased::AnyRules;
use crate::task::client_message::ClientMessage;
use crate::task::context::Context;
use crate::task::kinds::{Departed, InstanceTask, PlayerTask, RuleTask};

#[inline]
pub(super) fn run(creature: &mut Creature, task: PlayerTask, rules: &AnyRules, cx: &mut Context) {
    let Role::Player(player) = &mut creature.role else { return };
    let body = &mut creature.body;
    match task {
        PlayerTask::Attach(client) => {
            let arrival = client.arrival;
            player.attach(*client, body, cx);
            call_hook(creature, cx, |state, actor| rules.enter(state, actor, arrival));
            if let Role::Player(player) = &mut creature.role {
                player.surplus_health = 0;
                if std::mem::take(&mut player.awaits_respawn_hook) {
                    call_hook(creature, cx, |state, actor| rules.respawn(state, actor));
                }
            }
        }
        PlayerTask::Detach => {
            if player.movement.frozen {
                // If the transfer has happened, its departure follows in this tick.
                body.script().sealed_in = Some(cx.tick);
                cx.after(1, body.id, RuleTask::TransferFailed);
            }
            player.detach(body, cx);
        }
        PlayerTask::Depart(departure) if body.has_mailed_in(cx.tick) => {
            cx.at_close(body.id, RuleTask::Depart(departure));
        }
        PlayerTask::Depart(departure) => depart(creature, departure, rules, cx),
        PlayerTask::TransferFailed => {
            player.turn_back(body, cx);
            call_hook(creature, cx, |state, actor| rules.transfer_failed(state, actor));
        }
        PlayerTask::YieldToOtherCharacter => {
            let task = InstanceTask::CutLingerShort(body.id, player.user.clone());
            if may_switch(creature, rules, cx) {
                cx.out.instance_tasks.push(task);
            }
        }
        PlayerTask::Away => body.halt(cx),
        PlayerTask::Back(seconds) => player.movement.forgive_silence(seconds, body, cx),
        PlayerTask::PathLimit(limit) => player.scope_mut().path_limit = limit,
        PlayerTask::Lagging(bytes_per_second) => player.note_lag(bytes_per_second, body, cx),
        PlayerTask::Message(message) => receive(creature, &message, rules, cx),
        PlayerTask::Scope(serial) => player.run_scope(serial, body, cx),
        PlayerTask::ScopeEarly(id) => player.scope_early(id, body, cx),
        PlayerTask::DoorsChanged => player.send_doors(body, cx),
        PlayerTask::CatalogChanged => player.update_catalog(body, cx),
        PlayerTask::ShowMove => player.movement.show(body, cx),
        PlayerTask::CheckRun => player.movement.check_run(body, cx),
        PlayerTask::Boarded { mount, archetype, position } => {
            player.board(mount, archetype, position, body, cx);
        }
        PlayerTask::NotBoarded => body.answer(ToServer::USE, Err(Refusal::NothingThere), cx),
        PlayerTask::Ejected(mount) => {
            if body.partner == Some(mount) {
                player.dismount(body, cx);
            }
        }
        PlayerTask::VehicleStatuses { vehicle, statuses } => {
            if body.partner == Some(vehicle) {
                body.borrowed_statuses = statuses;
                player.update_vitals(body, cx);
            }
        }
    }
}

/// Parses a client's message, and does what it asks.
#[inline]
fn receive(creature: &mut Creature, message: &ClientMessage, rules: &AnyRules, cx: &mut Context) {
    let (kind, payload) = message.parts();
    if kind >= FIRST_GAME_KIND {
        pass_to_rules(creature, kind, payload, rules, cx);
        return;
    }
    let Role::Player(player) = &mut creature.role else { return };
    let body = &mut creature.body;
    let Ok(message) = ToServer::decode(kind, payload) else {
        refuse_as_malformed(kind, body, cx);
        return;
    };
    match message {
        ToServer::Move { epoch, motion } => handle_move(creature, epoch, motion, rules, cx),
        ToServer::Cast { skill, aim } => {
            let result = player.cast(skill, aim, None, body, cx);
            body.answer(ToServer::CAST, result, cx);
        }
        ToServer::TimedMove { epoch, motion, newest } => {
            handle_move(creature, epoch, motion, rules, cx);
            note_timed_move(creature, newest, rules, cx);
        }
        ToServer::TimedCast { skill, aim, newest, drawn } => {
            let rewind = player.latency.believe_cast(newest, drawn, cx);
            // The player saw these blows land before it began the cast.
            settle_blows(creature, rules, cx);
            if let Role::Player(player) = &mut creature.role {
                let result = player.cast(skill, aim, rewind, &mut creature.body, cx);
                creature.body.answer(ToServer::CAST, result, cx);
            }
        }
        ToServer::Echo(tick) => player.latency.note_echo(tick, cx.tick),
        ToServer::Say(text) => {
            let result = player.say(text, body, cx);
            body.answer(ToServer::SAY, result, cx);
        }
        ToServer::Use(usage) => {
            let result = player.use_mount(usage, body, cx);
            body.answer(ToServer::USE, result, cx);
        }
        ToServer::Ping(nonce) => body.tell(&ToClient::pong(nonce, client_clock(cx.tick)), cx),
        ToServer::GetCatalog => player.send_catalog(body, cx),
        ToServer::WatchCatalog => player.watch_catalog(body, cx),
        ToServer::WatchDoors => player.watch_doors(body, cx),
        ToServer::AcceptBackground => player.accept_background(body, cx),
        ToServer::SwitchCharacter => match (player.check_switch(cx.tick), body.client) {
            (Ok(()), Some(client)) if may_switch(creature, rules, cx) => {
                cx.out.instance_tasks.push(InstanceTask::Switch(client));
            }
            (allowed, _) => creature.body.answer(kind, allowed.and(Err(Refusal::Busy)), cx),
        },
        // A second click on the selection screen can come after the welcome.
        ToServer::ChooseCharacter(_)
        | ToServer::CreateCharacter { .. }
        | ToServer::RenameCharacter { .. }
        | ToServer::DeleteCharacter(_) => body.answer(kind, Err(Refusal::Busy), cx),
        _ => refuse_as_malformed(kind, body, cx),
    }
}

fn may_switch(creature: &mut Creature, rules: &AnyRules, cx: &mut Context) -> bool {
    call_hook(creature, cx, |state, actor| rules.may_switch(state, actor)) == Some(true)
}

fn refuse_as_malformed(kind: u32, body: &Body, cx: &mut Context) {
    body.answer(kind, Err(Refusal::Malformed), cx);
    if let Some(client) = body.client {
        cx.out.instance_tasks.push(InstanceTask::Malformed(client));
    }
}

pub(super) fn depart(
    creature: &mut Creature,
    departure: Departure,
    rules: &AnyRules,
    cx: &mut Context,
) {
    call_hook(creature, cx, |state, actor| rules.leave(state, actor, departure));
    if let Role::Player(player) = &creature.role {
        let body = &mut creature.body;
        let saved = player.save(body, cx.content, cx.tick);
        let state = (!body.has_panicked()).then(|| body.rules_state.take());
        let departed = Departed { id: body.id, departure, saved, state };
        cx.out.instance_tasks.push(InstanceTask::Departed(Box::new(departed)));
    }
    creature.remove(cx);
}

#[inline]
fn handle_move(
    creature: &mut Creature,
    epoch: u8,
    motion: Motion,
    rules: &AnyRules,
    cx: &mut Context,
) {
    let is_vetted = creature.body.script.as_ref().is_some_and(|script| script.vets_moves)
        && creature.player().is_some_and(|player| player.movement.epoch == epoch)
        && !creature.is_frozen()
        && !creature.body.is_dead();
    let is_allowed = !is_vetted
        || call_hook(creature, cx, |state, actor| rules.vet_move(state, actor, motion))
            == Some(true);
    let Role::Player(player) = &mut creature.role else { return };
    let body = &mut creature.body;
    if !is_allowed {
        cx.local.stats.corrections += 1;
        player.movement.correct(body, cx);
    } else if let Some(portal) =
        player.movement.handle_move(epoch, motion, &player.latency, body, cx)
    {
        enter_portal(creature, portal, rules, cx);
    }
}

#[inline]
fn note_timed_move(creature: &mut Creature, newest: Moment, rules: &AnyRules, cx: &mut Context) {
    if let Role::Player(player) = &mut creature.role {
        player.latency.note_move(newest, &creature.body.motion, cx);
        settle_blows(creature, rules, cx);
    }
}

fn pass_to_rules(
    creature: &mut Creature,
    kind: u32,
    payload: &[u8],
    rules: &AnyRules,
    cx: &mut Context,
) {
    let result = if creature.is_frozen() {
        // Whatever the rules changed would stay behind with the frozen copy.
        Err(Refusal::Busy)
    } else {
        call_hook(creature, cx, |state, actor| rules.message(state, actor, kind, payload))
            .unwrap_or(Err(Refusal::Other))
    };
    creature.body.answer(kind, result, cx);
    if result == Err(Refusal::Malformed)
        && let Some(client) = creature.body.client
    {
        cx.out.instance_tasks.push(InstanceTask::Malformed(client));
    }
}
