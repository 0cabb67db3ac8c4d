//! Health pages, logs and words to systemd, from the gateway and the map server.

use std::os::unix::net::UnixDatagram;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::map::{Map, Player};
use crate::support::operator::{PATIENT, Successor, assert_fails, ctl, get, printed};
use crate::support::{Gateway, PATIENCE, Process, eventually, fangate};

#[test]
fn a_gateway_is_ready_while_it_has_a_backend_and_room() {
    let gateway = Gateway::start("auto", "--max-clients 1 --drain-timeout 1h");
    let address = gateway.ready.metrics_listen.unwrap();
    let await_readiness = |status, body: &str| {
        eventually(body, || get(address, "/readyz") == (status, format!("{body}\n")));
        eventually("it is healthy", || get(address, "/healthz").0 == 200);
    };
    await_readiness(503, "no backend is linked");
    let mut backend = gateway.backend("oman");
    await_readiness(200, "ok");
    let _player = gateway.player("ann", &mut backend);
    await_readiness(503, "max_clients is reached");
    gateway.process.signal(Signal::TERM);
    await_readiness(503, "draining");
    assert_eq!(get(address, "/other").0, 404);
}

#[test]
fn systemd_hears_of_the_start_the_successor_and_the_stop() {
    let folder = tempfile::tempdir().unwrap();
    let manager = UnixDatagram::bind(folder.path().join("notify")).unwrap();
    manager.set_read_timeout(Some(PATIENCE)).unwrap();
    // Reads until it has heard a word that starts with each of `wanted`, and gives all that it heard.
    let hear = |wanted: &[&str]| {
        let (mut heard, mut bytes) = (Vec::<String>::new(), [0; 100]);
        let deadline = std::time::Instant::now() + PATIENCE;
        while !wanted.iter().all(|start| heard.iter().any(|word| word.starts_with(start))) {
            assert!(std::time::Instant::now() < deadline, "it never heard all of {wanted:?}");
            let count = manager.recv(&mut bytes).unwrap();
            heard.push(String::from_utf8_lossy(bytes[..count].trim_ascii()).into_owned());
        }
        heard
    };
    let mut command = fangate();
    command.env("NOTIFY_SOCKET", folder.path().join("notify")).env("WATCHDOG_USEC", "400000");
    let mut gateway = Gateway::start_with(command, "auto", PATIENT, |_| {});
    hear(&["READY=1", "WATCHDOG=1"]);
    // The socket's queue is short, so it is read while the upgrade runs.
    gateway.process.signal(Signal::USR2);
    let heard = hear(&["MAINPID=", "READY=1"]);
    let ready: Value = serde_json::from_str(&gateway.process.read_line()).unwrap();
    let _successor = Successor::of(&ready);
    assert!(heard.contains(&format!("MAINPID={}", ready["pid"])), "{heard:?}");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // Until the old process has gone, it may be the one that takes the command.
            gateway.process.wait();
            gateway.ctl("drain")
        });
        hear(&["STOPPING=1"]);
    });
}

#[test]
fn the_log_is_json_if_asked_and_cannot_be_flooded() {
    let gateway = Gateway::start("auto", "--log-format json");
    gateway.edit_config(|text| text + "log_level = 'debug'\n");
    printed(gateway.ctl("reload"));
    let user = "a\"\n{b}";
    while gateway.metric("suppressed_log_lines_total") == 0 {
        (0..50).for_each(|_| drop(gateway.client(user, &[])));
    }
    let log = gateway.process.log();
    let lines = log.rsplit_once('\n').unwrap().0.lines();
    let lines: Vec<Value> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["message"] == "gateway ready" && line["workers"] == 2));
    let closed = lines.iter().find(|line| line["message"] == "client closed").unwrap();
    assert_eq!([&closed["level"], &closed["user"]], ["DEBUG", user]);
}

#[test]
fn a_map_reports_its_players_and_ticks() {
    let gateway = Gateway::start("auto", "");
    let socket = gateway.folder().join("map.sock");
    let flags = format!("--metrics-listen 127.0.0.1:0 --control-socket {}", socket.display());
    let _map = Map::start(&gateway, "oman", "", &flags);
    let _ann = Player::log_in(&gateway, "ann", "oman");
    let status: Value = serde_json::from_str(&printed(ctl(&socket, "status --json"))).unwrap();
    assert_eq!(json!([status["name"], status["players"]]), json!(["oman", 1]));
    let address = status["metrics_listen"].as_str().unwrap().parse().unwrap();
    eventually("it is ready", || get(address, "/readyz").0 == 200);
    eventually("it counts", || get(address, "/metrics").1.contains("\nfangate_map_players 1\n"));
    assert_fails(ctl(&socket, "drain"), &["map server"]);
    drop(gateway);
    eventually("it is cut off", || get(address, "/readyz").1 == "no gateway is linked\n");
}

#[test]
fn a_map_reloads_its_gateways() {
    let first = Gateway::start("auto", "");
    let second = first.sibling("");
    let (config, socket) = (first.folder().join("map.toml"), first.folder().join("map.sock"));
    let write = |gateways: &[&Gateway], more: &str| {
        let list: Vec<_> = gateways.iter().map(|it| it.backend_address().to_string()).collect();
        let rest = "link_key = 'link.key'\ncontrol_socket = 'map.sock'\nmetrics_listen = ''";
        std::fs::write(&config, format!("gateways = {list:?}\nworkers = 1\n{rest}\n{more}"))
            .unwrap();
    };
    write(&[&first], "");
    let mut map = Process::spawn(fangate().args(["map", "--config"]).arg(&config));
    map.read_line();
    let mut ann = Player::log_in(&first, "ann", "oman");

    write(&[&second], "view_range = 10");
    assert_fails(ctl(&socket, "reload"), &["view_range", "restart", "nothing has changed"]);
    write(&[&first, &second], "");
    assert!(printed(ctl(&socket, "reload")).contains("gateways"));
    second.await_metric("links", 1..=1);
    ann.ping();
    write(&[&second], "");
    map.signal(Signal::HUP);
    first.await_metric("links", 0..=0);
}
