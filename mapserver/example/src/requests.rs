//! Hands each request of a client to its feature.

use fangate_map::Actor;
use fangate_map::messages::Refusal;

use crate::messages::{Notice, Request};
use crate::names::{self, Purpose};
use crate::{Parcel, State, auction, friends, guild, loot, party, ranks, trade, vendor};

/// What happens on the player's own map is refused at once. What involves the realm may fail later too, so
/// either way its failure is a [`Notice::Failed`].
pub fn carry_out(state: &mut State, player: &mut Actor, request: Request) -> Result<(), Refusal> {
    if player.is_dead() {
        return Err(Refusal::Busy);
    }
    let hero = &mut state.hero;
    let outcome = match request {
        Request::PickUp(bag) => return loot::pick_up(player, bag),
        Request::Drink(item) => return hero.drink(player, &item),
        Request::Prices => return vendor::show_prices(player),
        Request::Buy(item) => return vendor::buy(hero, player, &item),
        Request::Sell(item) => return vendor::sell(hero, player, &item),
        Request::Offer { to, give, want } => return trade::offer(player, &to, give, want),
        Request::Accept(offer) => return trade::accept(state, player, &offer),
        Request::Invite(user) => party::order(player, party::Order::Invite(user)),
        Request::Join(user) => party::order(player, party::Order::Join(user)),
        Request::LeaveParty => party::order(player, party::Order::Leave),
        Request::Mail { to, text, goods } => {
            player.take_turn_to_speak()?;
            let parcel = Parcel { from: player.name().to_owned(), text, goods };
            names::find(player, &to, Purpose::Mail(parcel))
        }
        Request::FoundGuild(name) => guild::found(hero, player, name),
        Request::InviteToGuild(name) => names::find(player, &name, Purpose::InviteToGuild),
        Request::JoinGuild(name) => guild::join(hero, player, &name),
        Request::LeaveGuild => guild::order(hero, player, guild::Order::Leave),
        Request::Expel(name) => names::find(player, &name, Purpose::Expel),
        Request::GuildSay(text) => {
            player.take_turn_to_speak()?;
            guild::say(hero, player, text)
        }
        Request::Deposit(goods) => guild::deposit(hero, player, goods),
        Request::Withdraw(goods) => guild::order(hero, player, guild::Order::Withdraw(goods)),
        Request::Befriend(name) => names::find(player, &name, Purpose::Befriend),
        Request::Unfriend(name) => friends::remove(hero, player, &name),
        Request::Auction { item, count, price } => auction::list(hero, player, item, count, price),
        Request::Browse(after) => auction::browse(player, after),
        Request::BuyLot { lot, price } => auction::buy(hero, player, lot, price),
        Request::Ranks => ranks::ask(player),
        Request::Inspect(name) => names::find(player, &name, Purpose::Inspect),
    };
    if let Err(failure) = outcome {
        Notice::Failed(failure).send(player);
    }
    Ok(())
}
