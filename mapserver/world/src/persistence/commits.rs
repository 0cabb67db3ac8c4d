//! A commit's way through the store. Its stakes are taken between two ticks, when no task runs, so all
//! parties change at one moment. The stakes are held until the store says whether the commit happened,
//! however long that takes.

use std::sync::Arc;

use fangate_map_records::{Change, Contents, Hold, Key, MAX_RECORD_BYTES};

use super::holding::{Owner, Ownership, Place};
use super::queue::Update;
use super::saves::{add_state, online};
use super::{Live, Persistence, without_nul};
use crate::commit::{AnyShare, CommitError, CommitRequest, Settled, Step, Tag};
use crate::id::{CreatureId, InstanceId};
use crate::mail::{Address, Recipient};
use crate::rules::erased::catch_panic;
use crate::service_host::ServiceHost;

/// Where a party's state is.
pub(super) enum Location {
    Character(InstanceId, CreatureId),
    Record(Arc<str>),
}

/// A party whose record this process holds, and that is free.
pub(super) struct FoundParty {
    pub location: Location,
    pub key: Key,
    pub epoch: i64,
}

/// A [`FoundParty`] together with its share of the commit.
struct Participant {
    location: Location,
    key: Key,
    epoch: i64,
    share: AnyShare,
}

pub(super) struct PendingCommit {
    author: Address,
    memo: String,
    tag: Option<Tag>,
    participants: Vec<Participant>,
}

impl PendingCommit {
    fn new(CommitRequest { commit, author }: CommitRequest) -> (Self, Vec<AnyShare>) {
        let shares = commit.shares.into_iter().map(|(_, share)| share).collect();
        (Self { author, memo: commit.memo, tag: commit.tag, participants: Vec::new() }, shares)
    }

    /// Ends a commit of which no stake has been taken.
    pub fn refuse(request: CommitRequest, error: CommitError, host: &mut ServiceHost) {
        Self::new(request).0.announce(None, Err(error), host);
    }

    pub fn party_count(&self) -> usize {
        self.participants.len()
    }

    /// Tells the author, and each other character whose stake was taken, how the commit has ended.
    fn announce(
        self,
        id: Option<String>,
        outcome: Result<(), CommitError>,
        host: &mut ServiceHost,
    ) {
        host.stats.commits += u64::from(outcome.is_ok());
        host.stats.commits_failed += u64::from(outcome.is_err());
        let settled = Settled { memo: self.memo, id, outcome, tag: None };
        for participant in &self.participants {
            let Location::Character(instance, id) = participant.location else { continue };
            let is_author = matches!(self.author.0, Recipient::Creature(Some(at), by) if (at, by) == (instance, id));
            if !is_author {
                host.notify(Address::creature(instance, id), settled.clone());
            }
        }
        host.notify(self.author, Settled { tag: self.tag, ..settled });
    }
}

impl Persistence {
    /// Takes the stakes of a commit whose parties are all free, and queues it.
    pub(super) fn start_commit(
        &mut self,
        request: CommitRequest,
        parties: Vec<FoundParty>,
        live: &mut Live,
    ) {
        let (mut pending, shares) = PendingCommit::new(request);
        // The commit's contents reflect the letters that its parties have sent and taken.
        if !parties.iter().all(|party| self.write_mail_of(&party.key, live)) {
            pending.announce(None, Err(CommitError::Refused), live.host);
            return;
        }
        let mut participants = Vec::new();
        for (FoundParty { location, key, epoch }, share) in parties.into_iter().zip(shares) {
            participants.push(Participant { location, key, epoch, share });
        }
        match self.stake(participants, live) {
            Ok(stakes) => {
                let mut records = Vec::new();
                for (participant, contents) in stakes {
                    let Participant { key, epoch, .. } = &participant;
                    let holding = self.holdings.get_mut(key).expect("a party's record is held");
                    holding.ownership = Ownership::Staked(*epoch);
                    let change = Change::Put(contents);
                    let update = Update { change, hold: Hold::Keep, is_online: online(key) };
                    records.push((key.clone(), *epoch, update));
                    pending.participants.push(participant);
                }
                let id = self.queue.commit(without_nul(&pending.memo), records, self.now);
                self.commits.insert(id, pending);
            }
            Err(error) => pending.announce(None, Err(error), live.host),
        }
    }

