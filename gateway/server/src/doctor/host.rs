//! The facts about this host.

use std::collections::BTreeMap;
use std::fs::read_to_string;

use fangate_gateway_io::{ReceiveBuffers, Uring, Waker};
use fangate_service::control::{self, Request};

use crate::GatewaySettings;

const SYSCTLS: &[&str] = &[
    "kernel.osrelease",
    "kernel.io_uring_disabled",
    "fs.file-max",
    "fs.nr_open",
    "net.core.somaxconn",
    "net.core.netdev_max_backlog",
    "net.core.rmem_max",
    "net.core.wmem_max",
    "net.ipv4.tcp_max_syn_backlog",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_wmem",
    "net.ipv4.tcp_mem",
    "net.ipv4.tcp_slow_start_after_idle",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.netfilter.nf_conntrack_max",
];

#[derive(Clone)]
pub(super) struct Host {
    /// The values of those sysctls in `SYSCTLS` that this kernel has.
    pub(super) sysctls: BTreeMap<&'static str, String>,
    /// If io_uring cannot be used: the error, and advice on how to mend it.
    pub(super) uring_failure: Option<(String, &'static str)>,
    /// Whether the limits are a running gateway's, or only this shell's.
    pub(super) gateway_runs: bool,
    pub(super) max_descriptors: u64,
    pub(super) max_locked_bytes: u64,
    pub(super) memory_bytes: u64,
    pub(super) page_bytes: u64,
}

impl Host {
    pub(super) fn read(settings: &GatewaySettings) -> Self {
        let sysctls = SYSCTLS.iter().filter_map(|&name| {
            let value = read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))).ok()?;
            Some((name, value.split_whitespace().collect::<Vec<_>>().join(" ")))
        });
        let running = settings.control_socket.path().and_then(|socket| {
            let status = control::call(socket, &Request::Status).ok()?;
            read_to_string(format!("/proc/{}/limits", status["pid"].as_u64()?)).ok()
        });
        let gateway_runs = running.is_some();
        let limits =
            running.or_else(|| read_to_string("/proc/self/limits").ok()).unwrap_or_default();
        let memory = read_to_string("/proc/meminfo").unwrap_or_default();
        Self {
            sysctls: sysctls.collect(),
            uring_failure: try_uring().err(),
            gateway_runs,
            // The gateway raises its soft limit to the hard one.
            max_descriptors: number_in(&limits, "Max open files", 1),
            max_locked_bytes: number_in(&limits, "Max locked memory", 0),
            memory_bytes: number_in(&memory, "MemTotal:", 0).saturating_mul(1024),
            page_bytes: rustix::param::page_size() as u64,
        }
    }

    pub(super) fn numbers(&self, sysctl: &str) -> Option<Vec<u64>> {
        self.sysctls.get(sysctl)?.split(' ').map(|word| word.parse().ok()).collect()
    }
}

fn try_uring() -> Result<(), (String, &'static str)> {
    let buffers = ReceiveBuffers { count: 1, bytes_each: 64 };
    let ring = Waker::new().map_err(Into::into).and_then(|waker| Uring::new(waker, buffers));
    ring.map(drop).map_err(|failure| (failure.error.to_string(), failure.advice))
}

/// Reads the number at `position` after `label`. A word that is not a number, such as `unlimited`,
/// reads as `u64::MAX`.
fn number_in(text: &str, label: &str, position: usize) -> u64 {
    let line = text.lines().find_map(|line| line.strip_prefix(label));
    line.and_then(|line| line.split_whitespace().nth(position)?.parse().ok()).unwrap_or(u64::MAX)
}
