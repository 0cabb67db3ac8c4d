//! Runs rounds on either database, so that a record that cannot be read or written fails alone.
//!
//! A round's changes are one transaction. If the database refuses that because of some record, the
//! round is run again in halves, in its order, until the requests at fault stand alone.

use anyhow::{Context, Result, bail};
use fangate_map_records::{
    Action, Claimed, Database, Edited, Identity, Outcome, QueryAnswer, Read, Renewal, Round,
    Written,
};
use tracing::warn;

use crate::access::Access;
use crate::backend::{Answer, Backend, Batch, Fault, Request};
use crate::pruner::Pruner;

/// Each locked record costs a wait. If a round meets more, the database counts as down.
const MAX_LOCK_WAITS: u32 = 3;

pub(crate) struct Connection {
    pruner: Pruner,
    backend: Box<dyn Backend>,
    access: Access,
}

impl Connection {
    pub fn open(access: &Access) -> Result<Self> {
        Ok(Self { pruner: Pruner::default(), backend: access.open()?, access: access.clone() })
    }

    pub fn backend(&mut self) -> &mut dyn Backend {
        &mut *self.backend
    }

    fn run_round(&mut self, round: &Round) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        self.change(round, &mut outcome)?;
        outcome.read =
            ask_in_halves(&round.reads, &mut |keys| self.backend.read(keys), Read::Failed)?;
        if let Some(collect) = &round.collect {
            outcome.collected = readable_or_empty(self.backend.collect(round.holder, collect))?;
        }
        for search in &round.searches {
            outcome.found.push(readable_or_empty(self.backend.search(round.holder, search))?);
        }
        outcome.wanted = readable_or_empty(self.backend.wanted(round.holder))?;
        outcome.wanted.sort();
        let answer = &mut |queries: &[_]| self.backend.answer(round.holder, queries);
        outcome.looked_up.answers =
            ask_in_halves(&round.lookups.queries, answer, QueryAnswer::Failed)?;
        Ok(outcome)
    }

    fn change(&mut self, round: &Round, outcome: &mut Outcome) -> Result<()> {
        let mut all: Vec<_> = round.writes.iter().map(Request::Write).collect();
        all.extend(round.commits.iter().map(Request::Commit));
        all.extend(round.lookups.edits.iter().map(Request::Edit));
        if round.lookups.new_ids > 0 {
            all.push(Request::Ids(round.lookups.new_ids));
        }
        all.extend(round.claims.iter().map(Request::Claim));

        let parts = split_off_calls(round, &all);
        let mut calls_apart = parts.as_ref();

        // This is a stack, so its last step runs next.
        let mut pending = vec![Step::Try(&all)];
        let mut lock_waits = 0;
        while let Some(step) = pending.pop() {
            let requests = match step {
                Step::Try([]) => continue,
                Step::Try(requests) => requests,
                Step::Fail(request, cause) => {
                    add_answer(outcome, self.fail(request, cause)?);
                    continue;
                }
            };
            let batch = Batch { holder: round.holder, expired: &round.expired, requests };
            match self.backend.change(batch) {
                Ok(answers) => {
                    assert_eq!(answers.len(), requests.len(), "each request has one answer");
                    for answer in answers {
                        add_answer(outcome, answer);
                    }
                }
                // Another record's fault must not separate a call's write from its row of the audit.
                Err(Fault::Record(_) | Fault::Locked(_))
                    if let Some((calls, rest)) = calls_apart.take() =>
                {
                    pending.extend([Step::Try(rest), Step::Try(calls)]);
                }
                Err(Fault::Record(cause)) if requests.len() == 1 => {
                    pending.push(Step::Fail(requests[0], cause));
                }
                Err(Fault::Record(_)) => {
                    let (first, second) = requests.split_at(requests.len() / 2);
                    pending.extend([Step::Try(second), Step::Try(first)]);
                }
                Err(Fault::Locked(key)) if lock_waits < MAX_LOCK_WAITS => {
                    lock_waits += 1;
                    let index = requests.iter().position(|request| request.names(&key));
                    let cause = Fault::Locked(key).into_error().to_string();
                    let index = index.with_context(|| cause.clone())?;
                    pending.push(Step::Try(&requests[index + 1..]));
                    pending.push(Step::Fail(requests[index], cause));
                    pending.push(Step::Try(&requests[..index]));
                }
                Err(fault) => return Err(fault.into_error()),
            }
        }
        Ok(())
    }

    fn fail(&mut self, request: Request, cause: String) -> Result<Answer> {
        Ok(match request {
            Request::Write(_) => Answer::Written(Written::Failed(cause)),
            Request::Edit(_) => Answer::Edited(Edited::Failed(cause)),
            Request::Ids(_) => bail!("cannot take ids: {cause}"),
            Request::Claim(_) => Answer::Claimed(Claimed::Failed(cause)),
            Request::Commit(commit) => {
                warn!(id = commit.id, cause, "the store cannot write a commit");
                Answer::Committed(self.backend.refuse(commit)?)
            }
        })
    }

    fn name_store<T>(&self, result: Result<T>) -> Result<T> {
        result.with_context(|| format!("cannot use the store {}", self.access.location))
    }
}

