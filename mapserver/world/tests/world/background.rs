//! The background where it meets the rest: instances, gateways, cameras, portals, terrain and deploys.

use std::collections::BTreeSet;

use fangate_backend::{Attachment, LinkId};
use fangate_map_world::sim::{self, Stage};

use crate::support::*;

/// Two passes and two snapshots, which is also longer than a client keeps what is no longer named.
const SHOWN: u32 = 3 * SECOND + 30;

fn few_ghosts() -> Settings {
    settings(|it| it.max_ghosts = Some(2))
}

/// Dummies in rows of ten, a metre apart.
fn herd(count: usize, x: f32, y: f32) -> String {
    objects("dummy", (0..count).map(|it| (x + (it % 10) as f32, y + (it / 10) as f32 * 0.1)))
}

fn ask(stage: &mut Stage, players: &[Handle]) {
    stage.run(2);
    for player in players {
        stage.send(*player, ToServer::AcceptBackground);
    }
    stage.run(SHOWN);
}

/// How many others a client shows, as ghosts or in its background.
fn shown(stage: &mut Stage, player: Handle) -> usize {
    let view = &stage.client(player).view;
    view.ghosts().len() - 1 + view.background().count()
}

#[test]
fn a_cell_too_full_for_one_snapshot_is_shown_whole() {
    let mut game = Game::with(&herd(600, 125.0, 105.0), few_ghosts());
    let ada = game.login("ada");
    ask(&mut game, &[ada]);
    assert_eq!(shown(&mut game, ada), 600);
}

#[test]
fn a_small_budget_drops_the_farthest_cells() {
    let places = [105.0, 125.0, 145.0, 165.0];
    let herds = places.iter().flat_map(|x| (0..120).map(move |it| (x + 0.1 * it as f32, 105.0)));
    let settings = settings(|it| {
        it.max_ghosts = Some(2);
        it.client_budget = Some(1 << 10);
    });
    let mut game = Game::with(&objects("dummy", herds), settings);
    let ada = game.login("ada");
    ask(&mut game, &[ada]);
    game.run(SHOWN);
    assert_eq!(shown(&mut game, ada), 240);
    assert!(game.client(ada).view.background().all(|(_, it)| it.entry.motion().position.x < 140.0));
}

#[test]
fn one_who_dodges_the_turns_of_two_cells_is_still_named_each_second() {
    let mut game = Game::with(&herd(5, 100.0, 100.0), few_ghosts());
    let [ada, dodger] = game.players([(100.0, 100.0), (139.9, 105.0)]);
    ask(&mut game, &[ada]);
    let id = game.id(dodger);
    // One of these phases has it in the eastern cell at the western one's turn, and back a tick later.
    for phase in 0..SECOND {
        for tick in 0..2 * SECOND {
            let now = game.stats().ticks as u32;
            let x = if now % SECOND == phase { 140.1 } else { 139.9 };
            game.send_move(dodger, Motion::at_rest(Vec3::new(x, 105.0, 0.0), 0.0));
            game.run(1);
            let named = game.client(ada).view.figure(id).expect("it is shown").tick;
            assert!(now + 1 - u32::from(named) <= SECOND + 6, "phase {phase}, tick {tick}");
        }
    }
    assert_eq!(game.corrections(), 0);
}

#[test]
fn each_instance_has_its_own_background() {
    let crypt =
        r#"map = { name = "crypt", instanced = true, size = [50, 50], player = "adventurer" }"#;
    let world = World::builder(content(crypt)).settings(few_ghosts()).workers(2).interleaved();
    let mut stage = Stage::with_maps(world, Vec::new()).unwrap();
    let mut party = |instance: &str, size: usize| -> Vec<_> {
        let address = format!("crypt/{instance}");
        (0..size).map(|it| stage.login_at(&format!("{instance}{it}"), &address)).collect()
    };
    let (small, large) = (party("a", 5), party("b", 9));
    ask(&mut stage, &[small[0], large[0]]);
    assert_eq!([small[0], large[0]].map(|it| shown(&mut stage, it)), [4, 8]);
    stage.logout(small[0]);
    stage.run(SHOWN);
    assert_eq!(shown(&mut stage, large[0]), 8);
}

