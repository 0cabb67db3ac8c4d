//! Doors that rules open and close, and all that respects them.

use fangate_map_world::sim::Stage;

use crate::director::Director;
use crate::support::*;

/// A yard of 40 m, parted at x = 20 by a wall with the door `gate` from y = 8 to 12.
pub fn yard(map_keys: &str, placed: &str) -> String {
    format!(
        "map = {{ name = 'yard', size = [40, 40], start = [10, 10], player = 'adventurer', teams = ['red', 'blue'], {map_keys} }}
         terrain.walls = [
             {{ from = [20, 0], to = [20, 8] }},
             {{ from = [20, 8], to = [20, 12], door = 'gate' }},
             {{ from = [20, 12], to = [20, 40] }},
         ]
         {placed}"
    )
}

const HOUND: &str = "
    creatures.hound = { kind = 'npc', faction = 'wild', health = 4000, speed = 6, notice = 15, skills = ['bite'], cylinders = [{ radius = 0.4, height = 1 }] }
    objects = [{ creature = 'hound', at = [28, 10] }]";

fn set_gate(director: &Director, stage: &mut Stage, player: Handle, is_open: bool) {
    let set =
        move |me: &mut Actor| if is_open { me.open_door("gate") } else { me.close_door("gate") };
    director.run(stage, player, set).unwrap();
}

/// Plays a story with the gate closed, and again with it open.
fn closed_and_open<T>(story: impl Fn(&mut Game, [Handle; 2]) -> T) -> [T; 2] {
    [false, true].map(|is_open| {
        let director = Director::default();
        let mut game = director.game(&yard("", ""));
        let players = game.players([(19.0, 10.0), (21.0, 10.0)]);
        set_gate(&director, &mut game, players[0], is_open);
        story(&mut game, players)
    })
}

#[test]
fn a_player_passes_only_an_open_door() {
    let has_passed = closed_and_open(|game, [red, _]| {
        game.walk(red, 23.0, 10.0);
        let id = game.id(red);
        game.position(id).x > 20.0
    });
    assert_eq!(has_passed, [false, true]);
}

#[test]
fn skills_pass_only_an_open_door() {
    for skill in ["spin", "thrust", "arrow", "missile"] {
        let is_hurt = closed_and_open(|game, [red, blue]| {
            game.cast(red, skill, Vec3::X);
            game.run(2 * SECOND);
            game.own(blue).health < 1000
        });
        assert_eq!(is_hurt, [false, true], "{skill}");
    }
}

#[test]
fn a_door_that_closes_stops_a_shot_in_flight() {
    let director = Director::default();
    let mut game = director.game(&yard("", ""));
    let [red, blue] = game.players([(1.0, 10.0), (30.0, 10.0)]);
    set_gate(&director, &mut game, red, true);
    game.cast(red, "arrow", Vec3::X);
    game.run(10);
    set_gate(&director, &mut game, red, false);
    game.run(SECOND);
    assert_eq!(game.own(blue).health, 1000);
}

#[test]
fn an_npc_sees_and_comes_only_through_an_open_door() {
    let was_bitten = [false, true].map(|is_open| {
        let director = Director::default();
        let mut game = director.game(&yard("", HOUND));
        let [ada] = game.players([(16.0, 10.0)]);
        set_gate(&director, &mut game, ada, is_open);
        game.run(5 * SECOND);
        game.own(ada).health < 1000
    });
    assert_eq!(was_bitten, [false, true]);
}

#[test]
fn a_door_that_closes_stops_an_npc_on_its_way() {
    let director = Director::default();
    let mut game = director.game(&yard("", HOUND));
    let [ada] = game.players([(15.0, 10.0)]);
    let hound = game.all("hound")[0];
    set_gate(&director, &mut game, ada, true);
    while game.position(hound).x > 24.0 {
        game.run(1);
    }
    set_gate(&director, &mut game, ada, false);
    for _ in 0..100 {
        game.run(6);
        assert!(game.position(hound).x > 20.0);
    }
}

#[test]
fn a_player_in_a_door_that_closes_walks_out() {
    let director = Director::default();
    let mut game = director.game(&yard("", ""));
    let [ada] = game.players([(18.0, 10.0)]);
    set_gate(&director, &mut game, ada, true);
    game.walk(ada, 20.0, 10.0);
    set_gate(&director, &mut game, ada, false);
    game.walk(ada, 23.0, 10.0);
    assert_eq!(game.corrections(), 0);
}

#[test]
fn only_a_client_that_asks_is_told_of_doors() {
    let director = Director::default();
    let mut game = director.game(&yard("", ""));
    let [new, old] = game.players([(2.0, 38.0), (18.0, 10.0)]);
    game.send(new, ToServer::WatchDoors);
    game.run(1);
    for is_open in [true, true, false] {
        set_gate(&director, &mut game, old, is_open);
    }
    let told = [new, old].map(|player| {
        let pick = |it| if let ToClient::Doors { open, .. } = it { Some(open[0]) } else { None };
        game.client(player).messages().filter_map(pick).collect::<Vec<_>>()
    });
    assert_eq!(told, [vec![0, 1, 0], vec![]]);
}

