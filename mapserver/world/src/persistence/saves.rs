//! Turning each owner into its record's contents: now and then, and once more at its end.

use fangate_map_records::{Change, Contents, Hold, Key, MAX_RECORD_BYTES};

use super::holding::{Owner, Ownership, Place};
use super::queue::Update;
use super::{Live, Persistence, instances, services, ticks_of};
use crate::address::ServiceId;
use crate::character_record::{RulesState, StoredCharacter};
use crate::mail::Address;
use crate::presence::Departure;
use crate::rules::erased::{AnyRules, catch_panic};
use crate::rules::saving::SaveFailed;

impl Persistence {
    /// Plans a write of a record at the tick `due`, unless a write is planned before that.
    pub(super) fn plan_save(&mut self, key: &Key, due: u64) {
        let holding = self.holdings.get_mut(key).expect("only a record that is held is written");
        if let Some(planned) = holding.next_save {
            if planned <= due {
                return;
            }
            self.saves.remove(&(planned, key.clone()));
        }
        holding.next_save = Some(due);
        self.saves.insert((due, key.clone()));
    }

    /// Records that come together must not all be written in one tick, so each starts at a random time.
    pub(super) fn plan_first_save(&mut self, key: &Key) {
        let wait = self.random.u64(1..=ticks_of(self.settings.save_interval));
        self.plan_save(key, self.now + wait);
    }

    /// Writes each character and service that this process has not written yet, so that a successor can
    /// try to load them as they will be handed over.
    pub fn save_unsaved(&mut self, live: &mut Live) {
        let unsaved =
            self.holdings.iter().filter(|(_, it)| !it.has_been_saved && it.next_save.is_some());
        for key in Vec::from_iter(unsaved.map(|(key, _)| key.clone())) {
            self.plan_save(&key, self.now);
        }
        self.save_due(live);
    }

    /// Whether the store has every write and commit that was queued up to the tick `time`.
    pub fn has_stored_up_to(&self, time: u64) -> bool {
        self.queue.oldest_unstored().is_none_or(|oldest| oldest > time)
    }

    /// Unchanged records are written too, since that is how a holder finds out that it has lost one.
    pub(super) fn save_due(&mut self, live: &mut Live) {
        while let Some((_, key)) = self.saves.first().filter(|(due, _)| *due <= self.now).cloned() {
            self.saves.pop_first();
            let holding = self.holdings.get_mut(&key).expect("a save ends with its holding");
            holding.next_save = None;
            let ownership = holding.ownership;
            // An instance says when its progress has changed, so that one which sleeps costs nothing.
            if !matches!(holding.owner, Owner::Instance(_)) {
                self.plan_save(&key, self.now + ticks_of(self.settings.save_interval));
            }
            if let Owner::RealmService(id) = &self.holdings[&key].owner
                && !self.save_service(&id.clone(), live)
            {
                continue;
            }
            if let Ownership::Held(epoch) = ownership {
                let change = self.change_of(&key, live);
                let update = Update { change, hold: Hold::Keep, is_online: online(&key) };
                self.queue.write(&key, epoch, update, self.now);
            }
        }
    }

    /// Ends a holding, with its owner's last contents if it has any.
    pub(super) fn save_and_release(&mut self, key: &Key, live: &mut Live) {
        let holding = &self.holdings[key];
        let is_online = match &holding.owner {
            Owner::Departed(departed, _) => Some(departed.departure != Departure::Logout),
            _ => None,
        };
        let service = if let Owner::Service(name) = holding.owner { Some(name) } else { None };
        let is_held = matches!(holding.ownership, Ownership::Held(_));
        let change = if is_held { self.change_of(key, live) } else { Change::Keep };
        self.release(key, change, is_online);
        if let Some(name) = service {
            live.host.close(&ServiceId::named(name));
        }
    }

