//! The writes that wait for a round, and the mail that goes with them.

use std::collections::{BTreeMap, BTreeSet};

use fangate_map_records::{Change, Contents, Hold, Key, MailChanges, Write, Written};

use super::SECOND;
use super::pending_mail::{Dependence, PendingMail};
use super::queue::Update;

/// If a write fails alone, as on a row that somebody has left locked, it is repeated this often when it
/// is the record's last write or carries mail. No later write would make up for either.
const RETRY_TICKS: u64 = SECOND;
/// A last write is given up after this long.
const LAST_WRITE_TIMEOUT: u64 = 30 * SECOND;
/// The bytes that each record or mail counts for in addition to its contents.
const ROW_BYTES: usize = 512;

/// The tick since which a write has waited, and the sequence number that it had then.
type Turn = (u64, i64);

/// A write that has failed, and is to be repeated.
#[derive(Clone, Copy)]
struct Retry {
    first_failure: u64,
    retry_at: u64,
}

#[derive(Default)]
pub(super) struct WriteQueue {
    /// A later write of a record replaces an earlier one, and takes its turn.
    writes: BTreeMap<Key, (Write, Turn)>,
    turns: BTreeMap<Turn, Key>,
    retries: BTreeMap<Key, Retry>,
    /// The records whose writes go in the next round, however many others wait.
    pub urgent: BTreeSet<Key>,
    /// Only records that have unconfirmed mail have one.
    pub pending_mail: BTreeMap<Key, PendingMail>,
}

impl WriteQueue {
    pub fn len(&self) -> usize {
        self.writes.len()
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.writes.contains_key(key)
    }

    pub fn get(&self, key: &Key) -> Option<&Write> {
        self.writes.get(key).map(|(write, _)| write)
    }

    /// The tick at which the oldest write was queued.
    pub fn oldest(&self) -> Option<u64> {
        self.turns.first_key_value().map(|((since, _), _)| *since)
    }

    /// Queues a write, which takes the last of the sequence numbers that this call uses.
    pub fn push(&mut self, key: &Key, epoch: i64, update: Update, now: u64, sequence: &mut i64) {
        let Update { change, hold, is_online } = update;
        let mut earlier = self.remove(key);
        if let Some((stale, _)) = earlier.take_if(|(write, _)| write.epoch != epoch) {
            self.confirm_mail(&stale);
        }
        if let Some(pending) = self.pending_mail.get_mut(key) {
            if change == Change::Keep && hold == Hold::Release {
                pending.forget_state();
            }
            if change != Change::Keep || pending.dependence() == Some(Dependence::None) {
                pending.bind(epoch, sequence);
            }
        }
        *sequence += 1;
        let mail = MailChanges::default();
        let mut write =
            Write { key: key.clone(), epoch, sequence: *sequence, change, hold, is_online, mail };
        let mut turn = (now, *sequence);
        if let Some((earlier, its_turn)) = earlier {
            include_earlier(&mut write, earlier);
            turn = its_turn;
        }
        self.insert(write, turn);
    }

    fn insert(&mut self, write: Write, turn: Turn) {
        self.turns.insert(turn, write.key.clone());
        self.writes.insert(write.key.clone(), (write, turn));
    }

    fn remove(&mut self, key: &Key) -> Option<(Write, Turn)> {
        let (write, turn) = self.writes.remove(key)?;
        self.turns.remove(&turn);
        Some((write, turn))
    }

