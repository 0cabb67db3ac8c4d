//! What the ledger keeps across a live upgrade. Records are read again, so no revision is kept.

use std::sync::Arc;

use super::Ledger;
use super::entry::Entry;
use crate::{Rank, RoutePlan};

impl Ledger {
    /// The logouts that a successor has to write. `stays` says whether a user's client moves to it.
    pub(crate) fn departures(
        &self,
        stays: impl Fn(&str) -> bool,
    ) -> Vec<(&str, Rank, &[RoutePlan])> {
        let departed = self
            .entries
            .iter()
            .filter(|(user, entry)| !stays(user) && !entry.is_replaced && !entry.is_claim());
        departed.map(|(user, entry)| (&**user, entry.rank, &entry.routes[..])).collect()
    }

    /// Takes on a logout that an earlier process has not written.
    pub(crate) fn adopt_departure(&mut self, user: Arc<str>, rank: Rank, routes: Vec<RoutePlan>) {
        let mut entry = Entry::new(rank, Vec::new());
        entry.end(routes);
        self.entries.insert(user, entry);
    }

    /// Takes on a client that an earlier process let in.
    pub(crate) fn adopt(&mut self, user: Arc<str>, rank: Rank, routes: Vec<RoutePlan>) {
        self.entries.insert(user, Entry::new(rank, routes));
    }
}
