//! A model of who may see whom, written apart from the map's own, and a check of messages against it.

use std::collections::{BTreeMap, VecDeque};

use fangate_map_world::messages::catalog::Catalog;
use fangate_map_world::sim;

use crate::support::*;

/// Content for the model. It knows these names.
pub const HIDDEN_CONTENT: &str = r#"
    statuses.stealth = { duration = "700ms", hidden_from = "enemies" }
    statuses.cloak = { duration = "400ms", visible_to = [] }
    creatures.spirit = { kind = "npc", faction = "wild", health = 300, speed = 5, corpse = "7s", skills = ["bite", "grenade"], visible_to = ["red"], cylinders = [{ radius = 0.5, height = 2 }] }
    creatures.phantom_wagon = { kind = "vehicle", health = 3000, speed = 14, reach = 12, skills = ["ballista"], hidden_from = ["blue"], parts = [{ creature = "turret" }], cylinders = [{ radius = 1, height = 1.6 }] }
"#;

/// A change is known everywhere a tick later, and has been acted on by the end of that tick.
const TICKS_KEPT: usize = 3;

#[derive(Clone)]
struct Facts {
    archetype: u16,
    condition: Condition,
    rule: Option<HidingRule>,
}

pub struct Secrets {
    catalog: Catalog,
    /// Each creature at the end of the last ticks, newest first. One that has gone stays as it last was.
    ticks: VecDeque<BTreeMap<GhostId, Facts>>,
    /// The statuses with which each creature was spawned in the last tick. One that loses its cover and
    /// takes another in the same tick is in plain sight between the two, which the ticks' ends do not show.
    spawned_with: Vec<(GhostId, Condition)>,
    /// How often a message named a creature that was hidden from somebody, and a hit named none.
    pub hidden_named: usize,
    pub sources_left_out: usize,
}

impl Secrets {
    pub fn new(game: &Game) -> Self {
        let ticks = VecDeque::from([BTreeMap::new()]);
        Self {
            catalog: game.catalog.clone(),
            ticks,
            spawned_with: Vec::new(),
            hidden_named: 0,
            sources_left_out: 0,
        }
    }

    /// Call it after each tick.
    pub fn note_tick(&mut self, game: &mut Game) {
        let mut now = self.ticks[0].clone();
        for (id, truth) in sim::census(game.world()) {
            let Ghost { archetype, condition, .. } = truth.ghost;
            let rule = game.ledger().hiding.get(&id).cloned();
            now.insert(id, Facts { archetype, condition, rule });
        }
        self.spawned_with.clear();
        self.ticks.push_front(now);
        self.ticks.truncate(TICKS_KEPT);
    }

    /// Whether the creature is hidden from anybody now.
    pub fn is_hidden(&self, id: GhostId) -> bool {
        self.was_hidden(0, id)
    }

    pub fn may_see(&self, viewer: (GhostId, &str), id: GhostId) -> bool {
        self.admits(0, 0, viewer, id)
    }

    /// Panics if a message of the last tick tells `viewer` of a creature that it may not see.
    pub fn check(&mut self, viewer: (GhostId, &str), message: &ToClient) {
        let (subject, named) = match message {
            ToClient::Moved { id, .. } | ToClient::CastCancelled { id, .. } => (*id, None),
            ToClient::Spawn { id, ghost, .. } => (*id, ghost.condition.partner),
            ToClient::Event { id, event: Event::Changed(condition), .. } => {
                (*id, condition.partner)
            }
            ToClient::Event { id, event: Event::Hurt { source, .. }, .. } => {
                self.sources_left_out += usize::from(source.is_none());
                (*id, *source)
            }
            ToClient::Event { id, .. } => (*id, None),
            ToClient::Demoted { id, .. } => {
                assert!(
                    !self.was_hidden(1, *id),
                    "{viewer:?} keeps the hidden {id} in its background"
                );
                return;
            }
            ToClient::Snapshot(snapshot) => {
                for entry in snapshot.entries() {
                    assert!(!self.is_hidden(entry.id), "a snapshot holds the hidden {}", entry.id);
                }
                return;
            }
            // It is about a ghost, which `View` checks, and says no more than that it has gone.
            ToClient::Despawn(_) => return,
            ToClient::Welcome(_)
            | ToClient::Corrected { .. }
            | ToClient::Vitals(_)
            | ToClient::Refused { .. }
            | ToClient::Pong { .. } => return,
            other => panic!("the model does not know what {other:?} tells"),
        };
        if let ToClient::Spawn { id, ghost, .. } = message {
            self.spawned_with.push((*id, ghost.condition.clone()));
        }
        for id in [subject].into_iter().chain(named) {
            self.hidden_named += usize::from(self.is_hidden(id));
            // The creature may have changed in this tick, and the viewer's faction in the last too.
            let mut ages = (0..2).flat_map(|age| (0..self.ticks.len()).map(move |own| (age, own)));
            let is_allowed = ages.any(|(age, own)| {
                self.admits(age, own, viewer, id) || self.admitted_in_passing(age, own, viewer, id)
            });
            assert!(is_allowed, "{viewer:?} heard of the hidden {id}, in {message:?}");
        }
    }

