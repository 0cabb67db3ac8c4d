//! What holds of the ledger between any two calls.

use super::entry::Step;
use super::{Ledger, NatsState};

impl Ledger {
    /// Panics if its parts disagree. It visits every entry, so it is for tests.
    pub(crate) fn check_invariants(&self) {
        self.queue.check_invariants();
        if !self.nats.is_up() {
            assert_eq!(self.queue.under_way(), 0, "a query is under way while NATS is not up");
        }
        for (user, entry) in &self.entries {
            entry.check_invariants();
            if let Some(deadline) = entry.deadline {
                assert_ne!(self.nats, NatsState::Down, "{user} waits for NATS while it is down");
                let is_listed = self.deadlines.iter().any(|(at, of)| *at == deadline && of == user);
                assert!(is_listed, "the wait of {user} would never time out");
            }
            // A replaced entry makes no further query, and keeps whichever step it had.
            if entry.is_replaced {
                continue;
            }
            match entry.step {
                Step::Idle { .. } => {
                    assert_eq!(entry.deadline, None, "{user} waits for a write that is not begun");
                }
                Step::Queued => assert!(self.queue.is_waiting(user), "{user} is in no queue"),
                Step::InFlight { query_id } => {
                    assert_eq!(self.queue.user_of(query_id), Some(user), "its query is not listed");
                }
            }
        }
    }

    /// How many users are logged in or claiming.
    pub(crate) fn online_count(&self) -> usize {
        self.entries.values().filter(|entry| entry.is_online).count()
    }
}
