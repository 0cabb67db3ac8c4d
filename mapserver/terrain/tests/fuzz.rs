//! No file makes a reader panic.

use fangate_map_terrain::Terrain;
use fangate_map_terrain::import::{FirstRow, Heightmap, RawLayout, Sample, read_gltf, read_obj};
use glam::{Vec2, Vec3};

/// Random bytes alone would seldom get past the start of a file, so they are written over a good one.
fn damaged(file: &[u8], edits: &[(u16, u8)]) -> Vec<u8> {
    let mut bytes = file.to_vec();
    for (at, byte) in edits.iter().take(4) {
        bytes[usize::from(*at) % file.len()] = *byte;
    }
    bytes
}

#[test]
fn obj() {
    const START: &[u8] = b"v 0 0 0\nv 4 0 0\nv 1 1 0\nv 0 4 1\nf 1 2 3 4\nf -1 ";
    bolero::check!().for_each(|bytes: &[u8]| {
        let _ = read_obj(bytes);
        let _ = read_obj(&[START, bytes].concat());
    });
}

#[test]
fn gltf() {
    const FILES: [&[u8]; 4] = [
        include_bytes!("files/quantized.glb"),
        include_bytes!("files/meshopt-ext.glb"),
        include_bytes!("files/meshopt-khr.glb"),
        include_bytes!("files/draco.glb"),
    ];
    bolero::check!().with_type::<Vec<(u16, u8)>>().for_each(|edits| {
        for file in FILES {
            let _ = read_gltf(&damaged(file, edits), &|name| Err(name.into()));
        }
    });
}

#[test]
fn heightmap() {
    bolero::check!().with_type::<(Option<u8>, Vec<u8>)>().for_each(|(columns, bytes)| {
        let _ = RawLayout::from_unreal_json(bytes);
        for sample in [Sample::U8, Sample::U16, Sample::F32] {
            let layout = RawLayout { sample, columns: columns.map(u32::from) };
            let _ = Heightmap::from_raw(bytes, layout)
                .and_then(|it| it.to_mesh(1.0, 9.0, FirstRow::North));
        }
    });
}

#[test]
fn baked_terrain() {
    let file = Terrain::level(Vec2::splat(60.0), Default::default()).unwrap().to_bytes();
    bolero::check!().with_type::<Vec<(u16, u8)>>().for_each(|edits| {
        let mut bytes = damaged(&file[..file.len() - 4], edits);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        if let Ok(terrain) = Terrain::from_bytes(&bytes) {
            terrain.slide(terrain.land(Vec3::ONE), Vec2::splat(59.0));
        }
    });
}
