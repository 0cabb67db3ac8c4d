//! What a client is told about, and when.

use std::time::Duration;

use crate::support::*;

#[test]
fn pacing_back_and_forth_at_the_edge_of_view_gives_one_spawn() {
    let mut game = Game::new("");
    let [observer, pacer] = game.players([(100.0, 100.0), (184.0, 100.0)]);
    let id = game.id(pacer);
    for x in [76.0, 86.0].repeat(10) {
        game.walk(pacer, 100.0 + x, 100.0);
        game.run(SECOND);
    }
    assert_eq!(game.spawns_and_despawns(observer, id), (1, 0));
    game.walk(pacer, 190.0, 100.0);
    game.run(SETTLE);
    assert_eq!(game.spawns_and_despawns(observer, id), (1, 1));
}

#[test]
fn refreshes_keep_their_pace_when_only_some_passes_count_toward_them() {
    // The post's priority is just under a quarter, so it is due about every 32 s.
    let seldom = settings(|it| {
        it.scope_interval = Duration::from_millis(100);
        it.refresh_interval = Duration::from_secs(8);
    });
    let kind = "creatures.post = { kind = \"npc\", speed = 0, priority = 0.5, health = 1, cylinders = [{ radius = 1, height = 1 }] }\n";
    let mut game = Game::with(&(kind.to_owned() + &objects("post", [(105.0, 100.0)])), seldom);
    let [ada] = game.players([(100.0, 100.0)]);
    let post = game.all("post")[0];
    game.client(ada).received.clear();
    game.run(140 * SECOND);
    assert_eq!(game.count(ada, |it| matches!(it, ToClient::Moved { id, .. } if *id == post)), 4);
}

#[test]
fn a_player_in_the_slot_of_a_former_ghost_is_spawned_by_the_next_pass() {
    let seldom = settings(|it| {
        it.scope_interval = Duration::from_secs(10);
        it.linger = Duration::ZERO;
    });
    let mut game = Game::with("", seldom);
    let [ada, bob] = game.players([(100.0, 100.0), (101.0, 100.0)]);
    let slot = game.id(bob);
    (0..11 * SECOND)
        .find(|_| {
            game.run(1);
            game.sees(ada, slot)
        })
        .expect("Ada sees Bob");
    // Two of Ada's passes are 10 s apart wherever they fall, so some successor comes between two.
    let mut occupant = bob;
    for round in 0..3 {
        game.logout(occupant);
        game.run(3 * SECOND);
        occupant = game.login(&format!("successor{round}"));
        game.run(SETTLE);
        assert_eq!(game.id(occupant), slot);
        game.teleport(occupant, 101.0, 100.0);
        game.run(11 * SECOND);
        assert!(game.sees(ada, slot));
    }
}

/// Parked wagons, from west to east: well behind, near behind, at the edge, and in front.
fn among_wagons(culling: Culling) -> (Game, Handle, Vec<GhostId>) {
    let placed =
        objects("war_wagon", [(30.0, 100.0), (60.0, 100.0), (70.0, 160.0), (170.0, 100.0)]);
    let every_pass = settings(|it| {
        it.culling = culling;
        it.refresh_interval = Duration::ZERO;
    });
    let mut game = Game::with(&(placed + &objects("dummy", [(31.0, 101.0)])), every_pass);
    let [ada] = game.players([(100.0, 100.0)]);
    let wagons = game.all("war_wagon");
    (game, ada, wagons)
}

#[test]
fn each_culling_mode_keeps_and_refreshes_what_it_should() {
    for (culling, expected) in [
        (Culling::Off, [Some(128); 4]),
        (Culling::Backface, [None, None, None, Some(128)]),
        (Culling::Throttle, [Some(2); 4]),
        (Culling::Zones, [None, Some(2), Some(16), Some(2)]),
    ] {
        let (mut game, ada, wagons) = among_wagons(culling);
        game.client(ada).received.clear();
        game.run(128 * SECOND / 2);
        let dummy = game.all("dummy")[0];
        let mut refreshes = |of: &GhostId| {
            let count = game.count(ada, |it| matches!(it, ToClient::Moved { id, .. } if id == of));
            game.sees(ada, *of).then_some(count)
        };
        assert_eq!(wagons.iter().map(&mut refreshes).collect::<Vec<_>>(), expected, "{culling}");
        assert_eq!(refreshes(&dummy), Some(128), "only idle objects are culled");
    }
}

