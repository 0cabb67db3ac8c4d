//! How a studio adds its game to the map server.

use fangate_backend::{Handle, Message, Reason};
use fangate_map_messages::{FIRST_GAME_KIND, Motion, Refusal};
use glam::Vec3;

use crate::character_record::RulesState;
use crate::content::Effects;
use crate::creature::{Creature, Role};
use crate::task::context::Context;
use crate::task::{CombatTask, Hit, HitCause, Task};
use crate::{CreatureId, Stats};

/// How a client came to control a character.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arrival {
    /// The character is new.
    Login,
    /// The character was already here, and keeps its state.
    Takeover,
    /// The character came through a portal, with the state that [`Rules::load`] returned.
    Transfer,
}

/// Why a character leaves the map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Departure {
    /// Its client went and none took it over in time, or the server is stopping.
    Logout,
    /// It is now on another map.
    Transfer,
    /// A newer copy may exist, on another map or on a server that has succeeded this one, so do
    /// not store this one.
    Discarded,
}

/// A creature that was killed.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Victim<'a> {
    /// Which one.
    pub id: CreatureId,
    /// Its name in the content.
    pub creature: &'a str,
    /// Its `reward` in the content.
    pub reward: u32,
}

/// A game's rules.
///
/// Each method with an [`Actor`] runs as a task of that creature: on any worker, but never on two
/// at once, so the creature's `State` needs no lock. None may block, and a panic stops the server.
///
/// Later versions may add methods, each with a default.
#[allow(unused_variables)]
pub trait Rules: Send + Sync + 'static {
    /// What the rules keep for each creature.
    type State: Default + Send + 'static;

    /// A client has taken control of `player`, and has been welcomed.
    fn enter(&self, state: &mut Self::State, player: &mut Actor, arrival: Arrival) {}

    /// The client sent a message of kind 64 or above. An error goes back to it as `Refused`, and
    /// [`Refusal::Malformed`] counts towards a kick.
    fn message(
        &self,
        state: &mut Self::State,
        player: &mut Actor,
        kind: u32,
        payload: &[u8],
    ) -> Result<(), Refusal> {
        Err(Refusal::Malformed)
    }

    /// `victim` is about to lose `amount` of health. Returns what it loses instead.
    fn damage(
        &self,
        state: &mut Self::State,
        victim: &mut Actor,
        source: Option<CreatureId>,
        amount: u32,
    ) -> u32 {
        amount
    }

    /// `attacker`, or something that it owns, took `amount` of health from `victim`.
    fn dealt(
        &self,
        state: &mut Self::State,
        attacker: &mut Actor,
        victim: CreatureId,
        amount: u32,
    ) {
    }

    /// `victim` has died. Called once for each death.
    fn death(&self, state: &mut Self::State, victim: &mut Actor, killer: Option<CreatureId>) {}

    /// `killer` struck the last blow. Called at most once for each death.
    fn kill(&self, state: &mut Self::State, killer: &mut Actor, victim: Victim) {}

    /// `player` is about to be removed from the map. Its client is already gone.
    fn leave(&self, state: &mut Self::State, player: &mut Actor, departure: Departure) {}

    /// The state for a transfer, in at most 24 KiB.
    fn save(&self, state: &Self::State) -> Vec<u8> {
        Vec::new()
    }

    /// Reads what another map saved, perhaps more than once. `None` refuses the transfer.
    fn load(&self, saved: &[u8]) -> Option<Self::State> {
        Some(Self::State::default())
    }
}

/// The creature that a rule is running for.
pub struct Actor<'a, 'w> {
    pub(crate) creature: &'a mut Creature,
    pub(crate) cx: &'a mut Context<'w>,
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

    /// A player's name as clients see it: the user, cut to 32 bytes. Otherwise empty.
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

    /// The number of this tick.
    pub fn tick(&self) -> u64 {
        self.cx.tick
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
        self.stage(kind, payload);
        if let Some(client) = self.client() {
            self.cx.send_payload(client, kind);
        }
    }

    /// Sends reliably to all who see the creature, its own client included.
    pub fn publish(&mut self, kind: u32, payload: &[u8]) {
        self.stage(kind, payload);
        self.creature.body.broadcast(kind, Default::default(), None, self.cx);
    }

