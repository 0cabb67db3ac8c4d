//! The statements that move and collect mail. The caller has begun a transaction.

use std::collections::BTreeSet;

use fangate_map_records::{
    Addressee, CHARACTER_MAILBOX_LIMIT, Change, Collect, Collected, Hold, Holder, Key, MailId,
    MailKind, OutgoingMail, Receipt, ReturnCause, SHARED_MAILBOX_LIMIT, StoredMail, Verdict, Write,
};
use rusqlite::types::FromSqlError;
use rusqlite::{Connection, OptionalExtension, Result, Row};

use super::change::execute;
use super::query::{if_readable, key_of};
use crate::words::Word;

/// The columns that [`mail_of`] reads.
pub(super) const COLUMNS: &str =
    "user_id, name, holder, number, sender_user, sender_name, kind, returned, bytes";

/// What the writes of a batch have left to do.
#[derive(Default)]
pub(super) struct Moves<'a> {
    receipts: Vec<(&'a Key, Receipt)>,
    /// The records that may have gained or lost their holder.
    moved: Vec<&'a Key>,
    sent: Vec<(&'a Key, &'a OutgoingMail)>,
}

impl<'a> Moves<'a> {
    /// A write has taken effect on a record that had this sequence number.
    pub fn note_write(&mut self, write: &'a Write, sequence_before: i64, was_free: bool) {
        let key = &write.key;
        self.receipts.extend(write.mail.receipts.iter().map(|receipt| (key, *receipt)));
        if was_free || write.hold == Hold::Release || write.change == Change::Delete {
            self.moved.push(key);
        }
        let unsent = write.mail.sent.iter().filter(|mail| mail.number > sequence_before);
        self.sent.extend(unsent.map(|mail| (key, mail)));
    }
}

/// Reads a row that starts with [`COLUMNS`].
pub(super) fn mail_of(row: &Row) -> Result<StoredMail> {
    let unknown = |error: anyhow::Error| FromSqlError::Other(error.into());
    let returned = row.get_ref(7)?.as_str_or_null()?;
    Ok(StoredMail {
        mailbox: key_of(row)?,
        id: MailId { holder: row.get(2)?, number: row.get(3)? },
        sender: Key { user: row.get(4)?, name: row.get(5)? },
        kind: MailKind::from_word(row.get_ref(6)?.as_str()?).map_err(unknown)?,
        returned: returned.map(ReturnCause::from_word).transpose().map_err(unknown)?,
        bytes: row.get_ref(8)?.as_blob()?.into(),
    })
}

fn cause_of_absence(kind: MailKind) -> ReturnCause {
    if kind == MailKind::Letter { ReturnCause::Unknown } else { ReturnCause::Offline }
}

#[derive(Clone, Copy)]
pub(super) struct Mailboxes<'a> {
    pub connection: &'a Connection,
    pub realm: &'a str,
}

