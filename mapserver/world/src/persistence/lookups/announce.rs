//! The writes that change a character's presence, and the bulletin that follows each.

use fangate_map_records::{Change, Hold, Key};

use super::bulletin::{Changed, hash_of};
use crate::persistence::holding::{Owner, Ownership};
use crate::persistence::queue::Update;
use crate::persistence::{Live, Persistence};

/// A character that has entered, and whose record does not say so yet.
pub(in crate::persistence) struct Entered {
    key: Key,
    /// Whether the record has no contents yet, or names another map.
    needs_contents: bool,
    /// The tick at which it was admitted. Its creature is made in the next.
    since: u64,
}

impl Persistence {
    pub(in crate::persistence) fn note_entered(&mut self, key: &Key, needs_contents: bool) {
        self.lookups.entered.push(Entered { key: key.clone(), needs_contents, since: self.now });
    }

    /// Marks the records of the characters that have entered as online.
    pub(super) fn write_entries(&mut self, live: &mut Live) {
        for entered in std::mem::take(&mut self.lookups.entered) {
            let key = &entered.key;
            let holding = self.holdings.get(key);
            let Some(holding) = holding.filter(|it| matches!(it.owner, Owner::Character(..)))
            else {
                continue;
            };
            let (Ownership::Held(epoch), true) = (holding.ownership, self.now > entered.since)
            else {
                self.lookups.entered.push(entered);
                continue;
            };
            let change =
                if entered.needs_contents { self.change_of(key, live) } else { Change::Keep };
            let update = Update { change, hold: Hold::Keep, is_online: Some(true) };
            let sequence = self.queue.write(key, epoch, update, self.now);
            self.announce_once_stored(key, sequence);
        }
    }

    /// Notes that the write with this sequence number changes a character's presence, so that the
    /// bulletin announces the change once the write is answered.
    pub(in crate::persistence) fn announce_once_stored(&mut self, key: &Key, sequence: i64) {
        self.lookups.unannounced.insert(key.clone(), sequence);
    }

    /// Announces a change of presence, now that the store has answered the record's writes up to this
    /// sequence number. A process that reads the bulletin then finds the change in the store.
    pub(super) fn announce_if_due(&mut self, key: &Key, sequence: i64) {
        let lookups = &mut self.lookups;
        let Some(awaited) = lookups.unannounced.get(key) else { return };
        if *awaited <= sequence {
            lookups.unannounced.remove(key);
        }
        lookups.own_bulletin.note_change(&key.user, self.now);
        lookups.presence.note_changed(Changed::Users(vec![hash_of(&key.user)]));
    }
}
