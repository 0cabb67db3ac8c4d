//! Starting the nodes' threads, all on the same kind of driver.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use crossbeam_channel::{Receiver, Sender, select, unbounded};
use fangate_gateway_io::{Driver, Epoll, ReceiveBuffers, Uring, UringUnavailable, Waker};

use crate::Io;
use crate::lanes::Lanes;
use crate::mailbox::{Mailbox, Mailboxes};
use crate::role::Role;
use crate::runner::{Runner, Shared};

/// One thread's part in choosing the driver. A ring must be made on the thread that uses it, and
/// any one ring can fail. So each thread tries to make one, reports the result, and waits to hear
/// which driver all threads will use.
struct Negotiation {
    wanted: Io,
    trials: Sender<Option<UringUnavailable>>,
    choice: Receiver<Io>,
}

impl Negotiation {
    fn driver(self, waker: &Waker, buffers: ReceiveBuffers) -> anyhow::Result<Box<dyn Driver>> {
        let (uring, failure) =
            match (self.wanted != Io::Epoll).then(|| Uring::new(waker.clone(), buffers)) {
                Some(Ok(uring)) => (Some(uring), None),
                other => (None, other.and_then(Result::err)),
            };
        self.trials.send(failure)?;
        match (self.choice.recv()?, uring) {
            (Io::Uring, Some(uring)) => Ok(Box::new(uring)),
            _ => Ok(Box::new(Epoll::new(waker.clone())?)),
        }
    }
}

pub(crate) struct Threads {
    shared: Arc<Shared>,
    wanted: Io,
    count: usize,
    trials: (Sender<Option<UringUnavailable>>, Receiver<Option<UringUnavailable>>),
    choices: (Sender<Io>, Receiver<Io>),
    /// Each thread sends one message here once it has its driver.
    starts: (Sender<()>, Receiver<()>),
    exits: (Sender<anyhow::Result<()>>, Receiver<anyhow::Result<()>>),
}

impl Threads {
    pub(crate) fn new(shared: Arc<Shared>, wanted: Io) -> Self {
        Self {
            shared,
            wanted,
            count: 0,
            trials: unbounded(),
            choices: unbounded(),
            starts: unbounded(),
            exits: unbounded(),
        }
    }

    pub(crate) fn spawn<R: Role>(
        &mut self,
        node: R,
        buffers: ReceiveBuffers,
        lanes: Lanes,
        mailbox: impl Fn(&Mailboxes) -> &Mailbox<R> + Send + 'static,
    ) -> anyhow::Result<()> {
        let shared = self.shared.clone();
        let number = self.count;
        let name = shared.metrics.vitals.name(number).to_owned();
        let negotiation = Negotiation {
            wanted: self.wanted,
            trials: self.trials.0.clone(),
            choice: self.choices.1.clone(),
        };
        let starts = self.starts.0.clone();
        let serve = move || {
            let mailbox = mailbox(&shared.mailboxes);
            let mut driver = negotiation.driver(&mailbox.waker, buffers)?;
            if R::GATHERS_INPUT {
                driver.gather_input();
            }
            starts.send(())?;
            Ok(Runner::new(node, driver, lanes, mailbox, &shared, number).run()?)
        };
        self.count += 1;
        self.spawn_plain(name, serve)
    }

    /// Starts a thread that has no driver, and whose end is waited for like a node's.
    pub(crate) fn spawn_plain(
        &self,
        name: String,
        serve: impl FnOnce() -> anyhow::Result<()> + Send + 'static,
    ) -> anyhow::Result<()> {
        let exits = self.exits.0.clone();
        std::thread::Builder::new().name(name.clone()).spawn(move || {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(serve));
            let outcome = outcome.unwrap_or_else(|_| Err(anyhow!("it panicked")));
            let _ = exits.send(outcome.with_context(|| format!("the thread {name} failed")));
        })?;
        Ok(())
    }

    /// Chooses the driver, lets the threads run, and returns the choice.
    pub(crate) fn start(&self) -> anyhow::Result<Io> {
        let failure = self.trials.1.iter().take(self.count).flatten().last();
        let io = match (self.wanted, failure) {
            (Io::Uring, Some(failure)) => return Err(failure.into()),
            (_, Some(failure)) => {
                tracing::warn!(
                    "{failure}. Falling back to epoll; `--io epoll` chooses it without this warning"
                );
                Io::Epoll
            }
            (Io::Epoll, None) => Io::Epoll,
            (_, None) => Io::Uring,
        };
        (0..self.count).try_for_each(|_| self.choices.0.send(io))?;
        for _ in 0..self.count {
            select! {
                recv(self.starts.1) -> _ => {}
                recv(self.exits.1) -> exit => exit??,
            }
        }
        Ok(io)
    }

    /// A channel with each thread's outcome.
    pub(crate) fn into_exits(self) -> Receiver<anyhow::Result<()>> {
        self.exits.1
    }
}
