//! What an operator is told of the store: how far behind it is, and which records have problems.

use std::time::Duration;

use fangate_map_messages::TICKS_PER_SECOND;
use fangate_map_records::Key;

use super::{Live, Persistence};

/// Further problems are left out until the server has taken these.
const MAX_PROBLEMS: usize = 64;

/// How far behind the store is.
#[derive(Clone, Copy, Debug, Default)]
pub struct StoreReport {
    /// Whether the last attempt failed, or this one is overdue.
    pub is_down: bool,
    /// The writes, commits and claims that wait.
    pub queue: usize,
    /// How long the oldest of them has waited.
    pub age: Duration,
    /// The writes and commits among them.
    pub unstored: usize,
}

impl Persistence {
    pub(super) fn report(&mut self, problem: String) {
        if self.problems.len() < MAX_PROBLEMS && !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    pub(super) fn report_unusable(&mut self, key: &Key, what: &str, live: &mut Live) {
        live.host.stats.unusable_records += 1;
        self.report(format!("{key} {what}"));
    }

    /// What an operator should know of single records, since the last call.
    pub fn take_problems(&mut self) -> Vec<String> {
        std::mem::take(&mut self.problems)
    }

    pub fn is_store_down(&self) -> bool {
        self.queue.is_down(self.now)
    }

    pub fn report_queue(&self) -> StoreReport {
        let waited = self.queue.oldest().map_or(0, |since| self.now - since);
        StoreReport {
            is_down: self.is_store_down(),
            queue: self.queue.backlog() + self.lookups.unstored(),
            age: Duration::from_secs(waited) / TICKS_PER_SECOND,
            unstored: self.queue.unstored() + self.lookups.unstored(),
        }
    }
}
