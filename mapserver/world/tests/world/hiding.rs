//! Hidden creatures. `load.rs` hides them at random, and checks every message.

use fangate_map_world::messages::bundled::Bundled;
use fangate_map_world::sim::Stage;

use crate::secrets::HIDDEN_CONTENT;
use crate::support::*;

const MORE_CONTENT: &str = r#"
    statuses.shadow = { duration = "60s", hidden_from = "enemies" }
    creatures.sentry = { kind = "npc", faction = "wild", health = 5000, speed = 5, notice = 10, skills = ["bite"], cylinders = [{ radius = 0.5, height = 2 }] }
"#;

fn game_with(placed: &str) -> Game {
    Game::new(&format!("{HIDDEN_CONTENT}{MORE_CONTENT}{placed}"))
}

/// Two red players and a blue one, within reach of each other's blades.
fn thief_enemy_ally(game: &mut Game) -> [Handle; 3] {
    game.players([(100.0, 100.0), (102.0, 100.0), (100.0, 110.0)])
}

fn sources(game: &mut Game, seen_by: Handle, of: GhostId) -> Vec<Option<GhostId>> {
    let pick =
        |event: Event| if let Event::Hurt { source, .. } = event { Some(source) } else { None };
    let mut sources: Vec<_> = game.events(seen_by, of, pick).into_iter().map(|it| it.1).collect();
    sources.dedup();
    sources
}

fn partner(game: &mut Game, seen_by: Handle, of: GhostId) -> Option<GhostId> {
    game.client(seen_by).view.ghost(of).expect("it is in view").condition.partner
}

#[test]
fn an_enemy_gets_a_despawn_in_place_of_the_status_that_hides() {
    let game = &mut game_with("");
    let [thief, enemy, ally] = thief_enemy_ally(game);
    let id = game.id(thief);
    game.client(enemy).received.clear();
    game.give_status(thief, "shadow");
    game.walk(thief, 104.0, 104.0);
    assert_eq!(Vec::from_iter(game.client(enemy).messages()), [ToClient::Despawn(id)]);
    assert_eq!(game.client(ally).view.ghost(id).cloned(), Some(game.truth(id)));
}

#[test]
fn a_creature_that_comes_out_of_hiding_does_not_wait_for_a_scoping_pass() {
    let game = &mut game_with("");
    let [thief, enemy, _] = thief_enemy_ally(game);
    let id = game.id(thief);
    for ticks_hidden in [1, SETTLE] {
        game.hide(thief, true, &[]);
        game.run(ticks_hidden);
        assert!(!game.sees(enemy, id));
        game.reveal(thief);
        game.run(2);
        assert!(game.sees(enemy, id));
    }
}

#[test]
fn only_those_who_see_an_attacker_are_told_the_source() {
    let game = &mut game_with("");
    let [thief, enemy, ally] = thief_enemy_ally(game);
    let (id, victim) = (game.id(thief), game.id(enemy));
    game.give_status(thief, "shadow");
    game.cast(thief, "spin", Vec3::X);
    game.run(SECOND);
    assert_eq!(sources(game, enemy, victim), [None]);
    assert_eq!(sources(game, ally, victim), [Some(id)]);
    assert_eq!(sources(game, thief, victim), [Some(id)]);
}

#[test]
fn an_area_attack_hits_what_its_caster_cannot_see() {
    let game = &mut game_with("");
    let [thief, enemy, _] = thief_enemy_ally(game);
    let (id, attacker) = (game.id(thief), game.id(enemy));
    game.give_status(thief, "shadow");
    game.client(enemy).received.clear();
    game.cast(enemy, "spin", -Vec3::X);
    game.run(SECOND);
    assert_eq!(sources(game, thief, id), [Some(attacker)]);
    assert_eq!(game.client(enemy).received.len(), 1, "only its own cast");
}

#[test]
fn a_hidden_cast_does_not_hurry_its_enemies() {
    let game = &mut game_with("");
    let [thief, enemy, ally] = thief_enemy_ally(game);
    let hurries = |game: &mut Game| {
        game.send(ally, ToServer::Say("this may wait"));
        game.run(1);
        game.cast(thief, "arrow", -Vec3::X);
        game.run(SECOND);
        game.client(enemy).waiting == 0
    };
    assert!(hurries(game));
    game.give_status(thief, "shadow");
    assert!(!hurries(game));
}

