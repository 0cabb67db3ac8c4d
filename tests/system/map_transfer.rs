//! Portals between two real map servers, and all that can go wrong on the way.

use fangate_map::messages::bundled::Bundled;
use fangate_wire::link::{FromBackend, ToBackend};

use crate::support::Gateway;
use crate::support::map::*;
use crate::support::tap::Frame;

on_both_drivers!(
    killing_the_source_at_each_step_leaves_one_character,
    killing_the_target_at_each_step_leaves_one_character,
    losing_the_client_at_each_step_leaves_one_character,
    losing_the_sources_link_at_each_step_leaves_one_character,
    losing_the_targets_link_at_each_step_leaves_one_character,
    health_cooldowns_and_the_score_carry_over,
    a_motionless_observer_gets_exactly_one_despawn,
    the_first_token_leads_back_to_the_character_on_the_second_map,
    a_portal_to_an_absent_or_full_map_turns_the_player_back,
);

const PORTAL: &str = r#"portals = [{ at = [101, 100], radius = 0.5, to = "basra" }]"#;
/// A second copy of a character would stay, and be seen.
const LINGER: &str = "--linger 1h";

fn enter_portal(player: &mut Player) {
    player.report(101.0, 100.0);
}

fn await_arrival(player: &mut Player) {
    player.until(|it| it.map == "basra" && it.view.own().is_some());
    player.ping();
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    KillSource,
    KillTarget,
    LoseClient,
    CutSource,
    CutTarget,
}

type Trap = Option<fn(Frame) -> bool>;

/// Each step, with the frame that is held back on the source's link and on the target's.
const STEPS: [(&str, Trap, Trap); 4] = [
    ("request", Some(|it| matches!(it, Frame::Command(FromBackend::Transfer { .. }))), None),
    ("offer", None, Some(|it| matches!(it, Frame::Event(ToBackend::TransferOffered(_))))),
    (
        "acceptance",
        None,
        Some(|it| matches!(it, Frame::Command(FromBackend::AcceptTransfer { .. }))),
    ),
    (
        "commit",
        Some(|it| matches!(it, Frame::Event(ToBackend::Detached { .. }))),
        Some(|it| matches!(it, Frame::Event(ToBackend::Attached(_)))),
    ),
];

fn at_each_step(io: &str, fault: Fault) {
    let gateway = Gateway::start(io, "");
    let mut maps =
        [("oman", PORTAL), ("basra", "")].map(|it| Map::start(&gateway, it.0, it.1, LINGER));
    // So that no detach of theirs springs a later trap.
    let mut staying = Vec::new();
    for (step, source_trap, target_trap) in STEPS {
        let token = gateway.token(step, &[("world", "oman")]);
        let mut player = Player::with_token(&gateway, &token);
        let traps = || {
            maps.iter().zip([source_trap, target_trap]).filter_map(|(map, trap)| Some((map, trap?)))
        };
        traps().for_each(|(map, trap)| map.tap.hold_at(trap));
        enter_portal(&mut player);
        traps().for_each(|(map, _)| map.tap.await_hold());

        let first_client = strike(fault, player, &mut maps);
        let mut again = Player::with_token(&gateway, &token);
        again.ping();
        let watchers = ["oman", "basra"].map(|map| watch(&gateway, map));
        let copies = watchers.each_ref().map(|watcher| watcher.ghosts_named(step));
        assert_eq!(
            copies,
            if again.map == "oman" { [1, 0] } else { [0, 1] },
            "{fault:?} at the {step}"
        );
        if step == "commit" {
            assert_eq!(again.map, "basra", "{fault:?}");
        }
        staying.extend(first_client.into_iter().chain([again]).chain(watchers));
    }
}

/// Brings about the fault while frames are held, then lets them go and mends what can be mended.
fn strike(fault: Fault, player: Player, maps: &mut [Map; 2]) -> Option<Player> {
    let mut player = Some(player);
    match fault {
        Fault::KillSource => maps[0].kill(),
        Fault::KillTarget => maps[1].kill(),
        Fault::CutSource => maps[0].tap.cut(),
        Fault::CutTarget => maps[1].tap.cut(),
        Fault::LoseClient => player.take().unwrap().client.leave(),
    }
    maps.iter().for_each(|map| map.tap.release());
    match fault {
        Fault::KillSource => maps[0].restart(),
        Fault::KillTarget => maps[1].restart(),
        _ => {}
    }
    player
}

fn watch(gateway: &Gateway, map: &str) -> Player {
    let mut watcher = Player::log_in(gateway, &format!("watcher{}", fastrand::u32(..)), map);
    watcher.settle();
    watcher
}

fn killing_the_source_at_each_step_leaves_one_character(io: &str) {
    at_each_step(io, Fault::KillSource);
}

