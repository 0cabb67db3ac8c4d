//! The bundled game's loot, doors and dungeons.

use fangate_map_world::messages::bundled::Bundled;
use fangate_map_world::sim::Stage;

use crate::doors::yard;
use crate::support::*;

/// Ada on a map with the bundled rules, and the number of the skill `smite`, which passes walls.
fn play(placed: &str) -> Result<(Stage, Handle, u16), ContentError> {
    let creatures = "
        skills.smite = { through_terrain = true, times = [{ at = '50ms', damage = 9, volume = { shape = 'cylinder', radius = 9, height = 9 } }] }
        creatures.tester = { kind = 'player', health = 1000, speed = 6, skills = ['smite'], cylinders = [{ radius = 0.5, height = 1.8 }] }
        creatures.rat = { kind = 'npc', faction = 'wild', health = 1, speed = 0, cylinders = [{ radius = 0.2, height = 0.2 }] }
        creatures.chest = { kind = 'npc', health = 0, speed = 0, cylinders = [{ radius = 0.4, height = 0.6 }] }
        game.loot.rat = { creature = 'chest', chance = 1, points = 50 }";
    let sources = [
        Source::builtin("builtin:bestiary").unwrap(),
        Source::new("creatures", creatures),
        Source::new("placed", placed.replace("'adventurer'", "'tester'")),
    ];
    let content = Content::parse_for(&BundledGame, &sources)?;
    let settings = settings(|it| it.linger = std::time::Duration::ZERO);
    let smite = content.catalog(&settings).skill("smite").unwrap();
    let builder = World::builder(content).rules(BundledGame).settings(settings);
    let mut stage = Stage::new(builder.build().unwrap());
    let ada = stage.login("ada");
    stage.run(SETTLE);
    stage.send(ada, ToServer::WatchDoors);
    stage.run(1);
    Ok((stage, ada, smite))
}

/// Ada's points after she has killed a rat from (20, 20).
fn points_for_rat(place: &str, terrain: &str) -> u32 {
    let (mut stage, ada, skill) = play(&format!(
        "map = {{ name = 'yard', size = [40, 40], start = [20, 20], start_z = 0, player = 'tester', teams = ['red'] }}
         objects = [{{ creature = 'rat', isolated = true, at = {place} }}]
         terrain.{terrain}"
    ))
    .unwrap();
    stage.send(ada, ToServer::Cast { skill, aim: Vec3::X });
    stage.run(SECOND);
    points_after_one_kill(&mut stage, ada)
}

fn points_after_one_kill(stage: &mut Stage, ada: Handle) -> u32 {
    let mut newest_first = stage.client(ada).received.iter().rev();
    let score = newest_first.find_map(|(kind, payload)| match Bundled::decode(*kind, payload) {
        Ok(Bundled::Score { points, kills: 1, .. }) => Some(points),
        _ => None,
    });
    score.expect("it has killed one")
}

#[test]
fn loot_in_the_open_is_taken() {
    assert_eq!(points_for_rat("[21.4, 20]", "boxes = [{ at = [5, 5], size = [1, 1, 1] }]"), 50);
}

#[test]
fn loot_is_not_taken_through_a_floor() {
    let floor = "boxes = [{ at = [20, 20], z = 5.7, size = [8, 8, 0.3] }]";
    assert_eq!(points_for_rat("[20, 20], z = 6", floor), 0);
}

#[test]
fn loot_is_not_taken_through_a_wall() {
    let wall = "walls = [{ from = [20.7, 0], to = [20.7, 40], thickness = 0.2 }]";
    assert_eq!(points_for_rat("[21.4, 20]", wall), 0);
}

fn step_to(stage: &mut Stage, player: Handle, x: f32) {
    stage.run(SECOND / 2);
    stage.send_move(player, Motion::at_rest(Vec3::new(x, 10.0, 0.0), 0.0));
    stage.run(SECOND / 2);
}

fn is_gate_open(stage: &mut Stage, player: Handle) -> bool {
    stage.client(player).view.is_door_open(0).unwrap()
}

/// The gate opens for a player east of x = 10.75.
fn sensing_gate() -> (Stage, Handle) {
    let (stage, ada, _) = play(&yard("", "game.doors.gate.opens_within = 9")).unwrap();
    (stage, ada)
}

