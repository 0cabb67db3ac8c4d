//! Sets up a world.

use std::sync::Arc;
use std::time::Duration;

use super::World;
use crate::content::Content;
use crate::rules::bundled::BundledGame;
use crate::rules::erased::{AnyRules, erase};
use crate::rules::hooks::Rules;
use crate::scheduling::executor::{Executor, ThreadStart};
use crate::scheduling::shared::Shared;
use crate::settings::{Settings, SettingsError, within};
use crate::task::context::Environment;

const MAX_THREADS: usize = 256;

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
}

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

    /// Gives the times in [`Stats`](crate::Stats) a source. Nothing else reads it.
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
        let env = Environment::new(content, settings);
        let shared = Arc::new(Shared::new(env, rules, workers, stopwatch));
        let executor = if self.interleaved {
            Executor::seeded(self.seed)
        } else {
            Executor::threads(workers + self.helpers, &shared, &self.on_thread_start)
        };
        Ok(World::new(shared, executor, workers, fastrand::Rng::with_seed(self.seed)))
    }
}
