//! The hidden creatures that a player with a background may see. No snapshot holds them, so they must
//! be ghosts at any distance in view, while the other ghosts may end a few metres from the player.

use super::{Candidate, INCUMBENT_DISTANCE, Interest, Survey, sort_key, split_off_lowest};
use crate::id::CreatureId;

/// Only this many of the nearest get a place ahead of the background. Others rank as any creature does.
const MAX_HIDDEN_GHOSTS: usize = 128;
/// Marks, among the scratch's places, a hidden creature that has not been found in the ranking.
const UNRANKED: u32 = 1 << 31;

/// The hidden creatures that one pass finds in view. A worker reuses this for one pass after
/// another.
#[derive(Default)]
pub(super) struct HiddenInView {
    found: Vec<CreatureId>,
    /// Each element has a sort key in its high half, and an index into `found` in its low half.
    order: Vec<u64>,
    nearest: Vec<Candidate>,
    /// The index of each of `nearest` in the ranking, in the order of their remoteness.
    pub ranks: Vec<usize>,
}

impl HiddenInView {
    /// Finds the nearest hidden creatures that the player may see. `places` are those of its
    /// ghosts.
    pub fn search(&mut self, survey: &Survey, places: &[u32]) {
        let Self { found, order, nearest, .. } = self;
        let Survey { settings, replica, viewpoint, .. } = survey;
        nearest.clear();
        if replica.visibility().is_empty() {
            return;
        }
        let Some(onlooker) = replica.onlooker(viewpoint.owner) else { return };
        found.clear();
        order.clear();
        let centre = viewpoint.position.truncate();
        replica.hidden().search(centre, settings.kept_range, onlooker, |id, distance_squared| {
            let nearness = if places[id.index()] == 0 { 1.0 } else { INCUMBENT_DISTANCE };
            order.push(sort_key(distance_squared * nearness * nearness, found.len()));
            found.push(id);
        });
        let mut further = &mut order[..];
        while nearest.len() < MAX_HIDDEN_GHOSTS && !further.is_empty() {
            let (next, rest) = split_off_lowest(further, MAX_HIDDEN_GHOSTS);
            further = rest;
            next.sort_unstable();
            let in_view = next.iter().filter_map(|key| {
                let id = found[*key as u32 as usize];
                survey.evaluate(replica.get(id)?, places[id.index()], Interest::Ordinary)
            });
            let room = MAX_HIDDEN_GHOSTS - nearest.len();
            nearest.extend(in_view.map(|(candidate, _)| candidate).take(room));
        }
    }

    /// Fills `ranks`, and appends to `ranked` the hidden creatures that it lacks.
    pub fn add_to(&mut self, ranked: &mut Vec<Candidate>, places: &mut [u32]) {
        self.ranks.clear();
        if self.nearest.is_empty() {
            return;
        }
        for hidden in &self.nearest {
            places[hidden.id.index()] |= UNRANKED;
        }
        let mut take_mark = |id: CreatureId| {
            let was_marked = places[id.index()] & UNRANKED != 0;
            places[id.index()] &= !UNRANKED;
            was_marked
        };
        self.ranks.extend((0..ranked.len()).filter(|rank| take_mark(ranked[*rank].id)));
        for hidden in self.nearest.iter().filter(|hidden| take_mark(hidden.id)) {
            self.ranks.push(ranked.len());
            ranked.push(*hidden);
        }
        self.ranks.sort_unstable_by_key(|rank| sort_key(ranked[*rank].remoteness, *rank));
    }
}
