//! Everything that concerns the store: which records this process holds and for whom, when they are
//! written, and when they are let go.
//!
//! The store alone decides who owns a character, a service or a map's name. Within this process each
//! record has one [`Holding`], from its claim until its last write is queued. A newer login for the same
//! record waits in that holding, so two copies never live in one process.
//!
//! All of this runs between ticks. This module makes [`Round`]s and [`Renewal`]s and takes their answers,
//! and whoever drives the world carries those to a database.

mod calls;
mod commits;
mod deploy;
mod handover;
mod holding;
mod inspection;
mod instances;
mod jobs;
mod lease;
mod logins;
mod lookups;
mod mailboxes;
mod migration;
mod names;
mod ownership;
mod pending_mail;
mod portal_state;
mod portals;
mod queue;
mod realm_services;
mod rejoin;
mod saves;
mod selection;
mod services;
mod single_claim;
mod sweep;
mod waiting_commits;
mod writes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fangate_backend::Handle;
use fangate_map_messages::TICKS_PER_SECOND;
use fangate_map_records::{
    Change, Filter, Hold, Holder, Identity, IfHeld, Key, Outcome, Renewal, Round,
};
use hashbrown::HashMap;

use self::calls::Calls;
use self::commits::PendingCommit;
pub(crate) use self::deploy::prove;
pub use self::deploy::{check_character, check_game};
use self::handover::Handovers;
use self::holding::{Holding, Owner, Ownership};
pub use self::inspection::{Inspector, SavedState, describe_mail};
use self::jobs::Jobs;
use self::lease::LeaseTracker;
use self::lookups::LookupState;
use self::mailboxes::Mailboxes;
pub use self::names::Ending;
use self::names::Phase;
pub(crate) use self::portal_state::PortalState;
pub(crate) use self::portals::JudgedOffer;
use self::portals::{PendingOffer, PendingPortal};
use self::queue::{RequestQueue, StoreAnswer, Update};
use self::realm_services::RealmServices;
use self::rejoin::Rejoin;
use self::selection::{Screen, Selections};
use self::services::ServiceSearch;
pub use self::services::record_key;
pub(crate) use self::services::record_name;
pub use self::single_claim::SingleClaim;
use self::sweep::Sweep;
use self::waiting_commits::WaitingCommits;
use crate::characters::{ListedCharacter, Notice};
use crate::content::ticks;
use crate::id::{CreatureId, InstanceId};
use crate::instance::table::InstanceTable;
use crate::service_host::ServiceHost;
use crate::settings::Settings;

const SECOND: u64 = TICKS_PER_SECOND as u64;
/// Further problems are left out until the server has taken these.
const MAX_PROBLEMS: usize = 64;

/// How a process uses its store.
#[derive(Clone, Debug)]
pub struct StoreOptions {
    /// The process's id in the store, which must differ from that of every other process, past or
    /// present.
    pub holder: Holder,
    /// Where the store's connections lead.
    pub identity: Identity,
    /// See [`Store::reconnect_time`](fangate_map_records::Store::reconnect_time).
    pub reconnect_time: Duration,
    /// Whether to ask the process that has a map's name to hand it over, or to wait for it to go.
    pub takeover: bool,
}

/// How far behind the store is.
#[derive(Clone, Copy, Debug, Default)]
pub struct StoreReport {
    /// Whether the last attempt failed, or this one is overdue.
    pub is_down: bool,
    /// The writes, commits and claims that wait.
    pub queue: usize,
    /// How long the oldest of them has waited.
    pub age: Duration,
    /// The writes and commits among them.
    pub unstored: usize,
}

/// The live state that records are made from, and loaded into.
pub(crate) struct Live<'a> {
    pub instances: &'a mut InstanceTable,
    pub host: &'a mut ServiceHost,
}

/// Whether the process can be sure that nobody has taken a record from it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LeaseState {
    Confirmed,
    /// The process's lease may have run out.
    Lapsed,
    /// The process has its lease again, and at this tick wrote each of its records to learn which are
    /// still its own.
    Confirming(u64),
}

