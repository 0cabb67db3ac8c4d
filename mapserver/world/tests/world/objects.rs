//! Vehicles, cameras, deployables and networked projectiles.

use crate::support::*;

#[test]
fn a_vehicle_is_entered_driven_fired_and_left_and_its_turret_follows() {
    let mut game =
        Game::new(&(objects("war_wagon", [(103.0, 100.0)]) + &objects("dummy", [(143.0, 130.0)])));
    let [driver, observer] = game.players([(100.0, 100.0), (120.0, 110.0)]);
    let [wagon, turret, dummy] = ["war_wagon", "turret", "dummy"].map(|name| game.all(name)[0]);
    let seen = |game: &mut Game, id| game.client(observer).view.ghost(id).unwrap().clone();
    assert!(seen(&mut game, wagon).condition.idle && seen(&mut game, turret).condition.idle);

    game.send(driver, ToServer::Use(Usage::Vehicle));
    game.run(1);
    assert_eq!(
        (game.own(driver).condition.partner, game.client(driver).view.vitals().speed),
        (Some(wagon), 14.0)
    );
    game.walk(driver, 143.0, 100.0);
    game.turn(driver, 90.0);
    game.cast(driver, "spin", Vec3::Y);
    game.cast(driver, "ballista", Vec3::Y);
    game.run(SECOND);
    let [hull, gun] = [wagon, turret].map(|id| seen(&mut game, id));
    assert!(!hull.condition.idle && !gun.condition.idle && gun.condition.partner == Some(wagon));
    let [hull, gun] = [hull, gun].map(|ghost| ghost.motion.unpack());
    assert_eq!((hull.position.x, hull.facing, gun.facing.to_degrees().round()), (143.0, 0.0, 90.0));
    assert!(gun.position.abs_diff_eq(Vec3::new(142.7, 100.0, 1.6), 0.02));
    assert_eq!(
        (game.amounts(observer, dummy), game.refusals(driver)),
        (vec![220], vec![Refusal::NoSuchSkill])
    );

    game.send(driver, ToServer::Use(Usage::Leave));
    game.run(1);
    game.walk(driver, 150.0, 100.0);
    assert!(seen(&mut game, wagon).condition.idle && seen(&mut game, turret).condition.idle);
    assert_eq!((game.position(wagon).x, game.corrections()), (143.0, 0));
}

#[test]
fn of_many_who_reach_for_a_vehicle_one_gets_it_until_it_disconnects() {
    for seed in 0..10 {
        let placed = objects("war_wagon", [(103.0, 100.0)]);
        let mut game = Game::build(&placed, Settings::default(), |it| it.seed(seed).interleaved());
        let mut players = game.players([(100.0, 100.0); 6]).to_vec();
        for _ in 0..2 {
            for it in &players {
                game.send(*it, ToServer::Use(Usage::Vehicle));
            }
            game.run(1);
            let drivers: Vec<_> =
                players.extract_if(.., |it| game.own(*it).condition.partner.is_some()).collect();
            assert_eq!(drivers.len(), 1);
            game.logout(drivers[0]);
            game.run(2);
        }
    }
}

