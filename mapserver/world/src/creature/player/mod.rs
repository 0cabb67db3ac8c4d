//! A character: its client's coming and going, and all that it asks for but to move.

mod movement;
mod portal;

use std::sync::Arc;

use fangate_map_messages::{
    Event, MAX_NAME_BYTES, Refusal, TICKS_PER_SECOND, ToClient, ToServer, Vitals, Welcome,
};
use glam::{Vec2, Vec3};

use self::movement::Movement;
use super::{Body, Creature, Role};
use crate::character_record::RestoredCharacter;
use crate::replication::scope::{Scope, Viewpoint};
use crate::task::context::Context;
use crate::task::{NewClient, PlayerTask, WorldTask};

const SPEECH_GAP_TICKS: u64 = TICKS_PER_SECOND as u64;
const SPEECH_BURST: u64 = 5;
const CATALOG_PART_BYTES: usize = 16 << 10;

pub(crate) struct Player {
    pub user: Arc<str>,
    pub data: String,
    pub movement: Movement,
    scope: Scope,
    /// Tells the scoping timer of this client from that of an earlier one.
    scope_serial: u32,
    /// Passes start a tick after the welcome, since other threads may emit the spawns.
    welcomed_at: u64,
    catalog_sent: bool,
    /// When it will have waited off all that it has said.
    pub speech_recovered_at: u64,
    /// The speed limit and the ammunition that its client last heard.
    vitals_told: (f32, u32),
    restored: Option<Box<RestoredCharacter>>,
}

impl Player {
    pub fn new(user: Arc<str>, restored: Option<Box<RestoredCharacter>>, body: &mut Body) -> Self {
        let name = user.replace(char::is_control, "?");
        body.ghost.name = name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned();
        Self {
            user,
            data: String::new(),
            movement: Movement::default(),
            scope: Scope::default(),
            scope_serial: 0,
            welcomed_at: 0,
            catalog_sent: false,
            speech_recovered_at: 0,
            vitals_told: (0.0, 0),
            restored,
        }
    }

    pub fn start(&mut self, body: &mut Body, cx: &mut Context) {
        if let Some(restored) = self.restored.take() {
            self.restore(*restored, body, cx);
        }
        self.movement.start(body, cx);
    }

    fn attach(&mut self, client: NewClient, body: &mut Body, cx: &mut Context) {
        (body.client, self.data) = (Some(client.handle), client.data);
        (self.scope_serial, self.welcomed_at) = (body.next_serial(), cx.tick);
        self.catalog_sent = false;
        let welcome = Welcome::new(
            body.id.ghost_id(),
            cx.tick as u32,
            self.movement.epoch,
            body.motion.position,
            cx.content.name(),
        );
        body.tell(&ToClient::Welcome(welcome), cx);
        body.observe(client.handle, cx);
        self.send_vitals(body, cx);
        cx.after(1, body.id, PlayerTask::Scope(self.scope_serial));
    }

    fn detach(&mut self, body: &mut Body, cx: &mut Context) {
        let Some(client) = body.client.take() else { return };
        body.forget(client, false, cx);
        self.scope.abandon(client, cx);
        self.dismount(body, cx);
        self.thaw(body, cx);
        body.halt(cx);
    }

    fn viewpoint(&self, body: &Body, cx: &Context) -> Option<Viewpoint> {
        Some(Viewpoint {
            owner: body.id,
            client: body.client.filter(|_| cx.tick > self.welcomed_at)?,
            position: self.movement.camera().unwrap_or(body.motion.position),
            forward: Vec2::from_angle(body.motion.facing),
        })
    }

    fn run_scope(&mut self, serial: u32, body: &Body, cx: &mut Context) {
        let Some(viewpoint) = self.viewpoint(body, cx).filter(|_| serial == self.scope_serial)
        else {
            return;
        };
        self.scope.pass(&viewpoint, cx);
        let mut ticks = cx.shared.scope_settings.pass_ticks;
        if cx.tick == self.welcomed_at + 1 {
            // Players who log in together must not keep scoping in the same tick.
            ticks = cx.local.random.u32(1..=ticks);
        }
        cx.after(ticks, body.id, PlayerTask::Scope(serial));
    }

    fn cast(
        &mut self,
        skill: u16,
        aim: Vec3,
        body: &mut Body,
        cx: &mut Context,
    ) -> Result<(), Refusal> {
        if self.movement.frozen || self.movement.camera().is_some() {
            return Err(Refusal::Busy);
        }
        if !self.movement.active_archetype(body, cx.content).skills.contains(&skill) {
            return Err(Refusal::NoSuchSkill);
        }
        let ammo = body.ammo.checked_sub(cx.content.skill(skill).ammo).ok_or(Refusal::NoAmmo)?;
        body.start_cast(skill, aim, cx)?;
        body.ammo = ammo;
        self.update_vitals(body, cx);
        Ok(())
    }

    pub fn take_turn_to_speak(&mut self, tick: u64) -> Result<(), Refusal> {
        let speech_recovered_at = self.speech_recovered_at.max(tick) + SPEECH_GAP_TICKS;
        if speech_recovered_at > tick + SPEECH_BURST * SPEECH_GAP_TICKS {
            return Err(Refusal::TooSoon);
        }
        self.speech_recovered_at = speech_recovered_at;
        Ok(())
    }

