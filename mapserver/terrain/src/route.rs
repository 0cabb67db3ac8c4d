//! A path that has been found, and how far along it a body is.

use glam::{Vec2, Vec3};

use crate::{Spot, Terrain};

/// A straight line within one patch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Leg {
    pub patch: u32,
    pub end: Vec2,
}

/// A way over walkable ground.
#[derive(Clone, Debug)]
pub struct Route {
    here: Spot,
    /// What is left, with the next leg last.
    legs: Vec<Leg>,
}

impl Route {
    pub(crate) fn new(here: Spot, mut legs: Vec<Leg>) -> Self {
        legs.reverse();
        Self { here, legs }
    }

    /// A route that has arrived where it starts.
    pub fn staying(here: Spot) -> Self {
        Self::new(here, Vec::new())
    }

    /// How far the body has come.
    pub fn here(&self) -> Spot {
        self.here
    }

    /// Whether it has arrived.
    pub fn is_finished(&self) -> bool {
        self.legs.is_empty()
    }

    /// Goes on for `metres` as seen from above, or to the end, and gives the new position.
    pub fn advance(&mut self, terrain: &Terrain, mut metres: f32) -> Vec3 {
        let mut at = self.here.position.truncate();
        let mut patch = self.here.patch;
        while let Some(leg) = self.legs.last() {
            let length = at.distance(leg.end);
            patch = leg.patch;
            if length > metres {
                at = at.lerp(leg.end, metres / length);
                break;
            }
            at = leg.end;
            metres -= length;
            self.legs.pop();
        }
        self.here = terrain.spot_in(patch, at);
        self.here.position
    }

    /// Points on the ground from here to the end. The line from each to the next is walkable.
    pub fn points(&self, terrain: &Terrain) -> Vec<Vec3> {
        let ends = self.legs.iter().rev().map(|leg| terrain.spot_in(leg.patch, leg.end).position);
        let mut points: Vec<_> = [self.here.position].into_iter().chain(ends).collect();
        points.dedup();
        points
    }
}
