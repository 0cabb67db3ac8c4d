//! Scoping: which creatures a player's client knows, and which it is told about next.
//!
//! A pass only sends tasks. The creature itself emits the spawn or despawn and changes its channel,
//! so the client never gets an update for a creature that it does not know.
//!
//! A player who has more in range than its [`budget`] allows gets the pass of [`crowd`] instead.

mod budget;
mod changes;
mod coverage;
mod crowd;
mod slow_start;

use std::hint::select_unpredictable;

use fangate_backend::Handle;
use glam::{Vec2, Vec3};

use self::budget::{Budget, ONE_OFF_SECONDS};
use self::changes::{Changes, Unsettled};
use self::coverage::Coverage;
use self::crowd::CrowdScratch;
use self::slow_start::SlowStart;
use super::background::CoverageChange;
use super::favourites::Favourites;
use super::observers::ObserverTask;
use crate::content::{Content, ticks};
use crate::id::CreatureId;
use crate::settings::{Culling, Settings};
use crate::space::cell::Cell;
use crate::space::replica::{Entry, Replica};
use crate::space::traffic::{FRAME_BYTES, Rate};

/// The most bytes that a refresh takes.
const REFRESH_BYTES: u32 = 15;
/// The bytes of a spawn with two statuses, without the creature's name.
const SPAWN_BYTES: u32 = 28;
/// Priorities run from 1/16 to 1, so with this factor any spawn gains as fast as any refresh.
const SPAWN_URGENCY: f32 = 16.0;
/// Ghosts gain toward their refreshes in steps of at most this share of `refresh_interval`.
const REFRESH_STEP: f32 = 1.0 / 8.0;
/// The shares of its usual refreshes that culling leaves an object.
const FULL: f32 = 1.0;
const LOW: f32 = 1.0 / 8.0;
const LOWEST: f32 = 1.0 / 64.0;
const CULLED: f32 = 0.0;
/// Metres a second at which speed stops adding priority.
const TOP_PRIORITY_SPEED: f32 = 10.0;
/// Seconds by which a position in the replica may lag, and the most that one is worth projecting.
const REPORT_AGE: f32 = 0.1;
const MAX_FORESIGHT: f32 = 1.0;

/// The settings of scoping, in the units that a pass uses.
pub(crate) struct ScopeSettings {
    pub pass_ticks: u32,
    bytes_per_pass: u32,
    range: f32,
    kept_range: f32,
    /// The priority lost for each square metre of squared distance.
    fading: f32,
    /// One in this many of a player's passes is a refresh turn, in which all of its ghosts gain.
    passes_per_refresh_turn: u32,
    /// What a ghost of priority 1 gains in a refresh turn. It is refreshed at a score of 1.
    refresh_gain: f32,
    culling: Culling,
    near_range: f32,
    front_cosine: f32,
    behind_cosine: f32,
    linger_passes: u16,
    budget: Budget,
    /// How many seconds ahead a crowded pass looks for who will be near.
    foresight: f32,
    /// The share of a scope's `recent_bytes` that still counts a pass later.
    recent_share: f32,
    /// See [`crowd::SPAWNS_PER_SECOND`].
    spawns_per_pass: usize,
    /// See [`slow_start::growth_per_pass`].
    slow_start_growth: f32,
}

