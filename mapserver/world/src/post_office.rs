//! Between ticks: runs the services, and carries mail between them, users and instances. A process
//! has one.

use std::any::Any;
use std::collections::BTreeMap;

use crossbeam_channel::{Receiver, Sender, unbounded};

use crate::id::{CreatureId, InstanceId};
use crate::instance::Outgoing;
use crate::instance::table::InstanceTable;
use crate::mail::{Address, Mail, MailClass, Recipient};
use crate::rule_limits::{COUNTER_NAMES, PER_SERVICE};
use crate::rules::erased::{AnyRules, catch_panic};
use crate::rules::service::{
    Availability, OpenRecords, Service, ServiceAccount, ServiceContext, Services,
};
use crate::stats::Stats;

pub(crate) struct PostOffice {
    pub rules: AnyRules,
    pub open: OpenRecords,
    services: BTreeMap<&'static str, (Box<dyn Service>, ServiceAccount)>,
    /// Each open [`Answer`](crate::Answer) adds one mail, and those are limited.
    answers: Receiver<Mail>,
    pub answer_sender: Sender<Mail>,
    /// What the next round carries.
    waiting: Outgoing,
    pub counts: BTreeMap<&'static str, u64>,
    /// Its owner moves these to its own.
    pub stats: Stats,
    /// The number of the last tick.
    tick: u64,
}

impl PostOffice {
    pub fn new(rules: &AnyRules) -> Self {
        let mut added = Services(BTreeMap::new());
        rules.services(&mut added);
        let with_account = |(name, service)| (name, (service, ServiceAccount::default()));
        let (answer_sender, answers) = unbounded();
        Self {
            rules: rules.clone(),
            open: OpenRecords::default(),
            services: added.0.into_iter().map(with_account).collect(),
            answers,
            answer_sender,
            waiting: Outgoing::default(),
            counts: BTreeMap::new(),
            stats: Stats::default(),
            tick: 0,
        }
    }

    #[inline]
    pub fn collect(&mut self, outgoing: &mut Outgoing) {
        self.waiting.mail.append(&mut outgoing.mail);
        self.waiting.counted.append(&mut outgoing.counted);
        self.open.commits.append(&mut outgoing.commits);
    }

    /// Sends news from the engine with the next round.
    pub fn notify(&mut self, recipient: Address, value: impl Any + Send) {
        self.waiting.mail.push(Mail::notice(recipient, value));
    }

    /// Whether any mail has yet to be carried.
    pub fn has_mail(&self) -> bool {
        !self.waiting.mail.is_empty()
    }

    /// Gives the services that save themselves. Their mail waits until each is [loaded](Self::load).
    pub fn hold_saved_services(&mut self) -> Vec<&'static str> {
        let names: Vec<_> = self.services.keys().copied().collect();
        let mut saved = Vec::new();
        for name in names {
            let is_held = matches!(self.account(name).availability, Availability::Loading(_));
            if is_held || self.save(name).is_some() {
                self.set_availability(name, Availability::Loading(Vec::new()));
                saved.push(name);
            }
        }
        saved
    }

    /// A service's version and state. `None` unless it is ready, and saves itself.
    pub fn save(&mut self, name: &str) -> Option<(u32, Vec<u8>)> {
        let (service, account) = &self.services[name];
        if !matches!(account.availability, Availability::Ready) {
            return None;
        }
        catch_panic(&mut self.stats, || Some((service.version(), service.save()?))).flatten()
    }

    /// Gives a service its stored version and state, if there are any, and then its mail. After an error
    /// the service is closed.
    pub fn load(&mut self, name: &'static str, saved: Option<(u32, &[u8])>) -> Result<(), String> {
        self.set_availability(name, Availability::Ready);
        let Some((version, bytes)) = saved else { return Ok(()) };
        let load = |service: &mut dyn Service, cx: &mut ServiceContext| {
            if version == service.version() {
                return service.load(cx, bytes);
            }
            let migrated = service.migrate(version, bytes);
            service.load(cx, &migrated.ok_or(format!("it cannot migrate version {version}"))?)
        };
        let outcome = self.call(name, load).unwrap_or(Err("it panicked".into()));
        outcome.inspect_err(|_| self.close(name))
    }

    /// Sends all further mail for a service back, so that nothing changes state which is not saved.
    pub fn close(&mut self, name: &str) {
        self.set_availability(name, Availability::Closed);
    }

    fn set_availability(&mut self, name: &str, availability: Availability) {
        let before = std::mem::replace(&mut self.account(name).availability, availability);
        if let Availability::Loading(held) = before {
            self.waiting.mail.splice(..0, held);
        }
    }

    fn account(&mut self, name: &str) -> &mut ServiceAccount {
        &mut self.services.get_mut(name).expect("the service has been added").1
    }

    /// One round, after a tick. What services post to each other waits for the next, so it ends.
    pub fn run(&mut self, tick: u64, instances: &mut InstanceTable) {
        self.tick = tick;
        let mut round = std::mem::take(&mut self.waiting.mail);
        round.extend(self.answers.try_iter().take(self.answers.len()));
        for (_, account) in self.services.values_mut() {
            account.posted_in_tick = 0;
            while let Some(timer) = account.timers.first_entry().filter(|it| it.key().due <= tick) {
                round.push(timer.remove());
            }
        }
        for mail in round {
            self.carry(mail, instances);
        }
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
    }

    fn carry(&mut self, mail: Mail, instances: &mut InstanceTable) {
        let outcome = match *mail.destination() {
            Recipient::Service(name) => self.serve(name, mail),
            Recipient::Creature(instance, id) => deliver(instance.zip(Some(id)), mail, instances),
            Recipient::User(ref user) => deliver(instances.find_user(user), mail, instances),
        };
        let Err(undelivered) = outcome else { return };
        match undelivered.into_returned() {
            Some(returned) => {
                self.stats.mail_returned += 1;
                self.waiting.mail.push(returned);
            }
            None => self.stats.mail_dropped += 1,
        }
    }

    fn serve(&mut self, name: &'static str, mut mail: Mail) -> Result<(), Mail> {
        let Some((_, account)) = self.services.get_mut(name) else { return Err(mail) };
        match &mut account.availability {
            Availability::Ready => {}
            Availability::Loading(held) if held.len() < PER_SERVICE => {
                held.push(mail);
                return Ok(());
            }
            Availability::Loading(_) | Availability::Closed => return Err(mail),
        }
        let class = mail.0.class;
        account.open_answers -= usize::from(class == MailClass::Answer);
        mail.0.neighbour = None;
        let outcome = self.call(name, |service, cx| {
            if class != MailClass::Returned {
                return service.mail(cx, mail);
            }
            service.returned(cx, mail);
            Ok(())
        });
        outcome.unwrap_or(Ok(()))
    }

    /// `None` if the service panics.
    fn call<R>(
        &mut self,
        name: &'static str,
        run: impl FnOnce(&mut dyn Service, &mut ServiceContext) -> R,
    ) -> Option<R> {
        let (service, account) = self.services.get_mut(name).expect("the service has been added");
        let mut stats = Stats::default();
        let cx = &mut ServiceContext {
            name,
            tick: self.tick,
            account,
            outgoing: &mut self.waiting.mail,
            counted: &mut self.waiting.counted,
            answers: &self.answer_sender,
            stats: &mut stats,
            open: &mut self.open,
        };
        let outcome = catch_panic(&mut self.stats, || run(&mut **service, cx));
        self.stats.absorb(&mut stats);
        outcome
    }
}

/// Gives the mail back if nobody is at `place`.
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
