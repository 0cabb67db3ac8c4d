//! The service host runs the services, and carries mail between them, users and instances. It works
//! between ticks, and each process has one.

mod realm_services;

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, unbounded};
use fangate_backend::Batch;

use crate::address::{Address, Recipient, ServiceId};
use crate::call::{Call, CallResult};
use crate::id::{CreatureId, InstanceId};
use crate::instance::Outgoing;
use crate::instance::table::InstanceTable;
use crate::json_form::with_remedy;
use crate::mail::{Mail, MailClass};
use crate::profile::HookTimer;
use crate::realm_mail::{Directory, MailEvent, ServiceKind};
use crate::rule_limits::{COUNTER_NAMES, PER_SERVICE};
use crate::rules::erased::{AnyRules, catch_panic};
use crate::rules::service::{
    Availability, OpenRecords, Service, ServiceAccount, ServiceContext, ServiceFactory, Services,
};
use crate::stats::Stats;

struct RunningService {
    service: Box<dyn Service>,
    account: ServiceAccount,
}

pub(crate) struct ServiceHost {
    pub rules: AnyRules,
    pub timer: Arc<HookTimer>,
    /// The value of the setting `drop_fields`.
    pub drop_fields: Arc<[String]>,
    pub open: OpenRecords,
    pub directory: Arc<Directory>,
    services: BTreeMap<ServiceId, RunningService>,
    factories: BTreeMap<&'static str, ServiceFactory>,
    new_states: BTreeMap<&'static str, (u32, Vec<u8>)>,
    /// The services of the process whose [`Service::start`] is due.
    starting: BTreeSet<ServiceId>,
    /// Each service that has a timer, by the tick of its first.
    alarms: BTreeSet<(u64, ServiceId)>,
    /// The services of the realm that have run a hook since they were last saved.
    pub touched: BTreeSet<ServiceId>,
    /// Whether the process is sure that its services of the realm are still its own.
    pub owns_realm_services: bool,
    /// This channel needs no bound of its own: each open [`Answer`](crate::Answer) adds one mail, and the
    /// number of open answers is limited.
    answers: Receiver<Mail>,
    pub answer_sender: Sender<Mail>,
    /// What the next round carries.
    waiting: Outgoing,
    /// The messages that services have published on named channels.
    pub announcements: Batch,
    pub counts: BTreeMap<&'static str, u64>,
    pub gauges: BTreeMap<&'static str, f64>,
    /// The counts since the world last added them to its own.
    pub stats: Stats,
    /// The number of the last tick.
    pub tick: u64,
}

impl ServiceHost {
    pub fn new(rules: &AnyRules, timer: Arc<HookTimer>, drop_fields: &[String]) -> Self {
        let mut added = Services::new();
        rules.services(&mut added);
        let mut services = BTreeMap::new();
        let mut starting = BTreeSet::new();
        for (name, service) in added.single {
            let mut account = ServiceAccount::default();
            if added.directory.0[name] == ServiceKind::Process {
                starting.insert(ServiceId::named(name));
            } else {
                account.availability = Availability::Closed;
            }
            services.insert(ServiceId::named(name), RunningService { service, account });
        }
        let (answer_sender, answers) = unbounded();
        Self {
            rules: rules.clone(),
            timer,
            drop_fields: drop_fields.into(),
            open: OpenRecords::default(),
            directory: Arc::new(added.directory),
            services,
            factories: added.keyed,
            new_states: added.new_states,
            starting,
            alarms: BTreeSet::new(),
            touched: BTreeSet::new(),
            owns_realm_services: false,
            answers,
            answer_sender,
            waiting: Outgoing::default(),
            announcements: Batch::new(),
            counts: BTreeMap::new(),
            gauges: BTreeMap::new(),
            stats: Stats::default(),
            tick: 0,
        }
    }

    #[inline]
    pub fn collect(&mut self, outgoing: &mut Outgoing) {
        self.waiting.mail.append(&mut outgoing.mail);
        self.waiting.counted.append(&mut outgoing.counted);
        self.waiting.gauged.append(&mut outgoing.gauged);
        self.waiting.realm_mail.append(&mut outgoing.realm_mail);
        self.open.commits.append(&mut outgoing.commits);
    }

    pub fn take_mail_events(&mut self) -> Vec<MailEvent> {
        std::mem::take(&mut self.waiting.realm_mail)
    }

    /// Sends news from the engine with the next round.
    pub fn notify(&mut self, recipient: Address, value: impl Any + Send) {
        self.waiting.mail.push(Mail::notice(recipient, value));
    }

    /// Whether any mail has yet to be carried.
    pub fn has_mail(&self) -> bool {
        !self.waiting.mail.is_empty()
    }

