//! A character's way through a portal: it freezes, is saved, and leaves or is turned back.

use fangate_map_messages::{Refusal, ToServer};

use super::Player;
use crate::character_record::{
    CharacterRecord, Circumstances, Continuity, Identity, StoredCharacter,
};
use crate::content::Content;
use crate::creature::body::Body;
use crate::newcomer::RestoredCharacter;
use crate::task::context::Context;
use crate::task::kinds::{Destination, InstanceTask, RuleTask};

impl Player {
    pub fn can_transfer(&self, body: &Body) -> bool {
        body.client.is_some() && !body.is_dead() && !self.movement.frozen
    }

    /// Freezes the character at the portal's edge, where it stays if the transfer fails.
    pub fn enter_portal(
        &mut self,
        destination: Destination,
        (rules_version, rules_bytes): (u32, Vec<u8>),
        body: &mut Body,
        cx: &mut Context,
    ) {
        body.cancel_cast(cx);
        self.movement.frozen = true;
        body.sheltered = true;
        body.motion.speed = 0.0;
        self.movement.show(body, cx);
        match body.client {
            Some(handle) => {
                let Destination { to, arrive } = destination;
                let mut saved = self.save(body, cx.content, cx.tick);
                saved.record.has_arrival_point = arrive.is_some();
                saved.record.arrival_point = arrive.unwrap_or_default().extend(0.0).to_array();
                saved.record.rules_bytes = rules_bytes;
                saved.continuity.rules_version = rules_version;
                saved.continuity.spot = None;
                let character = Box::new(saved);
                cx.out.instance_tasks.push(InstanceTask::Transfer { handle, to, character });
            }
            None => {
                cx.local.stats.transfers_failed += 1;
                self.turn_back(body, cx);
                cx.post(body.id, RuleTask::TransferFailed);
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

    /// Saves the character where it stands, without the rules' state. A corpse is saved as it will
    /// respawn, with a note that the rules have yet to hear of that.
    pub fn save(&self, body: &Body, content: &Content, tick: u64) -> StoredCharacter {
        let mut record = CharacterRecord {
            has_arrival_point: false,
            arrival_point: [0.0; 3],
            faction: content.factions[usize::from(body.faction())].name.clone(),
            health: body.ghost.health,
            ammo: body.ammo,
            speech_recovery_ticks: self.speech_recovered_at.saturating_sub(tick) as u32,
            cooldowns: body.saved_cooldowns(content, tick),
            statuses: body.saved_statuses(content, tick),
            rules_bytes: Vec::new(),
        };
        let mut position = body.motion.position;
        if body.is_dead() {
            record.health = body.max_health(content);
            record.ammo = body.archetype(content).ammo;
            position = content.map.start.extend(content.map.start_z);
        }
        let continuity = Continuity {
            character: self.character.to_string(),
            rules_version: 0,
            spot: Some(((position - content.map.shift()).to_array(), body.motion.facing)),
        };
        let mut saved = StoredCharacter {
            record,
            identity: identity(body, content),
            continuity,
            circumstances: Circumstances {
                was_shut_in: content.is_shut_in(position),
                awaits_respawn_hook: body.is_dead() || self.awaits_respawn_hook,
                ..Circumstances::default()
            },
            later_parts: Vec::new(),
        };
        if let Some(carried) = &self.carried {
            carried.put_back(&mut saved, body.faction(), tick);
        }
        saved
    }

    /// Restores what [`Self::save`] has saved, except the place and the faction, which the birth
    /// has set.
    pub(super) fn restore(&mut self, saved: RestoredCharacter, body: &mut Body, cx: &mut Context) {
        body.ghost.health = saved.health;
        body.replicate_health(cx);
        self.surplus_health = saved.surplus_health;
        self.awaits_respawn_hook = saved.awaits_respawn_hook;
        body.ammo = saved.ammo;
        self.speech_recovered_at = cx.tick + u64::from(saved.speech_recovery_ticks);
        for (skill, ticks_left) in saved.cooldowns {
            body.cooldowns.push((skill, cx.tick + u64::from(ticks_left)));
        }
        for (status, ticks_left) in saved.statuses {
            body.add_status(status, ticks_left, None, cx);
        }
        self.carried = saved.carried.map(|mut carried| {
            carried.note_arrival(body.faction(), cx.tick);
            carried
        });
    }
}

fn identity(body: &Body, content: &Content) -> Identity {
    let has_classes = !content.map.classes.is_empty();
    let is_named = body.script.as_ref().is_some_and(|script| script.is_named);
    Identity {
        class: has_classes.then(|| body.archetype(content).name.clone()),
        name: is_named.then(|| body.ghost.name.clone()),
    }
}
