//! What a task may use besides its own creature.

use std::collections::VecDeque;
use std::time::Duration;

use fangate_backend::{Batch, Handle, Message};
use fangate_map_messages::ToClient;

use crate::id::ChannelBlock;
use crate::replication::scope::{ScopeScratch, ScopeSettings};
use crate::rules::AnyRules;
use crate::scheduling::table::{Addressed, CreatureTable, Occupant};
use crate::space::replica::{RegionTask, Replica};
use crate::sync::region_log::RegionLog;
use crate::task::timers::{DueTimers, TimerWheel};
use crate::task::{Task, WorldTask};
use crate::{Content, CreatureId, Settings, Stats};

/// What all workers share.
pub(crate) struct Shared {
    pub content: Content,
    pub settings: Settings,
    pub scope_settings: ScopeSettings,
    pub catalog: Vec<u8>,
    pub rules: AnyRules,
    pub table: CreatureTable,
    pub channels: ChannelBlock,
    pub due_timers: DueTimers<Addressed>,
    pub region_log: RegionLog<Vec<RegionTask>>,
    /// Only for [`Stats`]; nothing in the world depends on it.
    pub stopwatch: fn() -> Duration,
}

/// The world's totals at the start of a tick.
#[derive(Clone, Copy, Default)]
pub(crate) struct TickStart {
    pub tick: u64,
    pub players: u32,
    pub stats: Stats,
}

/// Output in the order in which it was made. See [`OutputOrder`].
#[derive(Default)]
pub(crate) struct OutputLayer {
    pub batch: Batch,
    pub region_tasks: Vec<RegionTask>,
    pub world_tasks: Vec<WorldTask>,
}

/// Where a creature last wrote.
///
/// A tick's output is joined layer by layer, and within a layer worker by worker. A creature that
/// passes to a worker with a lower number moves up a layer, so its output keeps its order whichever
/// threads run it, while each worker still writes only to buffers of its own.
#[derive(Clone, Copy, Default)]
pub(crate) struct OutputOrder {
    tick: u64,
    layer: u32,
    worker: u32,
}

impl OutputOrder {
    /// The layer to which `worker` must write for this creature.
    #[inline]
    pub fn advance(&mut self, tick: u64, worker: u32) -> usize {
        let layer =
            if tick == self.tick { self.layer + u32::from(worker < self.worker) } else { 0 };
        *self = Self { tick, layer, worker };
        layer as usize
    }
}

/// All of a worker that its tasks change.
pub(crate) struct WorkerLocal {
    pub tick_start: TickStart,
    /// The creatures whose queues this worker found idle, and must run.
    pub claims: VecDeque<(Occupant, Addressed)>,
    /// Tasks for other creatures. They are queued before the sender's own queue is released, which
    /// keeps one sender's tasks in order, and are never run nested.
    pub outgoing: Vec<Addressed>,
    pub timers: TimerWheel<Addressed>,
    /// Eager channels that changed in this tick.
    pub unsynced: Vec<CreatureId>,
    /// Creatures whose poses were needed in this tick.
    pub posed: Vec<CreatureId>,
    pub stats: Stats,
    pub random: fastrand::Rng,
    pub payload: Vec<u8>,
    pub scope_scratch: ScopeScratch,
}

impl WorkerLocal {
    pub fn new(seed: u64) -> Self {
        Self {
            tick_start: TickStart::default(),
            claims: VecDeque::new(),
            outgoing: Vec::new(),
            timers: TimerWheel::new(),
            unsynced: Vec::new(),
            posed: Vec::new(),
            stats: Stats::default(),
            random: fastrand::Rng::with_seed(seed),
            payload: Vec::new(),
            scope_scratch: ScopeScratch::default(),
        }
    }

    /// Queues the outgoing tasks, and claims the creatures that were idle.
    ///
    /// In a large world nearly every queue, creature and channel is a cache miss. Touching all of
    /// one sort in a tight loop lets the processor wait for them together.
    #[inline]
    pub fn post_outgoing(&mut self, table: &CreatureTable) {
        if self.outgoing.is_empty() {
            return;
        }
        let claimed = self.claims.len();
        self.outgoing.iter().for_each(|(id, _)| table.queue(*id).warm());
        for task in self.outgoing.drain(..) {
            self.claims.extend(table.queue(task.0).post(task));
        }
        let creatures =
            || self.claims.range(claimed..).filter_map(|(it, task)| Some((it.as_ref()?, &task.1)));
        creatures().for_each(|(creature, _)| creature.warm());
        creatures().for_each(|(creature, task)| creature.warm_for(task));
    }
}

pub(crate) struct Context<'a> {
    pub tick: u64,
    pub shared: &'a Shared,
    pub content: &'a Content,
    pub replica: &'a Replica,
    pub local: &'a mut WorkerLocal,
    pub out: &'a mut OutputLayer,
}

impl Context<'_> {
    /// The time as clients live it, in ticks.
    #[inline]
    pub fn real_tick(&self) -> u64 {
        self.tick + self.local.tick_start.stats.ticks_lost
    }

    #[inline]
    pub fn post(&mut self, to: CreatureId, task: impl Into<Task>) {
        self.local.outgoing.push((to, task.into()));
    }

    /// Posts a task after `ticks`, and no sooner than the next tick.
    #[inline]
    pub fn after(&mut self, ticks: u32, to: CreatureId, task: impl Into<Task>) {
        self.local.timers.schedule(self.tick + u64::from(ticks.max(1)), (to, task.into()));
    }

    /// Sends reliably to one client.
    #[inline]
    pub fn send(&mut self, to: Handle, message: &ToClient) {
        let kind = message.encode(&mut self.local.payload);
        self.send_payload(to, kind);
    }

    /// Sends what was just encoded into the worker's payload.
    #[inline]
    pub fn send_payload(&mut self, to: Handle, kind: u32) {
        self.out.batch.send(to, Message::reliable(kind, &self.local.payload));
        self.count_deliveries(1);
    }

    #[inline]
    pub fn count_deliveries(&mut self, recipients: usize) {
        self.local.stats.deliveries += recipients as u64;
        self.local.stats.delivered_bytes += (recipients * self.local.payload.len()) as u64;
    }
}
