//! Hit tests between a skill's volume and a creature's upright cylinders. Touching counts as a hit.

mod gjk;
#[cfg(test)]
mod tests;

use std::f32::consts::TAU;

use fangate_map_messages::catalog::Volume;
use glam::{DVec3, Vec2, Vec3};

/// An upright cylinder.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Cylinder {
    /// The centre of the bottom face.
    pub base: Vec3,
    pub radius: f32,
    pub height: f32,
}

impl Cylinder {
    pub fn centre(&self) -> Vec3 {
        self.base + Vec3::Z * (self.height / 2.0)
    }

    /// Moves a cylinder from a creature's frame into the map's.
    pub fn placed(&self, position: Vec3, forward: Vec2) -> Self {
        Self { base: position + turned(self.base, forward), ..*self }
    }

    /// How far along the unit `direction` a ray from `origin` first is inside, within `length`.
    pub fn ray_entry(&self, origin: Vec3, direction: Vec3, length: f32) -> Option<f32> {
        let start = origin - self.base;
        let (across_in, across_out) =
            circle_crossing(start.truncate(), direction.truncate(), self.radius)?;
        let (up_in, up_out) = slab_crossing(start.z, direction.z, self.height)?;
        let entry = across_in.max(up_in).max(0.0);
        (entry <= across_out.min(up_out).min(length)).then_some(entry)
    }

    /// The cylinder with `margin` added on every side.
    pub fn grown(&self, margin: f32) -> Self {
        let base = self.base - Vec3::Z * margin;
        Self { base, radius: self.radius + margin, height: self.height + 2.0 * margin }
    }

    fn farthest_along(&self, direction: DVec3) -> DVec3 {
        let rim = direction.truncate().normalize_or_zero() * f64::from(self.radius);
        self.base.as_dvec3() + rim.extend(if direction.z > 0.0 { self.height.into() } else { 0.0 })
    }
}

const ALWAYS: (f32, f32) = (f32::NEG_INFINITY, f32::INFINITY);

fn circle_crossing(start: Vec2, step: Vec2, radius: f32) -> Option<(f32, f32)> {
    let pace = step.length_squared();
    if pace < 1e-12 {
        return (start.length() <= radius).then_some(ALWAYS);
    }
    let nearest = -start.dot(step) / pace;
    let slack = radius * radius - (start + step * nearest).length_squared();
    let half = (slack / pace).sqrt();
    (slack >= 0.0).then_some((nearest - half, nearest + half))
}

fn slab_crossing(start: f32, step: f32, height: f32) -> Option<(f32, f32)> {
    if step.abs() < 1e-6 {
        return (0.0..=height).contains(&start).then_some(ALWAYS);
    }
    let bottom = -start / step;
    let top = (height - start) / step;
    Some((bottom.min(top), bottom.max(top)))
}

/// Turns a forward, left, up `offset` so that forward is along the unit vector `forward`.
pub(crate) fn turned(offset: Vec3, forward: Vec2) -> Vec3 {
    forward.rotate(offset.truncate()).extend(offset.z)
}

/// No point of a volume is farther than this from its origin, seen from above.
pub(crate) fn reach_of(volume: Volume) -> f32 {
    match volume {
        Volume::Cylinder { radius, .. } | Volume::Sector { radius, .. } => radius,
        Volume::Cone { length, radius, .. } => length.hypot(radius),
        _ => 0.0,
    }
}

/// The points within `radius` of a piece of a line, seen from above.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Footprint {
    pub start: Vec2,
    /// Of length 1, or zero.
    pub direction: Vec2,
    pub length: f32,
    pub radius: f32,
}

impl Footprint {
    pub fn middle(&self) -> Vec2 {
        self.start + self.direction * self.length / 2.0
    }

    /// How far a point is outside. It is negative for one inside.
    #[inline]
    pub fn distance_to(&self, point: Vec3) -> f32 {
        let offset = point.truncate() - self.start;
        // Rules may search with any length, and `clamp` would panic at a negative one.
        let along = offset.dot(self.direction).min(self.length).max(0.0);
        offset.distance(self.direction * along) - self.radius
    }
}

/// A volume at its place in the map.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PlacedVolume {
    pub volume: Volume,
    pub origin: Vec3,
    /// The aim seen from above, of length 1. Sectors start from it.
    pub forward: Vec2,
    /// The aim, of length 1. Cones lie along it.
    pub aim: Vec3,
}

impl PlacedVolume {
    /// No point of the volume is farther than this from its origin, seen from above.
    pub fn reach(&self) -> f32 {
        reach_of(self.volume)
    }

    /// Returns a footprint that contains the volume, however the volume is tilted.
    pub fn footprint(&self) -> Footprint {
        let (length, radius) = match self.volume {
            Volume::Cone { length, radius, .. } => (length, radius),
            _ => (0.0, self.reach()),
        };
        Footprint { start: self.origin.truncate(), direction: self.forward, length, radius }
    }

    pub fn hits(&self, target: &Cylinder) -> bool {
        // Working relative to the origin keeps the precision the same all over the map.
        let target = Cylinder { base: target.base - self.origin, ..*target };
        let level = |height| target.base.z <= height && target.base.z + target.height >= 0.0;
        match self.volume {
            _ if target.base.truncate().length() > self.reach() + target.radius => false,
            Volume::Cylinder { height, .. } => level(height),
            Volume::Sector { radius, height, from, sweep } => {
                level(height) && self.wedge_hits(&target, radius, from, sweep)
            }
            Volume::Cone { start, length, radius } => {
                self.cone_hits(&target, [start, length], radius / length)
            }
            _ => false,
        }
    }

    /// A target within reach is hit if its centre is between the edges, or it touches one.
    fn wedge_hits(&self, target: &Cylinder, radius: f32, from: f32, sweep: f32) -> bool {
        let centre = target.base.truncate();
        let first = self.forward.rotate(Vec2::from_angle(from));
        let touches = |edge: Vec2| {
            centre.distance(edge * centre.dot(edge).clamp(0.0, radius)) <= target.radius
        };
        first.perp_dot(centre).atan2(first.dot(centre)).rem_euclid(TAU) <= sweep
            || touches(first)
            || touches(first.rotate(Vec2::from_angle(sweep)))
    }

    /// A part of a cone is the convex hull of the discs at its two `ends`.
    fn cone_hits(&self, target: &Cylinder, ends: [f32; 2], slope: f32) -> bool {
        let axis = self.aim.as_dvec3().normalize();
        gjk::holds_origin(|direction| {
            let outward = axis.cross(direction).cross(axis).normalize_or_zero();
            let side = axis + outward * f64::from(slope);
            let end = ends[usize::from(side.dot(direction) > 0.0)];
            side * f64::from(end) - target.farthest_along(-direction)
        })
    }
}
