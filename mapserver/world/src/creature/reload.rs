//! How a creature adapts when the content is reloaded under it.

use std::sync::Arc;

use super::body::{Body, Cast};
use super::{Creature, Role};
use crate::content::{Content, Skill};
use crate::task::context::Context;
use crate::task::kinds::Reloaded;

impl Body {
    /// Keeps a copy of the skill in use, so that the cast ends with the values of `old`. Call this
    /// before the creature runs under new content.
    pub fn keep_skill_of_cast(&mut self, old: &Content) {
        if let Some(cast) = self.cast.filter(|cast| self.earlier_skill(cast).is_none()) {
            let skill = Arc::new(old.skill(cast.skill).clone());
            self.script().earlier_skill = Some((cast.serial, skill));
        }
    }

    /// The skill as it was at the start of `cast`, if there has been a reload since.
    #[inline]
    pub(super) fn earlier_skill(&self, cast: &Cast) -> Option<Arc<Skill>> {
        let (serial, skill) = self.script.as_ref()?.earlier_skill.as_ref()?;
        (*serial == cast.serial).then(|| skill.clone())
    }

    /// Returns the health that keeps an unhurt creature at its maximum under the new content. A
    /// hurt creature gains none.
    pub fn health_gained_by_reload(&self, old: &Content, new: &Content) -> u32 {
        let is_unhurt = self.ghost.health == self.max_health(old);
        if is_unhurt { self.max_health(new).saturating_sub(self.ghost.health) } else { 0 }
    }
}

impl Creature {
    #[cold]
    pub fn adapt_to_reload(&mut self, reloaded: Reloaded, cx: &mut Context) {
        let body = &mut self.body;
        let surplus = body.ghost.health.saturating_sub(body.max_health(cx.content));
        if surplus > 0 {
            body.lose_health(surplus, None, cx);
        } else if !body.is_dead() {
            body.heal(reloaded.health_gained, cx);
        }
        body.replicate_health(cx);
        body.ammo = body.ammo.min(body.archetype(cx.content).ammo);
        match &mut self.role {
            Role::Player(player) => player.adapt_to_reload(reloaded, body, cx),
            // An NPC that had nothing to do may wander or notice under the new content.
            Role::Npc(npc) => npc.wake(body, cx),
            Role::Spawner(spawner) => spawner.fill(body, cx),
            Role::Mount(_) | Role::Part(_) | Role::Device(_) => {}
        }
    }
}
