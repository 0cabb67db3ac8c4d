//! Lingering, takeovers and the bundled game.

use std::time::Duration;

use fangate_backend::{Attachment, LinkId, Origin, Reason};
use fangate_map_world::messages::bundled::Bundled;
use fangate_map_world::messages::catalog::Catalog;
use fangate_map_world::sim::Stage;

use crate::support::*;

#[test]
fn logging_in_again_in_a_fight_gives_the_same_character_with_its_health_and_cooldowns() {
    let mut game = Game::new("");
    let [ada, bob] = game.players([(120.0, 100.0), (122.0, 100.0)]);
    let id = game.id(ada);
    game.cast(ada, "grenade", Vec3::Y);
    game.run(SECOND / 2);
    game.logout(ada);
    game.cast(bob, "spin", -Vec3::X);
    game.run(SECOND);
    let again = game.login("player0");
    game.run(SETTLE);
    assert_eq!((game.id(again), game.own(again).health), (id, 800), "it lingered, and was hit");
    let grenade = game.catalog.skill("grenade").unwrap();
    let vitals = game.client(again).view.vitals().clone();
    assert_eq!((vitals.ammo, vitals.cooldowns), (28, vec![(grenade, 150)]));
    game.cast(again, "grenade", Vec3::Y);
    game.run(20 * SECOND);
    assert_eq!(game.refusals(again), [Refusal::TooSoon]);
    assert_eq!((game.spawns_and_despawns(bob, id), game.world().players()), ((1, 0), 2));
    assert_eq!(game.ledger().arrivals[2].0, Arrival::Takeover);
}

#[test]
fn a_motionless_observer_gets_one_despawn_on_a_logout_a_transfer_or_a_lost_gateway() {
    for (reason, origin, lingers) in [
        (Reason::NORMAL, Origin::Gateway, true),
        (Reason::TRANSFERRED, Origin::Gateway, false),
        (Reason::LINK_LOST, Origin::Sdk, true),
    ] {
        let mut game = Game::new("");
        let observer = game.login("observer");
        let leaver = game.new_handle(LinkId::new(2));
        game.attach(Attachment::new(leaver, "leaver"));
        game.run(SETTLE);
        let id = game.id(leaver);
        game.detach(leaver, reason, origin);
        game.run(9 * SECOND);
        assert_eq!(game.sees(observer, id), lingers);
        game.run(9 * SECOND);
        assert_eq!((game.spawns_and_despawns(observer, id), game.world().players()), ((1, 1), 1));
    }
}

#[test]
fn a_full_map_turns_away_new_users_but_not_returning_ones() {
    let mut game = Game::with("", settings(|it| it.max_players = 1));
    let [first, second, returning] = ["ada", "bob", "ada"].map(|user| game.login(user));
    game.run(1);
    let kicks = [first, second, returning].map(|it| game.client(it).kicked.clone());
    assert_eq!(kicks, [None, Some("the map is full".to_owned()), None]);
}

#[test]
fn a_shutdown_lets_the_rules_see_every_character_leave() {
    let mut game = Game::with("", settings(|it| it.linger = Duration::from_secs(60)));
    let [ada, _] = game.players([(100.0, 100.0); 2]);
    game.logout(ada);
    game.world().dismiss_players();
    game.run(1);
    assert_eq!(game.ledger().departures, [Departure::Logout; 2]);
}

#[test]
fn a_name_is_cut_and_holds_no_control_characters() {
    let mut game = Game::new("");
    let ada = game.login(&format!("\x1b{}", "é".repeat(40)));
    game.run(1);
    assert_eq!(game.own(ada).name, format!("?{}", "é".repeat(15)));
}

#[test]
fn the_bundled_game_sends_its_catalog_once_keeps_score_and_carries_shouts() {
    let content = content(&objects("jackal", [(102.0, 100.0)]));
    let expected = content.catalog(&Settings::default());
    let mut stage = Stage::new(World::builder(content).build().unwrap());
    let ada = stage.login("ada");
    let payload = &mut Vec::new();
    stage.send(ada, ToServer::GetCatalog);
    stage.send(ada, ToServer::GetCatalog);
    stage.send_raw(ada, Bundled::Shout("hello").encode(payload), payload);
    for _ in 0..2 {
        stage.run(SECOND);
        stage.send(ada, ToServer::Cast { skill: expected.skill("spin").unwrap(), aim: Vec3::X });
    }
    stage.run(SECOND);
    let client = stage.client(ada);
    let part = |it| if let ToClient::Catalog { part, .. } = it { part } else { &[] };
    let json: Vec<u8> = client.messages().flat_map(part).copied().collect();
    assert_eq!(Catalog::from_json(&json), Ok(expected));
    let heard: Vec<_> =
        client.received.iter().flat_map(|it| Bundled::decode(it.0, &it.1)).collect();
    let score = |points, kills| Bundled::score(points, kills, 0);
    assert_eq!(heard, [score(0, 0), Bundled::shouted("ada", "hello"), score(10, 1)]);
}