impl ScopeSettings {
    pub fn new(settings: &Settings) -> Self {
        let pass = settings.scope_interval;
        let zones = settings.culling == Culling::Zones;
        let gain_per_pass = pass.div_duration_f32(settings.refresh_interval);
        let passes_per_refresh_turn = ((REFRESH_STEP / gain_per_pass) as u32).max(1);
        Self {
            pass_ticks: ticks(pass),
            bytes_per_pass: (pass.as_secs_f64() * f64::from(settings.scope_budget)) as u32,
            range: settings.view_range,
            kept_range: settings.view_range + settings.view_hysteresis,
            fading: 0.5 / (settings.view_range + settings.view_hysteresis).powi(2),
            passes_per_refresh_turn,
            refresh_gain: gain_per_pass * passes_per_refresh_turn as f32,
            culling: settings.culling,
            near_range: settings.near_range,
            front_cosine: settings.front_angle.to_radians().cos(),
            behind_cosine: settings.behind_angle.to_radians().cos(),
            linger_passes: if zones {
                settings.cull_linger.div_duration_f32(pass) as u16
            } else {
                0
            },
            budget: Budget::new(settings),
            foresight: (pass.as_secs_f32() + REPORT_AGE).min(MAX_FORESIGHT),
            spawns_per_pass: (pass.as_secs_f32() * crowd::SPAWNS_PER_SECOND).ceil() as usize,
            slow_start_growth: slow_start::growth_per_pass(pass),
            recent_share: (1.0 - pass.as_secs_f32() / ONE_OFF_SECONDS).max(0.0),
        }
    }

    /// Whether clients have a budget, or a limit on ghosts.
    #[inline]
    pub fn is_limited(&self) -> bool {
        self.budget.is_limited()
    }

    /// Whether what a player is sent depends on where it faces.
    #[inline]
    fn culls_by_direction(&self) -> bool {
        matches!(self.culling, Culling::Backface | Culling::Zones)
    }

    /// The share of its usual refreshes that culling leaves a creature.
    #[inline]
    fn share(&self, entry: &Entry, viewpoint: &Viewpoint, distance_squared: f32) -> f32 {
        let offset = (entry.position - viewpoint.position).truncate();
        select_unpredictable(entry.idle, self.idle_share(offset, viewpoint, distance_squared), FULL)
    }

    /// Like [`Self::share`], for an idle object at `offset` from the player.
    #[inline]
    fn idle_share(&self, offset: Vec2, viewpoint: &Viewpoint, distance_squared: f32) -> f32 {
        let within =
            |cosine: f32| offset.dot(viewpoint.forward) >= cosine * distance_squared.sqrt();
        match self.culling {
            Culling::Off => FULL,
            Culling::Throttle => LOWEST,
            Culling::Backface => select_unpredictable(within(self.front_cosine), FULL, CULLED),
            Culling::Zones => {
                let near = distance_squared <= self.near_range.powi(2);
                let behind = select_unpredictable(within(self.behind_cosine), LOW, CULLED);
                select_unpredictable(near | within(self.front_cosine), LOWEST, behind)
            }
        }
    }

    /// A creature's priority, from 1/16 to 1, by its archetype, distance and speed.
    #[inline]
    fn priority(&self, entry: &Entry, distance_squared: f32, content: &Content) -> f32 {
        let nearness = 1.0 - self.fading * distance_squared;
        let pace =
            0.5 + (0.5 / TOP_PRIORITY_SPEED) * f32::from(entry.speed.min(TOP_PRIORITY_SPEED as u8));
        content.archetype(entry.archetype).priority * nearness * pace
    }
}

/// Where a player looks from.
pub(crate) struct Viewpoint {
    pub owner: CreatureId,
    pub client: Handle,
    pub position: Vec3,
    pub forward: Vec2,
}

/// A ghost, or a creature in range that waits for the budget to cover its spawn.
#[derive(Clone, Copy)]
struct ScopeEntry {
    id: CreatureId,
    /// Priority accumulated since it was last sent.
    score: f32,
    passes_culled: u16,
    spawned: bool,
    /// The ghost's rate. This is the scope's `best_rate`, unless the player is in a crowd.
    rate: Rate,
    /// Marks an entry that stays in the scope. This is false between passes.
    kept: bool,
}

impl ScopeEntry {
    fn waiting(id: CreatureId) -> Self {
        Self { id, score: 0.0, passes_culled: 0, spawned: false, rate: Rate::Full, kept: false }
    }

    fn spawned(id: CreatureId, rate: Rate) -> Self {
        Self { spawned: true, rate, ..Self::waiting(id) }
    }

