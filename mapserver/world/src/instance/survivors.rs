//! Gathers the NPCs that an instance hands to its successor, and populates the successor with them.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;

use super::Instance;
use crate::content::{Content, Placement, SPAWNER};
use crate::creature::Role;
use crate::creature::survival::Neighbours;
use crate::id::CreatureId;
use crate::rules::erased::catch_panic;
use crate::survivors::{Placed, Survivor, Survivors};
use crate::task::birth::{Birth, Parent};

struct Roster<'a> {
    users: &'a HashMap<CreatureId, String>,
    spawner_numbers: HashMap<CreatureId, u32>,
}

impl Neighbours for Roster<'_> {
    fn user_of(&self, player: CreatureId) -> Option<String> {
        self.users.get(&player).cloned()
    }

    fn number_of(&self, spawner: CreatureId) -> Option<u32> {
        self.spawner_numbers.get(&spawner).copied()
    }
}

/// Numbers the placements of each creature from 0. Unlike an index or a position, that number stays the
/// same through most changes of content.
fn number<'a>(placements: impl Iterator<Item = &'a Placement>) -> Vec<u32> {
    let mut counts: HashMap<u16, u32> = HashMap::new();
    let next = |placement: &Placement| {
        let count = counts.entry(placement.archetype).or_default();
        *count += 1;
        *count - 1
    };
    placements.map(next).collect()
}

fn number_spawners(content: &Content) -> Vec<u32> {
    number(content.spawners.iter().map(|spawner| &spawner.placement))
}

fn count_placed(content: &Content) -> BTreeMap<String, Placed> {
    let mut placed: BTreeMap<String, Placed> = BTreeMap::new();
    let surviving_name = |placement: &Placement| {
        let archetype = content.archetype(placement.archetype);
        archetype.survives_deploys.then(|| archetype.name.clone())
    };
    for name in content.objects.iter().filter_map(surviving_name) {
        placed.entry(name).or_default().objects += 1;
    }
    for name in content.spawners.iter().filter_map(|spawner| surviving_name(&spawner.placement)) {
        placed.entry(name).or_default().spawners += 1;
    }
    placed
}

impl Instance {
    /// Stops the NPCs, so that none gives up its fight and heals when the players vanish. Call this just
    /// before the characters are told to leave.
    pub(crate) fn pause_npcs(&mut self) {
        if self.shared.env.content.has_survivors() {
            self.last_users =
                self.registry.list_characters().map(|it| (it.id, it.user.into())).collect();
            for worker in &mut self.dispatcher.workers {
                worker.local.are_npcs_paused = true;
            }
        }
    }

    /// Whether an NPC that would survive, such as the loot of a last kill, needs one more tick to be made.
    pub(crate) fn expects_survivors(&self) -> bool {
        let content = &self.shared.env.content;
        self.dispatcher.unborn().any(|(_, it)| content.archetype(it.archetype).survives_deploys)
    }

    /// Saves the NPCs that survive a deploy. Those that the map has placed come first, in case not all
    /// fit in the record.
    pub(crate) fn save_survivors(&mut self, saved_at_ms: u64) -> Survivors {
        let Self { shared, dispatcher, last_users, .. } = self;
        let content = &*shared.env.content;
        let rules_version = shared.rules.version();
        let placed = count_placed(content);
        let mut npcs = Vec::new();
        if !content.has_survivors() {
            return Survivors { saved_at_ms, rules_version, placed, npcs };
        }
        let numbers = number_spawners(content);
        let spawners = dispatcher.used_slots().filter_map(|slot| {
            shared.table.peek(slot, |creature| match &creature.role {
                Role::Spawner(spawner) => Some((creature.body.id, numbers[spawner.index])),
                _ => None,
            })?
        });
        let roster = Roster { users: last_users, spawner_numbers: spawners.collect() };
        for slot in dispatcher.used_slots() {
            let stats = &mut dispatcher.stats;
            let saved = shared.table.peek(slot, |creature| {
                let mut saved = creature.save_npc(content, stats.ticks, &roster)?;
                let state = &creature.body.rules_state;
                saved.rules_bytes = catch_panic(stats, || shared.rules.save_npc(state))?;
                Some(saved)
            });
            npcs.extend(saved.flatten());
        }
        npcs.sort_by_key(|npc| !placed.contains_key(&npc.creature));
        Survivors { saved_at_ms, rules_version, placed, npcs }
    }

    /// Like [`Self::populate`], with the survivors in place of what they were placed as. Returns the
    /// names of the creatures whose state the rules have refused.
    pub(crate) fn populate_with(&mut self, survivors: Survivors) -> BTreeSet<String> {
        let Survivors { rules_version, mut placed, npcs, .. } = survivors;
        let content = &*self.shared.env.content.clone();
        let surviving = |name: &str| {
            content.archetype_named(name).filter(|it| content.archetype(*it).survives_deploys)
        };
        let mut loaded = Vec::new();
        let mut refused = BTreeSet::new();
        for saved in npcs {
            let Some(archetype) = surviving(&saved.creature) else { continue };
            let load = || self.shared.rules.load_npc(rules_version, &saved.rules_bytes);
            match catch_panic(&mut self.dispatcher.stats, load).flatten() {
                Some(rules_state) => loaded.push((archetype, saved, rules_state)),
                None => drop(refused.insert(saved.creature)),
            }
        }
        // A boss that the new rules cannot load starts afresh, and does not vanish.
        let is_any_loaded = |name: &String| loaded.iter().any(|(_, it, _)| it.creature == *name);
        placed.retain(|name, _| {
            surviving(name).is_some() && (!refused.contains(name) || is_any_loaded(name))
        });
        let placed_of = |placement: &Placement| {
            placed.get(&content.archetype(placement.archetype).name).copied().unwrap_or_default()
        };

        let mut alive: HashMap<(u16, Option<u32>), u32> = HashMap::new();
        for (archetype, saved, _) in &loaded {
            *alive.entry((*archetype, saved.spawner)).or_default() += 1;
        }
        let mut spawner_ids = HashMap::new();
        let spawners = content.spawners.iter().map(|spawner| &spawner.placement);
        for (index, (placement, number)) in spawners.zip(number_spawners(content)).enumerate() {
            let key = (placement.archetype, Some(number));
            let parent = if number < placed_of(placement).spawners {
                Parent::MapForResumedSpawner { index, alive: alive.get(&key).copied().unwrap_or(0) }
            } else {
                Parent::MapForSpawner(index)
            };
            let birth = Birth::new(SPAWNER, placement.at, 0.0, parent);
            spawner_ids.extend(self.create_creature(Box::new(birth)).map(|id| (key, id)));
        }
        for (object, number) in content.objects.iter().zip(number(content.objects.iter())) {
            if number >= placed_of(object).objects {
                let birth = Birth::new(object.archetype, object.at, object.facing, Parent::Map);
                self.create_creature(Box::new(birth));
            }
        }
        for (archetype, saved, rules_state) in loaded {
            let (position, facing) = (content.place_reachable(saved.position.into()), saved.facing);
            let spawner = spawner_ids.get(&(archetype, saved.spawner)).copied();
            let parent = Parent::Deploy(Box::new(Survivor { saved, rules_state, spawner }));
            self.create_creature(Box::new(Birth::new(archetype, position, facing, parent)));
        }
        refused
    }
}
