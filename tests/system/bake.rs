//! `fangate bake`, and a map that uses its file.

use crate::support::fangate;
use crate::support::operator::{assert_fails, printed};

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