pub(crate) struct Persistence {
    options: StoreOptions,
    /// The names of the process's maps, by their indices.
    maps: Vec<String>,
    settings: Settings,
    queue: RequestQueue,
    lease: LeaseTracker,
    lease_state: LeaseState,
    phase: Phase,
    /// Why the process is ending, once it is.
    ending: Option<Ending>,
    /// The time in ticks, those that the process left out included.
    now: u64,
    /// The date that was last set, in milliseconds since 1970.
    last_date_ms: u64,
    /// The value that `now` had when that date was set.
    date_set_at: u64,
    holdings: BTreeMap<Key, Holding>,
    /// The record of each owner that is a character.
    characters: HashMap<(InstanceId, CreatureId), Key>,
    /// The record of each owner that is a login.
    logins: BTreeMap<(InstanceId, Handle), Key>,
    rejoins: BTreeMap<(InstanceId, Handle), Rejoin>,
    /// The planned writes, ordered by their holdings' `next_save`.
    saves: BTreeSet<(u64, Key)>,
    portals: BTreeMap<Key, PendingPortal>,
    /// Offers that wait for a record to be read, by the number of that request.
    offers: BTreeMap<u64, PendingOffer>,
    judged_offers: Vec<JudgedOffer>,
    commits: BTreeMap<String, PendingCommit>,
    waiting_commits: WaitingCommits,
    calls: Calls,
    mailboxes: Mailboxes,
    realm_services: RealmServices,
    /// The services that save themselves, until each is loaded.
    services: BTreeMap<&'static str, ServiceSearch>,
    lookups: LookupState,
    jobs: Jobs,
    selections: Selections,
    handovers: Handovers,
    /// The search for abandoned records. This is `None` until a gateway is linked.
    sweep: Option<Sweep>,
    problems: Vec<String>,
    random: fastrand::Rng,
}

impl Persistence {
    pub fn new(options: StoreOptions, maps: Vec<String>, settings: &Settings) -> Self {
        Self {
            queue: RequestQueue::new(options.holder),
            lease: LeaseTracker::new(
                options.holder,
                settings.claim_timeout,
                options.reconnect_time,
            ),
            random: fastrand::Rng::with_seed(options.holder as u64),
            options,
            maps,
            settings: settings.clone(),
            lease_state: LeaseState::Lapsed,
            phase: Phase::Starting,
            ending: None,
            now: 0,
            // Any date will do for a world that is never told one, but 0 means that none is known.
            last_date_ms: 1,
            date_set_at: 0,
            holdings: BTreeMap::new(),
            characters: HashMap::new(),
            logins: BTreeMap::new(),
            rejoins: BTreeMap::new(),
            saves: BTreeSet::new(),
            portals: BTreeMap::new(),
            offers: BTreeMap::new(),
            judged_offers: Vec::new(),
            commits: BTreeMap::new(),
            waiting_commits: WaitingCommits::default(),
            calls: Calls::default(),
            mailboxes: Mailboxes::default(),
            realm_services: RealmServices::default(),
            services: BTreeMap::new(),
            lookups: LookupState::new(),
            jobs: Jobs::default(),
            selections: Selections::default(),
            handovers: Handovers::default(),
            sweep: None,
            problems: Vec::new(),
        }
    }

    pub fn options(&self) -> &StoreOptions {
        &self.options
    }

    /// Sets the time in ticks. Call this whenever time has passed, before any other method.
    pub fn set_time(&mut self, now: u64) {
        self.now = now;
        if !self.lease.is_valid(now) {
            self.lease_state = LeaseState::Lapsed;
        }
    }

    pub fn set_date(&mut self, milliseconds: u64) {
        self.last_date_ms = milliseconds;
        self.date_set_at = self.now;
    }

    pub fn date_ms(&self) -> u64 {
        self.last_date_ms + (self.now - self.date_set_at) * 1000 / SECOND
    }