    /// Whether a pass that finds it in plain view, and is no refresh turn, would leave it as it is.
    #[inline]
    fn awaits_nothing(&self) -> bool {
        self.spawned & (self.passes_culled == 0) & (self.score < 1.0)
    }

    /// Accounts for one pass in range, in which a ghost of priority 1 gains `refresh_gain`. Returns
    /// true if a spawn or a refresh is due.
    #[inline]
    fn age(
        &mut self,
        share: f32,
        priority: f32,
        refresh_gain: f32,
        settings: &ScopeSettings,
    ) -> bool {
        if share == CULLED {
            self.passes_culled += 1;
            self.kept = self.spawned && self.passes_culled <= settings.linger_passes;
            return false;
        }
        let refresh_gain = (priority * refresh_gain).min(1.0) * share;
        self.score += if self.spawned { refresh_gain } else { priority * SPAWN_URGENCY };
        self.kept = true;
        self.passes_culled = 0;
        !self.spawned || self.score >= 1.0
    }
}

/// A spawn or refresh that this pass would send.
struct Due {
    score: f32,
    place: u32,
    bytes: u32,
}

/// What a client would be sent with all in range at the full rate, apart from spawns and refreshes.
struct Demand {
    ghosts: usize,
    bytes_per_second: f32,
    /// The part of `bytes_per_second` for creatures that are not spawned yet.
    added_bytes_per_second: f32,
}

/// The buffers that a worker reuses for one pass after another.
#[derive(Default)]
pub(crate) struct ScopeScratch {
    /// By slot index: one more than the place among the player's ghosts. All zero between passes.
    places: Vec<u32>,
    changes: Changes,
    due: Vec<Due>,
    crowd: CrowdScratch,
}

impl ScopeScratch {
    pub fn check_invariants(&self) {
        let is_clean = self.due.is_empty() && self.places.iter().all(|place| *place == 0);
        assert!(is_clean, "a scoping pass left something for the next player's");
        self.changes.check_invariants();
    }
}

/// What scoping needs from the task that runs it.
pub(crate) struct ScopeContext<'a, Post> {
    pub tick: u64,
    pub settings: &'a ScopeSettings,
    pub content: &'a Content,
    pub replica: &'a Replica,
    pub scratch: &'a mut ScopeScratch,
    pub coverage_changes: &'a mut Vec<CoverageChange>,
    /// Posts a task to a creature.
    pub post: Post,
}

/// One player's ghosts, and those that wait to become one.
#[derive(Default)]
pub(crate) struct Scope {
    ghosts: Vec<ScopeEntry>,
    /// The number of passes outside a crowd. The count wraps.
    passes: u32,
    /// What the last pass left of its budget.
    spare_bytes: u32,
    /// The distance at which the player's budget ran out, or `None` if the player is not in a
    /// crowd.
    horizon: Option<f32>,
    /// Bytes of spawns and the like that still count against the client's budget.
    recent_bytes: f32,
    /// The bytes a second that its client's path and link can take, while they are short.
    pub path_limit: Option<u32>,
    slow_start: SlowStart,
    /// Compact once its client has asked for the background, and full until then.
    best_rate: Rate,
    coverage: Coverage,
    pub favourites: Favourites,
}

