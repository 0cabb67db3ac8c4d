//! NPCs and their spawners.

use std::time::Duration;

use crate::support::*;

#[test]
fn an_npc_wanders_near_its_home() {
    let mut game = Game::new(&objects("jackal", [(200.0, 200.0)]));
    let jackal = game.all("jackal")[0];
    let mut farthest = 0.0_f32;
    for _ in 0..60 {
        game.run(SECOND);
        farthest = farthest.max(game.position(jackal).distance(Vec3::new(200.0, 200.0, 0.0)));
    }
    assert!((3.0..=12.1).contains(&farthest), "{farthest}");
}

#[test]
fn an_npc_notices_chases_winds_up_attacks_gives_up_and_returns_healed() {
    let mut game = Game::new(&objects("jackal", [(200.0, 200.0)]));
    let [ada] = game.players([(208.0, 200.0)]);
    let jackal = game.all("jackal")[0];
    let me = game.id(ada);
    game.run(3 * SECOND);
    assert!(game.position(jackal).x >= 206.0);
    let wind_up = game.casts(ada, jackal)[0].0;
    let bite = game.wounds(ada, me)[0];
    assert_eq!(bite, (wind_up + 36, 60));

    game.cast(ada, "thrust", -Vec3::X);
    game.run(SECOND / 2);
    assert!(game.truth(jackal).health < 400);
    game.walk(ada, 260.0, 200.0);
    assert!(game.position(jackal).x > 225.0);
    for _ in 0..200 {
        game.run(6);
        assert!(game.position(jackal).x < 243.0, "its leash is 42 m");
        if game.truth(jackal).health == 400 {
            return assert!(game.position(jackal).x < 200.1);
        }
    }
    panic!("it never came home");
}

#[test]
fn a_wind_up_can_be_dodged() {
    let mut game = Game::new(&objects("jackal", [(200.0, 200.0)]));
    let [ada] = game.players([(208.0, 200.0)]);
    let jackal = game.all("jackal")[0];
    let me = game.id(ada);
    while game.casts(ada, jackal).is_empty() {
        game.run(1);
    }
    game.walk(ada, 213.0, 200.0);
    assert_eq!(game.wounds(ada, me), []);
}

#[test]
fn an_npc_comes_for_whoever_shot_it_from_afar() {
    let mut game = Game::new(&objects("jackal", [(200.0, 200.0)]));
    let [ada] = game.players([(225.0, 200.0)]);
    game.cast(ada, "arrow", -Vec3::X);
    game.run(7 * SECOND);
    assert!(game.own(ada).health < 1000);
}

#[test]
fn an_npc_leaves_alone_a_target_that_died_and_respawned_during_its_skill() {
    let mut game = Game::new(
        r#"
        map = { name = "test", size = [400, 400], start = [100, 100], player = "novice", teams = ["red", "blue"] }
        creatures.novice = { kind = "player", health = 100, speed = 6, corpse = "1s", skills = ["thrust"], cylinders = [{ radius = 0.5, height = 1.8 }] }
        creatures.giant = { kind = "npc", faction = "wild", health = 5000, speed = 3, reach = 3, skills = ["stamp"], cylinders = [{ radius = 0.5, height = 2 }] }
        skills.stamp = { cooldown = "3s", times = [
            { at = "500ms", damage = 100, volume = { shape = "cylinder", radius = 4, height = 2 } },
            { at = "2500ms", damage = 1, volume = { shape = "cylinder", radius = 4, height = 2 } },
        ] }
        objects = [{ creature = "giant", at = [102, 100] }]
        "#,
    );
    let [ada] = game.players([(100.0, 100.0)]);
    let giant = game.all("giant")[0];
    for fights in 1..=2 {
        game.cast(ada, "thrust", Vec3::X);
        game.run(10 * SECOND);
        assert_eq!(game.ledger().deaths.len(), fights);
        assert_eq!(game.truth(giant).health, 5000, "it gave up and healed");
    }
}

#[test]
fn a_spawner_keeps_up_its_count() {
    let placed = r#"
        creatures.hare = { kind = "npc", faction = "wild", health = 1, speed = 0, corpse = "1s", cylinders = [{ radius = 0.2, height = 1 }] }
        spawners = [{ creature = "hare", at = [100, 100], radius = 2, count = 5, respawn = "4s" }]
    "#;
    let mut game = Game::new(placed);
    let [ada] = game.players([(100.0, 100.0)]);
    let first = game.all("hare");
    game.cast(ada, "spin", Vec3::X);
    game.run(2 * SECOND);
    assert_eq!((first.len(), game.all("hare").len(), game.ledger().rewards.len()), (5, 0, 5));
    assert!(first.iter().all(|hare| game.spawns_and_despawns(ada, *hare) == (1, 1)));
    game.run(4 * SECOND + SETTLE);
    let second = game.all("hare");
    assert!(second.len() == 5 && second.iter().all(|hare| game.sees(ada, *hare)));
}

#[test]
fn nothing_is_born_beyond_the_limit() {
    let limit = settings(|it| {
        it.max_creatures = 1;
        it.linger = Duration::ZERO;
    });
    let mut game = Game::with(&objects("dummy", [(9.0, 9.0)]), limit.clone());
    let [ada] = game.players([(100.0, 100.0)]);
    game.cast(ada, "mine", Vec3::X);
    game.run(SECOND);
    assert_eq!((game.world().creatures(), game.world().stats().births_refused), (1, 1));
    let error = World::builder(Content::default()).settings(limit).build().err().unwrap();
    assert!(error.to_string().starts_with("max_creatures is 1, but must be from "), "{error}");
}

#[test]
fn a_spawner_can_wait_for_hours() {
    let placed = r#"
        creatures.hare = { kind = "npc", faction = "wild", health = 1, speed = 0, corpse = "17ms", cylinders = [{ radius = 0.2, height = 1 }] }
        spawners = [{ creature = "hare", at = [102, 100], respawn = "1h 1m" }]
    "#;
    let mut game = Game::build(placed, Settings::default(), |world| world.workers(1));
    let [ada] = game.players([(100.0, 100.0)]);
    game.cast(ada, "spin", Vec3::X);
    game.run(SECOND);
    game.logout(ada);
    for _ in 0..(61 * 60 - 2) * SECOND {
        game.world().tick();
    }
    assert_eq!(game.all("hare").len(), 0);
    game.run(2 * SECOND);
    assert_eq!(game.all("hare").len(), 1);
}
