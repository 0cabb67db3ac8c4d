//! A player's movement: the distance budget, corrections, vehicles, cameras and portals.

use std::f32::consts::TAU;

use fangate_map_messages::{MAX_SPEED, Motion, Refusal, TICKS_PER_SECOND, ToClient, Usage};
use glam::Vec3;

use super::Player;
use crate::content::{Archetype, Kind};
use crate::creature::Body;
use crate::space::replica::{Entry, RegionTask};
use crate::task::context::Context;
use crate::task::{MountTask, PlayerTask};
use crate::{Content, CreatureId};

/// Others hear of a player's moves at most this often, however fast they come.
const SHOW_GAP_TICKS: u64 = 3;
/// A new character may report its first move at once.
const FIRST_BUDGET_SECONDS: f32 = 0.25;
const PORTAL_RETRY_TICKS: u64 = TICKS_PER_SECOND as u64;

#[derive(Default)]
pub(crate) struct Movement {
    pub epoch: u8,
    /// A transfer is under way, and nothing about the character may change.
    pub frozen: bool,
    pub speed_limit: f32,
    /// Metres that it may still move. Time earns it, not messages.
    budget: f32,
    budget_tick: u64,
    next_show: u64,
    show_pending: bool,
    mount_state: MountState,
    /// It has been outside every portal since it arrived.
    left_portal: bool,
    next_portal_tick: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum MountState {
    #[default]
    OnFoot,
    Vehicle(u16),
    Camera(Vec3),
}

impl Movement {
    pub fn start(&mut self, body: &Body, cx: &Context) {
        self.update_limit(body, cx);
        self.budget = self.speed_limit * FIRST_BUDGET_SECONDS;
        self.left_portal = portal_at(body.motion.position, cx.content).is_none();
    }

    pub fn delay_next_portal(&mut self, tick: u64) {
        self.next_portal_tick = tick + PORTAL_RETRY_TICKS;
    }

    /// Where the camera in use stands.
    pub fn camera(&self) -> Option<Vec3> {
        if let MountState::Camera(position) = self.mount_state { Some(position) } else { None }
    }

    /// The archetype whose speed and skills apply.
    pub fn active_archetype<'c>(&self, body: &Body, content: &'c Content) -> &'c Archetype {
        match self.mount_state {
            MountState::Vehicle(archetype) => content.archetype(archetype),
            MountState::OnFoot | MountState::Camera(_) => body.archetype(content),
        }
    }

    /// Settles the budget at the old limit first.
    pub fn update_limit(&mut self, body: &Body, cx: &Context) {
        self.earn(body, cx);
        let speed = self.active_archetype(body, cx.content).speed * body.speed_factor(cx.content);
        self.speed_limit = if self.camera().is_some() { 0.0 } else { speed.min(MAX_SPEED) };
    }

    #[inline]
    fn earn(&mut self, body: &Body, cx: &Context) {
        let settings = &cx.shared.settings;
        let seconds = (cx.real_tick() - self.budget_tick) as f32 / TICKS_PER_SECOND as f32;
        let earned = self.speed_limit * (1.0 + settings.speed_tolerance) * seconds;
        // A slowing status must not wipe out what moves already on their way have earned.
        let usual_speed = self.speed_limit.max(self.active_archetype(body, cx.content).speed);
        self.budget = (self.budget + earned).min(usual_speed * settings.move_burst.as_secs_f32());
        self.budget_tick = cx.real_tick();
    }

    #[inline]
    fn spend(&mut self, to: Vec3, body: &Body, cx: &Context) -> bool {
        self.earn(body, cx);
        let distance = to.distance(body.motion.position);
        let legal = distance <= self.budget && cx.content.map.contains(to);
        if legal {
            self.budget -= distance;
        }
        legal
    }

    #[inline]
    fn accept(&mut self, motion: Motion, body: &mut Body, cx: &mut Context) {
        body.motion = motion;
        if cx.tick >= self.next_show {
            self.show(body, cx);
        } else if !std::mem::replace(&mut self.show_pending, true) {
            cx.after((self.next_show - cx.tick) as u32, body.id, PlayerTask::ShowMove);
        }
    }

    #[inline]
    pub fn show(&mut self, body: &mut Body, cx: &mut Context) {
        (self.next_show, self.show_pending) = (cx.tick + SHOW_GAP_TICKS, false);
        body.update_replicas(cx);
        body.show_move(cx);
        if let Some(mount) = body.partner {
            cx.post(mount, MountTask::Drive { user: body.id, motion: body.motion });
        }
    }

    /// Puts the client where the server has the player, and voids the moves on their way.
    pub fn correct(&mut self, body: &mut Body, cx: &mut Context) {
        self.epoch = self.epoch.wrapping_add(1);
        self.accept(Motion { speed: 0.0, ..body.motion }, body, cx);
        body.tell(&ToClient::corrected(self.epoch, body.motion.position), cx);
    }
}

