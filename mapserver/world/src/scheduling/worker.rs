//! One worker's share of a tick: catch up with the region log, do the early jobs, then run clients'
//! messages, then timers, each with all the creature tasks that it leads to.
//!
//! The early jobs are scoping passes, the steps of NPCs that are at peace, and queued path
//! searches. They need nothing that arrives between ticks, so a worker may begin them as soon as
//! the tick before has ended. That is *work ahead*. The same steps run in the same order either
//! way, and their output waits for the tick's flush.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::run_queue::RunQueue;
use super::sampling::{TASKS_PER_SAMPLE, counter_of, estimate};
use super::shared::Shared;
use super::table::Occupant;
use crate::content::Map;
use crate::creature::Creature;
use crate::handlers;
use crate::replication::observers::ObserverTask;
use crate::space::replica::Replica;
use crate::task::context::{Context, WorkerLocal};
use crate::task::kinds::{Addressed, Task, TimerClass};
use crate::task::output::OutputLayers;

/// Cells this much smaller than the view keep a scoping pass close to the circle that it needs.
const CELLS_PER_VIEW_RANGE: f32 = 4.0;
/// How many tasks are posted together. A batch waits for memory only as it starts, so a long one is
/// cheaper, but it must be short enough for the workers to finish together.
const POSTS_AT_ONCE: usize = 64;
/// The scoping passes in one early job. A tick that is due waits for the job, so they are few.
const PASSES_AT_ONCE: usize = 8;

/// The workers are boxed because each is sent to its thread and back in every tick.
pub(crate) type Workers = Vec<Box<Worker>>;

/// Workers are boxed side by side, and must not share a cache line.
#[repr(align(128))]
pub(crate) struct Worker {
    index: u32,
    pub shared: Arc<Shared>,
    /// See [`Context::map`]. Every worker has the same.
    pub map: Arc<Map>,
    pub replica: Replica,
    /// Inputs and due timers that are not yet in their creatures' queues.
    pub inbox: VecDeque<Addressed>,
    /// The creatures whose queues this worker found idle and must run, each with its next task.
    run_queue: RunQueue,
    pub local: WorkerLocal,
    pub output: OutputLayers,
    /// The last tick that the worker has begun, ahead of time or not.
    begun_tick: u64,
    /// The number of creature tasks that the worker ran in that tick.
    tasks_run: u32,
}

impl Worker {
    pub fn new(index: u32, shared: Arc<Shared>, seed: u64) -> Self {
        let cell_size = shared.env.settings.view_range / CELLS_PER_VIEW_RANGE;
        Self {
            index,
            map: shared.env.first_map.clone(),
            replica: Replica::new(shared.env.content.map.size, cell_size, shared.env.rewind_ticks),
            shared,
            inbox: VecDeque::new(),
            run_queue: RunQueue::default(),
            local: WorkerLocal::new(seed),
            output: OutputLayers::default(),
            begun_tick: 0,
            tasks_run: 0,
        }
    }

    /// Runs all that is left of the tick, and times each phase.
    pub fn run_tick(&mut self) {
        self.run_early_jobs(|| true);
        let stopwatch = self.shared.stopwatch;
        let start = stopwatch();
        while self.step() {}
        let inputs_done = stopwatch();
        // Another worker may have offered its early timers only after this one looked for them.
        while self.step() || self.take_timers() || self.start_early_job() {}
        self.local.stats.input_ns += nanoseconds(start, inputs_done);
        self.local.stats.timer_ns += nanoseconds(inputs_done, stopwatch());
    }

    /// Does early jobs until none is left or the tick is due. The worker holds no creature
    /// afterwards.
    pub fn work_ahead(&mut self, is_due: &dyn Fn() -> bool) {
        let start = (self.shared.stopwatch)();
        self.local.stats.jobs_ahead += self.run_early_jobs(|| !is_due());
        self.local.stats.ahead_ns += nanoseconds(start, (self.shared.stopwatch)());
    }

    /// Begins the tick, runs early jobs while `may_go_on` allows, and returns how many ran.
    fn run_early_jobs(&mut self, may_go_on: impl Fn() -> bool) -> u64 {
        let stopwatch = self.shared.stopwatch;
        let start = stopwatch();
        self.begin_tick();
        let caught_up = stopwatch();
        let mut jobs = 0;
        while may_go_on() && self.start_early_job() {
            while self.run_next_task() {}
            jobs += 1;
        }
        self.local.stats.region_ns += nanoseconds(start, caught_up);
        self.local.stats.timer_ns += nanoseconds(caught_up, stopwatch());
        jobs
    }

    /// Whether the worker has early jobs of its own for `tick`, or has begun that tick and may have
    /// some left. Roaming alone does not count, since a few steps are not worth loading a small
    /// instance twice.
    pub fn has_early_jobs(&self, tick: u64) -> bool {
        let is_scoping = |task: &Task| task.timer_class() == TimerClass::Scoping;
        self.begun_tick == tick
            || !self.local.path_queue.is_empty()
            || self.local.timers.peek_due(tick).any(|(_, task)| is_scoping(task))
    }

    /// Offers its due timers to all workers, and applies the region log, unless it has done so ahead.
    pub fn begin_tick(&mut self) {
        let tick = self.local.tick_start.tick;
        if std::mem::replace(&mut self.begun_tick, tick) == tick {
            return;
        }
        let timers = &mut self.local.timers;
        for (due, id) in self.local.outbox_buffers.releases.drain(..) {
            timers.schedule(due, (id, ObserverTask::Release.into()));
        }
        let index = self.index as usize;
        self.shared.scoping_timers.fill(index, |scoping| {
            self.shared.roaming_timers.fill(index, |roaming| {
                self.shared.due_timers.fill(index, |late| {
                    timers.take_due(tick, |timer| match timer.1.timer_class() {
                        TimerClass::Scoping => scoping.push_back(timer),
                        TimerClass::Roaming => roaming.push_back(timer),
                        TimerClass::AfterInputs => late.push_back(timer),
                    });
                });
            });
        });
        self.local.path_queue.begin_tick(std::mem::take(&mut self.tasks_run));
        self.catch_up();
    }

