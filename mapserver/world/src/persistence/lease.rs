//! The process's own lease, and its watch on the leases of those whose records it waits for.
//!
//! A lease is a counter in the store that a process raises while its tick runs. No clocks are compared
//! between hosts: a claimant only watches whether the counter moves, and measures by its own ticks.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fangate_map_records::{Holder, Lease, Renewal};

use super::{SECOND, migration, ticks_of};

const RENEWAL_INTERVAL: u64 = SECOND / 4;
/// A shorter lease would take records from a process that has only missed a renewal or two.
const SHORTEST_LEASE: u64 = 4 * RENEWAL_INTERVAL;
/// Expired leases are remembered, so that a dead process's other records are taken without a wait.
const MAX_REMEMBERED: usize = 64;

/// What the leases say of another process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Liveness {
    /// Its lease has not been watched for long enough.
    Unknown,
    Alive,
    Dead,
}

struct Watch {
    /// Whether the counter has risen while it was watched.
    has_moved: bool,
    counter: Option<i64>,
    /// The tick at which the holder last showed a sign of life, or was first seen.
    since: u64,
    /// The tick at which the counter was found to have stood still for too long.
    expired_at: Option<u64>,
}

struct RenewalUnderWay {
    began: u64,
    watched: Vec<Holder>,
}

pub(super) struct LeaseTracker {
    holder: Holder,
    /// How many ticks a counter must stand still before its holder counts as dead.
    length: u64,
    reconnect_ticks: u64,
    counter: i64,
    /// The tick at which the next renewal, or the one under way, is or was due.
    due: u64,
    under_way: Option<RenewalUnderWay>,
    /// Nobody can have taken a record from this process before this tick.
    valid_until: u64,
    /// Whether a request has failed since the last renewal that succeeded.
    is_in_outage: bool,
    /// Time before this tick does not count towards any holder's expiry, since that holder may have been
    /// cut off by the same outage as this process.
    grace_until: u64,
    watches: BTreeMap<Holder, Watch>,
}

impl LeaseTracker {
    pub fn new(holder: Holder, length: Duration, reconnect_time: Duration) -> Self {
        Self {
            holder,
            length: ticks_of(length).max(SHORTEST_LEASE),
            reconnect_ticks: ticks_of(reconnect_time),
            counter: 0,
            due: 0,
            under_way: None,
            valid_until: 0,
            is_in_outage: false,
            grace_until: 0,
            watches: BTreeMap::new(),
        }
    }

    pub fn is_valid(&self, now: u64) -> bool {
        now < self.valid_until
    }

    /// The leases that a claim may overrule.
    pub fn expired(&self) -> Vec<Lease> {
        let expired = self.watches.iter().filter(|(_, watch)| watch.expired_at.is_some());
        expired.map(|(holder, watch)| Lease { holder: *holder, counter: watch.counter }).collect()
    }

    /// A holder without a lease counts as dead: its lease has been pruned, or it marks nobody as online.
    pub fn liveness(&self, holder: Holder) -> Liveness {
        match self.watches.get(&holder) {
            Some(watch) if watch.expired_at.is_some() || watch.counter.is_none() => Liveness::Dead,
            Some(watch) if watch.has_moved => Liveness::Alive,
            _ => Liveness::Unknown,
        }
    }

    /// A round that began at this tick has failed, so other processes may have been cut off since then too.
    pub fn note_failure(&mut self, began: u64) {
        self.is_in_outage = true;
        for watch in self.watches.values_mut() {
            watch.expired_at.take_if(|expired_at| *expired_at >= began);
        }
    }

    /// A holder has written or released a record. For a holder without a lease, that is the only sign of
    /// life.
    pub fn note_write_by(&mut self, holder: Holder, now: u64) {
        if let Some(watch) = self.watches.get_mut(&holder).filter(|watch| watch.counter.is_none()) {
            watch.since = now;
            watch.expired_at = None;
        }
    }

