//! A small action MMO, written only with the public API of `fangate-map`. `docs/game/example-game.md`
//! builds it step by step.
//!
//! This file hands each hook to the features that it concerns.

mod auction;
mod boss;
pub mod bots;
mod friends;
mod guild;
mod hero;
mod loot;
pub mod messages;
mod names;
mod parcel;
mod party;
mod ranks;
mod requests;
mod selection;
mod settings;
mod stealth;
mod support;
mod tables;
mod trade;
mod vendor;

use fangate_map::{
    Actor, Admission, Arrival, Call, CallResult, CharacterRequest, CreatureId, Departure, GameKeys,
    Impact, JsonForm, Mail, Rules, Services, Verdict, Victim,
};

pub use crate::hero::{Goods, Hero};
use crate::messages::Offer;
pub use crate::parcel::Parcel;
use crate::party::Order;
pub use crate::settings::SETTINGS;

/// The rules.
pub struct Game;

/// What the rules keep for each creature. Only `hero` is stored, and `loot` passes a deploy.
#[derive(Default)]
pub struct State {
    hero: Hero,
    /// A player's party, as the service last told it.
    party: Option<u64>,
    /// The last offer that a player got, and the tick at which it lapses.
    offer: Option<(Offer, u64)>,
    /// What is in a loot bag.
    loot: Option<loot::Bag>,
}

impl Rules for Game {
    type State = State;

    fn read_content(&self, keys: &mut GameKeys) {
        tables::read(keys);
    }

    fn services(&self, services: &mut Services) {
        services.add(party::SERVICE, party::Parties::default());
        services.add(auction::SERVICE, auction::AuctionHouse::default());
        services.add_keyed(guild::SERVICE, guild::Guild::default);
    }

    fn create_character(&self, request: &CharacterRequest) -> Result<Admission, String> {
        selection::check_name(request)?;
        Ok(request.admission())
    }

    fn rename_character(&self, _: &State, request: &CharacterRequest) -> Result<(), String> {
        selection::check_name(request)
    }

    fn delete_character(&self, state: &State, _: &CharacterRequest) -> Result<(), String> {
        selection::check_deletion(&state.hero)
    }

    fn preview(&self, state: &State) -> Vec<u8> {
        vec![state.hero.level() as u8]
    }

    fn spawn(&self, _: &mut State, creature: &mut Actor) {
        boss::stay_dead(creature);
    }

    fn resume(&self, state: &mut State, npc: &mut Actor) {
        if let Some(bag) = &state.loot {
            loot::set_timers(bag, npc);
        }
    }

    fn save_npc(&self, state: &State) -> Vec<u8> {
        serde_json::to_vec(&state.loot).expect("a bag is plain data")
    }

    fn load_npc(&self, _version: u32, saved: &[u8]) -> Option<State> {
        Some(State { loot: serde_json::from_slice(saved).ok()?, ..State::default() })
    }

    fn enter(&self, state: &mut State, player: &mut Actor, _: Arrival) {
        state.hero.show(player);
        names::take_own(player);
        ranks::record(&state.hero, player);
        // A player who has just come is far from every limit, and one without a guild has no roster.
        let _ = party::order(player, Order::Report);
        let _ = friends::watch(&state.hero, player);
        let _ = guild::ask_for_roster(&state.hero, player);
    }

    fangate_map::typed_messages!(requests::carry_out);

    fn mail(&self, state: &mut State, me: &mut Actor, mail: Mail) -> Result<(), Mail> {
        loot::read(state, me, mail)
            .or_else(|mail| trade::read(state, me, mail))
            .or_else(|mail| party::read(state, me, mail))
            .or_else(|mail| boss::read(me, mail))
            .or_else(|mail| names::read(state, me, mail))
            .or_else(|mail| parcel::read(state, me, mail))
            .or_else(|mail| guild::read(state, me, mail))
            .or_else(|mail| friends::read(state, me, mail))
            .or_else(|mail| ranks::read(me, mail))
    }

    fn returned(&self, state: &mut State, me: &mut Actor, mail: Mail) {
        trade::note_returned(me, &mail);
        parcel::take_back(&mut state.hero, me, &mail);
        guild::take_back(&mut state.hero, me, &mail);
        auction::take_back(&mut state.hero, me, &mail);
    }

    fn call(&self, state: &mut State, player: &mut Actor, call: &Call) -> CallResult {
        support::call(&mut state.hero, player, call)
    }

    fn engage(&self, _: &mut State, npc: &mut Actor, _: CreatureId) {
        boss::start_fight(npc);
    }

    fn attack(
        &self,
        state: &mut State,
        attacker: &mut Actor,
        _: CreatureId,
        impact: &mut Impact,
    ) -> Verdict {
        if impact.damage > 0 {
            impact.damage += state.hero.weapon_damage(attacker);
            stealth::end(attacker);
        }
        Verdict::Land
    }

    fn damage(
        &self,
        state: &mut State,
        victim: &mut Actor,
        source: Option<CreatureId>,
        amount: u32,
    ) -> u32 {
        if victim.user().is_some() {
            stealth::end(victim);
            state.hero.soften(amount)
        } else {
            boss::follow_phases(victim, source, amount)
        }
    }

    fn death(&self, _: &mut State, victim: &mut Actor, killer: Option<CreatureId>) {
        loot::drop_from(victim, killer);
        boss::note_death(victim);
    }

    fn kill(&self, state: &mut State, killer: &mut Actor, victim: Victim) {
        party::share_kill(state, killer, victim.reward);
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
            let _ = party::order(player, Order::Leave);
        }
    }

    fn save(&self, state: &State) -> Vec<u8> {
        serde_json::to_vec(&state.hero).expect("a hero is plain data")
    }

    fn json_form(&self) -> Option<JsonForm> {
        Some(JsonForm::json::<Hero>())
    }

    fn load(&self, saved: &[u8]) -> Option<State> {
        Some(State { hero: serde_json::from_slice(saved).ok()?, ..State::default() })
    }
}
