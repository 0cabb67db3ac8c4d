//! Path searches, within budgets for each worker and tick. One that cannot wait is done on the spot,
//! and the others are queued as early jobs of the next ticks.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Poll;

use fangate_map_terrain::{DoorSet, NoRoute, Route, Search, Spot, Terrain};
use glam::Vec3;

use crate::id::CreatureId;
use crate::stats::Stats;

/// A worker starts no search on the spot in a tick once it has tried this many passages between patches.
const WORK_PER_TICK: u32 = 20_000;
/// One search gives up after it has tried this many passages.
const WORK_PER_SEARCH: u32 = 100_000;
/// What a worker with nothing else to do spends on its queue for one tick.
const QUEUED_WORK_PER_TICK: u32 = 140_000;
/// Each creature task of a worker's last tick takes this much from [`QUEUED_WORK_PER_TICK`], down
/// to [`WORK_PER_TICK`]. A busy worker has no time to work ahead, and counting tasks shows that
/// without a clock.
const WORK_PER_TASK: u32 = 10;
/// A queued search is done in jobs of this much, so that a tick that is due need not wait for all of it.
const WORK_PER_JOB: u32 = 2_000;

/// Why there is no path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PathError {
    /// One of the points is not on walkable ground, or no way joins them.
    #[error("no walkable ground joins the two points")]
    Unreachable,
    /// There is a way, but it is too intricate for one search. Ask for a part of it.
    #[error("the way is too intricate for one search")]
    TooFar,
    /// This tick's budget for searches is spent. Ask again in a later tick.
    #[error("this tick's budget for path searches is spent")]
    Busy,
}

/// Whether the one who asks can do without an answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    /// The caller has no route yet.
    First,
    /// The caller has an older route. Such searches get half of the budget, so that they cannot
    /// starve the others.
    Better,
    /// The caller can queue the search, so none is done on the spot.
    Later,
}

#[derive(Default)]
pub(crate) struct PathBudget {
    search: Search,
    tick: u64,
    /// The work done in that tick.
    spent: u32,
}

impl PathBudget {
    /// Finds a route now, if the tick's budget allows. A straight way and an unreachable goal need
    /// no search, and are always answered.
    pub fn route(
        &mut self,
        terrain: &Terrain,
        [from, to]: [Spot; 2],
        need: Need,
        tick: u64,
        stats: &mut Stats,
    ) -> Result<Route, PathError> {
        if from.region != to.region {
            return Err(PathError::Unreachable);
        }
        if let Some(route) = terrain.straight_route(from, to) {
            return Ok(route);
        }
        if need == Need::Later {
            return Err(PathError::Busy);
        }
        if tick != self.tick {
            self.tick = tick;
            self.spent = 0;
        }
        if self.spent >= if need == Need::First { WORK_PER_TICK } else { WORK_PER_TICK / 2 } {
            stats.paths_deferred += 1;
            return Err(PathError::Busy);
        }
        stats.path_searches += 1;
        let route = self.search.route(terrain, from, to, WORK_PER_SEARCH);
        self.spent += self.search.work();
        route.map_err(|error| match error {
            NoRoute::Unreachable => PathError::Unreachable,
            NoRoute::TooFar => PathError::TooFar,
        })
    }
}

/// A search that an NPC has queued. It has all that the search reads, so the answer is the same
/// whenever it is done.
pub(crate) struct PathRequest {
    pub npc: CreatureId,
    /// Where the NPC stands.
    pub position: Vec3,
    pub goal: Vec3,
    /// The ground under `position` and under `goal`. Both are in one region.
    pub ends: [Spot; 2],
    /// The terrain, with the doors as they were when the search was queued.
    pub terrain: Arc<Terrain>,
}

/// The answer to a [`PathRequest`], with what must still be true when it is used.
pub(crate) struct FoundPath {
    pub position: Vec3,
    pub goal: Vec3,
    pub closed_doors: DoorSet,
    /// The route leads nowhere if the path is too intricate for one search.
    pub route: Route,
}

/// A worker's queued searches, oldest first. An NPC has at most one, which bounds them.
#[derive(Default)]
pub(crate) struct PathQueue {
    requests: VecDeque<PathRequest>,
    search: Search,
    /// Whether `search` is that of the first request.
    is_searching: bool,
    /// How many of the requests are from before this tick. The others wait for the next.
    due: usize,
    /// What is left of this tick's budget.
    work_left: u32,
}

impl PathQueue {
    pub fn push(&mut self, request: PathRequest) {
        self.requests.push_back(request);
    }

    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    /// Renews the budget of a worker that ran `tasks` creature tasks in the tick before.
    pub fn begin_tick(&mut self, tasks: u32) {
        let spare = QUEUED_WORK_PER_TICK.saturating_sub(tasks.saturating_mul(WORK_PER_TASK));
        self.work_left = spare.max(WORK_PER_TICK);
        self.due = self.requests.len();
    }

    /// Whether [`Self::advance`] has anything to do in this tick.
    pub fn has_work(&self) -> bool {
        self.due > 0 && self.work_left > 0
    }

    /// Does one job of the oldest search, and returns the answer if that ends the search.
    pub fn advance(&mut self, stats: &mut Stats) -> Option<(CreatureId, FoundPath)> {
        let PathRequest { npc, position, goal, ends: [from, to], ref terrain } = self.requests[0];
        if !std::mem::replace(&mut self.is_searching, true) {
            self.search.start(from);
        }
        let before = self.search.work();
        let until = (before + WORK_PER_JOB).min(WORK_PER_SEARCH);
        let route = match self.search.resume(terrain, from, to, until) {
            Poll::Ready(route) => Some(route),
            Poll::Pending => (self.search.work() >= WORK_PER_SEARCH).then(|| Route::staying(from)),
        };
        self.work_left = self.work_left.saturating_sub(self.search.work() - before);
        let closed_doors = terrain.closed_doors();
        if route.is_some() {
            stats.path_searches += 1;
            self.requests.pop_front();
            self.is_searching = false;
            self.due -= 1;
        }
        if self.work_left == 0 {
            stats.paths_deferred += self.due as u64;
        }
        route.map(|route| (npc, FoundPath { position, goal, closed_doors, route }))
    }
}