impl Scope {
    /// Scores what has changed, sends what is due and fits the budget, and despawns what has left.
    pub fn pass(
        &mut self,
        viewpoint: &Viewpoint,
        cx: ScopeContext<impl FnMut(CreatureId, ObserverTask)>,
    ) {
        let settings = cx.settings;
        cx.scratch.places.resize(cx.replica.slots(), 0);
        self.recent_bytes *= settings.recent_share;
        let budget = self.budget(settings);
        if let (Some(budget), Some(horizon)) = (budget, self.horizon) {
            self.note_places(cx.scratch);
            self.pass_in_crowd(horizon, &self.slow_start.narrow(budget), viewpoint, cx);
            return;
        }
        let demand = self.score(viewpoint, settings, cx.content, cx.replica, cx.scratch);
        if let Some(budget) = budget {
            let growth = settings.slow_start_growth;
            let present = demand.bytes_per_second - demand.added_bytes_per_second;
            self.slow_start.keep_up_with(present * growth, &budget, cx.tick);
            let budget = self.slow_start.narrow(budget);
            if !self.charge(&budget, &demand, settings, &cx.scratch.due) {
                self.discard_scores(cx.scratch);
                self.pass_in_crowd(settings.kept_range, &budget, viewpoint, cx);
                return;
            }
            self.slow_start.end_pass(demand.bytes_per_second, growth, &budget, cx.tick);
        }
        let ScopeContext { scratch, mut post, .. } = cx;
        self.spare_bytes = settings.bytes_per_pass;
        self.send_due(viewpoint.client, &mut scratch.due, &mut post);
        // This goes from the last place down, so that `swap_remove` moves only an entry that has
        // been dealt with.
        for unsettled in scratch.changes.unsettled.iter().rev() {
            let place = unsettled.place as usize;
            if !std::mem::take(&mut self.ghosts[place].kept) {
                let ghost = self.ghosts.swap_remove(place);
                if ghost.spawned {
                    let observer = viewpoint.client;
                    post(ghost.id, ObserverTask::Despawn { observer, rate: ghost.rate });
                }
            }
        }
    }

    /// Takes a report that the client is behind, on a path that has carried `bytes_per_second`.
    /// Returns true if that has lowered the client's budget, so that the next pass should not wait.
    pub fn note_lag(&mut self, bytes_per_second: u32, tick: u64) -> bool {
        self.slow_start.note_lag(bytes_per_second, tick)
    }

    /// The client's present limits, apart from its slow start, or `None` if there are none.
    #[inline]
    fn budget(&self, settings: &ScopeSettings) -> Option<Budget> {
        // Only a crowded pass can end a crowd, so that goes on even when its limit has been lifted.
        let needs_budget = self.path_limit.is_some() || self.horizon.is_some();
        let budget = settings.budget;
        (needs_budget || budget.is_limited()).then(|| budget.within(self.path_limit))
    }

    /// See [`Traffic::horizon`](crate::space::traffic::Traffic::horizon).
    pub fn horizon(&self) -> Option<f32> {
        self.horizon
    }

    fn note_places(&self, scratch: &mut ScopeScratch) {
        for (ghost, place) in self.ghosts.iter().zip(1..) {
            scratch.places[ghost.id.index()] = place;
        }
    }

    /// Counts what is due against the budget. Returns false, and counts nothing, unless all
    /// creatures in range fit at the best rate.
    fn charge(
        &mut self,
        budget: &Budget,
        demand: &Demand,
        settings: &ScopeSettings,
        due: &[Due],
    ) -> bool {
        let due_bytes: u32 = due.iter().map(|due| FRAME_BYTES + due.bytes).sum();
        let one_off = self.recent_bytes + due_bytes.min(settings.bytes_per_pass) as f32;
        let bytes_per_second = demand.bytes_per_second + one_off / ONE_OFF_SECONDS;
        // Slow start limits only the steady traffic, so that a first view of quiet creatures is
        // spawned at once.
        let fits = demand.ghosts <= budget.max_ghosts
            && demand.bytes_per_second <= budget.planned
            && bytes_per_second <= budget.ceiling;
        if fits {
            self.recent_bytes = one_off;
        }
        fits
    }

    /// Leaves only the ghosts, as a crowded pass expects them.
    fn discard_scores(&mut self, scratch: &mut ScopeScratch) {
        scratch.due.clear();
        self.ghosts.retain_mut(|ghost| {
            ghost.kept = false;
            ghost.spawned
        });
        self.note_places(scratch);
    }

