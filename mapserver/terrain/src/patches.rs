//! The walkable ground as rectangles, the passages between them, and a grid to find them by.

use glam::{UVec2, Vec2};

use crate::grid::{Grid, Layout};
use crate::lists::Lists;
use crate::{Error, require};

/// No patch is longer than this many cells.
pub(crate) const TILE_CELLS: u32 = 128;
pub(crate) const MAX_PATCHES: usize = 8_000_000;
/// The side of a square of the grid.
const GRID_CELLS: u32 = 64;

/// A rectangle of cells, each of which a body can stand in and step to its neighbours from.
///
/// Its heights span less than a body's, so the first surface below `high` is always its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Patch {
    pub first: UVec2,
    /// One beyond its last cell.
    pub end: UVec2,
    pub low: f32,
    pub high: f32,
}

/// A run of cells along which a patch leads to the next one in x (axis 0) or y (axis 1).
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Join {
    pub from: u32,
    pub to: u32,
    pub axis: u32,
    pub first: u32,
    pub end: u32,
}

/// A join, seen from one of its patches.
#[derive(Clone, Copy)]
pub(crate) struct Passage {
    pub to: u32,
    /// The axis along which it is passed.
    pub axis: u8,
    /// Whether the passage leads toward greater coordinates.
    pub is_forward: bool,
    pub min: Vec2,
    pub max: Vec2,
}

/// A passage as it is kept. A large terrain has millions, so its place is counted from its patch.
#[derive(Clone, Copy, Default)]
struct PackedPassage {
    to: u32,
    axis: u8,
    is_forward: bool,
    /// The cells along the patch's side at which it begins and ends.
    first: u8,
    end: u8,
}

pub(crate) struct Patches {
    pub cell: f32,
    pub all: Vec<Patch>,
    /// For each patch. Two have the same region exactly when a path leads from one to the other.
    pub regions: Vec<u32>,
    pub region_areas: Vec<f32>,
    passages: Lists<PackedPassage>,
    grid: Grid,
}

impl Patches {
    /// Checks all that queries rely on, since the parts may come from a file.
    pub fn new(all: Vec<Patch>, joins: &[Join], cell: f32, size: Vec2) -> Result<Self, Error> {
        require!(
            !all.is_empty(),
            "no ground is walkable: all of it is too steep, too narrow or too low; check the up axis and the unit"
        );
        let cells = cells_in(size, cell);
        for (index, patch) in all.iter().enumerate() {
            let fits = patch.first.cmplt(patch.end).all()
                && patch.end.cmple(cells).all()
                && (patch.end - patch.first).max_element() <= TILE_CELLS;
            let has_height = 0.0 <= patch.low && patch.low <= patch.high && patch.high < 1023.0;
            require!(fits && has_height, "patch {index} is outside the terrain");
        }
        for (index, join) in joins.iter().enumerate() {
            require!(is_on_border(join, &all), "join {index} is not between two patches");
        }
        // The grid counts in cells. Leaving out a patch's far edge keeps it out of the next square.
        let corners = |patch: &Patch| (patch.first.as_vec2(), patch.end.as_vec2() - 0.125);
        let layout = Layout::new(cells.as_vec2(), GRID_CELLS as f32);
        let grid = Grid::new(layout, (0..).zip(all.iter().map(corners)));
        let passages = joins.iter().flat_map(|join| passages_of(join, &all));
        let mut patches = Self {
            cell,
            regions: Vec::new(),
            region_areas: Vec::new(),
            passages: Lists::new(all.len(), passages),
            grid,
            all,
        };
        patches.find_regions();
        Ok(patches)
    }

    fn find_regions(&mut self) {
        let neighbours = |patch| self.passages.get(patch).iter().map(|passage| passage.to);
        let (regions, seeds) = connected_parts(self.all.len(), neighbours);
        let mut areas = vec![0.0; seeds.len()];
        for (patch, region) in (0..).zip(&regions) {
            areas[*region as usize] += f64::from(self.area(patch));
        }
        self.region_areas = areas.into_iter().map(|area| area as f32).collect();
        self.regions = regions;
    }

    pub fn get(&self, patch: u32) -> &Patch {
        &self.all[patch as usize]
    }

    /// The least and the greatest corner, in metres.
    pub fn bounds(&self, patch: u32) -> (Vec2, Vec2) {
        let patch = self.get(patch);
        (patch.first.as_vec2() * self.cell, patch.end.as_vec2() * self.cell)
    }

