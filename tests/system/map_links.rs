//! No gateway, file or caller holds up a map's tick, and its log says why a link is down.

use std::fs::File;
use std::io::Write;

use fangate_backend::Reason;
use fangate_wire::link::FromBackend;
use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};

use crate::support::map::*;
use crate::support::tap::Frame;
use crate::support::{Gateway, Got, eventually};

on_both_drivers!(a_slow_link_is_dropped_and_nobody_else_notices);

/// Heartbeats would keep a player waiting for ever for a map that is stuck.
const QUIET: &str = "--heartbeat-interval 2m";

fn a_slow_link_is_dropped_and_nobody_else_notices(io: &str) {
    let slow = Gateway::start(io, QUIET);
    let healthy = slow.sibling(QUIET);
    // A catalog of about a megabyte, so that a few requests fill the link's queue.
    let skill = |n| format!("skills.s{n:030} = {{ times = [{{ at = '1s' }}] }}\n");
    let placed: String = (0..6000).map(skill).collect();
    let flags = format!(
        "--io-uring {} --gateways unix:{}",
        io == "uring",
        healthy.backend_socket().display()
    );
    let map = Map::start(&slow, "oman", &placed, &flags);
    let mut bystander = Player::log_in(&healthy, "bystander", "oman");
    let mut crowd: Vec<_> =
        (0..40).map(|n| Player::log_in(&slow, &format!("p{n}"), "oman")).collect();
    let kept = bystander.id();

    map.tap.hold_at(|it| matches!(it, Frame::Command(FromBackend::Send { .. })));
    crowd[0].send(ToServer::Ping(0));
    map.tap.await_hold();
    for player in &mut crowd {
        player.send(ToServer::GetCatalog);
        bystander.ping();
    }
    eventually("the link is dropped", || {
        bystander.ping();
        map.process.log().contains("max_command_bytes")
    });
    assert_eq!((bystander.id(), bystander.route_down), (kept, None));

    map.tap.release();
    let last = &mut crowd[39].client;
    while last.next() != Got::RouteDown(0, Reason::LINK_LOST) {}
    assert_eq!(last.next(), Got::RouteUp(0));
}

#[test]
fn a_reload_that_waits_for_a_file_does_not_stop_the_world() {
    let gateway = Gateway::start("auto", QUIET);
    let config = gateway.folder().join("map.toml");
    std::fs::write(&config, "").unwrap();
    let map = Map::start(&gateway, "oman", "", &format!("--config {}", config.display()));
    let mut ada = Player::log_in(&gateway, "ada", "oman");
    // It stands for a file on a network share that has hung.
    std::fs::remove_file(&config).unwrap();
    mkfifoat(CWD, &config, Mode::RWXU).unwrap();
    map.process.signal(Signal::HUP);
    let mut file = File::options().write(true).open(&config).unwrap();
    ada.ping();
    ada.ping();
    file.write_all(b"linger = '1s'").unwrap();
    drop(file);
    eventually("the reload ends", || map.process.log().contains("`linger` has changed"));
}

#[test]
fn a_map_that_is_out_of_descriptors_says_so() {
    let gateway = Gateway::start("auto", "");
    let map = Map::start(&gateway, "oman", "", "");
    let pid = Pid::from_raw(map.process.id() as i32);
    prlimit(pid, Resource::Nofile, Rlimit { current: Some(3), maximum: Some(3) }).unwrap();
    map.tap.cut();
    eventually("the cause is logged", || map.process.log().contains("Too many open files"));
}
