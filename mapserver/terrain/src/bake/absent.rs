//! Stands in for baking in a program without the engine. No [`Solid`] can be made there, since its
//! index refuses, so only [`check_work`] is ever called.

use glam::Vec2;

use crate::patches::Patches;
use crate::solid::{Solid, Triangle};
use crate::{Block, Error, Walker};

const UNREACHED: &str = "without the engine there is no index";

pub(crate) struct Baked {
    pub patches: Patches,
    pub area_inside: f32,
}

pub(crate) fn check_work(_: &[Triangle], _: &Walker) -> Result<(), Error> {
    Ok(())
}

pub(crate) fn bake(
    _: &Solid,
    _: &Walker,
    _: usize,
    _: &(dyn Fn(usize, usize) + Sync),
) -> Result<Baked, Error> {
    unreachable!("{UNREACHED}")
}

pub(crate) fn bake_change(
    _: &Patches,
    _: &[Block],
    _: &Solid,
    _: usize,
    _: &Walker,
) -> Result<Patches, Error> {
    unreachable!("{UNREACHED}")
}

pub(crate) fn level_patches(_: Vec2, _: &Walker) -> Result<Patches, Error> {
    unreachable!("{UNREACHED}")
}
