//! Keeps the gateways' lists of bans alike. Each sends its changes, and now and then its list's digest.
//! A gateway that hears another digest than its own sends its whole list.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::{MissedTickBehavior, interval};

use super::Member;
use crate::bans::Entry;

const SEND_PERIOD: Duration = Duration::from_millis(250);
const DIGEST_PERIOD: Duration = Duration::from_secs(30);
/// Even at their longest and with every byte escaped, this many entries stay below the 1 MiB that
/// NATS allows by default.
const ENTRIES_PER_MESSAGE: usize = 100;

impl Member<'_> {
    pub(super) async fn share_bans(&self) -> Infallible {
        let bans = &self.shared.bans;
        let client = &self.session.client;
        let [entries_subject, digest_subject] =
            ["entries", "digest"].map(|it| format!("{}.bans.{it}", self.session.cluster));
        let mut entries = self.subscribe(entries_subject.clone()).await;
        let mut digests = self.subscribe(digest_subject.clone()).await;
        let [mut to_send, mut to_compare] = [SEND_PERIOD, DIGEST_PERIOD].map(interval);
        to_send.set_missed_tick_behavior(MissedTickBehavior::Delay);
        to_compare.set_missed_tick_behavior(MissedTickBehavior::Delay);
        // The other gateways may have missed changes while NATS was down, so the whole list is sent
        // first.
        let mut owes_all = true;
        let mut heard = Vec::new();
        loop {
            tokio::select! {
                Some(message) = entries.next() => {
                    bans.merge(&serde_json::from_slice::<Vec<Entry>>(&message.payload).unwrap_or_default());
                }
                // Two different digests already prove that some list differs from this gateway's.
                Some(message) = digests.next() => if heard.len() < 2 && !heard.contains(&message.payload) {
                    heard.push(message.payload);
                },
                _ = to_compare.tick() => drop(client.publish(digest_subject.clone(), bans.digest().into()).await),
                _ = to_send.tick() => {
                    owes_all |= heard.drain(..).any(|digest| digest != bans.digest());
                    let unsent = bans.take_unsent();
                    let due = if std::mem::take(&mut owes_all) { bans.all() } else { unsent };
                    for part in due.chunks(ENTRIES_PER_MESSAGE) {
                        let body = serde_json::to_vec(part).expect("entries are plain data");
                        // If this is lost, the next digests differ, and the whole list is sent
                        // again.
                        let _ = client.publish(entries_subject.clone(), body.into()).await;
                    }
                }
            }
        }
    }
}
