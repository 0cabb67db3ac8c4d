//! The example game on two real processes and one SQLite file, through a deploy and a kill.

mod bots;
mod reload;

use std::path::PathBuf;
use std::process::Command;

use fangate_example_game::messages::{Notice, Request};
use fangate_map::messages::typed::{self, ClientMessage, ServerMessage};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::map::Player;
use crate::support::operator::{Successor, ctl, printed};
use crate::support::{Gateway, Process};

const CONTENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/mapserver/example/content");

/// Cargo has built the game already if it runs all tests, but not if it runs only these.
pub fn build_game() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
    // Some build scripts watch the variables that describe a package, and would run again.
    for (name, _) in std::env::vars() {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo.args(["build", "--example", "game", "--message-format=json"]);
    let messages = printed(cargo.output().unwrap());
    let mut messages = messages.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    messages.find_map(|message| message["executable"].as_str().map(PathBuf::from)).unwrap()
}

pub struct Site {
    pub gateway: Gateway,
    pub game: PathBuf,
}

impl Site {
    pub fn new() -> Self {
        Self { game: build_game(), gateway: Gateway::start("auto", "") }
    }

    pub fn start(&self, map: &str) -> Process {
        self.start_with(&format!("{CONTENT}/common.toml"), map)
    }

    fn start_with(&self, common: &str, map: &str) -> Process {
        let mut command = Command::new(&self.game);
        command.current_dir(self.gateway.folder());
        command.env("FANGATE_LOG_LEVEL", "warn").env("FANGATE_METRICS_LISTEN", "");
        command.arg(format!("--content={common},{CONTENT}/{map}.toml"));
        command.arg(format!("--gateways=unix:{}", self.gateway.backend_socket().display()));
        command.arg(format!("--control-socket={map}.sock"));
        command.args(["--link-key=link.key", "--store=store.db", "--workers=1", "--linger=0s"]);
        let mut process = Process::spawn(&mut command);
        assert!(process.read_line().contains("\"name\""), "the map did not start");
        process
    }
}

pub fn ask(player: &mut Player, request: &Value) {
    let request: Request = serde_json::from_value(request.clone()).unwrap();
    player.client.send(0, Request::KIND, &typed::encode(&request));
}

/// Waits for a notice that has this value at this JSON pointer, and forgets all that have come.
#[track_caller]
pub fn await_notice(player: &mut Player, pointer: &str, value: &Value) {
    player.until(|player| {
        let notices = player.received.iter().filter(|(kind, _)| *kind == Notice::KIND);
        let mut notices = notices.map(|(_, it)| json!(typed::decode::<Notice>(it).unwrap()));
        notices.any(|notice| notice.pointer(pointer) == Some(value))
    });
    player.received.clear();
}

pub fn await_return(player: &mut Player) {
    player.until(|player| player.route_down.is_some() && player.view.own().is_some());
}

#[test]
fn a_guild_in_two_processes_keeps_its_bank_and_its_chat_through_a_deploy_and_a_kill() {
    let site = Site::new();
    let _town = site.start("town");
    let mut crypt = site.start("crypt");
    let mut bob = Player::log_in(&site.gateway, "bob", "crypt/1");
    // The answer shows that the store has Bob's name.
    ask(&mut bob, &json!({ "befriend": "bob" }));
    await_notice(&mut bob, "/friend/name", &json!("bob"));
    let mut ada = Player::log_in(&site.gateway, "ada", "town");
    ask(&mut ada, &json!({ "found_guild": "Wolves" }));
    await_notice(&mut ada, "/hero/guild", &json!("wolves"));
    ask(&mut ada, &json!({ "invite_to_guild": "Bob" }));
    await_notice(&mut bob, "/guild_invitation", &json!("Wolves"));
    ask(&mut bob, &json!({ "join_guild": "wolves" }));
    await_notice(&mut bob, "/hero/guild", &json!("wolves"));
    ask(&mut bob, &json!({ "deposit": { "gold": 60 } }));
    await_notice(&mut bob, "/guild/bank/gold", &json!(60));

    let answer = printed(ctl(&site.gateway.folder().join("town.sock"), "upgrade --json"));
    let _successor = Successor::of(&serde_json::from_str(&answer).unwrap());
    await_return(&mut ada);
    crypt.signal(Signal::KILL);
    crypt.wait();
    let _crypt = site.start("crypt");
    await_return(&mut bob);
    await_notice(&mut bob, "/hero/inventory/gold", &json!(40));

    ask(&mut ada, &json!({ "withdraw": { "gold": 60 } }));
    await_notice(&mut ada, "/hero/inventory/gold", &json!(160));
    ask(&mut ada, &json!({ "guild_say": "still here" }));
    await_notice(&mut bob, "/guild_chat/text", &json!("still here"));
}

#[test]
fn a_friend_whom_an_operator_erases_is_seen_to_go() {
    let site = Site::new();
    let _town = site.start("town");
    let mut bob = Player::log_in(&site.gateway, "bob", "town");
    // The answer shows that the store has Bob's name.
    ask(&mut bob, &json!({ "befriend": "bob" }));
    await_notice(&mut bob, "/friend/name", &json!("bob"));
    let mut ada = Player::log_in(&site.gateway, "ada", "town");
    ask(&mut ada, &json!({ "befriend": "bob" }));
    await_notice(&mut ada, "/friend/place", &json!("town"));

    let mut erase = Command::new(&site.game);
    erase.current_dir(site.gateway.folder()).args(["store", "--store=store.db", "erase", "bob"]);
    printed(erase.output().unwrap());
    await_notice(&mut ada, "/friend/place", &Value::Null);
}

#[test]
fn types_writes_each_language_and_replaces_no_other_file() {
    let (game, folder) = (build_game(), tempfile::tempdir().unwrap());
    let types = |flags: &str| {
        Command::new(&game)
            .current_dir(&folder)
            .arg("types")
            .args(flags.split(' '))
            .output()
            .unwrap()
    };
    let read = |file: &str| std::fs::read_to_string(folder.path().join(file)).unwrap();
    for _ in 0..2 {
        printed(types(
            "--javascript web/m.js --typescript m.ts --csharp M.cs --csharp-namespace My.Net",
        ));
    }
    assert!(read("web/m.js").contains("export function connect"));
    assert!(read("web/m.d.ts").contains("export type Request"));
    assert!(read("m.ts").contains("export type Request"));
    assert!(read("M.cs").contains("namespace My.Net"));

    std::fs::write(folder.path().join("mine.ts"), "my work").unwrap();
    let refused = types("--typescript mine.ts");
    assert!(!refused.status.success());
    assert!(String::from_utf8_lossy(&refused.stderr).contains("mine.ts was not generated"));
    assert_eq!(read("mine.ts"), "my work");
}
