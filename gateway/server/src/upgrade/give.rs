//! The old process's side of a live upgrade.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use fangate_config::credentials;
use fangate_gateway_core::Counter;
use fangate_gateway_core::snapshot::SNAPSHOT_VERSIONS;
use fangate_service::systemd;

use super::channel::Channel;
use super::paused_thread::{self, PausedThread};
use super::{Message, UpgradeOffer, VARIABLE};
use crate::mailbox::Mailboxes;
use crate::{Gateway, GatewaySettings, changes};

/// How long a new process that has hung up gets to exit, so that its status can be told.
const EXIT_TIME: Duration = Duration::from_millis(500);

#[derive(serde::Serialize)]
pub(crate) struct Outcome {
    pub(crate) pid: u32,
    pub(crate) version: String,
    clients: usize,
    links: usize,
    pub(crate) pause_ms: u64,
}

/// Starts `binary`, or the path that this process was started by, and hands everything over. The
/// outer error is a failure before the commit, after which this process serves on as before. The
/// inner error is a failure after the commit.
pub(crate) fn hand_over(
    gateway: &Gateway,
    settings: &GatewaySettings,
    binary: Option<PathBuf>,
) -> Result<(Outcome, Result<()>)> {
    let mut successor = Successor::start(binary.map(Into::into))?;
    let version = successor
        .offer(gateway, settings)
        .map_err(|error| successor.roll_back(error, "upgrade_timeout"))?;
    let paused = Instant::now();
    let Transferred { threads, links, clients } = successor
        .transfer(&gateway.shared.mailboxes, paused + settings.max_upgrade_pause)
        .map_err(|error| successor.roll_back(error, "max_upgrade_pause"))?;

    systemd::name_successor(successor.process.id());
    // The threads stay paused until the successor serves, because closing their descriptors would
    // compete with its start.
    successor.channel().deadline = Some(Instant::now() + settings.upgrade_timeout);
    let serving = successor.receive().map(drop);
    let pause_ms = paused.elapsed().as_millis() as u64;
    drop(threads);
    let serving =
        serving.context("the new process failed after it had taken over; see the gateway's log");
    Ok((Outcome { pid: successor.process.id(), version, clients, links, pause_ms }, serving))
}

/// The result of a transfer that has been committed.
struct Transferred {
    /// The old process's threads, which retire when these are dropped.
    threads: Vec<PausedThread>,
    links: usize,
    clients: usize,
}

struct Successor {
    process: Child,
    channel: Arc<Mutex<Channel>>,
}

impl Successor {
    fn start(binary: Option<OsString>) -> Result<Self> {
        let mut arguments = std::env::args_os();
        let started_by = arguments.next().unwrap_or_default();
        let binary = binary.unwrap_or(started_by);
        let (stream, theirs) = UnixStream::pair()?;
        let process = Command::new(&binary)
            .args(arguments)
            .env(VARIABLE, "1")
            .stdin(OwnedFd::from(theirs))
            .spawn()
            .with_context(|| format!("cannot start {}", binary.display()))?;
        Ok(Self { process, channel: Arc::new(Mutex::new(Channel { stream, deadline: None })) })
    }

    fn channel(&self) -> MutexGuard<'_, Channel> {
        self.channel.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn receive(&self) -> Result<Message> {
        match self.channel().receive()?.message {
            Message::Refused { why } => bail!("the new process says: {why}"),
            message => Ok(message),
        }
    }

    /// Sends the listeners to the successor, waits until it is ready, and returns its version.
    fn offer(&self, gateway: &Gateway, settings: &GatewaySettings) -> Result<String> {
        let listeners = &gateway.listeners().0;
        let offer = UpgradeOffer {
            snapshot_version: *SNAPSHOT_VERSIONS.end(),
            uptime_micros: gateway.shared.uptime().as_micros() as u64,
            connections: gateway.counter(Counter::Clients) + gateway.counter(Counter::Links),
            lasting_settings: changes::lasting(settings),
            listeners: listeners.iter().map(|(label, _)| label.clone()).collect(),
            keys: credentials::lent(),
        };
        let sockets: Vec<_> = listeners.iter().map(|(_, socket)| socket.as_fd()).collect();
        self.channel().deadline = Some(Instant::now() + settings.upgrade_timeout);
        self.channel().send(Message::Offer(offer), &[], &sockets)?;
        let Message::Ready { version } = self.receive()? else { bail!("it answered out of turn") };
        Ok(version)
    }

    /// Pauses the threads, sends their snapshots and sockets, and commits.
    fn transfer(&self, mailboxes: &Mailboxes, deadline: Instant) -> Result<Transferred> {
        self.channel().deadline = Some(deadline);
        let save = |thread: &PausedThread| thread.save(&self.channel);
        // In this order each thread has had all mail that it must act on when it is asked to stop.
        let lobby = PausedThread::begin(&mailboxes.lobby);
        lobby.report(deadline)?;
        let hub = PausedThread::begin(&mailboxes.hub);
        hub.report(deadline)?;
        let mut threads: Vec<_> = mailboxes.workers.iter().map(PausedThread::begin).collect();
        for worker in &threads {
            worker.report(deadline)?;
            save(worker);
        }
        let clients =
            threads.iter().map(|worker| worker.report(deadline)).sum::<io::Result<_>>()?;
        save(&hub);
        let links = hub.report(deadline)?;
        save(&lobby);
        lobby.report(deadline)?;
        let Message::Restored = self.receive()? else { bail!("it answered out of turn") };
        threads.extend([hub, lobby]);
        // The successor acts only on a whole line, and an error means that its end was not written.
        paused_thread::commit(&mut threads, || self.channel().send_message(Message::Commit))?;
        Ok(Transferred { threads, links, clients })
    }

    /// Kills the successor, and returns the error that best explains the failure. `limit` names the
    /// setting whose deadline applied.
    fn roll_back(&mut self, error: anyhow::Error, limit: &str) -> anyhow::Error {
        let error = match error.downcast_ref::<io::Error>().map(io::Error::kind) {
            Some(ErrorKind::WouldBlock) => anyhow!("the hand-over took longer than `{limit}`"),
            Some(ErrorKind::BrokenPipe | ErrorKind::ConnectionReset | ErrorKind::UnexpectedEof) => {
                self.explain_hang_up()
            }
            _ => error,
        };
        let _ = self.process.kill();
        let _ = self.process.wait();
        error
    }

    fn explain_hang_up(&mut self) -> anyhow::Error {
        let deadline = Instant::now() + EXIT_TIME;
        self.channel().deadline = Some(deadline);
        match self.receive() {
            Err(refusal) if !refusal.is::<io::Error>() => return refusal,
            _ => {}
        }
        while Instant::now() < deadline {
            if let Ok(Some(status)) = self.process.try_wait() {
                return anyhow!("the new process ended with {status}; see the gateway's log");
            }
            std::thread::sleep(EXIT_TIME / 50);
        }
        anyhow!("the new process hung up; see the gateway's log")
    }
}
