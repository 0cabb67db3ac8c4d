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

/// On what terms a connection is counted for its address.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum AddressLimit {
    /// It is within `max_connections_per_address`.
    Within,
    /// It is beyond that limit, and may only resume a session whose connection it replaces. The
    /// gateway takes up to `idle_timeout` to find that old connection dead by itself.
    Exceeded,
}

/// One IPv6 subscriber has a whole /64, so that counts as one address.
pub(crate) fn address_group(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(_) => address,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
    }
}
