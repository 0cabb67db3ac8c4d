//! Brings the tables up to date, and checks that the role may use them.

use anyhow::{Context, Result, bail};
use tokio_postgres::error::SqlState;

use super::session::{Session, sql_state};

/// Each migration only adds to those before it, so an earlier release runs on a later schema.
const MIGRATIONS: &[&str] = &[
    include_str!("schema-1.sql"),
    concat!(
        include_str!("schema-2/records.sql"),
        include_str!("schema-2/mail.sql"),
        include_str!("schema-2/lookups.sql"),
        include_str!("schema-2/history.sql"),
        include_str!("schema-2/rights.sql"),
    ),
];
/// The advisory lock that a migration holds: "fangate" in ASCII.
const MIGRATION_LOCK: i64 = 0x66_61_6e_67_61_74_65;
/// Running maps queue behind a migration that waits for a table, so it soon gives way and tries again.
/// It must wait longer than the second after which PostgreSQL cancels an autovacuum in its way.
const LOCK_TIMEOUT: &str = "1200ms";
const ATTEMPTS: u32 = 4;

/// What a map must be allowed to do with each table.
const RIGHTS: &[(&str, &[&str])] = &[
    ("fangate_schema", &["SELECT"]),
    ("fangate_store", &["SELECT"]),
    ("fangate_realms", &["SELECT", "INSERT", "UPDATE"]),
    ("fangate_records", &["SELECT", "INSERT", "UPDATE", "DELETE"]),
    ("fangate_online", &["SELECT", "INSERT", "UPDATE", "DELETE"]),
    ("fangate_commits", &["SELECT", "INSERT"]),
    ("fangate_commit_parties", &["SELECT", "INSERT", "DELETE"]),
    ("fangate_leases", &["SELECT", "INSERT", "UPDATE"]),
    ("fangate_mail", &["SELECT", "INSERT", "UPDATE", "DELETE"]),
    ("fangate_mailboxes", &["SELECT", "INSERT", "UPDATE", "DELETE"]),
    ("fangate_names", &["SELECT", "INSERT", "UPDATE", "DELETE"]),
    ("fangate_scores", &["SELECT", "INSERT", "UPDATE", "DELETE"]),
    ("fangate_score_counts", &["SELECT", "INSERT", "UPDATE", "DELETE"]),
    ("fangate_bulletins", &["SELECT", "INSERT", "UPDATE"]),
];

/// Migrates the schema if it is out of date. A role that may not create tables can use a schema that is
/// up to date.
pub(super) fn prepare(session: &Session) -> Result<()> {
    let version = match version(session) {
        Err(error) if sql_state(&error) == Some(&SqlState::INSUFFICIENT_PRIVILEGE) => {
            check_rights(session)?;
            return Err(error);
        }
        version => version?,
    };
    for (index, migration) in MIGRATIONS.iter().enumerate().skip(version) {
        migrate(session, index + 1, migration)?;
    }
    check_rights(session)
}

fn version(session: &Session) -> Result<usize> {
    match session.query_one("SELECT coalesce(max(version), 0) FROM fangate_schema", &[]) {
        Err(error) if sql_state(&error) == Some(&SqlState::UNDEFINED_TABLE) => Ok(0),
        row => Ok(usize::try_from(row?.try_get::<_, i32>(0)?)?),
    }
}

fn migrate(session: &Session, version: usize, migration: &str) -> Result<()> {
    let statement = format!(
        "DO $migration$ BEGIN
             PERFORM set_config('synchronous_commit', 'on', true);
             PERFORM pg_advisory_xact_lock({MIGRATION_LOCK});
             PERFORM set_config('lock_timeout', '{LOCK_TIMEOUT}', true);
             CREATE TABLE IF NOT EXISTS fangate_schema (version integer PRIMARY KEY);
             INSERT INTO fangate_schema VALUES ({version}) ON CONFLICT DO NOTHING;
             IF FOUND THEN
                 {migration}
             END IF;
         END $migration$"
    );
    let mut attempts = 0;
    loop {
        let Err(error) = session.query(&statement, &[]) else { return Ok(()) };
        attempts += 1;
        let advice = match sql_state(&error) {
            Some(&SqlState::LOCK_NOT_AVAILABLE) if attempts < ATTEMPTS => continue,
            Some(&SqlState::LOCK_NOT_AVAILABLE) => {
                " while a long transaction, such as pg_dump's, uses fangate_commits; try again after it"
            }
            Some(&SqlState::INSUFFICIENT_PRIVILEGE | &SqlState::INVALID_SCHEMA_NAME) => {
                " as this role; run `fangate store migrate` once as a role that may create tables and owns those that exist"
            }
            // The functions set `plan_cache_mode`, which an older server does not know.
            Some(&SqlState::UNDEFINED_OBJECT) => {
                " on this server; it must be PostgreSQL 12 or later"
            }
            _ => "",
        };
        return Err(error)
            .with_context(|| format!("cannot bring the tables to version {version}{advice}"));
    }
}

fn check_rights(session: &Session) -> Result<()> {
    let needed =
        RIGHTS.iter().flat_map(|(table, rights)| rights.iter().map(move |right| (*table, *right)));
    let (tables, rights): (Vec<&str>, Vec<&str>) = needed.unzip();
    let grants = session.query(
        "SELECT format('GRANT %s ON %s TO %I;', string_agg(what, ', '), name, current_user)
         FROM unnest($1, $2) AS needed (name, what)
         WHERE NOT has_table_privilege(to_regclass(name), what) GROUP BY name
         UNION ALL
         SELECT format('GRANT USAGE ON fangate_commit_numbers TO %I;', current_user)
         WHERE NOT has_sequence_privilege(to_regclass('fangate_commit_numbers'), 'USAGE')",
        &[&tables, &rights],
    )?;
    if grants.is_empty() {
        return Ok(());
    }
    let grants: Vec<&str> = grants.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?;
    bail!("the role lacks rights; have the tables' owner run: {}", grants.join(" "))
}
