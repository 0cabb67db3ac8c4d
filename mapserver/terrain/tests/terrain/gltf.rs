//! glTF, with all that its specification and its extensions allow for geometry.

use fangate_map_terrain::import::read_gltf;
use fangate_map_terrain::{Error, Mesh};
use glam::Vec3;
use serde_json::{Value, json};

use crate::{assert_refused, corners};

const TRIANGLE: [Vec3; 3] = [Vec3::ZERO, Vec3::X, Vec3::Y];

/// At first it has one node, whose mesh is [`TRIANGLE`].
struct File {
    json: Value,
    buffer: Vec<u8>,
}

impl File {
    fn new() -> Self {
        let json = json!({
            "asset": { "version": "2.0" },
            "scenes": [{ "nodes": [0] }],
            "nodes": [{ "mesh": 0 }],
            "meshes": [{ "primitives": [{ "attributes": { "POSITION": 0 } }] }],
            "accessors": [],
            "bufferViews": [],
            "buffers": [{ "uri": "level.bin" }],
        });
        let mut file = Self { json, buffer: Vec::new() };
        file.floats(&TRIANGLE.map(<[f32; 3]>::from));
        file
    }

    fn push(&mut self, list: &str, item: Value) -> usize {
        let list = self.json[list].as_array_mut().unwrap();
        list.push(item);
        list.len() - 1
    }

    fn view(&mut self, bytes: &[u8]) -> usize {
        let view =
            json!({ "buffer": 0, "byteOffset": self.buffer.len(), "byteLength": bytes.len() });
        self.buffer.extend(bytes);
        self.push("bufferViews", view)
    }

    fn accessor(&mut self, bytes: &[u8], component: u32, shape: &str, count: usize) -> usize {
        let view = self.view(bytes);
        let accessor = json!({ "bufferView": view, "componentType": component, "type": shape, "count": count });
        self.push("accessors", accessor)
    }

    fn floats<const N: usize>(&mut self, elements: &[[f32; N]]) -> usize {
        let bytes: Vec<u8> =
            elements.as_flattened().iter().flat_map(|it| it.to_le_bytes()).collect();
        let shape = if N == 16 { "MAT4".into() } else { format!("VEC{N}") };
        self.accessor(&bytes, 5126, &shape, elements.len())
    }

    fn primitive(&mut self) -> &mut Value {
        &mut self.json["meshes"][0]["primitives"][0]
    }

    fn read_bytes(&self, bytes: &[u8]) -> Result<Mesh, Error> {
        read_gltf(bytes, &|name| match name {
            "level.bin" => Ok(self.buffer.clone()),
            _ => Err(format!("cannot read {name}")),
        })
    }

    fn read(&self) -> Result<Mesh, Error> {
        self.read_bytes(&serde_json::to_vec_pretty(&self.json).unwrap())
    }

    #[track_caller]
    fn assert_gives(&self, wanted: &[[Vec3; 3]]) {
        let found = corners(&self.read().unwrap());
        let mut pairs = found.as_flattened().iter().zip(wanted.as_flattened());
        assert!(
            found.len() == wanted.len() && pairs.all(|(a, b)| a.abs_diff_eq(*b, 0.001)),
            "{found:?}"
        );
    }
}

fn moved(by: Vec3) -> [Vec3; 3] {
    TRIANGLE.map(|corner| corner + by)
}

#[test]
fn every_instance_is_placed_within_its_node() {
    let mut file = File::new();
    let translations = file.floats(&[[5.0, 0.0, 0.0], [0.0, 5.0, 0.0]]);
    let scales = file.floats(&[[1.0; 3], [2.0; 3]]);
    // No turn, and half a turn round z.
    let rotations = file.accessor(&[0, 0, 0, 127, 0, 0, 127, 0], 5120, "VEC4", 2);
    file.json["accessors"][rotations]["normalized"] = json!(true);
    let attributes =
        json!({ "TRANSLATION": translations, "ROTATION": rotations, "SCALE": scales, "_ID": 99 });
    file.json["nodes"][0]["extensions"] =
        json!({ "EXT_mesh_gpu_instancing": { "attributes": attributes } });
    file.json["nodes"][0]["translation"] = json!([0, 0, 1]);
    let second = TRIANGLE.map(|corner| Vec3::new(0.0, 5.0, 1.0) - 2.0 * corner);
    file.assert_gives(&[moved(Vec3::new(5.0, 0.0, 1.0)), second]);
}

