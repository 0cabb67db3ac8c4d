//! The Fangate map server: its settings, its links and its clock around a [`world::World`].
//!
//! It holds no game logic, and reaches gateways only through the public backend SDK. A studio's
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

mod clock;
mod links;
mod metrics;
mod ports;
mod server;
mod settings;
mod store;
mod store_command;
mod values;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use fangate_backend::cluster::Directory;
use fangate_config::{Options, Settings};
pub use fangate_map_world as world;
use fangate_map_world::Content;
pub use fangate_map_world::{
    Actor, Address, Admission, Answer, Arrival, Blow, BundledGame, Commit, CommitError, CreatureId,
    Departure, GameKeys, Login, Mail, PathError, RecordClosed, RecordOpened, Rules, Service,
    ServiceContext, Services, Settled, Share, Sighting, Steering, Timer, Unanswered, Victim,
    messages,
};

pub use crate::clock::stopwatch;
use crate::links::Links;
use crate::server::{Predecessor, Server};
use crate::settings::MapSettings;
use crate::store::Store;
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
        let predecessor = Predecessor::meet()?;
        let server = self.start(rules, predecessor.is_some());
        if let (Err(error), Some(predecessor)) = (&server, &predecessor) {
            predecessor.tell_failure(error);
        }
        server?.map_or(Ok(()), |server| server.run(predecessor))
    }

    /// All that can fail comes before the links, which take the players from a predecessor.
    fn start(&self, rules: impl Rules, is_successor: bool) -> anyhow::Result<Option<Server>> {
        let mut settings = MapSettings::load(&self.options)?;
        let (first, further) = settings.read_content(&rules)?;
        let name = settings.name.get_or_insert_with(|| first.name().to_owned()).clone();
        let summaries: Vec<_> =
            [&first].into_iter().chain(&further).map(Content::summary).collect();
        let nats = settings.nats()?;
        let access = settings.store_access()?;
        let holder = access.as_ref().map(|_| fangate_map_store::new_holder());
        let worlds = settings.world(first).rules(rules).build_all(Some(&name), further, holder)?;
        let builders: Vec<_> =
            worlds.names().map(|name| settings.links(name)).collect::<Result<_, _>>()?;
        if self.options.check {
            write!(std::io::stdout(), "# {}\n{}", summaries.join("\n# "), settings.to_toml())?;
            return Ok(None);
        }
        anyhow::ensure!(
            access.is_some() || !is_successor,
            "`store` is no longer set, so no character could follow"
        );
        settings.log_level.install(settings.log_format);
        for summary in summaries {
            tracing::info!("{summary}");
        }
        let store = access.map(Store::open).transpose()?;
        let mut links = Links::new(nats.map(Directory::open).transpose()?);
        for (name, builder) in worlds.names().zip(builders) {
            links.start(name, builder.takeover(settings.takeover || is_successor))?;
        }
        Ok(Some(Server::new(worlds, links, store, settings, self.options.clone())))
    }
}

#[derive(Parser)]
#[command(about = "A Fangate map server")]
struct Standalone {
    #[command(flatten)]
    command: MapCommand,
}

/// Runs a map server with these rules, and with the flags and variables of `fangate map`.
pub fn main(rules: impl Rules) -> ExitCode {
    fangate_config::conclude(Standalone::parse().command.run(rules))
}

/// Keeps the guide's sample compiling.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/rules.md")]
struct Guide;
