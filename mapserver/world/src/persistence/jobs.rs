//! Changes that claim a record, make one write and let go: deleting a record, and creating or renaming a
//! character that is not in play.
//!
//! A job's holding ends with its grant. The record's last holder may write until another claims it, so
//! whatever follows is still fenced by the epoch of that grant.

use std::collections::BTreeMap;

use fangate_map_messages::SelectionRefusal;
use fangate_map_records::{Action, Change, Contents, Fence, Hold, IfHeld, Key, Name};

use super::deploy::load_character;
use super::holding::Owner;
use super::queue::Update;
use super::selection::{Refused, Screen};
use super::{Live, Persistence};
use crate::character_record::{RulesState, StoredCharacter};
use crate::lookups::request::Asker;
use crate::lookups::{Deleted, LookupError};
use crate::rules::erased::catch_panic;
use crate::rules::login::CharacterRequest;

pub(super) enum Job {
    /// A deletion that the rules have asked for. Its claim asks whoever holds the record to release it.
    Delete(Asker),
    /// A change that a client has asked for on the selection screen. The change is refused if any process
    /// holds the character, or else deleting or renaming one would be a way to take it out of a fight.
    Selection(Screen, CharacterChange),
}

pub(super) enum CharacterChange {
    Create(Name, Contents),
    Rename(Name, CharacterRequest),
    Delete(CharacterRequest),
}

/// A character that waits for the store to give it a name.
pub(super) struct NamedCharacter {
    pub fence: Fence,
    screen: Screen,
    is_new: bool,
}

/// The jobs that have no holding.
#[derive(Default)]
pub(super) struct Jobs {
    /// The jobs that have yet to claim their records.
    waiting: Vec<(Key, Job)>,
    /// The jobs that wait for their deletion to be durable, with the sequence number of that write.
    deleting: BTreeMap<Key, (i64, Job)>,
}

impl Jobs {
    pub fn add(&mut self, key: Key, job: Job) {
        self.waiting.push((key, job));
    }

    pub fn len(&self) -> usize {
        self.waiting.len() + self.deleting.len()
    }
}

impl Persistence {
    pub(super) fn advance_jobs(&mut self, live: &mut Live) {
        for (key, job) in std::mem::take(&mut self.jobs.waiting) {
            let is_in_use =
                self.holdings.get(&key).is_some_and(|it| !matches!(it.owner, Owner::Job(_)));
            if is_in_use && matches!(job, Job::Delete(_)) {
                self.start_release(&key, live);
            }
            let owner = self.holdings.get(&key).map(|holding| &holding.owner);
            match (owner, &job) {
                _ if !self.phase.may_claim() => self.fail_job(job, LookupError::Stopping, live),
                (None, Job::Delete(_)) => self.claim(key, Owner::Job(Box::new(job)), IfHeld::Ask),
                (None, _) => self.claim(key, Owner::Job(Box::new(job)), IfHeld::Wait),
                (Some(Owner::Job(_)), _) | (Some(_), Job::Delete(_)) => self.jobs.add(key, job),
                (Some(_), Job::Selection(..)) => self.fail_job(job, LookupError::InUse, live),
            }
        }
    }

    /// Ends the holding of a job that is claiming its record.
    pub(super) fn cancel_job(&mut self, key: &Key, error: LookupError, live: &mut Live) {
        let job = self.end_job_holding(key);
        self.fail_job(job, error, live);
    }

    fn end_job_holding(&mut self, key: &Key) -> Job {
        match self.release(key, Change::Keep, None) {
            Owner::Job(job) => *job,
            _ => panic!("{key} is not held for a job"),
        }
    }

    fn fail_job(&mut self, job: Job, error: LookupError, live: &mut Live) {
        match job {
            Job::Delete(asker) => asker.fail(error),
            Job::Selection(screen, _) => self.conclude_change(screen, Err(error.into()), live),
        }
    }

    /// The job's claim has been granted.
    pub(super) fn run_job(
        &mut self,
        key: &Key,
        epoch: i64,
        contents: Option<Contents>,
        live: &mut Live,
    ) {
        let fence = Fence { key: key.clone(), epoch };
        let (screen, change) = match self.end_job_holding(key) {
            Job::Selection(screen, change) => (screen, change),
            job @ Job::Delete(_) => {
                self.delete_record(&fence, job);
                return;
            }
        };
        if let Err(refused) = self.change_character(fence, screen, change, contents, live) {
            self.conclude_change(screen, Err(refused), live);
        }
    }

