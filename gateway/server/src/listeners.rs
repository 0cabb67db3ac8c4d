//! The listening sockets: bound anew, or taken over from the process before.

use std::io;
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use fangate_config::ControlSocket;
use fangate_gateway_core::PeerSource;
use fangate_gateway_io::{Binding, DatagramSocket};
use fangate_service::{control, listen_unix};
use socket2::{Domain, SockRef, Socket, Type};

use crate::GatewaySettings;

/// The kernel cuts this down to `net.core.somaxconn`.
pub(crate) const ACCEPT_BACKLOG: i32 = 65535;
/// The most unsent bytes that the kernel may hold for a client. The limit is low because bytes in
/// the kernel can no longer be shed or replaced.
const CLIENT_UNSENT_BYTES: u32 = 128 << 10;
/// The pauses between attempts to bind an address that is in use; about a second in all.
const BIND_PAUSES_MS: [u64; 9] = [5, 10, 20, 40, 75, 150, 200, 250, 250];
const PORT_ATTEMPTS: usize = 64;

/// What a listener is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ListenerKind {
    Clients,
    /// One worker's datagram socket, on the port of a listener for clients.
    Lane,
    WebSockets,
    Links,
    UnixLinks,
    Metrics,
    Control,
}

impl ListenerKind {
    /// How a connection that this listener accepted has come in. Returns `None` if the peer has
    /// already gone.
    pub(crate) fn peer_source(self, socket: &OwnedFd) -> Option<PeerSource> {
        let peer = || SockRef::from(socket).peer_addr().ok()?.as_socket();
        match self {
            Self::Clients => peer().map(PeerSource::Client),
            Self::WebSockets => peer().map(PeerSource::WebSocket),
            Self::Links => Some(PeerSource::Link),
            Self::UnixLinks => Some(PeerSource::UnixLink),
            Self::Lane | Self::Metrics | Self::Control => None,
        }
    }

    fn setting(self) -> &'static str {
        match self {
            Self::Clients => "listen",
            Self::Lane => "lane",
            Self::WebSockets => "websocket_listen",
            Self::Links => "backend_listen",
            Self::UnixLinks => "backend_socket",
            Self::Metrics => "metrics_listen",
            Self::Control => "control_socket",
        }
    }
}

/// A listener's setting and its address as configured. A successor recognises an inherited listener
/// by them.
pub(crate) type Label = (String, String);

#[derive(Default)]
pub(crate) struct Listeners(pub(crate) Vec<(Label, OwnedFd)>);

impl Listeners {
    /// Takes from `inherited` those that are still wanted, and binds the rest.
    pub(crate) fn bind(settings: &GatewaySettings, mut inherited: Self) -> anyhow::Result<Self> {
        let mut listeners = Self::default();
        for (kind, addresses) in [
            (ListenerKind::Clients, &settings.listen[..]),
            (ListenerKind::WebSockets, &settings.websocket_listen),
            (ListenerKind::Links, &settings.backend_listen),
            (ListenerKind::Metrics, settings.metrics_listen.as_slice()),
        ] {
            let has_lane = settings.lane && kind == ListenerKind::Clients;
            let listen = if has_lane { tcp_beside_a_lane } else { tcp };
            for &address in addresses {
                let bind = || listen(kind, address, is_only_v6(address, addresses));
                listeners.add(&mut inherited, kind, address.to_string(), &bind)?;
            }
        }
        let bound = listeners.addresses(ListenerKind::Clients);
        for (&wanted, address) in settings.listen.iter().zip(bound).filter(|_| settings.lane) {
            let open = || DatagramSocket::open(address, is_only_v6(wanted, &settings.listen));
            for worker in 0..settings.worker_count() {
                let place = format!("{address} (UDP, worker {worker})");
                listeners.add(&mut inherited, ListenerKind::Lane, place, &open)?;
            }
        }
        for (address, binding) in listeners.bind_lanes()? {
            if binding == Binding::PortIsTaken {
                tracing::warn!(
                    "lane: another gateway still has UDP {address}; clients use TCP until it exits"
                );
            }
        }
        let mut add_unix = |kind, path: &Path, mode| {
            let bind = || listen_unix(path, mode);
            listeners.add(&mut inherited, kind, path.display().to_string(), &bind)
        };
        if let Some(path) = &settings.backend_socket {
            add_unix(ListenerKind::UnixLinks, path, 0o660)?;
        }
        match &settings.control_socket {
            ControlSocket::Off => {}
            ControlSocket::Named(path) => {
                add_unix(ListenerKind::Control, path, control::SOCKET_MODE)?
            }
            ControlSocket::Default(path) => {
                if let Err(error) = add_unix(ListenerKind::Control, path, control::SOCKET_MODE) {
                    tracing::warn!("{error:#}; set it to another path to use `fangate ctl`");
                }
            }
        }
        Ok(listeners)
    }

