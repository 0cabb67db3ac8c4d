//! Two maps on one host whose settings name the same control socket or the same metrics port.

use std::net::{SocketAddr, TcpListener};
use std::os::unix::net::UnixListener;
use std::process::Output;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::operator::{Successor, assert_fails, printed};
use crate::support::{Gateway, Process, eventually, fangate};

const BASRA: &str = "--content builtin:bestiary,builtin:basra";

struct Site {
    gateway: Gateway,
    metrics: SocketAddr,
}

impl Site {
    /// `map.toml` names a socket, and `other.toml` leaves it to the default.
    fn new() -> Self {
        let gateway = Gateway::start("auto", "");
        let metrics = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let text = format!(
            "link_key = 'link.key'\ngateways = '{}'\nmetrics_listen = '{metrics}'\n\
             store = 'store.db'\nworkers = 1\n",
            gateway.backend_address()
        );
        std::fs::write(gateway.folder().join("other.toml"), &text).unwrap();
        std::fs::write(gateway.folder().join("map.toml"), text + "control_socket = 'map.sock'")
            .unwrap();
        Self { gateway, metrics }
    }

    fn map(&self, flags: &str) -> Process {
        let mut command = fangate();
        command.current_dir(self.gateway.folder()).arg("map").args(flags.split(' '));
        let mut process = Process::spawn(&mut command);
        assert!(process.read_line().contains("\"name\""), "the map did not start");
        process
    }

    fn both_maps(&self) -> [Process; 2] {
        [self.map("--config map.toml"), self.map(&format!("--config map.toml {BASRA}"))]
    }

    fn ctl(&self, arguments: &str) -> Output {
        let mut command = fangate();
        command.current_dir(self.gateway.folder()).args(["ctl", "--json"]);
        command.args(arguments.split(' ')).output().unwrap()
    }

    /// Waits until a map that has a metrics port answers.
    fn status(&self, flags: &str) -> Value {
        let mut status = Value::Null;
        eventually("the map answers", || {
            let output = self.ctl(&format!("{flags} status"));
            status = serde_json::from_slice(&output.stdout).unwrap_or_default();
            status["metrics_listen"].is_string()
        });
        status
    }

    /// The name of the map that answers, and whether it has the port of the settings.
    fn identify(&self, flags: &str) -> (String, bool) {
        let status = self.status(flags);
        let has_port = status["metrics_listen"] == self.metrics.to_string();
        (status["name"].as_str().unwrap().to_owned(), has_port)
    }

    fn deploy(&self, flags: &str) -> Successor {
        let answer = printed(self.ctl(&format!("{flags} upgrade")));
        let answer: Value = serde_json::from_str(&answer).unwrap();
        let successor = Successor::of(&answer);
        eventually("the successor answers", || self.status(flags)["pid"] == answer["pid"]);
        successor
    }
}

fn stop(map: &mut Process) {
    map.signal(Signal::TERM);
    assert!(map.wait().success());
}

#[test]
fn each_map_keeps_its_socket_and_port_through_a_deploy_of_either() {
    let site = Site::new();
    let _maps = site.both_maps();
    let mut successors = Vec::new();
    for deployed in ["--config map.toml", "--config map.toml --map basra"] {
        successors.push(site.deploy(deployed));
        assert_eq!(site.identify("--config map.toml"), ("oman".into(), true));
        assert_eq!(site.identify("--config map.toml --map oman"), ("oman".into(), true));
        assert_eq!(site.identify("--config map.toml --map basra"), ("basra".into(), false));
    }
}

#[test]
fn the_second_map_takes_nothing_while_the_first_is_down() {
    let site = Site::new();
    let [mut oman, _basra] = site.both_maps();
    stop(&mut oman);
    let _successor = site.deploy("--config map.toml --map basra");
    assert_fails(site.ctl("--config map.toml status"), &["oman", "--map"]);
    let _oman = site.map("--config map.toml");
    assert_eq!(site.identify("--config map.toml"), ("oman".into(), true));
}

#[test]
fn a_map_with_a_file_of_its_own_does_not_wait_for_anothers_port() {
    let site = Site::new();
    let _oman = site.map("--config map.toml");
    let _basra = site.map(&format!("--config other.toml {BASRA}"));
    assert_eq!(site.identify("--config other.toml"), ("basra".into(), false));
}

#[test]
fn a_second_map_does_not_wait_for_the_port_of_a_first_that_left_no_owners_file() {
    let site = Site::new();
    let _socket = UnixListener::bind(site.gateway.folder().join("map.sock")).unwrap();
    let _port = TcpListener::bind(site.metrics).unwrap();
    // It has been the second map before, so it does not take the silent first for its predecessor.
    drop(UnixListener::bind(site.gateway.folder().join("map.basra.sock")).unwrap());
    let _basra = site.map(&format!("--config map.toml {BASRA}"));
    assert_eq!(site.identify("--config map.toml --map basra"), ("basra".into(), false));
}
