//! What a store keeps beside a record: its name, its scores and its mailbox.

use std::collections::BTreeMap;

use anyhow::Result;
use fangate_map_records::{Key, Name, StoredMail};

use crate::access::Access;
use crate::backend::key_after;

/// How many mails are read at a time. Each may have 36 KiB.
pub(crate) const MAIL_PAGE_ROWS: i64 = 256;

/// A record's rows in the other tables.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Belongings {
    /// The record's unique name.
    pub name: Option<Name>,
    /// The record's score on each board.
    pub scores: BTreeMap<String, i64>,
    /// How many mails wait for it.
    pub mail: i64,
}

/// What the store keeps beside each of these records.
pub fn belongings_of(access: &Access, keys: &[Key]) -> Result<Vec<Belongings>> {
    access.open()?.belongings(keys)
}

/// The oldest 256 of the mails that wait for a record.
pub fn first_mail_of(access: &Access, key: &Key) -> Result<Vec<StoredMail>> {
    let page = access.open()?.mail(&MailPlace::before(key))?;
    Ok(page.into_iter().map(|(_, mail)| mail).take_while(|mail| mail.mailbox == *key).collect())
}

/// Returns a function that yields the realm's next keys, up to `page_size` at a time, and none at the
/// end. Unlike a search, it leaves out no record that cannot be read.
pub fn key_pages(access: &Access, page_size: u32) -> Result<impl FnMut() -> Result<Vec<Key>>> {
    let mut backend = access.open()?;
    let mut from = Key::shared("");
    Ok(move || {
        let page = backend.keys(&from, page_size.into())?;
        if let Some(last) = page.last() {
            from = key_after(last);
        }
        Ok(page)
    })
}

/// Where a mail stands among all mail of a realm.
#[derive(Clone)]
pub(crate) struct MailPlace {
    pub mailbox: Key,
    pub arrival: i64,
}

impl MailPlace {
    /// The place before the first mail of this mailbox.
    pub fn before(mailbox: &Key) -> Self {
        Self { mailbox: mailbox.clone(), arrival: 0 }
    }
}

/// The statement behind `Backend::keys`. The databases differ only in the sign before the number of a
/// parameter. The parameters are the realm, the first key's two parts, and the most keys.
pub(crate) fn keys_statement(sign: char) -> String {
    let of_table = |table| {
        format!(
            "SELECT * FROM (
                 SELECT DISTINCT user_id, name FROM {table}
                 WHERE realm = {sign}1 AND (user_id, name) >= ({sign}2, {sign}3)
                 ORDER BY user_id, name LIMIT {sign}4
             ) AS page"
        )
    };
    let tables = ["fangate_records", "fangate_names", "fangate_scores", "fangate_mailboxes"];
    format!("{} ORDER BY user_id, name LIMIT {sign}4", tables.map(of_table).join(" UNION "))
}
