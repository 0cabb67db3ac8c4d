//! How long the game's hooks, messages and services take.
//!
//! Every call into the game's code is timed, because a sample would miss a slow call that is rare. That
//! costs two readings of the stopwatch. Moves, scoping and the steps of NPCs call no hook, so they pay
//! nothing. Each worker adds up its own calls in a [`CallLog`], and the [`Profile`] takes those after the tick.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use fangate_map_messages::TICKS_PER_SECOND;
use fangate_map_messages::typed::variant_of;

use crate::stats::Stats;

/// A call that takes this long is remembered with its place.
const SLOW_CALL: Duration = Duration::from_millis(2);
/// What is recent covers one or two of these, so a call that comes once a minute is always in it.
const PERIOD_TICKS: u64 = 60 * TICKS_PER_SECOND as u64;
/// After this long, the slowest call of a name gives way to any later slow one.
const SLOW_CALL_TICKS: u64 = 10 * PERIOD_TICKS;
/// Clients choose the kinds, so only this many get a row of their own.
const MAX_MESSAGE_KINDS: usize = 256;
const MAX_SLOW_CALLS: usize = 64;

/// A piece of the game's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Call {
    /// A method of the rules, other than `message`.
    Hook(&'static str),
    /// The hook `message`, for this kind.
    Message(u32),
    /// The hook `message`, for the typed message with this name.
    Variant(&'static str),
    /// The hook `message`, when it answered `Malformed`.
    MalformedMessage,
    /// The hook `message`, for the kinds that came after the table was full.
    OtherMessage,
    /// Any method of the service with this name, for any key.
    Service(&'static str),
}

/// Some calls, added up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// How many there were.
    pub calls: u64,
    /// How many of them were slow.
    pub slow_calls: u64,
    /// What they took together.
    pub total: Duration,
    /// What the slowest took.
    pub longest: Duration,
}

impl Tally {
    #[inline]
    pub(crate) fn of(took: Duration) -> Self {
        Self { calls: 1, slow_calls: u64::from(took >= SLOW_CALL), total: took, longest: took }
    }

    #[inline]
    fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.slow_calls += other.slow_calls;
        self.total += other.total;
        self.longest = self.longest.max(other.longest);
    }
}

/// The tallies of this period and of the one before.
#[derive(Default)]
pub(crate) struct Recent {
    period: u64,
    current: Tally,
    previous: Tally,
}

impl Recent {
    pub fn add(&mut self, now: u64, tally: Tally) {
        let period = now / PERIOD_TICKS;
        if period != self.period {
            let previous = if period == self.period + 1 { self.current } else { Tally::default() };
            *self = Self { period, current: Tally::default(), previous };
        }
        self.current.add(tally);
    }

    pub fn get(&self, now: u64) -> Tally {
        let mut sum = Tally::default();
        let age = now / PERIOD_TICKS - self.period;
        if age <= 1 {
            sum.add(self.current);
        }
        if age == 0 {
            sum.add(self.previous);
        }
        sum
    }
}

/// Where a slow call ran. Each part is present if the call has it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// The address of the instance.
    pub instance: Option<String>,
    /// The creature's name in the content, or the key of the service.
    pub subject: Option<String>,
    /// The player's user.
    pub user: Option<String>,
    /// The type of the mail or timer that it read, or the service's method.
    pub detail: Option<&'static str>,
}

/// The slowest recent call of one name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SlowCall {
    /// What ran.
    pub call: Call,
    /// For how long.
    pub took: Duration,
    /// Where it ran.
    pub place: Place,
    /// When it ran, as the [time](crate::World::time) of the world.
    pub time: u64,
}

/// The calls that one thread has made since the last tick.
#[derive(Default)]
pub(crate) struct CallLog {
    /// A tick has few different calls, so a search is quicker than a hash.
    rows: Vec<(Call, Tally)>,
    slow_calls: Vec<(Call, Duration, Place)>,
}

impl CallLog {
    /// Counts a call, and says whether it was slow, so that it needs [`add_slow`](Self::add_slow) too.
    #[inline]
    pub fn add(&mut self, call: Call, took: Duration) -> bool {
        let is_full = self.rows.len() >= MAX_MESSAGE_KINDS;
        match self.rows.iter_mut().find(|(known, _)| *known == call) {
            Some((_, tally)) => tally.add(Tally::of(took)),
            None if is_full && matches!(call, Call::Message(_)) => {
                return self.add(Call::OtherMessage, took);
            }
            None => self.rows.push((call, Tally::of(took))),
        }
        took >= SLOW_CALL
    }

    #[cold]
    pub fn add_slow(&mut self, call: Call, took: Duration, place: Place) {
        self.slow_calls.push((call, took, place));
    }

    pub fn append(&mut self, other: &mut Self) {
        self.rows.append(&mut other.rows);
        self.slow_calls.append(&mut other.slow_calls);
    }
}

