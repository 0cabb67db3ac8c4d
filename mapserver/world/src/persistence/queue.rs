//! What a process has yet to ask of its store, and the one round that is under way. The queue knows
//! records only by their keys.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fangate_map_records::{
    Change, Claim, Claimed, Collect, Collected, CommitRow, Contents, Filter, Found, Hold, Holder,
    IfHeld, Key, Outcome, Read, Round, Search, Write, Written,
};

use super::SECOND;
use super::lease::LeaseTracker;
use super::pending_mail::{Dependence, PendingMail};
use super::writes::{WriteQueue, size_of_record, size_of_write};
use crate::stats::Stats;

/// With nothing else to ask, the process polls this often for its mail, and to learn which of its records
/// are wanted.
const POLL_TICKS: u64 = SECOND / 10;
/// The shorter interval of polls that applies for `HURRY_TICKS` after the process has sent or received
/// mail.
const HURRIED_POLL_TICKS: u64 = SECOND / 30;
const HURRY_TICKS: u64 = SECOND;
/// A claim that was not granted is repeated after this long. Until it has waited so long it is repeated
/// in each tick, since the source of a portal releases its record at about the time of the claim.
const CLAIM_RETRY_TICKS: u64 = SECOND / 20;
/// A claim that leaves the holder alone may wait for days, so it is repeated less often.
const WAITING_CLAIM_RETRY_TICKS: u64 = SECOND / 4;
const ROUND_RETRY_TICKS: u64 = SECOND / 4;
/// A store that takes longer over a round counts as down.
const SLOW_ROUND_TICKS: u64 = 2 * SECOND;
/// A round takes no further writes, commits or claims once each sort has about this many bytes.
const ROUND_BYTES: usize = 4 << 20;
/// The assumed size of a claimed record, until granted claims supply a measured one.
const FIRST_GUESS_OF_RECORD_BYTES: usize = 16 << 10;
const READS_PER_ROUND: usize = 64;
const SEARCHES_PER_ROUND: usize = 256;

/// What a write does, apart from naming its record.
pub(super) struct Update {
    pub change: Change,
    pub hold: Hold,
    pub is_online: Option<bool>,
}

impl Update {
    /// Only finds out whether the record is still held.
    pub const NOTHING: Self = Self { change: Change::Keep, hold: Hold::Keep, is_online: None };
    pub const RELEASE: Self = Self { change: Change::Keep, hold: Hold::Release, is_online: None };
}

/// What the store has said.
pub(super) enum StoreAnswer {
    Granted {
        key: Key,
        epoch: i64,
        contents: Option<Contents>,
        was_forced: bool,
    },
    ClaimFailed(Key, String),
    /// A claim that leaves the holder alone has met one for the first time.
    Held(Key),
    /// The write with this sequence number is durable.
    Stored(Key, i64),
    WriteFailed(Key, String),
    /// Another process has taken the record that had this epoch.
    Lost(Key, i64),
    /// Another process asks for the record that has this epoch.
    Wanted(Key, i64),
    Settled {
        id: String,
        has_happened: bool,
    },
    /// The answer to the read with this number.
    Read(u64, Read),
    Found(Filter, Vec<Found>),
    Collected(Collected),
}

/// A request, with the tick since which it has waited.
struct Queued<T> {
    request: T,
    since: u64,
}

struct WaitingClaim {
    if_held: IfHeld,
    /// The sequence number of its latest attempt.
    attempt: Option<i64>,
    next_try: u64,
    /// The holder that the claim waits for, with the sequence number of that holder's last write.
    blocker: Option<(Holder, i64)>,
}

