//! The search of a pass outside a crowd, which picks out the few creatures that need a decision.
//!
//! Between two passes about one ghost in sixty comes or goes. All others are *settled*: the client
//! has them, they are still in range, and nothing is due for them. The search rules those out from
//! the replica's compact [`Point`]s, without a branch that depends on the creature.

use super::{CULLED, ScopeEntry, ScopeSettings, Viewpoint};
use crate::id::CreatureId;
use crate::prefetch::prefetch;
use crate::space::replica::{Point, Replica};
use crate::space::traffic::Rate;

/// The low bits of a mark say what the search has found out about that ghost.
const IN_RANGE: u8 = 1;
const PLAINLY_VISIBLE: u8 = 2;
const FINDINGS: u8 = IN_RANGE | PLAINLY_VISIBLE;

/// A ghost's mark before it is found. It is never 0, and tells apart 32 occupants of a slot in a
/// row, of which at most six fit in the longest `scope_interval`.
#[inline]
fn mark_of(id: CreatureId) -> u8 {
    (id.generation() as u8) << 3 | 4
}

/// One of a scope's entries that is not settled.
#[derive(Clone, Copy, Default)]
pub(super) struct Unsettled {
    /// Its place among the scope's entries.
    pub place: u32,
    pub is_in_range: bool,
}

/// The result of a search, and the buffers for the next one.
#[derive(Default)]
pub(super) struct Changes {
    /// Each ghost's mark, by slot index. All are 0 between searches.
    marks: Vec<u8>,
    /// Only the first `newcomer_count` elements are in use.
    newcomers: Vec<Option<CreatureId>>,
    newcomer_count: usize,
    /// The entries that are not settled, in the order of their places.
    pub unsettled: Vec<Unsettled>,
    /// What the settled ghosts cost their observer.
    pub settled_bytes_per_second: f32,
}

impl Changes {
    /// Compares a scope's `entries` with what is around its player. On a `refresh_turn` no ghost
    /// counts as settled.
    pub fn search(
        &mut self,
        entries: &[ScopeEntry],
        rate: Rate,
        refresh_turn: bool,
        viewpoint: &Viewpoint,
        settings: &ScopeSettings,
        replica: &Replica,
    ) {
        prefetch(entries);
        let cells = replica.points_near(viewpoint.position, settings.kept_range);
        let point_count = cells.iter().map(|cell| cell.len()).sum();
        self.newcomers.resize(self.newcomers.len().max(point_count), None);
        self.marks.resize(replica.slots(), 0);
        let marks = &mut self.marks[..];
        for entry in entries {
            marks[entry.id.index()] = mark_of(entry.id);
            replica.traffic().prefetch_cost(entry.id, rate);
        }
        if settings.culls_by_direction() {
            self.sweep(&cells, viewpoint, settings, |point, distance_squared| {
                let offset = point.position - viewpoint.position.truncate();
                point.idle & (settings.idle_share(offset, viewpoint, distance_squared) == CULLED)
            });
        } else {
            self.sweep(&cells, viewpoint, settings, |_, _| false);
        }
        self.collect_marks(entries, rate, refresh_turn, replica);
    }

    /// The creatures within `view_range` that the scope has no entry for, its own player among them.
    pub fn newcomers(&self) -> impl Iterator<Item = CreatureId> {
        self.newcomers[..self.newcomer_count].iter().flatten().copied()
    }

    /// Notes in each ghost's mark what is found of it, and lists the newcomers.
    #[inline]
    fn sweep(
        &mut self,
        cells: &[&[Point]],
        viewpoint: &Viewpoint,
        settings: &ScopeSettings,
        is_culled: impl Fn(&Point, f32) -> bool,
    ) {
        let centre = viewpoint.position.truncate();
        let range_squared = settings.range.powi(2);
        let kept_range_squared = settings.kept_range.powi(2);
        let marks = &mut self.marks[..];
        let newcomers = &mut self.newcomers[..];
        let mut count = 0;
        for cell in cells {
            for point in *cell {
                let distance_squared = point.position.distance_squared(centre);
                let is_shown = !is_culled(point, distance_squared);
                let mark = &mut marks[point.id.index()];
                let is_known = *mark == mark_of(point.id);
                let is_kept = is_known & (distance_squared <= kept_range_squared);
                // Who may see a hidden creature is decided anew in each pass.
                let findings = IN_RANGE | (u8::from(is_shown & !point.hidden) * PLAINLY_VISIBLE);
                *mark |= u8::from(is_kept) * findings;
                // The next point overwrites one that is no newcomer.
                newcomers[count] = Some(point.id);
                count += usize::from(!is_known & is_shown & (distance_squared <= range_squared));
            }
        }
        self.newcomer_count = count;
    }

    /// Divides the entries into settled and unsettled ones by their marks, and clears the marks.
    fn collect_marks(
        &mut self,
        entries: &[ScopeEntry],
        rate: Rate,
        refresh_turn: bool,
        replica: &Replica,
    ) {
        let marks = &mut self.marks[..];
        let mut bytes_per_second = 0.0;
        // A loop that may grow a list could not keep its sum in a register.
        self.unsettled.resize(entries.len(), Unsettled::default());
        let list = &mut self.unsettled[..];
        let mut count = 0;
        for (entry, place) in entries.iter().zip(0..) {
            let own_mark = mark_of(entry.id);
            let mark = &mut marks[entry.id.index()];
            // The slot's next occupant has the mark if it was spawned early.
            let findings = if *mark & !FINDINGS == own_mark { std::mem::take(mark) } else { 0 };
            if findings & FINDINGS == FINDINGS && entry.awaits_nothing() && !refresh_turn {
                bytes_per_second += replica.traffic().unthinned_cost(entry.id, rate);
            } else {
                list[count] = Unsettled { place, is_in_range: findings & IN_RANGE != 0 };
                count += 1;
            }
        }
        self.unsettled.truncate(count);
        self.settled_bytes_per_second = bytes_per_second;
    }

    pub fn check_invariants(&self) {
        assert!(self.marks.iter().all(|mark| *mark == 0), "a search left a mark for the next");
    }
}
