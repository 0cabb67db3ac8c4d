//! This machine: its cores, its clocks and its programs.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fangate_swarm::host::field;
pub use fangate_swarm::host::{check_descriptors, cores, describe, raise_descriptor_limit};
use rustix::thread::{CpuSet, sched_setaffinity};
use rustix::time::{ClockId, clock_gettime};

/// Keeps this thread, and the threads and processes that it starts later, on `cores`.
pub fn pin(cores: &[usize]) -> Result<()> {
    let mut set = CpuSet::new();
    for &core in cores {
        ensure!(core < CpuSet::MAX_CPU, "there is no core {core}");
        set.set(core);
    }
    sched_setaffinity(None, &set).with_context(|| format!("cannot run on cores {cores:?}"))
}

/// For how long a core has had nothing to do, in steps of 10 ms.
pub(crate) fn idle_time(core: usize) -> Result<Duration> {
    let text = fs::read_to_string("/proc/stat")?;
    let line = text.lines().find_map(|line| line.strip_prefix(&format!("cpu{core} ")));
    // The columns that count are the time idle, waiting for a disk, and taken by the hypervisor.
    let columns: Vec<u64> = line.unwrap_or_default().split(' ').flat_map(str::parse).collect();
    let [_, _, _, idle, disk, _, _, stolen, ..] = columns[..] else {
        anyhow::bail!("/proc/stat has no line for core {core}");
    };
    Ok(Duration::from_millis(10 * (idle + disk + stolen)))
}

/// The CPU time that this process has used.
pub fn own_cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

/// The CPU time that this thread has used.
pub fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// The bytes that the whole kernel holds in its object caches, where sockets live.
pub fn kernel_bytes() -> Result<u64> {
    kibibyte_field("/proc/meminfo", "Slab")
}

/// Looks on the `PATH`, then where Debian keeps servers and where `npm install` puts programs.
pub(crate) fn find_program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders =
        std::env::split_paths(&path).chain(["/usr/sbin", "node_modules/.bin"].map(PathBuf::from));
    folders.map(|folder| folder.join(name)).find(|program| program.is_file())
}

/// The bytes in a line such as `VmRSS: 1234 kB`.
pub(crate) fn kibibyte_field(path: &str, name: &str) -> Result<u64> {
    let number = field(path, name).and_then(|text| text.strip_suffix(" kB")?.parse::<u64>().ok());
    number.map(|count| count * 1024).with_context(|| format!("cannot read {name} from {path}"))
}