    /// Binds the datagram sockets that had to wait for another gateway, if that has exited.
    pub(crate) fn bind_waiting_lanes(&self) -> anyhow::Result<()> {
        for (address, binding) in self.bind_lanes()? {
            if binding == Binding::Bound {
                tracing::info!("lane: UDP {address} has become free, and is in use");
            }
        }
        Ok(())
    }

    fn bind_lanes(&self) -> anyhow::Result<Vec<(SocketAddr, Binding)>> {
        let sockets: Vec<_> = self.of_kind(ListenerKind::Lane).map(AsFd::as_fd).collect();
        if sockets.is_empty() {
            return Ok(Vec::new());
        }
        let addresses = self.addresses(ListenerKind::Clients);
        let groups = sockets.chunks(sockets.len() / addresses.len());
        let bind = |(address, group)| {
            let binding = DatagramSocket::bind_group(group, address)
                .with_context(|| format!("lane: cannot listen on {address} (UDP)"))?;
            Ok((address, binding))
        };
        addresses.into_iter().zip(groups).map(bind).collect()
    }

    fn add(
        &mut self,
        inherited: &mut Self,
        kind: ListenerKind,
        place: String,
        bind: &dyn Fn() -> io::Result<OwnedFd>,
    ) -> anyhow::Result<()> {
        let label = (kind.setting().to_owned(), place);
        if let Some(index) = inherited.0.iter().position(|(known, _)| *known == label) {
            self.0.push(inherited.0.remove(index));
            return Ok(());
        }
        let port = |place: &str| place.parse::<SocketAddr>().ok().map(|address| address.port());
        let mut old_ports = inherited.0.iter().filter_map(|((_, old), _)| port(old));
        let is_moved = old_ports.any(|old| Some(old) == port(&label.1));
        let hint = if is_moved { " (a new address on the same port takes a restart)" } else { "" };
        let socket = bind_patiently(&label, bind)
            .with_context(|| format!("{}: cannot listen on {}{hint}", label.0, label.1))?;
        self.0.push((label, socket));
        Ok(())
    }

    fn of_kind(&self, kind: ListenerKind) -> impl Iterator<Item = &OwnedFd> {
        let listeners = self.0.iter().filter(move |((setting, _), _)| setting == kind.setting());
        listeners.map(|(_, socket)| socket)
    }

    pub(crate) fn addresses(&self, kind: ListenerKind) -> Vec<SocketAddr> {
        let address = |socket| SockRef::from(socket).local_addr().ok()?.as_socket();
        self.of_kind(kind).filter_map(address).collect()
    }

    /// The address or path, as configured, of a kind that has at most one listener.
    pub(crate) fn place(&self, kind: ListenerKind) -> Option<&str> {
        let mut labels = self.0.iter().map(|(label, _)| label);
        labels.find(|(setting, _)| setting == kind.setting()).map(|(_, place)| place.as_str())
    }

    /// Duplicates the descriptor of a kind that has at most one listener.
    pub(crate) fn share(&self, kind: ListenerKind) -> io::Result<Option<OwnedFd>> {
        self.of_kind(kind).next().map(OwnedFd::try_clone).transpose()
    }

    /// Duplicates the datagram sockets of the worker `index`.
    pub(crate) fn share_with_worker(
        &self,
        index: usize,
        workers: usize,
    ) -> io::Result<Vec<DatagramSocket>> {
        let sockets = self.of_kind(ListenerKind::Lane).skip(index).step_by(workers);
        sockets
            .zip(self.addresses(ListenerKind::Clients))
            .map(|(socket, address)| DatagramSocket::new(socket.try_clone()?, address))
            .collect()
    }

    /// Duplicates the descriptors of the listeners that the lobby serves.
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

/// Retries for about a second while the address is in use. The kernel tears a killed gateway's
/// rings down after the process has gone, and the rings hold its listeners until then.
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

/// Whether an IPv6 address must leave IPv4 to another listener of the same setting.
fn is_only_v6(address: SocketAddr, siblings: &[SocketAddr]) -> bool {
    siblings.iter().any(|other| other.is_ipv4() && other.port() == address.port())
}

/// Binds a TCP listener whose port the lane will use for UDP too. If the system picks the port,
/// this tries again until it gets one that is free for both.
fn tcp_beside_a_lane(
    kind: ListenerKind,
    address: SocketAddr,
    is_only_v6: bool,
) -> io::Result<OwnedFd> {
    for _ in 0..PORT_ATTEMPTS {
        let listener = TcpListener::from(tcp(kind, address, is_only_v6)?);
        if address.port() != 0 || UdpSocket::bind(listener.local_addr()?).is_ok() {
            return Ok(listener.into());
        }
    }
    Err(io::Error::other("no port is free for both TCP and UDP"))
}

/// Accepted sockets inherit the listener's options. There is no `SO_REUSEPORT`, which would let a
/// second gateway share the port unnoticed.
fn tcp(kind: ListenerKind, address: SocketAddr, is_only_v6: bool) -> io::Result<OwnedFd> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(is_only_v6)?;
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
