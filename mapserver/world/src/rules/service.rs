//! State that many creatures share, such as parties, behind a queue of mail.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Sender;
use fangate_map_records::MAX_RECORD_BYTES;

use crate::commit::{Commit, CommitRequest};
use crate::mail::{Address, Answer, Mail, MailClass, Timer};
use crate::rule_limits::{MAX_KEY_BYTES, PER_SERVICE, due_tick};
use crate::stats::Stats;

/// Shared state that all maps and instances of a process reach by mail.
///
/// It reads one mail at a time, between ticks, so it needs no lock and must not block. A panic
/// costs the mail that it was reading.
///
/// It must say how it is saved. Usually that is the one line
/// [`saved_with_serde!(Self)`](crate::saved_with_serde) or [`never_saved!(Self)`](crate::never_saved).
///
/// Later versions may add methods, each with a default.
#[allow(unused_variables)]
pub trait Service: Send + 'static {
    /// Mail, a timer or an answer has come. An error sends a letter back to its sender.
    fn mail(&mut self, cx: &mut ServiceContext, mail: Mail) -> Result<(), Mail>;

    /// Nobody took this mail of the service's own.
    fn returned(&mut self, cx: &mut ServiceContext, mail: Mail) {}

    /// Its state in at most 1 MiB, for the store to keep across a deploy or a restart. A service
    /// that gives `None` when it is new is never stored.
    fn save(&self) -> Option<Vec<u8>>;

    /// Takes what an earlier process saved, before any mail. An error names the cause. It makes a deploy
    /// fail, and after a restart it leaves the record as it is and sends the service's mail back.
    fn load(&mut self, cx: &mut ServiceContext, saved: &[u8]) -> Result<(), String>;

    /// The version of what [`save`](Self::save) writes. It is kept beside those bytes.
    fn version(&self) -> u32 {
        0
    }

    /// Turns bytes of another version, older or newer, into those that [`load`](Self::load) reads.
    /// `None` counts as an error of `load`.
    fn migrate(&self, version: u32, saved: &[u8]) -> Option<Vec<u8>> {
        None
    }
}

/// The services of a process, by name. See [`Rules::services`](crate::Rules::services).
pub struct Services(pub(crate) BTreeMap<&'static str, Box<dyn Service>>);

impl Services {
    /// Adds a service, which [`Address::service`] then reaches.
    ///
    /// # Panics
    /// If the name is taken.
    pub fn add(&mut self, name: &'static str, service: impl Service) {
        let earlier = self.0.insert(name, Box::new(service));
        assert!(earlier.is_none(), "two services are named {name:?}");
    }
}

/// What is kept for a service on its behalf.
#[derive(Default)]
pub(crate) struct ServiceAccount {
    pub timers: BTreeMap<Timer, Mail>,
    pub last_timer: u64,
    pub open_answers: usize,
    pub posted_in_tick: usize,
    pub availability: Availability,
}

/// Whether a service reads its mail.
#[derive(Default)]
pub(crate) enum Availability {
    #[default]
    Ready,
    /// Its saved state has yet to come from the store, and this mail waits for that.
    Loading(Vec<Mail>),
    /// Its state could not be loaded, or has been written for the last time. Its mail goes back.
    Closed,
}

/// The mail that answers [`ServiceContext::open_record`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RecordOpened {
    /// The record's name.
    pub name: String,
}

/// The mail that says that another process has claimed an open record, or that the store cannot read it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RecordClosed {
    /// The record's name.
    pub name: String,
}

/// A record that a service has asked for.
pub(crate) struct Record {
    pub opener: &'static str,
    /// Present exactly once it is open.
    pub bytes: Option<Vec<u8>>,
    /// It goes once it is in no commit, and has been written.
    pub is_closing: bool,
}

/// The services' records, and the commits that wait for the end of the tick.
#[derive(Default)]
pub(crate) struct OpenRecords {
    pub records: BTreeMap<Arc<str>, Record>,
    /// The records that were opened or closed since the last tick.
    pub changed: Vec<Arc<str>>,
    pub commits: Vec<CommitRequest>,
}

/// What a [`Service`] can do. It may post 65,536 mails in a tick, and have as many timers and open
/// answers. Each method is otherwise that of an [`Actor`](crate::Actor).
pub struct ServiceContext<'a> {
    pub(crate) name: &'static str,
    pub(crate) tick: u64,
    pub(crate) account: &'a mut ServiceAccount,
    pub(crate) outgoing: &'a mut Vec<Mail>,
    pub(crate) counted: &'a mut Vec<(&'static str, u64)>,
    pub(crate) answers: &'a Sender<Mail>,
    pub(crate) stats: &'a mut Stats,
    pub(crate) open: &'a mut OpenRecords,
}

