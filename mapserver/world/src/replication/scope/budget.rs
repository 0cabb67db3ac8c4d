//! Shares a client's budget among ranked creatures: which are ghosts, and at what rate.

use crate::id::CreatureId;
use crate::settings::Settings;
use crate::space::traffic::{FRAME_BYTES, MOVE_BYTES, Rate, Traffic};

/// The share of the budget that is planned. Events come in bursts, which need the rest.
pub(super) const PLANNED_SHARE: f32 = 0.86;
/// A ghost is added or sped up only within this share of the plan, but stays up to all of it.
pub(super) const ADMITTING_SHARE: f32 = 0.92;
/// What is sent once, such as a spawn, counts as if it were spread over this long.
pub(super) const ONE_OFF_SECONDS: f32 = 0.5;
/// The share of the plan beyond which the spawns of earlier passes only keep new ghosts out. They may
/// have been sent under a far larger budget, and would then displace every ghost.
const DISPLACING_SHARE: f32 = 0.25;
const DESPAWN_BYTES: f32 = (FRAME_BYTES + 3) as f32;
/// Where spawns are limited, a ghost stays up to this factor beyond the first newcomer that was left out.
const KEPT_BEYOND_EDGE: f32 = 1.1;
/// Hidden ghosts take at most this share of what the nearest leave, so that a background remains.
const HIDDEN_SHARE: f32 = 1.0 / 3.0;

/// What a ghost is taken to cost, in bytes a second, on a map that does not measure its traffic.
const UNMEASURED_GHOST_COST: f32 = 256.0;

/// The limits for one client.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    /// The bytes a second that a pass may plan now. Infinite without a budget.
    pub planned: f32,
    /// What `planned` is once the client's [slow start](super::slow_start) is over.
    pub ceiling: f32,
    pub max_ghosts: usize,
    pub near_ghosts: usize,
}

impl Budget {
    pub fn new(settings: &Settings) -> Self {
        let bytes = settings.client_budget.map(|bytes| bytes as f32 * PLANNED_SHARE);
        let ghosts = settings.max_ghosts.map(|ghosts| ghosts as usize);
        let planned = bytes.unwrap_or(f32::INFINITY);
        Self {
            planned,
            ceiling: planned,
            max_ghosts: ghosts.unwrap_or(usize::MAX),
            near_ghosts: settings.near_ghosts as usize,
        }
    }

    /// Whether the budget limits bytes or ghosts.
    #[inline]
    pub fn is_limited(&self) -> bool {
        self.planned.is_finite() || self.max_ghosts < usize::MAX
    }

    /// The settings' budget, for a client whose path takes `path_limit` bytes a second.
    #[inline]
    pub fn within(mut self, path_limit: Option<u32>) -> Self {
        let Some(bytes) = path_limit else { return self };
        let planned = bytes as f32 * PLANNED_SHARE;
        if !self.is_limited() {
            self.max_ghosts = (planned / UNMEASURED_GHOST_COST) as usize;
        }
        self.planned = self.planned.min(planned);
        self.ceiling = self.planned;
        self
    }
}

/// A creature that could be a ghost after this pass.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub id: CreatureId,
    pub traffic: Traffic,
    /// The creature's distance in metres, divided by its priority. Candidates are ranked by this,
    /// lowest first.
    pub remoteness: f32,
    /// The bytes of the creature's spawn, including the frame.
    pub spawn_bytes: u16,
    pub passes_culled: u16,
    /// The creature's rate, if it is a ghost now.
    pub current: Option<Rate>,
    /// The creature's rate, if it is a ghost after this pass.
    pub granted: Option<Rate>,
}

impl Candidate {
    /// The bytes that are sent once to bring the candidate to `rate`. A spawn pays for the despawn
    /// that will follow it, so dropping a ghost never costs another its place.
    #[inline]
    fn one_off_bytes(&self, rate: Rate) -> f32 {
        match self.current {
            None => f32::from(self.spawn_bytes) + DESPAWN_BYTES,
            // The client may still be owed the move that the half rate held back.
            Some(Rate::Half) if rate != Rate::Half => MOVE_BYTES,
            Some(_) => 0.0,
        }
    }
}

/// Keeps spawns few for a client whose background shows the creatures that are left out.
#[derive(Clone, Copy)]
pub(super) struct SpawnLimit {
    /// Beyond this many spawns in a pass, only favourites and the nearest are added.
    pub spawns: usize,
    /// The remoteness up to which ghosts stay, wherever the spawns run out.
    pub kept_within: f32,
}

