//! Commands on their way from the caller to the links, bounded in bytes.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fangate_wire::link::MAX_NAME_BYTES;
use tokio::sync::Notify;

use crate::builder::Settings;
use crate::inbox::Inbox;
use crate::kept_values::KeptValues;
use crate::limits::{Limits, Rejections, Unanswered, check_name};
use crate::presence::{Extent, OpenLink, Presence};
use crate::{Batch, Event, FlushError, LinkId, PresenceId, SetupError, lock};

/// Flushes batches from any thread. [`Backend::sender`](crate::Backend::sender) returns one.
///
/// Each flush is atomic: two threads' batches are never interleaved, and reach every gateway in
/// the same order.
#[derive(Debug, Clone)]
pub struct Sender(Arc<Outbox>);

#[derive(Debug)]
struct Outbox {
    state: Mutex<State>,
    /// These two wake blocked and async flushes when a queue empties or the set of links changes.
    changed: Condvar,
    changed_async: Notify,
    inbox: Arc<Inbox>,
    max_bytes: usize,
    drop_slow_links: bool,
}

#[derive(Debug, Default)]
struct State {
    queues: Vec<Queue>,
    /// These two share the queues' lock, so that a new link gets each watch and value exactly once.
    presence: Presence,
    kept_values: KeptValues,
    last_failure: Option<String>,
    shut_down: bool,
}

#[derive(Debug)]
struct Queue {
    link: LinkId,
    limits: Limits,
    frames: Vec<u8>,
    unanswered: Vec<Unanswered>,
    filled: Arc<Notify>,
    overflowed: Arc<Notify>,
}

impl Sender {
    /// Queues all of `batch` for the links and empties it, waiting while a link's queue is full.
    /// With [`drop_slow_links`](crate::Builder::drop_slow_links) it drops that link instead.
    ///
    /// The wait is bounded for a dead gateway: a link that neither accepts nor delivers bytes for
    /// its idle timeout is dropped. Commands for a link that has ended are discarded, since its
    /// clients are reported detached.
    ///
    /// # Errors
    ///
    /// Returns [`FlushError::Rejected`] if a command was left out. The other commands were sent,
    /// and the links stay up. Returns [`FlushError::ShutDown`] once the backend has shut down.
    pub fn flush(&self, batch: &mut Batch) -> Result<(), FlushError> {
        let is_full = |state: &mut State| !self.make_room(state, batch);
        let waited = self.0.changed.wait_while(self.state(), is_full);
        waited.unwrap_or_else(PoisonError::into_inner).queue(batch)
    }

    /// Like [`flush`](Self::flush), but returns [`FlushError::Full`] instead of waiting.
    pub fn try_flush(&self, batch: &mut Batch) -> Result<(), FlushError> {
        let mut state = self.state();
        if !self.make_room(&mut state, batch) {
            return Err(FlushError::Full);
        }
        state.queue(batch)
    }

    /// Like [`flush`](Self::flush), for async code. If it is cancelled, the batch is untouched.
    pub async fn flush_async(&self, batch: &mut Batch) -> Result<(), FlushError> {
        loop {
            let changed = self.0.changed_async.notified();
            match self.try_flush(batch) {
                Err(FlushError::Full) => changed.await,
                result => return result,
            }
        }
    }

    /// Asks every linked gateway who is in a named channel. The answer arrives in pages, as
    /// [`Event::Members`]. It includes every user who is a member for the whole time of the
    /// listing.
    ///
    /// The request takes effect after the commands that have been flushed. This call never waits.
    ///
    /// # Errors
    ///
    /// Returns [`FlushError::Rejected`] if the name is empty or too long, and
    /// [`FlushError::ShutDown`] after a shutdown. A gateway that cannot answer causes an
    /// [`Event::PresenceFailed`] instead.
    pub fn list_members(&self, channel: &str) -> Result<PresenceId, FlushError> {
        self.begin_presence(channel, Extent::ListOnly)
    }

    /// Like [`list_members`](Self::list_members), and after the last page it reports every change
    /// to that list as [`Event::MemberJoined`] or [`Event::MemberLeft`].
    ///
    /// When a link ends, the members on its gateway are reported as having left. When a gateway
    /// links later, its members are reported as having joined.
    pub fn watch(&self, channel: &str) -> Result<PresenceId, FlushError> {
        self.begin_presence(channel, Extent::ListAndChanges)
    }

    /// Ends a watch or a list. Its events that are already queued are still delivered.
    pub fn unwatch(&self, id: PresenceId) {
        let mut commands = Batch::new();
        self.state().presence.end(id, &mut commands);
        self.force(&mut commands);
    }

    /// The links that are up.
    pub fn links(&self) -> Vec<LinkId> {
        self.state().queues.iter().map(|queue| queue.link).collect()
    }

    pub(crate) fn new(settings: &Settings, inbox: Arc<Inbox>) -> Self {
        Self(Arc::new(Outbox {
            state: Mutex::default(),
            changed: Condvar::new(),
            changed_async: Notify::new(),
            inbox,
            max_bytes: settings.max_command_bytes,
            drop_slow_links: settings.drop_slow_links,
        }))
    }

    pub(crate) fn with_presence(&self, change: impl FnOnce(&mut Presence)) {
        change(&mut self.state().presence);
    }

    pub(crate) fn wait_for_links(
        &self,
        wanted: usize,
        timeout: Duration,
    ) -> Result<(), SetupError> {
        let too_few = |state: &mut State| state.queues.len() < wanted;
        let waited = self.0.changed.wait_timeout_while(self.state(), timeout, too_few);
        let state = waited.unwrap_or_else(PoisonError::into_inner).0;
        let linked = state.queues.len();
        if linked >= wanted {
            return Ok(());
        }
        let last_failure = state.last_failure.as_deref().unwrap_or("no attempt has failed").into();
        Err(SetupError::NotLinked { linked, wanted, last_failure })
    }

