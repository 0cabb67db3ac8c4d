//! The walkable ground as rectangles, the doors between them, and a grid to find them by.

use glam::{UVec2, Vec2};

use crate::{Error, require};

/// No patch is longer than this many cells.
pub(crate) const TILE_CELLS: u32 = 128;
pub(crate) const MAX_PATCHES: usize = 8_000_000;
pub(crate) const MAX_CELLS: u64 = 1 << 31;
const BUCKET_CELLS: u32 = 64;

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
#[derive(Clone, Copy, Default)]
pub(crate) struct Door {
    pub to: u32,
    /// The axis along which it is passed.
    pub axis: u8,
    /// It leads toward greater coordinates.
    pub is_forward: bool,
    pub least: Vec2,
    pub most: Vec2,
}

/// Lists for the keys from 0, stored end to end.
struct Lists<T> {
    starts: Vec<u32>,
    items: Vec<T>,
}

impl<T> Lists<T> {
    fn new(keys: usize, mut pairs: Vec<(u32, T)>) -> Self {
        pairs.sort_by_key(|(key, _)| *key);
        let mut starts = vec![0; keys + 1];
        for (key, _) in &pairs {
            starts[*key as usize + 1] += 1;
        }
        for key in 0..keys {
            starts[key + 1] += starts[key];
        }
        Self { starts, items: pairs.into_iter().map(|(_, item)| item).collect() }
    }

    fn get(&self, key: u32) -> &[T] {
        &self.items[self.starts[key as usize] as usize..self.starts[key as usize + 1] as usize]
    }
}

pub(crate) struct Patches {
    pub cell: f32,
    pub all: Vec<Patch>,
    pub joins: Vec<Join>,
    /// For each patch. Two have the same region exactly when a path leads from one to the other.
    pub regions: Vec<u32>,
    pub region_areas: Vec<f32>,
    doors: Lists<Door>,
    buckets: Lists<u32>,
    bucket_counts: UVec2,
}

impl Patches {
    /// Checks all that queries rely on, since the parts may come from a file.
    pub fn new(all: Vec<Patch>, joins: Vec<Join>, cell: f32, size: Vec2) -> Result<Self, Error> {
        require!(
            !all.is_empty(),
            "no ground is walkable: all of it is too steep, too narrow or too low; check the up axis and the unit"
        );
        let cells = cells_in(size, cell);
        let bucket_counts = cells / BUCKET_CELLS + 1;
        let mut buckets = Vec::new();
        for (index, patch) in (0..).zip(&all) {
            let fits = patch.first.cmplt(patch.end).all()
                && patch.end.cmple(cells).all()
                && (patch.end - patch.first).max_element() <= TILE_CELLS;
            let has_height = 0.0 <= patch.low && patch.low <= patch.high && patch.high < 1023.0;
            require!(fits && has_height, "patch {index} is outside the terrain");
            let covered = squares(patch.first / BUCKET_CELLS, (patch.end - 1) / BUCKET_CELLS);
            buckets.extend(covered.map(|at| (at.y * bucket_counts.x + at.x, index)));
        }
        let mut doors = Vec::new();
        for (index, join) in joins.iter().enumerate() {
            let Some(door) = door_of(join, &all, cell) else {
                return Err(Error(format!("join {index} is not between two patches")));
            };
            doors.push((join.from, door));
            doors.push((join.to, Door { to: join.from, is_forward: false, ..door }));
        }
        let mut patches = Self {
            cell,
            regions: Vec::new(),
            region_areas: Vec::new(),
            doors: Lists::new(all.len(), doors),
            buckets: Lists::new(bucket_counts.element_product() as usize, buckets),
            bucket_counts,
            all,
            joins,
        };
        patches.find_regions();
        Ok(patches)
    }

    fn find_regions(&mut self) {
        let mut regions = vec![u32::MAX; self.all.len()];
        for seed in 0..self.all.len() {
            if regions[seed] != u32::MAX {
                continue;
            }
            let region = self.region_areas.len() as u32;
            let mut area = 0.0;
            let mut open = vec![seed as u32];
            regions[seed] = region;
            while let Some(patch) = open.pop() {
                area += f64::from(self.area(patch));
                for door in self.doors(patch) {
                    if std::mem::replace(&mut regions[door.to as usize], region) != region {
                        open.push(door.to);
                    }
                }
            }
            self.region_areas.push(area as f32);
        }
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
        let (least, most) = self.bounds(patch);
        (most - least).element_product()
    }

    pub fn doors(&self, patch: u32) -> &[Door] {
        self.doors.get(patch)
    }

    /// The patches that may be within `radius` of a point. One can come several times.
    pub fn near(&self, point: Vec2, radius: f32) -> impl Iterator<Item = u32> {
        let side = self.cell * BUCKET_CELLS as f32;
        let bucket = |point: Vec2| (point / side).as_uvec2().min(self.bucket_counts - 1);
        squares(bucket(point - radius), bucket(point + radius))
            .flat_map(|at| self.buckets.get(at.y * self.bucket_counts.x + at.x))
            .copied()
    }
}

pub(crate) fn cells_in(size: Vec2, cell: f32) -> UVec2 {
    (size / cell).ceil().as_uvec2().max(UVec2::ONE)
}

fn squares(first: UVec2, last: UVec2) -> impl Iterator<Item = UVec2> {
    (first.y..last.y + 1).flat_map(move |y| (first.x..last.x + 1).map(move |x| UVec2::new(x, y)))
}

/// `None` unless the join lies on the border of its two patches.
fn door_of(join: &Join, all: &[Patch], cell: f32) -> Option<Door> {
    let from = all.get(join.from as usize)?;
    let to = all.get(join.to as usize)?;
    let axis = Some(join.axis as usize).filter(|axis| *axis < 2)?;
    let across = 1 - axis;
    let is_on_border = from.end[axis] == to.first[axis]
        && from.first[across].max(to.first[across]) <= join.first
        && join.first < join.end
        && join.end <= from.end[across].min(to.end[across]);
    let corner = |along: u32| {
        let mut corner = to.first;
        corner[across] = along;
        corner.as_vec2() * cell
    };
    let (least, most) = (corner(join.first), corner(join.end));
    is_on_border.then_some(Door { to: join.to, axis: axis as u8, is_forward: true, least, most })
}
