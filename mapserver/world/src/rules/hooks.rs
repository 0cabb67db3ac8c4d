//! The hooks that a game implements.

use fangate_map_messages::{Motion, Refusal};

use super::actor::Actor;
use super::impact::{Impact, Verdict};
use super::login::{Admission, CharacterRequest, Login};
use super::service::Services;
use crate::call::{Call, CallResult};
use crate::content::{Content, ContentError, GameKeys, Source};
use crate::id::CreatureId;
use crate::json_form::JsonForm;
use crate::mail::Mail;
use crate::presence::{Arrival, Departure};

const SAY_HOW_TO_SAVE: &str = "these rules have a State, and do not say how it is saved: write \
    `fangate_map::saved_with_serde!(State);` or `fangate_map::never_saved!(State);` in their `impl Rules`, \
    or both `save` and `load`";

/// A creature that was killed.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Victim<'a> {
    /// The creature that died.
    pub id: CreatureId,
    /// The victim's name in the content, such as `jackal`.
    pub creature: &'a str,
    /// The victim's `reward` in the content.
    pub reward: u32,
}

/// A game's rules: the hooks that the map server calls when something happens in the world.
///
/// Every hook has a default, so implement only those that your game needs. Later versions may add
/// hooks, each with a default.
///
/// # Threads
/// A hook that takes an [`Actor`] runs as a task of that creature. The task can run on any worker,
/// but two tasks of one creature never run at once, so the creature's `State` needs no lock. No
/// hook may block, because the tick waits for it. Hand slow work to another thread with
/// [`Actor::expect_answer`].
///
/// # Panics
/// If a hook that takes an [`Actor`] panics, the server removes that creature and calls no further
/// hook for it, not even [`leave`](Self::leave). If the creature is a player, its client is kicked.
/// The rest of the world keeps running.
///
/// # Saving
/// Rules whose `State` holds any data must say how it is saved, or they do not compile. Usually
/// that takes the one line [`saved_with_serde!(State)`](crate::saved_with_serde).
#[allow(unused_variables)]
pub trait Rules: Send + Sync + 'static {
    /// The game's own data for each creature, such as a player's inventory.
    type State: Default + Send + 'static;

    /// Reads the game's own tables from a map's content. The server calls this before the map
    /// starts, and again at each reload. See [`Content::parse_for`].
    fn read_content(&self, keys: &mut GameKeys) {}

    /// Returns the name of the game. A realm holds the characters of one game, and refuses rules
    /// that give another name. The default is the name of the crate that defines the rules.
    fn game(&self) -> &str {
        let path = std::any::type_name::<Self>();
        path.split("::").next().unwrap_or(path)
    }

    /// Adds the game's [`Service`](crate::Service)s when the process starts.
    ///
    /// A deploy calls this one extra time beforehand. The services from that call only check that
    /// they can load what is stored, and are then dropped.
    fn services(&self, services: &mut Services) {}

    /// Decides whether a client may play, and as which character.
    ///
    /// The server calls this when a client logs in, switches character, or returns after its route
    /// was down. The hook runs between ticks, before the store is read.
    ///
    /// The [`Admission`] describes a new character. If the character is already stored, or is still
    /// on the map, the server uses only [the admission's character id](Admission::character).
    fn login(&self, login: Login) {
        if login.asks_for_selection() {
            login.select();
        } else {
            login.admit(Admission::default());
        }
    }

    /// Returns how many characters a user may have through the selection screen, up to 64.
    fn max_characters(&self) -> usize {
        16
    }

    /// Decides whether a client on the selection screen may create a character. Return how the
    /// character starts, or an error whose text goes to the client.
    ///
    /// The character gets the request's name and id, whatever the admission says. The name may
    /// still turn out to be taken, so do not give out or count anything here. Do that in the
    /// character's first [`enter`](Self::enter), which has [`Arrival::Login`].
    ///
    /// This hook, [`rename_character`](Self::rename_character),
    /// [`delete_character`](Self::delete_character) and [`preview`](Self::preview) run between
    /// ticks. A panic in one of them fails only that request.
    fn create_character(&self, request: &CharacterRequest) -> Result<Admission, String> {
        Ok(request.admission())
    }

    /// Decides whether a character that is not in play may take the name in `request`. The text of
    /// an error goes to the client.
    fn rename_character(
        &self,
        state: &Self::State,
        request: &CharacterRequest,
    ) -> Result<(), String> {
        Ok(())
    }

    /// Decides whether a character that is not in play may be deleted. The text of an error goes to
    /// the client.
    fn delete_character(
        &self,
        state: &Self::State,
        request: &CharacterRequest,
    ) -> Result<(), String> {
        Ok(())
    }

    /// Returns the bytes that the selection screen gets for a character, such as its level. A
    /// preview of more than 200 bytes is not sent.
    fn preview(&self, state: &Self::State) -> Vec<u8> {
        Vec::new()
    }

    /// Decides whether `player` may log out at once, without lingering, because its user wants to
    /// play another character. The default allows that outside combat.
    ///
    /// If this returns `false`, the server refuses a switch, and a login for another character
    /// waits until the `linger` time has passed.
    fn may_switch(&self, state: &mut Self::State, player: &mut Actor) -> bool {
        !player.is_in_combat()
    }

    /// Called when the map, a spawner or a rule has made `creature`, before any client sees it. It
    /// is not called for players, for the parts of vehicles, or for what skills launch.
    fn spawn(&self, state: &mut Self::State, creature: &mut Actor) {}

    /// Called in place of [`spawn`](Self::spawn) for an NPC that has `survives_deploys` and comes
    /// from the map's previous process, before any client sees it. The NPC's timers and orders do
    /// not survive the deploy, so set them again from its state.
    fn resume(&self, state: &mut Self::State, npc: &mut Actor) {}

    /// Called when a client has taken control of `player` and has been sent its welcome. `arrival`
    /// says whether the character is new, or where it came from.
    fn enter(&self, state: &mut Self::State, player: &mut Actor, arrival: Arrival) {}

    /// Handles one of the game's own messages from the player's client, which are those of kind 64
    /// or above. [`typed_messages!`](crate::typed_messages) writes this hook for typed messages.
    ///
    /// An error goes back to the client as `Refused`. [`Refusal::Malformed`] also counts towards
    /// kicking the client.
    fn message(
        &self,
        state: &mut Self::State,
        player: &mut Actor,
        kind: u32,
        payload: &[u8],
    ) -> Result<(), Refusal> {
        Err(Refusal::Malformed)
    }

    /// Called when a skill of `attacker`, or of something that it owns, has reached `victim` and
    /// was not dodged. Change `impact` to alter the hit, for example to add a weapon's damage, or
    /// return [`Verdict::Drop`] to cancel it.
    ///
    /// The hook also runs for skills that heal. If the attacker has left the map, the hook does not
    /// run, and the hit keeps the values that the content gives it.
    fn attack(
        &self,
        state: &mut Self::State,
        attacker: &mut Actor,
        victim: CreatureId,
        impact: &mut Impact,
    ) -> Verdict {
        Verdict::Land
    }

    /// Called when `victim` is about to take a hit from a skill, from one of its statuses, or from
    /// a rule. Change `impact` to alter the hit, or return [`Verdict::Drop`] to cancel it.
    ///
    /// The hook runs after [`attack`](Self::attack) and before [`damage`](Self::damage). It also
    /// runs for a hit that takes no health.
    fn defend(&self, state: &mut Self::State, victim: &mut Actor, impact: &mut Impact) -> Verdict {
        Verdict::Land
    }

    /// Called when `victim` is about to lose `amount` of health. Return the amount that it should
    /// really lose.
    fn damage(
        &self,
        state: &mut Self::State,
        victim: &mut Actor,
        source: Option<CreatureId>,
        amount: u32,
    ) -> u32 {
        amount
    }

    /// Called after `attacker`, or something that it owns, has taken `amount` of health from
    /// `victim`.
    fn dealt(
        &self,
        state: &mut Self::State,
        attacker: &mut Actor,
        victim: CreatureId,
        amount: u32,
    ) {
    }

    /// Called once for each death, on the creature that died.
    fn death(&self, state: &mut Self::State, victim: &mut Actor, killer: Option<CreatureId>) {}

    /// Called on the creature that dealt a lethal hit. It runs at most once for each death, and not
    /// at all if the killer has left the map.
    fn kill(&self, state: &mut Self::State, killer: &mut Actor, victim: Victim) {}

    /// Called when `player` is alive again and stands where new characters start.
    ///
    /// A character that was saved as a corpse, at a logout or a deploy, comes back alive. This hook
    /// then runs after its [`enter`](Self::enter).
    fn respawn(&self, state: &mut Self::State, player: &mut Actor) {}

    /// Called when `npc` starts a fight, because it has noticed `target` or is about to be harmed
    /// by it. It is not called when the NPC changes target within a fight, nor for an order from
    /// [`Actor::steer`].
    fn engage(&self, state: &mut Self::State, npc: &mut Actor, target: CreatureId) {}

    /// Called when `npc` has won its fight or given it up, and is about to run home and heal. It is
    /// not called when the fight ends by the NPC's death or by an order.
    fn give_up(&self, state: &mut Self::State, npc: &mut Actor) {}

    /// Handles mail for this creature, which includes the values of its timers and its
    /// [`Answer`](crate::Answer)s.
    ///
    /// Return the mail as the error to refuse it, which sends it back to its sender. A refused
    /// timer or answer is dropped. The default refuses all mail.
    fn mail(&self, state: &mut Self::State, me: &mut Actor, mail: Mail) -> Result<(), Mail> {
        Err(mail)
    }

    /// Called with mail that this creature sent and nobody took, because the recipient refused it,
    /// is gone, or is in a transfer.
    fn returned(&self, state: &mut Self::State, me: &mut Actor, mail: Mail) {}

    /// Handles an operator's `fangate ctl call` for `player`. The operator gets the result only
    /// after the store has saved both the character, with this hook's changes, and the call's line
    /// in the audit log.
    fn call(&self, state: &mut Self::State, player: &mut Actor, call: &Call) -> CallResult {
        Err(call.unknown(&[]))
    }

    /// Decides whether to allow a move that a client reports. It is called only for players that
    /// have [`Actor::set_vetting`] turned on.
    ///
    /// Return `false` to put the player back. The server's own checks run afterwards, so a move
    /// that this hook allows may still fail.
    fn vet_move(&self, state: &mut Self::State, player: &mut Actor, to: Motion) -> bool {
        true
    }

    /// Called when a portal or a rule is about to save `player` and send it to the address `to`.
    /// Return the address to use, or `None` to keep the player on this map.
    fn transfer(&self, state: &mut Self::State, player: &mut Actor, to: &str) -> Option<String> {
        Some(to.to_owned())
    }

    /// Called when a transfer has failed and `player` stays on this map. It is not called when
    /// [`transfer`](Self::transfer) itself refused.
    fn transfer_failed(&self, state: &mut Self::State, player: &mut Actor) {}

    /// Called just before `player` is removed from the map. Its client is already gone.
    fn leave(&self, state: &mut Self::State, player: &mut Actor, departure: Departure) {}

    /// Turns a character's state into bytes, for a transfer or for the store.
    ///
    /// If the character's record would exceed 1 MiB, the character is not saved, cannot take a
    /// portal, and gets [`SaveFailed`](crate::SaveFailed) as mail.
    fn save(&self, state: &Self::State) -> Vec<u8> {
        const { assert!(size_of::<Self::State>() == 0, "{}", SAY_HOW_TO_SAVE) };
        Vec::new()
    }

    /// Reads a state from the bytes that [`save`](Self::save) wrote. The server may call it more
    /// than once for the same bytes.
    ///
    /// Return `None` to refuse the transfer or the login. The stored record then stays unchanged.
    fn load(&self, saved: &[u8]) -> Option<Self::State> {
        const { assert!(size_of::<Self::State>() == 0, "{}", SAY_HOW_TO_SAVE) };
        saved.is_empty().then(Self::State::default)
    }

    /// Tells the `store` commands how to show and edit, as JSON, what [`save`](Self::save) writes.
    /// With `None`, they show raw bytes.
    fn json_form(&self) -> Option<JsonForm> {
        None
    }

    /// Like [`json_form`](Self::json_form), for the record called `name` that [a service
    /// opens](crate::ServiceContext::open_record).
    fn record_form(&self, name: &str) -> Option<JsonForm> {
        None
    }

    /// Returns the version of the format that [`save`](Self::save) writes. The store keeps the
    /// version beside the bytes, so that [`migrate`](Self::migrate) can convert them later.
    fn version(&self) -> u32 {
        0
    }

    /// Converts bytes that were saved under another [`version`](Self::version), older or newer,
    /// into bytes that [`load`](Self::load) reads.
    ///
    /// Return `None` to refuse the transfer or the login. The stored record then stays unchanged.
    fn migrate(&self, version: u32, saved: &[u8]) -> Option<Vec<u8>> {
        None
    }

    /// Turns the state of an NPC that has `survives_deploys` into bytes for the next process. The
    /// default calls [`save`](Self::save).
    fn save_npc(&self, state: &Self::State) -> Vec<u8> {
        self.save(state)
    }

    /// Reads what [`save_npc`](Self::save_npc) wrote under rules of the given
    /// [`version`](Self::version). If this returns `None`, the NPC is lost and the server logs
    /// that.
    fn load_npc(&self, version: u32, saved: &[u8]) -> Option<Self::State> {
        if version == self.version() {
            self.load(saved)
        } else {
            self.load(&self.migrate(version, saved)?)
        }
    }
}

impl Content {
    /// Like [`Content::parse`], and lets the rules [read](Rules::read_content) their own tables.
    pub fn parse_for(
        rules: &(impl Rules + ?Sized),
        sources: &[Source],
    ) -> Result<Self, ContentError> {
        Self::parse_with(sources, |keys| rules.read_content(keys))
    }
}
