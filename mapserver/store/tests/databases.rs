//! One suite for both databases. Those on PostgreSQL need its URL in `FANGATE_TEST_POSTGRES`.

use std::collections::BTreeMap;
use std::path::Path;

use fangate_map_store::{Access, Location, back_up, new_holder};
use fangate_map_world::storage::{
    Change, Claim, Claimed, CommitRow, Contents, Key, ModelStore, Round, Write,
};

fn access(text: &str) -> Access {
    let location = Location::new(text, Path::new(""));
    Access { location, realm: format!("test-{}", new_holder()), password: None, authorities: None }
}

fn file(folder: &tempfile::TempDir, name: &str) -> Access {
    access(folder.path().join(name).to_str().unwrap())
}

macro_rules! on_both {
    ($($story:ident),*) => {$(
        mod $story {
            #[test]
            fn sqlite() {
                let folder = tempfile::tempdir().unwrap();
                super::$story(&super::file(&folder, "store.db"));
            }

            #[test]
            #[ignore = "needs PostgreSQL"]
            fn postgres() {
                super::$story(&super::access(&std::env::var("FANGATE_TEST_POSTGRES").unwrap()));
            }
        }
    )*};
}

on_both!(
    random_and_late_rounds_match_the_model,
    realms_share_nothing,
    racing_processes_lose_no_increment
);

fn key(user: &str) -> Key {
    Key { user: user.into(), name: "".into() }
}

fn put(key: &Key, epoch: i64, sequence: i64, bytes: &[u8]) -> Write {
    let change = Change::Put(Contents { place: "oman".into(), bytes: bytes.into() });
    Write { key: key.clone(), epoch, sequence, change, release: true }
}

fn claim(holder: i64, keys: &[Key], sequence: i64) -> Round {
    let claims = keys.iter().map(|key| Claim { key: key.clone(), sequence, force: None }).collect();
    Round { holder, claims, ..Round::default() }
}

/// `epochs` has what was last heard of each record, so that many writes are valid.
fn random_round(random: &mut fastrand::Rng, number: i64, epochs: &BTreeMap<Key, i64>) -> Round {
    let mut round = Round { holder: random.i64(1..=2), ..Round::default() };
    let mut in_commit = Vec::new();
    for (key, &epoch) in epochs {
        let bytes: Vec<_> = (0..random.usize(..4)).map(|_| random.u8(..)).collect();
        let mut write = put(key, epoch, 3 * number, &bytes);
        write.release = random.u8(..3) == 0;
        match random.u8(..12) {
            0 => round.writes.push(Write { change: Change::Delete, ..write }),
            1 => round.writes.push(Write { change: Change::Keep, ..write }),
            2..6 => round.writes.push(write),
            _ => {}
        }
        if random.u8(..3) == 0 {
            in_commit.push(Write { release: false, ..put(key, epoch, 3 * number + 1, &bytes) });
        }
        if random.u8(..4) == 0 {
            let force = (random.u8(..3) == 0).then_some(epoch);
            round.claims.push(Claim { key: key.clone(), sequence: 3 * number + 2, force });
        }
    }
    for (index, writes) in in_commit.chunks(2).enumerate() {
        round.commits.push(CommitRow {
            id: format!("{number}-{index}"),
            memo: "'; --".into(),
            writes: writes.into(),
        });
    }
    round
}

fn random_and_late_rounds_match_the_model(access: &Access) {
    let mut database = access.open().unwrap();
    let mut model = ModelStore::default();
    let mut random = fastrand::Rng::with_seed(1);
    let mut epochs = BTreeMap::from(["ada", "Ada", "o'\"\\é", ""].map(|user| (key(user), 0)));
    let mut rounds: Vec<Round> = Vec::new();
    let mut commits = 0;
    for number in 1..=600 {
        let is_late = number > 10 && random.u8(..5) == 0;
        let round = if is_late {
            rounds[rounds.len() - random.usize(1..10)].clone()
        } else {
            random_round(&mut random, number, &epochs)
        };
        let mut outcome = database.run(&round).unwrap();
        outcome.wanted.sort();
        assert_eq!(outcome, model.run(&round), "{round:?}");
        commits += outcome.committed.iter().filter(|has_happened| **has_happened).count();
        for (claim, claimed) in round.claims.iter().zip(outcome.claimed) {
            let (Claimed::Granted { epoch, .. } | Claimed::Held(epoch)) = claimed;
            epochs.insert(claim.key.clone(), epoch);
        }
        rounds.push(round);
    }
    assert!(commits > 50, "only {commits} commits happened");
    let mut reopened = access.open().unwrap();
    let listings: Vec<_> =
        epochs.keys().flat_map(|key| reopened.list(&key.user).unwrap()).collect();
    assert!(listings.iter().map(|it| (&it.key, &it.contents)).eq(model.records()));
}

