//! `fangate dev`, on the example game.
//!
//! A real project's first build takes minutes, and `.ci/project` waits for one. Here a script stands
//! in for Cargo. It "compiles" `src/main.rs`, which is a shell script that runs the example game.

mod network;
mod page;
mod processes;
mod saves;

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::map::Player;
use crate::support::operator::{ctl, printed};
use crate::support::{Client, Process, eventually, fangate};

static GAME: LazyLock<PathBuf> = LazyLock::new(crate::example_game::build_game);

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/mapserver/example");
const CARGO: &str = r#"#!/bin/sh
cp src/main.rs target/read
echo "$@" >>target/runs
while [ -e target/hold ]; do sleep 0.02; done
if grep -q TYPO target/read; then echo 'error[E0425]: cannot find value `TYPO`' >&2; exit 101; fi
cmp -s target/read target/game || { chmod +x target/read; mv target/read target/game; }
echo '{"reason": "compiler-artifact", "target": {}, "executable": "target/game"}'
"#;

struct Project {
    folder: TempDir,
}

impl Project {
    fn new() -> Self {
        let project = Self { folder: TempDir::with_prefix("my game ").unwrap() };
        for folder in ["src", "web", "content", "target"] {
            std::fs::create_dir(project.path(folder)).unwrap();
        }
        for file in Path::new(EXAMPLE).join("content").read_dir().unwrap().map(Result::unwrap) {
            std::fs::copy(file.path(), project.path("content").join(file.file_name())).unwrap();
        }
        std::fs::copy(Path::new(EXAMPLE).join("map.toml"), project.path("map.toml")).unwrap();
        project.write("Cargo.toml", "");
        project.write("web/index.html", "<!doctype html><title>Mine</title>");
        project.write("target/cargo", CARGO);
        let executable = PermissionsExt::from_mode(0o755);
        std::fs::set_permissions(project.path("target/cargo"), executable).unwrap();
        project.save_rules("", 1);
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    /// Saves as most editors do, by renaming a new file over the old.
    fn save(&self, name: &str, text: &str) {
        let temporary = format!("{name}.tmp");
        self.write(&temporary, text);
        std::fs::rename(self.path(&temporary), self.path(name)).unwrap();
    }

    fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert!(text.contains(old), "{name} has no {old:?}");
        self.save(name, &text.replacen(old, new, 1));
    }

    /// The game's status tells versions apart by their number of workers.
    fn save_rules(&self, first: &str, version: u64) {
        let game = GAME.display();
        let run = format!("FANGATE_WORKERS={version} FANGATE_LINGER=0s exec '{game}' \"$@\"");
        self.save("src/main.rs", &format!("#!/bin/sh\n{first}\n{run}\n"));
    }

    fn command(&self, flags: &str) -> Command {
        let mut command = fangate();
        command.current_dir(self.folder.path()).env("CARGO", self.path("target/cargo"));
        command.arg("dev").args(flags.split_whitespace());
        command
    }

    /// Waits for nothing.
    fn launch(&self, flags: &str) -> Dev {
        Dev { process: Process::spawn(self.command(flags).arg("--port=0")), heard: 0 }
    }

    fn start(&self, flags: &str) -> Dev {
        let mut dev = self.launch(flags);
        dev.hear("Ctrl-C stops it");
        dev
    }

    fn status(&self) -> Value {
        let status = printed(ctl(&self.path(".fangate/map.sock"), "status --json"));
        serde_json::from_str(&status).unwrap()
    }

    /// How many processes work in its folder.
    fn processes(&self) -> usize {
        let folder = self.folder.path().canonicalize().unwrap();
        let processes = std::fs::read_dir("/proc").unwrap().flatten();
        processes
            .filter(|it| it.path().join("cwd").read_link().is_ok_and(|it| it == folder))
            .count()
    }
}

struct Dev {
    process: Process,
    /// How much of its log has been waited for.
    heard: usize,
}

impl Dev {
    /// Waits until it says these words, after those that were last waited for.
    #[track_caller]
    fn hear(&mut self, words: &str) {
        let find = || self.process.log()[self.heard..].find(words);
        eventually(words, || find().is_some());
        self.heard += find().unwrap() + words.len();
    }

    fn address(&self) -> SocketAddr {
        let log = self.process.log();
        let url = log.split_once("Play at http://").unwrap().1;
        url.split_once('/').unwrap().0.parse().unwrap()
    }

    /// The head and the body. Each of `headers` ends in CRLF.
    fn request(&self, target: &str, headers: &str) -> (String, String) {
        let mut stream = TcpStream::connect(self.address()).unwrap();
        stream.write_all(format!("GET {target} HTTP/1.1\r\n{headers}\r\n").as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head.into(), body.into())
    }

    fn get(&self, target: &str) -> (String, String) {
        self.request(target, &format!("Host: {}\r\n", self.address()))
    }

    fn login(&self, query: &str) -> Value {
        serde_json::from_str(&self.get(&format!("/login?{query}")).1).unwrap()
    }

    fn play(&self, query: &str) -> Player {
        let login = self.login(query);
        let [address, key, token] =
            ["address", "public_key", "token"].map(|name| login[name].as_str().unwrap());
        let client = Client::log_in(address.parse().unwrap(), &key.parse().unwrap(), token);
        let mut player = Player::of(client.unwrap());
        player.until(|player| player.view.own().is_some());
        player
    }

    fn stop(mut self) {
        self.process.signal(Signal::INT);
        assert!(self.process.wait().success());
    }
}

/// Waits until the player, on the connection that it had, is in the world of a new process.
fn await_return(player: &mut Player) {
    player.until(|player| player.route_down.is_some() && player.view.own().is_some());
    player.route_down = None;
}
