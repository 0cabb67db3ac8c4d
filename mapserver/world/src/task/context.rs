//! What a task may use besides its own creature.

use std::collections::VecDeque;
use std::sync::Arc;

use crossbeam_channel::Sender;
use fangate_map_messages::catalog::Catalog;

use super::birth::Birth;
use super::kinds::{Addressed, InstanceTask, RuleTask, Task};
use super::output::OutputLayer;
use super::timers::TimerWheel;
use crate::content::{Content, DoorChanges, Map, ticks};
use crate::id::{ChannelBlock, CreatureId, InstanceId};
use crate::mail::{Mail, Recipient};
use crate::profile::CallLog;
use crate::realm_mail::Directory;
use crate::replication::observers::ObserverTask;
use crate::replication::outbox::{Outbox, OutboxBuffers};
use crate::replication::scope::{ScopeContext, ScopeScratch, ScopeSettings};
use crate::rule_limits::TickUsage;
use crate::settings::Settings;
use crate::space::paths::{PathBudget, PathQueue};
use crate::space::pose::PoseCache;
use crate::space::replica::Replica;
use crate::space::search::Search;
use crate::stats::Stats;

/// What is the same for every task on every worker. No task can change what another reads here.
pub(crate) struct Environment {
    pub content: Arc<Content>,
    /// The map with its doors as they start.
    pub first_map: Arc<Map>,
    pub settings: Settings,
    pub scope_settings: ScopeSettings,
    /// The `max_rewind` setting.
    pub rewind_ticks: u32,
    /// The catalog, as the JSON that clients get.
    pub catalog: Arc<[u8]>,
    pub described: Arc<Catalog>,
    pub world: InstanceId,
    /// Empty on a map that is not instanced.
    pub instance: Box<str>,
    /// Carries answers from other threads to the service host.
    pub answers: Sender<Mail>,
    pub directory: Arc<Directory>,
    pub channels: ChannelBlock,
    pub poses: PoseCache,
}

/// What all worlds of one map have in common.
#[derive(Clone)]
pub(crate) struct Blueprint {
    pub content: Arc<Content>,
    pub settings: Settings,
    first_map: Arc<Map>,
    catalog: Arc<[u8]>,
    described: Arc<Catalog>,
    answers: Sender<Mail>,
    directory: Arc<Directory>,
}

impl Blueprint {
    pub fn new(
        content: Content,
        settings: Settings,
        answers: Sender<Mail>,
        directory: Arc<Directory>,
    ) -> Self {
        let described = Arc::new(content.catalog(&settings));
        let catalog = described.to_json().into();
        let closed = content.map.closed_after(&DoorChanges::new());
        let first_map = Arc::new(content.map.with_closed_doors(closed));
        Self {
            content: Arc::new(content),
            first_map,
            settings,
            catalog,
            described,
            answers,
            directory,
        }
    }

    /// The same map with reloaded content. The ground cannot have changed, so the two share it.
    pub fn revised(&self, mut content: Content) -> Self {
        content.map = Map { display_name: content.map.display_name, ..self.content.map.clone() };
        Self::new(content, self.settings.clone(), self.answers.clone(), self.directory.clone())
    }
}

impl Environment {
    /// Switches to reloaded content, and returns whether the clients' catalog has changed.
    pub fn revise(&mut self, blueprint: &Blueprint) -> bool {
        self.content = blueprint.content.clone();
        self.described = blueprint.described.clone();
        self.poses = PoseCache::default();
        std::mem::replace(&mut self.catalog, blueprint.catalog.clone()) != self.catalog
    }

