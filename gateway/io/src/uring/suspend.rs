//! Suspending a ring without harm to its sockets, and starting it again.

use std::io;
use std::time::Duration;

use super::Uring;
use super::ring::{Operation, Tag};
use crate::{Event, SocketId};

/// Cancelling by tag is quick. Cancelling everything takes quadratic time, so it is kept for
/// requests that are still there after this long.
const CANCEL_ALL_DELAY: Duration = Duration::from_millis(50);

impl Uring {
    pub(super) fn cancel_and_reap(&mut self, report: &mut dyn FnMut(Event<'_>)) -> io::Result<()> {
        self.ring.suspended = true;
        for index in 0..self.listeners.len() {
            self.ring.cancel(Tag::new(Operation::Listen, index as u32));
        }
        for index in 0..self.watched.len() {
            self.ring.cancel(Tag::new(Operation::Watch, index as u32));
        }
        for id in 0..self.sockets.len() as SocketId {
            self.update(id, |socket, ring| socket.cancel_send(ring));
        }
        while !self.ring.has_only_waker() {
            self.ring.turn(CANCEL_ALL_DELAY)?;
            let mut is_stuck = true;
            while let Some(completion) = self.ring.next_completion() {
                self.complete(completion, report);
                is_stuck = false;
            }
            if is_stuck {
                self.ring.cancel_all();
            }
        }
        self.finished.drain(..).for_each(report);
        Ok(())
    }

    pub(super) fn arm_again(&mut self) {
        assert!(self.ring.suspended, "sends that are in flight would be sent twice");
        self.ring.suspended = false;
        for index in 0..self.listeners.len() {
            if !self.listeners[index].is_backing_off() {
                self.arm_listener(index);
            }
        }
        for id in 0..self.sockets.len() as SocketId {
            self.update(id, |socket, ring| socket.submit_rest(ring));
        }
    }
}
