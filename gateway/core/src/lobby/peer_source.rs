//! Where a connection comes from, and so what kind of peer it is.

use std::net::SocketAddr;
use std::ops::{Index, IndexMut};

use crate::peer::PeerKind;

/// Which listener a connection came through.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PeerSource {
    /// A client from this address.
    Client(SocketAddr),
    /// A browser from this address.
    WebSocket(SocketAddr),
    /// A backend over TCP.
    Link,
    /// A backend over a Unix socket, where cleartext is allowed.
    UnixLink,
}

impl PeerSource {
    pub(super) fn peer_kind(self) -> PeerKind {
        match self {
            Self::Client(_) | Self::WebSocket(_) => PeerKind::Client,
            Self::Link | Self::UnixLink => PeerKind::Backend,
        }
    }

    /// Where a client comes from. `None` for a backend.
    pub(super) fn address(self) -> Option<SocketAddr> {
        match self {
            Self::Client(address) | Self::WebSocket(address) => Some(address),
            Self::Link | Self::UnixLink => None,
        }
    }

    /// Replaces a client's address with `address`, if there is one. A dual-stack listener reports
    /// IPv4 clients as IPv6 addresses, so those are converted back to IPv4.
    pub(super) fn with_address(self, address: Option<SocketAddr>) -> Self {
        let Some(address) = address else { return self };
        let address = SocketAddr::new(address.ip().to_canonical(), address.port());
        match self {
            Self::Client(_) => Self::Client(address),
            Self::WebSocket(_) => Self::WebSocket(address),
            Self::Link | Self::UnixLink => self,
        }
    }
}

/// A number for each kind of peer.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct PeerCounts {
    clients: usize,
    backends: usize,
}

impl PeerCounts {
    pub(super) fn total(&self) -> usize {
        self.clients + self.backends
    }
}

impl Index<PeerKind> for PeerCounts {
    type Output = usize;

    fn index(&self, kind: PeerKind) -> &usize {
        match kind {
            PeerKind::Client => &self.clients,
            PeerKind::Backend => &self.backends,
        }
    }
}

impl IndexMut<PeerKind> for PeerCounts {
    fn index_mut(&mut self, kind: PeerKind) -> &mut usize {
        match kind {
            PeerKind::Client => &mut self.clients,
            PeerKind::Backend => &mut self.backends,
        }
    }
}
