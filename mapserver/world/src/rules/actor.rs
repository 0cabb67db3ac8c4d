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

/// Calls `hook` with the creature's rules state, and with the creature as an [`Actor`]. Every hook
/// that takes an actor is called through here. Returns `None` if this hook, or an earlier hook of
/// the same creature, has panicked.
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

/// Drops a state that a panic may have left half changed, and has its creature removed.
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

/// The error for a name that the content does not define. The call that returned it has changed
/// nothing.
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

/// The creature that a hook is running for, and the hook's access to the world.
///
/// An actor reads and changes its own creature directly. It sees other creatures as they were at
/// the start of the tick, through [`look`](Self::look) and [`nearby`](Self::nearby). It changes
/// them by requests that run after the hook, such as [`hurt`](Self::hurt) and [`post`](Self::post).
/// Each such method says when it takes effect.
pub struct Actor<'a, 'w> {
    creature: &'a mut Creature,
    cx: &'a mut Context<'w>,
    /// The hit that the running hook is about. Only `attack`, `defend`, `damage` and `death` have
    /// one.
    pub(crate) hit: Option<Hit>,
}

impl Actor<'_, '_> {
    /// Returns this creature's id.
    pub fn id(&self) -> CreatureId {
        self.creature.body.id
    }

    /// Returns this creature's name in the content, such as `jackal`.
    pub fn creature(&self) -> &str {
        &self.creature.body.archetype(self.cx.content).name
    }

    /// Returns a player's user, which is the `sub` claim of its token, or `None` for any other
    /// creature.
    pub fn user(&self) -> Option<&str> {
        self.creature.player().map(|player| &*player.user)
    }

    /// Returns the `data` claim of a player's token, as JSON. It is empty for any other creature.
    pub fn data(&self) -> &str {
        self.creature.player().map_or("", |player| &player.data)
    }

    /// Returns the name that clients see. Unless the rules gave a name, a player has its user cut
    /// to 32 bytes, and any other creature has an empty name.
    pub fn name(&self) -> &str {
        &self.creature.body.ghost.name
    }

    /// Returns this creature's position, facing and movement.
    pub fn motion(&self) -> Motion {
        self.creature.body.motion
    }

    /// Returns this creature's current health.
    pub fn health(&self) -> u32 {
        self.creature.body.ghost.health
    }

    /// Returns this creature's maximum health.
    pub fn max_health(&self) -> u32 {
        self.creature.body.max_health(self.cx.content)
    }

    /// Returns the number of this tick, which is the same in all instances and services of a
    /// process.
    pub fn tick(&self) -> u64 {
        self.cx.tick + self.cx.local.tick_start.ticks_asleep
    }

    /// Returns how many characters were on the map at the start of this tick.
    pub fn players(&self) -> u32 {
        self.cx.local.tick_start.players
    }

    /// Returns the world's counters as they were at the start of this tick.
    pub fn stats(&self) -> &Stats {
        &self.cx.local.tick_start.stats
    }

    /// Sends a reliable message to this creature's own client, if it has one.
    ///
    /// # Panics
    /// If `kind` is below 64, because those kinds belong to the map server.
    pub fn send(&mut self, kind: u32, payload: &[u8]) {
        let message = game_message(kind, payload);
        if let Some(client) = self.creature.body.client {
            self.cx.outbox().send_encoded(client, message);
        }
    }

    /// Sends a reliable message to every client that sees this creature, including its own.
    ///
    /// # Panics
    /// If `kind` is below 64.
    pub fn publish(&mut self, kind: u32, payload: &[u8]) {
        let body = &mut self.creature.body;
        body.observers.publish_encoded(body.id, game_message(kind, payload), self.cx.outbox());
    }

    /// Makes this player's client see `other` at the full update rate whenever it is in view,
    /// however large the crowd. The pin takes effect at the next scoping pass, and lasts until
    /// either creature leaves the map.
    ///
    /// Returns `false` if this creature is not a player, or has pinned 40 creatures already.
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

    /// Sends a reliable message to a named channel, on every gateway.
    ///
    /// # Panics
    /// If `kind` is below 64.
    pub fn announce(&mut self, channel: &str, kind: u32, payload: &[u8]) {
        self.cx.out.batch.publish(channel, None, game_message(kind, payload));
    }

    /// Adds this creature's client to a named channel, until the client leaves the channel or this
    /// map.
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

    /// Counts one line of chat against a player's rate limit on speech. Call it before you pass on
    /// a chat message of your own. Creatures other than players have no limit.
    ///
    /// # Errors
    /// [`Refusal::TooSoon`] if the player is over the limit.
    pub fn take_turn_to_speak(&mut self) -> Result<(), Refusal> {
        let Role::Player(player) = &mut self.creature.role else { return Ok(()) };
        player.take_turn_to_speak(self.cx.tick)
    }

    /// Moves this creature to the named faction. Returns `false` if the content has no such
    /// faction.
    #[must_use = "false means that it was refused, and that nothing has changed"]
    pub fn set_faction(&mut self, name: &str) -> bool {
        let Some(faction) = self.cx.content.faction_named(name) else { return false };
        self.creature.body.change(self.cx, |condition| condition.faction = faction);
        true
    }

    /// Moves this creature to the point of the map that is nearest to `position`, right after this
    /// task.
    ///
    /// Any creature but a player lands on the ground. Teleporting a vehicle or its driver separates
    /// the two. An NPC that lands beyond its leash makes the new place its home.
    pub fn teleport(&mut self, position: Vec3) {
        self.cx.post(self.creature.body.id, Task::Teleport(position));
    }
}

pub(super) fn game_message(kind: u32, payload: &[u8]) -> Message<'_> {
    assert!(kind >= FIRST_GAME_KIND, "kind {kind} belongs to the map server; use 64 or above");
    Message::reliable(kind, payload)
}
