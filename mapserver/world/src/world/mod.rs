//! The world as its owner sees it: events in, a tick, commands out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fangate_backend::{Batch, Event};
use fangate_map_messages::GhostId;

use crate::characters::{CharacterRegistry, Dispatcher};
use crate::creature::{Birth, Body};
use crate::id::ChannelBlock;
use crate::replication::scope::ScopeSettings;
use crate::rules::{AnyRules, erase};
use crate::scheduling::executor::{Executor, PoseList, ThreadStart, Workers};
use crate::scheduling::table::{CreatureTable, IdAllocator, Occupant};
use crate::scheduling::worker::Worker;
use crate::settings::within;
use crate::sim::Truth;
use crate::space::pose::PoseKey;
use crate::space::replica::RegionTask;
use crate::sync::ahead::WorkList;
use crate::sync::region_log::RegionLog;
use crate::task::context::{Shared, TickStart};
use crate::task::timers::DueTimers;
use crate::task::{Task, WorldTask};
use crate::{BundledGame, Content, CreatureId, Rules, Settings, SettingsError, Stats, WorkAhead};

/// Every worker catches up in every tick, so the log never holds more than one entry.
const REGION_LOG_ENTRIES: usize = 4;
/// Targeting times come a few ticks apart, so a pose that was needed stays listed this long.
const POSE_MEMORY_TICKS: u64 = 60;
const MAX_THREADS: usize = 256;

/// Chooses how a [`World`] runs.
#[must_use]
pub struct WorldBuilder {
    content: Content,
    settings: Settings,
    rules: AnyRules,
    workers: usize,
    helpers: usize,
    seed: u64,
    interleaved: bool,
    stopwatch: fn() -> Duration,
    on_thread_start: ThreadStart,
}

impl WorldBuilder {
    /// Replaces the default settings.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// Replaces the [`BundledGame`].
    pub fn rules(self, rules: impl Rules) -> Self {
        Self { rules: erase(rules), ..self }
    }

    /// How many threads run creatures, the caller's among them. The default is 1.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers, ..self }
    }

    /// Adds threads that only work ahead. Workers do so too whenever they are idle.
    pub fn helpers(self, helpers: usize) -> Self {
        Self { helpers, ..self }
    }

    /// Seeds all randomness.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Runs all workers on the caller's thread, switching between them at random after every task.
    /// The same seed and events then give the same output.
    pub fn interleaved(self) -> Self {
        Self { interleaved: true, ..self }
    }

    /// Gives the times in [`Stats`] a source. Nothing else reads it.
    pub fn stopwatch(self, stopwatch: fn() -> Duration) -> Self {
        Self { stopwatch, ..self }
    }

    /// Runs first on each new thread, with its number from 1, for example to pin it to a core.
    pub fn on_thread_start(self, start: impl Fn(usize) + Send + Sync + 'static) -> Self {
        Self { on_thread_start: Arc::new(start), ..self }
    }

    /// Starts the threads. The map's creatures appear over the first three ticks.
    pub fn build(self) -> Result<World, SettingsError> {
        let Self { content, settings, rules, workers, stopwatch, .. } = self;
        settings.check()?;
        within("workers", workers, 1..=MAX_THREADS)?;
        within("helpers", self.helpers, 0..=MAX_THREADS)?;
        within("max_creatures", settings.max_creatures as usize, content.population()..=1_500_000)?;
        let shared = Arc::new(Shared {
            scope_settings: ScopeSettings::new(&settings),
            catalog: content.catalog(&settings).to_json(),
            table: CreatureTable::new(),
            channels: ChannelBlock::default(),
            due_timers: DueTimers::new(workers),
            region_log: RegionLog::new(workers, REGION_LOG_ENTRIES),
            content,
            settings,
            rules,
            stopwatch,
        });
        let executor = if self.interleaved {
            Executor::seeded(self.seed)
        } else {
            Executor::threads(workers + self.helpers, &shared, &self.on_thread_start)
        };
        Ok(World::new(shared, executor, workers as u32, fastrand::Rng::with_seed(self.seed)))
    }
}

