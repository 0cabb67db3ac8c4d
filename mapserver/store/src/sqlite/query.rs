//! The statements that only read a realm.
//!
//! A list takes its keys from an index and then reads each row by itself, so that a row on a damaged
//! page can be left out.

use fangate_map_records::{Contents, Filter, Found, Holder, Identity, Key, Read, Search};
use rusqlite::{Connection, OptionalExtension, Result, Row};

use super::is_fault_of_record;
use crate::backend::first_key;

pub(super) fn identity(connection: &Connection, realm: &str) -> Result<Identity> {
    connection.query_row(
        "SELECT id, (SELECT game FROM fangate_realms WHERE realm = ?1) FROM fangate_store",
        [realm],
        |row| Ok(Identity { store: row.get(0)?, realm: realm.to_owned(), game: row.get(1)? }),
    )
}

pub(super) fn lease_counter(
    connection: &Connection,
    realm: &str,
    holder: Holder,
) -> Result<Option<i64>> {
    connection
        .prepare_cached("SELECT counter FROM fangate_leases WHERE realm = ?1 AND holder = ?2")?
        .query_row((realm, holder), |row| row.get(0))
        .optional()
}

/// Reads a row that starts with `place` and `bytes`.
pub(super) fn contents_of(row: &Row) -> Result<Option<Contents>> {
    let place: Option<String> = row.get(0)?;
    Ok(place.zip(row.get(1)?).map(|(place, bytes)| Contents { place, bytes }))
}

/// Reads a row that starts with `user_id` and `name`.
pub(super) fn key_of(row: &Row) -> Result<Key> {
    Ok(Key { user: row.get(0)?, name: row.get(1)? })
}

pub(super) fn read(connection: &Connection, realm: &str, key: &Key) -> Result<Read> {
    let mut query = connection.prepare_cached(
        "SELECT place, bytes FROM fangate_records WHERE realm = ?1 AND user_id = ?2 AND name = ?3",
    )?;
    let contents = query.query_row((realm, &key.user, &key.name), contents_of).optional()?;
    Ok(contents.flatten().map_or(Read::Absent, Read::Contents))
}

/// Returns `None` for a row that is absent or cannot be read.
pub(super) fn if_readable<T>(row: Result<T>) -> Result<Option<T>> {
    match row.optional() {
        Err(error) if is_fault_of_record(&error) => Ok(None),
        other => other,
    }
}

pub(super) fn search(
    connection: &Connection,
    realm: &str,
    asker: Holder,
    search: &Search,
) -> Result<Vec<Found>> {
    let first = first_key(search);
    let mut keys;
    let mut rows = if let Filter::OnlineOn(map) = &search.filter {
        keys = connection.prepare_cached(
            "SELECT user_id, name FROM fangate_online
             WHERE realm = ?1 AND (user_id, name) >= (?2, ?3) AND map = ?4 ORDER BY user_id, name",
        )?;
        keys.query((realm, &first.user, &first.name, map))?
    } else {
        keys = connection.prepare_cached(
            "SELECT user_id, name FROM fangate_records
             WHERE realm = ?1 AND (user_id, name) >= (?2, ?3) ORDER BY user_id, name",
        )?;
        keys.query((realm, &first.user, &first.name))?
    };
    let mut record = connection.prepare_cached(
        "SELECT epoch, iif(is_free, NULL, holder), place FROM fangate_records
         WHERE realm = ?1 AND user_id = ?2 AND name = ?3",
    )?;

    let mut found = Vec::new();
    while found.len() < search.limit {
        let Some(row) = rows.next()? else { break };
        let Some(key) = if_readable(key_of(row))? else { continue };
        if is_past_the_end(&search.filter, &key) {
            break;
        }
        if search.after.as_ref() == Some(&key) {
            continue;
        }
        let summary = record.query_row((realm, &key.user, &key.name), |row| {
            Ok(Summary { epoch: row.get(0)?, holder: row.get(1)?, place: row.get(2)? })
        });
        let Some(summary) = if_readable(summary)? else { continue };
        if summary.matches(&search.filter, asker) {
            let Summary { epoch, holder, place } = summary;
            found.push(Found { key, epoch, holder, place: place.unwrap_or_default() });
        }
    }
    Ok(found)
}

fn is_past_the_end(filter: &Filter, key: &Key) -> bool {
    match filter {
        Filter::User(user) => *key.user != **user || !key.is_character(),
        Filter::SharedWithPrefix(prefix) => key.is_character() || !key.name.starts_with(prefix),
        Filter::Characters | Filter::OnlineOn(_) | Filter::HeldOn(_) => false,
    }
}

/// A record without its bytes.
struct Summary {
    epoch: i64,
    /// The holder, or `None` once the record is released.
    holder: Option<Holder>,
    /// The place, or `None` until the record has contents.
    place: Option<String>,
}

impl Summary {
    /// Whether it passes the part of a filter that is not about its key.
    fn matches(&self, filter: &Filter, asker: Holder) -> bool {
        let map = self.place.as_ref().and_then(|place| place.split('/').next());
        match filter {
            Filter::Characters | Filter::User(_) => self.place.is_some(),
            Filter::OnlineOn(wanted) => map == Some(wanted) && self.holder != Some(asker),
            Filter::HeldOn(wanted) => map == Some(wanted) && self.holder.is_some(),
            Filter::SharedWithPrefix(_) => self.holder != Some(asker),
        }
    }
}

pub(super) fn wanted(
    connection: &Connection,
    realm: &str,
    holder: Holder,
) -> Result<Vec<(Key, i64)>> {
    let mut ids = connection.prepare_cached(
        "SELECT rowid FROM fangate_records INDEXED BY fangate_wanted
         WHERE holder = ?1 AND is_wanted AND NOT is_free",
    )?;
    let mut record = connection.prepare_cached(
        "SELECT user_id, name, epoch FROM fangate_records WHERE rowid = ?1 AND +realm = ?2",
    )?;
    let mut wanted = Vec::new();
    for id in ids.query_map([holder], |row| row.get::<_, i64>(0))? {
        let row = record.query_row((id?, realm), |row| Ok((key_of(row)?, row.get(2)?)));
        wanted.extend(if_readable(row)?);
    }
    Ok(wanted)
}
