//! The map server's scenarios. All but `play` run the world alone, without sockets, with its output
//! encoded and counted.

mod ahead;
mod audience;
mod battle;
mod culling;
mod fair;
mod field;
mod gather;
mod instances;
mod membership;
mod play;
mod rig;
mod serial;
mod town;
mod wilderness;
mod world;

use anyhow::Result;

pub(crate) use self::wilderness::{Traffic, record};
use crate::options::Options;
use crate::report::Report;

/// The subcommands of `fangate bench` that measure the map server.
#[derive(Debug, clap::Subcommand)]
pub enum MapScenario {
    /// How many players one map holds at 60 Hz, on one core and on two
    World(world::Arguments),
    /// What it costs when players converge, fight and disperse
    Gather(gather::Arguments),
    /// Thousands of players in one fight, each within a budget of bandwidth
    Battle(battle::Arguments),
    /// What a thousand dungeon instances cost on one core
    Instances(instances::Arguments),
    /// Link bytes in a town, for each way to broadcast
    Membership(membership::Arguments),
    /// CPU saved and pop-ins, for each way to cull idle objects
    Culling(culling::Arguments),
    /// How much work ahead shortens a tick, and how soon 1,000 NPCs have their paths
    Ahead(ahead::Arguments),
    /// How often attacks and dodges are judged as the player saw them, by round trip. Needs Node
    Fair(fair::Arguments),
    /// Bots, gateway and map server together
    Play(play::Arguments),
}

impl MapScenario {
    pub(crate) fn run(&self, options: &Options) -> Result<Report> {
        match self {
            Self::World(arguments) => world::run(arguments, options),
            Self::Gather(arguments) => gather::run(arguments, options),
            Self::Battle(arguments) => battle::run(arguments, options),
            Self::Instances(arguments) => instances::run(arguments, options),
            Self::Membership(arguments) => membership::run(arguments, options),
            Self::Culling(arguments) => culling::run(arguments, options),
            Self::Ahead(arguments) => ahead::run(arguments, options),
            Self::Fair(arguments) => fair::run(arguments, options),
            Self::Play(arguments) => play::run(arguments, options),
        }
    }
}
