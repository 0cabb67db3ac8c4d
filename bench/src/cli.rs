//! `fangate bench`: runs one scenario, and prints its report.

use anyhow::Result;
use clap::{Args, Subcommand};

use crate::options::Options;
use crate::process::Launch;
use crate::report::Report;
use crate::systems::{FloorServer, OutsideBackend};

/// The arguments of `fangate bench`.
#[derive(Debug, Args)]
#[command(subcommand_value_name = "SCENARIO", subcommand_help_heading = "Scenarios")]
pub struct Bench {
    #[command(subcommand)]
    scenario: Scenario,
    #[command(flatten)]
    options: Options,
}

#[derive(Debug, Subcommand)]
enum Scenario {
    #[command(flatten)]
    Gateway(crate::fanout::Scenario),
    /// Busy clients through live upgrades: what is lost, and how long they wait
    Upgrade(crate::upgrade::Arguments),
    /// Clients whose paths keep breaking, through live upgrades: what is lost, and how soon they are back
    Flaky(crate::load::Load),
    /// Latency on a path that loses packets, by TCP alone and with the lane. Needs user namespaces
    Lossy(crate::lossy::Arguments),
    /// Bots use portals while one of three gateways is killed, then NATS. Needs nats-server
    Cluster(crate::load::Load),
    /// Bots trade, write letters and use guilds, parties and ranks while their maps are killed, frozen and taken over
    Realm(crate::realm::Arguments),
    #[command(flatten)]
    Map(crate::map::MapScenario),
    #[command(hide = true)]
    Launch(Launch),
    #[command(hide = true)]
    Market(fangate_map::MapCommand),
    #[command(hide = true)]
    Floor(FloorServer),
    #[command(hide = true)]
    Backend(OutsideBackend),
}

impl Bench {
    /// Runs the scenario and prints its report. A run that lost a message or broke a given bound
    /// is an error, after the report.
    pub fn run(self) -> Result<()> {
        let options = &self.options;
        if let Some(folder) = &options.report {
            Report::prepare_folder(folder)?;
        }
        crate::host::raise_descriptor_limit();
        let report = match self.scenario {
            Scenario::Gateway(scenario) => scenario.run(options)?,
            Scenario::Upgrade(arguments) => crate::upgrade::run(&arguments, options)?,
            Scenario::Flaky(load) => crate::flaky::run(&load, options)?,
            Scenario::Lossy(arguments) => crate::lossy::run(&arguments, options)?,
            Scenario::Cluster(load) => crate::cluster::run(&load, options)?,
            Scenario::Realm(arguments) => crate::realm::run(&arguments, options)?,
            Scenario::Market(map) => return map.run(crate::realm::Market),
            Scenario::Map(scenario) => scenario.run(options)?,
            Scenario::Launch(launch) => return launch.run(),
            Scenario::Floor(floor) => return floor.run(),
            Scenario::Backend(backend) => return backend.run(),
        };
        report.publish(options)
    }
}
