//! The time between a session's sockets: when to dial, and when to give up.

use std::time::Duration;

use fangate_wire::Moment;

use crate::{Closed, Reason};

/// For this long, dials start at a steady pace and may overlap.
pub(crate) const BURST_TIME: Duration = Duration::from_secs(5);
const BURST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// How long the first socket has to bring the gateway's answer. Each further one has twice as long,
/// so that a gateway which is slow to answer a crowd still gets through.
const FIRST_ANSWER_TIME: Duration = Duration::from_secs(2);
const LONGEST_ANSWER_TIME: Duration = Duration::from_secs(15);

#[derive(Debug)]
pub(crate) struct Interruption {
    /// Why the session's last socket ended.
    pub(crate) cause: Closed,
    began: Moment,
    next_dial: Moment,
    answer_time: Duration,
}

impl Interruption {
    pub(crate) fn new(now: Moment, cause: Closed) -> Self {
        Self { cause, began: now, next_dial: now, answer_time: FIRST_ANSWER_TIME }
    }

    pub(crate) fn began(&self) -> Moment {
        self.began
    }

    pub(crate) fn next_dial(&self) -> Moment {
        self.next_dial
    }

    /// A socket was started at `now`. `random` is from 0 to 1.
    pub(crate) fn note_dial(&mut self, now: Moment, random: f64) {
        let pause =
            (now.since(self.began).saturating_sub(BURST_TIME) / 2 + BURST_PAUSE).min(LONGEST_PAUSE);
        self.next_dial = now + pause.mul_f64(1.1 - random / 5.0);
    }

    /// How long the socket that has just connected has to bring the answer.
    pub(crate) fn take_answer_time(&mut self) -> Duration {
        let longer = LONGEST_ANSWER_TIME.min(2 * self.answer_time);
        std::mem::replace(&mut self.answer_time, longer)
    }
}

/// Whether a session outlives a connection that ends for this reason.
pub(crate) fn spares_the_session(reason: Reason) -> bool {
    matches!(
        reason,
        Reason::CONNECTION_LOST | Reason::BAD_RECORD | Reason::IDLE_TIMEOUT | Reason::RESTARTING
    )
}

/// Whether a resume that ends for this reason was turned away before anybody looked at its ticket.
pub(crate) fn is_worth_another_try(reason: Reason) -> bool {
    spares_the_session(reason)
        || matches!(
            reason,
            Reason::HANDSHAKE_TIMEOUT
                | Reason::RATE_LIMITED
                | Reason::GATEWAY_FULL
                | Reason::TOO_MANY_CONNECTIONS
        )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dials_are_steady_at_first_and_then_back_off() {
        let mut interruption = Interruption::new(Moment::START, Reason::CONNECTION_LOST.into());
        let pauses = [(); 40].map(|()| {
            let now = interruption.next_dial();
            interruption.note_dial(now, 0.5);
            interruption.next_dial().since(now).as_millis()
        });
        assert!(pauses[..25].iter().all(|pause| (199..=200).contains(pause)), "{pauses:?}");
        assert!(pauses[25..].is_sorted() && pauses[39] >= 1999, "{pauses:?}");
    }
}