    fn kind(&self, facts: &Facts) -> &str {
        &self.catalog.creatures[usize::from(facts.archetype)].kind
    }

    fn has_status(&self, facts: &Facts, name: &str) -> bool {
        facts.condition.statuses.iter().any(|it| self.catalog.statuses[usize::from(*it)] == name)
    }

    /// The vehicle that it drives, or is a part of.
    fn vehicle(&self, age: usize, facts: &Facts) -> Option<GhostId> {
        let is_vehicle = |id: &GhostId| self.kind(&self.ticks[age][id]) == "vehicle";
        let can_follow = matches!(self.kind(facts), "player" | "part");
        facts.condition.partner.filter(|id| can_follow && is_vehicle(id))
    }

    fn was_hidden(&self, age: usize, id: GhostId) -> bool {
        let Some(facts) = self.ticks[age].get(&id) else { return false };
        let name = &*self.catalog.creatures[usize::from(facts.archetype)].name;
        facts.rule.is_some()
            || matches!(name, "spirit" | "phantom_wagon")
            || self.has_status(facts, "stealth")
            || self.has_status(facts, "cloak")
            || self.vehicle(age, facts).is_some_and(|vehicle| self.was_hidden(age, vehicle))
    }

    /// Judges the creature as it was `age` ticks ago, and the viewer as it was `own_age` ticks ago.
    fn admits(&self, age: usize, own_age: usize, viewer: (GhostId, &str), id: GhostId) -> bool {
        self.ticks[age].get(&id).is_some_and(|facts| self.judge(facts, age, own_age, viewer, id))
    }

    /// Like [`Self::admits`], with the statuses that the creature had at a spawn within the last tick.
    fn admitted_in_passing(
        &self,
        age: usize,
        own_age: usize,
        viewer: (GhostId, &str),
        id: GhostId,
    ) -> bool {
        let Some(facts) = self.ticks[age].get(&id) else { return false };
        self.spawned_with.iter().filter(|(spawned, _)| *spawned == id).any(|(_, condition)| {
            let mut facts = facts.clone();
            facts.condition.statuses.clone_from(&condition.statuses);
            self.judge(&facts, age, own_age, viewer, id)
        })
    }

    fn judge(
        &self,
        facts: &Facts,
        age: usize,
        own_age: usize,
        viewer: (GhostId, &str),
        id: GhostId,
    ) -> bool {
        let (me, user) = viewer;
        let Some(own) = self.ticks[own_age].get(&me) else { return false };
        if id == me || (facts.condition.partner == Some(me) && self.kind(facts) != "player") {
            return true;
        }
        let faction = own.condition.faction;
        let side = &*self.catalog.factions[usize::from(faction)].name;
        let by_content = match &*self.catalog.creatures[usize::from(facts.archetype)].name {
            "spirit" => side == "red",
            "phantom_wagon" => side != "blue",
            _ => true,
        };
        // In the bestiary, any two factions are enemies.
        let is_enemy = faction != facts.condition.faction;
        let by_rule = |rule: &HidingRule| {
            rule.viewers.iter().any(|it| it == user || it == side) == rule.listed_may_see
        };
        by_content
            && !(is_enemy && self.has_status(facts, "stealth"))
            && !self.has_status(facts, "cloak")
            && facts.rule.as_ref().is_none_or(by_rule)
            && self.vehicle(age, facts).is_none_or(|it| self.admits(age, own_age, viewer, it))
    }
}
