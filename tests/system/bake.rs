//! `fangate bake`, and a map that uses its file.

use std::process::Output;

use rustix::process::Signal;

use crate::support::map::{Player, Vec3, discovering_map};
use crate::support::operator::{assert_fails, printed};
use crate::support::{Gateway, Process, fangate};

/// A gateway and a store, for a map whose ground changes between two runs.
struct Site(Gateway);

impl Site {
    fn new() -> Self {
        Self(Gateway::start("auto", ""))
    }

    /// Bakes `level.terrain` from an OBJ file with z up.
    fn bake(&self, obj: &str, flags: &str) -> String {
        std::fs::write(self.0.folder().join("level.obj"), obj).unwrap();
        let mut command = fangate();
        command.current_dir(self.0.folder()).args(["bake", "level.obj", "--up=z", "--cell=0.5"]);
        printed(command.args(flags.split_whitespace()).output().unwrap())
    }

    fn map(&self, placed: &str) -> Process {
        let link = self.0.backend_socket();
        let flags = format!("--gateways=unix:{} --linger=0s --store=store.db", link.display());
        discovering_map(&self.0, "level", placed, &flags)
    }

    /// Ada walks to a point, and the map saves her there as it stops.
    fn leave_ada_at(&self, placed: &str, x: f32, y: f32) {
        let mut map = self.map(placed);
        let mut ada = Player::log_in(&self.0, "ada", "level");
        ada.go(x, y);
        map.signal(Signal::TERM);
        map.wait();
    }

    fn where_a_user_enters(&self, placed: &str, user: &str) -> Vec3 {
        let mut map = self.map(placed);
        let player = Player::log_in(&self.0, user, "level");
        map.signal(Signal::TERM);
        map.wait();
        player.position
    }
}

const BAKED: &str = "terrain.file = 'level.terrain'";

/// Level ground from x = `west` to 120, and from y = 0 to 120.
fn floor(west: i32) -> String {
    format!("v {west} 0 0\nv 120 0 0\nv 120 120 0\nv {west} 120 0\nf 1 2 3 4\n")
}

#[test]
fn a_character_does_not_return_inside_walls_that_were_built_round_it() {
    let site = Site::new();
    site.leave_ada_at("", 109.0, 100.0);
    let walls = "terrain.cell = 0.5
        terrain.walls = [{ from = [107, 97], to = [113, 97] }, { from = [113, 97], to = [113, 103] },
                         { from = [113, 103], to = [107, 103] }, { from = [107, 103], to = [107, 97] }]";
    let position = site.where_a_user_enters(walls, "ada");
    assert!(position.abs_diff_eq(Vec3::new(106.0, 100.0, 0.0), 0.6), "{position}");
}

#[test]
fn a_stored_character_keeps_its_place_in_a_level_that_grows_west() {
    let site = Site::new();
    site.bake(&floor(0), "");
    site.leave_ada_at(BAKED, 103.0, 100.0);
    site.bake(&floor(-15), "");
    assert_eq!(site.where_a_user_enters(BAKED, "ada"), Vec3::new(15.0 + 103.0, 100.0, 0.0));
    site.bake(&floor(-20), "");
    assert_eq!(site.where_a_user_enters(BAKED, "ada"), Vec3::new(20.0 + 103.0, 100.0, 0.0));
}

#[test]
fn the_start_keeps_its_place_in_a_level_that_grows_west() {
    let site = Site::new();
    site.bake(&floor(0), "");
    site.bake(&floor(-15), "");
    assert_eq!(site.where_a_user_enters(BAKED, "ada"), Vec3::new(15.0 + 100.0, 100.0, 0.0));
}

#[test]
fn the_offset_of_a_first_bake_can_be_given_where_its_file_is_gone() {
    let site = Site::new();
    site.bake(&floor(-15), "--offset=0,0,0");
    assert_eq!(site.where_a_user_enters(BAKED, "ada"), Vec3::new(15.0 + 100.0, 100.0, 0.0));
}

/// Bakes `level.terrain` from a flat heightmap of 13 rows, with 10 m between its pixels.
fn bake_heightmap(site: &Site, columns: usize, flags: &str) -> Output {
    std::fs::write(site.0.folder().join("level.r8"), vec![0; 13 * columns]).unwrap();
    let arguments =
        format!("bake level.r8 --columns={columns} --scale=10 --white=9 --cell=0.5 {flags}");
    fangate().current_dir(site.0.folder()).args(arguments.split_whitespace()).output().unwrap()
}