#[test]
fn a_door_opens_for_whoever_comes_near_and_closes_two_seconds_after() {
    let (mut stage, ada) = sensing_gate();
    let states = [10.0, 12.0, 10.0, 10.0, 10.0].map(|x| {
        step_to(&mut stage, ada, x);
        is_gate_open(&mut stage, ada)
    });
    assert_eq!(states, [false, true, true, true, false]);
}

const SHADE: &str = "creatures.shade = { kind = 'player', health = 9, speed = 6, skills = ['smite'], visible_to = 'allies', cylinders = [{ radius = 0.5, height = 1.8 }] }";

#[test]
fn a_door_does_not_give_a_hidden_player_away() {
    let map = yard("", &format!("{SHADE}\ngame.doors.gate.opens_within = 9"));
    let (mut stage, ada, _) = play(&map.replace("'adventurer'", "'shade'")).unwrap();
    step_to(&mut stage, ada, 12.0);
    assert!(!is_gate_open(&mut stage, ada));
}

#[test]
fn loot_goes_to_a_hidden_player_but_only_if_that_sees_it() {
    for (team, due) in [("red", 50), ("blue", 0)] {
        let (mut stage, ada, skill) = play(&format!(
            "{SHADE}
             map = {{ name = 'yard', size = [40, 40], player = 'shade', teams = ['{team}'] }}
             creatures.mole = {{ kind = 'npc', faction = 'wild', health = 1, speed = 0, cylinders = [{{ radius = 0.2, height = 0.2 }}] }}
             creatures.gem = {{ kind = 'npc', health = 0, speed = 0, visible_to = ['red'], cylinders = [{{ radius = 0.2, height = 0.2 }}] }}
             game.loot.mole = {{ creature = 'gem', chance = 1, points = 50 }}
             objects = [{{ creature = 'mole', at = [21, 20] }}]"
        ))
        .unwrap();
        stage.send(ada, ToServer::Cast { skill, aim: Vec3::X });
        stage.run(SECOND);
        assert_eq!(points_after_one_kill(&mut stage, ada), due);
    }
}

#[test]
fn a_door_does_not_close_on_a_player_who_stays() {
    let (mut stage, ada) = sensing_gate();
    let bob = stage.login("bob");
    step_to(&mut stage, ada, 12.0);
    step_to(&mut stage, bob, 12.0);
    step_to(&mut stage, bob, 10.0);
    for _ in 0..3 * SECOND {
        stage.run(1);
        assert!(is_gate_open(&mut stage, ada));
    }
}

#[test]
fn a_door_closes_when_the_player_at_it_logs_out() {
    let (mut stage, ada) = sensing_gate();
    let bob = stage.login("bob");
    step_to(&mut stage, bob, 12.0);
    assert!(is_gate_open(&mut stage, ada));
    stage.logout(bob);
    stage.run(SECOND);
    assert!(!is_gate_open(&mut stage, ada));
}

#[test]
fn a_door_opens_at_the_death_of_its_keeper() {
    let placed =
        "game.doors.gate.opens_on_death = 'rat'\nobjects = [{ creature = 'rat', at = [12, 10] }]";
    let (mut stage, ada, skill) = play(&yard("", placed)).unwrap();
    assert!(!is_gate_open(&mut stage, ada));
    stage.send(ada, ToServer::Cast { skill, aim: Vec3::X });
    stage.run(SECOND);
    assert!(is_gate_open(&mut stage, ada));
}

#[test]
fn mistakes_in_the_table_of_doors_are_named() {
    for (entry, cause) in [
        ("gait.opens_within = 3", "no wall or box has `door = \"gait\"`"),
        ("gate.opens_within = -1", "`opens_within` is -1"),
        ("gate.opens_on_death = 'cat'", "no creature \"cat\""),
        ("gate = {}", "give either"),
    ] {
        let error = play(&yard("", &format!("game.doors.{entry}"))).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn users_whose_names_share_a_crc_get_dungeons_of_their_own() {
    let (mut stage, ..) = play(
        "map = { name = 'yard', size = [40, 40], start = [10, 10], player = 'tester' }
         portals = [{ at = [12, 10], radius = 1, to = 'a_map_with_a_name_of_32_letters_' }]
         game.dungeons.a_map_with_a_name_of_32_letters_ = {}",
    )
    .unwrap();
    let [first, second] = ["plumless", "buckeroo"].map(|user| {
        let player = stage.login(user);
        step_to(&mut stage, player, 12.0);
        stage.client(player).transfer.take().unwrap().0
    });
    assert!(first != second && first.len() <= 64, "{first} and {second}");
}
