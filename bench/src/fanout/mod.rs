//! The gateway's scenarios: a publisher, a server, and clients that check all that they get.

mod capacity;
mod charts;
mod cores;
mod idle;
mod intake;
mod packets;
mod players;
mod presence;
mod rig;
mod search;
mod setup;
mod shape;
mod steady;
mod step;
mod storm;
mod tally;
#[cfg(test)]
mod tests;

use std::ffi::OsString;

use anyhow::Result;
use clap::{Args, Subcommand, value_parser};

use self::setup::{Common, Setup};
use self::shape::Shape;
use crate::options::Options;
use crate::report::Report;
use crate::systems::Name;
use crate::workload::Topology;

#[derive(Debug, Subcommand)]
pub(crate) enum Scenario {
    /// How many players of the real map one core serves, beside uWebSockets, NATS and Redis
    Players(players::Arguments),
    /// The most deliveries a second to 1,000 clients in one channel
    Crowd(Crowd),
    /// The most deliveries a second among 2,000 clients that each have a channel
    Neighbours(Neighbours),
    /// The most client messages a second that one backend takes in
    Intake(intake::Arguments),
    /// Latency when each of 1,000 clients gets one message a second
    Quiet(Common),
    /// Memory for each of 15,000 connected clients
    Idle(Common),
    /// 5,000 clients log in at once while 1,000 are being served
    Storm(Bystanders),
    /// A channel of 100,000 is listed and watched while 1,000 other clients are being served
    Presence(Bystanders),
    /// How the gateway would scale to 32 workers: a projection from its logic alone
    Cores(cores::Arguments),
    /// What a packet costs by TCP, UDP and AF_XDP, across a veth pair. Needs root
    Packets(packets::Arguments),
}

#[derive(Debug, Args)]
pub(crate) struct Crowd {
    /// Hold this many publishes a second, and do not search [default with --target: 60]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000_000))]
    rate: Option<u32>,
    #[command(flatten)]
    common: Common,
}

#[derive(Debug, Args)]
pub(crate) struct Neighbours {
    /// Hold this many members in each channel, and do not search [default with --target: 50]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000))]
    channel_size: Option<u32>,
    /// A program to measure as the publisher, beside the Rust SDK
    #[arg(last = true, conflicts_with = "target")]
    command: Vec<OsString>,
    #[command(flatten)]
    common: Common,
}

#[derive(Debug, Args)]
pub(crate) struct Bystanders {
    /// How many clients are being served meanwhile
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..=1_000_000))]
    bystanders: u32,
    #[command(flatten)]
    common: Common,
}

impl Scenario {
    pub(crate) fn run(self, options: &Options) -> Result<Report> {
        let gateways = [Name::Fangate, Name::FangateEpoll];
        let with_floor = [Name::Fangate, Name::FangateEpoll, Name::Floor];
        match self {
            Self::Players(arguments) => players::run(&arguments, options),
            Self::Crowd(Crowd { rate, common }) => {
                let shape = Shape::Crowd { clients: common.clients_or(1000) };
                let setup = Setup::new(common.with_peer(Name::UwsBatched), options, &with_floor)?;
                search_or_hold(shape, "crowd", rate, setup)
            }
            Self::Neighbours(Neighbours { channel_size, command, common }) => {
                let shape = Shape::Neighbours { clients: common.clients_or(2000) };
                let publishers = [Name::Fangate, Name::FangateOutside];
                let usual: &[Name] = if command.is_empty() { &with_floor } else { &publishers };
                let mut setup = Setup::new(common.with_peer(Name::UwsBatched), options, usual)?;
                setup.outside_command = command;
                search_or_hold(shape, "neighbours", channel_size, setup)
            }
            Self::Intake(arguments) => intake::run(&arguments, options),
            Self::Quiet(common) => {
                let clients = common.clients_or(1000);
                let report = Report::new(
                    "quiet",
                    format!("{clients} clients, one publish a second to each."),
                );
                let setup = Setup::new(common, options, &gateways)?;
                steady::run(Topology::neighbours(clients, 1), clients.into(), setup, report)
            }
            Self::Idle(common) => {
                idle::run(common.clients_or(15_000), Setup::new(common, options, &gateways)?)
            }
            Self::Cores(arguments) => cores::run(arguments, options),
            Self::Packets(arguments) => packets::run(&arguments, options),
            Self::Presence(Bystanders { bystanders, common }) => presence::run(
                common.clients_or(100_000),
                bystanders,
                &Setup::new(common, options, &[Name::Fangate])?,
            ),
            Self::Storm(Bystanders { bystanders, common }) => storm::run(
                common.clients_or(5000),
                bystanders,
                Setup::new(common, options, &[Name::Fangate])?,
            ),
        }
    }
}

/// Searches for the capacity, unless a level or a target was given. A search overloads its server,
/// so a target is only held at one level.
fn search_or_hold(
    shape: Shape,
    scenario: &'static str,
    level: Option<u32>,
    setup: Setup,
) -> Result<Report> {
    let gentle_level = match shape {
        Shape::Crowd { .. } => 60,
        Shape::Neighbours { clients } => clients.min(50),
    };
    let level = level.or(setup.target.is_some().then_some(gentle_level));
    let report = shape.report(scenario, level);
    let Some(level) = level else { return capacity::run(shape, setup, report) };
    if let Shape::Neighbours { clients } = shape {
        anyhow::ensure!(level <= clients, "--channel-size {level} is more than there are clients");
    }
    steady::run(shape.topology(level), shape.publishes_per_second(level), setup, report)
}
