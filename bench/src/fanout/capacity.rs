//! The highest load that each system holds.

use std::time::Duration;

use anyhow::Result;

use super::charts;
use super::rig::AnyRig;
use super::search::{median, search};
use super::setup::Setup;
use super::shape::Shape;
use super::step::{Plan, Step};
use crate::report::{Chart, Report, Table, short};
use crate::systems::Name;
use crate::workload::ticks_in;

const STEP: Duration = Duration::from_secs(2);

/// One system's searches.
struct Results {
    name: Name,
    steps: Vec<Step>,
    rounds: Vec<Round>,
}

#[derive(Clone)]
struct Round {
    level: u32,
    /// The highest step that held, and the lowest that did not.
    held: Option<Step>,
    failed: Option<Step>,
}

pub(super) fn run(shape: Shape, mut setup: Setup, mut report: Report) -> Result<Report> {
    setup.pin(&mut report)?;
    let fresh = |&name| Results { name, steps: Vec::new(), rounds: Vec::new() };
    let mut all: Vec<_> = setup.systems.iter().map(fresh).collect();
    // The systems take turns, so that a noisy minute does not fall on one of them.
    for _ in 0..setup.rounds_or(3) {
        for results in &mut all {
            results.search(shape, &setup)?;
        }
    }
    let bound = setup.plan(0, STEP).bound;
    summarise(&all, bound, &mut report);
    let steps: Vec<_> = all.iter().map(|results| (results.name, &results.steps[..])).collect();
    let held: Vec<_> =
        all.iter().filter_map(|results| Some((results.name, results.median().held?))).collect();
    let capacities = all.iter().map(|results| (results.name.as_str(), results.median().capacity()));
    report.charts.push(Chart::bars("Capacity", "deliveries a second", capacities));
    report.charts.push(charts::latency_against_load(&steps, bound));
    report.charts.push(charts::distribution("Latency distribution at capacity", &held));
    report.charts.push(charts::cpu_against_load(&steps));
    charts::list_steps(&steps, &mut report);
    Ok(report)
}

impl Results {
    fn search(&mut self, shape: Shape, setup: &Setup) -> Result<()> {
        let best = self.rounds.iter().map(|round| round.level).max();
        let start = best.unwrap_or_else(|| self.first_guess(shape, setup));
        let mut rig = None;
        let mut round = Round { level: 0, held: None, failed: None };
        let holds = |level| {
            let step = self.try_level(shape, level, setup, &mut rig)?;
            let held = step.held;
            if held {
                round.held = Some(step);
            } else {
                round.failed = Some(step);
            }
            Ok(held)
        };
        round.level = search(start, best.is_some(), shape.highest_level(), holds)?;
        self.rounds.push(round);
        Ok(())
    }

    /// The level at which the first search starts. A good guess only saves steps.
    fn first_guess(&self, shape: Shape, setup: &Setup) -> u32 {
        let deliveries_per_second = match (self.name, shape) {
            (Name::Nats | Name::Redis, Shape::Neighbours { .. }) => 0.08e6,
            (Name::Nats | Name::Redis, Shape::Crowd { .. }) => 1e6,
            (Name::Uws, _) | (Name::UwsBatched, Shape::Neighbours { .. }) => 2e6,
            _ if setup.plan(0, STEP).bound < Duration::from_millis(50) => 8e6,
            _ => 30e6,
        };
        (deliveries_per_second / shape.deliveries_per_second(1)) as u32
    }

    /// Tries one level of load. Returns the step that held, or else the one that came closest.
    fn try_level(
        &mut self,
        shape: Shape,
        level: u32,
        setup: &Setup,
        rig: &mut Option<Box<dyn AnyRig>>,
    ) -> Result<Step> {
        let topology = shape.topology(level);
        let plan =
            Plan { may_give_up: true, ..setup.plan(shape.publishes_per_second(level), STEP) };
        let mut failed = Vec::new();
        for batch_ticks in self.batch_lengths(setup, plan.bound) {
            let mut current = match rig.take().filter(|rig| rig.topology() == topology) {
                Some(current) => current,
                None => setup.start(self.name, topology)?,
            };
            let step = current.step(Plan { batch_ticks, ..plan }, &|| false)?;
            step.announce(self.name.as_str());
            // A backlog, or a gap, would spoil the next step.
            *rig = (!step.abandoned && !step.stalled && step.faults.closed == 0).then_some(current);
            self.steps.push(step.clone());
            if step.held {
                return Ok(step);
            }
            failed.push(step);
        }
        let closest = failed.into_iter().min_by(|a, b| a.p99_ms.total_cmp(&b.p99_ms));
        Ok(closest.expect("there is at least one batch length"))
    }