#[test]
fn textures_animations_attributes_and_unused_parts_do_not_matter() {
    let mut file = File::new();
    file.json["extensionsRequired"] =
        json!(["EXT_texture_webp", "KHR_texture_basisu", "KHR_materials_variants"]);
    file.json["textures"] = json!([{ "extensions": { "EXT_texture_webp": { "source": 0 } } }]);
    file.json["animations"] = json!([{ "channels": [{ "target": { "path": "pointer" } }] }]);
    file.primitive()["attributes"]["_WETNESS"] = json!(0);
    file.primitive()["attributes"]["NORMAL"] = json!(-1);
    file.primitive()["extensions"] = json!({ "KHR_materials_variants": {} });
    file.push("scenes", json!({ "name": "unused" }));
    file.push("accessors", json!({ "type": "unheard of" }));
    file.push("buffers", json!({ "uri": "absent-animations.bin" }));
    file.assert_gives(&[TRIANGLE]);
}

#[test]
fn a_sparse_accessor_replaces_some_vertices() {
    let mut file = File::new();
    let indices = file.view(&[2]);
    let values = file.view([0.0_f32, 7.0, 0.0].map(f32::to_le_bytes).as_flattened());
    file.json["accessors"][0]["sparse"] = json!({
        "count": 1,
        "indices": { "bufferView": indices, "componentType": 5121 },
        "values": { "bufferView": values },
    });
    file.assert_gives(&[[Vec3::ZERO, Vec3::X, 7.0 * Vec3::Y]]);
}

#[test]
fn morph_targets_have_the_weights_of_their_node_or_else_of_their_mesh() {
    let mut file = File::new();
    let raised = file.floats(&[[0.0, 0.0, 4.0]; 3]);
    file.primitive()["targets"] = json!([{ "POSITION": raised }]);
    file.json["meshes"][0]["weights"] = json!([0.5]);
    file.assert_gives(&[moved(2.0 * Vec3::Z)]);
    file.json["nodes"][0]["weights"] = json!([1]);
    file.assert_gives(&[moved(4.0 * Vec3::Z)]);
}

#[test]
fn a_skinned_mesh_follows_its_joints_and_not_its_node() {
    let mut file = File::new();
    file.json["nodes"] =
        json!([{ "mesh": 0, "skin": 0, "scale": [100, 100, 100] }, { "translation": [0, 0, 9] }]);
    file.json["scenes"][0]["nodes"] = json!([0, 1]);
    let inverse = file.floats(&[glam::Mat4::from_translation(-Vec3::Z).to_cols_array()]);
    file.json["skins"] = json!([{ "joints": [1], "inverseBindMatrices": inverse }]);
    let joints = file.accessor(&[0; 12], 5121, "VEC4", 3);
    let weights = file.floats(&[[1.0, 0.0, 0.0, 0.0]; 3]);
    file.primitive()["attributes"] =
        json!({ "POSITION": 0, "JOINTS_0": joints, "WEIGHTS_0": weights });
    file.assert_gives(&[moved(8.0 * Vec3::Z)]);
}

#[test]
fn strips_and_fans_face_the_way_of_their_first_triangle() {
    for (mode, order) in [(5, [0, 1, 3, 2]), (6, [0, 1, 2, 3])] {
        let mut file = File::new();
        let square =
            file.floats(&[[0.0, 0.0, 0.0], [1.0, 0.0, 0.0], [1.0, 1.0, 0.0], [0.0, 1.0, 0.0]]);
        let indices = file.accessor(&order, 5121, "SCALAR", 4);
        *file.primitive() =
            json!({ "attributes": { "POSITION": square }, "indices": indices, "mode": mode });
        let triangles = corners(&file.read().unwrap());
        let normals: Vec<_> = triangles.iter().map(|[a, b, c]| (b - a).cross(c - a)).collect();
        assert_eq!(normals, [Vec3::Z; 2]);
    }
}

#[test]
fn a_file_without_scenes_gives_its_nodes() {
    let mut file = File::new();
    file.json["scenes"] = json!([]);
    file.push("nodes", json!({ "children": [0], "translation": [1, 0, 0] }));
    file.assert_gives(&[moved(Vec3::X)]);
}