    pub(crate) fn note_failure(&self, failure: String) {
        self.state().last_failure = Some(failure);
    }

    /// Queues the SDK's own commands without waiting for room. That is bounded, since there is at
    /// most one for each attachment or watch.
    pub(crate) fn force(&self, batch: &mut Batch) {
        if !batch.is_empty() && self.state().queue(batch).is_err() {
            batch.clear();
        }
    }

    pub(crate) fn shut_down(&self) {
        self.state().shut_down = true;
        self.notify();
    }

    /// Opens a new link's queue and reports `LinkUp`. The watches and last values that the link must be
    /// sent first go to `first_frames`. Those are not queued, since they alone could fill the queue.
    pub(crate) fn open(
        &self,
        link: LinkId,
        limits: Limits,
        gateway: &str,
        first_frames: &mut Vec<u8>,
    ) -> LinkQueue {
        let filled = Arc::new(Notify::new());
        let overflowed = Arc::new(Notify::new());
        let queue = Queue {
            link,
            limits,
            frames: Vec::new(),
            unanswered: Vec::new(),
            filled: filled.clone(),
            overflowed: overflowed.clone(),
        };
        let mut events = vec![Event::link_up(link, gateway)];
        let mut state = self.state();
        state.kept_values.replay(limits, first_frames);
        state.presence.add_link(OpenLink { id: link, limits, frames: first_frames }, &mut events);
        state.queues.push(queue);
        // Under the lock, so that `LinkUp` precedes any other event that names the link.
        self.0.inbox.push_and_unlock(&mut events, state);
        self.notify();
        LinkQueue { sender: self.clone(), link, filled, overflowed }
    }

    fn begin_presence(&self, channel: &str, extent: Extent) -> Result<PresenceId, FlushError> {
        check_name(channel, MAX_NAME_BYTES)
            .map_err(|first| FlushError::Rejected { count: 1, first })?;
        let mut state = self.state();
        if state.shut_down {
            return Err(FlushError::ShutDown);
        }
        let State { queues, presence, .. } = &mut *state;
        let links = queues.iter_mut().map(|queue| {
            queue.filled.notify_one();
            OpenLink { id: queue.link, limits: queue.limits, frames: &mut queue.frames }
        });
        let mut events = Vec::new();
        let id = presence.begin(channel, extent, links, &mut events);
        self.0.inbox.push_and_unlock(&mut events, state);
        Ok(id)
    }

    /// Drops the full links if `drop_slow_links` is on. Returns false if the flush has to wait.
    fn make_room(&self, state: &mut State, batch: &Batch) -> bool {
        let is_full = |queue: &Queue| {
            queue.frames.len() > self.0.max_bytes && !batch.encoded(queue.link).is_empty()
        };
        if state.shut_down {
            return true;
        }
        if self.0.drop_slow_links {
            for queue in state.queues.extract_if(.., |queue| is_full(queue)) {
                queue.overflowed.notify_one();
            }
        }
        !state.queues.iter().any(is_full)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.state)
    }

    fn notify(&self) {
        self.0.changed.notify_all();
        self.0.changed_async.notify_waiters();
    }
}

impl State {
    fn queue(&mut self, batch: &mut Batch) -> Result<(), FlushError> {
        if self.shut_down {
            return Err(FlushError::ShutDown);
        }
        let mut rejections = Rejections::default();
        let stamps = self.kept_values.record(batch, &mut rejections);
        for queue in &mut self.queues {
            let frames = batch.encoded(queue.link);
            if frames.is_empty() {
                continue;
            }
            if batch.fits_without_decoding(queue.limits) {
                batch.hand_over(queue.link, &mut queue.frames);
            } else {
                let unanswered =
                    queue.limits.fit(frames, &stamps, &mut queue.frames, &mut rejections);
                queue.unanswered.extend(unanswered);
            }
            queue.filled.notify_one();
        }
        batch.clear();
        rejections.into_result()
    }
}

/// A link's end of its queue. The link takes commands until this is dropped.
#[derive(Debug)]
pub(crate) struct LinkQueue {
    sender: Sender,
    pub(crate) link: LinkId,
    filled: Arc<Notify>,
    overflowed: Arc<Notify>,
}

impl LinkQueue {
    pub(crate) async fn filled(&self) {
        self.filled.notified().await;
    }

    /// Drops what is queued, and takes no more.
    pub(crate) fn close(&self) {
        self.take(&mut Vec::new(), true);
    }

    /// Completes once a flush has dropped the link as too slow. Its queue is gone by then.
    pub(crate) async fn overflowed(&self) {
        self.overflowed.notified().await;
    }

    /// Swaps what is queued with `empty`, and returns what the roster must settle. With `is_last`,
    /// nothing more can be queued.
    pub(crate) fn take(&self, empty: &mut Vec<u8>, is_last: bool) -> Vec<Unanswered> {
        let mut state = self.sender.state();
        let Some(index) = state.queues.iter().position(|queue| queue.link == self.link) else {
            return Vec::new();
        };
        std::mem::swap(&mut state.queues[index].frames, empty);
        let unanswered = std::mem::take(&mut state.queues[index].unanswered);
        if is_last {
            state.queues.remove(index);
        }
        drop(state);
        if is_last || empty.len() > self.sender.0.max_bytes {
            self.sender.notify();
        }
        unanswered
    }
}

impl Drop for LinkQueue {
    fn drop(&mut self) {
        self.close();
    }
}
