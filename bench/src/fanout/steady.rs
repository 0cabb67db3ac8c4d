//! Each system under one given load.

use std::time::Duration;

use anyhow::Result;

use super::charts;
use super::search::median;
use super::setup::Setup;
use super::step::Step;
use crate::report::{Chart, Report, Table};
use crate::workload::Topology;

const STEP: Duration = Duration::from_secs(5);

pub(super) fn run(
    topology: Topology,
    publishes_per_second: u64,
    mut setup: Setup,
    mut report: Report,
) -> Result<Report> {
    setup.pin(&mut report)?;
    let mut all: Vec<_> = setup.systems.iter().map(|&name| (name, Vec::new())).collect();
    for _ in 0..setup.rounds_or(3) {
        for (name, steps) in &mut all {
            steps.push(setup.measure(*name, topology, setup.plan(publishes_per_second, STEP))?);
        }
    }
    let medians: Vec<_> = all
        .iter()
        .map(|(name, steps)| (*name, median(steps.clone(), |step| step.p99_ms)))
        .collect();
    let mut table = Table::new("The round with the median p99", Step::HEADER);
    for (name, step) in medians.iter().map(|(name, step)| (name.as_str(), step)) {
        table.row(step.cells(name));
        report.set_in("p99_ms", name, step.p99_ms);
        report.set_in("ns_per_delivery", name, step.server_ns_per_delivery());
        report
            .failures
            .extend(setup.load.check_p99(step.p99_ms).map(|words| format!("{name}: {words}")));
        if step.generator_saturated {
            report.notes.push(format!(
                "The load generator could not keep up with {name}, and added latency."
            ));
        }
    }
    report.tables.push(table);
    report.charts.push(charts::distribution("Latency distribution", &medians));
    if setup.target.is_none() {
        let cores = medians
            .iter()
            .filter_map(|(name, step)| Some((name.as_str(), step.server_cpu? * 100.0)));
        report.charts.push(Chart::bars("Server CPU", "% of a core", cores));
    }
    let steps: Vec<_> = all.iter().map(|(name, steps)| (*name, &steps[..])).collect();
    charts::list_steps(&steps, &mut report);
    Ok(report)
}
