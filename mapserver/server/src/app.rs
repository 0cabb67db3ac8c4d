//! A game's program: its server, and the subcommands that work on that game.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::bail;
use clap::{CommandFactory, FromArgMatches, Parser};
use fangate_map_world::Rules;
use fangate_map_world::records::Store;

use crate::bots::{BotsCommand, RunBots};
use crate::game_settings::GameSettings;
use crate::package::{PackageCommand, Release};
use crate::types_command::{TraceSchema, TypesCommand};
use crate::{MapCommand, StoreCommand};

/// A game's whole program. Without a subcommand it serves, with the flags and variables of `fangate map`.
///
/// ```no_run
/// # struct MyGame;
/// # impl fangate_map::Rules for MyGame {
/// #     type State = ();
/// # }
/// fn main() -> std::process::ExitCode {
///     fangate_map::App::new(MyGame).run()
/// }
/// ```
#[must_use = "an `App` does nothing until `run` is called"]
pub struct App<R> {
    pub(crate) rules: R,
    /// Takes the place of the store that the settings name.
    pub(crate) own_store: Option<Arc<dyn Store>>,
    pub(crate) bots: Option<RunBots>,
    pub(crate) game_settings: GameSettings,
    pub(crate) release: Option<Release>,
    pub(crate) schema: Option<TraceSchema>,
}

#[derive(Parser)]
#[command(about = "A Fangate map server", args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(flatten)]
    serve: MapCommand,
    #[command(subcommand)]
    tool: Option<Tool>,
}

#[derive(clap::Subcommand)]
enum Tool {
    /// Run this game's bots through a gateway, and report what they did and how long it took
    Bots(Box<BotsCommand>),
    /// Work on the store, and check what is imported against this game's rules
    Store(StoreCommand),
    /// Make a Debian package of this program and its content
    Package(PackageCommand),
    /// Generate the client's side of this game's typed messages
    Types(TypesCommand),
}

impl<R: Rules> App<R> {
    /// The program of the game that has these rules.
    pub fn new(rules: R) -> Self {
        Self {
            rules,
            own_store: None,
            bots: None,
            game_settings: GameSettings::default(),
            release: None,
            schema: None,
        }
    }

    /// Serves on a database of your own, as [`main_with_store`](crate::main_with_store) describes.
    pub fn store(mut self, store: impl Store) -> Self {
        self.own_store = Some(Arc::new(store));
        self
    }

    /// Does what the command line asks for, and reports a failure on standard error.
    pub fn run(mut self) -> ExitCode {
        let matches =
            Arguments::command().args(self.game_settings.options.arguments()).get_matches();
        self.game_settings.options.take(&matches);
        let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        fangate_config::conclude(self.dispatch(arguments))
    }

    fn dispatch(self, Arguments { serve, tool }: Arguments) -> anyhow::Result<()> {
        match tool {
            None => serve.serve(self),
            Some(Tool::Package(command)) => command.run(&self),
            Some(Tool::Bots(command)) => match self.bots {
                Some(run) => run(&command),
                None => bail!("this game has no bots; give it some with `App::bots`"),
            },
            Some(Tool::Types(command)) => command.run(self.schema),
            Some(Tool::Store(_)) if self.own_store.is_some() => {
                bail!(
                    "`store` works on SQLite and PostgreSQL, and this game has a store of its own"
                )
            }
            Some(Tool::Store(command)) => command.run(self.rules),
        }
    }
}
