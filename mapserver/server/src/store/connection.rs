//! A connection to the store on a thread of its own, so that the tick never waits for the database.

use std::sync::{Arc, PoisonError, RwLock};
use std::thread::JoinHandle;

use anyhow::{Result, ensure};
use crossbeam_channel::{Receiver, Sender, bounded};
use fangate_map_world::records::{Database, Identity, Store};

/// The store to connect to, and the identity that each new connection must find there.
pub(super) struct Source {
    /// A reload replaces it, for example with one that has a new password.
    pub store: RwLock<Arc<dyn Store>>,
    pub identity: Identity,
}

impl Source {
    fn connect(&self) -> Result<Box<dyn Database>> {
        let store = self.store.read().unwrap_or_else(PoisonError::into_inner).clone();
        let mut database = store.connect()?;
        ensure!(
            database.identity()? == self.identity,
            "the database now holds another store than the one that this map's characters came from; \
             put that one back, or restart the map to use this one"
        );
        Ok(database)
    }
}

/// Carries one request at a time, and connects again after each failure.
pub(super) struct Connection<Request, Answer> {
    requests: Sender<Request>,
    answers: Receiver<Result<Answer>>,
    thread: JoinHandle<()>,
    is_busy: bool,
}

impl<Request: Send + 'static, Answer: Send + 'static> Connection<Request, Answer> {
    pub fn start(
        name: &str,
        source: Arc<Source>,
        first: Box<dyn Database>,
        run: fn(&mut dyn Database, &Request) -> Result<Answer>,
    ) -> Result<Self> {
        let (requests, asked) = bounded::<Request>(1);
        let (answer, answers) = bounded(1);
        let mut kept = Some(first);
        let mut serve = move |request: &Request| {
            let mut database = kept.take().map_or_else(|| source.connect(), Ok)?;
            let answer = run(&mut *database, request)?;
            kept = Some(database);
            Ok(answer)
        };
        let thread = std::thread::Builder::new().name(name.into()).spawn(move || {
            for request in asked {
                let outcome = serve(&request);
                // The world would have to copy a request that this thread still shared.
                drop(request);
                // Sending fails only once the server has stopped listening.
                let _ = answer.send(outcome);
            }
        })?;
        Ok(Self { requests, answers, thread, is_busy: false })
    }

    /// Starts a request. The answer to the one before must have been taken.
    pub fn begin(&mut self, request: Request) {
        assert!(
            self.requests.try_send(request).is_ok(),
            "the store's thread is busy or has panicked"
        );
        self.is_busy = true;
    }

    /// The answer, if it has come.
    pub fn take_answer(&mut self) -> Option<Result<Answer>> {
        let answer = self.answers.try_recv().ok();
        self.is_busy &= answer.is_none();
        assert!(!self.thread.is_finished(), "the store's thread has panicked");
        answer
    }

    /// Closes the connection, which lets SQLite fold its log into the file. It waits for a request that is
    /// under way only for `timeout`, since the database may hang.
    pub fn close(self, timeout: std::time::Duration) {
        drop(self.requests);
        if !self.is_busy || self.answers.recv_timeout(timeout).is_ok() {
            let _ = self.thread.join();
        }
    }
}