#[test]
fn what_a_hidden_player_throws_names_its_owner_only_to_those_who_see_that() {
    let game = &mut game_with("");
    let [thief, enemy, ally] = thief_enemy_ally(game);
    let id = game.id(thief);
    game.hide(thief, false, &["blue"]);
    game.cast(thief, "medic_box", Vec3::Y);
    game.run(2 * SECOND);
    let thrown = game.all("medic_box")[0];
    assert_eq!((partner(game, enemy, thrown), partner(game, ally, thrown)), (None, Some(id)));
    game.reveal(thief);
    game.run(SETTLE);
    assert_eq!(partner(game, enemy, thrown), Some(id));
}

#[test]
fn a_vehicle_does_not_name_a_hidden_driver() {
    let game = &mut game_with(&objects("war_wagon", [(100.0, 103.0)]));
    let [thief, enemy, ally] = thief_enemy_ally(game);
    let (id, wagon) = (game.id(thief), game.all("war_wagon")[0]);
    game.hide(thief, false, &["player1"]);
    game.run(1);
    game.use_mount(thief, Usage::Vehicle);
    assert_eq!((partner(game, enemy, wagon), partner(game, ally, wagon)), (None, Some(id)));
    game.reveal(thief);
    game.run(2);
    assert_eq!(partner(game, enemy, wagon), Some(id));
}

#[test]
fn a_hidden_vehicle_hides_its_parts_and_its_driver_and_cannot_be_used_unseen() {
    let game = &mut game_with(&objects("phantom_wagon", [(100.0, 103.0)]));
    let [thief, enemy, ally] = thief_enemy_ally(game);
    let (id, wagon, turret) = (game.id(thief), game.all("phantom_wagon")[0], game.all("turret")[0]);
    game.use_mount(enemy, Usage::Vehicle);
    assert_eq!(game.refusals(enemy), [Refusal::NothingThere]);
    game.use_mount(thief, Usage::Vehicle);
    assert!(!game.sees(enemy, id));
    assert!([id, wagon, turret].into_iter().all(|it| game.sees(ally, it)));
    game.use_mount(thief, Usage::Leave);
    game.run(2);
    assert!(game.sees(enemy, id));
    assert_eq!([wagon, turret].map(|it| game.spawns_and_despawns(enemy, it)), [(0, 0); 2]);
}

#[test]
fn a_new_faction_changes_what_a_player_sees_and_who_sees_it() {
    let game = &mut game_with(&objects("spirit", [(130.0, 100.0)]));
    let [thief, enemy, ally] = thief_enemy_ally(game);
    let (id, spirit) = (game.id(thief), game.all("spirit")[0]);
    game.give_status(thief, "shadow");
    assert!(game.sees(thief, spirit));
    game.join_faction(thief, "blue");
    game.run(2);
    assert!(!game.sees(thief, spirit) && !game.sees(ally, id) && game.sees(enemy, id));
}

#[test]
fn an_npc_does_not_notice_what_it_cannot_see_and_loses_a_target_that_hides() {
    let game = &mut game_with(&objects("sentry", [(130.0, 100.0)]));
    let [thief] = game.players([(100.0, 100.0)]);
    let (id, sentry) = (game.id(thief), game.all("sentry")[0]);
    game.hide(thief, false, &["wild"]);
    game.teleport(thief, 124.0, 100.0);
    game.run(3 * SECOND);
    assert_eq!(game.position(sentry).x, 130.0);
    game.reveal(thief);
    game.run(3 * SECOND);
    assert!(!game.wounds(thief, id).is_empty());
    game.hide(thief, false, &["wild"]);
    game.run(4 * SECOND);
    assert!((game.position(sentry).x - 130.0).abs() < 0.1);
}

