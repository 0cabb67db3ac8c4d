//! What each task does: a match for each kind of task, which calls the creature and the game's
//! rules. The matches name every task, so a new one does not compile until it is handled, both for
//! a creature that is there and for one that is gone.

mod combat;
mod dodging;
mod hits;
mod npc;
mod player;
mod scripted;
mod undelivered;

pub(crate) use self::undelivered::return_to_sender;
use crate::creature::{Creature, Role};
use crate::rules::actor::call_hook;
use crate::rules::erased::AnyRules;
use crate::task::context::Context;
use crate::task::kinds::Task;

/// The first task of a creature's life.
pub(crate) fn start(creature: &mut Creature, rules: &AnyRules, cx: &mut Context) {
    creature.start(cx);
    if let Some(saved) = creature.body.script.as_mut().and_then(|script| script.take_saved_npc()) {
        creature.resume_npc(*saved, cx);
        call_hook(creature, cx, |state, actor| rules.resume(state, actor));
        return;
    }
    let is_placed = match creature.role {
        Role::Npc(_) | Role::Mount(_) => true,
        Role::Device(_) => creature.body.partner.is_none(),
        Role::Player(_) | Role::Part(_) | Role::Spawner(_) => false,
    };
    if is_placed {
        call_hook(creature, cx, |state, actor| rules.spawn(state, actor));
    }
}

/// Runs a task of `creature`. One that is meant for another role does nothing.
#[inline]
pub(crate) fn run(creature: &mut Creature, task: Task, rules: &AnyRules, cx: &mut Context) {
    match task {
        Task::Observer(task) => creature.body.run_observer_task(task, cx),
        Task::Combat(task) => combat::run(creature, task, rules, cx),
        Task::Player(task) => player::run(creature, task, rules, cx),
        Task::Rule(task) => scripted::run(creature, task, rules, cx),
        Task::Hiding(task) => creature.run_hiding_task(task, cx),
        Task::Think => npc::think(creature, rules, cx),
        Task::Roam => {
            if let Role::Npc(npc) = &mut creature.role {
                npc.roam(&mut creature.body, cx);
            }
        }
        Task::PathFound(found) => creature.body.take_path(*found),
        Task::Reloaded(reloaded) => creature.adapt_to_reload(reloaded, cx),
        Task::Teleport(position) => creature.teleport(position, cx),
        Task::Remove => creature.remove(cx),
        Task::Mount(task) => {
            if let Role::Mount(mount) = &mut creature.role {
                mount.run(task, &mut creature.body, cx);
            }
        }
        Task::Follow(vehicle) => {
            if let Role::Part(part) = &creature.role {
                part.follow(vehicle, &mut creature.body, cx);
            }
        }
        Task::SpawnGone => {
            if let Role::Spawner(spawner) = &creature.role {
                spawner.schedule_respawn(&creature.body, cx);
            }
        }
        Task::Create(_) => panic!("{:?} was created twice", creature.body.id),
    }
}