fn killing_the_target_at_each_step_leaves_one_character(io: &str) {
    at_each_step(io, Fault::KillTarget);
}

fn losing_the_client_at_each_step_leaves_one_character(io: &str) {
    at_each_step(io, Fault::LoseClient);
}

fn losing_the_sources_link_at_each_step_leaves_one_character(io: &str) {
    at_each_step(io, Fault::CutSource);
}

fn losing_the_targets_link_at_each_step_leaves_one_character(io: &str) {
    at_each_step(io, Fault::CutTarget);
}

/// Two maps, and on the first a player who has just killed a hare and taken a blow.
fn after_a_fight(gateway: &Gateway, token: &str) -> ([Map; 2], Player) {
    let placed = format!("{PORTAL}\nobjects = [{{ creature = 'hare', at = [99, 100] }}]");
    let maps =
        [("oman", &*placed), ("basra", "")].map(|it| Map::start(gateway, it.0, it.1, LINGER));
    let (mut ada, mut bob) = (Player::with_token(gateway, token), watch(gateway, "oman"));
    ada.jab();
    ada.until(|it| it.bundled().len() == 2);
    bob.jab();
    ada.until(|it| it.own().health == 850);
    (maps, ada)
}

fn assert_unchanged(ada: &mut Player) {
    ada.jab();
    ada.until(|it| it.was_refused(Refusal::TooSoon));
    assert_eq!((&*ada.map, ada.own().health, ada.view.vitals().cooldowns.len()), ("basra", 850, 1));
    assert_eq!(ada.bundled().last(), Some(&Bundled::score(7, 1, 0)));
}

fn health_cooldowns_and_the_score_carry_over(io: &str) {
    let gateway = Gateway::start(io, "");
    let (_maps, mut ada) = after_a_fight(&gateway, &gateway.token("ada", &[("world", "oman")]));
    enter_portal(&mut ada);
    await_arrival(&mut ada);
    assert_unchanged(&mut ada);
    assert_eq!(ada.bundled().len(), 3, "the second map has sent the score");
}

fn the_first_token_leads_back_to_the_character_on_the_second_map(io: &str) {
    let gateway = Gateway::start(io, "");
    let token = gateway.token("ada", &[("world", "oman")]);
    let (_maps, mut ada) = after_a_fight(&gateway, &token);
    enter_portal(&mut ada);
    await_arrival(&mut ada);
    ada.go(120.0, 90.0);
    let id = ada.id();
    drop(ada);
    gateway.await_metric("clients", 0..=0);
    let mut again = Player::with_token(&gateway, &token);
    assert_unchanged(&mut again);
    assert_eq!((again.id(), again.position), (id, Vec3::new(120.0, 90.0, 0.0)));
    assert_eq!(watch(&gateway, "oman").ghosts_named("ada"), 0);
}

fn a_motionless_observer_gets_exactly_one_despawn(io: &str) {
    let gateway = Gateway::start(io, "");
    let doomed = gateway.sibling("");
    let flags = format!("--linger 100ms --gateways unix:{}", doomed.backend_socket().display());
    let _maps =
        [Map::start(&gateway, "oman", PORTAL, &flags), Map::start(&gateway, "basra", "", "")];
    let mut observer = Player::log_in(&gateway, "observer", "oman");
    let [quitter, mut traveller] =
        ["quitter", "traveller"].map(|it| Player::log_in(&gateway, it, "oman"));
    let stranded = Player::log_in(&doomed, "stranded", "oman");
    let ids = [&quitter, &traveller, &stranded].map(Player::id);
    observer.until(|it| it.view.ghosts().len() == 4);

    drop((quitter, doomed));
    enter_portal(&mut traveller);
    await_arrival(&mut traveller);
    observer.until(|it| it.view.ghosts().len() == 1);
    observer.settle();
    assert_eq!(ids.map(|id| observer.count(|it| *it == ToClient::Despawn(id))), [1, 1, 1]);
    assert_eq!(observer.view.ghosts().len(), 1);
}

fn a_portal_to_an_absent_or_full_map_turns_the_player_back(io: &str) {
    let gateway = Gateway::start(io, "");
    let _oman = Map::start(&gateway, "oman", PORTAL, "");
    let is_turned_back = |user| {
        let mut player = Player::log_in(&gateway, user, "oman");
        enter_portal(&mut player);
        player.until(|it| it.was_refused(Refusal::PortalClosed) && it.position.x == 100.0);
        player.go(90.0, 100.0);
        assert_eq!(player.map, "oman");
    };
    is_turned_back("ada");
    let _basra = Map::start(&gateway, "basra", "", "--max-players 1");
    let _resident = Player::log_in(&gateway, "resident", "basra");
    is_turned_back("bob");
}
