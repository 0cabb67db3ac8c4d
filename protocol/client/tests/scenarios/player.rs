//! The clients under test, which take commands and report events as lines of text.
//!
//! Another language's client needs a small program that serves many clients at once. It first prints
//! its transport, `noise` or `websocket`, and ends with its input. Each further line, in both
//! directions, starts with a number that names a client.
//!
//! | Command | The client |
//! |---|---|
//! | `start ADDRESSES KEY TOKEN ATTEMPTS` | starts, with a first delay of 50 ms. `ADDRESSES` has commas, and 0 attempts is no limit |
//! | `send ROUTE KIND BYTES` | sends so many zeros, and prints `send ok` or `send` and the cause |
//! | `close` | leaves, and has 10 s for it |
//!
//! | `TOKEN` | Is |
//! |---|---|
//! | `fixed` | the text `a.b.c` |
//! | `fresh` | a function that gives that |
//! | `failing`, `garbled` | one whose first call fails, or gives an error page |
//! | `slow` | one that takes 600 ms, with a time-out of 200 ms |
//!
//! An event is its name in snake case, and then the reason's code or the message's kind if it has one.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::{Context, bail};

use crate::listener::Transport;
use crate::steps::Input;

/// Sends one command to a client.
pub type Player = Box<dyn FnMut(&str)>;

pub trait Players: Sync {
    fn transport(&self) -> Transport;

    /// A client that has not started yet, whose lines go to `inputs`.
    fn add(&self, number: u8, inputs: Sender<Input>) -> Player;
}

pub struct PlayerProcess {
    child: Child,
    transport: Transport,
    /// `None` once the process has been told to end.
    commands: Arc<Mutex<Option<ChildStdin>>>,
    listeners: Arc<Mutex<HashMap<u8, Sender<Input>>>>,
}

impl PlayerProcess {
    /// Runs a shell command in the repository's root.
    pub fn start(command: &str) -> anyhow::Result<Self> {
        let mut child = Command::new("sh")
            .args(["-c", command])
            .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let transport = match &*lines.next().context("the player printed nothing")?? {
            "noise" => Transport::Noise,
            "websocket" => Transport::WebSocket,
            other => bail!("the player printed {other:?} in place of its transport"),
        };
        let listeners = Arc::new(Mutex::new(HashMap::<u8, Sender<Input>>::new()));
        let shared = listeners.clone();
        thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                let (number, said) = line.split_once(' ').expect("a line starts with a number");
                let listener = &shared.lock().unwrap()[&number.parse().unwrap()];
                // A client may speak after its scenario has ended.
                let _ = listener.send(Input::Player(said.into()));
            }
        });
        let commands = Arc::new(Mutex::new(child.stdin.take()));
        Ok(Self { child, transport, commands, listeners })
    }
}

impl Players for PlayerProcess {
    fn transport(&self) -> Transport {
        self.transport
    }

    fn add(&self, number: u8, inputs: Sender<Input>) -> Player {
        self.listeners.lock().unwrap().insert(number, inputs);
        let commands = self.commands.clone();
        Box::new(move |command| {
            let mut commands = commands.lock().unwrap();
            let line = format!("{number} {command}\n");
            commands.as_mut().unwrap().write_all(line.as_bytes()).expect("the player has ended");
        })
    }
}

impl Drop for PlayerProcess {
    fn drop(&mut self) {
        if let Ok(mut commands) = self.commands.lock() {
            *commands = None;
            self.child.wait().unwrap();
        }
    }
}
