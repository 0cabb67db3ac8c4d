//! Turning each tenant into its record's contents: now and then, and once more at its end.

use super::{Keeper, Reach, Tenant};
use crate::character_record::{RulesState, StoredCharacter};
use crate::rules::erased::{AnyRules, catch_panic};
use crate::storage::{Change, Contents, Key, MAX_RECORD_BYTES};
use crate::world::post_office::{Addressee, Directory};

impl Keeper {
    pub(super) fn write_at(&mut self, key: &Key, due: u64) {
        let tenancy = self.tenancies.get_mut(key).expect("only a tenant is written");
        self.saves.remove(&(tenancy.due, key.clone()));
        tenancy.due = due;
        self.saves.insert((due, key.clone()));
    }

    /// Unchanged records are written too, since that is how a stale holder finds out.
    pub(super) fn write_due(&mut self, reach: &mut Reach) {
        while let Some((_, key)) = self.saves.first().filter(|(due, _)| *due <= self.now).cloned() {
            self.write_at(&key, self.now + self.save_ticks);
            let tenancy = &self.tenancies[&key];
            let epoch = tenancy.epoch.expect("only a granted record is due");
            if !tenancy.is_staked
                && !tenancy.is_leaving
                && let Some(contents) = self.contents(&key, reach)
            {
                self.ledger.write(&key, epoch, Change::Put(contents), false, self.now);
            }
        }
    }

    /// Ends a tenancy, with its contents if it has any.
    pub(super) fn write_last(&mut self, key: &Key, reach: &mut Reach) {
        let is_granted = self.tenancies[key].epoch.is_some();
        let contents = is_granted.then(|| self.contents(key, reach)).flatten();
        self.end(key, Some(contents.map_or(Change::Keep, Change::Put)));
    }

    /// `None` if there is nothing that may be written.
    fn contents(&mut self, key: &Key, reach: &mut Reach) -> Option<Contents> {
        let office = &mut *reach.office;
        let shared = |bytes: Vec<u8>| Contents { place: String::new(), bytes };
        let contents = match &self.tenancies[key].tenant {
            Tenant::Login(..) => return None,
            Tenant::Character(world, id) => {
                let entry = reach.table.get(*world)?;
                let saved = entry.world.save_character(*id)?;
                let bytes =
                    entry.world.with_state(*id, |state| encode(saved, state, &office.rules))?;
                Contents { place: entry.address.clone(), bytes }
            }
            Tenant::Parted(parted, address) => {
                let state = parted.state.as_ref()?;
                let bytes = catch_panic(&mut office.stats, || {
                    encode(parted.saved.clone(), state, &office.rules)
                })?;
                Contents { place: address.clone(), bytes }
            }
            Tenant::Instance(world) => shared(reach.table.world(*world)?.progress().into()),
            Tenant::Service(name) => shared(office.save(name)?),
            Tenant::Record(name) => shared(office.vault.records.get(name)?.bytes.clone()?),
        };
        if contents.bytes.len() > MAX_RECORD_BYTES {
            office.stats.unusable_records += 1;
            self.report(
                key,
                &format!(
                    "is not written: it has {} bytes, and the limit is 1 MiB",
                    contents.bytes.len()
                ),
            );
            return None;
        }
        Some(contents)
    }
}

pub(super) fn encode(mut saved: StoredCharacter, state: &RulesState, rules: &AnyRules) -> Vec<u8> {
    saved.record.rules_bytes = rules.save(state);
    saved.continuity.rules_version = rules.version();
    saved.encode()
}
