//! Where creatures were in the last ticks, as clients drew them.
//!
//! All steps of all creatures go into one queue, in the order of their ticks, so recording one is a
//! sequential write. Each links to the same creature's step before it.

use std::collections::VecDeque;
use std::f32::consts::TAU;

use glam::Vec3;

use super::replica::Entry;
use crate::id::CreatureId;
use crate::prefetch::{prefetch, prefetch_index};

/// The usual time between two reports of a creature that moves.
pub(crate) const REPORT_TICKS: f32 = 6.0;
/// Clients do not draw a creature on its way between two places that are further apart than this.
const JUMP_METRES: f32 = 12.0;

/// How many ticks a player's screen is behind the map.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Rewind {
    /// The lag of the player itself, of threats and of animations.
    pub newest: f32,
    /// The lag of other creatures' positions.
    pub drawn: f32,
}

impl Rewind {
    pub fn newest_tick(self, now: u64) -> f64 {
        now as f64 - f64::from(self.newest)
    }

    /// What the screen shows `ticks` later.
    pub fn later_by(self, ticks: f32) -> Self {
        Self { newest: (self.newest - ticks).max(0.0), drawn: (self.drawn - ticks).max(0.0) }
    }
}

/// For how long a creature moved between two reports. If it stood still at the earlier one, it set off a
/// moment ago, not when it was last heard of.
#[inline]
fn ticks_under_way(ticks_between: f32, was_moving: bool) -> f32 {
    if was_moving { ticks_between } else { ticks_between.min(REPORT_TICKS) }
}

/// How much of the way between two reports a creature has gone, `ticks_before` the later one.
pub(crate) fn share_of_way(ticks_between: f32, was_moving: bool, ticks_before: f32) -> f32 {
    let ticks_under_way = ticks_under_way(ticks_between, was_moving);
    if ticks_before >= ticks_under_way { 0.0 } else { 1.0 - ticks_before / ticks_under_way }
}

/// When a creature came to a place, and from where.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Arrival {
    tick: u32,
    /// The number of the step that led there. `None` if its past is forgotten.
    step: Option<u32>,
}

/// The place that a creature left.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Step {
    left_at: u32,
    arrival: Arrival,
    position: Vec3,
    facing: f32,
    was_moving: bool,
}

/// A figure for the present period, and for the one before. A period is at least as long as the history,
/// so the two cover it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct TwoPeriods {
    current: f32,
    previous: f32,
}

impl TwoPeriods {
    #[inline]
    fn after(self, periods: u32) -> Self {
        match periods {
            0 => self,
            1 => Self { current: 0.0, previous: self.current },
            _ => Self::default(),
        }
    }

    #[inline]
    fn sum(self) -> f32 {
        self.current + self.previous
    }

    #[inline]
    fn larger(self) -> f32 {
        self.current.max(self.previous)
    }
}

/// A creature's last arrival, and its figures as of that. Two share a cache line.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(align(32))]
struct Trail {
    arrival: Arrival,
    /// The metres that the creature has moved.
    travel: TwoPeriods,
    /// The speed of its fastest step, in metres a tick.
    top_speed: TwoPeriods,
}

/// The recent steps of all creatures. Its ticks count those that the replica has applied. Both they
/// and the numbers of the steps wrap.
#[derive(Debug, PartialEq)]
pub(crate) struct History {
    /// How many ticks the history covers. With 0 it records nothing.
    length: u32,
    /// The tick that is being applied, or that is running once the last one has been applied.
    now: u32,
    /// A period is 2 to this power in ticks, so that periods stay whole when the ticks wrap.
    period_bits: u32,
    steps: VecDeque<Step>,
    first_step: u32,
    /// Each creature's trail, by slot index.
    trails: Vec<Trail>,
    /// The largest sum of any creature's travel, in each of the two periods.
    longest: TwoPeriods,
}

impl History {
    pub fn new(length: u32) -> Self {
        Self {
            length,
            now: 0,
            period_bits: length.next_power_of_two().ilog2(),
            steps: VecDeque::new(),
            first_step: 0,
            trails: Vec::new(),
            longest: TwoPeriods::default(),
        }
    }

