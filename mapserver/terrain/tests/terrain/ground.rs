//! Rays against brute force, paths against a plain search, and files good and bad.

use fangate_map_terrain::import::{Up, read_gltf, read_obj};
use fangate_map_terrain::{Block, Geometry, Mesh, NoRoute, Search, Terrain};
use glam::{DVec3, Vec2, Vec3};

use crate::bake;

const ROOMS: usize = 7;
const ROOM: f32 = 4.0;

/// Rooms on rolling ground with walls between some, and for each room the least that it is joined to.
fn maze(random: &mut fastrand::Rng) -> (Terrain, Vec<usize>) {
    let size = Vec2::splat(ROOMS as f32 * ROOM);
    let mesh = Mesh::heightfield(15, 15, size, |x, y| {
        1.0 + 0.5 * (x as f32).sin() * (y as f32 * 0.7).cos()
    });
    let mut blocks = Vec::new();
    let mut doors = Vec::new();
    for room in 0..ROOMS * ROOMS {
        let corner = Vec2::new((room % ROOMS + 1) as f32, (room / ROOMS + 1) as f32) * ROOM;
        for (is_inner, next, along) in
            [(corner.x < size.x, room + 1, Vec2::Y), (corner.y < size.y, room + ROOMS, Vec2::X)]
        {
            if is_inner && random.bool() {
                doors.push([room, next]);
            } else if is_inner {
                blocks.push(Block::wall(
                    corner - along * ROOM,
                    corner,
                    0.01 + random.f32() * 0.4,
                    0.0,
                    5.0,
                ));
            }
        }
    }
    let mut groups = Vec::from_iter(0..ROOMS * ROOMS);
    while let Some(&[a, b]) = doors.iter().find(|[a, b]| groups[*a] != groups[*b]) {
        let least = groups[a].min(groups[b]);
        groups[a] = least;
        groups[b] = least;
    }
    (bake(Geometry { mesh, blocks, ..Geometry::default() }).unwrap(), groups)
}

/// How far along the line it meets the triangle.
fn crossing(from: DVec3, to: DVec3, [a, b, c]: [DVec3; 3]) -> Option<f64> {
    let normal = (b - a).cross(c - a);
    let share = (a - from).dot(normal) / (to - from).dot(normal);
    let point = from.lerp(to, share);
    let is_inside =
        [[a, b], [b, c], [c, a]].iter().all(|[p, q]| (q - p).cross(point - p).dot(normal) >= 0.0);
    (is_inside && (0.0..=1.0).contains(&share)).then_some(share)
}

#[test]
fn rays_agree_with_brute_force() {
    let random = &mut fastrand::Rng::with_seed(1);
    let (terrain, _) = maze(random);
    let triangles: Vec<_> =
        terrain.geometry().triangles().map(|it| it.map(Vec3::as_dvec3)).collect();
    let mut hits = 0;
    for _ in 0..3000 {
        let [from, to] = [(); 2].map(|()| {
            Vec3::new(random.f32() * 32.0 - 2.0, random.f32() * 32.0 - 2.0, random.f32() * 9.0)
        });
        let first = triangles
            .iter()
            .filter_map(|it| crossing(from.into(), to.into(), *it))
            .reduce(f64::min);
        match (terrain.ray(from, to), first) {
            (None, None) => {}
            (Some(hit), Some(share)) => {
                assert!(hit.point.distance(from.lerp(to, share as f32)) < 0.01, "{from} to {to}");
                hits += 1;
            }
            _ => panic!("{from} to {to}: brute force gives {first:?}"),
        }
    }
    assert!((1000..2800).contains(&hits), "{hits}");
}

#[test]
fn a_path_is_found_exactly_where_a_plain_search_finds_one_and_stays_on_the_ground() {
    let mut search = Search::default();
    for seed in 0..6 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (terrain, groups) = maze(random);
        let centre = |room: usize| {
            Vec3::new((room % ROOMS) as f32 + 0.5, (room / ROOMS) as f32 + 0.5, 0.4) * ROOM
        };
        for _ in 0..200 {
            let rooms = [(); 2].map(|()| random.usize(..groups.len()));
            let [from, to] = rooms.map(|room| terrain.spot_under(centre(room)).unwrap());
            let route = search.route(&terrain, from, to, u32::MAX);
            if groups[rooms[0]] != groups[rooms[1]] {
                assert!(matches!(route, Err(NoRoute::Unreachable)));
                continue;
            }
            let mut route = route.unwrap();
            let mut here = from.position;
            for _ in 0..2000 {
                let next = route.advance(&terrain, 0.25);
                assert!(terrain.admits(here, next), "seed {seed}: {here} to {next}");
                assert!((terrain.height(next).unwrap() - next.z).abs() < 0.05);
                here = next;
                if route.is_finished() {
                    break;
                }
            }
            assert!(here.distance(to.position) < 0.01);
        }
    }
}

#[test]
fn a_ramp_joins_two_floors_that_lie_over_each_other() {
    let text = "v 0 0 0\nv 30 0 0\nv 30 10 0\nv 0 10 0\nf 1 2 3 4
                v 4 3 0\nv 14 3 4\nv 14 7 4\nv 4 7 0\nf 5 6 7 8
                v 26 3 4\nv 26 7 4\nf 6 9 10 7";
    let terrain = bake(Geometry::shifted(read_obj(text.as_bytes()).unwrap()).unwrap()).unwrap();
    let [below, above] = [0.0, 4.0].map(|z| terrain.spot_under(Vec3::new(22.0, 5.0, z)).unwrap());
    assert_eq!([below.position.z, above.position.z].map(f32::round), [0.0, 4.0]);
    let points =
        Search::default().route(&terrain, below, above, u32::MAX).unwrap().points(&terrain);
    assert!(points.iter().any(|point| point.x < 6.0), "{points:?}");
}

