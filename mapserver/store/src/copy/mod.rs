//! Copies one realm into another, which may be in another kind of database and need not be empty.
//!
//! The source's records stay as they are. Where both have a record with other contents, the copy that
//! loses is first written to a store of its own. So a copy that was cut short can simply be run again.
//!
//! A record's name, scores and letters stay with the copy that they came with. Letters of the two copies
//! are not joined, since one copy may already have taken a letter that still waits for the other.

mod plan;
mod stopped_realm;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use fangate_map_records::{Action, Contents, Database, Key};

use self::plan::{Pair, Plan};
use self::stopped_realm::StoppedRealm;
use crate::access::Access;
use crate::audit::AuditRow;
use crate::backend::key_after;
use crate::location::Location;
use crate::progress::{OnProgress, Progress};
use crate::sqlite;

/// How many records are read at a time. Each may have 1 MiB.
const PAGE_RECORDS: i64 = 128;
/// A batch takes no further page once it has this many bytes.
const BATCH_BYTES: usize = 32 << 20;
/// How many records an error names.
const MAX_NAMED: usize = 10;

/// One of the two stores of a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The store that is read.
    Source,
    /// The store that is written.
    Target,
}

/// Decides between two records that have one key and other contents.
#[derive(Clone, Debug)]
pub struct Conflicts {
    /// Whose copy stays. Without it, any conflict stops the work before anything has changed.
    pub prefer: Option<Side>,
    /// The source's copy of a character stays if it stands on one of these maps, whatever `prefer` says.
    pub prefer_source_on: Vec<String>,
    /// A new SQLite store for the copies that lose. It is made only if there are any.
    pub set_aside: PathBuf,
}

impl Conflicts {
    fn winner(&self, key: &Key, source: Option<&Contents>) -> Option<Side> {
        let is_at_home =
            source.is_some_and(|it| self.prefer_source_on.iter().any(|map| it.is_on(map)));
        if key.is_character() && is_at_home { Some(Side::Source) } else { self.prefer }
    }
}

/// What a copy has done.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Copied {
    /// Records that the target lacked.
    pub added: u64,
    /// Records that both had alike.
    pub alike: u64,
    /// Conflicts in which the target's copy was set aside.
    pub replaced: u64,
    /// Conflicts in which the source's copy was set aside.
    pub kept: u64,
    /// The rows in the source's audit.
    pub commits: u64,
    /// Records that have lost their unique name to another record, with that name.
    pub unnamed: Vec<(Key, String)>,
    /// Records that were not copied, because one of the stores cannot read or write them, with the cause.
    pub failed: Vec<(Key, String)>,
}

/// Copies a realm's records, with their names, scores and letters, and its audit. The copy is refused
/// while maps run on either store.
pub fn copy(
    source: &Access,
    target: &Access,
    conflicts: &Conflicts,
    report: OnProgress,
) -> Result<Copied> {
    ensure!(
        source.location != target.location || source.realm != target.realm,
        "the source and the target are the same realm of the same store"
    );
    let set_aside = &conflicts.set_aside;
    ensure!(!set_aside.exists(), "{} exists, and is never overwritten", set_aside.display());
    for access in [source, target] {
        if let Location::File(path) = &access.location {
            sqlite::check_is_closed(path)?;
        }
    }
    let mut source_realm = StoppedRealm::open(source)?;
    ensure!(
        !source_realm.is_empty()?,
        "the store {} has no records in the realm {:?}",
        source.location,
        source.realm
    );
    let mut copy = Copy {
        source: source_realm,
        target: StoppedRealm::open(target)?,
        set_aside: None,
        conflicts,
        copied: Copied::default(),
    };
    let game = copy.game_to_name()?;
    if conflicts.prefer.is_none() && !copy.target.is_empty()? {
        copy.check_nothing_is_undecided(report)?;
    }
    if let Some(game) = game {
        copy.target.connection.name_game(&game)?;
    }
    let last_id = copy.source.connection.backend().last_id()?;
    copy.target.connection.backend().reserve_ids(last_id)?;
    copy.copy_records(&target.realm, report)?;
    copy.copy_audit(report)?;
    copy.source.check_is_still().context("the copy may lack what that map has written")?;
    Ok(copy.copied)
}

struct Copy<'a> {
    source: StoppedRealm,
    target: StoppedRealm,
    set_aside: Option<StoppedRealm>,
    conflicts: &'a Conflicts,
    copied: Copied,
}

