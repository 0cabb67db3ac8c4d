//! The saved state of each service, and the records that services open.
//!
//! A service belongs to a process, and a process is known only by its maps. So a service's record is named
//! after one of them, and a process looks under each of its maps, in whatever order they are listed. Once
//! the service has a record it keeps that one.

use std::sync::Arc;

use fangate_map_records::{Change, Contents, IfHeld, Key};

use super::holding::Owner;
use super::{Live, Persistence};
use crate::address::ServiceId;
use crate::rules::service::{RecordClosed, RecordOpened};

/// The records under which a service's state may be, as far as they have been granted.
#[derive(Default)]
pub(super) struct ServiceSearch {
    granted: Vec<(Key, Option<Contents>)>,
}

/// Each key under which a process with these maps may find a service, in the order of the maps.
pub(super) fn service_keys(maps: &[String], service: &str) -> Vec<Key> {
    maps.iter().map(|map| Key::shared(&format!("service/{map}/{service}"))).collect()
}

/// The key of a record that a service or a commit opens under this name.
pub fn record_key(name: &str) -> Key {
    Key::shared(&format!("record/{name}"))
}

/// The inverse of [`record_key`].
pub(crate) fn record_name(key: &Key) -> &str {
    key.name.strip_prefix("record/").unwrap_or(&key.name)
}

pub(super) fn contents_of((version, bytes): (u32, Vec<u8>)) -> Contents {
    Contents { place: format!("version {version}"), bytes }
}

/// The version and the bytes of a service's state. A record that names no version has version 0.
pub(super) fn saved_state(contents: &Contents) -> (u32, &[u8]) {
    let version = contents.place.strip_prefix("version ").and_then(|number| number.parse().ok());
    (version.unwrap_or_default(), &contents.bytes)
}

/// The index of the record that is the service's, among those of [`service_keys`]. Several records have
/// contents only if processes were merged. Among records that name a version, the lowest key wins, so
/// that the order of the maps does not matter. A record that names no version was written under the first
/// map.
pub(super) fn choose(records: &[(Key, Option<Contents>)]) -> usize {
    let with_contents = || {
        let numbered = records.iter().enumerate();
        numbered.filter_map(|(index, (key, contents))| Some((index, key, contents.as_ref()?)))
    };
    let versioned = with_contents().filter(|(.., contents)| !contents.place.is_empty());
    let chosen = versioned.min_by_key(|(_, key, _)| *key).or_else(|| with_contents().next());
    chosen.map_or(0, |(index, ..)| index)
}

/// The services' own state.
impl Persistence {
    /// Holds the mail of each service that saves itself, until its state has come.
    pub fn expect_services(&mut self, live: &mut Live) {
        for name in live.host.hold_saved_services() {
            self.services.insert(name, ServiceSearch::default());
        }
    }

    pub(super) fn claim_services(&mut self) {
        for name in Vec::from_iter(self.services.keys().copied()) {
            for key in service_keys(&self.maps, name) {
                self.claim(key, Owner::Service(name), IfHeld::Ask);
            }
        }
    }

    pub(super) fn note_service_record(
        &mut self,
        name: &'static str,
        key: &Key,
        contents: Option<Contents>,
        live: &mut Live,
    ) {
        let search = self.services.get_mut(name).expect("a claim ends with its search");
        search.granted.push((key.clone(), contents));
        if search.granted.len() < self.maps.len() {
            return;
        }
        let mut records = std::mem::take(&mut search.granted);
        let keys = service_keys(&self.maps, name);
        records.sort_by_key(|(key, _)| keys.iter().position(|listed| listed == key));
        let (key, contents) = records.remove(choose(&records));
        for (other, contents) in records {
            if contents.is_some() {
                self.report(format!(
                    "the service {name:?} uses {key}, and leaves {other} as it is"
                ));
            }
            let change = if contents.is_some() { Change::Keep } else { Change::Delete };
            self.release(&other, change, None);
        }
        match live.host.load(&ServiceId::named(name), contents.as_ref().map(saved_state)) {
            Ok(()) => {
                self.services.remove(name);
                self.plan_first_save(&key);
            }
            Err(cause) => {
                let what = format!("cannot be loaded, so its service takes no mail: {cause}");
                self.report_unusable(&key, &what, live);
                self.close_service(name, live);
            }
        }
    }

    /// Gives up on a service that has not been loaded, and leaves its records as they are.
    pub(super) fn close_service(&mut self, name: &'static str, live: &mut Live) {
        self.services.remove(name);
        live.host.close(&ServiceId::named(name));
        for key in service_keys(&self.maps, name) {
            if self.holdings.contains_key(&key) {
                self.release_unchanged(&key);
            }
        }
    }
}

/// The records that services open.
impl Persistence {
    /// Claims the records that were opened in this tick, and releases those that were closed.
    pub(super) fn follow_open_records(&mut self, live: &mut Live) {
        for name in std::mem::take(&mut live.host.open.changed) {
            let key = record_key(&name);
            let Some(record) = live.host.open.records.get(&name) else { continue };
            if self.holdings.get(&key).is_some_and(|it| matches!(it.owner, Owner::Job(_))) {
                // The record is being deleted, and is looked at again after the next tick.
                live.host.open.changed.push(name);
            } else if record.is_closing {
                self.close_record(&key, &name, live);
            } else if !self.holdings.contains_key(&key) && self.phase.may_claim() {
                self.claim(key, Owner::Record(name), IfHeld::Ask);
            } else if record.bytes.is_some() {
                // A commit had opened it already.
                tell_opener(&name, live);
            }
        }
    }

    pub(super) fn open_record(
        &mut self,
        key: &Key,
        name: &Arc<str>,
        contents: Option<Contents>,
        live: &mut Live,
    ) {
        let record = live.host.open.records.get_mut(name).expect("a record outlives its holding");
        record.bytes = Some(contents.map(|contents| contents.bytes).unwrap_or_default());
        tell_opener(name, live);
        self.waiting_commits.note_opened(name, self.now);
        self.plan_first_save(key);
    }

    /// Closes a record, and tells the service that opened it, unless that service asked for the close. A
    /// record that is in a commit is written and released once the commit is settled.
    pub(super) fn close_record(&mut self, key: &Key, name: &Arc<str>, live: &mut Live) {
        let record = live.host.open.records.get_mut(name).expect("a record outlives its holding");
        if !std::mem::replace(&mut record.is_closing, true) {
            self.waiting_commits.note_given_up(name, self.now);
            if let Some(opener) = record.opener.clone() {
                live.host.notify(opener, RecordClosed { name: name.to_string() });
            }
        }
        match self.holdings.get(key) {
            Some(holding) if holding.ownership.is_staked() => return,
            Some(_) => self.save_and_release(key, live),
            None => {}
        }
        self.waiting_commits.note_closed(name);
        live.host.open.records.remove(name);
    }
}

fn tell_opener(name: &str, live: &mut Live) {
    let record = live.host.open.records.get_mut(name).expect("it is open");
    if let Some(opener) = record.opener.clone().filter(|_| !record.has_told_opener) {
        record.has_told_opener = true;
        live.host.notify(opener, RecordOpened { name: name.into() });
    }
}
