//! A map's fixed geometry: what stops a body or a ray, where one can stand, and the way from here
//! to there. Lengths are metres and z is up.
//!
//! A [`Terrain`] has two halves. Its triangles answer rays and check players' moves, exactly. Its
//! *patches*, rectangles of walkable ground that baking derives from them, answer paths and
//! placements. Opening or closing a door makes another `Terrain`, which shares both halves.
//!
//! This crate reads no clock, opens no file and knows nothing of creatures. A terrain never changes
//! once it is in use. The crate serves Fangate's own crates and may change in any release; only the
//! baked file's format is kept.

#[cfg_attr(not(feature = "engine"), path = "bake/absent.rs")]
mod bake;
mod clip;
mod doors;
mod enclosure;
mod footing;
mod format;
mod geometry;
mod grid;
#[cfg(feature = "import")]
pub mod import;
mod index;
mod lists;
mod patches;
#[cfg(feature = "import")]
mod picture;
mod placement;
mod route;
mod search;
mod solid;
mod walker;

use std::sync::Arc;

use glam::{Vec2, Vec3};

use crate::bake::Baked;
use crate::doors::Doors;
pub use crate::doors::{DoorSet, MAX_DOOR_LENGTH, MAX_DOORS};
pub use crate::footing::{Accepted, Footing, Pace};
pub use crate::geometry::{Block, Geometry, MAX_BLOCKS, MAX_TRIANGLES, Mesh, Offsets};
use crate::patches::Patches;
pub use crate::placement::{Region, Spot};
pub use crate::route::Route;
pub use crate::search::{NoRoute, Search};
pub use crate::solid::Hit;
use crate::solid::Solid;
pub use crate::walker::Walker;

/// Why there is no terrain: what is at fault, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// Returns an [`Error`] with this text unless the condition holds.
macro_rules! require {
    ($condition:expr, $($text:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error(format!($($text)*)));
        }
    };
}
pub(crate) use require;

/// Baked geometry, with each of its doors open or closed.
pub struct Terrain {
    geometry: Arc<Geometry>,
    walker: Walker,
    solid: Solid,
    patches: Arc<Patches>,
    doors: Option<Doors>,
    area_inside: f32,
    checksum: Option<u32>,
}

impl Terrain {
    fn new(geometry: Geometry, walker: Walker, solid: Solid, patches: Patches) -> Self {
        Self {
            geometry: Arc::new(geometry),
            walker,
            solid,
            patches: Arc::new(patches),
            doors: None,
            area_inside: 0.0,
            checksum: None,
        }
    }

    /// Finds the walkable ground, on `threads` threads. `progress` is told how many tiles are done,
    /// and of how many. The result does not depend on the threads.
    pub fn bake(
        geometry: Geometry,
        walker: Walker,
        threads: usize,
        progress: &(dyn Fn(usize, usize) + Sync),
    ) -> Result<Self, Error> {
        walker.check()?;
        geometry.check()?;
        let solid = Solid::new(&geometry, &walker)?;
        let Baked { patches, area_inside } = bake::bake(&solid, &walker, threads, progress)?;
        Ok(Self { area_inside, ..Self::new(geometry, walker, solid, patches) })
    }

    /// Level ground at height 0. It needs no baking, so its size hardly matters.
    pub fn level(size: Vec2, walker: Walker) -> Result<Self, Error> {
        let geometry = Geometry { mesh: Mesh::floor(size), ..Geometry::default() };
        walker.check()?;
        geometry.check()?;
        let solid = Solid::new(&geometry, &walker)?;
        let patches = bake::level_patches(size, &walker)?;
        Ok(Self::new(geometry, walker, solid, patches))
    }

    /// Adds walls and boxes, and bakes only the tiles that they touch.
    pub fn with_blocks(mut self, blocks: &[Block]) -> Result<Self, Error> {
        if blocks.is_empty() {
            return Ok(self);
        }
        assert!(self.doors.is_none(), "blocks are added before doors");
        Arc::make_mut(&mut self.geometry).blocks.extend_from_slice(blocks);
        self.geometry.check_blocks()?;
        let first_added = self.solid.triangles.len();
        self.solid.add(blocks, &self.walker)?;
        let patches =
            bake::bake_change(&self.patches, blocks, &self.solid, first_added, &self.walker)?;
        self.patches = Arc::new(patches);
        self.checksum = None;
        Ok(self)
    }

    /// The square metres of its patches.
    pub fn walkable_area(&self) -> f32 {
        self.patches.region_areas.iter().sum()
    }

    /// The square metres of floor that [`Self::bake`] left out, since they are inside closed shapes.
    pub fn area_inside(&self) -> f32 {
        self.area_inside
    }

    /// What it was baked from.
    pub fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    /// Whom it was baked for.
    pub fn walker(&self) -> &Walker {
        &self.walker
    }

    /// The CRC-32 with which its file ends, if it came from one.
    pub fn checksum(&self) -> Option<u32> {
        self.checksum
    }

    /// The greatest x, y and z of its triangles.
    pub fn size(&self) -> Vec3 {
        self.solid.size
    }

    /// The first surface on the line from `from` to `to`. Both sides of a triangle count. A door
    /// lets out what starts inside it, here and in every move.
    pub fn ray(&self, from: Vec3, to: Vec3) -> Option<Hit> {
        self.solid.ray(from, to)
    }

    /// Whether nothing lies between two points. A door hides nothing that is inside it.
    pub fn is_clear(&self, from: Vec3, to: Vec3) -> bool {
        self.solid.is_clear(from, to)
    }

    /// `to`, or a point just short of the first surface on the way there.
    pub fn reach(&self, from: Vec3, to: Vec3) -> Vec3 {
        self.ray(from, to).map_or(to, |hit| hit.just_before(from))
    }

    /// The height of the first surface below `point`, or at most a step above it.
    pub fn height(&self, point: Vec3) -> Option<f32> {
        let surface = self.solid.surface(point.truncate(), point.z + self.walker.knee(), -1.0);
        surface.map(|surface| surface.z)
    }

    /// Whether a body at `feet` has level ground right under it, and no surface through it.
    pub fn can_stand_at(&self, feet: Vec3) -> bool {
        let ground = self.solid.surface(feet.truncate(), feet.z + 0.01, feet.z - 0.01);
        ground.is_some_and(|it| it.is_walkable) && self.admits(feet, feet)
    }

    /// The point from which a body at `feet` sees. No accepted move takes it through a surface.
    pub fn eye(&self, feet: Vec3) -> Vec3 {
        feet + Vec3::Z * self.walker.head()
    }

    /// One line for people.
    pub fn summary(&self) -> String {
        let Vec3 { x, y, z } = self.size();
        format!(
            "{x:.1} by {y:.1} by {z:.1} m, {} triangles, {:.0} m² walkable in {} regions",
            self.solid.triangles.len(),
            self.walkable_area(),
            self.patches.region_areas.len(),
        )
    }
}

impl std::fmt::Debug for Terrain {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.summary())
    }
}