/// One map and everything on it.
///
/// Several worlds may share a backend: each has private channels of its own, all numbered below
/// 2<sup>63</sup>. To stop one without losing a character, call [`begin_stop`](Self::begin_stop),
/// go on ticking until [`is_ready_to_stop`](Self::is_ready_to_stop), call
/// [`dismiss_players`](Self::dismiss_players) and tick once more.
///
/// ```
/// use fangate_map_world::backend::{Attachment, Event, Handle, LinkId};
/// use fangate_map_world::{Content, World};
///
/// let mut world = World::builder(Content::default()).workers(2).build()?;
/// let ada = Handle::new(LinkId::new(1), 1);
/// world.handle(Event::Attached(Box::new(Attachment::new(ada, "ada"))));
/// assert!(!world.tick().encoded(ada.link()).is_empty());
/// # Ok::<(), fangate_map_world::SettingsError>(())
/// ```
pub struct World {
    shared: Arc<Shared>,
    executor: Executor,
    dispatcher: Dispatcher,
    registry: CharacterRegistry,
    /// Creatures that are not players.
    creatures: u32,
    /// Creatures whose poses are listed, each with the last tick for which it is.
    posed: BTreeMap<CreatureId, u64>,
    /// The list for the next tick's parallel loop.
    poses: Option<PoseList>,
    output: Batch,
}

impl World {
    /// Starts to set up a world with this content.
    pub fn builder(content: Content) -> WorldBuilder {
        WorldBuilder {
            content,
            settings: Settings::default(),
            rules: erase(BundledGame),
            workers: 1,
            helpers: 0,
            seed: 0,
            interleaved: false,
            stopwatch: || Duration::ZERO,
            on_thread_start: Arc::new(|_| {}),
        }
    }

    fn new(
        shared: Arc<Shared>,
        executor: Executor,
        workers: u32,
        mut random: fastrand::Rng,
    ) -> Self {
        let new_worker = |index| Box::new(Worker::new(index, shared.clone(), random.u64(..)));
        let workers: Workers = (0..workers).map(new_worker).collect();
        let mut world = Self {
            executor,
            dispatcher: Dispatcher::new(workers, IdAllocator::default()),
            registry: CharacterRegistry::new(shared.clone(), random),
            creatures: 0,
            posed: BTreeMap::new(),
            poses: None,
            output: Batch::new(),
            shared: shared.clone(),
        };
        Birth::of_map(&shared.content).for_each(|birth| world.create_creature(Box::new(birth)));
        world
    }

    /// Takes in an event from the backend SDK. It has its effect in the next tick.
    ///
    /// Pass on `LinkUp` and `LinkDown` too: they tell whether a successor may have a character.
    #[inline]
    pub fn handle(&mut self, event: Event) {
        self.registry.handle(event, &mut self.dispatcher);
    }

    /// Runs a sixtieth of a second. The commands must be flushed before the next tick.
    pub fn tick(&mut self) -> &mut Batch {
        self.registry.end_lingering(&mut self.dispatcher);
        self.dispatcher.stats.ticks += 1;
        let stats = self.dispatcher.stats;
        let tick_start = TickStart { tick: stats.ticks, players: self.players(), stats };
        self.dispatcher.workers.iter_mut().for_each(|worker| worker.local.tick_start = tick_start);
        if let Some(poses) = self.poses.take() {
            self.executor.share(poses, &self.shared);
        }
        self.executor.run(&mut self.dispatcher.workers, &self.shared);
        let start = (self.shared.stopwatch)();
        self.list_poses();
        self.dispatcher.workers.iter_mut().for_each(|worker| worker.sync_channels());
        self.merge();
        let spent = (self.shared.stopwatch)().saturating_sub(start);
        self.dispatcher.stats.merge_ns += spent.as_nanos() as u64;
        &mut self.output
    }

    /// Notes that time passed without ticks. Call it before taking the events of that time, so that
    /// clients are not blamed for having moved and spoken meanwhile.
    pub fn lose_ticks(&mut self, ticks: u32) {
        self.dispatcher.stats.ticks_lost += u64::from(ticks);
        self.registry.note_lost_ticks(ticks, &self.dispatcher);
    }

    /// Closes the portals and refuses further transfers from other maps. All else goes on.
    pub fn begin_stop(&mut self) {
        self.registry.begin_stop();
    }

    /// Whether every transfer is decided, and the links have told what they can about a successor.
    pub fn is_ready_to_stop(&self) -> bool {
        self.registry.is_ready_to_stop(&self.dispatcher)
    }

    /// Makes every character leave in the next tick, as before a shutdown. One whose transfer is
    /// undecided, or that a successor may have, is [discarded](crate::Departure::Discarded).
    pub fn dismiss_players(&mut self) {
        self.registry.dismiss_all(&mut self.dispatcher);
    }

    /// The counters.
    pub fn stats(&self) -> &Stats {
        &self.dispatcher.stats
    }

    /// How many characters there are, lingering ones included.
    pub fn players(&self) -> u32 {
        self.registry.characters()
    }

    /// How many other creatures there are.
    pub fn creatures(&self) -> u32 {
        self.creatures
    }