    fn say(&mut self, text: &str, body: &mut Body, cx: &mut Context) -> Result<(), Refusal> {
        self.take_turn_to_speak(cx.tick).map(|()| body.emit(Event::Said(text), cx))
    }

    fn send_catalog(&mut self, body: &Body, cx: &mut Context) {
        if !std::mem::replace(&mut self.catalog_sent, true) {
            let mut parts = cx.shared.catalog.chunks(CATALOG_PART_BYTES);
            while let Some(part) = parts.next() {
                body.tell(&ToClient::catalog(parts.len() == 0, part), cx);
            }
        }
    }

    pub fn update_vitals(&mut self, body: &Body, cx: &mut Context) {
        self.movement.update_limit(body, cx);
        if self.vitals_told != (self.movement.speed_limit, body.ammo) {
            self.send_vitals(body, cx);
        }
    }

    fn send_vitals(&mut self, body: &Body, cx: &mut Context) {
        let (speed, ammo) = (self.movement.speed_limit, body.ammo);
        self.vitals_told = (speed, ammo);
        body.tell(&ToClient::Vitals(Vitals::new(speed, ammo, body.cooldowns_left(cx.tick))), cx);
    }

    pub fn respawn(&mut self, body: &mut Body, cx: &mut Context) {
        let map = &cx.content.map;
        let start = map.scatter(map.start, map.start_radius, &mut cx.local.random);
        body.ammo = body.archetype(cx.content).ammo;
        body.heal(u32::MAX, cx);
        body.change(cx, |condition| condition.dead = false);
        self.teleport(start, body, cx);
    }
}

impl Creature {
    #[inline]
    pub fn play(&mut self, task: PlayerTask, cx: &mut Context) {
        let (Role::Player(player), body) = (&mut self.role, &mut self.body) else { return };
        match task {
            PlayerTask::Move { epoch, motion } => player.handle_move(epoch, motion, body, cx),
            PlayerTask::Scope(serial) => player.run_scope(serial, body, cx),
            PlayerTask::Cast { skill, aim } => {
                answer(ToServer::CAST, player.cast(skill, aim, body, cx), body, cx);
            }
            PlayerTask::Say(text) => answer(ToServer::SAY, player.say(&text, body, cx), body, cx),
            PlayerTask::Use(usage) => {
                answer(ToServer::USE, player.use_mount(usage, body, cx), body, cx)
            }
            PlayerTask::Ping(nonce) => body.tell(&ToClient::pong(nonce, cx.tick as u32), cx),
            PlayerTask::GetCatalog => player.send_catalog(body, cx),
            PlayerTask::ScopeEarly(id) => player
                .viewpoint(body, cx)
                .into_iter()
                .for_each(|viewpoint| player.scope.spawn_early(id, &viewpoint, cx)),
            PlayerTask::ShowMove => player.movement.show(body, cx),
            PlayerTask::Boarded { mount, archetype, position } => {
                player.board(mount, archetype, position, body, cx)
            }
            PlayerTask::NotBoarded => answer(ToServer::USE, Err(Refusal::NothingThere), body, cx),
            PlayerTask::Ejected(mount) if body.partner == Some(mount) => player.dismount(body, cx),
            PlayerTask::VehicleStatuses { vehicle, statuses } if body.partner == Some(vehicle) => {
                body.borrowed_statuses = statuses;
                player.update_vitals(body, cx);
            }
            PlayerTask::Ejected(_) | PlayerTask::VehicleStatuses { .. } => {}
            PlayerTask::TransferFailed => player.turn_back(body, cx),
            PlayerTask::Detach => player.detach(body, cx),
            task => self.play_by_rules(task, cx),
        }
    }

    fn play_by_rules(&mut self, task: PlayerTask, cx: &mut Context) {
        match (task, &mut self.role) {
            (PlayerTask::Attach(client), Role::Player(player)) => {
                let arrival = client.arrival;
                player.attach(*client, &mut self.body, cx);
                self.rule(cx, |rules, state, me| rules.enter(state, me, arrival));
            }
            (PlayerTask::Depart(departure), _) => {
                self.rule(cx, |rules, state, me| rules.leave(state, me, departure));
                self.remove(cx);
            }
            // Whatever it changed would stay behind with the frozen copy.
            (PlayerTask::Custom { kind, .. }, Role::Player(player)) if player.movement.frozen => {
                answer(kind, Err(Refusal::Busy), &self.body, cx);
            }
            (PlayerTask::Custom { kind, payload }, _) => {
                let result =
                    self.rule(cx, |rules, state, me| rules.message(state, me, kind, &payload));
                answer(kind, result, &self.body, cx);
                let sender = self.body.client.filter(|_| result == Err(Refusal::Malformed));
                cx.out.world_tasks.extend(sender.map(WorldTask::Malformed));
            }
            _ => {}
        }
    }

    pub fn is_frozen(&self) -> bool {
        self.player().is_some_and(|player| player.movement.frozen)
    }
}

pub(crate) fn answer(kind: u32, result: Result<(), Refusal>, body: &Body, cx: &mut Context) {
    if let Err(reason) = result {
        body.tell(&ToClient::refused(kind, reason), cx);
    }
}
