//! Cuts a triangle down to the part that lies within some bounds.

use glam::DVec3;

/// A convex polygon. Each of six cuts can add a corner to a triangle.
pub(crate) struct Polygon {
    corners: [DVec3; 9],
    count: usize,
}

impl Polygon {
    pub fn new(triangle: [DVec3; 3]) -> Self {
        let mut corners = [DVec3::ZERO; 9];
        corners[..3].copy_from_slice(&triangle);
        Self { corners, count: 3 }
    }

    pub fn corners(&self) -> &[DVec3] {
        &self.corners[..self.count]
    }

    /// Keeps what lies from `min` to `max` along an axis, the bounds included.
    pub fn keep(&mut self, axis: usize, min: f64, max: f64) {
        self.cut(|corner| corner[axis] - min);
        self.cut(|corner| max - corner[axis]);
    }

    fn cut(&mut self, depth: impl Fn(DVec3) -> f64) {
        let before = self.corners;
        let before = &before[..self.count];
        let Some(mut previous) = before.last().copied() else { return };
        self.count = 0;
        for corner in before.iter().copied() {
            let (was, is) = (depth(previous), depth(corner));
            if (was >= 0.0) != (is >= 0.0) {
                self.push(previous.lerp(corner, was / (was - is)));
            }
            if is >= 0.0 {
                self.push(corner);
            }
            previous = corner;
        }
    }

    /// Rounding can make a sliver cross a bound more than twice. The extra corners add no area.
    fn push(&mut self, corner: DVec3) {
        if let Some(slot) = self.corners.get_mut(self.count) {
            *slot = corner;
            self.count += 1;
        }
    }
}
