//! The pass of a player who has more in range than its client may be sent.
//!
//! A pass looks only a little beyond where the last pass ran out of budget, so its cost follows
//! what the client can be sent and not the size of the crowd. The budget goes first to the
//! favourites and the nearest, then to [`hidden`] creatures and the background if the client has
//! asked for one, and then to further ghosts.

mod hidden;

use fangate_backend::Handle;
use glam::{Vec2, Vec3};

use self::hidden::HiddenInView;
use super::budget::{ADMITTING_SHARE, Budget, Candidate, Plan, SpawnLimit};
use super::coverage::CellsInRange;
use super::{
    CULLED, SPAWN_BYTES, Scope, ScopeContext, ScopeEntry, ScopeScratch, ScopeSettings, Viewpoint,
};
use crate::content::Content;
use crate::id::CreatureId;
use crate::replication::favourites::Favourites;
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
/// Metres a second at which others are taken to approach, in the search for who will be nearest.
const APPROACH_SPEED: f32 = 6.0;
/// A client with a background is spawned further ghosts only up to this rate, which the nearest count
/// toward. Spawns are most of what a crowd costs the map, and the background shows who is left out.
pub(super) const SPAWNS_PER_SECOND: f32 = 20.0;
/// The share of the last horizon within which such a client's ghosts stay. A few newcomers close by
/// use up a pass's spawns, and should not cost it all the ghosts beyond them.
const KEPT_HORIZON_SHARE: f32 = 0.8;
/// The share of the plan that the background can claim ahead of the nearest ghosts.
const BACKGROUND_SHARE: f32 = 1.0 / 3.0;
/// Marks, among the scratch's places, a creature that is a candidate already.
const FAVOURED: u32 = 1 << 31;

/// The buffers that a worker reuses for one crowded pass after another.
#[derive(Default)]
pub(super) struct CrowdScratch {
    found: Vec<Candidate>,
    /// Each element has a sort key in its high half, and an index into `found` in its low half.
    order: Vec<u64>,
    ranked: Vec<Candidate>,
    cells: CellsInRange,
    hidden: HiddenInView,
}

/// The circle in which a pass looks for ghosts.
#[derive(Clone, Copy)]
struct SearchArea {
    centre: Vec3,
    radius: f32,
}

/// Where the groups of a ranking end.
#[derive(Clone, Copy)]
struct Tiers {
    pinned: usize,
    /// The end of the nearest. The foes come between the pinned and the nearest.
    nearest: usize,
}

/// How a pass treats the background of a client that has asked for one.
#[derive(Clone, Copy)]
struct BackgroundTerms {
    /// The bytes a second that the nearest ghosts must leave for it.
    reserve: f32,
    /// `None` once all in range would fit as ghosts, so that the crowd ends quickly.
    spawn_limit: Option<SpawnLimit>,
}

/// Whether a creature is among the player's [`Favourites`], which culling never leaves out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Interest {
    Ordinary,
    Favourite,
}

/// What a pass reads to evaluate a creature.
struct Survey<'a> {
    settings: &'a ScopeSettings,
    content: &'a Content,
    replica: &'a Replica,
    viewpoint: &'a Viewpoint,
    velocity: Vec2,
    ghosts: &'a [ScopeEntry],
    favourites: &'a Favourites,
    tick: u64,
}

