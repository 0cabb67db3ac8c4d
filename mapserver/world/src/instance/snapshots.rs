//! The background's part of a tick, which runs once the workers' output has been joined.

use super::Instance;
use crate::creature::Creature;
use crate::replication::background::Scene;
use crate::replication::outbox::Outbox;
use crate::space::replica::RegionTask;

impl Instance {
    /// Applies what the scopes have changed, and publishes the cells whose turn it is.
    pub(super) fn publish_snapshots(&mut self) {
        let Self { shared, dispatcher, background, output, .. } = self;
        if background.is_empty() && output.coverage_changes.is_empty() {
            return;
        }
        let start = (shared.stopwatch)();
        let env = &shared.env;
        let stats = &mut dispatcher.stats;
        let worker = &mut *dispatcher.workers[0];
        // The replica is a tick old, so it only says which creatures to describe, and each description
        // comes from the creature itself.
        let describe = |id| {
            let describe = |Creature { body, .. }: &Creature| {
                (body.id == id && !body.entry(&env.content).hidden)
                    .then(|| body.background_entry(&env.content))
            };
            shared.table.peek(id, describe)?
        };
        let scene = Scene { replica: &worker.replica, channels: &env.channels, describe };
        background.apply(output.coverage_changes.drain(..), &scene, &mut output.batch);

        let tick = stats.ticks;
        let buffers = &mut worker.local.outbox_buffers;
        let mode = env.settings.broadcast;
        background
            .publish(&scene, Outbox::new(tick, mode, &mut output.batch, stats, buffers, None));
        output.region_tasks.extend(background.measure(tick).map(RegionTask::SnapshotCost));
        stats.snapshot_ns += (shared.stopwatch)().saturating_sub(start).as_nanos() as u64;
    }
}
