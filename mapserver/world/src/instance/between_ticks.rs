//! What the service host and the persistence module do to an instance between its ticks.

use std::sync::Arc;

use fangate_map_terrain::DoorSet;
use glam::Vec3;

use super::Instance;
use crate::call::CallTask;
use crate::character_record::{RulesState, StoredCharacter};
use crate::content::Map;
use crate::id::CreatureId;
use crate::mail::Mail;
use crate::rules::erased::catch_panic;
use crate::task::kinds::{PlayerTask, RuleTask};

impl Instance {
    pub(crate) fn progress(&self) -> &[u8] {
        &self.dispatcher.workers[0].local.progress
    }

    pub(crate) fn set_progress(&mut self, progress: &Arc<[u8]>) {
        for worker in &mut self.dispatcher.workers {
            worker.local.progress = progress.clone();
        }
    }

    /// The map, with the doors as they will be in the next tick.
    pub(crate) fn map(&self) -> &Map {
        &self.dispatcher.workers[0].map
    }

    pub(crate) fn set_closed_doors(&mut self, closed: DoorSet) {
        if closed == self.map().closed_doors() {
            return;
        }
        let map = Arc::new(self.map().with_closed_doors(closed));
        for worker in &mut self.dispatcher.workers {
            worker.map = map.clone();
        }
        for character in self.registry.list_characters() {
            self.dispatcher.post(character.id, PlayerTask::DoorsChanged);
        }
    }

    pub(crate) fn position(&self, id: CreatureId) -> Option<Vec3> {
        self.shared.table.edit(id, |creature| creature.body.motion.position)
    }

    /// Saves a character where it stands, without the rules' state. Returns `None` if its creature is
    /// gone, or not created yet.
    pub(crate) fn save_character(&self, id: CreatureId) -> Option<StoredCharacter> {
        let content = &self.shared.env.content;
        let tick = self.dispatcher.stats.ticks;
        self.shared.table.edit(id, |it| Some(it.player()?.save(&it.body, content, tick)))?
    }

    /// Lends a character's state to the studio's code. Returns `None` if the character is gone or that
    /// code panics. A panic expels the character, as a panic in a hook does.
    pub(crate) fn with_state<R>(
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

    /// Whether this character is in a transfer.
    pub(crate) fn is_frozen(&self, id: CreatureId) -> bool {
        self.shared.table.edit(id, |creature| creature.is_frozen()) == Some(true)
    }

    /// Whether this creature is the one of its user's characters that has this id.
    pub(crate) fn is_character(&self, id: CreatureId, character: &str) -> bool {
        let is_meant = self.shared.table.edit(id, |it| Some(*it.player()?.character == *character));
        is_meant.flatten() == Some(true)
    }

    /// Queues an operator's call for the next tick.
    pub(crate) fn post_call(&mut self, id: CreatureId, task: Arc<CallTask>) {
        self.dispatcher.post(id, RuleTask::Call(task));
    }

    /// Queues mail for the next tick.
    pub(crate) fn deliver(&mut self, id: CreatureId, mail: Mail) {
        self.dispatcher.post(id, RuleTask::Mail(mail));
    }
}
