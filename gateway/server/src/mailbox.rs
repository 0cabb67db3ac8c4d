//! Mail between the gateway's threads. The queues have no limit of their own: the nodes bound them
//! by credit.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering, fence};

use crossbeam_channel::Sender;
use crossbeam_queue::SegQueue;
use fangate_gateway_core::{
    ClientAdmission, HubMail, Job, LinkAdmission, LobbyMail, Post, WorkerMail,
};
use fangate_gateway_io::Waker;

/// Mail, or a socket that the lobby hands over.
pub(crate) enum Letter<M, A> {
    Mail(M),
    Socket(OwnedFd, Box<A>),
}

pub(crate) struct Mailbox<M, A> {
    letters: SegQueue<Letter<M, A>>,
    /// A thread that is awake looks at its mail anyway, so only a sleeper costs a system call.
    asleep: AtomicBool,
    pub(crate) waker: Waker,
}

impl<M, A> Mailbox<M, A> {
    fn new() -> std::io::Result<Self> {
        Ok(Self { letters: SegQueue::new(), asleep: AtomicBool::new(false), waker: Waker::new()? })
    }

    pub(crate) fn put(&self, letter: Letter<M, A>) {
        self.letters.push(letter);
        // With the fence in `try_sleep`: either the owner sees the letter, or we see that it sleeps.
        fence(Ordering::SeqCst);
        if self.asleep.swap(false, Ordering::Relaxed) {
            self.waker.wake();
        }
    }

    /// Whether the owner may wait. If so, the next letter wakes it.
    pub(crate) fn try_sleep(&self) -> bool {
        self.asleep.store(true, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        self.letters.is_empty()
    }

    /// The letters that are here now.
    pub(crate) fn collect(&self) -> impl Iterator<Item = Letter<M, A>> {
        self.asleep.store(false, Ordering::Relaxed);
        std::iter::from_fn(|| self.letters.pop()).take(self.letters.len())
    }
}

pub(crate) struct PostOffice {
    pub(crate) lobby: Mailbox<LobbyMail, std::convert::Infallible>,
    pub(crate) hub: Mailbox<HubMail, LinkAdmission>,
    pub(crate) workers: Vec<Mailbox<WorkerMail, ClientAdmission>>,
    /// `None` ends one thread of the pool.
    pub(crate) jobs: Sender<Option<Job>>,
}

impl PostOffice {
    pub(crate) fn new(workers: usize, jobs: Sender<Option<Job>>) -> std::io::Result<Self> {
        let workers = (0..workers).map(|_| Mailbox::new()).collect::<Result<_, _>>()?;
        Ok(Self { lobby: Mailbox::new()?, hub: Mailbox::new()?, workers, jobs })
    }

    pub(crate) fn deliver(&self, post: Post) {
        match post {
            Post::Lobby(mail) => self.lobby.put(Letter::Mail(mail)),
            Post::Hub(mail) => self.hub.put(Letter::Mail(mail)),
            Post::Worker(index, mail) => self.workers[index].put(Letter::Mail(mail)),
            // The pool is gone only once the gateway has stopped.
            Post::Job(job) => drop(self.jobs.send(Some(job))),
        }
    }
}
