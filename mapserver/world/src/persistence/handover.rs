//! How NPCs and loot pass a deploy, at the end of their instance's record. Two rules keep an item from being
//! both in a bag and with a character:
//!
//! - They are written only in the record's last write, and only once the store has confirmed the last write of
//!   every character and service. All of these show the same tick.
//! - The successor erases them from the record, and makes them only once the store has confirmed that.
//!
//! So a crash at the wrong moment loses them, as any other crash does, and nothing brings them back twice.
//!
//! A map that is not instanced has a record only for this. Its doors and progress pass in the same way.

use std::collections::BTreeMap;

use fangate_map_records::{Change, Contents, Hold, Key, MAX_RECORD_BYTES};

use super::holding::{Owner, Ownership};
use super::instances::{contents_of, number_after};
use super::queue::{StoreAnswer, Update};
use super::{Ending, Live, Persistence, SECOND};
use crate::id::InstanceId;
use crate::survivors::Survivors;

/// Players wait for their instance, so a record that cannot be written holds it up for only this long.
const CONFIRMATION_TICKS: u64 = 5 * SECOND;
/// A map that is not instanced ignores survivors that are older than this, since they were not handed to
/// it. A process that ran in between may have had content that needs no record, and so left this one
/// untouched.
const MAX_AGE_MS: u64 = 10 * 60 * 1000;

#[derive(Default)]
pub(super) struct Handovers {
    /// The instances of maps that are not instanced, with their addresses, until the process has their names.
    unclaimed: Vec<(InstanceId, String)>,
    arriving: BTreeMap<Key, Arriving>,
    /// The last contents of each record that waits for all other writes.
    leaving: BTreeMap<Key, Leaving>,
    /// The tick at which the records in `leaving` stop waiting.
    deadline: u64,
    /// A write has failed since the characters were told to leave, so some record may be older than the NPCs.
    has_lost_a_write: bool,
}

/// An instance that waits until its survivors are erased from its record.
struct Arriving {
    instance: InstanceId,
    /// The sequence number of the write that erases the survivors.
    sequence: i64,
    /// The record as it was granted.
    stored: Contents,
}

struct Leaving {
    with_survivors: Contents,
    without: Change,
}

impl Handovers {
    pub fn is_leaving(&self, key: &Key) -> bool {
        self.leaving.contains_key(key)
    }

    pub fn end_holding(&mut self, key: &Key) {
        self.arriving.remove(key);
        self.leaving.remove(key);
    }
}

/// Appends survivors to a record: `survivors LENGTH` to its label, and the survivors to its bytes.
fn add_survivors(mut contents: Contents, survivors: &[u8]) -> Contents {
    contents.place += &format!(" survivors {}", survivors.len());
    contents.bytes.extend(survivors);
    contents
}

/// The inverse of [`add_survivors`]. Returns `None` if the record has no survivors.
fn split_survivors(contents: &Contents) -> Option<(Contents, &[u8])> {
    let length = number_after("survivors", contents)? as usize;
    let (rest, survivors) = contents.bytes.split_at(contents.bytes.len().saturating_sub(length));
    let place = contents.place.split(" survivors ").next()?.to_owned();
    Some((Contents { place, bytes: rest.into() }, survivors))
}

/// The successor's side.
impl Persistence {
    /// Makes the only instance of a map wait for its record. The record is claimed once the map's name is
    /// granted.
    pub fn expect_handover(&mut self, id: InstanceId, address: String) {
        self.handovers.unclaimed.push((id, address));
    }

    pub(super) fn claim_handovers(&mut self) {
        for (id, address) in std::mem::take(&mut self.handovers.unclaimed) {
            self.claim_instance(id, &address);
        }
    }

    pub(super) fn take_instance_record(
        &mut self,
        (key, epoch): (&Key, i64),
        id: InstanceId,
        contents: Option<Contents>,
        live: &mut Live,
    ) {
        let is_temporary = live.instances.peek(id).is_some_and(|entry| entry.is_temporary);
        let Some((rest, _)) = contents.as_ref().and_then(split_survivors) else {
            self.open_instance(
                key,
                id,
                contents.filter(|_| is_temporary),
                Survivors::default(),
                live,
            );
            return;
        };
        let nothing = Contents { place: String::new(), bytes: Vec::new() };
        let change = Change::Put(if is_temporary { rest } else { nothing });
        let update = Update { change, hold: Hold::Keep, is_online: None };
        let sequence = self.queue.write(key, epoch, update, self.now);
        let stored = contents.expect("it has survivors");
        self.handovers.arriving.insert(key.clone(), Arriving { instance: id, sequence, stored });
    }

