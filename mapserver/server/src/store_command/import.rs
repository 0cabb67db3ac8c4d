//! `store import`. It replaces a record only with an export of that record as it now is, unless a flag says otherwise.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use fangate_config::read_text;
use fangate_map_store::{Access, OnProgress, records_of};
use fangate_map_world::records::{
    Action, Change, CommitRow, Database, Edit, Edited, Fence, Key, Lookups, Name, Query,
    QueryAnswer, Round, Write,
};
use fangate_map_world::{Inspector, Rules, check_game};
use fangate_service::control::operator_name;
use serde_json::Value;

use super::changes;
use super::characters::{Claimant, USE_OWN_BINARY, check_realm, presence_hint};
use super::export::{self, Origin, State};
use super::snapshot::{Snapshot, Stored};
use super::target::Target;

const MAX_OPERATOR_BYTES: usize = 200;
const MAX_REASON_BYTES: usize = 1024;

/// The arguments of `fangate store import`.
#[derive(clap::Args)]
pub(super) struct Import {
    #[command(flatten)]
    target: Target,
    /// What `export` printed
    file: Option<PathBuf>,
    /// Import it though it is an export of another record, whose goods then exist twice
    #[arg(long)]
    copy: bool,
    /// Import it though the record is not as it was exported, and so undo what has happened since
    #[arg(long)]
    overwrite: bool,
    /// Who you are, for the audit [default: $SUDO_USER, or else $USER]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Why, for the audit, such as a ticket's number
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl Import {
    pub fn run(
        mut self,
        access: &Access,
        inspector: &mut Inspector,
        lease: Duration,
        report: OnProgress,
    ) -> Result<String> {
        let file = self.file.take().or_else(|| self.target.take_file());
        let file = file.context("give the record, and the file to import")?;
        let key = self.target.key(access, inspector)?;
        let mut claimant = Claimant::new(access, lease)?;
        check_realm(&mut *claimant.database, inspector.rules().game())?;
        let save = |state: &State| inspector.from_json(&key, state.version, &state.json);
        let cannot_import = || format!("cannot import {}", file.display());
        let (new, origin) =
            export::read(&read_text(&file)?, &key, &save).with_context(cannot_import)?;
        let origin = origin.as_ref();
        let signature = self.signature(&key, origin)?;
        let loaded = inspector.check(&key, &new.contents);
        let rules = inspector.rules();
        loaded.map_err(|cause| {
            anyhow!("the rules of {:?} cannot load {}: {cause}", rules.game(), file.display())
        })?;
        check_game(&mut *claimant.database, rules).with_context(|| {
            format!("the realm may belong to another game; if so, {USE_OWN_BINARY}")
        })?;

        // These checks come before the claim, which kicks a player.
        let old = Stored::read(access, &key)?;
        self.check_origin(&key, origin, &old).with_context(cannot_import)?;
        if key.is_character() {
            check_place(access, &new, &old).with_context(cannot_import)?;
        }
        if let Some(name) = &new.name {
            check_name_is_free(&mut *claimant.database, name, &key)?;
        }

        let write = claimant.claim_for(key.clone(), Change::Keep, report)?;
        // A map writes what it has not yet saved as it lets the record go.
        let checked = Stored::read(access, &key)
            .and_then(|old| self.check_origin(&key, origin, &old).map(|()| old));
        let old = match checked {
            Ok(old) => old,
            Err(refusal) => {
                release(&mut claimant, write)?;
                return Err(refusal.context(cannot_import()));
            }
        };
        let memo = format!("{signature}: {}", describe_change(&key, &old, &new, inspector));
        let place = match key.is_character() {
            true => format!(" on {:?}", new.contents.place),
            false => String::new(),
        };
        let id = commit(&mut claimant, write, new, memo)?;
        if origin.is_none() {
            eprintln!(
                "warning: this export names no user, so neither its owner nor its age was checked"
            );
        }
        let novelty = if matches!(old, Stored::Absent) { ", which is new" } else { "" };
        Ok(format!("Imported {key}{place}{novelty}, as the commit {id}."))
    }

    /// The start of the audit's memo: who imports, and why.
    fn signature(&self, key: &Key, origin: Option<&Origin>) -> Result<String> {
        let operator = operator_name(self.by.clone());
        ensure!(operator.len() <= MAX_OPERATOR_BYTES, "--by has over {MAX_OPERATOR_BYTES} bytes");
        let operator = format!("{operator} (uid {})", rustix::process::getuid().as_raw());
        let mut text = format!("{operator:?} imported");
        if let Some(origin) = origin.filter(|origin| origin.key != *key) {
            text += &format!(" a copy of {}", origin.key);
        }
        if self.overwrite {
            text += " with --overwrite";
        }
        if let Some(reason) = &self.reason {
            ensure!(reason.len() <= MAX_REASON_BYTES, "--reason has over {MAX_REASON_BYTES} bytes");
            text += &format!(" for {reason:?}");
        }
        Ok(text)
    }

    /// An export of release 0.2 has no origin, and goes onto any record.
    fn check_origin(&self, key: &Key, origin: Option<&Origin>, old: &Stored) -> Result<()> {
        let Some(Origin { key: source, fingerprint }) = origin else { return Ok(()) };
        let is_copy = source != key;
        ensure!(
            self.copy || !is_copy,
            "it is an export of {source}, and you have named {key}; only --copy puts it into another record"
        );
        match (old, fingerprint) {
            _ if self.overwrite => Ok(()),
            (Stored::Absent, _) if is_copy => Ok(()),
            (Stored::Absent, None) => Ok(()),
            (Stored::Absent, Some(_)) => {
                bail!("the store no longer has {key}, or never had it; --overwrite restores it")
            }
            _ if is_copy => {
                bail!("{key} exists, and would lose all that it has; --overwrite replaces it")
            }
            (Stored::Unreadable(cause), _) => {
                bail!("{key} cannot be read ({cause:?}); --overwrite replaces it")
            }
            (Stored::Present(_), None) => {
                bail!(
                    "it has no `fingerprint`, so it may be older than {key}; --overwrite replaces that"
                )
            }
            (Stored::Present(old), Some(exported)) if old.fingerprint(key) == *exported => Ok(()),
            (Stored::Present(_), Some(_)) => bail!(
                "{key} has changed since this export, and an import would undo that; export it again \
                 and repeat your edit, or see `history` and give --overwrite"
            ),
        }
    }
}

/// Checks that an import's place names a map of the realm. Each map that has run there has left a record
/// of its name. Until one has, any place is accepted.
fn check_place(access: &Access, new: &Snapshot, old: &Stored) -> Result<()> {
    let place = &new.contents.place;
    if matches!(old, Stored::Present(old) if old.contents.place == *place) {
        return Ok(());
    }
    let keys = records_of(access, "")?;
    let maps = Vec::from_iter(keys.iter().filter_map(|key| key.name.strip_prefix("map/")));
    ensure!(
        maps.is_empty() || maps.iter().any(|map| new.contents.is_on(map)),
        "its `place` is {place:?}, and no such map has run in this realm; the maps are {maps:?}"
    );
    Ok(())
}

fn check_name_is_free(database: &mut dyn Database, name: &Name, key: &Key) -> Result<()> {
    let mut round = Round::default();
    round
        .lookups
        .queries
        .push(Query::Named { kind: name.kind.clone(), folded: name.folded.clone() });
    match database.run(&round)?.looked_up.answers.remove(0) {
        QueryAnswer::Named(Some((owner, spelling))) if owner != *key => bail!(
            "{owner} has the name {spelling:?}, so nothing has changed; if you do mean to import \
             {key}, give the export another `unique_name`"
        ),
        QueryAnswer::Failed(cause) => {
            bail!("the name {:?} cannot be looked up: {cause:?}", name.spelling)
        }
        _ => Ok(()),
    }
}

fn describe_change(key: &Key, old: &Stored, new: &Snapshot, inspector: &Inspector) -> String {
    let old = match old {
        Stored::Present(old) => old,
        Stored::Absent => return "the record is new".into(),
        Stored::Unreadable(_) => return "the record was unreadable".into(),
    };
    // An import leaves a name or a score that its export does not have.
    let mut new = new.clone();
    new.name = new.name.or_else(|| old.name.clone());
    new.scores = old.scores.clone().into_iter().chain(new.scores).collect();
    let as_json = |snapshot: &Snapshot| -> Result<Value> {
        let state = State::of(key, &snapshot.saved_state(key)?, inspector).ok();
        export::write(key, snapshot, state)
    };
    match (as_json(old), as_json(&new)) {
        (Ok(old), Ok(new)) => changes::describe(&old, &new),
        _ => "the record was unreadable".into(),
    }
}

/// Releases a claimed record unchanged.
fn release(claimant: &mut Claimant, write: Write) -> Result<()> {
    let lookups = Lookups { edits: vec![presence_hint()], ..Lookups::default() };
    let round = Round { holder: claimant.holder, writes: vec![write], lookups, ..Round::default() };
    claimant.database.run(&round)?;
    Ok(())
}

/// Writes the record as a commit, so that the audit has the import, and returns the commit's id. The name
/// and the scores go in the same round, which the store runs as one transaction unless it refuses a part.
fn commit(claimant: &mut Claimant, write: Write, new: Snapshot, memo: String) -> Result<String> {
    let Snapshot { contents, name, scores } = new;
    let write = Write { change: Change::Put(contents), ..write };
    let key = write.key.clone();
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
    let commits = vec![CommitRow { id: id.clone(), memo, writes: vec![write] }];
    let lookups = Lookups { edits, ..Lookups::default() };
    let round = Round { holder: claimant.holder, commits, lookups, ..Round::default() };
    let outcome = claimant.database.run(&round)?;
    let edited = outcome.looked_up.edited;
    if !outcome.committed[0] {
        // A map that takes the record fences the edits off too. A store that refuses the commit does not.
        ensure!(
            !edited[1..].contains(&Edited::Done),
            "the store refuses the character, but has taken its name or a score; import again with --overwrite"
        );
        bail!("a map took the record meanwhile, or the store refuses it; nothing has changed");
    }
    if let Some(obstacle) = edited.iter().find(|edited| **edited != Edited::Done) {
        bail!(
            "the character is imported, but not its name or a score ({obstacle:?}); import again with --overwrite"
        );
    }
    Ok(id)
}
