//! Finding all that a realm holds of one user, and taking the user's name out of the audit and the mail.

use std::sync::Arc;

use anyhow::{Context, Result};
use fangate_map_records::Key;

use crate::access::Access;
use crate::audit::{AuditRow, PAGE_ROWS, in_ascii};
use crate::belongings::MailPlace;
use crate::progress::{OnProgress, Progress};

/// What stands in the audit, and as the sender of mail, in place of a user's name.
const ERASED: &str = "(erased)";

/// What [`erase_from_audit`] has found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ErasedCommits {
    /// The commits in which the user was a party.
    pub erased: u64,
    /// The commits of others whose memo has the user's name as a word. They stay as they are, since a
    /// player could take a common word for a name and so blank the memos of everybody.
    pub mentions: u64,
}

/// Every record of a user, also one that has no contents or cannot be read.
pub fn records_of(access: &Access, user: &str) -> Result<Vec<Key>> {
    let mut backend = access.open()?;
    let mut from = Key { user: user.into(), name: "".into() };
    let mut keys = Vec::new();
    loop {
        let page = backend.keys(&from, PAGE_ROWS)?;
        let count = keys.len();
        keys.extend(page.into_iter().filter(|key| *key.user == *user));
        match keys[count..].last() {
            Some(last) => from = crate::backend::key_after(last),
            None => return Ok(keys),
        }
    }
}

/// A function that takes a mail's bytes, a user and a replacement. It returns the bytes with that user
/// replaced, or `None` if the mail does not name the user.
pub type Readdress = fn(&[u8], &str, &str) -> Option<Arc<[u8]>>;

/// Takes the user's name off the mail that waits for others, and returns how many mails that is. The mail
/// itself stays, since its goods belong to its recipients.
pub fn erase_from_mail(
    access: &Access,
    user: &str,
    readdress: Readdress,
    report: OnProgress,
) -> Result<u64> {
    let mut backend = access.open()?;
    let nobody = Key { user: ERASED.into(), name: "".into() };
    let mut after = MailPlace::before(&Key::shared(""));
    let mut read = 0;
    let mut erased = 0;
    loop {
        let page = backend.mail(&after)?;
        let Some((last, _)) = page.last() else { return Ok(erased) };
        after = last.clone();
        read += page.len() as u64;
        for (_, mut mail) in page {
            let bytes = readdress(&mail.bytes, user, ERASED);
            if *mail.sender.user == *user {
                mail.sender = nobody.clone();
            } else if bytes.is_none() {
                continue;
            }
            mail.bytes = bytes.unwrap_or(mail.bytes);
            backend.rewrite_mail(&mail)?;
            erased += 1;
        }
        report(Progress::MailRead(read));
    }
}

/// Replaces the user's name, and those of its characters, in each commit in which it was a party.
pub fn erase_from_audit(access: &Access, user: &str, report: OnProgress) -> Result<ErasedCommits> {
    let mut backend = access.open()?;
    let mut found = ErasedCommits::default();
    let mut after = String::new();
    let mut read = 0;
    loop {
        let page = backend.audit(&after)?;
        let Some(last) = page.last() else { return Ok(found) };
        after.clone_from(&last.id);
        read += page.len() as u64;
        let mut changed = Vec::new();
        for mut row in page {
            if erase_from_row(&mut row, user)? {
                changed.push(row);
            } else if replace_word(&row.memo, user) != row.memo {
                found.mentions += 1;
            }
        }
        if !changed.is_empty() {
            backend.rewrite_audit(&changed)?;
            found.erased += changed.len() as u64;
        }
        report(Progress::CommitsRead(read));
    }
}

/// Erases the user from one row of the audit, and returns whether the user was a party.
fn erase_from_row(row: &mut AuditRow, user: &str) -> Result<bool> {
    let mut parties: Vec<[String; 2]> = serde_json::from_str(&row.parties)
        .with_context(|| format!("the commit {:?} has malformed `parties`", row.id))?;
    let refused_spelling = (!row.has_happened).then(|| in_ascii(user));
    let mut names = Vec::new();
    for party in &mut parties {
        if party[0] == user || Some(&party[0]) == refused_spelling.as_ref() {
            names.extend(std::mem::replace(party, [ERASED.into(), String::new()]));
        }
    }
    if names.is_empty() {
        return Ok(false);
    }
    // An import's memo quotes the character's name and state.
    if row.id.ends_with("-import") {
        row.memo = ERASED.into();
    }
    for name in names.iter().filter(|name| !name.is_empty()) {
        row.memo = replace_word(&row.memo, name);
    }
    row.parties = serde_json::to_string(&parties)?;
    Ok(true)
}

/// Replaces `word` wherever it is not a part of a longer word.
fn replace_word(text: &str, word: &str) -> String {
    let mut replaced = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices(word) {
        let end = start + word.len();
        let is_part = text[..start].ends_with(|it: char| it.is_ascii_alphanumeric())
            || text[end..].starts_with(|it: char| it.is_ascii_alphanumeric());
        if !is_part {
            replaced.push_str(&text[copied..start]);
            replaced.push_str(ERASED);
            copied = end;
        }
    }
    replaced + &text[copied..]
}
