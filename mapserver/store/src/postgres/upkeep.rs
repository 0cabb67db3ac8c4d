//! The statements behind pruning, copying and erasing.

use anyhow::Result;
use fangate_map_records::{Key, Lease};
use tokio_postgres::Row;

use super::change::column;
use super::key_of;
use super::session::Session;
use crate::audit::{AuditRow, PAGE_ROWS};
use crate::pruner::{BATCH_ROWS, LEASE_DAYS, Pass};

pub(super) fn keys(session: &Session, realm: &str, from: &Key, most: i64) -> Result<Vec<Key>> {
    let rows = session.query(
        "SELECT user_id, name FROM fangate_records
         WHERE realm = $1 AND (user_id, name) >= ($2, $3) ORDER BY user_id, name LIMIT $4",
        &[&realm, &&*from.user, &&*from.name, &most],
    )?;
    rows.iter().map(key_of).collect()
}

pub(super) fn leases(session: &Session, realm: &str) -> Result<Vec<Lease>> {
    let rows = session.query(
        "SELECT holder, counter FROM fangate_leases WHERE realm = $1 ORDER BY holder",
        &[&realm],
    )?;
    rows.iter().map(|row| Ok(Lease { holder: row.try_get(0)?, counter: row.try_get(1)? })).collect()
}

pub(super) fn audit(session: &Session, realm: &str, after: &str) -> Result<Vec<AuditRow>> {
    let rows = session.query(
        "SELECT id, has_happened, memo, parties::text,
             to_char(at AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.US'), number
         FROM fangate_commits WHERE realm = $1 AND id > $2 ORDER BY id LIMIT $3",
        &[&realm, &after, &PAGE_ROWS],
    )?;
    let read = |row: &Row| {
        Ok(AuditRow {
            id: row.try_get(0)?,
            has_happened: row.try_get(1)?,
            memo: row.try_get(2)?,
            parties: row.try_get(3)?,
            at: row.try_get(4)?,
            number: row.try_get(5)?,
        })
    };
    rows.iter().map(read).collect()
}

pub(super) fn add_to_audit(session: &Session, realm: &str, rows: &[AuditRow]) -> Result<()> {
    if let Some(highest) = rows.iter().filter_map(|row| row.number).max() {
        session.query(
            "SELECT setval('fangate_commit_numbers', $1) WHERE nextval('fangate_commit_numbers') < $1",
            &[&highest],
        )?;
    }
    // An earlier release let a NUL into a memo in SQLite, and PostgreSQL's text cannot hold one.
    let memos = column(rows, |row| row.memo.replace('\0', "\\0"));
    session.query(
        "INSERT INTO fangate_commits (realm, id, has_happened, memo, parties, at, number)
         SELECT $1, id, has_happened, memo, parties::jsonb, at::timestamp AT TIME ZONE 'UTC', number
         FROM fangate_be_durable_2(),
             unnest($2, $3, $4, $5, $6, $7) AS list (id, has_happened, memo, parties, at, number)
         ON CONFLICT DO NOTHING",
        &[
            &realm,
            &column(rows, |row| &*row.id),
            &column(rows, |row| row.has_happened),
            &column(&memos, String::as_str),
            &column(rows, |row| &*row.parties),
            &column(rows, |row| &*row.at),
            &column(rows, |row| row.number),
        ],
    )?;
    Ok(())
}

pub(super) fn rewrite_audit(session: &Session, realm: &str, rows: &[AuditRow]) -> Result<()> {
    session.query(
        "UPDATE fangate_commits AS kept SET memo = list.memo, parties = list.parties::jsonb
         FROM fangate_be_durable_2(), unnest($2, $3, $4) AS list (id, memo, parties)
         WHERE kept.realm = $1 AND kept.id = ANY ($2) AND kept.id = list.id",
        &[
            &realm,
            &column(rows, |row| &*row.id),
            &column(rows, |row| &*row.memo),
            &column(rows, |row| &*row.parties),
        ],
    )?;
    Ok(())
}

pub(super) fn prune(session: &Session, realm: &str) -> Result<Pass> {
    session.query(
        "INSERT INTO fangate_realms (realm) VALUES ($1) ON CONFLICT DO NOTHING",
        &[&realm],
    )?;
    // A process that finds another at work leaves the pass to that one.
    let rows = session.query(
        "WITH due AS (
             SELECT pruned_to, now() - audit_days * interval '1 day' AS oldest_kept FROM fangate_realms
             WHERE realm = $1 AND (pruned_at IS NULL OR pruned_at < now() - interval '1 day')
             FOR UPDATE SKIP LOCKED
         ), batch AS (
             SELECT id, at FROM fangate_commits
             WHERE realm = $1 AND id > (SELECT pruned_to FROM due WHERE oldest_kept IS NOT NULL)
             ORDER BY id LIMIT $2
         ), old_commits AS (
             DELETE FROM fangate_commits
             WHERE realm = $1 AND id = ANY (ARRAY(SELECT id FROM batch, due WHERE at < oldest_kept))
         ), old_leases AS (
             DELETE FROM fangate_leases
             WHERE realm = $1 AND renewed_at < now() - $3 * interval '1 day'
                 AND EXISTS (SELECT FROM due) AND NOT EXISTS (SELECT FROM batch)
         )
         UPDATE fangate_realms
         SET pruned_to = coalesce((SELECT max(id) FROM batch), ''),
             pruned_at = CASE WHEN EXISTS (SELECT FROM batch) THEN pruned_at ELSE now() END
         WHERE realm = $1 AND EXISTS (SELECT FROM due)
         RETURNING pruned_to <> ''",
        &[&realm, &BATCH_ROWS, &LEASE_DAYS],
    )?;
    let has_more = rows.first().map_or(Ok(false), |row| row.try_get(0))?;
    Ok(if has_more { Pass::Unfinished } else { Pass::Finished })
}
