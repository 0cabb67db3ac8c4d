//! What a host needs for a number of clients.

use fangate_gateway_io::{DatagramSocket, XdpSender};

use super::Finding;
use super::Verdict::{self, Fail, Warn};
use super::host::Host;
use crate::listeners::ACCEPT_BACKLOG;
use crate::{GatewaySettings, Io};

const MIB: u64 = 1 << 20;
/// The locked memory of one io_uring's queues, rounded up.
const LOCKED_BYTES_PER_RING: u64 = 128 << 10;
/// The kernel's buffers for a client that keeps up: a page or two each way.
const BUFFER_BYTES_PER_CLIENT: u64 = 16 << 10;
/// All memory for one client: its buffers, the kernel's socket and the gateway's own state.
const BYTES_PER_CLIENT: u64 = BUFFER_BYTES_PER_CLIENT + (6 << 10);

/// The least value that a sysctl must have.
struct Minimum {
    name: &'static str,
    /// Which of the sysctl's numbers is checked, counted from 0.
    position: usize,
    least: u64,
    /// The verdict on a lower value.
    verdict: Verdict,
    purpose: &'static str,
}

impl Minimum {
    fn new(name: &'static str, least: u64, purpose: &'static str) -> Self {
        Self { name, position: 0, least, verdict: Warn, purpose }
    }

    /// Returns `None` if this kernel lacks the sysctl.
    fn check(self, host: &Host) -> Option<Finding> {
        let Self { name, position, least, verdict, purpose } = self;
        let mut values = host.numbers(name)?;
        let is_enough = *values.get(position)? >= least;
        // A sysctl's numbers ascend, so the fix raises the later ones too.
        for value in &mut values[position..] {
            *value = least.max(*value);
        }
        let found = format!("{}; {least} is needed for {purpose}", host.sysctls[name]);
        Some(Finding::ok(name, found).unless(is_enough, verdict, set(name, &values)))
    }
}

pub(super) fn host(host: &Host, settings: &GatewaySettings) -> Vec<Finding> {
    let clients = settings.max_clients as u64;
    let descriptors = crate::descriptors::needed(settings) as u64;
    let logins = clients.min(settings.max_handshakes as u64).min(ACCEPT_BACKLOG as u64);
    let pages = clients * BUFFER_BYTES_PER_CLIENT / host.page_bytes;
    let packets = (clients / 10).clamp(1000, 16384);
    let mut minimums = vec![
        Minimum {
            verdict: Fail,
            ..Minimum::new("fs.nr_open", descriptors, "descriptors in one process")
        },
        Minimum::new("fs.file-max", 2 * descriptors, "descriptors on the host"),
        Minimum::new("net.core.somaxconn", logins, "a storm of logins"),
        Minimum::new("net.ipv4.tcp_max_syn_backlog", logins, "a storm of logins"),
        Minimum::new("net.core.netdev_max_backlog", packets, "bursts of packets"),
        Minimum { position: 2, ..Minimum::new("net.ipv4.tcp_rmem", 4 * MIB, "a busy link") },
        Minimum { position: 2, ..Minimum::new("net.ipv4.tcp_wmem", 4 * MIB, "a busy link") },
        Minimum { position: 1, ..Minimum::new("net.ipv4.tcp_mem", pages, "the clients' buffers") },
        Minimum::new("net.netfilter.nf_conntrack_max", 2 * clients, "tracked connections"),
    ];
    if settings.lane {
        for name in ["net.core.rmem_max", "net.core.wmem_max"] {
            minimums.push(Minimum::new(
                name,
                DatagramSocket::BUFFER_BYTES as u64,
                "the lane's sockets",
            ));
        }
    }
    let sysctls = minimums.into_iter().filter_map(|minimum| minimum.check(host));
    let findings = kernel(host, settings).into_iter().chain(limits(host, settings, descriptors));
    findings.chain(sysctls).chain(slow_start(host)).chain(ports(host, settings)).collect()
}

fn set(sysctl: &str, values: &[u64]) -> String {
    let values: Vec<_> = values.iter().map(u64::to_string).collect();
    persist(sysctl, &values.join(" "))
}

fn persist(sysctl: &str, value: &str) -> String {
    format!("sysctl -w {sysctl}='{value}' >> /etc/sysctl.d/90-fangate.conf")
}

