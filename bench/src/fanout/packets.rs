//! What a packet costs the server's whole core, by TCP, by UDP and by AF_XDP, across a veth pair.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::rig::{AnyRig, Rig};
use super::search::median;
use super::setup::pin_apart;
use super::step::Plan;
use crate::gateway::Gateway;
use crate::host;
use crate::load::Load;
use crate::namespaces::Cable;
use crate::options::Options;
use crate::report::{Chart, Report, Table, short};
use crate::systems::{Fangate, Name, Peer, System, Uws};
use crate::workload::{TICKS_PER_SECOND, Topology};

const MESSAGES_PER_TICK: u64 = 10;
const STEP: Duration = Duration::from_secs(5);
/// Long enough for every lane to be proven, and every next hop to be found.
const WARM_UP: Duration = Duration::from_secs(2);
/// A gateway's workers publish their counters ten times a second, so an earlier read would miss the last sends.
const COUNTER_DELAY: Duration = Duration::from_millis(300);

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// Measure this many times and report the median
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=99))]
    rounds: u32,
    #[command(flatten)]
    load: Load,
}

#[derive(Clone, Copy)]
struct Sample {
    cpu_us_per_packet: f64,
    p99_ms: f64,
    /// The gateway's sends of this system's kind, for each client and tick. It is below 1 if sends
    /// carried several ticks, or fell back to another kind.
    sends_per_tick: Option<f64>,
}

struct Bench<'a> {
    cable: Cable,
    server_core: usize,
    topology: Topology,
    load: &'a Load,
    duration: Duration,
}

pub(super) fn run(arguments: &Arguments, options: &Options) -> Result<Report> {
    let clients = arguments.load.clients_or(1000) as u32;
    let work = format!(
        "{clients} clients each get {MESSAGES_PER_TICK} messages on every {TICKS_PER_SECOND} Hz tick, across a veth pair."
    );
    let mut report = Report::new("packets", work);
    let server_core = *pin_apart(&mut report)?.first().context("packets needs two cores")?;
    let bench = Bench {
        cable: Cable::lay(server_core)?,
        server_core,
        topology: Topology::crowd(clients),
        load: &arguments.load,
        duration: options.duration.unwrap_or(STEP),
    };
    let mut systems = Vec::from(["tcp", "tcp_epoll", "udp", "xdp"].map(|name| (name, Vec::new())));
    if Name::Uws.is_installed() {
        systems.push(("uws", Vec::new()));
    } else {
        report.notes.push(Name::Uws.how_to_install());
    }
    for _ in 0..arguments.rounds {
        for (name, samples) in &mut systems {
            samples.push(bench.measure(name).with_context(|| format!("cannot measure {name}"))?);
        }
    }
    summarise(&systems, &arguments.load, &mut report);
    Ok(report)
}

impl Bench<'_> {
    fn measure(&self, name: &'static str) -> Result<Sample> {
        self.cable.server.enter()?;
        let cores = [self.server_core];
        let (flags, counter) = match name {
            "tcp" => (&["--lane=false"][..], "fangate_sends_total"),
            "tcp_epoll" => (&["--lane=false", "--io=epoll"][..], "fangate_sends_total"),
            "udp" => (&["--lane=true"][..], "fangate_lane_sent_datagrams_total"),
            "xdp" => (&["--xdp-interface=wire"][..], "fangate_lane_xdp_datagrams_total"),
            _ => {
                return self.load(
                    name,
                    Peer::<Uws>::start_at(Cable::SERVER_ADDRESS.into(), &cores)?,
                    |_| Ok(None),
                );
            }
        };
        let listen = format!("--listen={}:0", Cable::SERVER_ADDRESS);
        let flags = [&[&listen, "--unlimited-addresses=0.0.0.0/0"], flags].concat();
        let gateway = Gateway::start(&flags, &cores)?;
        let system = Fangate::link(gateway.access.clone(), Some(gateway), self.topology)?;
        self.load(name, system, |system| {
            std::thread::sleep(COUNTER_DELAY);
            self.cable.server.enter()?;
            let count = system.gateway().map(|gateway| gateway.metric(counter)).transpose();
            self.cable.clients.enter()?;
            count
        })
    }

    fn load<S: System>(
        &self,
        name: &'static str,
        system: S,
        count_sends: impl Fn(&S) -> Result<Option<u64>>,
    ) -> Result<Sample> {
        self.cable.clients.enter()?;
        let mut rig = Rig::connect(name, system, self.topology, self.load)?;
        let plan = |duration| Plan {
            publishes_per_second: MESSAGES_PER_TICK * u64::from(TICKS_PER_SECOND),
            warm_up: Duration::ZERO,
            duration,
            bound: Duration::from_secs(1),
            may_give_up: false,
            batch_ticks: 1,
        };
        rig.step(plan(WARM_UP.min(self.duration)), &|| false)?;
        let sends_before = count_sends(rig.system())?;
        let idle_before = host::idle_time(self.server_core)?;
        let began = Instant::now();
        let step = rig.step(plan(self.duration), &|| false)?;
        let busy = began.elapsed().saturating_sub(host::idle_time(self.server_core)? - idle_before);
        let sends =
            count_sends(rig.system())?.zip(sends_before).map(|(after, before)| after - before);
        if let Some(failures) = step.failures(name) {
            anyhow::bail!(failures);
        }
        ensure!(
            sends != Some(0),
            "it sent nothing that way: {}",
            rig.process().map(|it| it.log()).unwrap_or_default()
        );
        let client_ticks = (step.delivered / MESSAGES_PER_TICK) as f64;
        Ok(Sample {
            cpu_us_per_packet: busy.as_secs_f64() * 1e6 / client_ticks,
            p99_ms: step.p99_ms,
            sends_per_tick: sends.map(|sends| sends as f64 / client_ticks),
        })
    }
}

fn summarise(systems: &[(&str, Vec<Sample>)], load: &Load, report: &mut Report) {
    let header = ["system", "CPU, µs", "least", "most", "p99, ms", "sends a client and tick"];
    let mut table =
        Table::new("The server's core for each client and tick, in the median round", header);
    let mut bars = Vec::new();
    for (name, samples) in systems {
        let costs = samples.iter().map(|sample| sample.cpu_us_per_packet);
        let sample = median(samples.clone(), |sample| sample.cpu_us_per_packet);
        table.row([
            name.to_string(),
            short(sample.cpu_us_per_packet),
            short(costs.clone().fold(f64::MAX, f64::min)),
            short(costs.fold(0.0, f64::max)),
            short(sample.p99_ms),
            sample.sends_per_tick.map_or("-".into(), short),
        ]);
        report.set_in("cpu_us_per_packet", name, sample.cpu_us_per_packet);
        report.set_in("p99_ms", name, sample.p99_ms);
        report.set_in("sends_per_tick", name, sample.sends_per_tick);
        report
            .failures
            .extend(load.check_p99(sample.p99_ms).map(|words| format!("{name}: {words}")));
        bars.push((*name, sample.cpu_us_per_packet));
    }
    report.tables.push(table);
    report.charts.push(Chart::bars("CPU for each client and tick", "µs", bars));
    report.notes.push(
        "All that the server's core did counts, acknowledgements and interrupts too, so nothing else may run meanwhile.".into(),
    );
}
