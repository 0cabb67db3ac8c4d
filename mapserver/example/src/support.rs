//! What an operator can do for a player with `fangate ctl call`.

use fangate_map::{Actor, Call, CallResult, json};
use serde::Deserialize;

use crate::{Goods, Hero, tables};

/// A slip of the finger must not flood the economy.
const MAX_GIFT: u64 = 1_000_000;

/// The arguments of `give`.
#[derive(Deserialize)]
pub struct Gift {
    item: String,
    count: u64,
}

impl Gift {
    pub fn goods(&self) -> Result<Goods, String> {
        if !(1..=MAX_GIFT).contains(&self.count) {
            return Err(format!("`count` must be from 1 to {MAX_GIFT}"));
        }
        Ok(Goods::of(&self.item, self.count))
    }
}

pub fn call(hero: &mut Hero, player: &mut Actor, call: &Call) -> CallResult {
    match call.name() {
        "give" => {
            let gift: Gift = call.arguments()?;
            if gift.item != "gold" && !tables::of(player).items.contains_key(&gift.item) {
                return Err(format!("there is no item {:?}", gift.item));
            }
            hero.gain(player, &gift.goods()?);
            Ok(json!({ "has": hero.inventory.count(&gift.item) }))
        }
        "look" => Ok(json!(hero)),
        _ => Err(call.unknown(&["give", "look"])),
    }
}
