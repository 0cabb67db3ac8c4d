//! Starting and stopping.

use std::net::TcpListener;

use rustix::process::Signal;

use super::{Project, await_return};
use crate::support::eventually;
use crate::support::operator::assert_fails;

#[test]
fn ctrl_c_ends_every_process_and_characters_outlast_it() {
    let project = Project::new();
    let mut dev = project.start("");
    let mut ada = dev.play("user=ada");
    project.save_rules("", 2);
    await_return(&mut ada);
    let (x, y) = (ada.position.x + 2.0, ada.position.y);
    ada.go(x, y);
    project.write("target/hold", "");
    project.save_rules("", 3);
    dev.hear("The rules are live");
    dev.hear("Building the game");
    dev.stop();
    assert_eq!(project.processes(), 0);

    std::fs::remove_file(project.path("target/hold")).unwrap();
    let dev = project.start("");
    assert!((dev.play("user=ada").position.x - x).abs() < 0.1);
    dev.stop();
}

#[test]
fn no_process_outlives_a_dev_that_is_killed() {
    let project = Project::new();
    let mut dev = project.start("");
    project.save_rules("", 2);
    dev.hear("The rules are live");
    assert!(project.processes() >= 3);
    dev.process.signal(Signal::KILL);
    eventually("every process has ended", || project.processes() == 0);
    project.start("").stop();
}

#[test]
fn a_live_sites_settings_in_the_project_are_not_used() {
    let project = Project::new();
    let live = "store = 'live.db'\ngateways = ['unix:live.sock']\nlink_key = 'missing.key'\n";
    project.write("map.toml", &(live.to_owned() + &project.read("map.toml")));
    let dev = project.start("");
    dev.play("user=ada");
    dev.stop();
    assert!(project.path(".fangate/store.db").exists() && !project.path("live.db").exists());
}

#[test]
fn a_second_dev_in_one_folder_is_told_where_the_first_is() {
    let project = Project::new();
    let dev = project.start("");
    let second = project.command("--port=0").output().unwrap();
    assert_fails(second, &["another `fangate dev`", &dev.address().to_string()]);
    dev.play("user=ada");
    dev.stop();
}

#[test]
fn what_keeps_dev_from_starting_is_named() {
    let project = Project::new();
    let fails = |flags: &str, words| assert_fails(project.command(flags).output().unwrap(), words);
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    fails(&format!("--port={port}"), &["in use", "choose another --port"]);
    fails("--loss=0.1", &["a percentage with its sign"]);
    fails("--latency=80", &["a time with its unit"]);
    std::fs::remove_file(project.path("target/cargo")).unwrap();
    fails("--port=0", &["takes Rust's Cargo"]);
    assert_eq!(project.processes(), 0);

    std::fs::remove_dir_all(project.path(".fangate")).unwrap();
    std::fs::remove_file(project.path("map.toml")).unwrap();
    fails("--port=0", &["no game's project", "map.toml", "fangate new"]);
    assert!(!project.path(".fangate").exists());
}

#[test]
fn the_games_bots_play_before_and_after_a_deploy() {
    let project = Project::new();
    let mut dev = project.start("--bots 3");
    eventually("the bots play", || project.status()["players"] == 3);
    project.save_rules("", 2);
    dev.hear("The rules are live");
    eventually("the bots play again", || project.status()["players"] == 3);
    assert!(!dev.process.log().contains("The bots ended"));
    dev.stop();
    assert_eq!(project.processes(), 0);
}
