//! One of the old process's threads, from the moment it stops serving until the upgrade is
//! committed or rolled back.

use std::collections::HashSet;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, unbounded};
use fangate_gateway_core::{Action, ConnectionId};

use super::Message;
use super::channel::Channel;
use crate::lanes::Lanes;
use crate::mailbox::{Incoming, Mailbox};
use crate::role::Role;
use crate::runner::{REPORT_PERIOD, Runner};

enum Instruction {
    Save(Arc<Mutex<Channel>>),
    /// The upgrade is rolled back. A thread serves again only on this instruction.
    Resume,
    Retire,
}

/// The main thread's handle on a paused thread. Dropping it, even in a panic, ends the pause: the
/// thread serves again if that is before a [`commit`], and retires if it is after.
pub(super) struct PausedThread {
    instructions: Sender<Instruction>,
    /// The thread reports once when it has paused, and once after its save, with the number of
    /// sockets that it has sent.
    reports: Receiver<io::Result<usize>>,
    is_committed: bool,
}

/// Hands the sockets to the successor for good. `tell` must fail only if the successor cannot have
/// heard it. From then on the successor seals with these threads' keys and nonces.
pub(super) fn commit(
    threads: &mut [PausedThread],
    tell: impl FnOnce() -> io::Result<()>,
) -> io::Result<()> {
    // The flags are set first, so that a panic right after `tell` cannot make the threads serve
    // again.
    for thread in &mut *threads {
        thread.is_committed = true;
    }
    let told = tell();
    for thread in threads {
        thread.is_committed = told.is_ok();
    }
    told
}

impl Drop for PausedThread {
    fn drop(&mut self) {
        self.instruct(if self.is_committed { Instruction::Retire } else { Instruction::Resume });
    }
}

impl PausedThread {
    pub(super) fn begin<R: Role>(mailbox: &Mailbox<R>) -> Self {
        let (instructions, received) = unbounded();
        let (reporter, reports) = unbounded();
        mailbox.push(Incoming::Task(Box::new(move |runner| {
            runner.pause_for_upgrade(&received, &reporter)
        })));
        Self { instructions, reports, is_committed: false }
    }

    /// Has the thread send its snapshot and its sockets, and then report.
    pub(super) fn save(&self, channel: &Arc<Mutex<Channel>>) {
        self.instruct(Instruction::Save(channel.clone()));
    }

    /// A thread that has failed shows as a missing report.
    fn instruct(&self, instruction: Instruction) {
        let _ = self.instructions.send(instruction);
    }

    pub(super) fn report(&self, deadline: Instant) -> io::Result<usize> {
        self.reports.recv_deadline(deadline).unwrap_or(Err(io::ErrorKind::WouldBlock.into()))
    }
}

