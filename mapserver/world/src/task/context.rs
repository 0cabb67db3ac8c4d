//! What a task may use besides its own creature.

use super::birth::Birth;
use super::kinds::{Addressed, Task, WorldTask};
use super::output::OutputLayer;
use super::timers::TimerWheel;
use crate::content::Content;
use crate::id::{ChannelBlock, CreatureId};
use crate::replication::observers::ObserverTask;
use crate::replication::outbox::{Outbox, OutboxBuffers};
use crate::replication::scope::{ScopeContext, ScopeScratch, ScopeSettings};
use crate::settings::{Settings, WorkAhead};
use crate::space::pose::PoseCache;
use crate::space::replica::Replica;
use crate::space::search::Search;
use crate::stats::Stats;

/// What is the same for every task on every worker. No task can change what another reads here.
pub(crate) struct Environment {
    pub content: Content,
    pub settings: Settings,
    pub scope_settings: ScopeSettings,
    /// The catalog, as the JSON that clients get.
    pub catalog: Vec<u8>,
    pub channels: ChannelBlock,
    pub poses: PoseCache,
}

impl Environment {
    pub fn new(content: Content, settings: Settings) -> Self {
        Self {
            scope_settings: ScopeSettings::new(&settings),
            catalog: content.catalog(&settings).to_json(),
            channels: ChannelBlock::default(),
            poses: PoseCache::default(),
            content,
            settings,
        }
    }
}

/// The world's totals at the start of a tick.
#[derive(Clone, Copy, Default)]
pub(crate) struct TickStart {
    pub tick: u64,
    pub players: u32,
    pub stats: Stats,
}

/// The part of a worker that its tasks change.
pub(crate) struct WorkerLocal {
    pub tick_start: TickStart,
    /// Tasks that were just posted. They are queued before the sender's own queue is released,
    /// which keeps one sender's tasks in order, and are never run nested.
    pub outgoing: Vec<Addressed>,
    pub timers: TimerWheel<Addressed>,
    /// Creatures whose poses were needed in this tick.
    pub posed: Vec<CreatureId>,
    /// What this worker has counted in this tick.
    pub stats: Stats,
    pub random: fastrand::Rng,
    pub outbox_buffers: OutboxBuffers,
    scope_scratch: ScopeScratch,
}

impl WorkerLocal {
    pub fn new(seed: u64) -> Self {
        Self {
            tick_start: TickStart::default(),
            outgoing: Vec::new(),
            timers: TimerWheel::new(),
            posed: Vec::new(),
            stats: Stats::default(),
            random: fastrand::Rng::with_seed(seed),
            outbox_buffers: OutboxBuffers::default(),
            scope_scratch: ScopeScratch::default(),
        }
    }

    /// Between ticks, only timers are left.
    pub fn check_invariants(&self) {
        assert!(self.outgoing.is_empty(), "a task was posted and never queued");
        assert!(self.posed.is_empty(), "needed poses were not reported");
        assert!(self.outbox_buffers.unsynced.is_empty(), "an eager channel was not synced");
        self.timers.check_invariants(self.tick_start.tick);
        self.scope_scratch.check_invariants();
    }
}

/// A running task's view of the world. Through it the task can:
///
/// - cause further tasks: [`post`](Self::post), [`after`](Self::after), [`spawn`](Self::spawn);
/// - look at other creatures as they were a tick ago: `replica`, [`search`](Self::search);
/// - tell clients: [`outbox`](Self::outbox), [`scoping`](Self::scoping).
pub(crate) struct Context<'a> {
    pub tick: u64,
    pub env: &'a Environment,
    /// Short for `env.content`.
    pub content: &'a Content,
    pub replica: &'a Replica,
    pub local: &'a mut WorkerLocal,
    pub out: &'a mut OutputLayer,
}

impl<'a> Context<'a> {
    #[inline]
    pub fn new(
        env: &'a Environment,
        replica: &'a Replica,
        local: &'a mut WorkerLocal,
        out: &'a mut OutputLayer,
    ) -> Self {
        Self { tick: local.tick_start.tick, env, content: &env.content, replica, local, out }
    }

    /// The ticks that have passed for clients: those that ran, and those that were left out.
    #[inline]
    pub fn real_tick(&self) -> u64 {
        self.tick + self.local.tick_start.stats.ticks_lost
    }

    /// Posts a task that runs later in this tick.
    #[inline]
    pub fn post(&mut self, to: CreatureId, task: impl Into<Task>) {
        self.local.outgoing.push((to, task.into()));
    }

    /// Sets a timer: posts a task after `ticks`, and no sooner than the next tick.
    ///
    /// A timer cannot be cancelled. One that can go stale carries a serial number, which the
    /// creature compares when it runs.
    #[inline]
    pub fn after(&mut self, ticks: u32, to: CreatureId, task: impl Into<Task>) {
        self.local.timers.schedule(self.tick + u64::from(ticks.max(1)), (to, task.into()));
    }

    /// Asks for a creature, which appears in the next tick unless the map is full.
    pub fn spawn(&mut self, birth: Birth) {
        self.out.world_tasks.push(WorldTask::Birth(Box::new(birth)));
    }

    #[inline]
    pub fn search(&mut self) -> Search<'_> {
        let works_ahead = self.env.settings.work_ahead != WorkAhead::Off;
        Search {
            tick: self.tick,
            content: self.content,
            replica: self.replica,
            poses: &self.env.poses,
            posed: works_ahead.then_some(&mut self.local.posed),
            stats: &mut self.local.stats,
        }
    }

    #[inline]
    pub fn outbox(&mut self) -> Outbox<'_> {
        Outbox::new(
            self.tick,
            self.env.settings.broadcast,
            &mut self.out.batch,
            &mut self.local.stats,
            &mut self.local.outbox_buffers,
            self.env.scope_settings.is_limited().then_some(&mut self.out.region_tasks),
        )
    }

    #[inline]
    pub fn scoping(&mut self) -> ScopeContext<'_, impl FnMut(CreatureId, ObserverTask)> {
        let outgoing = &mut self.local.outgoing;
        ScopeContext {
            tick: self.tick,
            settings: &self.env.scope_settings,
            content: self.content,
            replica: self.replica,
            scratch: &mut self.local.scope_scratch,
            post: move |to, task| outgoing.push((to, Task::Observer(task))),
        }
    }
}