    /// Follows the writes that a handover waits for. Call this with each of the store's answers.
    pub(super) fn follow_handovers(&mut self, answer: &StoreAnswer, live: &mut Live) {
        match answer {
            StoreAnswer::Stored(key, sequence)
                if self.handovers.arriving.get(key).is_some_and(|it| *sequence >= it.sequence) =>
            {
                self.conclude_arrival(key, Ok(()), live);
            }
            StoreAnswer::WriteFailed(key, cause) if self.handovers.arriving.contains_key(key) => {
                self.conclude_arrival(key, Err(cause.clone()), live);
            }
            // The maps' names were released when the handover began, so losing one says nothing about the
            // characters' writes.
            StoreAnswer::WriteFailed(key, _) | StoreAnswer::Lost(key, _)
                if !key.name.starts_with("map/") || key.is_character() =>
            {
                self.note_lost_write();
            }
            _ => {}
        }
    }

    fn conclude_arrival(&mut self, key: &Key, erased: Result<(), String>, live: &mut Live) {
        // A process that is ending leaves the survivors for the next one.
        if !self.phase.may_claim() {
            return;
        }
        let arriving = self.handovers.arriving.remove(key).expect("the instance waits");
        let (rest, bytes) = split_survivors(&arriving.stored).expect("it has survivors");
        let survivors = erased.and_then(|()| Survivors::decode(bytes)).unwrap_or_else(|cause| {
            self.report_unusable(key, &format!("has lost the NPCs of a deploy: {cause}"), live);
            Survivors::default()
        });
        let id = arriving.instance;
        let is_temporary = live.instances.peek(id).is_some_and(|entry| entry.is_temporary);
        if is_temporary || self.date_ms() < survivors.saved_at_ms.saturating_add(MAX_AGE_MS) {
            self.open_instance(key, id, Some(rest), survivors, live);
        } else {
            self.open_instance(key, id, None, Survivors::default(), live);
        }
    }
}

/// The side of the process that ends.
impl Persistence {
    pub(super) fn note_lost_write(&mut self) {
        self.handovers.has_lost_a_write |= self.has_dismissed();
    }

    /// Saves each instance's survivors. Call this in the tick of the services' last writes, once the
    /// characters have left.
    pub(super) fn save_survivors(&mut self, live: &mut Live) {
        let is_handover =
            self.ending() == Some(&Ending::HandedOver) && self.is_ownership_confirmed();
        self.handovers.deadline = self.now + CONFIRMATION_TICKS;
        let instances =
            self.holdings.iter().filter_map(|(key, it)| match (&it.owner, it.ownership) {
                (Owner::Instance(id), Ownership::Held(_)) => Some((key.clone(), *id)),
                _ => None,
            });
        for (key, id) in Vec::from_iter(instances) {
            if let Some(arriving) = self.handovers.arriving.remove(&key) {
                // These survivors were never created here, so they are written back for the next process.
                self.release(&key, Change::Put(arriving.stored), None);
            } else if is_handover {
                self.hand_over(&key, id, live);
            } else if live.instances.peek(id).is_some_and(|entry| !entry.is_temporary) {
                self.release(&key, Change::Delete, None);
            }
        }
    }

    fn hand_over(&mut self, key: &Key, id: InstanceId, live: &mut Live) {
        let entry = live.instances.get(id).expect("a holding ends with its instance");
        let has_survivors = entry.instance.shared.env.content.has_survivors();
        if entry.is_temporary && !has_survivors {
            return;
        }
        let plain = contents_of(entry);
        let room = MAX_RECORD_BYTES.saturating_sub(plain.bytes.len());
        let (bytes, left_out) = entry.instance.save_survivors(self.date_ms()).encode(room);
        let with_survivors = add_survivors(plain.clone(), &bytes);
        let without = if entry.is_temporary { Change::Put(plain) } else { Change::Delete };
        if left_out > 0 {
            let what = format!("has no room for {left_out} of its NPCs; the limit is 1 MiB");
            self.report_unusable(key, &what, live);
        }
        if has_survivors {
            self.handovers.leaving.insert(key.clone(), Leaving { with_survivors, without });
        } else {
            self.release(key, Change::Put(with_survivors), None);
        }
    }

    /// Makes the last writes of the instances that have survivors, once all others are decided.
    pub(super) fn release_survivors(&mut self, live: &mut Live) {
        if self.is_store_down() {
            self.handovers.deadline = self.now + CONFIRMATION_TICKS;
        }
        let is_all_stored = self.queue.unstored() == 0;
        if !is_all_stored && self.now < self.handovers.deadline {
            return;
        }
        for (key, leaving) in std::mem::take(&mut self.handovers.leaving) {
            if is_all_stored && !self.handovers.has_lost_a_write {
                self.release(&key, Change::Put(leaving.with_survivors), None);
            } else {
                let what = "starts afresh, since not every record was saved with its NPCs";
                self.report_unusable(&key, what, live);
                self.release(&key, leaving.without, None);
            }
        }
    }
}