    /// The renewal to run now, if there is one. `blockers` returns the holders that claims wait for.
    pub fn next_renewal(
        &mut self,
        now: u64,
        blockers: impl FnOnce() -> BTreeSet<Holder>,
    ) -> Option<Renewal> {
        if self.under_way.is_some() || now < self.due {
            return None;
        }
        let blockers = blockers();
        let mut remembered = 0;
        self.watches.retain(|holder, watch| {
            // The store compares the counter before it forces a claim, so this verdict cannot go stale.
            let is_final = watch.expired_at.is_some() && watch.counter.is_some();
            remembered += usize::from(is_final);
            blockers.contains(holder) || (is_final && remembered <= MAX_REMEMBERED)
        });
        self.counter += 1;
        let watched = Vec::from_iter(blockers);
        self.under_way = Some(RenewalUnderWay { began: now, watched: watched.clone() });
        Some(Renewal { holder: self.holder, counter: self.counter, watched })
    }

    /// Takes the counters of the watched holders, or `None` after a failure.
    pub fn conclude(&mut self, counters: Option<Vec<Option<i64>>>, now: u64) {
        let RenewalUnderWay { began, watched } =
            self.under_way.take().expect("an answer follows a renewal");
        let delay = now - self.due;
        self.due = now.max(began + RENEWAL_INTERVAL);
        let Some(counters) = counters else {
            self.is_in_outage = true;
            return;
        };
        assert_eq!(counters.len(), watched.len(), "the database left out a watched lease");
        self.valid_until = began + self.length;
        if std::mem::take(&mut self.is_in_outage) {
            self.grace_until = now + self.reconnect_ticks;
        } else if delay > self.length / 2 {
            // TCP doubles its wait at each try, so a connection that shared a silence can take as long
            // again to recover.
            let recovery = (2 * delay).min(self.reconnect_ticks);
            self.grace_until = self.grace_until.max(now + recovery);
        }
        for (holder, counter) in watched.into_iter().zip(counters) {
            self.observe(holder, counter, began, now);
        }
    }

    /// The counter was read at some moment between the ticks `began` and `now`.
    fn observe(&mut self, holder: Holder, counter: Option<i64>, began: u64, now: u64) {
        match self.watches.get_mut(&holder).filter(|watch| watch.counter == counter) {
            Some(watch) => {
                let timeout = self.length + migration::extra_timeout(counter);
                if began >= watch.since.max(self.grace_until) + timeout {
                    watch.expired_at.get_or_insert(now);
                }
            }
            None => {
                let has_moved = self.watches.contains_key(&holder);
                self.watches
                    .insert(holder, Watch { has_moved, counter, since: now, expired_at: None });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OTHER: Holder = 2;

    /// Watches another holder with a lease of 3 s and a reconnection of 20 s, and gives the second at
    /// which that expires. `answer` gives the store's answer at each second.
    fn second_of_expiry(answer: impl Fn(u64) -> Option<Option<i64>>) -> Option<u64> {
        let mut tracker = LeaseTracker::new(1, Duration::from_secs(3), Duration::from_secs(20));
        let has_expired = |now: &u64| {
            if tracker.next_renewal(*now, || [OTHER].into()).is_some() {
                tracker.conclude(answer(now / SECOND).map(|counter| vec![counter]), *now);
            }
            !tracker.expired().is_empty()
        };
        (0..100 * SECOND).find(has_expired).map(|now| now / SECOND)
    }

    #[test]
    fn a_counter_that_stands_still_expires_after_one_lease() {
        assert_eq!(second_of_expiry(|_| Some(Some(7))), Some(3));
    }

    #[test]
    fn a_counter_that_moves_never_expires() {
        assert_eq!(second_of_expiry(|second| Some(Some(second as i64 / 2))), None);
    }

    #[test]
    fn after_an_outage_of_its_own_a_claimant_also_waits_for_a_reconnection() {
        let answer = |second| (!(1..16).contains(&second)).then_some(Some(7));
        assert_eq!(second_of_expiry(answer), Some(16 + 20 + 3));
    }

    #[test]
    fn a_holder_without_a_lease_gets_the_time_of_a_whole_round_more() {
        assert_eq!(second_of_expiry(|_| Some(None)), Some(13));
    }
}
