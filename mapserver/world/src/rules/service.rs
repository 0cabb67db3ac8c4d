//! State that many creatures share, such as parties, behind a queue of mail.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Sender;
use fangate_backend::Batch;
use fangate_map_records::{MAX_RECORD_BYTES, MailKind};

use super::actor::game_message;
use crate::address::{Address, ServiceId};
use crate::call::{Call, CallResult};
use crate::commit::{Commit, CommitRequest};
use crate::instance::Outgoing;
use crate::json_form::JsonForm;
use crate::mail::{Answer, Mail, MailClass, Timer};
use crate::realm_mail::{
    Addressed, Backlog, Directory, MailEvent, Payload, Portable, Routed, SendError, ServiceKind,
    can_store,
};
use crate::rule_limits::{BACKLOG_PER_SERVICE, MAX_KEY_BYTES, PER_SERVICE, due_tick};
use crate::stats::Stats;

/// Who shares a [`Service`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Each process runs one of its own, for its maps and instances.
    Process,
    /// The realm has one. It runs in one process at a time, and moves with its saved state when that
    /// process stops or dies. [Notes](crate::Actor::tell) and [letters](crate::Actor::send_letter) reach it
    /// from anywhere, and wait while it moves.
    ///
    /// The service is saved after each batch of mail that it reads. Its notes, letters and
    /// [messages](ServiceContext::send) leave only once that state is durable. If the service
    /// panics, or its state exceeds 1 MiB, it goes back to its last saved state, and the mail that
    /// caused this is returned. After such a rollback, or after a crash, the service reads again
    /// all mail since that state. Its announcements, posts, commits and lookups do not wait for the
    /// save, so they can then happen twice.
    Realm,
}

/// Shared state that creatures reach by mail: those of one process, or of the [whole realm](Scope::Realm).
///
/// A service reads one mail at a time, between ticks, so it needs no lock and must not block. A
/// panic affects only the mail that the service was reading.
///
/// Every service must say how it is saved. Usually that takes the one line
/// [`saved_with_serde!(Self)`](crate::saved_with_serde) or
/// [`never_saved!(Self)`](crate::never_saved).
///
/// Later versions may add methods, each with a default.
#[allow(unused_variables)]
pub trait Service: Send + 'static {
    /// Returns who shares this service. The server asks once, when the service is added.
    fn scope(&self) -> Scope {
        Scope::Process
    }

    /// Called when the service begins to run in this process, after [`load`](Self::load) and before
    /// any mail. Timers are not saved, so set them here.
    fn start(&mut self, cx: &mut ServiceContext) {}

    /// Handles mail for this service, which includes the values of its timers and its [`Answer`]s.
    /// Return the mail as the error to send it back to its sender.
    fn mail(&mut self, cx: &mut ServiceContext, mail: Mail) -> Result<(), Mail>;

    /// Called with mail that this service sent and nobody took.
    fn returned(&mut self, cx: &mut ServiceContext, mail: Mail) {}

    /// Handles an operator's `fangate ctl call` for this service. The operator gets the result only
    /// after the store has saved both the service, with this hook's changes, and the call's line in
    /// the audit log.
    fn call(&mut self, cx: &mut ServiceContext, call: &Call) -> CallResult {
        Err(call.unknown(&[]))
    }

    /// Returns the service's state in at most 1 MiB, for the store to keep across a deploy or a
    /// restart. A service that returns `None` when it is new is never stored.
    fn save(&self) -> Option<Vec<u8>>;

    /// Restores the state that an earlier process saved, before any mail. An error should name the
    /// cause. During a deploy, an error makes the deploy fail. After a restart, an error leaves the
    /// record unchanged, and the service's mail goes back to its senders.
    ///
    /// This must replace the whole state, since a service of the realm is loaded again whenever it
    /// comes back to a process. If such a service fails to load, its mail waits for rules that can
    /// load it.
    fn load(&mut self, cx: &mut ServiceContext, saved: &[u8]) -> Result<(), String>;

    /// Tells the `store` commands how to show and edit, as JSON, what [`save`](Self::save) writes.
    /// With `None`, they show raw bytes.
    fn json_form(&self) -> Option<JsonForm> {
        None
    }

    /// Returns the version of the format that [`save`](Self::save) writes. The store keeps the
    /// version beside the bytes.
    fn version(&self) -> u32 {
        0
    }

    /// Turns bytes of another version, older or newer, into those that [`load`](Self::load) reads.
    /// `None` counts as an error of `load`.
    fn migrate(&self, version: u32, saved: &[u8]) -> Option<Vec<u8>> {
        None
    }
}