/// A floor of 20 by 10 m with a mast of 3 m at its north-east corner, however it was saved.
fn assert_is_the_floor(mesh: Mesh) {
    let terrain = bake(Geometry::shifted(mesh).unwrap()).unwrap();
    assert!(terrain.size().abs_diff_eq(Vec3::new(20.0, 10.0, 3.0), 0.01), "{terrain:?}");
    assert!(terrain.spot_under(Vec3::new(3.0, 3.0, 0.0)).is_some());
    assert!(!terrain.is_clear(Vec3::new(19.9, 9.0, 1.0), Vec3::new(19.9, 11.0, 1.0)));
}

#[test]
fn an_obj_reads_alike_with_either_axis_up_any_unit_and_any_line_ending() {
    let y_up = "\u{feff}# Blender\r\nmtllib absent.mtl\r\no Floor\r\nv -10 -1 5\r\nv 10 -1 5\r\nv 10 -1 -5\r\nv -10 -1 -5\r\n\
                v 9 -1 -5\r\nv 10 2 -5\r\nvn 0 1 0\r\nusemtl x\r\nf 1//1 2//1 3//1 4//1\r\nf -2//1 3//1 -1//1\r\n";
    assert_is_the_floor(read_obj(y_up.as_bytes()).unwrap().converted(Up::Y, 1.0));
    let centimetres = "v 0 0 0\nv 2000 0 0\nv 2000 1000 0\nv 0 1000 0\nv 1900 1000 0\nv 2e3 1e3 300\nf 1 2 3 4\nf 5 3 6";
    assert_is_the_floor(read_obj(centimetres.as_bytes()).unwrap().converted(Up::Z, 0.01));
}

#[test]
fn a_gltf_follows_its_nodes_transforms_even_a_mirroring_one() {
    // Half the size, and mirrored along x.
    let corners: [[f32; 3]; 6] = [
        [0., 0., 0.],
        [-10., 0., 0.],
        [-10., 0., -5.],
        [0., 0., -5.],
        [-9.5, 0., -5.],
        [-10., 1.5, -5.],
    ];
    let mut buffer: Vec<u8> =
        corners.as_flattened().iter().flat_map(|it| it.to_le_bytes()).collect();
    buffer.extend([0, 2, 1, 0, 3, 2, 4, 2, 5]);
    let text = r#"{"asset": {"version": "2.0"}, "scene": 0, "scenes": [{"nodes": [0]}],
        "nodes": [{"translation": [-70, 8, 9], "children": [1]}, {"scale": [-2, 2, 2], "mesh": 0}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "indices": 1}]}],
        "accessors": [
            {"bufferView": 0, "componentType": 5126, "count": 6, "type": "VEC3", "min": [-10, 0, -5], "max": [0, 1.5, 0]},
            {"bufferView": 1, "componentType": 5121, "count": 9, "type": "SCALAR"}],
        "bufferViews": [{"buffer": 0, "byteLength": 72}, {"buffer": 0, "byteOffset": 72, "byteLength": 9}],
        "buffers": [{"uri": "my%20floor.bin", "byteLength": 81}]}"#;
    let load =
        |name: &str| if name == "my floor.bin" { Ok(buffer.clone()) } else { Err(name.into()) };
    assert_is_the_floor(read_gltf(text.as_bytes(), &load).unwrap().converted(Up::Y, 1.0));
    assert!(read_gltf(text.as_bytes(), &|_| Ok(buffer[..40].into())).is_err());
}

#[test]
fn a_mesh_that_is_empty_degenerate_not_finite_or_too_large_is_refused_with_the_cause() {
    for (text, cause) in [
        ("", "no triangle"),
        ("v 0 0 0\nv 1 1 1\nv 2 2 2\nf 1 2 3", "area"),
        ("v 0 0 0\nv nan 0 0\nv 0 9 0\nf 1 2 3", "finite"),
        ("v 0 0 0\nv 1e9 0 0\nv 0 9 0\nf 1 2 3", "16383"),
        ("v 0 0 0\nv 9 0 0\nv 0 0 9\nf 1 2 3", "walk"),
    ] {
        let error =
            read_obj(text.as_bytes()).and_then(Geometry::shifted).and_then(bake).unwrap_err();
        assert!(error.to_string().contains(cause), "{text:?}: {error}");
    }
}

#[test]
fn a_baked_file_reads_back_and_a_damaged_one_is_refused() {
    let random = &mut fastrand::Rng::with_seed(1);
    let bytes = maze(random).0.to_bytes();
    assert_eq!(Terrain::from_bytes(&bytes).unwrap().to_bytes(), bytes);
    for _ in 0..200 {
        let mut damaged = bytes.clone();
        damaged[random.usize(..bytes.len())] ^= random.u8(1..);
        assert!(Terrain::from_bytes(&damaged).is_err());
        assert!(Terrain::from_bytes(&bytes[..random.usize(..bytes.len())]).is_err());
    }
}
