//! The statements that change names, scores, ids and bulletins. The caller has begun a transaction.

use fangate_map_records::{Action, Contents, Edit, Edited, Holder, Key, Name};
use rusqlite::{Connection, OptionalExtension, Result, Row};

use super::answers::owner_of;
use super::change::{add_to_audit, execute};
use crate::audit::Description;

/// Takes `count` consecutive ids, and returns the first.
pub(super) fn take_ids(connection: &Connection, realm: &str, count: u32) -> Result<i64> {
    let mut statement = connection.prepare_cached(
        "INSERT INTO fangate_realms (realm, last_id) VALUES (?1, ?2)
         ON CONFLICT DO UPDATE SET last_id = last_id + ?2 RETURNING last_id - ?2 + 1",
    )?;
    statement.query_row((realm, count), |row| row.get(0))
}

/// Removes the name and the scores of a record.
pub(super) fn forget(connection: &Connection, realm: &str, owner: &Key) -> Result<()> {
    free_name(connection, realm, owner)?;
    execute(
        connection,
        "DELETE FROM fangate_scores WHERE realm = ?1 AND user_id = ?2 AND name = ?3",
        (realm, &owner.user, &owner.name),
    )
}

fn free_name(connection: &Connection, realm: &str, owner: &Key) -> Result<()> {
    execute(
        connection,
        "DELETE FROM fangate_names WHERE realm = ?1 AND user_id = ?2 AND name = ?3",
        (realm, &owner.user, &owner.name),
    )
}

pub(super) fn name_of(connection: &Connection, realm: &str, owner: &Key) -> Result<Option<Name>> {
    let mut query = connection.prepare_cached(
        "SELECT kind, folded, spelling FROM fangate_names
         WHERE realm = ?1 AND user_id = ?2 AND name = ?3",
    )?;
    let read =
        |row: &Row| Ok(Name { kind: row.get(0)?, folded: row.get(1)?, spelling: row.get(2)? });
    query.query_row((realm, &owner.user, &owner.name), read).optional()
}

/// Makes the edits of one batch.
pub(super) struct Editor<'a> {
    connection: &'a Connection,
    realm: &'a str,
    holder: Holder,
    /// The highest sequence number among the holder's edits. It is read at the batch's first edit.
    last_edit: Option<i64>,
}

impl<'a> Editor<'a> {
    pub fn new(connection: &'a Connection, realm: &'a str, holder: Holder) -> Self {
        Self { connection, realm, holder, last_edit: None }
    }

    pub fn edit(&mut self, edit: &Edit) -> Result<Edited> {
        let last_edit = self.last_edit.map_or_else(|| self.begin(), Ok)?;
        self.last_edit = Some(last_edit.max(edit.sequence));
        let obstacle = self.obstacle_to(edit)?;
        if edit.sequence > last_edit && obstacle.is_none() {
            self.apply(edit)?;
        }
        let Action::SetName { owner, name, .. } = &edit.action else {
            return Ok(obstacle.unwrap_or(Edited::Done));
        };
        let has_name = name_of(self.connection, self.realm, owner)?.as_ref() == Some(name);
        Ok(if has_name { Edited::Done } else { obstacle.unwrap_or(Edited::Taken) })
    }

    /// Makes sure that the holder has a row, and returns its highest sequence number.
    fn begin(&self) -> Result<i64> {
        let mut statement = self.connection.prepare_cached(
            "INSERT INTO fangate_bulletins (realm, holder, last_edit) VALUES (?1, ?2, 0)
             ON CONFLICT DO UPDATE SET edited_at = CURRENT_TIMESTAMP RETURNING last_edit",
        )?;
        statement.query_row((self.realm, self.holder), |row| row.get(0))
    }

    pub fn finish(self) -> Result<()> {
        let Some(last_edit) = self.last_edit else { return Ok(()) };
        execute(
            self.connection,
            "UPDATE fangate_bulletins SET last_edit = ?3 WHERE realm = ?1 AND holder = ?2",
            (self.realm, self.holder, last_edit),
        )
    }

    /// The holder and the epoch of a record, if there is one.
    fn claim_on(&self, key: &Key) -> Result<Option<(Holder, i64)>> {
        let mut query = self.connection.prepare_cached(
            "SELECT holder, epoch FROM fangate_records WHERE realm = ?1 AND user_id = ?2 AND name = ?3",
        )?;
        let read = |row: &Row| Ok((row.get(0)?, row.get(1)?));
        query.query_row((self.realm, &key.user, &key.name), read).optional()
    }

    fn obstacle_to(&self, edit: &Edit) -> Result<Option<Edited>> {
        if let Some(fence) = &edit.fence
            && self.claim_on(&fence.key)? != Some((self.holder, fence.epoch))
        {
            return Ok(Some(Edited::Lost));
        }
        let (Action::SetName { owner, .. } | Action::SetScore { owner, .. }) = &edit.action else {
            return Ok(None);
        };
        Ok((owner.is_character() && self.claim_on(owner)?.is_none()).then_some(Edited::NoOwner))
    }

    fn apply(&self, edit: &Edit) -> Result<()> {
        let Self { connection, realm, holder, .. } = *self;
        match &edit.action {
            Action::SetName { owner, name, contents } => {
                self.set_name(owner, name, contents.as_ref())
            }
            Action::FreeName(owner) => free_name(connection, realm, owner),
            Action::SetScore { board, owner, score: Some(score) } => execute(
                connection,
                "INSERT INTO fangate_scores VALUES (?1, ?2, ?3, ?4, ?5)
                 ON CONFLICT (realm, user_id, name, board) DO UPDATE SET score = ?5 WHERE score <> ?5",
                (realm, &owner.user, &owner.name, board, score),
            ),
            Action::SetScore { board, owner, score: None } => execute(
                connection,
                "DELETE FROM fangate_scores
                 WHERE realm = ?1 AND user_id = ?2 AND name = ?3 AND board = ?4",
                (realm, &owner.user, &owner.name, board),
            ),
            Action::Audit { id, memo, party } => {
                let description = Description::of_line(memo, party.as_ref());
                add_to_audit(connection, realm, id, true, &description)
            }
            Action::SetBulletin(bytes) => execute(
                connection,
                "UPDATE fangate_bulletins SET sequence = ?3, bytes = ?4
                 WHERE realm = ?1 AND holder = ?2",
                (realm, holder, edit.sequence, bytes),
            ),
        }
    }

    fn set_name(&self, owner: &Key, name: &Name, contents: Option<&Contents>) -> Result<()> {
        let Self { connection, realm, .. } = *self;
        let present = owner_of(connection, realm, &name.kind, &name.folded)?;
        if present.is_some_and(|(other, _)| other != *owner) {
            return Ok(());
        }
        execute(
            connection,
            "INSERT INTO fangate_names VALUES (?1, ?2, ?3, ?4, ?5, ?6)
             ON CONFLICT (realm, user_id, name) DO UPDATE SET kind = ?4, folded = ?5, spelling = ?6",
            (realm, &owner.user, &owner.name, &name.kind, &name.folded, &name.spelling),
        )?;
        let Some(Contents { place, bytes }) = contents else { return Ok(()) };
        execute(
            connection,
            "UPDATE fangate_records SET place = ?4, bytes = ?5
             WHERE realm = ?1 AND user_id = ?2 AND name = ?3",
            (realm, &owner.user, &owner.name, place, bytes),
        )?;
        execute(
            connection,
            "UPDATE fangate_online SET map = ?4 WHERE realm = ?1 AND user_id = ?2 AND name = ?3",
            (realm, &owner.user, &owner.name, place.split('/').next()),
        )
    }
}
