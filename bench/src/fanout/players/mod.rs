//! `players`: how many players of the real map one core of each system serves.

mod gateway;
mod peer;
mod recording;
mod replay;
mod tally;

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use self::gateway::GatewayServer;
use self::peer::PeerServer;
use self::recording::Recording;
use self::replay::{Outcome, Replay};
use super::search::median;
use super::setup::pin_apart;
use super::step::{FULL_CORE, milliseconds};
use crate::gateway::Gateway;
use crate::load::Load;
use crate::namespaces::Cable;
use crate::options::Options;
use crate::pool::Protocol;
use crate::report::{Chart, Report, Table, short};
use crate::systems::{BrowserAccess, Name, Nats, Redis, Relay, Uws};
use crate::workload::{ticks_in, time_of};

const STEP: Duration = Duration::from_secs(5);
/// Long enough for every lane to be proven, and for a peer's compiler to warm up.
const WARM_UP: Duration = Duration::from_secs(2);
const URGENT_BOUND: Duration = Duration::from_millis(20);
const WAITING_BOUND: Duration = Duration::from_millis(55);
/// The map lets a message wait two ticks, so a peer's publisher may join three.
const MOST_BATCH_TICKS: usize = 3;

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// Measure only these [default: all that can run here]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    systems: Vec<Contender>,
    /// Measure this many times and report the median
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=99))]
    rounds: u32,
    #[command(flatten)]
    load: Load,
}

/// The systems that are measured, in the order in which they take turns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
enum Contender {
    Uws,
    Nats,
    Redis,
    Fangate,
    FangateWebsocket,
    FangateXdp,
}

impl Contender {
    fn name(self) -> Name {
        match self {
            Self::Uws => Name::Uws,
            Self::Nats => Name::Nats,
            Self::Redis => Name::Redis,
            Self::Fangate | Self::FangateXdp => Name::Fangate,
            Self::FangateWebsocket => Name::FangateWebsocket,
        }
    }

    fn as_str(self) -> &'static str {
        if self == Self::FangateXdp { "fangate_xdp" } else { self.name().as_str() }
    }
}

#[derive(Clone, serde::Serialize)]
struct Round {
    #[serde(flatten)]
    outcome: Outcome,
    held: bool,
    /// How many ticks a peer's publisher joined.
    batch_ticks: Option<usize>,
    /// The gateway's sends and datagrams, for each player and second.
    sends_per_second: Option<f64>,
}

struct Bench<'a> {
    /// The veth pair between the server and its clients. `None` on loopback.
    cable: Option<Cable>,
    replay: Replay<'a>,
}

pub(super) fn run(arguments: &Arguments, options: &Options) -> Result<Report> {
    let load = &arguments.load;
    let players = load.clients_or(1000);
    let duration = options.duration.unwrap_or(STEP);
    let warm_up_ticks = ticks_in(WARM_UP.min(duration));
    let recording = Recording::make(players as u32, warm_up_ticks + ticks_in(duration))?;
    let mut report = describe(&recording);
    let server_core = *pin_apart(&mut report)?.first().context("players needs two cores")?;
    let is_root = rustix::process::geteuid().is_root();
    let cable = is_root.then(|| Cable::lay(server_core)).transpose()?;
    report.set("network", if is_root { "veth" } else { "loopback" });
    if !is_root {
        report.notes.push("Without root this ran on loopback, and without AF_XDP.".into());
    }
    let contenders = choose(&arguments.systems, is_root, &mut report)?;
    let replay = Replay { recording: &recording, warm_up_ticks, server_core, load };
    let bench = Bench { cable, replay };
    let mut rounds = vec![Vec::new(); contenders.len()];
    for _ in 0..arguments.rounds {
        for (&contender, rounds) in contenders.iter().zip(&mut rounds) {
            let round = bench.measure(contender);
            rounds.push(round.with_context(|| format!("cannot measure {}", contender.as_str()))?);
        }
    }
    summarise(players as f64, contenders.into_iter().zip(rounds), &mut report)?;
    Ok(report)
}

fn describe(recording: &Recording) -> Report {
    let players = recording.players();
    let seconds = time_of(recording.ticks.len() as u32).as_secs_f64();
    let rate = |count: usize| count as f64 / seconds / players as f64;
    let owed = || recording.owed.iter().flatten();
    let messages = rate(owed().count());
    let urgent = rate(owed().filter(|owed| owed.is_urgent).count());
    let work = format!(
        "{players} players of `world`. In a second each sends {} messages and gets {}, of which {} may not wait.",
        short(rate(recording.inputs().count())),
        short(messages),
        short(urgent),
    );
    let mut report = Report::new("players", work);
    report.set("messages_per_player_second", messages);
    report.set("urgent_per_player_second", urgent);
    report
}

