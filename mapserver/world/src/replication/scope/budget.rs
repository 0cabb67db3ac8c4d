//! Shares a client's budget among ranked creatures: which are ghosts, and at what rate.

use crate::id::CreatureId;
use crate::settings::Settings;
use crate::space::traffic::{FRAME_BYTES, MOVE_BYTES, Rate, Traffic};

/// The share of the budget that is planned. Events come in bursts, which need the rest.
const PLANNED_SHARE: f32 = 0.86;
/// A ghost is added or sped up only within this share of the plan, but stays up to all of it.
const ADMITTING_SHARE: f32 = 0.92;
/// What is sent once, such as a spawn, counts as if it were spread over this long.
pub(super) const ONE_OFF_SECONDS: f32 = 0.5;
const DESPAWN_BYTES: f32 = (FRAME_BYTES + 2) as f32;
/// The move and the wounds that a thinned ghost may be owed when its rate changes.
const CATCH_UP_BYTES: f32 = MOVE_BYTES + 20.0;

/// What a ghost is taken to cost, in bytes a second, on a map that does not measure its traffic.
const UNMEASURED_GHOST_COST: f32 = 256.0;

/// The limits for one client.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    /// Bytes a second. Infinite without a budget.
    pub planned: f32,
    pub max_ghosts: usize,
    pub near_ghosts: usize,
}

impl Budget {
    pub fn new(settings: &Settings) -> Self {
        let bytes = settings.client_budget.map(|bytes| bytes as f32 * PLANNED_SHARE);
        let ghosts = settings.max_ghosts.map(|ghosts| ghosts as usize);
        Self {
            planned: bytes.unwrap_or(f32::INFINITY),
            max_ghosts: ghosts.unwrap_or(usize::MAX),
            near_ghosts: settings.near_ghosts as usize,
        }
    }

    /// Whether it limits bytes or ghosts.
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
        self
    }
}

/// A creature that could be a ghost after this pass.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub id: CreatureId,
    pub traffic: Traffic,
    /// Metres, divided by its priority. Candidates are ranked by it, lowest first.
    pub remoteness: f32,
    /// With the frame.
    pub spawn_bytes: u16,
    pub passes_culled: u16,
    /// Present exactly when it is a ghost now.
    pub current: Option<Rate>,
    /// Present exactly when it is one after this pass.
    pub granted: Option<Rate>,
}

impl Candidate {
    /// What it takes to bring it to `rate`. All ghosts are charged a despawn beforehand.
    #[inline]
    fn one_off_bytes(&self, rate: Rate) -> f32 {
        match self.current {
            None => f32::from(self.spawn_bytes),
            Some(current) if current == rate || current == Rate::Full => -DESPAWN_BYTES,
            Some(_) => CATCH_UP_BYTES - DESPAWN_BYTES,
        }
    }
}

/// One pass's account.
pub(super) struct Plan<'a> {
    budget: &'a Budget,
    /// Bytes a second of moves and events.
    steady: f32,
    /// Bytes of spawns, despawns and changes of rate.
    pub one_off: f32,
    /// What is left of `scope_budget`. The last spawn may overdraw it.
    pub spawn_allowance: f32,
    ghosts: usize,
    /// The remoteness at which the budget or the limit on ghosts ran out, if either did.
    pub edge: Option<f32>,
    /// Some creature was left out, or slowed.
    pub is_rationed: bool,
}

impl<'a> Plan<'a> {
    /// `steady` and `one_off` are spent already, and the client has `ghosts`.
    pub fn new(
        budget: &'a Budget,
        steady: f32,
        one_off: f32,
        ghosts: usize,
        spawn_allowance: u32,
    ) -> Self {
        Self {
            budget,
            steady,
            one_off: one_off + ghosts as f32 * DESPAWN_BYTES,
            spawn_allowance: spawn_allowance.max(1) as f32,
            ghosts: 0,
            edge: None,
            is_rationed: false,
        }
    }

    /// Gives the first `protected` candidates the full rate whatever it costs, and the `slowest`
    /// to as many more as fit. If bytes are left then, it speeds those up, the first ones first.
    pub fn share(&mut self, ranked: &mut [Candidate], protected: usize, slowest: Rate) {
        let mut has_bytes_left = true;
        for (rank, candidate) in ranked.iter_mut().enumerate() {
            let is_protected = rank < protected;
            let is_new = candidate.current.is_none();
            let rate = if is_protected { Rate::Full } else { slowest };
            let steady = self.steady + candidate.traffic.cost(rate);
            let one_off = self.one_off + candidate.one_off_bytes(rate);
            let fits = is_protected || self.fits(steady, one_off, is_new);
            has_bytes_left &= fits;
            let is_full = self.ghosts == self.budget.max_ghosts;
            if is_full || !fits || (is_new && self.spawn_allowance <= 0.0) {
                self.is_rationed = true;
                self.edge.get_or_insert(candidate.remoteness);
                if is_full || !is_new {
                    break;
                }
                continue;
            }
            if is_new {
                self.spawn_allowance -= f32::from(candidate.spawn_bytes);
            }
            self.steady = steady;
            self.one_off = one_off;
            self.ghosts += 1;
            candidate.granted = Some(rate);
        }
        let thinned = ranked.get_mut(protected..).unwrap_or_default();
        if has_bytes_left && self.speed_up(thinned, Rate::Half) {
            has_bytes_left = self.speed_up(thinned, Rate::Full);
        } else {
            has_bytes_left = false;
        }
        self.is_rationed |= !has_bytes_left;
    }

    /// The bytes that may still be spent on new ghosts before the next pass.
    pub fn spare_bytes(&self) -> u32 {
        let spare = (self.budget.planned - self.steady) * ONE_OFF_SECONDS - self.one_off;
        // What is thrown nearby matters more than the edge of the crowd, which then makes room.
        let borrowed = self.budget.planned * (1.0 - ADMITTING_SHARE) * ONE_OFF_SECONDS / 2.0;
        spare.max(borrowed).min(self.spawn_allowance) as u32
    }

    /// True if every ghost among them now has at least `rate`.
    fn speed_up(&mut self, ranked: &mut [Candidate], rate: Rate) -> bool {
        let mut has_all = true;
        for candidate in ranked {
            let Some(granted) = candidate.granted.filter(|granted| *granted > rate) else {
                continue;
            };
            let traffic = &candidate.traffic;
            let steady = self.steady + traffic.cost(rate) - traffic.cost(granted);
            let one_off =
                self.one_off + candidate.one_off_bytes(rate) - candidate.one_off_bytes(granted);
            let is_gain = candidate.current.is_none_or(|current| current > rate);
            if self.fits(steady, one_off, is_gain) {
                self.steady = steady;
                self.one_off = one_off;
                candidate.granted = Some(rate);
            } else {
                has_all = false;
            }
        }
        has_all
    }

    #[inline]
    fn fits(&self, steady: f32, one_off: f32, is_gain: bool) -> bool {
        let share = if is_gain { ADMITTING_SHARE } else { 1.0 };
        steady + one_off / ONE_OFF_SECONDS <= self.budget.planned * share
    }
}
