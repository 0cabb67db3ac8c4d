//! The description of a gateway that has started.

use std::net::SocketAddr;
use std::path::PathBuf;

use crate::listeners::{ListenerKind, Listeners};
use crate::{GatewaySettings, Io};

/// What a gateway runs on and where it listens. `fangate gateway` prints it as one line of JSON.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Ready {
    /// The process, which a live upgrade changes.
    pub pid: u32,
    /// The version of the gateway's binary.
    pub version: String,
    /// The driver in use.
    pub io: Io,
    /// How many workers there are.
    pub workers: usize,
    /// Where clients connect.
    pub listen: Vec<SocketAddr>,
    /// Where browsers connect.
    pub websocket_listen: Vec<SocketAddr>,
    /// Where backends connect over TCP.
    pub backend_listen: Vec<SocketAddr>,
    /// Where backends connect locally.
    pub backend_socket: Option<PathBuf>,
    /// Where metrics are served.
    pub metrics_listen: Option<SocketAddr>,
    /// Where `fangate ctl` connects.
    pub control_socket: Option<PathBuf>,
}

impl Ready {
    pub(crate) fn new(settings: &GatewaySettings, io: Io, listeners: &Listeners) -> Self {
        Self {
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").into(),
            io,
            workers: settings.worker_count(),
            listen: listeners.addresses(ListenerKind::Clients),
            websocket_listen: listeners.addresses(ListenerKind::WebSockets),
            backend_listen: listeners.addresses(ListenerKind::Links),
            backend_socket: settings.backend_socket.clone(),
            metrics_listen: listeners.addresses(ListenerKind::Metrics).pop(),
            control_socket: listeners.place(ListenerKind::Control).map(PathBuf::from),
        }
    }
}