/// The kind of a game's typed messages, and the number and name of each variant.
pub type Variants = (u32, Vec<(u32, &'static str)>);

/// The stopwatch, and the log of the calls that have no worker: services, and hooks without an actor.
/// Those run between ticks, so the lock is hardly ever contended.
pub(crate) struct HookTimer {
    stopwatch: fn() -> Duration,
    /// Sorted by their numbers.
    variants: Variants,
    log: Mutex<CallLog>,
}

impl HookTimer {
    pub fn new(stopwatch: fn() -> Duration) -> Self {
        Self { stopwatch, variants: Variants::default(), log: Mutex::default() }
    }

    pub fn with_variants(self, mut variants: Variants) -> Self {
        variants.1.sort_unstable();
        Self { variants, ..self }
    }

    /// A client can make a variant up, so one that the game has not declared counts under its kind.
    #[inline]
    pub fn name_message(&self, kind: u32, payload: &[u8]) -> Call {
        let (typed_kind, names) = &self.variants;
        if kind == *typed_kind
            && let Some(variant) = variant_of(payload)
            && let Ok(index) = names.binary_search_by_key(&variant, |(number, _)| *number)
        {
            return Call::Variant(names[index].1);
        }
        Call::Message(kind)
    }

    /// What `run` gives, and how long it takes.
    #[inline]
    pub fn measure<R>(&self, run: impl FnOnce() -> R) -> (R, Duration) {
        let start = (self.stopwatch)();
        let result = run();
        (result, (self.stopwatch)().saturating_sub(start))
    }

    /// Runs a hook that has no actor.
    pub fn time<R>(&self, hook: &'static str, run: impl FnOnce() -> R) -> R {
        self.time_call(Call::Hook(hook), Place::default, run)
    }

    /// Runs a method of a service.
    pub fn time_service<R>(
        &self,
        name: &'static str,
        key: Option<&str>,
        detail: &'static str,
        run: impl FnOnce() -> R,
    ) -> R {
        let place =
            || Place { subject: key.map(str::to_owned), detail: Some(detail), ..Place::default() };
        self.time_call(Call::Service(name), place, run)
    }

    fn time_call<R>(
        &self,
        call: Call,
        place: impl FnOnce() -> Place,
        run: impl FnOnce() -> R,
    ) -> R {
        let (result, took) = self.measure(run);
        let mut log = self.log.lock().unwrap_or_else(PoisonError::into_inner);
        if log.add(call, took) {
            log.add_slow(call, took, place());
        }
        result
    }

    pub fn move_calls_to(&self, profile: &mut Profile) {
        profile.take(&mut self.log.lock().unwrap_or_else(PoisonError::into_inner), None);
    }
}

/// One call's tallies.
#[derive(Clone, Copy, Debug)]
pub struct CallTimes {
    /// What ran.
    pub call: Call,
    /// Since the world was built.
    pub ever: Tally,
    /// In the last one to two minutes.
    pub recent: Tally,
}

/// Where the time of a process goes. Its size is bounded, whatever clients send.
#[derive(Default)]
pub struct Profile {
    /// The time of the world.
    now: u64,
    rows: BTreeMap<Call, (Tally, Recent)>,
    message_kinds: usize,
    slow_calls: Vec<SlowCall>,
    /// What all instances of each map have taken, by the map's index.
    map_times: Vec<Duration>,
    /// The world's counters as the previous period began, and as this one did.
    stats_at_starts: [Stats; 2],
}

impl Profile {
    /// Each call that has ever been made.
    pub fn calls(&self) -> impl Iterator<Item = CallTimes> {
        let rows = self.rows.iter();
        rows.map(|(&call, (ever, recent))| CallTimes {
            call,
            ever: *ever,
            recent: recent.get(self.now),
        })
    }

    /// For each name that has had a slow call, the slowest of about ten minutes up to its last.
    pub fn slow_calls(&self) -> &[SlowCall] {
        &self.slow_calls
    }

    /// What all instances of the map with this index have taken, past and present.
    pub fn map_time(&self, map: usize) -> Duration {
        self.map_times.get(map).copied().unwrap_or_default()
    }

    /// The world's counters at the start of what is recent.
    pub fn earlier_stats(&self) -> &Stats {
        &self.stats_at_starts[0]
    }

    pub(crate) fn starts_period(&self, now: u64) -> bool {
        now / PERIOD_TICKS != self.now / PERIOD_TICKS
    }

    /// `stats` are the world's counters, if this time [starts a period](Self::starts_period).
    pub(crate) fn set_time(&mut self, now: u64, stats: Option<Stats>) {
        self.now = now;
        if let Some(stats) = stats {
            self.stats_at_starts = [self.stats_at_starts[1], stats];
        }
    }

    pub(crate) fn add_map_time(&mut self, map: usize, took: Duration) {
        self.map_times.resize(self.map_times.len().max(map + 1), Duration::ZERO);
        self.map_times[map] += took;
    }

    /// Empties a log, whose calls ran in the instance at this address if there is one.
    pub(crate) fn take(&mut self, log: &mut CallLog, instance: Option<&str>) {
        for (mut call, tally) in log.rows.drain(..) {
            if matches!(call, Call::Message(_)) && !self.rows.contains_key(&call) {
                if self.message_kinds < MAX_MESSAGE_KINDS {
                    self.message_kinds += 1;
                } else {
                    call = Call::OtherMessage;
                }
            }
            let (ever, recent) = self.rows.entry(call).or_default();
            ever.add(tally);
            recent.add(self.now, tally);
        }
        for (call, took, place) in log.slow_calls.drain(..) {
            let place = Place { instance: instance.map(str::to_owned), ..place };
            self.remember(SlowCall { call, took, place, time: self.now });
        }
    }

    /// Each name has one entry, so a call that is often slow cannot push out one that seldom is.
    fn remember(&mut self, slow: SlowCall) {
        if let Some(index) = self.slow_calls.iter().position(|known| known.call == slow.call) {
            let known = &self.slow_calls[index];
            if slow.took < known.took && slow.time < known.time + SLOW_CALL_TICKS {
                return;
            }
            self.slow_calls.remove(index);
        } else if self.slow_calls.len() == MAX_SLOW_CALLS {
            self.slow_calls.remove(0);
        }
        self.slow_calls.push(slow);
    }
}
