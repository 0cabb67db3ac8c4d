//! The lobby's account of the login pool: the jobs that are in it, and the openings that wait for it.
//!
//! A login needs the pool twice or more: for its handshake, then for its token. If all jobs stood in
//! one queue, a storm would put every token behind every opening, and the deadlines would pass with
//! all the handshakes done and nobody in. So the pool gets only a few clients' openings at a time,
//! and all other jobs at once.

use std::collections::BTreeMap;
use std::time::Duration;

use fangate_wire::Reason;
use slab::Slab;

use super::peer_source::PeerCounts;
use super::visitor::{Phase, Visitor};
use crate::ids::Serial;
use crate::peer::PeerKind;
use crate::{ConnectionId, DetailedReason, Limits, Moment};

/// An opening goes to the pool only while that has fewer jobs than this for each worker. It keeps
/// the pool busy between two turns of the lobby, and bounds what a token waits behind.
pub(super) const JOBS_PER_WORKER: usize = 32;

pub(super) fn busy() -> DetailedReason {
    DetailedReason::new(Reason::GATEWAY_FULL, "the login pool is busy")
}

#[derive(Debug, Default)]
pub(super) struct PoolQueue {
    /// Counted apart from the visitors, because a job outlives a visitor that leaves.
    jobs: PeerCounts,
    /// The openings that wait, by the moment at which each is refused. `max_handshakes` bounds it.
    openings: BTreeMap<(Moment, Serial), ConnectionId>,
}

impl PoolQueue {
    /// Counts a job, unless the pool has too many of its kind.
    pub(super) fn start_job(
        &mut self,
        kind: PeerKind,
        limits: &Limits,
    ) -> Result<(), DetailedReason> {
        if self.jobs[kind] >= kind.handshake_limit(limits) {
            return Err(busy());
        }
        self.jobs[kind] += 1;
        Ok(())
    }

    pub(super) fn finish_job(&mut self, kind: PeerKind) {
        assert!(self.jobs[kind] > 0, "each job is answered once");
        self.jobs[kind] -= 1;
    }

    pub(super) fn has_room_for_opening(&self, limits: &Limits) -> bool {
        self.jobs[PeerKind::Client] < JOBS_PER_WORKER * limits.workers
    }

    /// The opening that is next, and when it is refused.
    pub(super) fn first_opening(&self) -> Option<(Moment, ConnectionId)> {
        let (&(until, _), &id) = self.openings.first_key_value()?;
        Some((until, id))
    }

    pub(super) fn add_opening(&mut self, until: Moment, serial: Serial, id: ConnectionId) {
        self.openings.insert((until, serial), id);
    }

    pub(super) fn remove_opening(&mut self, until: Moment, serial: Serial) {
        let removed = self.openings.remove(&(until, serial));
        assert!(removed.is_some(), "every queued visitor is listed");
    }

    /// Lengthens every wait by a time in which the lobby did not run, as each visitor does its own.
    pub(super) fn postpone(&mut self, absence: Duration) {
        for ((until, serial), id) in std::mem::take(&mut self.openings) {
            self.add_opening(until + absence, serial, id);
        }
    }

    pub(super) fn check_invariants(&self, visitors: &Slab<Visitor>) {
        let mut queued = 0;
        let mut awaited_jobs = PeerCounts::default();
        for (slot, visitor) in visitors {
            if let Phase::Queued { until } = visitor.phase {
                queued += 1;
                let listed = self.openings.get(&(until, visitor.serial));
                assert_eq!(listed, Some(&(slot as ConnectionId)), "a queued visitor is not listed");
            }
            if visitor.has_job() {
                awaited_jobs[visitor.peer_source.peer_kind()] += 1;
            }
        }
        assert_eq!(self.openings.len(), queued, "an opening is listed that does not wait");
        for kind in [PeerKind::Client, PeerKind::Backend] {
            assert!(awaited_jobs[kind] <= self.jobs[kind], "a {kind:?} waits for no job");
        }
    }
}
