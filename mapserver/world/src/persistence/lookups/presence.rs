//! Who watches whom, and what each watcher has been told.
//!
//! A user is online if one of the user's records is marked so, and the process that claimed that record
//! last still raises its lease. A watched user is asked about only when a [bulletin](super::bulletin)
//! names it, or when such a process dies or comes back. So players send no heartbeat, and a quiet realm
//! costs nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fangate_map_records::{Holder, OnlineRow};

use super::bulletin::{Changed, hash_of};
use crate::lookups::request::Asker;
use crate::lookups::{LookupError, Presence, Whereabouts};
use crate::mail::Address;
use crate::persistence::SECOND;
use crate::persistence::lease::Liveness;

/// The most entries on all the watchers' lists together.
const MAX_WATCHES: usize = 1 << 21;
const USERS_PER_QUERY: usize = 1024;
/// The leases of up to this many dead processes are watched, in case one of them was only frozen.
const MAX_DEAD_HOLDERS: usize = 64;
const RETRY_TICKS: u64 = SECOND;

type User = Arc<str>;

#[derive(Default)]
struct Watched {
    watchers: BTreeSet<Address>,
    /// What the watchers have been told, or `None` until the store has first answered.
    told: Option<Vec<Whereabouts>>,
    /// The processes whose liveness that answer depends on.
    holders: Vec<Holder>,
}

#[derive(Default)]
pub(super) struct PresenceTracker {
    lists: BTreeMap<Address, Vec<User>>,
    /// The total length of all `lists`.
    watches: usize,
    /// The watched users, ordered by hash, since a bulletin names users only by their hashes.
    watched: BTreeMap<(u32, User), Watched>,
    /// The calls of `locate` that wait for each user.
    askers: BTreeMap<User, Vec<Asker>>,
    /// The users that the store must be asked about. Those that somebody waits for go first.
    awaited: BTreeSet<User>,
    stale: BTreeSet<User>,
    /// The users whose last answer settled nothing, and the tick at which they are asked about again.
    undecided: BTreeSet<User>,
    next_retry: u64,
    holders: BTreeMap<Holder, Liveness>,
    /// The mail that has yet to be posted.
    pub news: Vec<(Address, Presence)>,
}

impl PresenceTracker {
    pub fn has_watchers(&self) -> bool {
        self.watches > 0
    }

    pub fn locate(&mut self, user: User, asker: Asker) {
        self.awaited.insert(user.clone());
        self.askers.entry(user).or_default().push(asker);
    }

    /// Replaces a watcher's list. After an error the watcher keeps its old list.
    pub fn watch(&mut self, watcher: &Address, mut users: Vec<User>) -> Result<(), LookupError> {
        users.sort();
        users.dedup();
        let length_before = self.lists.get(watcher).map_or(0, Vec::len);
        let watches = self.watches - length_before + users.len();
        if watches > MAX_WATCHES {
            return Err(LookupError::TooMany);
        }
        self.watches = watches;
        for user in self.lists.remove(watcher).unwrap_or_default() {
            if users.binary_search(&user).is_err() {
                self.remove_watcher(user, watcher);
            }
        }
        for user in &users {
            let watched = self.watched.entry(by_hash(user)).or_default();
            watched.watchers.insert(watcher.clone());
            match &watched.told {
                Some(characters) => self.news.push((watcher.clone(), presence(user, characters))),
                None => _ = self.stale.insert(user.clone()),
            }
        }
        if !users.is_empty() {
            self.lists.insert(watcher.clone(), users);
        }
        Ok(())
    }

    pub fn end_watch(&mut self, watcher: &Address) {
        self.watch(watcher, Vec::new()).expect("an empty list is within every limit");
    }

    fn remove_watcher(&mut self, user: User, watcher: &Address) {
        let key = by_hash(&user);
        let watched = self.watched.get_mut(&key).expect("a user on a list is watched");
        watched.watchers.remove(watcher);
        if watched.watchers.is_empty() {
            self.watched.remove(&key);
            self.stale.remove(&user);
        }
    }

    pub fn note_changed(&mut self, changed: Changed) {
        let Changed::Users(hashes) = changed else {
            self.stale.extend(self.watched.keys().map(|(_, user)| user.clone()));
            return;
        };
        for hash in hashes {
            let from_hash = self.watched.range((hash, User::default())..).map(|(key, _)| key);
            let with_hash = from_hash.take_while(|(other, _)| *other == hash);
            self.stale.extend(with_hash.map(|(_, user)| user.clone()));
        }
    }