impl Copy<'_> {
    /// The source's game, if the target should take it. A target with records gets its game only from
    /// rules that load them.
    fn game_to_name(&mut self) -> Result<Option<String>> {
        let game = self.source.connection.identity()?.game;
        if let (Some(source), Some(target)) = (&game, self.target.connection.identity()?.game) {
            ensure!(
                *source == target,
                "the source holds the game {source:?}, and the target {target:?}"
            );
        }
        let is_empty = self.target.is_empty()?;
        Ok(game.filter(|_| is_empty))
    }

    /// Reads the next page of pairs, starting at the key `from`, and advances `from` past them.
    fn next_page(&mut self, from: &mut Key) -> Result<Option<Vec<Pair>>> {
        let keys = self.source.connection.backend().keys(from, PAGE_RECORDS)?;
        let Some(last) = keys.last() else { return Ok(None) };
        let next = key_after(last);
        let both = self.source.read(&keys)?.into_iter().zip(self.target.read(&keys)?);
        let pair = |(key, (source, target))| Pair { key, source, target, name_owner: None };
        let mut page = Vec::from_iter(keys.into_iter().zip(both).map(pair));

        let names = Vec::from_iter(page.iter().filter_map(|it| it.source.belongings.name.as_ref()));
        let owners = self.target.owners_of(&names)?;
        let named = page.iter_mut().filter(|pair| pair.source.belongings.name.is_some());
        for (pair, owner) in named.zip(owners) {
            pair.name_owner = owner.filter(|(owner, _)| *owner != pair.key);
        }
        *from = next;
        Ok(Some(page))
    }

    fn check_nothing_is_undecided(&mut self, report: OnProgress) -> Result<()> {
        let mut from = Key::shared("");
        let mut compared = 0;
        let mut undecided = 0;
        let mut named = String::new();
        while let Some(page) = self.next_page(&mut from)? {
            compared += page.len() as u64;
            for pair in page {
                let Pair { key, source, name_owner, .. } = &pair;
                let is_open = pair.failure().is_none()
                    && (pair.is_conflict() || name_owner.is_some())
                    && self.conflicts.winner(key, source.contents()).is_none();
                undecided += usize::from(is_open);
                if is_open && undecided <= MAX_NAMED {
                    named += &match name_owner {
                        Some((other, name)) => format!("\n  {key}, since {other} is {name:?} too"),
                        None => format!("\n  {key}"),
                    };
                }
            }
            report(Progress::RecordsCompared(compared));
        }
        ensure!(
            undecided == 0,
            "nothing has changed, because both stores have {undecided} of the records with other contents, or of the names with other owners. Choose with --prefer source or --prefer target; the other copies are set aside in a file. Among them:{named}"
        );
        Ok(())
    }

    fn copy_records(&mut self, realm: &str, report: OnProgress) -> Result<()> {
        let mut from = Key::shared("");
        let mut done = 0;
        let pages = self.target.pages_per_batch();
        while let Some(batch) = next_batch(pages, Pair::bytes, || self.next_page(&mut from))? {
            done += batch.len() as u64;
            let mut plan = Plan::default();
            for pair in &batch {
                self.decide(pair, &mut plan)?;
            }
            self.carry_out(plan, realm)?;
            report(Progress::RecordsCopied(done));
        }
        Ok(())
    }

    fn winner(&self, Pair { key, source, .. }: &Pair) -> Result<Side> {
        let winner = self.conflicts.winner(key, source.contents());
        winner.with_context(|| {
            format!("{key} has changed since the stores were compared; stop the maps")
        })
    }

    fn decide<'a>(&mut self, pair: &'a Pair, plan: &mut Plan<'a>) -> Result<()> {
        let Pair { key, source, target, name_owner } = pair;
        if let Some(cause) = pair.failure() {
            self.copied.failed.push((key.clone(), cause.into()));
            return Ok(());
        }
        if !pair.is_conflict() {
            match (source.contents(), target.contents()) {
                (None, _) => {}
                (Some(_), Some(_)) => self.copied.alike += 1,
                (Some(_), None) => {
                    self.copied.added += 1;
                    plan.winners.add_record(key, source);
                }
            }
        } else if self.winner(pair)? == Side::Source {
            self.copied.replaced += 1;
            plan.replace_target(pair);
            plan.winners.add_record(key, source);
        } else {
            self.copied.kept += 1;
            plan.sources_losers.add_all(key, source);
            return Ok(());
        }
        plan.winners.add_scores_and_letters(key, source);
        match (name_owner, &source.belongings.name) {
            (Some(_), Some(name)) if self.winner(pair)? == Side::Target => {
                self.copied.unnamed.push((key.clone(), name.spelling.clone()));
                return Ok(());
            }
            (Some((other, name)), _) => {
                self.copied.unnamed.push((other.clone(), name.clone()));
                plan.removals.push((other.clone(), Action::FreeName(other.clone())));
            }
            (None, _) => {}
        }
        plan.winners.add_name(key, source);
        Ok(())
    }

    fn carry_out(&mut self, plan: Plan, realm: &str) -> Result<()> {
        let losers =
            [(plan.sources_losers, &mut self.source), (plan.targets_losers, &mut self.target)];
        for (batch, from) in losers.into_iter().filter(|(batch, _)| !batch.is_empty()) {
            let store = match &mut self.set_aside {
                Some(store) => store,
                absent => {
                    absent.insert(StoppedRealm::open(&file(&self.conflicts.set_aside, realm))?)
                }
            };
            if let Some((key, cause)) = batch.copy(from, store)?.first() {
                bail!("cannot set {key} aside: {cause}");
            }
        }
        self.copied.failed.extend(self.target.edit(plan.removals)?);
        for key in plan.emptied_mailboxes {
            self.target.connection.backend().empty_mailbox(key)?;
        }
        self.copied.failed.extend(plan.winners.copy(&mut self.source, &mut self.target)?);
        Ok(())
    }

    fn copy_audit(&mut self, report: OnProgress) -> Result<()> {
        let mut after = String::new();
        let mut next_page = || {
            let page = self.source.connection.backend().audit(&after);
            let page = page.context("the records are copied, but the audit cannot be read")?;
            let Some(last) = page.last() else { return Ok(None) };
            after.clone_from(&last.id);
            Ok(Some(page))
        };
        let pages = self.target.pages_per_batch();
        let bytes_of = |row: &AuditRow| row.memo.len() + row.parties.len();
        while let Some(batch) = next_batch(pages, bytes_of, &mut next_page)? {
            let added = self.target.connection.backend().add_to_audit(&batch);
            added.context("the records are copied, but the audit cannot be written")?;
            self.copied.commits += batch.len() as u64;
            report(Progress::CommitsRead(self.copied.commits));
        }
        Ok(())
    }
}

