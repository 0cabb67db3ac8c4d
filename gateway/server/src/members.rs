//! One page of a named channel's members on this gateway, for `fangate ctl` and for NATS.

use anyhow::Result;
use fangate_gateway_core::{MemberSurvey, Worker};
use serde_json::{Value, json};

use crate::mailbox::Mailboxes;
use crate::runner::Runner;

/// The most members on one page. A worker keeps them in order while it searches.
pub(crate) const MAX_PAGE_MEMBERS: usize = 1000;
/// A page ends once it has this much JSON, so that it fits the 1 MiB that NATS allows by default.
const PAGE_BYTES: usize = 512 << 10;

/// Runs a survey on every worker. A worker serves its clients between the slices.
pub(crate) fn page(mailboxes: &Mailboxes, mut survey: MemberSurvey) -> Result<Value> {
    for worker in &mailboxes.workers {
        let mut is_done = false;
        while !is_done {
            (survey, is_done) = worker.ask(|worker| run_slice(worker, survey)).get()?;
        }
    }
    Ok(describe(&survey))
}

/// Like [`page`], for the thread that talks to NATS. Returns `None` if the workers have stopped.
pub(crate) async fn page_async(mailboxes: &Mailboxes, mut survey: MemberSurvey) -> Option<Value> {
    for worker in &mailboxes.workers {
        let mut is_done = false;
        while !is_done {
            (survey, is_done) = worker.ask_async(|worker| run_slice(worker, survey)).await?;
        }
    }
    Some(describe(&survey))
}

fn run_slice(worker: &mut Runner<'_, Worker>, mut survey: MemberSurvey) -> (MemberSurvey, bool) {
    let is_done = worker.node.continue_member_survey(&mut survey);
    (survey, is_done)
}

fn describe(survey: &MemberSurvey) -> Value {
    let mut members = Vec::new();
    let mut bytes = 0;
    for (user, data) in survey.members() {
        // A token without `data` has an empty text, which becomes `null`.
        let data: Value = serde_json::from_str(data).unwrap_or_default();
        let member = json!({ "user": user, "data": data });
        bytes += member.to_string().len();
        members.push(member);
        if bytes >= PAGE_BYTES {
            break;
        }
    }
    let last = members.last().filter(|_| survey.has_more_than(members.len()));
    let next = last.map(|member| member["user"].clone());
    json!({ "total": survey.total(), "members": members, "next": next })
}