#[test]
fn an_npc_that_is_struck_from_hiding_heals_unless_its_attacker_shows_itself() {
    for shows_itself in [false, true] {
        let game = &mut game_with(&objects("sentry", [(130.0, 100.0)]));
        let [thief] = game.players([(100.0, 100.0)]);
        let sentry = game.all("sentry")[0];
        game.hide(thief, true, &[]);
        game.teleport(thief, 115.0, 100.0);
        game.run(SETTLE);
        game.cast(thief, "arrow", Vec3::X);
        while game.wounds(thief, sentry).is_empty() {
            game.run(1);
        }
        if shows_itself {
            game.reveal(thief);
        }
        game.run(SECOND);
        assert_eq!(game.truth(sentry).health < 5000, shows_itself);
    }
}

#[test]
fn death_ends_a_status_that_hides_and_not_what_the_rules_have_set() {
    for by_rules in [false, true] {
        let game = &mut game_with("");
        let [thief, enemy, _] = thief_enemy_ally(game);
        let id = game.id(thief);
        if by_rules {
            game.hide(thief, true, &[]);
        } else {
            game.give_status(thief, "shadow");
        }
        for _ in 0..10 {
            if !game.own(thief).condition.dead {
                game.cast(enemy, "spin", -Vec3::X);
                game.run(SECOND + 1);
            }
        }
        assert!(game.own(thief).condition.dead);
        assert_eq!(game.sees(enemy, id), !by_rules);
    }
}

