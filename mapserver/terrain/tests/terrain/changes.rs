//! Walls that are added to a baked terrain, and levels that grow.

use fangate_map_terrain::{Block, Geometry, Mesh, Offsets, Search, Terrain, Walker};
use glam::{Vec2, Vec3};

use crate::{assert_refused, bake};

/// A little more than three tiles each way.
const SIZE: Vec2 = Vec2::splat(80.0);

fn hills() -> Mesh {
    Mesh::heightfield(17, 17, SIZE, |x, y| 2.0 + 1.5 * (x as f32).sin() * (y as f32 * 0.7).cos())
}

/// Some lie right on the border between two tiles, and some reach beyond the map.
fn walls(random: &mut fastrand::Rng) -> Vec<Block> {
    let mut coordinate = || match random.u8(..4) {
        0 => 25.6 * random.u8(..4) as f32 + random.f32() * 2.0,
        _ => random.f32() * SIZE.x,
    };
    let wall = |_| {
        let from = Vec2::new(coordinate(), coordinate());
        let to = from.move_towards(Vec2::new(coordinate(), coordinate()), 45.0);
        Block::wall(from, to, 0.5, 0.0, 7.0)
    };
    (0..2).map(wall).collect()
}

#[track_caller]
fn assert_same_ground(found: &Terrain, wanted: &Terrain, random: &mut fastrand::Rng) {
    let search = &mut Search::default();
    for _ in 0..200 {
        let points =
            [(); 2].map(|()| (2.0 + Vec2::new(random.f32(), random.f32()) * 76.0).extend(0.0));
        let [found, wanted] = [found, wanted].map(|terrain| {
            let [from, to] = points.map(|point| terrain.nearest(point, 0.02, |_| true));
            let has_route = search.route(terrain, from?, to?, u32::MAX).is_ok();
            Some((has_route, terrain.slide(from?, points[1].truncate()).position))
        });
        let is_same = match (found, wanted) {
            (Some(found), Some(wanted)) => {
                found.0 == wanted.0 && found.1.abs_diff_eq(wanted.1, 0.05)
            }
            (found, wanted) => found == wanted,
        };
        assert!(is_same, "{points:?}: {found:?} and {wanted:?}");
    }
}

#[test]
fn walls_that_are_added_to_a_baked_file_give_the_ground_of_a_whole_bake() {
    let file = bake(Geometry { mesh: hills(), ..Geometry::default() }).unwrap().to_bytes();
    for seed in 0..8 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let blocks = walls(random);
        let changed = Terrain::from_bytes(&file).unwrap().with_blocks(&blocks).unwrap();
        let whole = bake(Geometry { mesh: hills(), blocks, ..Geometry::default() }).unwrap();
        assert_same_ground(&changed, &whole, random);
    }
}

#[test]
fn walls_on_level_ground_give_the_ground_of_a_whole_bake() {
    for seed in 0..8 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let blocks = walls(random);
        let changed =
            Terrain::level(SIZE, Walker::default()).unwrap().with_blocks(&blocks).unwrap();
        let whole =
            bake(Geometry { mesh: Mesh::floor(SIZE), blocks, ..Geometry::default() }).unwrap();
        assert_same_ground(&changed, &whole, random);
    }
}

/// Baking all of it would take a quarter of an hour.
#[test]
fn a_wall_on_the_largest_map_is_walked_round() {
    let wall =
        Block::wall(Vec2::new(16_000.0, 9_000.0), Vec2::new(16_000.0, 9_040.0), 0.5, 0.0, 3.0);
    let level = Terrain::level(Vec2::splat(16_383.0), Walker::default()).unwrap();
    let terrain = level.with_blocks(&[wall]).unwrap();
    let [from, to] = [15_900.0, 16_100.0].map(|x| terrain.land(Vec3::new(x, 9_020.0, 0.0)));
    assert!(terrain.straight_route(from, to).is_none());
    assert!(Search::default().route(&terrain, from, to, 10_000).is_ok());
}

#[test]
fn a_level_that_has_grown_keeps_its_first_offset_through_its_file() {
    let first = Offsets { map: Vec3::new(-5.0, 3.0, 0.0), content: Vec3::new(-5.0, 3.0, 0.0) };
    let grown = Geometry::shifted_like(Mesh::floor(Vec2::splat(10.0)), Some(first)).unwrap();
    let read = Terrain::from_bytes(&bake(grown).unwrap().to_bytes()).unwrap();
    assert_eq!(read.geometry().offsets, Offsets { map: Vec3::new(0.0, 3.0, 0.0), ..first });
}

#[test]
fn a_mesh_too_far_from_its_origin_to_be_exact_is_refused() {
    let mut mesh = hills();
    mesh.vertices.iter_mut().for_each(|vertex| vertex.y += 5_400_000.0);
    assert_refused(Geometry::shifted(mesh), &["5400000", "origin"]);
}

fn tower(floors: u32) -> Geometry {
    let mut mesh = Mesh::default();
    for floor in 0..floors {
        let level = Mesh::heightfield(2, 2, Vec2::splat(4.0), |_, _| 3.0 * floor as f32);
        mesh.vertices.extend(level.vertices);
        mesh.triangles.extend(level.triangles.iter().map(|it| it.map(|index| 4 * floor + index)));
    }
    Geometry::shifted(mesh).unwrap()
}

#[test]
fn the_stated_number_of_floors_is_baked() {
    assert!(bake(tower(62)).unwrap().summary().ends_with("in 62 regions"));
}

#[test]
fn one_floor_more_is_refused() {
    assert_refused(bake(tower(63)), &["62 floors"]);
}
