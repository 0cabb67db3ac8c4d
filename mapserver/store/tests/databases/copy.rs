//! Moving and merging stores. Each story copies between a SQLite file and either database.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use fangate_map_records::*;
use fangate_map_store::{Conflicts, Copied, Progress, Side, copy};

use crate::support::*;

on_both!(
    a_realm_goes_there_and_back_whole,
    a_conflict_changes_nothing_until_it_is_decided,
    the_targets_copy_is_set_aside_if_the_source_wins,
    the_sources_copy_is_set_aside_if_the_target_wins,
    a_character_on_one_of_the_sources_maps_wins,
    a_copy_takes_over_what_a_killed_copy_has_claimed,
    a_copy_is_refused_while_a_map_runs,
    another_game_is_refused,
);

pub fn run(source: &Db, target: &Db, prefer: Option<Side>, maps: &[&str]) -> Result<Copied> {
    let prefer_source_on = maps.iter().map(|map| map.to_string()).collect();
    let conflicts = Conflicts { prefer, prefer_source_on, set_aside: target.file("aside.db") };
    copy(&source.access, &target.access, &conflicts, &mut |_| {})
}

fn set_aside(target: &Db, user: &str) -> Option<Vec<u8>> {
    bytes_of(&mut *access(target.file("aside.db").to_str().unwrap()).connect().unwrap(), user)
}

fn a_realm_goes_there_and_back_whole(db: &Db) {
    let (first, last) = (Db::sqlite(), Db::sqlite());
    let users = Vec::from_iter((0..300).map(|number| format!("é{number}")).chain(["".into()]));
    let writes = users.iter().map(|user| put(user, 1, user.as_bytes())).collect();
    first.connect().run(&claims(1, &users)).unwrap();
    first.connect().run(&Round { writes, ..round(1) }).unwrap();
    first.connect().name_game("chess").unwrap();
    first.trade("b", "first", ["ada", "bob"]);
    first.trade("a", "second", ["ada", "bob"]);

    let expected = Copied { added: 303, commits: 2, ..Copied::default() };
    assert_eq!(run(&first, db, None, &[]).unwrap(), expected);
    assert_eq!(run(db, &last, None, &[]).unwrap(), expected);
    for query in [
        "SELECT user_id, place, hex(bytes), is_free FROM fangate_records ORDER BY user_id",
        "SELECT id, memo, json(parties), datetime(at), number FROM fangate_commits ORDER BY id",
        "SELECT game FROM fangate_realms",
    ] {
        assert_eq!(last.sql(query), first.sql(query));
    }
    db.trade("c", "third", ["ada", "bob"]);
    assert_eq!(db.sql("SELECT memo FROM fangate_commits ORDER BY number"), "first\nsecond\nthird");
}

/// A source that has Ada and Bob, for a target that has another Ada.
fn conflicting(target: &Db) -> Db {
    let source = Db::sqlite();
    source.store("ada", b"source");
    source.store("bob", b"source");
    target.store("ada", b"target");
    source
}

fn a_conflict_changes_nothing_until_it_is_decided(db: &Db) {
    assert_fails(run(&conflicting(db), db, None, &[]), "of user \"ada\"");
    assert_eq!(db.bytes_of("bob"), None);
}

fn the_targets_copy_is_set_aside_if_the_source_wins(db: &Db) {
    run(&conflicting(db), db, Some(Side::Source), &[]).unwrap();
    assert_eq!(db.bytes_of("ada").unwrap(), b"source");
    assert_eq!(set_aside(db, "ada").unwrap(), b"target");
}

fn the_sources_copy_is_set_aside_if_the_target_wins(db: &Db) {
    run(&conflicting(db), db, Some(Side::Target), &["basra"]).unwrap();
    assert_eq!(db.bytes_of("ada").unwrap(), b"target");
    assert_eq!(set_aside(db, "ada").unwrap(), b"source");
}

