//! Everything that concerns the store: which records this process holds and for whom, when they are
//! written, and when they are let go.
//!
//! The store alone decides who owns a character, a service or a map's name. Within this process each
//! record has one [`Holding`], from its claim until its last write is queued. A newer login for the same
//! record waits in that holding, so two copies never live in one process.
//!
//! All of this runs between ticks. This module makes [`rounds`] and [`renewals`] and takes their answers,
//! and whoever drives the world carries those to a database.

mod calls;
mod commits;
mod deploy;
mod handover;
mod holding;
mod inspection;
mod instances;
mod invariants;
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
mod renewals;
mod reports;
mod rounds;
mod saves;
mod selection;
mod services;
mod single_claim;
mod sweep;
mod waiting_commits;
mod writes;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fangate_backend::Handle;
use fangate_map_messages::TICKS_PER_SECOND;
use fangate_map_records::{Holder, Identity, Key};
use hashbrown::HashMap;

use self::calls::Calls;
use self::commits::PendingCommit;
pub(crate) use self::deploy::prove;
pub use self::deploy::{Proof, check_game};
use self::handover::Handovers;
use self::holding::Holding;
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
use self::queue::RequestQueue;
use self::realm_services::RealmServices;
use self::rejoin::Rejoin;
use self::renewals::LeaseState;
pub use self::reports::StoreReport;
use self::selection::{Screen, Selections};
use self::services::ServiceSearch;
pub use self::services::record_key;
pub(crate) use self::services::record_name;
pub use self::single_claim::SingleClaim;
use self::sweep::Sweep;
use self::waiting_commits::WaitingCommits;
use crate::characters::Notice;
use crate::content::ticks;
use crate::id::{CreatureId, InstanceId};
use crate::instance::table::InstanceTable;
use crate::service_host::ServiceHost;
use crate::settings::Settings;

const SECOND: u64 = TICKS_PER_SECOND as u64;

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

/// The live state that records are made from, and loaded into.
pub(crate) struct Live<'a> {
    pub instances: &'a mut InstanceTable,
    pub host: &'a mut ServiceHost,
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
}

fn ticks_of(duration: Duration) -> u64 {
    ticks(duration).into()
}

/// Replaces each NUL, since PostgreSQL cannot store one in text.
pub(crate) fn without_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
