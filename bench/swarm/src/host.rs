//! This machine: its cores, its limits and its description.

use std::fs;

use anyhow::{Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity};

/// Descriptors for everything but the clients.
const SPARE_DESCRIPTORS: usize = 64;

/// The cores that this thread may use.
pub fn cores() -> Vec<usize> {
    let Ok(allowed) = sched_getaffinity(None) else { return vec![0] };
    (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect()
}

/// Raises the soft limit to the hard one, for this process and its children.
pub fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // `check_descriptors` reports it if the old limit turns out to matter.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

/// Fails unless this process may open a socket for each of `clients`. Returns how many more it may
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

/// One line on the processor, the kernel and the build.
pub fn describe() -> String {
    let processor = field("/proc/cpuinfo", "model name").unwrap_or(std::env::consts::ARCH.into());
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let build = if cfg!(debug_assertions) { ", DEBUG build" } else { "" };
    let cores = cores().len();
    let version = env!("CARGO_PKG_VERSION");
    format!("{processor}, {cores} cores, Linux {}, fangate {version}{build}", kernel.trim())
}

/// The value in a line such as `name: value` of a file in `/proc`.
pub fn field(path: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().into())
}
