//! The gateways as last heard of, and the choice among them. It has no I/O and no clock.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::entry::{ANNOUNCE_PERIOD, ENTRY_LIFE};
use crate::{Gateway, State};

/// Entries beyond this many are ignored.
const MAX_GATEWAYS: usize = 4096;
/// A gateway that has missed two announcements may be dead, so it is chosen last.
const OVERDUE: Duration = ANNOUNCE_PERIOD.saturating_mul(5).checked_div(2).unwrap();

#[derive(Debug)]
struct Listed {
    gateway: Gateway,
    heard: Instant,
    /// How often the gateway was chosen since its last entry. Without this count, a burst of logins
    /// would all go to one gateway.
    picks: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Listing {
    entries: BTreeMap<String, Listed>,
    /// When the list was last known to be current.
    checked: Option<Instant>,
}

impl Listing {
    /// Stores a key's new value. Returns true if a gateway came, went or changed its state.
    pub(crate) fn update(&mut self, now: Instant, key: String, gateway: Option<Gateway>) -> bool {
        let before = self.entries.remove(&key).map(|listed| listed.gateway.state);
        let gateway = gateway.filter(|_| self.entries.len() < MAX_GATEWAYS);
        let after = gateway.as_ref().map(|gateway| gateway.state);
        self.entries.extend(gateway.map(|gateway| (key, Listed { gateway, heard: now, picks: 0 })));
        before != after
    }

    /// Removes the gateways that have stopped announcing, since NATS does not report an entry's
    /// expiry, and returns true if there were any. An outage of NATS silences every gateway, so
    /// call this only while the watch that began at `since` is known to work.
    pub(crate) fn expire(&mut self, now: Instant, since: Instant) -> bool {
        let count = self.entries.len();
        self.checked = Some(now);
        self.entries.retain(|_, listed| now < listed.heard.max(since) + ENTRY_LIFE);
        self.entries.len() < count
    }

    pub(crate) fn gateways(&self) -> impl Iterator<Item = &Gateway> {
        self.entries.values().map(|listed| &listed.gateway)
    }

    pub(crate) fn choose(&mut self, backends: &[&str]) -> Vec<Gateway> {
        let suits = |gateway: &Gateway| {
            let has = |name: &&str| gateway.backends.iter().any(|linked| linked == name);
            gateway.state == State::Ready && backends.iter().all(has)
        };
        let mut suitable: Vec<_> =
            self.entries.values_mut().filter(|listed| suits(&listed.gateway)).collect();
        suitable.sort_by_key(|Listed { gateway, heard, picks }| {
            let clients = u128::from(gateway.clients) + u128::from(*picks);
            let share = (clients << 32) / u128::from(gateway.max_clients.max(1));
            (self.checked.is_some_and(|checked| checked > *heard + OVERDUE), share)
        });
        if let Some(best) = suitable.first_mut() {
            best.picks += 1;
        }
        suitable.into_iter().map(|listed| listed.gateway.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use fangate_wire::PublicKey;

    use super::*;

    fn announce(listing: &mut Listing, now: Instant, name: &str, edit: fn(&mut Gateway)) -> bool {
        let mut gateway = Gateway::new(name, PublicKey::from_bytes([9; 32]));
        gateway.max_clients = 100;
        gateway.backends = vec!["oman".into()];
        edit(&mut gateway);
        listing.update(now, name.into(), Some(gateway))
    }

    fn choice(listing: &mut Listing, backends: &[&str]) -> String {
        listing.choose(backends).into_iter().map(|gateway| gateway.link_address).collect()
    }

    #[test]
    fn the_ready_gateway_with_the_smallest_share_of_its_limit_comes_first() {
        let mut listing = Listing::default();
        let now = Instant::now();
        announce(&mut listing, now, "a", |it| it.clients = 50);
        announce(&mut listing, now, "b", |it| (it.clients, it.max_clients) = (60, 1000));
        announce(&mut listing, now, "c", |it| it.state = State::Draining);
        announce(&mut listing, now, "d", |it| it.backends.clear());
        announce(&mut listing, now, "e", |it| (it.clients, it.max_clients) = (u64::MAX, 0));
        assert_eq!(choice(&mut listing, &["oman"]), "bae");
        assert_eq!(choice(&mut listing, &[]), "dbae");
        assert_eq!(choice(&mut listing, &["oman", "basra"]), "");
    }

    #[test]
    fn a_burst_between_two_announcements_is_spread() {
        let mut listing = Listing::default();
        let now = Instant::now();
        announce(&mut listing, now, "a", |it| it.clients = 2);
        announce(&mut listing, now, "b", |_| {});
        let firsts: String = (0..6).map(|_| choice(&mut listing, &[]).remove(0)).collect();
        assert_eq!(firsts, "bbabab");
    }

    #[test]
    fn a_silent_gateway_is_chosen_last_and_then_forgotten() {
        let mut listing = Listing::default();
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        assert!(announce(&mut listing, at(0), "a", |_| {}));
        assert!(announce(&mut listing, at(0), "b", |it| it.clients = 50));
        assert!(!announce(&mut listing, at(3), "b", |it| it.clients = 51));
        assert!(!listing.expire(at(3), start));
        assert_eq!(choice(&mut listing, &[]), "ba");
        assert!(listing.expire(at(5), start));
        assert_eq!(choice(&mut listing, &[]), "b");

        // After an outage each has its full time to be heard again.
        assert!(!listing.expire(at(104), at(100)));
        assert!(listing.expire(at(105), at(100)));
    }
}
