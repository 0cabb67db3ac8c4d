//! Which of the realm's services run in this process, and how they are saved.
//!
//! A service runs where its record is held. Every process waits for the record of each service that is not
//! keyed, so one of them takes it as soon as it is released or its holder's lease has run out. A keyed
//! service is claimed only when it has mail.

use std::collections::{BTreeMap, BTreeSet};

use fangate_map_records::{Change, Contents, Hold, Holder, IfHeld, Key, MAX_RECORD_BYTES};

use super::holding::Owner;
use super::mailboxes::open;
use super::pending_mail::Dependence;
use super::queue::Update;
use super::services::{contents_of, saved_state};
use super::{Live, Persistence, SECOND};
use crate::address::ServiceId;
use crate::realm_mail::{Reading, ServiceKind};
use crate::rule_limits::PER_SERVICE;

/// A keyed service stops after this long without anything to do.
const IDLE_TICKS: u64 = 30 * SECOND;
/// A service that cannot run here is left to other processes for this long, since they may have other
/// rules.
const UNUSABLE_TICKS: u64 = 10 * SECOND;
/// A record that another process has asked for is not claimed again for this long, so that the other
/// process can take it.
const WANTED_TICKS: u64 = SECOND;
/// After a rollback, a service is saved after each mail for this long, so that another rollback undoes
/// only one mail.
const CAUTIOUS_TICKS: u64 = 10 * SECOND;
/// Saving after each mail is expensive, so such a service reads no more mail than this in a tick.
const CAUTIOUS_MAIL_PER_TICK: usize = 16;

struct Running {
    /// Its state as last written, or as it was loaded.
    saved: Contents,
    has_contents: bool,
    cautious_until: u64,
}

#[derive(Default)]
pub(super) struct RealmServices {
    running: BTreeMap<ServiceId, Running>,
    /// The tick before which each of these services must not be claimed.
    pauses: BTreeMap<ServiceId, u64>,
    /// The other processes that have unread mail for their services, and so may have died.
    pub watched: BTreeSet<Holder>,
    next_sweep: u64,
}

impl RealmServices {
    pub fn is_running(&self, id: &ServiceId) -> bool {
        self.running.contains_key(id)
    }
}

/// Starting and stopping.
impl Persistence {
    pub fn running_realm_services(&self) -> impl Iterator<Item = &ServiceId> {
        self.realm_services.running.keys()
    }

    /// Once a second, claims what should run and stops what is idle.
    pub(super) fn place_realm_services(&mut self, live: &mut Live) {
        let now = self.now;
        if self.sweep.is_none() || now < self.realm_services.next_sweep {
            return;
        }
        self.realm_services.next_sweep = now + SECOND;
        self.realm_services.pauses.retain(|_, until| now < *until);
        for id in live.host.single_realm_services() {
            self.claim_service(id);
        }
        // A process that is ending claims nothing, and its services may then still have notes for the realm's.
        if live.host.directory.0.values().any(|kind| *kind != ServiceKind::Process) {
            self.claim_process_mailbox();
        }
        let Some(since) = live.host.tick.checked_sub(IDLE_TICKS) else { return };
        let keyed = self.running_realm_services().filter(|id| id.key.is_some());
        for id in Vec::from_iter(keyed.filter(|id| live.host.is_idle_since(id, since)).cloned()) {
            let key = id.record_key();
            if !self.mailboxes.inboxes.contains_key(&key) && !self.queue.has_write(&key) {
                self.release_realm_service(&id, live);
            }
        }
    }

    pub(super) fn claim_service(&mut self, id: ServiceId) {
        let key = id.record_key();
        let is_paused = self.realm_services.pauses.contains_key(&id);
        if self.phase.may_claim() && !is_paused && !self.holdings.contains_key(&key) {
            self.claim(key, Owner::RealmService(id), IfHeld::Wait);
        }
    }

