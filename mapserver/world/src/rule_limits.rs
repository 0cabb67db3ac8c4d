//! How much rules may ask for. `docs/game/rules.md` states each limit.

use std::time::Duration;

use crate::content::ticks;

/// Mail from one creature in a tick. It ends any chain of replies within the tick.
pub(crate) const MAIL_PER_CREATURE: u32 = 1024;
/// Mail from all the creatures that one worker runs in a tick.
pub(crate) const MAIL_PER_WORKER: u32 = 65_536;
pub(crate) const SPAWNS_PER_CREATURE: u32 = 64;
pub(crate) const SPAWNS_PER_WORKER: u32 = 1024;
pub(crate) const TIMERS_PER_CREATURE: usize = 64;
pub(crate) const ANSWERS_PER_CREATURE: u32 = 64;
/// Timers, answers and returned mail that wait while a character's transfer is undecided.
pub(crate) const HELD_PER_CREATURE: usize = 2048;
/// For each service: its mail in a tick, its timers, and its open answers.
pub(crate) const PER_SERVICE: usize = 65_536;
pub(crate) const MAX_PROGRESS_BYTES: usize = 64 << 10;
/// For the name of a record, and that of one of a user's characters.
pub(crate) const MAX_KEY_BYTES: usize = 200;
/// For the user in an address that passes through the store.
pub(crate) const MAX_USER_BYTES: usize = 512;
/// For the value of a note or a letter.
pub(crate) const MAX_PORTABLE_BYTES: usize = 32 << 10;
/// The bytes of a sender's notes and letters that the store has yet to confirm.
pub(crate) const BACKLOG_PER_CREATURE: usize = 1 << 20;
pub(crate) const BACKLOG_PER_SERVICE: usize = 16 << 20;
pub(crate) const COUNTER_NAMES: usize = 256;
pub(crate) const WATCHED_PER_PLAYER: usize = 1000;
/// The creatures and users that one creature can be shown to, or hidden from.
pub(crate) const MAX_VIEWERS: usize = 256;

/// The tick at which a wait that starts at `now` ends, which is no sooner than the next.
pub(crate) fn due_tick(now: u64, wait: Duration) -> u64 {
    now + u64::from(ticks(wait).max(1))
}

/// What rules have asked for in one tick.
#[derive(Default)]
pub(crate) struct TickUsage {
    pub tick: u64,
    pub mail: u32,
    pub spawns: u32,
}

impl TickUsage {
    pub fn in_tick(&mut self, tick: u64) -> &mut Self {
        if self.tick != tick {
            *self = Self { tick, mail: 0, spawns: 0 };
        }
        self
    }
}
