//! Limits on what one address may do.

use std::net::IpAddr;
use std::time::Duration;

use fangate_wire::Reason;
use hashbrown::HashMap;

use crate::peer::{AddressLimit, address_group};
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
    ) -> Result<AddressLimit, Reason> {
        let Some(key) = key(address, limits) else { return Ok(AddressLimit::Within) };
        if self.0.len() >= 2 * (limits.max_clients + limits.max_handshakes)
            && !self.0.contains_key(&key)
        {
            return Err(Reason::GATEWAY_FULL);
        }
        let usage = self.0.entry(key).or_default();
        let limit = limits.max_connections_per_address;
        let address_limit = if usage.connections < limit {
            AddressLimit::Within
        } else if usage.connections < 2 * limit && !limits.resume_window.is_zero() {
            AddressLimit::Exceeded
        } else {
            return Err(Reason::TOO_MANY_CONNECTIONS);
        };
        if !usage.connects.take(now, limits.connection_rate(), 1.0) {
            return Err(Reason::RATE_LIMITED);
        }
        usage.connections += 1;
        Ok(address_limit)
    }

    /// Counts a connection from before a live upgrade, whatever the limits.
    pub(super) fn adopt(&mut self, address: IpAddr, limits: &Limits) {
        if let Some(key) = key(address, limits) {
            self.0.entry(key).or_default().connections += 1;
        }
    }

    pub(super) fn leave(&mut self, address: IpAddr, limits: &Limits) {
        if let Some(usage) = key(address, limits).and_then(|key| self.0.get_mut(&key)) {
            assert!(usage.connections > 0, "only a connection that was counted leaves");
            usage.connections -= 1;
        }
    }

    /// Credits each address's connection rate for a time in which the lobby did not run, since
    /// connections pile up in the kernel's queue meanwhile and then arrive at once.
    pub(super) fn credit(&mut self, now: Moment, absence: Duration, limits: &Limits) {
        for usage in self.0.values_mut() {
            usage.connects.credit(now, absence, limits.connection_rate());
        }
    }

    pub(super) fn forget_idle(&mut self, now: Moment, limits: &Limits) {
        self.0.retain(|_, usage| {
            usage.connections > 0 || !usage.connects.is_full(now, limits.connection_rate())
        });
    }

    /// `visitors` are the addresses of the visitors that are counted, and `at_workers` is the
    /// number of connections at workers, which may be counted too.
    pub(super) fn check_invariants(
        &self,
        visitors: impl Iterator<Item = IpAddr>,
        at_workers: usize,
        limits: &Limits,
    ) {
        let mut keys: Vec<_> = visitors.filter_map(|address| key(address, limits)).collect();
        keys.sort_unstable();
        for same in keys.chunk_by(|a, b| a == b) {
            let counted = self.0.get(&same[0]).map_or(0, |usage| usage.connections);
            assert!(counted >= same.len(), "a connection from {} is not counted", same[0]);
        }
        let total: usize = self.0.values().map(|usage| usage.connections).sum();
        assert!(total <= keys.len() + at_workers, "a connection that has gone is still counted");
    }
}

/// What an address counts as, or `None` if it has no limit.
fn key(address: IpAddr, limits: &Limits) -> Option<IpAddr> {
    (!is_unlimited(address, limits)).then(|| address_group(address))
}

pub(super) fn is_unlimited(address: IpAddr, limits: &Limits) -> bool {
    limits.unlimited_addresses.iter().any(|range| range.contains(&address))
}