    /// The batch lengths to try at a level. For `uws_batched` they are the last that held and its
    /// two neighbours, so the length climbs to the best one as the search closes in.
    fn batch_lengths(&self, setup: &Setup, bound: Duration) -> Vec<u32> {
        if self.name != Name::UwsBatched {
            return vec![1];
        }
        if let Some(ticks) = setup.batch_ticks {
            return vec![ticks];
        }
        // A batch's first message waits for all of its other ticks.
        let longest = ticks_in(bound.min(Duration::from_secs(1)));
        let last_held = self.steps.iter().rfind(|step| step.held);
        let best = last_held.map_or(longest.div_ceil(2), |step| step.batch_ticks);
        let lengths = [best, best + 1, best - 1].into_iter();
        lengths.filter(|ticks| (1..=longest).contains(ticks)).collect()
    }

    fn median(&self) -> Round {
        median(self.rounds.clone(), Round::capacity)
    }
}

impl Round {
    fn capacity(&self) -> f64 {
        self.held.as_ref().map_or(0.0, |step| step.deliveries_per_second)
    }

    fn limited_by(&self) -> &'static str {
        self.failed.as_ref().map_or("scenario", Step::bottleneck)
    }
}

fn summarise(all: &[Results], bound: Duration, report: &mut Report) {
    let header = [
        "system",
        "deliveries/s",
        "each round",
        "p99 ms",
        "server CPU",
        "ns/delivery",
        "generator CPU",
        "limit",
    ];
    let mut table =
        Table::new(format!("Capacity with nothing lost and p99 within {bound:?}"), header);
    for results in all {
        let name = results.name.as_str();
        let round = results.median();
        let rounds: Vec<_> = results.rounds.iter().map(|round| short(round.capacity())).collect();
        let [_, load, _, p99, _, server, cost, generator, ..] =
            round.held.clone().unwrap_or_default().cells(name);
        table.row([
            name,
            &load,
            &rounds.join(" "),
            &p99,
            &server,
            &cost,
            &generator,
            round.limited_by(),
        ]);
        report.set_in("capacity", name, round.capacity());
        report.set_in("limited_by", name, round.limited_by());
        if let (Name::UwsBatched, Some(step)) = (results.name, &round.held) {
            report.set("batch_ticks", step.batch_ticks);
            let ticks = step.batch_ticks;
            report.notes.push(format!("The best batch length of {name}, in ticks, was {ticks}."));
        }
        match round.limited_by() {
            "generator" => report
                .notes
                .push(format!("The load generator was the limit for {name}, which can do more.")),
            "both" => {
                report.notes.push(format!("{name} and the load generator ran out of CPU together."))
            }
            "scenario" => {
                report.notes.push(format!("{name} held the heaviest load that this scenario has."))
            }
            _ => {}
        }
    }
    report.tables.push(table);
    compare(all, "ratio_to_floor", Name::Fangate, |name| name == Name::Floor, report);
    compare(all, "ratio_to_best_peer", Name::Fangate, Name::is_peer, report);
    if all.iter().any(|results| results.name == Name::UwsBatched) {
        let is_unbatched = |name: Name| name.is_peer() && name != Name::UwsBatched;
        compare(all, "ratio_to_best_unbatched_peer", Name::Fangate, is_unbatched, report);
    }
    compare(all, "ratio_to_epoll", Name::Fangate, |name| name == Name::FangateEpoll, report);
    let is_rust_sdk = |name| name == Name::Fangate;
    compare(all, "outside_ratio_to_rust_sdk", Name::FangateOutside, is_rust_sdk, report);
    compare(all, "websocket_ratio_to_best_peer", Name::FangateWebsocket, Name::is_peer, report);
}

/// Compares `subject` with the best of its `rivals`.
fn compare(
    all: &[Results],
    key: &str,
    subject: Name,
    rivals: fn(Name) -> bool,
    report: &mut Report,
) {
    let capacities = all.iter().map(|results| (results.name, results.median().capacity()));
    let ours = capacities.clone().find(|(name, _)| *name == subject);
    let best = capacities
        .filter(|&(name, capacity)| rivals(name) && capacity > 0.0)
        .max_by(|a, b| a.1.total_cmp(&b.1));
    if let Some(((_, ours), (rival, theirs))) = ours.zip(best) {
        report.set(key, ours / theirs);
        let ratio = ours / theirs;
        let note =
            format!("{} holds {ratio:.2} times what {} does.", subject.as_str(), rival.as_str());
        if !report.notes.contains(&note) {
            report.notes.push(note);
        }
    }
}
