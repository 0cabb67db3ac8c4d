//! What a save leads to, with and without a mistake in it.

use rustix::process::{Pid, Signal, kill_process};

use super::{Project, await_return};
use crate::support::eventually;

const COMMON: &str = "content/common.toml";

fn signal_game(project: &Project, signal: Signal) {
    let pid = Pid::from_raw(project.status()["pid"].as_i64().unwrap() as i32).unwrap();
    kill_process(pid, signal).unwrap();
}

#[test]
fn a_saved_number_is_in_force_with_no_build_and_no_deploy() {
    let project = Project::new();
    let mut dev = project.start("");
    let mut ada = dev.play("user=ada");
    let pid = project.status()["pid"].clone();

    project.edit(COMMON, "speed = 6", "speed = 9");
    dev.hear("Content is in force after");
    dev.hear("knight.speed");
    ada.until(|ada| ada.view.vitals().speed == 9.0);
    // Some editors write in place, with a byte-order mark and CRLF.
    let text = project.read(COMMON).replace("speed = 9", "speed = 8").replace('\n', "\r\n");
    project.write(COMMON, &format!("\u{feff}{text}"));
    ada.until(|ada| ada.view.vitals().speed == 8.0);

    assert_eq!((&project.status()["pid"], ada.route_down), (&pid, None));
    assert_eq!(project.read("target/runs").lines().count(), 1);
    dev.stop();
}

#[test]
fn bad_content_is_shown_and_the_next_good_save_recovers() {
    let project = Project::new();
    let mut dev = project.start("");
    let mut ada = dev.play("user=ada");
    project.edit(COMMON, "speed = 6", "speed = fast");
    dev.hear("The content has a mistake");
    dev.hear("The game plays on");
    eventually("the place is named", || dev.process.log().contains("common.toml:"));
    ada.ping();
    project.edit(COMMON, "speed = fast", "speed = 9");
    ada.until(|ada| ada.view.vitals().speed == 9.0);
    assert_eq!(ada.route_down, None);
    dev.stop();
}

#[test]
fn content_that_a_reload_cannot_apply_is_deployed_if_that_is_safe() {
    let project = Project::new();
    let mut dev = project.start("");
    let mut ada = dev.play("user=ada");
    project.edit("content/town.toml", "size = [100, 100]", "size = [120, 100]");
    dev.hear("these changes need a new process");
    dev.hear("by a deploy");
    await_return(&mut ada);

    project.edit("map.toml", "further_maps = [\"content/crypt.toml\"]", "");
    dev.hear("A deploy cannot apply it either");
    eventually("the cause is named", || dev.process.log().contains("takes a restart"));
    ada.ping();
    dev.stop();
}

#[test]
fn a_new_creature_is_deployed_without_an_error() {
    let project = Project::new();
    let mut dev = project.start("");
    let mut content: toml::Table = project.read(COMMON).parse().unwrap();
    let creatures = content["creatures"].as_table_mut().unwrap();
    creatures.insert("boar".into(), creatures["wolf"].clone());
    project.save(COMMON, &content.to_string());
    dev.hear("these changes need a new process");
    dev.hear("town: creatures.boar: added");
    dev.hear("by a deploy");
    let log = dev.process.log();
    assert!(["ERROR", "failed", "mistake"].iter().all(|word| !log.contains(word)), "{log}");
    dev.stop();
}

#[test]
fn changed_rules_go_live_under_a_player_who_stays_connected() {
    let project = Project::new();
    let mut dev = project.start("--release");
    let mut ada = dev.play("user=ada");
    for version in [2, 3] {
        let (x, y) = (ada.position.x + 1.0, ada.position.y);
        ada.go(x, y);
        project.save_rules("", version);
        dev.hear("The rules are live after");
        await_return(&mut ada);
        assert_eq!(project.status()["workers"], version);
        assert!((ada.position.x - x).abs() < 0.1, "{} is not {x}", ada.position.x);
    }
    assert!(project.read("target/runs").lines().all(|run| run.ends_with("--release")));
    assert_eq!(project.path(".fangate/builds").read_dir().unwrap().count(), 2);
    dev.stop();
}

#[test]
fn rules_that_do_not_build_or_start_are_shown_and_the_game_plays_on() {
    let project = Project::new();
    let mut dev = project.start("");
    let mut ada = dev.play("user=ada");
    project.save_rules("TYPO", 2);
    dev.hear("cannot find value `TYPO`");
    dev.hear("The game does not build");
    project.save_rules("echo 'thread main panicked' >&2; exit 101", 2);
    dev.hear("thread main panicked");
    dev.hear("The new rules cannot take over");
    ada.ping();
    assert_eq!((project.status()["workers"].as_u64(), ada.route_down), (Some(1), None));

    project.save_rules("", 2);
    dev.hear("The rules are live");
    await_return(&mut ada);
    dev.stop();
}

