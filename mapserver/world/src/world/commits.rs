//! Taking a commit's stakes and settling them, between ticks. No task runs meanwhile, so all parties
//! change at one moment.

use std::sync::Arc;

use super::post_office::{Addressee, Directory, PostOffice};
use crate::commit::{AnyShare, CommitError, CommitRequest, Party, Settled, Step};
use crate::id::{CreatureId, WorldId};
use crate::mail::{Address, Recipient};
use crate::rules::erased::catch_panic;
use crate::rules::service::RecordOpened;
use crate::storage::MAX_RECORD_BYTES;

/// Where a party's state is.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Purse {
    Character(WorldId, CreatureId),
    Record(Arc<str>),
}

impl PostOffice {
    /// Opens and closes records, and carries out commits, in memory alone.
    pub fn settle_without_store(&mut self, worlds: &mut impl Directory) {
        for name in std::mem::take(&mut self.vault.changed) {
            if self.vault.records.get(&name).is_some_and(|record| record.is_closing) {
                self.vault.records.remove(&name);
            } else {
                self.open_record(&name, Vec::new());
            }
        }
        for request in std::mem::take(&mut self.vault.commits) {
            let staked = self.find_purses(&request, worlds).and_then(|purses| {
                self.take_stakes(&request, &purses, worlds)?;
                Ok(purses)
            });
            let purses = staked.as_deref().unwrap_or_default();
            for (purse, (_, share)) in purses.iter().zip(&request.commit.shares) {
                self.run_step(purse, share, Step::Give, worlds);
            }
            self.announce(
                &request,
                purses,
                None,
                staked.as_ref().map(drop).map_err(|error| *error),
            );
        }
    }

    pub fn open_record(&mut self, name: &str, bytes: Vec<u8>) {
        let Some(record) = self.vault.records.get_mut(name) else { return };
        record.bytes = Some(bytes);
        let opener = Address::service(record.opener);
        self.notify(opener, RecordOpened { name: name.into() });
    }

    /// One for each party.
    pub fn find_purses(
        &self,
        request: &CommitRequest,
        worlds: &mut impl Directory,
    ) -> Result<Vec<Purse>, CommitError> {
        if !request.commit.is_well_formed() {
            return Err(CommitError::Malformed);
        }
        let find = |(party, _): &(Party, AnyShare)| match party {
            Party::User(user) => {
                let (world, id) = worlds.find_user(user).ok_or(CommitError::Absent)?;
                let is_frozen = worlds.world(world).is_some_and(|world| world.is_frozen(id));
                if is_frozen { Err(CommitError::Busy) } else { Ok(Purse::Character(world, id)) }
            }
            Party::Record(name) => {
                let record = self.vault.records.get(name);
                let is_open = record.is_some_and(|it| it.bytes.is_some() && !it.is_closing);
                if is_open { Ok(Purse::Record(name.clone())) } else { Err(CommitError::Absent) }
            }
        };
        request.commit.shares.iter().map(find).collect()
    }

    /// Takes every stake, or none.
    pub fn take_stakes(
        &mut self,
        request: &CommitRequest,
        purses: &[Purse],
        worlds: &mut impl Directory,
    ) -> Result<(), CommitError> {
        let mut parties = purses.iter().zip(&request.commit.shares);
        let refuser = parties
            .position(|(purse, (_, share))| !self.run_step(purse, share, Step::Take, worlds));
        let Some(refuser) = refuser else { return Ok(()) };
        self.refund(request, &purses[..refuser], worlds);
        Err(CommitError::Refused)
    }

    pub fn refund(
        &mut self,
        request: &CommitRequest,
        purses: &[Purse],
        worlds: &mut impl Directory,
    ) {
        for (purse, (_, share)) in purses.iter().zip(&request.commit.shares) {
            self.run_step(purse, share, Step::Refund, worlds);
        }
    }

    /// False if the share refuses or panics, or the party is gone.
    pub fn run_step(
        &mut self,
        purse: &Purse,
        share: &AnyShare,
        step: Step,
        worlds: &mut impl Directory,
    ) -> bool {
        match purse {
            Purse::Character(world, id) => {
                let run = |state: &mut _| share(step, self.rules.inner(state));
                worlds.world(*world).and_then(|world| world.with_state(*id, run)) == Some(true)
            }
            Purse::Record(name) => {
                let Some(changed) = self.record_after(name, share, step) else { return false };
                self.vault.records.get_mut(name).expect("it was just read").bytes = Some(changed);
                true
            }
        }
    }

    /// A step works on a copy of a record, so a panic in it changes nothing.
    pub fn record_after(&mut self, name: &str, share: &AnyShare, step: Step) -> Option<Vec<u8>> {
        let mut bytes = self.vault.records.get(name)?.bytes.clone()?;
        let is_done = catch_panic(&mut self.stats, || share(step, &mut bytes))?;
        (is_done && (step != Step::Take || bytes.len() <= MAX_RECORD_BYTES)).then_some(bytes)
    }

    /// Tells the author, and each character among `purses`, how a commit has ended.
    pub fn announce(
        &mut self,
        request: &CommitRequest,
        purses: &[Purse],
        id: Option<String>,
        outcome: Result<(), CommitError>,
    ) {
        self.stats.commits += u64::from(outcome.is_ok());
        self.stats.commits_failed += u64::from(outcome.is_err());
        let settled = Settled { memo: request.commit.memo.clone(), id, outcome };
        for purse in purses {
            let &Purse::Character(world, id) = purse else { continue };
            let is_author = matches!(request.author.0, Recipient::Creature(Some(at), by) if (at, by) == (world, id));
            if !is_author {
                self.notify(Address::creature(world, id), settled.clone());
            }
        }
        self.notify(request.author.clone(), settled);
    }
}