struct RoundUnderWay {
    /// The database's thread shares it, so that no record is copied.
    round: Arc<Round>,
    /// The number of each of the round's reads.
    read_numbers: Vec<u64>,
    /// The tick at which its oldest write or commit was queued.
    oldest: Option<u64>,
    began: u64,
    attempt: Attempt,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Attempt {
    First,
    /// The last attempt failed, and the next may start at this tick.
    Paused(u64),
    Repeated,
}

pub(super) struct RequestQueue {
    holder: Holder,
    last_sequence: i64,
    claims: BTreeMap<Key, Queued<WaitingClaim>>,
    writes: WriteQueue,
    /// Oldest first.
    commits: Vec<Queued<CommitRow>>,
    /// Reads and searches stay here until they are answered, so a failure repeats them.
    reads: BTreeMap<u64, Key>,
    searches: Vec<Search>,
    /// The mean size of the records that were last granted.
    record_bytes: usize,
    under_way: Option<RoundUnderWay>,
    next_poll: u64,
    /// While this is set, new rounds take no writes or commits.
    pub are_writes_held: bool,
    hurried_until: u64,
}

impl RequestQueue {
    pub fn new(holder: Holder) -> Self {
        Self {
            holder,
            last_sequence: 0,
            claims: BTreeMap::new(),
            writes: WriteQueue::default(),
            commits: Vec::new(),
            reads: BTreeMap::new(),
            searches: Vec::new(),
            record_bytes: FIRST_GUESS_OF_RECORD_BYTES,
            under_way: None,
            next_poll: 0,
            are_writes_held: false,
            hurried_until: 0,
        }
    }

    fn next_sequence(&mut self) -> i64 {
        self.last_sequence += 1;
        self.last_sequence
    }

    pub fn claim(&mut self, key: Key, if_held: IfHeld, now: u64) {
        let request = WaitingClaim { if_held, attempt: None, next_try: now, blocker: None };
        self.claims.insert(key, Queued { request, since: now });
    }

    /// Cancels a claim. If the store grants it all the same, the record is released.
    pub fn cancel_claim(&mut self, key: &Key) {
        self.claims.remove(key);
    }

    /// Changes what a waiting claim does about the holder, and retries the claim at once.
    pub fn change_claim(&mut self, key: &Key, if_held: IfHeld, now: u64) {
        let claim = &mut self.claims.get_mut(key).expect("only a waiting claim is changed").request;
        claim.if_held = if_held;
        claim.next_try = now;
    }

    /// Whether a claim on this record waits, and leaves the holder alone.
    pub fn is_passive_claim(&self, key: &Key) -> bool {
        self.claims.get(key).is_some_and(|claim| claim.request.if_held == IfHeld::Wait)
    }

    pub fn is_claiming(&self, key: &Key) -> bool {
        self.claims.contains_key(key)
    }

    /// The other processes that claims wait for.
    pub fn blockers(&self) -> BTreeSet<Holder> {
        let blockers = self.claims.values().filter_map(|claim| claim.request.blocker);
        blockers.map(|(holder, _)| holder).filter(|holder| *holder != self.holder).collect()
    }

    /// Queues a write, and returns its sequence number.
    pub fn write(&mut self, key: &Key, epoch: i64, update: Update, now: u64) -> i64 {
        self.writes.push(key, epoch, update, now, &mut self.last_sequence);
        self.last_sequence
    }

    /// Puts the record's queued write in the next round that takes any, however many others wait.
    pub fn make_urgent(&mut self, key: Key) {
        self.writes.urgent.insert(key);
    }

    pub fn has_write(&self, key: &Key) -> bool {
        self.writes.contains(key)
    }

    /// The sequence number of the record's write that waits for a round, if that has contents.
    pub fn queued_contents(&self, key: &Key) -> Option<i64> {
        self.writes.get(key).filter(|it| it.change.contents().is_some()).map(|it| it.sequence)
    }

    /// The mail that goes with a record's writes. The caller must see to it that one follows.
    pub fn pending_mail(&mut self, key: &Key) -> &mut PendingMail {
        self.writes.pending_mail.entry(key.clone()).or_default()
    }

    /// What the record's mail that no write has yet depends on, if there is any.
    pub fn mail_dependence(&self, key: &Key) -> Option<Dependence> {
        self.writes.pending_mail.get(key)?.dependence()
    }

    /// Whether the store may still have mail that the record has read.
    pub fn has_receipts(&self, key: &Key) -> bool {
        self.writes.pending_mail.get(key).is_some_and(|pending| pending.has_receipts_after(0))
    }

    /// Mail is often answered, so the store is asked more often for a while.
    pub fn hurry_polls(&mut self, now: u64) {
        self.hurried_until = now + HURRY_TICKS;
    }

    /// Whether no round is under way, so that the next one takes what is queued now.
    pub fn is_idle(&self) -> bool {
        self.under_way.is_none()
    }

