//! Finds the things near a point, seen from above, while loading little memory.

use glam::{UVec2, Vec2};

use crate::lists::Lists;
use crate::patches::squares;

/// Bounds within a square are kept in this many steps, so that each fits a byte.
const STEPS: u32 = 256;

/// The part of a thing's bounds that is in one square. With it, most things are ruled out unread.
#[derive(Clone, Copy, Default)]
struct Item {
    thing: u32,
    min: [u8; 2],
    max: [u8; 2],
}

/// Where the squares are.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    steps_per_metre: f32,
    counts: UVec2,
}

impl Layout {
    /// Squares with this `side`, from the origin to `size`.
    pub fn new(size: Vec2, side: f32) -> Self {
        Self { steps_per_metre: STEPS as f32 / side, counts: (size / side).as_uvec2() + 1 }
    }

    /// Converts metres to steps. The conversion keeps the order of coordinates, so boxes that meet
    /// in metres also meet in steps.
    #[inline]
    fn steps(&self, point: Vec2) -> UVec2 {
        (point * self.steps_per_metre).as_uvec2().min(self.counts * STEPS - 1)
    }

    /// How many squares a box meets.
    #[inline]
    pub fn count(&self, min: Vec2, max: Vec2) -> u64 {
        let sides = (self.steps(max) / STEPS + 1).saturating_sub(self.steps(min) / STEPS);
        sides.as_u64vec2().element_product()
    }

    /// Each square that a box meets, with the least and the greatest step of the box in it.
    #[inline]
    fn parts(self, min: Vec2, max: Vec2) -> impl Iterator<Item = (u32, [[u8; 2]; 2])> + Clone {
        let (min, max) = (self.steps(min), self.steps(max));
        squares(min / STEPS, max / STEPS).map(move |square| {
            let within = |steps: UVec2| {
                let steps = steps.saturating_sub(square * STEPS).min(UVec2::splat(STEPS - 1));
                [steps.x as u8, steps.y as u8]
            };
            (square.y * self.counts.x + square.x, [within(min), within(max)])
        })
    }
}

pub(crate) struct Grid {
    pub layout: Layout,
    items: Lists<Item>,
}

impl Grid {
    /// `things` are numbers with their least and greatest corners. Each square keeps them in this order.
    pub fn new(layout: Layout, things: impl Iterator<Item = (u32, (Vec2, Vec2))> + Clone) -> Self {
        let items = things.flat_map(|(thing, (min, max))| {
            let parts = layout.parts(min, max);
            parts.map(move |(square, [min, max])| (square, Item { thing, min, max }))
        });
        Self { layout, items: Lists::new(layout.counts.element_product() as usize, items) }
    }

    /// How many things the square of a point has.
    #[inline]
    pub fn crowding(&self, point: Vec2) -> usize {
        let square = self.layout.steps(point) / STEPS;
        self.items.get(square.y * self.layout.counts.x + square.x).len()
    }

    /// Each thing whose bounds meet a box, and a few that are close. One can come several times.
    #[inline]
    pub fn near(&self, min: Vec2, max: Vec2) -> impl Iterator<Item = u32> {
        self.layout.parts(min, max).flat_map(|(square, [min, max])| {
            // Without branches, since each of the four comparisons is hard to predict.
            let meets = move |item: &Item, axis: usize| {
                (item.min[axis] <= max[axis]) & (min[axis] <= item.max[axis])
            };
            let items = self.items.get(square).iter();
            items.filter(move |item| meets(item, 0) & meets(item, 1)).map(|item| item.thing)
        })
    }
}
