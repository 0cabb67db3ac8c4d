//! The statements of one round.

use fangate_map_world::storage::{
    Change, Claim, Claimed, CommitRow, Contents, Key, Outcome, Round, Write,
};
use rusqlite::{Connection, OptionalExtension, Result, Row};

struct Records<'a> {
    connection: &'a Connection,
    realm: &'a str,
    holder: i64,
}

/// Who has a record.
struct Tenure {
    holder: i64,
    epoch: i64,
    sequence: i64,
    is_free: bool,
}

/// `connection` is in a transaction.
pub(super) fn run(connection: &Connection, realm: &str, round: &Round) -> Result<Outcome> {
    let records = Records { connection, realm, holder: round.holder };
    Ok(Outcome {
        written: round.writes.iter().map(|it| records.write(it)).collect::<Result<_>>()?,
        committed: round.commits.iter().map(|it| records.commit(it)).collect::<Result<_>>()?,
        claimed: round.claims.iter().map(|it| records.claim(it)).collect::<Result<_>>()?,
        wanted: records.wanted()?,
    })
}

impl Records<'_> {
    fn execute(&self, statement: &str, values: impl rusqlite::Params) -> Result<()> {
        self.connection.prepare_cached(statement)?.execute(values).map(drop)
    }

    fn tenure(&self, key: &Key) -> Result<Option<Tenure>> {
        let mut query = self.connection.prepare_cached(
            "SELECT holder, epoch, sequence, is_free FROM fangate_records
             WHERE realm = ?1 AND user_id = ?2 AND name = ?3",
        )?;
        let read = |row: &Row| {
            Ok(Tenure {
                holder: row.get(0)?,
                epoch: row.get(1)?,
                sequence: row.get(2)?,
                is_free: row.get(3)?,
            })
        };
        query.query_row((self.realm, &key.user, &key.name), read).optional()
    }

    fn holds(&self, write: &Write) -> Result<bool> {
        let tenure = self.tenure(&write.key)?;
        Ok(tenure.is_some_and(|it| it.holder == self.holder && it.epoch == write.epoch))
    }

    fn write(&self, write: &Write) -> Result<bool> {
        let is_held = self.holds(write)?;
        if is_held {
            self.apply(write)?;
        }
        Ok(is_held)
    }

    fn apply(&self, write: &Write) -> Result<()> {
        let Write { key: Key { user, name }, sequence, release, .. } = write;
        if write.change == Change::Delete {
            return self.execute(
                "DELETE FROM fangate_records WHERE realm = ?1 AND user_id = ?2 AND name = ?3 AND sequence < ?4",
                (self.realm, user, name, sequence),
            );
        }
        let place = write.change.contents().map(|it| &it.place);
        let bytes = write.change.contents().map(|it| &it.bytes);
        self.execute(
            "UPDATE fangate_records
             SET sequence = ?4, is_free = ?5, place = coalesce(?6, place), bytes = coalesce(?7, bytes)
             WHERE realm = ?1 AND user_id = ?2 AND name = ?3 AND sequence < ?4",
            (self.realm, user, name, sequence, release, place, bytes),
        )
    }

    fn commit(&self, commit: &CommitRow) -> Result<bool> {
        let mut query = self.connection.prepare_cached(
            "SELECT has_happened FROM fangate_commits WHERE realm = ?1 AND id = ?2",
        )?;
        if let Some(has_happened) =
            query.query_row((self.realm, &commit.id), |row| row.get(0)).optional()?
        {
            return Ok(has_happened);
        }
        let mut happens = true;
        for write in &commit.writes {
            happens &= self.holds(write)?;
        }
        if happens {
            for write in &commit.writes {
                self.apply(write)?;
            }
        }
        self.execute(
            "INSERT INTO fangate_commits (realm, id, has_happened, memo, parties) VALUES (?1, ?2, ?3, ?4, ?5)",
            (self.realm, &commit.id, happens, &commit.memo, crate::parties(commit)),
        )?;
        Ok(happens)
    }

    fn claim(&self, claim: &Claim) -> Result<Claimed> {
        let Key { user, name } = &claim.key;
        match self.tenure(&claim.key)? {
            Some(own) if own.holder == self.holder && own.sequence > claim.sequence => {
                Ok(Claimed::Held(own.epoch))
            }
            Some(other)
                if other.holder != self.holder
                    && !other.is_free
                    && claim.force != Some(other.epoch) =>
            {
                self.execute(
                    "UPDATE fangate_records SET is_wanted = TRUE
                     WHERE realm = ?1 AND user_id = ?2 AND name = ?3 AND NOT is_wanted",
                    (self.realm, user, name),
                )?;
                Ok(Claimed::Held(other.epoch))
            }
            _ => self.grant(claim),
        }
    }

    fn grant(&self, claim: &Claim) -> Result<Claimed> {
        let mut statement = self.connection.prepare_cached(
            "INSERT INTO fangate_records (realm, user_id, name, holder, epoch, sequence)
             VALUES (?1, ?2, ?3, ?4, 1, ?5)
             ON CONFLICT DO UPDATE
             SET holder = ?4, epoch = epoch + 1, sequence = ?5, is_free = FALSE, is_wanted = FALSE
             RETURNING epoch, place, bytes",
        )?;
        let values = (self.realm, &claim.key.user, &claim.key.name, self.holder, claim.sequence);
        statement.query_row(values, |row| {
            let place: Option<String> = row.get(1)?;
            let contents = place.zip(row.get(2)?).map(|(place, bytes)| Contents { place, bytes });
            Ok(Claimed::Granted { epoch: row.get(0)?, contents })
        })
    }

    fn wanted(&self) -> Result<Vec<(Key, i64)>> {
        let mut query = self.connection.prepare_cached(
            "SELECT user_id, name, epoch FROM fangate_records INDEXED BY fangate_wanted
             WHERE holder = ?2 AND is_wanted AND NOT is_free AND realm = ?1",
        )?;
        let read = |row: &Row| Ok((Key { user: row.get(0)?, name: row.get(1)? }, row.get(2)?));
        query.query_map((self.realm, self.holder), read)?.collect()
    }
}