fn kernel(host: &Host, settings: &GatewaySettings) -> Vec<Finding> {
    let verdict = if settings.io == Io::Uring { Fail } else { Warn };
    let on_epoll = settings.io == Io::Epoll;
    let release = host.sysctls.get("kernel.osrelease").cloned().unwrap_or_default();
    let version: Vec<u32> = release.split(['.', '-']).map_while(|part| part.parse().ok()).collect();
    let is_recent = on_epoll || version[..] >= [6, 1][..];
    let upgrade = "apt-get install linux-image-$(dpkg --print-architecture) && reboot";
    let works = "rings, buffer rings and deferred task running work";
    let (found, cure) = host.uring_failure.clone().unwrap_or((works.into(), ""));
    let mut findings = vec![
        Finding::ok("kernel", format!("{release}; io_uring needs 6.1"))
            .unless(is_recent, verdict, upgrade),
        Finding::ok("io_uring", found).unless(on_epoll || cure.is_empty(), verdict, cure),
    ];
    // With the value 1, root can create a ring and so passes the check above, but the service's own
    // user is still refused.
    let name = "kernel.io_uring_disabled";
    findings.extend(host.sysctls.get(name).map(|value| {
        let finding = Finding::ok(name, format!("{value}; an unprivileged service needs 0"));
        finding.unless(on_epoll || value == "0", verdict, set(name, &[0]))
    }));
    findings
}

fn limits(host: &Host, settings: &GatewaySettings, descriptors: u64) -> [Finding; 3] {
    let whose = if host.gateway_runs { "the running gateway" } else { "this shell" };
    let show = |limit: u64| if limit == u64::MAX { "unlimited".into() } else { limit.to_string() };
    let raise = |flag: &str, amount: u64, directive: &str| {
        if host.gateway_runs {
            format!(
                "systemctl edit fangate-gateway  # set {directive} under [Service], then restart"
            )
        } else {
            format!("ulimit {flag} {amount}  # as root; in a unit, {directive}")
        }
    };
    let workers = settings.worker_count() as u64;
    let rings = if settings.io == Io::Epoll { 0 } else { workers + 2 };
    let xdp_sockets = if settings.xdp_interface.is_some() { workers } else { 0 };
    // The need doubles during a live upgrade, when two processes have rings and sockets.
    let locked = 2 * (rings * LOCKED_BYTES_PER_RING + xdp_sockets * XdpSender::LOCKED_BYTES);
    let memory = settings.max_clients as u64 * BYTES_PER_CLIENT + settings.memory_budget.0 as u64;
    let fitting =
        host.memory_bytes.saturating_sub(settings.memory_budget.0 as u64) / BYTES_PER_CLIENT;
    [
        Finding::ok(
            "descriptors",
            format!("{} for {whose}; {descriptors} are needed", show(host.max_descriptors)),
        )
        .unless(
            host.max_descriptors >= descriptors,
            Fail,
            raise("-n", descriptors, &format!("LimitNOFILE={descriptors}")),
        ),
        Finding::ok(
            "locked memory",
            format!("{} bytes for {whose}; {locked} are needed", show(host.max_locked_bytes)),
        )
        .unless(
            host.max_locked_bytes >= locked,
            Warn,
            raise("-l", locked >> 10, &format!("LimitMEMLOCK={locked}")),
        ),
        Finding::ok(
            "memory",
            format!(
                "{} MiB; {} MiB are needed with memory_budget full",
                host.memory_bytes / MIB,
                memory / MIB
            ),
        )
        .unless(
            host.memory_bytes >= memory,
            Warn,
            format!("set max_clients = {fitting}, or lower memory_budget"),
        ),
    ]
}

fn slow_start(host: &Host) -> Option<Finding> {
    let name = "net.ipv4.tcp_slow_start_after_idle";
    let value = host.sysctls.get(name)?;
    let finding = Finding::ok(name, format!("{value}; 0 keeps a burst after a lull fast"));
    Some(finding.unless(value == "0", Warn, set(name, &[0])))
}

/// Checks that no listener's port is in the range of ephemeral ports, where an outgoing connection
/// could take it. The range's size does not matter, since clients take no local ports.
fn ports(host: &Host, settings: &GatewaySettings) -> Option<Finding> {
    let name = "net.ipv4.ip_local_port_range";
    let reserved_name = "net.ipv4.ip_local_reserved_ports";
    let [low, high] = host.numbers(name)?[..] else { return None };
    let reserved = host.sysctls.get(reserved_name).map_or("", String::as_str);
    let is_reserved = |port: &u16| {
        let ranges =
            reserved.split(',').map(|range| range.split_once('-').unwrap_or((range, range)));
        ranges
            .filter_map(|(first, last)| Some(first.parse().ok()?..=last.parse().ok()?))
            .any(|range: std::ops::RangeInclusive<u16>| range.contains(port))
    };
    let listeners = [
        &settings.listen[..],
        &settings.websocket_listen,
        &settings.backend_listen,
        settings.metrics_listen.as_slice(),
    ]
    .concat();
    let exposed = listeners.iter().map(std::net::SocketAddr::port);
    let exposed =
        exposed.filter(|port| (low..=high).contains(&u64::from(*port)) && !is_reserved(port));
    let exposed = exposed.map(|port| port.to_string()).collect::<Vec<_>>().join(",");
    let found = match &exposed[..] {
        "" => format!("{low} to {high}; no listener is exposed to it"),
        _ => format!("{low} to {high}; an outgoing connection could take {exposed}"),
    };
    let fix = persist(reserved_name, format!("{reserved},{exposed}").trim_start_matches(','));
    Some(Finding::ok(name, found).unless(exposed.is_empty(), Warn, fix))
}

