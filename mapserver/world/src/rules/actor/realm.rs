//! A creature's way to the whole realm: lookups, the date, and its user's other characters.

use std::time::{Duration, SystemTime};

use super::Actor;
use crate::lookups::request::{Lookup, LookupRequest};
use crate::lookups::{Caller, Realm, Subject};
use crate::mail::Answer;
use crate::rule_limits::WATCHED_PER_PLAYER;
use crate::task::kinds::InstanceTask;

impl Actor<'_, '_> {
    /// Gives access to what the whole realm shares: presence, records, unique names and ids, ranks
    /// and the audit log.
    pub fn realm(&mut self) -> Realm<'_> {
        Realm(self)
    }

    /// Returns the date and time at the start of this tick, by the host's clock. Use this in place
    /// of `SystemTime::now`, so that a test's [`Stage`](crate::sim::Stage) can set the date.
    pub fn date(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.cx.local.tick_start.date_ms)
    }

    /// Returns the id that tells this player apart from its user's other characters, or `None` for
    /// any other creature. The id never changes. It is empty unless the selection screen or
    /// [`Admission::character`](crate::Admission::character) gave one.
    pub fn character(&self) -> Option<&str> {
        self.creature.player().map(|player| &*player.character)
    }

    /// Whether this creature is a player that has lost health within the last `linger` time.
    pub fn is_in_combat(&self) -> bool {
        self.creature.player().is_some_and(|player| self.cx.tick < player.in_combat_until)
    }

    /// Logs this player out without lingering, and runs [`login`](crate::Rules::login) again for
    /// its client, which stays connected. If the switch fails, the client gets `Refused` and keeps
    /// its character.
    pub fn switch_character(&mut self) {
        if let Some(client) = self.creature.body.client {
            self.cx.out.instance_tasks.push(InstanceTask::Switch(client));
        }
    }
}

impl Caller for Actor<'_, '_> {
    fn subject(&self) -> Option<Subject> {
        self.creature.player().map(|player| Subject::character(&player.user, &player.character))
    }

    fn watch_limit(&self) -> usize {
        if self.creature.player().is_some() { WATCHED_PER_PLAYER } else { 0 }
    }

    fn try_count_mail(&mut self) -> bool {
        self.try_count_mail()
    }

    fn new_answer(&mut self) -> Option<Answer> {
        self.expect_answer()
    }

    fn submit(&mut self, lookup: Lookup) {
        let request = Box::new(LookupRequest { author: self.address(), lookup });
        self.cx.out.instance_tasks.push(InstanceTask::Lookup(self.id(), request));
    }
}
