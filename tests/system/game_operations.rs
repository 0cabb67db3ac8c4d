//! A game's own settings, its profile and its package, on the example game's binary.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use fangate_example_game::messages::Request;
use fangate_map::ClientMessage;
use fangate_map::messages::typed;
use serde_json::{Value, json};

use crate::example_game::build_game;
use crate::support::map::Player;
use crate::support::operator::{Successor, assert_fails, ctl, get, printed};
use crate::support::{Gateway, Process, eventually, fangate};

const CONTENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/mapserver/example/content");

/// Writes `map.toml` for the town, with `rest` from its fourth line on.
fn write_settings(folder: &Path, rest: &str) {
    let content = format!("content = ['{CONTENT}/common.toml', '{CONTENT}/town.toml']");
    let text = format!("{content}\ngateways = 'unix:none'\nworkers = 1\n{rest}\n");
    std::fs::write(folder.join("map.toml"), text).unwrap();
}

fn game(folder: &Path) -> Command {
    static GAME: std::sync::LazyLock<PathBuf> = std::sync::LazyLock::new(build_game);
    let mut command = Command::new(&*GAME);
    command.current_dir(folder);
    command
}

fn check(rest: &str, change: impl FnOnce(&mut Command) -> &mut Command) -> Output {
    let folder = tempfile::tempdir().unwrap();
    write_settings(folder.path(), rest);
    change(game(folder.path()).args(["--config=map.toml", "--check"])).output().unwrap()
}

fn serve(gateway: &Gateway) -> Process {
    write_settings(gateway.folder(), "");
    let mut command = game(gateway.folder());
    command.arg(format!("--gateways=unix:{}", gateway.backend_socket().display()));
    command.args(["--config=map.toml", "--link-key=link.key", "--metrics-listen=127.0.0.1:0"]);
    let mut process = Process::spawn(&mut command);
    assert!(process.read_line().contains("\"name\""), "the map did not start");
    process
}

fn ask(gateway: &Gateway, order: &str) -> Value {
    let output = ctl(&gateway.folder().join("map.sock"), &format!("{order} --json"));
    serde_json::from_str(&printed(output)).unwrap()
}

#[test]
fn a_flag_overrides_a_variable_which_overrides_the_table() {
    let file = "[game]\nresale_percent = 10";
    let variable = "FANGATE_GAME_RESALE_PERCENT";
    for (output, value) in [
        (check("", |it| it), 50),
        (check(file, |it| it), 10),
        (check(file, |it| it.env(variable, "20")), 20),
        (check(file, |it| it.env(variable, "20").arg("--game-resale-percent=30")), 30),
    ] {
        let text = printed(output);
        assert!(text.ends_with(&format!("\n[game]\nresale_percent = {value}\n")), "{text}");
    }
}

#[test]
fn a_mistake_in_the_table_is_named_with_its_line() {
    for (rest, words) in [
        ("[game]\nresale_percent = 101", ["map.toml:5", "from 0 to 100"]),
        ("[game]\nresale_precent = 1", ["map.toml:5", "did you mean `resale_percent`"]),
        ("[game]\nlinger = '1s'", ["map.toml:5", "in the table `[game]`"]),
        ("game = 3", ["map.toml:4", "must be a table"]),
    ] {
        assert_fails(check(rest, |it| it), &words);
    }
}

#[test]
fn a_project_is_checked_without_a_key_and_a_site_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let content = format!("content = ['{CONTENT}/common.toml', '{CONTENT}/town.toml']");
    std::fs::write(folder.path().join("map.toml"), content).unwrap();
    let run = |flags: &str| game(folder.path()).args(flags.split(' ')).output().unwrap();
    assert_fails(run("--config=map.toml --check"), &["needs `link_key`"]);

    std::fs::write(folder.path().join("Cargo.toml"), "").unwrap();
    for flags in ["--check", "--config=map.toml --check"] {
        assert!(printed(run(flags)).starts_with("# map town"));
    }
    assert_fails(run("--check --gateways=127.0.0.1:1"), &["needs `link_key`"]);
    assert_fails(run("--config=map.toml"), &["needs `link_key`"]);
}

#[test]
fn an_upgrade_and_the_status_show_the_games_version() {
    let gateway = Gateway::start("auto", "");
    let _map = serve(&gateway);
    let said = printed(ctl(&gateway.folder().join("map.sock"), "upgrade"));
    let status = ask(&gateway, "status");
    let _successor = Successor::of(&status);
    let [game, fangate] = ["game_version", "version"].map(|it| status[it].as_str().unwrap());
    assert!(said.contains(&format!("(version {game}, on Fangate {fangate}) took over")), "{said}");
}

