//! The example game's `bots` command, through a real gateway and map.

use std::process::{Command, Output};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Site, build_game};
use crate::support::binary;
use crate::support::map::Player;
use crate::support::operator::{Successor, assert_fails, ctl, printed};
use crate::support::{Gateway, Process, eventually};

fn site() -> Site {
    Site { game: build_game(), gateway: Gateway::start("auto", "") }
}

/// `flags` are split at spaces.
fn bots(site: &Site, flags: &str) -> Command {
    let mut command = Command::new(&site.game);
    command.current_dir(site.gateway.folder()).env("FANGATE", binary());
    command.arg("bots").args(flags.split_whitespace());
    command
}

fn aimed_bots(site: &Site, flags: &str) -> Command {
    bots(site, &format!("--target={} {flags}", site.gateway.address()))
}

fn run(site: &Site, flags: &str) -> Output {
    aimed_bots(site, flags).output().unwrap()
}

fn report_of(output: Output) -> Value {
    serde_json::from_str(&printed(output)).unwrap()
}

/// Starts three bots that play until they get a signal.
fn start_bots(site: &Site, flags: &str) -> Process {
    let flags = format!("--gateway-config=gateway.toml --clients=3 --json {flags}");
    let bots = Process::spawn(&mut aimed_bots(site, &flags));
    eventually("the bots play", || bots.log().contains("The bots are playing"));
    bots
}

/// Waits until somebody who logs in now sees a bot walk.
fn await_walking_bots(site: &Site) {
    let mut watcher = Player::log_in(&site.gateway, "watcher", "town");
    watcher.until(|watcher| {
        let mut ghosts = watcher.view.ghosts().map(|(_, ghost)| ghost);
        ghosts.any(|it| it.name.starts_with("bot") && it.motion.unpack().speed > 0.0)
    });
}

#[test]
fn a_bot_finds_the_gateway_of_fangate_dev_and_buys_fights_loots_and_sells() {
    let site = site();
    let _town = site.start("town");
    let dev = site.gateway.folder().join(".fangate");
    std::fs::create_dir(&dev).unwrap();
    std::os::unix::fs::symlink(binary(), dev.join("fangate")).unwrap();
    let listen = site.gateway.address();
    let config = format!(
        "listen = '{listen}'\nsecret_keys = ['../gateway.key']\ntoken_keys = ['../token.key']"
    );
    std::fs::write(dev.join("gateway.toml"), config).unwrap();

    let mut first_round = bots(&site, "--clients=1 --rounds=1 --json --report=pages");
    let report = report_of(first_round.env_remove("FANGATE").output().unwrap());
    for action in ["ask for prices", "buy", "cast cleave", "fight", "pick up"] {
        let figures = &report["actions"][action];
        assert!(figures["done"].as_u64() >= Some(1), "{action}: {report}");
        assert!(figures["p99_ms"].as_f64() > Some(0.0), "{action}: {report}");
    }
    assert_eq!([&report["rounds"], &report["lost"], &report["corrections"]], [1, 0, 0], "{report}");
    let page = std::fs::read_to_string(site.gateway.folder().join("pages/bots.html")).unwrap();
    assert!(page.contains("<td>pick up</td>") && page.contains("<svg"));

    // The same user comes back with its pelt.
    let tables = printed(bots(&site, "--clients=1 --rounds=1").output().unwrap());
    let sales = tables.lines().find(|line| line.trim_start().starts_with("sell"));
    assert_eq!(sales.and_then(|line| line.split_whitespace().nth(1)), Some("1"), "{tables}");
}

#[test]
fn bots_log_in_with_a_file_of_tokens_as_windows_saves_it() {
    let site = site();
    let _town = site.start("town");
    let [ada, bob] = ["ada", "bob"].map(|user| site.gateway.token(user, &[("world", "town")]));
    let text = format!("\u{feff}{ada}\r\n\r\n{bob} \r\n");
    std::fs::write(site.gateway.folder().join("tokens.txt"), text).unwrap();
    let flags =
        "--tokens=tokens.txt --public-key=gateway.pub --fangate=absent --duration=300ms --json";
    let report = report_of(run(&site, &format!("{flags} --clients=2")));
    assert_eq!([&report["clients"], &report["lost"]], [2, 0]);
    assert_fails(run(&site, &format!("{flags} --clients=3")), &["3 bots", "tokens.txt has 2"]);
}

#[test]
fn bots_that_cannot_get_in_say_why() {
    let site = site();
    assert_fails(bots(&site, "").output().unwrap(), &["start `fangate dev`"]);
    assert_fails(run(&site, "--gateway-config=absent.toml"), &["absent.toml"]);
    assert_fails(run(&site, "--gateway-config=gateway.toml --fangate=./absent"), &["--fangate"]);
    assert_fails(run(&site, "--gateway-config=gateway.toml"), &["no map that is running"]);
    let file = site.gateway.folder().join("tokens.txt");
    let flags = "--gateway-config=gateway.toml --tokens=tokens.txt --clients=1";
    std::fs::write(&file, site.gateway.token("ada", &[("chat", "chat")])).unwrap();
    assert_fails(run(&site, flags), &["no route \"world\""]);
    std::fs::write(&file, "no.such.token").unwrap();
    assert_fails(run(&site, flags), &["bad_token"]);
}

#[test]
fn bots_play_on_through_a_deploy_and_report_at_a_signal() {
    let site = site();
    let _town = site.start("town");
    let mut bots = start_bots(&site, "--allow-restarts");
    let answer = printed(ctl(&site.gateway.folder().join("town.sock"), "upgrade --json"));
    let _successor = Successor::of(&serde_json::from_str(&answer).unwrap());
    await_walking_bots(&site);
    bots.signal(Signal::TERM);
    let report: Value = serde_json::from_str(&bots.read_line()).unwrap();
    assert!(bots.wait().success(), "{report}");
    let closes = report["closes"].as_object().unwrap().values();
    assert_eq!(closes.flat_map(Value::as_u64).sum::<u64>(), 3, "{report}");
}

#[test]
fn a_map_that_is_killed_fails_the_run() {
    let site = site();
    let mut town = site.start("town");
    let mut bots = start_bots(&site, "");
    town.signal(Signal::KILL);
    town.wait();
    let _town = site.start("town");
    await_walking_bots(&site);
    bots.signal(Signal::INT);
    let report: Value = serde_json::from_str(&bots.read_line()).unwrap();
    assert!(!bots.wait().success());
    assert_eq!(report["closes"], json!({ "its route went down: link_lost (113)": 3 }), "{report}");
}
