//! `cores`: how the gateway would scale on cores that this host does not have.
//!
//! This scenario runs the gateway's logic with many workers on one thread, and times each role by
//! itself. The roles would run side by side, so the busiest one decides how much load the gateway
//! can take.

mod machine;
mod publisher;
mod thread;

use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, value_parser};

use self::machine::{CHANNEL_SIZE, LINKS, Machine, TICKS_AT_ONCE};
use self::thread::Spent;
use super::rig::{AnyRig, Rig};
use super::search::median;
use super::setup::pin_apart;
use super::step::Plan;
use crate::load::Load;
use crate::options::Options;
use crate::progress::Progress;
use crate::report::{Axis, Chart, Report, Table, short};
use crate::systems::{FLOOR_ROUND, Floor};
use crate::workload::{PUBLISHES_PER_NEIGHBOUR, TICKS_PER_SECOND, Topology, ticks_in, time_of};

const STEP: Duration = Duration::from_secs(1);

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    /// How many clients each worker has
    #[arg(long, value_name = "N", default_value_t = 2000, value_parser = value_parser!(u32).range(1..=5000))]
    clients: u32,
    /// The numbers of workers to compare with one
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "8,32", value_parser = value_parser!(u32).range(2..=32))]
    workers: Vec<u32>,
    /// Measure this many times and report the median
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..=99))]
    rounds: u32,
}

/// What each role would take of its core, as a share.
#[derive(Debug, Clone, Copy)]
struct Projection {
    hub: f64,
    busiest_worker: f64,
    /// The hub's share without its system calls.
    hub_logic: f64,
    /// The busiest worker's share without its system calls.
    worker_logic: f64,
}

impl Projection {
    fn new(hub: Spent, workers: &[Spent], send_cost: Duration, elapsed: Duration) -> Self {
        let logic = |spent: &Spent| spent.cpu.div_duration_f64(elapsed);
        let whole = |spent: &Spent| {
            logic(spent) + spent.system_calls as f64 * send_cost.div_duration_f64(elapsed)
        };
        let busiest = workers.iter().max_by(|a, b| whole(a).total_cmp(&whole(b)));
        let busiest = busiest.expect("a gateway has a worker");
        Self {
            hub: whole(&hub),
            busiest_worker: whole(busiest),
            hub_logic: logic(&hub),
            worker_logic: logic(busiest),
        }
    }

    /// The load that the gateway could take, in units of one worker's offered load.
    fn capacity(&self, workers: u32) -> f64 {
        f64::from(workers) / self.hub.max(self.busiest_worker)
    }
}

pub(super) fn run(arguments: Arguments, options: &Options) -> Result<Report> {
    let Arguments { clients, workers: mut counts, rounds } = arguments;
    let work = format!(
        "A projection: the gateway's logic without sockets. {LINKS} links, {clients} clients for \
         each worker, a channel of {CHANNEL_SIZE} for each client, and \
         {PUBLISHES_PER_NEIGHBOUR} publishes a second in each."
    );
    let mut report = Report::new("cores", work);
    counts.push(1);
    counts.sort();
    counts.dedup();
    let duration = options.duration.unwrap_or(STEP);
    let ticks = ticks_in(duration).next_multiple_of(TICKS_AT_ONCE);
    let server_cores = pin_apart(&mut report)?;
    let send_costs = (0..rounds).map(|_| send_cost(clients, duration, &server_cores));
    let send_cost = median(send_costs.collect::<Result<_>>()?, Duration::as_secs_f64);

    let machines = counts.iter().map(|&workers| Machine::start(workers, clients));
    let mut machines = machines.collect::<Result<Vec<_>>>()?;
    let mut projections = vec![Vec::new(); counts.len()];
    let progress = Progress::counting("measuring", rounds as usize);
    for round in 0..rounds {
        for (machine, projections) in machines.iter_mut().zip(&mut projections) {
            let (hub, workers) = machine.measure(ticks)?;
            projections.push(Projection::new(hub, &workers, send_cost, time_of(ticks)));
        }
        progress.set_count(round as usize + 1);
    }
    summarise(&counts, &projections, send_cost, &mut report);
    Ok(report)
}

/// The floor's CPU time for each send, when its sends carry next to nothing.
fn send_cost(clients: u32, duration: Duration, server_cores: &[usize]) -> Result<Duration> {
    let topology = Topology::crowd(clients);
    let floor = Floor::start(topology, server_cores)?;
    let plan = Plan {
        publishes_per_second: TICKS_PER_SECOND.into(),
        warm_up: duration / 2,
        duration,
        bound: Duration::from_secs(60),
        may_give_up: false,
        batch_ticks: 1,
    };
    let step = Rig::connect("floor", floor, topology, &Load::default())?.step(plan, &|| false)?;
    step.announce("floor");
    let cores = step.server_cpu.context("the floor's CPU time is unknown")?;
    Ok(FLOOR_ROUND.mul_f64(cores) / clients)
}

/// `projections` has each round of each of `counts`, the first of which is 1.
fn summarise(
    counts: &[u32],
    projections: &[Vec<Projection>],
    send_cost: Duration,
    report: &mut Report,
) {
    let header =
        ["workers", "speedup", "each round", "busiest worker", "its logic", "hub", "its logic"];
    let mut table = Table::new("Projected speedup, and each role's share of its core", header);
    let mut points = Vec::new();
    for (&workers, rounds) in counts.iter().zip(projections) {
        let speedup = |(ours, alone): (&Projection, &Projection)| {
            (ours.capacity(workers) / alone.capacity(1), *ours)
        };
        let rounds: Vec<_> = rounds.iter().zip(&projections[0]).map(speedup).collect();
        let each: Vec<_> = rounds.iter().map(|(speedup, _)| short(*speedup)).collect();
        let (speedup, shares) = median(rounds, |(speedup, _)| *speedup);
        let percent = |share: f64| format!("{:.1}%", share * 100.0);
        let name = workers.to_string();
        report.set_in("projected_speedup", &name, speedup);
        report.set_in("worker_cpu", &name, shares.busiest_worker);
        report.set_in("hub_cpu", &name, shares.hub);
        table.row([
            name,
            short(speedup),
            each.join(" "),
            percent(shares.busiest_worker),
            percent(shares.worker_logic),
            percent(shares.hub),
            percent(shares.hub_logic),
        ]);
        points.push((f64::from(workers), speedup));
    }
    report.tables.push(table);
    let mut chart = Chart::lines(
        "Projected speedup",
        Axis::linear("workers"),
        Axis::linear("times one worker"),
    );
    chart.add_line("projected", points.iter().copied());
    chart.add_line("ideal", points.iter().map(|&(workers, _)| (workers, workers)));
    report.charts.push(chart);
    let microseconds = send_cost.as_secs_f64() * 1e6;
    report.set("send_cost_us", microseconds);
    report.notes.push(format!(
        "Each send, read and wake-up is charged {} µs, the floor's cost of a send. Contention for \
         memory, the kernel and a network card is not projected.",
        short(microseconds)
    ));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spent(milliseconds: u64, system_calls: u64) -> Spent {
        Spent { cpu: Duration::from_millis(milliseconds), system_calls }
    }

    #[test]
    fn the_busiest_role_sets_the_capacity() {
        let project = |hub| {
            let workers = [spent(100, 10_000), spent(50, 45_000)];
            Projection::new(hub, &workers, Duration::from_micros(10), STEP).capacity(2)
        };
        assert!((project(spent(100, 0)) - 4.0).abs() < 1e-9);
        assert!((project(spent(700, 10_000)) - 2.5).abs() < 1e-9);
    }
}
