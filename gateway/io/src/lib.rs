//! The gateway's two socket drivers, io_uring and epoll, behind one interface, and its datagram sockets.
//!
//! A driver moves bytes for one thread. It knows nothing of clients, frames or keys. This crate is
//! internal to the gateway and its API is not stable.

mod datagram;
mod epoll;
mod listener;
mod tcp_info;
mod uring;
mod waker;
mod xdp;

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Duration;

pub use datagram::{Binding, DatagramSocket, Ends};
pub use epoll::Epoll;
pub use tcp_info::TcpInfo;
pub use uring::{Uring, UringUnavailable};
pub use waker::Waker;
pub use xdp::{NextHop, XdpSender, active_send_queues};

/// Names a socket within one driver. The caller picks small numbers, and may use one again after
/// [`Event::Closed`] or [`Event::Released`].
pub type SocketId = u32;

/// The pool that a driver receives into.
#[derive(Debug, Clone, Copy)]
pub struct ReceiveBuffers {
    /// How many buffers; a power of two.
    pub count: u16,
    /// The size of each.
    pub bytes_each: u32,
}

/// Something that happened on a socket.
#[derive(Debug)]
pub enum Event<'a> {
    /// A listener, numbered in the order of [`Driver::listen`] calls, has a new connection.
    Accepted(usize, OwnedFd),
    /// A listener could not accept. It backs off briefly, then tries again.
    AcceptFailed(io::Error),
    /// Bytes arrived. Some may still come after [`Driver::pause`] or [`Driver::release`].
    Received(SocketId, &'a [u8]),
    /// The kernel took the whole buffer, or the connection broke and `Ended` will follow.
    Sent(SocketId, Vec<u8>),
    /// Nothing more will arrive.
    Ended(SocketId),
    /// [`Driver::close`] is done.
    Closed(SocketId),
    /// [`Driver::release`] is done.
    Released(SocketId, OwnedFd),
    /// A socket, numbered in the order of [`Driver::watch`] calls, has datagrams.
    Readable(usize),
}

/// Moves bytes for the thread that made it.
pub trait Driver {
    /// Starts accepting on a listening socket.
    fn listen(&mut self, listener: OwnedFd) -> io::Result<()>;

    /// Stops accepting for good, and closes every listener.
    fn stop_listening(&mut self);

    /// Has every wait report whether a datagram socket can be read. The caller does the reading.
    fn watch(&mut self, socket: OwnedFd) -> io::Result<()>;

    /// Stops watching for good. Call it only between [`Self::suspend`] and [`Self::proceed`].
    fn stop_watching(&mut self);

    /// Takes over a connected socket and starts receiving.
    fn open(&mut self, id: SocketId, socket: OwnedFd);

    /// Sends all of `bytes`. Two sends at once could reorder, so wait for [`Event::Sent`].
    fn send(&mut self, id: SocketId, bytes: Vec<u8>);

    /// Stops receiving.
    fn pause(&mut self, id: SocketId);

    /// Receives again.
    fn resume(&mut self, id: SocketId);

    /// Ends the outgoing stream after what was sent. Wait for [`Event::Sent`] first.
    fn shut_down(&mut self, id: SocketId);

    /// Abandons any send and closes. Only [`Event::Closed`] follows.
    fn close(&mut self, id: SocketId);

    /// Stops receiving, lets any send finish, and hands the socket back.
    fn release(&mut self, id: SocketId);

    /// Stops all accepting, receiving and sending, and reports what had already happened. Until
    /// [`Self::proceed`], call only [`Self::open`], [`Self::inspect`], [`Self::forget`] and the two
    /// methods that stop listening and watching.
    fn suspend(&mut self, report: &mut dyn FnMut(Event<'_>)) -> io::Result<()>;

    /// A socket, and the part of its send that the kernel has not taken.
    fn inspect(&self, id: SocketId) -> Option<(BorrowedFd<'_>, &[u8])>;

    /// Lets go of a socket that another process now serves, and leaves its connection alone.
    fn forget(&mut self, id: SocketId);

    /// Goes on where [`Self::suspend`] stopped.
    fn proceed(&mut self);

    /// From now on, a wait that follows input may last a quarter of a millisecond longer than it
    /// must, so that one wake-up serves many sockets. A driver that cannot do so ignores this.
    fn gather_input(&mut self) {}

    /// Waits until something happens, the waker is woken or `timeout` passes, and reports what
    /// happened.
    fn wait(&mut self, timeout: Duration, report: &mut dyn FnMut(Event<'_>)) -> io::Result<()>;
}

/// The entry for `id`, growing the table to reach it.
fn slot<T: Default>(table: &mut Vec<T>, id: SocketId) -> &mut T {
    let index = id as usize;
    if table.len() <= index {
        table.resize_with(index + 1, T::default);
    }
    &mut table[index]
}

/// The part of a send's buffer that the kernel has not taken yet.
fn unsent(sending: Option<&(Vec<u8>, usize)>) -> &[u8] {
    sending.map_or(&[], |(bytes, done)| &bytes[*done..])
}

/// Shuts both directions down. After a failed send the stream has a gap, so it must end. What has
/// already arrived can still be read, and then the end is reported.
fn shut_down_both(socket: &OwnedFd) {
    let _ = rustix::net::shutdown(socket, rustix::net::Shutdown::Both);
}

/// Ends the outgoing stream. An error means that the connection is already gone, which receiving
/// reports.
fn end_output(socket: &OwnedFd) {
    let _ = rustix::net::shutdown(socket, rustix::net::Shutdown::Write);
}
