//! The listening sockets: bound anew, or taken over from the process before.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::time::Duration;

use anyhow::Context;
use fangate_gateway_core::Entrance;
use fangate_service::{control, listen_unix};
use socket2::{Domain, SockRef, Socket, Type};

use crate::GatewaySettings;

/// The kernel cuts this down to `net.core.somaxconn`.
pub(crate) const ACCEPT_BACKLOG: i32 = 65535;
/// What the kernel holds can no longer be shed or replaced, so it may hold only this much unsent.
const CLIENT_UNSENT_BYTES: u32 = 128 << 10;
/// The pauses between attempts to bind an address that is in use; about a second in all.
const BIND_PAUSES_MS: [u64; 9] = [5, 10, 20, 40, 75, 150, 200, 250, 250];

/// What a listener is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ListenerKind {
    Clients,
    WebSockets,
    Links,
    UnixLinks,
    Metrics,
    Control,
}

impl ListenerKind {
    /// `None` if the peer has already gone.
    pub(crate) fn entrance(self, socket: &OwnedFd) -> Option<Entrance> {
        let peer = || SockRef::from(socket).peer_addr().ok()?.as_socket();
        match self {
            Self::Clients => peer().map(Entrance::Client),
            Self::WebSockets => peer().map(Entrance::WebSocket),
            Self::Links => Some(Entrance::Link),
            Self::UnixLinks => Some(Entrance::UnixLink),
            Self::Metrics | Self::Control => None,
        }
    }

    fn setting(self) -> &'static str {
        match self {
            Self::Clients => "listen",
            Self::WebSockets => "websocket_listen",
            Self::Links => "backend_listen",
            Self::UnixLinks => "backend_socket",
            Self::Metrics => "metrics_listen",
            Self::Control => "control_socket",
        }
    }
}

/// A listener's setting and its address as configured, by which a successor knows it again.
pub(crate) type Label = (String, String);

#[derive(Default)]
pub(crate) struct Listeners(pub(crate) Vec<(Label, OwnedFd)>);

impl Listeners {
    /// Takes from `inherited` those that are still wanted, and binds the rest.
    pub(crate) fn bind(settings: &GatewaySettings, mut inherited: Self) -> anyhow::Result<Self> {
        let mut listeners = Self::default();
        let mut add =
            |kind: ListenerKind, place: String, bind: &dyn Fn() -> io::Result<OwnedFd>| {
                let label = (kind.setting().to_owned(), place);
                let socket = match inherited.0.iter().position(|(known, _)| *known == label) {
                    Some(index) => inherited.0.remove(index).1,
                    None => {
                        let port = |place: &str| {
                            place.parse::<SocketAddr>().ok().map(|address| address.port())
                        };
                        let is_moved = inherited.0.iter().any(|((_, old), _)| {
                            port(old).is_some() && port(old) == port(&label.1)
                        });
                        let hint = if is_moved {
                            " (a new address on the same port takes a restart)"
                        } else {
                            ""
                        };
                        bind_patiently(&label, bind).with_context(|| {
                            format!("{}: cannot listen on {}{hint}", label.0, label.1)
                        })?
                    }
                };
                listeners.0.push((label, socket));
                anyhow::Ok(())
            };
        for (kind, addresses) in [
            (ListenerKind::Clients, &settings.listen[..]),
            (ListenerKind::WebSockets, &settings.websocket_listen),
            (ListenerKind::Links, &settings.backend_listen),
            (ListenerKind::Metrics, settings.metrics_listen.as_slice()),
        ] {
            for &address in addresses {
                add(kind, address.to_string(), &|| tcp(kind, address, addresses))?;
            }
        }
        for (kind, path, mode) in [
            (ListenerKind::UnixLinks, &settings.backend_socket, 0o660),
            (ListenerKind::Control, &settings.control_socket, control::SOCKET_MODE),
        ] {
            if let Some(path) = path {
                add(kind, path.display().to_string(), &|| listen_unix(path, mode))?;
            }
        }
        Ok(listeners)
    }

    fn of_kind(&self, kind: ListenerKind) -> impl Iterator<Item = &OwnedFd> {
        let listeners = self.0.iter().filter(move |((setting, _), _)| setting == kind.setting());
        listeners.map(|(_, socket)| socket)
    }

    pub(crate) fn addresses(&self, kind: ListenerKind) -> Vec<SocketAddr> {
        let address = |socket| SockRef::from(socket).local_addr().ok()?.as_socket();
        self.of_kind(kind).filter_map(address).collect()
    }

    /// A second descriptor for a kind that has at most one listener.
    pub(crate) fn share(&self, kind: ListenerKind) -> io::Result<Option<OwnedFd>> {
        self.of_kind(kind).next().map(OwnedFd::try_clone).transpose()
    }

    /// Second descriptors for the listeners that the lobby serves.
    pub(crate) fn share_with_lobby(&self) -> io::Result<Vec<(ListenerKind, OwnedFd)>> {
        let kinds = [
            ListenerKind::Clients,
            ListenerKind::WebSockets,
            ListenerKind::Links,
            ListenerKind::UnixLinks,
        ]
        .into_iter();
        let sockets = kinds.flat_map(|kind| self.of_kind(kind).map(move |socket| (kind, socket)));
        sockets.map(|(kind, socket)| Ok((kind, socket.try_clone()?))).collect()
    }
}

/// The kernel tears a killed gateway's rings down after the process has gone, and they hold its
/// listeners until then.
fn bind_patiently(
    (setting, place): &Label,
    bind: &dyn Fn() -> io::Result<OwnedFd>,
) -> io::Result<OwnedFd> {
    for (attempt, pause) in BIND_PAUSES_MS.into_iter().enumerate() {
        match bind() {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
            outcome => return outcome,
        }
        if attempt == 0 {
            tracing::info!("{setting}: {place} is in use; waiting up to a second for it");
        }
        std::thread::sleep(Duration::from_millis(pause));
    }
    bind()
}

/// Accepted sockets inherit the listener's options. There is no `SO_REUSEPORT`, which would let a
/// second gateway share the port unnoticed.
fn tcp(kind: ListenerKind, address: SocketAddr, siblings: &[SocketAddr]) -> io::Result<OwnedFd> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        let shares_port = |other: &SocketAddr| other.is_ipv4() && other.port() == address.port();
        socket.set_only_v6(siblings.iter().any(shares_port))?;
    }
    if matches!(kind, ListenerKind::Clients | ListenerKind::WebSockets) {
        socket.set_tcp_notsent_lowat(CLIENT_UNSENT_BYTES)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_tcp_nodelay(true)?;
    socket.bind(&address.into())?;
    socket.listen(ACCEPT_BACKLOG)?;
    Ok(socket.into())
}
