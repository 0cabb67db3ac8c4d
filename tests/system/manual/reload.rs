//! Follows docs/game/reload.md with the example game's town.

use std::fs;
use std::process::Command;

use crate::example_game::build_game;
use crate::support::manual::{block_with, shell};
use crate::support::operator::{assert_fails, printed};
use crate::support::{Gateway, Process};

const PAGE: &str = include_str!("../../../docs/game/reload.md");
const COMMON: &str = include_str!("../../../mapserver/example/content/common.toml");
const TOWN: &str = include_str!("../../../mapserver/example/content/town.toml");

const SETTINGS: &str = "content = ['common.toml', 'town.toml']
    metrics_listen = ''
    workers = 1";

const BEAR: &str = "[creatures.bear]
    kind = 'npc'
    health = 0
    speed = 0
    cylinders = [{ radius = 1, height = 1 }]";

#[test]
fn a_reload_and_its_refusal_print_what_the_page_shows() {
    let gateway = Gateway::start("auto", "");
    let folder = tempfile::tempdir().unwrap();
    let save = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    save("map.toml", SETTINGS);
    save("common.toml", COMMON);
    save("town.toml", TOWN);
    let mut game = Command::new(build_game());
    game.current_dir(&folder).env_remove("STATE_DIRECTORY").args(["--config", "map.toml"]);
    game.arg(format!("--gateways=unix:{}", gateway.backend_socket().display()));
    let mut game = Process::spawn(&mut game);
    assert!(game.read_line().contains("\"name\""), "the map did not start");

    let (command, answer) = block_with(PAGE, "$ fangate ctl").split_once('\n').unwrap();
    let reload = || shell(folder.path(), command.trim_start_matches("$ ")).output().unwrap();
    let changed =
        COMMON.replace("damage = 200", "damage = 300").replace("price = 10 ", "price = 50 ");
    save("common.toml", &changed);
    assert_eq!(printed(reload()), answer);

    save("common.toml", &format!("{changed}\n{BEAR}"));
    assert_fails(reload(), &[block_with(PAGE, "the reload failed")]);
}

#[test]
fn the_loot_bag_that_survives_a_deploy_is_the_examples() {
    assert!(COMMON.contains(block_with(PAGE, "survives_deploys = true")));
}
