//! How a holding starts and ends, and what follows when the store grants a record, says that another
//! process wants it, or says that it is lost. Each step depends on whom the record is held for.

use fangate_map_records::{Change, Contents, Hold, IfHeld, Key};

use super::holding::{Holding, Owner, Ownership};
use super::queue::Update;
use super::{Ending, Live, Persistence};
use crate::lookups::LookupError;

impl Persistence {
    /// Starts a holding, and claims its record.
    pub(super) fn claim(&mut self, key: Key, owner: Owner, if_held: IfHeld) {
        assert!(self.phase.may_claim(), "a process that is ending claims {key}");
        self.queue.claim(key.clone(), if_held, self.now);
        let earlier = self.holdings.insert(key, Holding::new(owner));
        assert!(earlier.is_none(), "a record has two owners");
    }

    /// Ends a holding, releases its record with this last change, and returns its owner.
    pub(super) fn release(&mut self, key: &Key, change: Change, is_online: Option<bool>) -> Owner {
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
    pub(super) fn release_unchanged(&mut self, key: &Key) {
        self.release(key, Change::Keep, None);
    }

    pub(super) fn take_grant(
        &mut self,
        key: &Key,
        epoch: i64,
        contents: Option<Contents>,
        was_forced: bool,
        live: &mut Live,
    ) {
        // An earlier answer of the same round may have ended the holding, and perhaps begun another.
        let holding = self.holdings.get_mut(key).filter(|_| !self.queue.is_claiming(key));
        let Some(holding) = holding else {
            self.queue.write(key, epoch, Update::RELEASE, self.now);
            return;
        };
        holding.ownership = Ownership::Held(epoch);
        match holding.owner {
            Owner::Login(ref mut login) => {
                login.stored = contents;
                self.advance_login(key, live);
            }
            Owner::Job(_) => self.run_job(key, epoch, contents, live),
            Owner::MapName => self.note_name_granted(key),
            Owner::Instance(id) => self.take_instance_record((key, epoch), id, contents, live),
            Owner::Service(name) => self.note_service_record(name, key, contents, live),
            Owner::RealmService(ref id) => {
                let id = id.clone();
                self.start_realm_service(&id, contents, live);
            }
            Owner::ProcessMailbox => self.send_awaiting_mail(live),
            Owner::Record(ref name) => {
                let name = name.clone();
                self.open_record(key, &name, contents, live);
            }
            Owner::Abandoned { .. } => self.clear_abandoned(key, contents, was_forced, live),
            Owner::Character(..) | Owner::Departed(..) => {
                unreachable!("a character has its record")
            }
        }
    }

    /// Handles a claim that the database has failed for this one record. Only the record's owner is
    /// affected.
    pub(super) fn take_failed_claim(&mut self, key: &Key, cause: &str, live: &mut Live) {
        let holding = self.holdings.get(key).filter(|_| !self.queue.is_claiming(key));
        let Some(holding) = holding else { return };
        match holding.owner {
            Owner::Login(_) => {
                // The database's words are for the operator, and not for the player.
                self.refuse_login(key, "the stored character cannot be read", live);
            }
            Owner::Job(_) => self.cancel_job(key, LookupError::Unusable, live),
            Owner::MapName => self.end(Ending::Failed(format!("{key} is unusable: {cause}")), live),
            Owner::Instance(id) => self.open_unsaved_instance(key, id, live),
            Owner::Service(name) => self.close_service(name, live),
            Owner::RealmService(ref id) => self.give_up_service(&id.clone(), live),
            Owner::Record(_) => self.start_release(key, live),
            Owner::Abandoned { .. } | Owner::ProcessMailbox => self.release_unchanged(key),
            Owner::Character(..) | Owner::Departed(..) => {
                unreachable!("a character has its record")
            }
        }
        self.report_unusable(key, &format!("cannot be claimed: {cause}"), live);
    }

    /// The store says that this process holds a record for which it has no holding. A claim was granted
    /// after the process had given it up, and the answer was lost.
    pub(super) fn release_forgotten(&mut self, key: &Key, epoch: i64) {
        if !self.queue.has_write(key) {
            self.queue.write(key, epoch, Update::RELEASE, self.now);
        }
    }

    /// Another process asks for a record.
    pub(super) fn note_wanted(&mut self, key: &Key, epoch: i64, live: &mut Live) {
        let Some(holding) = self.holdings.get(key) else {
            self.release_forgotten(key, epoch);
            return;
        };
        if holding.ownership.epoch() != Some(epoch) {
            return;
        }
        match holding.owner {
            Owner::MapName => self.end(Ending::HandedOver, live),
            // These records are released when the process hands its maps over. That is after the
            // characters have left, since their owners must still see the characters' last actions.
            Owner::Instance(_) | Owner::Service(_) | Owner::ProcessMailbox => {}
            Owner::Record(ref name) if self.waiting_commits.keeps(name, self.now) => {}
            _ => self.start_release(key, live),
        }
    }

    /// The store has refused a write, since another process has the record.
    pub(super) fn note_lost(&mut self, key: &Key, epoch: i64, live: &mut Live) {
        let holding = self.holdings.get(key).filter(|it| it.ownership.epoch() == Some(epoch));
        match holding.map(|holding| &holding.owner) {
            Some(Owner::MapName | Owner::Instance(_) | Owner::Service(_)) => {
                self.end(Ending::HandedOver, live);
            }
            Some(_) => self.start_release(key, live),
            None => {}
        }
    }

    /// Starts to end a holding. Some owners take several ticks to finish, and calling this again
    /// meanwhile is harmless.
    pub(super) fn start_release(&mut self, key: &Key, live: &mut Live) {
        let Some(holding) = self.holdings.get(key) else { return };
        match holding.owner {
            Owner::Login(_) => self.replace_login(key, live),
            Owner::Job(_) => self.cancel_job(key, LookupError::InUse, live),
            Owner::Character(instance, id) => self.evict(key, instance, id, live),
            Owner::Record(ref name) => self.close_record(key, &name.clone(), live),
            // This holding ends when its commit is settled.
            Owner::Departed(..) if holding.ownership.is_staked() => {}
            Owner::Departed(..) | Owner::Instance(_) | Owner::Service(_) => {
                self.save_and_release(key, live);
            }
            Owner::RealmService(ref id) => self.yield_realm_service(&id.clone(), live),
            Owner::ProcessMailbox => {
                self.take_mail_events(live);
                self.release_unchanged(key);
            }
            Owner::MapName | Owner::Abandoned { .. } => self.release_unchanged(key),
        }
    }
}