    pub fn new(blueprint: &Blueprint, world: InstanceId, instance: &str) -> Self {
        let content = blueprint.content.clone();
        let settings = blueprint.settings.clone();
        Self {
            scope_settings: ScopeSettings::new(&settings),
            rewind_ticks: ticks(settings.max_rewind),
            first_map: blueprint.first_map.clone(),
            catalog: blueprint.catalog.clone(),
            described: blueprint.described.clone(),
            world,
            instance: instance.into(),
            answers: blueprint.answers.clone(),
            directory: blueprint.directory.clone(),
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
    /// The ticks of the process that this instance did not run, because it was empty.
    pub ticks_asleep: u64,
    /// In milliseconds since 1970.
    pub date_ms: u64,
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
    /// What this worker has counted in this tick.
    pub stats: Stats,
    /// The hooks that this worker has run in this tick.
    pub calls: CallLog,
    pub random: fastrand::Rng,
    pub paths: PathBudget,
    pub path_queue: PathQueue,
    pub outbox_buffers: OutboxBuffers,
    pub rule_usage: TickUsage,
    /// See [`Actor::progress`](crate::Actor::progress). Every worker has the same.
    pub progress: Arc<[u8]>,
    /// Whether the NPCs stand still, because the process is ending and will save them as they are.
    pub are_npcs_paused: bool,
    /// Tasks that wait until every worker has finished. See [`Context::at_close`].
    pub closing: VecDeque<Addressed>,
    scope_scratch: ScopeScratch,
}

impl WorkerLocal {
    pub fn new(seed: u64) -> Self {
        Self {
            tick_start: TickStart::default(),
            outgoing: Vec::new(),
            timers: TimerWheel::new(),
            stats: Stats::default(),
            calls: CallLog::default(),
            random: fastrand::Rng::with_seed(seed),
            paths: PathBudget::default(),
            path_queue: PathQueue::default(),
            outbox_buffers: OutboxBuffers::default(),
            rule_usage: TickUsage::default(),
            progress: Arc::default(),
            are_npcs_paused: false,
            closing: VecDeque::new(),
            scope_scratch: ScopeScratch::default(),
        }
    }

    /// Between ticks, only timers are left.
    pub fn check_invariants(&self) {
        assert!(self.outgoing.is_empty(), "a task was posted and never queued");
        assert!(self.closing.is_empty(), "a task missed the close of its tick");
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
    /// The map with this instance's doors as they are in this tick.
    pub map: &'a Map,
    pub replica: &'a Replica,
    pub local: &'a mut WorkerLocal,
    pub out: &'a mut OutputLayer,
}

impl<'a> Context<'a> {
    #[inline]
    pub fn new(
        env: &'a Environment,
        map: &'a Map,
        replica: &'a Replica,
        local: &'a mut WorkerLocal,
        out: &'a mut OutputLayer,
    ) -> Self {
        Self { tick: local.tick_start.tick, env, content: &env.content, map, replica, local, out }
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

    /// Posts a task that runs at the end of this tick, alone and after all mail has been read.
    pub fn at_close(&mut self, to: CreatureId, task: impl Into<Task>) {
        self.local.closing.push_back((to, task.into()));
    }

    /// Sends mail. A creature of this world gets it in this tick, and all other mail goes to the
    /// service host.
    pub fn send_mail(&mut self, mail: Mail) {
        match *mail.destination() {
            Recipient::Creature(world, id) if world == Some(self.env.world) => {
                self.post(id, RuleTask::Mail(mail));
            }
            _ => self.out.instance_tasks.push(InstanceTask::Mail(mail)),
        }
    }

    /// Asks for a creature, which appears in the next tick unless the map is full.
    pub fn spawn(&mut self, birth: Birth) {
        self.out.instance_tasks.push(InstanceTask::Birth(Box::new(birth)));
    }

    #[inline]
    pub fn search(&mut self) -> Search<'_> {
        Search {
            tick: self.tick,
            content: self.content,
            map: self.map,
            replica: self.replica,
            poses: &self.env.poses,
            sight: None,
            rewind: None,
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
            coverage_changes: &mut self.out.coverage_changes,
            post: move |to, task| outgoing.push((to, Task::Observer(task))),
        }
    }
}
