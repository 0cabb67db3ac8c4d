//! Runs `protocol/scenarios.toml` over real sockets, on the Rust client or on any other.

mod gateway;
mod listener;
mod player;
mod rust_player;
mod steps;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::thread;

use anyhow::Context;
use fangate_client::Reason;
use serde::Deserialize;

use crate::player::{PlayerProcess, Players};
use crate::rust_player::RustPlayers;
use crate::steps::{Run, parse_reason};

/// A browser delays its WebSockets when many more than this connect at once.
const SCENARIOS_AT_ONCE: usize = 8;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    reasons: BTreeMap<String, Vec<String>>,
    scenario: Vec<Scenario>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Scenario {
    name: String,
    /// Groups of reasons.
    #[serde(default)]
    each: Vec<String>,
    steps: String,
}

impl File {
    fn read() -> Self {
        toml::from_str(include_str!("../../../scenarios.toml")).unwrap()
    }

    /// Every scenario, once for each of its reasons.
    fn expand(&self) -> Vec<Scenario> {
        let mut all = Vec::new();
        for scenario in &self.scenario {
            if scenario.each.is_empty() {
                all.push(scenario.clone());
            }
            for reason in scenario.each.iter().flat_map(|group| &self.reasons[group]) {
                let name = format!("{}: {reason}", scenario.name);
                let steps = scenario.steps.replace("REASON", reason);
                all.push(Scenario { name, each: Vec::new(), steps });
            }
        }
        all
    }
}

fn follow(number: u8, scenario: &Scenario, players: &dyn Players) -> anyhow::Result<()> {
    let mut run = Run::new(number, players)?;
    for step in scenario.steps.lines().map(str::trim) {
        run.take_step(step).with_context(|| format!("at \"{step}\""))?;
    }
    Ok(())
}

fn follow_all(players: &dyn Players) {
    let scenarios = File::read().expand();
    let waiting = Mutex::new(scenarios.iter().enumerate());
    let next = || waiting.lock().unwrap().next();
    let failures = Mutex::new(Vec::new());
    thread::scope(|scope| {
        for _ in 0..SCENARIOS_AT_ONCE {
            scope.spawn(|| {
                while let Some((number, scenario)) = next() {
                    if let Err(error) = follow(number.try_into().unwrap(), scenario, players) {
                        failures.lock().unwrap().push(format!("{}: {error:#}", scenario.name));
                    }
                }
            });
        }
    });
    let failures = failures.into_inner().unwrap();
    let count = format!("{} of {} scenarios", failures.len(), scenarios.len());
    assert!(failures.is_empty(), "{count} failed:\n{}", failures.join("\n"));
}

#[test]
fn the_rust_client_follows_every_scenario() {
    follow_all(&RustPlayers);
}

#[test]
#[ignore = "needs another client's program in FANGATE_PLAYER, which .ci/scenarios sets"]
fn another_client_follows_every_scenario() {
    let command = std::env::var("FANGATE_PLAYER").expect("FANGATE_PLAYER is not set");
    follow_all(&PlayerProcess::start(&command).unwrap());
}

#[test]
fn every_reason_is_in_one_group() {
    let file = File::read();
    for reason in Reason::ALL {
        let names = file.reasons.values().flatten();
        let count = names.filter(|name| parse_reason(name).unwrap() == *reason).count();
        assert_eq!(count, 1, "{reason} is in {count} groups of protocol/scenarios.toml");
    }
}