    /// Notes that the entry of a creature that can be hit replaces the `old` one in its slot.
    #[inline]
    pub fn record(&mut self, old: Option<&Entry>, new: &Entry) {
        if self.length == 0 {
            return;
        }
        let slot = new.id.index();
        if slot >= self.trails.len() {
            self.trails.resize(slot + 1, Trail::default());
        }
        let Some(old) = old.filter(|old| old.id == new.id && old.targetable) else {
            self.forget(new.id);
            return;
        };
        if old.position == new.position && old.facing == new.facing && old.speed == new.speed {
            return;
        }
        let metres = old.position.truncate().distance(new.position.truncate());
        if metres > JUMP_METRES {
            self.forget(new.id);
            return;
        }
        let trail = &mut self.trails[slot];
        let period_start = trail.arrival.tick >> self.period_bits << self.period_bits;
        let periods = self.now.wrapping_sub(period_start) >> self.period_bits;
        let mut travel = trail.travel.after(periods);
        travel.current += metres;
        self.longest.current = self.longest.current.max(travel.sum());
        let ticks_between = self.now.wrapping_sub(trail.arrival.tick) as f32;
        let mut top_speed = trail.top_speed.after(periods);
        if metres > 0.0 {
            // A second step in one tick is infinitely fast, and then only the distance is a bound.
            let speed = metres / ticks_under_way(ticks_between, old.speed > 0);
            top_speed.current = top_speed.current.max(speed);
        }

        let number = self.first_step.wrapping_add(self.steps.len() as u32);
        self.steps.push_back(Step {
            left_at: self.now,
            arrival: trail.arrival,
            position: old.position,
            facing: old.facing,
            was_moving: old.speed > 0,
        });
        *trail =
            Trail { arrival: Arrival { tick: self.now, step: Some(number) }, travel, top_speed };
    }

    /// Erases a creature's past, so that a rewound search finds it only at its present place.
    pub fn forget(&mut self, id: CreatureId) {
        if let Some(trail) = self.trails.get_mut(id.index()) {
            *trail = Trail { arrival: Arrival { tick: self.now, step: None }, ..Trail::default() };
        }
    }

    pub fn end_tick(&mut self) {
        self.now = self.now.wrapping_add(1);
        // A binary search would load steps that nothing else needs, which is slow for a small instance.
        let is_expired = |step: &&Step| self.age(step.left_at) > self.length;
        let expired = self.steps.iter().take_while(is_expired).count();
        self.steps.drain(..expired);
        self.first_step = self.first_step.wrapping_add(expired as u32);
        if self.now.trailing_zeros() >= self.period_bits {
            self.longest = self.longest.after(1);
        }
    }

    /// An upper bound on how far any creature in the history was from its present place, seen from
    /// above.
    #[inline]
    pub fn longest_travel(&self) -> f32 {
        self.longest.larger()
    }

    /// An upper bound on how far a creature was from its present place `ticks` ago, seen from
    /// above.
    #[inline]
    pub fn travel(&self, id: CreatureId, ticks: f32) -> f32 {
        let Some(trail) = self.trails.get(id.index()) else { return 0.0 };
        let ticks_before_arrival = ticks - self.age(trail.arrival.tick) as f32;
        if ticks_before_arrival <= 0.0 {
            return 0.0;
        }
        trail.travel.sum().min(trail.top_speed.larger() * ticks_before_arrival)
    }

    /// Starts loading what [`Self::record`] reads of a creature into the processor's cache.
    #[inline]
    pub fn prefetch(&self, id: CreatureId) {
        prefetch_index(&self.trails, id.index());
    }

    /// Starts loading the first step that [`Self::ticks_ago`] reads of a creature.
    #[inline]
    pub fn prefetch_last_step(&self, id: CreatureId) {
        if let Some(step) = self.trails.get(id.index()).and_then(|it| self.step(it.arrival.step)) {
            prefetch(step);
        }
    }

    /// A creature's `entry`, at the place where a client that is behind by `rewind` draws it.
    #[inline]
    pub fn as_seen(&self, entry: &Entry, rewind: Option<Rewind>) -> Entry {
        rewind.map_or(*entry, |rewind| self.ticks_ago(entry, rewind.drawn))
    }

