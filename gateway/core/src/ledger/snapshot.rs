//! What the ledger keeps across a live upgrade. Records are read again, so no revision is kept.

use std::sync::Arc;

use super::Ledger;
use super::entry::Entry;
use crate::snapshot::records;
use crate::{Rank, RoutePlan};

impl Ledger {
    /// The logouts that a successor has to write. `stays` says whether a user's client moves to it.
    pub(crate) fn departures(&self, stays: impl Fn(&str) -> bool) -> Vec<records::Departure> {
        let mut departures = Vec::new();
        for (user, entry) in &self.entries {
            if stays(user) || entry.is_replaced || entry.is_claim() {
                continue;
            }
            departures.push(records::Departure {
                user: user.to_string(),
                login_time_ms: entry.rank.login_time_ms,
                address: entry.rank.address,
                routes: entry.routes.iter().map(Into::into).collect(),
            });
        }
        departures
    }

    /// Takes on a logout that an earlier process has not written.
    pub(crate) fn adopt_departure(&mut self, departure: records::Departure) {
        let records::Departure { user, login_time_ms, address, routes } = departure;
        let mut entry = Entry::new(Rank { login_time_ms, address }, Vec::new());
        entry.end(routes.into_iter().map(Into::into).collect());
        self.entries.insert(user.into(), entry);
    }

    /// Takes on a client that an earlier process let in.
    pub(crate) fn adopt(&mut self, user: Arc<str>, rank: Rank, routes: Vec<RoutePlan>) {
        self.entries.insert(user, Entry::new(rank, routes));
    }
}
