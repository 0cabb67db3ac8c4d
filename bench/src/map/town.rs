//! The terrain of `world --terrain`: 500 walls on uneven ground.

use anyhow::{Context, Result};
use fangate_map::messages::Vec3;
use fangate_map::world::{Content, Source};
use fangate_map_terrain::{Block, Geometry, Mesh, Terrain, Walker};

use super::field::{Field, MAP_NAME, point_within};
use crate::progress::Progress;

const WALLS: usize = 500;
/// Metres between the ground's vertices.
const SPACING: f32 = 8.0;
/// The size of a cell for baking, in metres. A field is kilometres wide, which is too much for the
/// default size.
const CELL: f32 = 0.5;

/// The content of `map_file`, on a town that is spread over the whole field.
pub(super) fn content(field: Field, map_file: &str) -> Result<Content> {
    let side = 2.0 * field.centre().x;
    let points = (side / SPACING) as u32 + 2;
    let height = |x: u32, y: u32| {
        3.0 + 2.0 * (x as f32 * 0.5).sin() * (y as f32 * 0.4).cos()
            + (x as f32 * 0.13 + y as f32 * 0.2).sin()
    };
    let mesh = Mesh::heightfield(points, points, [side; 2].into(), height);
    let random = &mut fastrand::Rng::with_seed(1);
    let wall = |_| {
        // The middle, where the map's start is, stays free.
        let from = std::iter::repeat_with(|| point_within(field.centre(), field.radius, random))
            .find(|point| point.distance(field.centre()) > 25.0)
            .expect("it is endless");
        let along = if random.bool() { Vec3::X } else { Vec3::Y };
        Block::wall(
            from.truncate(),
            (from + along * (8.0 + 14.0 * random.f32())).truncate(),
            0.6,
            0.0,
            10.0,
        )
    };
    let geometry = Geometry { mesh, blocks: (0..WALLS).map(wall).collect(), ..Geometry::default() };
    let _progress = Progress::counting("baking", 1);
    let bytes = Terrain::bake(geometry, Walker { cell: CELL, ..Walker::default() }, 1, &|_, _| {})?
        .to_bytes();
    let map = Source::new(MAP_NAME, format!("{map_file}\n[terrain]\nfile = 'town'"))
        .with_files(move |_| Ok(bytes.clone()));
    let bestiary = Source::builtin("builtin:bestiary").context("the bestiary is built in")?;
    Ok(Content::parse(&[bestiary, map])?)
}
