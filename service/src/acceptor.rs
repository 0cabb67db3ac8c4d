//! A thread that serves a listener's connections one at a time.

use std::fs::Permissions;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use socket2::{Domain, SockAddr, Socket, Type};

/// Trying again at once when descriptors have run out would spin.
const REST: Duration = Duration::from_millis(100);

/// Dropping it ends the thread and leaves the listener alone, which a successor may share.
pub struct Acceptor {
    _stop: UnixStream,
}

impl Acceptor {
    pub(crate) fn spawn(
        name: &str,
        listener: OwnedFd,
        mut serve: impl FnMut(Socket) + Send + 'static,
    ) -> io::Result<Self> {
        let (listener, (stop, stopped)) = (Socket::from(listener), UnixStream::pair()?);
        listener.set_nonblocking(true)?;
        std::thread::Builder::new().name(name.into()).spawn(move || {
            loop {
                let mut watched =
                    [PollFd::new(&stopped, PollFlags::IN), PollFd::new(&listener, PollFlags::IN)];
                if poll(&mut watched, None).is_ok() && !watched[0].revents().is_empty() {
                    return;
                }
                match listener.accept() {
                    Ok((socket, _)) => serve(socket),
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    Err(_) => std::thread::sleep(REST),
                }
            }
        })?;
        Ok(Self { _stop: stop })
    }
}

/// Listens at `path` with these permissions. It replaces a socket there only if nobody listens on it.
pub fn listen_unix(path: &Path, mode: u32) -> io::Result<OwnedFd> {
    let is_socket = path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket());
    let refused = |error: io::Error| error.kind() == ErrorKind::ConnectionRefused;
    if is_socket && connect_unix(path).is_err_and(refused) {
        std::fs::remove_file(path)?;
    }
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    with_address(path, |address| socket.bind(address))?;
    std::fs::set_permissions(path, Permissions::from_mode(mode))?;
    socket.listen(i32::MAX)?;
    Ok(socket.into())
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