    pub fn area(&self, patch: u32) -> f32 {
        let (min, max) = self.bounds(patch);
        (max - min).element_product()
    }

    #[inline]
    pub fn passages(&self, patch: u32) -> impl Iterator<Item = Passage> {
        let Patch { first, end, .. } = *self.get(patch);
        self.passages.get(patch).iter().map(move |passage| {
            let side = if passage.is_forward { end } else { first };
            let corner = |along: u8| {
                let cell = match passage.axis {
                    0 => UVec2::new(side.x, first.y + u32::from(along)),
                    _ => UVec2::new(first.x + u32::from(along), side.y),
                };
                cell.as_vec2() * self.cell
            };
            Passage {
                to: passage.to,
                axis: passage.axis,
                is_forward: passage.is_forward,
                min: corner(passage.first),
                max: corner(passage.end),
            }
        })
    }

    pub fn join_count(&self) -> usize {
        self.passages.item_count() / 2
    }

    /// Each join once, in the order of the patches that they lead from.
    pub fn joins(&self) -> impl Iterator<Item = Join> {
        (0..).zip(&self.all).flat_map(|(from, patch)| {
            self.passages.get(from).iter().filter(|passage| passage.is_forward).map(
                move |passage| {
                    let start = patch.first[1 - usize::from(passage.axis)];
                    Join {
                        from,
                        to: passage.to,
                        axis: passage.axis.into(),
                        first: start + u32::from(passage.first),
                        end: start + u32::from(passage.end),
                    }
                },
            )
        })
    }

    /// The patches that may be within `radius` of a point. One can come several times.
    #[inline]
    pub fn near(&self, point: Vec2, radius: f32) -> impl Iterator<Item = u32> {
        // The slack covers the edges that the grid leaves out, and rounding.
        let reach = radius / self.cell + 0.5;
        self.grid.near(point / self.cell - reach, point / self.cell + reach)
    }
}

pub(crate) fn cells_in(size: Vec2, cell: f32) -> UVec2 {
    (size / cell).ceil().as_uvec2().max(UVec2::ONE)
}

/// From `first` to `last` and including both, row by row.
pub(crate) fn squares(first: UVec2, last: UVec2) -> impl Iterator<Item = UVec2> + Clone {
    (first.y..last.y + 1).flat_map(move |y| (first.x..last.x + 1).map(move |x| UVec2::new(x, y)))
}

fn is_on_border(join: &Join, all: &[Patch]) -> bool {
    let axis = join.axis as usize;
    let (Some(from), Some(to), 0 | 1) =
        (all.get(join.from as usize), all.get(join.to as usize), axis)
    else {
        return false;
    };
    let across = 1 - axis;
    from.end[axis] == to.first[axis]
        && from.first[across].max(to.first[across]) <= join.first
        && join.first < join.end
        && join.end <= from.end[across].min(to.end[across])
}

/// The two passages of a join that is on a border, each with the patch that it leads out of.
fn passages_of(join: &Join, all: &[Patch]) -> [(u32, PackedPassage); 2] {
    let passage = |from: u32, to: u32, is_forward: bool| {
        let start = all[from as usize].first[1 - join.axis as usize];
        let first = (join.first - start) as u8;
        let end = (join.end - start) as u8;
        (from, PackedPassage { to, axis: join.axis as u8, is_forward, first, end })
    };
    [passage(join.from, join.to, true), passage(join.to, join.from, false)]
}

/// Numbers the connected parts of a graph. Gives each node's part, and one node of each part.
pub(crate) fn connected_parts<I: Iterator<Item = u32>>(
    nodes: usize,
    neighbours: impl Fn(u32) -> I,
) -> (Vec<u32>, Vec<u32>) {
    let mut parts = vec![u32::MAX; nodes];
    let mut seeds = Vec::new();
    let mut open = Vec::new();
    for seed in 0..nodes as u32 {
        if parts[seed as usize] != u32::MAX {
            continue;
        }
        let part = seeds.len() as u32;
        seeds.push(seed);
        parts[seed as usize] = part;
        open.push(seed);
        while let Some(node) = open.pop() {
            for next in neighbours(node) {
                if std::mem::replace(&mut parts[next as usize], part) != part {
                    open.push(next);
                }
            }
        }
    }
    (parts, seeds)
}
