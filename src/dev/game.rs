//! The game's process: starting it, and giving it orders through its control socket.

use std::net::SocketAddr;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::rc::Rc;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use fangate_map::project::{LINK_KEY, MAP_SOCKET, SETTINGS, STORE};
use fangate_service::control::{self, MapReload, MapUpgrade, NoAnswer, Request};
use rustix::process::Pid;
use serde_json::Value;

use super::build::Program;
use super::processes::{Group, Process};

/// These override `map.toml`, which may name a live site's database, gateways and ports.
const LOCAL_SETTINGS: [&str; 11] = [
    "--store-password=",
    "--store-ca=",
    "--nats-url=",
    "--nats-credentials=",
    "--nats-ca=",
    "--nats-certificate=",
    "--nats-key=",
    "--metrics-listen=127.0.0.1:0",
    "--takeover=false",
    "--log-format=text",
    "--drop-fields=*",
];
const LOG_LEVEL: &str = "FANGATE_LOG_LEVEL";
/// A game answers between two ticks, so one that takes this long is stuck in a tick.
const STUCK_TIMEOUT: Duration = Duration::from_secs(10);
/// This is longer than the time that a game gives its successor to start.
const ORDER_TIMEOUT: Duration = Duration::from_secs(90);

/// The parts of the game's status that `fangate dev` reads.
pub struct Status {
    /// The portals that lead to none of the game's maps, each as `town -> crypt`.
    pub portals_out: Vec<String>,
    pub maps: Vec<String>,
}

pub struct Game {
    pub program: Rc<Program>,
    /// The name of its first map, where tokens lead.
    pub map: String,
    /// When its process began to serve.
    pub since: Instant,
    process: Process,
}

impl Game {
    pub fn start(group: &Group, program: Rc<Program>, gateway: SocketAddr) -> Result<Self> {
        let (process, ready) = group.start_server(command(&program, gateway))?;
        let map = ready["name"].as_str().unwrap_or_default().to_owned();
        Ok(Self { program, map, since: Instant::now(), process })
    }

    /// Has the game read its settings and content again. An error means that the game has not decided.
    pub fn reload(&self, group: &Group) -> Result<MapReload> {
        let request = Request::Reload { keys: None, return_refusal: true };
        let answer = call(group, request, ORDER_TIMEOUT)??;
        serde_json::from_value(answer)
            .context("the game's answer is not one that `fangate dev` knows")
    }

    /// Hands the players to a new process of `program`.
    pub fn deploy(&mut self, group: &Group, program: Rc<Program>) -> Result<MapUpgrade> {
        let request = Request::Upgrade { keys: None, binary: Some(program.path().to_owned()) };
        let answer = call(group, request, ORDER_TIMEOUT)?.map_err(|error| {
            if error.is::<NoAnswer>() { error } else { anyhow!("the game's log above says why") }
        })?;
        let deployed: MapUpgrade = serde_json::from_value(answer.clone())?;
        let successor =
            Pid::from_raw(deployed.pid.try_into()?).context("the game named no successor")?;
        // The successor is a child of this process only once the old one has gone.
        self.process.await_exit();
        self.process.kill();
        self.process = Process::adopt(successor);
        self.program = program;
        self.since = Instant::now();
        if self.process.exit_status().is_none() {
            control::await_successor(Path::new(MAP_SOCKET), &answer);
        }
        Ok(deployed)
    }

    pub fn status(&self, group: &Group) -> Result<Status> {
        let mut status = call(group, Request::Status, STUCK_TIMEOUT)??;
        let mut list = |key: &str| serde_json::from_value(status[key].take());
        Ok(Status { portals_out: list("portals_out")?, maps: list("maps")? })
    }

    /// Whether the game has stopped ticking, as it does when a rule loops for ever.
    pub fn is_stuck(&self, group: &Group) -> bool {
        let asked = Instant::now();
        self.status(group).is_err() && asked.elapsed() >= STUCK_TIMEOUT
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.process.exit_status()
    }

    /// Tells the game to save every character and exit, and waits for that.
    pub fn stop(mut self) {
        self.process.stop();
    }

    pub fn kill(mut self) {
        self.process.kill();
    }
}

fn command(program: &Program, gateway: SocketAddr) -> Command {
    let mut command = Command::new(program.path());
    command.args(["--config", SETTINGS, &format!("--gateways={gateway}")]).args(LOCAL_SETTINGS);
    command.args(["--control-socket", MAP_SOCKET, "--link-key", LINK_KEY, "--store", STORE]);
    let settings = fangate_config::read_text(SETTINGS.as_ref()).unwrap_or_default();
    let settings = settings.parse::<toml::Table>().unwrap_or_default();
    let in_file = || Some(settings.get("log_level")?.as_str()?.to_owned());
    // At the default level each deploy's lines would bury the compiler's, and `off` would hide mistakes.
    if std::env::var(LOG_LEVEL).ok().or_else(in_file).is_none_or(|level| level == "off") {
        command.env(LOG_LEVEL, "warn");
    }
    command
}

/// The call has a thread of its own, so that Ctrl-C need not wait for the answer. The outer error says
/// that the wait was given up.
fn call(group: &Group, request: Request, timeout: Duration) -> Result<Result<Value>> {
    let (sender, answer) = mpsc::channel();
    let ask = move || drop(sender.send(control::call(Path::new(MAP_SOCKET), &request)));
    std::thread::Builder::new().name("control".into()).spawn(ask)?;
    group.wait_for(timeout, || answer.try_recv().ok())
}
