//! What a process has yet to ask of its store, and the one round that is under way. It knows records
//! only by their keys.

use std::collections::BTreeMap;

use fangate_map_messages::TICKS_PER_SECOND;

use super::{Change, Claim, Claimed, CommitRow, Contents, Key, Outcome, Round, Write};
use crate::stats::Stats;

/// With nothing else to ask, it asks this often who wants its records.
const POLL_TICKS: u64 = 6;
/// A claim that was not granted is repeated after this long.
const CLAIM_RETRY_TICKS: u64 = 3;
const ROUND_RETRY_TICKS: u64 = TICKS_PER_SECOND as u64 / 4;
/// A store that takes longer over a round counts as down.
const SLOW_ROUND_TICKS: u64 = 2 * TICKS_PER_SECOND as u64;
/// A round takes no further writes or commits once it has this many bytes of each.
const ROUND_BYTES: usize = 4 << 20;
/// What a write counts as beside its contents.
const ROW_BYTES: usize = 512;
const CLAIMS_PER_ROUND: usize = 4096;

/// What the store has said.
pub(crate) enum News {
    Granted {
        key: Key,
        epoch: i64,
        contents: Option<Contents>,
    },
    /// A release with this sequence number is durable.
    Released(Key, i64),
    /// Another process wants the record with this epoch, or has taken it.
    LetGo(Key, i64),
    Settled {
        id: String,
        has_happened: bool,
    },
}

struct WaitingClaim {
    sequence: i64,
    asked_at: u64,
    next_try: u64,
    /// The epoch of the holder that it waits for, and the tick at which it stops waiting.
    blocker: Option<(i64, u64)>,
}

struct RoundUnderWay {
    round: Round,
    began: u64,
    /// When the oldest thing in it was asked for.
    oldest: u64,
    /// Present exactly while no attempt is running: when the next may start.
    retry_at: Option<u64>,
    has_failed: bool,
}

pub(crate) struct Ledger {
    holder: i64,
    claim_ticks: u64,
    last_sequence: i64,
    claims: BTreeMap<Key, WaitingClaim>,
    /// Each with the tick since which its record has waited. A later write replaces an earlier.
    writes: BTreeMap<Key, (Write, u64)>,
    /// Oldest first, each with the tick at which it came.
    commits: Vec<(CommitRow, u64)>,
    under_way: Option<RoundUnderWay>,
    next_poll: u64,
}

impl Ledger {
    /// A claim waits `claim_ticks` for a holder to let go.
    pub fn new(holder: i64, claim_ticks: u64) -> Self {
        Self {
            holder,
            claim_ticks,
            last_sequence: 0,
            claims: BTreeMap::new(),
            writes: BTreeMap::new(),
            commits: Vec::new(),
            under_way: None,
            next_poll: 0,
        }
    }

    fn next_sequence(&mut self) -> i64 {
        self.last_sequence += 1;
        self.last_sequence
    }

    pub fn claim(&mut self, key: Key, now: u64) {
        let sequence = self.next_sequence();
        self.claims
            .insert(key, WaitingClaim { sequence, asked_at: now, next_try: now, blocker: None });
    }

    /// If it is granted all the same, it is released.
    pub fn cancel_claim(&mut self, key: &Key) {
        self.claims.remove(key);
    }

    /// Gives the write's sequence number.
    pub fn write(
        &mut self,
        key: &Key,
        epoch: i64,
        mut change: Change,
        release: bool,
        now: u64,
    ) -> i64 {
        let sequence = self.next_sequence();
        let mut since = now;
        if let Some((earlier, waited_since)) = self.writes.remove(key) {
            since = waited_since;
            if change == Change::Keep && earlier.epoch == epoch {
                change = earlier.change;
            }
        }
        self.writes.insert(
            key.clone(),
            (Write { key: key.clone(), epoch, sequence, change, release }, since),
        );
        sequence
    }

    /// Gives the commit's id.
    pub fn commit(&mut self, memo: String, records: Vec<(Key, i64, Contents)>, now: u64) -> String {
        let sequence = self.next_sequence();
        let id = format!("{:016x}-{sequence:012}", self.holder);
        let write = |(key, epoch, contents)| Write {
            key,
            epoch,
            sequence,
            change: Change::Put(contents),
            release: false,
        };
        let writes = records.into_iter().map(write).collect();
        self.commits.push((CommitRow { id: id.clone(), memo, writes }, now));
        id
    }

    pub fn is_down(&self, now: u64) -> bool {
        self.under_way
            .as_ref()
            .is_some_and(|it| it.has_failed || now >= it.began + SLOW_ROUND_TICKS)
    }

    /// The writes and commits that are not known to be durable.
    pub fn unstored(&self) -> usize {
        let round = self.under_way.as_ref().map(|it| &it.round);
        self.writes.len()
            + self.commits.len()
            + round.map_or(0, |it| it.writes.len() + it.commits.len())
    }

    /// Those, and the claims that are not granted.
    pub fn backlog(&self) -> usize {
        self.unstored() + self.claims.len()
    }

    /// The tick at which the oldest of those was asked for.
    pub fn oldest(&self) -> Option<u64> {
        let writes = self.writes.values().map(|(_, since)| *since);
        let claims = self.claims.values().map(|claim| claim.asked_at);
        let commit = self.commits.first().map(|(_, since)| *since);
        writes.chain(claims).chain(commit).chain(self.under_way.as_ref().map(|it| it.oldest)).min()
    }

