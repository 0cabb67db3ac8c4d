//! One process's connections to the store, and what can go wrong with them.

use std::collections::BTreeSet;

use fangate_map_world::records::{Outcome, Renewal, Round};

/// A request that gets no answer fails after this many ticks.
pub const TIMEOUT: u64 = 120;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    /// Requests fail at once.
    Refused,
    /// Requests hang until they time out, even if the trouble ends meanwhile.
    Silent,
    /// Requests take this many ticks.
    Slow(u64),
}

/// Trouble that lasts until a tick. Each one that all processes share has a number of its own.
#[derive(Clone, Copy)]
pub struct Fault {
    pub trouble: Trouble,
    pub until: u64,
    pub shared: Option<u64>,
}

pub enum Request {
    Round(Round),
    Renewal(Renewal),
}

pub enum Answer {
    Round(Option<Outcome>),
    Renewal(Option<Vec<Option<i64>>>),
}

/// What becomes of a request.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Answered,
    /// It takes effect, but the process hears that it failed.
    AnswerLost,
    /// The process hears that it failed, and it may take effect at any later time.
    Strays,
}

pub struct InFlight {
    pub request: Request,
    pub fate: Fate,
    /// The tick at which it ends.
    pub ends: u64,
}

/// What has kept a process from the store.
#[derive(Default)]
pub struct Mishaps {
    /// Whether it has been frozen or cut off by itself.
    pub had_own: bool,
    /// The shared faults that have hit it.
    pub shared: BTreeSet<u64>,
}

impl Mishaps {
    pub fn note(&mut self, fault: Fault) {
        match fault.shared {
            Some(number) => drop(self.shared.insert(number)),
            None => self.had_own = true,
        }
    }
}

impl InFlight {
    pub fn new(
        request: Request,
        fault: Option<Fault>,
        now: u64,
        random: &mut fastrand::Rng,
    ) -> Self {
        let failure = if random.bool() { Fate::AnswerLost } else { Fate::Strays };
        let (fate, ticks) = match fault.map(|fault| fault.trouble) {
            None => (Fate::Answered, random.u64(1..=3)),
            Some(Trouble::Slow(ticks)) => (Fate::Answered, ticks),
            Some(Trouble::Refused) => (failure, 1),
            Some(Trouble::Silent) => (failure, TIMEOUT),
        };
        Self { request, fate, ends: now + ticks }
    }
}
