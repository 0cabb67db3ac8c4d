//! OBJ as exporters and editors write it.

use fangate_map_terrain::import::read_obj;

use crate::{assert_refused, corners};

const VERTICES: &str = "v 0 0 0\nv 20 0 0\nv 20 10.5 0\nv 0 10.5 0\n";
const FACE: &str = "f 1 2 3 4\n";

#[track_caller]
fn assert_is_the_floor(text: impl AsRef<[u8]>) {
    let plain = read_obj(format!("{VERTICES}{FACE}").as_bytes()).unwrap();
    assert_eq!(plain.triangles.len(), 2);
    assert_eq!(corners(&read_obj(text.as_ref()).unwrap()), corners(&plain));
}

#[test]
fn a_line_that_ends_in_a_backslash_goes_on() {
    assert_is_the_floor(format!(
        "{VERTICES}vn 0 1 \\\n -6.9e-18\nf 1//1 2//1 \\\r\n 3//1 \\\n4//1"
    ));
    assert_is_the_floor(VERTICES.replace("20 10.5", "20\\\n10.5") + FACE);
}

#[test]
fn a_comment_or_a_name_that_ends_in_a_backslash_hides_no_vertex() {
    assert_is_the_floor(format!("# from C:\\levels\\\n{VERTICES}{FACE}"));
    assert_is_the_floor(format!("mtllib C:\\levels\\\n{VERTICES}{FACE}"));
}

#[test]
fn normals_and_texture_coordinates_do_not_matter() {
    let unused = "vn -nan(ind) -nan(ind) -nan(ind)\nvn -1.#IND00 -1.#IND00 -1.#IND00\nvt 0.5\n";
    assert_is_the_floor(format!("{VERTICES}{unused}f 1/1/1 2/9/2 3//7 4/0\n"));
}

#[test]
fn a_weight_or_a_colour_after_a_vertex_does_not_matter() {
    for tail in [" 1\n", " 1 0 0\n", " 255 0 0 128\n"] {
        assert_is_the_floor(VERTICES.replace('\n', tail) + FACE);
    }
}

#[test]
fn points_lines_groups_and_the_statements_of_vendors_do_not_matter() {
    let others =
        "p 1\nl 1 2\nf 1 2\ng a b\ns off\nusemtl x\nvc 1 1 1\ncstype bezier\ncurv 0 1 1 2\nend\n";
    assert_is_the_floor(format!("{VERTICES}v nan nan nan\n{others}{FACE}"));
}

#[test]
fn line_endings_spaces_capitals_and_encodings_do_not_matter() {
    let plain = format!("{VERTICES}{FACE}");
    assert_is_the_floor(plain.replace('\n', "\r"));
    assert_is_the_floor(plain.replace('\n', " \r\r\n"));
    assert_is_the_floor(plain.replace(' ', "\t"));
    assert_is_the_floor(plain.replace(' ', "\u{a0}"));
    assert_is_the_floor(plain.to_uppercase());
    assert_is_the_floor(format!("\u{feff}{VERTICES}\u{feff}{FACE}\u{1a}"));
    assert_is_the_floor([b"o Stra\xdfe\n", plain.as_bytes()].concat());
}

#[test]
fn a_face_may_come_before_its_vertices() {
    assert_is_the_floor(format!("{FACE}{VERTICES}"));
}

#[test]
fn a_negative_index_counts_back_from_its_face() {
    assert_is_the_floor(format!("v 9 9 9\n{VERTICES}f -4 -3 -2 -1\nv 8 8 8\n"));
}

#[test]
fn a_concave_face_keeps_its_doorway_open() {
    let wall = "v 0 0 0\nv 4 0 0\nv 4 2 0\nv 6 2 0\nv 6 0 0\nv 10 0 0\nv 10 3 0\nv 0 3 0\nf 1 2 3 4 5 6 7 8";
    let triangles = corners(&read_obj(wall.as_bytes()).unwrap());
    let area: f32 = triangles.iter().map(|[a, b, c]| (b - a).cross(c - a).length() / 2.0).sum();
    assert_eq!(area, 30.0 - 4.0);
}

#[test]
fn what_cannot_be_read_is_refused_with_its_line_and_cause() {
    for (fifth_line, cause) in [
        ("v 0,5 0,0 1,0", "\"0,5\" is not a number; write decimals with a point"),
        ("v 1 2", "three numbers"),
        ("v;1;2;3", "not a number"),
        ("f 1 2 9", "vertex 9, and the file has 4"),
        ("f 0 1 2", "\"0\" names no vertex"),
        ("f -5 1 2", "\"-5\" names no vertex"),
        ("f 1,2,3", "names no vertex"),
        (" 4 5 6", "not a statement"),
        ("surf 0 1 0 1 1 2 3 4", "export it as polygons"),
        ("call more.obj", "one file"),
    ] {
        let text = format!("{VERTICES}{fifth_line}\n{FACE}");
        assert_refused(read_obj(text.as_bytes()), &["line 5: ", cause]);
    }
}

#[test]
fn utf_16_is_refused_by_name() {
    let bytes: Vec<u8> = "\u{feff}v 0 0 0".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_refused(read_obj(&bytes), &["UTF-16"]);
}
