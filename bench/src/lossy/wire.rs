//! Puts the kernel's packets through the model of a path, so that TCP and UDP meet it alike.
//!
//! A wire has two /16 networks. Every address of the near one is local, and the far one is routed to
//! a tun device. Each packet comes back from that device with the networks of its two addresses
//! swapped. So what a client sends to the server's far address reaches its near address, and the
//! answer returns the same way. The swap changes no checksum.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use etherparse::{IpNumber, Ipv4HeaderSlice};
use fangate_path::{Conditions, Packet, Path, Profile};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};
use tun_tap::{Iface, Mode};

use super::traffic::{Both, Direction, TCP_BYTES_PER_SECOND};
use crate::namespaces::ip;

/// Each client has an address of its own in a /16 network.
pub(super) const MAX_CLIENTS: usize = 60_000;
const SERVER_HOST: u16 = 1;
const FIRST_CLIENT_HOST: u16 = 2;
/// How soon the thread of an idle wire notices that the wire was dropped.
const IDLE_WAIT: Duration = Duration::from_millis(50);

/// A machine on a wire.
#[derive(Clone, Copy)]
pub(super) enum Host {
    Server,
    Client(usize),
}

/// What has entered a wire, lost or not, with IP headers.
#[derive(Default, Clone, Copy)]
pub(super) struct Volume {
    pub(super) bytes: Both<u64>,
    /// The part of both directions' bytes that was UDP.
    pub(super) udp_bytes: u64,
}

struct State {
    /// One pair for each client, or a single pair that all share.
    paths: Vec<Both<Path>>,
    volume: Volume,
}

/// A simulated network path. Dropping it ends its thread and removes its device.
pub(super) struct Wire {
    number: u8,
    clients: usize,
    state: Arc<Mutex<State>>,
}

impl Wire {
    /// Makes a clean wire. The process needs a network namespace of its own.
    ///
    /// `number` chooses its addresses, and is below 128. Use each number once, because the kernel's
    /// TCP remembers what it has learnt about an address.
    pub(super) fn lay(number: u8, clients: usize) -> Result<Self> {
        assert!(number < 128 && clients <= MAX_CLIENTS);
        let name = format!("lossy{number}");
        let device = Iface::without_packet_info(&name, Mode::Tun)
            .context("cannot make a tun device; /dev/net/tun must exist and be writable")?;
        ip(&format!("link set {name} txqueuelen 10000 up"))?;
        ip(&format!("route add local 10.{}.0.0/16 dev lo", 2 * number))?;
        ip(&format!("route add 10.{}.0.0/16 dev {name}", 2 * number + 1))?;
        let state = State { paths: make_paths(Profile::Clean, clients), volume: Volume::default() };
        let state = Arc::new(Mutex::new(state));
        let shared = Arc::downgrade(&state);
        // The crate gives only a number, which this turns into a descriptor that is safe to use.
        let this_process = pidfd_open(getpid(), PidfdFlags::empty())?;
        let device = pidfd_getfd(this_process, device.as_raw_fd(), PidfdGetfdFlags::empty())
            .context(
                "the system call pidfd_getfd is refused, as in some containers; run this on a host",
            )?;
        rustix::io::ioctl_fionbio(&device, true)?;
        std::thread::Builder::new().name("wire".into()).spawn(move || carry(&device, &shared))?;
        Ok(Self { number, clients, state })
    }

    /// The address that `host` binds its sockets to.
    pub(super) fn near(&self, host: Host) -> Ipv4Addr {
        address(2 * self.number, host)
    }

    /// The address at which the others reach `host` across the wire.
    pub(super) fn far(&self, host: Host) -> Ipv4Addr {
        address(2 * self.number + 1, host)
    }

    pub(super) fn set_profile(&self, profile: Profile) {
        lock(&self.state).paths = make_paths(profile, self.clients);
    }

