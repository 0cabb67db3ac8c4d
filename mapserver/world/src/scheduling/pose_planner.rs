//! Guesses which poses the next tick needs, so that they can be computed ahead of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::executor::{Executor, PoseList};
use super::shared::Shared;
use super::worker::Workers;
use crate::id::CreatureId;
use crate::settings::WorkAhead;
use crate::space::pose::PoseKey;
use crate::sync::ahead::WorkList;

/// Targeting times come a few ticks apart, so a pose that was needed stays listed this long.
const POSE_MEMORY_TICKS: u64 = 60;

#[derive(Default)]
pub(crate) struct PosePlanner {
    /// Creatures whose poses are listed, each with the last tick for which it is.
    listed: BTreeMap<CreatureId, u64>,
    /// The list for the next tick's parallel loop.
    for_parallel_loop: Option<PoseList>,
}

impl PosePlanner {
    /// At the start of a tick: computes the listed poses on all threads, if that is the mode.
    pub fn run_parallel_loop(&mut self, executor: &mut Executor, shared: &Arc<Shared>) {
        if let Some(list) = self.for_parallel_loop.take() {
            executor.share_poses(list, shared);
        }
    }

    /// At the end of a tick: lists the next poses of the creatures whose poses were needed lately.
    pub fn plan(
        &mut self,
        next_tick: u64,
        workers: &mut Workers,
        executor: &mut Executor,
        shared: &Arc<Shared>,
    ) {
        let content = &shared.env.content;
        let mode = shared.env.settings.work_ahead;
        // A parallel loop pays for every wrong guess within the tick, so it guesses the least.
        let until = next_tick + if mode == WorkAhead::Ahead { POSE_MEMORY_TICKS } else { 0 };
        for worker in workers.iter_mut() {
            self.listed.extend(worker.local.posed.drain(..).map(|id| (id, until)));
        }
        self.listed.retain(|_, until| *until >= next_tick);
        if self.listed.is_empty() {
            return;
        }
        let entries = self.listed.keys().filter_map(|id| workers[0].replica.get(*id));
        let keys = entries.filter_map(|entry| {
            let skeleton = content.skeleton(content.archetype(entry.archetype))?;
            Some((entry.id, PoseKey::at(next_tick, entry, skeleton)))
        });
        let list = Arc::new(WorkList::new(keys.collect()));
        if mode == WorkAhead::ParallelLoop {
            self.for_parallel_loop = Some(list);
        } else {
            executor.share_poses(list, shared);
        }
    }
}
