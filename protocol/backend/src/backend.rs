//! [`Backend`], through which the caller takes events, flushes commands and stops the links.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::sync::watch;

use crate::builder::Settings;
use crate::dial::{Plan, Shutdown, Start};
use crate::inbox::Inbox;
use crate::socket::Address;
use crate::{
    Batch, Builder, Event, FlushError, LinkKey, PresenceId, Reason, Sender, SetupError, lock,
};

const DROP_TIMEOUT: Duration = Duration::from_secs(1);
/// How long past its deadline a shutdown waits for the links' thread.
const JOIN_TIMEOUT: Duration = Duration::from_secs(5);

/// A named service behind any number of gateways.
///
/// The links run on a thread of their own, which sends heartbeats and redials even while the caller
/// is busy. No event is dropped when the caller falls behind: the links stop reading, and the
/// gateways apply backpressure to their clients.
///
/// Dropping a backend calls [`shutdown`](Self::shutdown) with a timeout of one second.
#[derive(Debug)]
pub struct Backend {
    taken: VecDeque<Event>,
    inbox: Arc<Inbox>,
    sender: Sender,
    plan: watch::Sender<Plan>,
    thread: Option<JoinHandle<bool>>,
    /// Disconnects when the links' thread has finished. The mutex only makes `Backend` `Sync`.
    thread_is_alive: Mutex<mpsc::Receiver<()>>,
    uring: bool,
}

impl Backend {
    /// Returns a builder for the backend called `name`, which is the name that tokens' routes use.
    pub fn builder(name: impl Into<String>) -> Builder {
        Builder::new(name.into())
    }

    pub(crate) fn start(settings: Settings, plan: Plan) -> Result<Self, SetupError> {
        check_gateways(&plan.gateways, plan.key.is_some())?;
        let inbox = Arc::new(Inbox::new(settings.max_event_bytes));
        let sender = Sender::new(&settings, inbox.clone());
        let (plan, watched) = watch::channel(plan);
        let (started, runtime) = mpsc::channel();
        let start = Start {
            settings,
            plan: watched,
            inbox: inbox.clone(),
            sender: sender.clone(),
            started,
        };
        let (alive, thread_is_alive) = mpsc::channel();
        let thread_is_alive = Mutex::new(thread_is_alive);
        let thread = thread::Builder::new().name("fangate-links".into()).spawn(move || {
            let _alive = alive;
            start.run()
        });
        let thread = Some(thread.map_err(SetupError::Thread)?);
        let uring =
            runtime.recv().map_err(io::Error::other).flatten().map_err(SetupError::Thread)?;
        Ok(Self { taken: VecDeque::new(), inbox, sender, plan, thread, thread_is_alive, uring })
    }