impl Mailboxes<'_> {
    pub fn apply(self, moves: Moves, holder: Holder) -> Result<()> {
        let Moves { receipts, moved, mut sent } = moves;
        for (key, receipt) in receipts {
            self.apply_receipt(key, receipt)?;
        }
        for key in moved {
            if self.route(key)? {
                self.return_stranded_mail(key)?;
            }
        }
        sent.sort_by_key(|(_, mail)| mail.number);
        sent.into_iter().try_for_each(|(sender, mail)| self.send(holder, sender, mail))
    }

    pub fn note_granted(self, key: &Key) -> Result<()> {
        if !self.route(key)? {
            return Ok(());
        }
        execute(
            self.connection,
            "UPDATE fangate_mail SET is_set_aside = FALSE
             WHERE realm = ?1 AND user_id = ?2 AND name = ?3 AND is_set_aside",
            (self.realm, &key.user, &key.name),
        )
    }

    /// How many mails a mailbox has.
    pub fn total(self, key: &Key) -> Result<i64> {
        let mut query = self.connection.prepare_cached(
            "SELECT total FROM fangate_mailboxes WHERE realm = ?1 AND user_id = ?2 AND name = ?3",
        )?;
        let total = query.query_row((self.realm, &key.user, &key.name), |row| row.get(0));
        Ok(total.optional()?.unwrap_or(0))
    }

    pub fn insert(self, mail: &StoredMail) -> Result<()> {
        let StoredMail { id, sender, mailbox, kind, returned, bytes } = mail;
        execute(
            self.connection,
            "INSERT INTO fangate_mail
                 (realm, user_id, name, holder, number, sender_user, sender_name, kind, returned, bytes)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)",
            (
                self.realm,
                &mailbox.user,
                &mailbox.name,
                id.holder,
                id.number,
                &sender.user,
                &sender.name,
                kind.word(),
                returned.map(Word::word),
                &**bytes,
            ),
        )
    }

    fn read(self, arrival: i64) -> Result<StoredMail> {
        let statement = format!("SELECT {COLUMNS} FROM fangate_mail WHERE arrival = ?1");
        self.connection.prepare_cached(&statement)?.query_row([arrival], mail_of)
    }

    fn delete(self, arrival: i64) -> Result<()> {
        execute(self.connection, "DELETE FROM fangate_mail WHERE arrival = ?1", [arrival])
    }

    /// Notes who holds a mailbox's record. Returns whether there is any mail in the mailbox.
    fn route(self, key: &Key) -> Result<bool> {
        let mut update = self.connection.prepare_cached(
            "UPDATE fangate_mailboxes SET holder = (
                 SELECT holder FROM fangate_records
                 WHERE realm = ?1 AND user_id = ?2 AND name = ?3 AND NOT is_free
             ) WHERE realm = ?1 AND user_id = ?2 AND name = ?3",
        )?;
        Ok(update.execute((self.realm, &key.user, &key.name))? > 0)
    }

    fn apply_receipt(self, key: &Key, Receipt { id, verdict }: Receipt) -> Result<()> {
        let mut query = self.connection.prepare_cached(
            "SELECT arrival FROM fangate_mail INDEXED BY fangate_mail_ids
             WHERE holder = ?1 AND number = ?2 AND realm = ?3 AND user_id = ?4 AND name = ?5",
        )?;
        let values = (id.holder, id.number, self.realm, &key.user, &key.name);
        let Some(arrival) = query.query_row(values, |row| row.get(0)).optional()? else {
            return Ok(());
        };
        match verdict {
            Verdict::Taken => self.delete(arrival),
            Verdict::Refused => {
                let mail = self.read(arrival)?;
                if mail.returned.is_some() {
                    return Ok(());
                }
                self.delete(arrival)?;
                self.send_back(mail, ReturnCause::Refused)
            }
            Verdict::SetAside => execute(
                self.connection,
                "UPDATE fangate_mail SET is_set_aside = TRUE WHERE arrival = ?1",
                [arrival],
            ),
        }
    }

    /// Sends back the mail that may no longer wait for a record.
    fn return_stranded_mail(self, key: &Key) -> Result<()> {
        let keeps_letters = self.may_wait(MailKind::Letter, key)?;
        let keeps_notes = self.may_wait(MailKind::Note, key)?;
        if keeps_letters && keeps_notes {
            return Ok(());
        }
        let mut query = self.connection.prepare_cached(
            "SELECT arrival FROM fangate_mail
             WHERE realm = ?1 AND user_id = ?2 AND name = ?3 AND NOT iif(kind = 'letter', ?4, ?5)
             ORDER BY arrival",
        )?;
        let values = (self.realm, &key.user, &key.name, keeps_letters, keeps_notes);
        let stranded: Vec<i64> =
            query.query_map(values, |row| row.get(0))?.collect::<Result<_>>()?;
        for arrival in stranded {
            let mail = self.read(arrival)?;
            let cause = cause_of_absence(mail.kind);
            self.delete(arrival)?;
            self.send_back(mail, cause)?;
        }
        Ok(())
    }

    fn send(self, holder: Holder, sender: &Key, outgoing: &OutgoingMail) -> Result<()> {
        let kind = outgoing.kind;
        let mail = StoredMail {
            id: MailId { holder, number: outgoing.number },
            sender: sender.clone(),
            mailbox: sender.clone(),
            kind,
            returned: None,
            bytes: outgoing.bytes.clone(),
        };
        let recipient = match &outgoing.to {
            Addressee::Record(key) => self.may_wait(kind, key)?.then(|| key.clone()),
            Addressee::User(user) => self.find_character(kind, user, None)?,
        };
        let Some(mailbox) = recipient else { return self.send_back(mail, cause_of_absence(kind)) };
        let limit =
            if mailbox.is_character() { CHARACTER_MAILBOX_LIMIT } else { SHARED_MAILBOX_LIMIT };
        if self.total(&mailbox)? >= limit as i64 {
            return self.send_back(mail, ReturnCause::Full);
        }
        self.insert(&StoredMail { mailbox, ..mail })
    }

    fn send_back(self, mail: StoredMail, cause: ReturnCause) -> Result<()> {
        let may_return = mail.kind != MailKind::OneWay && mail.returned.is_none();
        if !may_return || !self.may_wait(mail.kind, &mail.sender)? {
            return Ok(());
        }
        self.insert(&StoredMail { mailbox: mail.sender.clone(), returned: Some(cause), ..mail })
    }

    fn may_wait(self, kind: MailKind, key: &Key) -> Result<bool> {
        Ok(!key.is_character() || self.find_character(kind, &key.user, Some(&key.name))?.is_some())
    }

    /// The character for which mail of this kind may wait. Without a name it chooses among the user's.
    fn find_character(self, kind: MailKind, user: &str, name: Option<&str>) -> Result<Option<Key>> {
        const IS_ONLINE: &str = "EXISTS (
            SELECT 1 FROM fangate_online WHERE realm = ?1 AND user_id = ?2 AND name = kept.name
        )";
        let candidates = format!(
            "SELECT user_id, name FROM fangate_records AS kept
             WHERE realm = ?1 AND user_id = ?2
                 AND (NOT is_free OR iif(?3, place IS NOT NULL, {IS_ONLINE}))"
        );
        let is_letter = kind == MailKind::Letter;
        let found = match name {
            Some(name) => {
                let mut query = self.connection.prepare_cached(&(candidates + " AND name = ?4"))?;
                query.query_row((self.realm, user, is_letter, name), key_of)
            }
            None => {
                let best = format!("{candidates} ORDER BY is_free, NOT {IS_ONLINE}, name LIMIT 1");
                let mut query = self.connection.prepare_cached(&best)?;
                query.query_row((self.realm, user, is_letter), key_of)
            }
        };
        found.optional()
    }

    /// Mail that cannot be read is left out, so that it keeps no other mail waiting.
    pub fn collect(self, asker: Holder, collect: &Collect) -> Result<Collected> {
        let limit = i64::try_from(collect.limit).unwrap_or(i64::MAX);
        let except = BTreeSet::from_iter(&collect.except);
        let mut waiting = self.connection.prepare_cached(
            "SELECT arrival FROM fangate_mail
             WHERE realm = ?1 AND user_id = ?2 AND name = ?3 AND NOT is_set_aside
             ORDER BY arrival LIMIT +?4",
        )?;
        let mut oldest = Vec::new();
        for (key, epoch) in self.held_by(asker)? {
            if except.contains(&key) {
                continue;
            }
            let values = (self.realm, &key.user, &key.name, limit);
            for arrival in waiting.query_map(values, |row| row.get::<_, i64>(0))? {
                oldest.push((arrival?, epoch));
            }
        }
        oldest.sort_unstable();
        let mut mail = Vec::new();
        for (arrival, epoch) in oldest.into_iter().take(collect.limit) {
            mail.extend(if_readable(self.read(arrival))?.map(|mail| (mail, epoch)));
        }

        let mut others = self.connection.prepare_cached(
            "SELECT user_id, name, holder FROM fangate_mailboxes AS box
             WHERE realm = ?1 AND user_id = '' AND holder IS NOT ?2 AND EXISTS (
                 SELECT 1 FROM fangate_mail
                 WHERE realm = ?1 AND user_id = '' AND name = box.name AND NOT is_set_aside
             ) ORDER BY holder IS NOT NULL LIMIT +?3",
        )?;
        let elsewhere =
            others.query_map((self.realm, asker, limit), |row| Ok((key_of(row)?, row.get(2)?)))?;
        Ok(Collected { mail, elsewhere: elsewhere.collect::<Result<_>>()? })
    }

    /// The records of a process that have mail, with their epochs.
    fn held_by(self, holder: Holder) -> Result<Vec<(Key, i64)>> {
        let mut mailboxes = self.connection.prepare_cached(
            "SELECT user_id, name FROM fangate_mailboxes INDEXED BY fangate_held_mailboxes
             WHERE holder = ?1 AND realm = ?2",
        )?;
        // A process of release 0.2 claims a record without telling its mailbox.
        let mut record = self.connection.prepare_cached(
            "SELECT epoch FROM fangate_records
             WHERE realm = ?1 AND user_id = ?2 AND name = ?3 AND holder = ?4 AND NOT is_free",
        )?;
        let mut held = Vec::new();
        for key in mailboxes.query_map((holder, self.realm), key_of)? {
            let key = key?;
            let epoch =
                record.query_row((self.realm, &key.user, &key.name, holder), |row| row.get(0));
            held.extend(if_readable(epoch)?.map(|epoch| (key, epoch)));
        }
        Ok(held)
    }
}
