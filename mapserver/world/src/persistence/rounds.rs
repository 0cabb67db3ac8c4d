//! Makes each round for the store, and passes each of its answers to the part that waits for it.

use std::sync::Arc;

use fangate_map_records::{Filter, Outcome, Round};

use super::queue::StoreAnswer;
use super::{Live, Persistence};

impl Persistence {
    /// The round to run now, if there is one. Exactly one [`Self::conclude_round`] must follow.
    pub fn next_round(&mut self, live: &mut Live) -> Option<Arc<Round>> {
        if self.queue.is_idle() {
            self.write_mail(live);
        }
        // Once the characters are leaving, mail waits for the next process.
        let wants_mail = self.sweep.is_some() && !self.has_dismissed();
        // A process that may have been replaced must take nothing from its successor.
        let may_claim = self.is_ownership_confirmed();
        // A successor claims each record as soon as it is released, and that would fence off the scores
        // that `leave` has set. So the last writes wait until those fit in the same round.
        let are_writes_held = self.has_dismissed() && self.lookups.overflows_round();
        self.queue.are_writes_held = are_writes_held;
        if self.lookups.needs_round() {
            self.queue.poll_now();
        }
        self.queue.next_round(self.now, may_claim, &self.lease, |round| {
            round.collect = wants_mail.then(|| self.mailboxes.collect());
            round.lookups = self.lookups.next_batch(self.now, are_writes_held);
        })
    }

    /// Takes the store's answer, or `None` after any failure, whether or not the round took effect.
    pub fn conclude_round(&mut self, mut outcome: Option<Outcome>, live: &mut Live) {
        // What the instances have heard since the tick comes first, so that each owner is up to date.
        self.take_notices(live);
        let looked_up = outcome.as_mut().map(|outcome| std::mem::take(&mut outcome.looked_up));
        let stats = &mut live.host.stats;
        for answer in self.queue.conclude(outcome, self.now, &mut self.lease, stats) {
            self.follow_write(&answer, live);
            self.follow_handovers(&answer, live);
            self.calls.follow_write(&answer);
            match answer {
                StoreAnswer::Granted { key, epoch, contents, was_forced } => {
                    self.take_grant(&key, epoch, contents, was_forced, live);
                }
                StoreAnswer::ClaimFailed(key, cause) => self.take_failed_claim(&key, &cause, live),
                StoreAnswer::Stored(key, sequence) => self.open_portal(&key, sequence, live),
                StoreAnswer::WriteFailed(key, cause) => self.note_unsaved(&key, cause, live),
                StoreAnswer::Settled { id, has_happened } => {
                    self.settle_commit(id, has_happened, live)
                }
                StoreAnswer::Read(number, read) => self.conclude_read(number, read, live),
                StoreAnswer::Held(key) if !key.is_character() => self.note_service_held(&key),
                StoreAnswer::Collected(collected) => self.take_collected(collected, live),
                StoreAnswer::Held(key) => self.note_held(&key, live),
                StoreAnswer::Found(Filter::User(user), found) => {
                    self.calls.note_characters(&user, &found);
                    self.take_places(&user, &found, live);
                    self.read_for_lists(&user, &found, live);
                }
                StoreAnswer::Found(filter, found) => self.take_sweep(filter, found),
                StoreAnswer::Wanted(key, epoch) => self.note_wanted(&key, epoch, live),
                StoreAnswer::Lost(key, epoch) => self.note_lost(&key, epoch, live),
            }
        }
        if let Some(looked_up) = looked_up {
            self.conclude_lookups(looked_up, live);
        }
        self.finish_confirming();
    }
}