    /// The other processes whose leases must be watched.
    pub fn holders(&self) -> impl Iterator<Item = Holder> {
        self.holders.keys().copied()
    }

    /// Takes what the leases say now.
    pub fn note_liveness(&mut self, liveness_of: impl Fn(Holder) -> Liveness) {
        let mut changed = Vec::new();
        for (holder, known) in &mut self.holders {
            let liveness = liveness_of(*holder);
            if liveness != *known && liveness != Liveness::Unknown {
                *known = liveness;
                changed.push(*holder);
            }
        }
        if changed.is_empty() {
            return;
        }
        self.awaited.append(&mut self.undecided);
        for ((_, user), watched) in &self.watched {
            if watched.holders.iter().any(|holder| changed.contains(holder)) {
                self.stale.insert(user.clone());
            }
        }
        let mut dead = changed.len();
        self.holders.retain(|holder, liveness| {
            let is_long_dead = *liveness == Liveness::Dead && !changed.contains(holder);
            dead += usize::from(is_long_dead);
            !is_long_dead || dead <= MAX_DEAD_HOLDERS
        });
    }

    pub fn has_questions(&self) -> bool {
        !self.awaited.is_empty() || !self.stale.is_empty()
    }

    /// The users for one query, in rising order. There are none if nothing is to be asked.
    pub fn next_query(&mut self, now: u64) -> Vec<User> {
        if now >= self.next_retry {
            self.next_retry = now + RETRY_TICKS;
            self.stale.append(&mut self.undecided);
        }
        let mut users = BTreeSet::new();
        while users.len() < USERS_PER_QUERY
            && let Some(user) = self.awaited.pop_first().or_else(|| self.stale.pop_first())
        {
            users.insert(user);
        }
        users.into_iter().collect()
    }

    /// Takes the answer to a query. `own` is this process.
    pub fn conclude(&mut self, users: Vec<User>, rows: &[OnlineRow], own: Holder) {
        let by_user = rows.chunk_by(|one, other| one.key.user == other.key.user);
        let by_user = BTreeMap::from_iter(by_user.map(|rows| (&rows[0].key.user, rows)));
        for user in users {
            let rows = by_user.get(&user).copied().unwrap_or_default();
            match self.living_characters(rows, own) {
                Some(characters) => self.tell(&user, characters, rows),
                None => _ = self.undecided.insert(user),
            }
        }
    }

    /// The database could not answer a query.
    pub fn conclude_failure(&mut self, users: Vec<User>) {
        for user in users {
            for asker in self.askers.remove(&user).unwrap_or_default() {
                asker.fail(LookupError::Unusable);
            }
            if self.watched.contains_key(&by_hash(&user)) {
                self.undecided.insert(user);
            }
        }
    }

    /// Returns the characters whose processes are alive, or `None` while the liveness of any row's
    /// process is unknown.
    fn living_characters(&mut self, rows: &[OnlineRow], own: Holder) -> Option<Vec<Whereabouts>> {
        let mut characters = Vec::new();
        let mut is_decided = true;
        for row in rows {
            let liveness = if row.holder == own {
                Liveness::Alive
            } else {
                *self.holders.entry(row.holder).or_insert(Liveness::Unknown)
            };
            match liveness {
                Liveness::Alive => characters.push(Whereabouts {
                    character: row.key.name.to_string(),
                    name: row.name.clone(),
                    place: row.place.clone(),
                }),
                Liveness::Dead => {}
                Liveness::Unknown => is_decided = false,
            }
        }
        is_decided.then_some(characters)
    }

    fn tell(&mut self, user: &User, characters: Vec<Whereabouts>, rows: &[OnlineRow]) {
        for asker in self.askers.remove(user).unwrap_or_default() {
            asker.reply(presence(user, &characters));
        }
        let Some(watched) = self.watched.get_mut(&by_hash(user)) else { return };
        watched.holders = rows.iter().map(|row| row.holder).collect();
        if watched.told.as_ref() != Some(&characters) {
            for watcher in &watched.watchers {
                self.news.push((watcher.clone(), presence(user, &characters)));
            }
            watched.told = Some(characters);
        }
    }
}

fn by_hash(user: &User) -> (u32, User) {
    (hash_of(user), user.clone())
}

fn presence(user: &str, characters: &[Whereabouts]) -> Presence {
    Presence { user: user.into(), characters: characters.into() }
}