fn store_ada(access: &Access) {
    let mut database = access.open().unwrap();
    database.run(&claim(1, &[key("ada")], 1)).unwrap();
    database
        .run(&Round {
            holder: 1,
            writes: vec![put(&key("ada"), 1, 2, b"gold")],
            ..Round::default()
        })
        .unwrap();
}

fn realms_share_nothing(access: &Access) {
    store_ada(access);
    let mut other =
        Access { realm: format!("{}-2", access.realm), ..access.clone() }.open().unwrap();
    let claimed = other.run(&claim(2, &[key("ada")], 1)).unwrap().claimed;
    assert_eq!(claimed, [Claimed::Granted { epoch: 1, contents: None }]);
    assert_eq!(access.open().unwrap().list("ada").unwrap()[0].contents.bytes, b"gold");
}

/// They all start at once on an empty database, and ask for the records in different orders.
fn racing_processes_lose_no_increment(access: &Access) {
    let race = |holder: i64| {
        let mut database = access.open().unwrap();
        let mut keys = ["a", "b", "c", "d"].map(key);
        keys.rotate_left(holder as usize);
        let mut increments = 0;
        for sequence in (0..100).step_by(2) {
            let mut round = Round { holder, ..Round::default() };
            for (key, claimed) in
                keys.iter().zip(database.run(&claim(holder, &keys, sequence)).unwrap().claimed)
            {
                if let Claimed::Granted { epoch, contents } = claimed {
                    let count = contents.map_or(0, |it| it.bytes[0]);
                    round.writes.push(put(key, epoch, sequence + 1, &[count + 1]));
                }
            }
            assert!(!database.run(&round).unwrap().written.contains(&false));
            increments += round.writes.len();
        }
        increments
    };
    let increments: usize = std::thread::scope(|scope| {
        let racers = [1, 2, 3].map(|holder| scope.spawn(move || race(holder)));
        racers.map(|racer| racer.join().unwrap()).iter().sum()
    });
    let mut database = access.open().unwrap();
    let counts = ["a", "b", "c", "d"]
        .map(|user| usize::from(database.list(user).unwrap()[0].contents.bytes[0]));
    assert_eq!(counts.iter().sum::<usize>(), increments);
}

fn failure<T>(outcome: anyhow::Result<T>) -> String {
    format!("{:#}", outcome.err().unwrap())
}

#[test]
fn a_locked_file_says_so_and_can_still_be_read() {
    let folder = tempfile::tempdir().unwrap();
    let access = file(&folder, "store.db");
    store_ada(&access);
    let frozen = rusqlite::Connection::open(folder.path().join("store.db")).unwrap();
    frozen.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut database = access.open().unwrap();
    assert!(failure(database.run(&claim(2, &[key("ada")], 1))).contains("database is locked"));
    assert_eq!(database.list("ada").unwrap()[0].epoch, 1);
}

#[test]
fn a_later_schema_is_used_and_another_file_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let access = file(&folder, "store.db");
    store_ada(&access);
    let later = rusqlite::Connection::open(folder.path().join("store.db")).unwrap();
    later
        .execute_batch("ALTER TABLE fangate_records ADD COLUMN more TEXT; PRAGMA user_version = 9")
        .unwrap();
    let claimed = access.open().unwrap().run(&claim(2, &[key("ada")], 1)).unwrap().claimed;
    assert!(matches!(claimed[..], [Claimed::Granted { epoch: 2, contents: Some(_) }]));

    let text = "not a database\n".repeat(100);
    std::fs::write(folder.path().join("notes"), &text).unwrap();
    assert!(failure(file(&folder, "notes").open()).contains("notes: file is not a database"));
    assert_eq!(std::fs::read_to_string(folder.path().join("notes")).unwrap(), text);
}

#[test]
fn a_backup_has_what_is_only_in_the_log_and_overwrites_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let access = file(&folder, "store.db");
    let mut running = access.open().unwrap();
    store_ada(&access);
    let [store, copy] = ["store.db", "copy.db"].map(|name| folder.path().join(name));
    back_up(&store, &copy).unwrap();
    let restored = Access { realm: access.realm.clone(), ..file(&folder, "copy.db") };
    assert_eq!(restored.open().unwrap().list("ada").unwrap(), running.list("ada").unwrap());
    assert!(failure(back_up(&store, &copy)).contains("never overwritten"));
}
