//! A store in memory. It defines what every database must do, and the databases' tests compare them
//! with it.

mod lookups;
mod mail;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use self::lookups::Indexes;
use self::mail::Mailboxes;
use crate::lookup::LookedUp;
use crate::record::{Contents, Holder, Key};
use crate::round::{
    Change, Claim, Claimed, CommitRow, Filter, Found, Hold, IfHeld, Lease, Outcome, Read, Renewal,
    Round, Search, Write, Written,
};

#[derive(Clone, Debug)]
struct Row {
    /// The process that claimed it last.
    holder: Holder,
    epoch: i64,
    sequence: i64,
    hold: Hold,
    is_online: bool,
    contents: Option<Contents>,
}

impl Row {
    const NEW: Self = Self {
        holder: 0,
        epoch: 0,
        sequence: 0,
        hold: Hold::Release,
        is_online: false,
        contents: None,
    };

    fn current_holder(&self) -> Option<Holder> {
        (self.hold == Hold::Keep).then_some(self.holder)
    }

    fn is_on(&self, map: &str) -> bool {
        self.contents.as_ref().is_some_and(|contents| contents.is_on(map))
    }
}

/// One realm's records, commits and leases.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore {
    rows: BTreeMap<Key, Row>,
    /// The records that a claim has asked for since they were last granted.
    wanted: BTreeSet<Key>,
    commits: BTreeMap<String, bool>,
    mailboxes: Mailboxes,
    leases: BTreeMap<Holder, i64>,
    /// The highest epoch that any record had when it was deleted.
    deleted_epoch: i64,
    /// The highest sequence number among each holder's claims.
    last_claims: BTreeMap<Holder, i64>,
    indexes: Indexes,
}

impl MemoryStore {
    /// Runs a round.
    pub fn run(&mut self, round: &Round) -> Outcome {
        let holder = round.holder;
        let written = round.writes.iter().map(|write| self.write(holder, write)).collect();
        let committed = round.commits.iter().map(|commit| self.commit(holder, commit)).collect();
        self.move_mail(holder);
        let mut outcome = Outcome {
            written,
            committed,
            looked_up: LookedUp {
                edited: round.lookups.edits.iter().map(|edit| self.edit(holder, edit)).collect(),
                first_id: self.indexes.take_ids(round.lookups.new_ids),
                answers: Vec::new(),
            },
            claimed: round.claims.iter().map(|claim| self.claim(round, claim)).collect(),
            read: round.reads.iter().map(|key| self.read(key)).collect(),
            collected: round
                .collect
                .as_ref()
                .map(|it| self.collect(holder, it))
                .unwrap_or_default(),
            found: round.searches.iter().map(|search| self.search(holder, search)).collect(),
            wanted: self.wanted_of(holder),
        };
        let queries = round.lookups.queries.iter();
        outcome.looked_up.answers = queries.map(|query| self.answer(holder, query)).collect();
        outcome
    }

    /// Raises a lease, and returns the counters of the watched holders.
    pub fn renew(&mut self, renewal: &Renewal) -> Vec<Option<i64>> {
        let counter = self.leases.entry(renewal.holder).or_default();
        *counter = renewal.counter.max(*counter);
        renewal.watched.iter().map(|holder| self.leases.get(holder).copied()).collect()
    }

    /// Each record that has contents.
    pub fn records(&self) -> impl Iterator<Item = (&Key, &Contents)> {
        self.rows.iter().filter_map(|(key, row)| Some((key, row.contents.as_ref()?)))
    }

    /// The process that holds a record, and its epoch.
    pub fn holder_of(&self, key: &Key) -> Option<(Holder, i64)> {
        let row = self.rows.get(key)?;
        Some((row.current_holder()?, row.epoch))
    }

    /// Whether the commit with this id has happened. `None` if the store has not seen it.
    pub fn has_happened(&self, id: &str) -> Option<bool> {
        self.commits.get(id).copied()
    }

    /// Puts contents into a record and releases it, as if another process had claimed and written it.
    pub fn put(&mut self, key: Key, contents: Contents) {
        let epoch = self.rows.get(&key).map_or(self.deleted_epoch, |row| row.epoch) + 1;
        self.wanted.remove(&key);
        self.rows.insert(key, Row { epoch, contents: Some(contents), ..Row::NEW });
    }

    /// Whether the last claim on a record was this holder's, under this epoch. That is the fence of
    /// writes, commits and edits.
    fn may_write(&self, holder: Holder, key: &Key, epoch: i64) -> bool {
        self.rows.get(key).is_some_and(|row| row.holder == holder && row.epoch == epoch)
    }

