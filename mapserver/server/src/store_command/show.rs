//! `store show` and `store history`. Players choose names and write text, so each is quoted and escaped.

use std::time::SystemTime;

use anyhow::Result;
use fangate_map_store::{
    Access, Belongings, HistoryEntry, HistoryQuery, OnProgress, belongings_of, first_mail_of,
    records_of,
};
use fangate_map_world::records::{Contents, Filter, Found, Key, Read, Round, Search, Store};
use fangate_map_world::{Inspector, SavedState, StoredCharacter, describe_mail};
use serde_json::json;

use super::target::Target;

pub(super) fn show(access: &Access, target: &Target, inspector: &Inspector) -> Result<String> {
    let mut lines = Vec::new();
    // A search leaves out what cannot be read, and the operator must see just that.
    let (reads, filter, limit) = match target.whole_user() {
        Some("") => (Vec::new(), Filter::User(String::new()), 0),
        Some(user) => (records_of(access, user)?, Filter::User(user.into()), usize::MAX),
        None => match target.key(access, inspector)? {
            key if key.is_character() => {
                lines.push(format!("user {:?}", key.user));
                (vec![key.clone()], Filter::User(key.user.to_string()), usize::MAX)
            }
            key => (vec![key.clone()], Filter::SharedWithPrefix(key.name.to_string()), 1),
        },
    };
    let headings = lines.len();
    let maps = Filter::SharedWithPrefix(Inspector::map_record_prefix());
    let searches = vec![
        Search { filter, after: None, limit },
        Search { filter: maps, after: None, limit: usize::MAX },
    ];
    let round = Round { reads, searches, ..Round::default() };
    let outcome = access.connect()?.run(&round)?;
    let belongings = belongings_of(access, &round.reads)?;
    for ((key, read), belongings) in round.reads.iter().zip(outcome.read).zip(belongings) {
        let title = if key.is_character() { "character" } else { "record" };
        let title = format!("{title} {:?}", key.name);
        let found = outcome.found[0].iter().find(|found| found.key == *key);
        let contents = match (read, found) {
            (Read::Contents(contents), Some(found)) => {
                let hold = describe_holder(found, &outcome.found[1]);
                lines.push(format!(
                    "{title}{}; {hold}, epoch {}",
                    summary(key, &contents),
                    found.epoch
                ));
                Some(contents)
            }
            (Read::Failed(cause), _) => {
                lines.push(format!("{title}: unreadable: {cause:?}"));
                None
            }
            _ if belongings.mail > 0 => {
                lines.push(format!("{title}: never saved"));
                None
            }
            _ => continue,
        };
        lines.extend(describe_belongings(access, key, belongings)?);
        lines.extend(contents.and_then(|contents| describe_state(key, &contents, inspector)));
    }
    if lines.len() > headings {
        return Ok(lines.join("\n"));
    }
    Ok(match target.whole_user() {
        Some(_) => "The store has no character of this user.".into(),
        None => format!("The store does not have {}.", round.reads[0]),
    })
}

/// Names the maps of the process that holds a record, so that an operator knows where to call. `maps` are the
/// records of all maps' names.
fn describe_holder(record: &Found, maps: &[Found]) -> String {
    if record.holder.is_none() {
        return "free".into();
    }
    let prefix = Inspector::map_record_prefix();
    let held = maps.iter().filter(|map| map.holder == record.holder);
    let names = Vec::from_iter(held.filter_map(|map| map.key.name.strip_prefix(&prefix)));
    format!("held by a map, in the process of {names:?}")
}

fn summary(key: &Key, contents: &Contents) -> String {
    if !key.is_character() {
        return format!(": {} bytes", contents.bytes.len());
    }
    let summary = match StoredCharacter::decode(&contents.bytes) {
        Ok(character) => character.summary(),
        Err(cause) => format!("unreadable: {cause}"),
    };
    format!(" on {:?}: {summary}", contents.place)
}