#[test]
fn standing_still_and_turning_around_makes_culled_objects_appear() {
    for culling in [Culling::Backface, Culling::Zones] {
        let (mut game, ada, wagons) = among_wagons(culling);
        game.turn(ada, 180.0);
        game.run(SETTLE);
        assert!(game.sees(ada, wagons[0]));
        assert_eq!(game.sees(ada, wagons[3]), culling == Culling::Zones, "zones lingers");
        game.run(SECOND + SETTLE);
        assert!(!game.sees(ada, wagons[3]));
    }
}

#[test]
fn a_culled_vehicle_appears_as_soon_as_it_is_entered() {
    let (mut game, ada, wagons) = among_wagons(Culling::Zones);
    let [driver] = game.players([(28.0, 100.0)]);
    game.send(driver, ToServer::Use(Usage::Vehicle));
    game.run(SETTLE);
    assert!(game.sees(ada, wagons[0]));
}

fn grid(side: u16) -> impl Iterator<Item = (f32, f32)> {
    (0..side * side)
        .map(move |n| (70.0 + 5.0 * f32::from(n % side), 70.0 + 5.0 * f32::from(n / side)))
}

/// One byte a second, which leaves the one message that every pass may send.
fn starved() -> Settings {
    settings(|it| {
        it.scope_budget = 1;
        it.scope_interval = Duration::from_millis(17);
        it.refresh_interval = Duration::ZERO;
        it.culling = Culling::Off;
    })
}

#[test]
fn with_a_budget_far_too_small_n_objects_arrive_in_n_passes_most_important_first() {
    let placed = objects("dummy", grid(10)) + &objects("watchtower", [(175.0, 100.0)]);
    let mut game = Game::with(&placed, starved());
    let [neighbour] = game.players([(150.0, 100.0)]);
    let ada = game.login("ada");
    let neighbour = game.id(neighbour);
    let tower = game.all("watchtower")[0];
    game.run(2);
    assert!(game.sees(ada, neighbour) && game.client(ada).view.ghosts().len() == 2);
    game.run(100);
    assert!(!game.sees(ada, tower));
    game.run(1);
    assert_eq!(game.client(ada).view.ghosts().len(), 1 + 102);
}

#[test]
fn a_stream_of_more_important_arrivals_starves_nothing() {
    let placed = objects("dummy", grid(3)) + &objects("watchtower", [(175.0, 100.0)]);
    let mut game = Game::with(&placed, starved());
    let crowd = game.players([(101.0, 100.0); 20]);
    let ada = game.login("ada");
    let tower = game.all("watchtower")[0];
    // Far more players come into view than can be sent, for as long as it takes.
    let passes = (0..17 * 30).find(|tick| {
        for (index, player) in crowd.into_iter().enumerate() {
            game.teleport(player, if (tick + index) % 8 == 0 { 300.0 } else { 101.0 }, 100.0);
        }
        game.run(1);
        game.sees(ada, tower)
    });
    assert!(passes.is_some_and(|passes| passes > 30), "{passes:?}");
}

#[test]
fn spawns_and_refreshes_stay_within_the_budget() {
    let tight = settings(|it| {
        it.scope_budget = 400;
        it.refresh_interval = Duration::ZERO;
    });
    let mut game = Game::with(&objects("dummy", grid(10)), tight);
    let [ada] = game.players([(100.0, 100.0)]);
    for _ in 0..10 {
        game.client(ada).received.clear();
        game.run(SECOND);
        let bytes: usize = game.client(ada).received.iter().map(|(_, payload)| payload.len()).sum();
        assert!((200..=400).contains(&bytes), "{bytes}");
    }
}
