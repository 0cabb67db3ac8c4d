//! Commits that wait for their turn: for a party that is busy, or for a record that has yet to be opened.
//!
//! Commits that share a party start in the order in which they were asked for. A commit opens its records
//! in the order of their names, and keeps those that it has while it waits for the next. So two processes
//! that want the same records can neither each get half nor take them from each other for ever.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fangate_map_records::{IfHeld, Key};

use super::commits::{FoundParty, Location, PendingCommit};
use super::holding::{Owner, Ownership};
use super::services::record_key;
use super::{Live, Persistence, SECOND};
use crate::commit::{CommitError, CommitRequest, Party};
use crate::rule_limits::PER_SERVICE;
use crate::rules::service::Record;

const MAX_WAITING: usize = 16_384;
const TIMEOUT_TICKS: u64 = 10 * SECOND;
/// While commits wait for a record, the process keeps it for this long even if another one asks for it.
const TURN_TICKS: u64 = SECOND / 2;
/// A record that was given up is not claimed for this long, so that the process which asked can take it.
const PAUSE_TICKS: u64 = SECOND / 6;
/// A record that is open only for commits is closed after this long without one.
const UNUSED_TICKS: u64 = 5 * SECOND;

struct WaitingCommit {
    request: CommitRequest,
    /// The character that each user played when the commit was asked for, since a user can switch.
    characters: BTreeMap<Arc<str>, Key>,
    deadline: u64,
}

/// How commits have used an open record.
struct Usage {
    /// The tick at which a commit that needs this record first had all of its records open.
    turn_began: Option<u64>,
    /// The tick at which a commit last needed this record.
    used: u64,
}

#[derive(Default)]
pub(super) struct WaitingCommits {
    /// Oldest first.
    commits: Vec<WaitingCommit>,
    /// The parties of those commits.
    awaited: BTreeSet<Party>,
    /// The records that a commit keeps while it waits for one with a higher name.
    kept: BTreeSet<Arc<str>>,
    usage: BTreeMap<Arc<str>, Usage>,
    /// The tick before which each of these records must not be claimed for a commit.
    pauses: BTreeMap<Arc<str>, u64>,
    next_sweep: u64,
}

impl WaitingCommits {
    /// Whether a record stays here for now, though another process asks for it.
    pub fn keeps(&self, name: &Arc<str>, now: u64) -> bool {
        let turn_began = self.usage.get(name).and_then(|usage| usage.turn_began);
        let has_turn = turn_began.is_some_and(|began| now < began + TURN_TICKS);
        self.kept.contains(name)
            || (has_turn && self.awaited.contains(&Party::Record(name.clone())))
    }

    pub fn note_opened(&mut self, name: &Arc<str>, now: u64) {
        self.usage.insert(name.clone(), Usage { turn_began: None, used: now });
    }

    /// A record is closing because another process wants it or has it, or because it cannot be read.
    pub fn note_given_up(&mut self, name: &Arc<str>, now: u64) {
        self.pauses.insert(name.clone(), now + PAUSE_TICKS);
    }

    pub fn note_closed(&mut self, name: &Arc<str>) {
        self.usage.remove(name);
    }
}

impl Persistence {
    /// Takes in the commits of this tick, and starts each one whose turn has come.
    pub(super) fn start_commits(&mut self, live: &mut Live) {
        let now = self.now;
        let earlier = std::mem::take(&mut self.waiting_commits.commits);
        self.waiting_commits.awaited.clear();
        self.waiting_commits.kept.clear();
        self.waiting_commits.pauses.retain(|_, until| now < *until);
        for commit in earlier {
            self.try_commit(commit, live);
        }
        for request in std::mem::take(&mut live.host.open.commits) {
            if request.commit.is_well_formed() {
                let characters = BTreeMap::new();
                let deadline = now + TIMEOUT_TICKS;
                self.try_commit(WaitingCommit { request, characters, deadline }, live);
            } else {
                PendingCommit::refuse(request, CommitError::Malformed, live.host);
            }
        }
        self.close_unused_records(live);
    }

