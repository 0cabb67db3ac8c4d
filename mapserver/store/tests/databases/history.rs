//! One record's rows of the audit.

use fangate_map_store::{HistoryQuery, Location, erase_from_audit, history};

use crate::support::*;

on_both!(
    a_history_has_a_records_own_commits_in_their_order,
    a_history_can_be_limited_and_end_at_a_time,
    erased_and_deleted_commits_leave_the_index,
    the_commits_of_schema_1_are_found_after_the_migration,
    a_refused_commit_is_found_by_its_users_real_name,
);

fn of(user: &str) -> HistoryQuery {
    HistoryQuery { user: user.into(), name: Some(String::new()), before: None, limit: 10_000 }
}

fn ids(db: &Db, query: HistoryQuery) -> Vec<String> {
    history(&db.access, &query, &mut |_| {}).unwrap().into_iter().map(|it| it.id).collect()
}

/// Adds a row as a process of schema 1 does.
fn add_row(db: &Db, id: &str, has_happened: bool, parties: &str, at: &str) {
    db.sql(&format!(
        "INSERT INTO fangate_commits (realm, id, has_happened, memo, parties, at)
         VALUES ('default', '{id}', {has_happened}, '', '{parties}', '{at}')"
    ));
}

fn a_history_has_a_records_own_commits_in_their_order(db: &Db) {
    db.trade("c", "", ["ann", "bob"]);
    db.trade("x", "ann", ["anna", "bob"]);
    db.trade("a", "", ["cy", "ann"]);
    db.trade("b", "", ["ann", "bob"]);
    add_row(db, "mage", true, r#"[["ann", "mage"]]"#, "2020-01-01 00:00:00");
    assert_eq!(ids(db, of("ann")), ["c", "a", "b"]);
    assert_eq!(ids(db, HistoryQuery { name: None, ..of("ann") }), ["mage", "c", "a", "b"]);
}

fn a_history_can_be_limited_and_end_at_a_time(db: &Db) {
    db.connect();
    for day in ["02", "04", "06", "08"] {
        add_row(db, day, true, r#"[["ann", ""]]"#, &format!("2020-01-{day} 00:00:00"));
    }
    assert_eq!(ids(db, HistoryQuery { limit: 2, ..of("ann") }), ["06", "08"]);
    let before = Some("2020-01-07 00:00:00".into());
    assert_eq!(ids(db, HistoryQuery { limit: 2, before, ..of("ann") }), ["04", "06"]);
}

fn erased_and_deleted_commits_leave_the_index(db: &Db) {
    db.trade("1", "", ["ann", "bob"]);
    db.trade("2", "", ["bob", "cy"]);
    erase_from_audit(&db.access, "ann", &mut |_| {}).unwrap();
    db.sql("DELETE FROM fangate_commits WHERE id = '2'");
    let indexed = db.sql("SELECT user_id, id FROM fangate_commit_parties ORDER BY user_id");
    assert_eq!(indexed, "(erased)|1\nbob|1");
}

fn the_commits_of_schema_1_are_found_after_the_migration(db: &Db) {
    if let Location::File(path) = &db.access.location {
        let old = rusqlite::Connection::open(path).unwrap();
        old.execute_batch(include_str!("../../src/sqlite/schema-1.sql")).unwrap();
    } else {
        db.sql(include_str!("../../src/postgres/schema-1.sql"));
        db.sql("CREATE TABLE fangate_schema (version integer PRIMARY KEY); INSERT INTO fangate_schema VALUES (1)");
    }
    db.sql(&format!(
        r#"WITH RECURSIVE numbers (n) AS (SELECT 10001 UNION ALL SELECT n + 1 FROM numbers WHERE n < 12500)
         INSERT INTO fangate_commits (realm, id, has_happened, memo, parties, at)
         SELECT 'default', 'old' || n, true, '', '[["ann", ""], ["bob", ""]]', {} FROM numbers"#,
        db.days_ago(1)
    ));
    db.trade("new", "", ["ann", "cy"]);
    assert_eq!(
        db.sql("SELECT count(*) FROM fangate_commit_parties"),
        "2",
        "the migration reads no row"
    );
    let expected = (10_001..=12_500).map(|number| format!("old{number}")).chain(["new".into()]);
    assert_eq!(ids(db, of("ann")), Vec::from_iter(expected));
    history(&db.access, &of("bob"), &mut |_| panic!("the audit is read again")).unwrap();
}

fn a_refused_commit_is_found_by_its_users_real_name(db: &Db) {
    db.connect();
    add_row(db, "refused", false, r#"[["\\u{674e}", ""]]"#, "2020-01-01 00:00:00");
    add_row(db, "of another user", true, r#"[["\\u{674e}", ""]]"#, "2020-01-01 00:00:00");
    assert_eq!(ids(db, of("李")), ["refused"]);
}
