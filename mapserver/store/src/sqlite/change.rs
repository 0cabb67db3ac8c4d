//! The statements that change a realm. The caller has begun a transaction.

use fangate_map_records::{
    Change, Claim, Claimed, CommitRow, Hold, Holder, IfHeld, Key, Lease, Renewal, Write, Written,
};
use rusqlite::{Connection, OptionalExtension, Params, Result, Row};

use super::edits::{self, Editor};
use super::mail::{Mailboxes, Moves};
use super::query::{contents_of, lease_counter};
use crate::audit::Description;
use crate::backend::{Answer, Batch, Request};

/// Who has a record.
struct Ownership {
    holder: Holder,
    epoch: i64,
    sequence: i64,
    is_free: bool,
}

struct Records<'a> {
    connection: &'a Connection,
    realm: &'a str,
    holder: Holder,
    expired: &'a [Lease],
    moves: Moves<'a>,
    /// The highest sequence number among the holder's claims. It is read at the batch's first claim, and
    /// written once at the batch's end.
    last_claim: Option<i64>,
}

pub(super) fn run(connection: &Connection, realm: &str, batch: Batch) -> Result<Vec<Answer>> {
    let Batch { holder, expired, requests } = batch;
    let mut records =
        Records { connection, realm, holder, expired, moves: Moves::default(), last_claim: None };
    let mut editor = Editor::new(connection, realm, holder);
    let mut answers = Vec::with_capacity(requests.len());
    for request in requests {
        if !matches!(request, Request::Write(_) | Request::Commit(_)) {
            // The writes and commits are over, and their mail moves before anything else happens.
            records.move_mail()?;
        }
        answers.push(match *request {
            Request::Write(write) => Answer::Written(records.write(write)?),
            Request::Commit(commit) => Answer::Committed(records.commit(commit)?),
            Request::Edit(edit) => Answer::Edited(editor.edit(edit)?),
            Request::Ids(count) => Answer::FirstId(edits::take_ids(connection, realm, count)?),
            Request::Claim(claim) => Answer::Claimed(records.claim(claim)?),
        });
    }
    records.move_mail()?;
    records.write_last_claim()?;
    editor.finish()?;
    Ok(answers)
}

pub(super) fn name_game(connection: &Connection, realm: &str, game: &str) -> Result<()> {
    execute(
        connection,
        "INSERT INTO fangate_realms (realm, game) VALUES (?1, ?2)
         ON CONFLICT DO UPDATE SET game = coalesce(game, ?2)",
        (realm, game),
    )
}

pub(super) fn renew(
    connection: &Connection,
    realm: &str,
    renewal: &Renewal,
) -> Result<Vec<Option<i64>>> {
    execute(
        connection,
        "INSERT INTO fangate_leases (realm, holder, counter) VALUES (?1, ?2, ?3)
         ON CONFLICT DO UPDATE SET counter = ?3, renewed_at = CURRENT_TIMESTAMP WHERE counter < ?3",
        (realm, renewal.holder, renewal.counter),
    )?;
    renewal.watched.iter().map(|holder| lease_counter(connection, realm, *holder)).collect()
}

pub(super) fn refuse(connection: &Connection, realm: &str, commit: &CommitRow) -> Result<bool> {
    if let Some(has_happened) = outcome_of(connection, realm, &commit.id)? {
        return Ok(has_happened);
    }
    add_to_audit(connection, realm, &commit.id, false, &Description::of_refused(commit))?;
    Ok(false)
}

pub(super) fn execute(connection: &Connection, statement: &str, values: impl Params) -> Result<()> {
    connection.prepare_cached(statement)?.execute(values).map(drop)
}

fn outcome_of(connection: &Connection, realm: &str, id: &str) -> Result<Option<bool>> {
    connection
        .prepare_cached("SELECT has_happened FROM fangate_commits WHERE realm = ?1 AND id = ?2")?
        .query_row((realm, id), |row| row.get(0))
        .optional()
}

pub(super) fn add_to_audit(
    connection: &Connection,
    realm: &str,
    id: &str,
    has_happened: bool,
    description: &Description,
) -> Result<()> {
    execute(connection, "UPDATE fangate_store SET last_commit = last_commit + 1", ())?;
    execute(
        connection,
        "INSERT INTO fangate_commits (realm, id, has_happened, memo, parties, number)
         VALUES (?1, ?2, ?3, ?4, ?5, (SELECT last_commit FROM fangate_store))",
        (realm, id, has_happened, &description.memo, &description.parties),
    )
}

