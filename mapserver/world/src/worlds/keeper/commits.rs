//! A commit's way through the store. Its stakes are held from here until the store says whether it
//! happened, however long that takes.

use super::writes::encode;
use super::{Keeper, Reach, Tenant, record_key};
use crate::commit::{AnyShare, CommitError, CommitRequest, Step};
use crate::rules::erased::catch_panic;
use crate::storage::{Contents, Key, MAX_RECORD_BYTES, without_nul};
use crate::world::commits::Purse;
use crate::world::post_office::Addressee;

pub(super) struct PendingCommit {
    request: CommitRequest,
    /// Both have one entry for each party.
    purses: Vec<Purse>,
    pub keys: Vec<Key>,
}

impl Keeper {
    pub(super) fn start_commit(&mut self, request: CommitRequest, reach: &mut Reach) {
        match self.stake(&request, reach) {
            Ok((purses, records)) => {
                let keys: Vec<_> = records.iter().map(|(key, ..)| key.clone()).collect();
                for key in &keys {
                    self.tenancies.get_mut(key).expect("it is a tenant").is_staked = true;
                }
                let id = self.ledger.commit(without_nul(&request.commit.memo), records, self.now);
                self.commits.insert(id, PendingCommit { request, purses, keys });
            }
            Err(error) => reach.office.announce(&request, &[], None, Err(error)),
        }
    }

    /// Takes the stakes, and gives each party's record as it will be once the commit has happened.
    fn stake(
        &mut self,
        request: &CommitRequest,
        reach: &mut Reach,
    ) -> Result<(Vec<Purse>, Vec<Record>), CommitError> {
        if self.ledger.is_down(self.now) {
            return Err(CommitError::StoreDown);
        }
        let purses = reach.office.find_purses(request, reach.table)?;
        let held = purses.iter().map(|purse| self.hold_of(purse)).collect::<Result<Vec<_>, _>>()?;
        reach.office.take_stakes(request, &purses, reach.table)?;
        let parties = purses.iter().zip(&request.commit.shares).zip(held);
        let record = |((purse, (_, share)), (key, epoch)): ((_, &(_, _)), (_, _))| {
            Some((key, epoch, contents_after(purse, share, reach)?))
        };
        let Some(records) = parties.map(record).collect() else {
            reach.office.refund(request, &purses, reach.table);
            return Err(CommitError::Refused);
        };
        Ok((purses, records))
    }

    /// A party's record and epoch, if it is free to take part.
    fn hold_of(&self, purse: &Purse) -> Result<(Key, i64), CommitError> {
        let key = match purse {
            Purse::Character(world, id) => self.characters[&(*world, *id)].clone(),
            Purse::Record(name) => record_key(name),
        };
        let tenancy = &self.tenancies[&key];
        if tenancy.is_staked || tenancy.is_leaving {
            return Err(CommitError::Busy);
        }
        Ok((key, tenancy.epoch.expect("a party has its record")))
    }

    pub(super) fn settle_commit(&mut self, id: String, has_happened: bool, reach: &mut Reach) {
        let PendingCommit { request, purses, keys } =
            self.commits.remove(&id).expect("a commit is settled once");
        let step = if has_happened { Step::Give } else { Step::Refund };
        for ((key, purse), (_, share)) in keys.iter().zip(&purses).zip(&request.commit.shares) {
            let tenancy = self.tenancies.get_mut(key).expect("a stake keeps its tenancy");
            tenancy.is_staked = false;
            let office = &mut *reach.office;
            let mut is_going = true;
            if let Tenant::Parted(parted, _) = &mut tenancy.tenant {
                let settle = |mut state| {
                    share(step, office.rules.inner(&mut state));
                    state
                };
                parted.state = parted
                    .state
                    .take()
                    .and_then(|state| catch_panic(&mut office.stats, || settle(state)));
            } else {
                office.run_step(purse, share, step, reach.table);
                is_going =
                    matches!(purse, Purse::Record(name) if office.vault.records[name].is_closing);
            }
            if is_going {
                self.let_go(key, reach);
            } else if !has_happened {
                // The write shows which party another process has taken.
                self.write_at(key, self.now);
            }
        }
        let outcome = if has_happened { Ok(()) } else { Err(CommitError::Superseded) };
        reach.office.announce(&request, &purses, Some(id), outcome);
    }
}

/// A record's key, epoch and contents.
type Record = (Key, i64, Contents);

/// `None` if the rules cannot save or load the state, or it would be too long.
fn contents_after(purse: &Purse, share: &AnyShare, reach: &mut Reach) -> Option<Contents> {
    let contents = match purse {
        Purse::Character(world, id) => {
            let rules = &reach.office.rules;
            let entry = reach.table.get(*world)?;
            let saved = entry.world.save_character(*id)?;
            let bytes = entry.world.with_state(*id, |state| {
                let mut copy = rules.load(&rules.save(state))?;
                share(Step::Give, rules.inner(&mut copy));
                Some(encode(saved, &copy, rules))
            })??;
            Contents { place: entry.address.clone(), bytes }
        }
        Purse::Record(name) => Contents {
            place: String::new(),
            bytes: reach.office.record_after(name, share, Step::Give)?,
        },
    };
    (contents.bytes.len() <= MAX_RECORD_BYTES).then_some(contents)
}
