//! Whether a reload or an upgrade can apply new settings. Each setting declares what it takes.

pub(crate) use fangate_config::Values;
use fangate_config::{Change, Settings};

use crate::GatewaySettings;

/// `workers = 0` is the same as the number of cores written out.
fn resolved(settings: &GatewaySettings) -> GatewaySettings {
    GatewaySettings { workers: settings.worker_count(), ..settings.clone() }
}

/// The values of the settings that only a restart can change.
pub(crate) fn lasting(settings: &GatewaySettings) -> Values {
    resolved(settings).values_fixed_during(Change::Upgrade)
}

pub(crate) fn check_upgrade(running: &Values, wanted: &GatewaySettings) -> anyhow::Result<()> {
    Ok(resolved(wanted).check_unchanged(running)?)
}

pub(crate) fn check_reload(
    running: &GatewaySettings,
    wanted: &GatewaySettings,
) -> anyhow::Result<()> {
    // A change that takes a restart is named first, since an upgrade would be refused for it too.
    check_upgrade(&lasting(running), wanted)?;
    let fixed = resolved(running).values_fixed_during(Change::Reload);
    Ok(resolved(wanted).check_unchanged(&fixed)?)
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
}
