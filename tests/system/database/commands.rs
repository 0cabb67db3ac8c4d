//! `fangate store import`, `erase` and `copy`.

use serde_json::{Value, json};

use super::Site;
use crate::support::Got;
use crate::support::operator::{assert_fails, printed};

/// A store with Ada, and her export after an edit, as `ada.json`.
fn with_edited_export(edit: impl FnOnce(&mut Value)) -> Site {
    let site = Site::with_sqlite();
    site.fill(&["ada"], 90.0);
    let mut export: Value = serde_json::from_str(&printed(site.store("export ada"))).unwrap();
    edit(&mut export["character"]);
    site.write("ada.json", &export.to_string());
    site
}

fn sql(site: &Site, query: &str) -> String {
    let connection = rusqlite::Connection::open(site.file("store.db")).unwrap();
    connection.query_row(query, [], |row| row.get(0)).unwrap()
}

#[test]
fn an_import_with_a_misspelt_key_is_refused() {
    let site = with_edited_export(|character| character["Spot"] = character["spot"].take());
    assert_fails(site.store("import ada ada.json"), &["ada.json", "\"Spot\""]);
    assert!(site.is_stored_at("ada", 90.0));
}

#[test]
fn an_import_whose_rules_bytes_do_not_load_is_refused() {
    let site = with_edited_export(|character| character["rules_bytes"] = json!([255]));
    assert_fails(site.store("import ada ada.json"), &["ada.json", "rules"]);
}

#[test]
fn an_import_into_another_games_realm_points_to_that_games_binary() {
    let site = with_edited_export(|_| {});
    sql(&site, "UPDATE fangate_realms SET game = 'chess' RETURNING game");
    assert_fails(site.store("import ada ada.json"), &["chess", "binary"]);
}

#[test]
fn erasing_a_user_who_is_playing_leaves_no_trace_and_spares_the_others() {
    let site = with_edited_export(|_| {});
    printed(site.store("import ada ada.json"));
    printed(site.store("import ada --character mage --copy ada.json"));
    let _map = site.map();
    let mut ada = site.log_in("ada");
    let _adam = site.play("adam", 95.0);
    assert!(printed(site.store("erase ada")).contains("Characters: 2. Commits in the audit: 2."));
    while !matches!(ada.client.next(), Got::Close(..)) {}

    let users = "SELECT group_concat(user_id) FROM fangate_records WHERE user_id <> ''";
    assert_eq!(sql(&site, users), "adam");
    assert!(!sql(&site, "SELECT group_concat(parties) FROM fangate_commits").contains("ada"));
}

#[test]
fn erasing_takes_a_character_from_a_map_that_was_killed() {
    let site = Site::with_sqlite();
    let map = site.map();
    let _ada = site.play("ada", 90.0);
    drop(map);
    printed(site.store("erase ada"));
    assert!(printed(site.store("show ada")).contains("no character"));
}

/// The store has Ada, with a unique name and a score.
fn with_named_ada() -> Site {
    let site = with_edited_export(|_| {});
    let mut export: Value = serde_json::from_str(&printed(site.store("export ada"))).unwrap();
    export["unique_name"] = json!({ "kind": "character", "spelling": "Knight" });
    export["scores"] = json!({ "gold": 7 });
    site.write("ada.json", &export.to_string());
    printed(site.store("import ada ada.json"));
    site
}

#[test]
fn a_name_and_a_score_come_back_from_an_export_after_an_erasure() {
    let site = with_named_ada();
    std::fs::write(site.file("kept.json"), printed(site.store("export ada"))).unwrap();
    printed(site.store("erase ada"));
    let rows =
        "SELECT (SELECT count(*) FROM fangate_names) || (SELECT count(*) FROM fangate_scores)";
    assert_eq!(sql(&site, rows), "00");
    assert!(!sql(&site, "SELECT group_concat(memo) FROM fangate_commits").contains("Knight"));
    assert_fails(site.store("import ada kept.json"), &["no longer has", "--overwrite"]);
    printed(site.store("import ada kept.json --overwrite"));
    let shown = printed(site.store("show ada"));
    assert!(shown.contains("name: \"Knight\"\n  score on \"gold\": 7"), "{shown}");
}

