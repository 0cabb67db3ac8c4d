//! Replaces an instance's content between two ticks.

use std::sync::Arc;

use super::Instance;
use crate::content::{Content, Kind};
use crate::id::CreatureId;
use crate::scheduling::shared::Shared;
use crate::task::context::Blueprint;
use crate::task::kinds::{Reloaded, Task};

impl Instance {
    /// Tasks reach the content through a plain reference, so that reloads cost them nothing. The content
    /// can be replaced only while nobody shares it, and so the workers hold `stand_in` for that moment.
    pub(crate) fn reload(&mut self, blueprint: &Blueprint, stand_in: &Arc<Shared>) {
        let old = self.shared.env.content.clone();
        self.share(stand_in);
        let shared =
            Arc::get_mut(&mut self.shared).expect("only workers and the registry share it");
        let is_catalog_new = shared.env.revise(blueprint);
        self.share(&self.shared.clone());
        for (id, health_gained) in self.prepare_creatures(&old) {
            self.dispatcher.post(id, Task::Reloaded(Reloaded { health_gained, is_catalog_new }));
        }
    }

    fn share(&mut self, shared: &Arc<Shared>) {
        self.registry.shared = shared.clone();
        for worker in &mut self.dispatcher.workers {
            worker.shared = shared.clone();
        }
    }

    /// Lets each cast in progress keep its skill's old values. Returns the creatures that must adapt,
    /// each with the health that it gains.
    fn prepare_creatures(&self, old: &Content) -> Vec<(CreatureId, u32)> {
        let Shared { env, table, .. } = &*self.shared;
        let must_adapt = Vec::from_iter(
            old.archetypes
                .iter()
                .zip(&env.content.archetypes)
                .map(|(old, new)| old != new || matches!(new.kind, Kind::Player | Kind::Spawner)),
        );
        // A character that is about to be made has been fitted to the old content.
        let mut adapting = Vec::from_iter(self.dispatcher.unborn().map(|(id, _)| (id, 0)));
        for slot in self.dispatcher.used_slots() {
            let Some(id) = table.peek(slot, |creature| creature.body.id) else { continue };
            table.edit(id, |creature| {
                let body = &mut creature.body;
                body.keep_skill_of_cast(old);
                if must_adapt[usize::from(body.ghost.archetype)] {
                    adapting.push((id, body.health_gained_by_reload(old, &env.content)));
                }
            });
        }
        adapting
    }
}