#[cfg(test)]
mod tests {
    use fangate_config::Settings;

    use super::super::Verdict;
    use super::*;

    /// A Debian host with 16 GiB and the packaged drop-in, with `changes` on top.
    fn complaints(
        changes: &[(&'static str, &str)],
        settings: &str,
    ) -> Vec<(String, Verdict, String)> {
        let stock = [
            ("kernel.osrelease", "6.1.0-18-amd64"),
            ("fs.nr_open", "1048576"),
            ("net.core.rmem_max", "212992"),
            ("net.core.wmem_max", "212992"),
            ("net.ipv4.tcp_mem", "188000 250000 376000"),
            ("net.ipv4.ip_local_port_range", "32768 60999"),
        ];
        let drop_in = include_str!("../../../../systemd/sysctl.conf").lines();
        let drop_in =
            drop_in.filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(" = "));
        let sysctls = stock.into_iter().chain(drop_in).chain(changes.iter().copied());
        let facts = Host {
            sysctls: sysctls.map(|(name, value)| (name, value.to_owned())).collect(),
            uring_failure: None,
            gateway_runs: true,
            max_descriptors: 524_288,
            max_locked_bytes: 64 * MIB,
            memory_bytes: 16 << 30,
            page_bytes: 4096,
        };
        let findings = host(&facts, &GatewaySettings::from_toml(settings, "x".as_ref()).unwrap());
        findings.into_iter().filter_map(|it| Some((it.check, it.verdict, it.fix?))).collect()
    }

    #[test]
    fn af_xdp_needs_locked_memory_for_each_worker() {
        let checks = |settings: &str| -> Vec<String> {
            complaints(&[], settings).into_iter().map(|(check, ..)| check).collect()
        };
        assert_eq!(checks("max_clients = 50000\nworkers = 32"), [""; 0]);
        let with_xdp = "max_clients = 50000\nworkers = 32\nxdp_interface = 'eth0'";
        assert_eq!(checks(with_xdp), ["locked memory"]);
    }

    #[test]
    fn a_tuned_host_passes_until_more_clients_are_asked_of_it() {
        assert_eq!(complaints(&[], "max_clients = 50000"), []);
        let found = complaints(&[], "max_clients = 2000000");
        let checks: Vec<_> =
            found.iter().map(|(check, verdict, _)| (&check[..], *verdict)).collect();
        assert_eq!(
            checks,
            [
                ("descriptors", Fail),
                ("memory", Warn),
                ("fs.nr_open", Fail),
                ("net.ipv4.tcp_mem", Warn)
            ]
        );
        assert!(found[3].2.contains("tcp_mem='188000 8000000 8000000'"), "{found:?}");
    }

    #[test]
    fn the_lane_needs_larger_socket_buffers_and_the_drop_in_allows_them() {
        let small = [("net.core.rmem_max", "212992"), ("net.core.wmem_max", "212992")];
        assert_eq!(complaints(&small, "max_clients = 9\nlane = false"), []);
        assert_eq!(complaints(&[], "max_clients = 9\nlane = true"), []);
        let found = complaints(&small, "max_clients = 9\nlane = true");
        assert!(found[0].2.contains("rmem_max='4194304'"), "{found:?}");
        assert!(found[1].2.contains("wmem_max='4194304'"), "{found:?}");
    }

    #[test]
    fn io_uring_matters_as_much_as_the_settings_say() {
        let old = [("kernel.osrelease", "5.15.0"), ("kernel.io_uring_disabled", "1")];
        let verdicts = |io: &str| -> Vec<_> {
            complaints(&old, &format!("max_clients = 9\nio = '{io}'"))
                .iter()
                .map(|it| it.1)
                .collect()
        };
        assert_eq!(
            ["uring", "auto", "epoll"].map(verdicts),
            [vec![Fail; 2], vec![Warn; 2], vec![]]
        );
    }

    #[test]
    fn a_listener_among_the_ephemeral_ports_must_be_reserved() {
        let settings = "max_clients = 9\nlisten = '[::]:40000'";
        let name = "net.ipv4.ip_local_reserved_ports";
        assert!(complaints(&[(name, "22")], settings)[0].2.contains("='22,40000'"));
        assert_eq!(complaints(&[(name, "22,39000-41000")], settings), []);
    }
}
