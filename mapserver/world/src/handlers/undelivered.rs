//! What becomes of a task whose creature is gone. Whoever waits for its answer is told that it
//! failed.

use std::sync::Arc;

use crate::creature::flight;
use crate::id::CreatureId;
use crate::mail::Mail;
use crate::realm_mail::{MailEvent, Reading, Ticket};
use crate::task::context::Context;
use crate::task::kinds::{CombatTask, InstanceTask, MountTask, PlayerTask, RuleTask, Task};

/// Settles a `task` that was addressed to the creature `gone`.
#[cold]
pub(crate) fn return_to_sender(gone: CreatureId, task: Task, cx: &mut Context) {
    match task {
        Task::Combat(task) => return_combat_task(gone, task, cx),
        Task::Player(task) => return_player_task(gone, task, cx),
        Task::Mount(task) => return_mount_task(gone, task, cx),
        Task::Rule(RuleTask::Mail(mail)) => return_mail(mail, cx),
        // The call finds that it has no result, and looks for its character again.
        Task::Rule(RuleTask::Call(_)) => {}
        // The creature's own timers and plans are dropped, as are orders that need no answer.
        Task::Rule(
            RuleTask::Alarm
            | RuleTask::Push(_)
            | RuleTask::Remove
            | RuleTask::CancelCast
            | RuleTask::RemoveStatus(_)
            | RuleTask::Revive(_)
            | RuleTask::Transfer(_)
            | RuleTask::Depart(_)
            | RuleTask::TransferFailed,
        ) => {}
        Task::Create(_) => panic!("{gone:?} was given a slot that is occupied"),
        // The observer's next scoping pass misses the creature in the replica, and drops it.
        Task::Observer(_) => {}
        // Nobody waits for these.
        Task::Hiding(_) => {}
        Task::Remove
        | Task::Teleport(_)
        | Task::Think
        | Task::Roam
        | Task::Follow(_)
        | Task::SpawnGone
        | Task::Reloaded(_)
        | Task::PathFound(_) => {}
    }
}

/// Says what has become of mail from the store.
pub(super) fn report_reading(ticket: Arc<Ticket>, reading: Reading, cx: &mut Context) {
    let event = MailEvent::Read(ticket, reading);
    cx.out.instance_tasks.push(InstanceTask::RealmMail(Box::new(event)));
}

pub(super) fn return_mail(mut mail: Mail, cx: &mut Context) {
    if let Some(ticket) = mail.0.ticket.take() {
        report_reading(ticket, Reading::NotThere, cx);
        return;
    }
    match mail.into_returned() {
        Some(returned) => {
            cx.local.stats.mail_returned += 1;
            cx.send_mail(returned);
        }
        None => cx.local.stats.mail_dropped += 1,
    }
}

fn return_combat_task(gone: CreatureId, task: CombatTask, cx: &mut Context) {
    match task {
        // A shot needs nothing of its shooter but the address.
        CombatTask::Fly(shot) => flight::advance(shot, gone, cx),
        // The attacker is gone, so the hit lands with the content's values, like a shot whose
        // shooter has gone.
        CombatTask::Shape { victim, hit } => {
            cx.post(victim, CombatTask::Land { hit, was_harmless: false })
        }
        // A blow that finds nobody earns no credit, and credit for nobody is void.
        CombatTask::Hit(_)
        | CombatTask::Land { .. }
        | CombatTask::Blow(_)
        | CombatTask::Dealt { .. } => {}
        // Nobody is left to be told.
        CombatTask::Concerned | CombatTask::Invulnerable(_) => {}
        // The creature's own timers end with it.
        CombatTask::Strike(_)
        | CombatTask::Dash(_)
        | CombatTask::BlowDue
        | CombatTask::Status(_)
        | CombatTask::Decay(_) => {}
    }
}

fn return_player_task(gone: CreatureId, task: PlayerTask, cx: &mut Context) {
    match task {
        PlayerTask::Boarded { mount, .. } => cx.post(mount, MountTask::Dismount(gone)),
        // A character is removed only after its client has been detached, so no client waits.
        PlayerTask::Attach(_)
        | PlayerTask::Detach
        | PlayerTask::Depart(_)
        | PlayerTask::TransferFailed
        | PlayerTask::Away
        | PlayerTask::YieldToOtherCharacter
        | PlayerTask::Back(_)
        | PlayerTask::PathLimit(_)
        | PlayerTask::Lagging(_)
        | PlayerTask::Message(_) => {}
        // The player's own timers are dropped, as are notices that need no answer.
        PlayerTask::Scope(_)
        | PlayerTask::ShowMove
        | PlayerTask::CheckRun
        | PlayerTask::ScopeEarly(_)
        | PlayerTask::NotBoarded
        | PlayerTask::DoorsChanged
        | PlayerTask::CatalogChanged
        | PlayerTask::Ejected(_)
        | PlayerTask::VehicleStatuses { .. } => {}
    }
}

fn return_mount_task(gone: CreatureId, task: MountTask, cx: &mut Context) {
    match task {
        MountTask::Board { user, .. } => cx.post(user, PlayerTask::NotBoarded),
        MountTask::Drive { user, .. } => cx.post(user, PlayerTask::Ejected(gone)),
        MountTask::PartCreated(part) => cx.post(part, Task::Remove),
        // The user has already got off.
        MountTask::Dismount(_) => {}
    }
}
