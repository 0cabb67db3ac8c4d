//! Where a creature is and how it moves, exact and quantised.

use std::f32::consts::TAU;

use glam::Vec3;

/// The largest x or y that a message can carry, in metres.
pub const MAX_COORDINATE: f32 = 16_383.0;
/// The largest z that a message can carry, in metres.
pub const MAX_HEIGHT: f32 = 1_023.0;
/// The largest speed that a message can carry, in metres a second.
pub const MAX_SPEED: f32 = 63.75;

const STEPS_PER_METRE: f32 = 64.0;
const SPEED_STEPS: f32 = 4.0;
const ANGLE_STEPS: f32 = 256.0 / TAU;
const COORDINATE_MASK: u64 = (1 << 20) - 1;

/// A position and its change. Angles are radians, anticlockwise from the x axis; z is up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Motion {
    /// The centre of the creature's base, in metres.
    pub position: Vec3,
    /// The direction of travel.
    pub heading: f32,
    /// Metres a second along the heading.
    pub speed: f32,
    /// The direction that the creature looks in.
    pub facing: f32,
}

impl Motion {
    /// Standing still.
    pub fn at_rest(position: Vec3, facing: f32) -> Self {
        Self { position, heading: facing, speed: 0.0, facing }
    }

    /// Rounds to 1/64 m, 1/256 of a turn and 1/4 m/s.
    #[inline]
    pub fn pack(&self) -> PackedMotion {
        let limit = Vec3::new(MAX_COORDINATE, MAX_COORDINATE, MAX_HEIGHT);
        let steps = (self.position.min(limit) * STEPS_PER_METRE + 0.5).as_uvec3();
        let position = u64::from(steps.x) | u64::from(steps.y) << 20 | u64::from(steps.z) << 40;
        let mut bytes = [0; 10];
        bytes[..8].copy_from_slice(&position.to_le_bytes());
        bytes[7] = pack_angle(self.heading);
        bytes[8] = (self.speed * SPEED_STEPS + 0.5) as u8;
        bytes[9] = pack_angle(self.facing);
        PackedMotion(bytes)
    }
}

#[inline]
fn pack_angle(radians: f32) -> u8 {
    let steps = radians * ANGLE_STEPS;
    (steps + 0.5_f32.copysign(steps)) as i32 as u8
}

/// A [`Motion`] in the ten bytes that clients receive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PackedMotion(pub [u8; 10]);

impl PackedMotion {
    /// x and y in 1/64 m.
    #[inline]
    pub(crate) fn xy_steps(self) -> [u32; 2] {
        let [a, b, c, d, e, ..] = self.0;
        let bits = u64::from_le_bytes([a, b, c, d, e, 0, 0, 0]);
        [(bits & COORDINATE_MASK) as u32, (bits >> 20) as u32]
    }

    #[inline]
    pub(crate) fn with_xy_steps(mut self, steps: [u32; 2]) -> Self {
        let [x, y] = steps.map(|steps| u64::from(steps) & COORDINATE_MASK);
        self.0[..5].copy_from_slice(&(x | y << 20).to_le_bytes()[..5]);
        self
    }

    /// The motion, with angles from 0 up to a full turn.
    #[inline]
    pub fn unpack(self) -> Motion {
        let [a, b, c, d, e, f, g, heading, speed, facing] = self.0;
        let bits = u64::from_le_bytes([a, b, c, d, e, f, g, 0]);
        let steps = [bits & COORDINATE_MASK, bits >> 20 & COORDINATE_MASK, bits >> 40];
        Motion {
            position: Vec3::from_array(steps.map(|steps| steps as f32)) / STEPS_PER_METRE,
            heading: f32::from(heading) / ANGLE_STEPS,
            speed: f32::from(speed) / SPEED_STEPS,
            facing: f32::from(facing) / ANGLE_STEPS,
        }
    }
}