    /// Starts a job: some scoping passes or roaming NPCs, its own or another worker's, or else a
    /// piece of a path search. The job ends when the run queue is empty again. Returns false if
    /// there is no job.
    pub fn start_early_job(&mut self) -> bool {
        let WorkerLocal { outgoing, path_queue, stats, .. } = &mut self.local;
        let index = self.index as usize;
        let has_taken = self.shared.scoping_timers.take(index, PASSES_AT_ONCE, outgoing)
            || self.shared.roaming_timers.take(index, POSTS_AT_ONCE, outgoing);
        if !has_taken {
            if !path_queue.has_work() {
                return false;
            }
            let found = path_queue.advance(stats);
            outgoing.extend(found.map(|(id, path)| (id, Task::PathFound(Box::new(path)))));
        }
        self.post_outgoing();
        true
    }

    /// Applies the region log to its replica.
    pub fn catch_up(&mut self) {
        self.shared
            .region_log
            .catch_up(self.index as usize, |tasks| self.replica.apply_tick(tasks));
    }

    /// Runs one creature task, or else posts some from the inbox. Returns false if there is
    /// neither.
    #[inline]
    pub fn step(&mut self) -> bool {
        self.run_next_task() || self.post_from_inbox()
    }

    /// Runs the next task in the run queue. Returns false if that queue is empty.
    #[inline]
    pub fn run_next_task(&mut self) -> bool {
        let Some((occupant, task)) = self.run_queue.pop_front(&self.replica) else { return false };
        let id = task.0;
        self.tasks_run += 1;
        let occupant = self.run_task(occupant, task);
        self.post_outgoing();
        self.run_queue.finish(id, occupant, &self.shared.table);
        true
    }

    /// Moves some tasks from the inbox to their creatures' queues. Returns false if the inbox is
    /// empty.
    #[inline]
    pub fn post_from_inbox(&mut self) -> bool {
        let count = self.inbox.len().min(POSTS_AT_ONCE);
        self.local.outgoing.extend(self.inbox.drain(..count));
        self.post_outgoing();
        count > 0
    }

    /// Puts some due timers in the inbox: its own, or else another worker's. Returns false if none
    /// is left.
    pub fn take_timers(&mut self) -> bool {
        self.shared.due_timers.take(self.index as usize, POSTS_AT_ONCE, &mut self.inbox)
    }

    /// Runs the tasks that waited for every worker to finish, each with all that follows from it.
    pub fn close_tick(&mut self) {
        while let Some(task) = self.local.closing.pop_front() {
            self.inbox.push_back(task);
            while self.step() {}
        }
    }

    /// Reports what changed in eager channels, once every worker has finished.
    pub fn sync_channels(&mut self) {
        for id in self.local.outbox_buffers.unsynced.drain(..) {
            self.inbox.push_back((id, ObserverTask::Sync.into()));
        }
        while self.step() {}
    }

    /// Queues the outgoing tasks, and adds each creature that was idle to the run queue.
    #[inline]
    fn post_outgoing(&mut self) {
        if self.local.outgoing.is_empty() {
            return;
        }
        let table = &self.shared.table;
        for (id, _) in &self.local.outgoing {
            table.prefetch(*id);
        }
        for task in self.local.outgoing.drain(..) {
            if let Some(runnable) = table.queue(task.0).post(task) {
                self.run_queue.push_back(runnable);
            }
        }
    }

    /// Runs one task, and returns what occupies the slot afterwards.
    #[inline]
    fn run_task(&mut self, occupant: Occupant, (id, task): Addressed) -> Occupant {
        let Self { index, shared, map, replica, local, output, .. } = self;
        let env = &shared.env;
        let tick = local.tick_start.tick;
        match occupant {
            Some(mut creature) if creature.body.id == id => {
                local.stats.tasks += 1;
                let layer = output.layer(creature.output_order.advance(tick, *index));
                let is_sampled = local.stats.tasks.is_multiple_of(TASKS_PER_SAMPLE);
                let sample = is_sampled.then(|| (counter_of(&task), (shared.stopwatch)()));
                let cx = &mut Context::new(env, map, replica, local, layer);
                handlers::run(&mut creature, task, &shared.rules, cx);
                if let Some((Some(counter), start)) = sample {
                    *counter(&mut local.stats) +=
                        estimate((shared.stopwatch)().saturating_sub(start));
                }
                if creature.body.removed { None } else { Some(creature) }
            }
            None if let Task::Create(birth) = task => {
                local.stats.tasks += 1;
                let mut creature = Creature::new(id, *birth, env);
                let layer = output.layer(creature.output_order.advance(tick, *index));
                let cx = &mut Context::new(env, map, replica, local, layer);
                handlers::start(&mut creature, &shared.rules, cx);
                Some(creature)
            }
            empty_or_successor => {
                let cx = &mut Context::new(env, map, replica, local, output.layer(0));
                handlers::return_to_sender(id, task, cx);
                empty_or_successor
            }
        }
    }

    /// Call this between ticks. The replicas are left to the dispatcher, which compares them.
    pub fn check_invariants(&self) {
        assert!(self.run_queue.is_empty(), "worker {} holds a creature", self.index);
        self.local.check_invariants();
        self.output.check_invariants();
    }
}

fn nanoseconds(from: Duration, to: Duration) -> u64 {
    to.saturating_sub(from).as_nanos() as u64
}
