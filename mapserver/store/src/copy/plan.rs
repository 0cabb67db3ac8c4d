//! What a copy finds under a key in both realms, and what it means to write.

use std::collections::BTreeSet;

use anyhow::Result;
use fangate_map_records::{Action, Contents, Key, Read};

use super::stopped_realm::{Entry, StoppedRealm};

/// A record of the source, beside what the target has under its key.
pub(super) struct Pair {
    pub key: Key,
    pub source: Entry,
    pub target: Entry,
    /// Another record of the target that has the name of the source's, and how it spells it.
    pub name_owner: Option<(Key, String)>,
}

impl Pair {
    /// The size of both records.
    pub fn bytes(&self) -> usize {
        let both = self.source.contents().into_iter().chain(self.target.contents());
        both.map(|contents| contents.bytes.len()).sum()
    }

    pub fn failure(&self) -> Option<&str> {
        match (&self.source.record, &self.target.record) {
            (Read::Failed(cause), _) | (_, Read::Failed(cause)) => Some(cause),
            _ => None,
        }
    }

    /// Whether both have other contents, another name, or another score on one board.
    pub fn is_conflict(&self) -> bool {
        fn differ<T: PartialEq>(source: Option<T>, target: Option<T>) -> bool {
            source.zip(target).is_some_and(|(source, target)| source != target)
        }
        let (source, target) = (&self.source.belongings, &self.target.belongings);
        differ(self.source.contents(), self.target.contents())
            || differ(source.name.as_ref(), target.name.as_ref())
            || source.scores.iter().any(|(board, it)| differ(Some(it), target.scores.get(board)))
    }
}

/// Entries on their way from one realm to another.
#[derive(Default)]
pub(super) struct EntryBatch<'a> {
    records: Vec<(Key, Contents)>,
    edits: Vec<(Key, Action)>,
    mailboxes: BTreeSet<&'a Key>,
}

impl<'a> EntryBatch<'a> {
    pub fn add_record(&mut self, key: &Key, entry: &Entry) {
        self.records.extend(entry.contents().map(|contents| (key.clone(), contents.clone())));
    }

    pub fn add_name(&mut self, key: &Key, entry: &Entry) {
        if let Some(name) = entry.belongings.name.clone() {
            let action = Action::SetName { owner: key.clone(), name, contents: None };
            self.edits.push((key.clone(), action));
        }
    }

    pub fn add_scores_and_letters(&mut self, key: &'a Key, entry: &Entry) {
        for (board, score) in &entry.belongings.scores {
            let action =
                Action::SetScore { board: board.clone(), owner: key.clone(), score: Some(*score) };
            self.edits.push((key.clone(), action));
        }
        if entry.belongings.mail > 0 {
            self.mailboxes.insert(key);
        }
    }

    pub fn add_all(&mut self, key: &'a Key, entry: &Entry) {
        self.add_record(key, entry);
        self.add_name(key, entry);
        self.add_scores_and_letters(key, entry);
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.edits.is_empty() && self.mailboxes.is_empty()
    }

    /// Writes the entries to the realm `to`, and returns the records that have failed.
    pub fn copy(
        self,
        from: &mut StoppedRealm,
        to: &mut StoppedRealm,
    ) -> Result<Vec<(Key, String)>> {
        let Self { records, mut edits, mut mailboxes } = self;
        let mut failed = to.put(records)?;
        for (key, _) in &failed {
            edits.retain(|(owner, _)| owner != key);
            mailboxes.remove(key);
        }
        failed.extend(to.edit(edits)?);
        from.copy_letters(&mailboxes, to)?;
        Ok(failed)
    }
}

/// What becomes of one batch of pairs, in the order in which it happens.
#[derive(Default)]
pub(super) struct Plan<'a> {
    pub sources_losers: EntryBatch<'a>,
    pub targets_losers: EntryBatch<'a>,
    /// The edits that take names and scores from the target's records.
    pub removals: Vec<(Key, Action)>,
    pub emptied_mailboxes: Vec<&'a Key>,
    pub winners: EntryBatch<'a>,
}

impl<'a> Plan<'a> {
    pub fn replace_target(&mut self, Pair { key, target, .. }: &'a Pair) {
        self.targets_losers.add_all(key, target);
        if target.belongings.name.is_some() {
            self.removals.push((key.clone(), Action::FreeName(key.clone())));
        }
        for board in target.belongings.scores.keys() {
            let action = Action::SetScore { board: board.clone(), owner: key.clone(), score: None };
            self.removals.push((key.clone(), action));
        }
        if target.belongings.mail > 0 {
            self.emptied_mailboxes.push(key);
        }
    }
}