    pub(super) fn change_of(&mut self, key: &Key, live: &mut Live) -> Change {
        let contents = self.contents_of(key, live);
        let Some(contents) = contents.and_then(|it| self.within_limit(key, it, live)) else {
            return Change::Keep;
        };
        self.holdings.get_mut(key).expect("it is held").has_been_saved = true;
        Change::Put(contents)
    }

    /// Returns `None` if the owner has nothing that may be written.
    fn contents_of(&self, key: &Key, live: &mut Live) -> Option<Contents> {
        let host = &mut *live.host;
        match &self.holdings[key].owner {
            Owner::Character(instance, id) => {
                let entry = live.instances.get(*instance)?;
                let mut saved = entry.instance.save_character(*id)?;
                entry
                    .instance
                    .with_state(*id, |state| add_state(&mut saved, state, &host.rules))?;
                Some(self.character_contents(&mut saved, Place::of(entry)))
            }
            Owner::Departed(departed, place) => {
                let mut saved = departed.saved.clone();
                let state = departed.state.as_ref()?;
                catch_panic(&mut host.stats, || add_state(&mut saved, state, &host.rules))?;
                Some(self.character_contents(&mut saved, place.clone()))
            }
            Owner::Instance(id) => live.instances.peek(*id).map(instances::contents_of),
            Owner::Service(name) => host.save(&ServiceId::named(name)).map(services::contents_of),
            Owner::Record(name) => {
                // Only commits change a record that no service has open, and they write it themselves.
                let record = host.open.records.get(name).filter(|it| it.opener.is_some())?;
                let bytes = record.bytes.clone()?;
                Some(Contents { place: String::new(), bytes })
            }
            // A service of the realm is written by `save_service`, whenever it has changed.
            Owner::RealmService(_) => None,
            Owner::ProcessMailbox
            | Owner::Login(_)
            | Owner::Job(_)
            | Owner::MapName
            | Owner::Abandoned { .. } => None,
        }
    }

    /// Notes the date and the place in a character, and returns its record.
    pub(super) fn character_contents(
        &self,
        character: &mut StoredCharacter,
        place: Place,
    ) -> Contents {
        character.circumstances.saved_at_ms = self.date_ms();
        character.circumstances.instance_run = place.run;
        Contents { place: place.address, bytes: character.encode() }
    }

    /// Returns `None` if the contents are too long for a record, and then tells their owner so.
    pub(super) fn within_limit(
        &mut self,
        key: &Key,
        contents: Contents,
        live: &mut Live,
    ) -> Option<Contents> {
        let length = contents.bytes.len();
        if length > MAX_RECORD_BYTES {
            self.note_unsaved(key, format!("it has {length} bytes, and the limit is 1 MiB"), live);
            return None;
        }
        Some(contents)
    }

    /// Tells the operator and the rules that a record was not written.
    pub(super) fn note_unsaved(&mut self, key: &Key, cause: String, live: &mut Live) {
        self.report_unusable(key, &format!("was not saved: {cause}"), live);
        self.note_lost_write();
        self.close_portal(key, live);
        let owner = match self.holdings.get(key).map(|holding| &holding.owner) {
            Some(Owner::Character(instance, id)) => Address::creature(*instance, *id),
            Some(Owner::Service(name)) => Address::service(name),
            Some(Owner::RealmService(_)) => Address::of_record(key).expect("it is a service's"),
            Some(Owner::Record(name)) => match &live.host.open.records[name].opener {
                Some(opener) => opener.clone(),
                None => return,
            },
            _ => return,
        };
        live.host.notify(owner, SaveFailed { cause });
    }
}

/// A character that is written while it is in an instance is online. Other records have no such state.
pub(super) fn online(key: &Key) -> Option<bool> {
    key.is_character().then_some(true)
}

/// Adds the rules' part to a character. This runs the studio's code, which may panic.
pub(super) fn add_state(saved: &mut StoredCharacter, state: &RulesState, rules: &AnyRules) {
    saved.record.rules_bytes = rules.save(state);
    saved.continuity.rules_version = rules.version();
}
