//! One client of a pool, with its sockets.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::os::fd::OwnedFd;
use std::time::Instant;

use rustix::event::epoll::{self, EventData, EventFlags};
use socket2::Socket;

use super::{Heard, Protocol, heard, interest};

/// Marks the token of a client's UDP socket.
pub(super) const LANE: u64 = 1 << 40;

/// How a client's path is broken. Either way its datagrams and its dials are lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cut {
    /// As in a tunnel: nothing passes, and the socket goes on afterwards if the client still has it.
    Silent,
    /// As when a phone changes networks: the socket fails, with all that was on its way.
    NewAddress,
}

pub(super) struct Member<P> {
    pub(super) protocol: P,
    /// The client's entry in the pool's timers.
    pub(super) timer: Option<Instant>,
    address: SocketAddr,
    /// `None` once closed, and between the sockets of a session.
    socket: Option<Socket>,
    /// A socket that was given up during a cut. Closing it would tell the server.
    abandoned: Option<Socket>,
    lane: Option<UdpSocket>,
    cut: Option<Cut>,
    /// Whether the socket was full, so that nothing is written until epoll reports it as writable.
    awaits_room: bool,
    has_room: bool,
    is_closed: bool,
}

impl<P: Protocol> Member<P> {
    pub(super) fn new(socket: Socket, address: SocketAddr, protocol: P) -> Self {
        Self {
            protocol,
            timer: None,
            address,
            socket: Some(socket),
            abandoned: None,
            lane: None,
            cut: None,
            awaits_room: true,
            has_room: false,
            is_closed: false,
        }
    }

    pub(super) fn has_lane(&self) -> bool {
        self.lane.is_some()
    }

    pub(super) fn note_room(&mut self, has_room: bool) {
        self.has_room |= has_room;
    }

    #[inline]
    pub(super) fn deadline(&mut self) -> Option<Instant> {
        self.protocol.bot().filter(|_| !self.is_closed)?.deadline()
    }

