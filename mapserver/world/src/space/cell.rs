//! One square of a replica's grid, as the background names and measures it.

use std::f32::consts::FRAC_1_SQRT_2;

use glam::Vec2;

/// Cells are numbered row by row, from the south-west.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cell(pub(super) u32);

impl Cell {
    pub const FIRST: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The ground that a cell covers.
#[derive(Clone, Copy)]
pub(crate) struct Square {
    pub centre: Vec2,
    pub width: f32,
}

impl Square {
    /// The distance from a point to the square, which is 0 for a point inside it.
    #[inline]
    pub fn distance_to(self, point: Vec2) -> f32 {
        ((point - self.centre).abs() - self.width / 2.0).max(Vec2::ZERO).length()
    }

    #[inline]
    pub fn half_diagonal(self) -> f32 {
        self.width * FRAC_1_SQRT_2
    }
}