    /// The round to run now, if there is one. Exactly one [`Self::conclude`] must follow.
    pub fn next_round(&mut self, now: u64) -> Option<Round> {
        if let Some(under_way) = &mut self.under_way {
            under_way.retry_at.take_if(|retry_at| now >= *retry_at)?;
            return Some(under_way.round.clone());
        }
        let mut round = Round { holder: self.holder, ..Round::default() };
        let oldest = self.take_writes(&mut round, now).min(self.take_commits(&mut round, now));
        // A claim must not overtake the release of its own record.
        let due = self
            .claims
            .iter()
            .filter(|(key, it)| now >= it.next_try && !self.writes.contains_key(key));
        for (key, claim) in due.take(CLAIMS_PER_ROUND) {
            let force = claim.blocker.filter(|(_, until)| now >= *until).map(|(epoch, _)| epoch);
            round.claims.push(Claim { key: key.clone(), sequence: claim.sequence, force });
        }
        if round.is_empty() && now < self.next_poll {
            return None;
        }
        self.next_poll = now + POLL_TICKS;
        self.under_way = Some(RoundUnderWay {
            round: round.clone(),
            began: now,
            oldest,
            retry_at: None,
            has_failed: false,
        });
        Some(round)
    }

    /// The oldest go first. Gives the tick since which the first has waited.
    fn take_writes(&mut self, round: &mut Round, now: u64) -> u64 {
        let mut waiting: Vec<_> =
            self.writes.iter().map(|(key, (_, since))| (*since, key.clone())).collect();
        waiting.sort();
        let mut bytes = 0;
        for (_, key) in &waiting {
            let (write, _) = self.writes.remove(key).expect("it was just listed");
            bytes += size(&write);
            round.writes.push(write);
            if bytes >= ROUND_BYTES {
                break;
            }
        }
        waiting.first().map_or(now, |(since, _)| *since)
    }

    /// Gives the tick since which the first has waited.
    fn take_commits(&mut self, round: &mut Round, now: u64) -> u64 {
        let oldest = self.commits.first().map_or(now, |(_, since)| *since);
        let mut bytes = 0;
        let fits = |(commit, _): &&(CommitRow, u64)| {
            let has_room = bytes < ROUND_BYTES;
            bytes += commit.writes.iter().map(size).sum::<usize>();
            has_room
        };
        let count = self.commits.iter().take_while(fits).count();
        round.commits.extend(self.commits.drain(..count).map(|(commit, _)| commit));
        oldest
    }

    /// Takes the answer to the round. Without one, the same round is run again.
    pub fn conclude(&mut self, outcome: Option<Outcome>, now: u64, stats: &mut Stats) -> Vec<News> {
        let mut under_way = self.under_way.take().expect("an answer follows a round");
        let Some(outcome) = outcome else {
            stats.store_failures += 1;
            under_way.has_failed = true;
            under_way.retry_at = Some(now + ROUND_RETRY_TICKS);
            self.under_way = Some(under_way);
            return Vec::new();
        };
        let Round { writes, commits, claims, .. } = under_way.round;
        let asked = [writes.len(), commits.len(), claims.len()];
        assert_eq!(asked, [outcome.written.len(), outcome.committed.len(), outcome.claimed.len()]);
        let mut news = Vec::new();
        for (write, is_held) in writes.into_iter().zip(outcome.written) {
            stats.records_written += u64::from(is_held);
            stats.stale_writes += u64::from(!is_held);
            if !is_held {
                news.push(News::LetGo(write.key, write.epoch));
            } else if write.release {
                news.push(News::Released(write.key, write.sequence));
            }
        }
        for (commit, has_happened) in commits.into_iter().zip(outcome.committed) {
            news.push(News::Settled { id: commit.id, has_happened });
        }
        for (claim, claimed) in claims.into_iter().zip(outcome.claimed) {
            stats.claims_forced +=
                u64::from(claim.force.is_some() && matches!(claimed, Claimed::Granted { .. }));
            news.extend(self.conclude_claim(claim, claimed, now));
        }
        news.extend(outcome.wanted.into_iter().map(|(key, epoch)| News::LetGo(key, epoch)));
        news
    }

    fn conclude_claim(&mut self, claim: Claim, claimed: Claimed, now: u64) -> Option<News> {
        let key = claim.key;
        match (self.claims.get_mut(&key), claimed) {
            (None, Claimed::Granted { epoch, .. }) => {
                self.write(&key, epoch, Change::Keep, true, now);
            }
            (None, Claimed::Held(_)) => {}
            // It was cancelled and made again, and the new one has yet to run.
            (Some(waiting), _) if waiting.sequence != claim.sequence => {}
            (Some(_), Claimed::Granted { epoch, contents }) => {
                self.claims.remove(&key);
                return Some(News::Granted { key, epoch, contents });
            }
            (Some(waiting), Claimed::Held(epoch)) => {
                waiting.next_try = now + CLAIM_RETRY_TICKS;
                // Each holder gets the whole time to let go.
                if waiting.blocker.is_none_or(|(known, _)| known != epoch) {
                    waiting.blocker = Some((epoch, now + self.claim_ticks));
                }
            }
        }
        None
    }
}

fn size(write: &Write) -> usize {
    ROW_BYTES + write.change.contents().map_or(0, |contents| contents.bytes.len())
}