/// Joins up to `max_pages` pages into a batch, which is written together. Returns `None` at the end.
/// If `next_page` fails, its next call must try the same page.
fn next_batch<T>(
    max_pages: usize,
    bytes_of: impl Fn(&T) -> usize,
    mut next_page: impl FnMut() -> Result<Option<Vec<T>>>,
) -> Result<Option<Vec<T>>> {
    let mut batch = Vec::new();
    let mut bytes = 0;
    for _ in 0..max_pages {
        let page = match next_page() {
            Ok(Some(page)) => page,
            Err(error) if batch.is_empty() => return Err(error),
            // The rows ahead of a damaged page are still copied. The next batch meets the error again.
            Ok(None) | Err(_) => break,
        };
        bytes += page.iter().map(&bytes_of).sum::<usize>();
        batch.extend(page);
        if bytes >= BATCH_BYTES {
            break;
        }
    }
    Ok(Some(batch).filter(|batch| !batch.is_empty()))
}

fn file(path: &Path, realm: &str) -> Access {
    let location = Location::File(path.to_owned());
    Access { location, realm: realm.to_owned(), password: None, authorities: None }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of pages in each batch, for pages of one row that has `row_bytes`.
    fn batch_lengths(pages: usize, row_bytes: usize) -> Vec<usize> {
        let mut pages = std::iter::repeat_n(vec![row_bytes], pages);
        let batches =
            std::iter::from_fn(|| next_batch(4, |row| *row, || Ok(pages.next())).unwrap());
        batches.map(|batch| batch.len()).collect()
    }

    #[test]
    fn small_pages_fill_a_batch_by_their_count() {
        assert_eq!(batch_lengths(9, 1), [4, 4, 1]);
    }

    #[test]
    fn large_pages_fill_a_batch_by_their_bytes() {
        assert_eq!(batch_lengths(5, BATCH_BYTES / 2), [2, 2, 1]);
    }

    #[test]
    fn the_rows_ahead_of_a_damaged_page_are_given_before_its_error() {
        let mut sound_page = Some(vec![7]);
        let mut next_page = || sound_page.take().context("damaged").map(Some);
        assert_eq!(next_batch(4, |_| 1, &mut next_page).unwrap(), Some(vec![7]));
        assert!(next_batch(4, |_| 1, &mut next_page).is_err());
    }
}
