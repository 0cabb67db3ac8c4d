//! `fangate map` as an operator meets it.

use std::path::Path;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::support::map::{Map, Player};
use crate::support::operator::printed;
use crate::support::{Gateway, Process, eventually, fangate};

/// Whether it succeeded, and all that it printed.
fn run(folder: &Path, arguments: &str) -> (bool, String) {
    let output = fangate().current_dir(folder).args(arguments.split(' ')).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn initialised() -> TempDir {
    let folder = TempDir::new().unwrap();
    assert!(run(folder.path(), "init .").0);
    folder
}

#[test]
fn check_prints_the_settings_in_force_as_a_file_and_no_secret() {
    let folder = initialised();
    let (passed, printed) = run(folder.path(), "map --config map.toml --check --culling zones");
    assert!(passed && printed.starts_with("# map oman, 400 by 400 m"), "{printed}");
    assert!(printed.contains("culling = \"zones\"\n") && printed.contains("name = \"oman\"\n"));
    assert!(
        !printed.contains(std::fs::read_to_string(folder.path().join("link.key")).unwrap().trim())
    );
    std::fs::write(folder.path().join("printed.toml"), &printed).unwrap();
    assert_eq!(run(folder.path(), "map --config printed.toml --check"), (true, printed));
}

#[test]
fn each_mistake_stops_start_up_with_a_message_that_names_it() {
    let folder = initialised();
    let write = |name, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    write("typo.toml", "\nview_rang = 9");
    write(
        "mine.toml",
        "[creatures.bomb]\nkind = 'deployable'\nskill = 'blst'\nnotice = 1\ncylinders = [{ radius = -2, height = 1 }]",
    );
    let mine = "--config map.toml --content builtin:bestiary,builtin:oman,mine.toml";
    for (arguments, expected) in [
        (
            "--config typo.toml",
            "typo.toml:2: unknown setting `view_rang`; did you mean `view_range`?",
        ),
        ("--config absent.toml", "absent.toml"),
        ("--workers 1", "is on TCP, which needs `link_key`"),
        ("--config map.toml --link-key absent.key", "absent.key"),
        ("--config map.toml --content absent.toml", "absent.toml"),
        ("--config map.toml --content builtin:mars", "only these are built in: builtin:bestiary"),
        ("--config map.toml --culling sometimes", "expected one of off, backface, throttle, zones"),
        (
            "--config map.toml --behind-angle 10",
            "behind_angle is 10.0, but must be from 90.0 to 180.0",
        ),
        ("--config map.toml --gateways nowhere", "expected \"host:port\" or \"unix:PATH\""),
        ("--config map.toml --name a/b", "`name` is \"a/b\""),
        (
            mine,
            "mine.toml:3: creatures.bomb.skill: unknown skill \"blst\"; did you mean \"blast\"?",
        ),
        (
            mine,
            "mine.toml:5: creatures.bomb.cylinders[0].radius: expected a number from 0.01 to 500, found -2",
        ),
    ] {
        let (passed, printed) = run(folder.path(), &format!("map --check {arguments}"));
        assert!(!passed && printed.contains(expected), "{arguments}: {printed}");
    }
}

#[test]
fn init_writes_nothing_beside_an_existing_map_file() {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("map.toml"), "# mine").unwrap();
    let (passed, printed) = run(folder.path(), "init .");
    assert!(!passed && printed.contains("map.toml exists"), "{printed}");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn the_starter_file_serves_over_tcp_logs_its_status_and_stops_on_a_signal() {
    let gateway = Gateway::start("auto", "");
    let config = gateway.folder().join("map.toml");
    std::fs::write(&config, fangate_map::STARTER_CONFIG).unwrap();
    let mut command = fangate();
    command.args(["map", "--status-interval", "100ms", "--config"]).arg(config);
    let mut map =
        Process::spawn(command.env("FANGATE_GATEWAYS", gateway.backend_address().to_string()));
    assert!(map.read_line().contains(r#""name":"oman""#));
    let mut ada = Player::log_in(&gateway, "ada", "oman");
    ada.until(|it| it.view.ghosts().len() > 10);
    eventually("a status line", || map.log().contains("status players=1 "));
    map.signal(Signal::TERM);
    assert!(map.wait().success());
    ada.until(|it| it.view.own_id().is_none());
}

#[test]
fn the_signal_that_upgrades_a_gateway_does_not_kill_a_map() {
    let gateway = Gateway::start("auto", "");
    let mut map = Map::start(&gateway, "oman", "", "");
    map.process.signal(Signal::USR2);
    map.process.signal(Signal::TERM);
    assert!(map.process.wait().success());
}

#[test]
fn a_map_that_is_taken_over_hands_on_its_clients_and_exits() {
    let gateway = Gateway::start("auto", "");
    let mut old = Map::start(&gateway, "oman", "", "");
    let mut ada = Player::log_in(&gateway, "ada", "oman");
    let _new = Map::start(&gateway, "renewed", "", "--name oman --takeover true");
    ada.until(|it| it.map == "renewed");
    assert!(old.process.wait().success());
}

#[test]
fn a_file_that_names_only_its_key_keeps_characters_through_a_restart() {
    let gateway = Gateway::start("auto", "");
    let config = gateway.folder().join("short.toml");
    std::fs::write(&config, "link_key = 'link.key'").unwrap();
    let mut command = fangate();
    command.args(["map", "--metrics-listen=", "--config"]).arg(config);
    command.env("FANGATE_GATEWAYS", gateway.backend_address().to_string());
    let mut map = Process::spawn(&mut command);
    let mut ada = Player::log_in(&gateway, "ada", "oman");
    ada.go(ada.position.x + 2.0, ada.position.y);
    let stood = ada.position;
    map.signal(Signal::TERM);
    assert!(map.wait().success());
    ada.until(|it| it.view.own_id().is_none());
    let _map = Process::spawn(&mut command);
    ada.until(|it| it.view.own().is_some());
    assert!(ada.position.distance(stood) < 0.1, "{} is not {stood}", ada.position);
}

/// The line of `map --check` for `store`, in a unit with this state folder.
fn default_store(folder: &Path, state_folder: &str) -> String {
    let mut command = fangate();
    command.current_dir(folder).env("STATE_DIRECTORY", state_folder);
    command.args(["map", "--config", "map.toml", "--check"]);
    let settings = printed(command.output().unwrap());
    settings.lines().find(|line| line.starts_with("store =")).unwrap().to_owned()
}

#[test]
fn under_systemd_the_store_is_in_the_units_first_state_folder() {
    let store = default_store(initialised().path(), "/var/lib/a:/var/lib/b");
    assert_eq!(store, r#"store = "/var/lib/a/characters.db""#);
}

#[test]
fn a_site_that_moves_into_a_unit_keeps_the_store_beside_its_file() {
    let folder = initialised();
    let path = folder.path().canonicalize().unwrap().join("store.db");
    std::fs::write(&path, "").unwrap();
    assert_eq!(default_store(folder.path(), "/var/lib/a"), format!("store = {path:?}"));
}