    fn write(&mut self, holder: Holder, write: &Write) -> Written {
        if !self.may_write(holder, &write.key, write.epoch) {
            return Written::Lost;
        }
        let row = self.rows.get_mut(&write.key).expect("a record that may be written exists");
        if row.sequence < write.sequence {
            self.mailboxes.note_write(write, row.sequence);
            row.sequence = write.sequence;
            row.hold = write.hold;
            row.is_online = write.is_online.unwrap_or(row.is_online);
            match &write.change {
                Change::Keep => {}
                Change::Put(contents) => row.contents = Some(contents.clone()),
                Change::Delete => {
                    self.deleted_epoch = self.deleted_epoch.max(write.epoch);
                    self.rows.remove(&write.key);
                    self.wanted.remove(&write.key);
                    self.indexes.forget(&write.key);
                }
            }
        }
        Written::Stored
    }

    fn commit(&mut self, holder: Holder, commit: &CommitRow) -> bool {
        if let Some(has_happened) = self.has_happened(&commit.id) {
            return has_happened;
        }
        let happens =
            commit.writes.iter().all(|write| self.may_write(holder, &write.key, write.epoch));
        if happens {
            for write in &commit.writes {
                self.write(holder, write);
            }
        }
        self.commits.insert(commit.id.clone(), happens);
        happens
    }

    fn claim(&mut self, round: &Round, claim: &Claim) -> Claimed {
        let last_claim = self.last_claims.entry(round.holder).or_default();
        let asks = claim.if_held == IfHeld::Ask && claim.sequence >= *last_claim;
        *last_claim = claim.sequence.max(*last_claim);
        let row = self
            .rows
            .entry(claim.key.clone())
            .or_insert(Row { epoch: self.deleted_epoch, ..Row::NEW });
        let is_own = row.holder == round.holder;
        let is_held_by_another = !is_own && row.hold == Hold::Keep;
        let lease = Lease { holder: row.holder, counter: self.leases.get(&row.holder).copied() };
        let is_late_copy = is_own && row.sequence > claim.sequence;
        if is_late_copy || (is_held_by_another && !round.expired.contains(&lease)) {
            if is_held_by_another && asks {
                self.wanted.insert(claim.key.clone());
            }
            return Claimed::Held { holder: row.holder, sequence: row.sequence };
        }
        row.holder = round.holder;
        row.epoch += 1;
        row.sequence = claim.sequence;
        row.hold = Hold::Keep;
        self.wanted.remove(&claim.key);
        self.mailboxes.note_granted(&claim.key);
        Claimed::Granted {
            epoch: row.epoch,
            contents: row.contents.clone(),
            was_forced: is_held_by_another,
        }
    }

    fn read(&self, key: &Key) -> Read {
        self.rows.get(key).and_then(|row| row.contents.clone()).map_or(Read::Absent, Read::Contents)
    }

    fn search(&self, asker: Holder, search: &Search) -> Vec<Found> {
        let matches = |key: &Key, row: &Row| {
            let is_character = key.is_character() && row.contents.is_some();
            let is_askers = row.current_holder() == Some(asker);
            match &search.filter {
                Filter::Characters => is_character,
                Filter::User(user) => is_character && *key.user == **user,
                Filter::OnlineOn(map) => {
                    is_character && row.is_online && !is_askers && row.is_on(map)
                }
                Filter::HeldOn(map) => is_character && row.hold == Hold::Keep && row.is_on(map),
                Filter::SharedWithPrefix(prefix) => {
                    !key.is_character() && key.name.starts_with(prefix) && !is_askers
                }
            }
        };
        let start = search.after.as_ref().map_or(Bound::Unbounded, Bound::Excluded);
        let rows = self.rows.range((start, Bound::Unbounded));
        rows.filter(|(key, row)| matches(key, row))
            .take(search.limit)
            .map(|(key, row)| Found {
                key: key.clone(),
                epoch: row.epoch,
                holder: row.current_holder(),
                place: row.contents.as_ref().map(|it| it.place.clone()).unwrap_or_default(),
            })
            .collect()
    }

    fn wanted_of(&self, holder: Holder) -> Vec<(Key, i64)> {
        let rows = self.wanted.iter().map(|key| (key, &self.rows[key]));
        rows.filter(|(_, row)| row.current_holder() == Some(holder))
            .map(|(key, row)| (key.clone(), row.epoch))
            .collect()
    }
}
