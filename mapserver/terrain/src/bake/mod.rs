//! Finds the walkable ground, a tile at a time, so that time grows in step with the area and
//! memory hardly at all.

mod tile;

use std::sync::atomic::{AtomicUsize, Ordering};

use glam::{UVec2, Vec3};

use self::tile::{Exit, Tile};
use crate::patches::{Join, MAX_CELLS, MAX_PATCHES, Patch, Patches, TILE_CELLS, cells_in};
use crate::solid::{Solid, Triangle};
use crate::{Error, Walker, require};

/// The most cells that all triangles together may cover, floor upon floor.
const MAX_COVERED_CELLS: f64 = 4.0 * MAX_CELLS as f64;
/// The most tiles that their bounds may cover.
const MAX_COVERED_TILES: f64 = 2e8;

/// Refuses what would take hours, before any of it is done.
pub(crate) fn check_work(triangles: &[Triangle], size: Vec3, walker: &Walker) -> Result<(), Error> {
    let cell = walker.cell;
    let cells = cells_in(size.truncate(), cell).as_u64vec2().element_product();
    require!(
        cells <= MAX_CELLS,
        "{:.0} by {:.0} m are {cells} cells of {cell} m, and the limit is {MAX_CELLS}; check the \
         unit, or use a larger `cell`",
        size.x,
        size.y
    );
    let mut covered_cells = 0.0;
    let mut covered_tiles = 0.0;
    for triangle in triangles {
        let [a, b, c] = triangle.corners.map(|corner| corner.truncate() / cell);
        let extent = a.max(b).max(c) - a.min(b).min(c);
        covered_cells += f64::from((b - a).perp_dot(c - a).abs() / 2.0 + extent.element_sum());
        covered_tiles += f64::from((extent / TILE_CELLS as f32 + 1.0).element_product());
    }
    require!(
        covered_cells <= MAX_COVERED_CELLS && covered_tiles <= MAX_COVERED_TILES,
        "the triangles overlap too much: they cover {covered_cells:.0} cells and \
         {covered_tiles:.0} tiles, and the limits are {MAX_COVERED_CELLS} and {MAX_COVERED_TILES}"
    );
    Ok(())
}

pub(crate) fn bake(
    solid: &Solid,
    walker: &Walker,
    threads: usize,
    progress: &(dyn Fn(usize, usize) + Sync),
) -> Result<Patches, Error> {
    let size = solid.size.truncate();
    let counts = (cells_in(size, walker.cell) + TILE_CELLS - 1) / TILE_CELLS;
    let tiles = bake_tiles(solid, walker, counts, threads, progress)?;
    let mut all = Vec::new();
    let mut firsts = Vec::new();
    for tile in &tiles {
        firsts.push(all.len() as u32);
        all.extend(&tile.patches);
    }
    let mut joins = Vec::<Join>::new();
    for (tile, first) in tiles.iter().zip(&firsts) {
        for exit in &tile.exits {
            let place = exit.cell / TILE_CELLS;
            let next = (place.y * counts.x + place.x) as usize;
            let from = first + exit.patch;
            let along = exit.cell[1 - exit.axis as usize];
            if let Some(last) = joins.last_mut()
                && (last.from, last.axis, last.end) == (from, exit.axis, along)
                && leads_to(exit, &all[last.to as usize])
            {
                last.end += 1;
            } else if let Some(index) = tiles[next].patches.iter().position(|it| leads_to(exit, it))
            {
                let to = firsts[next] + index as u32;
                joins.push(Join { from, to, axis: exit.axis, first: along, end: along + 1 });
            }
        }
    }
    without_insides(Patches::new(all, joins, walker.cell, size)?, solid, walker)
}

fn leads_to(exit: &Exit, patch: &Patch) -> bool {
    // Two tiles may round one height differently.
    let heights = patch.low - 0.11..=patch.high + 0.11;
    patch.first[exit.axis as usize] == exit.cell[exit.axis as usize]
        && patch.first.cmple(exit.cell).all()
        && exit.cell.cmplt(patch.end).all()
        && heights.contains(&exit.z)
}

/// Row by row.
fn bake_tiles(
    solid: &Solid,
    walker: &Walker,
    counts: UVec2,
    threads: usize,
    progress: &(dyn Fn(usize, usize) + Sync),
) -> Result<Vec<Tile>, Error> {
    let total = counts.element_product() as usize;
    let [taken, done, patches] = [(); 3].map(|()| AtomicUsize::new(0));
    let work = || {
        let mut tiles = Vec::new();
        loop {
            let index = taken.fetch_add(1, Ordering::Relaxed);
            if index >= total {
                return Ok(tiles);
            }
            let place = UVec2::new(index as u32 % counts.x, index as u32 / counts.x);
            let tile = Tile::bake(solid, walker, place * TILE_CELLS)?;
            require!(
                patches.fetch_add(tile.patches.len(), Ordering::Relaxed) + tile.patches.len()
                    <= MAX_PATCHES,
                "the walkable ground needs more than {MAX_PATCHES} patches; use a larger `cell`"
            );
            tiles.push((index, tile));
            progress(done.fetch_add(1, Ordering::Relaxed) + 1, total);
        }
    };
    let mut tiles = std::thread::scope(|scope| {
        let helpers: Vec<_> = (1..threads).map(|_| scope.spawn(work)).collect();
        let mut tiles = work()?;
        for helper in helpers {
            tiles.extend(helper.join().expect("baking does not panic")?);
        }
        Ok(tiles)
    })?;
    tiles.sort_by_key(|(index, _)| *index);
    Ok(tiles.into_iter().map(|(_, tile)| tile).collect())
}

/// Drops the ground inside rocks and boxes: each region but the largest from whose largest patch
/// one sees the backs of faces, above and on three sides.
fn without_insides(patches: Patches, solid: &Solid, walker: &Walker) -> Result<Patches, Error> {
    let mut samples = vec![None; patches.region_areas.len()];
    for (patch, region) in (0..).zip(&patches.regions) {
        let sample = &mut samples[*region as usize];
        if sample.is_none_or(|known| patches.area(patch) > patches.area(known)) {
            *sample = Some(patch);
        }
    }
    let largest = patches.region_areas.iter().copied().fold(0.0, f32::max);
    let is_inside = |patch: u32| {
        let (least, most) = patches.bounds(patch);
        let eye = least.midpoint(most).extend(patches.get(patch).high + walker.height / 4.0);
        let sees_back = |way: Vec3| {
            let hit = solid.ray(eye, eye + way * solid.size.max_element());
            hit.is_some_and(|hit| hit.normal.dot(way) > 0.0)
        };
        let sides = [Vec3::X, Vec3::Y, Vec3::NEG_X, Vec3::NEG_Y];
        sees_back(Vec3::Z) && sides.into_iter().filter(|way| sees_back(*way)).count() >= 3
    };
    let is_kept: Vec<_> = (samples.into_iter().flatten().zip(&patches.region_areas))
        .map(|(patch, area)| *area == largest || !is_inside(patch))
        .collect();
    let mut all = Vec::new();
    let mut numbers = Vec::new();
    for (patch, region) in patches.all.iter().zip(&patches.regions) {
        numbers.push(is_kept[*region as usize].then_some(all.len() as u32));
        if is_kept[*region as usize] {
            all.push(*patch);
        }
    }
    let renumbered = |join: &Join| {
        Some(Join { from: numbers[join.from as usize]?, to: numbers[join.to as usize]?, ..*join })
    };
    let joins = patches.joins.iter().filter_map(renumbered).collect();
    Patches::new(all, joins, walker.cell, solid.size.truncate())
}
