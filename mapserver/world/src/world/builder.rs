//! Sets up a world.

use std::sync::Arc;
use std::time::Duration;

use fangate_map_records::MemoryStore;

use super::World;
use super::map::Map;
use super::store::memory_options;
use crate::content::Content;
use crate::id::InstanceId;
use crate::instance::Instance;
use crate::instance::table::InstanceTable;
use crate::persistence::Persistence;
use crate::profile::{HookTimer, Profile, Variants};
use crate::rules::bundled::BundledGame;
use crate::rules::erased::{AnyRules, erase};
use crate::rules::hooks::Rules;
use crate::scheduling::executor::{Executor, Pool, ThreadStart};
use crate::scheduling::shared::Shared;
use crate::service_host::ServiceHost;
use crate::settings::{Settings, SettingsError, within};
use crate::stats::Stats;
use crate::task::context::{Blueprint, Environment};

const MAX_THREADS: usize = 256;

impl World {
    /// Starts to set up a world with this content.
    pub fn builder(content: Content) -> WorldBuilder {
        let plan = Plan {
            settings: Settings::default(),
            rules: erase(BundledGame),
            workers: 1,
            seed: 0,
            interleaved: false,
            stopwatch: || Duration::ZERO,
            variants: Variants::default(),
            on_thread_start: Arc::new(|_| {}),
        };
        WorldBuilder { content, plan }
    }
}

/// Chooses how a [`World`] runs.
#[derive(Clone)]
#[must_use]
pub struct WorldBuilder {
    pub(crate) content: Content,
    pub(crate) plan: Plan,
}

/// How instances are run, whatever their content.
#[derive(Clone)]
pub(crate) struct Plan {
    pub settings: Settings,
    pub rules: AnyRules,
    pub workers: usize,
    pub seed: u64,
    pub interleaved: bool,
    pub stopwatch: fn() -> Duration,
    pub variants: Variants,
    pub on_thread_start: ThreadStart,
}

impl WorldBuilder {
    /// Replaces the default settings.
    pub fn settings(mut self, settings: Settings) -> Self {
        self.plan.settings = settings;
        self
    }

    /// Replaces the [`BundledGame`].
    pub fn rules(mut self, rules: impl Rules) -> Self {
        self.plan.rules = erase(rules);
        self
    }

    /// How many threads run creatures, the caller's among them. The default is 1.
    pub fn workers(mut self, workers: usize) -> Self {
        self.plan.workers = workers;
        self
    }

    /// Seeds all randomness.
    pub fn seed(mut self, seed: u64) -> Self {
        self.plan.seed = seed;
        self
    }

    /// Runs all workers on the caller's thread, switching between them at random after every task.
    /// The same seed and events then give the same output.
    pub fn interleaved(mut self) -> Self {
        self.plan.interleaved = true;
        self
    }

    /// Sets the clock for the times in [`Stats`](crate::Stats) and in the profile. Nothing else reads
    /// that clock.
    pub fn stopwatch(mut self, stopwatch: fn() -> Duration) -> Self {
        self.plan.stopwatch = stopwatch;
        self
    }

    /// Makes the profile name typed messages by their variants.
    #[doc(hidden)]
    pub fn variants(mut self, variants: Variants) -> Self {
        self.plan.variants = variants;
        self
    }

    /// Runs first on each new thread, with its number from 1, for example to pin it to a core.
    pub fn on_thread_start(mut self, start: impl Fn(usize) + Send + Sync + 'static) -> Self {
        self.plan.on_thread_start = Arc::new(start);
        self
    }

    /// Starts the threads. The map's creatures appear over the first three ticks. The world has one
    /// instance, even if its map is instanced.
    pub fn build(self) -> Result<World, SettingsError> {
        let mut world = self.build_without_instances(None, Vec::new())?;
        world.open_only_instance(0);
        Ok(world)
    }

