//! What a connected client costs in memory.

use std::time::Duration;

use anyhow::Result;

use super::search::median;
use super::setup::Setup;
use super::step::Plan;
use crate::host;
use crate::process::Process;
use crate::report::{Chart, Report, Table};
use crate::systems::Name;
use crate::workload::Topology;

const REST: Duration = Duration::from_secs(3);

/// How many bytes of memory each client has added.
struct Growth {
    resident: Option<u64>,
    kernel: u64,
}

pub(super) fn run(clients: u32, mut setup: Setup) -> Result<Report> {
    let work = format!("{clients} connected clients in one channel, at rest after one message.");
    let mut report = Report::new("idle", work);
    setup.pin(&mut report)?;
    let mut table = Table::new(
        "Growth for each client",
        ["system", "resident bytes", "kernel bytes, both ends"],
    );
    let mut bars = Vec::new();
    // The kernel frees closed sockets late, so only a figure against the start of the run is sound.
    let kernel_before = host::kernel_bytes()?;
    for &system in &setup.systems {
        let rounds = (0..setup.rounds_or(1))
            .map(|_| measure(system, clients, kernel_before, &setup, &mut report));
        let rounds = rounds.collect::<Result<_>>()?;
        let Growth { resident, kernel } =
            median(rounds, |growth| growth.resident.unwrap_or(0) as f64);
        let name = system.as_str();
        table.row([
            name.into(),
            resident.map_or("-".into(), |bytes| bytes.to_string()),
            kernel.to_string(),
        ]);
        bars.extend(resident.map(|bytes| (name, bytes as f64)));
        report.set_in("bytes_per_client_by_system", name, resident);
        if system == Name::Fangate {
            report.set("bytes_per_client", resident);
            report.set("kernel_bytes_per_client", kernel);
        }
    }
    report.tables.push(table);
    report.charts.push(Chart::bars("Resident memory", "bytes for each client", bars));
    report.notes.push(match setup.target {
        Some(_) => {
            "A target's memory cannot be read from here; the kernel figure is this host's.".into()
        }
        None => "Kernel bytes are the growth of the host's slab caches, with the clients' sockets."
            .into(),
    });
    Ok(report)
}

fn measure(
    name: Name,
    clients: u32,
    kernel_before: u64,
    setup: &Setup,
    report: &mut Report,
) -> Result<Growth> {
    let mut rig = setup.start(name, Topology::crowd(clients))?;
    let step = rig.step(Plan { warm_up: Duration::ZERO, ..setup.plan(0, REST) }, &|| false)?;
    report.failures.extend(step.failures(name.as_str()));
    let each = |before: u64, after: u64| after.saturating_sub(before) / u64::from(clients);
    let resident = rig.process().map(Process::resident_bytes).transpose()?;
    Ok(Growth {
        resident: rig.empty_bytes().zip(resident).map(|(before, after)| each(before, after)),
        kernel: each(kernel_before, host::kernel_bytes()?),
    })
}
