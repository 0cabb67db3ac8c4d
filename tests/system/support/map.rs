//! A map server process behind a tap, and players who check every message that it sends them.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use fangate_map::messages::bundled::Bundled;
pub use fangate_map::messages::{
    Event, Ghost, GhostId, Motion, Refusal, ToClient, ToServer, Vec3, View,
};
use fangate_wire::Reason;

use super::tap::Tap;
use super::{Client, Gateway, Got, PATIENCE, Process, fangate};

/// Everybody starts at (100, 100), runs fast, and may strike everybody else.
const GAME: &str = r#"
factions.all = { enemies = ["all"] }
creatures.runner = { kind = "player", faction = "all", health = 1000, speed = 60, skills = ["jab"], cylinders = [{ radius = 0.5, height = 2 }] }
creatures.hare = { kind = "npc", faction = "all", health = 1, speed = 0, reward = 7, cylinders = [{ radius = 0.2, height = 1 }] }
skills.jab = { cooldown = "1h", times = [{ at = "17ms", damage = 150, volume = { shape = "cylinder", radius = 5, height = 2 } }] }
"#;
const SETTINGS: &str = "--workers 2 --view-range 20 --view-hysteresis 2 --scope-interval 50ms";
/// Several scoping passes.
const SETTLING_TICKS: u32 = 12;

pub struct Map {
    pub tap: Tap,
    pub process: Process,
    command: Command,
}

impl Map {
    /// `placed` is further content, and `flags` are split at spaces.
    pub fn start(gateway: &Gateway, name: &str, placed: &str, flags: &str) -> Self {
        let tap = Tap::to(gateway.backend_socket());
        let mut command = command(&tap.path.with_extension("toml"), name, placed, flags);
        command.env("FANGATE_STORE", gateway.folder().join("store.db"));
        command.args(["--gateways", &format!("unix:{}", tap.path.display())]);
        Self { tap, process: launch(&mut command), command }
    }

    pub fn kill(&mut self) {
        self.process.signal(rustix::process::Signal::KILL);
        self.process.wait();
    }

    pub fn restart(&mut self) {
        self.process = launch(&mut self.command);
    }
}

/// A map that finds its gateways as `flags` say. Its control socket is `<name>.sock` beside the keys.
pub fn discovering_map(gateway: &Gateway, name: &str, placed: &str, flags: &str) -> Process {
    let mut command = command(&gateway.folder().join(format!("{name}.toml")), name, placed, flags);
    command.args(["--link-key=link.key", &format!("--control-socket={name}.sock")]);
    launch(command.current_dir(gateway.folder()))
}

