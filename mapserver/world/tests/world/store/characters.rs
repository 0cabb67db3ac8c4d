//! What a character has when it comes back.

use std::time::Duration;

use fangate_backend::{Attachment, LinkId};
use fangate_map_world::records::{Contents, Key};
use fangate_map_world::sim::Stage;

use crate::support::*;

const HOME: &str = r#"
    map = { name = "home", size = [50, 50], player = "adventurer", classes = ["knight"], class_from = "class", teams = ["order"] }
    factions.order = {}
    statuses.blessed = { duration = "1m" }
    skills.recall = { cooldown = "5s", times = [{ at = "50ms", heal = 1 }] }
    creatures.knight = { kind = "player", health = 3000, speed = 6, skills = ["recall"], cylinders = [{ radius = 0.5, height = 2 }] }
"#;
const AWAY: &str = "map = { name = 'away', size = [50, 50], player = 'adventurer' }";
const CRYPT: &str = "map = { name = 'crypt', instanced = true, size = [50, 50], start = [2, 2], player = 'adventurer' }";

const TRAVEL: u32 = 100;
const GROW: u32 = 101;
const BLESS: u32 = 102;
const WALK_IN: u32 = 103;
const NOT_SAVED: u32 = 104;

/// Its state is ballast.
struct Traveller;

impl Rules for Traveller {
    type State = Vec<u8>;

    fn message(
        &self,
        state: &mut Vec<u8>,
        me: &mut Actor,
        kind: u32,
        payload: &[u8],
    ) -> Result<(), Refusal> {
        match kind {
            TRAVEL => me.transfer(str::from_utf8(payload).unwrap(), None)?,
            GROW => state.resize(u32::from_le_bytes(payload.try_into().unwrap()) as usize, 7),
            BLESS => {
                assert!(me.give_status(me.id(), "blessed"));
                assert!(me.set_cooldown("recall", Duration::from_secs(5)));
            }
            _ => me.teleport(Vec3::new(40.0, 40.0, 0.0)),
        }
        Ok(())
    }

    fn mail(&self, _: &mut Vec<u8>, me: &mut Actor, mail: Mail) -> Result<(), Mail> {
        me.send(NOT_SAVED, mail.open::<SaveFailed>()?.cause.as_bytes());
        Ok(())
    }

    fn save(&self, state: &Vec<u8>) -> Vec<u8> {
        state.clone()
    }

    fn load(&self, saved: &[u8]) -> Option<Vec<u8>> {
        Some(saved.into())
    }
}

/// A stage on which Ada is a knight at home.
fn knight() -> (Stage, Handle) {
    let settings = settings(|it| {
        it.linger = Duration::ZERO;
        it.instance_linger = Duration::from_secs(2);
    });
    let builder = World::builder(content(HOME)).rules(Traveller).settings(settings);
    let mut stage = Stage::with_maps(builder, vec![content(AWAY), content(CRYPT)]).unwrap();
    let mut ada = Attachment::new(stage.new_handle(LinkId::new(1)), "ada");
    ada.data = r#"{"class": "knight"}"#.into();
    let ada = stage.attach(ada);
    stage.run(2);
    (stage, ada)
}

fn travel(stage: &mut Stage, ada: Handle, to: &str) -> Handle {
    stage.send_raw(ada, TRAVEL, to.as_bytes());
    stage.run(2);
    let ada = stage.follow_transfer(ada).unwrap();
    stage.run(3);
    ada
}

fn send(stage: &mut Stage, ada: Handle, kind: u32, payload: &[u8]) {
    stage.send_raw(ada, kind, payload);
    stage.run(3);
}

fn come_back(stage: &mut Stage, ada: Handle, after: u32, at: &str) -> Handle {
    stage.logout(ada);
    stage.run(after);
    let ada = stage.login_at("ada", at);
    stage.run(3);
    ada
}

fn stored(stage: &mut Stage) -> Contents {
    let mut records = stage.world().memory_store().unwrap().records();
    records.find(|(key, _)| key.is_character()).unwrap().1.clone()
}

#[test]
fn a_visit_to_a_map_that_lacks_them_erases_no_class_health_faction_status_or_cooldown() {
    let (mut stage, ada) = knight();
    send(&mut stage, ada, BLESS, &[]);
    let before = stage.client(ada).view.own().unwrap().clone();
    assert_eq!((before.health, before.condition.statuses.len()), (3000, 1));
    let ada = travel(&mut stage, ada, "away");
    assert_eq!(stage.client(ada).view.own().unwrap().health, 1000);
    let ada = come_back(&mut stage, ada, 5, "away");
    let ada = travel(&mut stage, ada, "home");
    let view = &stage.client(ada).view;
    let after = view.own().unwrap();
    assert_eq!((after.archetype, after.health), (before.archetype, 3000));
    assert_eq!(after.condition, before.condition);
    assert_eq!(view.vitals().cooldowns.len(), 1);
}

#[test]
fn the_parts_of_a_later_release_are_carried_unchanged() {
    let (mut stage, ada) = knight();
    stage.logout(ada);
    stage.run(2);
    let mut contents = stored(&mut stage);
    contents.bytes.extend(b"a later part");
    let key = Key { user: "ada".into(), name: "".into() };
    stage.world().memory_store().unwrap().put(key, contents);
    let ada = stage.login_at("ada", "home");
    stage.run(2);
    travel(&mut stage, ada, "away");
    let contents = stored(&mut stage);
    assert!(contents.place == "away" && contents.bytes.ends_with(b"a later part"));
}