#[test]
fn a_heightmap_of_another_size_needs_an_offset() {
    let site = Site::new();
    printed(bake_heightmap(&site, 13, ""));
    assert_fails(
        bake_heightmap(&site, 15, ""),
        &["140 by 120 m", "120 by 120 m", "--offset 0,0,0"],
    );
}

#[test]
fn a_stored_character_keeps_its_place_on_a_heightmap_that_grows_west() {
    let site = Site::new();
    printed(bake_heightmap(&site, 13, ""));
    site.leave_ada_at(BAKED, 103.0, 100.0);
    printed(bake_heightmap(&site, 15, "--offset=-20,0,0"));
    printed(bake_heightmap(&site, 15, ""));
    assert_eq!(site.where_a_user_enters(BAKED, "ada"), Vec3::new(20.0 + 103.0, 100.0, 0.0));
}

#[test]
fn a_terrain_whose_offset_cannot_be_read_is_replaced_only_with_an_offset() {
    let obj = floor(0);
    let pointer = b"version https://git-lfs.github.com/spec/v1\n";
    let files = [("level.obj", obj.as_bytes()), ("level.terrain", pointer)];
    assert_fails(bake_files(&files, "level.obj --up=z"), &["level.terrain", "--offset"]);
    printed(bake_files(&files, "level.obj --up=z --cell=0.5 --offset=0,0,0"));
}

#[test]
fn a_file_of_another_kind_is_not_replaced() {
    let obj = floor(0);
    let files = [("level.obj", obj.as_bytes()), ("map.toml", b"link_key = 'link.key'")];
    let output = bake_files(&files, "level.obj --up=z --offset=0,0,0 --out=map.toml");
    assert_fails(output, &["map.toml exists and is not a baked terrain"]);
}

/// The OBJ text of a box whose faces point outward.
fn closed_box(least: Vec3, most: Vec3) -> String {
    let mut text = String::new();
    for z in [least.z, most.z] {
        for [x, y] in [[least.x, least.y], [most.x, least.y], [most.x, most.y], [least.x, most.y]] {
            text += &format!("v {x} {y} {z}\n");
        }
    }
    text + "f -5 -6 -7 -8\nf -4 -3 -2 -1\nf -8 -7 -3 -4\nf -7 -6 -2 -3\nf -6 -5 -1 -2\nf -5 -8 -4 -1\n"
}

#[test]
fn players_start_on_ground_that_is_a_closed_slab() {
    let site = Site::new();
    let slab = closed_box(Vec3::ZERO, Vec3::new(120.0, 120.0, 2.5));
    let house = closed_box(Vec3::new(10.0, 10.0, 2.5), Vec3::new(50.0, 50.0, 8.0));
    site.bake(&(slab + &house), "");
    assert_eq!(site.where_a_user_enters(BAKED, "ada").z, 2.5);
}

/// Runs `fangate bake` in a folder with these files.
fn bake_files(files: &[(&str, &[u8])], arguments: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    fangate().current_dir(&folder).arg("bake").args(arguments.split(' ')).output().unwrap()
}

/// Bakes a glTF file of one triangle, 10 m each way. `node` and `root` are further members.
fn bake_gltf(node: &str, root: &str) -> String {
    let text = format!(
        r#"{{ "asset": {{ "version": "2.0" }}, "scenes": [{{ "nodes": [0] }}], "nodes": [{{ {node} "mesh": 0 }}],
        "meshes": [{{ "primitives": [{{ "attributes": {{ "POSITION": 0 }} }}] }}], {root}
        "accessors": [{{ "bufferView": 0, "componentType": 5126, "count": 3, "type": "VEC3", "min": [0, 0, 0], "max": [10, 0, 10] }}],
        "bufferViews": [{{ "buffer": 0, "byteLength": 36 }}], "buffers": [{{ "uri": "level.bin", "byteLength": 36 }}] }}"#
    );
    let corners = [0.0_f32, 0.0, 0.0, 0.0, 0.0, 10.0, 10.0, 0.0, 0.0].map(f32::to_le_bytes);
    printed(bake_files(
        &[("level.gltf", text.as_bytes()), ("level.bin", corners.as_flattened())],
        "level.gltf",
    ))
}

