//! Mail, commits, timers, answers from other threads, and counters.

use std::any::Any;
use std::time::Duration;

use super::Actor;
use crate::commit::{Commit, CommitRequest};
use crate::mail::{Address, Answer, Mail, MailClass, Recipient, Timer};
use crate::rule_limits::{
    ANSWERS_PER_CREATURE, MAIL_PER_CREATURE, MAIL_PER_WORKER, MAX_PROGRESS_BYTES,
    TIMERS_PER_CREATURE, due_tick,
};
use crate::task::kinds::InstanceTask;

impl Actor<'_, '_> {
    /// Returns the address at which this creature gets mail from any world or service of this
    /// process.
    pub fn address(&self) -> Address {
        Address::creature(self.cx.env.world, self.id())
    }

    /// Sends a value as mail to [`Rules::mail`](crate::Rules::mail) or to a
    /// [`Service`](crate::Service). If nobody takes the mail, it comes back to
    /// [`Rules::returned`](crate::Rules::returned).
    ///
    /// A creature of this world gets the mail within this tick. A character that has posted neither
    /// leaves nor is saved until all of the tick's mail has been read, so no save or transfer falls
    /// between a request and its reply. Mail to a user or a service takes up to one tick longer.
    ///
    /// Posted mail stays within this process, and mail posted to a service of the realm always
    /// comes back. To reach any process, use [`tell`](Self::tell).
    ///
    /// # Errors
    /// Returns the value if this creature has posted 1,024 times in this tick, or its worker 65,536
    /// times.
    pub fn post<T: Any + Send>(&mut self, to: impl Into<Address>, value: T) -> Result<(), T> {
        if !self.try_count_mail() {
            return Err(value);
        }
        self.cx.local.stats.mail_posted += 1;
        let mail = self.new_mail(self.in_own_world(to.into()), value);
        self.cx.send_mail(mail);
        Ok(())
    }

    /// Completes an address that was made from a bare id, which means a creature of the sender's
    /// world.
    pub(super) fn in_own_world(&self, mut to: Address) -> Address {
        if let Recipient::Creature(world, _) = &mut to.0 {
            world.get_or_insert(self.cx.env.world);
        }
        to
    }

    /// Moves value between characters and records atomically: either every party changes or none
    /// does.
    ///
    /// Each party's stake is taken right after this tick, and [`Settled`](crate::Settled) follows
    /// as mail once the outcome is durable. No party can take a portal in between. If a party is
    /// busy, or a record is in another process, the commit first waits for up to 10 s.
    ///
    /// # Errors
    /// A commit counts as one [`post`](Self::post). Returns the commit if that limit is reached.
    pub fn commit(&mut self, commit: Commit) -> Result<(), Commit> {
        if !self.try_count_mail() {
            return Err(commit);
        }
        let request = CommitRequest { commit, author: self.address() };
        self.cx.out.instance_tasks.push(InstanceTask::Commit(Box::new(request)));
        Ok(())
    }

    pub(super) fn try_count_mail(&mut self) -> bool {
        let own = self.creature.body.script().usage.in_tick(self.cx.tick);
        let worker = self.cx.local.rule_usage.in_tick(self.cx.tick);
        if own.mail >= MAIL_PER_CREATURE || worker.mail >= MAIL_PER_WORKER {
            self.cx.local.stats.mail_refused += 1;
            return false;
        }
        own.mail += 1;
        worker.mail += 1;
        true
    }

    /// Returns the bytes that [`set_progress`](Self::set_progress) had stored for this world by the
    /// start of this tick, such as which bosses are dead. With a store, an instance's progress
    /// survives a deploy, and is restored before any creature spawns.
    pub fn progress(&self) -> &[u8] {
        &self.cx.local.progress
    }

    /// Replaces the world's [`progress`](Self::progress) from the next tick on. Returns `false`,
    /// and changes nothing, if it is longer than 64 KiB.
    #[must_use = "false means that it was refused, and that nothing has changed"]
    pub fn set_progress(&mut self, progress: &[u8]) -> bool {
        let fits = progress.len() <= MAX_PROGRESS_BYTES;
        if fits {
            self.cx.out.instance_tasks.push(InstanceTask::Progress(progress.into()));
        }
        fits
    }

    pub(super) fn new_mail(&self, to: Address, value: impl Any + Send) -> Mail {
        let mut mail = Mail::new(MailClass::Post, self.address(), to, value);
        mail.0.user = self.creature.player().map(|player| player.user.clone());
        mail
    }

    /// Delivers `value` to this creature as mail after `wait`, and no sooner than the next tick. A
    /// timer ends with its creature, and is not kept through a portal.
    ///
    /// # Errors
    /// Returns the value if the creature has 64 timers already.
    pub fn set_timer<T: Any + Send>(&mut self, wait: Duration, value: T) -> Result<Timer, T> {
        if self.creature.body.script().timers() >= TIMERS_PER_CREATURE {
            self.cx.local.stats.timers_refused += 1;
            return Err(value);
        }
        let mail = Mail::new(MailClass::Timer, self.address(), self.address(), value);
        Ok(self.creature.body.add_timer(due_tick(self.cx.tick, wait), mail, self.cx))
    }

    /// Cancels a timer of this creature, and returns the mail that it would have delivered. Returns
    /// `None` if the timer has already fired or been cancelled.
    pub fn cancel_timer(&mut self, timer: Timer) -> Option<Mail> {
        self.creature.body.script().cancel(timer)
    }

    /// Makes an [`Answer`], with which another thread can send this creature the result of slow
    /// work as mail. Returns `None` if the creature is already waiting for 64 answers.
    pub fn expect_answer(&mut self) -> Option<Answer> {
        let script = self.creature.body.script();
        if script.open_answers >= ANSWERS_PER_CREATURE {
            self.cx.local.stats.answers_refused += 1;
            return None;
        }
        script.open_answers += 1;
        Some(Answer::new(self.address(), self.cx.env.answers.clone()))
    }

    /// Adds `amount` to the counter `fangate_map_game_total{name="…"}`. Names beyond the first 256
    /// are ignored.
    pub fn count(&mut self, name: &'static str, amount: u64) {
        self.cx.out.instance_tasks.push(InstanceTask::Count(name, amount));
    }

    /// Sets the gauge `fangate_map_game_value{name="…"}`, which the whole process shares. Names
    /// beyond the first 256 are ignored.
    pub fn gauge(&mut self, name: &'static str, value: f64) {
        self.cx.out.instance_tasks.push(InstanceTask::Gauge(name, value));
    }
}
