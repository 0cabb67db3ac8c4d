//! What the engine keeps for a creature on behalf of its rules: timers, allowances and overrides.
//! A creature whose rules use none of them has no [`Script`].

use std::collections::BTreeMap;
use std::sync::Arc;

use fangate_map_messages::{Event, MAX_NAME_BYTES};

use super::Creature;
use super::body::Body;
use crate::content::{Content, Skill};
use crate::mail::{Mail, Timer};
use crate::realm_mail::Backlog;
use crate::rule_limits::{HELD_PER_CREATURE, TickUsage};
use crate::survivors::SavedNpc;
use crate::task::context::Context;
use crate::task::kinds::RuleTask;

/// A worker's timer cannot be cancelled, so no alarm is set further ahead than this. That bounds
/// the stale alarms which rules leave behind by setting and cancelling timers.
const MAX_ALARM_TICKS: u64 = 256;

#[derive(Default)]
pub(crate) struct Script {
    /// Whether a hook has panicked. No other hook runs then, and the creature is about to be
    /// removed.
    pub has_panicked: bool,
    pub vets_moves: bool,
    /// Whether the rules have named the creature. Only such a name is saved with a character.
    pub is_named: bool,
    /// Whether a transfer will start at the end of this tick.
    pub is_leaving: bool,
    /// The tick in which the client went during a transfer. Until that tick ends, the character may
    /// have left the map.
    pub sealed_in: Option<u64>,
    /// The skills that the rules have set in place of the archetype's.
    pub skills: Option<Box<[u16]>>,
    /// The serial number of a cast that began before a reload, and its skill as it was then.
    pub earlier_skill: Option<(u32, Arc<Skill>)>,
    pub resumption: Resumption,
    pub open_answers: u32,
    pub usage: TickUsage,
    pub backlog: Backlog,
    timers: BTreeMap<Timer, Mail>,
    last_timer: u64,
    /// The tick of the worker's timer that wakes the creature for its `timers`. Any other alarm is
    /// stale.
    alarm: Option<u64>,
}

/// How far an NPC that has survived a deploy has got with taking up where it stopped.
#[derive(Default)]
pub(crate) enum Resumption {
    /// The creature is no survivor, or has nothing left to take up.
    #[default]
    None,
    /// The NPC has been born, and its first task will restore this state.
    Saved(Box<SavedNpc>),
    /// The NPC has resumed a fight, and has found no target since.
    AwaitingTarget {
        /// The user of its former target, if that was a player.
        user: Option<String>,
    },
}

impl Script {
    /// Takes the state that a survivor's first task must restore.
    pub fn take_saved_npc(&mut self) -> Option<Box<SavedNpc>> {
        match std::mem::take(&mut self.resumption) {
            Resumption::Saved(saved) => Some(saved),
            other => {
                self.resumption = other;
                None
            }
        }
    }

    pub fn timers(&self) -> usize {
        self.timers.len()
    }

    pub fn cancel(&mut self, timer: Timer) -> Option<Mail> {
        self.timers.remove(&timer)
    }

    pub fn take_due(&mut self, tick: u64) -> Option<Mail> {
        Some(self.timers.first_entry().filter(|first| first.key().due <= tick)?.remove())
    }

    /// Whether an alarm that rings now is the current one. If so, the caller must set the next.
    pub fn ring(&mut self, tick: u64) -> bool {
        self.alarm.take_if(|alarm| *alarm == tick).is_some()
    }

    pub fn check_invariants(&self) {
        assert!(self.timers.is_empty() || self.alarm.is_some(), "a timer would never ring");
        assert!(self.timers.len() <= HELD_PER_CREATURE, "too many timers");
        assert!(!self.is_leaving, "a transfer did not start in its tick");
    }
}

impl Creature {
    /// Whether the creature's state has been saved for a transfer, so that a change to it would be
    /// lost.
    pub fn is_sealed(&self, tick: u64) -> bool {
        let script = self.body.script.as_ref();
        self.is_frozen() || script.is_some_and(|script| script.sealed_in == Some(tick))
    }
}

impl Body {
    pub fn script(&mut self) -> &mut Script {
        self.script.get_or_insert_default()
    }

    #[inline]
    pub fn has_panicked(&self) -> bool {
        self.script.as_ref().is_some_and(|script| script.has_panicked)
    }

    /// Whether the creature has posted mail in this tick, so that a reply may be on its way.
    pub fn has_mailed_in(&self, tick: u64) -> bool {
        self.script.as_ref().is_some_and(|it| it.usage.tick == tick && it.usage.mail > 0)
    }

    #[inline]
    pub fn skills<'a>(&'a self, content: &'a Content) -> &'a [u16] {
        let own = self.script.as_ref().and_then(|script| script.skills.as_deref());
        own.unwrap_or(&self.archetype(content).skills)
    }

    pub fn add_timer(&mut self, due: u64, mail: Mail, cx: &mut Context) -> Timer {
        let script = self.script();
        script.last_timer += 1;
        let timer = Timer { due, serial: script.last_timer };
        script.timers.insert(timer, mail);
        self.set_alarm(cx);
        timer
    }

    /// Makes sure that an alarm rings no later than the creature's first timer is due.
    pub fn set_alarm(&mut self, cx: &mut Context) {
        let id = self.id;
        let script = self.script();
        let Some((first, _)) = script.timers.first_key_value() else { return };
        let due = first.due.clamp(cx.tick + 1, cx.tick + MAX_ALARM_TICKS);
        if script.alarm.is_none_or(|alarm| due < alarm) {
            script.alarm = Some(due);
            cx.after((due - cx.tick) as u32, id, RuleTask::Alarm);
        }
    }

    pub fn rename(&mut self, name: &str, cx: &mut Context) {
        self.script().is_named = true;
        let name = shown_name(name);
        if name != self.ghost.name {
            self.emit(Event::Named(&name), cx);
            self.ghost.name = name;
            self.update_replicas(cx);
        }
    }
}

/// A name as clients get it: without control characters, and cut to the limit.
pub(crate) fn shown_name(name: &str) -> String {
    let name = name.replace(char::is_control, "?");
    name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned()
}