    /// Lengthens both directions.
    pub(super) fn add_delay(&self, extra: Duration) {
        for pair in &mut lock(&self.state).paths {
            for path in [&mut pair.down, &mut pair.up] {
                let conditions = *path.conditions();
                path.change(Conditions { delay: conditions.delay + extra, ..conditions });
            }
        }
    }

    /// The one-way delay, without any time in a queue.
    pub(super) fn delay(&self) -> Duration {
        lock(&self.state).paths[0].down.conditions().delay
    }

    /// Returns what has entered since the last call.
    pub(super) fn take_volume(&self) -> Volume {
        std::mem::take(&mut lock(&self.state).volume)
    }
}

fn address(network: u8, host: Host) -> Ipv4Addr {
    let [high, low] = match host {
        Host::Server => SERVER_HOST.to_be_bytes(),
        Host::Client(index) => (FIRST_CLIENT_HOST + index as u16).to_be_bytes(),
    };
    Ipv4Addr::new(10, network, high, low)
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The seeds depend only on the client, so every carrier and every run draws the same numbers.
fn make_paths(profile: Profile, clients: usize) -> Vec<Both<Path>> {
    let clients_per_path = if profile == Profile::Shared { clients } else { 1 };
    let make_pair = |index: u64| {
        let conditions = |need: u64| profile.conditions(need * clients_per_path as u64, index);
        Both {
            down: Path::new(conditions(TCP_BYTES_PER_SECOND.down), 2 * index),
            up: Path::new(conditions(TCP_BYTES_PER_SECOND.up), 2 * index + 1),
        }
    };
    (0..(clients / clients_per_path) as u64).map(make_pair).collect()
}

impl State {
    /// Returns the packet's time of arrival, or `None` if it is lost or is not the scenario's.
    fn send(&mut self, now: Duration, packet: &[u8]) -> Option<Duration> {
        let header = Ipv4HeaderSlice::from_slice(packet).ok()?;
        let kind = match header.protocol() {
            IpNumber::UDP => Packet::Datagram,
            IpNumber::TCP => Packet::Segment,
            _ => return None,
        };
        let host = |[_, _, high, low]: [u8; 4]| u16::from_be_bytes([high, low]);
        let (direction, client_host) = match host(header.source()) {
            SERVER_HOST => (Direction::Down, host(header.destination())),
            source => (Direction::Up, source),
        };
        let client = usize::from(client_host.checked_sub(FIRST_CLIENT_HOST)?);
        *self.volume.bytes.get_mut(direction) += packet.len() as u64;
        if kind == Packet::Datagram {
            self.volume.udp_bytes += packet.len() as u64;
        }
        let index = client % self.paths.len();
        self.paths[index].get_mut(direction).send(now, kind, packet.len()).ok()
    }
}

fn carry(device: &OwnedFd, state: &Weak<Mutex<State>>) {
    let began = Instant::now();
    // The key is the time of arrival, and then a count that keeps equal times in order.
    let mut in_flight: BTreeMap<(Duration, u64), Vec<u8>> = BTreeMap::new();
    let mut count = 0;
    let mut buffer = [0; 2048];
    while let Some(state) = state.upgrade() {
        while let Some(first) = in_flight.first_entry().filter(|it| it.key().0 <= began.elapsed()) {
            // What the kernel does not take is lost.
            let _ = rustix::io::write(device, &first.remove());
        }
        while let Ok(length) = rustix::io::read(device, &mut buffer) {
            let packet = &mut buffer[..length];
            if let Some(arrival) = lock(&state).send(began.elapsed(), packet) {
                let (source, destination) = packet[12..20].split_at_mut(4);
                source[..2].swap_with_slice(&mut destination[..2]);
                in_flight.insert((arrival, count), packet.to_vec());
                count += 1;
            }
        }
        let next_arrival = in_flight.keys().next().map(|(arrival, _)| *arrival);
        let wait = next_arrival.map_or(IDLE_WAIT, |time| time.saturating_sub(began.elapsed()));
        let timeout = Timespec::try_from(wait).unwrap_or_default();
        let _ = poll(&mut [PollFd::new(device, PollFlags::IN)], Some(&timeout));
    }
}
