//! The pass of a player who has more in range than its client may be sent.
//!
//! It looks only a little beyond where the last pass ran out, so its cost follows what the client
//! can be sent and not the size of the crowd.

use glam::Vec2;

use super::budget::{Budget, Candidate, Plan};
use super::{
    CULLED, SPAWN_BYTES, Scope, ScopeContext, ScopeEntry, ScopeScratch, ScopeSettings, Viewpoint,
};
use crate::content::Content;
use crate::id::CreatureId;
use crate::replication::observers::ObserverTask;
use crate::space::replica::{Entry, Replica};
use crate::space::traffic::{FRAME_BYTES, Rate};

/// A ghost ranks as if it were this much nearer, so that two at the edge do not keep trading places.
const INCUMBENT_DISTANCE: f32 = 0.9;
/// An idle object ranks as if it were this much further away.
const IDLE_DISTANCE: f32 = 1.5;
/// A pass searches this far beyond the last one's edge: a factor, and then metres.
const SEARCH_FACTOR: f32 = 1.15;
const SEARCH_MARGIN: f32 = 3.0;
/// Marks, among the scratch's places, a creature that is a candidate already.
const FAVOURED: u32 = 1 << 31;

/// A worker's room for one crowded pass at a time.
#[derive(Default)]
pub(super) struct CrowdScratch {
    found: Vec<Candidate>,
    /// Each is a sort key above an index into `found`.
    order: Vec<u64>,
    ranked: Vec<Candidate>,
}

/// What a pass reads to size up a creature.
struct Survey<'a> {
    settings: &'a ScopeSettings,
    content: &'a Content,
    replica: &'a Replica,
    viewpoint: &'a Viewpoint,
    velocity: Vec2,
    ghosts: &'a [ScopeEntry],
}

impl Survey<'_> {
    /// The creature as a candidate, with how near it comes before the next pass. `None` if it is
    /// out of view. `place` is one more than its slot's place among the ghosts, or 0.
    #[inline]
    fn size_up(&self, entry: &Entry, place: u32, is_favoured: bool) -> Option<(Candidate, f32)> {
        let Self { settings, viewpoint, .. } = self;
        let ghost = self.ghosts.get(place.wrapping_sub(1) as usize).filter(|it| it.id == entry.id);
        let offset = (entry.position - viewpoint.position).truncate();
        let distance_squared = offset.length_squared();
        let range = if ghost.is_some() { settings.kept_range } else { settings.range };
        if distance_squared > range * range || entry.id == viewpoint.owner {
            return None;
        }
        if !self.replica.shows(entry, viewpoint.client) {
            return None;
        }
        let mut passes_culled = 0;
        if entry.idle
            && !is_favoured
            && settings.share(entry, viewpoint, distance_squared) == CULLED
        {
            passes_culled = ghost?.passes_culled + 1;
            if passes_culled > settings.linger_passes {
                return None;
            }
        }
        let traffic = self.replica.traffic().of(entry.id);
        let velocity = traffic.velocity - self.velocity;
        let closest_in = -offset.dot(velocity) / (velocity.length_squared() + f32::EPSILON);
        let distance = (offset + velocity * closest_in.clamp(0.0, settings.foresight)).length();

        let current = ghost.map(|ghost| ghost.rate);
        let priority = self.content.archetype(entry.archetype).priority;
        let mut remoteness = distance / priority;
        remoteness *= if entry.idle { IDLE_DISTANCE } else { 1.0 };
        remoteness *= if current.is_some() { INCUMBENT_DISTANCE } else { 1.0 };
        let spawn_bytes = (FRAME_BYTES + SPAWN_BYTES) as u16 + u16::from(entry.name_bytes);
        let id = entry.id;
        let candidate = Candidate {
            id,
            traffic,
            remoteness,
            spawn_bytes,
            passes_culled,
            current,
            granted: None,
        };
        let nearness = if current == Some(Rate::Full) { INCUMBENT_DISTANCE } else { 1.0 };
        Some((candidate, distance * nearness))
    }

    /// Fills `ranked`: the favourites, the nearest, and then the others within `radius` by
    /// remoteness. Returns how many are favourites or nearest.
    fn rank(
        &self,
        favourites: impl Iterator<Item = CreatureId>,
        radius: f32,
        budget: &Budget,
        scratch: &mut ScopeScratch,
    ) -> usize {
        let ScopeScratch { places, crowd: CrowdScratch { found, order, ranked }, .. } = scratch;
        found.clear();
        order.clear();
        ranked.clear();
        for entry in favourites.filter_map(|id| self.replica.get(id)) {
            let place = &mut places[entry.id.index()];
            if *place & FAVOURED == 0
                && let Some((candidate, _)) = self.size_up(entry, *place, true)
            {
                *place |= FAVOURED;
                ranked.push(candidate);
            }
        }
        self.replica.sweep(self.viewpoint.position, radius, |entry, _| {
            let place = places[entry.id.index()];
            if place & FAVOURED == 0
                && let Some((candidate, distance)) = self.size_up(entry, place, false)
            {
                order.push(sort_key(distance, found.len()));
                found.push(candidate);
            }
        });
        for favourite in ranked.iter() {
            places[favourite.id.index()] &= !FAVOURED;
        }

        let index = |key: u64| key as u32 as usize;
        let (near, others) = split_off_lowest(order, budget.near_ghosts);
        ranked.extend(near.iter().map(|key| found[index(*key)]));
        let protected = ranked.len();
        for key in others.iter_mut() {
            *key = sort_key(found[index(*key)].remoteness, index(*key));
        }
        // Newcomers that are turned away take no place, so more than the limit may be looked at.
        let (others, _) = split_off_lowest(others, budget.max_ghosts.saturating_mul(2));
        ranked.extend(others.iter().map(|key| found[index(*key)]));
        protected
    }
}

