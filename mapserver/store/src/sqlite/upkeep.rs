//! The statements behind pruning, copying and erasing.

use fangate_map_records::{Key, Lease, StoredMail};
use rusqlite::{Connection, OptionalExtension, Result, Row};

use super::change::execute;
use super::edits::name_of;
use super::mail::{COLUMNS, Mailboxes, mail_of};
use super::query::key_of;
use crate::audit::{AuditRow, PAGE_ROWS};
use crate::belongings::{Belongings, MAIL_PAGE_ROWS, MailPlace, keys_statement};
use crate::pruner::{BATCH_ROWS, LEASE_DAYS, Pass};

pub(super) fn keys(
    connection: &Connection,
    realm: &str,
    from: &Key,
    most: i64,
) -> Result<Vec<Key>> {
    let mut query = connection.prepare_cached(&keys_statement('?'))?;
    query.query_map((realm, &from.user, &from.name, most), key_of)?.collect()
}

pub(super) fn belongings(
    connection: &Connection,
    realm: &str,
    keys: &[Key],
) -> Result<Vec<Belongings>> {
    let mut scores = connection.prepare_cached(
        "SELECT board, score FROM fangate_scores WHERE realm = ?1 AND user_id = ?2 AND name = ?3",
    )?;
    let read = |key: &Key| {
        let rows = scores
            .query_map((realm, &key.user, &key.name), |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(Belongings {
            name: name_of(connection, realm, key)?,
            scores: rows.collect::<Result<_>>()?,
            mail: Mailboxes { connection, realm }.total(key)?,
        })
    };
    keys.iter().map(read).collect()
}

pub(super) fn mail(
    connection: &Connection,
    realm: &str,
    after: &MailPlace,
) -> Result<Vec<(MailPlace, StoredMail)>> {
    let mut query = connection.prepare_cached(&format!(
        "SELECT {COLUMNS}, arrival FROM fangate_mail
         WHERE realm = ?1 AND (user_id, name, arrival) > (?2, ?3, ?4)
         ORDER BY user_id, name, arrival LIMIT ?5"
    ))?;
    let values = (realm, &after.mailbox.user, &after.mailbox.name, after.arrival, MAIL_PAGE_ROWS);
    let rows = query.query_map(values, |row| {
        Ok((MailPlace { mailbox: key_of(row)?, arrival: row.get("arrival")? }, mail_of(row)?))
    })?;
    rows.collect()
}

pub(super) fn add_mail(connection: &Connection, realm: &str, mail: &[StoredMail]) -> Result<()> {
    let mut known = connection.prepare_cached(
        "SELECT 1 FROM fangate_mail WHERE holder = ?1 AND number = ?2 AND +realm = ?3",
    )?;
    for mail in mail {
        if !known.exists((mail.id.holder, mail.id.number, realm))? {
            Mailboxes { connection, realm }.insert(mail)?;
        }
    }
    Ok(())
}

pub(super) fn empty_mailbox(connection: &Connection, realm: &str, key: &Key) -> Result<()> {
    execute(
        connection,
        "DELETE FROM fangate_mail WHERE realm = ?1 AND user_id = ?2 AND name = ?3",
        (realm, &key.user, &key.name),
    )
}

pub(super) fn rewrite_mail(connection: &Connection, realm: &str, mail: &StoredMail) -> Result<()> {
    let StoredMail { id, sender, bytes, .. } = mail;
    execute(
        connection,
        "UPDATE fangate_mail SET sender_user = ?4, sender_name = ?5, bytes = ?6
         WHERE +realm = ?1 AND holder = ?2 AND number = ?3",
        (realm, id.holder, id.number, &sender.user, &sender.name, &**bytes),
    )
}

pub(super) fn last_id(connection: &Connection, realm: &str) -> Result<i64> {
    connection.query_row(
        "SELECT coalesce(max(last_id), 0) FROM fangate_realms WHERE realm = ?1",
        [realm],
        |row| row.get(0),
    )
}

pub(super) fn reserve_ids(connection: &Connection, realm: &str, last_id: i64) -> Result<()> {
    execute(
        connection,
        "INSERT INTO fangate_realms (realm, last_id) VALUES (?1, ?2)
         ON CONFLICT DO UPDATE SET last_id = max(last_id, ?2)",
        (realm, last_id),
    )
}

pub(super) fn leases(connection: &Connection, realm: &str) -> Result<Vec<Lease>> {
    connection
        .prepare("SELECT holder, counter FROM fangate_leases WHERE realm = ?1 ORDER BY holder")?
        .query_map([realm], |row| Ok(Lease { holder: row.get(0)?, counter: row.get(1)? }))?
        .collect()
}

pub(super) fn audit(connection: &Connection, realm: &str, after: &str) -> Result<Vec<AuditRow>> {
    let mut query = connection.prepare_cached(
        "SELECT id, has_happened, memo, parties, at, number FROM fangate_commits
         WHERE realm = ?1 AND id > ?2 ORDER BY id LIMIT ?3",
    )?;
    query.query_map((realm, after, PAGE_ROWS), audit_row)?.collect()
}

pub(super) fn audit_row(row: &Row) -> Result<AuditRow> {
    Ok(AuditRow {
        id: row.get(0)?,
        has_happened: row.get(1)?,
        memo: row.get(2)?,
        parties: row.get(3)?,
        at: row.get(4)?,
        number: row.get(5)?,
    })
}

pub(super) fn add_to_audit(connection: &Connection, realm: &str, rows: &[AuditRow]) -> Result<()> {
    let mut insert = connection.prepare_cached(
        "INSERT INTO fangate_commits (realm, id, has_happened, memo, parties, at, number)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO NOTHING",
    )?;
    for AuditRow { id, has_happened, memo, parties, at, number } in rows {
        insert.execute((realm, id, has_happened, memo, parties, at, number))?;
    }
    let highest = rows.iter().filter_map(|row| row.number).max();
    connection
        .execute("UPDATE fangate_store SET last_commit = ?1 WHERE last_commit < ?1", [highest])?;
    Ok(())
}

pub(super) fn rewrite_audit(connection: &Connection, realm: &str, rows: &[AuditRow]) -> Result<()> {
    let mut update = connection.prepare_cached(
        "UPDATE fangate_commits SET memo = ?3, parties = ?4 WHERE realm = ?1 AND id = ?2",
    )?;
    rows.iter()
        .try_for_each(|row| update.execute((realm, &row.id, &row.memo, &row.parties)).map(drop))
}

pub(super) fn prune(connection: &Connection, realm: &str) -> Result<Pass> {
    connection.execute(
        "INSERT INTO fangate_realms (realm) VALUES (?1) ON CONFLICT DO NOTHING",
        [realm],
    )?;
    let due = connection.query_row(
        "SELECT pruned_to, datetime('now', -audit_days || ' days') FROM fangate_realms
         WHERE realm = ?1 AND (pruned_at IS NULL OR pruned_at < datetime('now', '-1 day'))",
        [realm],
        |row| Ok((row.get::<_, String>(0)?, row.get::<_, Option<String>>(1)?)),
    );
    let Some((after, oldest_kept)) = due.optional()? else { return Ok(Pass::Finished) };
    let last: Option<String> = connection.query_row(
        "SELECT max(id) FROM (
             SELECT id FROM fangate_commits WHERE realm = ?1 AND id > ?2 AND ?4 IS NOT NULL
             ORDER BY id LIMIT ?3
         )",
        (realm, &after, BATCH_ROWS, &oldest_kept),
        |row| row.get(0),
    )?;
    let Some(last) = last else {
        connection.execute(
            "DELETE FROM fangate_leases WHERE realm = ?1 AND renewed_at < datetime('now', -?2 || ' days')",
            (realm, LEASE_DAYS),
        )?;
        connection.execute(
            "DELETE FROM fangate_bulletins
             WHERE realm = ?1 AND edited_at < datetime('now', -?2 || ' days')
                 AND holder NOT IN (SELECT holder FROM fangate_leases WHERE realm = ?1)",
            (realm, LEASE_DAYS),
        )?;
        connection.execute(
            "UPDATE fangate_realms SET pruned_to = '', pruned_at = CURRENT_TIMESTAMP WHERE realm = ?1",
            [realm],
        )?;
        return Ok(Pass::Finished);
    };
    connection.execute(
        "DELETE FROM fangate_commits WHERE realm = ?1 AND id > ?2 AND id <= ?3 AND at < ?4",
        (realm, &after, &last, &oldest_kept),
    )?;
    connection
        .execute("UPDATE fangate_realms SET pruned_to = ?2 WHERE realm = ?1", (realm, &last))?;
    Ok(Pass::Unfinished)
}