    /// Whether every record that the process believes to hold is really its own.
    fn is_ownership_confirmed(&self) -> bool {
        self.lease_state == LeaseState::Confirmed
    }

    /// A gateway has accepted a map's name, so any process that had it before is on its way out.
    pub fn note_linked(&mut self) {
        if self.phase == Phase::Serving && self.sweep.is_none() {
            self.sweep = Some(Sweep::new(self.now));
            self.claim_services();
        }
    }

    /// Does all that is due. Call this after each tick.
    pub fn advance(&mut self, live: &mut Live) {
        self.take_mail_events(live);
        self.take_notices(live);
        self.store_calls(live);
        self.advance_between_rounds(live);
        self.place_realm_services(live);
        self.send_awaiting_mail(live);
        self.follow_open_records(live);
        self.turn_back_late_portals(live);
        self.start_commits(live);
        self.advance_lookups(live);
        self.advance_selections(live);
        self.advance_jobs(live);
        self.save_due(live);
        self.start_sweep();
        self.advance_stop(live);
    }

    /// Does what an event or an answer can have made possible, without a tick.
    pub fn advance_between_rounds(&mut self, live: &mut Live) {
        self.take_notices(live);
        self.claim_next_name();
        self.advance_rejoins(live);
        self.advance_logins(live);
    }

    /// Takes in what has happened in the instances.
    fn take_notices(&mut self, live: &mut Live) {
        let mut notices = Vec::new();
        live.instances.for_each_awake(|entry| {
            let id = entry.id();
            notices.extend(entry.instance.registry.notices.drain(..).map(|notice| (id, notice)));
        });
        for (instance, notice) in notices {
            match notice {
                Notice::Login { handle, user, source } => {
                    self.start_login(instance, handle, user, source, live);
                }
                Notice::Selection { handle, user, data, resumes } => {
                    self.open_selection(Screen { instance, handle }, user, data, resumes);
                }
                Notice::SelectionRequest(handle, request) => {
                    self.queue_selection_request(Screen { instance, handle }, request, live);
                }
                Notice::Switch(handle) => self.send_switch(instance, handle, live),
                Notice::Lookup(id, request) => {
                    let record = self.characters.get(&(instance, id)).cloned();
                    self.start_lookup(*request, record, live);
                }
                Notice::RedirectFailed(handle) => {
                    self.note_redirect_failed(instance, handle);
                    self.give_up_rejoin(instance, handle, live);
                }
                Notice::Leaving { id, handle, to, character } => {
                    self.save_for_portal((instance, id), handle, to, *character, live);
                }
                Notice::Stayed(id) => self.note_stayed(instance, id),
                Notice::Departed(departed) => self.note_departed(instance, departed, live),
                Notice::Progress => self.note_progress(instance, live),
            }
        }
    }

    /// The round to run now, if there is one. Exactly one [`Self::conclude_round`] must follow.
    pub fn next_round(&mut self, live: &mut Live) -> Option<Arc<Round>> {
        if self.queue.is_idle() {
            self.write_mail(live);
        }
        // Once the characters are leaving, mail waits for the next process.
        let wants_mail = self.sweep.is_some() && !self.has_dismissed();
        // A process that may have been replaced must take nothing from its successor.
        let may_claim = self.is_ownership_confirmed();
        // A successor claims each record as soon as it is released, and that would fence off the scores
        // that `leave` has set. So the last writes wait until those fit in the same round.
        let are_writes_held = self.has_dismissed() && self.lookups.overflows_round();
        self.queue.are_writes_held = are_writes_held;
        if self.lookups.needs_round() {
            self.queue.poll_now();
        }
        self.queue.next_round(self.now, may_claim, &self.lease, |round| {
            round.collect = wants_mail.then(|| self.mailboxes.collect());
            round.lookups = self.lookups.next_batch(self.now, are_writes_held);
        })
    }

