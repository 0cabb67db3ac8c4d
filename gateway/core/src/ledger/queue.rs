//! The users who wait for a query, and the queries that are under way.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use crate::Query;

/// A query for a login or a transfer starts while fewer reads and writes than this are under way.
pub(super) const MAX_URGENT: usize = 256;
/// The same limit for a query that nobody waits on.
const MAX_BACKGROUND: usize = 32;

/// A user may be listed more than once, or after its entry has gone. The entry's step decides.
#[derive(Debug, Default)]
pub(super) struct QueryQueue {
    urgent: VecDeque<Arc<str>>,
    background: VecDeque<Arc<str>>,
    /// The user of each read and write that is under way, by query id.
    reads_and_writes: HashMap<u64, Arc<str>>,
    /// These count toward no limit, or a gateway that has fallen silent would use up all the room.
    evictions: HashMap<u64, Arc<str>>,
    last_query_id: u64,
}

impl QueryQueue {
    pub(super) fn push_first(&mut self, user: Arc<str>) {
        self.urgent.push_front(user);
    }

    pub(super) fn push_urgent(&mut self, user: Arc<str>) {
        self.urgent.push_back(user);
    }

    pub(super) fn push_background(&mut self, user: Arc<str>) {
        self.background.push_back(user);
    }

    /// The next user whose query there is room for.
    pub(super) fn pop_startable(&mut self) -> Option<Arc<str>> {
        let under_way = self.reads_and_writes.len();
        let urgent = self.urgent.pop_front_if(|_| under_way < MAX_URGENT);
        urgent.or_else(|| self.background.pop_front_if(|_| under_way < MAX_BACKGROUND))
    }

    /// Notes that a query is under way, and returns its id.
    pub(super) fn start(&mut self, user: Arc<str>, query: &Query) -> u64 {
        self.last_query_id += 1;
        let under_way = match query {
            Query::Read | Query::Write(..) => &mut self.reads_and_writes,
            Query::Evict(..) => &mut self.evictions,
        };
        under_way.insert(self.last_query_id, user);
        self.last_query_id
    }

    /// Ends a query and returns its user, or `None` if the queue has been cleared since it started.
    pub(super) fn finish(&mut self, query_id: u64) -> Option<Arc<str>> {
        self.reads_and_writes.remove(&query_id).or_else(|| self.evictions.remove(&query_id))
    }

    /// Forgets all queries. Their tickets are not used again.
    pub(super) fn clear(&mut self) {
        *self = Self { last_query_id: self.last_query_id, ..Self::default() };
    }

    pub(super) fn len(&self) -> usize {
        self.urgent.len() + self.background.len() + self.under_way()
    }

    pub(super) fn under_way(&self) -> usize {
        self.reads_and_writes.len() + self.evictions.len()
    }

    pub(super) fn is_waiting(&self, user: &Arc<str>) -> bool {
        self.urgent.contains(user) || self.background.contains(user)
    }

    pub(super) fn user_of(&self, query_id: u64) -> Option<&Arc<str>> {
        self.reads_and_writes.get(&query_id).or_else(|| self.evictions.get(&query_id))
    }

    pub(super) fn check_invariants(&self) {
        assert!(self.reads_and_writes.len() <= MAX_URGENT, "too many queries are under way");
        for query_id in self.reads_and_writes.keys().chain(self.evictions.keys()) {
            assert!(
                *query_id <= self.last_query_id,
                "query id {query_id} would be given out again"
            );
        }
    }
}
