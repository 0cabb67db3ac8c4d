//! Mail between the gateway's threads. The queues have no limit of their own, because the nodes
//! bound what they send by credit.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::time::Duration;

use anyhow::Context;
use crossbeam_channel::{Receiver, Sender, bounded};
use crossbeam_queue::SegQueue;
use fangate_gateway_core::{Hub, Job, Lobby, Post, Worker};
use fangate_gateway_io::Waker;

use crate::cluster::handle::Cluster;
use crate::role::Role;
use crate::runner::Runner;

const ANSWER_TIME: Duration = Duration::from_secs(30);

/// A closure that another thread has a node's thread run. An error ends the node's thread.
pub(crate) type Task<R> = Box<dyn FnOnce(&mut Runner<'_, R>) -> std::io::Result<()> + Send>;

/// An item in a mailbox.
pub(crate) enum Incoming<R: Role> {
    Mail(R::Mail),
    /// A socket that the lobby hands over.
    Socket(OwnedFd, Box<R::Admission>),
    Task(Task<R>),
}

/// The answer that a thread is going to give.
pub(crate) struct Answer<T>(Receiver<T>);

impl<T> Answer<T> {
    pub(crate) fn get(self) -> anyhow::Result<T> {
        self.0.recv_timeout(ANSWER_TIME).ok().context("a thread of the gateway does not answer")
    }
}

/// The queue of one node's thread, which any thread may push to.
pub(crate) struct Mailbox<R: Role> {
    queue: SegQueue<Incoming<R>>,
    /// Whether the owner may be waiting in its driver. A thread that is awake reads its mail
    /// anyway, so senders pay for the waker's system call only while this is set.
    asleep: AtomicBool,
    pub(crate) waker: Waker,
}

impl<R: Role> Mailbox<R> {
    fn new() -> std::io::Result<Self> {
        Ok(Self { queue: SegQueue::new(), asleep: AtomicBool::new(false), waker: Waker::new()? })
    }

    pub(crate) fn push(&self, incoming: Incoming<R>) {
        self.queue.push(incoming);
        // This fence pairs with the one in `try_sleep`: either the owner sees the new item, or this
        // thread sees that the owner sleeps.
        fence(Ordering::SeqCst);
        if self.asleep.swap(false, Ordering::Relaxed) {
            self.waker.wake();
        }
    }

    /// Runs `question` on the owner's thread, after the mail that is already here.
    pub(crate) fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Runner<'_, R>) -> T + Send + 'static,
    ) -> Answer<T> {
        let (sender, answer) = bounded(1);
        self.push(Incoming::Task(Box::new(move |runner| {
            let _ = sender.send(question(runner));
            Ok(())
        })));
        Answer(answer)
    }

    /// Like [`Self::ask`], for the thread that talks to NATS. Returns `None` if the owner has
    /// stopped.
    pub(crate) async fn ask_async<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Runner<'_, R>) -> T + Send + 'static,
    ) -> Option<T> {
        let (sender, answer) = tokio::sync::oneshot::channel();
        self.ask(move |runner| drop(sender.send(question(runner))));
        answer.await.ok()
    }

    /// Returns whether the owner may sleep. If it may, the next push wakes it.
    pub(crate) fn try_sleep(&self) -> bool {
        self.asleep.store(true, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        self.queue.is_empty()
    }

    /// Takes the items that are queued now. Later ones stay for the next call, so that busy senders
    /// cannot keep the owner from its sockets.
    pub(crate) fn drain(&self) -> impl Iterator<Item = Incoming<R>> {
        self.asleep.store(false, Ordering::Relaxed);
        std::iter::from_fn(|| self.queue.pop()).take(self.queue.len())
    }
}

/// The queues of all threads.
pub(crate) struct Mailboxes {
    pub(crate) lobby: Mailbox<Lobby>,
    pub(crate) hub: Mailbox<Hub>,
    pub(crate) workers: Vec<Mailbox<Worker>>,
    /// The login pool's queue. Sending `None` ends one thread of the pool.
    pub(crate) jobs: Sender<Option<Job>>,
    pub(crate) cluster: Option<Cluster>,
}

impl Mailboxes {
    pub(crate) fn new(
        workers: usize,
        jobs: Sender<Option<Job>>,
        cluster: Option<Cluster>,
    ) -> std::io::Result<Self> {
        let workers = (0..workers).map(|_| Mailbox::new()).collect::<Result<_, _>>()?;
        Ok(Self { lobby: Mailbox::new()?, hub: Mailbox::new()?, workers, jobs, cluster })
    }

    pub(crate) fn ask_workers<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Runner<'_, Worker>) -> T + Clone + Send + 'static,
    ) -> anyhow::Result<Vec<T>> {
        let answers: Vec<_> =
            self.workers.iter().map(|worker| worker.ask(question.clone())).collect();
        answers.into_iter().map(Answer::get).collect()
    }

    pub(crate) fn deliver(&self, post: Post) {
        match post {
            Post::Lobby(mail) => self.lobby.push(Incoming::Mail(mail)),
            Post::Hub(mail) => self.hub.push(Incoming::Mail(mail)),
            Post::Worker(index, mail) => self.workers[index].push(Incoming::Mail(mail)),
            // The pool is gone only once the gateway has stopped.
            Post::Job(job) => drop(self.jobs.send(Some(job))),
            Post::Cluster(mail) => {
                self.cluster.as_ref().expect("the limits have nats_timeout").deliver(mail)
            }
        }
    }
}
