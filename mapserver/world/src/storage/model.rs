//! A store in memory. It states what every database must do, and their tests hold them to it.

use std::collections::BTreeMap;

use super::{Change, Claim, Claimed, CommitRow, Contents, Key, Outcome, Round, Write};

#[derive(Clone, Debug, Default)]
struct Row {
    holder: i64,
    epoch: i64,
    sequence: i64,
    is_free: bool,
    is_wanted: bool,
    contents: Option<Contents>,
}

/// One realm's records and commits.
#[derive(Clone, Debug, Default)]
pub struct ModelStore {
    rows: BTreeMap<Key, Row>,
    commits: BTreeMap<String, bool>,
}

impl ModelStore {
    /// Runs a round.
    pub fn run(&mut self, round: &Round) -> Outcome {
        let holder = round.holder;
        let written = round.writes.iter().map(|write| self.write(holder, write)).collect();
        let committed = round.commits.iter().map(|commit| self.commit(holder, commit)).collect();
        let claimed = round.claims.iter().map(|claim| self.claim(holder, claim)).collect();
        let rows = self.rows.iter();
        let wanted = rows.filter(|(_, row)| row.holder == holder && row.is_wanted && !row.is_free);
        let wanted = wanted.map(|(key, row)| (key.clone(), row.epoch)).collect();
        Outcome { written, committed, claimed, wanted }
    }

    /// Each record that has contents.
    pub fn records(&self) -> impl Iterator<Item = (&Key, &Contents)> {
        self.rows.iter().filter_map(|(key, row)| Some((key, row.contents.as_ref()?)))
    }

    /// Whether the commit with this id has happened. `None` if the store has not seen it.
    pub fn has_happened(&self, id: &str) -> Option<bool> {
        self.commits.get(id).copied()
    }

    fn holds(&self, holder: i64, write: &Write) -> bool {
        self.rows
            .get(&write.key)
            .is_some_and(|row| row.holder == holder && row.epoch == write.epoch)
    }

    fn write(&mut self, holder: i64, write: &Write) -> bool {
        if !self.holds(holder, write) {
            return false;
        }
        let row = self.rows.get_mut(&write.key).expect("it is held");
        if row.sequence < write.sequence {
            row.sequence = write.sequence;
            row.is_free = write.release;
            match &write.change {
                Change::Keep => {}
                Change::Put(contents) => row.contents = Some(contents.clone()),
                Change::Delete => drop(self.rows.remove(&write.key)),
            }
        }
        true
    }

    fn commit(&mut self, holder: i64, commit: &CommitRow) -> bool {
        if let Some(has_happened) = self.has_happened(&commit.id) {
            return has_happened;
        }
        let happens = commit.writes.iter().all(|write| self.holds(holder, write));
        for write in commit.writes.iter().filter(|_| happens) {
            self.write(holder, write);
        }
        self.commits.insert(commit.id.clone(), happens);
        happens
    }

    fn claim(&mut self, holder: i64, claim: &Claim) -> Claimed {
        let row =
            self.rows.entry(claim.key.clone()).or_insert(Row { is_free: true, ..Row::default() });
        let may_take = if row.holder == holder {
            row.sequence <= claim.sequence
        } else {
            row.is_free || claim.force == Some(row.epoch)
        };
        if !may_take {
            row.is_wanted |= row.holder != holder;
            return Claimed::Held(row.epoch);
        }
        row.holder = holder;
        row.epoch += 1;
        row.sequence = claim.sequence;
        row.is_free = false;
        row.is_wanted = false;
        Claimed::Granted { epoch: row.epoch, contents: row.contents.clone() }
    }
}
