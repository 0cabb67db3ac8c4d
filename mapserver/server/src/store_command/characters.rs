//! The actions that export, import and erase records. They are safe while maps run.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use fangate_config::read_text;
use fangate_map_store::{
    Access, OnProgress, Progress, belongings_of, erase_from_audit, erase_from_mail, new_holder,
    records_of,
};
use fangate_map_world::records::{
    Action, Change, CommitRow, Database, Edit, Edited, Fence, Hold, Holder, Key, Lookups, Name,
    Query, QueryAnswer, Read, Round, Store, Write, Written,
};
use fangate_map_world::{Inspector, Rules, SavedState, SingleClaim, check_game, readdress_mail};

use super::export::{self, Import, State};

const CLAIM_RETRY: Duration = Duration::from_millis(50);
const USE_OWN_BINARY: &str = "run this command with that game's own binary, which has its rules";

/// Without an inspector, the state is given as bytes.
pub(super) fn export(access: &Access, key: &Key, inspector: Option<&Inspector>) -> Result<String> {
    let round = Round { reads: vec![key.clone()], ..Round::default() };
    let contents = match access.connect()?.run(&round)?.read.remove(0) {
        Read::Contents(contents) => contents,
        Read::Absent if key.is_character() => bail!("the store has no such character; see `show`"),
        Read::Absent => bail!("the store does not have {key}"),
        Read::Failed(cause) => bail!("{key} cannot be read: {cause:?}"),
    };
    let saved =
        SavedState::of(key, &contents).map_err(|cause| anyhow!("it cannot be read: {cause}"))?;
    let mut state = None;
    if let Some(inspector) = inspector.filter(|it| it.format_of(key).1.is_some()) {
        let dropped = inspector.dropped_paths(key, &saved);
        if !dropped.is_empty() {
            eprintln!("warning: the game's types pass over {dropped:?}, which only --raw exports");
        }
        match inspector.to_json(key, &saved) {
            Ok(json) => state = Some(State { version: inspector.format_of(key).0, json }),
            Err(cause) => eprintln!("warning: the state is exported as bytes: {cause:?}"),
        }
    }
    if !key.is_character() {
        return export::write_record(key, saved, state);
    }
    export::write(contents, belongings_of(access, &round.reads)?.remove(0), state)
}

/// Fails if the realm is known to belong to another game.
pub(super) fn check_realm(database: &mut dyn Database, own_game: &str) -> Result<()> {
    let identity = database.identity()?;
    if let Some(game) = identity.game.filter(|game| game != own_game) {
        bail!("the realm {:?} belongs to the game {game:?}; {USE_OWN_BINARY}", identity.realm);
    }
    Ok(())
}

/// It writes the character as a commit, so that the audit has the import. Its name and scores go in the same
/// round, which the store runs as one transaction unless it refuses a part.
pub(super) fn import(
    access: &Access,
    key: Key,
    file: &Path,
    inspector: &mut Inspector,
    lease: Duration,
    report: OnProgress,
) -> Result<String> {
    let mut claimant = Claimant::new(access, lease)?;
    check_realm(&mut *claimant.database, inspector.rules().game())?;
    let save = |state: &State| inspector.from_json(&key, state.version, &state.json);
    let Import { contents, name, scores } = export::read(&read_text(file)?, &key, &save)
        .with_context(|| format!("cannot import {}", file.display()))?;
    let loaded = inspector.check(&key, &contents);
    let rules = inspector.rules();
    loaded.map_err(|cause| {
        anyhow!("the rules of {:?} cannot load {}: {cause}", rules.game(), file.display())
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
        bail!("a map took the record meanwhile, or the store refuses it; nothing has changed");
    }
    if let Some(obstacle) = edited.iter().find(|edited| **edited != Edited::Done) {
        bail!(
            "the character is imported, but not its name or a score ({obstacle:?}); import again"
        );
    }
    if !key.is_character() {
        return Ok(format!("Imported {key}, as the commit {id}."));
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
        let patience = 2 * self.lease + self.reconnect_time;
        loop {
            if let Some(epoch) = claim.poll(&mut *self.database, start.elapsed())? {
                let sequence = SingleClaim::FIRST_FREE_SEQUENCE;
                let hold = Hold::Release;
                let mail = Default::default();
                return Ok(Write { key, epoch, sequence, change, hold, is_online: None, mail });
            }
            // A process keeps its own services for as long as it lives. One that has died loses them.
            ensure!(
                !key.name.starts_with("service/")
                    || key.is_character()
                    || start.elapsed() < patience,
                "a running process has {key}, so nothing has changed; stop it first, or use `fangate ctl call`"
            );
            report(Progress::Claiming);
            std::thread::sleep(CLAIM_RETRY);
        }
    }
}
