//! UDP sockets that move a batch of datagrams with each system call, whichever driver watches them.

use std::io;
use std::mem::zeroed;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use socket2::{Domain, SockRef, Socket, Type};

const BATCH: usize = 64;
/// A longer datagram is cut here, and then fails authentication.
const SLOT_BYTES: usize = 1280;

/// The addresses of a datagram. On a socket that serves both families, IPv4 ones are mapped to IPv6.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Ends {
    /// This host's address.
    pub local: IpAddr,
    /// The peer's address and port.
    pub peer: SocketAddr,
}

/// The outcome of [`DatagramSocket::bind_group`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Binding {
    /// This call has bound the group.
    Bound,
    /// There was nothing to do.
    AlreadyBound,
    /// Another group still has the port, as a gateway's does until it has exited. Try again later.
    PortIsTaken,
}

/// What the kernel reads or writes beside one datagram's bytes.
#[repr(C)]
struct Envelope {
    control: libc::cmsghdr,
    /// An `in_pktinfo` or an `in6_pktinfo`, with padding.
    packet_info: [u8; 24],
    /// A `sockaddr_in` fits too.
    name: libc::sockaddr_in6,
    bytes: libc::iovec,
}

const CONTROL_BYTES: usize = std::mem::offset_of!(Envelope, name);

/// One worker's socket.
pub struct DatagramSocket {
    socket: OwnedFd,
    address: SocketAddr,
    /// False while the socket is not known to be bound. A send would then bind it to a random port.
    may_send: bool,
    slots: Box<[[u8; SLOT_BYTES]]>,
}

impl DatagramSocket {
    /// The buffer size that the socket asks for in each direction. The kernel cuts that down to
    /// `net.core.rmem_max` and `wmem_max`.
    pub const BUFFER_BYTES: usize = 4 << 20;

    /// Makes a socket for `address`, which receives nothing until [`Self::bind_group`] has bound it.
    pub fn open(address: SocketAddr, is_only_v6: bool) -> io::Result<OwnedFd> {
        let socket = new_socket(address, is_only_v6)?;
        if address.is_ipv6() {
            set_option(&socket, libc::IPPROTO_IPV6, libc::IPV6_RECVPKTINFO, &1)?;
        } else {
            set_option(&socket, libc::IPPROTO_IP, libc::IP_PKTINFO, &1)?;
        }
        socket.set_recv_buffer_size(Self::BUFFER_BYTES)?;
        socket.set_send_buffer_size(Self::BUFFER_BYTES)?;
        socket.set_reuse_port(true)?;
        Ok(socket.into())
    }