    /// Queues a commit that updates these records, each under its epoch, and returns the commit's id.
    pub fn commit(&mut self, memo: String, records: Vec<(Key, i64, Update)>, now: u64) -> String {
        let sequence = self.next_sequence();
        let id = format!("{:016x}-{sequence:012}", self.holder);
        let mut writes = Vec::new();
        for (key, epoch, Update { change, hold, is_online }) in records {
            writes.push(Write {
                key,
                epoch,
                sequence,
                change,
                hold,
                is_online,
                mail: Default::default(),
            });
        }
        let request = CommitRow { id: id.clone(), memo, writes };
        self.commits.push(Queued { request, since: now });
        id
    }

    /// Queues a read, and returns the number that its answer will have.
    pub fn read(&mut self, key: Key) -> u64 {
        let number = self.next_sequence() as u64;
        self.reads.insert(number, key);
        number
    }

    /// Queues a search, unless the same one is waiting.
    pub fn search(&mut self, search: Search) {
        if !self.searches.contains(&search) {
            self.searches.push(search);
        }
    }

    /// Makes the next round run even if this queue has nothing for it.
    pub fn poll_now(&mut self) {
        self.next_poll = 0;
    }

    pub fn is_down(&self, now: u64) -> bool {
        self.under_way
            .as_ref()
            .is_some_and(|it| it.attempt != Attempt::First || now >= it.began + SLOW_ROUND_TICKS)
    }

    /// How many writes and commits are not known to be durable.
    pub fn unstored(&self) -> usize {
        let round = self.under_way.as_ref().map(|it| &it.round);
        let in_round = round.map_or(0, |round| round.writes.len() + round.commits.len());
        self.writes.len() + self.commits.len() + in_round
    }

    /// The tick at which the oldest of those was queued.
    pub fn oldest_unstored(&self) -> Option<u64> {
        let writes = self.writes.oldest().into_iter();
        let commit = self.commits.first().map(|commit| commit.since);
        writes.chain(commit).chain(self.under_way.as_ref().and_then(|it| it.oldest)).min()
    }

    /// The claims that somebody waits for. A passive claim that has met a holder may wait for days, so it
    /// does not count as backlog.
    fn urgent_claims(&self) -> impl Iterator<Item = &Queued<WaitingClaim>> {
        let is_urgent =
            |claim: &WaitingClaim| claim.if_held == IfHeld::Ask || claim.blocker.is_none();
        self.claims.values().filter(move |claim| is_urgent(&claim.request))
    }

    /// The records of the passive claims, which wait without asking the holder to release them.
    pub fn passive_claims(&self) -> impl Iterator<Item = &Key> {
        let claims = self.claims.iter().filter(|(_, claim)| claim.request.if_held == IfHeld::Wait);
        claims.map(|(key, _)| key)
    }

    /// How many writes, commits and claims wait.
    pub fn backlog(&self) -> usize {
        self.unstored() + self.urgent_claims().count()
    }

    /// The tick at which the oldest of those was queued.
    pub fn oldest(&self) -> Option<u64> {
        self.urgent_claims().map(|claim| claim.since).chain(self.oldest_unstored()).min()
    }

