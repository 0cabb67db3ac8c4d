//! A folder that the release's `fangate init` wrote, and either side's servers in it.

use std::net::SocketAddr;
use std::ops::RangeBounds;
use std::path::{Path, PathBuf};
use std::process::Command;

use fangate_backend::Backend;
use fangate_client::{Client, Event};
use serde_json::Value;
use tempfile::TempDir;

use super::program::{Program, Side, output_of};
use crate::support::eventually;
use crate::support::operator::{Successor, get};
use crate::support::sdk::{hear, linked};

const FREE_PORTS: &str = "--listen 127.0.0.1:0 --websocket-listen 127.0.0.1:0 \
    --backend-listen 127.0.0.1:0 --metrics-listen 127.0.0.1:0";
/// The machine may be slow, so no deadline is near.
const DISTANT_DEADLINES: &str = "--handshake-timeout 5m --idle-timeout 5m --link-timeout 5m \
    --stall-timeout 5m --transfer-timeout 5m --upgrade-timeout 1m --max-upgrade-pause 1m";

pub struct Site {
    folder: TempDir,
}

impl Site {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        output_of(Side::Released.fangate("init").arg(folder.path()));
        Self { folder }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn key(&self, file: &str) -> String {
        std::fs::read_to_string(self.folder().join(file)).unwrap().trim().into()
    }

    /// A command that runs in the folder. `arguments` are split at spaces.
    pub fn fangate(&self, side: Side, arguments: &str) -> Command {
        let mut command = side.fangate(arguments);
        command.current_dir(self.folder());
        command
    }

    /// The release's token, whose route `world` leads to `oman` and `chat` to `chat`. It starts in
    /// the channel `news`.
    pub fn token(&self, user: &str) -> String {
        let arguments = format!("token --config gateway.toml --user {user} --channel news");
        output_of(&mut self.fangate(Side::Released, &arguments)).trim().into()
    }

    pub fn gateway(&self, side: Side, flags: &str) -> Gateway<'_> {
        let control_socket = self.folder().join(format!("{}.sock", fastrand::u32(..)));
        let settings =
            format!("--config gateway.toml --workers 2 {FREE_PORTS} {DISTANT_DEADLINES}");
        let mut command = self.fangate(side, &format!("gateway {settings} {flags}"));
        let mut program = Program::start(command.arg("--control-socket").arg(&control_socket));
        let ready = program.next_json();
        let address = |value: &Value| value.as_str().unwrap().parse().unwrap();
        Gateway {
            site: self,
            address: address(&ready["listen"][0]),
            websocket_address: address(&ready["websocket_listen"][0]),
            link_address: address(&ready["backend_listen"][0]),
            metrics_address: address(&ready["metrics_listen"]),
            control_socket,
            ready,
            successors: Vec::new(),
            program,
        }
    }

    /// Runs `server` as the map `name` of `tests/compat`, and waits for its first link. Its control
    /// socket is `<name>.sock`.
    pub fn map(&self, mut server: Command, name: &str, flags: &str) -> Program {
        for file in ["den", name] {
            server.arg("--content").arg(Side::Current.source(&format!("tests/compat/{file}.toml")));
        }
        let settings = format!(
            "--config map.toml --workers 2 --linger 1h --metrics-listen 127.0.0.1:0 \
            --control-socket {name}.sock {flags}"
        );
        server.args(settings.split_whitespace()).current_dir(self.folder());
        let mut program = Program::start(&mut server);
        assert_eq!(program.next_json()["name"], name);
        program
    }
}

pub struct Gateway<'a> {
    site: &'a Site,
    pub address: SocketAddr,
    pub websocket_address: SocketAddr,
    pub link_address: SocketAddr,
    pub metrics_address: SocketAddr,
    control_socket: PathBuf,
    /// The line that it printed when it started.
    pub ready: Value,
    successors: Vec<Successor>,
    /// The first process, which an upgrade ends.
    pub program: Program,
}

impl Gateway<'_> {
    /// What leads a map server here.
    pub fn map_flags(&self) -> String {
        format!("--gateways {}", self.link_address)
    }

    /// `side`'s bench tool, aimed here.
    pub fn bench(&self, side: Side, arguments: &str) -> Program {
        let target = format!("--target {} --target-link {}", self.address, self.link_address);
        let arguments = format!("bench {arguments} --json --config gateway.toml {target}");
        Program::start(&mut self.site.fangate(side, &arguments))
    }

    pub fn backend_builder(&self, name: &str) -> fangate_backend::Builder {
        let key = self.site.key("link.key").parse().unwrap();
        Backend::builder(name).gateways([self.link_address]).key(key)
    }

    /// A backend on the current SDK that has linked.
    pub fn backend(&self, name: &str) -> Backend {
        linked(self.backend_builder(name), 1)
    }

    pub fn client_builder(&self, user: &str) -> fangate_client::Builder {
        let key = self.site.key("gateway.pub").parse().unwrap();
        Client::builder(self.address, key, &self.site.token(user))
    }

    /// A client on the current SDK that has logged in.
    pub fn client(&self, user: &str) -> Client {
        logged_in(self.client_builder(user))
    }

    /// The answer to `side`'s `fangate ctl`.
    #[track_caller]
    pub fn ctl(&self, side: Side, arguments: &str) -> Value {
        serde_json::from_str(&output_of(&mut self.ctl_command(side, arguments))).unwrap()
    }

    fn ctl_command(&self, side: Side, arguments: &str) -> Command {
        let mut command = side.fangate(&format!("ctl --json {arguments}"));
        command.arg("--socket").arg(&self.control_socket);
        command
    }

    /// Upgrades it to the current binary, on the order of `side`'s `fangate ctl`.
    #[track_caller]
    pub fn upgrade(&mut self, side: Side) {
        let mut order = self.ctl_command(side, "upgrade");
        let answer = output_of(order.arg("--binary").arg(Side::Current.binary()));
        self.successors.push(Successor::of(&serde_json::from_str(&answer).unwrap()));
        assert_eq!(self.ctl(side, "status")["version"], env!("CARGO_PKG_VERSION"));
    }

    /// A metric without its `fangate_` prefix.
    pub fn metric(&self, name: &str) -> u64 {
        let (_, page) = get(self.metrics_address, "/metrics");
        let prefix = format!("fangate_{name} ");
        let value = page.lines().find_map(|line| line.strip_prefix(&prefix));
        value.unwrap_or_else(|| panic!("no {name} in\n{page}")).parse().unwrap()
    }

    #[track_caller]
    pub fn await_metric(&self, name: &str, wanted: impl RangeBounds<u64> + std::fmt::Debug) {
        eventually(&format!("{name} in {wanted:?}"), || wanted.contains(&self.metric(name)));
    }
}

#[track_caller]
pub fn logged_in(builder: fangate_client::Builder) -> Client {
    let mut client = builder.start().unwrap();
    match hear(&mut client) {
        Event::Connected(_) => client,
        other => panic!("expected a login, heard {other:?}"),
    }
}
