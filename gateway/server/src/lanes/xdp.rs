//! A worker's AF_XDP socket, which sends datagrams without the kernel's network stack.

use std::time::Duration;

use crossbeam_channel::Sender;
use fangate_gateway_core::Moment;
use fangate_gateway_io::{Ends, XdpSender};

use super::next_hops::{Addresses, Lookup, NextHops};

/// The kernel sends from the ring only when it is asked. While the card is behind, it is asked this often.
const RETRY_PAUSE: Duration = Duration::from_micros(500);
/// The least time between a worker's warnings about an interface that does not send.
const WARNING_PAUSE: Duration = Duration::from_secs(60);

/// A worker's request for the hardware address to which datagrams between two IP addresses go.
pub(super) struct NextHopRequest {
    pub(super) worker: usize,
    pub(super) addresses: Addresses,
}

/// One worker's AF_XDP socket, with the next hops that it knows.
pub(super) struct XdpPath {
    worker: usize,
    sender: XdpSender,
    pub(super) next_hops: NextHops,
    requests: Sender<NextHopRequest>,
    next_warning: Moment,
}

impl XdpPath {
    pub(super) fn new(worker: usize, sender: XdpSender, requests: Sender<NextHopRequest>) -> Self {
        let next_hops = NextHops::default();
        Self { worker, sender, next_hops, requests, next_warning: Moment::START }
    }

    /// Queues a datagram for AF_XDP. Returns false if the ordinary socket must send it instead.
    pub(super) fn push(&mut self, now: Moment, ends: Ends, port: u16, datagram: &[u8]) -> bool {
        let addresses = (ends.local.to_canonical(), ends.peer.ip().to_canonical());
        match self.next_hops.look_up(now, addresses) {
            Lookup::Found(hop) => self.sender.push(hop, ends, port, datagram),
            Lookup::Unknown => false,
            Lookup::Ask => {
                let _ = self.requests.try_send(NextHopRequest { worker: self.worker, addresses });
                false
            }
        }
    }

    /// Has the kernel send what is queued. If datagrams still wait in the ring, returns how soon to
    /// call this again.
    pub(super) fn flush(&mut self, now: Moment) -> Option<Duration> {
        self.sender.flush();
        if let Some(error) = self.sender.take_failure() {
            // The kernel forgets its neighbours on an interface that is down or has no carrier, so
            // AF_XDP is used again only when the ordinary socket has found them again.
            self.next_hops.forget(now);
            if now >= self.next_warning {
                self.next_warning = now + WARNING_PAUSE;
                tracing::warn!(
                    worker = self.worker,
                    "AF_XDP cannot send: {error}. The lane uses its ordinary sockets meanwhile"
                );
            }
        }
        self.sender.is_congested().then_some(RETRY_PAUSE)
    }
}