fn choose(asked: &[Contender], is_root: bool, report: &mut Report) -> Result<Vec<Contender>> {
    ensure!(is_root || !asked.contains(&Contender::FangateXdp), "fangate_xdp needs root");
    let all = <Contender as clap::ValueEnum>::value_variants().iter().copied();
    let (installed, missing): (Vec<_>, Vec<_>) = all
        .filter(|contender| asked.is_empty() || asked.contains(contender))
        .filter(|&contender| is_root || contender != Contender::FangateXdp)
        .partition(|contender| contender.name().is_installed());
    report.set("missing", missing.iter().map(|it| it.as_str()).collect::<Vec<_>>());
    report.notes.extend(missing.iter().map(|it| it.name().how_to_install()));
    Ok(installed)
}

impl Bench<'_> {
    fn measure(&self, contender: Contender) -> Result<Round> {
        let name = contender.as_str();
        match contender {
            Contender::Uws => self.measure_peer::<Uws>(name),
            Contender::Nats => self.measure_peer::<Nats>(name),
            Contender::Redis => self.measure_peer::<Redis>(name),
            Contender::Fangate => self.measure_native(contender, &[]),
            Contender::FangateXdp => self.measure_native(contender, &["--xdp-interface=wire"]),
            Contender::FangateWebsocket => {
                let host = self.enter_server()?;
                let cores = [self.replay.server_core];
                let (gateway, access) = BrowserAccess::start_gateway_at(host, &cores)?;
                let address = access.address;
                let make_client = Box::new(move |token: &str| access.client(token));
                let server =
                    GatewayServer::link(gateway, address, make_client, self.replay.recording)?;
                self.measure_gateway(contender, server)
            }
        }
    }

    /// The longest batch costs the least. A shorter one is tried if that was late with CPU to spare.
    fn measure_peer<R: Relay>(&self, name: &str) -> Result<Round> {
        let mut cheapest = None;
        for batch_ticks in (1..=MOST_BATCH_TICKS).rev() {
            let host = self.enter_server()?;
            let cores = [self.replay.server_core];
            let mut server =
                PeerServer::<R>::start(host, &cores, self.replay.recording, batch_ticks)?;
            self.enter_clients()?;
            let outcome = self.replay.run(name, &mut server)?;
            let round = Round { batch_ticks: Some(batch_ticks), ..self.judge(name, outcome) };
            if round.held {
                return Ok(round);
            }
            let is_overloaded = round.outcome.core_busy >= FULL_CORE;
            cheapest.get_or_insert(round);
            if is_overloaded {
                break;
            }
        }
        Ok(cheapest.expect("some batch has been tried"))
    }

    fn measure_native(&self, contender: Contender, flags: &[&str]) -> Result<Round> {
        let listen = format!("--listen={}:0", self.enter_server()?);
        let flags = [&[&listen, "--unlimited-addresses=0.0.0.0/0"], flags].concat();
        let gateway = Gateway::start(&flags, &[self.replay.server_core])?;
        let access = gateway.access.clone();
        let address = access.address;
        let make_client = Box::new(move |token: &str| access.bot_with_token(token));
        let server = GatewayServer::link(gateway, address, make_client, self.replay.recording)?;
        self.measure_gateway(contender, server)
    }

    fn measure_gateway<C: Protocol>(
        &self,
        contender: Contender,
        mut server: GatewayServer<'_, C>,
    ) -> Result<Round> {
        self.enter_clients()?;
        let outcome = self.replay.run(contender.as_str(), &mut server)?;
        self.enter_server()?;
        let gateway = &server.gateway;
        if contender == Contender::FangateXdp {
            let sent = gateway.metric("fangate_lane_xdp_datagrams_total")?;
            ensure!(sent > 0, "it sent nothing through AF_XDP: {}", gateway.process.log());
        }
        let sends = gateway.metric("fangate_sends_total")?
            + gateway.metric("fangate_lane_sent_datagrams_total")?;
        let recording = self.replay.recording;
        let seconds = time_of(recording.ticks.len() as u32).as_secs_f64();
        let sends_per_second = Some(sends as f64 / seconds / recording.players() as f64);
        Ok(Round { sends_per_second, ..self.judge(contender.as_str(), outcome) })
    }

    /// Judges whether a replay has held, and shows the round on standard error as progress.
    fn judge(&self, name: &str, outcome: Outcome) -> Round {
        let bound = |usual| milliseconds(self.replay.load.max_p99.unwrap_or(usual));
        let held = (outcome.lost, outcome.lost_input_bytes, outcome.wrong) == (0, 0, 0)
            && outcome.first_close.is_none()
            && outcome.urgent_p99_ms <= bound(URGENT_BOUND)
            && outcome.waiting_p99_ms <= bound(WAITING_BOUND);
        eprintln!(
            "{name:>17}  core {:>3.0}%  server {:>4.1}%  generator {:>3.0}%  p99 {:.1} and {:.1} ms  lost {}  {}",
            outcome.core_busy * 100.0,
            outcome.server_cpu * 100.0,
            outcome.generator_cpu * 100.0,
            outcome.urgent_p99_ms,
            outcome.waiting_p99_ms,
            outcome.lost,
            if held { "held" } else { "did not hold" },
        );
        Round { outcome, held, batch_ticks: None, sends_per_second: None }
    }

    /// Moves this thread to where servers and their backends run, and returns the address there.
    fn enter_server(&self) -> Result<IpAddr> {
        let Some(cable) = &self.cable else { return Ok(Ipv4Addr::LOCALHOST.into()) };
        cable.server.enter()?;
        Ok(Cable::SERVER_ADDRESS.into())
    }

    fn enter_clients(&self) -> Result<()> {
        self.cable.as_ref().map_or(Ok(()), |cable| cable.clients.enter())
    }
}

