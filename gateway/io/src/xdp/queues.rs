//! How many of an interface's queues are active, as `ethtool -l` shows them.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;

/// From `linux/ethtool.h`.
const ETHTOOL_GCHANNELS: u32 = 0x3c;

/// `struct ethtool_channels`.
#[repr(C)]
#[derive(Default)]
struct Channels {
    command: u32,
    maxima: [u32; 4],
    receive_count: u32,
    send_count: u32,
    other_count: u32,
    combined_count: u32,
}

/// The number of queues that the interface can send on. It fails if the driver does not tell.
///
/// The `xdp` crate asks the same, but leaves out the combined queues that most cards have.
pub fn active_send_queues(interface: &str) -> io::Result<u32> {
    let mut ifr_name = [0; libc::IFNAMSIZ];
    if interface.len() >= ifr_name.len() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    for (place, byte) in ifr_name.iter_mut().zip(interface.bytes()) {
        *place = byte as libc::c_char;
    }
    let mut channels = Channels { command: ETHTOOL_GCHANNELS, ..Channels::default() };
    // SAFETY: `ifreq` holds only integers and raw pointers, for which all-zero bytes are valid.
    let mut request = libc::ifreq { ifr_name, ..unsafe { std::mem::zeroed() } };
    request.ifr_ifru.ifru_data = (&raw mut channels).cast();
    let socket = UnixDatagram::unbound()?;
    // SAFETY: the name ends with a zero, and the kernel writes only `channels`, which has its layout.
    match unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request) } {
        0 => Ok(channels.send_count + channels.combined_count),
        _ => Err(io::Error::last_os_error()),
    }
}
