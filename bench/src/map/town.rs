//! The terrain of `world --terrain`: 500 walls on uneven ground.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fangate_map::messages::Vec3;
use fangate_map::world::{Content, Source, World};
use fangate_map::{Actor, Rules, Steering};
use fangate_map_terrain::{Block, Geometry, Mesh, Terrain, Walker};

use super::field::{Field, MAP_NAME, point_within};
use crate::progress::Progress;

const WALLS: usize = 500;
/// Metres between the ground's vertices.
const SPACING: f32 = 8.0;
/// A field is kilometres wide, which is too much for the default.
const CELL: f32 = 0.5;
pub(super) const STAMPEDE: u32 = 1000;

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

/// Sends every NPC to the other side of the town as soon as it exists.
struct Stampede(Vec3);

impl Rules for Stampede {
    type State = ();

    fn spawn(&self, _: &mut (), npc: &mut Actor) {
        npc.steer(Steering::GoTo(2.0 * self.0 - npc.motion().position));
    }
}

/// The slowest tick while a thousand NPCs, which all ask in one tick, get their paths through a
/// dense town, and how many ticks that takes.
pub(super) fn stampede() -> Result<(Duration, u64)> {
    let field = Field::new(250.0);
    let content = content(field, &field.map_file("adventurer", &[("jackal", STAMPEDE)], ""))?;
    let mut world = World::builder(content).rules(Stampede(field.centre())).build()?;
    let mut slowest = Duration::ZERO;
    let mut last_busy = 0;
    for tick in 1..=600 {
        let deferred = world.stats().paths_deferred;
        let start = Instant::now();
        world.tick();
        slowest = slowest.max(start.elapsed());
        if world.stats().paths_deferred > deferred {
            last_busy = tick;
        }
    }
    ensure!(
        world.stats().path_searches > u64::from(STAMPEDE) / 2,
        "the NPCs searched too few paths"
    );
    Ok((slowest, last_busy))
}
