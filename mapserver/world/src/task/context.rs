//! What a task may use besides its own creature.

use std::collections::VecDeque;
use std::time::Duration;

use fangate_backend::{Batch, Handle, Message};
use fangate_map_messages::ToClient;

use crate::id::ChannelBlock;
use crate::replication::scope::{ScopeScratch, Sight};
use crate::rules::AnyRules;
use crate::scheduling::table::{Addressed, Occupant, Table};
use crate::space::replica::{RegionTask, Replica};
use crate::sync::region_log::RegionLog;
use crate::task::timers::{DueTimers, Timers};
use crate::task::{Notice, Task};
use crate::{Content, CreatureId, Settings, Stats};

/// What all workers share.
pub(crate) struct Shared {
    pub content: Content,
    pub settings: Settings,
    pub sight: Sight,
    pub catalog: Vec<u8>,
    pub rules: AnyRules,
    pub table: Table,
    pub channels: ChannelBlock,
    pub due_timers: DueTimers<Addressed>,
    pub region_log: RegionLog<Vec<RegionTask>>,
    /// Only for [`Stats`]; nothing in the world depends on it.
    pub stopwatch: fn() -> Duration,
}

/// The world's totals at the start of a tick.
#[derive(Clone, Copy, Default)]
pub(crate) struct Moment {
    pub tick: u64,
    pub players: u32,
    pub stats: Stats,
}

/// Output in the order in which it was made. See [`Stamp`].
#[derive(Default)]
pub(crate) struct Layer {
    pub batch: Batch,
    pub region_tasks: Vec<RegionTask>,
    pub notices: Vec<Notice>,
}

/// Where a creature last wrote.
///
/// A tick's output is joined layer by layer, and within a layer worker by worker. A creature that
/// passes to a worker with a lower number moves up a layer, so its output keeps its order whichever
/// threads run it, while each worker still writes only to buffers of its own.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stamp {
    tick: u64,
    layer: u32,
    worker: u32,
}

impl Stamp {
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
pub(crate) struct Desk {
    pub moment: Moment,
    /// The creatures whose queues this worker found idle, and must run.
    pub claims: VecDeque<(Occupant, Addressed)>,
    /// Tasks for other creatures. They are queued before the sender's own queue is released, which
    /// keeps one sender's tasks in order, and are never run nested.
    pub outgoing: Vec<Addressed>,
    pub timers: Timers<Addressed>,
    /// Eager channels that changed in this tick.
    pub unsynced: Vec<CreatureId>,
    /// Creatures whose poses were needed in this tick.
    pub posed: Vec<CreatureId>,
    pub stats: Stats,
    pub random: fastrand::Rng,
    pub payload: Vec<u8>,
    pub scope_scratch: ScopeScratch,
}

impl Desk {
    pub fn new(seed: u64) -> Self {
        Self {
            moment: Moment::default(),
            claims: VecDeque::new(),
            outgoing: Vec::new(),
            timers: Timers::new(),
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
    pub fn post_outgoing(&mut self, table: &Table) {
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
    pub desk: &'a mut Desk,
    pub out: &'a mut Layer,
}

impl Context<'_> {
    /// The time as clients live it, in ticks.
    #[inline]
    pub fn real_tick(&self) -> u64 {
        self.tick + self.desk.moment.stats.ticks_lost
    }

    #[inline]
    pub fn post(&mut self, to: CreatureId, task: impl Into<Task>) {
        self.desk.outgoing.push((to, task.into()));
    }

    /// Posts a task after `ticks`, and no sooner than the next tick.
    #[inline]
    pub fn after(&mut self, ticks: u32, to: CreatureId, task: impl Into<Task>) {
        self.desk.timers.schedule(self.tick + u64::from(ticks.max(1)), (to, task.into()));
    }

    /// Sends reliably to one client.
    #[inline]
    pub fn send(&mut self, to: Handle, message: &ToClient) {
        let kind = message.encode(&mut self.desk.payload);
        self.send_payload(to, kind);
    }

    /// Sends what was just encoded into the desk's payload.
    #[inline]
    pub fn send_payload(&mut self, to: Handle, kind: u32) {
        self.out.batch.send(to, Message::reliable(kind, &self.desk.payload));
        self.count_deliveries(1);
    }

    #[inline]
    pub fn count_deliveries(&mut self, recipients: usize) {
        self.desk.stats.deliveries += recipients as u64;
        self.desk.stats.delivered_bytes += (recipients * self.desk.payload.len()) as u64;
    }
}
