//! Follows docs/game/terrain.md.

use std::fs;
use std::path::Path;
use std::process::Output;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::manual::{block_with, shell};
use crate::support::operator::{assert_fails, printed};

const PAGE: &str = include_str!("../../../docs/game/terrain.md");

/// Ground of 8 by 8 m.
const TOWN_GLB: &[u8] = include_bytes!("../../../mapserver/terrain/tests/files/quantized.glb");
/// A grey picture of 9 by 9 pixels, whose middle column has the value 4.
const HILLS_PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAkAAAAJCAAAAADF+lnMAAAAFUlEQVR42mNgYGRiZmFmYmRgoDILABmqAJHnghHSAAAAAElFTkSuQmCC";

/// Checks a map whose start is west of the page's wall, and whose portal is east of it.
fn check_walls(terrain: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let map = "map = { name = 'town', size = [40, 20], start = [5, 5], player = 'adventurer' }
        portals = [{ at = [30, 10], to = 'oman' }]";
    write_town(folder.path(), map, terrain);
    shell(folder.path(), "fangate bake builtin:bestiary town.toml --check").output().unwrap()
}

fn write_town(folder: &Path, map: &str, terrain: &str) {
    fs::write(folder.join("town.toml"), format!("{map}\n{terrain}")).unwrap();
}

#[test]
fn the_walls_leave_a_way_through() {
    printed(check_walls(block_with(PAGE, "boxes =")));
}

#[test]
fn the_door_is_the_only_way_through() {
    let terrain = block_with(PAGE, "door =");
    printed(check_walls(terrain));
    assert_fails(check_walls(&terrain.replace("door =", "name =")), &["cannot be reached"]);
}

#[test]
fn each_kind_of_file_is_baked_at_the_size_that_its_flags_give() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
    write("town.glb", TOWN_GLB);
    write("keep.obj", b"v 0 0 0\nv 1200 0 0\nv 1200 900 0\nv 0 900 0\nf 1 2 3 4\n");
    write("hills.png", &BASE64_STANDARD.decode(HILLS_PNG).unwrap());
    write("unity.raw", &[0; 2 * 21 * 21]);
    write("unreal.r16", &[0; 2 * 21 * 21]);
    let map = "map = { name = 'town', size = [8, 8], start = [4, 4], player = 'adventurer' }";
    write_town(folder.path(), map, block_with(PAGE, "file ="));

    let report = printed(shell(folder.path(), block_with(PAGE, "fangate bake")).output().unwrap());
    for size in ["8.0 by 8.0", "12.0 by 9.0", "16.0 by 16.0 by 0.6", "10.0 by 10.0", "20.0 by 20.0"]
    {
        assert!(report.contains(size), "no terrain is {size}:\n{report}");
    }
    assert!(folder.path().join("town.png").is_file());
}
