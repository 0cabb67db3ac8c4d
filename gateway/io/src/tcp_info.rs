//! What the kernel knows of a TCP connection.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

/// Places in Linux's `struct tcp_info`, counted in 32-bit words. The structure only ever grows, and
/// the C libraries' copies of it end too early.
const RTT: usize = 17;
const TOTAL_RETRANS: usize = 25;
const SEGS_OUT: usize = 34;

/// The kernel's view of the path to a connection's peer, which may be a proxy.
#[derive(Debug, Clone, Copy)]
pub struct TcpInfo {
    /// The smoothed round-trip time.
    pub round_trip: Duration,
    /// The share of all its segments that were sent again, from 0 to 1.
    pub retransmitted: f64,
    /// The bytes that the kernel holds until the peer acknowledges them.
    pub unacknowledged_bytes: usize,
}

impl TcpInfo {
    /// Asks the kernel about `socket`. Returns `None` if it is not a TCP socket.
    pub fn of(socket: BorrowedFd<'_>) -> Option<Self> {
        let mut words = [0_u32; SEGS_OUT + 1];
        let mut length = size_of_val(&words) as libc::socklen_t;
        let mut queued: libc::c_int = 0;
        let fd = socket.as_raw_fd();
        let place = words.as_mut_ptr().cast();
        // SAFETY: the kernel writes at most `length` bytes to `words`, and one integer to `queued`.
        let has_failed = unsafe {
            libc::getsockopt(fd, libc::IPPROTO_TCP, libc::TCP_INFO, place, &raw mut length) != 0
                || libc::ioctl(fd, libc::TIOCOUTQ, &raw mut queued) != 0
        };
        (!has_failed).then(|| Self {
            round_trip: Duration::from_micros(words[RTT].into()),
            retransmitted: f64::from(words[TOTAL_RETRANS]) / f64::from(words[SEGS_OUT].max(1)),
            unacknowledged_bytes: queued as usize,
        })
    }
}
