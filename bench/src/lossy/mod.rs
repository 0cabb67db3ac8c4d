//! `fangate bench lossy`: how late a game's messages are on a path that loses packets, by TCP alone
//! and with the lane.

mod game;
mod wire;

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use self::game::{Game, LATEST_PER_TICK};
use self::wire::{DELAY, FAR, Loss, NEAR, Wire};
use crate::gateway::Gateway;
use crate::load::Load;
use crate::options::Options;
use crate::progress::Progress;
use crate::report::{Chart, Report, Table, short};

const DEFAULT_CLIENTS: usize = 100;
const STEP: Duration = Duration::from_secs(8);
/// A lane repairs only once it has seen a loss. In this time nearly every lane has, at 2%.
const WARM_UP: Duration = Duration::from_secs(4);
const CARRIERS: [&str; 2] = ["tcp", "udp"];
/// The first is the one that the report leads with.
const CONDITIONS: [(&str, Loss); 4] = [
    ("2%", Loss { share: 0.02, in_bursts: false }),
    ("0%", Loss { share: 0.0, in_bursts: false }),
    ("5%", Loss { share: 0.05, in_bursts: false }),
    ("2% in bursts", Loss { share: 0.02, in_bursts: true }),
];

/// The flags of `fangate bench lossy`.
#[derive(Debug, clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    load: Load,
    /// This process has a network namespace of its own
    #[arg(long, hide = true)]
    in_namespace: bool,
}

/// What one carrier did under one condition.
#[derive(serde::Serialize)]
struct Outcome {
    loss: &'static str,
    carrier: &'static str,
    p99_down_ms: f64,
    p99_up_ms: f64,
    p95_down_ms: f64,
    /// Both ways, with IP headers and with the packets that were lost.
    wire_bytes: u64,
}

impl Outcome {
    fn p99_ms(&self) -> f64 {
        self.p99_down_ms.max(self.p99_up_ms)
    }
}

pub(crate) fn run(arguments: &Arguments, options: &Options) -> Result<Report> {
    if !arguments.in_namespace {
        let mut command = Command::new("unshare");
        command.args(["--user", "--map-root-user", "--net"]).arg(std::env::current_exe()?);
        let error = command.args(std::env::args_os().skip(1)).arg("--in-namespace").exec();
        return Err(error)
            .context("lossy runs in a user namespace, and cannot start `unshare` (util-linux)");
    }
    let clients = arguments.load.clients_or(DEFAULT_CLIENTS);
    crate::host::check_descriptors(2 * clients)?;
    let length = options.duration.unwrap_or(STEP);
    let wire = Wire::lay()?;
    let mut outcomes = Vec::new();
    for condition in CONDITIONS {
        for carrier in CARRIERS {
            outcomes.push(measure(&wire, condition, carrier, clients, &arguments.load, length)?);
        }
    }
    summarise(clients, &outcomes, &arguments.load)
}

fn measure(
    wire: &Wire,
    (name, loss): (&'static str, Loss),
    carrier: &'static str,
    clients: usize,
    load: &Load,
    length: Duration,
) -> Result<Outcome> {
    wire.state().loss = Loss::default();
    let listen = format!("--listen={NEAR}:0");
    let lane = format!("--lane={}", carrier == "udp");
    let gateway = Gateway::start(&[&listen, &lane, "--unlimited-addresses=0.0.0.0/0"], &[])?;
    let address = (FAR, gateway.access.address.port()).into();
    let mut game = Game::connect(&gateway.access, address, clients, load)?;
    wire.state().loss = loss;
    let warm_up = WARM_UP.min(length);
    let progress = Progress::timed(format!("{carrier} at {name}"), warm_up + length);
    game.play(warm_up, |played| progress.set_elapsed(played))?;
    game.start_timing();
    wire.state().bytes = 0;
    game.play(length, |played| progress.set_elapsed(warm_up + played))?;
    let wire_bytes = wire.state().bytes;
    game.settle()?;
    let millis =
        |direction: &game::Direction, share| direction.micros.value_at_quantile(share) as f64 / 1e3;
    Ok(Outcome {
        loss: name,
        carrier,
        p99_down_ms: millis(&game.down, 0.99),
        p99_up_ms: millis(&game.up, 0.99),
        p95_down_ms: millis(&game.down, 0.95),
        wire_bytes,
    })
}

fn summarise(clients: usize, outcomes: &[Outcome], load: &Load) -> Result<Report> {
    let work = format!(
        "{clients} clients, a round trip of {:?}, loss each way. On each 60 Hz tick each gets 1 reliable and \
         {LATEST_PER_TICK} latest messages, and sends 1; unpinned.",
        2 * DELAY
    );
    let mut report = Report::new("lossy", work);
    let header =
        ["loss", "carrier", "p95 down, ms", "p99 down, ms", "p99 up, ms", "bytes", "of TCP's"];
    let mut table = Table::new("Latency beyond the wire's delay", header);
    for pair in outcomes.chunks(CARRIERS.len()) {
        for outcome in pair {
            table.row([
                outcome.loss.into(),
                outcome.carrier.into(),
                short(outcome.p95_down_ms),
                short(outcome.p99_down_ms),
                short(outcome.p99_up_ms),
                short(outcome.wire_bytes as f64),
                short(outcome.wire_bytes as f64 / pair[0].wire_bytes as f64),
            ]);
        }
    }
    for outcome in &outcomes[..CARRIERS.len()] {
        report.set_in("p99_over_wire_ms", outcome.carrier, outcome.p99_ms());
        report.set_in("wire_bytes", outcome.carrier, outcome.wire_bytes);
    }
    report.set("steps", serde_json::to_value(outcomes)?);
    report
        .failures
        .extend(load.check_p99(outcomes[1].p99_ms()).map(|words| format!("udp: {words}")));
    let labels: Vec<_> =
        outcomes.iter().map(|it| format!("{} at {}", it.carrier, it.loss)).collect();
    let bars = labels.iter().map(String::as_str).zip(outcomes.iter().map(Outcome::p99_ms));
    report.charts.push(Chart::bars("p99 beyond the wire's delay, the worse way", "ms", bars));
    report.tables.push(table);
    report.notes.push(format!(
        "Each step is timed after up to {WARM_UP:?} of its loss. A lane's first loss costs a round trip, as each of TCP's does."
    ));
    Ok(report)
}
