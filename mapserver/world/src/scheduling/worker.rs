//! One worker's share of a tick: catch up with the region log, then run clients' messages, then
//! timers, each with all the creature tasks that it leads to.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::creature::Creature;
use crate::handlers::return_to_sender;
use crate::scheduling::table::{Addressed, Occupant};
use crate::space::replica::Replica;
use crate::task::Task;
use crate::task::context::{Context, OutputLayer, Shared, WorkerLocal};

/// Cells this much smaller than the view keep a scoping pass close to the circle that it needs.
const CELLS_PER_VIEW_RANGE: f32 = 4.0;
/// About as many cache misses as a core can wait for at once.
const POSTS_AT_ONCE: usize = 16;

/// Workers are boxed side by side, and must not share a cache line.
#[repr(align(128))]
pub(crate) struct Worker {
    pub index: u32,
    shared: Arc<Shared>,
    pub replica: Replica,
    pub inbox: VecDeque<Addressed>,
    pub local: WorkerLocal,
    pub layers: Vec<OutputLayer>,
    pub layers_used: usize,
}

impl Worker {
    pub fn new(index: u32, shared: Arc<Shared>, seed: u64) -> Self {
        let cell_size = shared.settings.view_range / CELLS_PER_VIEW_RANGE;
        Self {
            index,
            replica: Replica::new(shared.content.map.size, cell_size),
            shared,
            inbox: VecDeque::new(),
            local: WorkerLocal::new(seed),
            layers: Vec::new(),
            layers_used: 0,
        }
    }

    /// Offers its due timers to all workers, and applies the region log.
    pub fn start_tick(&mut self) {
        let (timers, tick) = (&mut self.local.timers, self.local.tick_start.tick);
        self.shared.due_timers.fill(self.index as usize, |due| timers.take_due(tick, due));
        self.catch_up();
    }

    /// The whole tick, with the time of each phase.
    pub fn run(&mut self) {
        let stopwatch = self.shared.stopwatch;
        let mut last = stopwatch();
        let mut lap = || {
            let before = std::mem::replace(&mut last, stopwatch());
            last.saturating_sub(before).as_nanos() as u64
        };
        self.start_tick();
        self.local.stats.region_ns += lap();
        while self.step() {}
        self.local.stats.input_ns += lap();
        while self.step() || self.take_timers() {}
        self.local.stats.timer_ns += lap();
    }

    pub fn catch_up(&mut self) {
        self.shared.region_log.catch_up(self.index as usize, |tasks| {
            tasks.iter().for_each(|task| self.replica.apply(task));
        });
    }

    /// Runs one creature task or posts some from the inbox. False if there is neither.
    #[inline]
    pub fn step(&mut self) -> bool {
        if let Some((occupant, task)) = self.local.claims.pop_front() {
            let id = task.0;
            let occupant = self.run_task(occupant, task);
            self.local.post_outgoing(&self.shared.table);
            if let Some(next) = self.shared.table.queue(id).next(occupant) {
                self.local.claims.push_front(next);
            }
        } else if !self.inbox.is_empty() {
            self.local.outgoing.extend(self.inbox.drain(..self.inbox.len().min(POSTS_AT_ONCE)));
            self.local.post_outgoing(&self.shared.table);
        } else {
            return false;
        }
        true
    }

    /// Puts some due timers in the inbox: its own, or else another worker's. False if none is left.
    pub fn take_timers(&mut self) -> bool {
        self.shared.due_timers.take(self.index as usize, POSTS_AT_ONCE, &mut self.inbox)
    }

    /// Reports what changed in eager channels, once every worker has finished.
    pub fn sync_channels(&mut self) {
        self.inbox.extend(self.local.unsynced.drain(..).map(|id| (id, Task::Sync)));
        while self.step() {}
    }

    #[inline]
    fn run_task(&mut self, occupant: Occupant, (id, task): Addressed) -> Occupant {
        let mut creature = match occupant {
            Some(creature) if creature.body.id == id => creature,
            None if let Task::Create(birth) = task => {
                let mut creature = Creature::new(id, *birth, &self.shared);
                let layer = creature.output_order.advance(self.local.tick_start.tick, self.index);
                self.local.stats.tasks += 1;
                creature.start(&mut self.context(layer));
                return Some(creature);
            }
            other => {
                return_to_sender(id, task, &mut self.context(0));
                return other;
            }
        };
        let layer = creature.output_order.advance(self.local.tick_start.tick, self.index);
        self.local.stats.tasks += 1;
        creature.run(task, &mut self.context(layer));
        Some(creature).filter(|creature| !creature.body.removed)
    }

    /// The context of a task that writes to this output layer.
    #[inline]
    fn context(&mut self, layer: usize) -> Context<'_> {
        if layer >= self.layers_used {
            self.layers_used = layer + 1;
            self.layers.resize_with(self.layers.len().max(layer + 1), OutputLayer::default);
        }
        Context {
            tick: self.local.tick_start.tick,
            shared: &self.shared,
            content: &self.shared.content,
            replica: &self.replica,
            local: &mut self.local,
            out: &mut self.layers[layer],
        }
    }
}
