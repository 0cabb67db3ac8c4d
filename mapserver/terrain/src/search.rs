//! Finds a path: A* over the patches, then the shortest line through the passages that it chose.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::task::Poll;

use glam::Vec2;
use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

use crate::patches::Passage;
use crate::placement::INSET;
use crate::route::{Leg, Route};
use crate::{Spot, Terrain};

/// Why a search gave no route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoRoute {
    /// There is none.
    Unreachable,
    /// There is one, but finding it takes more work than was allowed.
    TooFar,
}

struct Visit {
    cost: f32,
    entry: Vec2,
    /// The patch before, and the passage from it. `None` for the start.
    came_by: Option<(u32, Passage)>,
    is_closed: bool,
}

/// Memory that one search after another uses.
#[derive(Default)]
pub struct Search {
    visits: HashMap<u32, Visit>,
    /// See [`open_key`].
    open: BinaryHeap<Reverse<u64>>,
    work: u32,
}

impl Search {
    /// How many passages the last search tried. Its time is proportional to that.
    pub fn work(&self) -> u32 {
        self.work
    }

    /// Finds a route with at most about `most_work`. It ends, since it closes each patch once.
    pub fn route(
        &mut self,
        terrain: &Terrain,
        from: Spot,
        to: Spot,
        most_work: u32,
    ) -> Result<Route, NoRoute> {
        self.start(from);
        if from.region != to.region {
            return Err(NoRoute::Unreachable);
        }
        match self.resume(terrain, from, to, most_work) {
            Poll::Ready(route) => Ok(route),
            Poll::Pending => Err(NoRoute::TooFar),
        }
    }

    /// Begins a search that [`Self::resume`] does in parts.
    pub fn start(&mut self, from: Spot) {
        self.work = 0;
        self.visits.clear();
        self.open.clear();
        let entry = from.position.truncate();
        self.visits.insert(from.patch, Visit { cost: 0.0, entry, came_by: None, is_closed: false });
        self.open.push(open_key(0.0, from.patch));
    }

    /// Goes on until it has the route, or has done `most_work` since its start. Each call must have the same
    /// terrain and spots, and those must be in one region.
    pub fn resume(
        &mut self,
        terrain: &Terrain,
        from: Spot,
        to: Spot,
        most_work: u32,
    ) -> Poll<Route> {
        loop {
            let patch = self.open.peek().expect("passages join all patches of a region").0 as u32;
            if patch == to.patch {
                return Poll::Ready(self.retrace(from, to));
            }
            if self.work >= most_work {
                return Poll::Pending;
            }
            self.open.pop();
            self.expand(terrain, patch, to.position.truncate());
        }
    }

    fn expand(&mut self, terrain: &Terrain, patch: u32, goal: Vec2) {
        let visit = self.visits.get_mut(&patch).expect("an open patch was visited");
        if std::mem::replace(&mut visit.is_closed, true) {
            return;
        }
        let (here, cost_here) = (visit.entry, visit.cost);
        for passage in terrain.open_passages(patch) {
            self.work += 1;
            let known = self.visits.entry(passage.to);
            let cost_to_beat = match &known {
                Entry::Occupied(known) if known.get().is_closed => continue,
                Entry::Occupied(known) => known.get().cost,
                Entry::Vacant(_) => f32::INFINITY,
            };
            let entry = crossing(&passage, here, goal);
            let cost = cost_here + here.distance(entry);
            if cost < cost_to_beat {
                let came_by = Some((patch, passage));
                known.insert(Visit { cost, entry, came_by, is_closed: false });
                self.open.push(open_key(cost + entry.distance(goal), passage.to));
            }
        }
    }

    fn retrace(&self, from: Spot, to: Spot) -> Route {
        let mut passed = Vec::new();
        let mut patch = to.patch;
        while let Some((before, passage)) = self.visits[&patch].came_by {
            passed.push((before, passage));
            patch = before;
        }
        passed.reverse();
        let goal = to.position.truncate();
        let gates: Vec<_> =
            passed.iter().map(|(_, passage)| posts(passage)).chain([[goal; 2]]).collect();
        let mut legs = Vec::with_capacity(gates.len());
        let mut corner = from.position.truncate();
        while legs.len() < passed.len() {
            let first = legs.len();
            let (index, next) = next_corner(corner, &gates[first..]);
            // Each leg ends on a passage of its own patch, so no rounding can take it off the ground.
            for (offset, (patch, passage)) in passed[first..].iter().take(index + 1).enumerate() {
                let end = if offset == index { next } else { crossing(passage, corner, next) };
                legs.push(Leg { patch: *patch, end });
            }
            corner = next;
        }
        legs.push(Leg { patch: to.patch, end: goal });
        Route::new(from, legs)
    }
}

impl Terrain {
    /// The route between two spots, if it is a straight line. It costs far less than a search.
    pub fn straight_route(&self, from: Spot, to: Spot) -> Option<Route> {
        let mut legs = Vec::new();
        let goal = to.position.truncate();
        let (patch, end) = self.trace(from, goal, |patch, end| legs.push(Leg { patch, end }));
        legs.push(Leg { patch, end: goal });
        (patch == to.patch && end.distance(goal) <= 2.0 * INSET).then(|| Route::new(from, legs))
    }
}

/// A patch below its estimate, so that the heap compares one number. The bits of a positive float sort as
/// it does.
fn open_key(estimate: f32, patch: u32) -> Reverse<u64> {
    Reverse(u64::from(estimate.to_bits()) << 32 | u64::from(patch))
}

/// The point of a passage that makes the shortest way from `from` to `to`.
fn crossing(passage: &Passage, from: Vec2, to: Vec2) -> Vec2 {
    let axis = usize::from(passage.axis);
    let before = (passage.min[axis] - from[axis]).abs();
    let after = (passage.min[axis] - to[axis]).abs();
    let share = if before > 0.0 { before / (before + after) } else { 0.0 };
    from.lerp(to, share).clamp(passage.min, passage.max)
}

/// A passage's left and right post, for one who goes through it.
fn posts(passage: &Passage) -> [Vec2; 2] {
    let inset = (passage.max - passage.min).normalize_or_zero() * INSET;
    let (min, max) = (passage.min + inset, passage.max - inset);
    if (passage.axis == 0) == passage.is_forward { [max, min] } else { [min, max] }
}

/// The first post that a taut string from `apex` through the gates bends round, with its gate's
/// index. The last gate is the goal.
fn next_corner(apex: Vec2, gates: &[[Vec2; 2]]) -> (usize, Vec2) {
    let turn = |from: Vec2, to: Vec2| (from - apex).perp_dot(to - apex);
    let mut left = (0, gates[0][0]);
    let mut right = (0, gates[0][1]);
    for (index, [new_left, new_right]) in gates.iter().copied().enumerate().skip(1) {
        if turn(left.1, new_right) > 0.0 && turn(right.1, new_right) >= 0.0 {
            return left;
        }
        if turn(right.1, new_left) < 0.0 && turn(left.1, new_left) <= 0.0 {
            return right;
        }
        if turn(right.1, new_right) >= 0.0 {
            right = (index, new_right);
        }
        if turn(left.1, new_left) <= 0.0 {
            left = (index, new_left);
        }
    }
    (gates.len() - 1, gates[gates.len() - 1][0])
}