pub(crate) type ServiceFactory = Box<dyn Fn() -> Box<dyn Service> + Send>;

/// The services of a game, by name. See [`Rules::services`](crate::Rules::services).
pub struct Services {
    pub(crate) directory: Directory,
    pub(crate) single: BTreeMap<&'static str, Box<dyn Service>>,
    pub(crate) keyed: BTreeMap<&'static str, ServiceFactory>,
    /// The version and the state that each service of the realm has before its first mail.
    pub(crate) new_states: BTreeMap<&'static str, (u32, Vec<u8>)>,
}

impl Services {
    pub(crate) fn new() -> Self {
        Self {
            directory: Directory::default(),
            single: BTreeMap::new(),
            keyed: BTreeMap::new(),
            new_states: BTreeMap::new(),
        }
    }

    /// Adds a service, which [`Address::service`] then reaches.
    ///
    /// # Panics
    /// If the name is taken. For a service of the realm, also if it does not save itself, or if its name
    /// has a slash, a NUL or over 200 bytes.
    pub fn add(&mut self, name: &'static str, service: impl Service) {
        let kind = match service.scope() {
            Scope::Process => ServiceKind::Process,
            Scope::Realm => ServiceKind::Realm,
        };
        self.list(name, kind, &service);
        self.single.insert(name, Box::new(service));
    }

    /// Adds a [service of the realm](Scope::Realm) for every key, such as one for each guild.
    /// [`Address::service_for`] reaches them, and each has a record of its own.
    ///
    /// A key's service starts when mail comes for that key, usually in the sender's process. If it
    /// has never been saved, `make` gives its state. The service stops after 30 s without mail,
    /// timers or awaited answers. After a deploy or a crash it starts only with its next mail, so
    /// give work that must be done on time to a service that is not keyed. A process runs at most
    /// 65,536 keyed services, and further ones wait or run elsewhere.
    ///
    /// # Panics
    /// As [`add`](Self::add) does.
    pub fn add_keyed<S: Service>(
        &mut self,
        name: &'static str,
        make: impl Fn() -> S + Send + 'static,
    ) {
        self.list(name, ServiceKind::Keyed, &make());
        self.keyed.insert(name, Box::new(move || Box::new(make())));
    }

    fn list(&mut self, name: &'static str, kind: ServiceKind, service: &impl Service) {
        let earlier = self.directory.0.insert(name, kind);
        assert!(earlier.is_none(), "two services are named {name:?}");
        if kind == ServiceKind::Process {
            return;
        }
        assert!(
            can_store(name, MAX_KEY_BYTES) && !name.contains('/'),
            "the realm's service {name:?} needs a name of at most 200 bytes, without a slash or a NUL"
        );
        let Some(state) = service.save() else {
            panic!(
                "the realm's service {name:?} must save itself: write `saved_with_serde!(Self);`"
            );
        };
        self.new_states.insert(name, (service.version(), state));
    }
}

/// The map server's bookkeeping for one service.
#[derive(Default)]
pub(crate) struct ServiceAccount {
    pub timers: BTreeMap<Timer, Mail>,
    pub last_timer: u64,
    pub open_answers: usize,
    /// The tick of its first timer, as the service host has noted it.
    pub alarm: Option<u64>,
    /// The tick in which it last ran a hook.
    pub last_call: u64,
    pub posted_in_tick: usize,
    pub backlog: Backlog,
    pub has_opened_records: bool,
    pub availability: Availability,
}

