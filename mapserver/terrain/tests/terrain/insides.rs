//! No ground is walkable inside a solid shape.

use fangate_map_terrain::{Block, Geometry, Mesh, Terrain};
use glam::{Vec2, Vec3};

use crate::bake;

/// A mesh of closed boxes, each from its least to its greatest corner.
fn boxes(corners: &[[[f32; 3]; 2]]) -> Mesh {
    let block = |[least, most]: [Vec3; 2]| Block {
        base: least.midpoint(most).with_z(least.z),
        size: most - least,
        ..Block::default()
    };
    let blocks = corners.iter().map(|pair| block(pair.map(Vec3::from))).collect();
    let vertices: Vec<Vec3> =
        Geometry { blocks, ..Geometry::default() }.triangles().flatten().collect();
    let triangles =
        (0..vertices.len() as u32 / 3).map(|at| [3 * at, 3 * at + 1, 3 * at + 2]).collect();
    Mesh { vertices, triangles }
}

fn baked(mesh: Mesh) -> Terrain {
    bake(Geometry::shifted(mesh).unwrap()).unwrap()
}

#[track_caller]
fn assert_lowest_floor(terrain: &Terrain, at: [f32; 2], z: f32) {
    let found = terrain.nearest(Vec2::from(at).extend(0.0), 0.1, |_| true).unwrap().position;
    assert!((found.z - z).abs() < 0.01, "{found}");
}

const SLAB: [[f32; 3]; 2] = [[0.0, 0.0, 0.0], [30.0, 30.0, 2.5]];

#[test]
fn thick_ground_is_walked_on_and_not_in() {
    assert_lowest_floor(&baked(boxes(&[SLAB])), [20.0, 20.0], 2.5);
}

#[test]
fn so_is_thick_ground_that_a_house_is_sunk_into() {
    let house = [[2.0, 2.0, 2.2], [18.0, 18.0, 8.0]];
    assert_lowest_floor(&baked(boxes(&[SLAB, house])), [20.0, 20.0], 2.5);
}

#[test]
fn so_is_thick_ground_of_several_blocks() {
    let blocks: Vec<_> = (0..9_u8)
        .map(|index| [f32::from(index % 3) * 10.0, f32::from(index / 3) * 10.0])
        .map(|[x, y]| [[x, y, 0.0], [x + 10.0, y + 10.0, 2.5]])
        .collect();
    let terrain = baked(boxes(&blocks));
    for at in [[5.0, 5.0], [15.0, 15.0], [25.0, 15.0]] {
        assert_lowest_floor(&terrain, at, 2.5);
    }
}

#[test]
fn a_closed_room_whose_faces_point_inward_stays_walkable() {
    let mut room = boxes(&[SLAB]);
    room.flip_faces();
    assert_lowest_floor(&baked(room), [20.0, 20.0], 0.0);
}

#[test]
fn a_closed_room_of_thick_walls_stays_walkable() {
    let parts = [
        [[0.0, 0.0, 0.0], [30.0, 30.0, 0.2]],
        [[0.0, 0.0, 3.0], [30.0, 30.0, 3.2]],
        [[0.0, 0.0, 0.0], [1.0, 30.0, 3.0]],
        [[29.0, 0.0, 0.0], [30.0, 30.0, 3.0]],
        [[0.0, 0.0, 0.0], [30.0, 1.0, 3.0]],
        [[0.0, 29.0, 0.0], [30.0, 30.0, 3.0]],
    ];
    assert_lowest_floor(&baked(boxes(&parts)), [20.0, 20.0], 0.2);
}

#[test]
fn ground_within_a_box_that_stands_for_the_sky_stays_walkable() {
    let sky = [[0.0, 0.0, 0.0], [30.0, 30.0, 40.0]];
    let ground = [[0.0, 0.0, 0.5], [30.0, 30.0, 1.0]];
    assert_lowest_floor(&baked(boxes(&[sky, ground])), [20.0, 20.0], 1.0);
}

#[test]
fn a_box_of_the_content_that_covers_most_of_the_map_is_solid() {
    let plateau = Block {
        base: Vec3::new(15.0, 15.0, 0.0),
        size: Vec3::new(26.0, 26.0, 3.0),
        ..Block::default()
    };
    let level = Terrain::level(Vec2::splat(30.0), Default::default()).unwrap();
    assert_lowest_floor(&level.with_blocks(&[plateau]).unwrap(), [20.0, 20.0], 3.0);
}
