//! The thread that binds the workers' AF_XDP sockets and finds their next hops. Both jobs wait for
//! the kernel, which a worker must not do. Until they are done, the ordinary sockets send.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use crossbeam_channel::{Receiver, bounded};
use fangate_gateway_io::{NextHop, XdpSender, active_send_queues};

use super::netlink::{Interface, Netlink};
use super::xdp::{NextHopRequest, XdpPath};
use crate::runner::Shared;

/// Further requests are dropped, and the workers repeat them a second later.
const MAX_REQUESTS: usize = 4096;
/// A queue is in use until the gateway before this one has exited. After this long a warning says so.
const BIND_WARNING_DELAY: Duration = Duration::from_secs(10);
const BIND_PAUSE: Duration = Duration::from_millis(50);
const BIND_PAUSE_AFTER_WARNING: Duration = Duration::from_secs(1);

/// Starts the thread. It ends with the workers, or after one warning if AF_XDP cannot be used.
pub(crate) fn start(name: String, shared: Arc<Shared>) -> io::Result<()> {
    let serve = move || match bind_workers(&name, &shared) {
        Ok(resolver) => {
            tracing::info!(interface = name, "the lane sends through AF_XDP");
            answer_requests(resolver, &shared);
        }
        Err(error) => tracing::warn!("{error:#}. The lane sends through its ordinary sockets"),
    };
    std::thread::Builder::new().name("xdp".into()).spawn(serve).map(drop)
}

/// Whether a gateway with this many workers could use the interface. A queue that is in use counts
/// as fine, since a running gateway would have it.
pub(crate) fn check(name: &str, workers: usize) -> Result<()> {
    let (_, interface) = find_interface(name, workers)?;
    let last = workers - 1;
    match XdpSender::bind(interface.index, last as u32) {
        Err(error) if error.kind() != ErrorKind::ResourceBusy => Err(explain(&error, name, last)),
        Ok(_) | Err(_) => Ok(()),
    }
}

fn find_interface(name: &str, workers: usize) -> Result<(Netlink, Interface)> {
    let netlink =
        Netlink::open().context("AF_XDP needs a netlink socket, which cannot be opened")?;
    let interface = netlink.interface(name);
    let interface =
        interface.with_context(|| format!("`xdp_interface` {name:?} cannot be used"))?;
    // Binding alone does not tell: Linux binds to a queue that can only receive, and then accepts
    // every request to send without sending.
    let queues = active_send_queues(name).unwrap_or(u32::MAX).min(interface.max_send_queues);
    ensure!(
        queues as usize >= workers,
        "AF_XDP needs a send queue for each of {workers} workers, and {name:?} has {queues}; add some with `ethtool -L`"
    );
    Ok((netlink, interface))
}

/// What the thread needs to answer the workers' requests for next hops.
struct Resolver {
    netlink: Netlink,
    interface: Interface,
    requests: Receiver<NextHopRequest>,
}

fn bind_workers(name: &str, shared: &Shared) -> Result<Resolver> {
    let workers = &shared.mailboxes.workers;
    let (netlink, interface) = find_interface(name, workers.len())?;
    let bind = |queue| bind_when_free(name, interface, queue, shared);
    let senders = (0..workers.len()).map(bind).collect::<Result<Vec<_>>>()?;
    let (requester, requests) = bounded(MAX_REQUESTS);
    for (worker, sender) in senders.into_iter().enumerate() {
        let path = XdpPath::new(worker, sender, requester.clone());
        workers[worker].ask(move |runner| runner.lanes.xdp = Some(path));
    }
    Ok(Resolver { netlink, interface, requests })
}

fn bind_when_free(
    name: &str,
    interface: Interface,
    queue: usize,
    shared: &Shared,
) -> Result<XdpSender> {
    let mut warning_due = Some(Instant::now() + BIND_WARNING_DELAY);
    let mut pause = BIND_PAUSE;
    loop {
        let error = match XdpSender::bind(interface.index, queue as u32) {
            Ok(sender) => return Ok(sender),
            Err(error) => error,
        };
        if error.kind() != ErrorKind::ResourceBusy || shared.metrics.is_draining() {
            return Err(explain(&error, name, queue));
        }
        if warning_due.take_if(|due| Instant::now() >= *due).is_some() {
            let why = explain(&error, name, queue);
            tracing::warn!("{why}. The lane sends through its ordinary sockets until it is free");
            pause = BIND_PAUSE_AFTER_WARNING;
        }
        std::thread::sleep(pause);
    }
}

fn answer_requests(resolver: Resolver, shared: &Shared) {
    let Resolver { netlink, interface, requests } = resolver;
    for NextHopRequest { worker, addresses: (local, peer) } in requests {
        let destination = netlink.next_hop(interface.index, local, peer);
        let hop = destination.map(|destination| NextHop { source: interface.address, destination });
        shared.mailboxes.workers[worker].ask(move |runner| {
            let now = runner.now();
            if let Some(xdp) = &mut runner.lanes.xdp {
                xdp.next_hops.answer(now, (local, peer), hop);
            }
        });
    }
}

fn explain(error: &io::Error, name: &str, queue: usize) -> anyhow::Error {
    let advice = match error.kind() {
        ErrorKind::PermissionDenied => "it needs CAP_NET_RAW, which the drop-in xdp.conf grants",
        ErrorKind::ResourceBusy => "another process has that queue",
        ErrorKind::InvalidInput => "the interface may have fewer queues than there are workers",
        _ => "the kernel or the service's sandbox may forbid AF_XDP, or locked memory may be short",
    };
    anyhow!("cannot bind an AF_XDP socket to queue {queue} of {name:?}: {error}; {advice}")
}