    /// Returns the events that have arrived so far, without waiting. Unlike a loop on
    /// [`poll`](Self::poll), the iterator ends even if more events keep arriving, which suits a
    /// tick. If an earlier call left events unread, this call returns only those.
    pub fn events(&mut self) -> impl Iterator<Item = Event> + '_ {
        if self.taken.is_empty() {
            self.inbox.take(&mut self.taken, Duration::ZERO);
        }
        std::iter::from_fn(|| self.taken.pop_front())
    }

    /// Returns the next event, or `None` at once if none has arrived.
    pub fn poll(&mut self) -> Option<Event> {
        self.wait(Duration::ZERO)
    }

    /// Returns the next event, or `None` if none arrives within `timeout`.
    pub fn wait(&mut self, timeout: Duration) -> Option<Event> {
        if self.taken.is_empty() {
            self.inbox.take(&mut self.taken, timeout);
        }
        self.taken.pop_front()
    }

    /// Waits for the next event, on any executor. Cancelling the future loses no event.
    pub async fn recv(&mut self) -> Event {
        match self.taken.pop_front() {
            Some(event) => event,
            None => poll_fn(|context| self.inbox.poll_take(&mut self.taken, context)).await,
        }
    }

    /// Makes the event that was taken last the next one again. A binding that takes events in chunks
    /// leaves a transferred client here until its user is about to see it, so that a
    /// [`shutdown`](Self::shutdown) can still give that client back.
    #[doc(hidden)]
    pub fn put_back(&mut self, event: Event) {
        self.taken.push_front(event);
    }

    /// Sends and empties `batch`, waiting while a link is behind. See [`Sender::flush`].
    pub fn flush(&self, batch: &mut Batch) -> Result<(), FlushError> {
        self.sender.flush(batch)
    }

    /// Like [`flush`](Self::flush), but returns [`FlushError::Full`] instead of waiting.
    pub fn try_flush(&self, batch: &mut Batch) -> Result<(), FlushError> {
        self.sender.try_flush(batch)
    }

    /// Like [`flush`](Self::flush), for async code. If it is cancelled, the batch is untouched.
    pub async fn flush_async(&self, batch: &mut Batch) -> Result<(), FlushError> {
        self.sender.flush_async(batch).await
    }

    /// Asks who is in a named channel. See [`Sender::list_members`].
    pub fn list_members(&self, channel: &str) -> Result<PresenceId, FlushError> {
        self.sender.list_members(channel)
    }

    /// Lists a named channel's members, and then reports each change. See [`Sender::watch`].
    pub fn watch(&self, channel: &str) -> Result<PresenceId, FlushError> {
        self.sender.watch(channel)
    }

    /// Ends a watch or a list. See [`Sender::unwatch`].
    pub fn unwatch(&self, id: PresenceId) {
        self.sender.unwatch(id);
    }

    /// Returns a [`Sender`], with which other threads and tasks can flush.
    pub fn sender(&self) -> Sender {
        self.sender.clone()
    }

    /// Waits until at least `count` links are up. Events stay in the queue meanwhile.
    ///
    /// # Errors
    ///
    /// Returns [`SetupError::NotLinked`] after `timeout`, with the cause of the last failure.
    pub fn wait_for_links(&self, count: usize, timeout: Duration) -> Result<(), SetupError> {
        self.sender.wait_for_links(count, timeout)
    }

    /// Replaces the list of gateways. Links to gateways that stay in the list are untouched. A link
    /// to a removed gateway sends what it has queued and closes, and its clients are reported
    /// detached, unless the directory lists that gateway too. A gateway on which another process
    /// took this backend's name over is dialled again, without takeover.
    ///
    /// # Errors
    ///
    /// Fails on the same addresses as [`Builder::start`], and then leaves the list unchanged.
    pub fn set_gateways(
        &self,
        gateways: impl IntoIterator<Item = impl ToString>,
    ) -> Result<(), SetupError> {
        let gateways: Vec<_> = gateways.into_iter().map(|gateway| gateway.to_string()).collect();
        check_gateways(&gateways, self.plan.borrow().key.is_some())?;
        self.plan.send_modify(|plan| plan.gateways = gateways);
        Ok(())
    }

    /// Changes the key for later dials. Links that are up stay up.
    pub fn set_key(&self, key: LinkKey) {
        self.plan.send_if_modified(|plan| {
            plan.key = Some(key);
            false
        });
    }

    /// Whether the links use io_uring, rather than tokio's own sockets.
    pub fn uses_io_uring(&self) -> bool {
        self.uring
    }

    /// Sends what was flushed, closes every link and drops the events that are left. Clients see
    /// their routes go down as `going_away`.
    ///
    /// Transfers end first, in up to half of `timeout`. An offer that you have not accepted is
    /// refused. A client whose [`Event::Attached`] you have not taken is transferred back to its
    /// [`source`](crate::Attachment::source), with the state that it came with.
    ///
    /// Returns true if every gateway took all that was sent within `timeout`, and every such client
    /// was transferred back.
    pub fn shutdown(mut self, timeout: Duration) -> bool {
        self.stop(timeout)
    }

    fn stop(&mut self, timeout: Duration) -> bool {
        let Some(thread) = self.thread.take() else { return true };
        self.sender.shut_down();
        self.inbox.close(std::mem::take(&mut self.taken));
        // A panic is not a planned stop, so the gateways are told that the link was lost.
        let reason = if thread::panicking() { Reason::LINK_LOST } else { Reason::GOING_AWAY };
        self.plan.send_modify(|plan| plan.shutdown = Some(Shutdown { timeout, reason }));
        // A name look-up cannot be cancelled, and the thread's runtime waits for it as it ends.
        let waited = lock(&self.thread_is_alive).recv_timeout(timeout.saturating_add(JOIN_TIMEOUT));
        let has_left = waited != Err(RecvTimeoutError::Timeout) && thread.join().unwrap_or(false);
        // A link that had already ended could not transfer its clients back.
        has_left && !self.inbox.has_untaken_transfer()
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        self.stop(DROP_TIMEOUT);
    }
}

fn check_gateways(gateways: &[String], has_key: bool) -> Result<(), SetupError> {
    gateways.iter().try_for_each(|gateway| match Address::parse(gateway)? {
        Address::Tcp(_) if !has_key => Err(SetupError::KeyNeeded(gateway.clone())),
        _ => Ok(()),
    })
}
