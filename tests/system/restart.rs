//! A gateway that starts while the kernel still holds the addresses of one that was killed.

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::path::Path;

use fangate_gateway::Ready;
use rustix::process::Signal;
use tempfile::TempDir;

use crate::support::{Process, eventually, fangate, write_starter};

const FREE_PORTS: [(&str, &str); 3] = [
    ("FANGATE_LISTEN", "127.0.0.1:0"),
    ("FANGATE_BACKEND_LISTEN", "127.0.0.1:0"),
    ("FANGATE_METRICS_LISTEN", "127.0.0.1:0"),
];

fn start(folder: &Path, flags: &str) -> Process {
    let mut command = fangate();
    command.current_dir(folder).envs(FREE_PORTS);
    command.args(["gateway", "--config", "gateway.toml", "--io", "uring", "--workers", "1"]);
    Process::spawn(command.args(flags.split_whitespace()))
}

#[track_caller]
fn ready(gateway: &mut Process) -> Ready {
    serde_json::from_str(&gateway.read_line()).expect("the gateway did not start")
}

#[test]
fn a_gateway_starts_at_once_after_one_is_killed() {
    let folder = TempDir::new().unwrap();
    write_starter(folder.path());
    let mut gateway = start(folder.path(), "--backend-socket links.sock");
    let first = ready(&mut gateway);
    let flags = format!(
        "--backend-socket links.sock --listen {} --backend-listen {}",
        first.listen[0], first.backend_listen[0]
    );
    for _ in 0..10 {
        gateway.signal(Signal::KILL);
        gateway = start(folder.path(), &flags);
        assert_eq!(ready(&mut gateway).listen, first.listen);
    }
}

#[test]
fn every_listener_waits_for_an_address_that_is_about_to_be_free() {
    let folder = TempDir::new().unwrap();
    write_starter(folder.path());
    let mut held: Vec<(&str, String, OwnedFd)> = Vec::new();
    for flag in ["listen", "websocket-listen", "backend-listen", "metrics-listen"] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        held.push((flag, listener.local_addr().unwrap().to_string(), listener.into()));
    }
    for flag in ["backend-socket", "control-socket"] {
        let path = folder.path().join(flag);
        held.push((flag, path.display().to_string(), UnixListener::bind(&path).unwrap().into()));
    }
    let flags: Vec<_> = held.iter().map(|(flag, place, _)| format!("--{flag} {place}")).collect();
    let mut gateway = start(folder.path(), &flags.join(" "));
    eventually("the gateway has waited for each address", || {
        let log = gateway.log();
        assert!(!log.contains("cannot listen"), "it gave up");
        held.retain(|(_, place, _)| !log.contains(&format!("{place} is in use")));
        held.is_empty()
    });
    ready(&mut gateway);
}