#[test]
fn a_vehicle_takes_the_hits_throws_out_its_driver_when_wrecked_and_respawns() {
    let mut game =
        Game::new(r#"spawners = [{ creature = "war_wagon", at = [103, 100], respawn = "1s" }]"#);
    let [driver, enemy] = game.players([(100.0, 100.0), (100.0, 100.0)]);
    game.send(driver, ToServer::Use(Usage::Vehicle));
    while game.ledger().deaths.is_empty() {
        assert_eq!(game.own(driver).health, 1000);
        game.cast(enemy, "arrow", Vec3::X);
        game.run(SECOND / 2);
    }
    assert_eq!(
        (game.own(driver).condition.partner, game.client(driver).view.vitals().speed),
        (None, 6.0)
    );
    game.run(3 * SECOND);
    assert_eq!(game.all("war_wagon").len() + game.all("turret").len(), 0);
    game.run(SECOND);
    assert_eq!((game.all("war_wagon").len(), game.all("turret").len()), (1, 1));
}

#[test]
fn a_camera_lends_its_view_and_turns_with_its_user() {
    let mut game =
        Game::new(&(objects("watchtower", [(140.0, 100.0)]) + &objects("dummy", [(210.0, 100.0)])));
    let [ada, far] = game.players([(100.0, 100.0), (90.0, 100.0)]);
    let camera = game.all("watchtower")[0];
    let dummy = game.all("dummy")[0];
    let me = game.id(ada);
    assert!(!game.sees(ada, dummy));
    for it in [far, ada] {
        game.send(it, ToServer::Use(Usage::Camera));
    }
    game.run(SETTLE);
    assert_eq!((game.sees(ada, dummy), game.refusals(far)), (true, vec![Refusal::NothingThere]));
    game.send_move(ada, Motion::at_rest(Vec3::new(101.0, 100.0, 0.0), 1.0));
    game.run(1);
    assert!(
        (game.truth(camera).motion.unpack().facing - 1.0).abs() < 0.02
            && game.position(me).x == 100.0
    );
    game.send(ada, ToServer::Use(Usage::Leave));
    game.run(SETTLE);
    assert!(!game.sees(ada, dummy) && game.truth(camera).condition.idle);
}

#[test]
fn a_medic_box_lands_heals_allies_only_and_expires() {
    let mut game = Game::new("");
    let [red, blue] = game.players([(100.0, 100.0), (102.0, 100.0)]);
    game.cast(red, "spin", Vec3::X);
    game.cast(blue, "spin", -Vec3::X);
    game.run(SECOND);
    game.cast(red, "medic_box", Vec3::X);
    game.run(4 * SECOND);
    let medic_box = game.all("medic_box")[0];
    assert!(game.truth(medic_box).condition.idle && game.position(medic_box).z == 0.0);
    assert_eq!([red, blue].map(|it| game.own(it).health), [1000, 800]);
    game.run(28 * SECOND);
    assert_eq!(game.spawns_and_despawns(blue, medic_box), (1, 1));
}

#[test]
fn thrown_and_placed_ammo_crates_refill() {
    let mut game = Game::new(&objects("ammo_depot", [(200.0, 100.0)]));
    let players = game.players([(100.0, 100.0), (190.0, 100.0)]);
    for it in players {
        game.cast(it, "grenade", Vec3::Y);
    }
    game.run(SECOND);
    assert_eq!(players.map(|it| game.client(it).view.vitals().ammo), [28, 28]);
    game.cast(players[0], "ammo_crate", Vec3::X);
    game.walk(players[1], 198.0, 100.0);
    game.run(SECOND);
    assert_eq!(players.map(|it| game.client(it).view.vitals().ammo), [30, 30]);
}

#[test]
fn a_mine_waits_for_an_enemy_goes_off_once_and_credits_its_owner() {
    let mut game = Game::new("");
    let [red, blue] = game.players([(100.0, 100.0), (120.0, 100.0)]);
    game.cast(red, "mine", Vec3::X);
    game.run(2 * SECOND);
    game.walk(red, 104.0, 100.0);
    assert_eq!(game.all("mine").len(), 1);
    game.walk(blue, 105.0, 100.0);
    game.run(SECOND);
    assert_eq!([red, blue].map(|it| game.own(it).health), [1000, 1000 - 180 - 113]);
    assert_eq!((game.all("mine").len(), game.ledger().dealt), (0, 293));
}

#[test]
fn a_grenade_shows_at_once_arcs_and_explodes_on_its_fuse() {
    let mut game = Game::new(&objects("dummy", [(113.0, 100.0)]));
    let [ada] = game.players([(100.0, 100.0)]);
    game.cast(ada, "grenade", Vec3::X);
    game.run(12);
    let grenade = game.all("grenade")[0];
    let dummy = game.all("dummy")[0];
    assert!(game.sees(ada, grenade) && game.position(grenade).z > 1.5);
    game.run(80);
    assert_eq!((game.position(grenade).z, game.amounts(ada, dummy)), (0.0, vec![]));
    game.run(SECOND);
    assert_eq!(
        (game.amounts(ada, dummy), game.spawns_and_despawns(ada, grenade)),
        (vec![180, 113], (1, 1))
    );
}

#[test]
fn a_missile_homes_in_on_a_runner_that_it_was_not_aimed_at() {
    let mut game = Game::new("");
    let [red, blue] = game.players([(100.0, 100.0), (125.0, 110.0)]);
    game.cast(red, "missile", Vec3::X);
    game.walk(blue, 125.0, 125.0);
    game.run(SECOND);
    let target = game.id(blue);
    assert_eq!((game.amounts(red, target), game.all("missile").len()), (vec![180, 113], 0));
}