#[test]
fn a_reload_applies_the_games_settings_or_nothing() {
    let gateway = Gateway::start("auto", "");
    let _map = serve(&gateway);
    let rest = "[game]\nresale_percent = 10";
    write_settings(gateway.folder(), &format!("linger = '7s'\n{rest}"));
    assert_fails(ctl(&gateway.folder().join("map.sock"), "reload"), &["linger"]);
    write_settings(gateway.folder(), rest);
    assert_eq!(ask(&gateway, "reload")["changed"], json!(["game.resale_percent"]));
    assert_eq!(ask(&gateway, "reload")["changed"], json!([]));
}

#[test]
fn ctl_and_the_metrics_show_the_profile_and_the_games_gauge() {
    let gateway = Gateway::start("auto", "");
    let _map = serve(&gateway);
    let mut ada = Player::log_in(&gateway, "ada", "town");
    let request = typed::encode(&Request::Befriend("bob".into()));
    ada.client.send(0, Request::KIND, &request);
    let address = ask(&gateway, "status")["metrics_listen"].as_str().unwrap().parse().unwrap();
    for line in [
        "fangate_map_calls_total{kind=\"hook\",name=\"enter\"} 1\n",
        "fangate_map_call_seconds_total{kind=\"service\",name=\"auction\"} ",
        "fangate_map_calls_total{kind=\"message\",name=\"befriend\"} 1\n",
        "fangate_map_instance_seconds_total{map=\"town\"} ",
        "fangate_map_game_value{name=\"auction_lots\"} 0\n",
    ] {
        eventually(line, || get(address, "/metrics").1.contains(line));
    }
    let profile = ask(&gateway, "profile");
    let calls = profile["calls"].as_array().unwrap();
    assert!(calls.iter().any(|row| row["name"] == "enter" && row["calls"] == 1), "{profile}");
    assert_eq!(profile["instances"][0]["address"], "town");
    let tables = printed(ctl(&gateway.folder().join("map.sock"), "profile"));
    assert!(["MS_PER_TICK", "enter", "town", "scoping"].iter().all(|it| tables.contains(it)));
}

#[test]
#[ignore = "needs dpkg and binutils"]
fn a_package_has_the_content_and_its_terrain_and_nothing_of_the_host() {
    let folder = tempfile::tempdir().unwrap();
    let at = |path: &str| folder.path().join(path);
    std::fs::create_dir_all(at("server")).unwrap();
    std::fs::create_dir_all(at("levels")).unwrap();
    let floor = "v 0 0 0\nv 40 0 0\nv 40 40 0\nv 0 40 0\nf 1 2 3 4\n";
    std::fs::write(at("levels/field.obj"), floor).unwrap();
    let bake = ["bake", "field.obj", "--up=z", "--cell=0.5"];
    printed(fangate().current_dir(at("levels")).args(bake).output().unwrap());
    std::fs::copy(format!("{CONTENT}/common.toml"), at("server/common.toml")).unwrap();
    let town = std::fs::read_to_string(format!("{CONTENT}/town.toml")).unwrap();
    let player = town.parse::<toml::Table>().unwrap()["map"]["player"].clone();
    let field = format!(
        "terrain.file = '../levels/field.terrain'\nmap = {{ name = 'field', size = [40, 40], player = {player} }}"
    );
    std::fs::write(at("server/field.toml"), field).unwrap();
    let settings = "content = ['common.toml', 'field.toml']\nstore = 'postgres://a:hunter2@db/b'\n\
                    [game]\nresale_percent = 7";
    std::fs::write(at("server/map.toml"), settings).unwrap();

    let arguments = ["package", "--name=my_game", "--version=1.0.0-rc1"];
    let output = game(&at("server")).args(arguments).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("this is a debug build"));
    let package = printed(output);
    assert!(package.starts_with("target/my-game_1.0.0~rc1-1_"), "{package}");
    let package = at("server").join(package.trim());
    printed(Command::new("dpkg-deb").arg("-x").args([package, at("root")]).output().unwrap());
    for source in ["server", "levels"] {
        std::fs::remove_dir_all(at(source)).unwrap();
    }

    let host = "extends = 'root/usr/share/my-game/map.toml'\ngateways = 'unix:none'";
    std::fs::write(at("host.toml"), host).unwrap();
    let mut installed = Command::new(at("root/usr/bin/my-game"));
    let text =
        printed(installed.arg("--check").arg("--config").arg(at("host.toml")).output().unwrap());
    assert!(text.contains("name = \"field\"") && text.contains("resale_percent = 7"), "{text}");
    let shipped = std::fs::read_to_string(at("root/usr/share/my-game/map.toml")).unwrap();
    assert!(!shipped.contains("hunter2"), "{shipped}");
}
