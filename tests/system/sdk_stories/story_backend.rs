//! A backend that decides nothing: it carries out a story's commands, and reports its SDK's events.
//!
//! Both are JSON objects, such as `{"do": "send", "user": "ann", "kind": 1, "payload": "hi"}` and
//! `{"event": "detached", "user": "ann", "reason": 8, "origin": "gateway"}`. They name a client by its
//! user. `rust_backend.rs` has every one. A program in another language reads and writes one a line.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Instant;

use serde_json::{Value, json};

use super::rust_backend;
use crate::support::{Gateway, PATIENCE};

#[derive(Clone, Copy)]
pub enum Sdk {
    Rust,
    Node,
    Dotnet,
}

pub struct StoryBackend {
    pub name: &'static str,
    commands: Sender<Value>,
    events: Receiver<Value>,
    program: Option<Child>,
}

impl StoryBackend {
    /// A backend that has been linked to each of `gateways`.
    #[track_caller]
    pub fn link(sdk: Sdk, name: &'static str, gateways: &[&Gateway]) -> Self {
        Self::link_with(sdk, name, gateways, json!({}))
    }

    /// `options` are further fields of the command `start`, or replace some.
    #[track_caller]
    pub fn link_with(sdk: Sdk, name: &'static str, gateways: &[&Gateway], options: Value) -> Self {
        let (commands, commands_end) = mpsc::channel();
        let (events_end, events) = mpsc::channel();
        let program = match sdk {
            Sdk::Rust => {
                thread::spawn(move || rust_backend::run(&commands_end, &events_end));
                None
            }
            Sdk::Node => Some(spawn("FANGATE_STORY_NODE", commands_end, events_end)),
            Sdk::Dotnet => Some(spawn("FANGATE_STORY_DOTNET", commands_end, events_end)),
        };
        let mut backend = Self { name, commands, events, program };
        let key = std::fs::read_to_string(gateways[0].folder().join("link.key")).unwrap();
        let addresses: Vec<_> = gateways.iter().map(|it| it.backend_address()).collect();
        let mut start = json!({ "do": "start", "name": name, "key": key, "gateways": addresses });
        start.as_object_mut().unwrap().extend(options.as_object().unwrap().clone());
        backend.command(start);
        let links: Vec<_> =
            addresses.iter().map(|it| json!({ "event": "linkUp", "gateway": it })).collect();
        backend.expect_in_any_order(&links);
        backend
    }

    #[track_caller]
    pub fn command(&self, command: Value) {
        self.commands.send(command).expect("the backend has ended");
    }

    /// The next event must have each field of `wanted`.
    #[track_caller]
    pub fn expect(&mut self, wanted: Value) {
        self.expect_in_any_order(&[wanted]);
    }

    /// Gives the first event that has each field of `wanted`.
    #[track_caller]
    pub fn skip_to(&mut self, wanted: Value) -> Value {
        let deadline = Instant::now() + PATIENCE;
        let next =
            || self.events.recv_timeout(deadline.checked_duration_since(Instant::now())?).ok();
        let found = std::iter::from_fn(next).find(|event| has_fields(event, &wanted));
        found.unwrap_or_else(|| panic!("the backend never reported {wanted}"))
    }

    #[track_caller]
    pub fn expect_in_any_order(&mut self, wanted: &[Value]) {
        let mut missing = wanted.to_vec();
        while !missing.is_empty() {
            let Ok(event) = self.events.recv_timeout(PATIENCE) else {
                panic!("the backend never reported {}", json!(missing));
            };
            let Some(index) = missing.iter().position(|wanted| has_fields(&event, wanted)) else {
                panic!("expected one of {}, and the backend reported {event}", json!(missing));
            };
            missing.remove(index);
        }
    }
}

impl Drop for StoryBackend {
    fn drop(&mut self) {
        if let Some(program) = &mut self.program {
            let _ = program.kill();
            let _ = program.wait();
        }
    }
}

fn has_fields(event: &Value, wanted: &Value) -> bool {
    wanted.as_object().unwrap().iter().all(|(name, value)| event[name] == *value)
}

/// Starts the command line that is in the environment's `variable`.
fn spawn(variable: &str, commands: Receiver<Value>, events: Sender<Value>) -> Child {
    let line =
        std::env::var(variable).unwrap_or_else(|_| panic!("set {variable}, as the job does"));
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command.args(words).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut program = command.spawn().unwrap();
    let mut input = program.stdin.take().unwrap();
    let output = BufReader::new(program.stdout.take().unwrap());
    thread::spawn(move || {
        commands.iter().try_for_each(|command| input.write_all(format!("{command}\n").as_bytes()))
    });
    thread::spawn(move || {
        let mut lines = output.lines().map_while(Result::ok);
        lines.try_for_each(|line| events.send(line.parse().unwrap_or(Value::String(line))))
    });
    program
}
