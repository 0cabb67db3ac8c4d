//! Clearing up after the process that had a map before.
//!
//! A character whose client hangs up in the middle of a deploy, a portal or a crash is left online in the
//! store, with no process that would log it out. An instance that stood empty at a deploy keeps its
//! record. So a map looks for both, waits as long as it would have waited for its own, and then logs the
//! character out or deletes the instance's record.

use std::collections::BTreeMap;

use fangate_map_records::{Change, Contents, Filter, Found, IfHeld, Key, Search};

use super::holding::Owner;
use super::instances::instance_key;
use super::{Live, Persistence, SECOND, ticks_of};
use crate::id::InstanceId;

const SWEEP_TICKS: u64 = 2 * SECOND;
/// The time that gateways get to bring a map's clients back after it has linked.
const RETURN_TICKS: u64 = 10 * SECOND;
/// The most records that one search brings. The others are found once these are gone.
const SEARCH_LIMIT: usize = 4096;

/// A record that was found, with its epoch then and the tick since which it has had that.
#[derive(Clone, Copy)]
struct Sighting {
    epoch: i64,
    since: u64,
}

pub(super) struct Sweep {
    next_search: u64,
    /// What each search last found.
    sightings: Vec<(Filter, BTreeMap<Key, Sighting>)>,
    /// The characters that are due to log out, and need an instance for that.
    overdue: Vec<Found>,
}

impl Sweep {
    pub fn new(now: u64) -> Self {
        Self { next_search: now, sightings: Vec::new(), overdue: Vec::new() }
    }
}

impl Persistence {
    pub(super) fn start_sweep(&mut self) {
        let Some(sweep) = self.sweep.as_mut().filter(|_| self.phase.may_claim()) else { return };
        if self.now < sweep.next_search {
            return;
        }
        sweep.next_search = self.now + SWEEP_TICKS;
        for map in &self.maps {
            let instances = instance_key(&format!("{map}/")).name.to_string();
            for filter in [Filter::OnlineOn(map.clone()), Filter::SharedWithPrefix(instances)] {
                self.queue.search(Search { filter, after: None, limit: SEARCH_LIMIT });
            }
        }
    }

    pub(super) fn take_sweep(&mut self, filter: Filter, found: Vec<Found>) {
        let Some(sweep) = self.sweep.as_mut().filter(|_| self.phase.may_claim()) else { return };
        let wait = match filter {
            Filter::OnlineOn(_) => ticks_of(self.settings.linger) + RETURN_TICKS,
            _ => ticks_of(self.settings.instance_linger).max(RETURN_TICKS),
        };
        let position = sweep.sightings.iter().position(|(searched, _)| *searched == filter);
        let before = position.map(|index| sweep.sightings.remove(index).1).unwrap_or_default();
        let mut sightings = BTreeMap::new();
        let mut abandoned_instances = Vec::new();
        for record in found {
            let earlier = before.get(&record.key).filter(|it| it.epoch == record.epoch);
            let sighting =
                earlier.copied().unwrap_or(Sighting { epoch: record.epoch, since: self.now });
            sightings.insert(record.key.clone(), sighting);
            if self.now < sighting.since + wait || self.holdings.contains_key(&record.key) {
                continue;
            }
            if record.key.is_character() {
                sweep.overdue.push(record);
            } else {
                abandoned_instances.push(record);
            }
        }
        let moved_on = before.into_keys().filter(|key| !sightings.contains_key(key));
        let moved_on = Vec::from_iter(moved_on);
        sweep.sightings.push((filter, sightings));
        for key in moved_on {
            if self.holdings.get(&key).is_some_and(|it| matches!(it.owner, Owner::Abandoned { .. }))
            {
                self.release_unchanged(&key);
            }
        }
        for record in abandoned_instances {
            self.claim_abandoned(record, None);
        }
    }

    /// The characters that are due to log out. Give each to [`Self::claim_abandoned`], with its instance.
    pub fn take_overdue_characters(&mut self) -> Vec<Found> {
        self.sweep.as_mut().map(|sweep| std::mem::take(&mut sweep.overdue)).unwrap_or_default()
    }

    /// Claims an abandoned record. The claim is passive, since a holder that is alive will clear the
    /// record up itself.
    pub fn claim_abandoned(&mut self, record: Found, instance: Option<InstanceId>) {
        if self.phase.may_claim() && !self.holdings.contains_key(&record.key) {
            let was_held = record.holder.is_some();
            let owner = Owner::Abandoned { epoch: record.epoch, was_held, instance };
            self.claim(record.key, owner, IfHeld::Wait);
        }
    }

    /// Whether an abandoned character is about to log out in this instance, which must stay open for
    /// that.
    pub fn is_awaited(&self, id: InstanceId) -> bool {
        let mut owners = self.queue.passive_claims().map(|key| &self.holdings[key].owner);
        owners.any(|it| matches!(it, Owner::Abandoned { instance, .. } if *instance == Some(id)))
    }

    pub(super) fn clear_abandoned(
        &mut self,
        key: &Key,
        contents: Option<Contents>,
        was_forced: bool,
        live: &mut Live,
    ) {
        let holding = &self.holdings[key];
        let Owner::Abandoned { epoch, was_held, instance } = holding.owner else {
            panic!("{key} is not held as abandoned");
        };
        // If anybody has claimed or released it since it was found, the next search decides anew.
        let is_untouched = holding.ownership.epoch() == Some(epoch + 1) && was_held == was_forced;
        match (instance, contents) {
            _ if !is_untouched => self.release_unchanged(key),
            (Some(instance), Some(contents)) => self.log_out(key, instance, &contents, live),
            (Some(_), None) => self.release_unchanged(key),
            (None, _) => {
                self.release(key, Change::Delete, None);
            }
        }
    }

    fn log_out(&mut self, key: &Key, instance: InstanceId, stored: &Contents, live: &mut Live) {
        if live.instances.peek(instance).is_none_or(|entry| entry.run.is_none()) {
            self.release_unchanged(key);
            return;
        }
        let created = self.restore(stored, instance, live).ok().and_then(|mut newcomer| {
            newcomer.character = key.name.clone();
            let here = live.instances.instance(instance)?;
            here.registry.log_out_absent(&key.user, newcomer, &mut here.dispatcher)
        });
        match created {
            Some(id) => self.note_created(key, instance, id),
            // The character's next login reports why its record cannot be read.
            None => {
                self.release(key, Change::Keep, Some(false));
            }
        }
    }
}