    /// Binds sockets from [`Self::open`] to one port, unless they are bound already. The kernel
    /// then gives each datagram to the socket whose place in `group` is the datagram's first byte.
    ///
    /// The kernel numbers the sockets of a port together, whichever process they belong to, and
    /// moves the last into the place of one that closes. So a group that joined another would lose
    /// its order for good, and this binds nothing while the port has other sockets.
    pub fn bind_group(group: &[BorrowedFd<'_>], address: SocketAddr) -> io::Result<Binding> {
        let mut binding = Binding::AlreadyBound;
        for (place, socket) in group.iter().enumerate() {
            let socket = SockRef::from(socket);
            if is_bound(&socket)? {
                continue;
            }
            if place == 0 && has_another_group(address, address.is_ipv6() && socket.only_v6()?)? {
                return Ok(Binding::PortIsTaken);
            }
            socket.bind(&address.into())?;
            steer_by_first_byte(&socket)?;
            binding = Binding::Bound;
        }
        Ok(binding)
    }

    /// Takes over a socket from [`Self::open`], which is or will be bound to `address`.
    pub fn new(socket: OwnedFd, address: SocketAddr) -> io::Result<Self> {
        let may_send = is_bound(&SockRef::from(&socket))?;
        Ok(Self { socket, address, may_send, slots: vec![[0; SLOT_BYTES]; BATCH].into() })
    }

    /// The port that it is bound to.
    pub fn port(&self) -> u16 {
        self.address.port()
    }

    /// Passes up to one batch of waiting datagrams to `sink`. Returns true if more may wait.
    pub fn receive(&mut self, mut sink: impl FnMut(Ends, &mut [u8])) -> bool {
        // SAFETY: both types hold only integers and raw pointers, for which all-zero bytes are
        // valid.
        let (mut envelopes, mut headers): ([Envelope; BATCH], [libc::mmsghdr; BATCH]) =
            unsafe { zeroed() };
        for ((envelope, header), slot) in
            envelopes.iter_mut().zip(&mut headers).zip(&mut self.slots)
        {
            envelope.bytes =
                libc::iovec { iov_base: slot.as_mut_ptr().cast(), iov_len: SLOT_BYTES };
            envelope.lend_to(&mut header.msg_hdr, CONTROL_BYTES);
        }
        let fd = self.socket.as_raw_fd();
        // SAFETY: each header points at its own envelope and slot, with their true lengths, and those
        // outlive the call.
        let count = unsafe {
            libc::recvmmsg(fd, headers.as_mut_ptr(), BATCH as _, 0, std::ptr::null_mut())
        };
        let count = usize::try_from(count).unwrap_or(0);
        self.may_send |= count > 0;
        for index in 0..count {
            let length = headers[index].msg_len as usize;
            sink(envelopes[index].ends(self.address.is_ipv6()), &mut self.slots[index][..length]);
        }
        count == BATCH
    }

    /// Sends `datagrams` without waiting. What the kernel does not take is lost, as on any path.
    pub fn send<'a>(&self, datagrams: impl IntoIterator<Item = (Ends, &'a [u8])>) {
        let mut datagrams = datagrams.into_iter().peekable();
        while self.may_send && datagrams.peek().is_some() {
            // SAFETY: both types hold only integers and raw pointers, for which all-zero bytes are
            // valid.
            let (mut envelopes, mut headers): ([Envelope; BATCH], [libc::mmsghdr; BATCH]) =
                unsafe { zeroed() };
            let mut count = 0;
            for (ends, bytes) in datagrams.by_ref().take(BATCH) {
                envelopes[count].address(ends, bytes);
                let control_bytes = self.control_bytes(&envelopes[count]);
                envelopes[count].lend_to(&mut headers[count].msg_hdr, control_bytes);
                count += 1;
            }
            self.send_batch(&mut headers[..count]);
        }
    }

    /// How much of an outgoing envelope's control message the kernel is given. A socket that is bound
    /// to one address needs none. With the padding, the kernel would allocate for each datagram.
    fn control_bytes(&self, envelope: &Envelope) -> usize {
        if self.address.ip().to_canonical().is_unspecified() {
            envelope.control.cmsg_len as _
        } else {
            0
        }
    }

    fn send_batch(&self, mut headers: &mut [libc::mmsghdr]) {
        while !headers.is_empty() {
            let fd = self.socket.as_raw_fd();
            // SAFETY: each header points at an envelope and at bytes that the caller keeps, and the
            // kernel only reads those.
            let sent = unsafe { libc::sendmmsg(fd, headers.as_mut_ptr(), headers.len() as _, 0) };
            // A failure concerns the first datagram alone.
            headers = &mut headers[sent.max(1) as usize..];
        }
    }
}

impl AsFd for DatagramSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Envelope {
    fn lend_to(&mut self, header: &mut libc::msghdr, control_bytes: usize) {
        assert!(control_bytes <= CONTROL_BYTES);
        let this: *mut Self = self;
        header.msg_control = this.cast();
        header.msg_controllen = control_bytes as _;
        // SAFETY: `this` comes from a reference, so it points at a whole envelope, and the block
        // only takes the addresses of that envelope's fields.
        unsafe {
            header.msg_name = (&raw mut (*this).name).cast();
            header.msg_iov = &raw mut (*this).bytes;
        }
        header.msg_namelen = size_of::<libc::sockaddr_in6>() as _;
        header.msg_iovlen = 1;
    }

