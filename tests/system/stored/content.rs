//! The release's content and baked terrain.

use fangate_map::messages::{TICKS_PER_SECOND, Vec3};

use super::{assert_keeps, catalog_of, stored, stored_json};
use crate::support::map::Player;
use crate::support::operator::printed;
use crate::support::{Gateway, Process, fangate};

/// Runs the map of this name, and logs a player in to it.
fn enter(name: &str) -> (Player, Process, Gateway) {
    let gateway = Gateway::start("auto", "");
    let mut command = fangate();
    command.current_dir(gateway.folder());
    command.args(["map", "--workers=1", "--metrics-listen=", "--store=store.db"]);
    command.arg(format!("--gateways=unix:{}", gateway.backend_socket().display()));
    for file in ["bestiary", name] {
        command.arg("--content").arg(stored(&format!("content/{file}.toml")));
    }
    let mut map = Process::spawn(&mut command);
    assert!(map.read_line().contains(name), "the map did not start");
    (Player::log_in(&gateway, "ada", name), map, gateway)
}

fn assert_same_catalog(name: &str) {
    let (mut ada, _map, _gateway) = enter(name);
    let mut released = stored_json(&format!("content/{name}.catalog.json"));
    // That comes from the settings, and not from the content.
    released.as_object_mut().unwrap().remove("view");
    assert_keeps(&catalog_of(&mut ada), &released, name);
}

#[test]
fn the_released_maps_have_the_catalogs_that_they_had() {
    assert_same_catalog("oman");
    assert_same_catalog("basra");
}

#[test]
fn a_baked_terrain_has_the_walker_offset_checksum_and_mesh_that_it_had() {
    assert_same_catalog("yard");
}

#[test]
fn a_baked_wall_stops_a_player() {
    let (mut ada, _map, _gateway) = enter("yard");
    ada.go(3.0, 4.5);
    // In these two seconds the player could run the 3 m several times over.
    let start = ada.ping();
    while ada.ping() < start + 2 * TICKS_PER_SECOND {
        ada.report(3.0, 7.5);
        ada.ping();
        assert_eq!(ada.position, Vec3::new(3.0, 4.5, 0.0));
    }
}

#[test]
fn a_baked_terrain_has_the_walkable_ground_that_it_had() {
    let mut command = fangate();
    command.current_dir(stored("content")).args(["bake", "--check", "bestiary.toml", "yard.toml"]);
    let summary = printed(command.output().unwrap());
    assert!(summary.contains("105 m² walkable in 1 region"), "{summary}");
}

#[test]
fn an_npc_walks_over_baked_ground_to_a_player() {
    let (mut ada, _map, _gateway) = enter("yard");
    let full_health = ada.own().health;
    // Beyond the wall's end, the jackal can see her.
    ada.go(9.0, 3.0);
    ada.go(9.0, 8.0);
    ada.until(|ada| ada.own().health < full_health);
}