    /// Counts a pass, and returns whether it is a refresh turn.
    fn take_turn(&mut self, owner: CreatureId, settings: &ScopeSettings) -> bool {
        self.passes = self.passes.wrapping_add(1);
        // The offset keeps players who logged in together from having their turns together.
        let offset = owner.ghost_id().wrapping_mul(0x9e37_79b9) >> 8;
        self.passes.wrapping_add(offset).is_multiple_of(settings.passes_per_refresh_turn)
    }

    /// Gives each newcomer an entry, ages the entries that are not settled, and lists what is due.
    /// Of those, the ones that stay are marked as kept.
    fn score(
        &mut self,
        viewpoint: &Viewpoint,
        settings: &ScopeSettings,
        content: &Content,
        replica: &Replica,
        scratch: &mut ScopeScratch,
    ) -> Demand {
        let ScopeScratch { changes, due, .. } = scratch;
        let rate = self.best_rate;
        let refresh_turn = self.take_turn(viewpoint.owner, settings);
        let refresh_gain = if refresh_turn { settings.refresh_gain } else { 0.0 };
        changes.search(&self.ghosts, rate, refresh_turn, viewpoint, settings, replica);
        let cost = |id| replica.traffic().unthinned_cost(id, rate);
        let known = self.ghosts.len();
        let mut demand = Demand {
            ghosts: known - changes.unsettled.len(),
            bytes_per_second: cost(viewpoint.owner) + changes.settled_bytes_per_second,
            added_bytes_per_second: 0.0,
        };
        let newcomers = changes.newcomers().filter(|id| *id != viewpoint.owner);
        self.ghosts.extend(newcomers.map(ScopeEntry::waiting));
        let new_places = known as u32..self.ghosts.len() as u32;
        changes.unsettled.extend(new_places.map(|place| Unsettled { place, is_in_range: true }));

        let in_range = || changes.unsettled.iter().filter(|it| it.is_in_range).map(|it| it.place);
        replica.prefetch_entries(in_range().map(|place| self.ghosts[place as usize].id));
        for place in in_range() {
            let ghost = &mut self.ghosts[place as usize];
            let entry = replica.get(ghost.id).expect("the search has found it");
            let distance_squared =
                (entry.position - viewpoint.position).truncate().length_squared();
            if !replica.shows(entry, viewpoint.client) {
                continue;
            }
            let share = settings.share(entry, viewpoint, distance_squared);
            let priority = settings.priority(entry, distance_squared, content);
            if ghost.age(share, priority, refresh_gain, settings) {
                let spawn_bytes = SPAWN_BYTES + u32::from(entry.name_bytes);
                let bytes = if ghost.spawned { REFRESH_BYTES } else { spawn_bytes };
                due.push(Due { score: ghost.score, place, bytes });
            }
            if ghost.kept {
                let cost = cost(entry.id);
                demand.ghosts += 1;
                demand.bytes_per_second += cost;
                demand.added_bytes_per_second += select_unpredictable(ghost.spawned, 0.0, cost);
            }
        }
        demand
    }

    /// Sends the highest scores that the budget covers, and always at least one.
    fn send_due(
        &mut self,
        client: Handle,
        due: &mut Vec<Due>,
        post: &mut impl FnMut(CreatureId, ObserverTask),
    ) {
        if due.iter().map(|due| due.bytes).sum::<u32>() > self.spare_bytes {
            due.sort_unstable_by(|a, b| b.score.total_cmp(&a.score));
        }
        for (sent, due) in due.drain(..).enumerate() {
            if sent > 0 && due.bytes > self.spare_bytes {
                break;
            }
            self.spare_bytes = self.spare_bytes.saturating_sub(due.bytes);
            let ghost = &mut self.ghosts[due.place as usize];
            let task = if ghost.spawned {
                ObserverTask::Refresh(client)
            } else {
                ObserverTask::SetRate { observer: client, from: None, to: self.best_rate }
            };
            post(ghost.id, task);
            ghost.spawned = true;
            ghost.rate = self.best_rate;
            ghost.score = 0.0;
        }
    }

