//! The Node process in which the real JavaScript map client plays. `players.js` describes their lines.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::map_client;

/// The scripts import the client by its place in the repository, so the folder repeats that.
const SCRIPT_FOLDER: &str = "bench/src/map/fair";
const SCRIPTS: [(&str, &str); 4] = [
    ("network.js", include_str!("network.js")),
    ("players.js", include_str!("players.js")),
    ("screen.js", include_str!("screen.js")),
    ("scripts.js", include_str!("scripts.js")),
];

/// A kind and a payload.
pub(super) type Message = (u32, Vec<u8>);

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Script {
    Attacker,
    Bruiser,
    Dodger,
}

#[derive(Serialize)]
pub(super) struct Setup {
    pub script: Script,
    pub seed: usize,
    pub round_trip_ms: u32,
    pub jitter_ms: u32,
}

/// What the map sent one player in a tick.
#[derive(Serialize)]
pub(super) struct News {
    pub messages: Vec<Message>,
    pub is_urgent: bool,
}

/// Whether one blow hit on the player's screen, and on the map.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Verdict {
    pub skill: String,
    pub screen: bool,
    pub map: bool,
    pub delay_ms: Option<f64>,
}

pub(super) struct Players {
    node: Child,
    output: BufReader<ChildStdout>,
    _folder: TempDir,
}

impl Players {
    pub fn start(setups: &[Setup]) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("package.json"), r#"{ "type": "module" }"#)?;
        for (place, files) in [("protocol/js", map_client::MODULES), (SCRIPT_FOLDER, &SCRIPTS)] {
            let place = folder.path().join(place);
            fs::create_dir_all(&place)?;
            for (name, text) in files {
                fs::write(place.join(name), text)?;
            }
        }
        let mut node = Command::new("node")
            .arg(folder.path().join(SCRIPT_FOLDER).join("players.js"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start `node`, which runs the map client; install Node 20 or later")?;
        let output = BufReader::new(node.stdout.take().expect("it is piped"));
        let mut players = Self { node, output, _folder: folder };
        players.write(&setups)?;
        Ok(players)
    }

    /// Sends each player its news, and returns what reaches the map from each before the next tick.
    pub fn play_tick(&mut self, news: &[News]) -> Result<Vec<Vec<Message>>> {
        self.write(&news)?;
        self.read()
    }

    /// The verdicts of each player.
    pub fn finish(mut self) -> Result<Vec<Vec<Verdict>>> {
        self.node.stdin = None;
        self.read()
    }

    fn write(&mut self, value: &impl Serialize) -> Result<()> {
        let mut line = serde_json::to_vec(value)?;
        line.push(b'\n');
        let input = self.node.stdin.as_mut().expect("it is open until the end");
        input.write_all(&line).context("`node` has stopped")
    }

    fn read<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut line = String::new();
        ensure!(self.output.read_line(&mut line)? > 0, "`node` has stopped");
        serde_json::from_str(&line).context("cannot read the players' answer")
    }
}

impl Drop for Players {
    fn drop(&mut self) {
        // Either fails only if the process has already ended.
        let _ = self.node.kill();
        let _ = self.node.wait();
    }
}
