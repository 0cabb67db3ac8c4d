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
mod values;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use fangate_backend::cluster::Directory;
use fangate_config::{Options, Settings};
pub use fangate_map_world as world;
pub use fangate_map_world::{
    Actor, Address, Admission, Answer, Arrival, Blow, BundledGame, CreatureId, Departure, GameKeys,
    Login, Mail, Rules, Service, ServiceContext, Services, Sighting, Steering, Timer, Unanswered,
    Victim, messages,
};

pub use crate::clock::stopwatch;
use crate::links::Links;
use crate::server::Server;
use crate::settings::MapSettings;
#[doc(hidden)]
pub use crate::values::{read_asset, read_content_files};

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
        let mut settings = MapSettings::load(&self.options)?;
        let content = settings.read_content()?;
        settings.name.get_or_insert_with(|| content.name().to_owned());
        let mut links = settings.links()?;
        let nats = settings.nats()?;
        let summary = content.summary();
        let world = settings.world(content).rules(rules).build()?;
        if self.options.check {
            return Ok(write!(std::io::stdout(), "# {summary}\n{}", settings.to_toml())?);
        }
        settings.log_level.install(settings.log_format);
        tracing::info!("{summary}");
        let directory = nats.map(Directory::open).transpose()?;
        if let Some(directory) = &directory {
            links = links.discover(directory);
        }
        let links = Links::new(links.start()?, directory);
        Server::new(world, links, settings, self.options.clone()).run()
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
