//! What a studio's `Bot` can do, on the bundled game. The bots run in this process.

use std::error::Error;
use std::time::Duration;

use clap::Parser;
use fangate_map::bots::{Bot, BotsCommand, Claims, Failure, Player, Token};
use fangate_map::messages::bundled::Bundled;
use fangate_map::messages::{Refusal, ToServer, Vec3};
use serde_json::{Value, json};

use crate::support::Gateway;
use crate::support::binary;
use crate::support::map::Map;

/// A wall stands between the start, at (100, 100), and the portal.
const YARD: &str = r#"
portals = [{ at = [110, 100], radius = 1, to = "field", arrive = [50, 50] }, { at = [90, 100], radius = 1, to = "nowhere" }]
terrain.walls = [{ from = [105, 90], to = [105, 110] }]
"#;
const FIELD: &str = r#"objects = [{ creature = "hare", at = [60, 50] }]"#;

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    bots: BotsCommand,
}

/// Plays one round of each bot. `flags` are split at spaces.
fn play<B: Bot>(gateway: &Gateway, flags: &str) -> anyhow::Result<Value> {
    let words = [
        "bots".into(),
        "--rounds=1".into(),
        format!("--target={}", gateway.address()),
        format!("--gateway-config={}", gateway.keys.config.display()),
        format!("--fangate={}", binary()),
    ];
    let words = words.into_iter().chain(flags.split_whitespace().map(String::from));
    Arguments::parse_from(words).bots.run_for_json::<B>()
}

struct Traveller(u32);

impl Bot for Traveller {
    const ROUTE: &str = "play";

    fn new(number: u32) -> Self {
        Self(number)
    }

    fn token(&self) -> Result<Token, Box<dyn Error + Send + Sync>> {
        Ok(Token::Mint(Claims::new(format!("traveller{}", self.0), Self::ROUTE, "yard")))
    }

    async fn play(&mut self, player: &mut Player) -> Result<(), Failure> {
        assert_eq!(player.own().name, "traveller7");
        assert_eq!(player.take_portal("moon").await, Err(Failure::Unknown("moon".into())));
        assert_eq!(player.walk_to(Vec3::new(105.0, 100.0, 0.0), 0.0).await, Err(Failure::Blocked));
        assert_eq!(
            player.take_portal("nowhere").await,
            Err(Failure::Refused(Refusal::PortalClosed))
        );
        player.take_portal("field").await?;
        assert_eq!(player.catalog().map, "field");
        while player.nearest_enemy().is_none() {
            player.next_turn().await;
        }
        let hare = player.nearest_enemy().unwrap();
        let place = player.approach(hare, 2.0).await?;
        assert!(player.is_ready("jab"));
        player.cast("jab", place).await?;
        while player.position_of(hare).is_some() {
            player.next_turn().await;
        }
        assert!(!player.is_ready("jab"));
        player.cast("jab", place).await
    }
}

#[test]
fn a_bot_walks_round_a_wall_takes_a_portal_and_kills() {
    let gateway = Gateway::start("auto", "");
    let _maps = [Map::start(&gateway, "yard", YARD, ""), Map::start(&gateway, "field", FIELD, "")];
    let report = play::<Traveller>(&gateway, "--clients=1 --first=7").unwrap();
    assert_eq!(report["actions"]["portal to field"]["done"], 1, "{report}");
    assert_eq!(
        report["refusals"],
        json!({ "cast jab: TooSoon": 1, "portal to nowhere: PortalClosed": 1 })
    );
    assert_eq!(report["failed_rounds"], json!({ "refused as TooSoon": 1 }));
    // The closed portal has put the bot back, and no wall has.
    assert_eq!([&report["hits"], &report["corrections"], &report["lost"]], [1, 1, 0], "{report}");
}

/// Uses neither typed messages nor the methods that wait for an answer.
struct RawSender;

impl Bot for RawSender {
    fn new(_: u32) -> Self {
        Self
    }

    fn token(&self) -> Result<Token, Box<dyn Error + Send + Sync>> {
        Ok(Token::Mint(Claims::new("raw", Self::ROUTE, "field")))
    }

    async fn play(&mut self, player: &mut Player) -> Result<(), Failure> {
        let payload = &mut Vec::new();
        let shouted = Bundled::shouted("raw", "hello");
        let shouted_kind = shouted.encode(payload);
        assert_eq!(player.receive_bytes(shouted_kind), None);
        player.send_bytes(Bundled::Shout("hello").encode(payload), payload);
        let heard = loop {
            player.next_turn().await;
            if let Some(heard) = player.receive_bytes(shouted_kind) {
                break heard;
            }
        };
        assert_eq!(Bundled::decode(shouted_kind, &heard).unwrap(), shouted);
        assert_eq!(player.receive_bytes(shouted_kind), None);

        // Only the map's word of the cast starts the cooldown that the bot knows of.
        assert!(player.is_ready("jab"));
        let skill = player.catalog().skill("jab").unwrap();
        player.send_to_map(ToServer::Cast { skill, aim: Vec3::X });
        while player.is_ready("jab") {
            player.next_turn().await;
        }
        Ok(())
    }
}

#[test]
fn a_bot_sends_the_maps_own_messages_and_reads_raw_bytes() {
    let gateway = Gateway::start("auto", "");
    let _map = Map::start(&gateway, "field", "", "");
    let report = play::<RawSender>(&gateway, "--clients=1 --duration=30s").unwrap();
    assert_eq!([&report["rounds"], &report["lost"]], [1, 0], "{report}");
}

/// A message that the bundled game never sends.
#[derive(serde::Serialize, serde::Deserialize)]
struct Silence;

impl fangate_map::ServerMessage for Silence {}

/// Its token leads to the selection screen.
struct Chooser(u32);

impl Bot for Chooser {
    fn new(number: u32) -> Self {
        Self(number)
    }

    fn token(&self) -> Result<Token, Box<dyn Error + Send + Sync>> {
        if self.0 == 0 {
            return Err("the login service is down".into());
        }
        let claims = Claims::new(format!("chooser{}", self.0), Self::ROUTE, "field");
        Ok(Token::Mint(claims.with_data(json!({ "select_character": true }))))
    }

    async fn play(&mut self, player: &mut Player) -> Result<(), Failure> {
        assert_eq!(player.own().name, Self::new_character(self.0).name);
        player.cast("jab", Vec3::ZERO).await?;
        player.set_patience(Duration::from_millis(200));
        player.wait_for(|Silence| Some(())).await
    }
}

#[test]
fn bots_pass_the_selection_screen_and_a_slow_request_fails_the_run() {
    let gateway = Gateway::start("auto", "");
    let _map = Map::start(&gateway, "field", "", "");
    let report = play::<Chooser>(&gateway, "--clients=3 --max-p99=1ms").unwrap();
    assert_eq!(report["failed_rounds"], json!({ "no answer came": 3 }), "{report}");
    assert!(report["failures"][0].as_str().unwrap().starts_with("cast jab: p99 was"), "{report}");
}

#[test]
fn a_token_that_the_studio_cannot_get_ends_the_run_with_its_cause() {
    let error = play::<Chooser>(&Gateway::start("auto", ""), "--first=0").unwrap_err();
    assert_eq!(format!("{error:#}"), "a bot could not get its token: the login service is down");
}
