//! What can happen to a file.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fangate_map_records::*;
use fangate_map_store::{back_up, restore};

use crate::support::*;

const PAGE_BYTES: usize = 4096;

fn files(db: &Db) -> Vec<String> {
    let entries = fs::read_dir(db.folder.path()).unwrap();
    let mut names =
        Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

fn backup(db: &Db) -> PathBuf {
    back_up(&db.path(), &db.file("copy.db"), &mut |_| {}).unwrap();
    db.file("copy.db")
}

/// Each of four characters fills a page, and Bob's is zeroed, as by a bad sector.
pub fn store_with_bob_damaged(db: &Db) {
    for user in ["ada", "bob", "cy", "dee"] {
        db.store(user, user.repeat(3000 / user.len()).as_bytes());
    }
    db.sql("VACUUM");
    let mut bytes = fs::read(db.path()).unwrap();
    let is_bobs = |page: &&mut [u8]| page.windows(9).any(|window| window == b"bobbobbob");
    bytes.chunks_mut(PAGE_BYTES).find(is_bobs).unwrap().fill(0);
    fs::write(db.path(), bytes).unwrap();
}

#[test]
fn a_claim_on_a_damaged_page_fails_alone() {
    let db = Db::sqlite();
    store_with_bob_damaged(&db);
    let claimed = db.connect().run(&claims(1, &["ada", "bob", "dee"])).unwrap().claimed;
    use Claimed::{Failed, Granted};
    assert!(matches!(claimed[..], [Granted { .. }, Failed(_), Granted { .. }]), "{claimed:?}");
}

#[test]
fn another_records_fault_does_not_part_a_calls_write_from_its_row() {
    let db = Db::sqlite();
    let mut database = db.connect();
    database.run(&claims(1, &["ada", "bob", "cy"])).unwrap();
    // Bob's write always fails. The deferred key fails a transaction that has Ada's write and no row.
    for statement in [
        "CREATE TABLE rows_seen (id INTEGER PRIMARY KEY)",
        "CREATE TABLE writes_seen (row REFERENCES rows_seen DEFERRABLE INITIALLY DEFERRED)",
        "CREATE TRIGGER note_row AFTER INSERT ON fangate_commits BEGIN INSERT INTO rows_seen VALUES (1); END",
        "CREATE TRIGGER note_write AFTER UPDATE ON fangate_records WHEN NEW.user_id = 'ada' BEGIN INSERT INTO writes_seen VALUES (1); END",
        "CREATE TRIGGER refuse BEFORE UPDATE ON fangate_records WHEN NEW.user_id = 'bob' BEGIN SELECT RAISE(ABORT, 'no'); END",
    ] {
        db.sql(statement);
    }
    let writes = Vec::from(["ada", "bob", "cy"].map(|user| put(user, 1, b"sword")));
    let alone = database.run(&Round { writes: writes[..1].to_vec(), ..round(1) });
    assert!(!alone.is_ok_and(|it| it.written == [Written::Stored]), "the key is not enforced");

    let action = Action::Audit { id: "call".into(), memo: "gift".into(), party: Some(key("ada")) };
    let edit = Edit { sequence: 1, fence: Some(Fence { key: key("ada"), epoch: 1 }), action };
    let lookups = Lookups { edits: vec![edit], ..Lookups::default() };
    let outcome = db.connect().run(&Round { writes, lookups, ..round(1) }).unwrap();
    use Written::{Failed, Stored};
    assert!(matches!(outcome.written[..], [Stored, Failed(_), Stored]), "{outcome:?}");
    assert_eq!(outcome.looked_up.edited, [Edited::Done]);
    assert_eq!(db.bytes_of("ada").unwrap(), b"sword");
}

#[test]
fn a_read_on_a_damaged_page_fails_alone() {
    let db = Db::sqlite();
    store_with_bob_damaged(&db);
    let reads = vec![key("bob"), key("dee")];
    let read = db.connect().run(&Round { reads, ..round(1) }).unwrap().read;
    assert!(matches!(read[..], [Read::Failed(_), Read::Contents(_)]), "{read:?}");
}

#[test]
fn a_search_leaves_out_a_damaged_page() {
    let db = Db::sqlite();
    store_with_bob_damaged(&db);
    let searches = vec![Search { filter: Filter::Characters, after: None, limit: 9 }];
    let found = db.connect().run(&Round { searches, ..round(1) }).unwrap().found;
    assert_eq!(Vec::from_iter(found[0].iter().map(|it| &*it.key.user)), ["ada", "cy", "dee"]);
}

#[test]
fn a_locked_file_says_so_and_can_still_be_read() {
    let db = Db::sqlite();
    db.store("ada", b"gold");
    let mut database = db.connect();
    let frozen = rusqlite::Connection::open(db.path()).unwrap();
    frozen.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_fails(database.run(&claims(2, &["ada"])), "database is locked");
    assert_eq!(db.bytes_of("ada").unwrap(), b"gold");
}

#[test]
fn a_later_schema_is_used() {
    let db = Db::sqlite();
    db.store("ada", b"gold");
    db.sql("ALTER TABLE fangate_records ADD COLUMN more TEXT");
    db.sql("PRAGMA user_version = 9");
    db.store("ada", b"more");
    assert_eq!(db.sql("PRAGMA user_version"), "9");
}

#[test]
fn a_process_of_schema_1_goes_on_with_its_prepared_statements() {
    let db = Db::sqlite();
    let old = rusqlite::Connection::open(db.path()).unwrap();
    old.execute_batch(include_str!("../../src/sqlite/schema-1.sql")).unwrap();
    old.execute_batch("PRAGMA user_version = 1; PRAGMA journal_mode = WAL").unwrap();
    let mut save = old
        .prepare("INSERT INTO fangate_records (realm, user_id, name, holder, epoch, sequence, place, bytes) VALUES ('default', ?1, '', 5, 1, 1, 'oman', x'07')")
        .unwrap();
    let mut commit = old
        .prepare("INSERT INTO fangate_commits (realm, id, has_happened, memo, parties) VALUES ('default', ?1, TRUE, '', '[]')")
        .unwrap();
    for user in ["ada", "bob"] {
        save.execute([user]).unwrap();
        commit.execute([user]).unwrap();
        assert_eq!(db.bytes_of(user).unwrap(), [7]);
    }
    assert_eq!(db.sql("PRAGMA user_version"), "2");
}

#[test]
fn a_file_that_is_no_store_is_refused_and_left_alone() {
    for setup in ["CREATE TABLE accounts (id)", "PRAGMA user_version = 7"] {
        let db = Db::sqlite();
        db.sql(setup);
        let before = fs::read(db.path()).unwrap();
        assert_fails(db.access.connect(), "another program's SQLite file");
        assert_eq!(fs::read(db.path()).unwrap(), before);
    }
}

#[test]
fn a_file_that_is_no_database_is_refused_and_left_alone() {
    let db = Db::sqlite();
    let text = "not a database\n".repeat(100);
    fs::write(db.path(), &text).unwrap();
    assert_fails(db.access.connect(), "store.db: file is not a database");
    assert_eq!(fs::read_to_string(db.path()).unwrap(), text);
}

#[test]
fn a_new_store_its_log_and_its_backup_are_private() {
    let db = Db::sqlite();
    let _running = db.connect();
    for path in [db.path(), db.file("store.db-wal"), backup(&db)] {
        assert_eq!(mode(&path), 0o600, "{path:?}");
    }
}

#[test]
fn a_new_store_in_a_groups_folder_is_for_that_group() {
    let db = Db::sqlite();
    fs::set_permissions(db.folder.path(), fs::Permissions::from_mode(0o2770)).unwrap();
    db.connect();
    assert_eq!(mode(&db.path()), 0o660);
}

#[test]
fn connections_that_close_at_once_leave_one_file() {
    let db = Db::sqlite();
    for _ in 0..20 {
        let connections = [db.connect(), db.connect()];
        db.store("ada", b"gold");
        let together = std::sync::Barrier::new(2);
        std::thread::scope(|scope| {
            for connection in connections {
                scope.spawn(|| {
                    together.wait();
                    drop(connection);
                });
            }
        });
        assert_eq!(files(&db), ["store.db"]);
    }
}

#[test]
fn a_backup_has_what_is_only_in_the_log() {
    let db = Db::sqlite();
    let _running = db.connect();
    db.store("ada", b"gold");
    let mut copy = access(backup(&db).to_str().unwrap()).connect().unwrap();
    assert_eq!(bytes_of(&mut *copy, "ada").unwrap(), b"gold");
}

#[test]
fn a_backup_overwrites_nothing() {
    let db = Db::sqlite();
    db.store("ada", b"gold");
    assert_fails(back_up(&db.path(), &backup(&db), &mut |_| {}), "never overwritten");
}

/// A store as a crash leaves it, with Ada's later bytes only in the log, and a backup of her earlier ones.
fn crashed_after_a_backup() -> (Db, PathBuf) {
    let (running, crashed) = (Db::sqlite(), Db::sqlite());
    running.store("ada", b"early");
    let _map = running.connect();
    fs::copy(backup(&running), crashed.file("copy.db")).unwrap();
    running.store("ada", b"late");
    for name in ["store.db", "store.db-wal"] {
        fs::copy(running.file(name), crashed.file(name)).unwrap();
    }
    let copy = crashed.file("copy.db");
    (crashed, copy)
}

#[test]
fn a_restore_after_a_crash_gives_the_backup_and_keeps_the_former_store_whole() {
    let (db, copy) = crashed_after_a_backup();
    let former = restore(&db.path(), &copy, &mut |_| {}).unwrap().unwrap();
    assert_eq!(db.bytes_of("ada").unwrap(), b"early");
    let mut former = access(former.to_str().unwrap()).connect().unwrap();
    assert_eq!(bytes_of(&mut *former, "ada").unwrap(), b"late");
}

#[test]
fn a_backup_that_was_copied_beside_a_crashs_log_is_refused_until_it_is_restored() {
    let (db, copy) = crashed_after_a_backup();
    fs::copy(&copy, db.path()).unwrap();
    assert_fails(db.access.connect(), "fangate store restore");
    restore(&db.path(), &copy, &mut |_| {}).unwrap();
    assert_eq!(db.bytes_of("ada").unwrap(), b"early");
}

#[test]
fn a_restore_replaces_a_file_that_is_past_reading_and_keeps_its_mode() {
    let db = Db::sqlite();
    db.store("ada", b"gold");
    let copy = backup(&db);
    fs::write(db.path(), "garbage".repeat(1000)).unwrap();
    fs::set_permissions(db.path(), fs::Permissions::from_mode(0o660)).unwrap();
    restore(&db.path(), &copy, &mut |_| {}).unwrap();
    assert_eq!(db.bytes_of("ada").unwrap(), b"gold");
    assert_eq!(mode(&db.path()), 0o660);
}

#[test]
fn a_restore_is_refused_while_the_store_is_open() {
    let db = Db::sqlite();
    let _running = db.connect();
    assert_fails(restore(&db.path(), &backup(&db), &mut |_| {}), "stop its maps first");
}

#[test]
fn a_backup_that_is_damaged_empty_or_absent_is_not_restored() {
    let (db, damaged) = (Db::sqlite(), Db::sqlite());
    db.store("ada", b"gold");
    store_with_bob_damaged(&damaged);
    fs::write(damaged.file("empty"), "").unwrap();
    for name in ["store.db", "empty", "absent"] {
        assert_fails(restore(&db.path(), &damaged.file(name), &mut |_| {}), "nothing has changed");
        assert_eq!(files(&db), ["store.db"]);
    }
}

/// Runs a map that holds Ada, with her last bytes only in the log, and has `mishap` happen to its files.
fn losing(mishap: impl Fn(&Db)) -> Db {
    let db = Db::sqlite();
    let [mut rounds, mut leases] = [db.connect(), db.connect()];
    backup(&db);
    rounds.run(&claims(1, &["ada"])).unwrap();
    let writes = vec![Write { hold: Hold::Keep, ..put("ada", 1, b"confirmed") }];
    rounds.run(&Round { writes, ..round(1) }).unwrap();
    mishap(&db);
    assert_fails(rounds.run(&claims(1, &["bob"])), "while it was in use");
    assert_fails(leases.renew(&renewal(1, 1)), "while it was in use");
    assert_fails(db.access.connect(), "fangate store restore");
    db
}

fn delete_all(db: &Db) {
    for name in ["store.db", "store.db-wal", "store.db-shm"] {
        fs::remove_file(db.file(name)).unwrap();
    }
}

#[test]
fn a_map_goes_on_with_nothing_lost_once_its_rescued_copy_is_restored() {
    let mishaps: [fn(&Db); 5] = [
        delete_all,
        |db| fs::remove_file(db.path()).unwrap(),
        |db| fs::remove_file(db.file("store.db-wal")).unwrap(),
        |db| fs::rename(db.path(), db.file("moved.db")).unwrap(),
        |db| fs::rename(db.file("copy.db"), db.path()).unwrap(),
    ];
    for mishap in mishaps {
        let db = losing(mishap);
        let rescued =
            Vec::from_iter(files(&db).into_iter().filter(|name| name.contains("rescued")));
        assert_eq!(rescued.len(), 1);
        restore(&db.path(), &db.file(&rescued[0]), &mut |_| {}).unwrap();
        assert_eq!(db.bytes_of("ada").unwrap(), b"confirmed");
        let writes = vec![Write { sequence: 3, ..put("ada", 1, b"later") }];
        let written = db.connect().run(&Round { writes, ..round(1) }).unwrap().written;
        assert_eq!(written, [Written::Stored]);
    }
}

#[test]
fn no_empty_store_is_made_beside_the_log_of_a_deleted_one() {
    let (db, _) = crashed_after_a_backup();
    fs::remove_file(db.path()).unwrap();
    assert_fails(db.access.connect(), "store.db-wal");
    assert!(!db.path().exists());
}

#[test]
fn a_deleted_store_can_still_be_backed_up() {
    let db = losing(delete_all);
    back_up(&db.path(), &db.file("last.db"), &mut |_| {}).unwrap();
    let mut copy = access(db.file("last.db").to_str().unwrap()).connect().unwrap();
    assert_eq!(bytes_of(&mut *copy, "ada").unwrap(), b"confirmed");
}

#[test]
fn a_store_whose_folder_was_deleted_is_saved_once_the_folder_is_back() {
    let db = Db::sqlite();
    let mut database = db.connect();
    store(&mut *database, "ada", b"gold");
    fs::remove_dir_all(db.folder.path()).unwrap();
    assert_fails(database.run(&round(1)), "it has the only copy");
    drop(database);
    fs::create_dir(db.folder.path()).unwrap();
    assert_fails(db.access.connect(), "has been saved");
    restore(&db.path(), &db.file(&files(&db)[0]), &mut |_| {}).unwrap();
    assert_eq!(db.bytes_of("ada").unwrap(), b"gold");
}

#[test]
fn nothing_is_confirmed_into_a_backup_that_was_copied_over_the_running_store() {
    let db = losing(|db| {
        fs::copy(db.file("copy.db"), db.path()).unwrap();
    });
    assert_eq!(fs::read(db.path()).unwrap(), fs::read(db.file("copy.db")).unwrap());
}

#[test]
fn a_long_log_stops_no_write_and_is_emptied_once_nobody_reads_it() {
    let db = Db::sqlite();
    let mut database = db.connect();
    let log_bytes = || db.file("store.db-wal").metadata().unwrap().len();
    let reader = rusqlite::Connection::open(db.path()).unwrap();
    reader.execute_batch("BEGIN; SELECT count(*) FROM fangate_records").unwrap();
    for number in 0..70 {
        store(&mut *database, "ada", &vec![number; MAX_RECORD_BYTES]);
    }
    assert!(log_bytes() > 64 << 20);

    reader.execute_batch("COMMIT").unwrap();
    eventually("the log is emptied", || {
        store(&mut *database, "bob", b"small");
        log_bytes() < 8 << 20
    });
    assert_eq!(db.bytes_of("ada"), Some(vec![69; MAX_RECORD_BYTES]));
}
