//! The limit on how many messages one client may send in a tick, and the outages that lift it.

use std::time::Duration;

use fangate_map_messages::TICKS_PER_SECOND;

use crate::task::client_message::LATE_TICKS;

const MAX_MESSAGES_PER_TICK: u64 = 256;
/// Each tick of a stall adds one message, up to this many.
const MAX_STALL_TICKS: u64 = 768;
/// The messages that an outage held back may be one for each of its ticks, up to five minutes' worth.
const MAX_LATE_MESSAGES: u64 = 18_000;
/// The SDKs ping once a second, so a longer gap than this in their messages is an outage.
const MIN_GAP_TICKS: u64 = 2 * TICKS_PER_SECOND as u64;
/// The longest outage that is believed when the gateway has not reported it. This is what a client could
/// claim by resuming, with the gateway's default `idle_timeout` and `resume_window`.
pub(super) const MAX_UNREPORTED_OUTAGE: Duration = Duration::from_secs(60);
const MAX_GAP_TICKS: u64 = MAX_UNREPORTED_OUTAGE.as_secs() * TICKS_PER_SECOND as u64;

/// How many messages one client may still send. All ticks here include those that the world skipped, so
/// that they follow real time.
pub(super) struct MessageAllowance {
    tick: u64,
    left: u64,
    /// The extra messages that an outage has earned the client, which it may send before `late_until`.
    late: u64,
    late_until: u64,
    /// When the client last sent a message or resumed.
    heard_at: u64,
    /// The last gap in its messages, until it is forgiven.
    gap: Option<Gap>,
    has_pinged: bool,
}

#[derive(Clone, Copy)]
struct Gap {
    ticks: u64,
    ended_at: u64,
}

impl MessageAllowance {
    pub fn new(tick: u64) -> Self {
        Self {
            tick,
            left: MAX_MESSAGES_PER_TICK,
            late: 0,
            late_until: 0,
            heard_at: tick,
            gap: None,
            has_pinged: false,
        }
    }

    /// Notes a message. If the message ends an outage, this raises the allowance for that outage and
    /// returns its length in ticks.
    ///
    /// A client that does not ping is silent whenever its player rests, so its gaps count only if a
    /// resume follows.
    #[inline]
    pub fn note_message(&mut self, tick: u64, is_ping: bool) -> Option<u64> {
        let ends_outage = self.note_heard(tick) && self.has_pinged;
        self.has_pinged |= is_ping;
        ends_outage.then(|| self.forgive_silence(tick, 0))
    }

    /// Notes that the client was heard, and returns whether that ends a gap in its messages.
    #[inline]
    fn note_heard(&mut self, tick: u64) -> bool {
        let ticks = tick - std::mem::replace(&mut self.heard_at, tick);
        if ticks > MIN_GAP_TICKS {
            self.gap = Some(Gap { ticks: ticks.min(MAX_GAP_TICKS), ended_at: tick });
        }
        ticks > MIN_GAP_TICKS
    }

    /// Raises the allowance by the messages that an outage held back, and returns the outage's length in
    /// ticks.
    ///
    /// `reported_ticks` is the gateway's figure, which can be far too short. A gateway that was frozen
    /// first reads what waited in the old connection, and so has only just heard from the client.
    #[cold]
    pub fn forgive_silence(&mut self, tick: u64, reported_ticks: u64) -> u64 {
        self.note_heard(tick);
        let gap = self.gap.take().filter(|gap| tick < gap.ended_at + LATE_TICKS);
        let silent_ticks = reported_ticks.max(gap.map_or(0, |gap| gap.ticks));
        let earlier = if tick < self.late_until { self.late } else { 0 };
        self.late = (earlier + silent_ticks).min(MAX_LATE_MESSAGES);
        self.late_until = tick + LATE_TICKS;
        silent_ticks
    }

    /// Counts a message. Returns false if the message is over the limit.
    #[inline]
    pub fn take(&mut self, tick: u64) -> bool {
        let ticks_passed = tick - self.tick;
        if ticks_passed > 0 {
            self.tick = tick;
            // After a stall, a tick brings all that honest clients sent meanwhile.
            self.left = MAX_MESSAGES_PER_TICK + ticks_passed.min(MAX_STALL_TICKS) - 1;
        }
        let source =
            if self.left == 0 && tick < self.late_until { &mut self.late } else { &mut self.left };
        let is_allowed = *source > 0;
        *source = source.saturating_sub(1);
        is_allowed
    }
}
