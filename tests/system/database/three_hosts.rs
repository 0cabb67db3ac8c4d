//! Follows "Three hosts" in docs/operations/cluster.md, with a folder for each host's /etc/fangate.

use std::fs;
use std::path::Path;

use super::server::Postgres;
use super::stop;
use crate::support::manual::block_with;
use crate::support::map::{Player, discovering_map};
use crate::support::nats::Nats;
use crate::support::operator::printed;
use crate::support::{Gateway, Process, fangate};

const GUIDE: &str = include_str!("../../../docs/operations/cluster.md");

fn block(text: &str) -> &'static str {
    block_with(GUIDE, text)
}

struct Hosts {
    gateways: [Gateway; 3],
    database: Postgres,
    nats: Nats,
}

impl Hosts {
    fn start() -> Self {
        let database = Postgres::start_empty("");
        for statement in block("CREATE ROLE").lines() {
            database.sql_in("postgres", statement);
        }
        database.run(
            &block("openssl req")
                .replace("\\\n", "")
                .replace("10.0.0.3", "127.0.0.1")
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" "),
        );
        database.allow(&block("hostssl").replace("10.0.0.0/24", "127.0.0.1/32"));
        database.serve_tls("store");

        let permissions = block("authorization {");
        let permissions = &permissions[permissions.find("authorization {").unwrap()..];
        let nats =
            Nats::start_at(Nats::free_address(), &permissions.replace("password: $", "password: "));
        let flags = format!("{} --nats-credentials nats", nats.flags());
        let first = Gateway::start_with(fangate(), "auto", &flags, |folder| {
            fs::write(folder.join("nats"), "gateway:GATEWAY_PASSWORD").unwrap();
        });
        let [second, third] = [(); 2].map(|()| first.sibling(&flags));
        Self { gateways: [first, second, third], database, nats }
    }

    fn folder(&self) -> &Path {
        self.gateways[0].folder()
    }

    /// Writes a host's settings and keys, and gives the path of its map's file.
    fn set_up(&self, map: &str) -> String {
        let host = self.folder().join(format!("host-of-{map}"));
        fs::create_dir_all(host.join("maps")).unwrap();
        fs::create_dir_all(host.join("map-keys")).unwrap();
        fs::write(host.join("map-keys/nats"), "backend:BACKEND_PASSWORD").unwrap();
        fs::write(host.join("map-keys/store"), "PASSWORD\n").unwrap();
        fs::copy(self.database.file("store.crt"), host.join("map-keys/store.crt")).unwrap();
        let mut settings = block("maps/oman.toml\nnats_url")
            .replace("@10.0.0.3/", &format!("@127.0.0.1:{}/", self.database.port));
        for number in 1..=3 {
            settings = settings.replace(&format!("nats://10.0.0.{number}:4222"), &self.nats.url());
        }
        fs::write(host.join("maps/map.toml"), settings).unwrap();
        host.join("maps/map.toml").display().to_string()
    }

    /// Each of the two maps has a portal to the other.
    fn map(&self, name: &str, other: &str) -> Process {
        let x = portal_to(other);
        let portal = format!(
            "portals = [{{ at = [{x}, 100], radius = 1, to = '{other}', arrive = [100, 100] }}]"
        );
        discovering_map(
            &self.gateways[0],
            name,
            &portal,
            &format!("--config={}", self.set_up(name)),
        )
    }

    fn maps(&self) -> [Process; 2] {
        [self.map("oman", "basra"), self.map("basra", "oman")]
    }
}

/// The portals lie apart, so that a late move on the way to one does not lead into the other.
fn portal_to(map: &str) -> f32 {
    if map == "oman" { 97.0 } else { 103.0 }
}

fn travel(player: &mut Player, to: &str) {
    // The pause earns the player the distance to the portal.
    player.settle();
    player.report(portal_to(to), 100.0);
    player.until(|player| player.map == to && player.view.own().is_some());
}

#[test]
#[ignore = "needs PostgreSQL and nats-server"]
fn a_portal_there_and_back_rolls_nothing_back() {
    let hosts = Hosts::start();
    let _maps = hosts.maps();
    let mut ada = Player::log_in(&hosts.gateways[2], "ada", "oman");
    let mut bob = Player::log_in(&hosts.gateways[1], "bob", "basra");
    travel(&mut ada, "basra");
    // Each can strike only once, so both must be in view first.
    bob.until(|bob| bob.ghosts_named("ada") == 1);
    ada.until(|ada| ada.ghosts_named("bob") == 1);
    bob.jab();
    ada.until(|ada| ada.own().health == 850);
    ada.jab();
    bob.until(|bob| bob.own().health == 850);
    travel(&mut ada, "oman");
    ada.ping();
    assert_eq!((ada.own().health, ada.view.vitals().cooldowns.len()), (850, 1));
}

#[test]
#[ignore = "needs PostgreSQL and nats-server"]
fn the_files_of_split_hosts_are_merged_with_each_character_as_its_own_map_had_it() {
    let hosts = Hosts::start();
    let store = |arguments: String| {
        let mut command = fangate();
        printed(
            command
                .current_dir(hosts.folder())
                .args(arguments.split_whitespace())
                .output()
                .unwrap(),
        )
    };
    // Ada was last on oman and Bob on basra, and each host has an older copy of the other.
    let export = include_str!("../../stored/exports/ada.json");
    for host in ["oman", "basra"] {
        store(format!("store --store {host}.db migrate"));
        for (user, home) in [("ada", "oman"), ("bob", "basra")] {
            let health = if host == home { "850" } else { "1" };
            let edited = export.replace("\"field\"", &format!("{home:?}")).replace("750", health);
            fs::write(hosts.folder().join("export.json"), edited).unwrap();
            store(format!("store --store {host}.db import {user} export.json"));
        }
    }
    let config = hosts.set_up("oman");
    for line in block("--prefer-source-on").lines() {
        store(line.replace("sudo fangate ", "").replace("/etc/fangate/maps/oman.toml", &config));
    }
    let maps = hosts.maps();
    for (user, home) in [("ada", "oman"), ("bob", "basra")] {
        let player = Player::log_in(&hosts.gateways[0], user, "oman");
        assert_eq!((&*player.map, player.own().health), (home, 850));
    }
    for map in maps {
        stop(map);
    }
}
