//! Skills find their targets by volume, and their effects do what the content says.

use crate::support::*;

#[test]
fn the_spin_strikes_front_left_back_and_right_in_turn() {
    let around = [(97.5, 100.0), (100.0, 102.5), (100.1, 97.5), (102.5, 100.0), (104.5, 100.0)];
    let mut game = Game::new(&objects("dummy", around));
    let [ada] = game.players([(100.0, 100.0)]);
    game.cast(ada, "spin", Vec3::X);
    game.run(SECOND);
    let me = game.id(ada);
    let start = game.casts(ada, me)[0].0;
    let blows: Vec<Vec<_>> = (game.all("dummy").into_iter())
        .map(|id| game.wounds(ada, id).into_iter().map(|(tick, hp)| (tick - start, hp)).collect())
        .collect();
    let [back, left, right, front, too_far] = &blows[..] else { panic!() };
    assert_eq!([front, left, back, right], [&[(3, 200)], &[(6, 100)], &[(12, 100)], &[(15, 100)]]);
    assert!(too_far.is_empty());
}

#[test]
fn the_thrust_follows_the_aim_in_three_dimensions() {
    let mut game = Game::new(&objects("dummy", [(102.0, 100.0), (103.0, 103.0), (106.0, 100.0)]));
    let [ada] = game.players([(100.0, 100.0)]);
    for aim in [Vec3::X, Vec3::new(1.0, 0.0, 0.5), Vec3::Z] {
        game.cast(ada, "thrust", aim);
        game.run(SECOND);
    }
    let blows: Vec<_> = game.all("dummy").into_iter().map(|id| game.amounts(ada, id)).collect();
    assert_eq!(blows, [vec![120, 120], vec![], vec![180]]);
}

#[test]
fn the_area_spell_bursts_around_the_one_it_struck_and_burns_on() {
    let mut game = Game::new(&objects("dummy", [(101.0, 103.0), (112.0, 100.0), (115.0, 101.0)]));
    let [ada] = game.players([(100.0, 100.0)]);
    game.cast(ada, "firestorm", Vec3::X);
    game.run(SECOND);
    let dummies = game.all("dummy");
    assert_eq!(game.truth(dummies[2]).condition.statuses.len(), 1);
    game.run(5 * SECOND);
    let blows: Vec<_> = dummies.iter().map(|id| game.amounts(ada, *id)).collect();
    assert_eq!(blows, [vec![], vec![60, 120, 60, 25, 25, 25, 25], vec![120, 60, 25, 25, 25, 25]]);
    assert!(game.truth(dummies[2]).condition.statuses.is_empty());
    assert_eq!(game.ledger().dealt, 340 + 280);
}

#[test]
fn allies_are_spared_and_buffed_and_enemies_are_not() {
    let mut game = Game::new("");
    let [red, blue, other_red] = game.players([(100.0, 100.0), (102.0, 100.0), (102.0, 100.1)]);
    game.cast(red, "war_cry", Vec3::X);
    game.run(SECOND);
    let speeds = [red, blue, other_red].map(|it| game.client(it).view.vitals().speed.round());
    assert_eq!(speeds, [8.0, 6.0, 8.0]);
    game.cast(red, "spin", Vec3::X);
    game.run(6 * SECOND);
    assert_eq!([red, blue, other_red].map(|it| game.own(it).health), [1000, 700, 1000]);
    assert_eq!(game.client(red).view.vitals().speed, 6.0);
}

#[test]
fn a_cast_is_refused_with_its_reason() {
    let mut game = Game::new("");
    let [ada] = game.players([(100.0, 100.0)]);
    for (skill, wait) in [("spin", 1), ("thrust", 30), ("spin", 1), ("bite", 1)] {
        game.cast(ada, skill, Vec3::X);
        game.run(wait);
    }
    game.send(ada, ToServer::Cast { skill: u16::MAX, aim: Vec3::X });
    for _ in 0..31 {
        game.cast(ada, "arrow", Vec3::X);
        game.run(SECOND / 2);
    }
    use Refusal::*;
    assert_eq!(game.refusals(ada), [Busy, TooSoon, NoSuchSkill, NoSuchSkill, NoAmmo]);
}

#[test]
fn a_dead_player_can_do_nothing_until_it_respawns() {
    let mut game = Game::new("");
    let [red, blue] = game.players([(120.0, 100.0), (122.0, 100.0)]);
    for _ in 0..5 {
        game.cast(red, "spin", Vec3::X);
        game.run(SECOND);
    }
    assert!(game.own(blue).condition.dead);
    game.cast(blue, "spin", -Vec3::X);
    game.walk(blue, 123.0, 100.0);
    let id = game.id(blue);
    assert_eq!((game.position(id).x, game.refusals(blue)), (122.0, vec![Refusal::Busy]));
    game.run(3 * SECOND);
    let ghost = game.client(red).view.ghost(id).unwrap().clone();
    assert_eq!(
        (ghost.health, ghost.condition.dead, ghost.motion.unpack().position.x),
        (1000, false, 100.0)
    );
    assert_eq!(game.ledger().rewards, [("player0".to_owned(), 50)]);
}

