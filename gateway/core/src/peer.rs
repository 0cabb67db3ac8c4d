//! The kinds of peer, and how their addresses are counted.

use std::net::{IpAddr, Ipv6Addr};

use crate::Limits;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PeerKind {
    Client,
    Backend,
}

impl PeerKind {
    /// How many of this kind may be logging in at once.
    pub(crate) fn handshake_limit(self, limits: &Limits) -> usize {
        match self {
            Self::Client => limits.max_handshakes,
            Self::Backend => limits.max_links,
        }
    }
}

/// Whether a connection is within the limit on connections from its address.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum AddressLimit {
    /// The connection is within `max_connections_per_address`.
    Within,
    /// The connection is beyond that limit, and may only resume a session whose connection it
    /// replaces. This is allowed because the gateway takes up to `idle_timeout` to notice that the
    /// old connection is dead.
    Exceeded,
}

/// The address under which a peer is counted. One IPv6 subscriber has a whole /64, so that range
/// counts as one address.
pub(crate) fn address_group(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(_) => address,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
    }
}
