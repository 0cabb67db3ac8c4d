//! A batch as one statement, and its answers.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use fangate_map_records::{Change, Claim, Claimed, Edit, Hold, IfHeld, Key, Write, Written};
use tokio_postgres::Row;

use super::session::{Session, server_error};
use super::statement::{Statement, column};
use super::{classify, contents_of, fetch, lookups, mail};
use crate::audit::Description;
use crate::backend::{Answer, Batch, Fault, Request};

/// The error by which the function says which of its locks it could not get, counted from 1.
const LOCKED_STATE: &str = "FG001";

/// What a batch does with a record that it locks.
#[derive(Default)]
struct Lock {
    /// The record is created if it is absent.
    creates: bool,
    writes: bool,
    /// A write releases or deletes the record.
    releases: bool,
}

/// A batch, sorted by the kind of request.
#[derive(Default)]
struct Lists<'a> {
    locks: BTreeMap<&'a Key, Lock>,
    writes: Vec<&'a Write>,
    /// For each write the number of its commit, counted from 1, or 0.
    commit_numbers: Vec<i64>,
    commits: Vec<(&'a str, Description)>,
    edits: Vec<&'a Edit>,
    new_ids: u32,
    claims: Vec<&'a Claim>,
}

impl<'a> Lists<'a> {
    fn of(requests: &[Request<'a>]) -> Self {
        let mut lists = Self::default();
        for request in requests {
            let mut commit_number = 0;
            match *request {
                Request::Write(_) => {}
                Request::Commit(commit) => {
                    lists.commits.push((&commit.id, Description::of(commit)));
                    commit_number = lists.commits.len() as i64;
                }
                Request::Edit(edit) => {
                    if let Some(fence) = &edit.fence {
                        lists.locks.entry(&fence.key).or_default();
                    }
                    lists.edits.push(edit);
                }
                Request::Ids(count) => lists.new_ids = count,
                Request::Claim(claim) => {
                    lists.locks.entry(&claim.key).or_default().creates = true;
                    lists.claims.push(claim);
                }
            }
            for write in request.writes() {
                let lock = lists.locks.entry(&write.key).or_default();
                lock.writes = true;
                lock.releases |= write.hold == Hold::Release || write.change == Change::Delete;
                lists.writes.push(write);
                lists.commit_numbers.push(commit_number);
            }
        }
        lists
    }

    fn send(&self, session: &Session, realm: &str, batch: Batch) -> Result<Row> {
        let mut statement = Statement::default();
        self.add_writes(&mut statement, realm, batch);
        if !self.writes.is_empty() {
            mail::add_step(&mut statement, realm, batch.holder, &self.writes);
        }
        if !self.edits.is_empty() {
            lookups::add_step(&mut statement, realm, batch.holder, &self.edits);
        }
        if self.new_ids > 0 {
            statement.argument("the_realm", realm);
            statement.argument("how_many", i64::from(self.new_ids));
            statement.then_call("fangate_take_ids_2", "first_id");
        }
        if !self.claims.is_empty() {
            self.add_claims(&mut statement, realm, batch);
        }
        let mut results = String::from("written, committed");
        for (name, is_there) in [
            (", edited", !self.edits.is_empty()),
            (", first_id", self.new_ids > 0),
            (", claimed", !self.claims.is_empty()),
        ] {
            if is_there {
                results += name;
            }
        }
        statement.run(session, &results)?.pop().context("PostgreSQL answered with no row")
    }

    fn add_writes<'s>(&'s self, statement: &mut Statement<'s>, realm: &'s str, batch: Batch) {
        let Self { locks, writes, commits, .. } = self;
        let contents = column(writes, |write| write.change.contents());
        statement
            .argument("the_realm", realm)
            .argument("the_holder", batch.holder)
            .argument("lock_users", column(locks, |(key, _)| &*key.user))
            .argument("lock_names", column(locks, |(key, _)| &*key.name))
            .argument("lock_creates", column(locks, |(_, lock)| lock.creates))
            .argument("lock_writes", column(locks, |(_, lock)| lock.writes))
            .argument("lock_releases", column(locks, |(_, lock)| lock.releases))
            .argument("write_users", column(writes, |write| &*write.key.user))
            .argument("write_names", column(writes, |write| &*write.key.name))
            .argument("write_epochs", column(writes, |write| write.epoch))
            .argument("write_sequences", column(writes, |write| write.sequence))
            .argument("write_releases", column(writes, |write| write.hold == Hold::Release))
            .argument("write_deletes", column(writes, |write| write.change == Change::Delete))
            .argument("write_onlines", column(writes, |write| write.is_online))
            .argument("write_places", column(&contents, |it| it.map(|it| &*it.place)))
            .argument("write_bytes", column(&contents, |it| it.map(|it| &*it.bytes)))
            .argument("write_commits", self.commit_numbers.clone())
            .argument("commit_ids", column(commits, |(id, _)| *id))
            .argument("commit_memos", column(commits, |(_, description)| &*description.memo))
            .argument("commit_parties", column(commits, |(_, description)| &*description.parties))
            .call("fangate_change_2");
    }

