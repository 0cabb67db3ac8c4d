//! The body for which a terrain is baked and moves are checked.

use std::ops::RangeInclusive;

use crate::{Error, require};

/// One size fits every creature of a map.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Walker {
    /// How far it keeps from walls.
    pub radius: f32,
    /// The headroom that it needs.
    pub height: f32,
    /// The highest step that it walks up.
    pub step: f32,
    /// The steepest ground that it walks on, in degrees.
    pub slope: f32,
    /// How high its feet rise in a jump.
    pub jump: f32,
    /// A body falls with at least this acceleration.
    pub gravity: f32,
    /// The side of the squares in which walkable ground is found.
    pub cell: f32,
}

impl Default for Walker {
    fn default() -> Self {
        Self {
            radius: 0.4,
            height: 1.8,
            step: 0.5,
            slope: 45.0,
            jump: 1.2,
            gravity: 9.81,
            cell: 0.2,
        }
    }
}

impl Walker {
    /// Each field, with its name and its bounds, in the order of the baked file.
    pub fn fields(&mut self) -> [(&'static str, &mut f32, RangeInclusive<f32>); 7] {
        [
            ("radius", &mut self.radius, 0.1..=5.0),
            ("height", &mut self.height, 0.5..=10.0),
            ("step", &mut self.step, 0.05..=5.0),
            ("slope", &mut self.slope, 1.0..=70.0),
            ("jump", &mut self.jump, 0.0..=20.0),
            ("gravity", &mut self.gravity, 0.1..=100.0),
            ("cell", &mut self.cell, 0.05..=2.0),
        ]
    }

    pub(crate) fn check(mut self) -> Result<(), Error> {
        for (name, value, range) in self.fields() {
            let (least, most) = (range.start(), range.end());
            require!(range.contains(value), "`{name}` is {value}; use {least} to {most}");
        }
        let Self { height, step, slope, cell, .. } = self;
        require!(step <= height / 2.0, "`step` is {step}; use at most half of `height`, {height}");
        let rise = cell * self.rise();
        require!(
            rise <= step + 0.001,
            "a `slope` of {slope} rises {rise:.2} m in a `cell` of {cell}, which is more than the \
             `step` of {step}; use a smaller `cell`"
        );
        Ok(())
    }

    /// Metres up for each metre along the steepest slope.
    pub(crate) fn rise(&self) -> f32 {
        self.slope.to_radians().tan()
    }

    /// The bottom of the part of the body that no surface may touch.
    pub(crate) fn knee(&self) -> f32 {
        self.step + 0.05
    }

    /// The top of that part. It is below the crown, since a straight line between two reports
    /// runs above a client that goes down stairs.
    pub(crate) fn head(&self) -> f32 {
        self.height * 0.75
    }
}
