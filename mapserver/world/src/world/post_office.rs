//! Between ticks: runs the services, and carries mail between them, users and worlds. A process
//! has one, whether it runs one world or many.

use std::collections::BTreeMap;

use crossbeam_channel::{Receiver, Sender, unbounded};

use crate::id::{CreatureId, WorldId};
use crate::mail::{Mail, MailClass, Recipient};
use crate::rule_limits::COUNTER_NAMES;
use crate::rules::erased::{AnyRules, catch_panic};
use crate::rules::service::{Service, ServiceAccount, ServiceContext, Services};
use crate::stats::Stats;

/// The worlds that a post office serves.
pub(crate) trait Directory {
    fn find_user(&mut self, user: &str) -> Option<(WorldId, CreatureId)>;

    /// Queues mail for the next tick, or gives it back if the world has ended.
    fn deliver(&mut self, world: WorldId, id: CreatureId, mail: Mail) -> Result<(), Mail>;
}

/// What tasks have left for the post office.
#[derive(Default)]
pub(crate) struct Outgoing {
    pub mail: Vec<Mail>,
    pub counted: Vec<(&'static str, u64)>,
}

pub(crate) struct PostOffice {
    services: BTreeMap<&'static str, (Box<dyn Service>, ServiceAccount)>,
    /// Each open [`Answer`](crate::Answer) adds one mail, and those are limited.
    answers: Receiver<Mail>,
    pub answer_sender: Sender<Mail>,
    /// What the next round carries.
    waiting: Outgoing,
    pub counts: BTreeMap<&'static str, u64>,
    /// Its owner moves these to its own.
    pub stats: Stats,
}

impl PostOffice {
    pub fn new(rules: &AnyRules) -> Self {
        let mut added = Services(BTreeMap::new());
        rules.services(&mut added);
        let with_account = |(name, service)| (name, (service, ServiceAccount::default()));
        let (answer_sender, answers) = unbounded();
        Self {
            services: added.0.into_iter().map(with_account).collect(),
            answers,
            answer_sender,
            waiting: Outgoing::default(),
            counts: BTreeMap::new(),
            stats: Stats::default(),
        }
    }

    #[inline]
    pub fn collect(&mut self, outgoing: &mut Outgoing) {
        self.waiting.mail.append(&mut outgoing.mail);
        self.waiting.counted.append(&mut outgoing.counted);
    }

    /// One round, after a tick. What services post to each other waits for the next, so it ends.
    pub fn run(&mut self, tick: u64, worlds: &mut impl Directory) {
        let mut round = std::mem::take(&mut self.waiting.mail);
        round.extend(self.answers.try_iter().take(self.answers.len()));
        for (_, account) in self.services.values_mut() {
            account.posted_in_tick = 0;
            while let Some(timer) = account.timers.first_entry().filter(|it| it.key().due <= tick) {
                round.push(timer.remove());
            }
        }
        for mail in round {
            self.carry(mail, tick, worlds);
        }
        for mail in std::mem::take(&mut self.waiting.mail) {
            if matches!(mail.destination(), Recipient::Service(_)) {
                self.waiting.mail.push(mail);
            } else {
                self.carry(mail, tick, worlds);
            }
        }
        for (name, amount) in self.waiting.counted.drain(..) {
            if self.counts.len() < COUNTER_NAMES || self.counts.contains_key(name) {
                let count = self.counts.entry(name).or_default();
                *count = count.saturating_add(amount);
            }
        }
    }

    fn carry(&mut self, mail: Mail, tick: u64, worlds: &mut impl Directory) {
        let outcome = match *mail.destination() {
            Recipient::Service(name) => self.serve(name, mail, tick),
            Recipient::Creature(Some(world), id) => worlds.deliver(world, id, mail),
            Recipient::Creature(None, _) => Err(mail),
            Recipient::User(ref user) => match worlds.find_user(user) {
                Some((world, id)) => worlds.deliver(world, id, mail),
                None => Err(mail),
            },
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

    fn serve(&mut self, name: &'static str, mut mail: Mail, tick: u64) -> Result<(), Mail> {
        let Some((service, account)) = self.services.get_mut(name) else { return Err(mail) };
        let class = mail.0.class;
        account.open_answers -= usize::from(class == MailClass::Answer);
        mail.0.neighbour = None;
        let mut stats = Stats::default();
        let cx = &mut ServiceContext {
            name,
            tick,
            account,
            outgoing: &mut self.waiting.mail,
            counted: &mut self.waiting.counted,
            answers: &self.answer_sender,
            stats: &mut stats,
        };
        let outcome = catch_panic(&mut self.stats, || {
            if class != MailClass::Returned {
                return service.mail(cx, mail);
            }
            service.returned(cx, mail);
            Ok(())
        });
        self.stats.absorb(&mut stats);
        outcome.unwrap_or(Ok(()))
    }
}
