//! Levels and the inventory.

use std::collections::BTreeMap;

use fangate_map::Actor;
use fangate_map::messages::Refusal;
use serde::{Deserialize, Serialize};

use crate::messages::Notice;
use crate::{ranks, tables};

const STARTING_GOLD: u64 = 100;
const MAX_LEVEL: u32 = 20;

/// Amounts by name. Gold is an item like the others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Goods(pub BTreeMap<String, u64>);

impl Goods {
    /// So many of one item.
    pub fn of(item: &str, count: u64) -> Self {
        Self(BTreeMap::from([(item.to_owned(), count)]))
    }

    /// How many it has.
    pub fn count(&self, item: &str) -> u64 {
        self.0.get(item).copied().unwrap_or(0)
    }

    pub(crate) fn add(&mut self, goods: &Self) {
        for (item, count) in goods.0.iter().filter(|(_, count)| **count > 0) {
            *self.0.entry(item.clone()).or_default() += count;
        }
    }

    pub(crate) fn has(&self, goods: &Self) -> bool {
        goods.0.iter().all(|(item, count)| self.count(item) >= *count)
    }

    /// False, with no change, unless it has them all.
    pub(crate) fn remove(&mut self, goods: &Self) -> bool {
        if !self.has(goods) {
            return false;
        }
        for (item, count) in &mut self.0 {
            *count -= goods.count(item);
        }
        self.0.retain(|_, count| *count > 0);
        true
    }
}

/// All of a player that outlives a map.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hero {
    /// From kills.
    pub experience: u32,
    /// What it carries.
    pub inventory: Goods,
    /// The key of its guild.
    #[serde(default)]
    pub guild: Option<String>,
    /// The user of each friend, with the name under which the player added it.
    #[serde(default)]
    pub friends: BTreeMap<String, String>,
}

impl Default for Hero {
    fn default() -> Self {
        let inventory = Goods::of("gold", STARTING_GOLD);
        Self { experience: 0, inventory, guild: None, friends: BTreeMap::new() }
    }
}

impl Hero {
    /// Level 2 takes 100 experience, level 3 takes 400, and so on.
    pub fn level(&self) -> u32 {
        (1 + (self.experience / 100).isqrt()).min(MAX_LEVEL)
    }

    /// Each level above the first takes 2% off a blow.
    pub(crate) fn soften(&self, damage: u32) -> u32 {
        damage - damage / 50 * (self.level() - 1)
    }

    /// What the best weapon that it carries adds to a blow.
    pub(crate) fn weapon_damage(&self, actor: &Actor) -> u32 {
        let carried = self.inventory.0.keys().filter_map(|item| tables::of(actor).items.get(item));
        carried.map(|item| item.damage).max().unwrap_or(0)
    }

    /// Sends the whole hero to the player's own client, and its level to all who see the player.
    pub(crate) fn show(&self, player: &mut Actor) {
        Notice::Hero(self.clone()).send(player);
        assert!(player.set_public(&[self.level() as u8]), "one byte is within the limit");
    }

    pub(crate) fn gain(&mut self, player: &mut Actor, goods: &Goods) {
        self.inventory.add(goods);
        self.show(player);
    }

    pub(crate) fn gain_experience(&mut self, player: &mut Actor, amount: u32) {
        self.experience = self.experience.saturating_add(amount);
        ranks::record(self, player);
        self.show(player);
    }

    pub(crate) fn drink(&mut self, player: &mut Actor, item: &str) -> Result<(), Refusal> {
        let heals = tables::of(player).items.get(item).map_or(0, |item| item.heals);
        if heals == 0 || !self.inventory.remove(&Goods::of(item, 1)) {
            return Err(Refusal::Other);
        }
        player.heal(player.id(), heals);
        self.show(player);
        Ok(())
    }
}
