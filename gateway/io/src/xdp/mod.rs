//! Sending datagrams through an AF_XDP socket, past the kernel's stack. It needs no eBPF program,
//! since nothing is received this way.

mod queues;
mod transmit;

use std::io;
use std::net::IpAddr;
use std::os::fd::{AsFd, BorrowedFd};

use etherparse::{EtherType, Ethernet2Header, IpNumber, Ipv4Header, Ipv6Header, UdpHeader};
use rustix::io::Errno;
use socket2::SockRef;
use xdp::slab::{HeapSlab, Slab};
use xdp::socket::{XdpSocket, XdpSocketBuilder};
use xdp::umem::{FrameSize, UmemCfgBuilder};
use xdp::{RingConfigBuilder, Rings, Umem};

pub use self::queues::active_send_queues;
use self::transmit::{PACKETS_PER_CALL, RingState, transmit};
use crate::{DatagramSocket, Ends};

const FRAMES: u32 = 1024;
/// Linux 6.1 gives back places in the send ring only when it has used up all the entries that it
/// last saw (`xskq_cons_peek_desc`), though it gives back each frame at once. So a ring may hold a
/// used entry for every frame, and a new one too.
const SEND_RING_ENTRIES: u32 = 2 * FRAMES;
const HOP_LIMIT: u8 = 64;

/// The Ethernet addresses that lead to a peer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NextHop {
    /// The interface's own address.
    pub source: [u8; 6],
    /// The address of the router, or of the peer itself.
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
    /// At most this many packets are in the ring, and not yet taken by the kernel.
    queued: usize,
    state: RingState,
    /// A failure that [`Self::take_failure`] has not returned yet.
    new_failure: Option<Errno>,
    /// Room for one packet's headers.
    headers: Vec<u8>,
}

// SAFETY: the sender's raw pointers lead only into mappings that it owns, and none of those is tied
// to the thread that made it.
unsafe impl Send for XdpSender {}

impl XdpSender {
    /// The memory that each socket locks, for its frames of 2 KiB.
    pub const LOCKED_BYTES: u64 = FRAMES as u64 * 2048;

    /// Binds a socket to one queue of an interface. Fails without `CAP_NET_RAW`, or if the queue is
    /// in use or does not exist.
    pub fn bind(interface_index: u32, queue: u32) -> io::Result<Self> {
        let frames = UmemCfgBuilder {
            frame_size: FrameSize::TwoK,
            frame_count: FRAMES,
            ..Default::default()
        };
        let memory = Umem::map(frames.build().map_err(io::Error::other)?)?;
        let counts = RingConfigBuilder {
            rx_count: 0,
            tx_count: SEND_RING_ENTRIES,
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
        // Packets count against this buffer until the card has sent them.
        SockRef::from(&descriptor(&socket)).set_send_buffer_size(DatagramSocket::BUFFER_BYTES)?;
        Ok(Self {
            rings,
            socket,
            pending,
            memory,
            queued: 0,
            state: RingState::Empty,
            new_failure: None,
            headers: Vec::new(),
        })
    }

    /// Queues a datagram from `port`, until [`Self::flush`] at the latest. False if there is no room
    /// for it or the interface does not send, so that the ordinary socket must send it.
    pub fn push(&mut self, hop: NextHop, ends: Ends, port: u16, datagram: &[u8]) -> bool {
        if matches!(self.state, RingState::Failed(_)) || self.pending.available() == 0 {
            return false;
        }
        if self.memory.allocatable() == 0 {
            self.reclaim_frames();
        }
        self.headers.clear();
        if write_headers(&mut self.headers, hop, ends, port, datagram).is_none() {
            return false;
        }
        // SAFETY: a packet must not outlive `memory`. This one is either freed to `memory` below,
        // or put in `pending`, which is dropped before `memory`.
        let Some(mut packet) = (unsafe { self.memory.alloc() }) else { return false };
        if packet.append(&self.headers).and_then(|()| packet.append(datagram)).is_err() {
            self.memory.free_packet(packet);
            return false;
        }
        let overflow = self.pending.push_front(packet);
        assert!(overflow.is_none(), "there was room above");
        if self.pending.len() == PACKETS_PER_CALL {
            self.submit();
            self.transmit(1);
        }
        true
    }

    /// Has the kernel send what is queued. It makes no system call if nothing is.
    pub fn flush(&mut self) {
        self.submit();
        if self.queued > 0 {
            self.transmit(self.queued.div_ceil(PACKETS_PER_CALL));
        } else {
            self.state = RingState::Empty;
        }
    }

    /// Whether packets wait for the card. They leave only through another [`Self::flush`].
    pub fn is_congested(&self) -> bool {
        self.state == RingState::Congested
    }

    /// Why the interface has stopped sending, once for each time that it has.
    pub fn take_failure(&mut self) -> Option<io::Error> {
        self.new_failure.take().map(|errno| match errno {
            Errno::BUSY => io::Error::other("the interface drops every packet, as without carrier"),
            errno => errno.into(),
        })
    }

    /// Moves the pending packets to the ring.
    fn submit(&mut self) {
        let ring = self.rings.tx_ring.as_mut().expect("it was built with one");
        // SAFETY: every packet in `pending` was allocated from `memory`, with which this ring was
        // built.
        let submitted = unsafe { ring.send(&mut self.pending) };
        self.queued = (self.queued + submitted).min(self.memory.outstanding());
    }

    fn transmit(&mut self, batches: usize) {
        let state = transmit(&mut self.queued, batches, || ask_to_send(&self.socket));
        if let RingState::Failed(errno) = state
            && state != self.state
        {
            self.new_failure = Some(errno);
        }
        self.state = state;
        self.reclaim_frames();
    }

    fn reclaim_frames(&mut self) {
        self.rings.completion_ring.dequeue(&mut self.memory, FRAMES as usize);
    }
}

impl AsFd for XdpSender {
    fn as_fd(&self) -> BorrowedFd<'_> {
        descriptor(&self.socket)
    }
}

fn ask_to_send(socket: &XdpSocket) -> Result<(), Errno> {
    let nothing = std::ptr::null();
    // SAFETY: both pointers are null with a length of zero, so the kernel reads no memory.
    match unsafe {
        libc::sendto(socket.raw_fd(), nothing, 0, libc::MSG_DONTWAIT, nothing.cast(), 0)
    } {
        0.. => Ok(()),
        _ => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
    }
}

fn descriptor(socket: &XdpSocket) -> BorrowedFd<'_> {
    // SAFETY: the socket owns this descriptor, and is borrowed for as long as the result.
    unsafe { BorrowedFd::borrow_raw(socket.raw_fd()) }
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