#[test]
fn an_import_whose_name_another_character_has_is_refused() {
    let site = with_named_ada();
    assert_fails(site.store("import bob --copy ada.json"), &["\"ada\" has the name \"Knight\""]);
    assert!(printed(site.store("show bob")).contains("no character"));
}

#[test]
fn an_export_goes_onto_another_record_only_as_a_copy() {
    let site = with_edited_export(|character| character["health"] = json!(77));
    site.fill(&["bob"], 95.0);
    for target in ["bob", "adaa", "ada --character mage", "bob --overwrite"] {
        let refused = site.store(&format!("import {target} ada.json"));
        assert_fails(refused, &["an export of the character of user \"ada\"", "--copy"]);
    }
    assert_fails(site.store("import bob --copy ada.json"), &["\"bob\" exists", "--overwrite"]);
    assert!(site.is_stored_at("bob", 95.0));
    assert_eq!(sql(&site, "SELECT count(*) || '' FROM fangate_records WHERE user_id <> ''"), "2");

    let said = printed(site.store("import adaa --copy ada.json"));
    assert!(said.contains("user \"adaa\" on \"a\", which is new"), "{said}");
    printed(site.store("import bob --copy --overwrite ada.json"));
    let history = printed(site.store("history bob"));
    assert!(history.contains("a copy of the character of user \"ada\""), "{history}");
    assert!(history.contains("character.spot[0][0]: 95.0 -> 90.0"), "{history}");
}

#[test]
fn a_player_who_has_only_walked_since_the_export_is_imported_and_kicked() {
    let site = with_edited_export(|character| character["health"] = json!(77));
    let _map = site.map();
    let mut ada = site.play("ada", 95.0);
    printed(site.store("import ada ada.json"));
    while !matches!(ada.client.next(), Got::Close(..)) {}
    assert_eq!(site.log_in("ada").own().health, 77);
}

#[test]
fn an_import_onto_a_map_that_never_ran_is_refused() {
    let site = with_edited_export(|_| {});
    let export = std::fs::read_to_string(site.file("ada.json")).unwrap();
    site.write("ada.json", &export.replace(r#""place":"a""#, r#""place":"b""#));
    assert_fails(site.store("import ada ada.json"), &["`place` is \"b\"", "the maps are [\"a\"]"]);
    let _map = site.map_named("b");
    crate::support::eventually("it is taken", || {
        site.store("import ada ada.json").status.success()
    });
}

#[test]
fn the_empty_user_cannot_be_erased() {
    assert_fails(Site::with_sqlite().store("erase "), &["the user is empty"]);
}

#[test]
fn two_stores_are_merged_once_their_conflicts_are_decided() {
    let [site, other] = [Site::with_sqlite(), Site::with_sqlite()];
    site.fill(&["ada"], 90.0);
    other.fill(&["ada", "bob"], 95.0);
    let copy = format!("copy --from {}", other.file("store.db").display());
    assert_fails(site.store(&copy), &["\"ada\"", "--prefer", "nothing has changed"]);
    let said = printed(site.store(&format!("{copy} --prefer source --set-aside aside.db")));
    assert!(said.contains("1 new") && said.contains("aside.db"), "{said}");

    assert!(printed(site.store("--store aside.db show ada")).contains("at [90, 100, 0]"));
    let _map = site.map();
    assert_eq!(["ada", "bob"].map(|user| site.log_in(user).position.x), [95.0; 2]);
}

#[test]
fn a_copy_is_refused_while_a_map_runs() {
    let site = Site::with_sqlite();
    let _map = site.map();
    assert_fails(site.store("copy --to new.db"), &["in use", "stop its maps"]);
}