    /// Sends reliably to a named channel, on every gateway.
    pub fn announce(&mut self, channel: &str, kind: u32, payload: &[u8]) {
        self.stage(kind, payload);
        self.cx.out.batch.publish(channel, None, Message::reliable(kind, payload));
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
        if let Some(client) = self.client() {
            self.cx.out.batch.kick(client, reason, detail);
        }
    }

    /// Counts one line against a player's limit on speech.
    pub fn take_turn_to_speak(&mut self) -> Result<(), Refusal> {
        match &mut self.creature.role {
            Role::Player(player) => player.take_turn_to_speak(self.cx.tick),
            _ => Ok(()),
        }
    }

    /// Moves the creature to the named faction. False if the content has none of that name.
    pub fn set_faction(&mut self, name: &str) -> bool {
        let faction = self.cx.content.faction_named(name);
        faction.map(|it| self.creature.body.change(self.cx, |state| state.faction = it)).is_some()
    }

    /// Moves the creature to the nearest point of the map to `position`, right after this task.
    ///
    /// Any but a player lands on the ground. A vehicle and its driver are parted, whichever of them
    /// goes. An NPC that lands beyond its leash makes its home there.
    pub fn teleport(&mut self, position: Vec3) {
        self.cx.post(self.creature.body.id, Task::Teleport(position));
    }

    /// Hurts any creature in the next tick, with this one as the source. A driver takes no harm
    /// from it, nor does another NPC that has given up a fight and is running home.
    pub fn hurt(&mut self, target: CreatureId, amount: u32) {
        self.affect(target, Effects { damage: amount, ..Effects::default() });
    }

    /// Heals any creature in the next tick.
    pub fn heal(&mut self, target: CreatureId, amount: u32) {
        self.affect(target, Effects { heal: amount, ..Effects::default() });
    }

    /// Gives any creature the named status in the next tick. False if the content has none.
    pub fn give_status(&mut self, target: CreatureId, name: &str) -> bool {
        let status = self.cx.content.statuses.iter().position(|status| status.name == name);
        let effects = |index| Effects { status: Some(index as u16), ..Effects::default() };
        status.map(|index| self.affect(target, effects(index))).is_some()
    }

    /// Waiting a tick keeps rules that answer each other from making one tick endless.
    fn affect(&mut self, target: CreatureId, effects: Effects) {
        let hit = Hit { source: Some(self.id()), cause: HitCause::Rules, effects };
        self.cx.after(1, target, CombatTask::Hit(hit));
    }

    fn client(&self) -> Option<Handle> {
        self.creature.body.client
    }

    fn stage(&mut self, kind: u32, payload: &[u8]) {
        assert!(kind >= FIRST_GAME_KIND, "kind {kind} belongs to the map server; use 64 or above");
        payload.clone_into(&mut self.cx.local.payload);
    }
}

/// Hides the type of the rules, so that nothing else in the world is generic.
pub(crate) type AnyRules = Box<dyn Rules<State = RulesState>>;

pub(crate) fn erase(rules: impl Rules) -> AnyRules {
    Box::new(Erased(rules))
}

struct Erased<R>(R);

fn typed<S: Default + Send + 'static>(state: &mut RulesState) -> &mut S {
    let state = state.get_or_insert_with(|| Box::new(S::default()));
    state.downcast_mut().expect("a world has one type of rules")
}

macro_rules! forward {
    ($($hook:ident($($name:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        fn $hook(&self, state: &mut RulesState, actor: &mut Actor, $($name: $type),*) $(-> $result)? {
            self.0.$hook(typed(state), actor, $($name),*)
        }
    )*};
}

impl<R: Rules> Rules for Erased<R> {
    type State = RulesState;

    forward! {
        enter(arrival: Arrival);
        message(kind: u32, payload: &[u8]) -> Result<(), Refusal>;
        damage(source: Option<CreatureId>, amount: u32) -> u32;
        dealt(victim: CreatureId, amount: u32);
        death(killer: Option<CreatureId>);
        kill(victim: Victim);
        leave(departure: Departure);
    }

    fn save(&self, state: &RulesState) -> Vec<u8> {
        let state = state.as_ref().and_then(|state| state.downcast_ref());
        state.map_or_else(|| self.0.save(&R::State::default()), |state| self.0.save(state))
    }

    fn load(&self, saved: &[u8]) -> Option<RulesState> {
        Some(Some(Box::new(self.0.load(saved)?)))
    }
}
