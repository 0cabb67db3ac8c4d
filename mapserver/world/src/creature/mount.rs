//! Vehicles and cameras, from their own side. The mount decides who uses it, so two players who
//! reach for it on two threads cannot both get it.

use fangate_map_messages::Motion;
use glam::Vec3;

use super::body::Body;
use crate::content::{Content, Kind};
use crate::id::CreatureId;
use crate::task::context::Context;
use crate::task::kinds::{MountTask, PlayerTask, Task, VehicleState};

#[derive(Default)]
pub(crate) struct Mount {
    parts: Vec<CreatureId>,
    /// Where the user last looked, relative to the mount.
    aim: f32,
}

impl Mount {
    pub fn run(&mut self, task: MountTask, body: &mut Body, cx: &mut Context) {
        match task {
            MountTask::PartCreated(part) => {
                self.parts.push(part);
                if body.is_hidden() {
                    body.share_hiding(part, cx);
                }
                self.carry_parts(body, cx);
            }
            MountTask::Board { user, faction, from } => self.admit(user, faction, from, body, cx),
            MountTask::Dismount(user) => {
                if body.partner == Some(user) {
                    self.eject(body, cx);
                }
            }
            MountTask::Drive { user, motion } => {
                if body.partner == Some(user) {
                    self.drive(motion, body, cx);
                }
            }
        }
    }

    /// Accepts a user and adopts that user's faction, if the mount is vacant and the user stands
    /// near.
    fn admit(&self, user: CreatureId, faction: u8, from: Vec3, body: &mut Body, cx: &mut Context) {
        let position = body.motion.position;
        let near = (position - from).truncate().length() <= body.archetype(cx.content).reach;
        if body.partner.is_some() || body.is_dead() || !near || body.is_newly_hidden(cx.tick) {
            cx.post(user, PlayerTask::NotBoarded);
            return;
        }
        body.partner = Some(user);
        body.change(cx, |condition| {
            condition.faction = faction;
            condition.idle = false;
        });
        let archetype = body.ghost.archetype;
        cx.post(user, PlayerTask::Boarded { mount: body.id, archetype, position });
        body.lend_statuses_to_driver(cx);
        self.carry_parts(body, cx);
    }

    fn drive(&mut self, driver: Motion, body: &mut Body, cx: &mut Context) {
        let motion = if body.archetype(cx.content).kind == Kind::Camera {
            Motion::at_rest(body.motion.position, driver.facing)
        } else {
            let heading = if driver.speed > 0.0 { driver.heading } else { body.motion.facing };
            Motion { heading, facing: heading, ..driver }
        };
        self.aim = driver.facing - motion.facing;
        body.move_to(motion, cx);
        self.carry_parts(body, cx);
    }

    /// Moves the mount, and leaves its user behind.
    pub fn teleport(&mut self, to: Motion, body: &mut Body, cx: &mut Context) {
        self.eject(body, cx);
        body.move_to(to, cx);
        self.carry_parts(body, cx);
    }

    pub fn eject(&mut self, body: &mut Body, cx: &mut Context) {
        let Some(user) = body.partner.take() else { return };
        cx.post(user, PlayerTask::Ejected(body.id));
        body.halt(cx);
        let faction = body.archetype(cx.content).faction;
        body.change(cx, |condition| {
            condition.faction = faction;
            condition.idle = true;
        });
        self.carry_parts(body, cx);
    }

    pub fn parts(&self) -> &[CreatureId] {
        &self.parts
    }

    pub fn remove_parts(&self, cx: &mut Context) {
        for part in &self.parts {
            cx.post(*part, Task::Remove);
        }
    }

    fn carry_parts(&self, body: &Body, cx: &mut Context) {
        let Motion { position, facing: heading, speed, .. } = body.motion;
        let idle = body.ghost.condition.idle;
        let state = VehicleState { position, heading, speed, aim: heading + self.aim, idle };
        for part in &self.parts {
            cx.post(*part, Task::Follow(state));
        }
    }

    pub fn check_invariants(&self, body: &Body, content: &Content) {
        let id = body.id;
        let is_vacant = body.partner.is_none();
        assert_eq!(body.ghost.condition.idle, is_vacant, "{id:?} is idle exactly when vacant");
        assert!(is_vacant || !body.is_dead(), "the wreck {id:?} has a user");
        assert!(self.parts.len() <= body.archetype(content).parts.len(), "{id:?} has extra parts");
    }
}
