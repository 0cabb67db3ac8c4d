//! The services of the realm, for as long as they run in this process. The persistence module decides
//! when that is.

use super::{RunningService, ServiceHost};
use crate::address::ServiceId;
use crate::mail::{Mail, MailClass};
use crate::realm_mail::{Reading, ServiceKind};
use crate::rule_limits::BACKLOG_PER_SERVICE;
use crate::rules::erased::catch_panic;
use crate::rules::service::{Availability, ServiceAccount};

impl ServiceHost {
    /// The services of the realm that are not keyed, and so always run somewhere.
    pub fn single_realm_services(&self) -> impl Iterator<Item = ServiceId> {
        let single = self.directory.0.iter().filter(|(_, kind)| **kind == ServiceKind::Realm);
        single.map(|(name, _)| ServiceId::named(name))
    }

    /// Gives a service of the realm this version and state, without starting it.
    /// After an error it is stopped.
    pub fn load_realm_service(
        &mut self,
        id: &ServiceId,
        saved: (u32, &[u8]),
    ) -> Result<(), String> {
        if let Some(make) =
            self.factories.get(&*id.name).filter(|_| !self.services.contains_key(id))
        {
            let service = catch_panic(&mut self.stats, make).ok_or("making it panicked")?;
            let account = ServiceAccount::default();
            self.services.insert(id.clone(), RunningService { service, account });
        }
        self.cancel_timers(id);
        self.load(id, Some(saved)).inspect_err(|_| self.stop_realm_service(id))
    }

    /// The version and the state that a service of the realm has before its first mail.
    pub fn new_state(&self, id: &ServiceId) -> &(u32, Vec<u8>) {
        &self.new_states[&*id.name]
    }

    /// Ends a service's timers, and closes its records. Only a keyed one can be made again, so any other
    /// is kept for the next time that this process is to run it.
    pub fn stop_realm_service(&mut self, id: &ServiceId) {
        if !self.services.contains_key(id) {
            return;
        }
        self.close(id);
        self.cancel_timers(id);
        self.touched.remove(id);
        if std::mem::take(&mut self.account(id).has_opened_records) {
            self.open.close_all_of(&id.address());
        }
        if id.key.is_some() {
            self.services.remove(id);
        }
    }

    fn cancel_timers(&mut self, id: &ServiceId) {
        self.account(id).timers.clear();
        self.set_alarm(id);
    }

    /// Whether a panic has left a service of the realm in a state that must not be used or saved.
    pub fn has_panicked(&self, id: &ServiceId) -> bool {
        let availability = self.services.get(id).map(|it| &it.account.availability);
        matches!(availability, Some(Availability::Loading(_)))
    }

    /// Whether the service has run no hook since this tick, and has none to come.
    pub fn is_idle_since(&self, id: &ServiceId, tick: u64) -> bool {
        let account = &self.services[id].account;
        account.last_call <= tick && account.timers.is_empty() && account.open_answers == 0
    }

    /// A service reads nothing from the store and fires no timer while over half of its backlog is used,
    /// so that a hook can count on the other half.
    pub fn is_backlogged(&self, id: &ServiceId) -> bool {
        self.services.get(id).is_some_and(|it| it.account.backlog.bytes() > BACKLOG_PER_SERVICE / 2)
    }

    /// Hands mail from the store to a service at once, and returns what the service made of it.
    pub fn read_stored(&mut self, id: &ServiceId, mail: Mail) -> Reading {
        let availability = self.services.get(id).map(|it| &it.account.availability);
        if !matches!(availability, Some(Availability::Ready))
            || mail.0.class == MailClass::ForClient
        {
            return Reading::NotThere;
        }
        match self.call_with_mail(id, mail) {
            Some(Ok(())) => Reading::Accepted,
            Some(Err(_)) | None => Reading::Refused,
        }
    }
}
