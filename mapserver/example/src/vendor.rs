//! A vendor's stock is endless, so a deal changes nothing but the player.

use fangate_map::Actor;
use fangate_map::messages::Refusal;

use crate::messages::Notice;
use crate::{Goods, Hero, SETTINGS, tables};

const REACH: f32 = 5.0;

pub fn show_prices(player: &mut Actor) -> Result<(), Refusal> {
    check_reach(player)?;
    let items = tables::of(player).items.iter();
    let prices = items.map(|(name, item)| (name.clone(), item.price.into())).collect();
    Notice::Prices(Goods(prices)).send(player);
    Ok(())
}

pub fn buy(hero: &mut Hero, player: &mut Actor, item: &str) -> Result<(), Refusal> {
    let price = price(player, item)?;
    exchange(hero, player, &Goods::of("gold", price), &Goods::of(item, 1))
}

pub fn sell(hero: &mut Hero, player: &mut Actor, item: &str) -> Result<(), Refusal> {
    let price = price(player, item)?;
    let paid = price * u64::from(SETTINGS.get().resale_percent) / 100;
    exchange(hero, player, &Goods::of(item, 1), &Goods::of("gold", paid))?;
    player.count("gold_from_vendors", paid);
    Ok(())
}

fn check_reach(player: &Actor) -> Result<(), Refusal> {
    if !player.nearby(player.motion().position, REACH).iter().any(|it| it.creature == "vendor") {
        return Err(Refusal::NothingThere);
    }
    Ok(())
}

fn price(player: &Actor, item: &str) -> Result<u64, Refusal> {
    check_reach(player)?;
    tables::of(player).items.get(item).map(|item| item.price.into()).ok_or(Refusal::Other)
}

fn exchange(
    hero: &mut Hero,
    player: &mut Actor,
    given: &Goods,
    gained: &Goods,
) -> Result<(), Refusal> {
    if !hero.inventory.remove(given) {
        return Err(Refusal::Other);
    }
    hero.gain(player, gained);
    Ok(())
}
