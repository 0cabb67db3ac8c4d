//! Compares a database with [`MemoryStore`], by seeded random requests.

mod lookups;
mod mail;

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use fastrand::Rng;

use crate::database::{Database, Store};
use crate::mail::OutgoingMail;
use crate::memory::MemoryStore;
use crate::record::{Contents, Holder, Key};
use crate::round::{
    Change, Claim, Claimed, CommitRow, Filter, Hold, IfHeld, Lease, Outcome, Renewal, Round,
    Search, Write,
};

const ROUNDS: i64 = 500;
/// The last of these never renews a lease.
const HOLDERS: [Holder; 3] = [1, i64::MAX, 3];
/// These names sort differently by bytes than in any language's order, and some hold characters that mean
/// something to SQL.
const USERS: [&str; 4] = ["", "Ada", "ada", "o'\"\\é"];
const NAMES: [&str; 3] = ["", "a%", "ab"];
const PLACES: [&str; 5] = ["town", "town/1", "towns", "crypt/town", ""];

/// Checks that a store answers every kind of request as [`MemoryStore`] does, also requests that are
/// repeated or come late. Run it on a realm that is empty and has no game, and throw that realm away.
///
/// The error shows the first request whose answer differs. The same seed makes the same requests.
pub fn check_conformance(store: &dyn Store, seed: u64) -> Result<()> {
    check_identity(store)?;
    let mut rounds = store.connect()?;
    let mut leases = store.connect()?;
    let mut checker = Checker::new(seed);
    for _ in 0..ROUNDS {
        checker.check_renewal(&mut *leases)?;
        checker.check_round(&mut *rounds)?;
    }
    ensure!(checker.commits > 10, "only {} commits happened; try another seed", checker.commits);
    ensure!(checker.forced > 10, "only {} claims were forced; try another seed", checker.forced);
    checker.check_mail_limits(&mut *rounds)?;

    let everything = Round { holder: 1, reads: keys().collect(), ..Round::default() };
    checker.compare(&mut *store.connect()?, &everything).map(drop)
}

fn check_identity(store: &dyn Store) -> Result<()> {
    let mut database = store.connect()?;
    let mut expected = database.identity()?;
    ensure!(expected.game.is_none(), "the realm must be new, and has the game {:?}", expected.game);
    database.name_game("first")?;
    database.name_game("second")?;
    expected.game = Some("first".into());
    let identity = store.connect()?.identity()?;
    ensure!(identity == expected, "another connection has {identity:?}, and not {expected:?}");
    Ok(())
}

fn keys() -> impl Iterator<Item = Key> {
    let of_user =
        |user: &'static str| NAMES.map(|name| Key { user: user.into(), name: name.into() });
    USERS.into_iter().flat_map(of_user)
}

struct Checker {
    random: Rng,
    model: MemoryStore,
    sequence: i64,
    /// The epoch under which each holder was last granted each record, so that many writes are valid.
    epochs: BTreeMap<(Holder, Key), i64>,
    counters: BTreeMap<Holder, i64>,
    earlier: Vec<Round>,
    /// The mail of each holder's last write of each record.
    last_sent: BTreeMap<(Holder, Key), Vec<OutgoingMail>>,
    commits: usize,
    forced: usize,
}

impl Checker {
    fn new(seed: u64) -> Self {
        Self {
            random: Rng::with_seed(seed),
            model: MemoryStore::default(),
            sequence: 0,
            epochs: BTreeMap::new(),
            counters: BTreeMap::new(),
            earlier: Vec::new(),
            last_sent: BTreeMap::new(),
            commits: 0,
            forced: 0,
        }
    }