    /// Moves the urgent writes into a round, and then the oldest, up to about this many bytes. Returns
    /// the tick since which the oldest of them has waited.
    pub fn take(&mut self, taken: &mut Vec<Write>, max_bytes: usize, now: u64) -> Option<u64> {
        let mut oldest: Option<u64> = None;
        for key in std::mem::take(&mut self.urgent) {
            let Some((mut write, (since, _))) = self.remove(&key) else { continue };
            add_mail(&self.pending_mail, &mut write);
            oldest = Some(oldest.unwrap_or(since).min(since));
            taken.push(write);
        }
        let is_due = |key: &Key| self.retries.get(key).is_none_or(|it| now >= it.retry_at);
        let mut bytes = 0;
        for ((since, _), key) in self.turns.extract_if(.., |_, key| is_due(key)) {
            let (mut write, _) = self.writes.remove(&key).expect("each turn has a write");
            add_mail(&self.pending_mail, &mut write);
            oldest = Some(oldest.unwrap_or(since).min(since));
            bytes += size_of_write(&write);
            taken.push(write);
            if bytes >= max_bytes {
                break;
            }
        }
        oldest
    }

    /// Gives a commit's write the mail that its state reflects, in case the write before it has not
    /// taken effect.
    pub fn add_mail(&self, write: &mut Write) {
        add_mail(&self.pending_mail, write);
    }

    /// Takes the answer to a write. Returns false for a failed last write that will be tried again, since
    /// that failure is not reported yet.
    pub fn conclude(&mut self, write: &Write, written: &Written, now: u64) -> bool {
        let retry = self.retries.remove(&write.key);
        let first_failure = retry.map_or(now, |retry| retry.first_failure);
        let is_last = write.hold == Hold::Release;
        let must_repeat = if is_last {
            let has_changes = write.change != Change::Keep || !write.mail.is_empty();
            has_changes && now < first_failure + LAST_WRITE_TIMEOUT
        } else {
            !write.mail.is_empty()
        };
        if !must_repeat || !matches!(written, Written::Failed(_)) {
            self.confirm_mail(write);
            return true;
        }
        let retry_at = now + RETRY_TICKS;
        self.retries.insert(write.key.clone(), Retry { first_failure, retry_at });
        let mut repeat = write.clone();
        if let Some((mut later, _)) = self.remove(&write.key) {
            if later.epoch == write.epoch {
                include_earlier(&mut later, repeat);
            } else {
                self.confirm_mail(write);
            }
            repeat = later;
        }
        // A record that keeps failing must not keep the process from being sure of its others.
        let turn = (if is_last { first_failure } else { now }, repeat.sequence);
        self.insert(repeat, turn);
        !is_last
    }

    /// A commit with this write has happened. An earlier write that still waits is dropped, since a later
    /// one without contents would otherwise take over its contents and undo the commit. Returns true if
    /// there was such a write, which the commit has then replaced.
    pub fn note_committed(&mut self, write: &Write) -> bool {
        self.confirm_mail(write);
        let is_overtaken =
            self.writes.get(&write.key).is_some_and(|(it, _)| it.sequence < write.sequence);
        if is_overtaken {
            self.remove(&write.key);
            self.retries.remove(&write.key);
        }
        is_overtaken
    }

    fn confirm_mail(&mut self, write: &Write) {
        if let Some(pending) = self.pending_mail.get_mut(&write.key) {
            pending.confirm(write.epoch, write.sequence);
            if pending.is_empty() {
                self.pending_mail.remove(&write.key);
            }
        }
    }
}

fn add_mail(pending_mail: &BTreeMap<Key, PendingMail>, write: &mut Write) {
    if let Some(pending) = pending_mail.get(&write.key) {
        write.mail = pending.changes_for(write.epoch, write.sequence);
    }
}

/// Merges an earlier write into a later one. Where both set something, the later one wins.
fn include_earlier(write: &mut Write, earlier: Write) {
    write.is_online = write.is_online.or(earlier.is_online);
    if write.change == Change::Keep {
        write.change = earlier.change;
    }
}

pub(super) fn size_of_record(contents: Option<&Contents>) -> usize {
    ROW_BYTES + contents.map_or(0, |contents| contents.bytes.len())
}

pub(super) fn size_of_write(write: &Write) -> usize {
    let mail = write.mail.sent.iter().map(|mail| ROW_BYTES + mail.bytes.len());
    size_of_record(write.change.contents()) + mail.sum::<usize>()
}