#[test]
fn the_catalog_has_doors_apart_from_boxes() {
    let catalog = content(&yard("", "")).catalog(&Settings::default());
    let json: serde_json::Value = serde_json::from_slice(&catalog.to_json()).unwrap();
    let door = &json["terrain"]["doors"][0];
    assert_eq!([&door["door"], &door["name"]], ["gate", "wall"]);
    assert_eq!(json["terrain"]["boxes"].as_array().unwrap().len(), 2);
}

#[test]
fn an_unknown_door_is_named() {
    let director = Director::default();
    let mut game = director.game(&yard("", ""));
    let [ada] = game.players([(10.0, 10.0)]);
    let error = director.run(&mut game, ada, |me| me.open_door("gait")).unwrap_err();
    assert_eq!(error.to_string(), r#"the content has no door named "gait""#);
}

#[test]
fn mistakes_in_doors_have_their_lines() {
    let text = "map = { name = 'yard', size = [400, 40], player = 'adventurer' }
        terrain.walls = [{ from = [1, 1], to = [1, 5], door = 'gate' },
            { from = [3, 1], to = [3, 5], door = 'gate' },
            { from = [5, 1], to = [300, 1], door = 'long' },
            { from = [7, 3], to = [7, 5], open = true }]";
    let sources = [Source::builtin("builtin:bestiary").unwrap(), Source::new("yard", text)];
    let error = Content::parse(&sources).unwrap_err().to_string();
    for (line, cause) in [
        ("yard:3", "earlier door"),
        ("yard:4", "at most 100"),
        ("yard:5", "only a door can be open"),
    ] {
        assert!(error.lines().any(|it| it.contains(line) && it.contains(cause)), "{error}");
    }
}

/// Ada has opened the gate of `yard/1` and noted progress, and Bob is in `yard/2`.
fn two_instances() -> (Director, Stage, [Handle; 2]) {
    let director = Director::default();
    let builder = World::builder(content(&yard("instanced = true", ""))).rules(director.clone());
    let mut stage = Stage::realm(1);
    stage.start(builder, Vec::new()).unwrap();
    let players = [("ada", "yard/1"), ("bob", "yard/2")].map(|(user, at)| stage.login_at(user, at));
    stage.settle();
    assert!(director.run(&mut stage, players[0], |me| me.set_progress(b"half")));
    set_gate(&director, &mut stage, players[0], true);
    (director, stage, players)
}

fn gate_and_progress(me: &mut Actor) -> (bool, Vec<u8>) {
    (me.is_door_open("gate").unwrap(), me.progress().to_vec())
}

#[test]
fn each_instance_keeps_its_own_doors_through_a_deploy() {
    let (director, mut stage, players) = two_instances();
    stage.deploy("yard").unwrap();
    stage.settle();
    let found = players.map(|player| director.run(&mut stage, player, gate_and_progress));
    assert_eq!(found, [(true, b"half".to_vec()), (false, Vec::new())]);
}

#[test]
fn a_map_that_is_not_instanced_keeps_its_doors_through_a_deploy_and_not_through_a_crash() {
    let director = Director::default();
    let mut stage = Stage::realm(1);
    stage
        .start(World::builder(content(&yard("", ""))).rules(director.clone()), Vec::new())
        .unwrap();
    let ada = stage.login_at("ada", "yard");
    stage.settle();
    assert!(director.run(&mut stage, ada, |me| me.set_progress(b"half")));
    set_gate(&director, &mut stage, ada, true);
    stage.deploy("yard").unwrap();
    stage.settle();
    assert_eq!(director.run(&mut stage, ada, gate_and_progress), (true, b"half".to_vec()));
    stage.crash("yard");
    stage.restart("yard").unwrap();
    stage.settle();
    assert_eq!(director.run(&mut stage, ada, gate_and_progress), (false, Vec::new()));
}

#[test]
fn a_boss_that_a_deploy_makes_anew_reopens_its_door() {
    let director = Director { spawn: |me| me.open_door("gate").unwrap(), ..Director::default() };
    let lair = yard("instanced = true", &objects("dummy", [(30.0, 10.0)]));
    let mut stage = Stage::realm(1);
    stage.start(World::builder(content(&lair)).rules(director.clone()), Vec::new()).unwrap();
    let ada = stage.login_at("ada", "yard/1");
    stage.settle();
    stage.run(SECOND);
    set_gate(&director, &mut stage, ada, false);
    assert!(!director.run(&mut stage, ada, gate_and_progress).0);
    stage.deploy("yard").unwrap();
    stage.settle();
    stage.run(SECOND);
    assert!(director.run(&mut stage, ada, gate_and_progress).0);
}

#[test]
fn a_door_stays_open_through_a_crash() {
    let (director, mut stage, [_, bob]) = two_instances();
    stage.run(2 * SECOND);
    set_gate(&director, &mut stage, bob, true);
    stage.run(2 * SECOND);
    stage.crash("yard");
    stage.restart("yard").unwrap();
    stage.settle();
    assert_eq!(director.run(&mut stage, bob, gate_and_progress), (true, Vec::new()));
}