    fn one_in(&mut self, count: u8) -> bool {
        self.random.u8(..count) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    fn check_renewal(&mut self, database: &mut dyn Database) -> Result<()> {
        let holder = self.pick(&HOLDERS[..2]);
        let highest = self.counters.entry(holder).or_insert(1);
        let counter = *highest + self.random.i64(-1..=1);
        *highest = counter.max(*highest);
        let watched = (0..self.random.u8(..4)).map(|_| self.pick(&HOLDERS)).collect();
        let renewal = Renewal { holder, counter, watched };
        let answer = database.renew(&renewal)?;
        let expected = self.model.renew(&renewal);
        ensure!(answer == expected, "{renewal:?}\nwas answered {answer:?}\nand not {expected:?}");
        Ok(())
    }

    fn check_round(&mut self, database: &mut dyn Database) -> Result<()> {
        let is_late_copy = self.earlier.len() > 10 && self.one_in(5);
        let round = if is_late_copy {
            self.earlier[self.earlier.len() - self.random.usize(1..10)].clone()
        } else {
            self.new_round()
        };
        let outcome = self.compare(database, &round)?;
        self.commits += outcome.committed.iter().filter(|has_happened| **has_happened).count();
        for (claim, claimed) in round.claims.iter().zip(outcome.claimed) {
            if let Claimed::Granted { epoch, was_forced, .. } = claimed {
                self.epochs.insert((round.holder, claim.key.clone()), epoch);
                self.last_sent.remove(&(round.holder, claim.key.clone()));
                self.forced += usize::from(was_forced);
            }
        }
        self.earlier.push(round);
        Ok(())
    }

    fn compare(&mut self, database: &mut dyn Database, round: &Round) -> Result<Outcome> {
        let mut outcome = database.run(round)?;
        outcome.wanted.sort();
        mail::normalize(&mut outcome.collected);
        let mut expected = self.model.run(round);
        mail::normalize(&mut expected.collected);
        ensure!(outcome == expected, "{round:?}\nwas answered {outcome:?}\nand not {expected:?}");
        Ok(outcome)
    }

    fn new_round(&mut self) -> Round {
        let mut round = Round { holder: self.pick(&HOLDERS), ..Round::default() };
        let mut in_commits = Vec::new();
        let is_read_only = self.one_in(10);
        for key in keys() {
            if self.one_in(4) {
                round.reads.push(key.clone());
            }
            if is_read_only {
                continue;
            }
            if self.one_in(2) {
                let put = self.new_put();
                let change =
                    self.pick(&[Change::Keep, Change::Delete, put.clone(), put.clone(), put]);
                round.writes.push(self.new_write(round.holder, &key, change));
            }
            if self.one_in(4) {
                let put = self.new_put();
                in_commits.push(self.new_write(round.holder, &key, put));
            }
            if self.one_in(3) {
                let if_held = self.pick(&[IfHeld::Ask, IfHeld::Wait]);
                round.claims.push(Claim { key, sequence: self.next_sequence(), if_held });
            }
        }
        for writes in in_commits.chunks(2) {
            let id = self.next_sequence().to_string();
            round.commits.push(CommitRow { id, memo: "'; --\0".into(), writes: writes.into() });
        }
        for holder in HOLDERS {
            if self.one_in(3) {
                let current = self.counters.get(&holder).copied();
                let counter = self.pick(&[current, current, current.map(|it| it - 1), None]);
                round.expired.push(Lease { holder, counter });
            }
        }
        round.collect = self.new_collect();
        round.lookups = self.new_lookups(round.holder, is_read_only);
        round.searches = (0..self.random.u8(..4)).map(|_| self.new_search()).collect();
        round
    }

    fn next_sequence(&mut self) -> i64 {
        self.sequence += 1;
        self.sequence
    }

    fn new_put(&mut self) -> Change {
        let bytes = (0..self.random.u8(..4)).map(|_| self.random.u8(..)).collect();
        Change::Put(Contents { place: self.pick(&PLACES).into(), bytes })
    }

    fn new_write(&mut self, holder: Holder, key: &Key, change: Change) -> Write {
        let mail = self.new_mail_changes(holder, key);
        Write {
            mail,
            key: key.clone(),
            epoch: self.epochs.get(&(holder, key.clone())).copied().unwrap_or(1),
            sequence: self.next_sequence(),
            change,
            hold: self.pick(&[Hold::Keep, Hold::Keep, Hold::Release]),
            is_online: self.pick(&[None, Some(true), Some(true), Some(false)]),
        }
    }

    fn new_search(&mut self) -> Search {
        let map = self.pick(&["town", "crypt", ""]);
        let filters = [
            Filter::Characters,
            Filter::User(self.pick(&USERS).into()),
            Filter::OnlineOn(map.into()),
            Filter::HeldOn(map.into()),
            Filter::SharedWithPrefix(self.pick(&["", "a", "a%", "_"]).into()),
        ];
        let after = self.pick(&Vec::from_iter(keys()));
        Search {
            filter: self.pick(&filters),
            after: self.one_in(2).then_some(after),
            limit: self.pick(&[0, 1, 2, 100, usize::MAX]),
        }
    }
}