    /// Returns a creature's `entry` with the position and facing that it had `ticks` ago,
    /// interpolated as the map's clients do.
    pub fn ticks_ago(&self, entry: &Entry, ticks: f32) -> Entry {
        let ticks = ticks.min(self.length as f32);
        let mut seen = *entry;
        let Some(trail) = self.trails.get(entry.id.index()).filter(|_| entry.targetable) else {
            return seen;
        };
        let mut arrival = trail.arrival;
        while (self.age(arrival.tick) as f32) < ticks
            && let Some(step) = self.step(arrival.step)
        {
            let ticks_between = step.left_at.wrapping_sub(step.arrival.tick) as f32;
            let ticks_before = ticks - self.age(step.left_at) as f32;
            let share = share_of_way(ticks_between, step.was_moving, ticks_before);
            let turn = seen.facing - step.facing;
            let shorter_turn = turn - TAU * (turn / TAU).round();
            seen.position = step.position.lerp(seen.position, share);
            seen.facing = step.facing + shorter_turn * share;
            arrival = step.arrival;
        }
        seen
    }

    fn step(&self, number: Option<u32>) -> Option<&Step> {
        self.steps.get(number?.wrapping_sub(self.first_step) as usize)
    }

    #[inline]
    fn age(&self, tick: u32) -> u32 {
        self.now.wrapping_sub(tick)
    }

    pub fn check_invariants(&self) {
        let oldest = self.steps.front().map_or(0, |step| self.age(step.left_at));
        assert!(oldest <= self.length, "a step of {oldest} ticks ago is still kept");
    }
}

#[cfg(test)]
mod tests {
    use glam::Vec2;

    use super::*;
    use crate::space::replica::tests::entry;

    const LENGTH: u32 = 24;

    /// One creature on the x axis.
    struct Walk {
        history: History,
        entry: Entry,
    }

    impl Walk {
        /// Its ticks and its step numbers are about to wrap.
        fn new() -> Self {
            let mut history = History::new(LENGTH);
            history.now = u32::MAX - 20;
            history.first_step = u32::MAX - 2;
            let entry = entry(CreatureId::first(1), Vec2::ZERO);
            history.record(None, &entry);
            Self { history, entry }
        }

        fn report(&mut self, after_ticks: u32, x: f32) {
            self.wait(after_ticks);
            let new = Entry { position: Vec3::X * x, speed: 6, ..self.entry };
            self.history.record(Some(&self.entry), &new);
            self.entry = new;
        }

        fn wait(&mut self, ticks: u32) {
            for _ in 0..ticks {
                self.history.end_tick();
            }
        }

        fn x(&self, ticks_ago: f32) -> f32 {
            self.history.ticks_ago(&self.entry, ticks_ago).position.x
        }
    }

    #[test]
    fn a_creature_is_found_between_its_reports() {
        let mut walk = Walk::new();
        for report in 1..=10 {
            walk.report(6, report as f32 * 6.0);
        }
        walk.wait(2);
        assert_eq!([1.0, 2.0, 5.0, 9.5, 23.0].map(|it| walk.x(it)), [60.0, 60.0, 57.0, 52.5, 39.0]);
    }

    #[test]
    fn a_creature_that_stood_still_sets_off_one_report_before_its_first() {
        let mut walk = Walk::new();
        walk.report(100, 6.0);
        walk.wait(1);
        assert_eq!([4.0, 7.0, 20.0].map(|it| walk.x(it)), [3.0, 0.0, 0.0]);
    }

    #[test]
    fn no_place_in_the_history_is_further_away_than_its_bounds() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut walk = Walk::new();
        for _ in 0..2000 {
            let x = walk.entry.position.x + (random.f32() - 0.3) * 15.0;
            walk.report(random.u32(..8), x);
            let pause = if random.u8(..10) == 0 { 70 } else { 3 };
            walk.wait(random.u32(1..pause));
            for ticks in 0..=LENGTH {
                let own = walk.history.travel(walk.entry.id, ticks as f32);
                let bound = own.min(walk.history.longest_travel());
                assert!((walk.x(ticks as f32) - x).abs() <= bound + 0.01);
            }
        }
    }
}
