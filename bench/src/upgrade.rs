//! `fangate bench upgrade`: numbered messages both ways, while the gateway changes its process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::gateway::{Gateway, Successor, Target};
use crate::load::Load;
use crate::options::Options;
use crate::progress::Progress;
use crate::report::{Chart, Report, Table, short};
use crate::traffic::{PUBLISHES_PER_SECOND, SENDS_PER_SECOND, Traffic};

const DEFAULT_CLIENTS: usize = 5000;
const DEFAULT_STEP: Duration = Duration::from_secs(2);

/// The flags of `fangate bench upgrade`.
#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// How many upgrades. With --target give 0, and upgrade that gateway yourself meanwhile
    #[arg(long, value_name = "N", default_value = "3")]
    upgrades: u8,
    #[command(flatten)]
    load: Load,
    #[command(flatten)]
    target: Target,
}

struct StepResult {
    name: String,
    longest_wait_ms: f64,
    /// How long the gateway says that it stood still.
    standstill_ms: Option<u64>,
}

pub(crate) fn run(arguments: &Arguments, options: &Options) -> Result<Report> {
    let Arguments { upgrades, load, target } = arguments;
    let clients = load.clients_or(DEFAULT_CLIENTS);
    let length = options.duration.unwrap_or(DEFAULT_STEP);
    ensure!(load.max_p99.is_none(), "upgrade measures the longest wait, so it has no --max-p99");
    let access = target.access()?;
    ensure!(
        access.is_none() || *upgrades == 0,
        "a target is upgraded by its operator; give --upgrades 0"
    );
    let gateway = access.is_none().then(|| Gateway::start(&[], &[])).transpose()?;
    let access = access.or(gateway.as_ref().map(|own| own.access.clone())).context("no gateway")?;
    let mut traffic = Traffic::connect(&access, clients, load, |_, token| {
        Ok((access.address, access.bot_with_token(token)?))
    })?;
    // A signal ends the run early, with its report, and leaves no successor behind.
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    let mut steps =
        vec![step("no upgrade ordered".into(), &mut traffic, length, None, &interrupted)?];
    for number in (1..=*upgrades).take_while(|_| !interrupted.load(Ordering::Relaxed)) {
        let name = format!("upgrade {number}");
        steps.push(step(name, &mut traffic, length, gateway.as_ref(), &interrupted)?);
    }
    traffic.settle()?;
    let steps: Vec<_> = steps.iter().map(|(step, _)| step).collect();
    Ok(summarise(clients, &steps, &traffic))
}

/// Plays for `length`, or longer if the upgrade of `gateway` takes that.
fn step(
    name: String,
    traffic: &mut Traffic,
    length: Duration,
    gateway: Option<&Gateway>,
    interrupted: &AtomicBool,
) -> Result<(StepResult, Option<Successor>)> {
    let progress = Progress::timed(name.clone(), length);
    let began = Instant::now();
    let upgraded = std::thread::scope(|scope| {
        let order = gateway.map(|gateway| scope.spawn(|| gateway.upgrade()));
        let is_waiting = || began.elapsed() < length && !interrupted.load(Ordering::Relaxed);
        while order.as_ref().is_some_and(|order| !order.is_finished()) || is_waiting() {
            traffic.play()?;
            progress.set_elapsed(began.elapsed());
        }
        order.map(|order| order.join().map_err(|_| anyhow!("a thread panicked"))?).transpose()
    })?;
    let (standstill_ms, successor) = upgraded.unzip();
    let longest_wait_ms = traffic.take_longest_wait().as_secs_f64() * 1e3;
    Ok((StepResult { name, longest_wait_ms, standstill_ms }, successor))
}

fn summarise(clients: usize, steps: &[&StepResult], traffic: &Traffic) -> Report {
    let work = format!(
        "{clients} clients each get {PUBLISHES_PER_SECOND} messages a second and send {SENDS_PER_SECOND}, through {} live upgrades; unpinned.",
        steps.len() - 1
    );
    let mut report = Report::new("upgrade", work);
    let mut table = Table::new("Each step", ["step", "longest wait, ms", "standstill, ms"]);
    for StepResult { name, longest_wait_ms, standstill_ms } in steps {
        let standstill = standstill_ms.map_or("-".into(), |ms| ms.to_string());
        table.row([name.clone(), short(*longest_wait_ms), standstill]);
    }
    let dropped = traffic.dropped();
    let lost = traffic.lost();
    let doubled = traffic.doubled();
    let mut totals = Table::new("In all", ["messages", "clients dropped", "lost", "doubled"]);
    totals.row([traffic.messages(), dropped, lost, doubled]);
    report.tables.extend([table, totals]);
    let bars = steps.iter().map(|step| (&step.name[..], step.longest_wait_ms));
    report.charts.push(Chart::bars("The longest wait of any message", "ms", bars));
    let measured = &steps[usize::from(steps.len() > 1)..];
    report.set("pause_ms", measured.iter().map(|step| step.longest_wait_ms).fold(0.0, f64::max));
    report.set("standstill_ms", steps.iter().filter_map(|step| step.standstill_ms).max());
    report.set("calm_ms", steps[0].longest_wait_ms);
    for (key, count) in [("dropped", dropped), ("lost", lost), ("doubled", doubled)] {
        report.set(key, count);
        if count > 0 {
            report.failures.push(format!("{count} {key}"));
        }
    }
    report.set("messages", traffic.messages());
    report.failures.extend(traffic.first_close().map(|why| format!("the first close: {why}")));
    report.notes.push(
        "The pause is the longest that any message, either way, took from when it was due. It includes the catching up; the standstill, by the gateway's own clock, does not.".into(),
    );
    report
}