    /// Takes the store's answer, or `None` after any failure, whether or not the round took effect.
    pub fn conclude_round(&mut self, mut outcome: Option<Outcome>, live: &mut Live) {
        // What the instances have heard since the tick comes first, so that each owner is up to date.
        self.take_notices(live);
        let looked_up = outcome.as_mut().map(|outcome| std::mem::take(&mut outcome.looked_up));
        let stats = &mut live.host.stats;
        for answer in self.queue.conclude(outcome, self.now, &mut self.lease, stats) {
            self.follow_write(&answer, live);
            self.follow_handovers(&answer, live);
            self.calls.follow_write(&answer);
            match answer {
                StoreAnswer::Granted { key, epoch, contents, was_forced } => {
                    self.take_grant(&key, epoch, contents, was_forced, live);
                }
                StoreAnswer::ClaimFailed(key, cause) => self.take_failed_claim(&key, &cause, live),
                StoreAnswer::Stored(key, sequence) => self.open_portal(&key, sequence, live),
                StoreAnswer::WriteFailed(key, cause) => self.note_unsaved(&key, cause, live),
                StoreAnswer::Settled { id, has_happened } => {
                    self.settle_commit(id, has_happened, live)
                }
                StoreAnswer::Read(number, read) => self.conclude_read(number, read, live),
                StoreAnswer::Held(key) if !key.is_character() => self.note_service_held(&key),
                StoreAnswer::Collected(collected) => self.take_collected(collected, live),
                StoreAnswer::Held(key) => self.note_held(&key, live),
                StoreAnswer::Found(Filter::User(user), found) => {
                    self.calls.note_characters(&user, &found);
                    self.take_places(&user, &found, live);
                    self.read_for_lists(&user, &found, live);
                }
                StoreAnswer::Found(filter, found) => self.take_sweep(filter, found),
                StoreAnswer::Wanted(key, epoch) => self.note_wanted(&key, epoch, live),
                StoreAnswer::Lost(key, epoch) => self.note_lost(&key, epoch, live),
            }
        }
        if let Some(looked_up) = looked_up {
            self.conclude_lookups(looked_up, live);
        }
        self.finish_confirming();
    }

    /// The renewal to run now, if there is one. Exactly one [`Self::conclude_renewal`] must follow.
    pub fn next_renewal(&mut self) -> Option<Renewal> {
        self.lease.next_renewal(self.now, || {
            self.lookups.with_watched_holders(&self.queue.blockers() | &self.realm_services.watched)
        })
    }

    /// Takes the store's answer, or `None` after any failure.
    pub fn conclude_renewal(&mut self, counters: Option<Vec<Option<i64>>>) {
        self.lease.conclude(counters, self.now);
        self.note_leases();
        if self.lease_state == LeaseState::Lapsed && self.lease.is_valid(self.now) {
            self.start_confirming();
        }
    }

    /// Writes each record, since only the answer to a write shows whether it was taken during a lapse.
    fn start_confirming(&mut self) {
        for (key, holding) in &self.holdings {
            // The outcome of its commit tells the same of a record that is staked.
            if let Ownership::Held(epoch) | Ownership::Leaving(epoch) = holding.ownership {
                self.queue.write(key, epoch, Update::NOTHING, self.now);
            }
        }
        self.lease_state = LeaseState::Confirming(self.now);
        self.finish_confirming();
    }

    fn finish_confirming(&mut self) {
        if let LeaseState::Confirming(since) = self.lease_state
            && self.has_stored_up_to(since)
        {
            self.lease_state = LeaseState::Confirmed;
        }
    }

    /// Starts a holding, and claims its record.
    fn claim(&mut self, key: Key, owner: Owner, if_held: IfHeld) {
        assert!(self.phase.may_claim(), "a process that is ending claims {key}");
        self.queue.claim(key.clone(), if_held, self.now);
        let earlier = self.holdings.insert(key, Holding::new(owner));
        assert!(earlier.is_none(), "a record has two owners");
    }