    /// Starts a commit, refuses it, or puts it at the end of those that wait.
    fn try_commit(&mut self, mut commit: WaitingCommit, live: &mut Live) {
        let has_room = self.waiting_commits.commits.len() < MAX_WAITING;
        match self.find_parties(&mut commit, live) {
            Ok(parties) => self.start_commit(commit.request, parties, live),
            Err(CommitError::Busy) if has_room && self.now < commit.deadline => {
                let parties = commit.request.commit.shares.iter().map(|(party, _)| party.clone());
                self.waiting_commits.awaited.extend(parties);
                self.waiting_commits.commits.push(commit);
            }
            Err(error) => PendingCommit::refuse(commit.request, error, live.host),
        }
    }

    /// [`CommitError::Busy`] means that the commit may start later.
    fn find_parties(
        &mut self,
        commit: &mut WaitingCommit,
        live: &mut Live,
    ) -> Result<Vec<FoundParty>, CommitError> {
        if self.is_store_down() {
            return Err(CommitError::StoreDown);
        }
        let shares = &commit.request.commit.shares;
        let mut locations = Vec::new();
        let mut records = Vec::new();
        let mut is_frozen = false;
        for (party, _) in shares {
            locations.push(match party {
                Party::User(user) => {
                    let (instance, id) =
                        live.instances.find_user(user).ok_or(CommitError::Absent)?;
                    let key = &self.characters[&(instance, id)];
                    if commit.characters.entry(user.clone()).or_insert_with(|| key.clone()) != key {
                        return Err(CommitError::Absent);
                    }
                    is_frozen |=
                        live.instances.peek(instance).is_some_and(|it| it.instance.is_frozen(id));
                    (Location::Character(instance, id), key.clone())
                }
                Party::Record(name) => {
                    records.push(name.clone());
                    (Location::Record(name.clone()), record_key(name))
                }
            });
        }
        if is_frozen || shares.iter().any(|(party, _)| self.waiting_commits.awaited.contains(party))
        {
            return Err(CommitError::Busy);
        }
        self.open_in_order(records, live)?;
        let mut parties = Vec::new();
        for (location, key) in locations {
            let Ownership::Held(epoch) = self.holdings[&key].ownership else {
                return Err(CommitError::Busy);
            };
            parties.push(FoundParty { location, key, epoch });
        }
        Ok(parties)
    }

    /// Succeeds if all of these records are open, and otherwise claims the first that is not.
    fn open_in_order(
        &mut self,
        mut names: Vec<Arc<str>>,
        live: &mut Live,
    ) -> Result<(), CommitError> {
        names.sort();
        let records = &mut live.host.open.records;
        for (index, name) in names.iter().enumerate() {
            let usage = self.waiting_commits.usage.get_mut(name);
            if let Some(usage) = usage.filter(|_| !records[name].is_closing) {
                usage.used = self.now;
                continue;
            }
            if !self.phase.may_claim() {
                return Err(CommitError::Absent);
            }
            self.waiting_commits.kept.extend(names[..index].iter().cloned());
            let is_paused = self.waiting_commits.pauses.contains_key(name);
            if !is_paused && !records.contains_key(name) && records.len() < PER_SERVICE {
                records.insert(name.clone(), Record::default());
                self.claim(record_key(name), Owner::Record(name.clone()), IfHeld::Ask);
            }
            return Err(CommitError::Busy);
        }
        for name in &names {
            let usage = self.waiting_commits.usage.get_mut(name).expect("it is open");
            usage.turn_began.get_or_insert(self.now);
        }
        Ok(())
    }

    fn close_unused_records(&mut self, live: &mut Live) {
        if self.now < self.waiting_commits.next_sweep {
            return;
        }
        self.waiting_commits.next_sweep = self.now + SECOND;
        let open = &mut live.host.open;
        for (name, usage) in &self.waiting_commits.usage {
            let record = open.records.get_mut(name).expect("only an open record has a usage");
            if record.opener.is_none()
                && !record.is_closing
                && self.now >= usage.used + UNUSED_TICKS
            {
                record.is_closing = true;
                open.changed.push(name.clone());
            }
        }
    }
}
