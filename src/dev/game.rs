//! The game's process: starting it, and giving it orders through its control socket.

use std::net::SocketAddr;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::rc::Rc;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fangate_service::control::{self, Request};
use rustix::process::Pid;
use serde_json::Value;

use super::build::Program;
use super::processes::{Group, Process};
use super::project::SETTINGS;

const SOCKET: &str = ".fangate/map.sock";
/// These beat `map.toml`, which may name a live site's database, gateways and ports.
const LOCAL_SETTINGS: [&str; 14] = [
    "--control-socket=.fangate/map.sock",
    "--link-key=.fangate/link.key",
    "--store=.fangate/store.db",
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
/// Longer than a game gives its successor.
const ORDER_TIMEOUT: Duration = Duration::from_secs(90);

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

    /// Fails if `program` could not start with the settings and the content as they are saved.
    pub fn check(group: &Group, program: &Program, gateway: SocketAddr) -> Result<()> {
        let mut command = command(program, gateway);
        command.arg("--check");
        group.run(command)
    }

    /// The stored fields that `program` lacks, each in quotes. A failure is left for the deploy to report.
    pub fn fields_dropped_by(group: &Group, program: &Program) -> Vec<String> {
        let mut command = Command::new(program.path());
        command.args(["store", "--store=.fangate/store.db", "check"]);
        let report = group.output_of(command).unwrap_or_default();
        let field = |line: &str| {
            Some(line.split_once("would drop ")?.1.split_once(". Records")?.0.to_owned())
        };
        report.lines().filter_map(field).collect()
    }

    /// Gives the game's account of what has changed.
    pub fn reload(&self, group: &Group) -> Result<Value> {
        call(group, Request::Reload { keys: None }, ORDER_TIMEOUT)
    }

    /// Hands the players to a new process of `program`. Gives how many characters went over.
    pub fn deploy(&mut self, group: &Group, program: Rc<Program>) -> Result<u64> {
        let request = Request::Upgrade { keys: None, binary: Some(program.path().to_owned()) };
        let answer = call(group, request, ORDER_TIMEOUT)?;
        let successor = answer["pid"].as_i64().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let successor = successor.context("the game named no successor")?;
        // The successor is a child of this process only once the old one has gone.
        self.process.await_exit();
        self.process.kill();
        self.process = Process::adopt(successor);
        self.program = program;
        self.since = Instant::now();
        if self.process.exit_status().is_none() {
            control::await_successor(Path::new(SOCKET), &answer);
        }
        Ok(answer["characters"].as_u64().unwrap_or_default())
    }

    /// The portals that lead to none of its maps, each as `town -> crypt`, and the names of those maps.
    pub fn stray_portals(&self, group: &Group) -> (Vec<String>, Vec<String>) {
        let status = call(group, Request::Status, STUCK_TIMEOUT).unwrap_or_default();
        let list = |key: &str| serde_json::from_value(status[key].clone()).unwrap_or_default();
        (list("portals_out"), list("maps"))
    }

    /// Whether it has stopped ticking, as it does when a rule loops for ever.
    pub fn is_stuck(&self, group: &Group) -> bool {
        let asked = Instant::now();
        call(group, Request::Status, STUCK_TIMEOUT).is_err() && asked.elapsed() >= STUCK_TIMEOUT
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.process.exit_status()
    }

    /// Has it save every character and exit.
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
    let settings = fangate_config::read_text(SETTINGS.as_ref()).unwrap_or_default();
    let settings = settings.parse::<toml::Table>().unwrap_or_default();
    let in_file = || Some(settings.get("log_level")?.as_str()?.to_owned());
    // At the default level each deploy's lines would bury the compiler's, and `off` would hide mistakes.
    if std::env::var(LOG_LEVEL).ok().or_else(in_file).is_none_or(|level| level == "off") {
        command.env(LOG_LEVEL, "warn");
    }
    command
}

/// The call has a thread of its own, so that Ctrl-C need not wait for the answer.
fn call(group: &Group, request: Request, timeout: Duration) -> Result<Value> {
    let (sender, answer) = mpsc::channel();
    let ask = move || drop(sender.send(control::call(Path::new(SOCKET), &request)));
    std::thread::Builder::new().name("control".into()).spawn(ask)?;
    group.wait_for(timeout, || answer.try_recv().ok())?
}