#[test]
fn one_snapshot_serves_every_gateway_and_none_is_made_once_its_clients_have_gone() {
    let mut game = Game::with(&herd(20, 105.0, 105.0), few_ghosts());
    let players = [1, 2, 3].map(|link| {
        let handle = game.new_handle(LinkId::new(link));
        game.attach(Attachment::new(handle, format!("user{link}")))
    });
    ask(&mut game, &players);
    assert_eq!(players.map(|it| shown(&mut game, it)), [22; 3]);
    let snapshots_in_a_second = |game: &mut Game| {
        let before = game.stats().snapshots;
        game.run(SECOND);
        game.stats().snapshots - before
    };
    let for_three = snapshots_in_a_second(&mut game);
    game.logout(players[0]);
    game.logout(players[1]);
    assert_eq!(snapshots_in_a_second(&mut game), for_three);
    game.logout(players[2]);
    assert_eq!(snapshots_in_a_second(&mut game), 0);
}

#[test]
fn a_client_that_takes_a_character_over_gets_no_background_until_it_asks() {
    let mut game = Game::with(&herd(20, 105.0, 105.0), few_ghosts());
    let first = game.login("ada");
    ask(&mut game, &[first]);
    let second = game.login("ada");
    game.run(SHOWN);
    assert_eq!(shown(&mut game, second), 2);
    ask(&mut game, &[second, second]);
    assert_eq!(shown(&mut game, second), 20);
}

#[test]
fn the_background_follows_a_camera() {
    let dummies = (0..10).map(|it| (205.0 + it as f32, 100.0));
    let placed = objects("watchtower", [(140.0, 100.0)]) + &objects("dummy", dummies);
    let mut game = Game::with(&placed, few_ghosts());
    let [ada] = game.players([(100.0, 100.0)]);
    ask(&mut game, &[ada]);
    assert_eq!(shown(&mut game, ada), 1);
    game.send(ada, ToServer::Use(Usage::Camera));
    game.run(SHOWN);
    assert_eq!(shown(&mut game, ada), 11);
}

#[test]
fn figures_stand_at_their_heights_on_terrain() {
    let yard = "map = { name = 'yard', size = [40, 40], start = [10, 10], player = 'adventurer' }
        [terrain]
        boxes = [{ at = [30, 30], size = [6, 6, 2.5] }]";
    let mut game = Game::with(yard, few_ghosts());
    let [ada, _, _, climber] =
        game.players([(10.0, 10.0), (11.0, 10.0), (12.0, 10.0), (20.0, 20.0)]);
    game.teleport_to(climber, Vec3::new(30.0, 30.0, 2.5));
    ask(&mut game, &[ada]);
    let id = game.id(climber);
    let truth = sim::census(game.world())[&id].ghost.motion.unpack().position;
    let figure = game.client(ada).view.figure(id).unwrap().entry.motion().position;
    assert!(truth.z > 2.0 && figure.distance(truth) < 0.25, "{figure} for {truth}");
}

#[test]
fn the_background_stays_behind_at_a_portal_and_returns_after_a_deploy() {
    let portal = r#"portals = [{ at = [96, 100], radius = 1, to = "basra", arrive = [30, 40] }]"#;
    let basra = r#"map = { name = "basra", size = [60, 60], player = "adventurer", teams = ["red", "blue"] }"#;
    let world = |placed: &str| World::builder(content(placed)).settings(few_ghosts());
    let mut stage = Stage::realm(1);
    stage.start(world(&format!("{portal}\n{}", herd(20, 105.0, 105.0))), Vec::new()).unwrap();
    stage.start(world(&format!("{basra}\n{}", herd(7, 5.0, 5.0))), Vec::new()).unwrap();
    let ada = stage.login_at("ada", "test");
    stage.settle();
    ask(&mut stage, &[ada]);
    assert_eq!(shown(&mut stage, ada), 20);

    stage.deploy("test").unwrap();
    stage.settle();
    stage.run(SHOWN);
    assert_eq!(shown(&mut stage, ada), 2);
    ask(&mut stage, &[ada]);
    assert_eq!(shown(&mut stage, ada), 20);

    stage.send_move(ada, Motion::at_rest(Vec3::new(96.0, 100.0, 0.0), 0.0));
    stage.run_until(|it| it.address_of(ada) == Some("basra"));
    stage.settle();
    ask(&mut stage, &[ada]);
    assert_eq!(shown(&mut stage, ada), 7);
    let places =
        stage.client(ada).view.background().map(|(_, it)| it.entry.motion().position.y as u32);
    assert_eq!(places.collect::<BTreeSet<_>>(), [5].into());
}
