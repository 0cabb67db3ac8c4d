//! The cells whose snapshots one client gets: those in its range, nearest first, as far as its
//! budget goes.

use fangate_backend::Handle;
use glam::Vec2;

use super::ScopeSettings;
use crate::replication::background::CoverageChange;
use crate::space::cell::Cell;
use crate::space::replica::Replica;

/// A covered cell ranks as if it were this share of its width nearer, so that two at the edge do not
/// keep trading places.
const INCUMBENT_WIDTHS: f32 = 0.25;
/// A cell is added only within this share of the bytes on offer, but stays up to all of them.
const ADMITTING_SHARE: f32 = 0.96;

/// A cell that is in range.
#[derive(Clone, Copy)]
struct Candidate {
    cell: Cell,
    /// The distance to its nearest point, less an incumbent's advantage.
    remoteness: f32,
    bytes_per_second: f32,
    is_covered: bool,
}

/// The cells in one player's range. A worker reuses it for one pass after another.
#[derive(Default)]
pub(super) struct CellsInRange {
    /// In ascending order.
    all: Vec<Candidate>,
    /// The cells that the last call of [`Self::choose`] chose, in ascending order.
    chosen: Vec<Candidate>,
    /// The bytes a second that the snapshots of all cells in range would take.
    pub demand: f32,
    /// The number of creatures in the cells that lie wholly in range.
    pub least_population: usize,
}

impl CellsInRange {
    pub fn survey(
        &mut self,
        centre: Vec2,
        coverage: &Coverage,
        settings: &ScopeSettings,
        replica: &Replica,
    ) {
        self.all.clear();
        self.demand = 0.0;
        self.least_population = 0;
        let cost = replica.traffic().snapshot_cost;
        let mut covered = coverage.cells.iter().peekable();
        replica.grid().cells_around(centre, settings.kept_range, |cell, square, population| {
            while covered.next_if(|it| **it < cell).is_some() {}
            let is_covered = covered.peek() == Some(&&cell);
            let distance = square.distance_to(centre);
            if distance > if is_covered { settings.kept_range } else { settings.range } {
                return;
            }
            if distance + 2.0 * square.half_diagonal() <= settings.range {
                self.least_population += population;
            }
            let advantage = if is_covered { INCUMBENT_WIDTHS * square.width } else { 0.0 };
            let bytes_per_second = cost.bytes_per_second(population);
            self.demand += bytes_per_second;
            let remoteness = distance - advantage;
            self.all.push(Candidate { cell, remoteness, bytes_per_second, is_covered });
        });
    }

    /// Whether the last choice left any cell out.
    pub fn is_rationed(&self) -> bool {
        self.chosen.len() < self.all.len()
    }

    /// Chooses the nearest cells that fit in `offer`, and returns what they take. Both are bytes a second.
    pub fn choose(&mut self, offer: f32) -> f32 {
        self.chosen.clone_from(&self.all);
        if self.demand <= offer * ADMITTING_SHARE {
            return self.demand;
        }
        self.chosen.sort_unstable_by(|a, b| a.remoteness.total_cmp(&b.remoteness));
        let mut spent = 0.0;
        let mut is_admitting = true;
        let mut has_room = true;
        self.chosen.retain(|candidate| {
            let total = spent + candidate.bytes_per_second;
            let fits = if candidate.is_covered {
                has_room &= total <= offer;
                has_room
            } else {
                is_admitting &= has_room && total <= offer * ADMITTING_SHARE;
                is_admitting
            };
            if fits {
                spent = total;
            }
            fits
        });
        self.chosen.sort_unstable_by_key(|candidate| candidate.cell);
        spent
    }
}

/// The cells that a client gets. It is empty unless the client has asked, and is in a crowd.
#[derive(Default)]
pub(super) struct Coverage {
    /// In ascending order.
    cells: Vec<Cell>,
}

impl Coverage {
    pub fn cells(&self) -> &[Cell] {
        &self.cells
    }

    pub fn covers(&self, cell: Cell) -> bool {
        self.cells.binary_search(&cell).is_ok()
    }

    /// Takes the cells that `in_range` has chosen, and reports the difference.
    pub fn adopt(
        &mut self,
        in_range: &CellsInRange,
        client: Handle,
        changes: &mut Vec<CoverageChange>,
    ) {
        let chosen = &in_range.chosen;
        let mut kept = chosen.iter().filter(|it| it.is_covered).map(|it| it.cell).peekable();
        let dropped = self.cells.drain(..).filter(|cell| kept.next_if_eq(cell).is_none());
        changes.extend(dropped.map(|cell| CoverageChange::Leave(cell, client)));
        let added = chosen.iter().filter(|it| !it.is_covered);
        changes.extend(added.map(|it| CoverageChange::Join(it.cell, client)));
        self.cells.extend(chosen.iter().map(|it| it.cell));
    }

    pub fn clear(&mut self, client: Handle, changes: &mut Vec<CoverageChange>) {
        let cells = std::mem::take(&mut self.cells);
        changes.extend(cells.into_iter().map(|cell| CoverageChange::Leave(cell, client)));
    }
}
