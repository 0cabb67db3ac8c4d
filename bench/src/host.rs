//! This machine: its cores, its limits and its description.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use rustix::time::{ClockId, clock_gettime};

/// Descriptors for everything but the clients.
const SPARE_DESCRIPTORS: usize = 64;

/// The cores that this thread may use.
pub fn cores() -> Vec<usize> {
    let Ok(allowed) = sched_getaffinity(None) else { return vec![0] };
    (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect()
}

/// Keeps this thread, and the threads and processes that it starts later, on `cores`.
pub fn pin(cores: &[usize]) -> Result<()> {
    let mut set = CpuSet::new();
    for &core in cores {
        ensure!(core < CpuSet::MAX_CPU, "there is no core {core}");
        set.set(core);
    }
    sched_setaffinity(None, &set).with_context(|| format!("cannot run on cores {cores:?}"))
}

/// Raises the soft limit to the hard one, for this process and its children.
pub fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // `check_descriptors` reports it if the old limit turns out to matter.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

/// Fails unless this process may open a socket for each of `clients`. Gives how many more it may
/// open.
pub fn check_descriptors(clients: usize) -> Result<usize> {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let needed = clients + SPARE_DESCRIPTORS;
    ensure!(
        needed as u64 <= limit,
        "{clients} clients need {needed} descriptors and the limit is {limit}; \
         raise it with `ulimit -n {needed}`, or use fewer clients"
    );
    Ok(usize::try_from(limit).unwrap_or(usize::MAX) - needed)
}

/// For how long a core has had nothing to do, in steps of 10 ms.
pub(crate) fn idle_time(core: usize) -> Result<Duration> {
    let text = fs::read_to_string("/proc/stat")?;
    let line = text.lines().find_map(|line| line.strip_prefix(&format!("cpu{core} ")));
    // Idle, waiting for a disk, and taken by the hypervisor.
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

/// One line on the processor, the kernel and the build.
pub fn describe() -> String {
    let processor = field("/proc/cpuinfo", "model name").unwrap_or(std::env::consts::ARCH.into());
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let build = if cfg!(debug_assertions) { ", DEBUG build" } else { "" };
    let cores = cores().len();
    let version = env!("CARGO_PKG_VERSION");
    format!("{processor}, {cores} cores, Linux {}, fangate {version}{build}", kernel.trim())
}

/// The bytes in a line such as `VmRSS: 1234 kB`.
pub(crate) fn kibibyte_field(path: &str, name: &str) -> Result<u64> {
    let number = field(path, name).and_then(|text| text.strip_suffix(" kB")?.parse::<u64>().ok());
    number.map(|count| count * 1024).with_context(|| format!("cannot read {name} from {path}"))
}

fn field(path: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().into())
}
