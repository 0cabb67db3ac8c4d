//! What a rule can see and do.

mod act;
mod doors;
mod fight;
mod hide;
mod look;
mod realm;
mod realm_mail;
mod talk;
mod terrain;
mod timing;

use std::panic::{AssertUnwindSafe, catch_unwind};

use fangate_backend::{Message, Reason};
use fangate_map_messages::{FIRST_GAME_KIND, Motion, Refusal};
use glam::Vec3;

pub use self::hide::{HidingError, Viewer};
pub use self::look::{Blow, Sighting};
use super::erased::catch_panic;
use crate::character_record::RulesState;
use crate::creature::{Creature, Role};
use crate::id::CreatureId;
use crate::stats::Stats;
use crate::task::context::Context;
use crate::task::kinds::{Hit, InstanceTask, Task};

/// Lends a hook the creature's rules state, and the creature as an [`Actor`]. Every hook that has
/// an actor is called through here. `None` if this hook or an earlier one has panicked.
pub(crate) fn call_hook<R>(
    creature: &mut Creature,
    cx: &mut Context,
    hook: impl FnOnce(&mut RulesState, &mut Actor) -> R,
) -> Option<R> {
    if creature.body.has_panicked() {
        return None;
    }
    let mut state = creature.body.rules_state.take();
    let mut actor = Actor { creature, cx, hit: None };
    // No method of an actor calls the rules, so a panic never leaves a creature half changed.
    match catch_unwind(AssertUnwindSafe(|| hook(&mut state, &mut actor))) {
        Ok(result) => {
            creature.body.rules_state = state;
            Some(result)
        }
        Err(_) => {
            remove_after_panic(creature, state, cx);
            None
        }
    }
}

/// Drops a state that a panic has left in doubt, and has its creature removed.
#[cold]
fn remove_after_panic(creature: &mut Creature, state: RulesState, cx: &mut Context) {
    cx.local.stats.hook_panics += 1;
    catch_panic(&mut cx.local.stats, || drop(state));
    creature.body.script().has_panicked = true;
    let id = creature.body.id;
    match creature.player() {
        Some(player) => cx.out.instance_tasks.push(InstanceTask::Expel(id, player.user.clone())),
        None => cx.post(id, Task::Remove),
    }
}

/// A rule has named something that the content does not have. Nothing has changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the content has no {what} named {name:?}")]
pub struct UnknownName {
    what: &'static str,
    name: String,
}

impl UnknownName {
    pub(super) fn new(what: &'static str, name: &str) -> Self {
        Self { what, name: name.to_owned() }
    }
}

/// The creature that a rule is running for.
pub struct Actor<'a, 'w> {
    creature: &'a mut Creature,
    cx: &'a mut Context<'w>,
    /// Present exactly in the hooks that are about a hit to or by this creature.
    pub(crate) hit: Option<Hit>,
}

impl Actor<'_, '_> {
    /// Its id.
    pub fn id(&self) -> CreatureId {
        self.creature.body.id
    }

    /// Its name in the content, such as `jackal`.
    pub fn creature(&self) -> &str {
        &self.creature.body.archetype(self.cx.content).name
    }

    /// A player's user, from the token's `sub`.
    pub fn user(&self) -> Option<&str> {
        self.creature.player().map(|player| &*player.user)
    }

    /// A player's `data` claim, as JSON; otherwise empty.
    pub fn data(&self) -> &str {
        self.creature.player().map_or("", |player| &player.data)
    }

    /// Its name as clients see it. Unless one was given, that is a player's user cut to 32 bytes,
    /// and otherwise empty.
    pub fn name(&self) -> &str {
        &self.creature.body.ghost.name
    }

    /// Where it is.
    pub fn motion(&self) -> Motion {
        self.creature.body.motion
    }

    /// Its health.
    pub fn health(&self) -> u32 {
        self.creature.body.ghost.health
    }

    /// Its health when it is whole.
    pub fn max_health(&self) -> u32 {
        self.creature.body.max_health(self.cx.content)
    }

