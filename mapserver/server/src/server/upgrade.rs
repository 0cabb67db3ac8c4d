//! `fangate ctl upgrade`: this process starts its successor, which takes the links over.
//!
//! The characters pass through the store, as in any takeover. Beside that the two exchange one line of
//! JSON each way, on the successor's standard input: the lent keys, and then its [`Word`]. Any two
//! releases may meet here, so those lines only ever gain fields.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use fangate_config::credentials;
use fangate_service::control::{Caller, Keys};
use fangate_service::systemd;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Server;

/// Set for a process that is a successor.
const VARIABLE: &str = "FANGATE_TAKE_OVER";
/// For a successor to read its content, open the store and link.
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// Once it has one gateway, for it to get the others.
const LINK_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
struct Offer {
    keys: Keys,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Word {
    Linked { version: String },
    Failed { why: String },
}

/// The successor's end.
pub(crate) struct Predecessor(UnixStream);

impl Predecessor {
    /// Takes its keys, if there is one.
    pub fn meet() -> Result<Option<Self>> {
        if std::env::var_os(VARIABLE).is_none() {
            return Ok(None);
        }
        let stream = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
        // The parser's error could quote a key.
        let offer = serde_json::from_str(&read_line(&stream)?).ok();
        let Offer { keys } = offer
            .with_context(|| format!("{VARIABLE} is set, but no map server started this one"))?;
        credentials::try_with(keys, || Ok(Some(Self(stream))))
    }

    pub fn tell_failure(&self, error: &anyhow::Error) {
        let _ = write_line(&self.0, &Word::Failed { why: format!("{error:#}") });
    }

    /// A predecessor that has gone needs no word.
    pub fn tell_linked(self) {
        let _ = write_line(&self.0, &Word::Linked { version: env!("CARGO_PKG_VERSION").into() });
    }
}

fn read_line(stream: &UnixStream) -> std::io::Result<String> {
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line)?;
    Ok(line)
}

fn write_line(mut stream: &UnixStream, message: &impl Serialize) -> std::io::Result<()> {
    stream.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

struct Successor {
    pid: u32,
    version: String,
    linked_at: Instant,
}

/// Starts the successor, and waits until it has the players or is gone.
fn launch(keys: Keys, binary: Option<PathBuf>) -> Result<Successor> {
    let mut arguments = std::env::args_os();
    let started_by = arguments.next().unwrap_or_default();
    let binary = binary.unwrap_or(started_by.into());
    let (stream, theirs) = UnixStream::pair()?;
    stream.set_read_timeout(Some(START_TIMEOUT))?;
    stream.set_write_timeout(Some(START_TIMEOUT))?;
    let mut process = Command::new(&binary)
        .args(arguments)
        .env(VARIABLE, "1")
        .stdin(OwnedFd::from(theirs))
        .spawn()
        .with_context(|| format!("cannot start {}", binary.display()))?;
    let offer = Offer { keys: keys.or_else(credentials::lent) };
    let line = write_line(&stream, &offer).and_then(|()| read_line(&stream));
    let word = line.as_ref().ok().and_then(|line| serde_json::from_str(line).ok());
    if let Some(Word::Linked { version }) = word {
        systemd::name_successor(process.id());
        return Ok(Successor { pid: process.id(), version, linked_at: Instant::now() });
    }
    let _ = process.kill();
    let status = process.wait()?;
    match (word, line) {
        (Some(Word::Failed { why }), _) => bail!("the new process says: {why}"),
        (_, Err(error)) if error.kind() == std::io::ErrorKind::WouldBlock => {
            bail!("the new process did not link within {START_TIMEOUT:?}")
        }
        _ => bail!("the new process ended with {status}; see the map's log"),
    }
}

pub(super) struct Upgrade {
    caller: Caller,
    /// How many there were when it began.
    characters: u32,
    /// Present exactly until `outcome` is.
    launch: Option<JoinHandle<Result<Successor>>>,
    outcome: Option<Result<Successor>>,
}

impl Upgrade {
    pub fn is_decided(&self) -> bool {
        self.outcome.is_some()
    }

    pub fn has_succeeded(&mut self) -> bool {
        if let Some(launch) = self.launch.take_if(|launch| launch.is_finished()) {
            self.outcome = Some(
                launch.join().unwrap_or_else(|_| Err(anyhow!("starting the new process panicked"))),
            );
        }
        matches!(self.outcome, Some(Ok(_)))
    }

    /// Answers the operator once this process has stopped, and gives its exit status.
    pub fn conclude(self, stored: Result<()>) -> Result<()> {
        let outcome =
            self.outcome.unwrap_or_else(|| Err(anyhow!("the map was stopped during the upgrade")));
        let answer = stored.and(outcome).map(|Successor { pid, version, linked_at }| {
            let pause_ms = linked_at.elapsed().as_millis() as u64;
            json!({ "pid": pid, "version": version, "characters": self.characters, "pause_ms": pause_ms })
        });
        let status = answer.as_ref().map(drop).map_err(|error| anyhow!("{error:#}"));
        self.caller.answer(answer);
        status
    }
}

impl Server {
    pub(super) fn start_upgrade(&mut self, keys: Keys, binary: Option<PathBuf>, caller: Caller) {
        let launch = match &self.store {
            None => Err(anyhow!(
                "characters pass to a new process through the `store`, which this map lacks; restart it"
            )),
            Some(store) if self.worlds.is_store_down() => {
                Err(anyhow!("the store is down: {}", store.health()))
            }
            Some(_) => {
                let thread = std::thread::Builder::new().name("upgrade".into());
                thread.spawn(move || launch(keys, binary)).map_err(Into::into)
            }
        };
        match launch {
            Ok(launch) => {
                self.upgrade = Some(Upgrade {
                    caller,
                    characters: self.worlds.players(),
                    launch: Some(launch),
                    outcome: None,
                })
            }
            Err(error) => caller.answer(Err(error)),
        }
    }

    pub(super) fn advance_upgrade(&mut self) {
        let Some(upgrade) = &mut self.upgrade else { return };
        let has_failed = !upgrade.has_succeeded() && upgrade.is_decided();
        // A successor that died after it had taken the links leaves this process nothing to go on with.
        if has_failed
            && !self.links.are_all_replaced(&self.settings.gateways)
            && let Some(Upgrade { caller, outcome: Some(Err(error)), .. }) = self.upgrade.take()
        {
            let error = error.context("the upgrade failed, and the old process goes on");
            tracing::error!("{error:#}");
            caller.answer(Err(error));
        }
    }

    /// Whether the process should stop, since others have its players.
    pub(super) fn is_replaced(&self) -> bool {
        let has_no_link = self.links.are_all_replaced(&self.settings.gateways);
        match &self.upgrade {
            None => has_no_link,
            // A gateway that is down never says that it has been taken over.
            Some(Upgrade { outcome: Some(Ok(successor)), .. }) => {
                self.links.are_all_down() || successor.linked_at.elapsed() >= LINK_TIMEOUT
            }
            Some(upgrade) => has_no_link && upgrade.is_decided(),
        }
    }
}
