//! Thousands of logins at once, and what they do to those who are playing.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};

use super::charts;
use super::rig::{AnyRig, Rig};
use super::search::median;
use super::setup::Setup;
use super::step::{Plan, Step};
use crate::host;
use crate::load::{Load, Ramp};
use crate::pool::{Bot, Pool};
use crate::report::{Report, Table, short};
use crate::systems::Name;
use crate::workload::{TICKS_PER_SECOND, Topology};

const CALM: Duration = Duration::from_secs(1);
/// The storm ends long before this, since each login has its own deadline.
const LONGEST: Duration = Duration::from_secs(86_400);

struct Round {
    all_in: Duration,
    logins: Ramp,
    calm: Step,
    storm: Step,
}

pub(super) fn run(clients: u32, bystanders: u32, setup: Setup) -> Result<Report> {
    let [name @ (Name::Fangate | Name::FangateEpoll)] = setup.systems[..] else {
        anyhow::bail!(
            "storm measures one gateway: give --systems fangate or fangate_epoll, and no --peers"
        );
    };
    ensure!(setup.load.ramp.is_none(), "a storm has no --ramp: its clients all come at once");
    host::check_descriptors((clients + bystanders) as usize)?;
    let work = format!(
        "{clients} clients log in at once while {bystanders} get 60 messages a second each; unpinned."
    );
    let mut report = Report::new("storm", work);
    let rounds = (0..setup.rounds_or(3)).map(|_| measure(name, clients, bystanders, &setup));
    let rounds: Vec<_> = rounds.collect::<Result<_>>()?;
    summarise(&rounds, &mut report);
    let storms: Vec<_> = rounds.into_iter().map(|round| round.storm).collect();
    let middle = median(storms.clone(), |step| step.p99_ms);
    report.set("bystander_p99_ms", middle.p99_ms);
    report.failures.extend(setup.load.check_p99(middle.p99_ms));
    report.charts.push(charts::distribution("Bystanders' latency in the storm", &[(name, middle)]));
    charts::list_steps(&[(name, &storms)], &mut report);
    Ok(report)
}

fn measure(name: Name, clients: u32, bystanders: u32, setup: &Setup) -> Result<Round> {
    let topology = Topology::crowd(bystanders);
    let system = setup.fangate(name, topology)?;
    let address = system.access().address;
    let newcomer = system.outsiders();
    let mut rig = Rig::connect(name.as_str(), system, topology, &setup.load)?;
    let plan = setup.plan(TICKS_PER_SECOND.into(), CALM);
    let calm = rig.step(plan, &|| false)?;
    // The first half of each handshake is made beforehand, as real clients have their own CPUs.
    let bots = (0..clients).map(newcomer).collect::<Result<_>>()?;
    std::thread::scope(|scope| {
        let rush = scope.spawn(|| rush(address, bots, &setup.load));
        let storm = rig
            .step(Plan { warm_up: Duration::ZERO, duration: LONGEST, ..plan }, &|| {
                rush.is_finished()
            })?;
        let (all_in, logins, _pool) =
            rush.join().map_err(|_| anyhow!("the storm's thread panicked"))??;
        storm.announce(name.as_str());
        Ok(Round { all_in, logins, calm, storm })
    })
}

/// Logs all the bots in at once. Their pool is returned too, so that they stay connected until the
/// bystanders' step has ended.
fn rush(address: SocketAddr, bots: Vec<Bot>, load: &Load) -> Result<(Duration, Ramp, Pool)> {
    let mut pool = Pool::new(&load.sources)?.with_lanes(host::check_descriptors(bots.len())? / 4);
    let mut ramp = Ramp::new(bots.len(), None).all_at_once();
    let began = Instant::now();
    for bot in bots {
        ramp.next_due();
        let index = pool.connect(address, bot)?;
        pool.with(index, |_| ());
    }
    while !ramp.is_done() {
        pool.turn(Instant::now() + Duration::from_millis(10), &mut ramp)?;
    }
    Ok((began.elapsed(), ramp, pool))
}

fn summarise(rounds: &[Round], report: &mut Report) {
    let header = ["round", "all in, s", "failed", "bystanders' p99 before, ms", "in the storm, ms"];
    let mut table = Table::new("Each round", header);
    for (number, Round { all_in, logins, calm, storm }) in (1..).zip(rounds) {
        let number = f64::from(number);
        let failed = logins.failed;
        table.row(
            [number, all_in.as_secs_f64(), failed as f64, calm.p99_ms, storm.p99_ms].map(short),
        );
        report.failures.extend(calm.failures("before the storm"));
        report.failures.extend(
            logins
                .first_close
                .as_ref()
                .map(|why| format!("{failed} logins failed, the first with {why}")),
        );
    }
    report.tables.push(table);
    let times = rounds.iter().map(|round| round.all_in.as_secs_f64()).collect();
    report.set("all_in_s", median(times, |&time| time));
    report.set("failed", rounds.iter().map(|round| round.logins.failed).sum::<usize>());
}
