//! Tells a store from any other SQLite file, and brings its tables up to date.

use anyhow::{Result, ensure};
use rusqlite::{Connection, TransactionBehavior};

/// Each migration only adds to those before it, so an earlier release runs on a later schema. A table
/// that it creates shows that it has run, since other tools may change the file's `user_version`.
const MIGRATIONS: &[(&str, &str)] = &[
    ("fangate_records", include_str!("schema-1.sql")),
    ("fangate_store", include_str!("schema-2.sql")),
];

/// How many of the migrations have run.
pub(super) fn version(connection: &Connection) -> rusqlite::Result<usize> {
    let mut query = connection.prepare("SELECT 1 FROM sqlite_schema WHERE name = ?1")?;
    for (index, (table, _)) in MIGRATIONS.iter().enumerate() {
        if !query.exists([table])? {
            return Ok(index);
        }
    }
    Ok(MIGRATIONS.len())
}

/// Fails unless the file is a store or empty. It changes nothing.
pub(super) fn check_is_ours(connection: &Connection) -> Result<()> {
    // One statement sees one state, also while another process is creating the tables.
    let is_ours: bool = connection.query_row(
        "SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'fangate_records')
             OR NOT EXISTS (SELECT 1 FROM sqlite_schema) AND user_version = 0
         FROM pragma_user_version",
        [],
        |row| row.get(0),
    )?;
    ensure!(
        is_ours,
        "it is another program's SQLite file, without the table fangate_records; give `store` a file of its own"
    );
    Ok(())
}

pub(super) fn migrate(connection: &mut Connection) -> rusqlite::Result<()> {
    if version(connection)? == MIGRATIONS.len() {
        return Ok(());
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for (index, (_, migration)) in (0u32..).zip(MIGRATIONS).skip(version(&transaction)?) {
        transaction.execute_batch(migration)?;
        let user_version: i64 =
            transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if user_version == i64::from(index) {
            transaction.pragma_update(None, "user_version", index + 1)?;
        }
    }
    transaction.commit()
}
