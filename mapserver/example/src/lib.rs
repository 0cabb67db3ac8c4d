//! A small action MMO, written only with the public API of `fangate-map`. `docs/example-game.md`
//! builds it step by step.
//!
//! This file hands each hook to the features that it concerns.

mod boss;
mod hero;
mod loot;
pub mod messages;
mod party;
mod tables;
mod trade;
mod vendor;

use fangate_map::messages::Refusal;
use fangate_map::{Actor, Arrival, CreatureId, Departure, GameKeys, Mail, Rules, Services, Victim};

pub use crate::hero::{Goods, Hero};
use crate::messages::{Offer, Request};
use crate::party::Order;

/// The rules.
pub struct Game;

/// What the rules keep for each creature. Only `hero` is saved.
#[derive(Default)]
pub struct State {
    hero: Hero,
    /// A player's party, as the service last told it.
    party: Option<u64>,
    /// The last offer that a player got, and the tick at which it lapses.
    offer: Option<(Offer, u64)>,
    /// What is in a loot bag.
    loot: Option<String>,
}

impl Rules for Game {
    type State = State;

    fn read_content(&self, keys: &mut GameKeys) {
        tables::read(keys);
    }

    fn services(&self, services: &mut Services) {
        services.add(party::SERVICE, party::Parties::default());
    }

    fn spawn(&self, _: &mut State, creature: &mut Actor) {
        boss::stay_dead(creature);
    }

    fn enter(&self, state: &mut State, player: &mut Actor, _: Arrival) {
        state.hero.show(player);
        party::order(player, Order::Report);
    }

    fn message(
        &self,
        state: &mut State,
        player: &mut Actor,
        kind: u32,
        payload: &[u8],
    ) -> Result<(), Refusal> {
        let request = Request::decode(kind, payload).ok_or(Refusal::Malformed)?;
        if player.is_dead() {
            return Err(Refusal::Busy);
        }
        match request {
            Request::PickUp(bag) => loot::pick_up(player, bag)?,
            Request::Drink(item) => state.hero.drink(player, &item)?,
            Request::Buy(item) => vendor::buy(&mut state.hero, player, &item)?,
            Request::Sell(item) => vendor::sell(&mut state.hero, player, &item)?,
            Request::Offer { to, give, want } => trade::offer(player, &to, give, want)?,
            Request::Accept(offer) => trade::accept(state, player, &offer)?,
            Request::Invite(user) => party::order(player, Order::Invite(user)),
            Request::Join(user) => party::order(player, Order::Join(user)),
            Request::LeaveParty => party::order(player, Order::Leave),
        }
        Ok(())
    }

    fn mail(&self, state: &mut State, me: &mut Actor, mail: Mail) -> Result<(), Mail> {
        loot::read(state, me, mail)
            .or_else(|mail| trade::read(state, me, mail))
            .or_else(|mail| party::read(state, me, mail))
            .or_else(|mail| boss::read(me, mail))
    }

    fn returned(&self, _: &mut State, me: &mut Actor, mail: Mail) {
        trade::note_returned(me, &mail);
    }

    fn damage(
        &self,
        state: &mut State,
        victim: &mut Actor,
        source: Option<CreatureId>,
        amount: u32,
    ) -> u32 {
        if victim.user().is_some() {
            state.hero.soften(amount)
        } else {
            boss::follow_phases(victim, source, amount)
        }
    }

    fn death(&self, _: &mut State, victim: &mut Actor, _: Option<CreatureId>) {
        loot::drop_from(victim);
        boss::note_death(victim);
    }

    fn kill(&self, _: &mut State, killer: &mut Actor, victim: Victim) {
        party::order(killer, Order::Share(victim.reward));
    }

    fn transfer(&self, state: &mut State, _: &mut Actor, to: &str) -> Option<String> {
        if to == "crypt" {
            state.party.map(|party| format!("crypt/{party}"))
        } else {
            Some(to.to_owned())
        }
    }

    fn leave(&self, _: &mut State, player: &mut Actor, departure: Departure) {
        // After a portal or a deploy the player is still in the game.
        if departure == Departure::Logout {
            party::order(player, Order::Leave);
        }
    }

    fn save(&self, state: &State) -> Vec<u8> {
        serde_json::to_vec(&state.hero).expect("a hero is plain data")
    }

    fn load(&self, saved: &[u8]) -> Option<State> {
        Some(State { hero: serde_json::from_slice(saved).ok()?, ..State::default() })
    }
}
