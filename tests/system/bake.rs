//! `fangate bake`, and a map that uses its file.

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
