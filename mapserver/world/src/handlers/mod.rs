//! What each task does: a match for each kind of task, which calls the creature and the game's
//! rules. The matches name every task, so a new one does not compile until it is handled, both for
//! a creature that is there and for one that is gone.

mod combat;
mod player;
mod undelivered;

pub(crate) use self::undelivered::return_to_sender;
use crate::creature::{Creature, Role};
use crate::rules::erased::AnyRules;
use crate::task::context::Context;
use crate::task::kinds::Task;

/// Runs a task of `creature`. One that is meant for another role does nothing.
#[inline]
pub(crate) fn run(creature: &mut Creature, task: Task, rules: &AnyRules, cx: &mut Context) {
    match task {
        Task::Observer(task) => creature.body.run_observer_task(task, cx),
        Task::Combat(task) => combat::run(creature, task, rules, cx),
        Task::Player(task) => player::run(creature, task, rules, cx),
        Task::Think => creature.think(cx),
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
