//! A value for each creature, kept in the square cell of the map where that creature is.

use glam::{UVec2, Vec2};

use super::cell::{Cell, Square};
use crate::id::CreatureId;
use crate::prefetch::prefetch_index;

/// Caps the grid's memory on a large map with a short view.
const MAX_CELLS_A_SIDE: f32 = 1024.0;

/// What a grid must know of its values.
pub(crate) trait Located: Copy {
    fn id(&self) -> CreatureId;
    /// The creature's position, seen from above.
    fn location(&self) -> Vec2;
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Place {
    cell: u32,
    offset: u32,
}

impl Place {
    /// The place of an empty slot. An `Option` would make the table of places half as large again.
    const NOWHERE: Self = Self { cell: u32::MAX, offset: 0 };
}

#[derive(Debug, PartialEq)]
pub(crate) struct Grid<T> {
    cells: Vec<Vec<T>>,
    /// Where each slot's creature is, by slot index.
    places: Vec<Place>,
    last_cell: UVec2,
    cell_size: f32,
}

impl<T: Located> Grid<T> {
    pub fn new(map_size: Vec2, cell_size: f32) -> Self {
        let cell_size = cell_size.max(map_size.max_element() / MAX_CELLS_A_SIDE);
        let last_cell = (map_size / cell_size).as_uvec2();
        let cells = vec![Vec::new(); (last_cell + 1).element_product() as usize];
        Self { cells, places: Vec::new(), last_cell, cell_size }
    }

    /// One more than the highest slot index seen.
    #[inline]
    pub fn slots(&self) -> usize {
        self.places.len()
    }

    /// The value of whoever occupies the slot with this index.
    #[inline]
    pub fn in_slot(&self, index: usize) -> Option<&T> {
        let place = self.places.get(index)?;
        Some(&self.cells.get(place.cell as usize)?[place.offset as usize])
    }

    /// Starts loading what [`Self::prefetch_value`] reads first.
    #[inline]
    pub fn prefetch_place(&self, id: CreatureId) {
        prefetch_index(&self.places, id.index());
    }

    /// Starts loading a creature's value.
    #[inline]
    pub fn prefetch_value(&self, id: CreatureId) {
        if let Some(place) = self.places.get(id.index())
            && let Some(cell) = self.cells.get(place.cell as usize)
        {
            prefetch_index(cell, place.offset as usize);
        }
    }

    /// The values in the cell of a point.
    #[inline]
    pub fn values_at(&self, point: Vec2) -> &[T] {
        &self.cells[self.index_of(self.cell_of(point))]
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.cells.iter().flatten()
    }

    /// For each row of the grid, the cells that a circle touches.
    #[inline]
    pub fn rows(&self, centre: Vec2, radius: f32) -> impl Iterator<Item = &[Vec<T>]> {
        // The slack covers rounding at the edges of cells.
        let reach = radius + 0.01;
        (self.cell_of(centre - reach).y..self.cell_of(centre + reach).y + 1).map(move |row| {
            let aside =
                (centre.y - (row as f32 + 0.5) * self.cell_size).abs() - self.cell_size / 2.0;
            let half_width = (reach * reach - aside.max(0.0).powi(2)).max(0.0).sqrt();
            let index = |side: f32| self.index_of(self.cell_of(centre + side).with_y(row));
            &self.cells[index(-half_width)..=index(half_width)]
        })
    }

    /// Visits in ascending order the cells that the square around a circle touches, each with its
    /// number of creatures.
    #[inline]
    pub fn cells_around(
        &self,
        centre: Vec2,
        radius: f32,
        mut visit: impl FnMut(Cell, Square, usize),
    ) {
        let (first, last) = (self.cell_of(centre - radius), self.cell_of(centre + radius));
        for row in first.y..=last.y {
            for column in first.x..=last.x {
                let place = UVec2::new(column, row);
                let index = self.index_of(place);
                visit(Cell(index as u32), self.square(place), self.cells[index].len());
            }
        }
    }

    #[inline]
    pub fn cell_at(&self, point: Vec2) -> Cell {
        Cell(self.index_of(self.cell_of(point)) as u32)
    }

    #[inline]
    pub fn column_and_row(&self, cell: Cell) -> UVec2 {
        let columns = self.last_cell.x + 1;
        UVec2::new(cell.0 % columns, cell.0 / columns)
    }

    #[inline]
    pub fn square(&self, column_and_row: UVec2) -> Square {
        Square { centre: (column_and_row.as_vec2() + 0.5) * self.cell_size, width: self.cell_size }
    }

    /// Adds a value, or replaces that of the same slot.
    #[inline]
    pub fn put(&mut self, value: T) {
        let slot = value.id().index();
        let cell = self.index_of(self.cell_of(value.location()));
        if slot >= self.places.len() {
            self.places.resize(slot + 1, Place::NOWHERE);
        }
        let place = self.places[slot];
        if place.cell as usize == cell {
            self.cells[cell][place.offset as usize] = value;
            return;
        }
        self.remove(value.id());
        self.places[slot] = Place { cell: cell as u32, offset: self.cells[cell].len() as u32 };
        self.cells[cell].push(value);
    }

    pub fn remove(&mut self, id: CreatureId) {
        let Some(place) = self.places.get_mut(id.index()) else { return };
        let place = std::mem::replace(place, Place::NOWHERE);
        let Some(cell) = self.cells.get_mut(place.cell as usize) else { return };
        cell.swap_remove(place.offset as usize);
        if let Some(moved) = cell.get(place.offset as usize) {
            self.places[moved.id().index()] = place;
        }
    }

    #[inline]
    fn cell_of(&self, point: Vec2) -> UVec2 {
        (point / self.cell_size).as_uvec2().min(self.last_cell)
    }

    #[inline]
    fn index_of(&self, cell: UVec2) -> usize {
        (cell.y * (self.last_cell.x + 1) + cell.x) as usize
    }

    pub fn check_invariants(&self) {
        for (cell, values) in self.cells.iter().enumerate() {
            for (offset, value) in values.iter().enumerate() {
                let id = value.id();
                let right_cell = self.index_of(self.cell_of(value.location()));
                assert_eq!(cell, right_cell, "{id:?} is in the wrong cell");
                let place = Place { cell: cell as u32, offset: offset as u32 };
                assert_eq!(self.places[id.index()], place, "{id:?} cannot be looked up");
            }
        }
        let places = self.places.iter().filter(|place| **place != Place::NOWHERE);
        assert_eq!(places.count(), self.values().count(), "a place has no value");
    }
}
