//! Limits on what one address may do.

use std::net::{IpAddr, Ipv6Addr};
use std::time::Duration;

use fangate_wire::Reason;
use hashbrown::HashMap;

use crate::rate::Bucket;
use crate::{Limits, Moment};

#[derive(Debug, Default)]
struct Usage {
    connections: usize,
    connects: Bucket,
}

/// Peers pick the keys, so this table uses the standard hasher, which resists collisions.
#[derive(Debug, Default)]
pub(super) struct Addresses(HashMap<IpAddr, Usage, std::hash::RandomState>);

impl Addresses {
    /// Counts a new connection, unless it is one too many.
    pub(super) fn enter(
        &mut self,
        now: Moment,
        address: IpAddr,
        limits: &Limits,
    ) -> Result<(), Reason> {
        let Some(key) = key(address, limits) else { return Ok(()) };
        if self.0.len() >= 2 * (limits.max_clients + limits.max_handshakes)
            && !self.0.contains_key(&key)
        {
            return Err(Reason::GATEWAY_FULL);
        }
        let usage = self.0.entry(key).or_default();
        if usage.connections >= limits.max_connections_per_address {
            return Err(Reason::TOO_MANY_CONNECTIONS);
        }
        if !usage.connects.take(now, limits.connection_rate(), 1.0) {
            return Err(Reason::RATE_LIMITED);
        }
        usage.connections += 1;
        Ok(())
    }

    /// Counts a connection from before a live upgrade, whatever the limits.
    pub(super) fn adopt(&mut self, address: IpAddr, limits: &Limits) {
        if let Some(key) = key(address, limits) {
            self.0.entry(key).or_default().connections += 1;
        }
    }

    pub(super) fn leave(&mut self, address: IpAddr, limits: &Limits) {
        if let Some(usage) = key(address, limits).and_then(|key| self.0.get_mut(&key)) {
            usage.connections -= 1;
        }
    }

    /// Connections pile up in the kernel's queue while the lobby does not run.
    pub(super) fn credit(&mut self, absence: Duration, limits: &Limits) {
        for usage in self.0.values_mut() {
            usage.connects.credit(absence, limits.connection_rate());
        }
    }

    pub(super) fn forget_idle(&mut self, now: Moment, limits: &Limits) {
        self.0.retain(|_, usage| {
            usage.connections > 0 || !usage.connects.is_full(now, limits.connection_rate())
        });
    }
}

/// One IPv6 subscriber has a whole /64, so that counts as one address.
fn key(address: IpAddr, limits: &Limits) -> Option<IpAddr> {
    match address {
        _ if limits.unlimited_addresses.iter().any(|range| range.contains(&address)) => None,
        IpAddr::V4(_) => Some(address),
        IpAddr::V6(address) => Some(Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into()),
    }
}
