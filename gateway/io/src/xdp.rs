//! Sending datagrams through an AF_XDP socket, past the kernel's stack. It needs no eBPF program,
//! since nothing is received this way.

use std::io;
use std::net::IpAddr;

use etherparse::{EtherType, Ethernet2Header, IpNumber, Ipv4Header, Ipv6Header, UdpHeader};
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
    /// Room for one packet's headers.
    headers: Vec<u8>,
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
        Ok(Self { rings, socket, pending, memory, headers: Vec::new() })
    }

    /// Queues a datagram from `port`, until [`Self::flush`] at the latest. False if there is no room
    /// for it, so that the ordinary socket must send it.
    pub fn push(&mut self, hop: NextHop, ends: Ends, port: u16, datagram: &[u8]) -> bool {
        self.headers.clear();
        if write_headers(&mut self.headers, hop, ends, port, datagram).is_none() {
            return false;
        }
        // SAFETY: the packet goes to `pending` or back to `memory`, so it does not outlive that.
        let Some(mut packet) = (unsafe { self.memory.alloc() }) else { return false };
        if packet.append(&self.headers).and_then(|()| packet.append(datagram)).is_err() {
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

/// Appends the Ethernet, IP and UDP headers of `datagram`. `None` if no packet can carry it.
///
/// etherparse's `PacketBuilder` would be shorter, but each of its steps copies the kilobytes that
/// IPv6 extensions could take.
fn write_headers(
    out: &mut Vec<u8>,
    hop: NextHop,
    ends: Ends,
    port: u16,
    datagram: &[u8],
) -> Option<()> {
    let ethernet = |ether_type| {
        Ethernet2Header { source: hop.source, destination: hop.destination, ether_type }.to_bytes()
    };
    let udp_bytes = u16::try_from(UdpHeader::LEN + datagram.len()).ok()?;
    let udp = match (ends.local.to_canonical(), ends.peer.ip().to_canonical()) {
        (IpAddr::V4(local), IpAddr::V4(peer)) => {
            let mut ip =
                Ipv4Header::new(udp_bytes, HOP_LIMIT, IpNumber::UDP, local.octets(), peer.octets())
                    .ok()?;
            ip.header_checksum = ip.calc_header_checksum();
            out.extend_from_slice(&ethernet(EtherType::IPV4));
            out.extend_from_slice(&ip.to_bytes());
            UdpHeader::with_ipv4_checksum(port, ends.peer.port(), &ip, datagram).ok()?
        }
        (IpAddr::V6(local), IpAddr::V6(peer)) => {
            let ip = Ipv6Header {
                payload_length: udp_bytes,
                next_header: IpNumber::UDP,
                hop_limit: HOP_LIMIT,
                source: local.octets(),
                destination: peer.octets(),
                ..Ipv6Header::default()
            };
            out.extend_from_slice(&ethernet(EtherType::IPV6));
            out.extend_from_slice(&ip.to_bytes());
            UdpHeader::with_ipv6_checksum(port, ends.peer.port(), &ip, datagram).ok()?
        }
        _ => return None,
    };
    out.extend_from_slice(&udp.to_bytes());
    Some(())
}

/// The system's own error, whose kind tells the caller what to advise.
fn cause(error: xdp::socket::SocketError) -> io::Error {
    let source = std::error::Error::source(&error).and_then(|it| it.downcast_ref::<io::Error>());
    match source.and_then(io::Error::raw_os_error) {
        Some(code) => io::Error::from_raw_os_error(code),
        None => io::Error::other(error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use etherparse::PacketBuilder;

    use super::*;

    #[test]
    fn the_headers_are_those_of_the_packet_builder() {
        let hop = NextHop { source: [1; 6], destination: [2; 6] };
        let ethernet = || PacketBuilder::ethernet2(hop.source, hop.destination);
        let ipv4 = || ethernet().ipv4([192, 0, 2, 1], [192, 0, 2, 2], HOP_LIMIT);
        let ipv6 = ethernet().ipv6([3; 16], [4; 16], HOP_LIMIT);
        let cases = [
            ("192.0.2.1", "192.0.2.2:9", ipv4()),
            ("::ffff:192.0.2.1", "[::ffff:192.0.2.2]:9", ipv4()),
            ("303:303:303:303:303:303:303:303", "[404:404:404:404:404:404:404:404]:9", ipv6),
        ];
        for (local, peer, builder) in cases {
            let ends = Ends { local: local.parse().unwrap(), peer: peer.parse().unwrap() };
            let mut packet = Vec::new();
            write_headers(&mut packet, hop, ends, 7400, b"odd").unwrap();
            packet.extend_from_slice(b"odd");
            let mut expected = Vec::new();
            builder.udp(7400, 9).write(&mut expected, b"odd").unwrap();
            assert_eq!(packet, expected, "{peer}");
        }
    }
}