#[test]
fn a_mistake_in_a_list_of_viewers_hides_from_everybody() {
    struct Careless(Vec<Viewer<'static>>, &'static str);
    impl Rules for Careless {
        type State = ();

        fn spawn(&self, (): &mut (), me: &mut Actor) {
            assert_eq!(me.hide_from(self.0.clone()).unwrap_err().to_string(), self.1);
        }
    }
    let too_many = "a list of viewers can have at most 256 creatures and users; use a faction";
    for rules in [
        Careless(vec![Viewer::Faction("rde")], r#"the content has no faction named "rde""#),
        Careless(vec![Viewer::User("bob"); 257], too_many),
    ] {
        let builder = World::builder(content(&objects("dummy", [(105.0, 100.0)]))).rules(rules);
        let mut stage = Stage::new(builder.build().unwrap());
        let ada = stage.login("ada");
        stage.run(SECOND);
        assert_eq!((stage.stats().hook_panics, stage.client(ada).view.ghosts().len()), (0, 1));
    }
}

#[test]
fn the_rules_searches_go_by_what_their_creature_sees_but_for_a_volume() {
    struct Seeker;
    impl Rules for Seeker {
        type State = ();

        fn message(&self, (): &mut (), me: &mut Actor, kind: u32, _: &[u8]) -> Result<(), Refusal> {
            let at = me.motion().position;
            let all =
                me.search(catalog::Volume::Cylinder { radius: 30.0, height: 2.0 }, at, Vec3::X);
            let spirit = *all.iter().find(|it| it.creature == "spirit").unwrap();
            let has_it = |found: Vec<Sighting>| found.iter().any(|it| it.id == spirit.id);
            let answers = [
                me.can_see(&spirit),
                me.can_reach(&spirit, 30.0),
                me.look_up(spirit.id.ghost_id()).is_some(),
                has_it(me.nearby(at, 30.0)),
                !has_it(me.nearby_hidden(at, 30.0)),
            ];
            assert!(spirit.is_hidden && me.look(spirit.id).is_some());
            me.send(kind, &answers.map(u8::from));
            Ok(())
        }
    }
    let content = content(&format!("{HIDDEN_CONTENT}{}", objects("spirit", [(120.0, 100.0)])));
    let mut stage = Stage::new(World::builder(content).rules(Seeker).build().unwrap());
    for (user, sees) in [("red", 1), ("blue", 0)] {
        let player = stage.login(user);
        stage.run(SETTLE);
        stage.send_raw(player, 64, &[]);
        stage.run(1);
        assert!(stage.client(player).received.contains(&(64, vec![sees; 5])));
    }
}

#[test]
fn a_hidden_player_never_flashes_into_view_at_a_reconnection_a_portal_or_a_deploy() {
    for by_rules in [false, true] {
        let mut stage = Stage::realm(1);
        for (map, other) in [("here", "there"), ("there", "here")] {
            let content = content(&format!(
                r#"{MORE_CONTENT}
                map = {{ name = "{map}", size = [400, 400], start = [100, 100], player = "adventurer", teams = ["blue", "red"] }}
                portals = [{{ at = [100.5, 100], radius = 0.2, to = "{other}" }}]"#
            ));
            stage.start(World::builder(content).rules(Referee::default()), Vec::new()).unwrap();
        }
        stage.settle();
        let watchers = ["here", "there"].map(|map| stage.login_at(&format!("{map} watcher"), map));
        stage.run(SECOND);
        let data = if by_rules { BORN_HIDDEN } else { "" };
        let thief = stage.login_with("thief", "here", data);
        stage.run(SECOND);
        if !by_rules {
            stage.send_raw(thief, GIVE_STATUS, b"shadow");
            stage.run(SECOND);
            stage.client(watchers[0]).received.clear();
        }

        stage.logout(thief);
        stage.run(SECOND);
        let thief = stage.login_with("thief", "here", data);
        stage.run(SECOND);
        stage.deploy("here").unwrap();
        stage.settle();
        stage.run(SECOND);
        stage.send_move(thief, Motion::at_rest(Vec3::new(100.5, 100.0, 0.0), 0.0));
        stage.run_until(|stage| stage.address_of(thief) == Some("there"));
        stage.run(SECOND);

        assert!(stage.client(thief).view.ghosts().any(|(_, it)| it.name == "there watcher"));
        for watcher in watchers {
            let is_thief =
                |it| matches!(it, ToClient::Spawn { ghost, .. } if ghost.name == "thief");
            assert!(!stage.client(watcher).messages().any(is_thief));
        }
    }
}

#[test]
fn the_bundled_game_refuses_a_shout_while_its_player_is_hidden() {
    let content = content(
        r#"map = { name = "m", size = [9, 9], player = "rogue", teams = ["red", "blue"] }
        creatures.rogue = { kind = "player", health = 100, speed = 6, skills = ["vanish"], cylinders = [{ radius = 0.5, height = 2 }] }
        skills.vanish = { cooldown = "30s", times = [{ at = "100ms", status = "shadow" }] }
        statuses.shadow = { duration = "2s", hidden_from = "enemies" }"#,
    );
    let skill = content.catalog(&Settings::default()).skill("vanish").unwrap();
    let mut stage = Stage::new(World::builder(content).build().unwrap());
    let (ada, bob) = (stage.login("ada"), stage.login("bob"));
    stage.run(SETTLE);
    stage.send(ada, ToServer::Cast { skill, aim: Vec3::X });
    stage.run(SECOND);
    for text in ["hidden", "in view"] {
        let payload = &mut Vec::new();
        stage.send_raw(ada, Bundled::Shout(text).encode(payload), payload);
        stage.run(2 * SECOND);
    }
    let is_refusal = |it| matches!(it, ToClient::Refused { reason: Refusal::Busy, .. });
    assert!(stage.client(ada).messages().any(is_refusal));
    let heard = stage.client(bob).received.iter().flat_map(|it| Bundled::decode(it.0, &it.1));
    let shouts = Vec::from_iter(heard.filter(|it| matches!(it, Bundled::Shouted { .. })));
    assert_eq!(shouts, [Bundled::shouted("ada", "in view")]);
}

#[test]
fn a_mistake_in_the_content_keys_is_named() {
    for (keys, cause) in [
        (r#"visible_to = "red""#, r#"expected "allies", "enemies", or a list of factions"#),
        (r#"hidden_from = ["rde"]"#, r#"unknown faction "rde""#),
        (r#"hidden_from = ["enemies"]"#, r#"write "enemies" alone, without the brackets"#),
        (r#"visible_to = ["red", "allies"]"#, r#"write "allies" alone, without the brackets"#),
        (r#"visible_to = [], hidden_from = []"#, "give either `visible_to` or `hidden_from`"),
    ] {
        let status =
            Source::new("status", format!(r#"statuses.x = {{ duration = "1s", {keys} }}"#));
        let map =
            Source::new("map", r#"map = { name = "m", size = [9, 9], player = "adventurer" }"#);
        let error = Content::parse(&[Source::builtin("builtin:bestiary").unwrap(), map, status]);
        let error = error.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
