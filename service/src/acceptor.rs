//! A thread that accepts on a listener, and gives each connection a thread of its own.

use std::collections::VecDeque;
use std::fs::Permissions;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use crossbeam_channel::bounded;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::net::{RecvFlags, recv};
use socket2::{Domain, SockAddr, Socket, Type};

use crate::descriptors::{connections_per_port, descriptor_limit};

/// How long the thread waits after an error. Trying again at once when descriptors have run out
/// would spin.
const BACKOFF: Duration = Duration::from_millis(20);

/// A handle on the accepting thread. Dropping it ends the thread and leaves the listener alone,
/// which a successor may share.
pub struct Acceptor {
    _stop: UnixStream,
}

impl Acceptor {
    /// Nobody is accepted while `pause` is locked.
    pub(crate) fn spawn(
        name: &'static str,
        listener: OwnedFd,
        pause: Arc<Mutex<()>>,
        serve: impl Fn(Arc<Socket>) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let listener = Socket::from(listener);
        listener.set_nonblocking(true)?;
        let (stop, stopped) = UnixStream::pair()?;
        let accept = move || accept_until_stopped(name, &listener, &stopped, &pause, serve);
        std::thread::Builder::new().name(name.into()).spawn(accept)?;
        Ok(Self { _stop: stop })
    }
}

fn accept_until_stopped(
    name: &str,
    listener: &Socket,
    stopped: &UnixStream,
    pause: &Mutex<()>,
    serve: impl Fn(Arc<Socket>) + Send + Sync + 'static,
) {
    let serve = Arc::new(serve);
    let most = connections_per_port(descriptor_limit());
    let mut connections = VecDeque::<Weak<Socket>>::new();
    let (finish, finished) = bounded(1);
    loop {
        let mut watched =
            [PollFd::new(stopped, PollFlags::IN), PollFd::new(listener, PollFlags::IN)];
        // An interrupted wait costs one accept that finds nobody.
        let _ = poll(&mut watched, None);
        drop(pause.lock());
        if poll(&mut watched[..1], Some(&Timespec::default())) == Ok(1) {
            return;
        }
        // Any end that is announced from here on is one that the count below may have missed.
        let _ = finished.try_recv();
        connections.retain(|connection| connection.strong_count() > 0);
        if connections.len() >= most {
            dismiss_oldest(&mut connections);
            let _ = finished.recv_timeout(BACKOFF);
            continue;
        }
        let socket = match listener.accept() {
            Ok((socket, _)) => Arc::new(socket),
            Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
            Err(_) => {
                std::thread::sleep(BACKOFF);
                continue;
            }
        };
        connections.push_back(Arc::downgrade(&socket));
        let serve = serve.clone();
        let finish = finish.clone();
        // Without a thread the connection is closed, which its peer sees.
        let _ = std::thread::Builder::new().name(name.into()).spawn(move || {
            serve(socket);
            let _ = finish.try_send(());
        });
    }
}

/// Ends the oldest connection's input. What it has sent is still read, so this closes one that is
/// silent, and leaves one that has asked to get its answer.
fn dismiss_oldest(connections: &mut VecDeque<Weak<Socket>>) {
    if let Some(oldest) = connections.front().and_then(Weak::upgrade) {
        // The shutdown fails only if the peer has gone, which ends the connection too.
        let _ = oldest.shutdown(Shutdown::Read);
    }
    connections.rotate_left(1);
}

/// A socket whose reads and writes share one deadline, so that a trickle cannot hold it.
pub(crate) struct Timed<'a> {
    socket: &'a Socket,
    deadline: Instant,
}

impl<'a> Timed<'a> {
    pub(crate) fn new(socket: &'a Socket, time: Duration) -> Self {
        Self { socket, deadline: Instant::now() + time }
    }

    /// Waits for input as a read does, and leaves it unread.
    pub(crate) fn peek(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.socket.set_read_timeout(Some(self.time_left()?))?;
        Ok(retry_on_intr(|| recv(self.socket, &mut *buffer, RecvFlags::PEEK))?.0)
    }

    fn time_left(&self) -> io::Result<Duration> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        // The kernel treats a timeout that rounds to zero as no timeout at all.
        if left < Duration::from_millis(1) { Err(ErrorKind::TimedOut.into()) } else { Ok(left) }
    }
}

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.socket.set_read_timeout(Some(self.time_left()?))?;
        self.socket.read(buffer)
    }
}

impl Write for Timed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.set_write_timeout(Some(self.time_left()?))?;
        self.socket.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Listens at `path` with these permissions. It replaces a socket there only if nobody listens on it.
pub fn listen_unix(path: &Path, mode: u32) -> io::Result<OwnedFd> {
    if is_socket(path) && is_abandoned(path)? {
        std::fs::remove_file(path)?;
    }
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    with_address(path, |address| socket.bind(address))?;
    std::fs::set_permissions(path, Permissions::from_mode(mode))?;
    socket.listen(i32::MAX)?;
    Ok(socket.into())
}

/// Whether nobody listens on the socket at `path`. The probe does not block, as an ordinary connect
/// would on a frozen server whose backlog is full.
fn is_abandoned(path: &Path) -> io::Result<bool> {
    let probe = Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None)?;
    let outcome = with_address(path, |address| probe.connect(address));
    Ok(outcome.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused))
}

pub(crate) fn is_listened_on(path: &Path) -> bool {
    is_socket(path) && is_abandoned(path).is_ok_and(|is_abandoned| !is_abandoned)
}

fn is_socket(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket())
}

pub(crate) fn connect_unix(path: &Path) -> io::Result<UnixStream> {
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    with_address(path, |address| socket.connect(address))?;
    Ok(socket.into())
}

/// An address holds about 100 bytes, so a socket in a deep folder is reached through a descriptor.
fn with_address(path: &Path, act: impl FnOnce(&SockAddr) -> io::Result<()>) -> io::Result<()> {
    match (SockAddr::unix(path), path.parent(), path.file_name()) {
        (Err(_), Some(folder), Some(name)) => {
            let folder = std::fs::File::open(folder)?;
            let shortcut = Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string());
            act(&SockAddr::unix(shortcut.join(name))?)
        }
        (address, ..) => act(&address?),
    }
}
