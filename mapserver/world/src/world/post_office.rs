//! Between ticks: runs the services, and carries mail between them, users and worlds. A process
//! has one, whether it runs one world or many.

use std::any::Any;
use std::collections::BTreeMap;

use crossbeam_channel::{Receiver, Sender, unbounded};

use crate::character_record::RulesState;
use crate::commit::CommitRequest;
use crate::id::{CreatureId, WorldId};
use crate::mail::{Address, Mail, MailClass, Recipient};
use crate::rule_limits::{COUNTER_NAMES, PER_SERVICE};
use crate::rules::erased::{AnyRules, catch_panic};
use crate::rules::service::{Service, ServiceAccount, ServiceContext, Services, Vault};
use crate::stats::Stats;

/// The worlds that a post office serves.
pub(crate) trait Directory {
    type World: Addressee;

    fn find_user(&mut self, user: &str) -> Option<(WorldId, CreatureId)>;

    /// `None` once it has ended.
    fn world(&mut self, id: WorldId) -> Option<&mut Self::World>;
}

/// A world, as far as mail and commits need it.
pub(crate) trait Addressee {
    /// Queues mail for the next tick.
    fn deliver(&mut self, id: CreatureId, mail: Mail);

    /// Whether this character is in a transfer.
    fn is_frozen(&self, id: CreatureId) -> bool;

    /// Lends a character's state to the studio's code. `None` if the character is gone or that
    /// panics, which costs the character as a hook's panic does.
    fn with_state<R>(
        &mut self,
        id: CreatureId,
        run: impl FnOnce(&mut RulesState) -> R,
    ) -> Option<R>;
}

/// What tasks have left for the post office.
#[derive(Default)]
pub(crate) struct Outgoing {
    pub mail: Vec<Mail>,
    pub counted: Vec<(&'static str, u64)>,
    pub commits: Vec<CommitRequest>,
}

pub(crate) struct PostOffice {
    pub rules: AnyRules,
    pub vault: Vault,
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
            rules: rules.clone(),
            vault: Vault::default(),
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
        self.vault.commits.append(&mut outgoing.commits);
    }

    /// Sends news from the engine with the next round.
    pub fn notify(&mut self, recipient: Address, value: impl Any + Send) {
        self.waiting.mail.push(Mail::notice(recipient, value));
    }

    /// Gives the services that save themselves. Their mail waits until each is [loaded](Self::load).
    pub fn hold_saved_services(&mut self) -> Vec<&'static str> {
        let names: Vec<_> = self.services.keys().copied().collect();
        let saved: Vec<_> = names.into_iter().filter(|name| self.save(name).is_some()).collect();
        for name in &saved {
            self.account(name).held = Some(Vec::new());
        }
        saved
    }

    pub fn save(&mut self, name: &str) -> Option<Vec<u8>> {
        let (service, _) = &self.services[name];
        catch_panic(&mut self.stats, || service.save()).flatten()
    }

    pub fn load(&mut self, name: &'static str, saved: Option<&[u8]>, tick: u64) {
        let held = self.account(name).held.take().unwrap_or_default();
        self.waiting.mail.splice(..0, held);
        if let Some(saved) = saved {
            self.call(name, tick, |service, cx| service.load(cx, saved));
        }
    }

    fn account(&mut self, name: &str) -> &mut ServiceAccount {
        &mut self.services.get_mut(name).expect("the service has been added").1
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
            Recipient::Creature(world, id) => deliver(world.map(|world| (world, id)), mail, worlds),
            Recipient::User(ref user) => deliver(worlds.find_user(user), mail, worlds),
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
        let Some((_, account)) = self.services.get_mut(name) else { return Err(mail) };
        if let Some(held) = &mut account.held {
            if held.len() >= PER_SERVICE {
                return Err(mail);
            }
            held.push(mail);
            return Ok(());
        }
        let class = mail.0.class;
        account.open_answers -= usize::from(class == MailClass::Answer);
        mail.0.neighbour = None;
        let outcome = self.call(name, tick, |service, cx| {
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
        tick: u64,
        run: impl FnOnce(&mut dyn Service, &mut ServiceContext) -> R,
    ) -> Option<R> {
        let (service, account) = self.services.get_mut(name).expect("the service has been added");
        let mut stats = Stats::default();
        let cx = &mut ServiceContext {
            name,
            tick,
            account,
            outgoing: &mut self.waiting.mail,
            counted: &mut self.waiting.counted,
            answers: &self.answer_sender,
            stats: &mut stats,
            vault: &mut self.vault,
        };
        let outcome = catch_panic(&mut self.stats, || run(&mut **service, cx));
        self.stats.absorb(&mut stats);
        outcome
    }
}

/// Gives the mail back if nobody is at `place`.
fn deliver(
    place: Option<(WorldId, CreatureId)>,
    mail: Mail,
    worlds: &mut impl Directory,
) -> Result<(), Mail> {
    let Some((world, id)) = place.and_then(|(world, id)| Some((worlds.world(world)?, id))) else {
        return Err(mail);
    };
    world.deliver(id, mail);
    Ok(())
}