/// Why a candidate was given no rate.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shortage {
    Ghosts,
    Bytes,
    Spawns,
}

/// Whether a candidate must fit in the plan to be given a rate.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Admission {
    IfItFits,
    /// The rules have pinned the candidate, so it is a ghost whatever bytes it costs.
    Pinned,
}

/// What a grant means for the client. An upgrade must fit in a smaller share of the plan, so that
/// ghosts at the edge do not come and go from pass to pass.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Grant {
    /// The client keeps what it has.
    Renewal,
    /// The client gets a new ghost, or a faster rate for one.
    Upgrade,
}

/// What one pass has granted so far, and what that costs.
pub(super) struct Plan<'a> {
    budget: &'a Budget,
    /// Bytes a second of moves, events and snapshots.
    steady: f32,
    /// Bytes of spawns, despawns and changes of rate.
    pub one_off: f32,
    /// The part of `one_off` for which no ghost is dropped. See [`DISPLACING_SHARE`].
    excused: f32,
    /// What is left of `scope_budget`. The last spawn may overdraw it.
    spawn_allowance: f32,
    ghosts: usize,
    spawns: usize,
    /// The remoteness of the first creature that was left out, if any was.
    pub edge: Option<f32>,
    /// The remoteness of the last ghost that is neither a favourite nor among the nearest.
    pub furthest: f32,
    has_bytes_left: bool,
}

impl<'a> Plan<'a> {
    /// Starts a plan in which `steady` bytes a second and `one_off` bytes are spent already.
    pub fn new(budget: &'a Budget, steady: f32, one_off: f32, spawn_allowance: u32) -> Self {
        Self {
            budget,
            steady,
            one_off,
            excused: (one_off - budget.planned * DISPLACING_SHARE * ONE_OFF_SECONDS).max(0.0),
            spawn_allowance: spawn_allowance.max(1) as f32,
            ghosts: 0,
            spawns: 0,
            edge: None,
            furthest: 0.0,
            has_bytes_left: true,
        }
    }

    /// Whether some creature was left out, or slowed.
    pub fn is_rationed(&self) -> bool {
        self.edge.is_some() || !self.has_bytes_left
    }

    /// The bytes a second that are planned, or infinity if the plan has run out of bytes.
    pub fn wanted(&self) -> f32 {
        if self.has_bytes_left { self.steady } else { f32::INFINITY }
    }

    /// The bytes a second that nothing has been planned for.
    pub fn unplanned(&self) -> f32 {
        (self.budget.planned - self.spent(self.steady, self.one_off, Grant::Renewal)).max(0.0)
    }

    /// Plans bytes a second for something other than ghosts. A negative amount gives them back.
    pub fn set_aside(&mut self, bytes_per_second: f32) {
        self.steady += bytes_per_second;
    }

    /// Gives `rate` to the favourites and the nearest until the bytes run out. The first `pinned`
    /// of them get it whatever it costs. Returns how many candidates were decided on.
    pub fn admit_nearest(&mut self, nearest: &mut [Candidate], pinned: usize, rate: Rate) -> usize {
        for (rank, candidate) in nearest.iter_mut().enumerate() {
            let admission = if rank < pinned { Admission::Pinned } else { Admission::IfItFits };
            match self.admit(candidate, rate, admission) {
                Ok(()) => {}
                Err(Shortage::Bytes) => return rank,
                Err(_) => self.note_edge(candidate),
            }
        }
        nearest.len()
    }

    /// Gives the compact rate to the hidden creatures at these `ranks`, as far as their share goes.
    /// They lie all over the view, so none sets the edge.
    pub fn admit_hidden(&mut self, ranked: &mut [Candidate], ranks: &[usize]) {
        let rate = Rate::Compact;
        let steady_before = self.steady;
        let allowance = (self.budget.planned - self.steady).max(0.0) * HIDDEN_SHARE;
        let mut spawn_bytes = 0.0;
        for rank in ranks {
            let hidden = &mut ranked[*rank];
            let steady = self.steady - steady_before + hidden.traffic.cost(rate);
            let one_off = spawn_bytes + hidden.one_off_bytes(rate);
            let fits = match hidden.current {
                Some(_) => steady <= allowance,
                None => steady + one_off / ONE_OFF_SECONDS <= allowance * ADMITTING_SHARE,
            };
            // A creature that does not fit does not end the loop, since loot beyond it may cost no
            // bytes at all.
            if fits
                && hidden.granted.is_none()
                && self.admit(hidden, rate, Admission::IfItFits).is_ok()
            {
                spawn_bytes = one_off;
            }
        }
    }