/// Whether a service reads its mail.
#[derive(Default)]
pub(crate) enum Availability {
    #[default]
    Ready,
    /// The service waits for its saved state, and this mail is held until then.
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

/// A record that a service or a commit has asked for.
#[derive(Default)]
pub(crate) struct Record {
    /// The service that has opened it, unless it is open only for commits.
    pub opener: Option<Address>,
    /// Whether that service has got [`RecordOpened`].
    pub has_told_opener: bool,
    /// The record's contents, or `None` while it is still being opened.
    pub bytes: Option<Vec<u8>>,
    /// The record will be released once it is in no commit and has been written.
    pub is_closing: bool,
}

/// The services' records, and the commits that wait for the end of the tick.
#[derive(Default)]
pub(crate) struct OpenRecords {
    pub records: BTreeMap<Arc<str>, Record>,
    /// The records that were opened or closed since the last tick.
    pub changed: Vec<Arc<str>>,
    pub commits: Vec<CommitRequest>,
    pub lookups: super::service_realm::ServiceLookups,
}

impl OpenRecords {
    pub fn close_all_of(&mut self, opener: &Address) {
        for (name, record) in &mut self.records {
            if record.opener.as_ref() == Some(opener) && !record.is_closing {
                record.is_closing = true;
                self.changed.push(name.clone());
            }
        }
    }
}

/// What a [`Service`] can do. The methods work like those of the same name on
/// [`Actor`](crate::Actor). A service may post 65,536 mails in a tick, and have as many timers and
/// as many open answers.
pub struct ServiceContext<'a> {
    pub(crate) id: &'a ServiceId,
    pub(crate) tick: u64,
    pub(crate) account: &'a mut ServiceAccount,
    pub(crate) directory: &'a Directory,
    pub(crate) outgoing: &'a mut Outgoing,
    pub(crate) announcements: &'a mut Batch,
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
        if !self.try_count_mail() {
            return Err(value);
        }
        self.stats.mail_posted += 1;
        self.outgoing.mail.push(Mail::new(MailClass::Post, self.address(), to.into(), value));
        Ok(())
    }

    pub(super) fn try_count_mail(&mut self) -> bool {
        if self.account.posted_in_tick >= PER_SERVICE {
            self.stats.mail_refused += 1;
            return false;
        }
        self.account.posted_in_tick += 1;
        true
    }

    /// Sends a note to a character that is in play or to a service, in any process.
    ///
    /// A service of the realm gets no note, letter or timer while over 8 MiB of its own mail wait for the
    /// store. So a hook that sends less than 8 MiB need not expect [`SendError::Backlog`].
    pub fn tell(&mut self, to: impl Into<Address>, value: &impl Portable) -> Result<(), SendError> {
        self.dispatch(to.into(), MailKind::Note, Payload::of(value))
    }

    /// Sends goods to a character or to a service of the realm, in one transaction with this
    /// service's state. Only a service of the realm can send letters.
    pub fn send_letter(
        &mut self,
        to: impl Into<Address>,
        value: &impl Portable,
    ) -> Result<(), SendError> {
        if !self.is_realm_service() {
            return Err(SendError::NoRecord);
        }
        self.dispatch(to.into(), MailKind::Letter, Payload::of(value))
    }

    /// Sends up to 32 KiB reliably to a player's client, in any process. It travels like a
    /// [note](Self::tell), but no hook sees it, and it is dropped if the player is not in play.
    ///
    /// # Panics
    /// This and [`announce`](Self::announce) panic if `kind` is below 64.
    pub fn send(
        &mut self,
        to: impl Into<Address>,
        kind: u32,
        payload: &[u8],
    ) -> Result<(), SendError> {
        let bytes = game_message(kind, payload).payload.to_vec();
        self.dispatch(to.into(), MailKind::OneWay, Payload::ForClient { kind, bytes })
    }

    /// Sends reliably to a named channel, on every gateway. It does not wait for the store.
    pub fn announce(&mut self, channel: &str, kind: u32, payload: &[u8]) {
        self.announcements.publish(channel, None, game_message(kind, payload));
    }

    fn dispatch(&mut self, to: Address, kind: MailKind, payload: Payload) -> Result<(), SendError> {
        let mail = Addressed { from: self.address(), to, payload };
        let backlog = &mut self.account.backlog;
        let routed = self.directory.route_and_charge(
            mail,
            kind,
            backlog,
            BACKLOG_PER_SERVICE,
            self.stats,
        )?;
        if !self.try_count_mail() {
            return Err(SendError::Backlog);
        }
        self.stats.mail_posted += 1;
        match routed {
            Routed::Local(mail) => self.outgoing.mail.push(mail),
            Routed::Store(dispatch) => {
                self.outgoing.realm_mail.push(MailEvent::SentByService(self.id.clone(), dispatch));
            }
        }
        Ok(())
    }

    /// Delivers `value` to this service as mail after `wait`.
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

    /// Cancels a timer, and returns the mail that it would have delivered.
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
        if !self.try_count_mail() {
            return Err(commit);
        }
        self.open.commits.push(CommitRequest { commit, author: self.address() });
        Ok(())
    }

    /// Claims a record of the realm, such as a guild's bank. [`RecordOpened`] follows as mail. Only
    /// one process can have a record open at a time.
    ///
    /// Returns `false` if the record is already open, opening or closing, if 65,536 records are, or
    /// if the name is over 200 bytes.
    #[must_use = "false means that it was refused, and that nothing has changed"]
    pub fn open_record(&mut self, name: &str) -> bool {
        let opener = self.address();
        let records = &mut self.open.records;
        let is_free = match records.get(name) {
            Some(record) => record.opener.is_none() && !record.is_closing,
            None => can_store(name, MAX_KEY_BYTES) && records.len() < PER_SERVICE,
        };
        if !is_free {
            return false;
        }
        records.entry(name.into()).or_default().opener = Some(opener);
        self.account.has_opened_records = true;
        self.open.changed.push(name.into());
        true
    }

    /// Returns an open record's bytes, without the stake of any pending commit. A new record is
    /// empty. Returns `None` if the record is not open.
    pub fn record(&self, name: &str) -> Option<&[u8]> {
        let record = self.open.records.get(name)?;
        record.bytes.as_deref().filter(|_| record.opener.is_some() && !record.is_closing)
    }

    /// Replaces an open record's bytes, which are saved as ordinary progress is. Returns `false` if
    /// the record is not open, or if the bytes exceed 1 MiB.
    #[must_use = "false means that it was refused, and that nothing has changed"]
    pub fn set_record(&mut self, name: &str, bytes: Vec<u8>) -> bool {
        let is_allowed = self.record(name).is_some() && bytes.len() <= MAX_RECORD_BYTES;
        if let Some(record) = self.open.records.get_mut(name).filter(|_| is_allowed) {
            record.bytes = Some(bytes);
        }
        is_allowed
    }

    /// Writes a record to the store and releases this process's claim on it.
    pub fn close_record(&mut self, name: &str) {
        let record = self.open.records.get_mut(name);
        if let Some(record) = record.filter(|it| it.opener.is_some() && !it.is_closing) {
            record.is_closing = true;
            self.open.changed.push(name.into());
        }
    }

    /// Adds to a metric of the game's own.
    pub fn count(&mut self, name: &'static str, amount: u64) {
        self.outgoing.counted.push((name, amount));
    }

    /// Sets a gauge of the game's own.
    pub fn gauge(&mut self, name: &'static str, value: f64) {
        self.outgoing.gauged.push((name, value));
    }

    /// Where this service gets mail.
    pub fn address(&self) -> Address {
        self.id.address()
    }

    /// Returns the key of a [keyed service](Services::add_keyed). Any other service has an empty
    /// key.
    pub fn key(&self) -> &str {
        self.id.key.as_deref().unwrap_or_default()
    }

    pub(crate) fn is_realm_service(&self) -> bool {
        self.directory.is_realm_service(self.id)
    }
}
