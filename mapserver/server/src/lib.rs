//! The Fangate map server: its settings, its links and its clock around a [`world::World`].
//!
//! This crate holds no game logic, and reaches gateways only through the public backend SDK. A studio's
//! whole server is its [`Rules`] and one line:
//!
//! ```no_run
//! struct MyGame;
//!
//! impl fangate_map::Rules for MyGame {
//!     type State = ();
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     fangate_map::main(MyGame)
//! }
//! ```
//!
//! Items that these pages do not show serve Fangate's own crates, and may change in any release.

mod app;
pub mod bots;
mod clock;
#[cfg_attr(not(feature = "nats"), path = "discovery/absent.rs")]
mod discovery;
mod game_settings;
mod heap;
mod links;
mod metrics;
mod package;
mod ports;
mod profile;
#[doc(hidden)]
pub mod project;
mod server;
mod settings;
mod store;
mod store_command;
mod types_command;
mod values;

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use fangate_config::{Options, Settings};
pub use fangate_config::{Secret, settings};
pub use fangate_map_types as types;
pub use fangate_map_world as world;
pub use fangate_map_world::messages::typed::{ClientMessage, ServerMessage};
use fangate_map_world::records::Store;
pub use fangate_map_world::typed_messages;
pub use fangate_map_world::{
    Actor, Address, Admission, Answer, Arrival, Blow, BundledGame, Commit, CommitError, CreatureId,
    Departure, GameKeys, HidingError, Impact, Login, Mail, PathError, Portable, RecordClosed,
    RecordOpened, ReturnCause, Rules, SaveFailed, Scope, SendError, Service, ServiceContext,
    Services, Settled, Share, Sighting, Steering, Timer, Unanswered, UnknownName, Verdict, Victim,
    Viewer, messages, never_saved, records, saved_with_serde,
};
pub use fangate_map_world::{
    CHARACTER_NAMES, CharacterRequest, CharacterView, Deleted, Description, LookupError, NameOwner,
    Named, NewId, Presence, Rank, Realm, RecordView, Reply, Standing, Subject, Unrecorded,
    Whereabouts, fold_name,
};
pub use fangate_map_world::{
    Call, CallError, CallResult, Callee, JsonForm, from_message_pack, json, to_message_pack,
};
use fangate_map_world::{Content, Proof, StoreOptions, World};

pub use crate::app::App;
pub use crate::clock::stopwatch;
use crate::discovery::Directory;
pub use crate::game_settings::Live;
use crate::game_settings::Occasion;
use crate::links::Links;
use crate::server::{Launch, Predecessor, Server};
use crate::settings::MapSettings;
use crate::store::StoreLink;
#[doc(hidden)]
pub use crate::store_command::StoreCommand;
#[doc(hidden)]
pub use crate::values::{MAX_ASSET_BYTES, read_asset, read_content_files};

/// A commented `map.toml` that suits the gateway which `fangate init` sets up.
#[doc(hidden)]
pub const STARTER_CONFIG: &str = include_str!("map.toml");

/// The arguments of `fangate map`.
#[doc(hidden)]
#[derive(Debug, clap::Args)]
pub struct MapCommand {
    #[command(flatten)]
    options: Options<MapSettings>,
}

impl MapCommand {
    /// Serves until a signal, or with `--check` validates and prints the settings in force.
    pub fn run(&self, rules: impl Rules) -> anyhow::Result<()> {
        self.serve(App::new(rules))
    }

    fn serve(&self, app: App<impl Rules>) -> anyhow::Result<()> {
        let mut predecessor = Predecessor::read_offer()?;
        let server = self.start(app, predecessor.as_mut());
        if let (Err(error), Some(predecessor)) = (&server, &predecessor) {
            predecessor.tell_failure(error);
        }
        server?.map_or(Ok(()), |server| server.run(predecessor))
    }

