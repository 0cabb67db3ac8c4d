//! The record of an instance, which holds the progress that rules have noted, its doors, and the number
//! of the run, by which a returning character tells the instance that it left from a new one at the same
//! address.

use fangate_map_records::{Change, Contents, IfHeld, Key};

use super::holding::Owner;
use super::{Live, Persistence, SECOND, ticks_of};
use crate::content::DoorChanges;
use crate::id::InstanceId;
use crate::instance::table::Entry;
use crate::survivors::Survivors;

/// Progress, such as the death of a boss, is written this soon, and no more often.
const PROGRESS_TICKS: u64 = SECOND;

pub(super) fn instance_key(address: &str) -> Key {
    Key::shared(&format!("instance/{address}"))
}

/// The label is `run N`, and the bytes are the progress. If any door is not as it starts, the label
/// goes on with `doors LENGTH`, and the bytes with a JSON object of that length.
pub(super) fn contents_of(entry: &Entry) -> Contents {
    let mut place = format!("run {}", entry.run.unwrap_or_default());
    let mut bytes = entry.instance.progress().to_vec();
    let changes = entry.instance.map().door_changes();
    if !changes.is_empty() {
        let json = serde_json::to_vec(&changes).expect("every key is a string");
        place += &format!(" doors {}", json.len());
        bytes.extend(json);
    }
    Contents { place, bytes }
}

/// The number that follows `word` in a record's label.
pub(super) fn number_after(word: &str, contents: &Contents) -> Option<u32> {
    contents.place.split(' ').skip_while(|it| *it != word).nth(1)?.parse().ok()
}

/// The progress and the doors of a record.
fn split_bytes(contents: &Contents) -> (&[u8], DoorChanges) {
    let length = number_after("doors", contents).unwrap_or(0) as usize;
    let (progress, json) = contents.bytes.split_at(contents.bytes.len().saturating_sub(length));
    (progress, serde_json::from_slice(json).unwrap_or_default())
}

impl Persistence {
    /// Claims an instance's record. The instance is populated, and admits characters, once the claim is
    /// granted.
    pub fn claim_instance(&mut self, id: InstanceId, address: &str) {
        if !self.phase.may_claim() {
            return;
        }
        let key = instance_key(address);
        if self.holdings.contains_key(&key) {
            // The record was about to be deleted as abandoned.
            self.release_unchanged(&key);
        }
        self.claim(key, Owner::Instance(id), IfHeld::Ask);
    }

    pub(super) fn open_instance(
        &mut self,
        key: &Key,
        id: InstanceId,
        contents: Option<Contents>,
        survivors: Survivors,
        live: &mut Live,
    ) {
        let entry = live.instances.get(id).expect("a holding ends with its instance");
        match contents {
            Some(contents) => {
                entry.run = Some(number_after("run", &contents).unwrap_or_default());
                let (progress, doors) = split_bytes(&contents);
                entry.instance.set_progress(&progress.into());
                let closed = entry.instance.map().closed_after(&doors);
                entry.instance.set_closed_doors(closed);
            }
            None if !entry.is_temporary => entry.run = Some(0),
            None => {
                entry.run = Some(self.random.u32(1..));
                self.plan_save(key, self.now);
            }
        }
        for creature in entry.instance.populate_with(survivors) {
            let what = format!("has lost a {creature:?}, whose state `Rules::load_npc` refused");
            self.report_unusable(key, &what, live);
        }
    }

    /// The record cannot be read, so it stays as it is, and the instance runs afresh without one.
    pub(super) fn open_unsaved_instance(&mut self, key: &Key, id: InstanceId, live: &mut Live) {
        self.release_unchanged(key);
        let entry = live.instances.get(id).expect("a holding ends with its instance");
        entry.run = Some(if entry.is_temporary { self.random.u32(1..) } else { 0 });
        entry.instance.populate();
    }

    pub(super) fn note_progress(&mut self, id: InstanceId, live: &mut Live) {
        let Some(entry) = live.instances.peek(id).filter(|it| it.is_temporary) else { return };
        let key = instance_key(&entry.address);
        if self.is_held_for(&key, id) {
            let wait = PROGRESS_TICKS.min(ticks_of(self.settings.save_interval));
            self.plan_save(&key, self.now + wait);
        }
    }

    /// The instance has closed, and its progress ends with it.
    pub fn delete_instance(&mut self, id: InstanceId, address: &str) {
        let key = instance_key(address);
        if self.is_held_for(&key, id) {
            self.release(&key, Change::Delete, None);
        }
    }

    fn is_held_for(&self, key: &Key, id: InstanceId) -> bool {
        let owner = self.holdings.get(key).map(|holding| &holding.owner);
        matches!(owner, Some(Owner::Instance(owner)) if *owner == id)
    }
}
