//! Bakes one tile: `rerecast` finds the cells in which a body can stand, and these are gathered
//! into rectangles. It is the only file that knows `rerecast`, whose y is up.
//!
//! Rectangles keep exactly the cells' connections and meet exactly at a tile's border. Recast's
//! own simplified polygons do neither.

use glam::{UVec2, Vec2, Vec3};
use rerecast::{Aabb3d, AreaType, CompactHeightfield, HeightfieldBuilder};

use crate::patches::{Patch, TILE_CELLS, cells_in};
use crate::solid::Solid;
use crate::{Error, Walker};

/// The unit of heights.
pub(super) const LEVEL: f32 = 0.05;
/// The most floors in one cell.
const MAX_FLOORS: u8 = 62;
/// Recast's directions for greater x and greater y.
const FORWARD: [u8; 2] = [2, 1];
/// The directions toward lesser x and lesser y.
const BACKWARD: [u8; 2] = [0, 3];

/// A step out of a patch.
pub(super) struct Exit {
    /// Its index in the tile.
    pub patch: u32,
    pub axis: u32,
    /// Whether the exit leads toward greater coordinates. Other steps are listed only where they
    /// leave the tile.
    pub is_forward: bool,
    /// Where the step ends.
    pub cell: UVec2,
    pub z: f32,
}

#[derive(Default)]
pub(super) struct Tile {
    pub patches: Vec<Patch>,
    /// The exits of one side of one patch are in order.
    pub exits: Vec<Exit>,
}

/// A floor in one cell. The cell is counted from the corner of the tile's border.
#[derive(Clone, Copy)]
struct Span {
    cell: UVec2,
    index: usize,
}

struct Gatherer {
    field: CompactHeightfield,
    is_taken: Vec<bool>,
    /// The tile's first cell, in the map.
    origin: UVec2,
    /// Cells around the tile, which let it see the walls just outside it.
    border: u32,
    /// The map's cells from the origin on.
    remaining: UVec2,
    most_levels: u16,
}

pub(super) fn radius_in_cells(walker: &Walker) -> u32 {
    (walker.radius / walker.cell - 0.001).ceil() as u32
}

/// How far beyond a tile the triangles can change what is walkable in it, or how it is left.
pub(super) fn border_in_cells(walker: &Walker) -> u32 {
    radius_in_cells(walker) + 2
}

impl Tile {
    pub fn bake(solid: &Solid, walker: &Walker, origin: UVec2) -> Result<Self, Error> {
        let radius = radius_in_cells(walker);
        let border = border_in_cells(walker);
        let corner = (origin.as_vec2() - border as f32) * walker.cell;
        let field = find_floors(solid, walker, corner, TILE_CELLS + 2 * border, radius)
            .map_err(|cause| Error(format!("cannot bake the ground near {corner:.0}: {cause}")))?;
        let Some(field) = field else { return Ok(Self::default()) };
        let gatherer = Gatherer {
            is_taken: vec![false; field.spans.len()],
            field,
            origin,
            border,
            remaining: cells_in(solid.size.truncate(), walker.cell) - origin,
            most_levels: (walker.height / 2.0 / LEVEL) as u16,
        };
        Ok(gatherer.gather())
    }
}

/// `None` if no triangle there is level enough.
fn find_floors(
    solid: &Solid,
    walker: &Walker,
    corner: Vec2,
    cells: u32,
    radius: u32,
) -> Result<Option<CompactHeightfield>, Box<dyn std::error::Error>> {
    let side = cells as f32 * walker.cell;
    let top = solid.size.z + 1.0;
    let mut near = Vec::new();
    solid.index.near(corner.extend(-1.0), (corner + side).extend(top), |index| near.push(index));
    // Recast lets a floor's mark spread to a wall that it is merged into, but not the reverse.
    near.sort_by_key(|index| (!solid.triangles[*index as usize].is_walkable, *index));
    if near.first().is_none_or(|index| !solid.triangles[*index as usize].is_walkable) {
        return Ok(None);
    }
    let aabb = Aabb3d { min: [0.0; 3].into(), max: [side, top, side].into() };
    let mut field =
        HeightfieldBuilder { aabb, cell_size: walker.cell, cell_height: LEVEL }.build()?;
    // A level is added for the rounding of the two heights.
    let climb = (walker.step / LEVEL).round() as u16 + 1;
    let height = (walker.height / LEVEL).round() as u16 - 1;
    for index in near {
        let triangle = &solid.triangles[index as usize];
        let corners =
            triangle.corners.map(|Vec3 { x, y, z }| [x - corner.x, z, y - corner.y].into());
        let area =
            if triangle.is_walkable { AreaType::DEFAULT_WALKABLE } else { AreaType::NOT_WALKABLE };
        field.rasterize_triangle(corners, area, climb)?;
    }
    field.filter_low_hanging_walkable_obstacles(climb);
    field.filter_walkable_low_height_spans(height);
    // `rerecast` refuses more floors than it can join, but loses the first one too many in silence.
    let field = field.into_compact(height, climb).ok();
    let Some(mut field) = field.filter(|it| it.cells.iter().all(|cell| cell.count() <= MAX_FLOORS))
    else {
        return Err(format!(
            "more than {MAX_FLOORS} floors lie over each other; split the level into several maps"
        )
        .into());
    };
    field.erode_walkable_area(radius as u16);
    Ok(Some(field))
}

