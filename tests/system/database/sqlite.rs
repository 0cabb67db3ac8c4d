//! What operators and disks do to a SQLite store.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use super::{Site, stop};
use crate::support::eventually;
use crate::support::operator::{assert_fails, printed};

fn store_files(site: &Site) -> Vec<String> {
    let entries = fs::read_dir(site.gateway.folder()).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.starts_with("store.db")).collect()
}

#[test]
fn a_damaged_page_keeps_nobody_else_out() {
    let site = Site::with_sqlite();
    site.fill(&["ada"], 90.0);
    // Three records of 3,000 bytes give the middle one a page of its own.
    let connection = rusqlite::Connection::open(site.file("store.db")).unwrap();
    for user in ["before", "bob", "after"] {
        let insert =
            "INSERT INTO fangate_records VALUES ('default', ?1, '', 1, 1, 1, 1, 0, 'a', ?2)";
        connection.execute(insert, (user, user.repeat(3000 / user.len()).as_bytes())).unwrap();
    }
    drop(connection);
    let mut bytes = fs::read(site.file("store.db")).unwrap();
    let is_bobs = |page: &&mut [u8]| page.windows(9).any(|window| window == b"bobbobbob");
    for page in bytes.chunks_mut(4096).filter(is_bobs) {
        page.fill(0);
    }
    fs::write(site.file("store.db"), bytes).unwrap();

    let _map = site.map();
    site.assert_is_kicked("bob");
    site.play("ada", 95.0);
}

#[test]
fn a_clean_stop_of_two_maps_at_once_leaves_one_file() {
    let site = Site::with_sqlite();
    let mut maps = [site.map(), site.map_named("b")];
    let _ada = site.play("ada", 90.0);
    for map in &maps {
        map.signal(Signal::TERM);
    }
    for map in &mut maps {
        assert!(map.wait().success());
    }
    assert_eq!(store_files(&site), ["store.db"]);
}

#[test]
fn a_backup_is_restored_after_a_crash() {
    let site = Site::with_sqlite();
    let map = site.map();
    site.play("ada", 90.0);
    printed(site.store("backup copy.db"));
    site.play("ada", 95.0);
    drop(map);
    printed(site.store("restore copy.db"));
    let _map = site.map();
    assert_eq!(site.log_in("ada").position.x, 90.0);
}

#[test]
fn a_restore_is_refused_while_a_map_runs() {
    let site = Site::with_sqlite();
    let _map = site.map();
    printed(site.store("backup copy.db"));
    assert_fails(site.store("restore copy.db"), &["in use", "stop its maps"]);
}

fn delete_store(site: &Site) {
    for name in ["store.db", "store.db-wal", "store.db-shm"] {
        // The map removes the log itself once it has noticed.
        let _ = fs::remove_file(site.file(name));
    }
    eventually("the map notices", || site.health().contains("deleted"));
}

#[test]
fn a_deploy_fails_once_the_store_is_deleted() {
    let site = Site::with_sqlite();
    let _map = site.map();
    let _ada = site.play("ada", 90.0);
    delete_store(&site);
    assert_fails(site.ctl("upgrade"), &["deleted"]);
}

#[test]
fn a_deleted_store_is_backed_up_and_restored_under_its_running_map() {
    let site = Site::with_sqlite();
    let map = site.map();
    site.play("bob", 91.0);
    let mut ada = site.play("ada", 90.0);
    delete_store(&site);
    ada.go(95.0, 100.0);
    printed(site.store("backup copy.db"));
    printed(site.store("restore copy.db"));
    eventually("the store is back", || site.health() == "up");
    stop(map);
    assert!(site.is_stored_at("ada", 95.0) && site.is_stored_at("bob", 91.0));
}

#[test]
fn another_programs_file_is_refused() {
    let site = Site::with_sqlite();
    let connection = rusqlite::Connection::open(site.file("store.db")).unwrap();
    connection.execute_batch("CREATE TABLE accounts (id); PRAGMA user_version = 7").unwrap();
    assert_fails(site.store("show ada"), &["another program's SQLite file"]);
}

#[test]
fn a_new_store_and_its_backup_are_private() {
    let site = Site::with_sqlite();
    let _map = site.map();
    printed(site.store("backup copy.db"));
    let mode = |name| site.file(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(["store.db", "store.db-wal", "copy.db"].map(mode), [0o600; 3]);
}