fn summarise(
    players: f64,
    all_rounds: impl Iterator<Item = (Contender, Vec<Round>)>,
    report: &mut Report,
) -> Result<()> {
    let header = [
        "system",
        "players a core",
        "least",
        "most",
        "µs/s a player",
        "p99 urgent, ms",
        "p99 others, ms",
        "lost",
    ];
    let mut table = Table::new("The median round; 0 players if it did not hold", header);
    let mut bars = Vec::new();
    let per_core = |round: &Round| if round.held { players / round.outcome.core_busy } else { 0.0 };
    for (contender, rounds) in all_rounds {
        let name = contender.as_str();
        let round = median(rounds.clone(), per_core);
        let outcome = &round.outcome;
        let cost = outcome.core_busy * 1e6 / players;
        table.row([
            name.to_owned(),
            format!("{:.0}", per_core(&round)),
            format!("{:.0}", rounds.iter().map(per_core).fold(f64::MAX, f64::min)),
            format!("{:.0}", rounds.iter().map(per_core).fold(0.0, f64::max)),
            short(cost),
            short(outcome.urgent_p99_ms),
            short(outcome.waiting_p99_ms),
            outcome.lost.to_string(),
        ]);
        bars.push((name, per_core(&round)));
        report.set_in("players_per_core", name, per_core(&round).round());
        report.set_in("cpu_us_per_player_second", name, cost);
        report.set_in("urgent_p99_ms", name, outcome.urgent_p99_ms);
        report.set_in("waiting_p99_ms", name, outcome.waiting_p99_ms);
        report.set_in("steps", name, serde_json::to_value(&rounds)?);
        if !contender.name().is_peer() {
            let failures = rounds.iter().filter_map(|round| failure_of(&round.outcome));
            report.failures.extend(failures.map(|words| format!("{name}: {words}")));
        }
    }
    report.tables.push(table);
    report.charts.push(Chart::bars("Players for each core", "players", bars));
    report.notes.push(
        "All that the server's core did counts, interrupts too, so nothing else may run meanwhile."
            .into(),
    );
    Ok(())
}

/// Describes a fault that no load excuses, if the outcome has one.
fn failure_of(outcome: &Outcome) -> Option<String> {
    if let Some(why) = &outcome.first_close {
        return Some(format!("a client was closed: {why}"));
    }
    let Outcome { lost_reliable, lost_input_bytes, wrong, .. } = *outcome;
    ((lost_reliable, lost_input_bytes, wrong) != (0, 0, 0)).then(|| {
        format!(
            "{lost_reliable} reliable messages and {lost_input_bytes} bytes of input were lost, and {wrong} messages were doubled, reordered or misdelivered"
        )
    })
}