impl Survey<'_> {
    /// Returns the creature as a candidate, with how near it comes before the next pass, or `None`
    /// if it is out of view. `place` is one more than its slot's place among the ghosts, or 0.
    #[inline]
    fn evaluate(&self, entry: &Entry, place: u32, interest: Interest) -> Option<(Candidate, f32)> {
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
            && interest == Interest::Ordinary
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

    /// Where to look first, after a pass that ran out at `horizon`.
    fn first_area(&self, horizon: f32, best_rate: Rate) -> SearchArea {
        let position = self.viewpoint.position;
        if best_rate != Rate::Compact {
            return SearchArea {
                centre: position,
                radius: horizon * SEARCH_FACTOR + SEARCH_MARGIN,
            };
        }
        // Such a client's ghosts may end right after the nearest. So the circle must hold all who can
        // come within the horizon before the next pass, and those are mostly ahead of the player.
        let foresight = self.settings.foresight;
        let approach = self.velocity.length().max(APPROACH_SPEED) * foresight;
        SearchArea {
            centre: position + (self.velocity * foresight).extend(0.0),
            radius: horizon * SEARCH_FACTOR + approach.max(SEARCH_MARGIN),
        }
    }

    /// Fills `ranked`: the pins, the foes, the nearest, and then the others in `area` by remoteness.
    fn rank(&self, area: SearchArea, budget: &Budget, scratch: &mut ScopeScratch) -> Tiers {
        let ScopeScratch { places, crowd: CrowdScratch { found, order, ranked, .. }, .. } = scratch;
        found.clear();
        order.clear();
        ranked.clear();
        let mut favour = |id| {
            let entry = self.replica.get(id)?;
            let place = &mut places[id.index()];
            if *place & FAVOURED != 0 {
                return None;
            }
            let (candidate, _) = self.evaluate(entry, *place, Interest::Favourite)?;
            *place |= FAVOURED;
            Some(candidate)
        };
        ranked.extend(self.favourites.pins().filter_map(&mut favour));
        let pinned = ranked.len();
        ranked.extend(self.favourites.foes(self.tick).filter_map(&mut favour));
        self.replica.sweep(area.centre, area.radius, |entry, _| {
            let place = places[entry.id.index()];
            if place & FAVOURED == 0
                && let Some((candidate, distance)) = self.evaluate(entry, place, Interest::Ordinary)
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
        // A compact ghost loses nothing by dropping out of the nearest, so it has its advantage only
        // in their order. That decides who stays when even the nearest do not fit.
        for key in near.iter_mut().filter(|key| found[index(**key)].current == Some(Rate::Compact))
        {
            let distance = f32::from_bits((*key >> 32) as u32);
            *key = sort_key(distance * INCUMBENT_DISTANCE, index(*key));
        }
        near.sort_unstable();
        ranked.extend(near.iter().map(|key| found[index(*key)]));
        let tiers = Tiers { pinned, nearest: ranked.len() };
        for key in others.iter_mut() {
            *key = sort_key(found[index(*key)].remoteness, index(*key));
        }
        // Newcomers that are turned away take no place, so more than the limit may be looked at.
        let (others, _) = split_off_lowest(others, budget.max_ghosts.saturating_mul(2));
        others.sort_unstable();
        ranked.extend(others.iter().map(|key| found[index(*key)]));
        tiers
    }

    /// The bytes a second that all in range would take as compact ghosts. `None` if they would not
    /// fit. The circle grows in steps, so that a large crowd is not searched to its end.
    fn cost_of_all(&self, budget: &Budget, least_population: usize) -> Option<f32> {
        if least_population > budget.max_ghosts.saturating_add(1) {
            return None;
        }
        let own_cost = self.replica.traffic().unthinned_cost(self.viewpoint.owner, Rate::Compact);
        let cost_within = |share_of_range: f32| {
            let (mut ghosts, mut cost) = (0, own_cost);
            let radius = self.settings.range * share_of_range;
            self.replica.sweep(self.viewpoint.position, radius, |entry, _| {
                if let Some((candidate, _)) = self.evaluate(entry, 0, Interest::Ordinary) {
                    ghosts += 1;
                    cost += candidate.traffic.cost(Rate::Compact);
                }
            });
            let fits = ghosts <= budget.max_ghosts && cost <= budget.ceiling * ADMITTING_SHARE;
            fits.then_some(cost)
        };
        [0.125, 0.25, 0.5, 1.0].into_iter().try_fold(0.0, |_, share| cost_within(share))
    }

    /// Decides what the background gets in this pass. `cells` must be those in this player's range.
    fn background_terms(
        &self,
        horizon: f32,
        budget: &Budget,
        cells: &CellsInRange,
    ) -> BackgroundTerms {
        let reserve = cells.demand.min(budget.planned * BACKGROUND_SHARE);
        if let Some(cost) = self.cost_of_all(budget, cells.least_population) {
            // The spawns that end the crowd need some of what the ghosts leave.
            let left = (budget.ceiling * ADMITTING_SHARE - cost) / 2.0;
            return BackgroundTerms { reserve: reserve.min(left), spawn_limit: None };
        }
        let spawns = self.settings.spawns_per_pass;
        let spawn_limit = SpawnLimit { spawns, kept_within: horizon * KEPT_HORIZON_SHARE };
        BackgroundTerms { reserve, spawn_limit: Some(spawn_limit) }
    }
}

/// Packs a distance and an index into one key. The bits of floats that are not negative sort as the
/// floats do.
#[inline]
fn sort_key(distance: f32, index: usize) -> u64 {
    u64::from(distance.to_bits()) << 32 | index as u64
}

/// The lowest `count` keys, and the others.
fn split_off_lowest(keys: &mut [u64], count: usize) -> (&mut [u64], &mut [u64]) {
    if count < keys.len() {
        keys.select_nth_unstable(count);
    }
    keys.split_at_mut(count.min(keys.len()))
}

/// Grants rates to a client that has not asked for a background.
fn share_among_ghosts(plan: &mut Plan, ranked: &mut [Candidate], tiers: Tiers) {
    let decided = plan.admit_nearest(&mut ranked[..tiers.nearest], tiers.pinned, Rate::Full);
    plan.admit_others(&mut ranked[decided..], Rate::Half, None);
    plan.speed_up(&mut ranked[decided..]);
}

/// Chooses the ghosts and the cells of a client that has asked for a background.
fn share_with_background(
    plan: &mut Plan,
    scratch: &mut ScopeScratch,
    tiers: Tiers,
    terms: BackgroundTerms,
) {
    let ScopeScratch { places, crowd: CrowdScratch { ranked, cells, hidden, .. }, .. } = scratch;
    let end_of_ranking = ranked.len();
    hidden.add_to(ranked, places);
    plan.set_aside(terms.reserve);
    let decided = plan.admit_nearest(&mut ranked[..tiers.nearest], tiers.pinned, Rate::Compact);
    plan.set_aside(-terms.reserve);
    plan.admit_hidden(ranked, &hidden.ranks);
    // Nearest ghosts that were cut short leave a little, which comes and goes from pass to pass.
    let takes_the_rest = terms.spawn_limit.is_some() && decided == tiers.nearest;
    let offer = plan.unplanned();
    let taken = cells.choose(if takes_the_rest { offer } else { offer.min(terms.reserve) });
    plan.set_aside(taken);
    plan.admit_others(&mut ranked[decided..end_of_ranking], Rate::Compact, terms.spawn_limit);
}

impl Scope {
    /// Ranks what is near, shares the budget out, and asks for each change. `horizon` is where the
    /// last pass ran out. The scratch's places must be those of the ghosts, and are cleared.
    pub(super) fn pass_in_crowd(
        &mut self,
        horizon: f32,
        budget: &Budget,
        viewpoint: &Viewpoint,
        mut cx: ScopeContext<impl FnMut(CreatureId, ObserverTask)>,
    ) {
        let plan = self.plan(horizon, budget, viewpoint, &mut cx);
        let lacks_cells = self.best_rate == Rate::Compact && cx.scratch.crowd.cells.is_rationed();
        let wanted = if lacks_cells { f32::INFINITY } else { plan.wanted() };
        self.slow_start.end_pass(wanted, cx.settings.slow_start_growth, budget, cx.tick);
        self.recent_bytes = plan.one_off;
        self.spare_bytes = plan.spare_bytes();
        let kept_range = cx.settings.kept_range;
        let edge = plan.edge.map_or(kept_range, |edge| edge.max(plan.furthest));
        self.horizon = plan.is_rationed().then_some(edge.min(kept_range));
        if plan.is_rationed() && self.best_rate == Rate::Compact {
            self.coverage.adopt(&cx.scratch.crowd.cells, viewpoint.client, cx.coverage_changes);
        } else {
            self.coverage.clear(viewpoint.client, cx.coverage_changes);
        }
        self.adopt_ghosts(viewpoint.client, cx);
    }

    /// Chooses the ghosts and the cells, and leaves that choice in the scratch. The search widens
    /// until the budget runs out or the whole view is covered.
    fn plan<'b, Post>(
        &self,
        horizon: f32,
        budget: &'b Budget,
        viewpoint: &Viewpoint,
        cx: &mut ScopeContext<Post>,
    ) -> Plan<'b> {
        let ScopeContext { tick, settings, content, replica, ref mut scratch, .. } = *cx;
        let own = replica.traffic().of(viewpoint.owner);
        let survey = Survey {
            settings,
            content,
            replica,
            viewpoint,
            velocity: own.velocity,
            ghosts: &self.ghosts,
            favourites: &self.favourites,
            tick,
        };
        let mut area = survey.first_area(horizon, self.best_rate);
        let terms = (self.best_rate == Rate::Compact).then(|| {
            scratch.crowd.hidden.search(&survey, &scratch.places);
            let cells = &mut scratch.crowd.cells;
            cells.survey(viewpoint.position.truncate(), &self.coverage, settings, replica);
            survey.background_terms(horizon, budget, cells)
        });
        loop {
            let is_whole_view = area.radius >= settings.kept_range;
            if is_whole_view {
                area = SearchArea { centre: viewpoint.position, radius: settings.kept_range };
            }
            let tiers = survey.rank(area, budget, scratch);
            let steady = own.cost(self.best_rate);
            let mut plan = Plan::new(budget, steady, self.recent_bytes, settings.bytes_per_pass);
            match terms {
                Some(terms) => share_with_background(&mut plan, scratch, tiers, terms),
                None => share_among_ghosts(&mut plan, &mut scratch.crowd.ranked, tiers),
            }
            if plan.edge.is_some() || is_whole_view {
                return plan;
            }
            area.radius *= 1.5;
        }
    }

    /// Takes the ghosts that the plan has granted, and asks the creatures for each change.
    fn adopt_ghosts(
        &mut self,
        observer: Handle,
        cx: ScopeContext<impl FnMut(CreatureId, ObserverTask)>,
    ) {
        let ScopeContext { replica, scratch, mut post, .. } = cx;
        let ranked = &scratch.crowd.ranked;
        for candidate in ranked {
            let Some(to) = candidate.granted else { continue };
            if candidate.current.is_some() {
                self.ghosts[scratch.places[candidate.id.index()] as usize - 1].kept = true;
            }
            if candidate.current != Some(to) {
                post(candidate.id, ObserverTask::SetRate { observer, from: candidate.current, to });
            }
        }
        let is_in_background = |entry: &Entry| {
            !entry.hidden && self.coverage.covers(replica.grid().cell_at(entry.position.truncate()))
        };
        for ghost in self.ghosts.drain(..) {
            scratch.places[ghost.id.index()] = 0;
            if ghost.kept {
                continue;
            }
            if ghost.rate == Rate::Compact && replica.get(ghost.id).is_some_and(is_in_background) {
                post(ghost.id, ObserverTask::Demote(observer));
            } else {
                post(ghost.id, ObserverTask::Despawn { observer, rate: ghost.rate });
            }
        }
        self.ghosts.extend(ranked.iter().filter_map(|candidate| {
            let Candidate { id, passes_culled, granted, .. } = *candidate;
            Some(ScopeEntry { passes_culled, ..ScopeEntry::spawned(id, granted?) })
        }));
        // The pass that found the crowd made an entry for each of thousands in range.
        if self.ghosts.capacity() > 4 * self.ghosts.len() {
            self.ghosts.shrink_to(2 * self.ghosts.len());
        }
    }
}
