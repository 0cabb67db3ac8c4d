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
/// at once, so the creature's `State` needs no lock. None may block. A panic costs the creature:
/// it is removed and no further hook runs for it, not even [`leave`](Self::leave), and a player's
/// client is kicked.
///
/// Rules whose `State` holds anything must say how it is saved, or they do not compile. Usually that is
/// the one line [`saved_with_serde!(State)`](crate::saved_with_serde).
///
/// Later versions may add methods, each with a default.
#[allow(unused_variables)]
pub trait Rules: Send + Sync + 'static {
    /// What the rules keep for each creature.
    type State: Default + Send + 'static;

    /// Reads the studio's own tables of a map's content, before the map starts and at each reload. See
    /// [`Content::parse_for`].
    fn read_content(&self, keys: &mut GameKeys) {}

    /// The name of the game. A realm holds the characters of one game, and refuses the rules of any
    /// other. By default it is the name of the crate that defines the rules.
    fn game(&self) -> &str {
        let path = std::any::type_name::<Self>();
        path.split("::").next().unwrap_or(path)
    }

    /// Adds the [`Service`](crate::Service)s, at the start of the process. A deploy first calls it for
    /// a set of services that only try to load what is stored, and are then dropped.
    fn services(&self, services: &mut Services) {}

    /// A client has logged in, switched, or come back after its route was down. It runs between ticks, and
    /// before the store is asked. A character that is stored, or is still on the map, takes nothing from the
    /// admission but [which one it is](Admission::character).
    fn login(&self, login: Login) {
        if login.asks_for_selection() {
            login.select();
        } else {
            login.admit(Admission::default());
        }
    }

    /// How many characters a user may have by the selection screen, up to 64.
    fn max_characters(&self) -> usize {
        16
    }

    /// A client on the selection screen wants a new character. Returns how it starts, or the words with which
    /// to refuse it. Its name and id are the request's, whatever the admission says. The name may still turn
    /// out to be taken, so give and count nothing before its first [`enter`](Self::enter), which has
    /// [`Arrival::Login`].
    ///
    /// This and the three hooks below run between ticks, and a panic costs only the request.
    fn create_character(&self, request: &CharacterRequest) -> Result<Admission, String> {
        Ok(request.admission())
    }

    /// Whether a character that is not in play may get the request's name. An error goes to the client.
    fn rename_character(
        &self,
        state: &Self::State,
        request: &CharacterRequest,
    ) -> Result<(), String> {
        Ok(())
    }

    /// Whether a character that is not in play may be deleted. An error goes to the client.
    fn delete_character(
        &self,
        state: &Self::State,
        request: &CharacterRequest,
    ) -> Result<(), String> {
        Ok(())
    }

    /// What the selection screen shows of a character, such as its level. More than 200 bytes are not sent.
    fn preview(&self, state: &Self::State) -> Vec<u8> {
        Vec::new()
    }

    /// Whether `player` may log out without lingering, because its user wants another character. If it may
    /// not, a switch is refused, and a login for another character waits until `linger` has ended.
    fn may_switch(&self, state: &mut Self::State, player: &mut Actor) -> bool {
        !player.is_in_combat()
    }

    /// The map, a spawner or a rule has made `creature`. No client sees it yet. It is not called
    /// for players, vehicles' parts or what skills launch.
    fn spawn(&self, state: &mut Self::State, creature: &mut Actor) {}

    /// Takes the place of [`spawn`](Self::spawn) for an NPC that has `survives_deploys` and comes from the
    /// map's last process. Its timers and orders are gone, so set them again from its state. No client sees
    /// it yet.
    fn resume(&self, state: &mut Self::State, npc: &mut Actor) {}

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

    /// A skill of `attacker`, or of something that it owns, has reached `victim`, which did not dodge it.
    /// Change `impact` to give a weapon its damage. It runs for skills that heal too. If the attacker has
    /// left the map, its hit lands as the content has it.
    fn attack(
        &self,
        state: &mut Self::State,
        attacker: &mut Actor,
        victim: CreatureId,
        impact: &mut Impact,
    ) -> Verdict {
        Verdict::Land
    }

    /// `victim` is about to take a hit: of a skill, of one of its statuses, or from a rule. This runs after
    /// [`attack`](Self::attack) and before [`damage`](Self::damage), also for a hit that takes no health.
    fn defend(&self, state: &mut Self::State, victim: &mut Actor, impact: &mut Impact) -> Verdict {
        Verdict::Land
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

    /// `player` is alive again, and stands where new characters start. One that was saved as a corpse, at a
    /// logout or a deploy, comes back alive, and this follows its [`enter`](Self::enter).
    fn respawn(&self, state: &mut Self::State, player: &mut Actor) {}

    /// `npc` has started a fight, because it noticed `target` or is about to be harmed by it. A change of
    /// target within a fight is no new one, and neither is an order by [`Actor::steer`].
    fn engage(&self, state: &mut Self::State, npc: &mut Actor, target: CreatureId) {}

    /// `npc` has won its fight or given it up, and will run home and heal. A fight that ends by its death,
    /// or by an order, does not call this.
    fn give_up(&self, state: &mut Self::State, npc: &mut Actor) {}

    /// Mail, a timer or an answer has come. An error sends a letter back to its sender.
    fn mail(&self, state: &mut Self::State, me: &mut Actor, mail: Mail) -> Result<(), Mail> {
        Err(mail)
    }

    /// Nobody took this mail of the creature's own: its recipient refused it, is gone, or is in a
    /// transfer.
    fn returned(&self, state: &mut Self::State, me: &mut Actor, mail: Mail) {}

    /// An operator has run `fangate ctl call` for `player`. The operator gets the result once the store has
    /// the character as this hook leaves it, and the call's line of the audit.
    fn call(&self, state: &mut Self::State, player: &mut Actor, call: &Call) -> CallResult {
        Err(call.unknown(&[]))
    }

    /// The client of a player with [`Actor::set_vetting`] reports a move. False puts it back. The
    /// server's own checks follow, so the move may still fail.
    fn vet_move(&self, state: &mut Self::State, player: &mut Actor, to: Motion) -> bool {
        true
    }

    /// `player` is about to be saved and sent to the address `to`, by a portal or a rule. Returns
    /// the address to use, or `None` to turn it back.
    fn transfer(&self, state: &mut Self::State, player: &mut Actor, to: &str) -> Option<String> {
        Some(to.to_owned())
    }

    /// A transfer did not happen, for any reason but [`transfer`](Self::transfer)'s own refusal.
    fn transfer_failed(&self, state: &mut Self::State, player: &mut Actor) {}

    /// `player` is about to be removed from the map. Its client is already gone.
    fn leave(&self, state: &mut Self::State, player: &mut Actor, departure: Departure) {}

    /// The state for a transfer or the store. A character whose record would pass 1 MiB is not saved and
    /// cannot take a portal, and gets [`SaveFailed`](crate::SaveFailed) as mail.
    fn save(&self, state: &Self::State) -> Vec<u8> {
        const { assert!(size_of::<Self::State>() == 0, "{}", SAY_HOW_TO_SAVE) };
        Vec::new()
    }

    /// Reads what was saved, perhaps more than once. `None` refuses the transfer or the login, and
    /// leaves the record as it is.
    fn load(&self, saved: &[u8]) -> Option<Self::State> {
        const { assert!(size_of::<Self::State>() == 0, "{}", SAY_HOW_TO_SAVE) };
        saved.is_empty().then(Self::State::default)
    }

    /// How the `store` commands show and edit what [`save`](Self::save) writes. Without one they give bytes.
    fn json_form(&self) -> Option<JsonForm> {
        None
    }

    /// The same for the record of this name that [a service opens](crate::ServiceContext::open_record).
    fn record_form(&self, name: &str) -> Option<JsonForm> {
        None
    }

    /// The version of what [`save`](Self::save) writes. It is kept beside those bytes.
    fn version(&self) -> u32 {
        0
    }

    /// Turns bytes of another version, older or newer, into those that [`load`](Self::load) reads.
    /// `None` refuses the transfer or the login, and leaves the record as it is.
    fn migrate(&self, version: u32, saved: &[u8]) -> Option<Vec<u8>> {
        None
    }

    /// The state of an NPC that has `survives_deploys`, for the next process. By default it is saved as a
    /// character's is.
    fn save_npc(&self, state: &Self::State) -> Vec<u8> {
        self.save(state)
    }

    /// Reads what [`save_npc`](Self::save_npc) wrote under rules of this [`version`](Self::version). `None`
    /// loses the NPC, which is logged.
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
