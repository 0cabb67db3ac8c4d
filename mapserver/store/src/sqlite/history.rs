//! The statements behind a record's history.

use rusqlite::{Connection, OptionalExtension, Result};

use super::upkeep::audit_row;
use crate::audit::{AuditRow, PAGE_ROWS};
use crate::history::HistoryQuery;

pub(super) fn find(
    connection: &Connection,
    realm: &str,
    query: &HistoryQuery,
) -> Result<Vec<AuditRow>> {
    let of_name = if query.name.is_some() { "name = ?3" } else { "?3 IS NULL" };
    let mut statement = connection.prepare(&format!(
        "SELECT kept.id, has_happened, memo, parties, kept.at, kept.number FROM (
             SELECT DISTINCT at, number, id FROM fangate_commit_parties
             WHERE realm = ?1 AND user_id = ?2 AND {of_name} AND at < ?4
             ORDER BY at DESC, number DESC, id DESC LIMIT ?5
         ) AS found CROSS JOIN fangate_commits AS kept ON kept.realm = ?1 AND kept.id = found.id"
    ))?;
    let values = (realm, &query.user, &query.name, query.end(), query.limit);
    statement.query_map(values, audit_row)?.collect()
}

/// The id after which the realm's old commits have yet to be indexed, if any have.
pub(super) fn unindexed_after(connection: &Connection, realm: &str) -> Result<Option<String>> {
    let query = "SELECT coalesce((SELECT indexed_to FROM fangate_realms WHERE realm = ?1), '')
         FROM fangate_store
         WHERE had_commits AND NOT EXISTS (SELECT 1 FROM fangate_realms WHERE realm = ?1 AND is_indexed)";
    connection.query_row(query, [realm], |row| row.get(0)).optional()
}

pub(super) fn index_page(connection: &Connection, realm: &str, after: &str) -> Result<u64> {
    let (count, last): (u32, String) = connection.query_row(
        "SELECT count(*), coalesce(max(id), '') FROM (
             SELECT id FROM fangate_commits WHERE realm = ?1 AND id > ?2 ORDER BY id LIMIT ?3
         )",
        (realm, after, PAGE_ROWS),
        |row| Ok((row.get(0)?, row.get(1)?)),
    )?;
    connection.execute(
        "INSERT OR IGNORE INTO fangate_commit_parties
         SELECT realm, value ->> 0, value ->> 1, at, coalesce(number, 0), kept.id
         FROM fangate_commits AS kept, json_each(parties)
         WHERE realm = ?1 AND kept.id > ?2 AND kept.id <= ?3",
        (realm, after, &last),
    )?;
    connection.execute(
        "INSERT INTO fangate_realms (realm, indexed_to, is_indexed) VALUES (?1, ?2, ?3)
         ON CONFLICT DO UPDATE SET indexed_to = ?2, is_indexed = is_indexed OR ?3",
        (realm, &last, count == 0),
    )?;
    Ok(count.into())
}
