//! Bots that play the game: `cargo run -- bots --clients 50 --duration 30s`, while `fangate dev` runs.
//! `docs/game/bots.md` explains them.

use std::error::Error;
use std::time::Duration;

use fangate_map::bots::{Bot, Claims, Failure, Player, Token};
use fangate_map::messages::{GhostId, Vec3};
use serde_json::json;

use crate::Hero;
use crate::messages::{Notice, Request};

/// How near a bot goes to what it trades with, strikes or picks up, in metres.
const REACH: f32 = 3.0;
const POTIONS_WANTED: u64 = 2;

/// In each round it visits the vendor, hunts one monster, and picks up the loot.
pub struct Adventurer {
    number: u32,
    /// As the server last told it.
    hero: Hero,
}

impl Bot for Adventurer {
    fn new(number: u32) -> Self {
        Self { number, hero: Hero::default() }
    }

    fn token(&self) -> Result<Token, Box<dyn Error + Send + Sync>> {
        let claims = Claims::new(format!("bot{}", self.number), Self::ROUTE, "town");
        Ok(Token::Mint(claims.with_data(json!({ "class": "knight" }))))
    }

    async fn play(&mut self, player: &mut Player) -> Result<(), Failure> {
        while player.own().condition.dead {
            player.next_turn().await;
        }
        self.shop(player).await?;
        hunt(player).await?;
        self.loot(player).await
    }
}

impl Adventurer {
    /// How many of an item it has, after the notices that have come.
    fn count(&mut self, player: &mut Player, item: &str) -> u64 {
        while let Some(notice) = player.receive() {
            if let Notice::Hero(hero) = notice {
                self.hero = hero;
            }
        }
        self.hero.inventory.count(item)
    }

    /// Sends a request, and waits until the hero has another amount of `item`.
    async fn change(
        &mut self,
        player: &mut Player,
        action: &str,
        request: Request,
        item: &str,
    ) -> Result<(), Failure> {
        let before = self.count(player, item);
        let changed = |notice| match notice {
            Notice::Hero(hero) if hero.inventory.count(item) != before => Some(hero),
            _ => None,
        };
        self.hero = player.ask(action, &request, changed).await?;
        Ok(())
    }

    async fn shop(&mut self, player: &mut Player) -> Result<(), Failure> {
        let Some(vendor) = player.nearest(|_, creature| creature.name == "vendor") else {
            return Ok(());
        };
        player.approach(vendor, REACH).await?;
        let read_prices = |notice| match notice {
            Notice::Prices(prices) => Some(prices),
            _ => None,
        };
        let prices = player.ask("ask for prices", &Request::Prices, read_prices).await?;
        while self.count(player, "pelt") > 0 {
            self.change(player, "sell", Request::Sell("pelt".into()), "pelt").await?;
        }
        let can_pay = self.count(player, "gold") >= prices.count("potion");
        if can_pay && self.count(player, "potion") < POTIONS_WANTED {
            self.change(player, "buy", Request::Buy("potion".into()), "potion").await?;
        }
        Ok(())
    }

    async fn loot(&mut self, player: &mut Player) -> Result<(), Failure> {
        // A bag appears a moment after the death, and at first only the killer sees it.
        player.sleep(Duration::from_millis(500)).await;
        let Some(bag) = player.nearest(|_, creature| creature.name == "loot_bag") else {
            return Ok(());
        };
        player.approach(bag, REACH).await?;
        // The rules show a bag's item as its public data.
        let public = player.view().ghost(bag).ok_or(Failure::Gone)?.public.clone();
        self.change(player, "pick up", Request::PickUp(bag), &String::from_utf8_lossy(&public))
            .await
    }
}

async fn hunt(player: &mut Player) -> Result<(), Failure> {
    let monster = find_monster(player).await?;
    let began = player.now();
    loop {
        match player.approach(monster, REACH).await {
            Ok(place) if player.is_ready("cleave") => player.cast("cleave", place).await?,
            Ok(_) => player.next_turn().await,
            // It has died, by this bot's blow or by another's.
            Err(Failure::Gone) => break,
            Err(failure) => return Err(failure),
        }
    }
    player.record("fight", began);
    Ok(())
}

/// Strolls until a monster is in view. It keeps east of the town's middle, away from the portal.
async fn find_monster(player: &mut Player) -> Result<GhostId, Failure> {
    loop {
        if let Some(monster) = player.nearest_enemy() {
            return Ok(monster);
        }
        let place = Vec3::new(50.0 + 20.0 * player.random(), 40.0 + 20.0 * player.random(), 0.0);
        player.walk_to(place, 1.0).await?;
        player.sleep(Duration::from_millis(500)).await;
    }
}