#[test]
fn every_instance_of_a_gltf_mesh_is_baked() {
    let node =
        r#""extensions": { "EXT_mesh_gpu_instancing": { "attributes": { "TRANSLATION": 0 } } },"#;
    let report = bake_gltf(node, r#""extensionsUsed": ["EXT_mesh_gpu_instancing"],"#);
    assert!(report.contains("20.0 by 20.0 by 0.0 m, 3 triangles"), "{report}");
}

#[test]
fn a_gltf_file_with_webp_textures_is_baked() {
    let textures = r#""textures": [{ "extensions": { "EXT_texture_webp": { "source": 0 } } }], "images": [{ "uri": "a.webp" }],"#;
    assert!(bake_gltf("", textures).contains("10.0 by 10.0 by 0.0 m, 1 triangles"));
}

#[test]
fn an_obj_file_with_wrapped_lines_and_broken_normals_is_baked() {
    let text = b"v 0 0 0 1 1 1 1\nv 0 0 9 1 1 1 1\nv 9 0 0 1 1 1 1\nvn -nan(ind) 0 0\nf 1//1 2//1 \\\n 3//1\n";
    assert!(
        printed(bake_files(&[("level.obj", text)], "level.obj")).contains("9.0 by 9.0 by 0.0 m")
    );
}

#[test]
fn the_raw_heightmaps_of_unity_and_unreal_begin_at_their_engines_edge() {
    let pixels = [0; 2 * 33 * 33];
    let description = br#"{ "width": 99, "height": 11, "bbp": 16 }"#;
    let files = [
        ("unity.raw", &pixels[..]),
        ("unreal.r16", &pixels),
        ("wide.raw", &pixels),
        ("wide.json", description),
    ];
    for (name, wanted) in [
        ("unity.raw", "33 by 33 pixels, with the first row to the south"),
        ("unreal.r16", "33 by 33 pixels, with the first row to the north"),
        ("wide.raw", "99 by 11 pixels, with the first row to the north"),
    ] {
        let report = printed(bake_files(&files, &format!("{name} --white 100")));
        assert!(report.contains(wanted), "{report}");
    }
}

#[test]
fn a_heightmap_of_2049_pixels_each_way_is_baked() {
    let pixels = vec![128; 2 * 2049 * 2049];
    let report = printed(bake_files(&[("land.r16", &pixels)], "land.r16 --white 100 --scale 0.05"));
    assert!(report.contains("102.4 by 102.4"), "{report}");
}

#[test]
fn a_wall_can_be_put_on_a_map_ten_kilometres_wide() {
    let map = b"map = { name = 'steppe', size = [10000, 10000], player = 'adventurer' }
        terrain.walls = [{ from = [9000, 20], to = [9000, 60] }]";
    let report =
        printed(bake_files(&[("steppe.toml", map)], "builtin:bestiary steppe.toml --check"));
    assert!(report.contains("10000.0 by 10000.0 by 3.0 m"), "{report}");
}

#[test]
fn a_mesh_is_baked_drawn_and_checked_against_its_map() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    let run = |arguments: &str| {
        fangate().current_dir(&folder).args(arguments.split(' ')).output().unwrap()
    };
    write(
        "isles.obj",
        "v -20 0 10\nv -2 0 10\nv -2 0 -10\nv -20 0 -10\nf 1 2 3 4\nv 2 0 10\nv 20 0 10\nv 20 0 -10\nv 2 0 -10\nf 5 6 7 8",
    );
    assert!(printed(run("bake isles.obj --picture isles.png")).contains("size = [40, 20]"));
    assert!(std::fs::read(folder.path().join("isles.png")).unwrap().starts_with(b"\x89PNG"));
    let map = "map = { name = 'isles', size = [40, 20], start = [5, 5], player = 'adventurer' }\nterrain.file = 'isles.terrain'\n";
    write("isles.toml", map);
    printed(run("map --gateways unix:none --content builtin:bestiary,isles.toml --check"));
    write("isles.toml", &format!("{map}portals = [{{ at = [30, 5], to = 'oman' }}]"));
    assert_fails(
        run("bake builtin:bestiary isles.toml --check"),
        &["isles.toml:3", "cannot be reached"],
    );
    assert_fails(run("bake isles.obj --up z"), &["isles.obj", "walk"]);
}
