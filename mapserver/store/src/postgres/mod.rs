//! The store in PostgreSQL, which the maps of many hosts can share.

mod activity;
mod change;
mod connect;
mod history;
mod lookups;
mod mail;
mod schema;
mod session;
mod settings;
mod statement;
mod tls;
mod upkeep;

use std::time::Duration;

use anyhow::{Result, ensure};
use fangate_map_records::{
    Collect, Collected, CommitRow, Contents, Filter, Found, Holder, Identity, Key, Lease, Query,
    QueryAnswer, Read, Renewal, Search, StoredMail,
};
use tokio_postgres::Row;
use tokio_postgres::error::Severity;

use self::session::{MAX_SILENCE, Session, server_error};
use self::settings::{DEFAULT_CONNECT_TIMEOUT, Settings};
use self::statement::column;
use crate::access::Access;
use crate::audit::{AuditRow, Description};
use crate::backend::{Answer, Backend, Batch, Fault, first_key};
use crate::belongings::{Belongings, MailPlace};
use crate::history::HistoryQuery;
use crate::pruner::Pass;
use crate::url::Parameters;

/// The classes of SQLSTATE that are about the connection, the transaction, the role, the schema or the
/// server's resources. Any other error may come from one record: its text, its page, or a constraint or
/// trigger of the game's own.
const DATABASE_FAULTS: &[&str] =
    &["08", "25", "26", "28", "3D", "3F", "40", "42", "53", "55", "57", "F0"];

pub(crate) struct Postgres {
    session: Session,
    realm: String,
}

/// Checks all that can be checked without a server.
pub(crate) fn check(url: &str, access: &Access) -> Result<()> {
    let parameters = Parameters::parse(url)?;
    Settings::new(&parameters, None)?;
    tls::connector(&parameters, access.authorities.as_deref()).map(drop)
}

/// How long a process may need to reach the store again after an outage. It may have just begun a
/// statement or a connection that will never be answered, and must then connect once more.
pub(crate) fn reconnect_time(url: &str) -> Duration {
    let settings = Parameters::parse(url).and_then(|parameters| Settings::new(&parameters, None));
    let connecting = settings.map_or(DEFAULT_CONNECT_TIMEOUT, |settings| {
        settings.connect_timeout * settings.servers.len() as u32
    });
    MAX_SILENCE.max(connecting) + connecting
}

impl Postgres {
    pub fn open(url: &str, access: &Access) -> Result<Self> {
        let parameters = Parameters::parse(url)?;
        let settings = Settings::new(&parameters, access.password.as_deref())?;
        let tls = tls::connector(&parameters, access.authorities.as_deref())?;
        let session = Session::open(&settings, &tls)?;
        schema::prepare(&session)?;
        Ok(Self { session, realm: access.realm.clone() })
    }
}

fn classify(error: anyhow::Error) -> Fault {
    let Some(refusal) = server_error(&error) else { return Fault::Database(error) };
    let state = refusal.code().code();
    let ends_connection = refusal.parsed_severity() != Some(Severity::Error);
    if ends_connection || DATABASE_FAULTS.iter().any(|class| state.starts_with(class)) {
        return Fault::Database(error);
    }
    Fault::Record(refusal.message().to_owned())
}

/// Returns a row for each key, in the keys' order. A row's columns are null if there is no such record.
fn fetch(session: &Session, realm: &str, keys: &[&Key]) -> Result<Vec<Row>> {
    let rows = session.query(
        "SELECT kept.* FROM unnest($2, $3) WITH ORDINALITY AS asked (user_id, name, number)
         LEFT JOIN LATERAL (
             SELECT holder, epoch, sequence, place, bytes FROM fangate_records
             WHERE (realm, user_id, name) = ($1, asked.user_id, asked.name) LIMIT 1
         ) AS kept ON true ORDER BY number",
        &[&realm, &column(keys, |key| &*key.user), &column(keys, |key| &*key.name)],
    )?;
    ensure!(rows.len() == keys.len(), "PostgreSQL gave {} of {} rows", rows.len(), keys.len());
    Ok(rows)
}

fn key_of(row: &Row) -> Result<Key> {
    Ok(Key {
        user: row.try_get::<_, &str>("user_id")?.into(),
        name: row.try_get::<_, &str>("name")?.into(),
    })
}

fn contents_of(row: &Row) -> Result<Option<Contents>> {
    let place: Option<String> = row.try_get("place")?;
    Ok(place.zip(row.try_get("bytes")?).map(|(place, bytes)| Contents { place, bytes }))
}

fn found_of(row: &Row) -> Result<Found> {
    Ok(Found {
        key: key_of(row)?,
        epoch: row.try_get("epoch")?,
        holder: row.try_get("holder")?,
        place: row.try_get::<_, Option<String>>("place")?.unwrap_or_default(),
    })
}

impl Backend for Postgres {
    fn identity(&mut self) -> Result<Identity> {
        let row = self.session.query_one(
            "SELECT id, (SELECT game FROM fangate_realms WHERE realm = $1) FROM fangate_store",
            &[&self.realm],
        )?;
        Ok(Identity { store: row.try_get(0)?, realm: self.realm.clone(), game: row.try_get(1)? })
    }

    fn name_game(&mut self, game: &str) -> Result<()> {
        self.session.query(
            "INSERT INTO fangate_realms AS known (realm, game) SELECT $1, $2 FROM fangate_be_durable_2()
             ON CONFLICT (realm) DO UPDATE SET game = coalesce(known.game, $2)",
            &[&self.realm, &game],
        )?;
        Ok(())
    }