    /// Ends a holding, and releases its record with this last change.
    fn release(&mut self, key: &Key, change: Change, is_online: Option<bool>) {
        self.end_holding(key, change, is_online);
    }

    /// Like [`Self::release`], and returns the owner.
    fn end_holding(&mut self, key: &Key, change: Change, is_online: Option<bool>) -> Owner {
        let holding = self.holdings.remove(key).expect("a holding ends once");
        if let Owner::Login(login) = &holding.owner {
            self.logins.remove(&(login.instance, login.handle));
        }
        if let Some(due) = holding.next_save {
            self.saves.remove(&(due, key.clone()));
        }
        self.portals.remove(key);
        self.mailboxes.end_holding(key);
        self.handovers.end_holding(key);
        if let Owner::RealmService(id) = &holding.owner {
            self.lookups.end_watch(&id.address());
        }
        match holding.ownership {
            Ownership::Claiming => self.queue.cancel_claim(key),
            Ownership::Held(epoch) | Ownership::Leaving(epoch) => {
                let update = Update { change, hold: Hold::Release, is_online };
                let sequence = self.queue.write(key, epoch, update, self.now);
                if is_online == Some(false) {
                    self.announce_once_stored(key, sequence);
                }
            }
            Ownership::Staked(_) => panic!("{key} is released while it is in a commit"),
        }
        if let Some(login) = holding.next_login {
            self.claim_for_login(key.clone(), login);
        }
        holding.owner
    }

    /// Ends a holding, and leaves its record's contents as they are.
    fn release_unchanged(&mut self, key: &Key) {
        self.release(key, Change::Keep, None);
    }

    fn report(&mut self, problem: String) {
        if self.problems.len() < MAX_PROBLEMS && !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    fn report_unusable(&mut self, key: &Key, what: &str, live: &mut Live) {
        live.host.stats.unusable_records += 1;
        self.report(format!("{key} {what}"));
    }

    /// What an operator should know of single records, since the last call.
    pub fn take_problems(&mut self) -> Vec<String> {
        std::mem::take(&mut self.problems)
    }

    pub fn is_store_down(&self) -> bool {
        self.queue.is_down(self.now)
    }

    pub fn report_queue(&self) -> StoreReport {
        let waited = self.queue.oldest().map_or(0, |since| self.now - since);
        StoreReport {
            is_down: self.is_store_down(),
            queue: self.queue.backlog() + self.lookups.unstored(),
            age: Duration::from_secs(waited) / TICKS_PER_SECOND,
            unstored: self.queue.unstored() + self.lookups.unstored(),
        }
    }

    /// Call this right after [`Self::advance`].
    pub fn check_invariants(&self, instances: &InstanceTable) {
        for entry in instances.awake() {
            for ListedCharacter { user, id, .. } in entry.instance.registry.list_characters() {
                let key = self.characters.get(&(entry.id(), id));
                assert!(key.is_some_and(|key| *key.user == *user), "{user:?} has no record");
            }
        }
        for (key, holding) in &self.holdings {
            let is_claiming = holding.ownership == Ownership::Claiming;
            assert_eq!(is_claiming, self.queue.is_claiming(key), "{key} and its claim disagree");
            if let Some(due) = holding.next_save {
                assert!(self.saves.contains(&(due, key.clone())), "{key} is never saved");
            }
            match &holding.owner {
                Owner::Login(it) => assert_eq!(self.logins[&(it.instance, it.handle)], *key),
                Owner::Departed(..) => {
                    assert!(holding.ownership.is_staked(), "{key} waits for nothing");
                }
                _ => {}
            }
        }
        let staked = self.holdings.values().filter(|holding| holding.ownership.is_staked());
        let parties = self.commits.values().map(PendingCommit::party_count);
        assert_eq!(staked.count(), parties.sum::<usize>(), "stakes and commits disagree");
    }
}

fn ticks_of(duration: Duration) -> u64 {
    ticks(duration).into()
}

/// Replaces each NUL, since PostgreSQL cannot store one in text.
pub(crate) fn without_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
