//! The patches of level ground with nothing on it, which need no baking.

use glam::{UVec2, Vec2};

use super::tile::{LEVEL, radius_in_cells};
use crate::patches::{Join, Patch, Patches, TILE_CELLS, cells_in, squares};
use crate::{Error, Walker};

/// What baking [`Mesh::floor`](crate::Mesh::floor) gives: one patch for each tile, less a body's
/// radius along the map's edges.
pub(crate) fn level_patches(size: Vec2, walker: &Walker) -> Result<Patches, Error> {
    let first = UVec2::splat(radius_in_cells(walker));
    let end = cells_in(size, walker.cell).saturating_sub(first);
    let mut patches = Vec::new();
    let mut joins = Vec::new();
    if first.cmplt(end).all() {
        let first_tile = first / TILE_CELLS;
        let last_tile = (end - 1) / TILE_CELLS;
        let strides = [1, last_tile.x - first_tile.x + 1];
        for (index, tile) in (0..).zip(squares(first_tile, last_tile)) {
            let patch = Patch {
                first: (tile * TILE_CELLS).max(first),
                end: ((tile + 1) * TILE_CELLS).min(end),
                low: LEVEL,
                high: LEVEL,
            };
            for axis in (0..2).filter(|axis| tile[*axis] < last_tile[*axis]) {
                joins.push(Join {
                    from: index,
                    to: index + strides[axis],
                    axis: axis as u32,
                    first: patch.first[1 - axis],
                    end: patch.end[1 - axis],
                });
            }
            patches.push(patch);
        }
    }
    Patches::new(patches, &joins, walker.cell, size)
}
