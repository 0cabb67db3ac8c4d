//! A character's way through a portal: it freezes, is saved, and leaves or is turned back.

use fangate_map_messages::{Refusal, ToServer};
use glam::Vec2;

use super::Player;
use crate::character_record::{
    CharacterRecord, Countdown, Identity, MAX_RULES_BYTES, RestoredCharacter,
};
use crate::creature::body::Body;
use crate::task::context::Context;
use crate::task::kinds::{Destination, RuleTask, WorldTask};

impl Player {
    pub fn can_transfer(&self, body: &Body) -> bool {
        body.client.is_some() && !body.is_dead() && !self.movement.frozen
    }

    /// Freezes the character at the portal's edge, where it stays if the transfer fails.
    pub fn enter_portal(
        &mut self,
        destination: Destination,
        rules_bytes: Vec<u8>,
        body: &mut Body,
        cx: &mut Context,
    ) {
        self.movement.frozen = true;
        body.sheltered = true;
        body.cast = None;
        body.motion.speed = 0.0;
        self.movement.show(body, cx);
        match body.client {
            Some(handle) if rules_bytes.len() <= MAX_RULES_BYTES => {
                let Destination { to, arrive } = destination;
                let mut state = self.save(arrive, rules_bytes, body, cx).encode();
                identity(body, cx).append_to(&mut state);
                cx.out.world_tasks.push(WorldTask::Transfer { handle, to, state });
            }
            Some(_) | None => {
                cx.local.stats.transfers_failed += 1;
                self.turn_back(body, cx);
                cx.post(body.id, RuleTask::Stayed);
            }
        }
    }

    pub fn turn_back(&mut self, body: &mut Body, cx: &mut Context) {
        self.thaw(body, cx);
        self.movement.delay_next_portal(cx.tick);
        body.answer(ToServer::MOVE, Err(Refusal::PortalClosed), cx);
        self.movement.correct(body, cx);
    }

    pub(super) fn thaw(&mut self, body: &mut Body, cx: &mut Context) {
        if self.movement.frozen {
            self.movement.frozen = false;
            body.sheltered = false;
            body.update_replicas(cx);
        }
    }

    fn save(
        &self,
        arrival_point: Option<Vec2>,
        rules_bytes: Vec<u8>,
        body: &Body,
        cx: &Context,
    ) -> CharacterRecord {
        let content = cx.content;
        let cooldown =
            |(skill, ticks_left)| Countdown { name: content.skill(skill).name.clone(), ticks_left };
        let status = |(status, ticks_left)| Countdown {
            name: content.status(status).name.clone(),
            ticks_left,
        };
        CharacterRecord {
            has_arrival_point: arrival_point.is_some(),
            arrival_point: arrival_point.unwrap_or_default().extend(0.0).to_array(),
            faction: content.factions[usize::from(body.faction())].name.clone(),
            health: body.ghost.health,
            ammo: body.ammo,
            speech_recovery_ticks: self.speech_recovered_at.saturating_sub(cx.tick) as u32,
            cooldowns: body.cooldowns_left(cx.tick).into_iter().map(cooldown).collect(),
            statuses: body.statuses_left(cx.tick).into_iter().map(status).collect(),
            rules_bytes,
        }
    }

    /// The inverse of [`Self::save`], but for place and faction, which the birth has.
    pub(super) fn restore(&mut self, saved: RestoredCharacter, body: &mut Body, cx: &mut Context) {
        body.ghost.health = saved.health;
        body.ammo = saved.ammo;
        self.speech_recovered_at = cx.tick + u64::from(saved.speech_recovery_ticks);
        for (skill, ticks_left) in saved.cooldowns {
            body.cooldowns.push((skill, cx.tick + u64::from(ticks_left)));
        }
        for (status, ticks_left) in saved.statuses {
            body.add_status(status, ticks_left, None, cx);
        }
    }
}

fn identity(body: &Body, cx: &Context) -> Identity {
    let has_classes = !cx.content.map.classes.is_empty();
    let is_named = body.script.as_ref().is_some_and(|script| script.is_named);
    Identity {
        class: has_classes.then(|| body.archetype(cx.content).name.clone()),
        name: is_named.then(|| body.ghost.name.clone()),
    }
}