fn a_character_on_one_of_the_sources_maps_wins(db: &Db) {
    run(&conflicting(db), db, Some(Side::Target), &["oman"]).unwrap();
    assert_eq!(db.bytes_of("ada").unwrap(), b"source");
}

fn a_copy_takes_over_what_a_killed_copy_has_claimed(db: &Db) {
    let source = Db::sqlite();
    source.store("ada", b"gold");
    db.connect().run(&claims(7, &["ada"])).unwrap();
    run(&source, db, None, &[]).unwrap();
    assert_eq!(db.bytes_of("ada").unwrap(), b"gold");
}

fn a_copy_is_refused_while_a_map_runs(db: &Db) {
    let mut map = db.connect();
    map.renew(&renewal(1, 1)).unwrap();
    let is_over = AtomicBool::new(false);
    let outcome = std::thread::scope(|scope| {
        scope.spawn(|| {
            for counter in (2..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                map.renew(&renewal(1, counter)).unwrap();
                std::thread::sleep(std::time::Duration::from_millis(100));
            }
        });
        let outcome = run(db, &Db::sqlite(), None, &[]);
        is_over.store(true, Ordering::Relaxed);
        outcome
    });
    assert_fails(outcome, "stop its maps first");
}

fn another_game_is_refused(db: &Db) {
    let source = Db::sqlite();
    source.store("ada", b"gold");
    source.connect().name_game("chess").unwrap();
    db.connect().name_game("go").unwrap();
    assert_fails(run(&source, db, None, &[]), "the game \"chess\", and the target \"go\"");
}

#[test]
fn a_copy_reports_each_of_its_steps() {
    let (source, target) = (Db::sqlite(), Db::sqlite());
    source.trade("1", "", ["ada", "bob"]);
    target.store("cy", b"gold");
    assert_eq!(
        reports_of_copy(&source, &target),
        [Progress::RecordsCompared(2), Progress::RecordsCopied(2), Progress::CommitsRead(1)]
    );
}

#[test]
fn a_large_realm_goes_into_an_empty_file_in_few_batches_and_without_a_comparison() {
    let (source, target) = (Db::sqlite(), Db::sqlite());
    source.connect();
    for (table, columns) in [
        ("records", "'user' || n, '', 1, 1, 1, TRUE, FALSE, 'oman', CAST(n AS BLOB)"),
        ("names", "'user' || n, '', 'character', 'name' || n, 'Name' || n"),
        ("commits", "n, TRUE, 'trade', json_array(json_array('user' || n, '')), datetime(), n"),
    ] {
        source.sql(&format!(
            "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 8300)
             INSERT INTO fangate_{table} SELECT 'default', {columns} FROM numbers"
        ));
    }
    assert_eq!(
        reports_of_copy(&source, &target),
        [Progress::RecordsCopied(8192), Progress::RecordsCopied(8300), Progress::CommitsRead(8300)]
    );
    for query in [
        "SELECT user_id, place, hex(bytes), is_free FROM fangate_records ORDER BY user_id",
        "SELECT * FROM fangate_names ORDER BY user_id",
        "SELECT * FROM fangate_commit_parties ORDER BY user_id",
    ] {
        assert_eq!(target.sql(query), source.sql(query));
    }
}

fn reports_of_copy(source: &Db, target: &Db) -> Vec<Progress> {
    let conflicts =
        Conflicts { prefer: None, prefer_source_on: vec![], set_aside: target.file("aside.db") };
    let mut reports = Vec::new();
    copy(&source.access, &target.access, &conflicts, &mut |progress| reports.push(progress))
        .unwrap();
    reports
}

#[test]
fn a_damaged_record_is_named_and_the_others_are_copied() {
    let (source, target) = (Db::sqlite(), Db::sqlite());
    crate::sqlite::store_with_bob_damaged(&source);
    let copied = run(&source, &target, None, &[]).unwrap();
    assert_eq!(Vec::from_iter(copied.failed.into_iter().map(|(key, _)| key)), [key("bob")]);
    assert_eq!(copied.added, 3);
}