    /// The number of this tick. All instances and services of a process count alike.
    pub fn tick(&self) -> u64 {
        self.cx.tick + self.cx.local.tick_start.ticks_asleep
    }

    /// The characters on the map at the start of this tick.
    pub fn players(&self) -> u32 {
        self.cx.local.tick_start.players
    }

    /// The world's counters at the start of this tick.
    pub fn stats(&self) -> &Stats {
        &self.cx.local.tick_start.stats
    }

    /// Sends reliably to the creature's own client, if it has one.
    ///
    /// # Panics
    /// This and the other ways to send panic if `kind` is below 64.
    pub fn send(&mut self, kind: u32, payload: &[u8]) {
        let message = game_message(kind, payload);
        if let Some(client) = self.creature.body.client {
            self.cx.outbox().send_encoded(client, message);
        }
    }

    /// Sends reliably to all who see the creature, its own client included.
    pub fn publish(&mut self, kind: u32, payload: &[u8]) {
        let body = &mut self.creature.body;
        body.observers.publish_encoded(body.id, game_message(kind, payload), self.cx.outbox());
    }

    /// Keeps `other` a ghost of this player, at the full rate, whenever it is in view, however
    /// large the crowd. It holds from the next scoping pass until either creature leaves the map.
    ///
    /// False if this is no player, or 40 creatures are pinned already.
    #[must_use = "false means that it was refused, and that nothing has changed"]
    pub fn pin(&mut self, other: CreatureId) -> bool {
        let Role::Player(player) = &mut self.creature.role else { return false };
        player.scope_mut().favourites.pin(other, self.cx.replica)
    }

    /// Undoes [`pin`](Self::pin).
    pub fn unpin(&mut self, other: CreatureId) {
        if let Role::Player(player) = &mut self.creature.role {
            player.scope_mut().favourites.unpin(other);
        }
    }

    /// Sends reliably to a named channel, on every gateway.
    pub fn announce(&mut self, channel: &str, kind: u32, payload: &[u8]) {
        self.cx.out.batch.publish(channel, None, game_message(kind, payload));
    }

    /// Puts the creature's client in a named channel, until it leaves that or this map.
    pub fn join(&mut self, channel: &str) {
        self.cx.out.batch.join(channel, self.creature.body.client);
    }

    /// Takes the creature's client out of a named channel.
    pub fn leave(&mut self, channel: &str) {
        self.cx.out.batch.leave(channel, self.creature.body.client);
    }

    /// Closes the connection of the creature's client. `reason` is [`Reason::KICKED`],
    /// [`Reason::REPLACED`] or a [`Reason::custom`] one.
    pub fn kick(&mut self, reason: Reason, detail: &str) {
        if let Some(client) = self.creature.body.client {
            self.cx.out.batch.kick(client, reason, detail);
        }
    }

    /// Counts one line against a player's limit on speech.
    pub fn take_turn_to_speak(&mut self) -> Result<(), Refusal> {
        let Role::Player(player) = &mut self.creature.role else { return Ok(()) };
        player.take_turn_to_speak(self.cx.tick)
    }

    /// Moves the creature to the named faction. False if the content has none of that name.
    #[must_use = "false means that it was refused, and that nothing has changed"]
    pub fn set_faction(&mut self, name: &str) -> bool {
        let Some(faction) = self.cx.content.faction_named(name) else { return false };
        self.creature.body.change(self.cx, |condition| condition.faction = faction);
        true
    }

    /// Moves the creature to the nearest point of the map to `position`, right after this task.
    ///
    /// Any but a player lands on the ground. A vehicle and its driver are parted, whichever of them
    /// goes. An NPC that lands beyond its leash makes its home there.
    pub fn teleport(&mut self, position: Vec3) {
        self.cx.post(self.creature.body.id, Task::Teleport(position));
    }
}

pub(super) fn game_message(kind: u32, payload: &[u8]) -> Message<'_> {
    assert!(kind >= FIRST_GAME_KIND, "kind {kind} belongs to the map server; use 64 or above");
    Message::reliable(kind, payload)
}
