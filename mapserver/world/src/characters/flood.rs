//! The limit on how many messages one client may send in a tick.

const MAX_MESSAGES_PER_TICK: u64 = 256;
/// Each tick of a stall adds one message, up to this many.
const MAX_STALL_TICKS: u64 = 768;
/// The messages that a resume delivers have this many ticks to arrive.
const LATE_TICKS: u64 = 180;
/// They may be one for each tick of the silence, up to five minutes' worth.
const MAX_LATE_MESSAGES: u64 = 18_000;

/// Its ticks include those that the world left out.
pub(super) struct MessageAllowance {
    tick: u64,
    left: u64,
    /// Further messages that it may send before `late_until`.
    late: u64,
    late_until: u64,
}

impl MessageAllowance {
    pub fn new(tick: u64) -> Self {
        Self { tick, left: MAX_MESSAGES_PER_TICK, late: 0, late_until: 0 }
    }

    /// The client has resumed after this many ticks of silence.
    pub fn forgive_silence(&mut self, tick: u64, silent_ticks: u64) {
        let earlier = if tick < self.late_until { self.late } else { 0 };
        self.late = (earlier + silent_ticks).min(MAX_LATE_MESSAGES);
        self.late_until = tick + LATE_TICKS;
    }

    /// Counts a message. False if it is one too many.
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