    fn add_claims<'s>(&'s self, statement: &mut Statement<'s>, realm: &'s str, batch: Batch) {
        let claims = &self.claims;
        statement
            .argument("the_realm", realm)
            .argument("the_holder", batch.holder)
            .argument("users", column(claims, |claim| &*claim.key.user))
            .argument("names", column(claims, |claim| &*claim.key.name))
            .argument("sequences", column(claims, |claim| claim.sequence))
            .argument("asks", column(claims, |claim| claim.if_held == IfHeld::Ask))
            .argument("expired_holders", column(batch.expired, |lease| lease.holder))
            .argument("expired_counters", column(batch.expired, |lease| lease.counter))
            .then_call("fangate_claim_all_2", "claimed");
    }

    fn locked_key(&self, error: &anyhow::Error) -> Option<Key> {
        let error = server_error(error).filter(|error| error.code().code() == LOCKED_STATE)?;
        let number: usize = error.detail()?.parse().ok()?;
        self.locks.keys().nth(number.checked_sub(1)?).copied().cloned()
    }

    fn decode(&self, row: &Row) -> Result<Vec<Answer>> {
        let mut answers = Vec::new();
        for is_stored in row.try_get::<_, Vec<bool>>("written")? {
            answers.push(Answer::Written(if is_stored { Written::Stored } else { Written::Lost }));
        }
        answers
            .extend(row.try_get::<_, Vec<bool>>("committed")?.into_iter().map(Answer::Committed));
        if !self.edits.is_empty() {
            for word in row.try_get::<_, Vec<&str>>("edited")? {
                answers.push(Answer::Edited(lookups::edited_of(word)?));
            }
        }
        if self.new_ids > 0 {
            answers.push(Answer::FirstId(row.try_get("first_id")?));
        }
        if !self.claims.is_empty() {
            for text in row.try_get::<_, Vec<&str>>("claimed")? {
                answers.push(Answer::Claimed(claimed_of(text)?));
            }
        }
        Ok(answers)
    }
}

pub(super) fn run(session: &Session, realm: &str, batch: Batch) -> Result<Vec<Answer>, Fault> {
    let lists = Lists::of(batch.requests);
    let row =
        lists.send(session, realm, batch).map_err(|error| match lists.locked_key(&error) {
            Some(key) => check_no_round_is_stuck(session)
                .map_or_else(Fault::Database, |()| Fault::Locked(key)),
            None => classify(error),
        })?;
    let mut answers = lists.decode(&row)?;
    add_contents(session, realm, batch, &mut answers).map_err(classify)?;
    Ok(answers)
}

/// Fails if a round is stuck. A lock may be held by a round that is waiting for a disk or for a
/// synchronous standby, even by this process's own earlier attempt. That is an outage, and no fault of
/// the record.
fn check_no_round_is_stuck(session: &Session) -> Result<()> {
    let row = session.query_one(
        "SELECT EXISTS (
             SELECT FROM pg_stat_activity
             WHERE datname = current_database() AND state = 'active'
                 AND query LIKE '%SELECT * FROM fangate%' AND query_start < now() - interval '4 s'
         )",
        &[],
    )?;
    ensure!(
        !row.try_get::<_, bool>(0)?,
        "PostgreSQL has not finished an earlier write; see to its disk and its synchronous standbys"
    );
    Ok(())
}

fn claimed_of(text: &str) -> Result<Claimed> {
    if let Some((holder, sequence)) = text.split_once(' ') {
        return Ok(Claimed::Held { holder: holder.parse()?, sequence: sequence.parse()? });
    }
    let epoch: i64 = text.parse()?;
    Ok(Claimed::Granted { epoch: epoch.abs(), contents: None, was_forced: epoch < 0 })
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
            // The record was taken away between the two statements, so the claimant has to ask again.
            *claimed = Claimed::Held { holder, sequence: row.try_get("sequence")? };
        }
    }
    Ok(())
}
