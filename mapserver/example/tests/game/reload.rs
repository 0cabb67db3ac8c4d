//! Content is reloaded under players who fight, loot and buy.

use crate::support::*;

/// Reloads every map, with these replacements in what they share.
fn reload(play: &mut Play, edits: &[(&str, &str)]) -> Result<Vec<String>, String> {
    let common = edits.iter().fold(COMMON.to_owned(), |text, (old, new)| {
        assert!(text.contains(old), "the content has no {old:?}");
        text.replace(old, new)
    });
    let maps = [TOWN, CRYPT].map(|map| content(&common, map).unwrap());
    play.stage.reload(maps.into()).map_err(|error| error.to_string())
}

fn reload_town(play: &mut Play, old: &str, new: &str) -> Result<Vec<String>, String> {
    let town = content(COMMON, &TOWN.replace(old, new)).unwrap();
    play.stage.reload(vec![town]).map_err(|error| error.to_string())
}

pub fn health(play: &mut Play, player: Handle, creature: GhostId) -> u32 {
    play.stage.client(player).view.ghost(creature).unwrap().health
}

/// Ada has a bag of loot before her in the town, and Bob has struck the lich once.
pub fn bag_and_boss_fight(play: &mut Play) -> [(Handle, GhostId); 2] {
    let ada = play.enter("Ada", "town");
    let bob = play.enter("Bob", "crypt/1");
    play.walk(bob, [29.0, 10.0]);
    let lich = play.seen(bob, "lich")[0];
    play.cleave(bob, lich);
    play.kill_wolf(ada);
    [(ada, play.seen(ada, "loot_bag")[0]), (bob, lich)]
}

#[test]
fn a_new_number_is_in_force_at_once_and_a_boss_fight_and_loot_go_on() {
    let mut play = Play::realm(1);
    let [(ada, bag), (bob, lich)] = bag_and_boss_fight(&mut play);
    let edits = [("damage = 200", "damage = 300"), ("price = 10 ", "price = 50 ")];
    let changes = reload(&mut play, &edits).unwrap();
    assert!(changes.contains(&"town: game.items.pelt.price: 10 -> 50".into()), "{changes:?}");
    assert!(changes.contains(&"crypt: skills.cleave.times[0].damage: 200 -> 300".into()));
    assert_eq!(changes.len(), 4);

    play.cleave(bob, lich);
    assert_eq!(health(&mut play, bob, lich), 3000 - 200 - 300);
    let own = play.stage.client(bob).view.own_id().unwrap();
    let before = health(&mut play, bob, own);
    play.stage.run(3 * SECOND);
    assert!(health(&mut play, bob, own) < before, "the lich has stopped fighting");
    play.ask(ada, Request::PickUp(bag));
    play.walk(ada, [50.0, 55.0]);
    play.ask(ada, Request::Sell("pelt".into()));
    assert_eq!(play.has(ada, "gold"), 125);
}

#[test]
fn a_cast_under_way_ends_with_the_old_numbers() {
    let mut play = Play::realm(2);
    let [_, (bob, lich)] = bag_and_boss_fight(&mut play);
    let skill = play.catalog.skill("cleave").unwrap();
    play.stage.send(bob, ToServer::Cast { skill, aim: Vec3::X });
    play.stage.run(3);
    for damage in ["damage = 1", "damage = 2"] {
        reload(&mut play, &[("damage = 200", damage)]).unwrap();
    }
    play.stage.run(SECOND);
    assert_eq!(health(&mut play, bob, lich), 3000 - 200 - 200);
}

#[test]
fn the_unhurt_stay_unhurt_and_the_hurt_keep_their_health_up_to_the_new_limit() {
    let mut play = Play::realm(3);
    let [_, (bob, lich)] = bag_and_boss_fight(&mut play);
    let cy = play.enter("Cy", "town");
    let own = play.stage.client(cy).view.own_id().unwrap();
    for (limits, expected) in [([4000, 1200], [2800, 1200]), ([2000, 900], [2000, 900])] {
        let [of_lich, of_knight] = limits.map(|it| format!("health = {it}"));
        reload(&mut play, &[("health = 3000", &of_lich), ("health = 1000", &of_knight)]).unwrap();
        play.stage.run(2);
        assert_eq!([health(&mut play, bob, lich), health(&mut play, cy, own)], expected);
    }
}

#[test]
fn all_get_their_vitals_again_and_only_a_client_that_asked_gets_a_second_catalog() {
    let mut play = Play::realm(4);
    let players = [play.enter("Ada", "town"), play.enter("Bob", "town")];
    for player in players {
        play.stage.send(player, ToServer::GetCatalog);
    }
    play.stage.send(players[0], ToServer::WatchCatalog);
    play.rest();
    for player in players {
        play.stage.client(player).received.clear();
    }
    reload(&mut play, &[("speed = 6", "speed = 9.5")]).unwrap();
    play.stage.run(SECOND);
    let catalogs = players.map(|player| {
        let client = play.stage.client(player);
        assert!(client.messages().any(|it| matches!(it, ToClient::Vitals(it) if it.speed == 9.5)));
        let part = |it| if let ToClient::Catalog { part, .. } = it { part } else { &[][..] };
        String::from_utf8(client.messages().flat_map(part).copied().collect()).unwrap()
    });
    assert!(catalogs[0].contains(r#""speed":9.5"#) && catalogs[1].is_empty(), "{catalogs:?}");
}

#[test]
fn a_spawner_follows_its_count() {
    let mut play = Play::realm(5);
    let ada = play.enter("Ada", "town");
    reload_town(&mut play, "at = [70, 50]", "at = [70, 50], count = 3").unwrap();
    play.rest();
    assert_eq!(play.seen(ada, "wolf").len(), 3);
    reload_town(&mut play, "", "").unwrap();
    play.kill_wolf(ada);
    play.stage.run(20 * SECOND);
    assert_eq!(play.seen(ada, "wolf").len(), 1);
}

#[test]
fn what_takes_a_deploy_is_refused_by_name_and_nothing_changes() {
    let mut play = Play::realm(6);
    let price = ("price = 10 ", "price = 50 ");
    let new_skill = "[skills.bite]\ntimes = [{ at = \"1s\", damage = 1 }]\n[skills.claw]";
    for (edit, name) in [
        (("[skills.claw]", new_skill), "town: skills.bite: added"),
        (("health = 3000", "health = 0"), "town: creatures.lich.health: 3000 -> 0"),
        (("hidden_from = \"enemies\"", ""), "statuses.stealth.hidden_from: removed"),
        (("[\"heroes\"]", "[]"), "factions.monsters.enemies"),
    ] {
        let error = reload(&mut play, &[price, edit]).unwrap_err();
        assert!(error.contains(name) && error.contains("takes a deploy"), "{error}");
    }
    let error = reload_town(&mut play, "[50, 58]", "[50, 59]").unwrap_err();
    assert!(error.contains("town: objects[0].at: [50, 58] -> [50, 59]"), "{error}");
    let resaved = [("\n", "\r\n"), ("# What both", "\u{feff}# What the")];
    assert_eq!(reload(&mut play, &resaved), Ok(Vec::new()));
}

#[test]
fn a_portal_joins_two_processes_of_which_only_one_has_reloaded() {
    let mut play = Play::realm(7);
    let town = content(&COMMON.replace("health = 1000", "health = 1500"), TOWN).unwrap();
    play.stage.reload(vec![town]).unwrap();
    let healths = play.split_party().map(|it| play.stage.client(it).view.own().unwrap().health);
    assert_eq!(healths, [1500, 1000]);
}
