//! The game's program: its server, which takes every flag of `fangate map`, and its tools.

use fangate_example_game::Game;
use fangate_example_game::bots::Adventurer;
use fangate_example_game::messages::{Notice, Request};
use fangate_map::App;

fn main() -> std::process::ExitCode {
    App::new(Game)
        .messages::<Request, Notice>()
        .bots::<Adventurer>()
        .settings(&fangate_example_game::SETTINGS)
        .package(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
        .run()
}
