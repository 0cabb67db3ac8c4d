//! Last values: messages that a named channel keeps for the clients that join it later.
//!
//! Each worker has its own table of them, whose payloads all workers share. A worker changes a value
//! and publishes it in one step, and adds a member and sends it the values in one step. So a member
//! gets each value either as it joins or as a publish, and never as both.

use std::sync::Arc;

use fangate_wire::client::ToClient;
use fangate_wire::last_values::{Applied, Change, Entry, KeepError};
use fangate_wire::link::{FromBackend, Message, ValueChange};

use super::Worker;
use super::effort;
use super::ids::SessionId;
use crate::snapshot::{SnapshotError, records};
use crate::{Counter, Moment};

/// A page of values ends once they count for this much. It stays well below the 1 MiB that NATS allows.
const PAGE_BYTES: usize = 256 << 10;
/// Copying this many bytes is one unit of effort.
const BYTES_PER_EFFORT: usize = 16;

/// Some of a gateway's last values, for another gateway.
#[derive(Debug, Default)]
pub struct ValuePage {
    /// A `Keep` or `Forget` frame for each, as a backend would replay it.
    pub frames: Vec<u8>,
    /// What to ask for next. `None` if this is the last page.
    pub next: Option<u64>,
}

impl Worker {
    /// Returns a page of the worker's last values that are `wanted`, from `start` on. The first
    /// page starts at 0.
    pub fn value_page(
        &self,
        now: Moment,
        start: u64,
        wanted: impl Fn(&ValueChange<'_>) -> bool,
    ) -> ValuePage {
        let mut page = ValuePage::default();
        let mut visited_bytes = 0;
        for (number, entry) in self.last_values.entries_after(start) {
            if let Some(change) = entry.replay(now).filter(&wanted) {
                FromBackend::ChangeValue(change).encode(&mut page.frames);
            }
            visited_bytes += entry.change.bytes();
            if visited_bytes >= PAGE_BYTES {
                page.next = Some(number);
                break;
            }
        }
        page
    }

    /// Keeps or forgets a backend's value, and says whether the channel's members must be sent it.
    #[cold]
    pub(super) fn take_backend_value(&mut self, now: Moment, change: &Arc<Change>) -> Applied {
        self.apply_value_change(now, change).unwrap_or_else(|_| {
            // The backend gets no answer, so its publish stands. A newcomer must not get an older value.
            self.last_values.discard(change);
            Applied::NewValue
        })
    }

    pub(super) fn apply_value_change(
        &mut self,
        now: Moment,
        change: &Arc<Change>,
    ) -> Result<Applied, KeepError> {
        let outcome = self.last_values.apply(now, change.clone());
        if let Err(error) = outcome
            && self.reports_shared_state()
        {
            let ValueChange { channel, key, .. } = change.fields();
            tracing::warn!(channel, key, "a last value is not kept: {error}");
            self.counters[Counter::UnkeptValues] += 1;
        }
        outcome
    }

    /// Queues a channel's values for its new members. Returns the effort.
    #[inline]
    pub(super) fn send_last_values(
        &mut self,
        now: Moment,
        channel: &str,
        sessions: &[SessionId],
    ) -> usize {
        let mut frames = Vec::new();
        for Message { kind, payload, .. } in self.last_values.messages(now, channel) {
            ToClient::Message { kind, payload }.encode(&mut frames);
            self.counters[Counter::Deliveries] += sessions.len() as u64;
        }
        if frames.is_empty() {
            return 0;
        }
        let cost = frames.len() / BYTES_PER_EFFORT + effort::VALUE_CHANGE;
        self.outbox.queue_encoded(sessions.iter().copied(), frames.into());
        cost
    }

    pub(super) fn remove_expired_values(&mut self, now: Moment) {
        self.last_values.remove_expired(now, self.effort_per_turn.div_ceil(effort::VALUE_CHANGE));
    }

    pub(super) fn save_last_values(&self) -> Vec<records::LastValue<'_>> {
        let entries = self.last_values.entries_after(0).map(|(_, entry)| {
            let ValueChange { channel, key, writer, stamp, lifetime_ms, message, .. } =
                entry.change.fields();
            records::LastValue {
                channel,
                key,
                writer,
                stamp,
                lifetime_ms,
                message: message.map(|it| (it.kind, serde_bytes::Bytes::new(it.payload))),
                rank: entry.rank,
                expires: entry.expires.into(),
            }
        });
        entries.collect()
    }

    pub(super) fn restore_last_value(
        &mut self,
        saved: &records::LastValue<'_>,
    ) -> Result<(), SnapshotError> {
        let records::LastValue { channel, key, writer, stamp, lifetime_ms, message, rank, expires } =
            *saved;
        let message = message.map(|(kind, payload)| Message::reliable(kind, payload));
        let fields =
            ValueChange { channel, key, writer, stamp, is_replay: false, lifetime_ms, message };
        let change = Change::new(fields)
            .map_err(|_| SnapshotError::Damaged("a last value is beyond the limits"))?;
        self.last_values.insert(Entry { change: Arc::new(change), rank, expires: expires.into() });
        Ok(())
    }
}
