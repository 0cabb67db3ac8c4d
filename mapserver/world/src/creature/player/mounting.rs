//! Vehicles and cameras, from the player's side: it asks a mount, and boards once that agrees.

use fangate_map_messages::{Refusal, Usage};
use glam::Vec3;

use super::Player;
use super::movement::MountState;
use crate::content::Kind;
use crate::creature::body::Body;
use crate::id::CreatureId;
use crate::space::replica::{Entry, RegionTask};
use crate::space::visibility::Onlooker;
use crate::task::context::Context;
use crate::task::kinds::MountTask;

impl Player {
    /// Asks the nearest vacant mount of a kind for its place, or leaves the present one.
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
        // The mount would name a user that it does not yet know to be hidden.
        if !self.can_board(body) || body.is_newly_hidden(cx.tick) {
            return Err(Refusal::Busy);
        }
        let onlooker = Onlooker { user: Some(&self.user), ..body.onlooker() };
        let content = cx.content;
        let from = body.motion.position;
        // Boarding moves the player, so it must not lead through a wall or to another floor.
        let is_open = |to: Vec3| {
            cx.map.terrain.as_ref().is_none_or(|terrain| {
                (to.z - from.z).abs() <= terrain.walker().height && terrain.admits(from, to)
            })
        };
        let usable = |entry: &Entry| {
            let archetype = content.archetype(entry.archetype);
            let near = (entry.position - from).truncate().length() <= archetype.reach;
            entry.vacant
                && archetype.kind == kind
                && near
                && cx.replica.is_seen_by(entry, onlooker)
                && is_open(entry.position)
        };
        let mount =
            cx.replica.nearest(from, content.largest_reach, usable).ok_or(Refusal::NothingThere)?;
        cx.post(mount.id, MountTask::Board { user: body.id, faction: body.faction(), from });
        Ok(())
    }

    /// Takes the place that a mount has granted, or gives it back if that is no longer possible.
    pub fn board(
        &mut self,
        mount: CreatureId,
        archetype: u16,
        position: Vec3,
        body: &mut Body,
        cx: &mut Context,
    ) {
        if !self.can_board(body) {
            cx.post(mount, MountTask::Dismount(body.id));
            return;
        }
        body.cancel_cast(cx);
        if cx.content.archetype(archetype).kind == Kind::Vehicle {
            self.movement.mount_state = MountState::Vehicle(archetype);
            // The step into a hidden vehicle would show where that is.
            body.inherit_hiding(cx.replica.visibility().of(mount).cloned(), cx);
            body.sheltered = true;
            body.motion.position = position;
            self.movement.stand(body, cx);
            cx.out.region_tasks.push(RegionTask::Board { driver: body.id, vehicle: mount });
        } else {
            self.movement.mount_state = MountState::Camera(position);
        }
        self.change_mount(Some(mount), body, cx);
    }

    /// Leaves the vehicle or camera. This does nothing for a player on foot.
    pub fn dismount(&mut self, body: &mut Body, cx: &mut Context) {
        let Some(mount) = body.partner else { return };
        // The cast is cancelled while the player is still the driver, so that the vehicle's
        // invulnerability ends too.
        body.cancel_cast(cx);
        cx.post(mount, MountTask::Drive { user: body.id, motion: body.motion });
        cx.post(mount, MountTask::Dismount(body.id));
        cx.out.region_tasks.push(RegionTask::Dismount { driver: body.id });
        self.movement.mount_state = MountState::OnFoot;
        body.sheltered = false;
        body.borrowed_statuses = Box::default();
        self.change_mount(None, body, cx);
        body.inherit_hiding(None, cx);
    }

    fn change_mount(&mut self, mount: Option<CreatureId>, body: &mut Body, cx: &mut Context) {
        // The correction below voids the moves of a dash that are on their way.
        self.movement.forget_dash(body);
        body.partner = mount;
        self.latency.forget_reports();
        body.show_partner(cx);
        self.movement.correct(body, cx);
        self.update_vitals(body, cx);
    }

    fn can_board(&self, body: &Body) -> bool {
        body.client.is_some() && body.partner.is_none() && !body.is_dead() && !self.movement.frozen
    }
}
