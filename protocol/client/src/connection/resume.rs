//! Resuming a session on a new socket.

use std::time::Instant;

use fangate_wire::session::SessionRequest;

use super::{Connection, Phase};
use crate::interruption::{Interruption, is_worth_another_try, spares_the_session};
use crate::outbound::Outbound;
use crate::streams::ClientStreams;
use crate::{Cipher, Closed, Event};

impl<C: Cipher> Connection<C> {
    /// Whether the session has lost its socket, which you should then close. This is true after
    /// [`Event::Interrupted`], and again whenever a socket given to [`resume`](Self::resume) fails.
    pub fn has_lost_socket(&self) -> bool {
        matches!(self.phase, Phase::Dialling)
    }

    /// Whether to start connecting another socket now, beside any that are still connecting. This
    /// returns true about every 200 ms at first, and less often after 5 s.
    pub fn wants_socket(&mut self, now: Instant) -> bool {
        self.set_clock(now);
        let may_dial = self.has_lost_socket() && !self.has_dialled_last();
        let Some(interruption) = self.interruption.as_mut().filter(|_| may_dial) else {
            return false;
        };
        let is_due = self.now >= interruption.next_dial();
        if is_due {
            interruption.note_dial(self.now, fastrand::f64());
        }
        is_due
    }

    /// Where the gateway wants resumes, as `host:port`. `None` for the address of the last socket.
    pub fn resume_address(&self) -> Option<&str> {
        self.streams().map(|state| &state.resume_address[..]).filter(|address| !address.is_empty())
    }

    /// Resumes the session on a socket that has just connected, which carries the input and output
    /// from here on. Close the other sockets. This does nothing unless the session [has lost its
    /// socket](Self::has_lost_socket).
    pub fn resume(&mut self, now: Instant, sink: impl FnMut(Event<&[u8]>)) {
        self.set_clock(now);
        let has_lost_socket = self.has_lost_socket();
        let Some(interruption) = self.interruption.as_mut().filter(|_| has_lost_socket) else {
            return;
        };
        self.answer_deadline = Some(now + interruption.take_answer_time());
        let state = self.streams_mut().expect("only a session with streams is interrupted");
        let (position, window) = state.streams.grant();
        let ticket = state.ticket.clone();
        if let Err(closed) = self.greet("", SessionRequest { ticket: &ticket, position, window }) {
            self.fail(closed, sink);
        }
    }

    /// Whether messages would be lost if the socket turned out dead, and a resume could save them.
    pub(crate) fn may_need_resume(&self) -> bool {
        self.streams().is_some_and(|it| it.can_resume() && it.streams.unacknowledged_bytes() > 0)
    }

    /// Asks the gateway to acknowledge such messages at once, instead of after its usual delay.
    pub(crate) fn hasten_acknowledgement(&mut self, now: Instant) {
        self.set_clock(now);
        let now = self.now;
        if self.may_need_resume()
            && let Some(state) = self.streams_mut()
        {
            state.streams.probe(now);
        }
    }

    /// Gives up the socket. The session ends with it, unless it can resume.
    pub(super) fn end_socket(&mut self, cause: Closed, mut sink: impl FnMut(Event<&[u8]>)) {
        if self.interruption.is_some() {
            // Until the handshake is done the peer may be anybody, such as a hotel's login page or a
            // gateway with another key, so its refusal says nothing about the session.
            let is_from_gateway = !matches!(self.phase, Phase::Handshake(..));
            if is_from_gateway && !is_worth_another_try(cause.reason) {
                return self.fail(cause, sink);
            }
        } else {
            let can_resume = self.streams().is_some_and(ClientStreams::can_resume);
            if !can_resume || !spares_the_session(cause.reason) {
                return self.fail(cause, sink);
            }
            self.interruption = Some(Box::new(Interruption::new(self.now, cause.clone())));
            sink(Event::Interrupted { cause });
        }
        self.phase = Phase::Dialling;
        self.answer_deadline = None;
        self.outbound = Outbound::default();
    }

    /// Returns the interruption's cause once the gateway can no longer have the session. While a
    /// socket is connected it returns `None`, since that socket may still bring an answer.
    pub(super) fn cause_to_give_up(&self, now: Instant) -> Option<Closed> {
        let interruption = self.interruption.as_ref().filter(|_| self.has_lost_socket())?;
        let is_over = self.has_dialled_last() && now >= self.instant(interruption.next_dial());
        is_over.then(|| interruption.cause.clone())
    }

    /// When the session next dials or gives up.
    pub(super) fn resume_deadline(&self) -> Option<Instant> {
        let interruption = self.interruption.as_ref().filter(|_| self.has_lost_socket())?;
        Some(self.instant(interruption.next_dial().max(self.now)))
    }

    /// Whether the next dial would fall beyond the window, which the lane may prolong. So even a client
    /// that was suspended for the whole window dials once, since the gateway may have noticed late.
    fn has_dialled_last(&self) -> bool {
        self.streams().zip(self.interruption.as_ref()).is_some_and(|(state, interruption)| {
            let heard = interruption.began().max(state.lane_sufficed);
            interruption.next_dial() >= heard + state.resume_window
        })
    }
}