    fn change_character(
        &mut self,
        fence: Fence,
        screen: Screen,
        change: CharacterChange,
        stored: Option<Contents>,
        live: &mut Live,
    ) -> Result<(), Refused> {
        match (change, stored) {
            (CharacterChange::Create(name, contents), None) => {
                self.set_name(NamedCharacter { fence, screen, is_new: true }, name, contents);
            }
            // The random id is that of another of the user's characters.
            (CharacterChange::Create(..), Some(_)) => return Err(SelectionRefusal::TryLater.into()),
            (CharacterChange::Rename(..), None) => {
                self.write_deletion(&fence);
                return Err(SelectionRefusal::NoSuchCharacter.into());
            }
            (CharacterChange::Rename(name, request), Some(stored)) => {
                let (mut character, state) = self.load_for_job(&fence.key, &stored, live)?;
                let host = &mut *live.host;
                let rename = || host.rules.rename_character(&state, &request);
                Refused::by_rules(catch_panic(&mut host.stats, rename))?;
                character.identity.name = Some(name.spelling.clone());
                let contents = Contents { place: stored.place, bytes: character.encode() };
                self.set_name(NamedCharacter { fence, screen, is_new: false }, name, contents);
            }
            (CharacterChange::Delete(request), stored) => {
                if let Some(stored) = stored {
                    let (_, state) = self.load_for_job(&fence.key, &stored, live)?;
                    let host = &mut *live.host;
                    let delete = || host.rules.delete_character(&state, &request);
                    Refused::by_rules(catch_panic(&mut host.stats, delete))?;
                }
                self.delete_record(
                    &fence,
                    Job::Selection(screen, CharacterChange::Delete(request)),
                );
            }
        }
        Ok(())
    }

    fn load_for_job(
        &mut self,
        key: &Key,
        stored: &Contents,
        live: &mut Live,
    ) -> Result<(StoredCharacter, RulesState), Refused> {
        let loaded = load_character(&stored.bytes, live.host);
        loaded.map_err(|error| {
            self.report_unusable(key, &format!("cannot be read: {error}"), live);
            LookupError::Unusable.into()
        })
    }

    fn set_name(&mut self, character: NamedCharacter, name: Name, contents: Contents) {
        let owner = character.fence.key.clone();
        let action = Action::SetName { owner, name, contents: Some(contents) };
        self.lookups.name_character(action, character);
    }

    pub(super) fn conclude_naming(
        &mut self,
        character: NamedCharacter,
        outcome: Result<(), LookupError>,
        live: &mut Live,
    ) {
        if character.is_new && outcome.is_err() {
            // The claim has left an empty record.
            self.write_deletion(&character.fence);
        }
        self.conclude_change(character.screen, outcome.map_err(Refused::from), live);
    }

    fn write_deletion(&mut self, fence: &Fence) -> i64 {
        let update = Update { change: Change::Delete, hold: Hold::Release, is_online: None };
        self.queue.write(&fence.key, fence.epoch, update, self.now)
    }

    fn delete_record(&mut self, fence: &Fence, job: Job) {
        let sequence = self.write_deletion(fence);
        if fence.key.is_character() {
            self.announce_once_stored(&fence.key, sequence);
        }
        self.jobs.deleting.insert(fence.key.clone(), (sequence, job));
    }

    /// The write with this sequence number is durable.
    pub(super) fn note_deleted(&mut self, key: &Key, sequence: i64, live: &mut Live) {
        if self.jobs.deleting.get(key).is_none_or(|(awaited, _)| *awaited > sequence) {
            return;
        }
        match self.jobs.deleting.remove(key).expect("it was just looked at") {
            (_, Job::Delete(asker)) => asker.reply(Deleted),
            (_, Job::Selection(screen, _)) => self.conclude_change(screen, Ok(()), live),
        }
    }

    /// The store has refused a write. For a deletion that means either that another process has claimed the
    /// record, or that an earlier attempt has deleted it, so the job starts again.
    pub(super) fn repeat_deletion(&mut self, key: &Key) {
        if let Some((_, job)) = self.jobs.deleting.remove(key) {
            self.jobs.add(key.clone(), job);
        }
    }

    /// The database cannot write this record.
    pub(super) fn fail_deletion(&mut self, key: &Key, live: &mut Live) {
        if let Some((_, job)) = self.jobs.deleting.remove(key) {
            self.fail_job(job, LookupError::Unusable, live);
        }
    }
}