    /// Claims the keyed services that have mail, and that no living process holds.
    pub(super) fn claim_services_with_mail(
        &mut self,
        with_mail: &[(Key, Option<Holder>)],
        live: &Live,
    ) {
        self.realm_services.watched.clear();
        let expired = self.lease.expired();
        for (key, holder) in with_mail {
            let is_keyed = |id: &_| live.host.directory.kind_of(id) == Some(ServiceKind::Keyed);
            let Some(id) = ServiceId::of_record(key).filter(is_keyed) else { continue };
            self.realm_services.watched.extend(*holder);
            let is_free = holder.is_none_or(|holder| expired.iter().any(|it| it.holder == holder));
            if is_free && self.realm_services.running.len() < PER_SERVICE {
                self.claim_service(id);
            }
        }
    }

    /// Another process has been quicker to claim a keyed service, and reads its mail.
    pub(super) fn note_service_held(&mut self, key: &Key) {
        let owner = self.holdings.get(key).map(|holding| &holding.owner);
        if matches!(owner, Some(Owner::RealmService(id)) if id.key.is_some()) {
            self.release_unchanged(key);
        }
    }

    pub(super) fn start_realm_service(
        &mut self,
        id: &ServiceId,
        contents: Option<Contents>,
        live: &mut Live,
    ) {
        let has_contents = contents.is_some();
        let saved = contents.unwrap_or_else(|| contents_of(live.host.new_state(id).clone()));
        let running = Running { saved, has_contents, cautious_until: 0 };
        self.realm_services.running.insert(id.clone(), running);
        if self.load_saved_state(id, live) {
            self.plan_first_save(&id.record_key());
        }
    }

    /// Loads and starts a service. Returns false if that fails, and the service has then been released.
    fn load_saved_state(&mut self, id: &ServiceId, live: &mut Live) -> bool {
        let saved = saved_state(&self.realm_services.running[id].saved);
        let mut outcome = live.host.load_realm_service(id, saved);
        if outcome.is_ok() {
            live.host.start(id);
            if live.host.has_panicked(id) {
                outcome = Err("it panicked".into());
            }
        }
        let Err(cause) = outcome else { return true };
        let what = format!("cannot be loaded, so the mail for {id} waits: {cause}");
        self.report_unusable(&id.record_key(), &what, live);
        self.give_up_service(id, live);
        false
    }

    /// Releases a service without saving it, and does not claim it for a while.
    pub(super) fn give_up_service(&mut self, id: &ServiceId, live: &mut Live) {
        self.realm_services.pauses.insert(id.clone(), self.now + UNUSABLE_TICKS);
        self.end_service(id, Change::Keep, live);
    }

    /// Like [`Self::release_realm_service`], for one whose record somebody else has asked for.
    pub(super) fn yield_realm_service(&mut self, id: &ServiceId, live: &mut Live) {
        self.realm_services.pauses.insert(id.clone(), self.now + WANTED_TICKS);
        self.release_realm_service(id, live);
    }

    /// Saves a service, and releases its record.
    pub(super) fn release_realm_service(&mut self, id: &ServiceId, live: &mut Live) {
        let mut change = Change::Keep;
        if self.realm_services.is_running(id)
            && let Ok(last) = self.change_of_service(id, live)
        {
            // Mail can be sent to any key, so a keyed service that never changed its state must leave no
            // record. A record that has had contents stays, since its name and its scores would be
            // deleted with it.
            let is_unused = id.key.is_some() && !self.realm_services.running[id].has_contents;
            change = if is_unused { Change::Delete } else { last };
        }
        self.end_service(id, change, live);
    }

    fn end_service(&mut self, id: &ServiceId, change: Change, live: &mut Live) {
        self.take_mail_events(live);
        self.release(&id.record_key(), change, None);
        self.realm_services.running.remove(id);
        live.host.stop_realm_service(id);
    }
}

