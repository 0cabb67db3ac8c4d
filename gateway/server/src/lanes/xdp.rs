//! Sending through AF_XDP. A thread of its own binds the workers' sockets and finds their next hops,
//! since both wait for the kernel. Until it has, the ordinary sockets send.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use crossbeam_channel::{Receiver, Sender, bounded};
use fangate_gateway_core::Moment;
use fangate_gateway_io::{Ends, NextHop, XdpSender};

use super::netlink::{Interface, Netlink};
use super::next_hops::{Addresses, Lookup, NextHops};
use crate::runner::Shared;

/// Further questions are dropped, and asked again a second later.
const MAX_QUESTIONS: usize = 4096;
/// How long the queues may stay in use by the process that this one has replaced.
const BIND_PATIENCE: Duration = Duration::from_secs(10);
const BIND_PAUSE: Duration = Duration::from_millis(50);

/// One worker's way past the kernel's stack.
pub(super) struct XdpPath {
    worker: usize,
    sender: XdpSender,
    next_hops: NextHops,
    questions: Sender<(usize, Addresses)>,
}

impl XdpPath {
    /// False if the ordinary socket must send it.
    pub(super) fn push(&mut self, now: Moment, ends: Ends, port: u16, datagram: &[u8]) -> bool {
        let addresses = (ends.local.to_canonical(), ends.peer.ip().to_canonical());
        match self.next_hops.look_up(now, addresses) {
            Lookup::Found(hop) => self.sender.push(hop, ends, port, datagram),
            Lookup::Unknown => false,
            Lookup::Ask => {
                let _ = self.questions.try_send((self.worker, addresses));
                false
            }
        }
    }

    pub(super) fn flush(&mut self) {
        self.sender.flush();
    }
}

/// Starts the thread. It ends with the workers, or after one warning if AF_XDP cannot be used.
pub(crate) fn start(name: String, shared: Arc<Shared>) -> io::Result<()> {
    let serve = move || match equip_workers(&name, &shared) {
        Ok((netlink, interface, questions)) => {
            tracing::info!(interface = ?name, "the lane sends through AF_XDP");
            answer(&netlink, interface, &questions, &shared);
        }
        Err(error) => tracing::warn!("{error:#}. The lane sends through its ordinary sockets"),
    };
    std::thread::Builder::new().name("xdp".into()).spawn(serve).map(drop)
}

/// Whether a gateway with this many workers could use the interface. A queue that is in use counts
/// as fine, since a running gateway would have it.
pub(crate) fn check(name: &str, workers: usize) -> Result<()> {
    let (_, interface) = find_interface(name, workers)?;
    match XdpSender::bind(interface.index, 0) {
        Err(error) if error.kind() != ErrorKind::ResourceBusy => Err(explain(&error, name, 0)),
        Ok(_) | Err(_) => Ok(()),
    }
}

fn find_interface(name: &str, workers: usize) -> Result<(Netlink, Interface)> {
    let netlink =
        Netlink::open().context("AF_XDP needs a netlink socket, which cannot be opened")?;
    let interface = netlink.interface(name);
    let interface =
        interface.with_context(|| format!("`xdp_interface` {name:?} cannot be used"))?;
    ensure!(
        interface.send_queues as usize >= workers,
        "AF_XDP needs a queue for each of {workers} workers, and {name:?} has {}; add some with `ethtool -L`",
        interface.send_queues
    );
    Ok((netlink, interface))
}

type Equipment = (Netlink, Interface, Receiver<(usize, Addresses)>);

fn equip_workers(name: &str, shared: &Shared) -> Result<Equipment> {
    let workers = &shared.post_office.workers;
    let (netlink, interface) = find_interface(name, workers.len())?;
    let deadline = Instant::now() + BIND_PATIENCE;
    let bind = |queue| loop {
        match XdpSender::bind(interface.index, queue as u32) {
            Err(error) if error.kind() == ErrorKind::ResourceBusy && Instant::now() < deadline => {
                std::thread::sleep(BIND_PAUSE);
            }
            outcome => return outcome.map_err(|error| explain(&error, name, queue)),
        }
    };
    let senders = (0..workers.len()).map(bind).collect::<Result<Vec<_>>>()?;
    let (questions, asked) = bounded(MAX_QUESTIONS);
    for (worker, sender) in senders.into_iter().enumerate() {
        let next_hops = NextHops::default();
        let path = XdpPath { worker, sender, next_hops, questions: questions.clone() };
        workers[worker].ask(move |runner| runner.lanes.xdp = Some(path));
    }
    Ok((netlink, interface, asked))
}

fn answer(
    netlink: &Netlink,
    interface: Interface,
    questions: &Receiver<(usize, Addresses)>,
    shared: &Shared,
) {
    for (worker, (local, peer)) in questions {
        let destination = netlink.next_hop(interface.index, local, peer);
        let hop = destination.map(|destination| NextHop { source: interface.address, destination });
        shared.post_office.workers[worker].ask(move |runner| {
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
