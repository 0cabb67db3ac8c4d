//! Renews the process's lease, and finds out after a lapse which records are still its own.

use fangate_map_records::Renewal;

use super::Persistence;
use super::holding::Ownership;
use super::queue::Update;

/// Whether the process can be sure that nobody has taken a record from it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LeaseState {
    Confirmed,
    /// The process's lease may have run out.
    Lapsed,
    /// The process has its lease again, and at this tick wrote each of its records to learn which are
    /// still its own.
    Confirming(u64),
}

impl Persistence {
    /// Whether every record that the process believes to hold is really its own.
    pub(super) fn is_ownership_confirmed(&self) -> bool {
        self.lease_state == LeaseState::Confirmed
    }

    /// The renewal to run now, if there is one. Exactly one [`Self::conclude_renewal`] must follow.
    pub fn next_renewal(&mut self) -> Option<Renewal> {
        self.lease.next_renewal(self.now, || {
            self.lookups.with_watched_holders(&self.queue.blockers() | &self.realm_services.watched)
        })
    }

    /// Takes the store's answer, or `None` after any failure.
    pub fn conclude_renewal(&mut self, counters: Option<Vec<Option<i64>>>) {
        self.lease.conclude(counters, self.now);
        self.note_leases();
        if self.lease_state == LeaseState::Lapsed && self.lease.is_valid(self.now) {
            self.start_confirming();
        }
    }

    /// Writes each record, since only the answer to a write shows whether it was taken during a lapse.
    fn start_confirming(&mut self) {
        for (key, holding) in &self.holdings {
            // The outcome of its commit tells the same of a record that is staked.
            if let Ownership::Held(epoch) | Ownership::Leaving(epoch) = holding.ownership {
                self.queue.write(key, epoch, Update::NOTHING, self.now);
            }
        }
        self.lease_state = LeaseState::Confirming(self.now);
        self.finish_confirming();
    }

    pub(super) fn finish_confirming(&mut self) {
        if let LeaseState::Confirming(since) = self.lease_state
            && self.has_stored_up_to(since)
        {
            self.lease_state = LeaseState::Confirmed;
        }
    }
}
