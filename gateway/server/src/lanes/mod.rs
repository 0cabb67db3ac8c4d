//! A worker's datagram sockets: one for each address in `listen`, and perhaps one for AF_XDP.

mod netlink;
mod next_hops;
mod xdp;
pub(crate) mod xdp_thread;

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use fangate_gateway_core::{Datagrams, LanePath, Moment};
use fangate_gateway_io::{DatagramSocket, Driver, Ends};

use self::xdp::XdpPath;

/// A turn reads at most this many batches from a socket, so that a flood delays no send for long.
const BATCHES_PER_TURN: usize = 8;

struct LaneSocket {
    socket: DatagramSocket,
    /// Whether the driver has found datagrams in the socket since it was last read.
    is_readable: bool,
}

/// A thread's datagram sockets. Only a worker has any, and only if the setting `lane` is on.
#[derive(Default)]
pub(crate) struct Lanes {
    sockets: Vec<LaneSocket>,
    xdp: Option<XdpPath>,
}

impl Lanes {
    pub(crate) fn new(sockets: Vec<DatagramSocket>) -> Self {
        let sockets = sockets.into_iter().map(|socket| LaneSocket { socket, is_readable: false });
        Self { sockets: sockets.collect(), xdp: None }
    }

    /// Starts receiving. In a live upgrade this must wait for the commit, because until then the
    /// datagrams belong to the old process.
    pub(crate) fn open(&self, driver: &mut dyn Driver) -> io::Result<()> {
        for LaneSocket { socket, .. } in &self.sockets {
            driver.watch(socket.as_fd().try_clone_to_owned()?)?;
        }
        Ok(())
    }

    pub(crate) fn note_readable(&mut self, socket: usize) {
        self.sockets[socket].is_readable = true;
    }

    pub(crate) fn receive(&mut self, mut sink: impl FnMut(LanePath, &mut [u8])) {
        for (index, LaneSocket { socket, is_readable }) in self.sockets.iter_mut().enumerate() {
            let mut deliver = |Ends { local, peer }, datagram: &mut [u8]| {
                sink(LanePath { socket: index as u8, local, peer }, datagram);
            };
            let mut batches = if std::mem::take(is_readable) { BATCHES_PER_TURN } else { 0 };
            while batches > 0 && socket.receive(&mut deliver) {
                batches -= 1;
            }
        }
    }

    /// Sends all of `datagrams`, and returns how many go through AF_XDP. Those may wait for
    /// [`Self::flush`].
    pub(crate) fn send(&mut self, now: Moment, datagrams: &Datagrams) -> u64 {
        let mut by_xdp = 0;
        for (index, LaneSocket { socket, .. }) in self.sockets.iter().enumerate() {
            let own = datagrams.iter().filter(|(path, _)| usize::from(path.socket) == index);
            let own =
                own.map(|(LanePath { local, peer, .. }, bytes)| (Ends { local, peer }, bytes));
            socket.send(own.filter(|&(ends, bytes)| {
                let xdp = self.xdp.as_mut();
                let is_taken = xdp.is_some_and(|xdp| xdp.push(now, ends, socket.port(), bytes));
                by_xdp += u64::from(is_taken);
                !is_taken
            }));
        }
        by_xdp
    }

    /// Flushes the AF_XDP socket, and must be called on every turn. If datagrams still wait, it
    /// returns how soon the next turn must come.
    pub(crate) fn flush(&mut self, now: Moment) -> Option<Duration> {
        self.xdp.as_mut()?.flush(now)
    }
}