#[test]
fn a_project_that_is_broken_from_the_start_runs_once_it_is_mended() {
    let project = Project::new();
    project.save_rules("TYPO", 1);
    project.edit(COMMON, "speed = 6", "speed = fast");
    let mut dev = project.launch("");
    dev.hear("The game does not build");
    project.save_rules("", 1);
    dev.hear("The game does not start");
    project.edit(COMMON, "speed = fast", "speed = 6");
    dev.hear("Ctrl-C stops it");
    dev.play("user=ada");
    dev.stop();
}

#[test]
fn a_build_that_a_save_overtakes_never_runs() {
    let project = Project::new();
    let mut dev = project.start("");
    project.write("target/hold", "");
    project.save_rules("", 2);
    eventually("the build has read the source", || {
        project.read("target/runs").lines().count() == 2
    });
    project.save_rules("", 3);
    // Saves are taken in order, and a save of the page waits for no build.
    let version = dev.get("/fangate/version").1;
    project.save("web/index.html", "");
    eventually("the saves are seen", || dev.get("/fangate/version").1 != version);
    project.edit(COMMON, "speed = 6", "speed = 9");
    dev.hear("Content is in force");

    std::fs::remove_file(project.path("target/hold")).unwrap();
    dev.hear("The rules are live");
    assert_eq!(project.status()["workers"], 3);
    dev.stop();
}

#[test]
fn new_and_replaced_folders_are_watched_and_editors_files_are_not() {
    let project = Project::new();
    let mut dev = project.start("");
    for name in ["src/.main.rs.swp", "src/main.rs~", "src/4913", "target/made.rs", "notes.txt"] {
        project.write(name, "");
    }
    std::fs::rename(project.path("content"), project.path("target/content")).unwrap();
    std::fs::create_dir(project.path("content")).unwrap();
    for file in project.path("target/content").read_dir().unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), project.path("content").join(file.file_name())).unwrap();
    }
    dev.hear("Content is in force");
    project.edit(COMMON, "speed = 6", "speed = 9");
    dev.hear("knight.speed");
    assert_eq!(project.read("target/runs").lines().count(), 1);

    std::fs::create_dir_all(project.path("src/quests/main")).unwrap();
    project.write("src/quests/main/mod.rs", "");
    dev.hear("The rules have not changed");
    dev.stop();
}

#[test]
fn new_rules_that_crash_give_way_to_those_before_them() {
    let project = Project::new();
    let mut dev = project.start("");
    let mut ada = dev.play("user=ada");
    project.save_rules("", 2);
    dev.hear("The rules are live");
    await_return(&mut ada);
    signal_game(&project, Signal::KILL);
    dev.hear("so the rules before it are started");
    dev.hear("The game is running again");
    await_return(&mut ada);
    assert_eq!(project.status()["workers"], 1);
    dev.stop();
}

#[test]
fn a_game_that_is_stuck_is_replaced_at_the_next_save() {
    let project = Project::new();
    let mut dev = project.start("");
    signal_game(&project, Signal::STOP);
    project.save_rules("", 2);
    dev.hear("The game is stuck");
    dev.hear("The game is running again");
    assert_eq!(project.status()["workers"], 2);
    dev.stop();
}

#[test]
fn content_outside_the_project_is_watched_through_its_link() {
    let project = Project::new();
    let shared = tempfile::tempdir().unwrap();
    let file = shared.path().join("all.toml");
    std::fs::rename(project.path(COMMON), &file).unwrap();
    std::os::unix::fs::symlink(&file, project.path(COMMON)).unwrap();
    let mut dev = project.start("");
    project.edit(file.to_str().unwrap(), "speed = 6", "speed = 9");
    dev.hear("knight.speed");
    dev.stop();
}

#[test]
fn a_portal_to_no_map_and_a_mistake_in_the_settings_are_named() {
    let project = Project::new();
    let mut dev = project.start("");
    assert!(!dev.process.log().contains("leads to no map"));
    project.edit("content/town.toml", "to = \"crypt", "to = \"cript");
    dev.hear("The portal town -> cript leads to no map");
    dev.hear("The maps are: town, crypt.");
    project.save("map.toml", &format!("lingre = 1\n{}", project.read("map.toml")));
    dev.hear("map.toml has a mistake");
    dev.hear("did you mean `linger`");
    dev.stop();
}

#[test]
fn a_field_that_the_rules_lack_is_dropped_and_named() {
    let project = Project::new();
    let dev = project.start("");
    dev.play("user=ada");
    dev.stop();
    let store = rusqlite::Connection::open(project.path(".fangate/store.db")).unwrap();
    let rename = "UPDATE fangate_records SET bytes = CAST(replace(bytes, ?1, ?2) AS BLOB) WHERE user_id = 'ada'";
    assert_eq!(store.execute(rename, ["\"guild\":null", "\"build\":1234"]), Ok(1));

    let mut dev = project.start("");
    project.save_rules("", 2);
    dev.hear("The rules are live");
    dev.hear("These rules drop the stored field \"build\"");
    dev.play("user=ada").ping();
    dev.stop();
}
