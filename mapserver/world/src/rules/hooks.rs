//! The hooks that a game implements.

use fangate_map_messages::Refusal;

use super::actor::Actor;
use crate::id::CreatureId;
use crate::presence::{Arrival, Departure};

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