    pub(super) fn handle_time(&mut self, now: Instant, sink: impl FnMut(Heard<'_>)) {
        if !self.is_closed {
            self.protocol.handle_time(now, closing(&mut self.is_closed, sink));
        }
    }

    #[inline]
    pub(super) fn read(
        &mut self,
        buffer: &mut [u8],
        may_resume: bool,
        now: Instant,
        sink: impl FnMut(Heard<'_>),
    ) {
        let Some(socket) = self.socket.as_mut().filter(|_| self.cut.is_none()) else { return };
        let mut sink = closing(&mut self.is_closed, sink);
        let why = match socket.read(buffer) {
            Ok(0) => "the server closed the connection".into(),
            Ok(count) => return self.protocol.handle_input(&mut buffer[..count], now, sink),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return,
            Err(error) => error.to_string(),
        };
        match self.protocol.bot().filter(|_| may_resume) {
            Some(bot) => bot.handle_end(&why, |event| sink(heard(event))),
            None => sink(Heard::Closed(why)),
        }
    }

    /// Reads one datagram. The socket is reported again if it has more.
    #[inline]
    pub(super) fn read_lane(
        &mut self,
        buffer: &mut [u8],
        now: Instant,
        sink: impl FnMut(Heard<'_>),
    ) {
        let Some((socket, bot)) = self.lane.as_ref().zip(self.protocol.bot()) else { return };
        let mut sink = closing(&mut self.is_closed, sink);
        if let Ok(count) = socket.recv(buffer)
            && self.cut.is_none()
        {
            bot.handle_datagram(
                &mut buffer[..count],
                now,
                #[inline(always)]
                |event| sink(heard(event)),
            );
        }
    }

    /// Drops a socket that its session has given up, and says where to dial if it is time to.
    #[inline]
    pub(super) fn wanted_socket(&mut self, now: Instant) -> Option<SocketAddr> {
        let bot = self.protocol.bot().filter(|bot| bot.has_lost_socket() && !self.is_closed)?;
        if let Some(socket) = self.socket.take().filter(|_| self.cut.is_some()) {
            self.abandoned = Some(socket);
        }
        let is_due = bot.wants_socket(now) && self.cut.is_none();
        is_due.then(|| bot.resume_address().and_then(look_up).unwrap_or(self.address))
    }

    /// Resumes the session on `socket`, which is still connecting.
    pub(super) fn resume(&mut self, socket: Socket, now: Instant) {
        self.protocol.restart();
        if let Some(bot) = self.protocol.bot() {
            bot.resume(now, |_| ());
        }
        self.socket = Some(socket);
        self.awaits_room = true;
        self.has_room = false;
    }

    /// Each lane gets a new socket, as it would on a new network.
    #[inline]
    pub(super) fn open_lane(&mut self, epoll: &OwnedFd, index: usize, spare_lanes: &mut usize) {
        let Some((bot, socket)) = self.protocol.bot().zip(self.socket.as_ref()) else { return };
        let Some(address) = bot.lane_address().filter(|_| *spare_lanes > 0 || self.lane.is_some())
        else {
            return;
        };
        let target = look_up(address).unwrap_or(self.address);
        let Ok(lane) = connect_lane(socket, target) else { return };
        let token = EventData::new_u64(LANE | index as u64);
        epoll::add(epoll, &lane, token, EventFlags::IN).expect("a new socket is not registered");
        *spare_lanes -= usize::from(self.lane.replace(lane).is_none());
        bot.open_lane();
    }

    #[inline]
    pub(super) fn write(&mut self, epoll: &OwnedFd, index: usize, now: Instant) {
        if self.is_closed {
            self.socket = None;
            self.lane = None;
            return;
        }
        if let Some(bot) = self.protocol.bot() {
            while let Some(datagram) = bot.poll_datagram(now) {
                if let Some(lane) = self.lane.as_ref().filter(|_| self.cut.is_none()) {
                    // A datagram that cannot be sent is lost, like any other.
                    let _ = lane.send(datagram);
                }
            }
        }
        let can_write = self.cut.is_none() && (self.has_room || !self.awaits_room);
        let Some(socket) = self.socket.as_mut().filter(|_| can_write) else {
            // The client counts this as sent, and so waits for an answer.
            self.protocol.output();
            return;
        };
        let is_full = write_all(socket, &mut self.protocol);
        self.has_room = false;
        if self.awaits_room != is_full {
            self.awaits_room = is_full;
            epoll::modify(epoll, &*socket, EventData::new_u64(index as u64), interest(is_full))
                .expect("an open socket is registered");
        }
    }

    pub(super) fn set_cut(&mut self, epoll: &OwnedFd, index: usize, cut: Option<Cut>) {
        let was_cut = std::mem::replace(&mut self.cut, cut).is_some();
        if let Some(socket) = self.socket.as_ref().filter(|_| was_cut != cut.is_some()) {
            let token = EventData::new_u64(index as u64);
            let changed = match cut {
                Some(_) => epoll::delete(epoll, socket),
                None => epoll::add(epoll, socket, token, interest(self.awaits_room)),
            };
            changed.expect("a socket is registered exactly while its path is whole");
        }
        if let Some(bot) = self.protocol.bot().filter(|_| cut == Some(Cut::NewAddress)) {
            bot.handle_end("the network has changed", |_| ());
        }
    }

    /// Says goodbye if the socket takes that at once.
    pub(super) fn leave(&mut self) {
        if let Some((bot, mut socket)) = self.protocol.bot().zip(self.socket.take()) {
            bot.close();
            write_all(&mut socket, &mut self.protocol);
        }
        self.is_closed = true;
    }
}

/// Writes the client's output. Returns true if the socket is full and there is more to write.
#[inline]
fn write_all(socket: &mut Socket, protocol: &mut impl Protocol) -> bool {
    while let output @ [_, ..] = protocol.output() {
        match socket.write(output) {
            Ok(count) => protocol.advance_output(count),
            // Any other error ends the reading too, which reports it.
            Err(error) => return error.kind() == ErrorKind::WouldBlock,
        }
    }
    false
}

fn look_up(address: &str) -> Option<SocketAddr> {
    address.to_socket_addrs().ok()?.next()
}

/// Opens a lane's socket, on the same source address as `stream`.
fn connect_lane(stream: &Socket, target: SocketAddr) -> io::Result<UdpSocket> {
    let source = stream.local_addr()?.as_socket().ok_or(ErrorKind::InvalidInput)?;
    let lane = UdpSocket::bind((source.ip(), 0))?;
    lane.set_nonblocking(true)?;
    lane.connect(target)?;
    Ok(lane)
}

/// Wraps `sink` so that it is told of the connection's end only once.
#[inline]
fn closing(is_closed: &mut bool, mut sink: impl FnMut(Heard<'_>)) -> impl FnMut(Heard<'_>) {
    #[inline(always)]
    move |heard| {
        if !matches!(heard, Heard::Closed(_)) || !std::mem::replace(is_closed, true) {
            sink(heard);
        }
    }
}