    fn renew(&mut self, renewal: &Renewal) -> Result<Vec<Option<i64>>> {
        let row = self.session.query_one(
            "SELECT fangate_renew_2($1, $2, $3, $4)",
            &[&self.realm, &renewal.holder, &renewal.counter, &renewal.watched],
        )?;
        Ok(row.try_get(0)?)
    }

    fn change(&mut self, batch: Batch) -> Result<Vec<Answer>, Fault> {
        change::run(&self.session, &self.realm, batch)
    }

    fn refuse(&mut self, commit: &CommitRow) -> Result<bool> {
        let Description { memo, parties } = Description::of_refused(commit);
        let row = self.session.query_one(
            "SELECT fangate_refuse_2($1, $2, $3, $4)",
            &[&self.realm, &commit.id, &memo, &parties],
        )?;
        Ok(row.try_get(0)?)
    }

    fn read(&mut self, keys: &[Key]) -> Result<Vec<Read>, Fault> {
        let rows = fetch(&self.session, &self.realm, &Vec::from_iter(keys)).map_err(classify)?;
        let read = |row| Ok(contents_of(row)?.map_or(Read::Absent, Read::Contents));
        rows.iter().map(read).collect()
    }

    fn search(&mut self, asker: Holder, search: &Search) -> Result<Vec<Found>, Fault> {
        let (kind, argument) = match &search.filter {
            Filter::Characters => ("characters", ""),
            Filter::User(user) => ("user", &**user),
            Filter::OnlineOn(map) => ("online_on", &**map),
            Filter::HeldOn(map) => ("held_on", &**map),
            Filter::SharedWithPrefix(prefix) => ("shared", &**prefix),
        };
        let first = first_key(search);
        let skips_first = search.after.as_ref() == Some(&first);
        let limit = i64::try_from(search.limit).unwrap_or(i64::MAX);
        let rows = self.session.query(
            "SELECT * FROM fangate_search_2($1, $2, $3, $4, $5, $6, $7, $8)",
            &[
                &self.realm,
                &asker,
                &kind,
                &argument,
                &&*first.user,
                &&*first.name,
                &skips_first,
                &limit,
            ],
        );
        Ok(rows.map_err(classify)?.iter().map(found_of).collect::<Result<_>>()?)
    }

    fn wanted(&mut self, holder: Holder) -> Result<Vec<(Key, i64)>, Fault> {
        let rows =
            self.session.query("SELECT * FROM fangate_wanted_2($1, $2)", &[&self.realm, &holder]);
        let wanted = |row| Ok((key_of(row)?, row.try_get("epoch")?));
        Ok(rows.map_err(classify)?.iter().map(wanted).collect::<Result<_>>()?)
    }

    fn collect(&mut self, holder: Holder, collect: &Collect) -> Result<Collected, Fault> {
        mail::collect(&self.session, &self.realm, holder, collect).map_err(classify)
    }

    fn answer(&mut self, asker: Holder, queries: &[Query]) -> Result<Vec<QueryAnswer>, Fault> {
        lookups::answer(&self.session, &self.realm, asker, queries).map_err(classify)
    }

    fn keys(&mut self, from: &Key, most: i64) -> Result<Vec<Key>> {
        upkeep::keys(&self.session, &self.realm, from, most)
    }

    fn belongings(&mut self, keys: &[Key]) -> Result<Vec<Belongings>> {
        upkeep::belongings(&self.session, &self.realm, keys)
    }

    fn mail(&mut self, after: &MailPlace) -> Result<Vec<(MailPlace, StoredMail)>> {
        upkeep::mail(&self.session, &self.realm, after)
    }

    fn add_mail(&mut self, mail: &[StoredMail]) -> Result<()> {
        upkeep::add_mail(&self.session, &self.realm, mail)
    }

    fn empty_mailbox(&mut self, key: &Key) -> Result<()> {
        upkeep::empty_mailbox(&self.session, &self.realm, key)
    }

    fn rewrite_mail(&mut self, mail: &StoredMail) -> Result<()> {
        upkeep::rewrite_mail(&self.session, &self.realm, mail)
    }

    fn last_id(&mut self) -> Result<i64> {
        upkeep::last_id(&self.session, &self.realm)
    }

    fn reserve_ids(&mut self, last_id: i64) -> Result<()> {
        upkeep::reserve_ids(&self.session, &self.realm, last_id)
    }

    fn leases(&mut self) -> Result<Vec<Lease>> {
        upkeep::leases(&self.session, &self.realm)
    }

    fn audit(&mut self, after: &str) -> Result<Vec<AuditRow>> {
        upkeep::audit(&self.session, &self.realm, after)
    }

    fn history(&mut self, query: &HistoryQuery) -> Result<Vec<AuditRow>> {
        history::find(&self.session, &self.realm, query)
    }

    fn index_old_commits(&mut self) -> Result<u64> {
        history::index_page(&self.session, &self.realm)
    }

    fn add_to_audit(&mut self, rows: &[AuditRow]) -> Result<()> {
        upkeep::add_to_audit(&self.session, &self.realm, rows)
    }

    fn rewrite_audit(&mut self, rows: &[AuditRow]) -> Result<()> {
        upkeep::rewrite_audit(&self.session, &self.realm, rows)
    }

    fn prune(&mut self) -> Result<Pass> {
        upkeep::prune(&self.session, &self.realm)
    }
}
