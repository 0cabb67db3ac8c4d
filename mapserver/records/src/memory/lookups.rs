//! What the edits and queries of [`Lookups`](crate::Lookups) mean.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::MemoryStore;
use crate::lookup::{
    Action, Bulletin, Edit, Edited, Fence, Name, OnlineRow, Query, QueryAnswer, Ranked, ScoreRow,
};
use crate::record::{Holder, Key};

/// A realm's names, scores, ids, audit lines and bulletins.
#[derive(Clone, Debug, Default)]
pub(super) struct Indexes {
    names: BTreeMap<Key, Name>,
    /// The owner of each name, by its kind and its folded form.
    owners: BTreeMap<(String, String), Key>,
    boards: BTreeMap<String, BTreeMap<Key, i64>>,
    last_id: i64,
    audit_lines: Vec<(Option<Key>, String)>,
    /// The highest sequence number among each holder's edits.
    last_edits: BTreeMap<Holder, i64>,
    bulletins: BTreeMap<Holder, Bulletin>,
}

impl Indexes {
    /// Removes the name and the scores of a record that is deleted.
    pub fn forget(&mut self, key: &Key) {
        self.free_name(key);
        for scores in self.boards.values_mut() {
            scores.remove(key);
        }
    }

    pub fn take_ids(&mut self, count: u32) -> Option<i64> {
        let first = self.last_id + 1;
        self.last_id += i64::from(count);
        (count > 0).then_some(first)
    }

    fn free_name(&mut self, owner: &Key) {
        if let Some(name) = self.names.remove(owner) {
            self.owners.remove(&(name.kind, name.folded));
        }
    }

    /// Sets a record's name. Returns false if another record has that name.
    fn set_name(&mut self, owner: &Key, name: &Name) -> bool {
        let compared = (name.kind.clone(), name.folded.clone());
        if self.owners.get(&compared).is_some_and(|other| other != owner) {
            return false;
        }
        self.free_name(owner);
        self.owners.insert(compared, owner.clone());
        self.names.insert(owner.clone(), name.clone());
        true
    }

    fn spelling(&self, owner: &Key) -> Option<String> {
        self.names.get(owner).map(|name| name.spelling.clone())
    }

    fn top(&self, board: &str, limit: usize) -> Vec<ScoreRow> {
        let mut scores = Vec::from_iter(self.boards.get(board).into_iter().flatten());
        scores.sort_by_key(|(owner, score)| (Reverse(**score), *owner));
        let row = |(owner, score): (&Key, &i64)| ScoreRow {
            owner: owner.clone(),
            name: self.spelling(owner),
            score: *score,
        };
        scores.into_iter().take(limit).map(row).collect()
    }

    fn rank(&self, board: &str, owner: &Key) -> Option<Ranked> {
        let scores = self.boards.get(board)?;
        let score = *scores.get(owner)?;
        let higher = scores.values().filter(|other| **other > score).count();
        Some(Ranked { score, rank: higher as u64 + 1 })
    }
}

impl MemoryStore {
    /// The party and the memo of each audit line that is no commit, oldest first.
    pub fn audit_lines(&self) -> &[(Option<Key>, String)] {
        &self.indexes.audit_lines
    }

    pub(super) fn edit(&mut self, holder: Holder, edit: &Edit) -> Edited {
        let last_edit = self.indexes.last_edits.entry(holder).or_default();
        let is_repeat = edit.sequence <= *last_edit;
        *last_edit = edit.sequence.max(*last_edit);
        let obstacle = self.obstacle_to(holder, edit);
        if !is_repeat && obstacle.is_none() {
            self.apply(holder, edit);
        }
        match &edit.action {
            Action::SetName { owner, name, .. } if self.indexes.names.get(owner) != Some(name) => {
                obstacle.unwrap_or(Edited::Taken)
            }
            Action::SetName { .. } => Edited::Done,
            _ => obstacle.unwrap_or(Edited::Done),
        }
    }

    fn obstacle_to(&self, holder: Holder, edit: &Edit) -> Option<Edited> {
        let lets_through = |fence: &Fence| self.may_write(holder, &fence.key, fence.epoch);
        if !edit.fence.as_ref().is_none_or(lets_through) {
            return Some(Edited::Lost);
        }
        match &edit.action {
            Action::SetName { owner, .. } | Action::SetScore { owner, .. } => {
                (owner.is_character() && !self.rows.contains_key(owner)).then_some(Edited::NoOwner)
            }
            _ => None,
        }
    }

    fn apply(&mut self, holder: Holder, edit: &Edit) {
        let indexes = &mut self.indexes;
        match &edit.action {
            Action::SetName { owner, name, contents } => {
                if indexes.set_name(owner, name) && contents.is_some() {
                    let row = self.rows.get_mut(owner).expect("the fence is the owner's");
                    row.contents.clone_from(contents);
                }
            }
            Action::FreeName(owner) => indexes.free_name(owner),
            Action::SetScore { board, owner, score } => {
                let scores = indexes.boards.entry(board.clone()).or_default();
                match score {
                    Some(score) => scores.insert(owner.clone(), *score),
                    None => scores.remove(owner),
                };
            }
            Action::Audit { memo, party, .. } => {
                indexes.audit_lines.push((party.clone(), memo.clone()));
            }
            Action::SetBulletin(bytes) => {
                let bulletin = Bulletin { holder, sequence: edit.sequence, bytes: bytes.clone() };
                indexes.bulletins.insert(holder, bulletin);
            }
        }
    }

    pub(super) fn answer(&self, asker: Holder, query: &Query) -> QueryAnswer {
        let indexes = &self.indexes;
        match query {
            Query::Describe(key) => QueryAnswer::Describe {
                has_contents: self.rows.get(key).is_some_and(|row| row.contents.is_some()),
                name: indexes.spelling(key),
            },
            Query::Named { kind, folded } => {
                let owner = indexes.owners.get(&(kind.clone(), folded.clone()));
                QueryAnswer::Named(owner.and_then(|it| Some((it.clone(), indexes.spelling(it)?))))
            }
            Query::Top { board, limit } => QueryAnswer::Top(indexes.top(board, *limit)),
            Query::Rank { board, owner } => QueryAnswer::Rank(indexes.rank(board, owner)),
            Query::Online(users) => {
                QueryAnswer::Online(users.iter().flat_map(|user| self.online(user)).collect())
            }
            Query::Bulletins(known) => {
                let is_news = |it: &&Bulletin| {
                    it.holder != asker && !known.contains(&(it.holder, it.sequence))
                };
                let bulletins = indexes.bulletins.values().filter(is_news);
                QueryAnswer::Bulletins(bulletins.cloned().collect())
            }
        }
    }

    fn online(&self, user: &str) -> Vec<OnlineRow> {
        let first = Key { user: user.into(), name: "".into() };
        let mut online = Vec::new();
        for (key, row) in self.rows.range(first..).take_while(|(key, _)| *key.user == *user) {
            if let Some(contents) = &row.contents
                && row.is_online
                && key.is_character()
            {
                online.push(OnlineRow {
                    key: key.clone(),
                    name: self.indexes.spelling(key),
                    place: contents.place.clone(),
                    holder: row.holder,
                });
            }
        }
        online
    }
}
