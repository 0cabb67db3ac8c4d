//! How much of a tick more cores would not shorten, and what follows for a larger machine.

use super::rig::ScriptedWorld;
use crate::report::{Report, Table};

const PROJECTED_CORES: [u32; 2] = [16, 32];

/// Reports the serial share of the work of a world that ran on `workers`, and Amdahl's bound.
pub(super) fn describe(rig: &ScriptedWorld, workers: usize, report: &mut Report) {
    let stats = rig.stats();
    let elapsed = rig.costs.total().as_nanos() as f64;
    let parallel = (stats.input_ns + stats.timer_ns) as f64;
    let routing = rig.costs.intake.as_nanos() as f64;
    // Every worker applies the whole log, so it takes as long on any number of them.
    let region_log = stats.region_ns as f64 / workers as f64;
    let merge = stats.merge_ns as f64;
    let waiting = (elapsed - parallel / workers as f64 - routing - region_log - merge).max(0.0);
    let serial = routing + region_log + merge + waiting;
    let share = serial / (serial + parallel);
    report.set("serial_share", share);

    let title = format!("What is serial, at {} players on {workers} workers", rig.walkers.len());
    let mut table = Table::new(title, ["work", "share"]);
    for (work, nanoseconds) in [
        ("routing packets", routing),
        ("applying the region log", region_log),
        ("joining the output", merge),
        ("waking workers and waiting for the last", waiting),
        ("all that is serial", serial),
    ] {
        table.row([work.to_owned(), format!("{:.1}%", 100.0 * nanoseconds / (serial + parallel))]);
    }
    report.tables.push(table);
    for cores in PROJECTED_CORES {
        let speedup = 1.0 / (share + (1.0 - share) / f64::from(cores));
        report.set_in("projected_speedup", &cores.to_string(), speedup);
        report
            .notes
            .push(format!("By Amdahl's law, {cores} cores give at most {speedup:.1}× one."));
    }
}
