//! Events on their way from the links' thread to the caller, bounded in bytes.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::sync::Notify;

use crate::drain::concerns_drain;
use crate::{Attachment, Event, LinkId, Member, lock};

#[derive(Debug)]
pub(crate) struct Inbox {
    queue: Mutex<Queue>,
    arrived: Condvar,
    room: Notify,
    max_bytes: usize,
}

#[derive(Debug, Default)]
struct Queue {
    events: VecDeque<Event>,
    bytes: usize,
    waker: Option<Waker>,
    /// A closed queue keeps only the events that concern a drain, and does not count their bytes.
    closed: bool,
}

impl Inbox {
    pub(crate) fn new(max_bytes: usize) -> Self {
        // The caller takes the whole queue at once, so two full queues can exist together, and each
        // gets half of the limit.
        let max_bytes = max_bytes / 2;
        Self { queue: Mutex::default(), arrived: Condvar::new(), room: Notify::new(), max_bytes }
    }

    /// Takes `events` whether or not there is room: a link asks for room before it reads.
    pub(crate) fn push(&self, events: &mut Vec<Event>) {
        self.push_and_unlock(events, ());
    }

    /// Like [`Self::push`], under another lock that keeps the events in order. That lock is released
    /// before the caller's waker runs, which may flush.
    pub(crate) fn push_and_unlock<Guard>(&self, events: &mut Vec<Event>, guard: Guard) {
        let mut queue = lock(&self.queue);
        if events.is_empty() {
            return;
        }
        if queue.closed {
            queue.events.extend(events.drain(..).filter(concerns_drain));
            return;
        }
        queue.bytes += events.iter().map(size).sum::<usize>();
        queue.events.extend(events.drain(..));
        let waker = queue.waker.take();
        drop(queue);
        drop(guard);
        self.arrived.notify_one();
        if let Some(waker) = waker {
            waker.wake();
        }
    }

    pub(crate) fn has_room(&self) -> bool {
        lock(&self.queue).bytes <= self.max_bytes
    }

    pub(crate) async fn wait_for_room(&self) {
        loop {
            let emptied = self.room.notified();
            if self.has_room() {
                return;
            }
            emptied.await;
        }
    }

    /// Closes the inbox, so that links can be read to their end with nobody polling. `untaken` are
    /// the events that the caller has been handed and has not looked at.
    pub(crate) fn close(&self, mut untaken: VecDeque<Event>) {
        let mut queue = lock(&self.queue);
        untaken.append(&mut queue.events);
        untaken.retain(concerns_drain);
        *queue = Queue { events: untaken, closed: true, ..Queue::default() };
        drop(queue);
        self.room.notify_waiters();
    }

    /// Whether the closed inbox holds a transferred client that no link has sent back.
    pub(crate) fn has_untaken_transfer(&self) -> bool {
        lock(&self.queue).events.iter().any(|event| matches!(event, Event::Attached(_)))
    }

    /// Takes this link's events out of the closed inbox.
    pub(crate) fn take_untaken(&self, link: LinkId) -> Vec<Event> {
        let mut queue = lock(&self.queue);
        assert!(queue.closed, "the caller may still take them");
        let is_of_link = |event: &Event| match event {
            Event::Attached(client) => client.handle.link() == link,
            Event::Detached { handle, .. } | Event::TransferFailed { handle, .. } => {
                handle.link() == link
            }
            _ => false,
        };
        let (of_link, others): (Vec<_>, Vec<_>) = queue.events.drain(..).partition(is_of_link);
        queue.events = others.into();
        of_link
    }

    /// Swaps the queue with `empty`, first waiting up to `timeout` for it to have something.
    pub(crate) fn take(&self, empty: &mut VecDeque<Event>, timeout: Duration) {
        let mut queue = lock(&self.queue);
        if !timeout.is_zero() {
            let waited = self.arrived.wait_timeout_while(queue, timeout, |q| q.events.is_empty());
            queue = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        self.swap(&mut queue, empty);
    }

    pub(crate) fn poll_take(&self, empty: &mut VecDeque<Event>, context: &Context) -> Poll<Event> {
        let mut queue = lock(&self.queue);
        self.swap(&mut queue, empty);
        let Some(event) = empty.pop_front() else {
            queue.waker = Some(context.waker().clone());
            return Poll::Pending;
        };
        Poll::Ready(event)
    }

    fn swap(&self, queue: &mut Queue, empty: &mut VecDeque<Event>) {
        std::mem::swap(&mut queue.events, empty);
        if std::mem::take(&mut queue.bytes) > self.max_bytes {
            self.room.notify_waiters();
        }
    }
}

fn size(event: &Event) -> usize {
    size_of::<Event>()
        + match event {
            Event::Message { payload, .. } => payload.len(),
            Event::Attached(client) | Event::TransferOffered(client) => {
                size_of::<Attachment>() + client.user.len() + client.data.len() + client.state.len()
            }
            Event::TransferFailed { detail, .. }
            | Event::LinkDown { detail, .. }
            | Event::PresenceFailed { detail, .. } => detail.len(),
            Event::Members { members, .. } => members.iter().map(size_of_member).sum(),
            Event::MemberJoined { member, .. } => size_of_member(member),
            Event::MemberLeft { user, .. } => user.len(),
            _ => 0,
        }
}

fn size_of_member(member: &Member) -> usize {
    size_of::<Member>() + member.user.len() + member.data.len()
}