impl ServiceContext<'_> {
    /// The number of the last tick.
    pub fn tick(&self) -> u64 {
        self.tick
    }

    /// Posts a value, which arrives in the next tick. A service is in no world, so it reaches a
    /// creature by [`Mail::sender`] or [`Actor::address`](crate::Actor::address), not by its id.
    pub fn post<T: Any + Send>(&mut self, to: impl Into<Address>, value: T) -> Result<(), T> {
        if self.account.posted_in_tick >= PER_SERVICE {
            self.stats.mail_refused += 1;
            return Err(value);
        }
        self.account.posted_in_tick += 1;
        self.stats.mail_posted += 1;
        self.outgoing.push(Mail::new(MailClass::Letter, self.address(), to.into(), value));
        Ok(())
    }

    /// Brings the service the value as mail after `wait`.
    pub fn set_timer<T: Any + Send>(&mut self, wait: Duration, value: T) -> Result<Timer, T> {
        if self.account.timers.len() >= PER_SERVICE {
            self.stats.timers_refused += 1;
            return Err(value);
        }
        self.account.last_timer += 1;
        let timer = Timer { due: due_tick(self.tick, wait), serial: self.account.last_timer };
        let mail = Mail::new(MailClass::Timer, self.address(), self.address(), value);
        self.account.timers.insert(timer, mail);
        Ok(timer)
    }

    /// Cancels a timer, and gives what it would have brought.
    pub fn cancel_timer(&mut self, timer: Timer) -> Option<Mail> {
        self.account.timers.remove(&timer)
    }

    /// Makes an [`Answer`] to hand to another thread.
    pub fn expect_answer(&mut self) -> Option<Answer> {
        if self.account.open_answers >= PER_SERVICE {
            self.stats.answers_refused += 1;
            return None;
        }
        self.account.open_answers += 1;
        Some(Answer::new(self.address(), self.answers.clone()))
    }

    /// Moves value between characters and records. It counts as one mail.
    pub fn commit(&mut self, commit: Commit) -> Result<(), Commit> {
        if self.account.posted_in_tick >= PER_SERVICE {
            self.stats.mail_refused += 1;
            return Err(commit);
        }
        self.account.posted_in_tick += 1;
        self.open.commits.push(CommitRequest { commit, author: self.address() });
        Ok(())
    }

    /// Claims a record of the realm, such as a guild's bank. [`RecordOpened`] follows as mail. One
    /// process has it at a time.
    ///
    /// False if it is open, opening or closing, if 65,536 are, or if the name is over 200 bytes.
    #[must_use = "false means that it was refused, and that nothing has changed"]
    pub fn open_record(&mut self, name: &str) -> bool {
        let records = &mut self.open.records;
        let is_usable = name.len() <= MAX_KEY_BYTES && !name.contains('\0');
        if !is_usable || records.len() >= PER_SERVICE || records.contains_key(name) {
            return false;
        }
        records.insert(name.into(), Record { opener: self.name, bytes: None, is_closing: false });
        self.open.changed.push(name.into());
        true
    }

    /// An open record's bytes, without the stake of any pending commit. A new one has none.
    pub fn record(&self, name: &str) -> Option<&[u8]> {
        self.open.records.get(name).filter(|record| !record.is_closing)?.bytes.as_deref()
    }

    /// Replaces an open record's bytes, as ordinary progress. False if it is not open, or they are
    /// over 1 MiB.
    #[must_use = "false means that it was refused, and that nothing has changed"]
    pub fn set_record(&mut self, name: &str, bytes: Vec<u8>) -> bool {
        let is_allowed = self.record(name).is_some() && bytes.len() <= MAX_RECORD_BYTES;
        if let Some(record) = self.open.records.get_mut(name).filter(|_| is_allowed) {
            record.bytes = Some(bytes);
        }
        is_allowed
    }

    /// Writes a record and lets it go.
    pub fn close_record(&mut self, name: &str) {
        if let Some(record) = self.open.records.get_mut(name).filter(|record| !record.is_closing) {
            record.is_closing = true;
            self.open.changed.push(name.into());
        }
    }

    /// Adds to a metric of the game's own.
    pub fn count(&mut self, name: &'static str, amount: u64) {
        self.counted.push((name, amount));
    }

    fn address(&self) -> Address {
        Address::service(self.name)
    }
}
