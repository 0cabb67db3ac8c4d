//! Vehicles and cameras, from their own side. The mount decides who uses it, so two players who
//! reach for it on two threads cannot both get it.

use fangate_map_messages::Motion;
use glam::{Vec2, Vec3};

use super::Body;
use crate::content::{Kind, Part};
use crate::geometry::turned;
use crate::task::context::Context;
use crate::task::{MountTask, PlayerTask, Task};
use crate::{Content, CreatureId};

#[derive(Default)]
pub(crate) struct Mount {
    pub parts: Vec<CreatureId>,
    /// Where the user last looked, relative to the mount.
    aim: f32,
}

impl Mount {
    pub fn run(&mut self, task: MountTask, body: &mut Body, cx: &mut Context) {
        match task {
            MountTask::Fitted(part) => self.parts.push(part),
            MountTask::Board { user, faction, from } => {
                let Motion { position, .. } = body.motion;
                let near =
                    (position - from).truncate().length() <= body.archetype(cx.content).reach;
                if body.partner.is_some() || body.is_dead() || !near {
                    return cx.post(user, PlayerTask::NotBoarded);
                }
                body.partner = Some(user);
                body.change(cx, |condition| (condition.faction, condition.idle) = (faction, false));
                cx.post(
                    user,
                    PlayerTask::Boarded {
                        mount: body.id,
                        archetype: body.ghost.archetype,
                        position,
                    },
                );
                body.lend_statuses_to_driver(cx);
            }
            MountTask::Alight(user) if body.partner == Some(user) => return self.eject(body, cx),
            MountTask::Drive { user, motion } if body.partner == Some(user) => {
                self.drive(motion, body, cx)
            }
            MountTask::Alight(_) | MountTask::Drive { .. } => return,
        }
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
    }

    /// Its user stays behind.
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
        body.change(cx, |condition| (condition.faction, condition.idle) = (faction, true));
        self.carry_parts(body, cx);
    }

    fn carry_parts(&self, body: &Body, cx: &mut Context) {
        let Motion { position, facing: heading, speed, .. } = body.motion;
        let (aim, idle) = (heading + self.aim, body.ghost.condition.idle);
        for part in &self.parts {
            cx.post(*part, Task::Follow { position, heading, speed, aim, idle });
        }
    }
}

impl Part {
    /// Where the part is when its vehicle is at `position`.
    pub fn motion(
        &self,
        position: Vec3,
        heading: f32,
        speed: f32,
        aim: f32,
        content: &Content,
    ) -> Motion {
        let position = content.map.clamp(position + turned(self.offset, Vec2::from_angle(heading)));
        Motion { position, heading, speed, facing: if self.aims { aim } else { heading } }
    }
}