enum Step<'a> {
    Try(&'a [Request<'a>]),
    Fail(Request<'a>, String),
}

/// The writes and audit rows of an operator's calls, and the other requests, if the round has such a row.
/// The calls' requests lead the round's writes and its edits, so running them first leaves each list's
/// answers in order.
fn split_off_calls<'a>(
    round: &Round,
    all: &[Request<'a>],
) -> Option<(Vec<Request<'a>>, Vec<Request<'a>>)> {
    let rows =
        round.lookups.edits.iter().take_while(|edit| matches!(edit.action, Action::Audit { .. }));
    let callees = Vec::from_iter(rows.map_while(|edit| Some(&edit.fence.as_ref()?.key)));
    if callees.is_empty() {
        return None;
    }
    let writes = round.writes.iter().take_while(|write| callees.contains(&&write.key)).count();
    let first_edit = round.writes.len() + round.commits.len();
    let rows_end = first_edit + callees.len();
    let calls = [&all[..writes], &all[first_edit..rows_end]].concat();
    Some((calls, [&all[writes..first_edit], &all[rows_end..]].concat()))
}

fn add_answer(outcome: &mut Outcome, answer: Answer) {
    match answer {
        Answer::Written(written) => outcome.written.push(written),
        Answer::Committed(has_happened) => outcome.committed.push(has_happened),
        Answer::Edited(edited) => outcome.looked_up.edited.push(edited),
        Answer::FirstId(id) => outcome.looked_up.first_id = Some(id),
        Answer::Claimed(claimed) => outcome.claimed.push(claimed),
    }
}

/// Asks all questions at once. If one of them is at fault, it asks in halves until that one stands alone.
fn ask_in_halves<Q, A>(
    questions: &[Q],
    ask: &mut impl FnMut(&[Q]) -> Result<Vec<A>, Fault>,
    failed: fn(String) -> A,
) -> Result<Vec<A>> {
    if questions.is_empty() {
        return Ok(Vec::new());
    }
    match ask(questions) {
        Err(Fault::Record(cause)) if questions.len() == 1 => Ok(vec![failed(cause)]),
        Err(Fault::Record(_)) => {
            let (first, second) = questions.split_at(questions.len() / 2);
            let mut answers = ask_in_halves(first, ask, failed)?;
            answers.extend(ask_in_halves(second, ask, failed)?);
            Ok(answers)
        }
        other => other.map_err(Fault::into_error),
    }
}

/// Returns an empty list if a faulty record keeps the real one from being read, so that the rest of the
/// round goes on.
fn readable_or_empty<T: Default>(list: Result<T, Fault>) -> Result<T> {
    match list {
        Err(Fault::Record(cause)) => {
            warn!(cause, "the store cannot read a list of records");
            Ok(T::default())
        }
        other => other.map_err(Fault::into_error),
    }
}

impl Database for Connection {
    fn identity(&mut self) -> Result<Identity> {
        let result = self.backend.identity();
        self.name_store(result)
    }

    fn name_game(&mut self, game: &str) -> Result<()> {
        let result = self.backend.name_game(game);
        self.name_store(result)
    }

    fn run(&mut self, round: &Round) -> Result<Outcome> {
        let result = self.run_round(round);
        self.name_store(result)
    }

    fn renew(&mut self, renewal: &Renewal) -> Result<Vec<Option<i64>>> {
        self.pruner.note_renewal(&self.access);
        let result = self.backend.renew(renewal);
        self.name_store(result)
    }
}