    /// Starts the server, or returns `None` after `--check`. Everything that can fail is done before the
    /// maps' names are claimed, since those claims end a predecessor.
    fn start(
        &self,
        app: App<impl Rules>,
        predecessor: Option<&mut Predecessor>,
    ) -> anyhow::Result<Option<Server>> {
        let App { rules, own_store, game_settings, release, schema, .. } = app;
        // Messages that `types` would refuse can still be served. The profile then names their kind.
        let schema = schema.and_then(|trace| trace().ok());
        let variants = schema.map(|schema| schema.client_variants()).unwrap_or_default();
        let mut options = self.options.clone();
        let mut settings = if options.check && project::missing_file().is_none() {
            // `fangate dev` supplies a project's gateway and key, so the default gateway is not checked.
            options = options.or_config(project::SETTINGS);
            options.load()?
        } else {
            MapSettings::load(&options)?
        };
        let game_table = game_settings.load(Occasion::Start)?;
        let game_toml = game_table.toml.clone();
        game_table.install();
        let (first, further) = settings.read_content(&rules)?;
        let name = settings.name.get_or_insert_with(|| first.name().to_owned()).clone();
        let summaries: Vec<_> =
            [&first].into_iter().chain(&further).map(Content::summary).collect();
        let nats = settings.nats()?;
        let has_own_store = own_store.is_some();
        let store = match own_store {
            Some(store) => store,
            None => Arc::new(settings.store_access()?),
        };
        let mut world = settings
            .world(first)
            .rules(rules)
            .variants(variants)
            .build_all(Some(&name), further)?;
        let builders: Vec<_> =
            world.names().map(|name| settings.links(name)).collect::<Result<_, _>>()?;
        if options.check {
            write!(
                std::io::stdout(),
                "# {}\n{}{game_toml}",
                summaries.join("\n# "),
                settings.to_toml()
            )?;
            return Ok(None);
        }
        settings.log_level.install(settings.log_format);
        for summary in summaries {
            tracing::info!("{summary}");
        }
        let takeover = settings.takeover || predecessor.is_some();
        let store = open_store(&mut world, store, takeover, predecessor)?;
        let mut links = Links::new(nats.map(Directory::open).transpose()?, builders, takeover);
        if takeover {
            links.start_probe(&settings, world.store_options().holder)?;
        }
        let game_version = release.map(|release| release.version);
        let launch = Launch { options, game_settings, game_version, has_own_store };
        Ok(Some(Server::new(world, links, store, settings, launch)))
    }
}

/// Gives the world its database. A process that is to take maps over first proves that it can run them.
fn open_store(
    world: &mut World,
    store: Arc<dyn Store>,
    takeover: bool,
    predecessor: Option<&mut Predecessor>,
) -> anyhow::Result<StoreLink> {
    let mut database = store.connect()?;
    if let Some(predecessor) = &predecessor {
        predecessor.check_succession(&database.identity()?, world)?;
    }
    let identity = world.check_game(&mut *database)?;
    if takeover {
        let Proof { characters, dropped_fields } = world.prove(&mut *database)?;
        tracing::info!(characters, "all that is in play on these maps can be loaded");
        if let Some(predecessor) = predecessor {
            predecessor.dropped_fields = dropped_fields;
        }
    }
    world.use_database(StoreOptions {
        holder: fangate_map_store::new_holder(),
        identity: identity.clone(),
        reconnect_time: store.reconnect_time(),
        takeover,
    });
    StoreLink::start(store, database, identity)
}

/// Runs a map server with these rules, and with the flags and variables of `fangate map`. Its subcommand
/// `store` is that of `fangate`, for this game. [`App`] adds the game's other tools.
pub fn main(rules: impl Rules) -> ExitCode {
    App::new(rules).run()
}

/// Like [`main`], on a database of your own in place of the one that the settings name.
///
/// Its [`Database::run`](records::Database::run) gets every write with the epoch that fences it, so it can
/// keep tables of yours in the same transaction. [`records::check_conformance`] tests it.
pub fn main_with_store(rules: impl Rules, store: impl Store) -> ExitCode {
    App::new(rules).store(store).run()
}

/// Keeps the guides' samples compiling.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/game/rules.md")]
#[doc = include_str!("../../../docs/game/hidden-creatures.md")]
#[doc = include_str!("../../../docs/game/messages.md")]
struct Guide;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/game/settings.md")]
struct SettingsGuide;
