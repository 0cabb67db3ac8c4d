//! The solid part of a door.

use glam::{DVec2, Vec2, Vec3};

use crate::solid::Triangle;
use crate::{Block, Walker};

/// More than the rounding of any coordinate, so that the bounds never hide a triangle.
const MARGIN: f32 = 0.01;

pub(crate) struct Leaf {
    pub triangles: Vec<Triangle>,
    /// The corners seen from above, anticlockwise.
    outline: [DVec2; 4],
    min: Vec3,
    max: Vec3,
}

impl Leaf {
    pub fn new(block: &Block, walker: &Walker) -> Self {
        let corners = block.bottom_corners();
        Self {
            triangles: block.triangles().map(|corners| Triangle::new(corners, walker)).collect(),
            outline: corners.map(|corner| corner.truncate().as_dvec2()),
            min: corners.into_iter().fold(Vec3::MAX, Vec3::min),
            max: corners.into_iter().fold(Vec3::MIN, Vec3::max) + Vec3::Z * block.size.z,
        }
    }

    /// Whether its bounds meet a box.
    #[inline]
    pub fn is_near(&self, min: Vec3, max: Vec3) -> bool {
        (self.min - MARGIN).cmple(max).all() && (self.max + MARGIN).cmpge(min).all()
    }

    /// Whether any of the upright line at `at`, from `bottom` to `top`, is inside it.
    ///
    /// This uses the triangles' own corners and no tolerance. A body that a face has stopped, however
    /// close to it, must never count as inside, since the door would then let it through.
    pub fn holds(&self, at: Vec2, bottom: f32, top: f32) -> bool {
        let is_left_of = |side: usize| {
            let start = self.outline[side];
            (self.outline[(side + 1) % 4] - start).perp_dot(at.as_dvec2() - start) >= 0.0
        };
        bottom < self.max.z && top > self.min.z && (0..4).all(is_left_of)
    }

    pub fn holds_point(&self, point: Vec3) -> bool {
        self.holds(point.truncate(), point.z, point.z)
    }
}