    /// The round to run now, if there is one. Exactly one [`Self::conclude`] must follow. `complete` adds
    /// the parts that this queue does not keep.
    pub fn next_round(
        &mut self,
        now: u64,
        may_claim: bool,
        lease: &LeaseTracker,
        complete: impl FnOnce(&mut Round),
    ) -> Option<Arc<Round>> {
        let mut round = Round { holder: self.holder, ..Round::default() };
        let mut attempt = Attempt::First;
        let oldest = match self.under_way.as_ref().map(|it| it.attempt) {
            None if self.are_writes_held => None,
            None => self
                .writes
                .take(&mut round.writes, ROUND_BYTES, now)
                .into_iter()
                .chain(self.take_commits(&mut round))
                .min(),
            Some(Attempt::Paused(until)) if now >= until => {
                // The writes and commits may have happened, so they are repeated as they were.
                let failed = self.under_way.take().expect("it was just looked at");
                let Round { writes, commits, .. } = Arc::unwrap_or_clone(failed.round);
                round.writes = writes;
                round.commits = commits;
                attempt = Attempt::Repeated;
                failed.oldest
            }
            Some(_) => return None,
        };
        if may_claim {
            self.add_claims(&mut round, now);
        }
        if !round.claims.is_empty() {
            round.expired = lease.expired();
        }
        let mut read_numbers = Vec::new();
        for (number, key) in self.reads.iter().take(READS_PER_ROUND) {
            read_numbers.push(*number);
            round.reads.push(key.clone());
        }
        round.searches.extend(self.searches.iter().take(SEARCHES_PER_ROUND).cloned());
        let is_empty = round.is_read_only() && round.reads.is_empty() && round.searches.is_empty();
        if is_empty && attempt == Attempt::First && now < self.next_poll {
            return None;
        }
        complete(&mut round);
        round.collect = round.collect.take().map(|collect| self.exclude_read_mail(collect, &round));
        let round = Arc::new(round);
        self.next_poll =
            now + if now < self.hurried_until { HURRIED_POLL_TICKS } else { POLL_TICKS };
        self.under_way =
            Some(RoundUnderWay { round: round.clone(), read_numbers, oldest, began: now, attempt });
        Some(round)
    }

    /// Leaves out the records whose receipts this round does not have, since their mail has been read.
    fn exclude_read_mail(&self, mut collect: Collect, round: &Round) -> Collect {
        let with_receipts = round.writes.iter().filter(|write| !write.mail.receipts.is_empty());
        let in_round = BTreeMap::from_iter(with_receipts.map(|write| (&write.key, write.sequence)));
        for (key, pending) in &self.writes.pending_mail {
            if pending.has_receipts_after(in_round.get(key).copied().unwrap_or_default()) {
                collect.except.push(key.clone());
            }
        }
        collect
    }

    /// Moves the oldest commits into a round, and returns the tick since which the first has waited.
    fn take_commits(&mut self, round: &mut Round) -> Option<u64> {
        let oldest = self.commits.first().map(|commit| commit.since);
        let mut bytes = 0;
        let mut count = 0;
        while bytes < ROUND_BYTES && count < self.commits.len() {
            for write in &mut self.commits[count].request.writes {
                self.writes.add_mail(write);
                bytes += size_of_write(write);
            }
            count += 1;
        }
        round.commits.extend(self.commits.drain(..count).map(|commit| commit.request));
        oldest
    }

    /// The claims that have waited longest for their next try go first.
    fn add_claims(&mut self, round: &mut Round, now: u64) {
        // A claim must not overtake the release of its own record.
        let mut due: Vec<_> = (self.claims.iter_mut())
            .filter(|(key, it)| now >= it.request.next_try && !self.writes.contains(key))
            .collect();
        due.sort_by_key(|(_, claim)| claim.request.next_try);
        for (key, claim) in due.into_iter().take(ROUND_BYTES.div_ceil(self.record_bytes)) {
            // Each attempt has a number of its own. Otherwise the copy of a failed one could arrive after
            // the next was granted, raise the epoch again, and make every write of this process stale.
            self.last_sequence += 1;
            let sequence = self.last_sequence;
            claim.request.attempt = Some(sequence);
            round.claims.push(Claim { key: key.clone(), sequence, if_held: claim.request.if_held });
        }
    }

