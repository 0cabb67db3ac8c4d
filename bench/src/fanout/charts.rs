//! The parts of a report that show steps.

use std::collections::BTreeMap;
use std::time::Duration;

use super::search::median;
use super::step::{Step, TAILS, milliseconds};
use crate::report::{Axis, Chart, Report, Table};
use crate::systems::Name;

const LOAD: &str = "deliveries a second";

pub(super) fn latency_against_load(systems: &[(Name, &[Step])], bound: Duration) -> Chart {
    let mut chart =
        Chart::lines("Latency against load", Axis::logarithmic(LOAD), Axis::logarithmic("p99, ms"));
    chart.set_bound(milliseconds(bound));
    for (name, steps) in systems {
        chart.add_line(name.as_str(), p99_by_load(steps));
    }
    chart
}

/// The median p99 at each load that was measured, with the batch length that did best there.
fn p99_by_load(steps: &[Step]) -> impl Iterator<Item = (f64, f64)> {
    let mut alike = BTreeMap::<_, Vec<f64>>::new();
    for step in steps {
        let key = (step.deliveries_per_second as u64, step.batch_ticks);
        alike.entry(key).or_default().push(step.p99_ms);
    }
    let mut best = BTreeMap::new();
    for ((load, _), p99s) in alike {
        let so_far = best.entry(load).or_insert(f64::INFINITY);
        *so_far = median(p99s, |p99| *p99).min(*so_far);
    }
    best.into_iter().map(|(load, p99)| (load as f64, p99))
}

pub(super) fn cpu_against_load(systems: &[(Name, &[Step])]) -> Chart {
    let mut chart = Chart::lines(
        "Server CPU against load",
        Axis::logarithmic(LOAD),
        Axis::linear("% of a core"),
    );
    let point =
        |step: &Step| Some((step.deliveries_per_second, (step.server_cpu? * 100.0).round()));
    for (name, steps) in systems {
        chart.add_line(name.as_str(), steps.iter().filter_map(point));
    }
    chart
}

pub(super) fn distribution(title: &str, systems: &[(Name, Step)]) -> Chart {
    let x = Axis::logarithmic("one delivery in this many was slower (100 is p99)");
    let mut chart = Chart::lines(title, x, Axis::linear("latency, ms"));
    for (name, step) in systems {
        chart.add_line(name.as_str(), TAILS.map(f64::recip).into_iter().zip(step.tails_ms));
    }
    chart
}

/// Adds every step to the page and to the JSON, and its faults to the run's failures.
pub(super) fn list_steps(systems: &[(Name, &[Step])], report: &mut Report) {
    let mut table = Table::new("Every step", Step::HEADER);
    let mut lost = 0;
    for (name, steps) in systems {
        report.set_in("steps", name.as_str(), serde_json::json!(steps));
        for step in *steps {
            table.row(step.cells(name.as_str()));
            report.failures.extend(step.failures(name.as_str()));
            lost += step.faults.lost;
        }
    }
    report.set("lost", lost);
    report.details.push(table);
}