/// Twelve spins land in one tick, on four workers, on a creature that any one of them would kill.
fn assert_one_death_and_one_reward(how: impl Fn(WorldBuilder) -> WorldBuilder) {
    let placed = r#"
        creatures.hare = { kind = "npc", faction = "wild", health = 150, speed = 0, reward = 9, cylinders = [{ radius = 0.2, height = 1 }] }
        objects = [{ creature = "hare", at = [102, 100] }]
    "#;
    let mut game = Game::build(placed, Settings::default(), how);
    let players = game.players([(100.0, 100.0); 12]);
    let hare = game.all("hare")[0];
    for player in &players {
        game.cast(*player, "spin", Vec3::X);
    }
    game.run(4);
    assert_eq!(game.amounts(players[0], hare), [150]);
    let ledger = game.ledger();
    assert_eq!(ledger.deaths.iter().filter(|id| id.ghost_id() == hare).count(), 1);
    assert_eq!(ledger.rewards.iter().filter(|(_, reward)| *reward == 9).count(), 1);
}

#[test]
fn lethal_hits_from_several_threads_in_one_tick_give_one_death_and_one_reward() {
    for seed in 0..20 {
        assert_one_death_and_one_reward(|world| world.seed(seed).interleaved());
        assert_one_death_and_one_reward(|world| world.seed(seed));
    }
}

#[test]
fn a_straight_projectile_is_one_event_and_stops_at_the_first_it_meets() {
    let mut game = Game::new(&objects("dummy", [(130.0, 100.2), (135.0, 100.0)]));
    let [ada] = game.players([(100.0, 100.0)]);
    let me = game.id(ada);
    let spawns = game.world().stats().spawns;
    game.cast(ada, "arrow", Vec3::X);
    game.run(2 * SECOND);
    let shots = game.events(ada, me, |event| matches!(event, Event::Shot { .. }).then_some(()));
    let [near, far] = game.all("dummy")[..] else { panic!() };
    let [(fired, ())] = shots[..] else { panic!("{shots:?}") };
    assert_eq!(
        game.wounds(ada, near),
        [(fired + 34, 110)],
        "29.4 m at 50 m/s, in steps of 2 ticks"
    );
    assert_eq!((game.wounds(ada, far), game.world().stats().spawns), (vec![], spawns));
}

#[test]
fn a_creature_with_bones_is_hit_where_its_pose_has_put_it() {
    let placed = r#"
        objects = [{ creature = "crane", at = [100, 100] }]
        creatures.crane = { kind = "npc", faction = "wild", health = 9000, speed = 0, skeleton = "crane", cylinders = [{ bone = "hook", radius = 0.5, height = 2 }] }
        skeletons.crane.bones = [{ name = "mast", offset = [0, 0, 1] }, { name = "hook", parent = "mast", offset = [20, 0, 0] }]
        skeletons.crane.animations.idle = [
            { at = "0s" }, { at = "3s" },
            { at = "3100ms", turn = { mast = [90, 0, 0] } }, { at = "6s", turn = { mast = [90, 0, 0] } },
        ]
    "#;
    let mut game = Game::new(placed);
    let [east, north] = game.players([(118.0, 100.0), (98.0, 120.0)]);
    let crane = game.all("crane")[0];
    for _ in 0..2 {
        for player in [east, north] {
            game.cast(player, "spin", Vec3::X);
        }
        game.run(3 * SECOND);
    }
    let source = |event: Event| if let Event::Hurt { source, .. } = event { source } else { None };
    let attackers: Vec<_> = game.events(east, crane, source).into_iter().map(|it| it.1).collect();
    assert_eq!(attackers, [game.id(east), game.id(north)]);
}

/// Gives a caster, an enemy within its reach, an enemy beyond it, and an ally beside it.
fn around_a_spin() -> (Game, [Handle; 4]) {
    let mut game = Game::new("");
    let [caster, victim, ally, onlooker] =
        game.players([(100.0, 100.0), (102.0, 100.0), (101.0, 100.0), (130.0, 100.0)]);
    game.run(SECOND);
    game.cast(caster, "spin", Vec3::X);
    game.run(1);
    (game, [caster, victim, onlooker, ally])
}

#[test]
fn a_cast_is_told_at_once_only_to_its_caster_and_the_enemies_in_reach() {
    let (mut game, players) = around_a_spin();
    let is_told = players.map(|player| game.client(player).waiting == 0);
    assert_eq!(is_told, [true, true, false, false]);
}

#[test]
fn a_wound_is_told_at_once_only_to_its_victim_and_its_source() {
    let (mut game, players) = around_a_spin();
    while game.own(players[1]).health == 1000 {
        game.run(1);
    }
    let is_told = players.map(|player| game.client(player).waiting == 0);
    assert_eq!(is_told, [true, true, false, false]);
}