    /// A `sockaddr_in` has its port where a `sockaddr_in6` does, and its address at `sin6_flowinfo`.
    fn ends(&self, is_ipv6: bool) -> Ends {
        let port = u16::from_be(self.name.sin6_port);
        if is_ipv6 {
            let local = Ipv6Addr::from(std::array::from_fn::<u8, 16, _>(|at| self.packet_info[at]));
            let peer = Ipv6Addr::from(self.name.sin6_addr.s6_addr);
            let peer = SocketAddrV6::new(peer, port, 0, self.name.sin6_scope_id);
            return Ends { local: local.into(), peer: peer.into() };
        }
        let local = Ipv4Addr::from(std::array::from_fn::<u8, 4, _>(|at| self.packet_info[4 + at]));
        let peer = Ipv4Addr::from(self.name.sin6_flowinfo.to_ne_bytes());
        Ends { local: local.into(), peer: (peer, port).into() }
    }

    fn address(&mut self, ends: Ends, bytes: &[u8]) {
        self.bytes =
            libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        self.name.sin6_port = ends.peer.port().to_be();
        match ends.peer {
            SocketAddr::V4(peer) => {
                self.name.sin6_family = libc::AF_INET as _;
                self.name.sin6_flowinfo = u32::from_ne_bytes(peer.ip().octets());
            }
            SocketAddr::V6(peer) => {
                self.name.sin6_family = libc::AF_INET6 as _;
                self.name.sin6_addr.s6_addr = peer.ip().octets();
                self.name.sin6_scope_id = peer.scope_id();
            }
        }
        let info_bytes = match ends.local {
            IpAddr::V4(local) => {
                self.control.cmsg_level = libc::IPPROTO_IP;
                self.control.cmsg_type = libc::IP_PKTINFO;
                self.packet_info[4..8].copy_from_slice(&local.octets());
                size_of::<libc::in_pktinfo>()
            }
            IpAddr::V6(local) => {
                self.control.cmsg_level = libc::IPPROTO_IPV6;
                self.control.cmsg_type = libc::IPV6_PKTINFO;
                self.packet_info[..16].copy_from_slice(&local.octets());
                size_of::<libc::in6_pktinfo>()
            }
        };
        self.control.cmsg_len = (size_of::<libc::cmsghdr>() + info_bytes) as _;
    }
}

fn new_socket(address: SocketAddr, is_only_v6: bool) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM.nonblocking(), None)?;
    if address.is_ipv6() {
        socket.set_only_v6(is_only_v6)?;
    }
    Ok(socket)
}

fn is_bound(socket: &Socket) -> io::Result<bool> {
    Ok(socket.local_addr()?.as_socket().is_some_and(|address| address.port() != 0))
}

/// Whether other sockets are bound to the port. Fails if the port belongs to a socket that shares
/// it with nobody, or to another user.
fn has_another_group(address: SocketAddr, is_only_v6: bool) -> io::Result<bool> {
    let trial = new_socket(address, is_only_v6)?;
    match trial.bind(&address.into()) {
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
        outcome => return outcome.map(|()| false),
    }
    // The trial joins that group as its last socket, so its leaving changes no other's place.
    trial.set_reuse_port(true)?;
    trial.bind(&address.into()).map(|()| true)
}

fn steer_by_first_byte(socket: &Socket) -> io::Result<()> {
    let step = |code: u32| libc::sock_filter { code: code as u16, jt: 0, jf: 0, k: 0 };
    let mut steps =
        [step(libc::BPF_LD | libc::BPF_B | libc::BPF_ABS), step(libc::BPF_RET | libc::BPF_A)];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    set_option(socket, libc::SOL_SOCKET, libc::SO_ATTACH_REUSEPORT_CBPF, &program)
}

fn set_option<T>(
    socket: &Socket,
    level: libc::c_int,
    name: libc::c_int,
    value: &T,
) -> io::Result<()> {
    let length = size_of::<T>() as libc::socklen_t;
    let place = std::ptr::from_ref(value).cast();
    // SAFETY: the kernel reads `length` bytes of `value`, and what those point at, during the call.
    match unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, place, length) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
