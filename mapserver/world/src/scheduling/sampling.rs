//! Estimates what each kind of task costs, by timing a few of them.

use std::time::Duration;

use fangate_map_messages::ToServer;

use crate::replication::observers::ObserverTask;
use crate::stats::Stats;
use crate::task::kinds::{CombatTask, PlayerTask, Task};

/// One task in this many is timed. It is prime, since tasks come in runs of fixed lengths.
pub(super) const TASKS_PER_SAMPLE: u64 = 127;

/// A sample that took longer was most likely interrupted by another process, and would count many times over.
const LONGEST_SAMPLE: Duration = Duration::from_micros(500);

/// The nanoseconds that one sample stands for.
pub(super) fn estimate(sample: Duration) -> u64 {
    if sample > LONGEST_SAMPLE { 0 } else { TASKS_PER_SAMPLE * sample.as_nanos() as u64 }
}

/// Picks one of the counters.
pub(super) type Counter = fn(&mut Stats) -> &mut u64;

/// The counter for the time that a task takes, if its kind has one.
#[cold]
pub(super) fn counter_of(task: &Task) -> Option<Counter> {
    let casts: Counter = |stats| &mut stats.cast_ns;
    Some(match task {
        Task::Player(PlayerTask::Message(message)) => match message.parts() {
            (ToServer::MOVE, _) => |stats| &mut stats.move_ns,
            (ToServer::CAST, _) => casts,
            _ => return None,
        },
        Task::Player(PlayerTask::Scope(_)) => |stats| &mut stats.scoping_ns,
        Task::Combat(CombatTask::Strike(_) | CombatTask::Fly(_) | CombatTask::Concerned) => casts,
        Task::Combat(_) => |stats| &mut stats.hit_ns,
        Task::Observer(ObserverTask::Observe(_) | ObserverTask::SetRate { from: None, .. }) => {
            |stats| &mut stats.spawn_ns
        }
        Task::Observer(
            ObserverTask::Forget(_) | ObserverTask::Despawn { .. } | ObserverTask::Demote(_),
        ) => |stats| &mut stats.despawn_ns,
        _ => return None,
    })
}