    /// Takes every stake or none, and returns each party's record as it will be once the commit has
    /// happened.
    fn stake(
        &self,
        participants: Vec<Participant>,
        live: &mut Live,
    ) -> Result<Vec<(Participant, Contents)>, CommitError> {
        let taken = participants.iter().take_while(|it| it.run_step(Step::Take, live)).count();
        let records = (taken == participants.len())
            .then(|| participants.iter().map(|it| self.contents_after(it, live)).collect())
            .flatten();
        let Some::<Vec<Contents>>(records) = records else {
            for participant in &participants[..taken] {
                participant.run_step(Step::Refund, live);
            }
            return Err(CommitError::Refused);
        };
        Ok(participants.into_iter().zip(records).collect())
    }

    /// Returns a party's record as it will be once the commit has happened. Returns `None` if the rules
    /// cannot save or load the state, or if the record would be too long.
    fn contents_after(&self, participant: &Participant, live: &mut Live) -> Option<Contents> {
        let contents = match &participant.location {
            Location::Character(instance, id) => {
                let rules = &live.host.rules;
                let entry = live.instances.get(*instance)?;
                let mut saved = entry.instance.save_character(*id)?;
                entry.instance.with_state(*id, |state| {
                    let mut copy = rules.load(&rules.save(state))?;
                    (participant.share)(Step::Give, rules.inner(&mut copy));
                    add_state(&mut saved, &copy, rules);
                    Some(())
                })??;
                self.character_contents(&mut saved, Place::of(entry))
            }
            Location::Record(name) => {
                let bytes = record_after(name, &participant.share, Step::Give, live.host)?;
                Contents { place: String::new(), bytes }
            }
        };
        (contents.bytes.len() <= MAX_RECORD_BYTES).then_some(contents)
    }

    pub(super) fn settle_commit(&mut self, id: String, has_happened: bool, live: &mut Live) {
        let commit = self.commits.remove(&id).expect("a commit is settled once");
        let step = if has_happened { Step::Give } else { Step::Refund };
        for participant in &commit.participants {
            let key = &participant.key;
            let holding = self.holdings.get_mut(key).expect("a stake keeps its holding");
            holding.ownership = Ownership::Held(participant.epoch);
            let is_going = match &mut holding.owner {
                Owner::Departed(departed, _) => {
                    let host = &mut *live.host;
                    let settle = |mut state| {
                        (participant.share)(step, host.rules.inner(&mut state));
                        state
                    };
                    let state = departed.state.take();
                    departed.state =
                        state.and_then(|it| catch_panic(&mut host.stats, || settle(it)));
                    true
                }
                owner => {
                    participant.run_step(step, live);
                    matches!(owner, Owner::Record(name) if live.host.open.records[name].is_closing)
                }
            };
            if is_going {
                self.start_release(key, live);
            } else if !has_happened {
                // The answer to this write shows which party another process has taken.
                self.plan_save(key, self.now);
            }
        }
        let outcome = if has_happened { Ok(()) } else { Err(CommitError::Superseded) };
        commit.announce(Some(id), outcome, live.host);
    }
}

impl Participant {
    /// Runs a step of the share on the party's state. Returns false if the share refuses or panics, or
    /// the party is gone.
    fn run_step(&self, step: Step, live: &mut Live) -> bool {
        match &self.location {
            Location::Character(instance, id) => {
                let run = |state: &mut _| (self.share)(step, live.host.rules.inner(state));
                live.instances.instance(*instance).and_then(|it| it.with_state(*id, run))
                    == Some(true)
            }
            Location::Record(name) => {
                let Some(changed) = record_after(name, &self.share, step, live.host) else {
                    return false;
                };
                let record = live.host.open.records.get_mut(name).expect("it was just read");
                record.bytes = Some(changed);
                true
            }
        }
    }
}

/// Returns a record's bytes after a step of a share. The step works on a copy, so a panic in it changes
/// nothing.
fn record_after(
    name: &str,
    share: &AnyShare,
    step: Step,
    host: &mut ServiceHost,
) -> Option<Vec<u8>> {
    let mut bytes = host.open.records.get(name)?.bytes.clone()?;
    let is_done = catch_panic(&mut host.stats, || share(step, &mut bytes))?;
    (is_done && (step != Step::Take || bytes.len() <= MAX_RECORD_BYTES)).then_some(bytes)
}