/// Reading and saving.
impl Persistence {
    pub(super) fn hand_to_service(&mut self, key: &Key, id: &ServiceId, live: &mut Live) {
        let saves_each_mail = self.now < self.realm_services.running[id].cautious_until;
        // What its timers have done since the last round must not be blamed on the first mail.
        if (saves_each_mail || live.host.has_panicked(id)) && !self.save_service(id, live) {
            return;
        }
        for _ in 0..if saves_each_mail { CAUTIOUS_MAIL_PER_TICK } else { usize::MAX } {
            let Some(inbox) = self.mailboxes.inboxes.get_mut(key) else { return };
            if live.host.is_backlogged(id) {
                return;
            }
            let stored = inbox.waiting.pop_front().expect("an empty inbox is removed");
            if inbox.waiting.is_empty() {
                self.mailboxes.inboxes.remove(key);
            }
            let (ticket, mail) = open(&stored);
            let reading = mail.map_or(Reading::Refused, |mail| live.host.read_stored(id, mail));
            live.host.touched.insert(id.clone());
            let has_panicked = live.host.has_panicked(id);
            if !has_panicked {
                self.note_read(&ticket, reading, Dependence::OnState, live);
            }
            if (has_panicked || saves_each_mail) && !self.save_service(id, live) {
                if self.realm_services.is_running(id) {
                    self.note_read(&ticket, Reading::Refused, Dependence::None, live);
                }
                return;
            }
        }
    }

    /// Saves each service that has run a hook, once for all that it has read since the last round.
    pub(super) fn save_touched_services(&mut self, live: &mut Live) {
        for id in std::mem::take(&mut live.host.touched) {
            self.save_service(&id, live);
        }
    }

    /// Queues a write of the service, if it has changed or has mail. Returns false if the service cannot
    /// be saved, and has been rolled back to its last saved state.
    pub(super) fn save_service(&mut self, id: &ServiceId, live: &mut Live) -> bool {
        let key = id.record_key();
        match self.change_of_service(id, live) {
            Ok(change) => {
                if change != Change::Keep || self.queue.mail_dependence(&key).is_some() {
                    let epoch = self.holdings[&key].ownership.epoch().expect("it runs");
                    let update = Update { change, hold: Hold::Keep, is_online: None };
                    self.queue.write(&key, epoch, update, self.now);
                }
                true
            }
            Err(cause) => {
                self.report_unusable(
                    &key,
                    &format!("goes back to its last saved state: {cause}"),
                    live,
                );
                self.roll_back(id, live);
                false
            }
        }
    }

    /// The caller must queue a write with this change, if it has contents.
    fn change_of_service(&mut self, id: &ServiceId, live: &mut Live) -> Result<Change, String> {
        self.take_mail_events(live);
        let contents = contents_of(live.host.save(id).ok_or("its service has panicked")?);
        let length = contents.bytes.len();
        if length > MAX_RECORD_BYTES {
            return Err(format!("it would have {length} bytes, and the limit is 1 MiB"));
        }
        let key = id.record_key();
        let dependence = self.queue.mail_dependence(&key);
        let running = self.realm_services.running.get_mut(id).expect("it runs");
        if contents == running.saved && dependence != Some(Dependence::OnWrite) {
            if dependence.is_some() {
                self.queue.pending_mail(&key).note_state_unchanged();
            }
            return Ok(Change::Keep);
        }
        running.saved = contents.clone();
        running.has_contents = true;
        Ok(Change::Put(contents))
    }

    /// Undoes all that a service has done since it was last saved, as a crash would. The store still has
    /// the mail that it read meanwhile, and brings it again.
    fn roll_back(&mut self, id: &ServiceId, live: &mut Live) {
        let key = id.record_key();
        if self.queue.mail_dependence(&key).is_some() {
            self.queue.pending_mail(&key).forget_state();
        }
        self.mailboxes.inboxes.remove(&key);
        let running = self.realm_services.running.get_mut(id).expect("it runs");
        running.cautious_until = self.now + CAUTIOUS_TICKS;
        self.load_saved_state(id, live);
    }
}