impl<'a> Records<'a> {
    fn mailboxes(&self) -> Mailboxes<'a> {
        Mailboxes { connection: self.connection, realm: self.realm }
    }

    fn move_mail(&mut self) -> Result<()> {
        self.mailboxes().apply(std::mem::take(&mut self.moves), self.holder)
    }

    fn ownership(&self, key: &Key) -> Result<Option<Ownership>> {
        let mut query = self.connection.prepare_cached(
            "SELECT holder, epoch, sequence, is_free FROM fangate_records
             WHERE realm = ?1 AND user_id = ?2 AND name = ?3",
        )?;
        let read = |row: &Row| {
            Ok(Ownership {
                holder: row.get(0)?,
                epoch: row.get(1)?,
                sequence: row.get(2)?,
                is_free: row.get(3)?,
            })
        };
        query.query_row((self.realm, &key.user, &key.name), read).optional()
    }

    /// Returns `None` unless the record has this holder and the write's epoch.
    fn ownership_if_owned(&self, write: &Write) -> Result<Option<Ownership>> {
        let ownership = self.ownership(&write.key)?;
        Ok(ownership.filter(|it| it.holder == self.holder && it.epoch == write.epoch))
    }

    fn write(&mut self, write: &'a Write) -> Result<Written> {
        let Some(before) = self.ownership_if_owned(write)? else { return Ok(Written::Lost) };
        if before.sequence < write.sequence {
            self.apply(write)?;
            self.moves.note_write(write, before.sequence, before.is_free);
        }
        Ok(Written::Stored)
    }

    fn apply(&self, write: &Write) -> Result<()> {
        let Key { user, name } = &write.key;
        if write.change == Change::Delete {
            execute(
                self.connection,
                "DELETE FROM fangate_records WHERE realm = ?1 AND user_id = ?2 AND name = ?3",
                (self.realm, user, name),
            )?;
            execute(
                self.connection,
                "INSERT INTO fangate_realms (realm, deleted_epoch) VALUES (?1, ?2)
                 ON CONFLICT DO UPDATE SET deleted_epoch = ?2 WHERE deleted_epoch < ?2",
                (self.realm, write.epoch),
            )?;
            edits::forget(self.connection, self.realm, &write.key)?;
            return self.set_offline(&write.key);
        }
        let place = write.change.contents().map(|contents| &contents.place);
        let bytes = write.change.contents().map(|contents| &contents.bytes);
        execute(
            self.connection,
            "UPDATE fangate_records
             SET sequence = ?4, is_free = ?5, place = coalesce(?6, place), bytes = coalesce(?7, bytes)
             WHERE realm = ?1 AND user_id = ?2 AND name = ?3",
            (self.realm, user, name, write.sequence, write.hold == Hold::Release, place, bytes),
        )?;
        if write.key.is_character() { self.update_online(write) } else { Ok(()) }
    }

    /// SQLite writes no page for a row that stays as it is.
    fn update_online(&self, write: &Write) -> Result<()> {
        let Key { user, name } = &write.key;
        let map = write.change.contents().and_then(|contents| contents.place.split('/').next());
        let statement = match (write.is_online, map) {
            (Some(false), _) => return self.set_offline(&write.key),
            (None, None) => return Ok(()),
            (None, Some(_)) => {
                "UPDATE fangate_online SET map = ?4
                 WHERE realm = ?1 AND user_id = ?2 AND name = ?3 AND map IS NOT ?4"
            }
            (Some(true), _) => {
                "INSERT INTO fangate_online (realm, user_id, name, map)
                 VALUES (?1, ?2, ?3, coalesce(?4, (
                     SELECT substr(place, 1, instr(place || '/', '/') - 1) FROM fangate_records
                     WHERE realm = ?1 AND user_id = ?2 AND name = ?3
                 )))
                 ON CONFLICT DO UPDATE SET map = excluded.map WHERE map IS NOT excluded.map"
            }
        };
        execute(self.connection, statement, (self.realm, user, name, map))
    }

    fn set_offline(&self, key: &Key) -> Result<()> {
        execute(
            self.connection,
            "DELETE FROM fangate_online WHERE realm = ?1 AND user_id = ?2 AND name = ?3",
            (self.realm, &key.user, &key.name),
        )
    }

    fn commit(&mut self, commit: &'a CommitRow) -> Result<bool> {
        if let Some(has_happened) = outcome_of(self.connection, self.realm, &commit.id)? {
            return Ok(has_happened);
        }
        let mut happens = true;
        for write in &commit.writes {
            happens &= self.ownership_if_owned(write)?.is_some();
        }
        if happens {
            for write in &commit.writes {
                self.write(write)?;
            }
        }
        add_to_audit(self.connection, self.realm, &commit.id, happens, &Description::of(commit))?;
        Ok(happens)
    }

    /// Notes a claim's sequence number, and says whether the holder has made no claim with a higher one.
    fn is_latest_claim(&mut self, claim: &Claim) -> Result<bool> {
        let last_claim = self.last_claim.map_or_else(|| self.read_last_claim(), Ok)?;
        self.last_claim = Some(last_claim.max(claim.sequence));
        Ok(claim.sequence >= last_claim)
    }

    fn read_last_claim(&self) -> Result<i64> {
        let mut query = self.connection.prepare_cached(
            "SELECT last_claim FROM fangate_bulletins WHERE realm = ?1 AND holder = ?2",
        )?;
        Ok(query.query_row((self.realm, self.holder), |row| row.get(0)).optional()?.unwrap_or(0))
    }

    fn write_last_claim(&self) -> Result<()> {
        let Some(last_claim) = self.last_claim else { return Ok(()) };
        execute(
            self.connection,
            "INSERT INTO fangate_bulletins (realm, holder, last_claim) VALUES (?1, ?2, ?3)
             ON CONFLICT DO UPDATE SET last_claim = ?3, edited_at = CURRENT_TIMESTAMP",
            (self.realm, self.holder, last_claim),
        )
    }

    fn claim(&mut self, claim: &Claim) -> Result<Claimed> {
        let is_latest = self.is_latest_claim(claim)?;
        let Some(current) = self.ownership(&claim.key)? else { return self.grant(claim, false) };
        let held = Claimed::Held { holder: current.holder, sequence: current.sequence };
        if current.holder == self.holder {
            let is_late_copy = current.sequence > claim.sequence;
            return if is_late_copy { Ok(held) } else { self.grant(claim, false) };
        }
        if current.is_free {
            return self.grant(claim, false);
        }
        if self.has_expired(current.holder)? {
            return self.grant(claim, true);
        }
        if claim.if_held == IfHeld::Ask && is_latest {
            execute(
                self.connection,
                "UPDATE fangate_records SET is_wanted = TRUE
                 WHERE realm = ?1 AND user_id = ?2 AND name = ?3 AND NOT is_wanted",
                (self.realm, &claim.key.user, &claim.key.name),
            )?;
        }
        Ok(held)
    }

    fn has_expired(&self, holder: Holder) -> Result<bool> {
        if self.expired.is_empty() {
            return Ok(false);
        }
        let counter = lease_counter(self.connection, self.realm, holder)?;
        Ok(self.expired.contains(&Lease { holder, counter }))
    }

    fn grant(&self, claim: &Claim, was_forced: bool) -> Result<Claimed> {
        let mut statement = self.connection.prepare_cached(
            "INSERT INTO fangate_records (realm, user_id, name, holder, epoch, sequence)
             VALUES (?1, ?2, ?3, ?4, 1 + coalesce((
                 SELECT deleted_epoch FROM fangate_realms WHERE realm = ?1
             ), 0), ?5)
             ON CONFLICT DO UPDATE
             SET holder = ?4, epoch = epoch + 1, sequence = ?5, is_free = FALSE, is_wanted = FALSE
             RETURNING place, bytes, epoch",
        )?;
        let values = (self.realm, &claim.key.user, &claim.key.name, self.holder, claim.sequence);
        let granted = statement.query_row(values, |row| {
            Ok(Claimed::Granted { epoch: row.get(2)?, contents: contents_of(row)?, was_forced })
        })?;
        self.mailboxes().note_granted(&claim.key)?;
        Ok(granted)
    }
}
