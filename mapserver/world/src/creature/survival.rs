//! Saves an NPC at a deploy, and puts it back as it was.

use std::sync::Arc;

use fangate_map_messages::MAX_PUBLIC_BYTES;

use super::script::shown_name;
use super::{Creature, Role};
use crate::character_record::Countdown;
use crate::content::{Concealment, Content};
use crate::id::CreatureId;
use crate::space::visibility::Individuals;
use crate::survivors::{SavedHiding, SavedNpc};
use crate::task::context::Context;

/// What an NPC needs to name the creatures that it refers to.
pub(crate) trait Neighbours {
    fn user_of(&self, player: CreatureId) -> Option<String>;
    /// See [`SavedNpc::spawner`].
    fn number_of(&self, spawner: CreatureId) -> Option<u32>;
}

impl Creature {
    /// Saves the creature without the rules' state. Returns `None` unless it is a living NPC that
    /// survives deploys.
    pub fn save_npc(
        &self,
        content: &Content,
        tick: u64,
        neighbours: &impl Neighbours,
    ) -> Option<SavedNpc> {
        let body = &self.body;
        let archetype = body.archetype(content);
        let Role::Npc(npc) = &self.role else { return None };
        if !archetype.survives_deploys || body.is_dead() || body.has_panicked() {
            return None;
        }
        let skill_name = |skill: &u16| content.skill(*skill).name.clone();
        let skills = body.script.as_ref().and_then(|script| script.skills.as_ref());
        let faction = Some(body.faction()).filter(|faction| *faction != archetype.faction);
        Some(SavedNpc {
            creature: archetype.name.clone(),
            spawner: self.spawner.and_then(|spawner| neighbours.number_of(spawner)),
            position: (body.motion.position - content.map.shift()).into(),
            facing: body.motion.facing,
            home: (npc.home() - content.map.shift()).into(),
            activity: npc.save_activity(body, |player| neighbours.user_of(player)),
            health: Some(body.ghost.health).filter(|health| *health < body.max_health(content)),
            statuses: body.saved_statuses(content, tick),
            cooldowns: body.saved_cooldowns(content, tick),
            max_health: body.ghost.condition.max_health,
            faction: faction.map(|faction| content.factions[usize::from(faction)].name.clone()),
            name: body.ghost.name.clone(),
            public: body.ghost.public.clone(),
            skills: skills.map(|skills| skills.iter().map(skill_name).collect()),
            hiding: body.hiding_by_rules().map(|(concealment, individuals)| {
                save_hiding(concealment, individuals, content, neighbours)
            }),
            rules_bytes: Vec::new(),
        })
    }

    /// Restores a saved NPC, without the skills, statuses and factions that the content no longer
    /// has. Call this in the NPC's first task, before any client sees it.
    pub fn resume_npc(&mut self, saved: SavedNpc, cx: &mut Context) {
        let content = cx.content;
        let body = &mut self.body;
        if let Role::Npc(npc) = &mut self.role {
            npc.resume(content.place_reachable(saved.home.into()), saved.activity, body, cx.tick);
        }
        if let Some(hiding) = saved.hiding {
            body.hide_by_rules(Some(load_hiding(hiding, content)), cx);
        }
        if let Some(faction) = saved.faction.and_then(|name| content.faction_named(&name)) {
            body.change(cx, |condition| condition.faction = faction);
        }
        if let Some(max_health) = saved.max_health {
            body.set_max_health(max_health, cx);
        }
        body.ghost.health = saved.health.unwrap_or(u32::MAX).max(1).min(body.max_health(content));
        body.ghost.name = shown_name(&saved.name);
        body.ghost.public = saved.public;
        body.ghost.public.truncate(MAX_PUBLIC_BYTES);
        if let Some(skills) = saved.skills {
            let known = skills.iter().filter_map(|name| content.skill_named(name));
            body.script().skills = Some(known.collect());
        }
        for Countdown { name, ticks_left } in saved.cooldowns {
            let ready_at = cx.tick + u64::from(ticks_left);
            body.cooldowns.extend(content.skill_named(&name).map(|skill| (skill, ready_at)));
        }
        for Countdown { name, ticks_left } in saved.statuses {
            if let Some(status) = content.status_named(&name) {
                body.add_status(status, ticks_left, None, cx);
            }
        }
        body.replicate_health(cx);
        body.update_replicas(cx);
    }
}

fn save_hiding(
    concealment: &Concealment,
    individuals: &Individuals,
    content: &Content,
    neighbours: &impl Neighbours,
) -> SavedHiding {
    let Concealment { listed_may_see, factions, allies, enemies } = *concealment;
    let listed =
        content.factions.iter().enumerate().filter(|(index, _)| factions >> index & 1 == 1);
    let players = individuals.creatures.iter().filter_map(|id| neighbours.user_of(*id));
    SavedHiding {
        listed_may_see,
        factions: listed.map(|(_, faction)| faction.name.clone()).collect(),
        allies,
        enemies,
        users: individuals.users.iter().map(|user| user.to_string()).chain(players).collect(),
    }
}

fn load_hiding(saved: SavedHiding, content: &Content) -> (Concealment, Arc<Individuals>) {
    let SavedHiding { listed_may_see, factions, allies, enemies, users } = saved;
    let known = factions.iter().filter_map(|name| content.faction_named(name));
    let factions = known.fold(0, |mask, faction| mask | 1 << faction);
    let users = users.into_iter().map(String::into_boxed_str).collect();
    let individuals = Individuals { creatures: Vec::new(), users };
    (Concealment { listed_may_see, factions, allies, enemies }, Arc::new(individuals))
}
