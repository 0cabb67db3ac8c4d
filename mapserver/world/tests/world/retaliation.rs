//! An NPC with an attack answers whoever harms it, or takes no harm.

use crate::support::*;

const HOME: Vec3 = Vec3::new(200.0, 200.0, 0.0);
const FULL_HEALTH: u32 = 100_000;

/// A brute at `HOME` that notices nobody, with `keys` added to its definition.
fn brute(keys: &str) -> String {
    format!(
        r#"
        creatures.brute = {{ kind = "npc", health = {FULL_HEALTH}, skills = ["bite"], cylinders = [{{ radius = 1, height = 2 }}], {keys} }}
        [[objects]]
        creature = "brute"
        at = [200, 200]
        "#
    )
}

const RUNNER: &str = r#"faction = "wild", speed = 5, leash = 20"#;

/// Shoots at a creature once a second.
fn shoot(game: &mut Game, player: Handle, skill: &str, target: GhostId, seconds: u32) {
    for _ in 0..seconds {
        game.cast_at(player, skill, target);
        game.run(SECOND);
    }
}

fn was_hurt(game: &mut Game, player: Handle) -> bool {
    let id = game.id(player);
    !game.amounts(player, id).is_empty()
}

#[test]
fn the_wyrm_follows_a_driver_out_of_the_wagon() {
    let placed = objects("sand_wyrm", [(200.0, 200.0)]) + &objects("war_wagon", [(225.0, 200.0)]);
    let mut game = Game::new(&placed);
    let [ada] = game.players([(228.0, 200.0)]);
    let wyrm = game.all("sand_wyrm")[0];
    game.use_mount(ada, Usage::Vehicle);
    shoot(&mut game, ada, "ballista", wyrm, 2);
    game.use_mount(ada, Usage::Leave);
    game.walk(ada, 215.0, 222.0);
    shoot(&mut game, ada, "arrow", wyrm, 12);
    assert!(was_hurt(&mut game, ada));
}

#[test]
fn an_npc_follows_its_attacker_into_a_vehicle() {
    let mut game = Game::new(&(brute(RUNNER) + &objects("war_wagon", [(215.0, 200.0)])));
    let [ada] = game.players([(212.0, 200.0)]);
    let [npc, wagon] = ["brute", "war_wagon"].map(|name| game.all(name)[0]);
    shoot(&mut game, ada, "arrow", npc, 1);
    game.use_mount(ada, Usage::Vehicle);
    game.run(5 * SECOND);
    assert!(!game.amounts(ada, wagon).is_empty());
}

#[test]
fn an_npc_leaves_a_vehicle_that_it_noticed_once_that_is_parked() {
    let placed = brute(&format!("{RUNNER}, notice = 10")) + &objects("war_wagon", [(230.0, 200.0)]);
    let mut game = Game::new(&placed);
    let [ada] = game.players([(232.0, 200.0)]);
    game.use_mount(ada, Usage::Vehicle);
    game.walk(ada, 208.0, 200.0);
    game.run(SECOND);
    game.teleport(ada, 260.0, 200.0);
    // It may see the driver get out, and run to the end of its leash first.
    game.run(10 * SECOND);
    let npc = game.all("brute")[0];
    assert!(game.position(npc).distance(HOME) < 0.1);
}

#[test]
fn an_npc_turns_from_a_decoy_to_whoever_hurts_it_and_back_when_that_one_is_gone() {
    let mut game = Game::new(&brute(RUNNER));
    let [decoy, archer] = game.players([(204.0, 200.0), (188.0, 200.0)]);
    let npc = game.all("brute")[0];
    shoot(&mut game, decoy, "arrow", npc, 1);
    shoot(&mut game, archer, "arrow", npc, 9);
    assert!(was_hurt(&mut game, archer));

    game.detach(archer, backend::Reason::TRANSFERRED, backend::Origin::Gateway);
    game.client(decoy).received.clear();
    game.run(6 * SECOND);
    assert!(was_hurt(&mut game, decoy));
}

#[test]
fn two_archers_cannot_keep_an_npc_running_between_them() {
    let mut game = Game::new(&brute(RUNNER));
    let archers = game.players([(215.0, 200.0), (185.0, 200.0)]);
    let npc = game.all("brute")[0];
    for archer in archers.into_iter().cycle().take(8) {
        shoot(&mut game, archer, "arrow", npc, 1);
    }
    assert!(was_hurt(&mut game, archers[0]));
}

