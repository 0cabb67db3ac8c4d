//! The claim of one record by an operator's tool, under the same rules as a map's.

use std::time::Duration;

use anyhow::{Result, bail};
use fangate_map_records::{Database, Holder, IfHeld, Key};

use super::lease::LeaseTracker;
use super::queue::{RequestQueue, StoreAnswer};
use super::ticks_of;
use crate::stats::Stats;

/// A claim that asks the record's holder to release it, and takes the record by force only if the
/// holder's lease has run out.
pub struct SingleClaim {
    key: Key,
    queue: RequestQueue,
    lease: LeaseTracker,
}

impl SingleClaim {
    /// Every sequence number that the claim uses is below this one, so the tool's own writes start here.
    pub const FIRST_FREE_SEQUENCE: i64 = 1 << 48;

    /// `lease` is the maps' `claim_timeout`.
    pub fn new(key: Key, holder: Holder, lease: Duration, reconnect_time: Duration) -> Self {
        let mut queue = RequestQueue::new(holder);
        queue.claim(key.clone(), IfHeld::Ask, 0);
        Self { key, queue, lease: LeaseTracker::new(holder, lease, reconnect_time) }
    }

    /// Call this about every 50 ms with the time since the claim was made, until it returns the record's
    /// epoch.
    pub fn poll(&mut self, database: &mut dyn Database, elapsed: Duration) -> Result<Option<i64>> {
        let now = ticks_of(elapsed);
        if let Some(renewal) = self.lease.next_renewal(now, || self.queue.blockers()) {
            self.lease.conclude(Some(database.renew(&renewal)?), now);
        }
        let may_claim = true;
        let Some(round) = self.queue.next_round(now, may_claim, &self.lease, |_| {}) else {
            return Ok(None);
        };
        let outcome = Some(database.run(&round)?);
        for answer in self.queue.conclude(outcome, now, &mut self.lease, &mut Stats::default()) {
            match answer {
                StoreAnswer::Granted { epoch, .. } => return Ok(Some(epoch)),
                StoreAnswer::ClaimFailed(_, cause) => {
                    bail!("{} cannot be claimed: {cause}", self.key)
                }
                _ => {}
            }
        }
        Ok(None)
    }
}