#[test]
fn a_whole_number_may_have_a_fraction_of_zero() {
    let mut file = File::new();
    file.json["accessors"][0]["count"] = json!(3.0);
    file.assert_gives(&[TRIANGLE]);
}

/// `files/README.md` says how these were made.
#[test]
fn quantised_and_compressed_meshes_give_the_plain_one() {
    let files: [&[u8]; 4] = [
        include_bytes!("../files/quantized.glb"),
        include_bytes!("../files/meshopt-ext.glb"),
        include_bytes!("../files/meshopt-khr.glb"),
        include_bytes!("../files/draco.glb"),
    ];
    for bytes in files {
        let mesh = File::new().read_bytes(bytes).unwrap();
        for vertex in &mesh.vertices {
            let column = ((vertex.x - 10.0) / 2.0).round();
            let row = (-vertex.z / 2.0).round();
            let plain = Vec3::new(10.0 + 2.0 * column, column * row % 3.0 * 0.25, -2.0 * row);
            assert!(vertex.abs_diff_eq(plain, 0.01), "{vertex}");
        }
        let seen_from_above = |[a, b, c]: &[Vec3; 3]| (b - a).cross(c - a).y / 2.0;
        let area: f32 = corners(&mesh).iter().map(seen_from_above).sum();
        assert!(mesh.triangles.len() == 32 && (area - 64.0).abs() < 0.1, "{area}");
    }
}

#[test]
fn a_fault_is_refused_with_its_object_and_line() {
    let mut file = File::new();
    file.json["accessors"][0]["count"] = json!(4);
    let text = serde_json::to_string_pretty(&file.json).unwrap();
    let line = 2 + text.lines().position(|line| line.contains("\"accessors\"")).unwrap();
    assert_refused(file.read(), &[&format!("accessor 0 (line {line}): it needs 48 bytes")]);
}

#[test]
fn geometry_under_an_unknown_required_extension_is_refused_by_its_name() {
    let mut file = File::new();
    file.json["extensionsRequired"] = json!(["ACME_squeezed"]);
    file.primitive()["extensions"] = json!({ "ACME_squeezed": {} });
    assert_refused(file.read(), &["ACME_squeezed", "export the file without it"]);
}

#[test]
fn text_that_is_no_json_is_quoted_with_its_line() {
    let text = b"{ \"asset\": { \"version\": \"2.0\" },\n \"extras\": NaN }";
    assert_refused(File::new().read_bytes(text), &["line 2", "NaN"]);
}

#[test]
fn a_byte_order_mark_and_the_line_endings_of_windows_do_not_matter() {
    let file = File::new();
    let text = serde_json::to_string_pretty(&file.json).unwrap().replace('\n', " \r\n");
    assert_eq!(
        corners(&file.read_bytes(format!("\u{feff}{text}").as_bytes()).unwrap()),
        [TRIANGLE]
    );
}

#[test]
fn the_first_version_of_gltf_is_refused_by_name() {
    let old = br#"{ "asset": { "version": "1.0" }, "nodes": {} }"#;
    assert_refused(File::new().read_bytes(old), &["1.0", "export it as glTF 2.0"]);
}

/// Random bytes seldom get past the JSON, so each number of a whole file is changed in turn.
#[test]
fn no_number_in_a_file_causes_a_panic() {
    for bytes in
        [&include_bytes!("../files/meshopt-ext.glb")[..], include_bytes!("../files/draco.glb")]
    {
        let length = u32::from_le_bytes(bytes[12..16].try_into().unwrap()) as usize;
        let (text, rest) = bytes[20..].split_at(length);
        let mut refusals = 0;
        for at in
            (0..length).filter(|at| text[*at].is_ascii_digit() && !text[at - 1].is_ascii_digit())
        {
            let end = at + text[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            for number in ["0", "1", "7", "5120", "70000", "4294967295", "1e300"] {
                let changed = [&text[..at], number.as_bytes(), &text[end..]].concat();
                let length = (changed.len() as u32).to_le_bytes();
                let file = [&bytes[..12], &length, b"JSON", &changed, rest].concat();
                refusals += usize::from(File::new().read_bytes(&file).is_err());
            }
        }
        assert!(refusals > 50, "{refusals}");
    }
}