    /// Gives `rate` to as many further candidates as fit.
    pub fn admit_others(
        &mut self,
        others: &mut [Candidate],
        rate: Rate,
        limit: Option<SpawnLimit>,
    ) {
        let mut kept_within = f32::INFINITY;
        for candidate in others.iter_mut().filter(|it| it.granted.is_none()) {
            if candidate.remoteness > kept_within {
                break;
            }
            let is_new = candidate.current.is_none();
            if let Some(limit) = limit.filter(|limit| is_new && self.spawns >= limit.spawns) {
                self.note_edge(candidate);
                let beyond_edge = candidate.remoteness * KEPT_BEYOND_EDGE;
                kept_within = kept_within.min(beyond_edge.max(limit.kept_within));
                continue;
            }
            let Err(shortage) = self.admit(candidate, rate, Admission::IfItFits) else {
                self.furthest = candidate.remoteness;
                continue;
            };
            self.note_edge(candidate);
            self.has_bytes_left &= shortage != Shortage::Bytes;
            if shortage == Shortage::Ghosts || !is_new {
                break;
            }
        }
    }

    /// If bytes are left, gives the full rate to ghosts at the half rate, the first ones first.
    pub fn speed_up(&mut self, ranked: &mut [Candidate]) {
        if !self.has_bytes_left {
            return;
        }
        for candidate in ranked.iter_mut().filter(|it| it.granted == Some(Rate::Half)) {
            let traffic = &candidate.traffic;
            let steady = self.steady + traffic.cost(Rate::Full) - traffic.cost(Rate::Half);
            let one_off = self.one_off + candidate.one_off_bytes(Rate::Full);
            let grant =
                if candidate.current == Some(Rate::Full) { Grant::Renewal } else { Grant::Upgrade };
            if self.fits(steady, one_off, grant) {
                self.steady = steady;
                self.one_off = one_off;
                candidate.granted = Some(Rate::Full);
            } else {
                self.has_bytes_left = false;
            }
        }
    }

    /// The bytes that may still be spent on new ghosts before the next pass.
    pub fn spare_bytes(&self) -> u32 {
        let spare = (self.budget.planned - self.steady) * ONE_OFF_SECONDS - self.one_off;
        // A grenade that is thrown nearby matters more than the edge of the crowd, so some bytes
        // are always spare. The next pass makes room for them.
        let borrowed = self.budget.planned * (1.0 - ADMITTING_SHARE) * ONE_OFF_SECONDS / 2.0;
        spare.max(borrowed).min(self.spawn_allowance) as u32
    }

    #[inline]
    fn admit(
        &mut self,
        it: &mut Candidate,
        rate: Rate,
        admission: Admission,
    ) -> Result<(), Shortage> {
        let is_new = it.current.is_none();
        let steady = self.steady + it.traffic.cost(rate);
        let one_off = self.one_off + it.one_off_bytes(rate);
        if self.ghosts == self.budget.max_ghosts {
            return Err(Shortage::Ghosts);
        }
        let grant = if is_new { Grant::Upgrade } else { Grant::Renewal };
        if admission == Admission::IfItFits && !self.fits(steady, one_off, grant) {
            return Err(Shortage::Bytes);
        }
        if is_new {
            if self.spawn_allowance <= 0.0 {
                return Err(Shortage::Spawns);
            }
            self.spawn_allowance -= f32::from(it.spawn_bytes);
            self.spawns += 1;
        }
        self.steady = steady;
        self.one_off = one_off;
        self.ghosts += 1;
        it.granted = Some(rate);
        Ok(())
    }

    #[inline]
    fn note_edge(&mut self, left_out: &Candidate) {
        self.edge.get_or_insert(left_out.remoteness);
    }

    #[inline]
    fn fits(&self, steady: f32, one_off: f32, grant: Grant) -> bool {
        let share = if grant == Grant::Upgrade { ADMITTING_SHARE } else { 1.0 };
        self.spent(steady, one_off, grant) <= self.budget.planned * share
    }

    /// The bytes a second that count against the plan.
    #[inline]
    fn spent(&self, steady: f32, one_off: f32, grant: Grant) -> f32 {
        let excused = if grant == Grant::Upgrade { 0.0 } else { self.excused };
        steady + (one_off - excused) / ONE_OFF_SECONDS
    }
}
