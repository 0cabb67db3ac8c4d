//! The listeners for monitoring and for `fangate ctl`.
//!
//! A map that takes over starts while its predecessor still has these listeners, so it tries again until
//! they are free. A map never waits for another map's listeners, since it would then take them in that
//! map's next deploy. Instead it listens elsewhere, and says where.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr as UnixAddress, UnixDatagram};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossbeam_channel::Receiver;
use fangate_config::ControlSocket;
use fangate_service::control::{self, Caller, Request, Waiting};
use fangate_service::socket_owner::{self, Claim, Owner, Start};
use fangate_service::{Acceptor, listen_unix, serve_http};
use tracing::warn;

use crate::metrics::Monitor;
use crate::settings::MapSettings;

const RETRY_PERIOD: Duration = Duration::from_millis(50);
/// A successor expects its ports to be in use, and warns only of one that still is after this long.
const HANDOVER_TIME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Ports {
    metrics: Port<SocketAddr, MetricsListener>,
    control: Port<PathBuf, (Acceptor, Receiver<Waiting>)>,
    /// Who owns the control socket that the settings name. While this map does, holding the claim keeps
    /// other maps off it.
    claim: Option<Claim>,
    last_try: Option<Instant>,
}

#[derive(Default)]
enum Port<Address, Listener> {
    #[default]
    Off,
    Awaited {
        address: Address,
        /// When to warn and with which words, until that has been done.
        warning: Option<(Instant, String)>,
    },
    Open(Listener),
}

impl<Address, Listener> Port<Address, Listener> {
    /// Awaits an address that is in use. Any other failure is an error, with `failure` as its context.
    fn new(
        address: Address,
        opened: io::Result<Listener>,
        failure: String,
        start: Start,
    ) -> Result<Self> {
        match opened {
            Err(error) if error.kind() == ErrorKind::AddrInUse => {
                let delay = if start == Start::Upgrade { HANDOVER_TIME } else { Duration::ZERO };
                let words = format!("{failure}: {error}; it is tried again until it is free");
                Ok(Self::Awaited { address, warning: Some((Instant::now() + delay, words)) })
            }
            opened => opened.map(Self::Open).context(failure),
        }
    }

    fn retry(&mut self, open: impl FnOnce(&Address) -> io::Result<Listener>) {
        let Self::Awaited { address, warning } = self else { return };
        if let Ok(listener) = open(address) {
            *self = Self::Open(listener);
        } else if let Some((_, words)) = warning.take_if(|(due, _)| *due <= Instant::now()) {
            warn!("{words}");
        }
    }
}

impl Ports {
    /// Opens the listeners whose addresses are free.
    pub fn open(settings: &MapSettings, monitor: &Arc<Monitor>, start: Start) -> Result<Self> {
        let name = settings.name.clone().unwrap_or_default();
        let map = Owner { name, metrics_listen: settings.metrics_listen };
        let mut ports = Self::default();
        if let Some(path) = settings.control_socket.path() {
            match ports.open_control(path, &map, start) {
                Ok(()) => {}
                Err(error) if matches!(settings.control_socket, ControlSocket::Default(_)) => {
                    warn!("{error:#}; set it to another path to use `fangate ctl`");
                }
                Err(error) => return Err(error),
            }
        }
        if let Some(mut address) = settings.metrics_listen {
            if address.port() != 0 && ports.is_another_maps(address, &map.name) {
                warn!(
                    "metrics_listen: {address} is another map's, so this one takes a free port, \
                     which `fangate ctl status` shows; for a fixed one, give it `--metrics-listen`"
                );
                address.set_port(0);
            }
            let opened = MetricsListener::open(address, &map.name, monitor);
            let failure = format!("metrics_listen: cannot listen on {address}");
            ports.metrics = Port::new(address, opened, failure, start)?;
        }
        Ok(ports)
    }

    /// If `shared` is another map's, this listens beside it.
    fn open_control(&mut self, shared: &Path, map: &Owner, start: Start) -> Result<()> {
        let failure = |path: &Path| format!("control_socket: cannot listen on {}", path.display());
        let claim = socket_owner::claim(shared, map, start).with_context(|| failure(shared))?;
        let path = match self.claim.insert(claim) {
            Claim::Owned(_) => shared.to_owned(),
            Claim::Taken(_) => {
                let path = socket_owner::socket_beside(shared, &map.name);
                warn!(
                    "control_socket: {} is another server's, so this map listens on {}; reach it with `fangate ctl --map {}`",
                    shared.display(),
                    path.display(),
                    map.name
                );
                path
            }
        };
        self.control = Port::new(path.clone(), open_control_socket(&path), failure(&path), start)?;
        Ok(())
    }

    fn is_another_maps(&self, address: SocketAddr, name: &str) -> bool {
        match &self.claim {
            _ if has_label(address, name) => false,
            // The address belongs to the first map even while that map is down.
            Some(Claim::Taken(Some(owner))) if owner.metrics_listen == Some(address) => true,
            // A first map of release 0.2 has left neither an owner's file nor a label.
            Some(Claim::Taken(None)) => TcpListener::bind(address).is_err(),
            _ => has_label(address, ""),
        }
    }

    /// Opens the listeners that the predecessor has closed since the last try.
    pub fn retry(&mut self, settings: &MapSettings, monitor: &Arc<Monitor>) {
        if self.last_try.is_some_and(|last_try| last_try.elapsed() < RETRY_PERIOD) {
            return;
        }
        self.last_try = Some(Instant::now());
        let name = settings.name.as_deref().unwrap_or_default();
        self.metrics.retry(|address| MetricsListener::open(*address, name, monitor));
        self.control.retry(|path| open_control_socket(path));
    }

    pub fn metrics_address(&self) -> Option<SocketAddr> {
        let Port::Open(listener) = &self.metrics else { return None };
        Some(listener.address)
    }

    pub fn next_call(&self) -> Option<(Request, Caller)> {
        let Port::Open((_, calls)) = &self.control else { return None };
        calls.try_recv().ok().map(Waiting::take)
    }
}

fn open_control_socket(path: &Path) -> io::Result<(Acceptor, Receiver<Waiting>)> {
    listen_unix(path, control::SOCKET_MODE).and_then(control::serve)
}

struct MetricsListener {
    /// The labels are dropped before the port is, so whoever gets the port can bind them.
    _labels: Vec<UnixDatagram>,
    _acceptor: Acceptor,
    address: SocketAddr,
}

impl MetricsListener {
    fn open(address: SocketAddr, name: &str, monitor: &Arc<Monitor>) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        let address = listener.local_addr()?;
        // Without its labels the port still serves, so a failure to bind one is no error.
        let bind = |name| UnixDatagram::bind_addr(&label(address, name)?);
        let labels = ["", name].into_iter().flat_map(bind).collect();
        let acceptor = serve_http(listener.into(), monitor.clone())?;
        Ok(Self { _labels: labels, _acceptor: acceptor, address })
    }
}

/// The abstract socket that says that the map `name` has a port, or, with an empty name, that some
/// map has it. Like the port, it belongs to the network namespace and goes with its process, so it
/// also serves maps that share no folder. The name is a checksum, to fit in an address.
fn label(address: SocketAddr, name: &str) -> io::Result<UnixAddress> {
    let name = crc32fast::hash(name.as_bytes());
    UnixAddress::from_abstract_name(format!("fangate-map/{address}/{name:08x}"))
}

fn has_label(address: SocketAddr, name: &str) -> bool {
    let connect = || UnixDatagram::unbound()?.connect_addr(&label(address, name)?);
    connect().is_ok()
}
