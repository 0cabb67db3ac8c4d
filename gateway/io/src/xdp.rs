//! Sending datagrams through an AF_XDP socket, past the kernel's stack. It needs no eBPF program,
//! since nothing is received this way.

use std::io;
use std::net::IpAddr;

use etherparse::PacketBuilder;
use xdp::slab::{HeapSlab, Slab};
use xdp::socket::{XdpSocket, XdpSocketBuilder};
use xdp::umem::{FrameSize, UmemCfgBuilder};
use xdp::{RingConfigBuilder, Rings, Umem};

use crate::Ends;

/// 2 MiB of locked memory for each socket.
const FRAMES: u32 = 1024;
/// In copy mode the kernel sends this many packets for each system call.
const PACKETS_PER_CALL: usize = 32;
const HOP_LIMIT: u8 = 64;

/// The Ethernet addresses that lead to a peer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NextHop {
    /// The interface's own.
    pub source: [u8; 6],
    /// That of the router, or of the peer itself.
    pub destination: [u8; 6],
}

/// A socket on one queue of one interface, in copy mode.
pub struct XdpSender {
    // The rings and the socket refer to the memory, so it is dropped last.
    rings: Rings,
    socket: XdpSocket,
    /// Packets that are not in the ring yet.
    pending: HeapSlab,
    memory: Umem,
    packet: Vec<u8>,
}

// SAFETY: its pointers lead only into mappings that it owns, and none belongs to a thread.
unsafe impl Send for XdpSender {}

impl XdpSender {
    /// It fails without `CAP_NET_RAW`, or if the queue is in use or does not exist.
    pub fn bind(interface_index: u32, queue: u32) -> io::Result<Self> {
        let frames = UmemCfgBuilder {
            frame_size: FrameSize::TwoK,
            frame_count: FRAMES,
            ..Default::default()
        };
        let memory = Umem::map(frames.build().map_err(io::Error::other)?)?;
        let counts = RingConfigBuilder {
            rx_count: 0,
            tx_count: FRAMES,
            fill_count: 1,
            completion_count: FRAMES,
        };
        let counts = counts.build().map_err(io::Error::other)?;
        let mut builder = XdpSocketBuilder::new().map_err(cause)?;
        let (rings, mut flags) = builder.build_rings(&memory, counts).map_err(cause)?;
        flags.force_copy();
        let interface = xdp::nic::NicIndex::new(interface_index);
        let socket = builder.bind(interface, queue, flags).map_err(cause)?;
        let pending = HeapSlab::with_capacity(PACKETS_PER_CALL);
        Ok(Self { rings, socket, pending, memory, packet: Vec::new() })
    }

    /// Queues a datagram from `port`, until [`Self::flush`] at the latest. False if there is no room
    /// for it, so that the ordinary socket must send it.
    pub fn push(&mut self, hop: NextHop, ends: Ends, port: u16, datagram: &[u8]) -> bool {
        let ethernet = PacketBuilder::ethernet2(hop.source, hop.destination);
        let ip = match (ends.local.to_canonical(), ends.peer.ip().to_canonical()) {
            (IpAddr::V4(local), IpAddr::V4(peer)) => {
                ethernet.ipv4(local.octets(), peer.octets(), HOP_LIMIT)
            }
            (IpAddr::V6(local), IpAddr::V6(peer)) => {
                ethernet.ipv6(local.octets(), peer.octets(), HOP_LIMIT)
            }
            _ => return false,
        };
        self.packet.clear();
        if ip.udp(port, ends.peer.port()).write(&mut self.packet, datagram).is_err() {
            return false;
        }
        // SAFETY: the packet goes to `pending` or back to `memory`, so it does not outlive that.
        let Some(mut packet) = (unsafe { self.memory.alloc() }) else { return false };
        if packet.append(&self.packet).is_err() {
            self.memory.free_packet(packet);
            return false;
        }
        let overflow = self.pending.push_front(packet);
        assert!(overflow.is_none(), "a full batch is flushed at once");
        if self.pending.len() == PACKETS_PER_CALL {
            self.flush();
        }
        true
    }

    /// Has the kernel send what is queued, and takes back the memory of what it has sent.
    pub fn flush(&mut self) {
        if self.memory.outstanding() == 0 {
            return;
        }
        let ring = self.rings.tx_ring.as_mut().expect("it was built with one");
        // SAFETY: the packets are from this socket's memory. The ring has a place for every frame.
        unsafe { ring.send(&mut self.pending) };
        let nothing = std::ptr::null();
        // SAFETY: it passes no memory. After a failure the packets stay in the ring for the next call.
        unsafe {
            libc::sendto(self.socket.raw_fd(), nothing, 0, libc::MSG_DONTWAIT, nothing.cast(), 0)
        };
        self.rings.completion_ring.dequeue(&mut self.memory, FRAMES as usize);
    }
}

/// The system's own error, whose kind tells the caller what to advise.
fn cause(error: xdp::socket::SocketError) -> io::Error {
    let source = std::error::Error::source(&error).and_then(|it| it.downcast_ref::<io::Error>());
    match source.and_then(io::Error::raw_os_error) {
        Some(code) => io::Error::from_raw_os_error(code),
        None => io::Error::other(error.to_string()),
    }
}
