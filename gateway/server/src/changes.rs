//! Which settings can change while the gateway runs. Those not listed here change on a reload.

use std::collections::BTreeMap;

use anyhow::ensure;
use fangate_config::Settings;

use crate::GatewaySettings;

/// Handles name their worker by remainder, and connected peers were told the others when they came.
const NEED_RESTART: &[&str] = &[
    "workers",
    "heartbeat_interval",
    "idle_timeout",
    "link_timeout",
    "max_frame_bytes",
    "max_link_frame_bytes",
    "max_name_bytes",
];

/// Sockets, the names they go by, threads, and the limits that running counts were made under.
const NEED_UPGRADE: &[&str] = &[
    "listen",
    "websocket_listen",
    "backend_listen",
    "backend_socket",
    "metrics_listen",
    "control_socket",
    "state_folder",
    "nats_url",
    "nats_cluster",
    "advertise",
    "websocket_advertise",
    "backend_advertise",
    "lane",
    "xdp_interface",
    "io",
    "login_threads",
    "receive_buffers",
    "log_format",
    "unlimited_addresses",
    "link_window_bytes",
];

pub(crate) type Values = BTreeMap<String, String>;

/// The values of the settings that only a restart can change.
pub(crate) fn lasting(settings: &GatewaySettings) -> Values {
    let resolved = GatewaySettings { workers: settings.worker_count(), ..settings.clone() };
    let mut values = resolved.by_name();
    values.retain(|name, _| NEED_RESTART.contains(&&name[..]));
    values
}

pub(crate) fn check_upgrade(running: &Values, wanted: &GatewaySettings) -> anyhow::Result<()> {
    for (name, new) in lasting(wanted) {
        let old = running.get(&name).unwrap_or(&new);
        ensure!(*old == new, "`{name}` has changed from {old} to {new}, which takes a restart");
    }
    Ok(())
}

pub(crate) fn check_reload(
    running: &GatewaySettings,
    wanted: &GatewaySettings,
) -> anyhow::Result<()> {
    check_upgrade(&lasting(running), wanted)?;
    let old = running.by_name();
    let new = wanted.by_name();
    for (name, old, new) in NEED_UPGRADE.iter().map(|&name| (name, &old[name], &new[name])) {
        ensure!(
            old == new,
            "`{name}` has changed from {old} to {new}, which takes `fangate ctl upgrade` or a restart"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};

    use super::*;

    #[test]
    fn the_number_of_workers_stays_when_the_process_loses_cores() {
        let folder = tempfile::tempdir().unwrap();
        let config = crate::Starter::write(folder.path(), None).unwrap().config;
        let settings = GatewaySettings::from_file(&config).unwrap();
        assert_eq!(settings.workers, 0, "it asks for one worker for each core");
        let at_start = lasting(&settings);
        let on_one_core = std::thread::spawn(move || {
            let mut cores = CpuSet::new();
            cores.set(sched_getcpu());
            sched_setaffinity(None, &cores).unwrap();
            lasting(&settings)
        });
        assert_eq!(on_one_core.join().unwrap(), at_start);
    }

    #[test]
    fn the_reference_lists_every_setting_and_what_changes_it() {
        let page = include_str!("../../../docs/operations/settings.md");
        let list = |names: &[&str]| format!("| `{}` |", names.join("`, `"));
        for part in [GatewaySettings::to_markdown(), list(NEED_RESTART), list(NEED_UPGRADE)] {
            assert!(page.contains(&part), "docs/operations/settings.md needs:\n{part}");
        }
    }
}