    /// Returns the services of the process that save themselves, and holds their mail until each is
    /// [loaded](Self::load).
    pub fn hold_saved_services(&mut self) -> Vec<&'static str> {
        let directory = self.directory.clone();
        let mut saved = Vec::new();
        for (name, _) in directory.0.iter().filter(|(_, kind)| **kind == ServiceKind::Process) {
            let id = ServiceId::named(name);
            let is_held = matches!(self.account(&id).availability, Availability::Loading(_));
            if is_held || self.save(&id).is_some() {
                self.set_availability(&id, Availability::Loading(Vec::new()));
                saved.push(*name);
            }
        }
        saved
    }

    /// A service's version and state, or `None` unless the service is ready and saves itself.
    pub fn save(&mut self, id: &ServiceId) -> Option<(u32, Vec<u8>)> {
        let RunningService { service, account } = self.services.get(id)?;
        if !matches!(account.availability, Availability::Ready) {
            return None;
        }
        let name = self.directory.listed_name(id);
        let save = || self.timer.time_service(name, id.key.as_deref(), "save", || service.save());
        catch_panic(&mut self.stats, || Some((service.version(), save()?))).flatten()
    }

    /// Gives a service its stored version and state, if there are any, and then its mail. After an error
    /// the service is closed.
    pub fn load(&mut self, id: &ServiceId, saved: Option<(u32, &[u8])>) -> Result<(), String> {
        self.set_availability(id, Availability::Ready);
        if !self.directory.is_realm_service(id) {
            self.starting.insert(id.clone());
        }
        let Some((version, bytes)) = saved else { return Ok(()) };
        let drop_fields = self.drop_fields.clone();
        let load = |service: &mut dyn Service, cx: &mut ServiceContext| {
            if version == service.version() {
                if let Some(form) = service.json_form() {
                    form.check_fields(bytes, &drop_fields).map_err(|error| error.to_string())?;
                }
                return service.load(cx, bytes);
            }
            let migrated = service.migrate(version, bytes);
            service.load(cx, &migrated.ok_or(format!("it cannot migrate version {version}"))?)
        };
        let outcome = self.call(id, "load", load).unwrap_or(Err("it panicked".into()));
        outcome.map_err(with_remedy).inspect_err(|_| self.close(id))
    }

    /// Runs [`Service::start`], if the service is ready.
    pub fn start(&mut self, id: &ServiceId) {
        if matches!(self.account(id).availability, Availability::Ready) {
            self.call(id, "start", |service, cx| service.start(cx));
        }
    }

    /// Whether a service that runs here has been loaded, and is not closed.
    pub fn is_ready(&self, id: &ServiceId) -> bool {
        matches!(self.services[id].account.availability, Availability::Ready)
    }

    /// Runs [`Service::call`]. Returns `None` if that panics.
    pub fn call_for_operator(&mut self, id: &ServiceId, call: &Call) -> Option<CallResult> {
        if self.starting.remove(id) {
            self.start(id);
        }
        self.call(id, "call", |service, cx| service.call(cx, call))
    }

    /// Sends all further mail for a service back, so that nothing changes state which is not saved.
    pub fn close(&mut self, id: &ServiceId) {
        self.set_availability(id, Availability::Closed);
    }

    fn set_availability(&mut self, id: &ServiceId, availability: Availability) {
        let before = std::mem::replace(&mut self.account(id).availability, availability);
        if let Availability::Loading(held) = before {
            self.waiting.mail.splice(..0, held);
        }
    }

    fn account(&mut self, id: &ServiceId) -> &mut ServiceAccount {
        &mut self.services.get_mut(id).expect("the service has been added").account
    }

    /// Carries one round of mail, after a tick. What services post to each other waits for the next
    /// round, so that a round always ends.
    pub fn run(&mut self, instances: &mut InstanceTable) {
        for id in std::mem::take(&mut self.starting) {
            self.start(&id);
        }
        let mut round = std::mem::take(&mut self.waiting.mail);
        round.extend(self.answers.try_iter().take(self.answers.len()));
        for mail in round {
            self.carry(mail, instances);
        }
        self.fire_timers(instances);
        for mail in std::mem::take(&mut self.waiting.mail) {
            if matches!(mail.destination(), Recipient::Service(_)) {
                self.waiting.mail.push(mail);
            } else {
                self.carry(mail, instances);
            }
        }
        for (name, amount) in self.waiting.counted.drain(..) {
            if self.counts.len() < COUNTER_NAMES || self.counts.contains_key(name) {
                let count = self.counts.entry(name).or_default();
                *count = count.saturating_add(amount);
            }
        }
        for (name, value) in self.waiting.gauged.drain(..) {
            if self.gauges.len() < COUNTER_NAMES || self.gauges.contains_key(name) {
                self.gauges.insert(name, value);
            }
        }
    }

    fn fire_timers(&mut self, instances: &mut InstanceTable) {
        let due = self.alarms.iter().take_while(|(due, _)| *due <= self.tick);
        for id in Vec::from_iter(due.map(|(_, id)| id.clone())) {
            while let Some(mail) = self.take_due_timer(&id) {
                self.carry(mail, instances);
            }
            self.set_alarm(&id);
        }
    }

    fn take_due_timer(&mut self, id: &ServiceId) -> Option<Mail> {
        let must_wait =
            !self.owns_realm_services || self.has_panicked(id) || self.is_backlogged(id);
        if must_wait && self.directory.is_realm_service(id) {
            return None;
        }
        let tick = self.tick;
        Some(self.account(id).timers.first_entry().filter(|it| it.key().due <= tick)?.remove())
    }

    /// Brings the service's entry in `alarms` up to date.
    fn set_alarm(&mut self, id: &ServiceId) {
        let account = self.account(id);
        let first = account.timers.first_key_value().map(|(timer, _)| timer.due);
        let before = std::mem::replace(&mut account.alarm, first);
        if before == first {
            return;
        }
        if let Some(due) = before {
            self.alarms.remove(&(due, id.clone()));
        }
        self.alarms.extend(first.map(|due| (due, id.clone())));
    }

    fn carry(&mut self, mail: Mail, instances: &mut InstanceTable) {
        let outcome = match mail.destination() {
            Recipient::Service(id) => self.serve(&id.clone(), mail),
            Recipient::Creature(instance, id) => deliver(instance.zip(Some(*id)), mail, instances),
            Recipient::User(user) => deliver(instances.find_user(user), mail, instances),
            Recipient::Character(key) => {
                let is_meant = |(instance, id): &(InstanceId, CreatureId)| {
                    let entry = instances.peek(*instance);
                    entry.is_some_and(|entry| entry.instance.is_character(*id, &key.name))
                };
                deliver(instances.find_user(&key.user).filter(is_meant), mail, instances)
            }
            Recipient::InProcess(_) => Err(mail),
        };
        if let Err(undelivered) = outcome {
            self.send_back(undelivered);
        }
    }

    /// Returns mail to its sender in this process, if it is of a class that comes back.
    pub fn send_back(&mut self, mail: Mail) {
        match mail.into_returned() {
            Some(returned) => {
                self.stats.mail_returned += 1;
                self.waiting.mail.push(returned);
            }
            None => self.stats.mail_dropped += 1,
        }
    }

    fn serve(&mut self, id: &ServiceId, mut mail: Mail) -> Result<(), Mail> {
        let class = mail.0.class;
        // A post never reaches a service of the realm. Otherwise it would work only for as long as the
        // service happens to run in this process.
        if class == MailClass::Post && self.directory.is_realm_service(id) {
            return Err(mail);
        }
        let Some(RunningService { account, .. }) = self.services.get_mut(id) else {
            return Err(mail);
        };
        if let Availability::Loading(held) = &mut account.availability
            && held.len() < PER_SERVICE
        {
            held.push(mail);
            return Ok(());
        }
        if class == MailClass::Answer {
            // A keyed service may have been stopped and made anew since it asked.
            account.open_answers = account.open_answers.saturating_sub(1);
        }
        if !matches!(account.availability, Availability::Ready) {
            return Err(mail);
        }
        mail.0.neighbour = None;
        self.call_with_mail(id, mail).unwrap_or(Ok(()))
    }

    fn call_with_mail(&mut self, id: &ServiceId, mail: Mail) -> Option<Result<(), Mail>> {
        self.call(id, mail.0.type_name, |service, cx| {
            if mail.0.class != MailClass::Returned {
                return service.mail(cx, mail);
            }
            service.returned(cx, mail);
            Ok(())
        })
    }

    /// Runs a hook of a service, and returns `None` if it panics. A service of the realm then takes no
    /// mail until its last saved state is loaded again. `detail` tells the profile what the call is for.
    fn call<R>(
        &mut self,
        id: &ServiceId,
        detail: &'static str,
        run: impl FnOnce(&mut dyn Service, &mut ServiceContext) -> R,
    ) -> Option<R> {
        let RunningService { service, account } =
            self.services.get_mut(id).expect("the service has been added");
        if account.last_call != self.tick {
            account.last_call = self.tick;
            account.posted_in_tick = 0;
        }
        let mut stats = Stats::default();
        let cx = &mut ServiceContext {
            id,
            tick: self.tick,
            account,
            directory: &self.directory,
            outgoing: &mut self.waiting,
            announcements: &mut self.announcements,
            answers: &self.answer_sender,
            stats: &mut stats,
            open: &mut self.open,
        };
        let name = self.directory.listed_name(id);
        let outcome = self.timer.time_service(name, id.key.as_deref(), detail, || {
            catch_panic(&mut self.stats, || run(&mut **service, cx))
        });
        self.stats.absorb(&mut stats);
        self.set_alarm(id);
        if self.directory.is_realm_service(id) {
            self.touched.insert(id.clone());
            if outcome.is_none() {
                self.set_availability(id, Availability::Loading(Vec::new()));
            }
        }
        outcome
    }
}

/// Delivers mail to a creature. The error returns the mail if nobody is at `place`.
fn deliver(
    place: Option<(InstanceId, CreatureId)>,
    mail: Mail,
    instances: &mut InstanceTable,
) -> Result<(), Mail> {
    let Some((instance, id)) = place else { return Err(mail) };
    let Some(instance) = instances.instance(instance) else { return Err(mail) };
    instance.deliver(id, mail);
    Ok(())
}
