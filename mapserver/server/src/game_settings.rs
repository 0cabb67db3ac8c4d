//! The settings that a game declares for itself, in the table `[game]` of its map's file.

use std::ops::Deref;
use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock};

use anyhow::Result;
use fangate_config::{Change, Settings, TableOptions};
use fangate_service::control::ReloadRefusal;

use crate::App;

pub(crate) const TABLE: &str = "game";

/// A game's settings as they are now. Declare `S` with [`settings!`](crate::settings), and give this to
/// [`App::settings`]. Until then, as in a test, it has the defaults.
#[derive(Debug)]
pub struct Live<S>(RwLock<Option<Arc<S>>>);

impl<S> Live<S> {
    /// Makes a `Live` that has the defaults. It can be a `static`, or be shared in an `Arc`.
    pub const fn new() -> Self {
        Self(RwLock::new(None))
    }

    fn set(&self, settings: S) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(settings));
    }
}

impl<S> Default for Live<S> {
    fn default() -> Self {
        Self::new()
    }
}

impl<S: Settings + Clone> Live<S> {
    /// The settings in force. A reload replaces all of them at once, between two ticks.
    ///
    /// # Panics
    /// If none have been read, and a default is not valid.
    pub fn get(&self) -> Arc<S> {
        let current = self.0.read().unwrap_or_else(PoisonError::into_inner).clone();
        current.unwrap_or_else(|| {
            let mut slot = self.0.write().unwrap_or_else(PoisonError::into_inner);
            slot.get_or_insert_with(|| Arc::new(S::defaults())).clone()
        })
    }

    /// Changes the settings in a test, as a reload would.
    pub fn update(&self, change: impl FnOnce(&mut S)) {
        let mut settings = S::clone(&self.get());
        change(&mut settings);
        self.set(settings);
    }
}

/// When the settings are read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Occasion {
    Start,
    Reload,
}

/// Settings that are checked and ready to apply.
pub(crate) struct Loaded {
    /// The table as a file would have it, without secrets.
    pub toml: String,
    /// The settings that a reload changes, such as `game.motd`.
    pub changed: Vec<String>,
    install: Box<dyn FnOnce() + Send>,
}

impl Loaded {
    /// Puts the settings in force, and returns the names of those that changed.
    pub fn install(self) -> Vec<String> {
        (self.install)();
        self.changed
    }
}

type Load = dyn Fn(&TableOptions, Occasion) -> Result<Loaded> + Send + Sync;

/// A game's declaration without its type, so that the server need not be generic.
#[derive(Clone)]
pub(crate) struct GameSettings {
    pub options: TableOptions,
    load: Arc<Load>,
    check: fn(&TableOptions) -> Result<(), fangate_config::Error>,
}

impl GameSettings {
    pub fn load(&self, occasion: Occasion) -> Result<Loaded> {
        (self.load)(&self.options, occasion)
    }

    /// Checks only the names in a file, since it may leave a value to each host.
    pub fn check_file(&self, path: &Path) -> Result<()> {
        Ok((self.check)(&self.options.in_file(path.to_owned()))?)
    }
}

/// For a game that declares none, so that any key in the table is a mistake.
impl Default for GameSettings {
    fn default() -> Self {
        let load = |options: &TableOptions, _| {
            options.load(&[])?;
            Ok(Loaded { toml: String::new(), changed: Vec::new(), install: Box::new(|| {}) })
        };
        Self {
            options: TableOptions::new(TABLE, Vec::new()),
            load: Arc::new(load),
            check: |options| options.load(&[]).map(drop),
        }
    }
}

impl<R> App<R> {
    /// Gives the game settings of its own: keys of the table `[game]`, each with a flag and a variable.
    /// `live` has them before any method of the rules is called to serve, and again after each reload.
    pub fn settings<S: Settings + Clone + Send + Sync + 'static>(
        mut self,
        live: impl Deref<Target = Live<S>> + Clone + Send + Sync + 'static,
    ) -> Self {
        let load = move |options: &TableOptions, occasion| {
            let settings = S::read(&options.load(&S::removed())?)?;
            let mut changed = Vec::new();
            if occasion == Occasion::Reload {
                let running = live.get();
                let fixed = running.values_fixed_during(Change::Reload);
                settings.check_unchanged(&fixed).map_err(ReloadRefusal::fixed_setting)?;
                let names = running.differences(&settings).into_iter();
                changed.extend(names.map(|name| format!("{TABLE}.{name}")));
            }
            let toml = format!("\n[{TABLE}]\n{}", settings.to_toml());
            let live = live.clone();
            Ok(Loaded { toml, changed, install: Box::new(move || live.set(settings)) })
        };
        self.game_settings = GameSettings {
            options: TableOptions::new(TABLE, S::table()),
            load: Arc::new(load),
            check: |options| options.load(&S::removed()).map(drop),
        };
        self
    }
}
