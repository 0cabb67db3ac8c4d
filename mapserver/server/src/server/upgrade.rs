//! `fangate ctl upgrade`: this process starts its successor, which proves that it can run the maps and
//! then asks for their names.
//!
//! The characters pass through the store, as in any takeover. Beside that the two exchange one line of
//! JSON each way, on the successor's standard input: the [`Offer`], and then its [`Reply`]. Two releases
//! may meet here, so those lines only ever gain fields.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use fangate_config::credentials;
use fangate_map_world::records::Identity;
use fangate_map_world::{Ending, World};
use fangate_service::control::{Caller, Keys, MapUpgrade};
use fangate_service::systemd;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Server;

/// This variable is set for a process that is a successor.
const VARIABLE: &str = "FANGATE_TAKE_OVER";
/// How long a successor may take to read its content, load all that is in play, and link.
const START_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
struct Offer {
    keys: Keys,
    /// The store, realm and maps that the successor must have too. Release 0.2 does not send them.
    #[serde(default)]
    site: Option<Site>,
}

/// Where a process keeps its characters, and which maps it runs.
#[derive(Serialize, Deserialize)]
struct Site {
    store: i64,
    realm: String,
    maps: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reply {
    Linked(Successor),
    Failed { why: String },
}

/// What a successor says of itself once it has the links.
#[derive(Serialize, Deserialize)]
struct Successor {
    /// The predecessor fills this in, since it has started the process.
    #[serde(skip)]
    pid: u32,
    /// Fangate's version.
    version: String,
    #[serde(default)]
    game_version: Option<String>,
    #[serde(default)]
    dropped_fields: BTreeSet<String>,
}

/// The successor's connection to the process that has started it.
pub(crate) struct Predecessor {
    stream: UnixStream,
    site: Option<Site>,
    /// The stored fields that this process's rules will drop, for the operator who has asked for the upgrade.
    pub dropped_fields: BTreeSet<String>,
}

impl Predecessor {
    /// Reads the predecessor's offer, which has its keys. Returns `None` if this process is no successor.
    pub fn read_offer() -> Result<Option<Self>> {
        if std::env::var_os(VARIABLE).is_none() {
            return Ok(None);
        }
        let stream = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
        // The parser's error could quote a key.
        let offer = serde_json::from_str(&read_line(&stream)?).ok();
        let Offer { keys, site } = offer
            .with_context(|| format!("{VARIABLE} is set, but no map server started this one"))?;
        credentials::try_with(keys, || {
            Ok(Some(Self { stream, site, dropped_fields: BTreeSet::new() }))
        })
    }

    /// Makes sure that every player of the predecessor would find its map and its character in `world`.
    pub fn check_succession(&self, identity: &Identity, world: &World) -> Result<()> {
        let Some(site) = &self.site else { return Ok(()) };
        ensure!(
            site.store == identity.store,
            "its `store` is not the one that the running process writes to, so no character could follow"
        );
        ensure!(
            site.realm == identity.realm,
            "its `realm` is {:?}, and that of the running process is {:?}; changing it takes a restart",
            identity.realm,
            site.realm
        );
        let names = Vec::from_iter(world.names());
        if let Some(missing) = site.maps.iter().find(|map| !names.contains(&map.as_str())) {
            bail!(
                "it runs the maps {names:?}, so the players of {missing:?} would have none; renaming or \
                 removing a map takes a restart"
            );
        }
        Ok(())
    }

    pub fn tell_failure(&self, error: &anyhow::Error) {
        let _ = write_line(&self.stream, &Reply::Failed { why: format!("{error:#}") });
    }

