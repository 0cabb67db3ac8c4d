//! The subcommands.

#[cfg(test)]
mod tests;

use fangate_config::Options;
use fangate_gateway::GatewaySettings;

/// The network edge of an online game: an io_uring gateway and a multi-core map server.
#[derive(clap::Parser)]
#[command(name = "fangate", version, max_term_width = 120)]
pub enum Command {
    /// Run a gateway, maps and bots on loopback, with throw-away keys
    Demo(fangate_demo::Demo),
    /// Create a game of your own: rules, content, tests, bots and a web page
    New(crate::new::New),
    /// Run the game in this folder with its page, and apply each file that is saved
    Dev(crate::dev::Dev),
    /// Write fresh keys and settings that work together into a folder
    Init(crate::init::Init),
    /// Make a new key
    Keygen(crate::keygen::Keygen),
    /// Print a token that a gateway accepts, for tests
    Token(crate::token::Token),
    /// Run the gateway
    Gateway(Options<GatewaySettings>),
    /// Run the map server
    Map(fangate_map::MapCommand),
    /// Turn a mesh or a heightmap into a map's terrain, or check a map against its terrain
    Bake(crate::bake::Bake),
    /// Inspect, reload, drain or upgrade a running server
    Ctl(crate::ctl::Ctl),
    /// Show, export or import a stored character, list its history, or back the store up
    Store(fangate_map::StoreCommand),
    /// Check this host, and print the command that mends each finding
    Doctor(crate::doctor::Doctor),
    /// Write man pages and shell completions, for packagers
    #[command(hide = true)]
    Manual(crate::manual::Manual),
    /// Measure this build, compare it with other servers, or load-test a running gateway
    Bench(fangate_bench::cli::Bench),
}