#[test]
fn a_raider_on_its_way_home_takes_no_harm_sheds_its_burns_and_arrives_whole() {
    let mut game = Game::new(&objects("raider", [(200.0, 200.0)]));
    let [ada] = game.players([(222.0, 200.0)]);
    let raider = game.all("raider")[0];
    while game.truth(raider).health == 700 {
        shoot(&mut game, ada, "arrow", raider, 1);
    }
    game.teleport(ada, 275.0, 200.0);
    while game.position(raider).x < 232.0 {
        game.run(1);
    }
    game.teleport(ada, 250.0, 200.0);
    game.run(1);
    game.cast_at(ada, "firestorm", raider);
    game.run(SECOND * 2 / 3);
    assert!(!game.truth(raider).condition.statuses.is_empty());
    game.teleport(ada, 275.0, 200.0);
    let mut farthest = 0.0;
    while game.position(raider).x >= farthest {
        farthest = game.position(raider).x;
        game.run(6);
    }
    let turned = game.truth(raider);
    assert!(turned.health < 700 && turned.condition.statuses.is_empty(), "{turned:?}");

    game.teleport(ada, 240.0, 200.0);
    game.run(1);
    shoot(&mut game, ada, "arrow", raider, 6);
    assert_eq!(game.truth(raider).health, turned.health);
    game.run(4 * SECOND);
    assert_eq!(game.truth(raider).health, 700);
}

#[test]
fn no_harm_comes_from_where_an_npc_could_never_hit_back() {
    let immobile = r#"faction = "wild", speed = 0"#;
    for (keys, x, z, is_harmed) in [
        (RUNNER, 221.0, 0.0, true),
        (RUNNER, 223.0, 0.0, false),
        (RUNNER, 205.0, 1.4, true),
        (RUNNER, 205.0, 1.6, false),
        (immobile, 201.9, 0.0, true),
        (immobile, 205.0, 0.0, false),
    ] {
        let mut game = Game::new(&brute(keys));
        let [ada] = game.players([(x, 200.0)]);
        game.send_move(ada, Motion::at_rest(Vec3::new(x, 200.0, z), 0.0));
        let npc = game.all("brute")[0];
        shoot(&mut game, ada, "arrow", npc, 7);
        let outcome = (!game.amounts(ada, npc).is_empty(), was_hurt(&mut game, ada));
        assert_eq!(outcome, (is_harmed, is_harmed), "{keys}, from {x} at a height of {z}");
    }
}

#[test]
fn no_harm_comes_from_a_vehicle_that_cannot_be_hit() {
    let tank = r#"creatures.tank = { kind = "vehicle", health = 0, speed = 5, skills = ["ballista"], cylinders = [{ radius = 1, height = 2 }] }"#;
    let mut game =
        Game::new(&format!("{tank}{}{}", brute(RUNNER), objects("tank", [(210.0, 200.0)])));
    let [ada] = game.players([(212.0, 200.0)]);
    let npc = game.all("brute")[0];
    game.use_mount(ada, Usage::Vehicle);
    shoot(&mut game, ada, "ballista", npc, 2);
    assert_eq!((game.amounts(ada, npc), game.refusals(ada)), (vec![], vec![]));
}

#[test]
fn an_npc_that_is_led_in_circles_gives_up_and_resets() {
    let mut game = Game::new(&brute(RUNNER));
    let [ada] = game.players([(215.0, 200.0)]);
    let npc = game.all("brute")[0];
    shoot(&mut game, ada, "arrow", npc, 1);
    assert!(game.truth(npc).health < FULL_HEALTH);
    for x in [185.0, 215.0].into_iter().cycle().take(16) {
        game.teleport(ada, x, 200.0);
        game.run(SECOND);
    }
    assert_eq!((game.truth(npc).health, was_hurt(&mut game, ada)), (FULL_HEALTH, false));
}

#[test]
fn an_npc_hits_an_attacker_whose_faction_it_does_not_attack_and_spares_the_rest() {
    let placed = format!(
        r#"
        map = {{ name = "test", size = [400, 400], start = [100, 100], player = "adventurer" }}
        {}"#,
        brute(RUNNER)
    );
    let mut game = Game::new(&placed);
    let [ada, bystander] = game.players([(210.0, 200.0), (210.0, 200.3)]);
    let npc = game.all("brute")[0];
    shoot(&mut game, ada, "arrow", npc, 5);
    assert_eq!([ada, bystander].map(|it| was_hurt(&mut game, it)), [true, false]);
}

#[test]
fn a_status_without_damage_provokes() {
    let placed = format!(
        r#"
        map = {{ name = "test", size = [400, 400], start = [100, 100], player = "witch", teams = ["red"] }}
        creatures.witch = {{ kind = "player", health = 1000, speed = 6, skills = ["hex"], cylinders = [{{ radius = 0.5, height = 2 }}] }}
        skills.hex.times = [{{ at = "17ms", status = "dazed", volume = {{ shape = "cylinder", radius = 15, height = 2 }} }}]
        {}"#,
        brute(RUNNER)
    );
    let mut game = Game::new(&placed);
    let [ada] = game.players([(210.0, 200.0)]);
    game.cast(ada, "hex", Vec3::X);
    game.run(5 * SECOND);
    assert!(was_hurt(&mut game, ada));
}