/// The bits of floats that are not negative sort as the floats do.
#[inline]
fn sort_key(distance: f32, index: usize) -> u64 {
    u64::from(distance.to_bits()) << 32 | index as u64
}

/// The lowest `count` keys in order, and the others in none.
fn split_off_lowest(keys: &mut [u64], count: usize) -> (&mut [u64], &mut [u64]) {
    if count < keys.len() {
        keys.select_nth_unstable(count);
    }
    let (lowest, others) = keys.split_at_mut(count.min(keys.len()));
    lowest.sort_unstable();
    (lowest, others)
}

impl Scope {
    /// Ranks what is near, shares the budget out, and asks for each change. `horizon` is where the
    /// last pass ran out. The scratch's places must be those of the ghosts, and are cleared.
    pub(super) fn pass_in_crowd(
        &mut self,
        horizon: f32,
        budget: &Budget,
        viewpoint: &Viewpoint,
        cx: ScopeContext<impl FnMut(CreatureId, ObserverTask)>,
    ) {
        let ScopeContext { tick, settings, content, replica, scratch, mut post } = cx;
        let own = replica.traffic().of(viewpoint.owner);
        let ghosts = &self.ghosts;
        let survey =
            Survey { settings, content, replica, viewpoint, velocity: own.velocity, ghosts };
        let slowest = if self.accepts_slow_rate { Rate::Slow } else { Rate::Half };
        let mut radius = horizon * SEARCH_FACTOR + SEARCH_MARGIN;
        let plan = loop {
            radius = radius.min(settings.kept_range);
            let protected = survey.rank(self.favourites.iter(tick), radius, budget, scratch);
            let mut plan = Plan::new(
                budget,
                own.cost(Rate::Full),
                self.recent_bytes,
                ghosts.len(),
                settings.bytes_per_pass,
            );
            plan.share(&mut scratch.crowd.ranked, protected, slowest);
            if plan.edge.is_some() || radius == settings.kept_range {
                break plan;
            }
            radius *= 1.5;
        };

        let observer = viewpoint.client;
        let ranked = &scratch.crowd.ranked;
        let mut furthest: f32 = 0.0;
        for candidate in ranked {
            let Some(to) = candidate.granted else { continue };
            if candidate.current.is_some() {
                self.ghosts[scratch.places[candidate.id.index()] as usize - 1].kept = true;
            }
            if candidate.current != Some(to) {
                post(candidate.id, ObserverTask::SetRate { observer, from: candidate.current, to });
            }
            furthest = candidate.remoteness;
        }
        for ghost in self.ghosts.drain(..) {
            scratch.places[ghost.id.index()] = 0;
            if !ghost.kept {
                post(ghost.id, ObserverTask::Despawn { observer, rate: ghost.rate });
            }
        }
        self.ghosts.extend(ranked.iter().filter_map(|candidate| {
            let Candidate { id, passes_culled, granted, .. } = *candidate;
            Some(ScopeEntry { passes_culled, ..ScopeEntry::spawned(id, granted?) })
        }));
        self.recent_bytes = plan.one_off;
        self.spare_bytes = plan.spare_bytes();
        let edge = plan.edge.map_or(settings.kept_range, |edge| edge.max(furthest));
        self.horizon = plan.is_rationed.then_some(edge.min(settings.kept_range));
    }
}
