//! The actions that export and erase records, and the claim that a change needs. They are safe while maps run.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use fangate_map_store::{
    Access, OnProgress, Progress, erase_from_audit, erase_from_mail, new_holder, records_of,
};
use fangate_map_world::records::{
    Action, Change, Database, Edit, Hold, Holder, Key, Lookups, Round, Store, Write, Written,
};
use fangate_map_world::{Inspector, SingleClaim, readdress_mail};

use super::export::{self, State};
use super::snapshot::Stored;

const CLAIM_RETRY: Duration = Duration::from_millis(50);
pub(super) const USE_OWN_BINARY: &str =
    "run this command with that game's own binary, which has its rules";

/// Without an inspector, the state is given as bytes.
pub(super) fn export(access: &Access, key: &Key, inspector: Option<&Inspector>) -> Result<String> {
    let snapshot = match Stored::read(access, key)? {
        Stored::Present(snapshot) => snapshot,
        Stored::Absent if key.is_character() => {
            bail!("the store has no such character; see `show`")
        }
        Stored::Absent => bail!("the store does not have {key}"),
        Stored::Unreadable(cause) => bail!("{key} cannot be read: {cause:?}"),
    };
    let saved = snapshot.saved_state(key)?;
    let mut state = None;
    if let Some(inspector) = inspector.filter(|it| it.format_of(key).1.is_some()) {
        let dropped = Vec::from_iter(inspector.dropped_fields(key, &saved));
        if !dropped.is_empty() {
            eprintln!("warning: the game's types pass over {dropped:?}, which only --raw exports");
        }
        match State::of(key, &saved, inspector) {
            Ok(read) => state = Some(read),
            Err(cause) => eprintln!("warning: the state is exported as bytes: {cause:?}"),
        }
    }
    let mut export = export::write(key, &snapshot, state)?;
    export["fingerprint"] = snapshot.fingerprint(key).into();
    Ok(format!("{export:#}"))
}

/// Fails if the realm is known to belong to another game.
pub(super) fn check_realm(database: &mut dyn Database, own_game: &str) -> Result<()> {
    let identity = database.identity()?;
    if let Some(game) = identity.game.filter(|game| game != own_game) {
        bail!("the realm {:?} belongs to the game {game:?}; {USE_OWN_BINARY}", identity.realm);
    }
    Ok(())
}

/// A claimant's first edit. The edit makes the maps ask again who is online, since the claim may have
/// taken a character from its player.
pub(super) fn presence_hint() -> Edit {
    Edit { sequence: 1, fence: None, action: Action::SetBulletin(Vec::new()) }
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
pub(super) struct Claimant {
    pub database: Box<dyn Database>,
    pub holder: Holder,
    lease: Duration,
    reconnect_time: Duration,
}

impl Claimant {
    pub fn new(access: &Access, lease: Duration) -> Result<Self> {
        let database = access.connect()?;
        Ok(Self { database, holder: new_holder(), lease, reconnect_time: access.reconnect_time() })
    }

    /// Claims a record, and returns the write that changes and releases it.
    pub fn claim_for(&mut self, key: Key, change: Change, report: OnProgress) -> Result<Write> {
        let mut claim = SingleClaim::new(key.clone(), self.holder, self.lease, self.reconnect_time);
        let start = Instant::now();
        let timeout = 2 * self.lease + self.reconnect_time;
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
                    || start.elapsed() < timeout,
                "a running process has {key}, so nothing has changed; stop it first, or use `fangate ctl call`"
            );
            report(Progress::Claiming);
            std::thread::sleep(CLAIM_RETRY);
        }
    }
}