impl Gatherer {
    fn gather(mut self) -> Tile {
        let mut tile = Tile::default();
        let end = self.remaining.min(UVec2::splat(TILE_CELLS)) + self.border;
        for y in self.border..end.y {
            for x in self.border..end.x {
                for index in self.field.cell_at(x as u16, y as u16).index_range() {
                    if !self.is_taken[index] && self.field.areas[index].is_walkable() {
                        self.grow(Span { cell: UVec2::new(x, y), index }, end, &mut tile);
                    }
                }
            }
        }
        tile
    }

    /// The floor that a step along an axis leads to.
    fn next(&self, span: Span, axis: usize) -> Option<Span> {
        let layer = self.field.spans[span.index].con(FORWARD[axis])?;
        let cell = span.cell + UVec2::AXES[axis];
        let is_on_map = cell[axis] - self.border < self.remaining[axis];
        self.walkable(cell, layer).filter(|_| is_on_map)
    }

    /// The floor that a step against an axis leads to.
    fn previous(&self, span: Span, axis: usize) -> Option<Span> {
        let layer = self.field.spans[span.index].con(BACKWARD[axis])?;
        self.walkable(span.cell - UVec2::AXES[axis], layer)
    }

    fn walkable(&self, cell: UVec2, layer: u8) -> Option<Span> {
        let column = self.field.cell_at(cell.x as u16, cell.y as u16);
        let index = column.index() as usize + usize::from(layer);
        self.field.areas[index].is_walkable().then_some(Span { cell, index })
    }

    fn level(&self, span: Span) -> u16 {
        self.field.spans[span.index].y
    }

    /// Makes a patch from a corner, adding a column and a row in turn while either fits.
    fn grow(&mut self, seed: Span, end: UVec2, tile: &mut Tile) {
        self.is_taken[seed.index] = true;
        // Its last column and its last row.
        let mut edges = [vec![seed], vec![seed]];
        let mut levels = [self.level(seed); 2];
        let mut is_growing = [true; 2];
        let mut added = Vec::new();
        while is_growing != [false; 2] {
            for axis in 0..2 {
                is_growing[axis] = is_growing[axis]
                    && edges[axis][0].cell[axis] + 1 < end[axis]
                    && self.extend(&edges[axis], axis, &mut levels, &mut added);
                if is_growing[axis] {
                    edges[1 - axis].push(added[added.len() - 1]);
                    std::mem::swap(&mut edges[axis], &mut added);
                }
            }
        }
        let in_map = |cell: UVec2| cell + self.origin - self.border;
        let patch = tile.patches.len() as u32;
        for (axis, edge) in edges.iter().enumerate() {
            let exit = |to: Span, is_forward: bool| Exit {
                patch,
                axis: axis as u32,
                is_forward,
                cell: in_map(to.cell),
                z: f32::from(self.level(to)) * LEVEL,
            };
            let ahead = edge.iter().filter_map(|span| self.next(*span, axis));
            tile.exits.extend(ahead.map(|to| exit(to, true)));
            if seed.cell[axis] == self.border && self.origin[axis] > 0 {
                let first_edge =
                    std::iter::successors(Some(seed), |span| self.next(*span, 1 - axis));
                let behind =
                    first_edge.take(edge.len()).filter_map(|span| self.previous(span, axis));
                tile.exits.extend(behind.map(|to| exit(to, false)));
            }
        }
        let last = edges[0][edges[0].len() - 1].cell;
        let [low, high] = levels.map(|level| f32::from(level) * LEVEL);
        tile.patches.push(Patch { first: in_map(seed.cell), end: in_map(last) + 1, low, high });
    }

    /// Takes the floors beyond an edge into `added`, if they all belong in the patch.
    fn extend(
        &mut self,
        edge: &[Span],
        axis: usize,
        levels: &mut [u16; 2],
        added: &mut Vec<Span>,
    ) -> bool {
        let [mut low, mut high] = *levels;
        added.clear();
        for span in edge {
            let Some(next) = self.next(*span, axis) else { return false };
            let follows =
                |last: &Span| self.next(*last, 1 - axis).is_some_and(|it| it.index == next.index);
            low = low.min(self.level(next));
            high = high.max(self.level(next));
            if self.is_taken[next.index]
                || high - low > self.most_levels
                || !added.last().is_none_or(follows)
            {
                return false;
            }
            added.push(next);
        }
        for span in added {
            self.is_taken[span.index] = true;
        }
        *levels = [low, high];
        true
    }
}
