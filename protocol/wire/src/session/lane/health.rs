//! Whether a lane is proven to work.

use std::time::Duration;

use crate::Moment;

/// A lane that fails is left alone this long, and twice as long each further time. A path that
/// passes probes but not full datagrams would otherwise hold messages up again and again.
const FIRST_REST: Duration = Duration::from_millis(250);
const LONGEST_REST: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    /// It carries only probes and acknowledgements, until a datagram from this number on is
    /// acknowledged.
    Unproven(u32),
    Working,
    /// An acknowledgement is overdue. The lane fails at this moment unless one comes.
    Doubted(Moment),
}

#[derive(Debug)]
pub(super) struct Health {
    state: State,
    /// It takes no frames before this, even if it is proven again.
    rests_until: Moment,
    /// Failures with less than [`LONGEST_REST`] of work between them.
    recent_failures: u8,
}

impl Health {
    pub(super) fn new(first_number: u32) -> Self {
        Self {
            state: State::Unproven(first_number),
            rests_until: Moment::START,
            recent_failures: 0,
        }
    }

    pub(super) fn is_working(&self) -> bool {
        !matches!(self.state, State::Unproven(_))
    }

    pub(super) fn takes_frames(&self, now: Moment) -> bool {
        self.is_working() && now >= self.rests_until
    }

    /// Present exactly while it is doubted.
    pub(super) fn fails_at(&self) -> Option<Moment> {
        match self.state {
            State::Doubted(deadline) => Some(deadline),
            State::Unproven(_) | State::Working => None,
        }
    }

    /// The other end has the datagram with this number, and had not said so before.
    pub(super) fn note_acknowledged(&mut self, number: u32) {
        if !matches!(self.state, State::Unproven(first) if number < first) {
            self.state = State::Working;
        }
    }

    pub(super) fn doubt(&mut self, fails_at: Moment) {
        self.state = State::Doubted(fails_at);
    }

    pub(super) fn fail(&mut self, now: Moment, next_number: u32) {
        if now >= self.rests_until + LONGEST_REST {
            self.recent_failures = 0;
        }
        self.state = State::Unproven(next_number);
        self.rests_until = now + LONGEST_REST.min(FIRST_REST * (1 << self.recent_failures));
        self.recent_failures = (self.recent_failures + 1).min(7);
    }
}