    /// Tells the predecessor that this process is linked. A failure is ignored, since a predecessor that
    /// has gone need not be told.
    pub fn tell_linked(self, game_version: Option<&str>) {
        let successor = Successor {
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").into(),
            game_version: game_version.map(Into::into),
            dropped_fields: self.dropped_fields,
        };
        let _ = write_line(&self.stream, &Reply::Linked(successor));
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

/// Starts the successor, and waits until it has the players or is gone.
fn launch(offer: Offer, binary: Option<PathBuf>) -> Result<Successor> {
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
    let line = write_line(&stream, &offer).and_then(|()| read_line(&stream));
    let reply = line.as_ref().ok().and_then(|line| serde_json::from_str(line).ok());
    if let Some(Reply::Linked(successor)) = reply {
        systemd::name_successor(process.id());
        return Ok(Successor { pid: process.id(), ..successor });
    }
    let _ = process.kill();
    let status = process.wait()?;
    match (reply, line) {
        (Some(Reply::Failed { why }), _) => bail!("the new process says: {why}"),
        (_, Err(error)) if error.kind() == std::io::ErrorKind::WouldBlock => {
            bail!("the new process did not link within {START_TIMEOUT:?}")
        }
        _ => bail!("the new process ended with {status}; see the map's log"),
    }
}

pub(super) struct Upgrade {
    caller: Caller,
    /// How many characters there were when the upgrade began.
    characters: u32,
    step: Step,
}

enum Step {
    /// What the successor is to try loading was queued at this time of the world, and is not stored yet.
    Saving {
        time: u64,
        offer: Offer,
        binary: Option<PathBuf>,
    },
    Launching(JoinHandle<Result<Successor>>),
    Decided(Result<Successor>),
}

impl Upgrade {
    pub fn is_launching(&self) -> bool {
        matches!(self.step, Step::Launching(_))
    }

    /// Answers the operator once this process has stopped, and returns its exit status. `pause` is how long
    /// it took to hand everything over.
    pub fn conclude(self, stored: Result<()>, pause: Duration) -> Result<()> {
        let outcome = match self.step {
            Step::Decided(outcome) => outcome,
            _ => Err(anyhow!("the map was stopped during the upgrade")),
        };
        let answer = stored.and(outcome).map(|successor| {
            json!(MapUpgrade {
                pid: successor.pid,
                version: successor.version,
                game_version: successor.game_version,
                characters: self.characters,
                dropped_fields: successor.dropped_fields,
                pause_ms: pause.as_millis() as u64,
            })
        });
        let status = answer.as_ref().map(drop).map_err(|error| anyhow!("{error:#}"));
        self.caller.answer(answer);
        status
    }
}

impl Server {
    pub(super) fn start_upgrade(&mut self, keys: Keys, binary: Option<PathBuf>, caller: Caller) {
        if self.world.ending().is_some() || self.upgrade.is_some() {
            let error = anyhow!("the map is stopping, or is being upgraded already");
            tracing::error!("the upgrade failed: {error}");
            caller.answer(Err(error));
            return;
        }
        let Identity { store, realm, .. } = self.world.store_options().identity.clone();
        let maps = self.world.names().map(str::to_owned).collect();
        let site = Some(Site { store, realm, maps });
        let offer = Offer { keys: keys.or_else(credentials::lent), site };
        self.world.save_unsaved();
        let step = Step::Saving { time: self.world.time(), offer, binary };
        self.upgrade = Some(Upgrade { caller, characters: self.world.players(), step });
    }

    pub(super) fn advance_upgrade(&mut self) {
        let Some(Upgrade { caller, characters, step }) = self.upgrade.take() else { return };
        let is_ending = self.world.ending().is_some();
        match self.next_step(step) {
            // A successor that died after it had asked for the maps leaves nothing to go on with.
            Step::Decided(Err(error)) if !is_ending => {
                let error = error.context("the upgrade failed, and the old process goes on");
                tracing::error!("{error:#}");
                caller.answer(Err(error));
            }
            step => {
                if matches!(step, Step::Decided(Ok(_))) && !is_ending {
                    // The successor has the links without having asked the store for the names.
                    self.world.end(Ending::HandedOver);
                }
                self.upgrade = Some(Upgrade { caller, characters, step });
            }
        }
    }

    fn next_step(&self, step: Step) -> Step {
        match step {
            Step::Saving { .. } if self.world.ending().is_some() => step,
            Step::Saving { .. } if let Some(problem) = self.store.failure() => {
                Step::Decided(Err(anyhow!("the store is down: {problem}")))
            }
            Step::Saving { time, offer, binary } if self.world.has_stored_up_to(time) => {
                let thread = std::thread::Builder::new().name("upgrade".into());
                match thread.spawn(move || launch(offer, binary)) {
                    Ok(thread) => Step::Launching(thread),
                    Err(error) => Step::Decided(Err(error.into())),
                }
            }
            Step::Launching(thread) if thread.is_finished() => Step::Decided(
                thread.join().unwrap_or_else(|_| Err(anyhow!("starting the new process panicked"))),
            ),
            step => step,
        }
    }
}
