//! The actions on one user's characters. They are safe while maps run.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use fangate_config::read_text;
use fangate_map_store::{
    Access, Belongings, OnProgress, Progress, belongings_of, erase_from_audit, erase_from_mail,
    new_holder, records_of,
};
use fangate_map_world::records::{
    Action, Change, CommitRow, Database, Edit, Edited, Fence, Filter, Hold, Holder, Key, Lookups,
    Name, Query, QueryAnswer, Read, Round, Search, Store, Write, Written,
};
use fangate_map_world::{
    Rules, SingleClaim, StoredCharacter, check_character, check_game, readdress_mail,
};

use super::export::{self, Import};

const CLAIM_RETRY: Duration = Duration::from_millis(50);
const USE_OWN_BINARY: &str = "run `store import` with that game's own binary, which has its rules";

/// Players choose names, so each is quoted and escaped.
pub(super) fn show(access: &Access, user: &str) -> Result<String> {
    // A search leaves out what cannot be read, and the operator must see just that.
    let reads = if user.is_empty() { Vec::new() } else { records_of(access, user)? };
    let searches =
        vec![Search { filter: Filter::User(user.into()), after: None, limit: usize::MAX }];
    let round = Round { reads, searches, ..Round::default() };
    let outcome = access.connect()?.run(&round)?;

    let mut lines = Vec::new();
    let belongings = belongings_of(access, &round.reads)?;
    for ((key, read), belongings) in round.reads.iter().zip(outcome.read).zip(belongings) {
        let found = outcome.found[0].iter().find(|found| found.key == *key);
        match (read, found) {
            (Read::Contents(contents), Some(found)) => {
                let state = if found.holder.is_some() { "held by a map" } else { "free" };
                let summary = match StoredCharacter::decode(&contents.bytes) {
                    Ok(character) => character.summary(),
                    Err(cause) => format!("unreadable: {cause}"),
                };
                lines.push(format!(
                    "character {:?} on {:?}: {summary}; {state}, epoch {}",
                    key.name, contents.place, found.epoch
                ));
            }
            (Read::Failed(cause), _) => {
                lines.push(format!("character {:?}: unreadable: {cause:?}", key.name));
            }
            _ => continue,
        }
        lines.extend(describe(belongings));
    }
    if lines.is_empty() {
        return Ok("The store has no character of this user.".into());
    }
    Ok(lines.join("\n"))
}

/// The lines below a character's own.
fn describe(Belongings { name, scores, mail }: Belongings) -> Vec<String> {
    let mut lines = Vec::from_iter(name.map(|name| format!("  name: {:?}", name.spelling)));
    lines.extend(scores.iter().map(|(board, score)| format!("  score on {board:?}: {score}")));
    if mail > 0 {
        lines.push(format!("  mail that waits: {mail}"));
    }
    lines
}

pub(super) fn export(access: &Access, key: &Key) -> Result<String> {
    let round = Round { reads: vec![key.clone()], ..Round::default() };
    match access.connect()?.run(&round)?.read.remove(0) {
        Read::Contents(contents) => {
            export::write(contents, belongings_of(access, &round.reads)?.remove(0))
        }
        Read::Absent => bail!("the store has no such character; see `show`"),
        Read::Failed(cause) => bail!("{key} cannot be read: {cause:?}"),
    }
}

/// It writes the character as a commit, so that the audit has the import. Its name and scores go in the same
/// round, which the store runs as one transaction unless it refuses a part.
pub(super) fn import(
    access: &Access,
    key: Key,
    file: &Path,
    rules: &impl Rules,
    lease: Duration,
    report: OnProgress,
) -> Result<String> {
    let Import { contents, name, scores } = export::read(&read_text(file)?, &key.name)
        .with_context(|| format!("{} is no exported character", file.display()))?;
    let mut claimant = Claimant::new(access, lease)?;
    let identity = claimant.database.identity()?;
    if let Some(game) = identity.game.filter(|game| game != rules.game()) {
        bail!("the realm {:?} belongs to the game {game:?}; {USE_OWN_BINARY}", identity.realm);
    }
    check_character(&contents.bytes, rules).with_context(|| {
        format!("the rules of {:?} cannot load {}", rules.game(), file.display())
    })?;
    check_game(&mut *claimant.database, rules).with_context(|| {
        format!("the realm may belong to another game; if so, {USE_OWN_BINARY}")
    })?;

    if let Some(name) = &name {
        check_name_is_free(&mut *claimant.database, name, &key)?;
    }

    let place = contents.place.clone();
    let write = claimant.claim_for(key.clone(), Change::Put(contents), report)?;
    let naming = name.map(|name| Action::SetName { owner: key.clone(), name, contents: None });
    let scoring = scores.into_iter().map(|(board, score)| Action::SetScore {
        board,
        owner: key.clone(),
        score: Some(score),
    });
    let fence = Some(Fence { key: key.clone(), epoch: write.epoch });
    let edit = |(sequence, action)| Edit { sequence, fence: fence.clone(), action };
    let mut edits = vec![presence_hint()];
    edits.extend((2..).zip(naming.into_iter().chain(scoring)).map(edit));
    let id = format!("{:016x}-import", claimant.holder);
    let commits = vec![CommitRow { id: id.clone(), memo: "import".into(), writes: vec![write] }];
    let lookups = Lookups { edits, ..Lookups::default() };
    let round = Round { holder: claimant.holder, commits, lookups, ..Round::default() };
    let outcome = claimant.database.run(&round)?;
    let edited = outcome.looked_up.edited;
    if !outcome.committed[0] {
        // A map that takes the record fences the edits off too. A store that refuses the commit does not.
        ensure!(
            !edited[1..].contains(&Edited::Done),
            "the store refuses the character, but has taken its name or a score; import again"
        );
        bail!("a map took the character meanwhile, or the store refuses it; nothing has changed");
    }
    if let Some(obstacle) = edited.iter().find(|edited| **edited != Edited::Done) {
        bail!(
            "the character is imported, but not its name or a score ({obstacle:?}); import again"
        );
    }
    Ok(format!("Imported onto {place:?}, as the commit {id}."))
}