#[test]
fn a_cooldown_runs_on_while_its_character_is_logged_out() {
    let (mut stage, ada) = knight();
    send(&mut stage, ada, BLESS, &[]);
    let ada = come_back(&mut stage, ada, 2 * SECOND, "home");
    let [(_, left)] = stage.client(ada).view.vitals().cooldowns[..] else { panic!("it has none") };
    assert!((3 * SECOND - 6..3 * SECOND).contains(&left), "{left} ticks are left");
    let ada = come_back(&mut stage, ada, 3 * SECOND, "home");
    assert_eq!(stage.client(ada).view.vitals().cooldowns, []);
}

#[test]
fn a_character_stands_where_it_stood_only_in_the_run_of_the_instance_that_it_left() {
    let (mut stage, ada) = knight();
    let ada = travel(&mut stage, ada, "crypt/1");
    send(&mut stage, ada, WALK_IN, &[]);
    let ada = come_back(&mut stage, ada, 3 * SECOND / 2, "crypt/1");
    assert_eq!(stage.client(ada).motion.position.x, 40.0);
    stage.logout(ada);
    stage.run(3 * SECOND);
    // The instance is open again when Ada comes, but it is another run.
    stage.login_at("bob", "crypt/1");
    stage.run(3);
    let ada = stage.login_at("ada", "crypt/1");
    stage.run(3);
    assert_eq!(stage.client(ada).motion.position.x, 2.0);
}

#[test]
fn a_character_that_the_rules_have_shut_in_stays_there_through_a_logout() {
    let corners = ["[36, 36]", "[44, 36]", "[44, 44]", "[36, 44]", "[36, 36]"];
    let wall = |ends: &[&str]| format!("{{ from = {}, to = {}, height = 5 }},", ends[0], ends[1]);
    let prison =
        format!("{AWAY}\nterrain.walls = [{}]", String::from_iter(corners.windows(2).map(wall)));
    let settings = settings(|it| it.linger = Duration::ZERO);
    let builder = World::builder(content(&prison)).rules(Traveller).settings(settings);
    let mut stage = Stage::new(builder.build().unwrap());
    let ada = stage.login("ada");
    send(&mut stage, ada, WALK_IN, &[]);
    let ada = come_back(&mut stage, ada, 5, "away");
    assert_eq!(stage.client(ada).motion.position.x, 40.0);
}

#[test]
fn a_login_takes_over_its_creature_that_lingers_on_another_map_of_the_process() {
    let builder = World::builder(content(HOME)).rules(Traveller);
    let mut stage = Stage::with_maps(builder, vec![content(AWAY)]).unwrap();
    let ada = stage.login_at("ada", "away");
    stage.run(2);
    let creature = stage.client(ada).view.own_id();
    let ada = come_back(&mut stage, ada, 5, "home");
    let ada = stage.follow_transfer(ada).unwrap();
    stage.run(2);
    assert_eq!(stage.client(ada).view.own_id(), creature);
    assert_eq!(stage.stats().discards, 0);
}

#[test]
fn a_state_of_almost_a_mebibyte_passes_a_portal() {
    let (mut stage, ada) = knight();
    send(&mut stage, ada, GROW, &1_000_000_u32.to_le_bytes());
    let ada = travel(&mut stage, ada, "away");
    stage.logout(ada);
    stage.run(2);
    let contents = stored(&mut stage);
    assert_eq!(contents.place, "away");
    assert_eq!(StoredCharacter::decode(&contents.bytes).unwrap().rules_bytes().len(), 1_000_000);
}

#[test]
fn rules_hear_of_a_state_that_has_passed_the_limit_at_a_portal_and_at_a_save() {
    let (mut stage, ada) = knight();
    send(&mut stage, ada, GROW, &(1_u32 << 20).to_le_bytes());
    send(&mut stage, ada, TRAVEL, b"away");
    assert_eq!(stage.client(ada).transfer, None);
    let causes = |stage: &mut Stage| {
        let notices = stage.client(ada).received.iter().filter(|(kind, _)| *kind == NOT_SAVED);
        Vec::from_iter(notices.map(|(_, cause)| String::from_utf8(cause.clone()).unwrap()))
    };
    assert!(causes(&mut stage)[0].ends_with("and the limit is 1 MiB"));
    stage.run(10 * SECOND);
    assert_eq!(causes(&mut stage).len(), 2);
}

#[test]
fn a_login_whose_map_is_full_enters_where_its_token_says() {
    let settings = settings(|it| {
        it.linger = Duration::ZERO;
        it.max_players = 1;
    });
    let builder = World::builder(content(HOME)).rules(Traveller).settings(settings);
    let mut stage = Stage::with_maps(builder, vec![content(AWAY)]).unwrap();
    let ada = stage.login_at("ada", "away");
    stage.run(2);
    stage.logout(ada);
    stage.run(2);
    stage.login_at("bob", "away");
    let ada = stage.login_at("ada", "home");
    for _ in 0..6 * SECOND {
        stage.run(1);
        if stage.client(ada).transfer.is_some() {
            assert_eq!(stage.follow_transfer(ada), Err("the map is full".into()));
        }
    }
    assert!(stage.client(ada).view.own().is_some());
    assert_eq!(stored(&mut stage).place, "home");
}
