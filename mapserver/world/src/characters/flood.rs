//! The limit on how many messages one client may send in a tick.

const MAX_MESSAGES_PER_TICK: u64 = 256;
/// Each tick of a stall adds one message, up to this many.
const MAX_STALL_TICKS: u64 = 768;

/// Its ticks include those that the world left out.
pub(super) struct MessageAllowance {
    tick: u64,
    left: u64,
}

impl MessageAllowance {
    pub fn new(tick: u64) -> Self {
        Self { tick, left: MAX_MESSAGES_PER_TICK }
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
        if self.left == 0 {
            return false;
        }
        self.left -= 1;
        true
    }
}
