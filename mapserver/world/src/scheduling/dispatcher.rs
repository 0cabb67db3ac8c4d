//! Between ticks: hands work to the workers, and joins what they have made.

use std::sync::Arc;

use fangate_backend::Batch;

use super::shared::Shared;
use super::table::IdAllocator;
use super::worker::{Worker, Workers};
use crate::id::CreatureId;
use crate::stats::Stats;
use crate::task::birth::Birth;
use crate::task::kinds::Task;
use crate::task::output::OutputLayer;

pub(crate) struct Dispatcher {
    pub workers: Workers,
    /// Commands that belong to no creature. They are sent after all that creatures say in the tick.
    pub commands: Batch,
    /// The world's totals.
    pub stats: Stats,
    ids: IdAllocator,
}

impl Dispatcher {
    pub fn new(worker_count: usize, shared: &Arc<Shared>, random: &mut fastrand::Rng) -> Self {
        let mut workers = Workers::new();
        for index in 0..worker_count as u32 {
            workers.push(Box::new(Worker::new(index, shared.clone(), random.u64(..))));
        }
        let ids = IdAllocator::default();
        Self { workers, commands: Batch::new(), stats: Stats::default(), ids }
    }

    /// Posts a task for the next tick. All tasks for one creature go through the same worker, which
    /// keeps their order.
    #[inline]
    pub fn post(&mut self, id: CreatureId, task: impl Into<Task>) {
        // The id is scrambled, because creatures of one sort are often born at a fixed stride.
        let scrambled = u64::from(id.ghost_id().wrapping_mul(0x9e37_79b9));
        let home = (scrambled * self.workers.len() as u64) >> 32;
        self.workers[home as usize].inbox.push_back((id, task.into()));
    }

    /// Allocates a slot for a new creature, and posts its creation. Returns `None` if no slot is
    /// free.
    pub fn create(&mut self, birth: Box<Birth>) -> Option<CreatureId> {
        let id = self.ids.take(self.stats.ticks)?;
        self.post(id, Task::Create(birth));
        Some(id)
    }

    /// Frees the slot of a creature that is gone.
    pub fn retire(&mut self, id: CreatureId) {
        self.ids.give_back(self.stats.ticks, id);
    }

    /// Moves the workers' output to `joined`, in the order that
    /// [`OutputOrder`](crate::task::output::OutputOrder) relies on, and adds up their counters.
    pub fn join_output(&mut self, joined: &mut OutputLayer) {
        let depths = self.workers.iter().map(|worker| worker.output.used()).max().unwrap_or(0);
        for depth in 0..depths {
            for worker in &mut self.workers {
                worker.output.move_layer(depth, joined);
            }
        }
        for worker in &mut self.workers {
            self.stats.absorb(&mut worker.local.stats);
        }
    }

    /// The tasks that have been posted for the next tick.
    pub fn waiting_tasks(&self) -> impl Iterator<Item = &Task> {
        self.workers.iter().flat_map(|worker| &worker.inbox).map(|(_, task)| task)
    }

    /// The creatures that have their slots, and will be made in the next tick.
    pub fn unborn(&self) -> impl Iterator<Item = (CreatureId, &Birth)> {
        self.workers.iter().flat_map(|worker| &worker.inbox).filter_map(|(id, task)| {
            if let Task::Create(birth) = task { Some((*id, &**birth)) } else { None }
        })
    }

    /// An id for each slot that has ever had an occupant.
    pub fn used_slots(&self) -> impl Iterator<Item = CreatureId> + use<> {
        self.ids.used_slots()
    }

    pub fn ids_in_use(&self) -> usize {
        self.ids.in_use()
    }

    /// Call this right after a tick, when every replica has applied the same part of the region
    /// log.
    pub fn check_invariants(&self) {
        assert!(self.commands.is_empty(), "commands were left out of the tick's batch");
        self.ids.check_invariants();
        let (first, rest) = self.workers.split_first().expect("there is a worker");
        first.replica.check_invariants();
        assert!(rest.iter().all(|worker| worker.replica == first.replica), "the replicas differ");
        for worker in &self.workers {
            worker.check_invariants();
        }
    }
}
