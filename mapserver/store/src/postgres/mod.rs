//! A server that the maps of many hosts share. Each round changes it in one statement.

mod connect;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use fangate_map_world::storage::{
    Change, Claim, Claimed, CommitRow, Contents, Key, Outcome, Round, Write,
};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio_postgres::{Client, Row, Statement};

use crate::{Access, Database, Listing};

/// For connecting, and for a round.
const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Postgres {
    runtime: Runtime,
    client: Client,
    realm: String,
    run: Statement,
    contents: Statement,
    wanted: Statement,
}

fn within_timeout<T>(runtime: &Runtime, work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = runtime.block_on(async { tokio::time::timeout(TIMEOUT, work).await });
    outcome.ok().with_context(|| format!("PostgreSQL did not answer within {TIMEOUT:?}"))?
}

impl Postgres {
    pub fn open(url: &str, access: &Access) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (client, [run, contents, wanted]) = within_timeout(&runtime, async {
            let client = connect::connect(url, access).await?;
            let run =
                client.prepare("SELECT * FROM fangate_run_1($1, $2, $3::text::jsonb)").await?;
            let contents = client.prepare(
                "SELECT record.* FROM unnest($2::text[], $3::text[]) WITH ORDINALITY AS asked (user_id, name, number)
                 LEFT JOIN LATERAL (
                     SELECT holder, epoch, place, bytes FROM fangate_records
                     WHERE (realm, user_id, name) = ($1, asked.user_id, asked.name) LIMIT 1
                 ) AS record ON true ORDER BY number",
            ).await?;
            let wanted = client
                .prepare(
                    "SELECT user_id, name, epoch, realm FROM fangate_records
                 WHERE holder = $1 AND is_wanted AND NOT is_free",
                )
                .await?;
            Ok((client, [run, contents, wanted]))
        })?;
        Ok(Self { runtime, client, realm: access.realm.clone(), run, contents, wanted })
    }

    async fn run_round(&self, round: &Round) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        if !round.is_empty() {
            let text = encode_round(round).to_string();
            let row =
                self.client.query_one(&self.run, &[&self.realm, &round.holder, &text]).await?;
            outcome.written = row.try_get("written")?;
            outcome.committed = row.try_get("committed")?;
            outcome.claimed = self.fetch_granted(round, row.try_get("claimed")?).await?;
        }
        for row in self.client.query(&self.wanted, &[&round.holder]).await? {
            // A condition on the realm would tempt the planner to scan the primary key.
            if row.try_get::<_, &str>("realm")? == self.realm {
                outcome.wanted.push((key_of(&row)?, row.try_get("epoch")?));
            }
        }
        Ok(outcome)
    }

    /// The contents come in a statement of their own, since the server keeps a statement's locks until
    /// the client has taken a long answer.
    async fn fetch_granted(&self, round: &Round, epochs: Vec<i64>) -> Result<Vec<Claimed>> {
        let mut claimed: Vec<_> = epochs.iter().map(|epoch| Claimed::Held(epoch.abs())).collect();
        let granted: Vec<_> = (0..epochs.len()).filter(|index| epochs[*index] > 0).collect();
        if granted.is_empty() {
            return Ok(claimed);
        }
        let keys = granted.iter().map(|index| &round.claims[*index].key);
        let (users, names): (Vec<&str>, Vec<&str>) =
            keys.map(|key| (&*key.user, &*key.name)).unzip();
        let rows = self.client.query(&self.contents, &[&self.realm, &users, &names]).await?;
        for (index, row) in granted.into_iter().zip(rows) {
            let epoch = epochs[index];
            let tenure: [Option<i64>; 2] = [row.try_get("holder")?, row.try_get("epoch")?];
            // One that was taken away in between is claimed again.
            if tenure == [Some(round.holder), Some(epoch)] {
                claimed[index] = Claimed::Granted { epoch, contents: contents_of(&row)? };
            }
        }
        Ok(claimed)
    }
}

impl Database for Postgres {
    fn run(&mut self, round: &Round) -> Result<Outcome> {
        within_timeout(&self.runtime, self.run_round(round))
    }

    fn list(&mut self, user: &str) -> Result<Vec<Listing>> {
        let query = "SELECT * FROM fangate_records WHERE realm = $1 AND user_id = $2 ORDER BY name";
        let rows = within_timeout(&self.runtime, async {
            Ok(self.client.query(query, &[&self.realm, &user]).await?)
        })?;
        let mut listings = Vec::new();
        for row in rows {
            let Some(contents) = contents_of(&row)? else { continue };
            let is_free: bool = row.try_get("is_free")?;
            listings.push(Listing {
                key: key_of(&row)?,
                epoch: row.try_get("epoch")?,
                is_held: !is_free,
                contents,
            });
        }
        Ok(listings)
    }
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

/// What `fangate_run_1` takes.
fn encode_round(round: &Round) -> Value {
    let writes = round.writes.iter().chain(round.commits.iter().flat_map(|commit| &commit.writes));
    let mut locks: BTreeMap<&Key, bool> = writes.map(|write| (&write.key, false)).collect();
    locks.extend(round.claims.iter().map(|claim| (&claim.key, true)));
    let lock = |(key, is_claimed): (&Key, bool)| json!({ "user": *key.user, "name": *key.name, "is_claimed": is_claimed });
    json!({
        "locks": Value::from_iter(locks.into_iter().map(lock)),
        "writes": Value::from_iter(round.writes.iter().map(encode_write)),
        "commits": Value::from_iter(round.commits.iter().map(encode_commit)),
        "claims": Value::from_iter(round.claims.iter().map(encode_claim)),
    })
}

fn encode_write(write: &Write) -> Value {
    json!({
        "user": *write.key.user,
        "name": *write.key.name,
        "epoch": write.epoch,
        "sequence": write.sequence,
        "release": write.release,
        "delete": write.change == Change::Delete,
        "place": write.change.contents().map(|it| &it.place),
        "bytes": write.change.contents().map(|it| BASE64_STANDARD.encode(&it.bytes)),
    })
}

fn encode_commit(commit: &CommitRow) -> Value {
    json!({
        "id": commit.id,
        "memo": commit.memo,
        "parties": crate::parties(commit),
        "writes": Value::from_iter(commit.writes.iter().map(encode_write)),
    })
}

fn encode_claim(claim: &Claim) -> Value {
    json!({ "user": *claim.key.user, "name": *claim.key.name, "sequence": claim.sequence, "force": claim.force })
}
