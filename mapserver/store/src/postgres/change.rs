//! A batch as the arguments of `fangate_change_2`, and its answers.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use fangate_map_records::{Change, Claim, Claimed, Hold, IfHeld, Key, Write, Written};
use tokio_postgres::Row;

use super::session::{Session, server_error};
use super::{classify, contents_of, fetch};
use crate::audit::Description;
use crate::backend::{Answer, Batch, Fault, Request};

/// The error by which the function says which of its locks it could not get, counted from 1.
const LOCKED_STATE: &str = "FG001";

const STATEMENT: &str = "SELECT * FROM fangate_change_2(
    $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12,
    $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24
)";

/// A batch, sorted by the kind of request.
#[derive(Default)]
struct Lists<'a> {
    /// Each record that is named, and whether it is created if it is absent.
    locks: BTreeMap<&'a Key, bool>,
    /// Each write, with the number of its commit, counted from 1, or with 0.
    writes: Vec<(&'a Write, i64)>,
    commits: Vec<(&'a str, Description)>,
    claims: Vec<&'a Claim>,
}

impl<'a> Lists<'a> {
    fn of(requests: &[Request<'a>]) -> Self {
        let mut lists = Self::default();
        for request in requests {
            let mut commit_number = 0;
            match request {
                Request::Write(_) => {}
                Request::Commit(commit) => {
                    lists.commits.push((&commit.id, Description::of(commit)));
                    commit_number = lists.commits.len() as i64;
                }
                Request::Claim(claim) => {
                    lists.locks.insert(&claim.key, true);
                    lists.claims.push(claim);
                }
            }
            for write in request.writes() {
                lists.locks.entry(&write.key).or_insert(false);
                lists.writes.push((write, commit_number));
            }
        }
        lists
    }

    fn send(&self, session: &Session, realm: &str, batch: Batch) -> Result<Row> {
        let Self { locks, writes, commits, claims } = self;
        session.query_one(
            STATEMENT,
            &[
                &realm,
                &batch.holder,
                &column(locks, |(key, _)| &*key.user),
                &column(locks, |(key, _)| &*key.name),
                &column(locks, |(_, creates)| *creates),
                &column(writes, |(write, _)| &*write.key.user),
                &column(writes, |(write, _)| &*write.key.name),
                &column(writes, |(write, _)| write.epoch),
                &column(writes, |(write, _)| write.sequence),
                &column(writes, |(write, _)| write.hold == Hold::Release),
                &column(writes, |(write, _)| write.change == Change::Delete),
                &column(writes, |(write, _)| write.is_online),
                &column(writes, |(write, _)| write.change.contents().map(|it| &*it.place)),
                &column(writes, |(write, _)| write.change.contents().map(|it| &*it.bytes)),
                &column(writes, |(_, commit_number)| *commit_number),
                &column(commits, |(id, _)| *id),
                &column(commits, |(_, description)| &*description.memo),
                &column(commits, |(_, description)| &*description.parties),
                &column(claims, |claim| &*claim.key.user),
                &column(claims, |claim| &*claim.key.name),
                &column(claims, |claim| claim.sequence),
                &column(claims, |claim| claim.if_held == IfHeld::Ask),
                &column(batch.expired, |lease| lease.holder),
                &column(batch.expired, |lease| lease.counter),
            ],
        )
    }

    fn locked_key(&self, error: &anyhow::Error) -> Option<Key> {
        let error = server_error(error).filter(|error| error.code().code() == LOCKED_STATE)?;
        let number: usize = error.detail()?.parse().ok()?;
        self.locks.keys().nth(number.checked_sub(1)?).copied().cloned()
    }
}

pub(super) fn column<R: IntoIterator, T>(rows: R, value: impl FnMut(R::Item) -> T) -> Vec<T> {
    rows.into_iter().map(value).collect()
}

pub(super) fn run(session: &Session, realm: &str, batch: Batch) -> Result<Vec<Answer>, Fault> {
    let lists = Lists::of(batch.requests);
    let row =
        lists.send(session, realm, batch).map_err(|error| match lists.locked_key(&error) {
            Some(key) => check_no_round_is_stuck(session)
                .map_or_else(Fault::Database, |()| Fault::Locked(key)),
            None => classify(error),
        })?;
    let mut answers = decode(&row, batch.requests.len())?;
    add_contents(session, realm, batch, &mut answers).map_err(classify)?;
    Ok(answers)
}

/// A lock may be held by a round that is waiting for a disk or for a synchronous standby, even by this
/// process's own earlier attempt. That is an outage, and no fault of the record.
fn check_no_round_is_stuck(session: &Session) -> Result<()> {
    let row = session.query_one(
        "SELECT EXISTS (
             SELECT FROM pg_stat_activity
             WHERE datname = current_database() AND state = 'active'
                 AND query LIKE 'SELECT * FROM fangate%' AND query_start < now() - interval '4 s'
         )",
        &[],
    )?;
    ensure!(
        !row.try_get::<_, bool>(0)?,
        "PostgreSQL has not finished an earlier write; see to its disk and its synchronous standbys"
    );
    Ok(())
}

fn decode(row: &Row, count: usize) -> Result<Vec<Answer>> {
    let mut answers = Vec::with_capacity(count);
    for is_stored in row.try_get::<_, Vec<bool>>("written")? {
        answers.push(Answer::Written(if is_stored { Written::Stored } else { Written::Lost }));
    }
    answers.extend(row.try_get::<_, Vec<bool>>("committed")?.into_iter().map(Answer::Committed));
    for text in row.try_get::<_, Vec<&str>>("claimed")? {
        answers.push(Answer::Claimed(match text.split_once(' ') {
            Some((holder, sequence)) => {
                Claimed::Held { holder: holder.parse()?, sequence: sequence.parse()? }
            }
            None => {
                let epoch: i64 = text.parse()?;
                Claimed::Granted { epoch: epoch.abs(), contents: None, was_forced: epoch < 0 }
            }
        }));
    }
    ensure!(answers.len() == count, "PostgreSQL gave {} of {count} answers", answers.len());
    Ok(answers)
}

/// The contents come in a statement of their own, since the server keeps a statement's locks until the
/// client has taken a long answer.
fn add_contents(
    session: &Session,
    realm: &str,
    batch: Batch,
    answers: &mut [Answer],
) -> Result<()> {
    let mut granted = Vec::new();
    for (request, answer) in batch.requests.iter().zip(answers) {
        if let (Request::Claim(claim), Answer::Claimed(claimed @ Claimed::Granted { .. })) =
            (request, answer)
        {
            granted.push((&claim.key, claimed));
        }
    }
    if granted.is_empty() {
        return Ok(());
    }
    let rows = fetch(session, realm, &column(&granted, |(key, _)| *key))?;
    for ((key, claimed), row) in granted.into_iter().zip(rows) {
        let Claimed::Granted { epoch, contents, .. } = claimed else { continue };
        let holder: Option<i64> = row.try_get("holder")?;
        let holder = holder.with_context(|| format!("{key} was deleted while it was claimed"))?;
        if holder == batch.holder && row.try_get::<_, i64>("epoch")? == *epoch {
            *contents = contents_of(&row)?;
        } else {
            // It was taken away between the two statements, so the claimant has to ask again.
            *claimed = Claimed::Held { holder, sequence: row.try_get("sequence")? };
        }
    }
    Ok(())
}
