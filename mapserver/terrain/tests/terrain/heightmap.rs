//! Heightmaps as engines and image editors export them.

use std::collections::HashSet;

use fangate_map_terrain::import::{FirstRow, Heightmap, RawLayout, Sample};
use fangate_map_terrain::{Error, Mesh};

use crate::{assert_refused, corners};

/// Row by row, with `height` from 0 to 1.
fn levels(columns: u32, rows: u32, height: impl Fn(f32, f32) -> f32) -> Vec<f32> {
    (0..columns * rows).map(|at| height((at % columns) as f32, (at / columns) as f32)).collect()
}

fn slope(column: f32, row: f32) -> f32 {
    0.2 + 0.003 * column + 0.01 * row
}

fn words(levels: &[f32], bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    levels.iter().flat_map(|level| bytes((level * 65535.0).round() as u16)).collect()
}

fn square(bytes: &[u8], sample: Sample) -> Result<Heightmap, Error> {
    Heightmap::from_raw(bytes, RawLayout { sample, columns: None })
}

fn png(colour: png::ColorType, depth: png::BitDepth, pixels: &[u8]) -> Result<Heightmap, Error> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, 2, 2);
    encoder.set_color(colour);
    encoder.set_depth(depth);
    encoder.write_header().unwrap().write_image_data(pixels).unwrap();
    Heightmap::from_png(&bytes)
}

fn mesh(heightmap: Result<Heightmap, Error>, white: f32) -> Mesh {
    heightmap.unwrap().to_mesh(1.0, white, FirstRow::South).unwrap()
}

#[track_caller]
fn assert_is_the_slope(heightmap: Result<Heightmap, Error>, tolerance: f32) {
    for vertex in mesh(heightmap, 1.0).vertices {
        assert!((vertex.z - slope(vertex.x, vertex.y)).abs() < tolerance, "{vertex}");
    }
}

#[test]
fn sixteen_bits_are_read_in_either_byte_order() {
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_is_the_slope(square(&words(&levels(33, 33, slope), order), Sample::U16), 0.0001);
    }
}

#[test]
fn eight_bits_that_were_widened_to_sixteen_keep_their_height() {
    let bytes = words(&levels(33, 33, slope), |word| (word & 0xff00).to_le_bytes());
    assert_is_the_slope(square(&bytes, Sample::U16), 0.005);
}

#[test]
fn a_raw_file_of_odd_length_has_eight_bits() {
    let bytes: Vec<u8> = levels(33, 33, slope).iter().map(|level| (level * 255.0) as u8).collect();
    assert_is_the_slope(square(&bytes, Sample::of_raw_file(bytes.len())), 0.005);
}

#[test]
fn floats_are_read() {
    let bytes: Vec<u8> = levels(32, 32, slope).into_iter().flat_map(f32::to_le_bytes).collect();
    assert_is_the_slope(square(&bytes, Sample::F32), 0.0001);
}

#[test]
fn unreals_description_gives_the_size_of_a_map_that_is_not_square() {
    let layout =
        RawLayout::from_unreal_json(br#"{ "width": 40, "height": 10, "bbp": 16 }"#).unwrap();
    let bytes = words(&levels(40, 10, slope), u16::to_le_bytes);
    assert_is_the_slope(Heightmap::from_raw(&bytes, layout), 0.0001);
}

#[test]
fn a_raw_file_that_is_no_square_is_refused_with_advice() {
    assert_refused(square(&[0; 2 * 40 * 11], Sample::U16), &["880 bytes", "--columns"]);
}

#[test]
fn the_top_row_of_an_image_can_be_put_to_the_north() {
    let image =
        png(png::ColorType::Grayscale, png::BitDepth::Sixteen, &[255, 255, 255, 255, 0, 0, 0, 0]);
    for vertex in image.unwrap().to_mesh(10.0, 4.0, FirstRow::North).unwrap().vertices {
        assert_eq!(vertex.z, 0.4 * vertex.y);
    }
}

#[test]
fn grey_and_red_images_give_the_same_ground() {
    let grey = mesh(png(png::ColorType::Grayscale, png::BitDepth::Eight, &[0, 50, 100, 255]), 9.0);
    let in_colour = [0, 0, 0, 9, 50, 50, 50, 9, 100, 100, 100, 9, 255, 255, 255, 9];
    assert_eq!(mesh(png(png::ColorType::Rgba, png::BitDepth::Eight, &in_colour), 9.0), grey);
    let in_red = [0, 0, 0, 50, 0, 0, 100, 0, 0, 255, 0, 0];
    assert_eq!(mesh(png(png::ColorType::Rgb, png::BitDepth::Eight, &in_red), 9.0), grey);
}

#[test]
fn a_coloured_image_is_refused() {
    let pixels = [0, 0, 0, 1, 134, 160, 0, 0, 0, 0, 0, 0];
    assert_refused(
        png(png::ColorType::Rgb, png::BitDepth::Eight, &pixels),
        &["1, 0", "16-bit grey"],
    );
}

const LARGE: u32 = 1100;

/// Hills 24 m high, and a cliff.
fn hills(x: f32, y: f32) -> f32 {
    0.4 + 0.12 * (x / 43.0).sin() * (y / 61.0).cos() + if x > 700.0 { 0.1 } else { 0.0 }
}

fn large_mesh() -> Mesh {
    mesh(square(&words(&levels(LARGE, LARGE, hills), u16::to_le_bytes), Sample::U16), 100.0)
}

#[test]
fn a_large_heightmap_has_few_triangles_that_stay_close_to_it() {
    let triangles = corners(&large_mesh());
    assert!(triangles.len() < (LARGE * LARGE / 4) as usize, "{}", triangles.len());
    for [a, b, c] in triangles {
        let middle = (a + b + c) / 3.0;
        let is_on_cliff = (700.0..701.0).contains(&middle.x);
        assert!(
            is_on_cliff || (middle.z - 100.0 * hills(middle.x, middle.y)).abs() < 0.055,
            "{middle}"
        );
    }
}

#[test]
fn a_large_heightmap_has_no_cracks() {
    let mesh = large_mesh();
    let edges: HashSet<_> =
        mesh.triangles.iter().flat_map(|&[a, b, c]| [(a, b), (b, c), (c, a)]).collect();
    for (from, to) in edges.iter().filter(|(from, to)| !edges.contains(&(*to, *from))) {
        let middle = mesh.vertices[*from as usize].midpoint(mesh.vertices[*to as usize]).truncate();
        assert!(
            middle.min_element() == 0.0 || middle.max_element() == (LARGE - 1) as f32,
            "{middle}"
        );
    }
}
