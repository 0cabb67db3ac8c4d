//! Hidden creatures are in no snapshot, so in a crowd those who may see them keep them as ghosts.

use std::collections::BTreeSet;

use crate::support::*;

const MOST_HIDDEN: usize = 128;
const CONTENT: &str = r#"
    statuses.shadow = { duration = "10s", hidden_from = "enemies" }
    creatures.wisp = { kind = "npc", faction = "red", health = 10, speed = 0, visible_to = ["red"], cylinders = [{ radius = 0.3, height = 1 }] }
"#;

/// 600 dummies within 6 m of (100, 100), and wisps at these points.
fn crowd(wisps: impl IntoIterator<Item = (f32, f32)>, edit: impl FnOnce(&mut Settings)) -> Game {
    let dummies =
        (0..600).map(|it| (101.0 + (it % 30) as f32 * 0.1, 100.0 + (it / 30) as f32 * 0.2));
    let placed = objects("dummy", dummies) + &objects("wisp", wisps);
    Game::with(&format!("{CONTENT}{placed}"), settings(edit))
}

/// Red and blue players in turn, who have asked for the background.
fn enter<const N: usize>(game: &mut Game, points: [(f32, f32); N]) -> [Handle; N] {
    let players = game.players(points);
    for player in players {
        game.send(player, ToServer::AcceptBackground);
    }
    game.run(3 * SECOND);
    players
}

fn seen(game: &mut Game, player: Handle, creature: &str) -> Vec<GhostId> {
    game.all(creature).into_iter().filter(|id| game.sees(player, *id)).collect()
}

#[test]
fn a_faction_sees_its_hidden_creatures_through_the_view_range() {
    let distances = [8.0, 15.0, 30.0, 45.0, 60.0, 70.0, 79.0, 95.0];
    for bytes in [None, Some(64 << 10), Some(4 << 10)] {
        let game =
            &mut crowd(distances.map(|it| (100.0 + it, 100.0)), |it| it.client_budget = bytes);
        let [red, blue] = enter(game, [(100.0, 100.0); 2]);
        game.run(3 * SECOND);
        assert!(game.client(red).view.background().count() > 0, "it is in no crowd");
        let wisps = game.all("wisp");
        assert_eq!(seen(game, red, "wisp"), wisps[..7], "with {bytes:?} bytes");
        for wisp in wisps {
            assert_eq!(game.spawns_and_despawns(red, wisp).1, 0);
            assert_eq!(game.spawns_and_despawns(blue, wisp), (0, 0));
        }
    }
}

#[test]
fn a_distant_ally_is_a_ghost_while_it_hides_and_a_figure_afterwards() {
    let game = &mut crowd([], |_| {});
    let [red, blue, ally] = enter(game, [(100.0, 100.0), (100.0, 100.0), (60.0, 100.0)]);
    let id = game.id(ally);
    assert!(!game.sees(red, id));
    game.give_status(ally, "shadow");
    game.run(SETTLE);
    game.walk(ally, 45.0, 100.0);
    game.run(SETTLE);
    assert_eq!(game.client(red).view.ghost(id).cloned(), Some(game.truth(id)));
    assert_eq!(game.spawns_and_despawns(red, id), (1, 0));
    assert!(!game.sees(blue, id) && game.client(blue).view.figure(id).is_none());

    game.hide(ally, true, &[]);
    game.run(SETTLE);
    assert!(!game.sees(red, id));
    game.reveal(ally);
    game.run(SETTLE);
    assert!(game.sees(red, id));
    game.run(8 * SECOND);
    assert!(!game.sees(red, id) && game.client(red).view.figure(id).is_some());
}

#[test]
fn what_is_shown_to_one_user_reaches_that_user_alone() {
    let game = &mut crowd([], |it| it.max_ghosts = Some(64));
    let [first, second, far] = enter(game, [(100.0, 100.0), (100.0, 100.0), (40.0, 100.0)]);
    let id = game.id(far);
    for (user, sees) in [("player0", [true, false]), ("player1", [false, true])] {
        game.hide(far, true, &[user]);
        game.run(SETTLE);
        assert_eq!([first, second].map(|it| game.sees(it, id)), sees);
    }
}

#[test]
fn many_hidden_creatures_are_cut_to_the_nearest_and_displace_no_near_ghost() {
    let wisps = || (0..300).map(|it| (120.0 + 0.1 * it as f32, 100.0));
    let near = Settings::default().near_ghosts as usize;
    for (max_ghosts, hidden) in [(512, MOST_HIDDEN), (near + 10, 10), (30, 0)] {
        let game = &mut crowd(wisps(), |it| it.max_ghosts = Some(max_ghosts as u32));
        let [red] = enter(game, [(100.0, 100.0)]);
        assert_eq!(seen(game, red, "wisp"), game.all("wisp")[..hidden]);
        assert!(seen(game, red, "dummy").len() >= near.min(max_ghosts));
        assert!(game.client(red).view.ghosts().len() <= 1 + max_ghosts);
    }
}

#[test]
fn hidden_allies_on_the_move_keep_to_the_budget_and_leave_the_nearest_and_the_background() {
    const BUDGET: u32 = 8 << 10;
    const SECONDS: u32 = 4;
    let game = &mut crowd([], |it| {
        it.client_budget = Some(BUDGET);
        it.max_ghosts = Some(128);
    });
    let [red] = enter(game, [(100.0, 100.0)]);
    let place = |number: usize| Vec3::new(70.0 - 0.4 * number as f32, 100.0, 0.0);
    let allies: Vec<_> = (0..90).map(|it| game.login(&format!("ally{it}"))).collect();
    for (number, ally) in allies.iter().enumerate() {
        game.join_faction(*ally, "red");
        game.teleport_to(*ally, place(number));
        game.send_raw(*ally, GIVE_STATUS, b"shadow");
    }
    game.run(SETTLE);
    for _ in 0..2 {
        game.client(red).received.clear();
        for step in 0..10 * SECONDS {
            for (number, ally) in allies.iter().enumerate() {
                let position = place(number) + Vec3::Y * 0.3 * (step % 2) as f32;
                game.send_move(*ally, Motion::at_rest(position, 0.1 * step as f32));
            }
            game.run(6);
        }
    }
    let bytes: usize = game.client(red).received.iter().map(|(_, it)| it.len() + 3).sum();
    assert!(bytes <= (BUDGET * SECONDS) as usize, "{bytes} bytes");
    let ghosts: BTreeSet<_> = game.client(red).view.ghosts().map(|(id, _)| id).collect();
    let shown = allies.iter().take_while(|it| ghosts.contains(&game.id(**it))).count();
    assert!((10..allies.len()).contains(&shown), "the nearest {shown} allies are shown");
    let dummies = seen(game, red, "dummy").len();
    assert!(dummies >= 48);
    assert_eq!(dummies + game.client(red).view.background().count(), 600);
}