    /// Like [`build`](Self::build), for this map and `further` ones, with instances. This one is linked
    /// under `name` if that is given, and each other under its content's.
    #[doc(hidden)]
    pub fn build_all(
        self,
        name: Option<&str>,
        further: Vec<Content>,
    ) -> Result<World, SettingsError> {
        let mut world = self.build_without_instances(name, further)?;
        for map in 0..world.maps.len() {
            if !world.maps[map].blueprint.content.map.is_instanced {
                world.open_only_instance(map);
            }
        }
        Ok(world)
    }

    fn build_without_instances(
        self,
        name: Option<&str>,
        further: Vec<Content>,
    ) -> Result<World, SettingsError> {
        let Self { content, mut plan } = self;
        let timer = Arc::new(HookTimer::new(plan.stopwatch).with_variants(plan.variants.clone()));
        plan.rules = plan.rules.timed(timer.clone());
        let host = ServiceHost::new(&plan.rules, timer, &plan.settings.drop_fields);
        let mut maps: Vec<Map> = Vec::new();
        for content in [content].into_iter().chain(further) {
            let name = name.filter(|_| maps.is_empty()).unwrap_or(content.name()).to_owned();
            if maps.iter().any(|map| map.name == name) {
                return Err(SettingsError {
                    setting: "further_maps",
                    value: format!("{name:?} twice"),
                    expected: "a list of maps with different names".into(),
                });
            }
            maps.push(Map::new(name, plan.blueprint(content, &host)?));
        }
        let names = maps.iter().map(|map| map.name.clone()).collect();
        let mut world = World {
            persistence: Persistence::new(memory_options(&plan), names, &plan.settings),
            memory: Some(MemoryStore::default()),
            pool: plan.start_threads(),
            plan,
            maps,
            instances: InstanceTable::default(),
            host,
            own_stats: Stats::default(),
            profile: Profile::default(),
            checks_invariants: false,
        };
        world.with_persistence(Persistence::expect_services);
        Ok(world)
    }
}

impl World {
    fn open_only_instance(&mut self, map: usize) {
        let id = self.add_instance(map, None);
        self.instances.instance(id).expect("it was just added").populate();
        self.maps[map].only = Some(id);
    }
}

impl Plan {
    /// Checks the settings against a map's content.
    pub fn blueprint(
        &self,
        content: Content,
        host: &ServiceHost,
    ) -> Result<Blueprint, SettingsError> {
        let settings = &self.settings;
        settings.check()?;
        within("workers", self.workers, 1..=MAX_THREADS)?;
        within("max_creatures", settings.max_creatures as usize, content.population()..=1_500_000)?;
        Ok(Blueprint::new(
            content,
            settings.clone(),
            host.answer_sender.clone(),
            host.directory.clone(),
        ))
    }

    pub fn start_threads(&self) -> Pool {
        let count = if self.interleaved { 1 } else { self.workers };
        Pool::new(count, &self.on_thread_start)
    }

    /// Builds an empty instance. An instance that has a name runs on one thread at a time, so it has one
    /// worker unless the workers are interleaved.
    pub fn build(
        &self,
        blueprint: &Blueprint,
        id: InstanceId,
        instance: Option<&str>,
        pool: &Pool,
    ) -> Instance {
        let seed = self.seed.wrapping_add(id.serial);
        let is_threadless = instance.is_some() && !self.interleaved;
        let workers = if is_threadless { 1 } else { self.workers };
        let env = Environment::new(blueprint, id, instance.unwrap_or_default());
        let shared = Arc::new(Shared::new(env, self.rules.clone(), workers, self.stopwatch));
        let executor = if self.interleaved {
            Executor::Seeded(fastrand::Rng::with_seed(seed))
        } else {
            Executor::Threads(if is_threadless { Pool::default() } else { pool.clone() })
        };
        Instance::new(shared, executor, workers, fastrand::Rng::with_seed(seed))
    }
}
