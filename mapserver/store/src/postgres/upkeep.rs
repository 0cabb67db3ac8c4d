//! The statements behind pruning, copying and erasing.

use anyhow::Result;
use fangate_map_records::{Key, Lease, Name, StoredMail};
use tokio_postgres::Row;

use super::key_of;
use super::mail::mail_of;
use super::session::Session;
use super::statement::column;
use crate::audit::{AuditRow, PAGE_ROWS, without_nul};
use crate::belongings::{Belongings, MAIL_PAGE_ROWS, MailPlace, keys_statement};
use crate::pruner::{BATCH_ROWS, LEASE_DAYS, Pass};
use crate::words::Word;

pub(super) fn keys(session: &Session, realm: &str, from: &Key, most: i64) -> Result<Vec<Key>> {
    let rows = session.query(&keys_statement('$'), &[&realm, &&*from.user, &&*from.name, &most])?;
    rows.iter().map(key_of).collect()
}

pub(super) fn belongings(session: &Session, realm: &str, keys: &[Key]) -> Result<Vec<Belongings>> {
    let rows = session.query(
        "SELECT named.*, scored.*, coalesce((
             SELECT total FROM fangate_mailboxes WHERE (realm, user_id, name) = ($1, asked.user_id, asked.name)
         ), 0) AS mail
         FROM unnest($2, $3) WITH ORDINALITY AS asked (user_id, name, number) LEFT JOIN LATERAL (
             SELECT kind, folded, spelling FROM fangate_names
             WHERE (realm, user_id, name) = ($1, asked.user_id, asked.name) LIMIT 1
         ) AS named ON true, LATERAL (
             SELECT coalesce(array_agg(board), '{}') AS boards, coalesce(array_agg(score), '{}') AS scores
             FROM fangate_scores WHERE (realm, user_id, name) = ($1, asked.user_id, asked.name)
         ) AS scored ORDER BY number",
        &[&realm, &column(keys, |key| &*key.user), &column(keys, |key| &*key.name)],
    )?;
    let read = |row: &Row| {
        let name = match row.try_get("kind")? {
            Some(kind) => Some(Name {
                kind,
                folded: row.try_get("folded")?,
                spelling: row.try_get("spelling")?,
            }),
            None => None,
        };
        let boards: Vec<String> = row.try_get("boards")?;
        let scores = boards.into_iter().zip(row.try_get::<_, Vec<i64>>("scores")?).collect();
        Ok(Belongings { name, scores, mail: row.try_get("mail")? })
    };
    rows.iter().map(read).collect()
}

pub(super) fn mail(
    session: &Session,
    realm: &str,
    after: &MailPlace,
) -> Result<Vec<(MailPlace, StoredMail)>> {
    let rows = session.query(
        "SELECT * FROM fangate_mail WHERE realm = $1 AND (user_id, name, arrival) > ($2, $3, $4)
         ORDER BY user_id, name, arrival LIMIT $5",
        &[&realm, &&*after.mailbox.user, &&*after.mailbox.name, &after.arrival, &MAIL_PAGE_ROWS],
    )?;
    let read = |row: &Row| {
        Ok((MailPlace { mailbox: key_of(row)?, arrival: row.try_get("arrival")? }, mail_of(row)?))
    };
    rows.iter().map(read).collect()
}

pub(super) fn add_mail(session: &Session, realm: &str, mail: &[StoredMail]) -> Result<()> {
    session.query(
        "INSERT INTO fangate_mail
             (realm, user_id, name, holder, number, sender_user, sender_name, kind, returned, bytes)
         SELECT $1, user_id, name, holder, number, sender_user, sender_name, kind, returned, bytes
         FROM fangate_be_durable_2(), unnest($2, $3, $4, $5, $6, $7, $8, $9, $10) WITH ORDINALITY
             AS list (user_id, name, holder, number, sender_user, sender_name, kind, returned, bytes, place)
         WHERE $1 <> ALL (ARRAY(
             SELECT realm FROM fangate_mail WHERE (holder, number) = (list.holder, list.number)
         )) ORDER BY place",
        &[
            &realm,
            &column(mail, |mail| &*mail.mailbox.user),
            &column(mail, |mail| &*mail.mailbox.name),
            &column(mail, |mail| mail.id.holder),
            &column(mail, |mail| mail.id.number),
            &column(mail, |mail| &*mail.sender.user),
            &column(mail, |mail| &*mail.sender.name),
            &column(mail, |mail| mail.kind.word()),
            &column(mail, |mail| mail.returned.map(Word::word)),
            &column(mail, |mail| &*mail.bytes),
        ],
    )?;
    Ok(())
}

pub(super) fn empty_mailbox(session: &Session, realm: &str, key: &Key) -> Result<()> {
    session.query(
        "DELETE FROM fangate_mail USING fangate_be_durable_2()
         WHERE (realm, user_id, name) = ($1, $2, $3)",
        &[&realm, &&*key.user, &&*key.name],
    )?;
    Ok(())
}

pub(super) fn rewrite_mail(session: &Session, realm: &str, mail: &StoredMail) -> Result<()> {
    let StoredMail { id, sender, bytes, .. } = mail;
    session.query(
        "UPDATE fangate_mail SET sender_user = $4, sender_name = $5, bytes = $6
         FROM fangate_be_durable_2(), fangate_lock_realm_2($1)
         WHERE (realm, holder, number) = ($1, $2, $3)",
        &[&realm, &id.holder, &id.number, &&*sender.user, &&*sender.name, &&**bytes],
    )?;
    Ok(())
}

pub(super) fn last_id(session: &Session, realm: &str) -> Result<i64> {
    let statement = "SELECT coalesce(max(last_id), 0) FROM fangate_realms WHERE realm = $1";
    Ok(session.query_one(statement, &[&realm])?.try_get(0)?)
}

pub(super) fn reserve_ids(session: &Session, realm: &str, last_id: i64) -> Result<()> {
    session.query(
        "INSERT INTO fangate_realms AS known (realm, last_id) SELECT $1, $2 FROM fangate_be_durable_2()
         ON CONFLICT (realm) DO UPDATE SET last_id = greatest(known.last_id, $2)",
        &[&realm, &last_id],
    )?;
    Ok(())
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
    rows.iter().map(audit_row).collect()
}

pub(super) fn audit_row(row: &Row) -> Result<AuditRow> {
    Ok(AuditRow {
        id: row.try_get(0)?,
        has_happened: row.try_get(1)?,
        memo: row.try_get(2)?,
        parties: row.try_get(3)?,
        at: row.try_get(4)?,
        number: row.try_get(5)?,
    })
}

pub(super) fn add_to_audit(session: &Session, realm: &str, rows: &[AuditRow]) -> Result<()> {
    if let Some(highest) = rows.iter().filter_map(|row| row.number).max() {
        session.query(
            "SELECT setval('fangate_commit_numbers', $1) WHERE nextval('fangate_commit_numbers') < $1",
            &[&highest],
        )?;
    }
    // An earlier release let a NUL into a memo in SQLite, and PostgreSQL's text cannot hold one.
    let memos = column(rows, |row| without_nul(&row.memo));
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
         ), old_bulletins AS (
             DELETE FROM fangate_bulletins
             WHERE realm = $1 AND edited_at < now() - $3 * interval '1 day'
                 AND holder NOT IN (
                     SELECT holder FROM fangate_leases
                     WHERE realm = $1 AND renewed_at >= now() - $3 * interval '1 day'
                 )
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
