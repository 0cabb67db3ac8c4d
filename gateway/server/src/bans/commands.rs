//! The ban commands of `fangate ctl`, and the kicks that enforce a ban on users who are online.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fangate_gateway_core::AdminCommand;
use serde_json::{Value, json};

use super::list::{Entry, NEVER_MS};
use super::{EarlierBan, now_ms};
use crate::runner::Shared;

/// How long the kick of a banned user is repeated. A login whose token was checked just before the
/// ban may reach a worker this much later.
const KICKING_TIME: Duration = Duration::from_secs(30);
const KICKS_PER_TURN: usize = 1024;

/// Kicks those who were banned lately, and writes the list if it has changed.
pub(crate) fn enforce(shared: &Shared) -> Result<()> {
    let bans = &shared.bans;
    let mut state = bans.lock();
    state.recent.retain(|_, changed| changed.elapsed() < KICKING_TIME);
    let users: Vec<_> = state.recent.keys().cloned().collect();
    drop(state);
    for users in users.chunks(KICKS_PER_TURN) {
        let in_force = users.iter().filter_map(|user| bans.in_force(user));
        let kicks: Arc<[_]> =
            in_force.map(|ban| AdminCommand::Kick(ban.user.clone(), ban.words())).collect();
        for worker in &shared.mailboxes.workers {
            let kicks = kicks.clone();
            worker.ask(move |worker| {
                let now = worker.now();
                for kick in kicks.iter() {
                    worker.node.run_admin_command(now, kick);
                }
            });
        }
    }
    bans.save().context("the bans hold, but would not outlast a restart")
}

pub(crate) fn ban(
    shared: &Shared,
    user: &str,
    seconds: Option<u64>,
    detail: String,
    earlier: EarlierBan,
) -> Result<Value> {
    let until_ms =
        seconds.map_or(NEVER_MS, |seconds| seconds.saturating_mul(1000).saturating_add(now_ms()));
    if let Some(longer) = shared.bans.in_force(user).filter(|ban| ban.until_ms > until_ms)
        && earlier == EarlierBan::KeepIfLonger
    {
        bail!(
            "{user:?} has a longer ban, which stays: {:?}; to replace it, add --shorten",
            longer.words()
        );
    }
    let entry = shared.bans.change(user, until_ms.min(NEVER_MS), detail, earlier)?;
    enforce(shared)?;
    tracing::info!(user, until = entry.until(), "banned by an operator");
    Ok(describe(&entry))
}

pub(crate) fn unban(shared: &Shared, user: &str) -> Result<Value> {
    ensure!(shared.bans.in_force(user).is_some(), "{user:?} is not banned");
    shared.bans.change(user, 0, String::new(), EarlierBan::Replace)?;
    enforce(shared)?;
    tracing::info!(user, "unbanned by an operator");
    Ok(json!({ "user": user }))
}

/// Lists the bans in force, the newest first.
pub(crate) fn list(shared: &Shared, limit: usize) -> Value {
    let mut entries = shared.bans.all();
    entries.retain(|entry| now_ms() < entry.until_ms);
    entries.sort();
    entries.iter().rev().take(limit).map(describe).collect()
}

fn describe(entry: &Entry) -> Value {
    json!({ "user": entry.user, "until": entry.until(), "detail": entry.detail })
}
