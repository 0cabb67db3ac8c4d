//! Fights on a real map server: what outlives a creature, and how an NPC answers harm.

use fangate_map::messages::Usage;

use crate::support::map::*;
use crate::support::{Gateway, eventually};

/// The map server does the same behind either driver.
const IO: &str = "epoll";

/// A wagon where players start. Its skill is a slow shot, and is second in the catalog.
const WAGON: &str = r#"
creatures.wagon = { kind = "vehicle", health = 1000000, speed = 60, skills = ["lob"], cylinders = [{ radius = 1, height = 2 }] }
skills.lob.times = [{ at = "17ms", damage = 7, offset = [0, 0, 0.5], shot = { speed = 5, range = 30 } }]
[[objects]]
creature = "wagon"
at = [100, 100]
"#;

/// An NPC that notices nobody, and so fights only when it is harmed.
fn guard(x: f32, speed: f32, leash: f32) -> String {
    format!(
        r#"
        creatures.guard = {{ kind = "npc", faction = "all", health = 1000, speed = {speed}, leash = {leash}, skills = ["maul"], cylinders = [{{ radius = 0.5, height = 2 }}] }}
        skills.maul = {{ cooldown = "1s", times = [{{ at = "17ms", damage = 1, volume = {{ shape = "cylinder", radius = 2, height = 2 }} }}] }}
        spawners = [{{ creature = "guard", at = [{x}, 100] }}]
        "#
    )
}

fn board(player: &mut Player) {
    player.settle();
    player.send(ToServer::Use(Usage::Vehicle));
    player
        .until(|it| it.own().condition.partner.is_some() || it.was_refused(Refusal::NothingThere));
    assert!(player.own().condition.partner.is_some(), "the wagon is taken");
    player.ping();
}

fn shoot_east_and_get_out(player: &mut Player) {
    player.send(ToServer::Cast { skill: 1, aim: Vec3::X });
    let is_shot = |it: &ToClient| matches!(it, ToClient::Event { event: Event::Shot { .. }, .. });
    player.until(|it| it.count(is_shot) == 1);
    player.send(ToServer::Use(Usage::Leave));
    player.until(|it| it.own().condition.partner.is_none());
    player.ping();
}

/// It pings, since a map on which the shot was lost would say nothing more.
fn await_wound_of_7(watcher: &mut Player) {
    let is_wound =
        |it: &ToClient| matches!(it, ToClient::Event { event: Event::Hurt { amount: 7, .. }, .. });
    eventually("the shot lands", || {
        watcher.ping();
        watcher.count(is_wound) == 1
    });
}

#[test]
fn a_vehicle_is_free_after_a_use_that_a_close_follows_at_once() {
    let gateway = Gateway::start(IO, "");
    let _map = Map::start(&gateway, "oman", WAGON, "--linger 0s");
    let mut bob = Player::log_in(&gateway, "bob", "oman");
    // The two frames can still fall into different ticks.
    for _ in 0..3 {
        let mut ada = Player::log_in(&gateway, "ada", "oman");
        bob.until(|it| it.ghosts_named("ada") == 1);
        ada.send(ToServer::Use(Usage::Vehicle));
        ada.client.leave();
        bob.until(|it| it.ghosts_named("ada") == 0);
    }
    board(&mut bob);
}

#[test]
fn a_shot_lands_after_its_shooter_has_taken_a_portal() {
    let gateway = Gateway::start(IO, "");
    let portal = r#"portals = [{ at = [100, 101], radius = 0.5, to = "basra" }]"#;
    let _oman = Map::start(&gateway, "oman", &format!("{portal}{WAGON}"), "");
    let _basra = Map::start(&gateway, "basra", "", "");
    let [mut ada, mut bob] = ["ada", "bob"].map(|user| Player::log_in(&gateway, user, "oman"));
    bob.go(110.0, 100.0);
    board(&mut ada);
    shoot_east_and_get_out(&mut ada);
    ada.report(100.0, 101.0);
    ada.until(|it| it.map == "basra");
    await_wound_of_7(&mut bob);
}

#[test]
fn a_shot_lands_after_a_deployable_has_spent_its_last_charge() {
    let placed = r#"
        creatures.trap = { kind = "deployable", skill = "spit", notice = 8, charges = 1, cylinders = [{ radius = 0.2, height = 1 }] }
        skills.spit.times = [{ at = "17ms", damage = 7, offset = [0, 0, 0.5], shot = { speed = 6, range = 30 } }]
        objects = [{ creature = "trap", at = [93, 100] }]
    "#;
    let gateway = Gateway::start(IO, "");
    let _map = Map::start(&gateway, "oman", placed, "");
    let mut ada = Player::log_in(&gateway, "ada", "oman");
    await_wound_of_7(&mut ada);
    assert_eq!(ada.own().health, 993);
}

#[test]
fn an_npc_that_was_shot_from_a_wagon_turns_on_the_driver_who_got_out() {
    let gateway = Gateway::start(IO, "");
    let _map = Map::start(&gateway, "oman", &(guard(104.0, 10.0, 30.0) + WAGON), "");
    let mut ada = Player::log_in(&gateway, "ada", "oman");
    board(&mut ada);
    shoot_east_and_get_out(&mut ada);
    ada.go(102.0, 104.0);
    await_wound_of_7(&mut ada);
    ada.jab();
    ada.until(|it| it.own().health < 1000);
}

#[test]
fn an_npc_on_its_way_home_takes_no_harm() {
    let gateway = Gateway::start(IO, "");
    let _map = Map::start(&gateway, "oman", &guard(103.0, 3.0, 4.0), "");
    let [mut ada, mut bob] = ["ada", "bob"].map(|user| Player::log_in(&gateway, user, "oman"));
    bob.go(106.0, 103.0);
    bob.settle();
    let is_guard = |(_, ghost): &(GhostId, &Ghost)| ghost.name.is_empty() && ghost.health > 0;
    let (guard, _) = bob.view.ghosts().find(is_guard).unwrap();
    ada.jab();
    bob.until(|it| it.view.ghost(guard).unwrap().health == 850);
    ada.go(115.0, 100.0);
    bob.until(|it| {
        let motion = it.view.ghost(guard).unwrap().motion.unpack();
        motion.position.x > 105.0 && motion.heading.cos() < 0.0
    });
    bob.jab();
    bob.until(|it| it.view.ghost(guard).unwrap().health == 1000);
    let heals_one_jab = |it: &ToClient| {
        matches!(it, ToClient::Event { event: Event::Healed { amount: 150, .. }, .. })
    };
    assert_eq!(bob.count(heals_one_jab), 1);
}

#[test]
fn a_status_on_a_vehicle_slows_its_driver() {
    let tar = r#"
        creatures.tar = { kind = "deployable", skill = "stick", notice = 2, cylinders = [{ radius = 1, height = 1 }] }
        skills.stick.times = [{ at = "17ms", status = "stuck", volume = { shape = "cylinder", radius = 2, height = 2 } }]
        statuses.stuck = { duration = "1h", speed = 0.5 }
        spawners = [{ creature = "tar", at = [110, 100] }]
    "#;
    let gateway = Gateway::start(IO, "");
    let _map = Map::start(&gateway, "oman", &format!("{tar}{WAGON}"), "");
    let mut ada = Player::log_in(&gateway, "ada", "oman");
    board(&mut ada);
    ada.go(110.0, 100.0);
    ada.until(|it| it.view.vitals().speed == 30.0);
    assert!(ada.own().condition.statuses.is_empty());
}
