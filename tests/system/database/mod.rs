//! Maps and `fangate store` on databases as operators really have them. `.ci/store` runs the stories that
//! need PostgreSQL.

mod commands;
mod postgres;
mod server;
mod sqlite;
mod three_hosts;

use std::path::PathBuf;
use std::process::Output;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::map::{Player, discovering_map};
use crate::support::operator::{ctl, printed};
use crate::support::{Client, Gateway, Got, Process, eventually, fangate};

/// A gateway, and the map `a` with its settings in `store.toml`.
struct Site {
    gateway: Gateway,
}

impl Site {
    fn with_sqlite() -> Self {
        Self::with("store = 'store.db'")
    }

    fn with_url(url: &str) -> Self {
        Self::with(&format!("store = {url:?}"))
    }

    fn with(settings: &str) -> Self {
        let site = Self { gateway: Gateway::start("auto", "") };
        site.write("store.toml", settings);
        site
    }

    fn file(&self, name: &str) -> PathBuf {
        self.gateway.folder().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.file(name), text).unwrap();
    }

    fn map(&self) -> Process {
        self.map_named("a")
    }

    fn map_named(&self, name: &str) -> Process {
        let link = self.gateway.backend_socket();
        let flags = "--config=store.toml --linger=0s --save-interval=100ms";
        discovering_map(
            &self.gateway,
            name,
            "",
            &format!("--gateways=unix:{} {flags}", link.display()),
        )
    }

    /// Runs `fangate`. `arguments` are split at spaces.
    fn run(&self, arguments: &str) -> Output {
        fangate().current_dir(self.gateway.folder()).args(arguments.split(' ')).output().unwrap()
    }

    fn store(&self, arguments: &str) -> Output {
        self.run(&format!("store --config store.toml {arguments}"))
    }

    fn ctl(&self, arguments: &str) -> Output {
        ctl(&self.file("a.sock"), arguments)
    }

    /// `up`, or what is wrong with the map's store.
    fn health(&self) -> String {
        let status: Value = serde_json::from_str(&printed(self.ctl("status --json"))).unwrap();
        status["store"].as_str().unwrap().to_owned()
    }

    fn log_in(&self, user: &str) -> Player {
        Player::log_in(&self.gateway, user, "a")
    }

    /// Logs a user in who must be turned away.
    fn assert_is_kicked(&self, user: &str) {
        let token = self.gateway.token(user, &[("world", "a")]);
        let key = &self.gateway.keys.public_key;
        let mut client = Client::log_in(self.gateway.address(), key, &token).unwrap();
        assert!(matches!(client.next(), Got::Close(..)));
    }

    fn is_stored_at(&self, user: &str, x: f32) -> bool {
        printed(self.store(&format!("show {user}"))).contains(&format!("at [{x}, 100, 0]"))
    }

    /// Has a user walk to `x`, and waits until the store says so.
    fn play(&self, user: &str, x: f32) -> Player {
        let mut player = self.log_in(user);
        player.go(x, 100.0);
        eventually("the place is stored", || self.is_stored_at(user, x));
        player
    }

    /// Leaves a stopped map's store in which each user stands at `x`.
    fn fill(&self, users: &[&str], x: f32) {
        let map = self.map();
        for user in users {
            self.play(user, x);
        }
        stop(map);
    }
}

fn stop(mut map: Process) {
    map.signal(Signal::TERM);
    assert!(map.wait().success());
}
