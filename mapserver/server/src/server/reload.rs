//! Reading settings, keys and content again. A disk can stall, so a thread of its own reads them, and the
//! loop applies them between two ticks.

use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::{Error, Result, anyhow, ensure};
use fangate_backend::{Builder, LinkKey};
use fangate_config::{Change, Options, Settings, credentials, read_key};
use fangate_map_store::Access;
use fangate_map_world::{PreparedReload, Reloader};
use fangate_service::control::{Caller, Keys, MapReload, ReloadRefusal};
use serde_json::{Value, json};

use super::Server;
use crate::discovery::Nats;
use crate::game_settings::{self, GameSettings, Occasion};
use crate::settings::MapSettings;

pub(super) struct Reload {
    requester: Requester,
    state: ReloadState,
}

/// Who has asked for a reload.
pub(super) enum Requester {
    Signal,
    Operator(Caller),
    /// A program that takes a [`ReloadRefusal`] as an answer, and reports it itself.
    Tool(Caller),
}

impl Requester {
    fn answer(self, outcome: Result<Value>) {
        let log_failure = |error: Error| {
            let error = error.context("the reload failed, and nothing has changed");
            tracing::error!("{error:#}");
            error
        };
        match self {
            Self::Signal => drop(outcome.map_err(log_failure)),
            Self::Operator(caller) => caller.answer(outcome.map_err(log_failure)),
            Self::Tool(caller) => {
                let refused = |error| json!(MapReload::Refused { refused: refusal_of(error) });
                caller.answer(Ok(outcome.unwrap_or_else(refused)));
            }
        }
    }
}

/// [`load`] marks every failure but those that come from the settings and the files that they name.
fn refusal_of(error: Error) -> ReloadRefusal {
    error.downcast().unwrap_or_else(|error| ReloadRefusal::BadSettings(format!("{error:#}")))
}

enum ReloadState {
    Waiting(Keys),
    Reading(JoinHandle<Result<Loaded>>),
}

/// What the files hold, checked and ready to apply.
struct Loaded {
    settings: MapSettings,
    game: game_settings::Loaded,
    link_key: Option<LinkKey>,
    nats: Option<Nats>,
    /// The builder of each map's links.
    builders: Vec<Builder>,
    access: Access,
    content: PreparedReload,
}

impl Server {
    /// The list stays short: callers come one at a time, and signals share a reload that waits.
    pub(super) fn ask_for_reload(&mut self, keys: Keys, requester: Requester) {
        let one_waits =
            self.reloads.iter().any(|reload| matches!(reload.state, ReloadState::Waiting(_)));
        if !(one_waits && matches!(requester, Requester::Signal)) {
            self.reloads.push_back(Reload { requester, state: ReloadState::Waiting(keys) });
        }
    }

    /// Takes the oldest reload a step further, without waiting.
    pub(super) fn advance_reloads(&mut self) {
        let Some(Reload { requester, state }) = self.reloads.pop_front() else { return };
        let loaded = match state {
            ReloadState::Waiting(keys) => match self.start_reading(keys) {
                Ok(thread) => {
                    let state = ReloadState::Reading(thread);
                    self.reloads.push_front(Reload { requester, state });
                    return;
                }
                Err(error) => Err(error),
            },
            ReloadState::Reading(thread) if thread.is_finished() => {
                thread.join().unwrap_or_else(|_| Err(anyhow!("reading the files panicked")))
            }
            ReloadState::Reading(_) => {
                self.reloads.push_front(Reload { requester, state });
                return;
            }
        };
        requester.answer(loaded.and_then(|loaded| self.apply(loaded)));
    }

    /// Answers those who still wait, since no tick follows.
    pub(super) fn end_reloads(&mut self) {
        for Reload { requester, .. } in self.reloads.drain(..) {
            if let Requester::Operator(caller) | Requester::Tool(caller) = requester {
                caller
                    .answer(Err(anyhow!("the map stopped before the reload; nothing has changed")));
            }
        }
    }

    fn start_reading(&self, keys: Keys) -> Result<JoinHandle<Result<Loaded>>> {
        let options = self.launch.options.clone();
        let game = self.launch.game_settings.clone();
        let running = self.settings.clone();
        let maps = Vec::from_iter(self.world.names().map(str::to_owned));
        let reloader = self.world.reloader();
        let read = move || {
            credentials::try_with(keys, || load(&options, &game, &running, &maps, &reloader))
        };
        Ok(std::thread::Builder::new().name("reload".into()).spawn(read)?)
    }

    fn apply(&mut self, loaded: Loaded) -> Result<Value> {
        let Loaded { settings, game, link_key, nats, builders, access, content } = loaded;
        self.links.replace_builders(builders);
        if !self.launch.has_own_store {
            access.note_reload();
            self.store.replace_access(Arc::new(access));
        }
        for map in self.links.all_mut() {
            if let Some(key) = &link_key {
                map.backend.set_key(key.clone());
            }
            map.backend.set_gateways(&settings.gateways)?;
            map.forget_unlinked_gateways();
        }
        if let Some((directory, nats)) = self.links.directory.as_ref().zip(nats) {
            directory.set_nats(nats);
        }
        settings.log_level.apply();
        let changed = self.settings.differences(&settings).into_iter().map(str::to_owned);
        let changed = Vec::from_iter(changed.chain(game.install()));
        self.settings = settings;
        let content = self.world.reload(content);
        tracing::info!(?changed, ?content, "reloaded");
        Ok(json!(MapReload::Applied { changed, content }))
    }
}

fn load(
    options: &Options<MapSettings>,
    game: &GameSettings,
    running: &MapSettings,
    maps: &[String],
    reloader: &Reloader,
) -> Result<Loaded> {
    let mut settings = MapSettings::load(options)?;
    settings.name = settings.name.or_else(|| running.name.clone());
    let fixed = running.values_fixed_during(Change::Reload);
    settings.check_unchanged(&fixed).map_err(ReloadRefusal::fixed_setting)?;
    // Making the builders checks the list of gateways against the key, so that applying the settings
    // later cannot fail.
    let builders = maps.iter().map(|map| settings.links(map)).collect::<Result<_>>()?;
    let access = settings.store_access()?;
    let nats = settings.nats()?;
    ensure!(
        settings.nats_url.is_empty() == running.nats_url.is_empty(),
        ReloadRefusal::fixed_setting(
            "`nats_url` was added or removed, which takes `fangate ctl upgrade` or a restart"
        )
    );
    let link_key = settings.link_key.as_deref().map(read_key).transpose()?;
    let (first, further) = settings
        .read_content(reloader.rules())
        .map_err(|error| ReloadRefusal::BadContent(format!("{error:#}")))?;
    let content =
        reloader.prepare([first].into_iter().chain(further).enumerate()).map_err(|error| {
            ReloadRefusal::NeedsDeploy { cause: error.to_string(), changes: error.refused }
        })?;
    let game = game.load(Occasion::Reload)?;
    Ok(Loaded { settings, game, link_key, nats, builders, access, content })
}