    /// Takes the answer to the round. Without one, what the round asked is asked again.
    pub fn conclude(
        &mut self,
        outcome: Option<Outcome>,
        now: u64,
        lease: &mut LeaseTracker,
        stats: &mut Stats,
    ) -> Vec<StoreAnswer> {
        let mut under_way = self.under_way.take().expect("an answer follows a round");
        let Some(outcome) = outcome else {
            stats.store_failures += 1;
            lease.note_failure(under_way.began);
            under_way.attempt = Attempt::Paused(now + ROUND_RETRY_TICKS);
            self.under_way = Some(under_way);
            return Vec::new();
        };
        let Round { writes, commits, claims, reads, searches, .. } =
            Arc::unwrap_or_clone(under_way.round);
        let Outcome { written, committed, claimed, read, found, wanted, collected, .. } = outcome;
        assert_eq!(
            [writes.len(), commits.len(), claims.len(), reads.len(), searches.len()],
            [written.len(), committed.len(), claimed.len(), read.len(), found.len()],
            "the database's answer does not match the round"
        );
        let mut answers = Vec::new();
        for (write, written) in writes.into_iter().zip(written) {
            if self.writes.conclude(&write, &written, now) {
                answers.push(conclude_write(write, written, stats));
            }
        }
        for (commit, has_happened) in commits.into_iter().zip(committed) {
            for write in commit.writes.iter().filter(|_| has_happened) {
                if self.writes.note_committed(write) {
                    answers.push(StoreAnswer::Stored(write.key.clone(), write.sequence));
                }
            }
            answers.push(StoreAnswer::Settled { id: commit.id, has_happened });
        }
        self.learn_record_size(&claimed);
        for (claim, claimed) in claims.into_iter().zip(claimed) {
            let was_forced = matches!(claimed, Claimed::Granted { was_forced: true, .. });
            stats.claims_forced += u64::from(was_forced);
            answers.extend(self.conclude_claim(claim, claimed, now, lease));
        }
        for (number, read) in under_way.read_numbers.into_iter().zip(read) {
            self.reads.remove(&number);
            answers.push(StoreAnswer::Read(number, read));
        }
        for (search, found) in self.searches.drain(..searches.len()).zip(found) {
            answers.push(StoreAnswer::Found(search.filter, found));
        }
        answers.push(StoreAnswer::Collected(collected));
        answers.extend(wanted.into_iter().map(|(key, epoch)| StoreAnswer::Wanted(key, epoch)));
        answers
    }

    fn learn_record_size(&mut self, claimed: &[Claimed]) {
        let mut count = 0;
        let mut bytes = 0;
        for claimed in claimed {
            if let Claimed::Granted { contents: Some(contents), .. } = claimed {
                count += 1;
                bytes += size_of_record(Some(contents));
            }
        }
        self.record_bytes = bytes.checked_div(count).unwrap_or(self.record_bytes);
    }

    fn conclude_claim(
        &mut self,
        claim: Claim,
        claimed: Claimed,
        now: u64,
        lease: &mut LeaseTracker,
    ) -> Option<StoreAnswer> {
        let key = claim.key;
        let Some(Queued { request: waiting, since }) = self.claims.get_mut(&key) else {
            if let Claimed::Granted { epoch, .. } = claimed {
                self.write(&key, epoch, Update::RELEASE, now);
            }
            return None;
        };
        if waiting.attempt != Some(claim.sequence) {
            // The claim was cancelled and made again, and the new one has yet to run.
            return None;
        }
        let blocker_before = waiting.blocker.take();
        let answer = match claimed {
            Claimed::Granted { epoch, contents, was_forced } => {
                if let Some((holder, _)) = blocker_before.filter(|_| !was_forced) {
                    lease.note_write_by(holder, now);
                }
                StoreAnswer::Granted { key: key.clone(), epoch, contents, was_forced }
            }
            Claimed::Failed(cause) => StoreAnswer::ClaimFailed(key.clone(), cause),
            Claimed::Held { holder, sequence } => {
                if blocker_before.is_some_and(|before| before != (holder, sequence)) {
                    lease.note_write_by(holder, now);
                }
                waiting.blocker = Some((holder, sequence));
                waiting.next_try = match waiting.if_held {
                    IfHeld::Ask if now < *since + CLAIM_RETRY_TICKS => now + 1,
                    IfHeld::Ask => now + CLAIM_RETRY_TICKS,
                    IfHeld::Wait => now + WAITING_CLAIM_RETRY_TICKS,
                };
                let is_news = waiting.if_held == IfHeld::Wait && blocker_before.is_none();
                return is_news.then_some(StoreAnswer::Held(key));
            }
        };
        self.claims.remove(&key);
        Some(answer)
    }
}

fn conclude_write(write: Write, written: Written, stats: &mut Stats) -> StoreAnswer {
    match written {
        Written::Stored => {
            stats.records_written += 1;
            StoreAnswer::Stored(write.key, write.sequence)
        }
        Written::Lost => {
            stats.stale_writes += 1;
            StoreAnswer::Lost(write.key, write.epoch)
        }
        Written::Failed(cause) => StoreAnswer::WriteFailed(write.key, cause),
    }
}
