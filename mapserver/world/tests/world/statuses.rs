//! A status acts on every kind of creature that can show it: players, NPCs and vehicles.

use crate::support::*;

/// A red driver in a wagon at (110, 100), a blue player at (100, 100), a red one beside the wagon,
/// and a dummy to the wagon's north.
fn driven() -> (Game, [Handle; 3]) {
    let placed = objects("war_wagon", [(110.0, 100.0)]) + &objects("dummy", [(110.0, 120.0)]);
    let mut game = Game::new(&placed);
    let players = game.players([(110.0, 100.0), (97.0, 100.0), (110.0, 95.0)]);
    game.use_mount(players[0], Usage::Vehicle);
    (game, players)
}

fn speed(game: &mut Game, player: Handle) -> f32 {
    (game.client(player).view.vitals().speed * 10.0).round() / 10.0
}

#[test]
fn a_dazed_vehicle_is_slow_for_as_long_as_it_shows_that() {
    let (mut game, [driver, enemy, _]) = driven();
    let wagon = game.all("war_wagon")[0];
    game.cast(enemy, "grenade", Vec3::X);
    game.run(2 * SECOND);
    assert_eq!((game.truth(wagon).condition.statuses.len(), speed(&mut game, driver)), (1, 8.4));
    game.use_mount(driver, Usage::Leave);
    assert_eq!(speed(&mut game, driver), 6.0);
    game.use_mount(driver, Usage::Vehicle);
    assert_eq!(speed(&mut game, driver), 8.4);
    game.run(2 * SECOND);
    assert_eq!((game.truth(wagon).condition.statuses.len(), speed(&mut game, driver)), (0, 14.0));
}

#[test]
fn fury_counts_once_whether_the_vehicle_has_it_or_its_driver_or_both() {
    for (on_vehicle, on_driver) in [(true, false), (false, true), (true, true)] {
        let (mut game, [driver, _, ally]) = driven();
        if on_vehicle {
            game.cast(ally, "war_cry", Vec3::X);
        }
        if on_driver {
            game.give_status(driver, "fury");
        }
        game.run(SECOND / 2);
        game.cast(driver, "ballista", Vec3::Y);
        game.run(SECOND);
        let dummy = game.all("dummy")[0];
        assert_eq!((game.amounts(driver, dummy), speed(&mut game, driver)), (vec![330], 18.2));
    }
}

#[test]
fn a_driver_burns_on_in_the_vehicle() {
    let (mut game, [driver, ..]) = driven();
    game.give_status(driver, "burning");
    game.run(5 * SECOND);
    let id = game.id(driver);
    assert_eq!(game.amounts(driver, id), [25; 4]);
}

#[test]
fn what_a_furious_player_throws_strikes_harder() {
    let mut game = Game::new(&objects("dummy", [(113.0, 100.0)]));
    let [ada] = game.players([(100.0, 100.0)]);
    game.give_status(ada, "fury");
    game.cast(ada, "grenade", Vec3::X);
    game.run(3 * SECOND);
    let dummy = game.all("dummy")[0];
    assert_eq!(game.amounts(ada, dummy), [270, 169]);
}

#[test]
fn an_npcs_statuses_change_its_speed_and_its_blows() {
    let placed = r#"
        creatures.berserker = { kind = "npc", faction = "wild", health = 5000, speed = 5, notice = 10, skills = ["rage"], cylinders = [{ radius = 0.5, height = 2 }] }
        skills.rage = { cooldown = "1m", times = [{ at = "17ms", status = "fury" }, { at = "50ms", damage = 100, volume = { shape = "cylinder", radius = 3, height = 2 } }] }
        objects = [{ creature = "berserker", at = [201, 200] }]
    "#;
    let mut game = Game::new(placed);
    let [ada] = game.players([(200.0, 200.0)]);
    game.teleport(ada, 220.0, 200.0);
    game.run(SECOND);
    let npc = game.all("berserker")[0];
    let me = game.id(ada);
    assert_eq!((game.amounts(ada, me), game.truth(npc).motion.unpack().speed), (vec![150], 6.5));
}
