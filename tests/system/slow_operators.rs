//! The log's reader, the service manager, a disk, a scraper or `ctl` stalls, and nobody else waits.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{CWD, Mode, OFlags, mkfifoat};
use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::map::Player;
use crate::support::operator::{ctl, get, printed};
use crate::support::{Gateway, Got, Peer, Process, binary, eventually, fangate, write_starter};

/// With heartbeats, a player would wait for a frozen map without end.
const NO_HEARTBEATS: &str = "--heartbeat-interval 2m";

/// A named pipe that nobody reads until asked.
struct Pipe {
    file: File,
    path: PathBuf,
    text: String,
    _folder: TempDir,
}

impl Pipe {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("pipe");
        mkfifoat(CWD, &path, Mode::RWXU).unwrap();
        let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = rustix::fs::open(&path, flags, Mode::empty()).unwrap().into();
        Self { file, path, text: String::new(), _folder: folder }
    }

    /// The binary, with `redirections` in which `"$PIPE"` is this pipe.
    fn command(&self, redirections: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", &format!(r#"exec "$0" "$@" {redirections}"#), &binary()]);
        command.env("PIPE", &self.path);
        command
    }

    fn fill(&mut self) {
        while self.file.write(b"\n").is_ok() {}
    }

    #[track_caller]
    fn read_until(&mut self, words: &str) {
        eventually(words, || {
            let mut bytes = Vec::new();
            assert_eq!(
                self.file.read_to_end(&mut bytes).unwrap_err().kind(),
                ErrorKind::WouldBlock
            );
            self.text += &String::from_utf8_lossy(&bytes);
            self.text.contains(words)
        });
    }
}

/// The bundled map, with `map.toml` and `map.sock` beside the gateway's keys.
fn start_map(mut command: Command, gateway: &Gateway) -> Process {
    let config = gateway.folder().join("map.toml");
    let settings = format!(
        "gateways = ['{}']\nlink_key = 'link.key'\nworkers = 1\n\
         control_socket = 'map.sock'\nmetrics_listen = '127.0.0.1:0'\n",
        gateway.backend_address()
    );
    std::fs::write(&config, settings).unwrap();
    let map = Process::spawn(command.args(["map", "--config"]).arg(&config));
    gateway.await_metric("links", 1..=1);
    map
}

fn status(socket: &Path) -> Value {
    serde_json::from_str(&printed(ctl(socket, "status --json"))).unwrap()
}

