//! `fangate dev`: a project's game, a gateway, its page and a login on loopback, which follow the
//! project's files.

mod build;
mod game;
mod gateway;
mod network;
mod page;
mod ports;
mod processes;
mod project;
mod session;
mod tcp_model;
mod watcher;

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use fangate_path::{Conditions, Loss};

use self::gateway::Gateway;
use self::page::Page;
use self::ports::Ports;
use self::processes::Group;
use self::project::Project;
use self::session::Session;

const MAX_LATENCY: Duration = Duration::from_secs(5);
const MAX_LOSS_PERCENT: f64 = 50.0;

#[derive(clap::Args)]
pub struct Dev {
    /// Serve the page on this port and native clients on the next; 0 takes any free ones [default: 7410, if it is free]
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(..65_535))]
    port: Option<u16>,
    /// Add this to each player's round trip, such as 80ms
    #[arg(long, value_name = "TIME", value_parser = parse_latency)]
    latency: Option<Duration>,
    /// Lose this share of the packets in each direction, such as 2%. On a WebSocket, each loss holds the stream up until TCP would have sent the packet again
    #[arg(long, value_name = "PERCENT", value_parser = parse_loss)]
    loss: Option<f64>,
    /// How many of the game's own bots play
    #[arg(long, default_value_t = 0, value_name = "N", value_parser = clap::value_parser!(u16).range(..=15_000))]
    bots: u16,
    /// Build the game with optimisations, which takes longer
    #[arg(long)]
    release: bool,
    /// Be the process that ends the others if `fangate dev` is killed
    #[arg(long, hide = true)]
    watchdog: bool,
}

impl Dev {
    /// Runs until a signal. Only a fault that no save could mend ends it sooner.
    pub fn run(self) -> Result<()> {
        if self.watchdog {
            return processes::run_watchdog();
        }
        let project = Project::open()?;
        let ports = Ports::bind(self.port)?;
        fangate_bench::host::raise_descriptor_limit();
        let group = Group::new()?;
        let conditions = self.conditions();
        // Without a relay in between, the gateway itself takes the port of native clients.
        let (listen, relayed) = match conditions {
            Some(conditions) => (0, Some((conditions, ports.native))),
            None => (ports.native.release()?, None),
        };
        let gateway = Gateway::start(&group, listen, self.bots)?;
        let entrances = match relayed {
            Some((conditions, native)) => network::start(conditions, native, gateway.entrances)?,
            None => gateway.entrances,
        };
        let page = Arc::new(Page::new(&gateway, entrances));
        let url = page.clone().serve(ports.page)?;
        project.note_url(&url)?;
        if conditions.is_some() {
            let latency = self.latency.unwrap_or_default();
            let percent = self.loss.unwrap_or_default();
            say(format!(
                "Players get {latency:?} more on each round trip, and lose {percent}% of their packets."
            ));
        }
        let options = session::Options { is_release: self.release, bots: self.bots, url };
        Session::new(&group, gateway, page, options)?.run()
    }

    /// What the network does to each direction, if anything.
    fn conditions(&self) -> Option<Conditions> {
        let delay = self.latency.unwrap_or_default() / 2;
        let share = self.loss.unwrap_or_default() / 100.0;
        let conditions =
            Conditions { delay, loss: Loss::Random { share }, ..Conditions::default() };
        (!delay.is_zero() || share > 0.0).then_some(conditions)
    }
}

/// Tells the developer. A terminal that has gone must not keep the game from stopping in good order.
fn say(text: impl AsRef<str>) {
    let _ = std::io::stderr().write_all(format!("{}\n", text.as_ref()).as_bytes());
}

fn parse_latency(text: &str) -> Result<Duration, &'static str> {
    let latency = humantime::parse_duration(text).ok();
    latency.filter(|it| *it <= MAX_LATENCY).ok_or("give a time with its unit, from 0ms to 5s")
}

/// The sign is required, since `0.1` could mean a tenth as well as a thousandth.
fn parse_loss(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').or((text == "0").then_some(text));
    let percent = number.and_then(|number| number.trim().parse().ok());
    percent
        .filter(|percent| (0.0..=MAX_LOSS_PERCENT).contains(percent))
        .ok_or("give a percentage with its sign, from 0% to 50%")
}
