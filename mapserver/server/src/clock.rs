//! When each tick is due.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use fangate_map_world::messages::TICKS_PER_SECOND;

const TICK: Duration = Duration::from_nanos(1_000_000_000 / TICKS_PER_SECOND as u64);
/// A server further behind than this leaves ticks out, since catching up would only add load.
const MAX_TICKS_BEHIND: u32 = 6;

/// The time since the first call, for [`WorldBuilder::stopwatch`](crate::world::WorldBuilder::stopwatch).
pub fn stopwatch() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

pub(crate) struct Schedule {
    pub due: Instant,
}

impl Schedule {
    /// Notes that a tick starts at `now`, and returns how many ticks before it are left out.
    pub fn start_tick(&mut self, now: Instant) -> u32 {
        let behind = now.saturating_duration_since(self.due).div_duration_f64(TICK) as u32;
        let lost = if behind > MAX_TICKS_BEHIND { behind } else { 0 };
        self.due += TICK * lost + TICK;
        lost
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_delay_is_made_up_and_a_long_one_is_given_up() {
        let start = Instant::now();
        let mut schedule = Schedule { due: start };
        assert_eq!((schedule.start_tick(start + TICK * 3), schedule.due), (0, start + TICK));
        assert_eq!(schedule.start_tick(start + TICK * 61 + TICK / 2), 60);
        assert_eq!(schedule.due, start + TICK * 62);
    }
}
