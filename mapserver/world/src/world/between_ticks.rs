//! What the post office and the keeper of the store do to a world between its ticks.

use std::sync::Arc;

use glam::Vec3;

use super::World;
use super::post_office::{Addressee, Directory};
use crate::character_record::{RulesState, StoredCharacter};
use crate::id::{CreatureId, WorldId};
use crate::mail::Mail;
use crate::rules::erased::catch_panic;
use crate::storage::without_nul;
use crate::task::kinds::RuleTask;

impl World {
    /// What tokens and portals lead to it by, if its map is linked under `name`.
    pub(crate) fn address(&self, name: &str) -> String {
        match &*self.shared.env.instance {
            "" => name.into(),
            instance => without_nul(&format!("{name}/{instance}")),
        }
    }

    pub(crate) fn progress(&self) -> &[u8] {
        &self.dispatcher.workers[0].local.progress
    }

    pub(crate) fn set_progress(&mut self, progress: &Arc<[u8]>) {
        for worker in &mut self.dispatcher.workers {
            worker.local.progress = progress.clone();
        }
    }

    pub(crate) fn position(&self, id: CreatureId) -> Option<Vec3> {
        self.shared.table.edit(id, |creature| creature.body.motion.position)
    }

    /// A character where it stands, without the rules' part. `None` if it is gone, or not made yet.
    pub(crate) fn save_character(&self, id: CreatureId) -> Option<StoredCharacter> {
        let content = &self.shared.env.content;
        let tick = self.dispatcher.stats.ticks;
        self.shared.table.edit(id, |it| Some(it.player()?.save(&it.body, content, tick)))?
    }
}

impl Addressee for World {
    fn with_state<R>(
        &mut self,
        id: CreatureId,
        run: impl FnOnce(&mut RulesState) -> R,
    ) -> Option<R> {
        let stats = &mut self.dispatcher.stats;
        let outcome = self.shared.table.edit(id, |creature| {
            let user = creature.player().filter(|_| !creature.body.has_panicked())?.user.clone();
            let result = catch_panic(stats, || run(&mut creature.body.rules_state));
            if result.is_none() {
                creature.body.script().has_panicked = true;
            }
            Some(result.ok_or(user))
        })??;
        outcome.inspect_err(|user| self.registry.expel(id, user, &mut self.dispatcher)).ok()
    }

    fn is_frozen(&self, id: CreatureId) -> bool {
        self.shared.table.edit(id, |creature| creature.is_frozen()) == Some(true)
    }

    fn deliver(&mut self, id: CreatureId, mail: Mail) {
        self.dispatcher.post(id, RuleTask::Mail(mail));
    }
}

impl Directory for World {
    type World = Self;

    fn find_user(&mut self, user: &str) -> Option<(WorldId, CreatureId)> {
        Some((self.shared.env.world, self.registry.find(user)?))
    }

    fn world(&mut self, id: WorldId) -> Option<&mut Self> {
        (id == self.shared.env.world).then_some(self)
    }
}