/// A claimant's first edit. It has the maps ask again who is online, since the claim may have taken a
/// character from its player.
fn presence_hint() -> Edit {
    Edit { sequence: 1, fence: None, action: Action::SetBulletin(Vec::new()) }
}

fn check_name_is_free(database: &mut dyn Database, name: &Name, key: &Key) -> Result<()> {
    let mut round = Round::default();
    round
        .lookups
        .queries
        .push(Query::Named { kind: name.kind.clone(), folded: name.folded.clone() });
    match database.run(&round)?.looked_up.answers.remove(0) {
        QueryAnswer::Named(Some((owner, spelling))) if owner != *key => bail!(
            "{owner} has the name {spelling:?}, so nothing has changed; give the export another \
             `unique_name`, or delete that key"
        ),
        QueryAnswer::Failed(cause) => {
            bail!("the name {:?} cannot be looked up: {cause:?}", name.spelling)
        }
        _ => Ok(()),
    }
}

/// The characters go first, so that they make no further commits while the audit is searched.
pub(super) fn erase(
    access: &Access,
    user: &str,
    lease: Duration,
    report: OnProgress,
) -> Result<String> {
    let keys = records_of(access, user)?;
    for key in &keys {
        let mut claimant = Claimant::new(access, lease)?;
        let writes = vec![claimant.claim_for(key.clone(), Change::Delete, report)?];
        let lookups = Lookups { edits: vec![presence_hint()], ..Lookups::default() };
        let round = Round { holder: claimant.holder, writes, lookups, ..Round::default() };
        match claimant.database.run(&round)?.written.remove(0) {
            Written::Stored => {}
            Written::Lost => bail!("a map took {key} meanwhile; ban the user, and erase again"),
            Written::Failed(cause) => bail!("{key} cannot be deleted: {cause:?}"),
        }
    }
    let mail = erase_from_mail(access, user, readdress_mail, report)
        .context("the characters are erased, but their mail is not; erase again")?;
    let commits = erase_from_audit(access, user, report)
        .context("the characters are erased, but the audit is not; erase again")?;
    ensure!(
        records_of(access, user)?.is_empty(),
        "the user has logged in again meanwhile; ban the user, and erase again"
    );
    let mut text =
        format!("Erased. Characters: {}. Commits in the audit: {}.", keys.len(), commits.erased);
    if mail > 0 {
        text += &format!("\nMail that still waits for others, without the user's name: {mail}.");
    }
    if commits.mentions > 0 {
        text += &format!(
            "\nCommits of others whose memo has the same word, and stays as it is: {}.",
            commits.mentions
        );
    }
    Ok(text)
}

/// Takes one record as a map would: it asks the holder, and overrules only one whose lease has run out.
struct Claimant {
    database: Box<dyn Database>,
    holder: Holder,
    lease: Duration,
    reconnect_time: Duration,
}

impl Claimant {
    fn new(access: &Access, lease: Duration) -> Result<Self> {
        let database = access.connect()?;
        Ok(Self { database, holder: new_holder(), lease, reconnect_time: access.reconnect_time() })
    }

    /// Claims a record, and gives the write that changes and releases it.
    fn claim_for(&mut self, key: Key, change: Change, report: OnProgress) -> Result<Write> {
        let mut claim = SingleClaim::new(key.clone(), self.holder, self.lease, self.reconnect_time);
        let start = Instant::now();
        loop {
            if let Some(epoch) = claim.poll(&mut *self.database, start.elapsed())? {
                let sequence = SingleClaim::FIRST_FREE_SEQUENCE;
                let hold = Hold::Release;
                let mail = Default::default();
                return Ok(Write { key, epoch, sequence, change, hold, is_online: None, mail });
            }
            report(Progress::Claiming);
            std::thread::sleep(CLAIM_RETRY);
        }
    }
}