impl Player {
    #[inline]
    pub fn handle_move(&mut self, epoch: u8, report: Motion, body: &mut Body, cx: &mut Context) {
        let movement = &mut self.movement;
        if epoch != movement.epoch || movement.frozen || body.is_dead() {
            return;
        }
        let position =
            if movement.camera().is_some() { body.motion.position } else { report.position };
        if !movement.spend(position, body, cx) {
            cx.local.stats.corrections += 1;
            return movement.correct(body, cx);
        }
        let portal = portal_at(position, cx.content);
        movement.left_portal |= portal.is_none();
        let may_pass = movement.left_portal && cx.tick >= movement.next_portal_tick;
        if let Some(portal) =
            portal.filter(|_| may_pass && movement.mount_state == MountState::OnFoot)
        {
            let rules_bytes = cx.shared.rules.save(&body.rules_state);
            return self.enter_portal(portal, rules_bytes, body, cx);
        }
        let speed = report.speed.clamp(0.0, movement.speed_limit);
        let (heading, facing) = (within_a_turn(report.heading), within_a_turn(report.facing));
        movement.accept(Motion { position, heading, speed, facing }, body, cx);
    }

    pub fn teleport(&mut self, position: Vec3, body: &mut Body, cx: &mut Context) {
        if self.movement.frozen {
            return;
        }
        self.dismount(body, cx);
        body.motion.position =
            cx.content.map.clamp(position).min(Vec3::MAX.with_z(cx.content.map.ceiling));
        self.movement.left_portal = portal_at(body.motion.position, cx.content).is_none();
        self.movement.correct(body, cx);
        self.update_vitals(body, cx);
    }

    pub fn use_mount(
        &mut self,
        usage: Usage,
        body: &mut Body,
        cx: &mut Context,
    ) -> Result<(), Refusal> {
        let kind = match usage {
            Usage::Vehicle => Kind::Vehicle,
            Usage::Camera => Kind::Camera,
            _ if body.partner.is_none() => return Err(Refusal::NothingThere),
            _ => {
                self.dismount(body, cx);
                return Ok(());
            }
        };
        if !self.is_free(body) {
            return Err(Refusal::Busy);
        }
        let (content, from) = (cx.content, body.motion.position);
        let usable = |entry: &Entry| {
            let archetype = content.archetype(entry.archetype);
            let near = (entry.position - from).truncate().length() <= archetype.reach;
            entry.vacant && archetype.kind == kind && near
        };
        let mount =
            cx.replica.nearest(from, content.largest_reach, usable).ok_or(Refusal::NothingThere)?;
        cx.post(mount.id, MountTask::Board { user: body.id, faction: body.faction(), from });
        Ok(())
    }

    fn is_free(&self, body: &Body) -> bool {
        body.client.is_some() && body.partner.is_none() && !body.is_dead() && !self.movement.frozen
    }

    pub fn board(
        &mut self,
        mount: CreatureId,
        archetype: u16,
        at: Vec3,
        body: &mut Body,
        cx: &mut Context,
    ) {
        if !self.is_free(body) {
            return cx.post(mount, MountTask::Alight(body.id));
        }
        self.movement.mount_state = MountState::Camera(at);
        if cx.content.archetype(archetype).kind == Kind::Vehicle {
            (self.movement.mount_state, body.sheltered) = (MountState::Vehicle(archetype), true);
            body.motion.position = at;
            cx.out.region_tasks.push(RegionTask::Board { driver: body.id, vehicle: mount });
        }
        (body.partner, body.cast) = (Some(mount), None);
        body.change(cx, |_| {});
        self.movement.correct(body, cx);
        self.update_vitals(body, cx);
    }

    pub fn dismount(&mut self, body: &mut Body, cx: &mut Context) {
        let Some(mount) = body.partner.take() else { return };
        cx.post(mount, MountTask::Drive { user: body.id, motion: body.motion });
        cx.post(mount, MountTask::Alight(body.id));
        cx.out.region_tasks.push(RegionTask::Alight { driver: body.id });
        (self.movement.mount_state, body.sheltered, body.cast) = (MountState::OnFoot, false, None);
        body.borrowed_statuses = Box::default();
        body.change(cx, |_| {});
        self.movement.correct(body, cx);
        self.update_vitals(body, cx);
    }
}

#[inline]
fn portal_at(position: Vec3, content: &Content) -> Option<usize> {
    content
        .portals
        .iter()
        .position(|it| it.at.distance_squared(position.truncate()) <= it.radius.powi(2))
}

#[inline]
fn within_a_turn(angle: f32) -> f32 {
    if angle.abs() <= TAU { angle } else { angle % TAU }
}
