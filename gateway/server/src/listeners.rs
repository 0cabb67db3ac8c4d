//! Binding the listening sockets.

use std::fs::Permissions;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::Context;
use fangate_gateway_core::Entrance;
use socket2::{Domain, SockAddr, SockRef, Socket, Type};

use crate::{GatewaySettings, Io, Ready};

/// The kernel cuts this down to `net.core.somaxconn`.
const ACCEPT_BACKLOG: i32 = 65535;
/// What the kernel holds can no longer be shed or replaced, so it may hold only this much unsent.
const CLIENT_UNSENT_BYTES: u32 = 128 << 10;

/// What a listener is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Door {
    Clients,
    WebSockets,
    Links,
    UnixLinks,
}

impl Door {
    /// `None` if the peer has already gone.
    pub(crate) fn entrance(self, socket: &OwnedFd) -> Option<Entrance> {
        let peer = || SockRef::from(socket).peer_addr().ok()?.as_socket();
        match self {
            Self::Clients => peer().map(Entrance::Client),
            Self::WebSockets => peer().map(Entrance::WebSocket),
            Self::Links => Some(Entrance::Link),
            Self::UnixLinks => Some(Entrance::UnixLink),
        }
    }
}

pub(crate) struct Listeners {
    pub(crate) doors: Vec<(Door, OwnedFd)>,
    pub(crate) metrics: Option<TcpListener>,
    pub(crate) ready: Ready,
}

impl Listeners {
    pub(crate) fn bind(settings: &GatewaySettings, workers: usize) -> anyhow::Result<Self> {
        let mut doors = Vec::new();
        let mut open = |door, name, addresses: &[SocketAddr]| {
            let bound = addresses.iter().map(|&address| {
                let listener = tcp(name, address, addresses)?;
                if door != Door::Links {
                    SockRef::from(&listener).set_tcp_notsent_lowat(CLIENT_UNSENT_BYTES)?;
                }
                let address = listener.local_addr()?;
                doors.push((door, listener.into()));
                Ok(address)
            });
            bound.collect::<anyhow::Result<Vec<_>>>()
        };
        let listen = open(Door::Clients, "listen", &settings.listen)?;
        let websocket_listen =
            open(Door::WebSockets, "websocket_listen", &settings.websocket_listen)?;
        let backend_listen = open(Door::Links, "backend_listen", &settings.backend_listen)?;
        let metrics = settings
            .metrics_listen
            .map(|address| tcp("metrics_listen", address, &[]))
            .transpose()?;
        if let Some(path) = &settings.backend_socket {
            let socket = unix(path)
                .with_context(|| format!("backend_socket: cannot listen on {}", path.display()))?;
            doors.push((Door::UnixLinks, socket.into()));
        }
        let metrics_listen = metrics.as_ref().map(TcpListener::local_addr).transpose()?;
        let backend_socket = settings.backend_socket.clone();
        let ready = Ready {
            io: Io::Auto,
            workers,
            listen,
            websocket_listen,
            backend_listen,
            backend_socket,
            metrics_listen,
        };
        Ok(Self { doors, metrics, ready })
    }
}

/// Accepted sockets inherit the listener's options. There is no `SO_REUSEPORT`, which would let a
/// second gateway share the port unnoticed.
fn tcp(setting: &str, address: SocketAddr, siblings: &[SocketAddr]) -> anyhow::Result<TcpListener> {
    let listen = || -> std::io::Result<Socket> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        if address.is_ipv6() {
            socket.set_only_v6(
                siblings.iter().any(|other| other.is_ipv4() && other.port() == address.port()),
            )?;
        }
        socket.set_reuse_address(true)?;
        socket.set_tcp_nodelay(true)?;
        socket.bind(&address.into())?;
        socket.listen(ACCEPT_BACKLOG)?;
        Ok(socket)
    };
    Ok(listen().with_context(|| format!("{setting}: cannot listen on {address}"))?.into())
}

fn unix(path: &Path) -> std::io::Result<Socket> {
    let is_socket = path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket());
    let refused = |error: std::io::Error| error.kind() == std::io::ErrorKind::ConnectionRefused;
    if is_socket && UnixStream::connect(path).is_err_and(refused) {
        // An earlier gateway left it behind.
        std::fs::remove_file(path)?;
    }
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.bind(&SockAddr::unix(path)?)?;
    std::fs::set_permissions(path, Permissions::from_mode(0o660))?;
    socket.listen(ACCEPT_BACKLOG)?;
    Ok(socket)
}