    /// Spawns a creature between passes, if it is in range and the budget has room.
    pub fn spawn_early(
        &mut self,
        id: CreatureId,
        viewpoint: &Viewpoint,
        mut cx: ScopeContext<impl FnMut(CreatureId, ObserverTask)>,
    ) {
        let range = cx.settings.range.min(self.horizon.unwrap_or(f32::INFINITY));
        let in_range =
            |entry: &Entry| (entry.position - viewpoint.position).truncate().length() <= range;
        let max_ghosts = self.budget(cx.settings).map_or(usize::MAX, |it| it.max_ghosts);
        if self.spare_bytes >= SPAWN_BYTES
            && self.ghosts.len() < max_ghosts
            && cx
                .replica
                .get(id)
                .is_some_and(|it| in_range(it) && cx.replica.shows(it, viewpoint.client))
            && self.ghosts.iter().all(|ghost| ghost.id != id)
        {
            self.spare_bytes -= SPAWN_BYTES;
            self.ghosts.push(ScopeEntry::spawned(id, self.best_rate));
            (cx.post)(
                id,
                ObserverTask::SetRate {
                    observer: viewpoint.client,
                    from: None,
                    to: self.best_rate,
                },
            );
        }
    }

    /// Moves every ghost to the compact rate, and allows a background from the next pass on.
    /// Returns false if the client has asked before.
    pub fn accept_background(
        &mut self,
        observer: Handle,
        mut cx: ScopeContext<impl FnMut(CreatureId, ObserverTask)>,
    ) -> bool {
        let to = Rate::Compact;
        if std::mem::replace(&mut self.best_rate, to) == to {
            return false;
        }
        for ghost in self.ghosts.iter_mut().filter(|ghost| ghost.spawned) {
            let from = Some(std::mem::replace(&mut ghost.rate, to));
            (cx.post)(ghost.id, ObserverTask::SetRate { observer, from, to });
        }
        true
    }

    /// The rate of its ghosts outside a crowd, and of its own creature.
    pub fn best_rate(&self) -> Rate {
        self.best_rate
    }

    /// The cells of its background.
    pub fn covered_cells(&self) -> &[Cell] {
        self.coverage.cells()
    }

    /// Removes a client that is gone from all its ghosts and cells. Pins stay with the character.
    pub fn abandon(
        &mut self,
        client: Handle,
        mut cx: ScopeContext<impl FnMut(CreatureId, ObserverTask)>,
    ) {
        self.coverage.clear(client, cx.coverage_changes);
        let former = std::mem::take(self);
        self.favourites = former.favourites;
        for ghost in former.ghosts.iter().filter(|ghost| ghost.spawned) {
            (cx.post)(ghost.id, ObserverTask::Forget(client));
        }
    }

    /// The creatures that the client has been sent, with their rates. One may have gone since the
    /// last pass.
    pub fn spawned(&self) -> impl Iterator<Item = (CreatureId, Rate)> {
        self.ghosts.iter().filter(|ghost| ghost.spawned).map(|ghost| (ghost.id, ghost.rate))
    }

    pub fn check_invariants(&self, owner: CreatureId, has_client: bool) {
        assert!(has_client || self.ghosts.is_empty(), "{owner:?} has ghosts but no client");
        let is_in_crowd = self.horizon.is_some();
        let may_have_background = is_in_crowd && self.best_rate == Rate::Compact;
        assert!(may_have_background || self.covered_cells().is_empty(), "{owner:?} gets snapshots");
        for (_, rate) in self.spawned() {
            let is_thinned = rate == Rate::Half && is_in_crowd && self.best_rate == Rate::Full;
            assert!(rate == self.best_rate || is_thinned, "{owner:?} has a ghost at {rate:?}");
        }
        for ScopeEntry { id, kept, .. } in &self.ghosts {
            assert!(*id != owner, "{owner:?} is in its own scope");
            assert!(!kept, "{owner:?} has a mark from its last pass");
        }
    }
}
