//! A file that the maps of one host share. Each round is one transaction.

mod round;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fangate_map_world::storage::{Contents, Key, Outcome, Round};
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::{Database, Listing};

/// Each only adds to those before it, so an earlier release runs on a later schema.
const MIGRATIONS: &[&str] = &[include_str!("schema-1.sql")];
/// How long it waits for another process's transaction.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);
const LOCK_RETRY: Duration = Duration::from_millis(1);

pub(crate) struct Sqlite {
    connection: Connection,
    realm: String,
}

impl Sqlite {
    pub fn open(path: &Path, realm: &str) -> Result<Self> {
        let mut connection = Connection::open(path)?;
        // SQLite's own handler backs off to 100 ms, and then loses every race with a busy map.
        connection.busy_handler(Some(|tries| {
            std::thread::sleep(LOCK_RETRY);
            LOCK_RETRY * (tries as u32) < LOCK_TIMEOUT
        }))?;
        use_write_ahead_log(&connection)?;
        connection.pragma_update(None, "synchronous", "FULL")?;
        migrate(&mut connection)?;
        Ok(Self { connection, realm: realm.to_owned() })
    }
}

/// Two processes that both start on a new file can meet here, and SQLite then calls no busy handler.
fn use_write_ahead_log(connection: &Connection) -> rusqlite::Result<()> {
    let deadline = Instant::now() + LOCK_TIMEOUT;
    loop {
        let outcome = connection.pragma_update(None, "journal_mode", "WAL");
        let code = outcome.as_ref().err().and_then(rusqlite::Error::sqlite_error_code);
        if code != Some(ErrorCode::DatabaseBusy) || Instant::now() >= deadline {
            return outcome;
        }
        std::thread::sleep(LOCK_RETRY);
    }
}

fn schema_version(connection: &Connection) -> rusqlite::Result<usize> {
    connection.pragma_query_value(None, "user_version", |row| Ok(row.get::<_, u32>(0)? as usize))
}

fn migrate(connection: &mut Connection) -> rusqlite::Result<()> {
    if schema_version(connection)? >= MIGRATIONS.len() {
        return Ok(());
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for (index, migration) in MIGRATIONS.iter().enumerate().skip(schema_version(&transaction)?) {
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", index as u32 + 1)?;
    }
    transaction.commit()
}

impl Database for Sqlite {
    fn run(&mut self, round: &Round) -> Result<Outcome> {
        // A round that only asks who wants its records takes no lock.
        let behaviour = if round.is_empty() {
            TransactionBehavior::Deferred
        } else {
            TransactionBehavior::Immediate
        };
        let transaction = self.connection.transaction_with_behavior(behaviour)?;
        let outcome = round::run(&transaction, &self.realm, round)?;
        transaction.commit()?;
        Ok(outcome)
    }

    fn list(&mut self, user: &str) -> Result<Vec<Listing>> {
        let mut query = self.connection.prepare_cached(
            "SELECT name, epoch, NOT is_free, place, bytes FROM fangate_records
             WHERE realm = ?1 AND user_id = ?2 AND bytes IS NOT NULL ORDER BY name",
        )?;
        let listings = query.query_map((&self.realm, user), |row| {
            Ok(Listing {
                key: Key { user: user.into(), name: row.get(0)? },
                epoch: row.get(1)?,
                is_held: row.get(2)?,
                contents: Contents { place: row.get(3)?, bytes: row.get(4)? },
            })
        })?;
        Ok(listings.collect::<Result<_, _>>()?)
    }
}

/// Copies a store as it is at one instant into a new file, while maps go on writing to it.
pub fn back_up(store: &Path, copy: &Path) -> Result<()> {
    ensure!(
        copy.symlink_metadata().is_err(),
        "{} exists, and is never overwritten",
        copy.display()
    );
    let name = copy.to_str().context("the name of the copy must be UTF-8")?;
    let write = || -> Result<()> {
        let connection = Connection::open_with_flags(store, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        connection.execute("VACUUM INTO ?1", [name])?;
        Ok(std::fs::File::open(copy)?.sync_all()?)
    };
    write().with_context(|| format!("cannot copy {} to {name}", store.display()))
}
