//! What a creature leaves unfinished when it goes.

use std::time::Duration;

use fangate_backend::{Origin, Reason};

use crate::support::*;

fn without_linger(placed: &str, seed: u64) -> Game {
    let settings = settings(|it| it.linger = Duration::ZERO);
    Game::build(placed, settings, |world| world.seed(seed).interleaved())
}

#[test]
fn a_mount_that_was_reached_for_by_one_who_left_in_the_same_tick_is_free() {
    for (mount, usage) in [("war_wagon", Usage::Vehicle), ("watchtower", Usage::Camera)] {
        for seed in 0..10 {
            let mut game = without_linger(&objects(mount, [(103.0, 100.0)]), seed);
            let [ada, bob] = game.players([(100.0, 100.0); 2]);
            game.send(ada, ToServer::Use(usage));
            game.logout(ada);
            game.run(2);
            game.use_mount(bob, usage);
            assert_eq!(game.own(bob).condition.partner, Some(game.all(mount)[0]), "seed {seed}");
        }
    }
}

#[test]
fn a_shot_lands_after_its_shooter_has_logged_out_transferred_or_been_discarded() {
    let portal = r#"portals = [{ at = [100, 104], radius = 3.5, to = "basra" }]"#;
    for (reason, origin, takes_portal, departure) in [
        (Reason::NORMAL, Origin::Gateway, false, Departure::Logout),
        (Reason::TRANSFERRED, Origin::Gateway, true, Departure::Transfer),
        (Reason::LINK_LOST, Origin::Sdk, true, Departure::Discarded),
    ] {
        let placed = format!("{portal}\n{}", objects("raider", [(135.0, 100.0)]));
        let mut game = without_linger(&placed, 0);
        let [ada, watcher] = game.players([(100.0, 100.0), (100.0, 90.0)]);
        let raider = game.all("raider")[0];
        game.cast_at(ada, "arrow", raider);
        game.run(8);
        if takes_portal {
            game.walk(ada, 100.0, 100.55);
            assert!(game.client(ada).transfer.is_some());
        }
        game.detach(ada, reason, origin);
        game.run(1);
        assert_eq!(game.ledger().departures, [departure]);
        assert!(game.amounts(watcher, raider).is_empty());
        game.run(SECOND);
        assert_eq!(game.amounts(watcher, raider), [110], "{departure:?}");
    }
}

/// The shot is so slow that the shooter's slot has a new occupant before it lands.
#[test]
fn a_shot_lands_after_its_shooter_is_spent_has_expired_or_has_decayed() {
    for shooter in [
        r#"kind = "deployable", skill = "dart", notice = 30, charges = 1"#,
        r#"kind = "deployable", skill = "dart", notice = 30, lifetime = "1s""#,
        r#"kind = "npc", faction = "wild", skills = ["dart"], notice = 30, reach = 30, health = 1, speed = 0, corpse = "17ms""#,
    ] {
        let placed = format!(
            r#"
            creatures.shooter = {{ {shooter}, cylinders = [{{ radius = 0.2, height = 1 }}] }}
            skills.dart = {{ cooldown = "1m", times = [{{ at = "17ms", damage = 7, offset = [0, 0, 1], shot = {{ speed = 4, range = 30 }} }}, {{ at = "50ms", damage = 1 }}] }}
            objects = [{{ creature = "shooter", at = [80, 100] }}]
            "#
        );
        let mut game = Game::new(&placed);
        let [ada] = game.players([(100.0, 100.0)]);
        game.run(3 * SECOND);
        let me = game.id(ada);
        assert_eq!((game.all("shooter"), game.amounts(ada, me)), (vec![], vec![]), "{shooter}");
        game.client(ada).received.clear();
        game.login("newcomer");
        game.run(3 * SECOND);
        let newcomer = game.all("adventurer").into_iter().find(|id| *id != me).unwrap();
        let wounds = [me, newcomer].map(|id| game.amounts(ada, id)).concat();
        assert_eq!(wounds, [7], "{shooter}");
    }
}
