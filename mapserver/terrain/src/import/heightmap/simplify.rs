//! Turns a large heightmap into few triangles: a quadtree whose leaves are nearly flat squares.

use glam::{UVec2, Vec3};

use crate::geometry::MAX_TRIANGLES;
use crate::patches::squares;
use crate::{Error, Mesh, require};

/// All pixels of a leaf lie between two parallel planes that are this many metres apart. So do its
/// triangles, and no pixel is further than this from the ground that stands for it.
const MAX_ERROR: f32 = 0.05;
/// The longest side of a leaf, in steps from one pixel to the next.
const MAX_LEAF: u32 = 128;
const NO_VERTEX: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Square {
    first: UVec2,
    side: u32,
}

impl Square {
    /// The pixels along its edge, anticlockwise from the first.
    fn outline(self) -> impl Iterator<Item = UVec2> {
        let Self { first, side } = self;
        (0..4 * side).map(move |step| {
            let along = step % side;
            first
                + match step / side {
                    0 => UVec2::new(along, 0),
                    1 => UVec2::new(side, along),
                    2 => UVec2::new(side - along, side),
                    _ => UVec2::new(0, side - along),
                }
        })
    }

    fn corners(self) -> [UVec2; 4] {
        [UVec2::ZERO, UVec2::X, UVec2::ONE, UVec2::Y].map(|unit| self.first + unit * self.side)
    }
}

struct Simplifier<'a> {
    /// The last column and row.
    last: UVec2,
    spacing: f32,
    height: &'a dyn Fn(u32, u32) -> f32,
    leaves: Vec<Square>,
    /// For each pixel, its index in the mesh or [`NO_VERTEX`].
    numbers: Vec<u32>,
    mesh: Mesh,
}

/// `height` takes a column and a row, counted from the origin.
pub(super) fn simplified(
    columns: u32,
    rows: u32,
    spacing: f32,
    height: &dyn Fn(u32, u32) -> f32,
) -> Result<Mesh, Error> {
    let mut simplifier = Simplifier {
        last: UVec2::new(columns, rows) - 1,
        spacing,
        height,
        leaves: Vec::new(),
        numbers: vec![NO_VERTEX; columns as usize * rows as usize],
        mesh: Mesh::default(),
    };
    let check = |triangles: usize| {
        require!(
            triangles <= MAX_TRIANGLES,
            "the heightmap's {columns} by {rows} pixels are too rough for {MAX_TRIANGLES} triangles; \
             export it with half as many pixels each way, and double --scale"
        );
        Ok(())
    };
    for place in squares(UVec2::ZERO, (simplifier.last - 1) / MAX_LEAF) {
        simplifier.divide(Square { first: place * MAX_LEAF, side: MAX_LEAF });
        check(2 * simplifier.leaves.len())?;
    }
    for leaf in std::mem::take(&mut simplifier.leaves) {
        simplifier.cover(leaf);
    }
    check(simplifier.mesh.triangles.len())?;
    Ok(simplifier.mesh)
}

impl Simplifier<'_> {
    fn height_at(&self, pixel: UVec2) -> f32 {
        (self.height)(pixel.x, pixel.y)
    }

    fn slot(&self, pixel: UVec2) -> usize {
        (pixel.y * (self.last.x + 1) + pixel.x) as usize
    }

    /// Makes a vertex of a pixel, unless it is one.
    fn vertex(&mut self, pixel: UVec2) -> u32 {
        let slot = self.slot(pixel);
        if self.numbers[slot] == NO_VERTEX {
            self.numbers[slot] = self.mesh.vertices.len() as u32;
            let position: Vec3 = (pixel.as_vec2() * self.spacing).extend(self.height_at(pixel));
            self.mesh.vertices.push(position);
        }
        self.numbers[slot]
    }

    fn divide(&mut self, square: Square) {
        if square.first.cmpge(self.last).any() {
            return;
        }
        let is_on_map = (square.first + square.side).cmple(self.last).all();
        if square.side == 1 || (is_on_map && self.is_flat(square)) {
            self.leaves.push(square);
            for corner in square.corners() {
                self.vertex(corner);
            }
            return;
        }
        let side = square.side / 2;
        for first in (Square { side, ..square }).corners() {
            self.divide(Square { first, side });
        }
    }

    fn is_flat(&self, square: Square) -> bool {
        let [a, b, c, d] = square.corners().map(|corner| self.height_at(corner));
        let slope = glam::Vec2::new(b - a + c - d, d - a + c - b) / (2 * square.side) as f32;
        let mut lowest = f32::INFINITY;
        let mut highest = f32::NEG_INFINITY;
        squares(UVec2::ZERO, UVec2::splat(square.side)).all(|step| {
            let above_plane = self.height_at(square.first + step) - slope.dot(step.as_vec2());
            lowest = lowest.min(above_plane);
            highest = highest.max(above_plane);
            highest - lowest <= MAX_ERROR
        })
    }

    /// The triangles use each corner of a smaller neighbour, so that no crack opens between them.
    fn cover(&mut self, leaf: Square) {
        let numbers = leaf.outline().map(|pixel| self.numbers[self.slot(pixel)]);
        let outline: Vec<u32> = numbers.filter(|number| *number != NO_VERTEX).collect();
        if let [a, b, c, d] = outline[..] {
            self.mesh.triangles.extend([[a, b, c], [a, c, d]]);
            return;
        }
        let middle = self.vertex(leaf.first + leaf.side / 2);
        for (index, from) in outline.iter().enumerate() {
            self.mesh.triangles.push([middle, *from, outline[(index + 1) % outline.len()]]);
        }
    }
}
