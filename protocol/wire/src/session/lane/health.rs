//! Whether a lane is proven to work, and whether it may take frames.

use std::time::Duration;

use super::backoff::{Backoff, Schedule};
use crate::Moment;

/// How long the connection carries everything after the lane has failed or met congestion. Each
/// change of carrier sends the unacknowledged frames twice, so changes must become rare on a path
/// that keeps causing them.
const FALLBACK: Schedule = Schedule {
    first: Duration::from_millis(250),
    factor: 2,
    longest: Duration::from_secs(30),
    reset_after: Duration::from_secs(30),
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    /// The lane carries only probes and acknowledgements, until a datagram from this number on is
    /// acknowledged.
    Unproven(u32),
    Working,
}

#[derive(Debug)]
pub(super) struct Health {
    state: State,
    fallback: Backoff,
}

impl Health {
    pub(super) fn new(first_number: u32) -> Self {
        Self { state: State::Unproven(first_number), fallback: Backoff::default() }
    }

    #[inline]
    pub(super) fn is_working(&self) -> bool {
        self.state == State::Working
    }

    #[inline]
    pub(super) fn takes_frames(&self, now: Moment) -> bool {
        self.is_working() && self.fallback.is_over(now)
    }

    /// Notes that the other end has received the datagram with this number.
    #[inline]
    pub(super) fn note_acknowledged(&mut self, number: u32) {
        if matches!(self.state, State::Unproven(first) if number >= first) {
            self.state = State::Working;
        }
    }

    /// Leaves new frames to the connection for a while.
    pub(super) fn fall_back(&mut self, now: Moment) {
        self.fallback.start(now, &FALLBACK, 0.0);
    }

    /// Falls back, and stays there until a datagram from `next_number` on is acknowledged.
    pub(super) fn fail(&mut self, now: Moment, next_number: u32) {
        self.state = State::Unproven(next_number);
        self.fall_back(now);
    }
}
