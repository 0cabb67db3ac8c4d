//! A character in the terms of one map's content, and what of its record that map does not know.

use std::sync::Arc;

use fangate_map_messages::MAX_STATUSES;
use glam::{Vec2, Vec3};

use crate::character_record::{Countdown, RulesState, StoredCharacter};
use crate::content::Content;

/// All that a character starts with.
pub(crate) struct Newcomer {
    pub archetype: u16,
    /// `None` if it goes by the name of its user.
    pub name: Option<String>,
    /// `None` for where new characters start.
    pub position: Option<Vec2>,
    /// Where it stood on this map. It overrides `position`.
    pub spot: Option<Spot>,
    /// Which of its user's characters it is.
    pub character: Arc<str>,
    pub rules_state: RulesState,
    /// The rest of its record, unless it is a new character.
    pub restored: Option<Box<RestoredCharacter>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Spot {
    pub position: Vec3,
    pub facing: f32,
    /// See [`Circumstances::was_shut_in`](crate::character_record::Circumstances::was_shut_in).
    pub was_shut_in: bool,
}

/// The part of a record that a creature takes on in its first task.
pub(crate) struct RestoredCharacter {
    pub faction: Option<u8>,
    pub health: u32,
    /// The health that the character was saved with beyond its archetype's maximum.
    pub surplus_health: u32,
    /// Whether the character was saved as a corpse.
    pub awaits_respawn_hook: bool,
    pub ammo: u32,
    pub speech_recovery_ticks: u32,
    /// Skills, each with its ticks left.
    pub cooldowns: Vec<(u16, u32)>,
    /// Statuses, each with its ticks left.
    pub statuses: Vec<(u16, u32)>,
    pub carried: Option<Box<Carried>>,
}

/// What a record has that this map's content lacks. It goes back into every record that the map writes,
/// so that a visit to a map erases nothing.
#[derive(Default, PartialEq)]
pub(crate) struct Carried {
    class: Option<String>,
    /// Under a class that this map lacks, a character may have more health and ammunition than it can here.
    health: Option<Clamped>,
    ammo: Option<Clamped>,
    faction: Option<String>,
    cooldowns: Vec<Countdown>,
    statuses: Vec<Countdown>,
    later_parts: Vec<u8>,
    /// The faction that this map gave the character in place of one that it lacks.
    faction_here: u8,
    arrived_at: u64,
}

/// A number that this map had to lower.
#[derive(Clone, Copy, PartialEq)]
struct Clamped {
    stored: u32,
    here: u32,
}

impl Clamped {
    /// The stored number stands again, unless the character has less than it came with.
    fn put_back(self, current: &mut u32) {
        if *current >= self.here {
            *current = self.stored;
        }
    }
}

impl Carried {
    pub fn note_arrival(&mut self, faction: u8, tick: u64) {
        self.faction_here = faction;
        self.arrived_at = tick;
    }

    /// Adds it to the record of a character that has this faction at this tick.
    pub fn put_back(&self, saved: &mut StoredCharacter, faction: u8, tick: u64) {
        let record = &mut saved.record;
        if self.class.is_some() {
            saved.identity.class.clone_from(&self.class);
        }
        if let Some(health) = self.health {
            health.put_back(&mut record.health);
        }
        if let Some(ammo) = self.ammo {
            ammo.put_back(&mut record.ammo);
        }
        if let Some(name) = self.faction.as_ref().filter(|_| faction == self.faction_here) {
            record.faction.clone_from(name);
        }
        record.cooldowns.extend(run_down(self.cooldowns.clone(), tick - self.arrived_at));
        record.statuses.extend_from_slice(&self.statuses);
        saved.later_parts.clone_from(&self.later_parts);
    }
}

impl Newcomer {
    /// A stored character that has been out of every world for `ticks_away`. Its cooldowns have run on
    /// meanwhile. Its statuses have not, or logging out would be a way to shed a poison.
    pub fn from_stored(
        stored: StoredCharacter,
        rules_state: RulesState,
        content: &Content,
        ticks_away: u64,
    ) -> Self {
        let has_been_played = !stored.is_unplayed();
        let StoredCharacter { record, identity, continuity, circumstances, later_parts } = stored;
        let class = identity.class.as_ref().and_then(|class| content.class_named(class));
        let is_class_unknown = identity.class.is_some() && class.is_none();
        let archetype = class.unwrap_or(content.map.player);
        let limits = content.archetype(archetype);
        let health =
            Clamped { stored: record.health, here: record.health.max(1).min(limits.health) };
        let ammo = Clamped { stored: record.ammo, here: record.ammo.min(limits.ammo) };
        let faction = content.faction_named(&record.faction);
        let (cooldowns, unknown_cooldowns) =
            resolve(run_down(record.cooldowns, ticks_away), |name| content.skill_named(name));
        let (mut statuses, unknown_statuses) =
            resolve(record.statuses, |name| content.status_named(name));
        statuses.truncate(MAX_STATUSES);
        let carried = Carried {
            // A map without classes writes none, so it carries even one that it knows.
            class: identity.class.filter(|_| is_class_unknown || content.map.classes.is_empty()),
            health: Some(health).filter(|it| is_class_unknown && it.here < it.stored),
            ammo: Some(ammo).filter(|it| is_class_unknown && it.here < it.stored),
            faction: faction.is_none().then_some(record.faction),
            cooldowns: unknown_cooldowns,
            statuses: unknown_statuses,
            later_parts,
            ..Carried::default()
        };
        let restored = RestoredCharacter {
            faction,
            health: health.here,
            surplus_health: health.stored.saturating_sub(health.here),
            awaits_respawn_hook: circumstances.awaits_respawn_hook,
            ammo: ammo.here,
            speech_recovery_ticks: ticks_left(record.speech_recovery_ticks, ticks_away),
            cooldowns,
            statuses,
            carried: (carried != Carried::default()).then(|| Box::new(carried)),
        };
        let [x, y, _] = record.arrival_point;
        Self {
            archetype,
            name: identity.name,
            position: record.has_arrival_point.then_some(Vec2::new(x, y)),
            spot: continuity.spot.map(|(position, facing)| Spot {
                position: position.into(),
                facing,
                was_shut_in: circumstances.was_shut_in,
            }),
            character: continuity.character.into(),
            rules_state,
            restored: has_been_played.then(|| Box::new(restored)),
        }
    }
}

fn ticks_left(ticks: u32, passed: u64) -> u32 {
    ticks.saturating_sub(passed.try_into().unwrap_or(u32::MAX))
}

/// The countdowns that are still running after this many ticks.
fn run_down(mut countdowns: Vec<Countdown>, passed: u64) -> Vec<Countdown> {
    for countdown in &mut countdowns {
        countdown.ticks_left = ticks_left(countdown.ticks_left, passed);
    }
    countdowns.retain(|countdown| countdown.ticks_left > 0);
    countdowns
}

/// The countdowns whose names are known, by rising index and each once, and then the others.
fn resolve(
    countdowns: Vec<Countdown>,
    index_of: impl Fn(&str) -> Option<u16>,
) -> (Vec<(u16, u32)>, Vec<Countdown>) {
    let mut known = Vec::new();
    let mut unknown = Vec::new();
    for countdown in countdowns {
        match index_of(&countdown.name) {
            Some(index) => known.push((index, countdown.ticks_left)),
            None => unknown.push(countdown),
        }
    }
    known.sort();
    known.dedup_by_key(|(index, _)| *index);
    (known, unknown)
}