#[test]
fn a_full_log_stops_no_login_and_its_oldest_lines_are_dropped_and_counted() {
    let mut pipe = Pipe::new();
    let mut gateway = Gateway::start_with(pipe.command(r#"2>"$PIPE""#), "auto", "", |_| {});
    pipe.fill();
    let mut stranger = Peer::dial(gateway.address());
    stranger.write_all(b"this is logged as a refusal").unwrap();
    Peer::read_reply(&stranger);
    drop(stranger);
    gateway.client("ann", &[]);

    // The error of each reload quotes this name.
    gateway.edit_config(|text| format!("{text}{} = 1\n", "x".repeat(30_000)));
    eventually("lines are dropped", || {
        assert!(!gateway.ctl("reload").status.success());
        gateway.metric("dropped_log_lines_total") > 0
    });
    let mut bob = gateway.client("bob", &[]);
    gateway.process.signal(Signal::TERM);
    assert_eq!(bob.next(), Got::GoAway);
    drop(bob);
    pipe.read_until("draining");
    pipe.read_until("log lines were dropped");
    assert!(gateway.process.wait().success());
}

#[test]
fn a_map_plays_and_stops_though_its_output_is_never_read() {
    let gateway = Gateway::start("auto", NO_HEARTBEATS);
    let mut pipe = Pipe::new();
    pipe.fill();
    let mut map = start_map(pipe.command(r#">"$PIPE" 2>&1"#), &gateway);
    let mut ann = Player::log_in(&gateway, "ann", "oman");
    printed(ctl(&gateway.folder().join("map.sock"), "reload"));
    ann.ping();
    map.signal(Signal::TERM);
    assert!(map.wait().success());
}

#[test]
fn a_fatal_error_comes_out_after_the_lines_before_it() {
    let folder = TempDir::new().unwrap();
    let config = write_starter(folder.path()).config;
    let mut pipe = Pipe::new();
    pipe.fill();
    let mut command = pipe.command(r#"2>"$PIPE""#);
    command.args(["map", "--gateways=unix:absent", "--metrics-listen=", "--workers=1"]);
    command.arg("--control-socket").arg(config.join("no folder"));
    let mut map = Process::spawn(command.current_dir(&folder));
    pipe.read_until("error: control_socket");
    assert!(pipe.text.find("INFO").unwrap() < pipe.text.find("error: control_socket").unwrap());
    assert_eq!(map.wait().code(), Some(1));
}

#[test]
fn a_service_manager_that_does_not_read_holds_up_neither_server() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("notify");
    let _manager = UnixDatagram::bind(&path).unwrap();
    // One sender's buffer may fill before the manager's queue does.
    loop {
        let sender = UnixDatagram::unbound().unwrap();
        sender.set_nonblocking(true).unwrap();
        if sender.send_to(b"STATUS=", &path).is_err() {
            break;
        }
    }
    let managed = || {
        let mut command = fangate();
        command.env("NOTIFY_SOCKET", &path);
        command
    };
    let gateway = Gateway::start("auto", NO_HEARTBEATS);
    let mut map = start_map(managed(), &gateway);
    Player::log_in(&gateway, "ann", "oman").ping();
    map.signal(Signal::TERM);
    assert!(map.wait().success());

    let mut gateway = Gateway::start_with(managed(), "auto", "", |_| {});
    printed(gateway.ctl("drain"));
    assert!(gateway.process.wait().success());
}

#[test]
fn a_map_plays_on_while_a_reload_waits_for_its_file() {
    let gateway = Gateway::start("auto", NO_HEARTBEATS);
    let map = start_map(fangate(), &gateway);
    let mut ann = Player::log_in(&gateway, "ann", "oman");
    let config = gateway.folder().join("map.toml");
    let settings = std::fs::read_to_string(&config).unwrap();
    std::fs::remove_file(&config).unwrap();
    mkfifoat(CWD, &config, Mode::RWXU).unwrap();
    map.signal(Signal::HUP);
    // This returns once the map has opened the file.
    let mut disk = File::create(&config).unwrap();
    ann.ping();
    assert_eq!(status(&gateway.folder().join("map.sock"))["players"], 1);
    disk.write_all((settings + "status_interval = '7m'\n").as_bytes()).unwrap();
    drop(disk);
    eventually("it is applied", || map.log().contains(r#"changed=["status_interval"]"#));
}

/// There are more of them than a port holds, so the oldest must make way. Served in turn, they would
/// take many minutes.
const SILENT_CONNECTIONS: usize = 120;

fn with_few_descriptors() -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -n 1024 && exec "$0" "$@""#, &binary()]);
    command
}

#[test]
fn silent_connections_delay_neither_health_nor_ctl() {
    let gateway = Gateway::start_with(with_few_descriptors(), "auto", "", |_| {});
    let _map = start_map(with_few_descriptors(), &gateway);
    let map_socket = gateway.folder().join("map.sock");
    eventually("the map listens", || ctl(&map_socket, "status").status.success());
    for socket in [gateway.ready.control_socket.as_ref().unwrap(), &map_socket] {
        let address = status(socket)["metrics_listen"].as_str().unwrap().parse().unwrap();
        let silent: Vec<_> = (0..SILENT_CONNECTIONS).map(|_| Peer::dial(address)).collect();
        let mut check = Peer::dial(address);
        check.write_all(b"GET /healthz HTTP/1.1\r\n\r\n").unwrap();
        let mut page = String::new();
        check.read_to_string(&mut page).expect("the check waits behind the silent");
        assert!(page.starts_with("HTTP/1.1 200"), "{page}");
        assert_eq!(get(address, "/metrics").0, 200);
        drop(silent);

        let _silent: Vec<_> =
            (0..SILENT_CONNECTIONS).map(|_| UnixStream::connect(socket).unwrap()).collect();
        assert!(status(socket)["pid"].is_number());
    }
}

#[test]
fn a_caller_that_does_not_read_its_answer_delays_no_other() {
    let gateway = Gateway::start("auto", "");
    let socket = gateway.ready.control_socket.as_ref().unwrap();
    // The answer quotes the user, and so is more than the socket takes.
    let user = "x".repeat(2 << 20);
    let mut slow = UnixStream::connect(socket).unwrap();
    let request = serde_json::json!({ "command": "kick", "user": user, "detail": "" });
    slow.write_all(format!("{request}\n").as_bytes()).unwrap();
    slow.read_exact(&mut [0]).unwrap();
    assert!(status(socket)["pid"].is_number());
    let mut rest = String::new();
    slow.read_to_string(&mut rest).unwrap();
    assert!(rest.contains(&user) && rest.ends_with("}\n"), "the other waited for its time-out");
}
