//! Shoves, by a skill's knock-back or by the rules.

use glam::{Vec2, Vec3};

use super::{Creature, Role};
use crate::task::context::Context;
use crate::task::kinds::Hit;

impl Creature {
    pub fn push(&mut self, offset: Vec3, cx: &mut Context) {
        let from = self.body.motion.position;
        let to = from + offset.with_z(0.0);
        if !to.is_finite() {
            return;
        }
        let to = cx.map.slide(from, to);
        if to == from && cx.map.terrain.is_some() {
            // The creature is against a wall, or where no walkable ground is in sight.
            return;
        }
        match &mut self.role {
            Role::Npc(npc) => npc.push(to, &mut self.body, cx),
            _ => self.teleport(to, cx),
        }
    }

    /// Throws a player on foot, or an NPC that can move, away from where the hit comes from.
    pub fn knock_back(&mut self, hit: &Hit, cx: &mut Context) {
        let body = &self.body;
        let is_movable = match self.role {
            Role::Player(_) => body.partner.is_none(),
            Role::Npc(_) => body.archetype(cx.content).speed > 0.0,
            Role::Mount(_) | Role::Part(_) | Role::Device(_) | Role::Spawner(_) => false,
        };
        if is_movable {
            let backwards = -Vec2::from_angle(body.motion.facing);
            let away = (body.motion.position - hit.origin).truncate().normalize_or(backwards);
            let metres = f32::from(hit.effects.knockback_cm) / 100.0;
            self.push((away * metres).extend(0.0), cx);
        }
    }
}
