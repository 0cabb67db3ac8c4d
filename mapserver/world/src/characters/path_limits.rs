//! Tells each player's creature how much its client can be sent, as the gateways' reports change that.

use std::time::Duration;

use fangate_backend::{Handle, LinkId};
use fangate_map_messages::TICKS_PER_SECOND;

use super::{AttachedClient, CharacterRegistry};
use crate::scheduling::dispatcher::Dispatcher;
use crate::task::kinds::PlayerTask;

/// Limits that are rising are brought up to date this often. One that falls does not wait.
const UPDATE_TICKS: u64 = TICKS_PER_SECOND as u64 / 4;

/// The gateways' reports follow real time, so the ticks that the world skipped count too.
fn real_time(dispatcher: &Dispatcher) -> Duration {
    Duration::from_secs(dispatcher.stats.ticks + dispatcher.stats.ticks_lost) / TICKS_PER_SECOND
}

impl CharacterRegistry {
    pub(super) fn note_client_lag(
        &mut self,
        handle: Handle,
        delay: Duration,
        bytes_per_second: u32,
        dispatcher: &mut Dispatcher,
    ) {
        dispatcher.stats.client_lags += 1;
        let budget = self.client_budget();
        let now = real_time(dispatcher);
        self.congestion.note_client_lag(now, handle, delay, bytes_per_second, budget);
        if let Some(client) = self.clients.get_mut(&handle) {
            client.set_path_limit(self.congestion.limit_of(handle), dispatcher);
            // A path that has stalled says nothing of its rate.
            if client.path_limit.is_none() && bytes_per_second > 0 {
                dispatcher.post(client.id, PlayerTask::Lagging(bytes_per_second));
            }
        }
    }

    pub(super) fn note_link_lag(
        &mut self,
        link: LinkId,
        delay: Duration,
        dispatcher: &mut Dispatcher,
    ) {
        dispatcher.stats.link_lags += 1;
        self.congestion.note_link_lag(real_time(dispatcher), link, delay, self.client_budget());
        self.post_path_limits(dispatcher);
    }

    /// Raises the limits of clients whose congestion is easing. Call this before each tick.
    pub fn update_path_limits(&mut self, dispatcher: &mut Dispatcher) {
        if !self.congestion.is_empty() && dispatcher.stats.ticks.is_multiple_of(UPDATE_TICKS) {
            self.congestion.advance(real_time(dispatcher));
            self.post_path_limits(dispatcher);
        }
    }

    fn post_path_limits(&mut self, dispatcher: &mut Dispatcher) {
        let mut changes: Vec<_> = self
            .clients
            .iter_mut()
            .map(|(&handle, client)| (handle, self.congestion.limit_of(handle), client))
            .filter(|(_, limit, client)| *limit != client.path_limit)
            .collect();
        // A seeded run must not depend on the order of a hash table.
        changes.sort_unstable_by_key(|(handle, ..)| *handle);
        for (_, limit, client) in changes {
            client.set_path_limit(limit, dispatcher);
        }
    }

    fn client_budget(&self) -> Option<u32> {
        self.shared.env.settings.client_budget
    }
}

impl AttachedClient {
    fn set_path_limit(&mut self, limit: Option<u32>, dispatcher: &mut Dispatcher) {
        if std::mem::replace(&mut self.path_limit, limit) != limit {
            dispatcher.post(self.id, PlayerTask::PathLimit(limit));
        }
    }
}