fn describe_belongings(access: &Access, key: &Key, belongings: Belongings) -> Result<Vec<String>> {
    let Belongings { name, scores, mail } = belongings;
    let mut lines = Vec::from_iter(name.map(|name| format!("  name: {:?}", name.spelling)));
    lines.extend(scores.iter().map(|(board, score)| format!("  score on {board:?}: {score}")));
    if mail > 0 {
        lines.push(format!("  mail that waits: {mail}"));
        for mail in first_mail_of(access, key)? {
            let (kind, value) = describe_mail(&mail);
            let origin = match mail.returned {
                Some(cause) => format!("that has come back ({cause:?})"),
                None => format!("from {}", mail.sender),
            };
            lines.push(format!("    {kind:?} {origin}: {value}"));
        }
    }
    Ok(lines)
}

/// The record's state as indented JSON, or `None` if the rules have no JSON form for it.
fn describe_state(key: &Key, contents: &Contents, inspector: &Inspector) -> Option<String> {
    inspector.format_of(key).1?;
    Some(match inspector.to_json(key, &SavedState::of(key, contents).ok()?) {
        Ok(json) => format!("  state: {json:#}").replace('\n', "\n  "),
        Err(cause) => format!("  state: unreadable, and `export` gives its bytes: {cause:?}"),
    })
}

/// The arguments of `fangate store history`.
#[derive(clap::Args)]
pub(super) struct History {
    #[command(flatten)]
    target: Target,
    /// List the latest so many
    #[arg(long, value_name = "N", default_value = "100", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    limit: u32,
    /// List only what came before this time in UTC, such as 2030-01-31 or "2030-01-31 18:00:00"
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    before: Option<String>,
    /// Print one line of JSON for each
    #[arg(long)]
    json: bool,
}

/// Parses a time, and returns it as the store spells it.
fn parse_time(text: &str) -> Result<String, &'static str> {
    let time: SystemTime = humantime::parse_rfc3339_weak(text)
        .or_else(|_| humantime::parse_rfc3339_weak(&format!("{text} 00:00:00")))
        .map_err(|_| "expected a time in UTC, such as 2030-01-31 or \"2030-01-31 18:00:00\"")?;
    let text = humantime::format_rfc3339_seconds(time).to_string();
    Ok(text.replace('T', " ").replace('Z', ""))
}

impl History {
    pub fn run(self, access: &Access, inspector: &Inspector, report: OnProgress) -> Result<String> {
        let key = self.target.key(access, inspector)?;
        let name = self.target.whole_user().is_none().then(|| key.name.to_string());
        // One more than is shown tells whether there are earlier ones.
        let query = HistoryQuery {
            user: key.user.to_string(),
            name,
            before: self.before,
            limit: self.limit + 1,
        };
        let entries = fangate_map_store::history(access, &query, report)?;
        let excess = entries.len().saturating_sub(self.limit as usize);
        let describe = if self.json { as_json } else { as_line };
        let mut lines = Vec::from_iter(entries[excess..].iter().map(describe));
        if excess > 0 && !self.json {
            lines.insert(0, "There are earlier ones; see --limit and --before.".into());
        } else if lines.is_empty() && !self.json {
            lines.push("The audit has nothing of it.".into());
        }
        Ok(lines.join("\n"))
    }
}

/// The id tells what a row is. A memo could not, since a player's text may be in it.
fn kind_of(entry: &HistoryEntry) -> &str {
    match entry.id.split('-').nth(1) {
        _ if !entry.has_happened => "refused",
        Some(kind @ ("call" | "import" | "line")) => kind,
        _ => "commit",
    }
}

fn as_line(entry: &HistoryEntry) -> String {
    let parties = entry.parties.iter().map(|key| match (&*key.user, &*key.name) {
        (name, "") | ("", name) => format!("{name:?}"),
        (user, character) => format!("{user:?}/{character:?}"),
    });
    let second = entry.at.split('.').next().unwrap_or_default();
    let memo = entry.memo.replace('\n', "\\n");
    format!("{second}  {:7}  [{}]  {memo}", kind_of(entry), Vec::from_iter(parties).join(", "))
}

fn as_json(entry: &HistoryEntry) -> String {
    let HistoryEntry { at, number, id, has_happened, memo, parties } = entry;
    let parties = Vec::from_iter(parties.iter().map(|key| [&*key.user, &*key.name]));
    json!({
        "at": at, "number": number, "id": id, "kind": kind_of(entry),
        "has_happened": has_happened, "memo": memo, "parties": parties,
    })
    .to_string()
}