fn command(content: &Path, name: &str, placed: &str, flags: &str) -> Command {
    let map = format!(r#"map = {{ name = "{name}", size = [200, 200], player = "runner" }}"#);
    std::fs::write(content, format!("{GAME}{map}\n{placed}")).unwrap();
    let mut command = fangate();
    command.env("FANGATE_LOG_LEVEL", "warn");
    command.env("FANGATE_METRICS_LISTEN", "").args(["map", "--content"]).arg(content);
    command.args(SETTINGS.split(' ')).args(flags.split_whitespace());
    command
}

fn launch(command: &mut Command) -> Process {
    let mut process = Process::spawn(command);
    assert!(process.read_line().contains("\"name\""), "the map did not start");
    process
}

pub struct Player {
    pub client: Client,
    pub view: View,
    /// The map that last welcomed it.
    pub map: String,
    pub position: Vec3,
    /// Why its route last went down, if it ever has.
    pub route_down: Option<Reason>,
    /// The kind and payload of each message so far.
    pub received: Vec<(u32, Vec<u8>)>,
    pongs: Vec<u32>,
}

impl Player {
    pub fn log_in(gateway: &Gateway, user: &str, map: &str) -> Self {
        Self::with_token(gateway, &gateway.token(user, &[("world", map)]))
    }

    /// Waits until its own creature is spawned.
    pub fn with_token(gateway: &Gateway, token: &str) -> Self {
        let mut player = Self::connect(gateway, token);
        player.until(|player| player.view.own().is_some());
        player
    }

    /// Waits for nothing from the map.
    pub fn connect(gateway: &Gateway, token: &str) -> Self {
        Self::of(Client::log_in(gateway.address(), &gateway.keys.public_key, token).unwrap())
    }

    pub fn of(client: Client) -> Self {
        let (view, map, position, received, pongs) = Default::default();
        Self { client, view, map, position, route_down: None, received, pongs }
    }

    pub fn id(&self) -> GhostId {
        self.view.own_id().unwrap()
    }

    pub fn own(&self) -> &Ghost {
        self.view.own().unwrap()
    }

    pub fn send(&mut self, message: ToServer) {
        let payload = &mut Vec::new();
        self.client.send(0, message.encode(payload), payload);
    }

    /// Hits everyone within 5 m for 150, once an hour.
    pub fn jab(&mut self) {
        self.send(ToServer::Cast { skill: 0, aim: Vec3::X });
    }

    pub fn report(&mut self, x: f32, y: f32) {
        self.position = Vec3::new(x, y, 0.0);
        self.send(ToServer::Move {
            epoch: self.view.epoch(),
            motion: Motion::at_rest(self.position, 0.0),
        });
    }

    /// Tries until its distance budget covers the way.
    pub fn go(&mut self, x: f32, y: f32) {
        while self.position != Vec3::new(x, y, 0.0) {
            self.report(x, y);
            self.ping();
        }
    }

    /// Reads all that the map sent before now, and gives its tick.
    pub fn ping(&mut self) -> u32 {
        self.pongs.clear();
        self.send(ToServer::Ping(0));
        self.until(|player| !player.pongs.is_empty());
        self.pongs[0]
    }

    /// Like [`Self::ping`], but gives `u32::MAX` if the route is down, or goes down or to another map before the answer.
    pub fn tick_or_route_down(&mut self) -> u32 {
        self.pongs.clear();
        self.send(ToServer::Ping(0));
        self.until(|player| !player.pongs.is_empty() || player.view.own().is_none());
        self.pongs.first().copied().unwrap_or(u32::MAX)
    }

    /// Waits until its ghosts are those of now.
    pub fn settle(&mut self) {
        let start = self.ping();
        while self.ping() < start + SETTLING_TICKS {}
    }

    #[track_caller]
    pub fn until(&mut self, condition: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !condition(self) {
            assert!(Instant::now() < deadline, "it never happened");
            match self.client.next() {
                Got::Message(kind, payload) => self.take(kind, payload),
                Got::Transferred(_) => self.view.clear(),
                Got::RouteDown(_, reason) => {
                    self.route_down = Some(reason);
                    self.view.clear();
                }
                Got::RouteUp(_) => {}
                other => panic!("the player got {other:?}"),
            }
        }
    }

    fn take(&mut self, kind: u32, payload: Vec<u8>) {
        if let Ok(message) = ToClient::decode(kind, &payload) {
            self.view.apply(&message).unwrap();
            match message {
                ToClient::Welcome(it) => (self.map, self.position) = (it.map.into(), it.position),
                ToClient::Corrected { position, .. } => self.position = position,
                ToClient::Pong { tick, .. } => self.pongs.push(tick),
                _ => {}
            }
        }
        self.received.push((kind, payload));
    }

    pub fn count(&self, which: impl Fn(&ToClient) -> bool) -> usize {
        self.received
            .iter()
            .flat_map(|(kind, payload)| ToClient::decode(*kind, payload))
            .filter(which)
            .count()
    }

    pub fn was_refused(&self, wanted: Refusal) -> bool {
        self.count(|it| matches!(it, ToClient::Refused { reason, .. } if *reason == wanted)) > 0
    }

    /// The bundled game's messages so far.
    pub fn bundled(&self) -> Vec<Bundled<'_>> {
        self.received.iter().flat_map(|(kind, payload)| Bundled::decode(*kind, payload)).collect()
    }

    pub fn ghosts_named(&self, name: &str) -> usize {
        self.view.ghosts().filter(|(_, ghost)| ghost.name == name).count()
    }
}