    /// Lists, for the next tick, the poses of the creatures whose poses were needed lately.
    fn list_poses(&mut self) {
        let (content, mode) = (&self.shared.content, self.shared.settings.work_ahead);
        let next_tick = self.dispatcher.stats.ticks + 1;
        // A parallel loop pays for every wrong guess within the tick, so it guesses the least.
        let until = next_tick + if mode == WorkAhead::Ahead { POSE_MEMORY_TICKS } else { 0 };
        for worker in &mut self.dispatcher.workers {
            self.posed.extend(worker.local.posed.drain(..).map(|id| (id, until)));
        }
        self.posed.retain(|_, until| *until >= next_tick);
        if self.posed.is_empty() {
            return;
        }
        let entries =
            self.posed.keys().filter_map(|id| self.dispatcher.workers[0].replica.get(*id));
        let keys = entries.filter_map(|entry| {
            let skeleton = content.skeleton(content.archetype(entry.archetype))?;
            Some((entry.id, PoseKey::at(next_tick, entry, skeleton)))
        });
        let list = Arc::new(WorkList::new(keys.collect()));
        match mode {
            WorkAhead::ParallelLoop => self.poses = Some(list),
            _ => self.executor.share(list, &self.shared),
        }
    }

    /// Joins the workers' layers in the order that [`OutputOrder`](crate::task::context::OutputOrder) relies on.
    fn merge(&mut self) {
        let Dispatcher { workers, stats, .. } = &mut self.dispatcher;
        let (mut region_tasks, mut world_tasks) = (Vec::<RegionTask>::new(), Vec::new());
        self.output.clear();
        for depth in 0..workers.iter().map(|it| it.layers_used).max().unwrap_or(0) {
            for layer in workers.iter_mut().filter_map(|it| it.layers.get_mut(depth)) {
                self.output.append(&mut layer.batch);
                region_tasks.append(&mut layer.region_tasks);
                world_tasks.append(&mut layer.world_tasks);
            }
        }
        for worker in workers {
            worker.layers_used = 0;
            stats.absorb(&mut worker.local.stats);
        }
        stats.region_tasks += region_tasks.len() as u64;
        assert!(self.shared.region_log.append(region_tasks).is_ok(), "a worker skipped a tick");
        world_tasks.into_iter().for_each(|notice| self.run_world_task(notice));
        self.output.append(&mut self.dispatcher.commands);
        let link_bytes: usize = self.output.links().map(|it| self.output.encoded(it).len()).sum();
        self.dispatcher.stats.link_bytes += link_bytes as u64;
    }

    fn run_world_task(&mut self, notice: WorldTask) {
        match notice {
            WorldTask::Birth(birth) => self.create_creature(birth),
            WorldTask::Gone { id, is_player } => {
                self.creatures -= u32::from(!is_player);
                self.dispatcher.retire(id);
            }
            WorldTask::Transfer { handle, portal, state } => {
                self.registry.start_transfer(handle, portal, &state, &mut self.dispatcher);
            }
            WorldTask::Malformed(handle) => {
                self.registry.count_malformed(handle, &mut self.dispatcher)
            }
        }
    }

    fn create_creature(&mut self, birth: Box<Birth>) {
        let spawner = birth.spawner();
        if self.creatures < self.shared.settings.max_creatures
            && self.dispatcher.create(birth).is_some()
        {
            self.creatures += 1;
            return;
        }
        self.dispatcher.stats.births_refused += 1;
        if let Some(spawner) = spawner {
            self.dispatcher.post(spawner, Task::SpawnGone);
        }
    }

    pub(crate) fn channels(&self) -> &ChannelBlock {
        &self.shared.channels
    }

    /// Brings every replica up to date, and says whether they are then equal.
    pub(crate) fn replicas_agree(&mut self) -> bool {
        self.dispatcher.workers.iter_mut().for_each(|worker| worker.catch_up());
        let (first, rest) = self.dispatcher.workers.split_first().expect("there is a worker");
        let truthful = first.replica.entries().all(|entry| {
            let actual = |it: &Occupant| Some(it.as_ref()?.body.entry(&self.shared.content));
            self.shared.table.queue(entry.id).peek(actual).flatten() == Some(*entry)
        });
        truthful && rest.iter().all(|worker| worker.replica == first.replica)
    }

    pub(crate) fn census(&mut self) -> BTreeMap<GhostId, Truth> {
        let worker = &mut self.dispatcher.workers[0];
        worker.catch_up();
        let describe = |occupant: &Occupant| {
            let Body { id, ghost, observers, .. } = &occupant.as_ref()?.body;
            let (channel_bytes, stale_bytes) = (observers.heap_bytes(), observers.stale_bytes());
            Some((id.ghost_id(), Truth { ghost: ghost.clone(), channel_bytes, stale_bytes }))
        };
        let entries = worker.replica.entries();
        entries.filter_map(|it| self.shared.table.queue(it.id).peek(describe)?).collect()
    }
}
