//! Gathers the patches of tiles, and joins each tile to those that came before it.

use std::ops::Range;

use glam::UVec2;
use hashbrown::HashMap;

use super::tile::{Exit, Tile};
use crate::patches::{Join, MAX_PATCHES, Patch, Patches, TILE_CELLS};
use crate::{Error, require};

/// Two tiles may round one height differently, by up to this many metres.
const HEIGHT_SLACK: f32 = 0.11;

#[derive(Default)]
pub(super) struct Assembly {
    pub patches: Vec<Patch>,
    pub joins: Vec<Join>,
    /// Where in `patches` those of each tile are.
    tiles: HashMap<UVec2, Range<u32>>,
}

impl Assembly {
    /// Starts with those of the `earlier` patches that are kept, and the joins between them.
    pub fn keeping(earlier: &Patches, is_kept: impl Fn(u32) -> bool) -> Self {
        let mut assembly = Self::default();
        let mut numbers = Vec::with_capacity(earlier.all.len());
        for (index, patch) in (0..).zip(&earlier.all) {
            numbers.push(is_kept(index).then(|| assembly.push(*patch)));
        }
        let renumbered = |join: Join| {
            let from = numbers[join.from as usize]?;
            let to = numbers[join.to as usize]?;
            Some(Join { from, to, ..join })
        };
        assembly.joins = earlier.joins().filter_map(renumbered).collect();
        assembly
    }

    /// An exit into a tile that comes later is passed over, since that tile has the same exit the
    /// other way. So no tile's exits need to be kept.
    pub fn add(&mut self, tile: Tile) -> Result<(), Error> {
        require!(
            self.patches.len() + tile.patches.len() <= MAX_PATCHES,
            "the walkable ground needs more than {MAX_PATCHES} patches; use a larger `cell`, or \
             split the level into several maps"
        );
        let first = self.patches.len() as u32;
        for patch in tile.patches {
            self.push(patch);
        }
        let mut last_target = None;
        for exit in &tile.exits {
            let is_target = |patch: &u32| leads_to(exit, &self.patches[*patch as usize]);
            let search = || self.tiles.get(&(exit.cell / TILE_CELLS))?.clone().find(is_target);
            last_target = last_target.filter(is_target).or_else(search);
            if let Some(target) = last_target {
                self.join(first + exit.patch, exit, target);
            }
        }
        Ok(())
    }

    fn push(&mut self, patch: Patch) -> u32 {
        let index = self.patches.len() as u32;
        self.tiles.entry(patch.first / TILE_CELLS).or_insert(index..index).end = index + 1;
        self.patches.push(patch);
        index
    }

    fn join(&mut self, source: u32, exit: &Exit, target: u32) {
        let [from, to] = if exit.is_forward { [source, target] } else { [target, source] };
        let along = exit.cell[1 - exit.axis as usize];
        match self.joins.last_mut() {
            Some(last)
                if (last.from, last.to, last.axis, last.end) == (from, to, exit.axis, along) =>
            {
                last.end += 1;
            }
            _ => self.joins.push(Join { from, to, axis: exit.axis, first: along, end: along + 1 }),
        }
    }
}

fn leads_to(exit: &Exit, patch: &Patch) -> bool {
    let entered_side = if exit.is_forward { patch.first } else { patch.end - 1 };
    entered_side[exit.axis as usize] == exit.cell[exit.axis as usize]
        && patch.first.cmple(exit.cell).all()
        && exit.cell.cmplt(patch.end).all()
        && (patch.low - HEIGHT_SLACK..=patch.high + HEIGHT_SLACK).contains(&exit.z)
}
