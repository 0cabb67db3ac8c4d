//! The statements behind a record's history.

use anyhow::Result;

use super::session::Session;
use super::upkeep::audit_row;
use crate::audit::{AuditRow, PAGE_ROWS};
use crate::history::HistoryQuery;

pub(super) fn find(session: &Session, realm: &str, query: &HistoryQuery) -> Result<Vec<AuditRow>> {
    let of_name = if query.name.is_some() { "name = $3" } else { "$3 = ''" };
    let statement = format!(
        "SELECT kept.* FROM (
             SELECT DISTINCT at, number, id FROM fangate_commit_parties
             WHERE realm = $1 AND user_id = $2 AND {of_name} AND at < $4::timestamp AT TIME ZONE 'UTC'
             ORDER BY at DESC, number DESC, id DESC LIMIT $5
         ) AS found, LATERAL (
             SELECT id, has_happened, memo, parties::text,
                 to_char(at AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.US'), number
             FROM fangate_commits WHERE realm = $1 AND id = found.id OFFSET 0
         ) AS kept"
    );
    let name = query.name.as_deref().unwrap_or_default();
    let limit = i64::from(query.limit);
    let rows = session.query(&statement, &[&realm, &&*query.user, &name, &query.end(), &limit])?;
    rows.iter().map(audit_row).collect()
}

pub(super) fn index_page(session: &Session, realm: &str) -> Result<u64> {
    // This only reads, so that a role without the right to write can use an index that is complete.
    let due = session.query(
        "SELECT coalesce((SELECT indexed_to FROM fangate_realms WHERE realm = $1), '') FROM fangate_store
         WHERE had_commits AND NOT EXISTS (SELECT FROM fangate_realms WHERE realm = $1 AND is_indexed)",
        &[&realm],
    )?;
    let Some(due) = due.first() else { return Ok(0) };
    let after: &str = due.try_get(0)?;
    let row = session.query_one(
        "WITH page AS (
             SELECT * FROM fangate_commits WHERE realm = $1 AND id > $2 ORDER BY id LIMIT $3
         ), added AS (
             INSERT INTO fangate_commit_parties
             SELECT realm, party ->> 0, party ->> 1, at, coalesce(number, 0), id
             FROM page, jsonb_array_elements(parties) AS party ON CONFLICT DO NOTHING
         )
         INSERT INTO fangate_realms AS known (realm, indexed_to, is_indexed)
         SELECT $1, coalesce(max(id), ''), count(*) = 0 FROM page
         ON CONFLICT (realm) DO UPDATE
         SET indexed_to = excluded.indexed_to, is_indexed = known.is_indexed OR excluded.is_indexed
         RETURNING (SELECT count(*) FROM page)",
        &[&realm, &after, &PAGE_ROWS],
    )?;
    Ok(row.try_get::<_, i64>(0)?.try_into()?)
}