impl<R: Role> Runner<'_, R> {
    fn pause_for_upgrade(
        &mut self,
        instructions: &Receiver<Instruction>,
        reports: &Sender<io::Result<usize>>,
    ) -> io::Result<()> {
        let mut deferred = Vec::new();
        if !self.halt(instructions, &mut deferred)? {
            return Ok(());
        }
        let _ = reports.send(Ok(0));
        let mut moved = Vec::new();
        loop {
            match instructions.recv_timeout(REPORT_PERIOD) {
                Ok(Instruction::Save(channel)) => {
                    if R::READS_MAIL_BEFORE_SAVE {
                        let now = self.now();
                        self.read_mail(now)?;
                        self.post_only(&mut deferred);
                    }
                    let _ = reports.send(self.send_snapshot(&channel, &mut moved));
                }
                Ok(Instruction::Resume) => break,
                Ok(Instruction::Retire) => {
                    self.retire(&moved, &mut deferred);
                    break;
                }
                Err(RecvTimeoutError::Timeout) => self.report(),
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(io::Error::other("the upgrade ended without a verdict"));
                }
            }
        }
        self.driver.proceed();
        for action in deferred {
            self.act(action);
        }
        Ok(())
    }

    /// Runs until the node has settled, then suspends its sockets. Returns false if the upgrade was
    /// rolled back before that.
    fn halt(
        &mut self,
        instructions: &Receiver<Instruction>,
        deferred: &mut Vec<Action>,
    ) -> io::Result<bool> {
        loop {
            let now = self.now();
            if self.node.settle(now) {
                break;
            }
            if matches!(instructions.try_recv(), Ok(Instruction::Resume)) {
                return Ok(false);
            }
            self.work()?;
            self.wait(Duration::ZERO)?;
        }
        while let Some(action) = self.node.poll_action() {
            self.act(action);
        }
        self.handle_events(|driver, report| driver.suspend(report))?;
        let now = self.now();
        self.node.post_gathered(now);
        self.post_only(deferred);
        Ok(true)
    }

    /// Delivers the node's mail, and keeps back what it wants done to sockets.
    fn post_only(&mut self, deferred: &mut Vec<Action>) {
        while let Some(action) = self.node.poll_action() {
            if let Action::Post(_) = action {
                self.act(action);
            } else {
                deferred.push(action);
            }
        }
    }

    fn send_snapshot(
        &self,
        channel: &Mutex<Channel>,
        moved: &mut Vec<ConnectionId>,
    ) -> io::Result<usize> {
        let inspect = |id| self.driver.inspect(id).expect("an open connection has a socket");
        let snapshot = self.node.save(&|id| inspect(id).1.to_vec());
        let sockets: Vec<_> = snapshot.connections.iter().map(|&id| inspect(id).0).collect();
        *moved = snapshot.connections;
        let mut channel = channel.lock().unwrap_or_else(PoisonError::into_inner);
        channel.send(Message::Part { node: self.number }, &snapshot.bytes, &sockets)?;
        Ok(sockets.len())
    }

    fn retire(&mut self, moved: &[ConnectionId], deferred: &mut Vec<Action>) {
        self.has_retired = true;
        self.sockets -= moved.len();
        for &id in moved {
            self.driver.forget(id);
        }
        let moved: HashSet<_> = moved.iter().collect();
        deferred.retain(|action| match action {
            Action::Send(id, _)
            | Action::Pause(id)
            | Action::Resume(id)
            | Action::CheckInput(id)
            | Action::CheckOutput(id, _)
            | Action::ShutDown(id)
            | Action::Close(id)
            | Action::Release(id) => !moved.contains(id),
            Action::Post(_) => false,
        });
        self.stop_listening();
        self.driver.stop_watching();
        self.lanes = Lanes::default();
        let now = self.now();
        self.node.retire(now);
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpStream;
    use std::os::unix::net::UnixStream;
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use fangate_config::Settings;

    use super::*;
    use crate::{Gateway, GatewaySettings, Starter};

    const PATIENCE: Duration = Duration::from_secs(60);

    /// A gateway whose main thread panicked in an upgrade, once its nodes were saved and `last_step`
    /// was done.
    fn after_a_panic(last_step: impl FnOnce(&mut [PausedThread])) -> Gateway {
        let folder = tempfile::tempdir().unwrap();
        let config = Starter::write(folder.path(), None).unwrap().config;
        let mut settings = GatewaySettings::from_file(&config).unwrap();
        settings.listen = vec![([127, 0, 0, 1], 0).into()];
        settings.backend_listen = settings.listen.clone();
        settings.metrics_listen = None;
        settings.workers = 1;
        let gateway = Gateway::start(&settings).unwrap();
        let (stream, _successor) = UnixStream::pair().unwrap();
        let channel = Arc::new(Mutex::new(Channel { stream, deadline: None }));
        let mailboxes = &gateway.shared.mailboxes;
        let mut threads = [
            PausedThread::begin(&mailboxes.lobby),
            PausedThread::begin(&mailboxes.hub),
            PausedThread::begin(&mailboxes.workers[0]),
        ];
        for thread in &threads {
            thread.report(Instant::now() + PATIENCE).unwrap();
            thread.save(&channel);
            thread.report(Instant::now() + PATIENCE).unwrap();
        }
        let outcome = catch_unwind(AssertUnwindSafe(move || {
            last_step(&mut threads);
            panic!("on purpose");
        }));
        assert!(outcome.is_err());
        gateway
    }

    fn assert_stops(gateway: &Gateway) {
        for _ in 0..3 {
            gateway.exits.recv_timeout(PATIENCE).expect("a thread serves on").unwrap();
        }
    }

    fn assert_serves(gateway: &Gateway) {
        let mut stream = TcpStream::connect(gateway.ready().listen[0]).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(&[0; 64]).unwrap();
        assert!(stream.read(&mut [0; 64]).unwrap() > 0, "it gets a refusal");
        gateway.shared.mailboxes.ask_workers(|_| ()).unwrap();
    }

    #[test]
    fn after_the_commit_the_threads_can_only_stop() {
        assert_stops(&after_a_panic(|threads| commit(threads, || Ok(())).unwrap()));
        assert_stops(&after_a_panic(|threads| drop(commit(threads, || panic!("while telling")))));
    }

    #[test]
    fn before_the_commit_the_threads_serve_on() {
        assert_serves(&after_a_panic(|_| {}));
        let unheard = || Err(io::ErrorKind::BrokenPipe.into());
        assert_serves(&after_a_panic(|threads| assert!(commit(threads, unheard).is_err())));
    }
}
