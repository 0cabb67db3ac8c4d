//! The new process's side of a live upgrade.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use crossbeam_channel::{Receiver, Sender, bounded};
use fangate_config::credentials;
use fangate_gateway_core::Moment;
use fangate_gateway_core::snapshot::{RestoredLogin, SNAPSHOT_VERSIONS, SnapshotError};

use super::channel::{Channel, Received};
use super::{Message, VARIABLE};
use crate::clock::AbsenceDetector;
use crate::listeners::Listeners;
use crate::mailbox::{Incoming, Mailbox, Mailboxes};
use crate::role::Role;
use crate::runner::Runner;
use crate::{Gateway, GatewaySettings, changes};

/// Descriptors beyond the old process's last count of connections.
const SPARE_DESCRIPTORS: u64 = 1024;

/// The process that this one is to replace.
pub(crate) struct Predecessor(Channel);

impl Predecessor {
    pub(crate) fn find() -> io::Result<Option<Self>> {
        let stream = std::env::var_os(VARIABLE).map(|_| io::stdin().as_fd().try_clone_to_owned());
        Ok(stream
            .transpose()?
            .map(|stream| Self(Channel { stream: stream.into(), deadline: None })))
    }

    /// Returns a gateway that serves the predecessor's peers. A failure is also reported to the
    /// predecessor.
    pub(crate) fn take_over(
        mut self,
        load: impl FnOnce() -> Result<GatewaySettings>,
    ) -> Result<(GatewaySettings, Gateway)> {
        let outcome = self.prepare(load).and_then(|(settings, mut gateway)| {
            let threads = self.restore(&gateway.shared.mailboxes, gateway.shared.now())?;
            self.0.send_message(Message::Restored)?;
            let Message::Commit = self.receive()?.message else { bail!("expected the commit") };
            for thread in &threads {
                thread.commit();
            }
            // From here on nobody else can serve these peers, so nothing may end the process.
            // Each worker answers once it has armed its sockets.
            let serving =
                gateway.open().and_then(|()| gateway.shared.mailboxes.ask_workers(|_| ()));
            let _ = self.0.send_message(match serving {
                Ok(_) => Message::Serving,
                Err(error) => Message::Refused { why: format!("{error:#}") },
            });
            Ok((settings, gateway))
        });
        outcome.inspect_err(|error| {
            drop(self.0.send_message(Message::Refused { why: format!("{error:#}") }))
        })
    }

    fn receive(&mut self) -> Result<Received> {
        self.0.receive().context("cannot read what the old process hands over")
    }

    fn prepare(
        &mut self,
        load: impl FnOnce() -> Result<GatewaySettings>,
    ) -> Result<(GatewaySettings, Gateway)> {
        let Received { message, descriptors, .. } = self.receive()?;
        let received_at = Instant::now();
        let Message::Offer(offer) = message else { bail!("expected an offer") };
        if !SNAPSHOT_VERSIONS.contains(&offer.snapshot_version) {
            return Err(SnapshotError::Version(offer.snapshot_version).into());
        }
        // Once there are threads, each doubling of the descriptor table takes milliseconds.
        let highest = (offer.connections + SPARE_DESCRIPTORS).try_into().unwrap_or(i32::MAX);
        drop(rustix::io::fcntl_dupfd_cloexec(&self.0.stream, highest));
        let inherited = Listeners(offer.listeners.into_iter().zip(descriptors).collect());
        let prepared = credentials::try_with(offer.keys, || {
            let settings = load()?;
            changes::check_upgrade(&offer.lasting_settings, &settings)?;
            let uptime = Duration::from_micros(offer.uptime_micros) + received_at.elapsed();
            Gateway::prepare(&settings, inherited, uptime).map(|gateway| (settings, gateway))
        })?;
        self.0.send_message(Message::Ready { version: env!("CARGO_PKG_VERSION").into() })?;
        Ok(prepared)
    }

    /// Passes each snapshot to its thread as it arrives. The lobby's comes last, because restoring
    /// it needs the workers' clients. The old process has not served since `paused`.
    fn restore(&mut self, mailboxes: &Mailboxes, paused: Moment) -> Result<Vec<Restoration>> {
        let mut threads = Vec::new();
        let lobby_part = loop {
            let part = self.receive()?;
            let Message::Part { node } = part.message else { bail!("expected a snapshot") };
            threads.push(match node {
                0 => break part,
                1 => Restoration::begin(&mailboxes.hub, part, Vec::new(), paused),
                _ => {
                    let worker = mailboxes.workers.get(node - 2).context("too many workers")?;
                    Restoration::begin(worker, part, Vec::new(), paused)
                }
            });
        };
        ensure!(threads.len() == mailboxes.workers.len() + 1, "a snapshot is missing");
        let mut restored_logins = Vec::new();
        for thread in &threads {
            restored_logins.extend(thread.outcome.recv()??);
        }
        let lobby = Restoration::begin(&mailboxes.lobby, lobby_part, restored_logins, paused);
        lobby.outcome.recv()??;
        threads.push(lobby);
        Ok(threads)
    }
}

/// A thread that restores its node, then waits for the commit. Dropping this ends the thread.
struct Restoration {
    outcome: Receiver<Result<Vec<RestoredLogin>>>,
    commit: Sender<()>,
}

impl Restoration {
    fn begin<R: Role>(
        mailbox: &Mailbox<R>,
        part: Received,
        restored_logins: Vec<RestoredLogin>,
        paused: Moment,
    ) -> Self {
        let (reporter, outcome) = bounded(1);
        let (commit, committed) = bounded(1);
        mailbox.push(Incoming::Task(Box::new(move |runner| {
            let sockets = match runner.restore(part, restored_logins, paused) {
                Ok((sockets, restored_logins)) => {
                    reporter.send(Ok(restored_logins)).map(|()| sockets)
                }
                Err(error) => reporter.send(Err(error)).map(|()| Vec::new()),
            };
            committed.recv().map_err(|_| io::Error::other("the upgrade was given up"))?;
            for (id, socket) in sockets.unwrap_or_default() {
                runner.open(id, socket);
            }
            runner.report();
            runner.work()?;
            runner.wait(Duration::ZERO)
        })));
        Self { outcome, commit }
    }

    fn commit(&self) {
        let _ = self.commit.send(());
    }
}

type Sockets = Vec<(fangate_gateway_core::ConnectionId, OwnedFd)>;

impl<R: Role> Runner<'_, R> {
    fn restore(
        &mut self,
        part: Received,
        restored_logins: Vec<RestoredLogin>,
        paused: Moment,
    ) -> Result<(Sockets, Vec<RestoredLogin>)> {
        // The node takes up where the old one stopped, and the whole pause is an absence.
        self.absence_detector = AbsenceDetector::new(paused);
        let (ids, restored_logins) = self.node.restore(paused, &part.bytes, restored_logins)?;
        ensure!(ids.len() == part.descriptors.len(), "the sockets do not match the snapshot");
        Ok((ids.into_iter().zip(part.descriptors).collect(), restored_logins))
    }
}
