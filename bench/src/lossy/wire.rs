//! A path with delay and loss, which TCP and UDP meet alike.
//!
//! It is a tun device whose every packet comes back with its two addresses swapped. So what a
//! client sends to [`FAR`] reaches the gateway at [`NEAR`], and the answer returns the same way. A
//! swap changes no checksum.

use std::collections::VecDeque;
use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};
use tun_tap::{Iface, Mode};

use crate::namespaces::ip;

pub(super) const NEAR: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
pub(super) const FAR: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 2);
/// Each way.
pub(super) const DELAY: Duration = Duration::from_millis(40);
/// How many packets in a row a burst takes from one flow, on average.
const BURST_PACKETS: f64 = 3.0;

/// How packets are lost, each way.
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Loss {
    /// From 0 to 1.
    pub(super) share: f64,
    pub(super) in_bursts: bool,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) loss: Loss,
    /// Of every packet that entered, lost or not, with its IP header.
    pub(super) bytes: u64,
}

/// Its thread ends when this is dropped.
pub(super) struct Wire(Arc<Mutex<State>>);

impl Wire {
    /// It needs a network namespace of this process's own.
    pub(super) fn lay() -> Result<Self> {
        let device = Iface::without_packet_info("lossy", Mode::Tun)
            .context("cannot make a tun device; /dev/net/tun must exist and be writable")?;
        ip("link set lo up")?;
        ip(&format!("address add {NEAR}/24 dev lossy"))?;
        ip("link set lossy txqueuelen 10000 up")?;
        let wire = Self(Arc::default());
        let state = Arc::downgrade(&wire.0);
        // The crate gives only a number, which this turns into a descriptor that is safe to use.
        let this_process = pidfd_open(getpid(), PidfdFlags::empty())?;
        let device = pidfd_getfd(this_process, device.as_raw_fd(), PidfdGetfdFlags::empty())?;
        rustix::io::ioctl_fionbio(&device, true)?;
        std::thread::Builder::new().name("wire".into()).spawn(move || carry(&device, &state))?;
        Ok(wire)
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn carry(device: &OwnedFd, state: &Weak<Mutex<State>>) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut on_the_way: VecDeque<(Instant, Vec<u8>)> = VecDeque::new();
    // The flows that are in a burst, by protocol and ports.
    let mut bursts = hashbrown::HashSet::new();
    let mut buffer = [0; 2048];
    while let Some(state) = state.upgrade() {
        let now = Instant::now();
        while let Some((_, packet)) = on_the_way.pop_front_if(|(due, _)| *due <= now) {
            // What the kernel does not take is lost.
            let _ = rustix::io::write(device, &packet);
        }
        while let Ok(length) = rustix::io::read(device, &mut buffer) {
            // IPv4 without options, which is all that the scenario sends.
            let packet @ [0x45, ..] = &mut buffer[..length] else { continue };
            let Some(&ports) = packet.get(20..).and_then(<[u8]>::first_chunk::<4>) else {
                continue;
            };
            let mut state = state.lock().unwrap_or_else(PoisonError::into_inner);
            state.bytes += length as u64;
            let flow = (packet[9], ports);
            let is_lost = random.f64() < state.loss.chance(bursts.remove(&flow));
            if is_lost {
                bursts.insert(flow);
            } else {
                packet[12..20].rotate_left(4);
                on_the_way.push_back((Instant::now() + DELAY, packet.into()));
            }
        }
        let next = on_the_way.front().map(|(due, _)| due.saturating_duration_since(Instant::now()));
        let timeout = Timespec::try_from(next.unwrap_or(DELAY)).unwrap_or_default();
        let _ = poll(&mut [PollFd::new(device, PollFlags::IN)], Some(&timeout));
    }
}

impl Loss {
    /// That a flow's next packet is lost, given whether its last one was.
    fn chance(self, was_last_lost: bool) -> f64 {
        match (self.in_bursts, was_last_lost) {
            (false, _) => self.share,
            (true, true) => 1.0 - 1.0 / BURST_PACKETS,
            (true, false) => self.share / (1.0 - self.share) / BURST_PACKETS,
        }
    }
}
